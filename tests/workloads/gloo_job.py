"""A rank that runs the scenes that a test asks for, and writes its own account of each.

Scene N is named by the file DIRECTORY/N, and rank R's account of it is DIRECTORY/N.R.
Importing PyTorch takes seconds, so one job serves many tests.
"""

import collections
import datetime
import itertools
import json
import os
import pickle
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

# Two of them have the same size, and two the same members.
MEMBERS = {"world": [0, 1, 2], "left": [0, 1], "right": [1, 2], "twin": [1, 2], "model": [0, 1, 2]}
TYPES = [torch.float32, torch.int64, torch.float64, torch.int8, torch.float16, torch.int32]
TIMEOUT_S = 5
FUTEX = "202"

dist.init_process_group("gloo")
RANK = dist.get_rank()
groups = {"world": dist.group.WORLD}
groups |= {name: dist.new_group(ranks) for name, ranks in MEMBERS.items() if name != "world"}
launched = collections.Counter()
pending = []


def membership(group):
    ranks = MEMBERS[group]
    names = dist.distributed_c10d._pg_names
    return {
        "group": group,
        "group_name": names[groups[group]],
        "rank": ranks.index(RANK),
        "nranks": len(ranks),
    }


def entry(group, op, share=None, **more):
    """Describes the group's next collective, to which one rank gives the tensor `share`."""
    launched[group] += 1
    sizes = {} if share is None else {"count": share.numel(), "bytes": nbytes(share)}
    return membership(group) | {"op": op, "seq": launched[group] - 1} | sizes | more


def nbytes(tensor):
    return tensor.numel() * tensor.element_size()


def each_collective(name, count, dtype):
    group, ranks = groups[name], MEMBERS[name]
    size, root = len(ranks), count % len(ranks)
    share = torch.ones(count, dtype=dtype)
    shares = [share.clone() for _ in ranks]
    at_root = shares if ranks[root] == RANK else None
    typed = {"dtype": str(dtype).removeprefix("torch.")}

    dist.all_reduce(share, group=group)
    yield entry(name, "allreduce", share, **typed)
    dist.broadcast(share, ranks[root], group=group)
    yield entry(name, "broadcast", share, root=root)
    dist.reduce(share, ranks[root], dist.ReduceOp.MAX, group=group)
    yield entry(name, "reduce", share, root=root, **typed)
    dist.all_gather(shares, share, group=group)
    yield entry(name, "allgather", share)
    dist.gather(share, at_root, ranks[root], group=group)
    yield entry(name, "gather", share, root=root)
    dist.scatter(share, at_root, ranks[root], group=group)
    yield entry(name, "scatter", share, root=root)
    dist.all_to_all_single(torch.cat(shares), torch.cat(shares), group=group)
    yield entry(name, "alltoall", share)

    # Each rank sends as many elements to every peer as its own number, plus one.
    mine, theirs = [ranks.index(RANK) + 1] * size, list(range(1, size + 1))
    sent = torch.ones(sum(mine), dtype=dtype)
    dist.all_to_all_single(torch.ones(sum(theirs), dtype=dtype), sent, theirs, mine, group=group)
    yield entry(name, "alltoall", sent, summed=True)
    dist.all_reduce(torch.eye(3).to_sparse(), group=group)
    yield entry(name, "allreduce")
    dist.barrier(group=group)
    yield entry(name, "barrier", bytes=0)


def run_collectives():
    done = []
    for turn, dtype in enumerate(TYPES):
        for number, name in enumerate(["world", "left", "right", "twin"]):
            if RANK in MEMBERS[name]:
                done += each_collective(name, 7**turn + number, dtype)
    return done


def collectives():
    """Also gives PyTorch's own record: the flight recorder's, or before that the profiler's."""
    dump = getattr(torch._C._distributed_c10d, "_dump_fr_trace", None)
    if dump:
        done = run_collectives()
        entries = pickle.loads(dump())["entries"][-len(done) :]
        recorded = [
            [e["profiling_name"], e["process_group"][0], e["collective_seq_id"]] for e in entries
        ]
    else:
        with torch.autograd.profiler.profile() as profile:
            done = run_collectives()
        recorded = [[e.name] for e in profile.function_events if e.name.startswith("gloo:")]
    return {"done": done, "recorded": recorded}


def messages():
    """Rank 2 sends to rank 1, which in their group are 1 and 0."""
    done = []
    for tag, (name, source) in enumerate([("world", 2), ("right", 2), ("twin", None)] * 2):
        if RANK == 0:
            break
        tensor, ranks = torch.ones(100 + tag, dtype=TYPES[tag]), MEMBERS[name]
        if RANK == 2:
            dist.send(tensor, 1, groups[name], tag)
            what = {"op": "send", "peer": ranks.index(1)}
        else:
            dist.recv(tensor, source, groups[name], tag)
            what = {"op": "recv", "at_most": True} | ({"peer": ranks.index(2)} if source else {})
        done.append(membership(name) | what | {"tag": tag, "bytes": nbytes(tensor)})
    return done


def train():
    """A step's gradients go in several buckets, and a barrier marks its end."""
    layers = [torch.nn.Linear(*shape) for shape in [(64, 700), (700, 500), (500, 9)]]
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Sequential(*layers), process_group=groups["model"], bucket_cap_mb=0.1
    )
    steps = 5
    for _ in range(steps):
        model.zero_grad()
        model(torch.randn(4, 64)).sum().backward()
        dist.barrier(group=groups["model"])
    return {"steps": steps, "parameters": sum(p.numel() for p in model.parameters())}


def caught(call):
    try:
        call()
    except RuntimeError as error:
        return str(error)
    return None


def time_out():
    """Only rank 0 takes part. A timeout ruins a group, so each has its own."""
    patient = dist.new_group()
    # The timeout also bounds the making of the group, so all come to that together.
    dist.barrier(group=patient)
    groups["hasty"] = hasty = dist.new_group(timeout=datetime.timedelta(seconds=TIMEOUT_S))
    groups["patient"] = patient
    if RANK:
        return None
    receive = dist.irecv(torch.ones(5), 1, patient)
    return {
        "timeout_s": TIMEOUT_S,
        "allreduce": caught(lambda: dist.all_reduce(torch.ones(11), group=hasty)),
        "recv": caught(lambda: receive.wait(datetime.timedelta(milliseconds=10))),
    }


def launch_three():
    tensors = [torch.ones(count) for count in (10, 20, 30)]
    pending.extend(dist.all_reduce(t, group=groups["left"], async_op=True) for t in tensors)
    return [entry("left", "allreduce", tensor) for tensor in tensors]


def waiting_for_peers():
    """Counts the threads in a futex wait with a timeout. An idle worker's has none."""
    calls = [path.read_text().split() for path in Path("/proc/self/task").glob("*/syscall")]
    return sum(call[0] == FUTEX and call[4] != "0x0" for call in calls)


def hang():
    """Rank 0 gets ahead of rank 1 by one collective more than a group has workers."""
    if RANK:
        return None
    before = waiting_for_peers()
    done = launch_three()
    while waiting_for_peers() < before + 2:
        time.sleep(0.01)
    return done


def catch_up():
    if RANK == 1:
        launch_three()
    while pending:
        pending.pop().wait()


def serve(directory):
    launcher = os.getppid()
    for number in itertools.count():
        request = directory / str(number)
        while not request.exists() and os.getppid() == launcher:
            time.sleep(0.02)
        if request.read_text() == "leave":
            os._exit(0)
        draft = directory / f"draft.{RANK}"
        draft.write_text(json.dumps(globals()[request.read_text()]()))
        draft.rename(f"{request}.{RANK}")


serve(Path(sys.argv[1]))
