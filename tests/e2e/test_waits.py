"""When a task first moved data, and the bandwidth that leaves out the time until then."""

import statistics
import time

import pytest
from account import Log
from delays import OnRig
from harness import nanoseconds, report

COMPUTE_MS = 20


def bounds_of_wait(trace, span):
    from_ns = trace.origin_ns + span.start + nanoseconds(span.args["wait_us"])
    return from_ns, from_ns + nanoseconds(span.args.get("wait_error_us", 0))


def first_move(op):
    """NCCL's line for it. The counter rises between the thread's line before and this one."""
    moves = ("send_wait", "recv_flush_wait")
    return next(
        line for step in op["children"] for line in step["states"] if line["state"] in moves
    )


def assert_brackets(trace, span, line):
    from_ns, until_ns = bounds_of_wait(trace, span)
    assert from_ns <= line["ns"] and line["after_ns"] <= until_ns, (span, line)


@pytest.mark.parametrize("detail", ["proxy", "step"])
def test_waits_hold_nccls_own_first_steps(lab, newest_nccl, detail):
    arguments = f"--size 256K --iters 10 --slow-gpu 1 --delay-ms 30 --oracle {lab.directory}"
    job = lab.job(newest_nccl, arguments)
    tracer = lab.attach(job, "--detail", detail)
    job.run().finish()
    trace, errors = tracer.trace(), []
    for rank, pid in enumerate(job.rank_pids):
        theirs = Log(lab.directory / f"oracle.{pid}.jsonl").of_kind("coll")
        for task, event in zip(trace.of("coll", rank=rank), theirs, strict=True):
            moves = {(op["channel"], bool(op["send"])): first_move(op) for op in event["children"]}
            for op in task.children:
                if "wait_us" in op.args:
                    assert_brackets(trace, op, moves[op.args["channel"], op.name == "Send"])
            if "wait_us" in task.args:
                sends = [line for (_, sends), line in moves.items() if sends]
                assert_brackets(trace, task, min(sends, key=lambda line: line["ns"]))
                errors.append(task.args.get("wait_error_us", 0))
    assert len(errors) == 20 and not any(errors) if detail == "step" else len(errors) >= 10


@pytest.mark.every_build
def test_a_slow_gpu_shows_in_its_wait_and_in_its_receives(lab, nccl):
    """After a pause the sampler is asleep, so each op must wake it."""
    trace = lab.trace(nccl, "--size 256K --iters 7 --pause-ms 100 --slow-gpu 1 --delay-ms 36")

    def typical_ms(rank, category, name, key):
        spans = [span for span in trace.of(category, rank=rank) if span.name == name]
        return statistics.median(span.args.get(key, 0) for span in spans) / 1000

    assert typical_ms(0, "coll", "ncclAllReduce", "wait_us") < 18
    assert typical_ms(1, "coll", "ncclAllReduce", "wait_us") > 18
    assert typical_ms(1, "proxy", "Recv", "stall_us") > 18
    assert typical_ms(0, "proxy", "Send", "stall_us") > 18
    assert sorted((comm["rank"], comm["node"]) for _, comm in trace.comms) == [(0, 0), (1, 1)]


@pytest.mark.every_build
def test_a_rank_with_no_proxy_op_still_shows_its_position(lab, nccl):
    trace = lab.trace(nccl, "--ranks-per-host 2 --size 1K --warmup 3 --iters 2 --count 2 --group")
    key = "seq" if nccl.version >= 22600 else "uploaded"
    assert [task.args[key] for task in trace.of("coll", rank=1)] == [6, 7, 8, 9]
    assert [comm["node"] for _, comm in trace.comms] == [0, 0]


def test_an_idle_job_is_not_sampled(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --iters 2")
    tracer = lab.attach(job)
    job.run()

    def naps():
        with open(f"/proc/{tracer.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))

    def is_calm():
        before = naps()
        time.sleep(0.2)
        return naps() - before <= 20

    tracer.wait_until(is_calm)


def rates_on_a_limited_link(lab, nccl, compute_ms, turns):
    """The summary's bandwidth, receives' and sends', and the first without the waits."""
    case = OnRig("none", 0, 2, nccl=nccl, shape=f"--size 4M --compute-ms {compute_ms}")
    case.start(lab)
    case.network.limit_all("1600mbit")
    tracer = lab.attach(case.job)
    case.run(turns)
    path = tracer.stop().path
    case.end()
    [row] = (row for row in report(path)["ops"] if row["timing"] == "network")
    links = report(path, "--view", "links")["links"]
    plain = row["timed"] * (4 << 20) / row["time_us"] / 1e3
    received, sent = (
        statistics.mean(link["rate"] for link in links if link["direction"] == direction)
        for direction in ("recv", "send")
    )
    return row["algbw"], received, sent, plain


@pytest.mark.soak
def test_gpu_work_ahead_of_a_collective_does_not_change_its_bandwidth(lab, nccl):
    without, ahead = (rates_on_a_limited_link(lab, nccl, ms, 30) for ms in (0, COMPUTE_MS))
    summary, received, sent, plain = (a / b - 1 for a, b in zip(ahead, without, strict=True))
    print(
        f"{nccl.name}: {COMPUTE_MS} ms of GPU work changes algbw ({without[0]:.4f} GB/s) by "
        f"{summary:+.1%}, receives' rates by {received:+.1%} and sends' by {sent:+.1%}; "
        f"without the waits, by {plain:+.1%}"
    )
    # A send ends in the socket's buffer, which a pause empties, so it really is quicker then.
    assert abs(summary) < 0.1 and abs(received) < 0.1 and plain < -0.2
