"""Compares a trace with NCCL's own account of the same run, as the oracle plugin wrote it.

Both are brought to one form, a tree of Nodes for each group. Every way in which that rewrites
NCCL's account is in this file.
"""

import collections
import dataclasses
import itertools
import json
import time

from gpu_account import kernels_of
from harness import nanoseconds

ELEMENT_BYTES = {"int8": 1, "bfloat16": 2, "float16": 2, "float32": 4, "int64": 8, "float64": 8}
PHASES = {
    "send_gpu_wait": "SendGpuWait",
    "send_wait": "SendWait",
    "recv_wait": "RecvWait",
    "recv_flush_wait": "RecvFlushWait",
    "recv_gpu_wait": "RecvGpuWait",
}
ACTIVITIES = {
    "Idle": ("idle", "active"),
    "Sleep": ("sleep", "wakeup"),
    "Append": ("append", "append_end"),
}


@dataclasses.dataclass
class Node:
    name: str
    fields: dict
    children: list
    # By role. A trace gives a time; NCCL gives a line of its log, or None if it wrote none.
    times: dict
    # Fields that a trace may lack.
    optional: tuple = ()

    def without_times(self):
        return (self.name, self.fields, [child.without_times() for child in self.children])


def in_link_order(ops):
    return sorted(ops, key=lambda op: (op.fields["channel"], op.name, op.fields["peer"]))


class Log:
    """One rank's log. An event is its start line, with its children, states and stop."""

    def __init__(self, path):
        self.events, self.states, latest = {}, [], collections.defaultdict(int)
        # The last line of a running job may be incomplete.
        for line in map(json.loads, path.read_text().split("\n")[:-1]):
            line["after_ns"], latest[line["tid"]] = latest[line["tid"]], line["ns"]
            if line["phase"] == "start":
                self.events[line["id"]] = line
                line.update(children=[], states=[], stop=None)
                if line["parent"]:
                    self.events[line["parent"]]["children"].append(line)
            elif line["phase"] == "state":
                self.events[line["id"]]["states"].append(line)
                self.states.append(line)
            else:
                # 2.24 to 2.26 repeat the stop of some receive steps, and omit that of others.
                self.events[line["id"]]["stop"] = line

        launched = collections.defaultdict(itertools.count)
        for coll in self.of_kind("coll"):
            coll["position"] = next(launched[coll["comm"]])

    def of_kind(self, *kinds):
        return [event for event in self.events.values() if event["kind"] in kinds]


class Account:
    """What NCCL reported on all ranks of a job that passed `dtype` to every call."""

    def __init__(self, directory, job, nccl=None, dtype="float32"):
        """`nccl` matters only before 2.26."""
        self.version = nccl.version if nccl else 22600
        self.logs = [Log(directory / f"oracle.{pid}.jsonl") for pid in job.rank_pids]
        self.dtype = dtype
        self.members = collections.defaultdict(set)
        for log in self.logs:
            for task in log.of_kind("coll", "p2p"):
                self.members[task["comm"]].add(task["rank"])

    def groups(self, rank, detail):
        """The groups in the order of their launch, as far down as this detail goes."""
        return [
            Node("Group", {}, [self.task(task, group, detail) for task in group["children"]], {})
            for group in self.logs[rank].of_kind("group")
            if group["children"]
        ]

    def task(self, event, group, detail):
        func = event["func"]
        dtype = event["datatype"].removeprefix("nccl").lower()
        size = event["count"] * ELEMENT_BYTES[dtype]
        # NCCL turns these two into bytes, and the trace has what the caller passed.
        if func in ("AllGather", "Broadcast"):
            dtype = self.dtype
        fields = {
            "op": func.lower(),
            "comm": f"0x{event['comm']}",
            "rank": event["rank"],
            "nranks": len(self.members[event["comm"]]),
            "count": size // ELEMENT_BYTES[dtype],
            "dtype": dtype,
            "bytes": size,
        }
        if event["kind"] == "p2p":
            fields["peer"] = event["peer"]
        else:
            fields["channels"] = event["channels"]
            # Older versions count collectives only for a plugin. test_spans.py checks `index`.
            if self.version >= 22600:
                fields.update(seq=event["position"], op_seq=event["seq"])
            fields.update(algo=event["algo"].upper(), proto=event["proto"].upper())
        if func in ("Broadcast", "Reduce"):
            fields["root"] = event["root"]

        # 2.23 counts the raw steps that make up one transfer.
        sliced = func in ("AllReduce", "AllGather", "ReduceScatter")
        sliced = sliced and (fields["algo"], fields["proto"]) == ("RING", "SIMPLE")
        raw = 2 if sliced and self.version < 22400 else 1
        ops = [] if detail == "coll" else [self.op(op, detail, raw) for op in event["children"]]
        fields["timing"] = "network" if ops else "launch"
        # One probe hit covers a plan, so all its tasks are launched when the first one is.
        return Node(f"nccl{func}", fields, in_link_order(ops), {"launch": group["children"][0]})

    def op(self, event, detail, raw):
        fields = {key: event[key] for key in ("channel", "peer")}
        fields.update(steps=event["steps"] // raw, chunk_size=event["chunk_bytes"] * raw)
        totals = [state["bytes"] for state in event["states"] if "bytes" in state]
        start = event
        if totals:
            # Up to 2.26 it is a running total, which is not reset between ops.
            fields["bytes"] = totals[-1] - totals[0]
        else:
            # From 2.27 an op's event begins when it is queued, and each step has its own size.
            start = next(iter(event["states"]), None)
            if detail == "step" or event["steps"] == 1:
                fields["bytes"] = sum(map(step_bytes, event["children"]))
        steps = event["children"][::raw] if detail == "step" else []
        phases = [phase for step in steps for phase in self.phases(step, event["channel"], raw)]
        name = "Send" if event["send"] else "Recv"
        # A total that has never been written may lie on a page that a probe cannot bring in.
        optional = ("bytes",) if totals[:1] == [0] and detail == "proxy" else ()
        return Node(name, fields, phases, {"start": start, "end": event["stop"]}, optional)

    def phases(self, step, channel, raw):
        # SendPeerWait is not probed, so SendGpuWait runs on through it.
        states = [state for state in step["states"] if state["state"] in PHASES]
        fields = {"channel": channel, "step": step["step"] // raw}
        return [
            Node(PHASES[state["state"]], fields, [], {"start": state, "end": end})
            for state, end in zip(states, [*states[1:], step["stop"]], strict=False)
        ]

    def activities(self, rank, name):
        """The proxy's Idle, Sleep or Append, as pairs of lines."""
        begins, ends = ACTIVITIES[name]
        pairs, open_by_thread = [], {}
        for line in self.logs[rank].states:
            if line["state"] == begins:
                open_by_thread[line["tid"]] = line
            elif line["state"] == ends and line["tid"] in open_by_thread:
                pairs.append((open_by_thread.pop(line["tid"]), line))
        return pairs


def has_begun_a_step(directory, job, seq):
    """Whether each proxy op of rank 0's collective `seq` is under way, by NCCL's account."""
    path = directory / f"oracle.{job.rank_pids[0]}.jsonl"
    if not path.exists():
        # Before the profiler nothing tells, so the proxy is given a second from the launch.
        kernels = kernels_of(directory, job.rank_pids[0])
        return seq < len(kernels) and time.monotonic_ns() - kernels[seq].launch_ns > 1e9
    log = Log(path)
    ops = [op for coll in log.of_kind("coll") if coll["seq"] == seq for op in coll["children"]]
    return ops and all(op["children"] for op in ops)


def step_bytes(step):
    sized = ("send_wait", "recv_flush_wait")
    return sum(state["bytes"] for state in step["states"] if state["state"] in sized)


def node_of(span, origin_ns):
    """The same form for a span. Any key that is not removed here must match NCCL's account."""
    unchecked = ("id", "parent", "lib", "call", "queued_us", "index", "uploaded", "site")
    # test_waits.py compares these with NCCL's steps.
    unchecked += ("wait_us", "wait_error_us", "stall_us", "stall_step")
    fields = {key: value for key, value in span.args.items() if key not in unchecked}
    children = [node_of(child, origin_ns) for child in span.children]
    times = {"start": origin_ns + span.start, "end": origin_ns + span.end}
    assert span.args["lib"] == "nccl"

    if span.cat in ("group", "coll", "p2p") and children:
        assert span.start == min(child.start for child in span.children), span
        assert span.end == max(child.end for child in span.children), span
    if span.cat == "group":
        for task in span.children:
            assert (task.args["comm"], task.args["rank"]) == (fields["comm"], fields["rank"])
        del fields["comm"], fields["rank"]
        times = {}
    elif span.cat in ("coll", "p2p"):
        assert children or span.start == span.end
        fields.update({key: fields[key].upper() for key in ("algo", "proto") if key in fields})
        children = in_link_order(children)
        times = {"launch": times["start"] - nanoseconds(span.args.get("queued_us", 0))}
    elif span.cat == "proxy":
        children.sort(key=lambda phase: phase.fields["step"])
    return Node(span.name, fields, children, times)


def traced_groups(trace, rank):
    return [node_of(group, trace.origin_ns) for group in trace.of("group", rank=rank)]


def lead_ns(time_ns, line):
    """A probe fires just before the hook that writes the line: after the thread's line before."""
    assert line["after_ns"] <= time_ns <= line["ns"], line
    return line["ns"] - time_ns


def compare(ours, theirs):
    """Checks two trees field by field. Returns by how much each of our times leads NCCL's."""
    excused = {key: theirs.fields[key] for key in theirs.optional}
    assert (ours.name, excused | ours.fields) == (theirs.name, theirs.fields)
    assert [node.name for node in ours.children] == [node.name for node in theirs.children]
    leads = [lead_ns(ours.times[role], line) for role, line in theirs.times.items() if line]
    for pair in zip(ours.children, theirs.children, strict=True):
        leads += compare(*pair)
    return leads


def launched_since(groups, time_ns):
    return [group for group in groups if group.children[0].times["launch"]["ns"] >= time_ns]


def anonymous(groups):
    """For comparing two runs: no times, and communicators by their order of appearance."""
    numbers = collections.defaultdict(itertools.count().__next__)
    for group in groups:
        for task in group.children:
            task.fields = {**task.fields, "comm": numbers[task.fields["comm"]]}
    return [group.without_times() for group in groups]
