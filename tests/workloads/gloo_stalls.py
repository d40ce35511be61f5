"""One of three ranks. They loop until the file STOP exists, and then wait for each other."""

import os
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
pair = dist.new_group([0, 2])
going, launched = torch.ones(1), 0
print("looping", flush=True)
while going.item():
    going = torch.tensor([float(not os.path.exists(sys.argv[1]))])
    dist.all_reduce(going, dist.ReduceOp.MIN)
    launched += 1

if rank != 1:
    dist.broadcast(going, 0, group=pair)
print(f"launched {launched}", flush=True)
if rank == 0:
    dist.all_reduce(torch.ones(300))
elif rank == 1:
    dist.recv(torch.ones(50), 2, tag=77)
else:
    dist.barrier(pair)
