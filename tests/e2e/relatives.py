"""Builds the stand-ins for RCCL and MSCCL++, and calls them from a caller.py."""

import subprocess

from harness import ROOT, commbpf, strict_json

WORKLOADS = ROOT / "tests/workloads"
INT8, FLOAT16, FLOAT32 = 0, 6, 7

# `data` is a buffer, and `handle` keeps a pointer whole.
PRELUDE = (
    "data = ctypes.create_string_buffer(8); handle = ctypes.c_void_p; size = ctypes.c_size_t;"
    "pointer_from = lambda function, *arguments:"
    " (setattr(function, 'restype', handle), handle(function(*arguments)))[1]"
)


def build(path, *arguments, compiler="g++ -O2"):
    command = [*compiler.split(), "-shared", "-fPIC", "-o", path, *arguments]
    subprocess.run(command, cwd=WORKLOADS, check=True)
    return path


def build_rccl(path, *arguments):
    return build(path, "rccl.cpp", "-Wl,-soname,librccl.so.1", *arguments)


def start(lab, library, **options):
    return lab.caller(library, **options).do(PRELUDE)


def libraries_of(process):
    return strict_json(commbpf("doctor", "--json", "-p", process.pid).stdout)["libraries"]


def rows_of(spans, *keys):
    return [(span.name, *(span.args.get(key) for key in keys)) for span in spans]
