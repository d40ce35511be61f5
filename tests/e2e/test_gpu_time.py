"""GPU time on real NCCL, against its own kernel events and the simulated GPU's account."""

import json
import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
from diff_jobs import diff
from faults import diagnose, named
from harness import JOB, ROOT, commbpf, nanoseconds, report

ONE_HOST = "--ranks 4 --ranks-per-host 4 --size 256K"
ORACLE = ROOT / "build/rig/libnccl-oracle.so"
WITH_KERNELS = {"NCCL_ORACLE_MASK": "0x47"}
# The trace's start is read from two clocks, one after the other.
SLACK_NS = 50_000
VERSION_WITHOUT_PATHS = 22703


@pytest.fixture
def stamping(nccl):
    if nccl.version < 22700:
        pytest.skip("NCCL's kernels write timestamps from 2.27")
    return nccl


@pytest.fixture
def plugin(tmp_path):
    path = tmp_path / "plugin.so"
    assert commbpf("plugin", "-o", path).returncode == 0
    return {"NCCL_PROFILER_PLUGIN": str(path)}


def by_name(directory):
    assert commbpf("plugin", "-o", directory / "libnccl-profiler-commbpf.so").returncode == 0
    return {"LD_LIBRARY_PATH": str(directory), "NCCL_PROFILER_PLUGIN": "commbpf"}


def launch(lab, nccl, arguments, *wrapper, **environment):
    if nccl.version == VERSION_WITHOUT_PATHS:
        environment |= by_name(lab.directory)
    command = [*wrapper, JOB, "--lib", nccl.path, "--quiet", *arguments.split()]
    return lab.capture("--gpu-time", "--", *command, env=os.environ | environment)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def oracles_kernels(path):
    """For each task in the order of launch: each channel's start and end, by the GPU's timer."""
    lines = lines_of(path)
    starts = [line for line in lines if line["phase"] == "start"]
    ends = {line["id"]: line["gpu_ns"] for line in lines if line["phase"] == "state"}
    return [
        {
            kernel["channel"]: (kernel["gpu_ns"], ends[kernel["id"]])
            for kernel in starts
            if kernel["kind"] == "kernel_channel" and kernel["parent"] == task["id"]
        }
        for task in starts
        if task["kind"] in ("coll", "p2p")
    ]


@pytest.mark.every_build
@pytest.mark.parametrize("hosts", ["--ranks 4 --ranks-per-host 4", "--ranks 2"])
def test_a_jobs_own_plugin_gives_its_kernel_events_with_no_flag(lab, stamping, hosts):
    arguments = f"{hosts} --size 256K --op allreduce,allgather,sendrecv --iters 4 --compute-ms 3"
    trace = lab.trace(stamping, f"{arguments} --oracle {lab.directory}", **WITH_KERNELS)
    # The simulated GPU's timer is the wall clock.
    timer_ns = int(trace.start["epoch_ns"])
    for number, process in trace.processes.items():
        tasks = [task for task in trace.of("coll", "p2p") if task.pid == number]
        expected = oracles_kernels(lab.directory / f"oracle.{process['pid']}.jsonl")
        assert len(tasks) == len(expected) == 16
        for task, stamps in zip(tasks, expected, strict=True):
            kernels = {c.args["channel"]: c for c in task.children if c.cat == "kernel"}
            assert task.args["timing"] == "gpu" and kernels.keys() == stamps.keys()
            assert task.args.get("proxied", False) == any(c.cat == "proxy" for c in task.children)
            first, last = min(s for s, _ in stamps.values()), max(e for _, e in stamps.values())
            for channel, (start, end) in stamps.items():
                kernel = kernels[channel]
                assert (kernel.start - task.start, task.end - kernel.end) == (
                    start - first,
                    last - end,
                )
            assert task.end - task.start == last - first
            late_ns = task.start - (first - timer_ns)
            assert -SLACK_NS <= late_ns <= nanoseconds(task.args["gpu_clock_error_us"]) + SLACK_NS


@pytest.mark.every_build
def test_a_command_is_given_the_plugin(lab, stamping):
    arguments = f"{ONE_HOST} --iters 10 --slow-gpu 3 --delay-ms 20 --account {lab.directory}"
    trace = launch(lab, stamping, arguments).trace()
    assert len(trace.processes) == 4
    shares = []
    for number, process in trace.processes.items():
        lines = lines_of(lab.directory / f"fifo.{process['pid']}.jsonl")
        runs = [line for line in lines if line["kind"] == "finish"]
        tasks = [task for task in trace.of("coll") if task.pid == number]
        assert [task.args["timing"] for task in tasks] == ["gpu"] * 10
        for task, run in zip(tasks, runs, strict=True):
            began, ended = run["began_ns"] - trace.origin_ns, run["ns"] - trace.origin_ns
            assert began <= task.start and task.end - task.start <= ended - began
            assert task.end - nanoseconds(task.args["gpu_clock_error_us"]) <= ended
            shares.append((task.end - task.start) / (ended - began))
    assert statistics.median(shares) > 0.95


@pytest.mark.parametrize("fault, cause", [("--slow-gpu", "gpu"), ("--straggler", "host")])
def test_the_late_rank_is_named_among_four_on_a_host(lab, newest_nccl, plugin, fault, cause):
    arguments = f"{ONE_HOST} --warmup 1 --iters 20 --compute-ms 2 {fault} 2 --delay-ms 40"
    trace = lab.trace(newest_nccl, arguments, "--gpu-time", **plugin)
    (finding,) = diagnose(trace.path)[1]["findings"]
    assert (finding["kind"], named(finding), finding["cause"]) == ("straggler", [2], cause)


def test_a_gpu_that_never_begins_is_named_among_four_on_a_host(lab, newest_nccl, plugin):
    job = lab.job(newest_nccl, f"{ONE_HOST} --slow-gpu 1 --delay-ms 600000 --at 3", **plugin)
    tracer = lab.attach(job, "-d", "1500ms", "--last", "1h")
    job.release().run_on(3)
    tracer.wait()
    (path,) = lab.directory.glob("trace*.json")
    (finding,) = diagnose(path, "--stuck-after", "200ms")[1]["findings"]
    assert (finding["kind"], named(finding), finding["seq"]) == ("hang", [1], 3)


def test_diff_catches_a_slowdown_within_a_host(lab, newest_nccl):
    def run(delay_ms):
        arguments = f"{ONE_HOST} --iters 24 --slow-gpu 0 --delay-ms {delay_ms}"
        return launch(lab, newest_nccl, arguments).wait().path

    found = diff(run(20), run(60), "--skip", 2)
    assert found["verdict"] == "regression", found


def test_diff_does_not_compare_the_gpus_times_with_the_networks(lab, newest_nccl, plugin):
    arguments = "--size 256K --warmup 1 --iters 12"
    base = lab.trace(newest_nccl, arguments)
    slower = lab.trace(newest_nccl, f"{arguments} --slow-gpu 0 --delay-ms 40", **plugin)
    assert {task.args["timing"] for task in base.of("coll")} == {"network"}
    assert {task.args["timing"] for task in slower.of("coll")} == {"gpu"}
    assert diff(base.path, slower.path)["verdict"] == "same"


@pytest.mark.every_build
def test_times_that_nccl_miscounts_are_left_out(lab, stamping):
    trace = launch(lab, stamping, "--ranks-per-host 2 --size 1K --op allreduce,alltoall").trace()
    timings = [task.args["timing"] for task in trace.of("coll", rank=0)]
    is_miscounted = stamping.version < 23100
    assert timings == ["gpu"] + ["launch" if is_miscounted else "gpu"] * 4
    assert (
        any("lost count" in w["args"].get("message", "") for w in trace.instants) == is_miscounted
    )


@pytest.mark.every_build
def test_replays_among_calls_get_their_own_times_or_none(lab, stamping):
    arguments = "--ranks-per-host 2 --size 64K --graph-mixed --warmup 1 --iters 8 --compute-ms 3"
    trace = launch(lab, stamping, f"{arguments} --account {lab.directory}").trace()
    for number, process in trace.processes.items():
        lines = lines_of(lab.directory / f"fifo.{process['pid']}.jsonl")
        runs = [line for line in lines if line["kind"] == "finish"]
        tasks = sorted((t for t in trace.of("coll") if t.pid == number), key=lambda t: t.id)
        assert [task.args.get("replay", False) for task in tasks] == [False] + [True, False] * 4
        # The second replay is the first to follow a call.
        timed = 3 if stamping.version < 23100 else 9
        assert [task.args["timing"] for task in tasks] == ["gpu"] * timed + ["launch"] * (9 - timed)
        for task, run in zip(tasks[:timed], runs, strict=False):
            earliest = task.end - nanoseconds(task.args["gpu_clock_error_us"])
            assert run["began_ns"] - trace.origin_ns <= task.start
            assert earliest <= run["ns"] - trace.origin_ns


def test_a_replay_on_a_rank_without_gpu_time_is_said_to_be_invisible(lab, newest_nccl, plugin):
    def may_lack(*traces):
        return report(*(trace.path for trace in traces))["graphs"]["may_lack_replays"]

    arguments = "--ranks-per-host 2 --size 1K --graph --warmup 1 --iters 2"
    timed, plain = lab.trace(newest_nccl, arguments, **plugin), lab.trace(newest_nccl, arguments)
    assert (may_lack(timed), may_lack(timed, plain)) == (False, True)


def test_the_other_commands_and_the_viewer_take_gpu_time(lab, newest_nccl, plugin, perfetto):
    trace = lab.trace(newest_nccl, "--size 256K --iters 3", **plugin)
    kernels, merged = len(trace.of("kernel")), lab.directory / "merged.json"
    assert commbpf("merge", trace.path, "-o", merged).returncode == 0
    counts, errors = perfetto(
        merged,
        "select count(*) from slice where category = 'kernel'",
        "select name from stats where severity != 'info' and value > 0",
    )
    assert kernels >= 6 and (counts, errors) == ([[kernels]], [])
    assert report(merged)["ops"] == report(trace.path)["ops"]
    matrix = json.loads(commbpf("report", "--json", "--view", "matrix", trace.path).stdout)
    assert [row["bytes"] for row in matrix["matrix"]] == [3 * 256 << 10] * 2
    for form, word in ("inspector", '"kernel_gpu"'), ("nccl-plugin", '"COLL"'):
        assert (
            commbpf("export", trace.path, "--to", form, "-o", lab.directory / form).returncode == 0
        )
        assert [word in path.read_text() for path in (lab.directory / form).iterdir()] == [True] * 2


def test_a_running_job_that_cannot_says_why_and_what_to_do(lab, newest_nccl):
    for arguments, cause in ("", "it has none"), (f"--oracle {lab.directory}", "does not ask"):
        job = lab.job(newest_nccl, f"--size 1K {arguments}")
        result = commbpf("--gpu-time", "-p", job.pid, cwd=lab.directory)
        assert result.returncode == 1 and cause in result.stderr
        assert (
            "`commbpf plugin -o FILE` and start it with NCCL_PROFILER_PLUGIN=FILE" in result.stderr
        )
        job.run().finish()
    assert not list(lab.directory.glob("commbpf-*"))


@pytest.mark.matrix
def test_the_release_that_takes_no_path_is_told_to_use_a_name(lab, all_nccl):
    nccl = next((build for build in all_nccl if build.version == VERSION_WITHOUT_PATHS), None)
    if not nccl:
        pytest.skip("NCCL 2.27.3 is not among the builds")
    tracer = lab.capture("--gpu-time", "--", JOB, "--lib", nccl.path, "--size", "1K").wait()
    assert re.search("nothing was timed.*2.27.3.*NCCL_PROFILER_PLUGIN=commbpf", tracer.output)
    result = commbpf("--gpu-time", "-p", lab.job(nccl, "--size 1K").pid, cwd=lab.directory)
    assert result.returncode == 1 and "NCCL_PROFILER_PLUGIN=commbpf" in result.stderr
    trace = lab.trace(nccl, "--size 1K", "--gpu-time", **by_name(lab.directory))
    assert {task.args["timing"] for task in trace.of("coll")} == {"gpu"}


def test_of_a_whole_node_those_that_can_give_gpu_time_do(lab, newest_nccl, plugin):
    jobs = [lab.job(newest_nccl, "--size 1K --iters 2", **setting) for setting in (plugin, {})]
    tracer = lab.capture("--all", "--gpu-time").wait_for("^commbpf: tracing")
    for job in jobs:
        job.run()
    timings = sorted(task.args["timing"] for task in tracer.stop().of("coll"))
    assert timings == ["gpu"] * 4 + ["network"] * 4
    assert tracer.output.count("cannot give GPU time") == 2


def test_nobody_else_can_put_a_file_where_the_plugin_is_lent(lab):
    tracer = lab.capture("--gpu-time", "--", "sh", "-c", "echo lent $NCCL_PROFILER_PLUGIN").wait()
    path = Path(re.search("^lent (.*)$", tracer.output, re.M)[1])
    for status in map(os.stat, [path, *path.parents]):
        assert (status.st_uid, status.st_mode & 0o027) == (0, 0o005)


@pytest.mark.parametrize("how", ["variable", "file", "name", "file-within", "suffix-within"])
def test_a_jobs_own_plugin_is_not_displaced(lab, newest_nccl, how):
    shutil.copy(ORACLE, lab.directory / "libnccl-profiler.so")
    shutil.copy(ORACLE, lab.directory / "libnccl-profiler-mine.so")
    conf, searched = lab.directory / "nccl.conf", {"LD_LIBRARY_PATH": str(lab.directory)}
    conf.write_text(f"NCCL_PROFILER_PLUGIN={'mine' if 'suffix' in how else ORACLE}\n")
    if how != "name":
        (lab.directory / "libnccl-profiler.so").unlink()
    environment = searched | {
        "variable": {"NCCL_PROFILER_PLUGIN": str(ORACLE)},
        "file": {"NCCL_CONF_FILE": str(conf)},
    }.get(how, {})
    environment["NCCL_ORACLE_DIR"] = str(lab.directory)
    wrapper = ["env", f"NCCL_CONF_FILE={conf}"] * how.endswith("within")
    tracer = launch(lab, newest_nccl, "--size 1K --iters 3", *wrapper, **environment).wait()
    for path in (paths := list(lab.directory.glob("oracle.*"))):
        assert sum(line["kind"] == "coll" for line in lines_of(path)) == 2 * 3
    assert len(paths) == 2
    assert tracer.search("nothing was timed on the GPU.*`commbpf plugin -o DIR/")


@pytest.mark.every_build
def test_a_profiler_in_the_network_plugin_runs_just_if_it_would_have(lab, stamping):
    bundle, rig = lab.directory / "libfabric-glue.so", ROOT / "tests/rig"
    sources = [rig / "net/declining.c", *rig.glob("oracle/*.c")]
    build = ["gcc", "-D_GNU_SOURCE", f"-I{rig}", "-fPIC", "-shared", "-o", bundle, *sources]
    subprocess.run(build, check=True)
    environment = {"NCCL_NET_PLUGIN": str(bundle), "NCCL_ORACLE_DIR": str(lab.directory)}
    arguments = "--ranks-per-host 2 --size 1K --iters 1"
    lab.job(stamping, arguments, **environment).run().finish()
    alone = len(list(lab.directory.glob("oracle.*")))
    trace = launch(lab, stamping, arguments, **environment).trace()
    assert alone == 2 * (stamping.version >= 22800)
    assert len(list(lab.directory.glob("oracle.*"))) == 2 * alone
    assert {task.args["timing"] for task in trace.of("coll")} == {"launch" if alone else "gpu"}


def test_the_plugin_replaces_only_a_plain_file(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    result = commbpf("plugin", "-o", path)
    assert result.returncode == 1 and "not a plain file" in result.stderr
    assert path.is_fifo() and list(tmp_path.iterdir()) == [path]


def test_writing_the_plugin_again_leaves_a_job_that_uses_it_running(lab, newest_nccl, plugin):
    job = lab.job(newest_nccl, "--size 1K --iters 0", **plugin).release()
    before = os.stat(plugin["NCCL_PROFILER_PLUGIN"]).st_ino
    assert commbpf("plugin", "-o", plugin["NCCL_PROFILER_PLUGIN"]).returncode == 0
    assert os.stat(plugin["NCCL_PROFILER_PLUGIN"]).st_ino != before
    job.run_on(20)
