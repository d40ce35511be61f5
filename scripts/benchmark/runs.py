"""Running a program for its usage, and stating a figure with its interval."""

import dataclasses
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMBPF = ROOT / "build/commbpf"
MIB = 1 << 20


@dataclasses.dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_bytes: int
    output: str


def run(command: Sequence[str | Path], status: int = 0) -> Usage:
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout
        output = child.stdout.read().decode()
        _, ending, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(ending)
    if child.returncode != status:
        sys.exit(f"bench: {command[0]} exited with {child.returncode}, not {status}:\n{output}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Usage(time.monotonic() - began, cpu_s, usage.ru_maxrss * 1024, output)


def show(name: str, runs: Sequence[Usage]) -> Usage:
    """Prints and returns the median times and the largest memory."""
    walls = [usage.wall_s for usage in runs]
    cpu_s = statistics.median(usage.cpu_s for usage in runs)
    typical = Usage(statistics.median(walls), cpu_s, max(usage.peak_bytes for usage in runs), "")
    print(
        f"  {name:<22} {typical.wall_s:6.2f} s ({min(walls):.2f} to {max(walls):.2f}),"
        f" CPU {cpu_s:6.2f} s, peak {typical.peak_bytes / MIB:4.0f} MiB"
    )
    return typical


@dataclasses.dataclass(frozen=True)
class Figure:
    """The median of some rounds, and its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def figure(rounds: Sequence[float]) -> Figure:
    """The interval is a bootstrap's. With five rounds or fewer, that is their range."""
    chance = random.Random(0)
    medians = sorted(statistics.median(chance.choices(rounds, k=len(rounds))) for _ in range(2000))
    return Figure(statistics.median(rounds), medians[50], medians[-51])


def ratio(ours: Sequence[float], peers: Sequence[float]) -> Figure:
    """Round by round, so that a change in the machine's speed cancels."""
    return figure([a / b for a, b in zip(ours, peers, strict=True)])


def verdict(target: str, is_met: bool) -> bool:
    print(f"  Target, {target}: {'met' if is_met else 'MISSED'}")
    return is_met
