"""--budget 1% on the worst cases, in runs of about 20 s: a tight loop of calls, and hpcc."""

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .jobs import CALL_LOOP, OPEN_MPI, overheads, started, traced
from .runs import figure, ratio, verdict

SECONDS = 20
HPCC_ORDER = 4000  # of its matrix
MOST_NOISE = 0.15


@dataclasses.dataclass(frozen=True)
class Outcome:
    time: float  # for a fixed amount of work
    share: float = 0  # of the costliest rank's time, by the trace
    late_ms: tuple[float, ...] = ()  # how long after the second each later window began


def under_budget(pid: int, trace: Path, work: Callable[[], float], *options: str) -> Outcome:
    with traced([pid], trace, "--budget", "1%", *options):
        taken = work()
    with trace.open() as lines:
        marks = [json.loads(line.rstrip(",\n")) for line in lines if '"commbpf.' in line]
    windows = [mark["args"] for mark in marks if mark["name"] == "commbpf.window" and mark["pid"]]
    epoch_us = int(marks[0]["args"]["epoch_ns"]) // 1000 % 10**6
    late_ms = [
        ((epoch_us + window["from_us"] + 5e5) % 1e6 - 5e5) / 1000
        for window in windows
        if window["reason"] == "budget" and window["from_us"] > 5e5
    ]
    return Outcome(taken, max(rank["share"] for rank in overheads(trace)), tuple(late_ms))


def run_loop(trace: Path | None) -> Outcome:
    """Against an untraced twin. They swap cores ten times a second, as a core's speed drifts."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    with started([CALL_LOOP]) as job, started([CALL_LOOP]) as twin:

        def work() -> float:
            wall_ns, until_s = {job: 0, twin: 0}, time.monotonic() + SECONDS
            while time.monotonic() < until_s:
                cores.reverse()
                for loop, core in zip(wall_ns, cores, strict=True):
                    os.sched_setaffinity(loop.pid, [core])
                    loop.ask(3 * 10**6)
                for loop in wall_ns:
                    wall_ns[loop] += int(loop.await_line(r"\d+ \d+ \d+$").split()[1])
            return wall_ns[job] / wall_ns[twin]

        return under_budget(job.pid, trace, work) if trace else Outcome(work())


def run_hpcc(scratch: Path, trace: Path | None) -> Outcome:
    settings = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    settings = re.sub(r"(?m)^\d+( +Ps)$", r"1\1", settings)
    (scratch / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+( +Ns)$", rf"{HPCC_ORDER}\1", settings))
    (scratch / "hpccoutf.txt").unlink(missing_ok=True)
    began_s = time.monotonic()
    with subprocess.Popen([*OPEN_MPI, "2", "hpcc"], cwd=scratch) as job:

        def work() -> float:
            job.wait()
            return time.monotonic() - began_s

        # With its polling calls, which RandomAccess makes by the million.
        outcome = under_budget(job.pid, trace, work, "--detail=step") if trace else Outcome(work())
    if "Success=1" not in (scratch / "hpccoutf.txt").read_text():
        sys.exit("bench: hpcc failed")
    return outcome


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    cases: dict[str, Callable[[Path | None], Outcome]] = {
        "a loop, to its twin": run_loop,
        "hpcc, seconds": lambda trace: run_hpcc(scratch, trace),
    }
    verdicts = []
    print("budget: --budget 1%, against the same job untraced")
    for name, case in cases.items():
        plain, ours = [case(None).time], []
        for _ in range(options.repeats):
            ours.append(case(scratch / "trace.json"))
            plain.append(case(None).time)
        slowdown = ratio([outcome.time for outcome in ours], plain[:-1])
        noise = max(plain) / min(plain) - 1
        most = max(outcome.share for outcome in ours)
        times = ", ".join(f"{taken:.4g}" for taken in plain)
        late_ms = [ms for outcome in ours for ms in outcome.late_ms]
        print(f"  {name:<22} hits and placing took at most {most:.2%};", end=" ")
        print(f"wall time {slowdown:.3f} x; untraced runs differ by {noise:.1%} ({times})")
        print(f"  {'':<22} windows began {figure(late_ms):.1f} ms after the second,", end=" ")
        print(f"at most {max(late_ms):.1f}")
        verdicts.append(verdict("under 1%", most < 0.01))
        # Amid more noise than that, any time would agree.
        is_agreed = noise < MOST_NOISE and slowdown.value <= 1.01 + noise
        verdicts.append(verdict("wall time agrees, within its noise", is_agreed))
    return all(verdicts)
