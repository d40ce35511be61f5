"""The step time of a training-shaped job, traced and not, on a link whose rate is limited."""

import argparse
import contextlib
import queue
import statistics
import threading
from collections.abc import Iterator
from pathlib import Path

from .jobs import Command, Job, nccl_job, nccl_library, overheads, started, traced
from .runs import MIB, ROOT, figure, ratio, run, verdict

LINK_BITS_PER_S = 1600e6
# Both ranks send the bucket over the one link.
TRANSFER_MS = 1000 * 2 * 25 * MIB * 8 / LINK_BITS_PER_S


class Steps:
    """A thread takes the job's lines, so that printing them never holds it up."""

    def __init__(self, job: Job) -> None:
        self.times_ms: queue.SimpleQueue[float] = queue.SimpleQueue()
        threading.Thread(target=self.read, args=[job], daemon=True).start()
        job.ask()

    def read(self, job: Job) -> None:
        with contextlib.suppress(ValueError):  # the pipe has been closed
            for line in job.output:
                if line.startswith("rank 0 iteration"):
                    self.times_ms.put(float(line.split()[4]))

    def mean_ms(self, count: int) -> float:
        """Of steps that begin from now on."""
        while not self.times_ms.empty():
            self.times_ms.get()
        return statistics.mean([self.times_ms.get(timeout=60) for _ in range(1 + count)][1:])


def set_link(bits_per_s: float) -> None:
    limit = f"tbf rate {bits_per_s:.0f}bit burst 128k latency 500ms"
    run(f"tc qdisc replace dev lo root {limit}".split())


@contextlib.contextmanager
def limited_link() -> Iterator[None]:
    set_link(LINK_BITS_PER_S)
    try:
        yield
    finally:
        run(["tc", "qdisc", "del", "dev", "lo", "root"])


def compare(name: str, command: Command, rounds: int, trace: Path, is_limited: bool) -> list[bool]:
    count = 3 if is_limited else 100
    plain, ours, planted, claimed = [], [], [], []
    with started(command, is_endless=True) as job:
        steps = Steps(job)
        steps.mean_ms(count)  # the first are slow
        step_ms = steps.mean_ms(count)
        for turn in range(rounds):
            if turn % 2:
                plain.append(steps.mean_ms(count))
            with traced([job.pid], trace):
                ours.append(steps.mean_ms(count))
            claimed.append(100 * max(rank["share"] for rank in overheads(trace)))
            if not turn % 2:
                plain.append(steps.mean_ms(count))
            if is_limited:
                set_link(LINK_BITS_PER_S * TRANSFER_MS / (TRANSFER_MS + step_ms / 100))
                planted.append(steps.mean_ms(count))
                set_link(LINK_BITS_PER_S)
    slowdown = ratio(ours, plain)
    print(f"  {name:<22} {slowdown:.4f} x of {figure(plain).value:.1f} ms;", end=" ")
    print(f"its own estimate {figure(claimed).value:.2g}%")
    if not is_limited:
        return []
    print(f"  {'with 1% planted':<22} {ratio(planted, plain):.4f} x")
    return [
        verdict("1.01 x", slowdown.value <= 1.01),
        verdict("the planted 1% is detected", ratio(planted, plain).low > 1),
    ]


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    library, trace, rounds = nccl_library(options.nccl), scratch / "trace.json", 5 * options.repeats
    buckets = nccl_job(library, "--size 25M --compute-ms 40 --iters 0")
    ddp: Command = ["/usr/bin/python3", ROOT / "tests/workloads/ddp_steps.py"]
    small = nccl_job(library, "--size 1K --count 64 --iters 0")
    print("training: step time when traced, against the same job a moment before or after")
    with limited_link():
        verdicts = compare("25 MiB on NCCL", buckets, rounds, trace, is_limited=True)
        verdicts += compare("25 MiB, DDP on Gloo", ddp, rounds, trace, is_limited=True)
    compare("64 of 1 KiB on NCCL", small, rounds, trace, is_limited=False)
    return all(verdicts)
