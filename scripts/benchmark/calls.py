"""The time that tracing adds to one call, in a one-rank MPI_Allreduce loop."""

import argparse
import contextlib
import dataclasses
import os
import re
import shutil
import statistics
import time
from pathlib import Path

from . import peers
from .jobs import CALL_LOOP, Command, Job, overheads, started, traced
from .runs import figure, ratio, run, verdict

CALLS = 10_000
FUNCTION = "PMPI_Allreduce"

# One line for each call. It leaves out the rank and the communicator's size, in its favour.
SCRIPT = """
uprobe:{library}:{function} {{
    @call[tid] = (nsecs, arg2, arg3, arg5, *(uint64 *)reg("sp"));
}}
uretprobe:{library}:{function} {{
    $call = @call[tid];
    printf("%d %d %s %lu %lu %d %x %x %lx %d\\n", pid, tid, comm, $call.0, nsecs, $call.1, $call.2,
           $call.3, $call.4, retval);
}}
"""


@dataclasses.dataclass(frozen=True)
class Loop:
    job: Job
    library: Path

    def call_ns(self) -> float:
        """The thread's CPU time, which leaves out the tracer's and other programs'."""
        self.job.ask(CALLS)
        calls, _, cpu_ns = map(int, self.job.await_line(r"\d+ \d+ \d+$").split())
        time.sleep(0.06)  # for the tracer to catch up
        return cpu_ns / calls


def start_loop(stack: contextlib.ExitStack, directory: Path, *prefix: str) -> Loop:
    """Each has its own copy of MPICH, so that no two tracers share a probe."""
    directory.mkdir()
    [original] = re.findall(r"libmpich.* => (\S+)", run(["ldd", CALL_LOOP]).output)
    library = Path(shutil.copy(original, directory))
    command: Command = ["env", f"LD_LIBRARY_PATH={directory}", *prefix, CALL_LOOP]
    return Loop(stack.enter_context(started(command, cwd=directory)), library)


def start_floor(stack: contextlib.ExitStack, directory: Path) -> Loop:
    loop = start_loop(stack, directory)
    [address] = peers.addresses_of(loop.library, [FUNCTION])
    span = f"--start-address={address}", f"--stop-address={address + 64}"
    code = run(["objdump", "-d", *span, loop.library]).output
    pushes = [int(at, 16) for at in re.findall(r"^ *(\w+):.*\tpush +%r", code, re.M)[:2]]
    stack.enter_context(peers.empty_probes(loop.job.pid, loop.library, pushes))
    return loop


@dataclasses.dataclass(frozen=True)
class Floor:
    hit_ns: float
    timing_ns: float  # what the kernel's statistics show for a program that does nothing


def measure_floor(directory: Path) -> Floor:
    directory.mkdir()
    with contextlib.ExitStack() as stack:
        loop, plain = (
            start_floor(stack, directory / "floor"),
            start_loop(stack, directory / "plain"),
        )
        hit_ns = statistics.median(loop.call_ns() - plain.call_ns() for _ in range(5)) / 2
        with peers.kernel_statistics():
            loop.call_ns()
        runs = peers.runs_of(os.getpid())
    shutil.rmtree(directory)
    return Floor(hit_ns, runs.ns / runs.count)


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    trace = scratch / "trace.json"
    with contextlib.ExitStack() as stack:
        loops = {"floor": start_floor(stack, scratch / "floor")}
        loops |= {name: start_loop(stack, scratch / name) for name in ("commbpf", "bpftrace")}
        loops["EZTrace"] = start_loop(stack, scratch / "ez", "eztrace", "-t", "mpich")
        plain, rival = start_loop(stack, scratch / "plain"), loops["bpftrace"]
        script = SCRIPT.format(library=rival.library, function=FUNCTION)
        entry = peers.addresses_of(rival.library, [FUNCTION])
        stack.enter_context(peers.bpftrace(script, rival.job.pid, rival.library, entry))
        stack.enter_context(traced([loops["commbpf"].job.pid], trace))
        added: dict[str, list[float]] = {name: [] for name in loops}
        untraced = []
        for _ in range(10 * options.repeats):
            untraced.append(plain.call_ns())
            for name, loop in loops.items():
                added[name].append(loop.call_ns() - untraced[-1])

    print(f"calls: nanoseconds added to an MPI_Allreduce of {figure(untraced):.0f}")
    for name, rounds in added.items():
        against = "" if name == "commbpf" else f"; commbpf {ratio(added['commbpf'], rounds):.2f} x"
        print(f"  {name:<22} {figure(rounds):.0f}{against}")
    [claim] = overheads(trace)
    estimate = 1000 * claim["cost_us"] / (CALLS * sum(added["commbpf"]))
    print(f"  The trace's own estimate is {estimate:.2f} x what was added.")
    return all(
        [
            verdict("1.25 x the floor", ratio(added["commbpf"], added["floor"]).value <= 1.25),
            verdict("0.5 x bpftrace", ratio(added["commbpf"], added["bpftrace"]).value <= 0.5),
            verdict("an estimate within 30%", abs(estimate - 1) <= 0.3),
        ]
    )
