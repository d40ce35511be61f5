"""What a trace says of a job with no plugin, against what the job was told to do."""

import collections
import os
import re
from pathlib import Path

import pytest
from account import has_begun_a_step
from harness import COLLECTIVES, every_op, report


@pytest.mark.every_build(matrix=True)
def test_identity_is_right_although_initialisation_was_missed(lab, nccl):
    arguments = "--ranks 4 --ranks-per-host 2 --split 2 --size 1K --op allreduce,reduce"
    job = lab.job(nccl, f"{arguments} --warmup 3 --iters 2", NCCL_MAX_NCHANNELS="1")
    tracer = lab.attach(job)
    job.run().finish()
    trace = tracer.trace()

    library = {"name": "nccl", "version": nccl.release, "path": str(nccl.path.resolve())}
    members = collections.defaultdict(list)
    assert [process["pid"] for process in trace.processes.values()] == job.rank_pids
    for rank, (number, process) in enumerate(trace.processes.items()):
        assert (process["world_rank"], process["host"]) == (rank, os.uname().nodename)
        assert process["libraries"] == [library]
        assert arguments in process["command"]

        own = (comm for owner, comm in trace.comms if owner == number)
        part, world = sorted(own, key=lambda comm: comm["nranks"])
        assert (world["rank"], world["nranks"]) == (rank, 4)
        assert (part["rank"], part["nranks"]) == (rank // 2, 2)
        for comm in (world, part):
            members[comm["comm"]].append(rank)
            assert (comm["device"], comm["bus_id"]) == (rank % 2, f"c0de:0{1 + rank % 2}:00.0")
            numbers = [
                {key: coll.args[key] for key in ("seq", "op_seq", "index") if key in coll.args}
                for coll in trace.of("coll", rank=rank)
                if coll.args["comm"] == comm["comm"]
            ]
            if nccl.version >= 22600:
                assert numbers == [{"seq": seq, "op_seq": seq // 2} for seq in range(6, 10)]
            else:
                assert numbers == [{"index": index} for index in range(4)]
    assert sorted(members.values()) == [[0, 1, 2, 3], [0, 2], [1, 3]]
    assert {row["members"] for row in report(trace.path)["ops"]} == {"0-3", "0,2", "1,3"}


def test_every_task_names_the_call_that_made_it(lab, nccl):
    trace = lab.trace(nccl, f"--op {every_op(nccl)} --size 4K --group --count 3 --iters 2")

    tasks_by_call = collections.defaultdict(list)
    for task in trace.of("coll", "p2p"):
        tasks_by_call[task.args["call"]].append(task)
    for call in trace.of("api"):
        assert call.start == call.end
        op, rank, tasks = call.args["op"], call.args["rank"], tasks_by_call[call.id]
        assert all(task.pid == call.pid and task.start > call.start for task in tasks)
        if op in ("alltoall", "gather", "scatter"):
            pieces = sorted((task.args["op"], task.args["peer"]) for task in tasks)
            assert pieces == pieces_of(op, rank)
        else:
            [task] = tasks
            passed = {key: value for key, value in call.args.items() if key != "id"}
            assert task.name == call.name and passed.items() <= task.args.items()


def pieces_of(op, rank):
    """The receives and sends that NCCL makes of a call on two ranks, with rank 0 as its root."""
    talks = {"alltoall": {(0, 0), (0, 1), (1, 0), (1, 1)}}
    talks |= {"gather": {(0, 0), (1, 0)}, "scatter": {(0, 0), (0, 1)}}
    receives = [("recv", sender) for sender, receiver in talks[op] if receiver == rank]
    return sorted(
        receives + [("send", receiver) for sender, receiver in talks[op] if sender == rank]
    )


def test_ops_carry_what_the_algorithm_must_send(lab, nccl):
    if nccl.version < 22300:
        pytest.skip("NCCL's proxy does not count bytes before 2.23")
    ranks, size = 4, 2**19
    arguments = f"--ranks {ranks} --size {size} --op {COLLECTIVES},alltoall --warmup 1 --iters 1"
    trace = lab.trace(nccl, arguments, "--detail", "step", NCCL_ALGO="Ring", NCCL_PROTO="Simple")

    moved = collections.Counter()
    for task in trace.of("coll"):
        for op in task.children:
            moved[task.args["op"], op.name] += op.args["bytes"]
    for direction in ("Send", "Recv"):
        assert moved["allreduce", direction] == 2 * (ranks - 1) * size
        assert moved["allgather", direction] == ranks * (ranks - 1) * size
        assert moved["reducescatter", direction] == ranks * (ranks - 1) * size
        assert moved["broadcast", direction] == (ranks - 1) * size
        assert moved["reduce", direction] == (ranks - 1) * size

    assert len(trace.of("p2p")) == 2 * ranks * ranks
    for task in trace.of("p2p"):
        local = task.args["peer"] == task.args["rank"]
        assert sum(op.args["bytes"] for op in task.children) == (0 if local else size)
        for op in task.children:
            assert (op.name.lower(), op.args["peer"]) == (task.args["op"], task.args["peer"])
            assert len(op.children) == op.args["steps"] * (2 if op.name == "Send" else 3)


def test_the_proxy_sleeps_through_pauses_and_appends_every_op(lab, nccl):
    trace = lab.trace(nccl, "--size 1K --warmup 1 --iters 5 --pause-ms 100", "--detail", "step")

    for rank in (0, 1):
        activities, ops = trace.of("ctrl", rank=rank), trace.of("proxy", rank=rank)
        assert sum(span.args.get("appended", 0) for span in activities) == len(ops) == 2 * 5
        sleeps = [span for span in activities if span.name == "Sleep" and span.whole]
        assert sum(sleep.end - sleep.start > 50e6 for sleep in sleeps) >= 4
        assert not any(op.start < sleep.start < op.end for op in ops for sleep in sleeps)


def test_ranks_that_share_memory_show_only_launches(lab, nccl):
    job = lab.job(nccl, "--ranks-per-host 2 --op allreduce,sendrecv --iters 5")
    tracer = lab.attach(job)
    job.run().finish()
    trace = tracer.trace()

    assert not trace.of("proxy")
    assert len(trace.of("coll", "p2p")) == 2 * 5 * 3
    for task in trace.of("coll", "p2p"):
        assert task.args["timing"] == "launch" and task.start == task.end and task.whole
    assert re.search("Only the launch was seen.* 30 of the calls.* share memory", tracer.output)
    for row in report(trace.path)["ops"]:
        assert row["calls"] == 10
        assert not row.keys() & {"time_us", "p50_us", "p99_us", "algbw", "busbw"}


def test_calls_that_nccl_makes_no_task_for_are_launches(lab, nccl):
    trace = lab.trace(nccl, "--ranks 1 --iters 3")
    assert [span.name for span in trace.spans] == ["ncclAllReduce"] * 6
    assert [span.cat for span in trace.spans] == ["api", "coll"] * 3


def test_lanes_carry_the_real_thread_names(lab, nccl):
    job = lab.job(nccl, "--size 1K --iters 1", NCCL_SET_THREAD_NAME="1")
    names = {
        path.read_text()[:-1] for path in Path(f"/proc/{job.rank_pids[0]}").glob("task/*/comm")
    }
    [proxy] = (name for name in names if name.startswith("NCCL Progress"))
    tracer = lab.attach(job, "--detail", "step")
    job.run().finish()
    trace = tracer.trace()

    for categories, name in [(["api"], "nccl-rank"), (["proxy", "step", "ctrl"], proxy)]:
        lanes = {trace.lanes[span.tid] for span in trace.of(*categories, rank=0)}
        assert lanes and all(f"[{name}" in lane for lane in lanes)


def test_a_hang_leaves_unfinished_spans(lab, nccl):
    job = lab.job(nccl, f"--hang 1 --at 1 --oracle {lab.directory}")
    tracer = lab.attach(job)
    job.release().wait_for("rank 1 hangs")
    job.wait_until(lambda: has_begun_a_step(lab.directory, job, seq=1))
    trace = tracer.stop()

    done, stuck = trace.of("coll", rank=0)
    assert done.whole and [coll.whole for coll in trace.of("coll", rank=1)] == [True]
    assert stuck.args["unfinished"] and stuck.end == trace.length_ns
    assert any(op.args.get("unfinished") for op in stuck.children if op.name == "Recv")
    [row] = report(trace.path)["ops"]
    assert (row["calls"], row["timed"], row["unfinished"]) == (3, 2, 1)
