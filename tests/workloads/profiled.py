"""usage: profiled.py. A Gloo rank that waits for the file `go`, and then profiles a few steps."""

import os
import random
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
layer = torch.nn.Linear(8, 8)


def train(steps):
    for _ in range(steps):
        time.sleep(random.uniform(0, 0.02))
        layer(torch.ones(8)).sum().backward()
        dist.all_reduce(layer.weight.grad)
        time.sleep(random.uniform(0, 0.005))
        dist.broadcast(layer.bias.grad, 0)


print("ready", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
train(5)
with torch.profiler.profile() as profile:
    train(20)
profile.export_chrome_trace(f"torch{rank}.json" + ".gz" * rank)
train(5)
dist.barrier()
