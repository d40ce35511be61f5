"""Tests the rig itself, so that a failure elsewhere can be blamed on the tracer."""

import collections
import contextlib
import json
import mmap
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

JOB = Path(__file__).resolve().parents[2] / "build/rig/nccl-job"
PATIENCE_S = 60
USAGE, ABORTED = 2, 3

COLLECTIVES = "allreduce,allgather,reducescatter,broadcast,reduce"
COMMON_OPS = COLLECTIVES + ",sendrecv,alltoall"
OPS_SINCE_2_28 = "nccl-alltoall,nccl-gather,nccl-scatter"

DEFAULT_EVENTS, PROXY_CONTROL, KERNEL_CHANNELS = 0x1F, 0x20, 0x40


def every_op(nccl):
    return f"{COMMON_OPS},{OPS_SINCE_2_28}" if nccl.version >= 22800 else COMMON_OPS


def reported_collectives(nccl):
    names = ["AllReduce", "AllGather", "ReduceScatter", "Reduce"]
    # These versions queue a broadcast as an AllGatherV, and tell profilers nothing about it.
    return names if 22900 <= nccl.version <= 23203 else [*names, "Broadcast"]


def need_profiler(nccl):
    if nccl.version < 22300:
        pytest.skip("NCCL has no profiler plugins before 2.23")


def run(library, arguments, status=0, **environment):
    job = subprocess.run(
        [JOB, "--lib", library, *arguments.split()],
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE_S,
    )
    assert job.returncode == status, job.stdout
    assert "simulated" not in job.stdout, job.stdout
    return job.stdout


@contextlib.contextmanager
def running(nccl, arguments, log):
    """Keeps a job alive for the length of the block, with its output in the file `log`."""
    command = [JOB, "--lib", nccl.path, *arguments.split()]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, text=True) as job,
    ):
        try:
            yield job
        finally:
            job.kill()


def wait_until(job, condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert job.poll() is None, "the job ended early"
        assert time.monotonic() < deadline, "the job made no progress"
        time.sleep(0.02)


def rank_pids(output):
    return re.findall(r"^rank \d+ pid (\d+)", output, re.M)


def finished_iterations(output):
    return {int(number) for number in re.findall(r"^rank \d+ iteration (\d+) ", output, re.M)}


def read_lines(path):
    # The last line of a running job may be incomplete.
    return map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])


class Events:
    """One rank's oracle log. An event is its start line plus children, states and stop_ns."""

    def __init__(self, path):
        self.by_id = {}
        for line in read_lines(path):
            if line["phase"] == "start":
                event = {**line, "children": [], "states": [], "stop_ns": None}
                self.by_id[line["id"]] = event
                if line["parent"]:
                    self.parent(event)["children"].append(event)
            elif line["phase"] == "state":
                self.by_id[line["id"]]["states"].append(line)
            else:
                self.by_id[line["id"]]["stop_ns"] = line["ns"]

    def parent(self, event):
        return self.by_id[event["parent"]]

    def of_kind(self, *kinds):
        return [event for event in self.by_id.values() if event["kind"] in kinds]


def read_oracle(directory, output):
    return [Events(directory / f"oracle.{pid}.jsonl") for pid in rank_pids(output)]


def run_with_oracle(nccl, directory, arguments, events=DEFAULT_EVENTS, **environment):
    need_profiler(nccl)
    arguments += f" --oracle {directory}"
    output = run(nccl.path, arguments, NCCL_ORACLE_MASK=hex(events), **environment)
    return read_oracle(directory, output)


def read_account(directory, output):
    """Each rank's launches: the launch line, with the finish line's fields once there is one."""
    ranks = collections.defaultdict(list)
    for pid in set(rank_pids(output)):
        path, launches = directory / f"fifo.{pid}.jsonl", {}
        for line in read_lines(path):
            if line["kind"] == "launch":
                launches[line["launch"]] = line
                ranks[line["rank"]].append(line)
            else:
                launches[line["launch"]].update(line)
    return [ranks[rank] for rank in range(len(rank_pids(output)))]


def work_of(launches):
    return [item for launch in launches for item in launch["work"]]


def links_of(work):
    return [
        {**link, "channel": channel["channel"], "func": item["func"]}
        for item in work
        for channel in item["channels"]
        for link in channel["links"]
    ]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--op allreduce,nonsense", "bad op list"),
        ("--size 1X", "bad number"),
        ("--dtype float128", "bad dtype"),
        ("--dtype float64 --size 12", "multiples of 8"),
        ("--dtype bfloat16 --op broadcast,reduce --check", "only float32"),
        ("--split-share", "need --split"),
        ("--ranks 3 --ranks-per-process 2", "must divide"),
        ("--ranks 2 --hang 2", "does not exist"),
        ("--graph --sync-each", "cannot hold the waits"),
        ("--graph-early --mismatch 1 --at 1", "cannot change"),
    ],
)
def test_bad_arguments_are_refused(arguments, reason):
    assert reason in run("unused", arguments, status=USAGE)


def test_unknown_version_without_dwarf_is_refused(tmp_path):
    library = tmp_path / "libnccl.so.2"
    source = "int ncclGetVersion(int *version) { *version = 23299; return 0; }"
    subprocess.run(
        ["cc", "-shared", "-o", library, "-xc", "-"], input=source, text=True, check=True
    )
    assert "NCCL 23299 has no DWARF" in run(library, "", status=1)


def test_a_stripped_copy_with_hidden_api_runs(newest_nccl, tmp_path):
    copy = tmp_path / "copy.so"
    subprocess.run(["strip", "-o", copy, newest_nccl.path], check=True)
    with copy.open("r+b") as file, mmap.mmap(file.fileno(), 0) as image:
        image[image.find(b"ncclAllReduce\0")] = ord("x")
    assert "has no .symtab" in run(copy, "", status=1)
    assert "another library" in run(copy, f"--symbols {JOB}", status=1)
    run(copy, f"--symbols {newest_nccl.path} --check --iters 1")
    copy.unlink()


def test_older_nccl_refuses_the_newer_ops(nccl):
    if nccl.version >= 22800:
        pytest.skip("this NCCL has ncclAlltoAll, ncclGather and ncclScatter")
    for op in OPS_SINCE_2_28.split(","):
        assert f"{op} needs NCCL 2.28" in run(nccl.path, f"--op {op}", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "--ranks 1 --size 1K",
        "--ranks 2 --size 4",
        "--ranks 2 --size 9M",
        "--ranks 3 --size 100004 --group --count 3 --root 2",
        "--ranks 4 --size 300K --ranks-per-host 2",
        "--ranks 2 --size 300K --ranks-per-host 2",
        "--ranks 4 --size 10K --ranks-per-process 2",
    ],
)
def test_results_are_right(nccl, arguments):
    run(nccl.path, f"--check --iters 2 --op {every_op(nccl)} {arguments}")


@pytest.mark.parametrize(
    ("algorithm", "protocol", "ranks"),
    [
        ("RING", "SIMPLE", 3),
        ("RING", "LL", 2),
        ("RING", "LL128", 2),
        ("TREE", "SIMPLE", 4),
        ("TREE", "LL", 2),
        ("TREE", "LL128", 2),
    ],
)
def test_algorithms_and_protocols(nccl, tmp_path, algorithm, protocol, ranks):
    ops = COLLECTIVES if algorithm == "RING" else "allreduce"
    arguments = f"--check --iters 1 --size 1000004 --ranks {ranks} --op {ops}"
    output = run(
        nccl.path, f"{arguments} --oracle {tmp_path}", NCCL_ALGO=algorithm, NCCL_PROTO=protocol
    )
    tasks = [item for launches in read_account(tmp_path, output) for item in work_of(launches)]
    tasks += [coll for events in read_oracle(tmp_path, output) for coll in events.of_kind("coll")]
    assert {(task["algo"], task["proto"]) for task in tasks} == {(algorithm, protocol)}


def test_split(nccl):
    # One channel, since connecting more of them takes seconds when ranks outnumber cores.
    arguments = f"--check --iters 1 --ranks 3 --size 10K --split 2 --root 5 --op {every_op(nccl)}"
    run(nccl.path, arguments, NCCL_MAX_NCHANNELS="1")


def test_work_fifo_wraps(nccl):
    arguments = "--check --iters 8 --size 64 --group --count 100"
    run(nccl.path, arguments, NCCL_WORK_FIFO_BYTES="32768", NCCL_WORK_FIFO_DEPTH="64")


def test_many_channels(nccl):
    run(nccl.path, f"--check --iters 1 --size 3M --op {every_op(nccl)}", NCCL_MIN_NCHANNELS="8")


def test_odd_sizes_of_int8_move_intact(nccl):
    ops = [op for op in every_op(nccl).split(",") if "reduce" not in op]
    run(nccl.path, f"--check --iters 1 --dtype int8 --size 100001 --op {','.join(ops)}")


@pytest.mark.parametrize(("dtype", "width"), [("bfloat16", 2), ("int64", 8)])
def test_dtype_and_root_reach_nccl(newest_nccl, tmp_path, dtype, width):
    arguments = f"--iters 1 --op reduce --size 1M --dtype {dtype} --root 3"
    for events in run_with_oracle(newest_nccl, tmp_path, arguments):
        [coll] = events.of_kind("coll")
        assert coll["datatype"] == f"nccl{dtype.capitalize()}"
        assert (coll["count"], coll["root"]) == (2**20 // width, 1)


def test_split_share_uses_one_proxy_thread(nccl, tmp_path):
    for events in run_with_oracle(nccl, tmp_path, "--check --iters 1 --split 1 --split-share"):
        assert len({coll["comm"] for coll in events.of_kind("coll")}) == 2
        assert len({op["tid"] for op in events.of_kind("proxy_op")}) == 1


def test_gate_holds_ranks_that_know_their_number(newest_nccl, tmp_path):
    log = tmp_path / "log"
    with running(newest_nccl, "--gate --iters 1", log) as job:
        wait_until(job, lambda: "ready" in log.read_text().splitlines())
        for rank, pid in enumerate(rank_pids(log.read_text())):
            assert f"RANK={rank}".encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        assert not finished_iterations(log.read_text())
        print(file=job.stdin, flush=True)
        wait_until(job, lambda: "done" in log.read_text().splitlines())
        assert finished_iterations(log.read_text()) == {0}


def test_processes_load_nccl_late_and_hold_several_ranks(newest_nccl, tmp_path):
    log = tmp_path / "log"
    arguments = "--load-late --gate --iters 1 --size 1K --ranks 4 --ranks-per-process 2"
    with running(newest_nccl, arguments, log) as job:
        wait_until(job, lambda: "started" in log.read_text().splitlines())
        pids = rank_pids(log.read_text())
        assert pids[0] == pids[1] != pids[2] == pids[3]
        assert b"RANK=1" in Path(f"/proc/{pids[3]}/environ").read_bytes().split(b"\0")
        maps = Path(f"/proc/{pids[0]}/maps")
        assert "libnccl.so" not in maps.read_text()
        print(file=job.stdin, flush=True)
        wait_until(job, lambda: "ready" in log.read_text().splitlines())
        assert "libnccl.so" in maps.read_text()
        job.stdin.close()
        assert job.wait(PATIENCE_S) == 0


def test_calls_queue_behind_gpu_work(nccl, tmp_path):
    log = tmp_path / "log"

    def queued():
        return [len(launches) for launches in read_account(tmp_path, log.read_text())]

    # The GPU work outlasts the test, so a host that waited for it would never get this far.
    arguments = f"--compute-ms 1000000 --count 500 --iters 1 --size 1K --oracle {tmp_path}"
    with running(nccl, arguments, log) as job:
        wait_until(job, lambda: queued() == [500, 500])
    for launches in read_account(tmp_path, log.read_text()):
        assert not any("work" in launch for launch in launches)


@pytest.mark.parametrize("fault", ["--straggler", "--slow-gpu"])
def test_a_late_rank_delays_the_other(newest_nccl, tmp_path, fault):
    waiting, late = run_with_oracle(
        newest_nccl, tmp_path, f"--iters 2 {fault} 1 --at 1 --delay-ms 200"
    )
    before_the_delay = late.of_kind("coll")[0]["ns"]
    finished = max(op["stop_ns"] for op in waiting.of_kind("coll")[1]["children"])
    assert finished - before_the_delay >= 200e6


def test_hang_leaves_proxy_ops_open(nccl, tmp_path):
    need_profiler(nccl)
    log = tmp_path / "log"

    def open_collectives():
        ranks = read_oracle(tmp_path, log.read_text())
        ops = ranks[0].of_kind("proxy_op") if ranks else []
        return {ranks[0].parent(op)["seq"] for op in ops if not op["stop_ns"]}

    with running(nccl, f"--hang 1 --at 2 --oracle {tmp_path}", log) as job:
        wait_until(job, lambda: "rank 1 hangs before iteration 2" in log.read_text())
        wait_until(job, lambda: open_collectives() == {2})
    assert finished_iterations(log.read_text()) == {0, 1}


def test_a_hang_is_aborted(nccl):
    assert "aborting" in run(nccl.path, "--hang 1 --abort-ms 300", status=ABORTED)


@pytest.mark.parametrize("how", ["--iters 0 --size 4M", "--size 32M --mismatch-size 16M"])
def test_a_mismatch_is_aborted(newest_nccl, how):
    assert "aborting" in run(newest_nccl.path, f"--mismatch 1 {how} --abort-ms 300", status=ABORTED)


def test_results_are_right_when_sends_are_declined(nccl):
    run(nccl.path, f"--check --iters 2 --size 3M --decline-sends 20 --op {COMMON_OPS}")


@pytest.mark.parametrize(
    ("fault", "sent"),
    [("--decline-sends 0 --hang 1", False), ("--decline-sends 4G", False), ("--hang 1", True)],
)
def test_declined_sends_never_leave(newest_nccl, tmp_path, fault, sent):
    need_profiler(newest_nccl)
    arguments = f"{fault} --size 1K --abort-ms 300 --oracle {tmp_path}"
    events = read_oracle(tmp_path, run(newest_nccl.path, arguments, status=ABORTED))[0]
    states = {state["state"] for step in events.of_kind("proxy_step") for state in step["states"]}
    assert "send_gpu_wait" in states
    assert ("send_wait" in states) == sent


def test_oracle_accounts_for_every_step(nccl, tmp_path):
    arguments = f"--check --iters 2 --ranks 3 --op {every_op(nccl)}"
    # Of the sends or receives that the proxy happens to batch, 2.27 reports only the first.
    unbatched = {"NCCL_NET_SHARED_BUFFERS": "0"} if 22700 <= nccl.version < 22800 else {}
    ranks = run_with_oracle(nccl, tmp_path, arguments, DEFAULT_EVENTS | PROXY_CONTROL, **unbatched)
    steps_in_flight = collections.Counter()
    for rank, events in enumerate(ranks):
        nested = events.of_kind("coll", "p2p", "proxy_op", "proxy_step")
        assert {(event["kind"], events.parent(event)["kind"]) for event in nested} == {
            ("coll", "group"),
            ("p2p", "group"),
            ("proxy_op", "coll"),
            ("proxy_op", "p2p"),
            ("proxy_step", "proxy_op"),
        }
        # When several receive steps end at once, 2.26 stops only the first.
        unstopped = {event["kind"] for event in nested if not event["stop_ns"]}
        assert unstopped <= ({"proxy_step"} if nccl.version < 22700 else set())
        reported = collections.Counter(coll["func"] for coll in events.of_kind("coll"))
        assert reported == dict.fromkeys(reported_collectives(nccl), 2)

        ops = events.of_kind("proxy_op")
        for op in ops:
            assert [step["step"] for step in op["children"]] == list(range(op["steps"]))
            link = (rank, op["peer"]) if op["send"] else (op["peer"], rank)
            steps_in_flight[link] += op["steps"] if op["send"] else -op["steps"]

        states = [state for event in events.of_kind("proxy_ctrl") for state in event["states"]]
        appended = [state["appended"] for state in states if state["state"] == "append_end"]
        assert sum(appended) == len(ops)
    assert not any(steps_in_flight.values())


@pytest.mark.parametrize("grouping", ["", "--group"])
def test_account_holds_every_call_and_byte(nccl, tmp_path, grouping):
    size = 1500000
    arguments = f"--check --iters 1 --count 2 --size {size} --root 1 --op {COLLECTIVES},sendrecv"
    output = run(nccl.path, f"{arguments} {grouping} --oracle {tmp_path}")
    ranks = [work_of(launches) for launches in read_account(tmp_path, output)]
    in_flight = collections.Counter()
    for rank, work in enumerate(ranks):
        # With two ranks, each op's data crosses each link that it uses exactly once.
        uses = {
            "AllReduce": {True, False},
            "AllGather": {True, False},
            "ReduceScatter": {True, False},
            "Broadcast": {rank == 1},
            "Reduce": {rank != 1},
            "Send": {True},
            "Recv": {False},
        }
        assert sorted(item["func"] for item in work) == sorted(2 * list(uses))
        for item in work:
            assert item["bytes"] == size
            assert item.get("peer", 1 - rank) == 1 - rank
            assert item["func"] not in ("Broadcast", "Reduce") or item["root"] == 1
            for send in (True, False):
                moved = sum(link["bytes"] for link in links_of([item]) if link["send"] == send)
                assert moved == (size if send in uses[item["func"]] else 0), item
        for link in links_of(work):
            sender, sign = (rank, 1) if link["send"] else (link["peer"], -1)
            for unit in ("steps", "slices", "wire_bytes"):
                in_flight[sender, link["channel"], unit] += sign * link[unit]
    assert not any(in_flight.values())

    if nccl.version < 22300:
        return
    unit = "steps" if nccl.version < 22400 else "slices"
    funcs = [*reported_collectives(nccl), "Send", "Recv"]
    for work, events in zip(ranks, read_oracle(tmp_path, output), strict=True):
        assert sorted(
            (link["func"], link["channel"], link["peer"], link["send"], link[unit])
            for link in links_of(work)
            if link["steps"] and link["func"] in funcs
        ) == sorted(
            (events.parent(op)["func"], op["channel"], op["peer"], op["send"], op["steps"])
            for op in events.of_kind("proxy_op")
        )


def test_kernels_report_start_and_stop(nccl, tmp_path):
    if nccl.version < 22600:
        pytest.skip("NCCL reports no kernel events before 2.26")
    arguments = "--iters 3 --op allreduce,sendrecv"
    for events in run_with_oracle(nccl, tmp_path, arguments, DEFAULT_EVENTS | KERNEL_CHANNELS):
        assert len(events.of_kind("coll")) == 3
        for task in events.of_kind("coll", "p2p"):
            kernels = [child for child in task["children"] if child["kind"] == "kernel_channel"]
            assert kernels and all(kernel["stop_ns"] for kernel in kernels), task


def test_each_iteration_of_a_graph_is_a_replay(nccl, tmp_path):
    # Two hosts, of which one has two ranks, and a lone rank in a part of the split.
    arguments = "--ranks 3 --ranks-per-host 2 --split 2 --size 10K --op allreduce,sendrecv"
    output = run(
        nccl.path,
        f"--graph --check --warmup 1 --iters 3 {arguments} --oracle {tmp_path}",
        NCCL_MAX_NCHANNELS="1",
    )
    calls = {False: collections.Counter(), True: collections.Counter()}
    for launches in read_account(tmp_path, output):
        for launch in launches:
            place = launch["rank"], launch["ranks"]
            calls[launch["replay"]].update((place, item["func"]) for item in launch["work"])
    assert {func for _, func in calls[False]} == {"AllReduce", "Send", "Recv"}
    assert calls[True] == {call: 3 * count for call, count in calls[False].items()}
    if nccl.version >= 22300:
        alone_on_its_host = read_oracle(tmp_path, output)[2]
        colls = [coll for coll in alone_on_its_host.of_kind("coll") if coll["children"]]
        assert len(colls) == 2 * (1 + 3)


@pytest.mark.parametrize(("capture", "early"), [("--graph", False), ("--graph-early", True)])
def test_a_graph_is_captured_on_its_side_of_the_gate(
    newest_nccl, tmp_path, monkeypatch, capture, early
):
    monkeypatch.setenv("NCCL_DEBUG", "INFO")
    monkeypatch.setenv("NCCL_DEBUG_SUBSYS", "COLL")
    log = tmp_path / "log"

    def calls():
        return log.read_text().count("AllReduce: opCount")

    with running(newest_nccl, f"{capture} --gate --check --size 1K --iters 5", log) as job:
        wait_until(job, lambda: "ready" in log.read_text().splitlines())
        assert calls() == (2 if early else 0)
        job.stdin.close()
        assert job.wait(PATIENCE_S) == 0
    assert calls() == 2


def test_a_replay_waits_for_its_captured_compute(newest_nccl, tmp_path):
    arguments = "--graph --iters 2 --size 1K --compute-ms 30 --slow-gpu 1 --at 1 --delay-ms 200"
    output = run(newest_nccl.path, f"{arguments} --oracle {tmp_path}")
    fast, slow = read_account(tmp_path, output)
    assert slow[1]["began_ns"] - slow[0]["ns"] >= 230e6
    assert fast[1]["began_ns"] - fast[0]["ns"] >= 30e6
    assert fast[1]["began_ns"] < slow[1]["began_ns"] < fast[1]["ns"]
    if newest_nccl.version >= 22300:
        # As in CUDA, a host node waits for no kernel that it does not depend on.
        assert read_oracle(tmp_path, output)[1].of_kind("coll")[1]["ns"] < slow[1]["began_ns"] - 1e8


def test_a_stalled_replay_is_aborted(newest_nccl, tmp_path):
    arguments = f"--graph --size 1K --hang 1 --at 2 --abort-ms 300 --oracle {tmp_path}"
    waiting, hung = read_account(tmp_path, run(newest_nccl.path, arguments, status=ABORTED))
    assert [launch["aborted"] for launch in waiting] == [False, False, True]
    assert len(hung) == 2
