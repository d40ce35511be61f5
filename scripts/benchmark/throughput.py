"""How many spans commbpf writes in a second of its CPU time, and whether it keeps up."""

import argparse
import contextlib
import dataclasses
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .jobs import CALL_LOOP, Job, cpu_s, nccl_job, nccl_library, started, traced
from .runs import figure, verdict

CALLS = 500_000
WANTED_PER_S = 2_000_000


@dataclasses.dataclass(frozen=True)
class Recorded:
    spans: int
    lost: int
    cpu_s: float
    wall_s: float
    floor_s: float  # of CPU time, to write as many bytes and do nothing else


def time_plain_writes(path: Path, size: int) -> float:
    block, began_s = bytes(256 << 10), time.thread_time()
    with path.open("wb", buffering=0) as file:
        for _ in range(size // len(block)):
            file.write(block)
    used_s = time.thread_time() - began_s
    path.unlink()
    return used_s


def record(jobs: Sequence[Job], line: object, trace: Path, *options: str) -> Recorded:
    """Traces the jobs while they do what the line asks."""
    with traced([job.pid for job in jobs], trace, *options) as tracer:
        time.sleep(0.5)  # for its first reading of the job
        began_cpu_s, began_s = cpu_s(tracer), time.monotonic()
        for job in jobs:
            job.ask(line)
        for job in jobs:
            job.await_line(r"done|\d+ \d+ \d+$")
        wall_s = time.monotonic() - began_s
        time.sleep(0.15)  # for what is left in the rings
        used_s = cpu_s(tracer) - began_cpu_s
    spans, end = 0, ""
    with trace.open() as lines:
        for event in lines:
            spans += event.startswith('{"ph":"X"')
            end = event if "commbpf.end" in event else end
    size = trace.stat().st_size
    trace.unlink()
    lost = json.loads(end)["args"]["lost"]
    return Recorded(spans, lost, used_s, wall_s, time_plain_writes(trace, size))


def record_mpi(trace: Path, loops: int = 1) -> Recorded:
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(started([CALL_LOOP])) for _ in range(loops)]
        return record(jobs, CALLS, trace)


def record_nccl(trace: Path, build: str, detail: str, shape: str) -> Recorded:
    with started(nccl_job(nccl_library(build), f"--quiet {shape}")) as job:
        return record([job], "", trace, "--detail", detail)


def show_rate(name: str, rounds: Sequence[Recorded]) -> float:
    rate = figure([recorded.spans / recorded.cpu_s / 1e6 for recorded in rounds])
    offered = figure([recorded.spans / recorded.wall_s for recorded in rounds]).value
    floor = figure([100 * recorded.floor_s / recorded.cpu_s for recorded in rounds]).value
    print(
        f"  {name:<22} {rate:.2f} million a second of CPU, of which plain writes take {floor:.0f}%;"
        f" the job made {offered:,.0f} a second, and {sum(r.lost for r in rounds)} were lost"
    )
    return 1e6 * rate.value


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    trace = scratch / "trace.json"
    steps = "--size 1K --count 16 --iters 500"
    cases: dict[str, Callable[[], Recorded]] = {
        "MPI calls": lambda: record_mpi(trace),
        "NCCL, --detail step": lambda: record_nccl(trace, options.nccl, "step", steps),
        "MPI, on both cores": lambda: record_mpi(trace, loops=2),
    }
    print("throughput: spans decoded, summarised, diagnosed and written to a file")
    rounds = [[case() for case in cases.values()] for _ in range(options.repeats)]
    rates = [
        show_rate(name, case) for name, case in zip(cases, zip(*rounds, strict=True), strict=True)
    ]
    is_whole = all(both.spans == 2 * CALLS and not both.lost for *_, both in rounds)
    is_fast = verdict("2 million spans a second", min(rates[:2]) >= WANTED_PER_S)
    return verdict("none lost with both cores producing", is_whole) and is_fast
