"""Workloads that are driven line by line, and tracers beside them."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .runs import COMMBPF, ROOT, run

CALL_LOOP = ROOT / "build/rig/call-loop"
OPEN_MPI: list[str | Path] = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n"]

Command = Sequence[str | Path]


class Job:
    """A workload that says `ready`, and then answers a line of input with lines of output."""

    def __init__(self, child: subprocess.Popen[str]) -> None:
        assert child.stdin and child.stdout
        self.pid, self.input, self.output = child.pid, child.stdin, child.stdout
        self.rank_pids: list[int] = []
        while not (line := self.await_line(r"ready|rank \d+ pid \d+")).startswith("ready"):
            self.rank_pids.append(int(line.split()[3]))

    def ask(self, line: object = "") -> None:
        print(line, file=self.input, flush=True)

    def await_line(self, pattern: str) -> str:
        for line in self.output:
            if re.match(pattern, line):
                return line
        sys.exit(f"bench: a workload ended without saying {pattern}")


@contextlib.contextmanager
def started(command: Command, is_endless: bool = False, cwd: Path | None = None) -> Iterator[Job]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=cwd) as child:
        try:
            yield Job(child)
        finally:
            if is_endless:
                child.kill()


def nccl_library(build: str) -> Path:
    return Path(run([ROOT / "scripts/fetch-nccl", build]).output.splitlines()[-1])


def nccl_job(library: Path, shape: str) -> Command:
    return [
        ROOT / "build/rig/nccl-job",
        "--lib",
        library,
        "--gate",
        "--warmup",
        "1",
        *shape.split(),
    ]


@contextlib.contextmanager
def traced(pids: Sequence[int], trace: Path, *options: str) -> Iterator[int]:
    """Gives commbpf's pid, once its probes are live."""
    command: Command = [COMMBPF, "-p", ",".join(map(str, pids)), "-o", trace, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        assert tracer.stderr
        if not any("commbpf: tracing" in said for said in tracer.stderr):
            sys.exit(f"bench: commbpf did not attach; try it by hand with {options}")
        try:
            yield tracer.pid
        finally:
            tracer.send_signal(signal.SIGINT)
            said = tracer.stderr.read()
    if tracer.returncode:
        sys.exit(f"bench: commbpf exited with {tracer.returncode}:\n{said}")


def overheads(trace: Path) -> list[dict[str, Any]]:
    """What the trace says that it cost each rank."""
    return list(json.loads(run([COMMBPF, "report", "--json", trace]).output)["overhead"])


def cpu_s(pid: int) -> float:
    """Of all its threads, in user space and the kernel. This is clock_getcpuclockid()'s number."""
    return time.clock_gettime(~pid << 3 | 2)
