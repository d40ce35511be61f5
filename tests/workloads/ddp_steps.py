"""Two ranks of DistributedDataParallel on Gloo, with one 25 MiB bucket. It runs until it is killed.

It prints what the rig's job does, so that the benchmark can drive both alike.
"""

import ctypes
import itertools
import os
import signal
import time

import torch

PR_SET_PDEATHSIG = 1

rank = 0 if os.fork() else 1
if rank:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2560, 2560, bias=False))
batch = torch.ones(2, 2560)
if not rank:
    print("ready", flush=True)
for iteration in itertools.count():
    began = time.monotonic()
    model.zero_grad()
    model(batch).sum().backward()
    if not rank:
        print(
            f"rank 0 iteration {iteration} {1000 * (time.monotonic() - began):.3f} ms", flush=True
        )
