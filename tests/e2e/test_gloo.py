"""Gloo under each PyTorch, against the job's own account. Tests attach by torchrun's pid."""

import itertools
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import elf
import pytest
from harness import PATIENCE_S, ROOT, Process, commbpf, report, strict_json

RANKS = range(3)
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "TORCH_FR_BUFFER_SIZE": "2000"}
# What is left of a span's arguments without these must be what the job did, and no more.
NOT_THE_JOBS = {"id", "lib", "comm", "timing", "queued_us"}


class Torchrun(Process):
    """A running gloo_job.py."""

    scenes = 0

    def ask(self, scene):
        request = self.log.with_name(str(self.scenes))
        self.scenes += 1
        draft = self.log.with_name("draft")
        draft.write_text(scene)
        return draft.rename(request)

    def play(self, scene):
        """Returns each rank's account."""
        request = self.ask(scene)
        accounts = [Path(f"{request}.{rank}") for rank in RANKS]
        self.wait_until(lambda: all(account.exists() for account in accounts))
        return [json.loads(account.read_text()) for account in accounts]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def job(torch, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gloo")
    command = [torch.python, "-m", "torch.distributed.run", f"--nproc_per_node={len(RANKS)}"]
    command += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    # On Python 3.11, torchrun 1.13 fails on its own defaults for these.
    command += ["--redirects=1", "--tee=1", f"--log_dir={directory / 'logs'}"]
    command += [ROOT / "tests/workloads/gloo_job.py", directory]
    job = Torchrun(command, directory / "log", env=os.environ | ENVIRONMENT)
    try:
        # So that no sequence number could be had by counting from the attach.
        job.play("run_collectives")
        yield job
        job.ask("leave")
        job.wait()
    finally:
        # torchrun ends its ranks on SIGTERM.
        job.popen.terminate()
        job.popen.wait(PATIENCE_S)
        job.kill()


def traced(lab, job, scene):
    tracer = lab.attach(job)
    accounts = job.play(scene)
    trace = tracer.stop()
    assert trace.end["lost"] == 0
    assert "try a newer commbpf" not in tracer.output
    return trace, accounts


def in_order(spans):
    return sorted(spans, key=lambda span: span.start)


def described(span):
    return {key: value for key, value in span.args.items() if key not in NOT_THE_JOBS}


def expected(entry, without=()):
    return {k: v for k, v in entry.items() if k not in {"group", "group_name", *without}}


def check_groups(trace, pairs):
    """`pairs` has each span with the job's entry for it."""
    comms = {(entry["group"], span.args["comm"]) for span, entry in pairs}
    assert len(comms) == len(dict(comms)) == len({comm for _, comm in comms})
    announced = [(pid, c["comm"], c["name"], c["rank"], c["nranks"]) for pid, c in trace.comms]
    # The readings of state also announce the groups that a rank does not use in the scene.
    used = {(span.pid, span.args["comm"]) for span, _ in pairs}
    assert sorted(entry for entry in announced if entry[:2] in used) == sorted(
        {(s.pid, s.args["comm"], e["group_name"], e["rank"], e["nranks"]) for s, e in pairs}
    )


def names_its_reductions(trace):
    """Only a build that has symbols for gloo::sum<T> and the like can give types."""
    paths = {attach["path"] for attach in trace.named("attach") if "torch_cpu" in attach["path"]}
    return subprocess.run(["grep", "-qF", "_ZN4gloo3sumIfE", *paths]).returncode == 0


def test_ddp_reduces_four_bytes_for_each_parameter_in_each_step(lab, job):
    trace, accounts = traced(lab, job, "train")
    for rank, account in enumerate(accounts):
        steps = [[]]
        for span in sorted(trace.of("coll", rank=rank), key=lambda span: span.args["seq"]):
            if span.args["op"] == "barrier":
                steps.append([])
            elif span.args["op"] == "allreduce":
                steps[-1].append(span.args["bytes"])
        assert list(map(sum, steps[:-1])) == [4 * account["parameters"]] * account["steps"]
        assert len(steps[-2]) > 1

    rows = [row for row in report(trace.path)["ops"] if row["op"] == "allreduce"]
    assert {(row["lib"], row["nranks"], row["timing"]) for row in rows} == {("gloo", 3, "host")}
    assert sum(row["bytes"] for row in rows) == sum(
        4 * a["parameters"] * a["steps"] for a in accounts
    )


def test_every_collective_is_what_the_job_did(lab, job):
    trace, accounts = traced(lab, job, "collectives")
    without = () if names_its_reductions(trace) else ["dtype"]
    pairs = []
    for rank, account in enumerate(accounts):
        spans = in_order(trace.of("coll", rank=rank))
        assert list(map(described, spans)) == [expected(e, without) for e in account["done"]]
        pairs += zip(spans, account["done"], strict=True)

        names = {comm["comm"]: comm["name"] for _, comm in trace.comms}
        for span, (title, *position) in zip(spans, account["recorded"], strict=True):
            assert re.sub("_|sparse|single", "", title) == f"gloo:{span.args['op']}"
            # The flight recorder counts from 1.
            assert position in ([], [names[span.args["comm"]], span.args["seq"] + 1])

    check_groups(trace, pairs)
    for span, entry in pairs:
        assert span.name == f"gloo::{entry['op']}" + "v" * ("summed" in entry)
        assert (span.args["lib"], span.args["timing"]) == ("gloo", "host")
    # These calls block, so each was enqueued after the one before it had finished.
    for rank in RANKS:
        for before, span in itertools.pairwise(in_order(trace.of("coll", rank=rank))):
            assert before.end < span.start - span.args["queued_us"] * 1000 < span.start
    # Four hits for each, and two more calls within a sparse allreduce.
    assert trace.end["records"] == sum(4 if "bytes" in entry else 6 for _, entry in pairs)


def test_sends_and_receives_are_what_the_job_did(lab, job):
    trace, accounts = traced(lab, job, "messages")
    pairs = []
    for rank, account in enumerate(accounts):
        spans = in_order(trace.of("p2p", "coll", rank=rank))
        assert list(map(described, spans)) == list(map(expected, account))
        pairs += zip(spans, account, strict=True)
    assert len(pairs) == 12
    assert all(span.args["timing"] == "host" and span.start < span.end for span, _ in pairs)
    check_groups(trace, pairs)


def test_a_timeout_is_still_caught_and_its_span_has_failed(lab, job):
    trace, (account, *_) = traced(lab, job, "time_out")
    assert "Timed out" in account["allreduce"] and "Timed out" in account["recv"]
    failed = {span.name: span for span in trace.spans if span.args.get("failed")}
    assert {name: span.args["bytes"] for name, span in failed.items()} == {
        "gloo::allreduce": 44,
        "gloo::recv": 20,
    }
    assert all(span.whole for span in trace.spans)
    assert (
        failed["gloo::allreduce"].end - failed["gloo::allreduce"].start
        >= account["timeout_s"] * 1e9
    )


def test_a_hung_collective_is_unfinished_and_later_partial(lab, job):
    first, (account, *_) = traced(lab, job, "hang")
    second, _ = traced(lab, job, "catch_up")

    assert first.spans == first.of("coll", rank=0)
    running = sorted((s for s in first.spans if "seq" in s.args), key=lambda s: s.args["seq"])
    for span, entry in zip(running, account[:2], strict=True):
        assert described(span).items() >= (expected(entry) | {"unfinished": True}).items()
        assert span.end == first.length_ns
    (queued,) = set(first.spans) - set(running)
    assert described(queued) == {"op": "allreduce", "rank": 0, "nranks": 2, "unfinished": True}
    assert (queued.args["timing"], queued.args["comm"]) == ("launch", running[0].args["comm"])

    # The second capture saw only the ends of two, and all but the enqueuing of the third.
    *late, third = in_order(second.of("coll", rank=0))
    assert list(map(described, late)) == [{"op": "allreduce", "partial": True}] * 2
    assert described(third).items() >= expected(account[2]).items()
    assert third.whole and "queued_us" not in third.args
    assert [span.args["comm"] for span in second.of("coll", rank=1)] == [queued.args["comm"]] * 3


def test_doctor_lists_it(job):
    result = commbpf("doctor", "--json", "-p", job.pid)
    found = strict_json(result.stdout)
    libraries = [library for library in found["libraries"] if library["name"] == "gloo"]
    assert (result.returncode, found["ready"]) == (0, True)

    mapped = Path(f"/proc/{job.pid}/maps").read_text().split()
    files = {word for word in mapped if "/libtorch_cpu.so" in word or "/libgloo.so" in word}
    # A wheel's CUDA library has a second copy of some of Gloo.
    assert {each["path"] for each in libraries if "torch_cuda" not in each["path"]} == files
    for library in libraries:
        assert (library["detail"], len(library["pids"])) == ("coll", 1 + len(RANKS))
        assert "remedy" not in library


def test_a_command_is_traced_from_its_first_collective(lab, torch):
    """Its last group is made by hand on a bare store, so nothing tells it from another."""
    script = """if True:
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(torch.ones(3))
        dist.broadcast(torch.ones(0), 0)
        dist.ProcessGroupGloo(dist.HashStore(), 0, 1).allreduce([torch.ones(5)]).wait()
    """
    tracer = lab.capture("--", torch.python, "-c", script, env=os.environ | ENVIRONMENT)
    spans = tracer.trace().spans
    assert [(s.args["op"], s.args["seq"], s.args["bytes"], "comm" in s.args) for s in spans] == [
        ("allreduce", 0, 12, True),
        ("broadcast", 1, 0, True),
        ("allreduce", 0, 20, False),
    ]
    assert all(span.whole for span in spans)
    assert "their spans lack a comm" in tracer.output


def test_a_build_whose_tag_has_moved_says_so(lab, tmp_path):
    """Debian's libgloo, with barrier() made to load its tag from four bytes further on."""
    original = Path("/lib/libgloo.so.0")
    altered = Path(shutil.copy(original, tmp_path))
    barrier, size = elf.dynamic_symbol(altered, "_ZN4gloo7barrierERNS_14BarrierOptionsE")
    # mov 0x18(%rdi),%esi
    load = barrier + elf.read(altered, barrier, size).index(b"\x8b\x77\x18")
    elf.write(altered, load + 2, b"\x1c")

    def remedy(library):
        found = strict_json(commbpf("doctor", "--json", "-p", lab.caller(library).pid).stdout)
        (gloo,) = (each for each in found["libraries"] if each["name"] == "gloo")
        return gloo.get("remedy")

    assert remedy(original) is None
    assert "some collectives have no size or sequence number" in remedy(altered)
