"""scripts/gpu-check, as far as it can run with no GPU: on the simulated one, and on Gloo."""

import copy
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import COMMBPF, PATIENCE_S, ROOT, Process

sys.path.append(str(ROOT / "scripts"))
from gpu_check import cases, jobs, traces  # noqa: E402

SCRIPT = ROOT / "scripts/gpu-check"
STAND_IN = ROOT / "build/rig/cuda"
ON_THE_RIG = {
    "LD_LIBRARY_PATH": str(STAND_IN),
    "NVCC_APPEND_FLAGS": f"-cudart none -L{STAND_IN} -l:libcuda.so.1",
}
FAILED, CANNOT_RUN = 1, 2

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA toolkit is missing")


def gpu_check(*arguments, **environment):
    return subprocess.run(
        [SCRIPT, "--commbpf", COMMBPF, *arguments],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE_S,
    )


def outcomes(tmp_path, nccl, *arguments):
    result = gpu_check("--output", tmp_path / "out", "--nccl", nccl.path, *arguments, **ON_THE_RIG)
    lines = re.findall(r"^(pass|FAIL)  (\S+) +(.*)", result.stdout, re.M)
    failed = any(verdict == "FAIL" for verdict, _, _ in lines)
    assert result.returncode == (FAILED if failed else 0), result.stderr
    return {name: f"{verdict} {text}" for verdict, name, text in lines}


@pytest.mark.parametrize("driver", [{}, ON_THE_RIG], ids=["this machine's", "the rig's"])
def test_without_a_gpu_it_says_so(driver):
    result = gpu_check(CUDA_VISIBLE_DEVICES="", **driver)
    assert (result.returncode, result.stdout) == (CANNOT_RUN, "")
    assert result.stderr.startswith("gpu-check: no GPU: ")


def test_a_kernel_that_cannot_trace_is_refused():
    result = gpu_check(COMMBPF_PRETEND="no-btf", **ON_THE_RIG)
    assert result.returncode == CANNOT_RUN and "CONFIG_DEBUG_INFO_BTF" in result.stderr


@needs_nvcc
def test_the_cuda_workload_builds_with_the_real_runtime(tmp_path):
    source = ROOT / "scripts/gpu_check/allreduce.cu"
    warnings = ["--Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror"]
    subprocess.run(["nvcc", *warnings, "-o", tmp_path / "allreduce", source, "-ldl"], check=True)


@pytest.mark.matrix
def test_the_ddp_cases_pass_on_gloo(tmp_path, newest_nccl, torch):
    arguments = ["--python", torch.python, "--backend", "gloo", "ddp", "attach"]
    found = outcomes(tmp_path, newest_nccl, *arguments)
    assert re.match(r"pass all \d+ all-reduces of 20 iterations", found["ddp"]), found
    assert re.match(r"pass all \d+ all-reduces .* the job ran on", found["attach"]), found


@needs_nvcc
@pytest.mark.matrix
def test_a_failure_does_not_stop_the_other_cases(tmp_path, newest_nccl):
    found = outcomes(tmp_path, newest_nccl, "--python", "false", "ddp", "hang", "overhead")
    assert found["ddp"].startswith("FAIL job exited with 1")
    assert found["hang"].startswith("pass Rank 1 ")
    # On a CPU, the verdict is a matter of chance.
    assert re.match(r"(pass|FAIL too slow:) median .* us alone, .* us traced", found["overhead"])


@needs_nvcc
def test_the_graph_and_gpu_time_cases_pass_on_the_rig(tmp_path, newest_nccl):
    found = outcomes(tmp_path, newest_nccl, "graph", "gpu-time")
    assert re.match(r"pass .* all 200 all-reduces of 100 iterations", found["graph"]), found
    assert found["gpu-time"].startswith("pass 40 kernels"), found


@needs_nvcc
@pytest.mark.matrix
def test_stopping_it_ends_its_jobs(lab, newest_nccl):
    output = lab.directory / "out"
    command = [SCRIPT, "--commbpf", COMMBPF, "--nccl", newest_nccl.path, "--output", output, "hang"]
    script = lab.start(Process, command, env={**os.environ, **ON_THE_RIG})
    script.wait_until((output / "hang/go").exists)

    def ranks():
        return [
            link for link in Path("/proc").glob("*/exe") if points_to(link, output / "allreduce")
        ]

    assert len(ranks()) == jobs.RANKS
    script.popen.terminate()
    script.wait(128 + signal.SIGTERM)
    lab.start(Process, ["sleep", "10"]).wait_until(lambda: not ranks())


def points_to(link, path):
    try:
        return link.readlink() == path
    except OSError:
        return False


class Sample:
    """Two ranks' traces and accounts of three all-reduces, for a test to spoil."""

    def __init__(self, directory, timing="network", replays=False):
        self.path, self.events, self.accounts = directory / "trace.json", [], [[], []]
        self.instant("start", 0, monotonic_ns="5000000000")
        for rank, account in enumerate(self.accounts):
            self.instant("process", rank + 1, world_rank=rank)
            if replays:
                self.span("api", rank, 1, 0, captured=True)
            for at_us in (10_000, 20_000, 30_000):
                begin_ns = 5_000_000_000 + at_us * 1000
                times = {"begin_ns": begin_ns, "end_ns": begin_ns + 9_000_000}
                account.append(times | {"bytes": [1024], "event_ns": 8_000_000})
                args = {"op": "allreduce", "bytes": 1024, "timing": timing}
                parent = self.span("coll", rank, at_us + 100, 7600, **args, replay=replays)
                for channel in range(2 if timing == "gpu" else 0):
                    self.span("kernel", rank, at_us + 100 + 3600 * channel, 4000, parent=parent)
        self.instant("end", 0, lost=0)

    def instant(self, name, pid, **args):
        self.events.append({"name": f"commbpf.{name}", "ph": "i", "pid": pid, "args": args})

    def span(self, cat, rank, ts, dur, **args):
        args["id"] = len(self.events)
        place = {"cat": cat, "pid": rank + 1, "ts": ts, "dur": dur}
        self.events.append({"name": cat, "ph": "X", "args": args} | place)
        return args["id"]

    def all(self, cat):
        return [event for event in self.events if event.get("cat") == cat]

    def last(self, cat):
        return self.all(cat)[-1]

    def judged_by(self, check):
        self.path.write_text(json.dumps(self.events))
        return check(traces.Trace(self.path), self.accounts)


def assert_tells_apart(sample, check, spoil, complaint):
    sample.judged_by(check)
    spoil(sample)
    with pytest.raises(jobs.Failure, match=complaint):
        sample.judged_by(check)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda s: s.events.remove(s.last("coll")), r"rank 1, iteration 2: .* traced as \[\]"),
        (lambda s: s.events.append(copy.deepcopy(s.last("coll"))), r"as \[1024, 1024\]"),
        (lambda s: s.last("coll")["args"].update(bytes=256), r"traced as \[256\]"),
        (lambda s: s.last("coll")["args"].update(timing="launch"), "launch"),
        (lambda s: s.last("coll")["args"].update(partial=True), "partial"),
        (lambda s: s.events[-1]["args"].update(lost=2), "2 records were lost"),
        (lambda s: s.events.pop(), "cut short"),
        (lambda s: s.accounts[1].clear(), "ran no iteration"),
    ],
)
def test_a_wrong_trace_fails(tmp_path, spoil, complaint):
    assert_tells_apart(Sample(tmp_path), traces.check_iterations, spoil, complaint)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda s: s.last("api")["args"].pop("captured"), "one captured call"),
        (lambda s: s.events.remove(s.last("coll")), "3 replays; the trace has 2"),
        (lambda s: s.span("coll", 0, 1, 0, op="allreduce"), "1 other"),
    ],
)
def test_wrong_replays_fail(tmp_path, spoil, complaint):
    assert_tells_apart(Sample(tmp_path, replays=True), traces.check_replays, spoil, complaint)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda s: s.last("coll")["args"].update(timing="network"), "no GPU time"),
        (lambda s: [s.events.remove(kernel) for kernel in s.all("kernel")], "no GPU time"),
        (lambda s: s.events.remove(s.last("coll")), "the trace has 2"),
        (lambda s: s.last("kernel").update(dur=5000), "outlasts its events"),
        (lambda s: [kernel.update(dur=2000) for kernel in s.all("kernel")], "too short"),
    ],
)
def test_wrong_gpu_times_fail(tmp_path, spoil, complaint):
    assert_tells_apart(Sample(tmp_path, timing="gpu"), traces.check_gpu_times, spoil, complaint)


def test_too_much_overhead_fails():
    def taking(us):
        return [{"begin_ns": 0, "end_ns": us * 1000, "call_ns": 5000}]

    assert "(+4.0%)" in cases.check_overhead(taking(1000), taking(1040))
    with pytest.raises(jobs.Failure, match=r"\+10\.0%"):
        cases.check_overhead(taking(1000), taking(1100))


def test_weights_that_differ_fail():
    with pytest.raises(jobs.Failure, match="after step 1"):
        cases.check_weights([[{"checksum": 1}, {"checksum": n}] for n in (2, 3)])
