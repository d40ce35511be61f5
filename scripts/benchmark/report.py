"""Reporting on a large trace, beside jq and Python's json computing the same totals."""

import argparse
import collections
import json
import os
import random
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from .diagnosis import COMM, EPOCH_NS, instant
from .runs import COMMBPF, MIB, Usage, ratio, run, show, verdict

TRACE_BYTES = 10**9
RANKS = 8
CALLS_IN_A_BLOCK = 1000  # of each rank, and a block lasts a second
CALLS = [
    ("coll", "MPI_Allreduce", "allreduce", "float32", 4),
    ("coll", "MPI_Bcast", "broadcast", "int32", 4),
    ("p2p", "MPI_Send", "send", "float64", 8),
    ("p2p", "MPI_Recv", "recv", "float64", 8),
]

Totals = dict[str, list[int]]  # for each op: calls, bytes and nanoseconds

# Parsing many lines at once is faster than parsing each, and takes little more memory.
PYTHON = r"""
import collections, gc, json, sys
def main():
    totals = collections.defaultdict(lambda: [0, 0, 0])
    with open(sys.argv[1]) as trace:
        trace.readline()
        while text := trace.read(1 << 16) + trace.readline():
            for event in json.loads("[" + text.rstrip(",\n]") + "]"):
                args = event["args"]
                if "timing" in args:
                    total = totals[args["op"]]
                    total[0] += 1
                    total[1] += args["bytes"]
                    total[2] += round(1000 * event["dur"])
    print(json.dumps(totals))
gc.disable()
main()
"""

# jq would hold the whole array, so sed makes it a stream of events.
JQ = r"""
sed '1d; $d; s/,$//' "$1" | jq -n 'reduce (inputs | select(.args.timing)) as {$dur, $args} ({};
    .[$args.op] as [$calls, $bytes, $ns]
    | .[$args.op] = [$calls + 1, $bytes + $args.bytes, $ns + (1000 * $dur | round)])'
"""


def make_block() -> bytes:
    """MPI calls, key for key as a capture has them. The block's number goes in place of each @."""
    chance = random.Random(0)
    lines: list[str] = []
    for index in range(CALLS_IN_A_BLOCK):
        kind, count = chance.randrange(len(CALLS)), 1 << chance.randrange(16)
        category, name, op, dtype, width = CALLS[kind]
        for rank in range(RANKS):
            start_us = 1000 * index + 100 * chance.random()
            place = f'"index":@{index:03},' if category == "coll" else ""
            peer = "" if place else f'"peer":{rank ^ 1},"tag":7,'
            lines.append(
                f'{{"ph":"X","cat":"{category}","name":"{name}","pid":{rank + 1},'
                f'"tid":{rank + 1}000001,"ts":@{start_us:010.3f},'
                f'"dur":{min(chance.lognormvariate(3, 1), 800):.3f},'
                f'"args":{{"id":@{len(lines):04},"comm":"{COMM}","rank":{rank},"nranks":{RANKS},'
                f'{place}"count":{count},"bytes":{count * width},{peer}"site":{1 + kind},'
                f'"lib":"mpi","op":"{op}","dtype":"{dtype}","timing":"host"}}}},\n'
            )
    return "".join(lines).encode()


def pieces(least_bytes: int) -> Iterator[bytes]:
    head = "[\n" + instant("start", 0, 0, format=1, epoch_ns=str(EPOCH_NS), detail="proxy")
    for rank in range(RANKS):
        who = {"host": "node", "pid": 4000 + rank, "command": "solver", "world_rank": rank}
        head += instant("process", rank + 1, 0, **who)
        head += instant("comm", rank + 1, 0, lib="mpi", comm=COMM, rank=rank, nranks=RANKS)
    yield head.encode()
    parts, blocks = make_block().split(b"@"), 0
    while least_bytes > 0:
        blocks += 1
        yield (block := str(blocks).encode().join(parts))
        least_bytes -= len(block)
    end = instant("end", 0, (blocks + 1) * 10**6, reason="duration", lost=0)
    yield (end.removesuffix(",\n") + "\n]\n").encode()


def write_trace(path: Path, least_bytes: int) -> None:
    with path.open("wb") as trace:
        trace.writelines(pieces(least_bytes))


def totals_of(report: Usage) -> Totals:
    totals: Totals = collections.defaultdict(lambda: [0, 0, 0])
    for row in json.loads(report.output)["ops"]:
        for i, more in enumerate([row["calls"], row["bytes"], round(1000 * row["time_us"])]):
            totals[row["op"]][i] += more
    return totals


def report_piped(scratch: Path, least_bytes: int) -> Usage:
    os.mkfifo(pipe := scratch / "pipe")
    writer = threading.Thread(target=write_trace, args=(pipe, least_bytes), daemon=True)
    writer.start()
    usage = run([COMMBPF, "report", "--json", pipe])
    writer.join()
    pipe.unlink()
    return usage


def calls_in(report: Usage) -> int:
    return sum(calls for calls, *_ in totals_of(report).values())


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    write_trace(trace := scratch / "trace.json", TRACE_BYTES)
    print(f"report: {trace.stat().st_size / 1e9:.2f} GB of MPI calls on {RANKS} ranks")
    ours, python = [], []
    for _ in range(options.repeats):
        ours.append(run([COMMBPF, "report", "--json", trace]))
        python.append(run([sys.executable, "-c", PYTHON, trace]))
    jq = run(["sh", "-c", JQ, "sh", trace])  # once, as it takes a minute
    for peer in [*python, jq]:
        if json.loads(peer.output) != totals_of(ours[0]):
            sys.exit(f"bench: report's totals are {totals_of(ours[0])}, a peer's {peer.output}")
    peak_bytes = show("commbpf report", ours).peak_bytes
    show("Python's json", python)
    show("jq", [jq])
    speedup = ratio([min(u.wall_s, jq.wall_s) for u in python], [u.wall_s for u in ours])
    print(f"  {speedup:.1f} x as fast as the better one, with the same totals")

    short, long = (report_piped(scratch, times * TRACE_BYTES) for times in (1, 10))
    show("through a pipe", [short])
    show("10 times as much", [long])
    growth = (long.cpu_s / calls_in(long)) / (short.cpu_s / calls_in(short))
    print(f"  {growth:.2f} x the CPU time for each span")
    return all(
        [
            verdict("5 x faster", speedup.value >= 5),
            verdict("under 100 MiB", max(peak_bytes, long.peak_bytes) < 100 * MIB),
            verdict("linear, within a quarter", growth < 1.25),
        ]
    )
