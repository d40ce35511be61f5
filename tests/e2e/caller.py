"""A process that runs each line of its input, for tests that need no working communicator."""

import ctypes
import os  # noqa: F401 (for the lines that it runs)
import sys

PR_SET_NAME = 15
nccl = None


def load(path):
    global nccl
    nccl = ctypes.CDLL(path)


def call(count):
    """NCCL refuses this for its null communicator, but only after commbpf has seen it."""
    nccl.ncclAllReduce(None, None, ctypes.c_size_t(count), 7, 0, None, None)


def name_thread(name):
    ctypes.CDLL(None).prctl(PR_SET_NAME, name)


for line in sys.stdin:
    exec(line)
    print("ok", flush=True)
