"""Compares a trace with the workload's own account. Each check returns its figures, or raises."""

import bisect
import collections
import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

from .jobs import Failure, Iteration, require

# The events enclose the kernel. They also hold its launch, and any turn of the other rank.
LEAST_MEDIAN_SHARE = 0.8
MOST_SHARE, SLACK_NS = 1.02, 100_000

Accounts = list[list[Iteration]]


@dataclasses.dataclass(frozen=True)
class Span:
    cat: str
    rank: int
    start_ns: int  # CLOCK_MONOTONIC
    end_ns: int
    args: dict[str, Any]


class Trace:
    def __init__(self, path: Path) -> None:
        events = json.loads(path.read_text())
        marks = {event["name"]: event["args"] for event in events if event["ph"] == "i"}
        require("commbpf.end" in marks, "the trace was cut short")
        lost = marks["commbpf.end"]["lost"]
        require(not lost, f"{lost} records were lost")
        origin_ns = int(marks["commbpf.start"]["monotonic_ns"])
        ranks = {
            event["pid"]: event["args"].get("world_rank")
            for event in events
            if event["name"] == "commbpf.process"
        }
        self.spans = []
        for event in events:
            if event["ph"] == "X":
                start_ns = origin_ns + round(event["ts"] * 1000)
                end_ns = start_ns + round(event["dur"] * 1000)
                span = Span(event["cat"], ranks[event["pid"]], start_ns, end_ns, event["args"])
                self.spans.append(span)
        self.spans.sort(key=lambda span: span.start_ns)

    def of(self, cat: str, rank: int) -> list[Span]:
        return [span for span in self.spans if (span.cat, span.rank) == (cat, rank)]

    def allreduces(self, rank: int) -> list[Span]:
        return [span for span in self.of("coll", rank) if span.args["op"] == "allreduce"]


def check_iterations(trace: Trace, accounts: Accounts) -> str:
    """Each iteration has exactly its all-reduces, and each of them is whole and timed."""
    durations = []
    for rank, account in enumerate(accounts):
        require(account, f"rank {rank} ran no iteration")
        spans = trace.allreduces(rank)
        starts = [span.start_ns for span in spans]
        for number, iteration in enumerate(account):
            first, last = (bisect.bisect(starts, iteration[at]) for at in ("begin_ns", "end_ns"))
            traced = sorted(span.args.get("bytes", -1) for span in spans[first:last])
            where, called = f"rank {rank}, iteration {number}", sorted(iteration["bytes"])
            require(traced == called, f"{where}: all-reduces of {called} bytes, traced as {traced}")
            for span in spans[first:last]:
                whole = not span.args.get("partial") and not span.args.get("unfinished")
                require(whole and span.args["timing"] != "launch", f"{where}: {span.args}")
                durations.append(span.end_ns - span.start_ns)
    require(durations, "the job made no all-reduce")
    return (
        f"all {len(durations)} all-reduces of {len(accounts[0])} iterations, "
        f"median {statistics.median(durations) / 1e3:.0f} us"
    )


def check_replays(trace: Trace, accounts: Accounts) -> str:
    for rank, account in enumerate(accounts):
        calls = [span.args.get("captured", False) for span in trace.of("api", rank)]
        require(calls == [True], f"rank {rank} made one captured call; `captured` is {calls}")
        marks = [span.args.get("replay", False) for span in trace.of("coll", rank)]
        require(
            marks == [True] * len(account),
            f"rank {rank} made {len(account)} replays; "
            f"the trace has {sum(marks)}, and {marks.count(False)} other collectives",
        )
    return f"one captured call on each rank; {check_iterations(trace, accounts)}"


def kernel_times(trace: Trace, rank: int) -> list[int]:
    """Of each all-reduce, from its first channel's start to its last one's end."""
    channels, times = collections.defaultdict(list), []
    for kernel in trace.of("kernel", rank):
        channels[kernel.args.get("parent")].append(kernel)
    for span in trace.allreduces(rank):
        own = channels[span.args["id"]]
        if span.args["timing"] != "gpu" or not own:
            raise Failure(f"rank {rank} has an all-reduce with no GPU time: {span.args}")
        times.append(max(k.end_ns for k in own) - min(k.start_ns for k in own))
    return times


def check_gpu_times(trace: Trace, accounts: Accounts) -> str:
    pairs: list[tuple[int, int]] = []
    for rank, account in enumerate(accounts):
        times = kernel_times(trace, rank)
        require(
            len(times) == len(account),
            f"rank {rank} made {len(account)} all-reduces; the trace has {len(times)}",
        )
        pairs += zip(times, [iteration["event_ns"] for iteration in account], strict=True)
    shares = [kernel / events for kernel, events in pairs]
    figures = (
        f"{len(pairs)} kernels, median {statistics.median(k for k, _ in pairs) / 1e3:.0f} us; "
        f"share of the CUDA events' time: least {min(shares):.3f}, "
        f"median {statistics.median(shares):.3f}, most {max(shares):.3f}"
    )
    enclosed = all(kernel <= events * MOST_SHARE + SLACK_NS for kernel, events in pairs)
    require(enclosed, f"a kernel outlasts its events: {figures}")
    require(statistics.median(shares) >= LEAST_MEDIAN_SHARE, f"kernels are too short: {figures}")
    return figures
