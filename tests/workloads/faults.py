"""usage: faults.py mpi|gloo FAULT CULPRIT. Loops until the file `strike` exists, and then errs.

Each turn is a collective on the world and one on the ranks of the same parity.
"""

import array
import importlib
import os
import signal
import sys
import time

library, fault, culprit = sys.argv[1], sys.argv[2], int(sys.argv[3])


class Mpi:
    def __init__(self):
        from mpi4py import MPI

        self.world = MPI.COMM_WORLD
        self.rank, self.size = self.world.rank, self.world.size
        self.part = self.world.Split(self.rank % 2)

    def allreduce(self, group, value=0, count=64, whole=False):
        data = array.array("i" if whole else "f", [value] * count)
        total = data[:]
        group.Allreduce(data, total)
        return total[0]

    def broadcast(self, root, count=64):
        self.world.Bcast(array.array("f", [0] * count), root)

    def send(self, peer, count=1):
        self.world.Send(array.array("f", [0]) * count, peer)

    def receive(self, peer, count=1):
        self.world.Recv(array.array("f", [0]) * count, peer)


class Gloo:
    def __init__(self):
        import torch
        import torch.distributed as dist

        dist.init_process_group("gloo")
        self.torch, self.dist, self.world = torch, dist, None
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.part = [dist.new_group(range(odd, self.size, 2)) for odd in (0, 1)][self.rank % 2]

    def allreduce(self, group, value=0, count=64, whole=False):
        # Debian's PyTorch is stripped, so it shows only the size of a type.
        kind = self.torch.int64 if whole else self.torch.float32
        data = self.torch.full([count], value, dtype=kind)
        self.dist.all_reduce(data, group=group)
        return data[0].item()

    def broadcast(self, root, count=64):
        self.dist.broadcast(self.torch.zeros(count), root)

    def send(self, peer, count=1):
        self.dist.send(self.torch.zeros(count), peer)

    def receive(self, peer, count=1):
        self.dist.recv(self.torch.zeros(count), peer)


def pass_on(count):
    """Each rank sends to the next."""
    for parity in 0, 1:
        if job.rank % 2 == parity:
            job.send((job.rank + 1) % job.size, count)
        else:
            job.receive((job.rank - 1) % job.size, count)


def dawdle(where):
    if errs and fault == where:
        time.sleep(0.04)


def stay():
    while True:
        signal.pause()


if fault == "init":
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["RANK"])
    if library == "mpi":
        importlib.import_module("mpi4py").rc.initialize = False
    module = importlib.import_module("mpi4py.MPI" if library == "mpi" else "torch")
    print(f"rank {rank} pid {os.getpid()} at start", flush=True)
    while not os.path.exists("strike"):
        time.sleep(0.01)
    if rank == culprit:
        stay()
    if library == "mpi":
        module.Init()

job = Mpi() if library == "mpi" else Gloo()
errs = job.rank == culprit
job.allreduce(job.part)
print(f"rank {job.rank} pid {os.getpid()} at start", flush=True)
while not job.allreduce(job.world, int(os.path.exists("strike"))):
    dawdle("late-in-part")
    job.allreduce(job.part)
    dawdle("late-sender")
    if fault == "late-sender" and errs:
        job.send((culprit + 1) % job.size)
    if fault == "late-sender" and job.rank == (culprit + 1) % job.size:
        job.receive(culprit)
    if fault == "passing":
        pass_on(2 << 20)
    dawdle("late")
    if job.rank == 0:
        print("turn", flush=True)
    time.sleep(0.3 if fault == "computing" else 0.005)
print(f"rank {job.rank} at fault", flush=True)

if fault == "idle" or (errs and fault in ("hang", "hang-in-part")):
    stay()
while errs and fault == "spin":
    pass
if errs and fault == "exit":
    os.kill(os.getpid(), signal.SIGKILL)
if fault == "cycle" and job.rank in (culprit, (culprit + 1) % job.size):
    job.receive((culprit + 1) % job.size if errs else culprit)
if fault == "hang-in-part" or (fault == "order" and not errs):
    job.allreduce(job.part)
if fault == "root":
    job.broadcast(culprit if errs else (culprit + 1) % job.size)
if errs and fault == "op":
    job.broadcast((culprit + 1) % job.size)
job.allreduce(
    job.world, count=32 if errs and fault == "count" else 64, whole=errs and fault == "type"
)
job.allreduce(job.part)
print(f"rank {job.rank} at end", flush=True)
stay()
