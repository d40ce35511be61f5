"""Traces made by hand, whose right answers are plain arithmetic."""

import json


def instant(name, pid=0, ts=0, **args):
    return {"ph": "i", "name": f"commbpf.{name}", "pid": pid, "tid": 0, "ts": ts, "args": args}


def coll(ts=0, dur=1000, pid=1, **args):
    usual = {"id": 1, "lib": "nccl", "op": "allreduce", "comm": "0xa", "nranks": 2, "bytes": 1024}
    event = {"ph": "X", "cat": "coll", "name": "ncclAllReduce", "pid": pid, "tid": 1}
    return event | {"ts": ts, "dur": dur, "args": usual | {"timing": "network"} | args}


def member(pid, world_rank, comm, rank, nranks=2):
    return [
        instant("process", pid) | {"args": {"pid": 100 + pid, "world_rank": world_rank}},
        instant("comm", pid, lib="nccl", comm=comm, rank=rank, nranks=nranks),
    ]


def as_trace(*events, **end):
    end = instant("end", ts=1e7, reason="signal", **{"lost": 0, **end})
    return json.dumps([instant("start", format=1, detail="proxy"), *events, end])


def span(cat, name, ts=0, dur=0, pid=1, **args):
    event = {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": 1, "ts": ts, "dur": dur}
    return event | {"args": {"id": 1, "lib": "mpi"} | args}


def process(pid, world_rank=None, host="node", **args):
    args |= {"host": host, "pid": 100 + pid, "world_rank": world_rank}
    return instant("process", pid) | {"args": args}


def world(nranks, comm="0xa", lib="nccl"):
    """Its trace pids are its ranks plus 1."""
    return [process(rank + 1, rank) for rank in range(nranks)] + [
        instant("comm", rank + 1, lib=lib, comm=comm, rank=rank, nranks=nranks)
        for rank in range(nranks)
    ]
