"""The cases. Each returns its figures, or raises Failure."""

import json
import signal
import statistics
import time
from collections.abc import Callable, Sequence

from .jobs import RANKS, Iteration, Lab, Process, require
from .traces import Accounts, Trace, check_gpu_times, check_iterations, check_replays

STUCK = 3
OVERHEAD_ROUNDS, OVERHEAD_ITERATIONS = 3, 200
MOST_SLOWDOWN, OVERHEAD_SLACK_US = 1.05, 30


def trace_whole(lab: Lab, command: Sequence[object]) -> Trace:
    """All of a job but its warm-up."""
    job, path = lab.job(command), lab.directory / "trace.json"
    tracer = lab.attach(job, path)
    lab.release()
    job.wait()
    tracer.wait()
    return Trace(path)


def watch(lab: Lab, job: Process, iterations: int) -> Accounts:
    """Lets a running job make at least this many whole iterations, and returns them."""
    from_ns = time.monotonic_ns()
    # One may be ending now and one under way. The proxy can still be closing the last.
    lab.run_on(job, iterations + 3)
    until_ns = time.monotonic_ns()
    return [
        [each for each in account if from_ns < each["begin_ns"] and each["end_ns"] < until_ns][:-1]
        for account in lab.accounts()
    ]


def trace_midway(lab: Lab, job: Process, iterations: int, name: str) -> tuple[Trace, Accounts]:
    path = lab.directory / f"{name}.json"
    tracer = lab.attach(job, path)
    accounts = watch(lab, job, iterations)
    tracer.popen.send_signal(signal.SIGINT)
    tracer.wait()
    return Trace(path), accounts


def check_weights(accounts: Accounts) -> None:
    # In a running job, one rank can be a step ahead.
    for number, steps in enumerate(zip(*accounts, strict=False)):
        checksums = {step["checksum"] for step in steps}
        require(len(checksums) == 1, f"the ranks' weights differ after step {number}")


def ddp(lab: Lab) -> str:
    trace = trace_whole(lab, lab.ddp("--iterations", 20))
    check_weights(lab.accounts())
    return check_iterations(trace, lab.accounts())


def attach(lab: Lab) -> str:
    job = lab.job(lab.ddp())
    lab.release()
    lab.run_on(job, 5)
    trace, accounts = trace_midway(lab, job, 20, "trace")
    lab.run_on(job, 5)
    check_weights(lab.accounts())
    return f"{check_iterations(trace, accounts)}; the job ran on"


def hang(lab: Lab) -> str:
    warmup, hang_at, culprit = 3, 5, RANKS - 1
    job = lab.job(lab.allreduce("--warmup", warmup, "--hang-at", hang_at))
    status = ["status", "-p", job.popen.pid, "--stuck-after", "2s", "--json"]
    # An idle job is not stuck.
    lab.commbpf("status-before", *status).wait()
    lab.release()
    job.wait_until(lambda: all(len(each) == hang_at for each in lab.accounts()), "reach its hang")
    time.sleep(0.5)
    reading = lab.commbpf("status", *status)
    reading.wait(STUCK)
    # Warnings may share the log with it.
    document, _ = json.JSONDecoder().raw_decode(reading.output, reading.output.index("{\n"))
    found = [(f["kind"], f["ranks"], f.get("seq")) for f in document["findings"]]
    expected = [("hang", [culprit], warmup + hang_at)]
    require(found == expected, f"the findings' kind, ranks and seq are {found}, not {expected}")
    return str(document["findings"][0]["message"])


def graph(lab: Lab) -> str:
    trace = trace_whole(lab, lab.allreduce("--graph", "--iterations", 100, "--bytes", 1 << 20))
    return check_replays(trace, lab.accounts())


def gpu_time(lab: Lab) -> str:
    path = lab.directory / "trace.json"
    # Large, so that a kernel dwarfs its launch.
    command = lab.allreduce("--warmup", 0, "--iterations", 20, "--bytes", 32 << 20)
    lab.release()
    lab.commbpf("trace", "--gpu-time", "-o", path, "--", *command).wait()
    return check_gpu_times(Trace(path), lab.accounts())


def check_overhead(alone: list[Iteration], traced: list[Iteration]) -> str:
    whole, call = (
        [statistics.median(map(measure, each)) / 1e3 for each in (alone, traced)]
        for measure in (lambda one: one["end_ns"] - one["begin_ns"], lambda one: one["call_ns"])
    )
    figures = (
        f"median 1 KiB all-reduce {whole[0]:.1f} us alone, {whole[1]:.1f} us traced "
        f"({whole[1] / whole[0] - 1:+.1%}); the call itself {call[0]:.1f} us, {call[1]:.1f} us"
    )
    require(whole[1] <= whole[0] * MOST_SLOWDOWN + OVERHEAD_SLACK_US, f"too slow: {figures}")
    return figures


def overhead(lab: Lab) -> str:
    job = lab.job(lab.allreduce("--bytes", 1024))
    lab.release()
    alone, traced = [], []
    # In turns within one job, so that a drift in its speed falls on both.
    for turn in range(OVERHEAD_ROUNDS):
        alone += watch(lab, job, OVERHEAD_ITERATIONS)[0]
        trace, accounts = trace_midway(lab, job, OVERHEAD_ITERATIONS, f"trace{turn}")
        # Probes that saw nothing would cost nothing.
        check_iterations(trace, accounts)
        traced += accounts[0]
    return check_overhead(alone, traced)


CASES: dict[str, Callable[[Lab], str]] = {
    "ddp": ddp,
    "attach": attach,
    "hang": hang,
    "graph": graph,
    "gpu-time": gpu_time,
    "overhead": overhead,
}
