"""Traces for `commbpf diff`: made up, so that the truth is known, and of whole jobs on the rig."""

import itertools
import json
import os

from harness import JOB, ROOT, commbpf, strict_json

STATUSES = {"same": 0, "changed": 3, "regression": 3, "unusable": 4}

# Each is what a job gets besides its usual arguments and environment, and what diff must say.
USUAL_TUNING = {"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple", "NCCL_MAX_NCHANNELS": "2"}
PLANTED = {
    "extra collective": ("--op allreduce,allgather", {}, "allgather.*: added"),
    "extra call": ("--count 2", {}, r"calls \d+ -> \d+"),
    "size": ("--size 2M", {}, "size 4 MiB -> 2 MiB"),
    "size within its class": ("--size 5M", {}, "size 4 MiB -> 5 MiB"),
    "type": ("--dtype bfloat16", {}, "type float32 -> bfloat16"),
    "algorithm": ("", {"NCCL_ALGO": "Tree"}, "algo Ring -> Tree"),
    "channels": ("", {"NCCL_MAX_NCHANNELS": "1"}, "channels 2 -> 1"),
}


def diff(*arguments, **options):
    result = commbpf("diff", "--json", *arguments, **options)
    assert result.stderr == ""
    found = strict_json(result.stdout)
    assert result.returncode == STATUSES[found["verdict"]]
    return found


def messages(found):
    return [change["message"] for change in found["changes"]]


def whole_run(lab, nccl, arguments, rate=None, **environment):
    """Starts a job under commbpf, in a network namespace whose loopback carries `rate`."""
    limit = (
        f"PATH=$PATH:/usr/sbin tc qdisc add dev lo root tbf rate {rate} burst 128k latency 500ms"
    )
    shell = ["sh", "-ec", f'{limit if rate else ":"}; exec "$@"', "sh"]
    job = [JOB, "--lib", nccl.path, "--quiet", "--size", "4M", *arguments.split()]
    environment = {**os.environ, **USUAL_TUNING, **environment}
    return lab.capture("--", ROOT / "tests/rig/isolated", *shell, *job, env=environment).wait().path


def instant(name, pid=0, ts=0, /, **args):
    return {"ph": "i", "name": f"commbpf.{name}", "pid": pid, "tid": 0, "ts": ts, "args": args}


def call(op="allreduce", **args):
    usual = {"lib": "nccl", "bytes": 4096, "dtype": "float32", "algo": "Ring", "proto": "LL"}
    return usual | {"op": op, "channels": 2, "timing": "network", "dur": 1000} | args


def events_of(calls, nranks=2, ranks=None, comm="0xa", whole=True, salt=0, **end):
    """Every rank makes the calls, one after another. `salt` changes the pids."""
    events, ids, now = [instant("start", format=1, detail="proxy")], itertools.count(1), 0
    ranks = range(nranks) if ranks is None else ranks
    for rank in ranks:
        pid, gap = rank + 1 + salt, {"gap_us": 0} if whole else {}
        events += [
            instant("process", pid, pid=100 + pid, world_rank=rank),
            instant("attach", pid, lib="nccl", detail="proxy", **gap),
            instant("comm", pid, lib="nccl", comm=comm, rank=rank, nranks=nranks),
        ]
    for made in calls:
        args = {key: value for key, value in made.items() if value is not None}
        duration = args.pop("dur")
        for rank in ranks:
            span = {"ph": "X", "cat": "coll", "name": args["op"], "pid": rank + 1 + salt}
            place = {"id": next(ids), "comm": comm, "rank": rank, "nranks": nranks}
            events.append(span | {"ts": now + rank, "dur": duration, "args": place | args})
        now += duration + 10
    end = {"reason": "exit" if whole else "duration", "lost": 0} | end
    return [*events, instant("end", 0, now + nranks, **end)]


def trace_of(calls, **options):
    return json.dumps(events_of(calls, **options))
