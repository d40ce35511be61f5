"""
What tracing adds to a small NCCL all-reduce and to one of its proxy ops. Wall time cannot show
that, so it is each hit's trap, at the floor's price, plus the kernel's timing of the programs.
"""

import argparse
import contextlib
import itertools
import json
import re
import shutil
import statistics
from pathlib import Path

from . import peers
from .calls import Floor, measure_floor
from .jobs import Job, nccl_job, nccl_library, started, traced
from .runs import ROOT, figure, ratio, run, verdict

ITERATIONS, RANKS, OPS = 2000, 2, 2
SHAPE = f"--size 1K --iters {ITERATIONS} --quiet"

FUNCTIONS = {
    "call": "_Z16ncclEnqueueCheckP8ncclInfo",
    "plan": "_Z27ncclProfilerStartTaskEventsP14ncclKernelPlan",
    "start": "_Z35ncclProfilerRecordProxyOpEventStateiP13ncclProxyArgs24ncclProfilerEventState_t",
    "stop": "_Z28ncclProfilerStopProxyOpEventiP13ncclProxyArgs",
}

# In its favour, it reads only a plan's first task and first op.
SCRIPT = """
uprobe:{library}:{call} {{
    $comm = *(uint64 *)(arg0 + {info_comm});
    printf("call %d %s %lu %d %lu %d %d %lx %d %d %lx\\n", tid, comm, nsecs,
           *(uint32 *)(arg0 + {info_func}), *(uint64 *)(arg0 + {info_count}),
           *(uint32 *)(arg0 + {info_dtype}), *(uint32 *)(arg0 + {info_root}),
           *(uint64 *)($comm + {comm_hash}), *(uint32 *)($comm + {comm_rank}),
           *(uint32 *)($comm + {comm_nranks}), *(uint64 *)reg("sp"));
}}
uprobe:{library}:{plan} {{
    $comm = *(uint64 *)(arg0 + {plan_comm});
    $task = *(uint64 *)(arg0 + {plan_colls});
    printf("plan %d %lu %lx %d %lu %d %d %d %d %lu %lu\\n", tid, nsecs,
           *(uint64 *)($comm + {comm_hash}), *(uint32 *)($task + {coll_func}),
           *(uint64 *)($task + {coll_count}), *(uint32 *)($task + {coll_dtype}),
           *(uint8 *)($task + {coll_algo}), *(uint8 *)($task + {coll_proto}),
           *(uint8 *)($task + {coll_channels}), *(uint64 *)($comm + {comm_launched} + 32),
           *(uint64 *)(*(uint64 *)(arg0 + {plan_ops}) + {op_number}));
}}
uprobe:{library}:{start}, uprobe:{library}:{stop} {{
    $sub = arg1 + {args_subs} + arg0 * {sub_size};
    printf("op %d %lu %lx %lu %d %d %d %d %lu\\n", tid, nsecs, $sub,
           *(uint64 *)(arg1 + {args_number}), *(uint32 *)($sub + {sub_channel}),
           *(uint32 *)($sub + {sub_peer}), *(uint32 *)($sub + {sub_steps}),
           *(uint32 *)(arg1 + {args_chunk_size}), *(uint64 *)($sub + {sub_bytes}));
}}
"""


def bpftrace_script(library: Path, build: str) -> str:
    """With the offsets from commbpf's own table."""
    major, minor, patch = map(int, build.split("-")[0].split("."))
    names = re.findall(r'^\tX\((\w+), +"', (ROOT / "include/nccl_layout.h").read_text(), re.M)
    table = (ROOT / "user/libs/nccl/table.inc").read_text()
    [row] = re.findall(rf"{{ {major}{minor:02}{patch:02},\s+{{(.*?)}}", table, re.S)
    offsets = dict(zip(names, row.split(","), strict=False))  # the constants' names come last
    return SCRIPT.format(library=library, **FUNCTIONS, **offsets)


def private_copy(build: str, scratch: Path) -> Path:
    return Path(shutil.copy(nccl_library(build), scratch))


def runs_during(job: Job, tracer: contextlib.AbstractContextManager[int]) -> peers.Runs:
    with peers.kernel_statistics(), tracer as pid:
        before = peers.runs_of(pid)
        job.ask()
        job.await_line("done")
        return peers.runs_of(pid) - before


def added_ns(runs: peers.Runs, floor: Floor) -> float:
    """For each collective, on each rank."""
    return (runs.ns + runs.count * (floor.hit_ns - floor.timing_ns)) / (ITERATIONS * RANKS)


def plugin_ns(library: Path, directory: Path) -> float:
    """Its events, at the time from a group's start to its collective's, which follows at once."""
    directory.mkdir(exist_ok=True)
    shape = [
        part for part in nccl_job(library, f"{SHAPE} --oracle {directory}") if part != "--gate"
    ]
    run(["env", "NCCL_ORACLE_MASK=15", *shape])
    [path, *_] = directory.glob("oracle.*")
    events = [json.loads(line) for line in path.open()]
    shutil.rmtree(directory)
    starts = [
        event for event in events if event["phase"] == "start" and event["kind"] != "proxy_op"
    ]
    gaps = [b["ns"] - a["ns"] for a, b in itertools.pairwise(starts) if b["kind"] == "coll"]
    return float(statistics.median(gaps)) * len(events) / len(gaps)


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    library, trace = private_copy(options.nccl, scratch), scratch / "trace.json"
    script = bpftrace_script(library, options.nccl)
    entries = peers.addresses_of(library, list(FUNCTIONS.values()))
    added: dict[str, list[float]] = {}
    hits: dict[str, float] = {}
    for _ in range(3 * options.repeats):
        floor = measure_floor(scratch / "floor")
        added.setdefault("floor", []).append(2 * floor.hit_ns)
        added.setdefault("a plugin", []).append(plugin_ns(library, scratch / "oracle"))
        for name in ("proxy", "coll", "bpftrace"):
            with started(nccl_job(library, SHAPE)) as job:
                runs = runs_during(
                    job,
                    peers.bpftrace(script, job.rank_pids[0], library, entries)
                    if name == "bpftrace"
                    else traced([job.pid], trace, "--detail", name),
                )
            added.setdefault(name, []).append(added_ns(runs, floor))
            hits[name] = max(hits.get(name, 0), runs.count / (ITERATIONS * RANKS))

    op = [
        (whole - launch) / OPS for whole, launch in zip(added["proxy"], added["coll"], strict=True)
    ]
    to_floor, to_bpftrace = ratio(op, added["floor"]), ratio(added["proxy"], added["bpftrace"])
    print(f"collectives: nanoseconds added to a 1 KiB all-reduce on NCCL {options.nccl}, each rank")
    print(f"  commbpf                {figure(added['proxy']):.0f} in {hits['proxy']:.2f} hits")
    print(f"  at --detail coll       {figure(added['coll']):.0f} in {hits['coll']:.2f} hits")
    print(f"  one proxy op           {figure(op):.0f}; {to_floor:.2f} x the floor")
    for name in ("bpftrace", "a plugin"):
        against = ratio(added["proxy"], added[name])
        print(f"  {name:<22} {figure(added[name]):.0f}; commbpf {against:.2f} x")
    return all(
        [
            verdict("7 hits, and 3 at --detail coll", hits["proxy"] <= 7 and hits["coll"] <= 3),
            verdict("1.25 x the floor for an op", to_floor.value <= 1.25),
            verdict("0.5 x bpftrace", to_bpftrace.value <= 0.5),
        ]
    )
