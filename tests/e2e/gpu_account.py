"""Compares a trace with what crossed the simulated GPU, which every version of NCCL allows."""

import collections
import dataclasses
import json

from harness import nanoseconds

PHASES = {"Send": ["SendGpuWait", "SendWait"], "Recv": ["RecvWait", "RecvFlushWait", "RecvGpuWait"]}


@dataclasses.dataclass
class Kernel:
    launch_ns: int
    rank: int
    ranks: int
    work: list | None = None


def kernels_of(directory, pid):
    """In the order of their launch. The last line of a running job may be incomplete."""
    kernels = {}
    for line in map(json.loads, (directory / f"fifo.{pid}.jsonl").read_text().split("\n")[:-1]):
        if line["kind"] == "launch":
            kernels[line["launch"]] = Kernel(line["ns"], line["rank"], line["ranks"])
        else:
            kernels[line["launch"]].work = line["work"]
    return list(kernels.values())


def launch_ns(trace, group):
    task = group.children[0]
    return trace.origin_ns + task.start - nanoseconds(task.args.get("queued_us", 0))


def expected_task(item, nccl, detail, borrows):
    task = {"op": item["func"].lower(), "bytes": item["bytes"], "ops": []}
    collective = "algo" in item
    for channel in item["channels"]:
        for link in channel["links"]:
            if link["proxy"] and link["steps"] and detail != "coll":
                peer = None if borrows and collective and nccl.version < 22300 else link["peer"]
                task["ops"].append((channel["channel"], link["send"], peer, link["slices"]))
    task["ops"].sort(key=repr)
    if not collective:
        task["peer"] = item["peer"]
    # Up to 2.19 only a proxy op shows these.
    elif nccl.version >= 22000 or task["ops"]:
        task.update(algo=item["algo"].upper(), proto=item["proto"].upper())
    if task["op"] in ("broadcast", "reduce"):
        task["root"] = item["root"]
    return task


def traced_task(span, detail):
    task = {key: span.args[key] for key in ("op", "bytes", "peer", "root") if key in span.args}
    task |= {key: span.args[key].upper() for key in ("algo", "proto") if key in span.args}
    task["ops"] = [
        (op.args["channel"], op.name == "Send", op.args.get("peer"), op.args["steps"])
        for op in span.children
    ]
    task["ops"].sort(key=repr)
    assert span.whole and span.args["timing"] == ("network" if span.children else "launch"), span
    for op in span.children:
        steps = range(op.args["steps"] if detail == "step" else 0)
        phases = sorted(op.children, key=lambda phase: (phase.args["step"], phase.start))
        assert op.whole and all(phase.whole for phase in phases), op
        assert [(phase.args["step"], phase.name) for phase in phases] == [
            (step, name) for step in steps for name in PHASES[op.name]
        ]
    return task


def tally(tasks):
    return collections.Counter(repr(sorted(task.items())) for task in tasks)


def compare_with_kernel(group, kernel, nccl, detail, borrows=False):
    """`borrows`: the communicator uses its parent's connections."""
    members = {(task.args["rank"], task.args["nranks"]) for task in group.children}
    assert members == {(kernel.rank, kernel.ranks)}, group
    ours = tally(traced_task(task, detail) for task in group.children)
    theirs = tally(expected_task(item, nccl, detail, borrows) for item in kernel.work)
    assert ours == theirs, f"only traced: {ours - theirs}\nonly on the GPU: {theirs - ours}"
