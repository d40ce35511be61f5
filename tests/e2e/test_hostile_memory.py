"""A process that hands real libnccl structures and counts that no job would."""

import re
import subprocess

import pytest
from harness import ROOT, report

START_TASKS = "_Z27ncclProfilerStartTaskEventsP14ncclKernelPlan"
LONGEST_PLAN = 65536

# NCCL's hook does not look at a plan's ops, so only commbpf meets them.
FORGE = """
def block(size, **members):
    memory = bytearray(b"\\0") * size
    kept.append((ctypes.c_char * size).from_buffer(memory))
    for name, value in members.items():
        point(ctypes.addressof(kept[-1]), name, value)
    return ctypes.addressof(kept[-1])

def point(base, name, value):
    ctypes.c_uint64.from_address(base + at[name]).value = value

def launch(length, last):
    zeros = block(1 << 20)
    tables = ("comm_shared", "comm_proxy", "comm_top_ranks", "comm_top_locals")
    magic = dict.fromkeys(("comm_magic", "comm_end_magic"), 0x0280028002800280)
    comm = block(4 << 20, **dict.fromkeys(tables, zeros), **magic, comm_nranks=2)
    first = block(8 * length + 4096)
    for index in range(length):
        following = first + 8 * (index + 1) if index + 1 < length else last(first)
        point(first + 8 * index, "op_next", following)
    plan = block(1 << 16, plan_comm=comm, plan_ops=first)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(hook)(plan)
"""


def offsets_of(nccl):
    header = (ROOT / "include/nccl_layout.h").read_text().split("NCCL_OLDER_FIELDS")[0]
    table = (ROOT / "user/libs/nccl/table.inc").read_text()
    values = re.search(rf"{{ {nccl.version},\s*{{([^}}]*)", table)[1].split(",")
    names = re.findall(r"^\tX\((\w+),", header, re.M)
    return {name: int(v) for name, v in zip(names, values, strict=True) if "NO" not in v}


@pytest.fixture
def forger(lab, newest_nccl):
    if newest_nccl.version < 22300:
        pytest.skip("before 2.23 the probed function itself walks the plan")
    listing = subprocess.run(["nm", newest_nccl.path], capture_output=True, text=True).stdout
    hook, known = (
        int(re.search(rf"^(\w+) \w {name}$", listing, re.M)[1], 16)
        for name in (START_TASKS, "ncclGetVersion")
    )
    caller = lab.caller(newest_nccl.path).do(f"exec({FORGE!r})")
    caller.do(f"kept = []; at = {offsets_of(newest_nccl)}")
    address = "ctypes.cast(nccl.ncclGetVersion, ctypes.c_void_p).value"
    return caller.do(f"hook = {address} + {hook - known}")


@pytest.mark.parametrize(
    ("length", "last", "cause"),
    [
        (1, "0", None),
        (1, "first", "list_too_long"),
        (1000, "first + 8 * 300", "list_too_long"),
        (LONGEST_PLAN + 1, "0", "list_too_long"),
        (1, "4096", "read_failed"),
    ],
)
def test_a_list_that_loops_or_dangles_is_a_counted_loss(lab, forger, length, last, cause):
    tracer = lab.attach(forger)
    forger.do(f"launch({length}, lambda first: {last}); call(7)")
    trace = tracer.stop()

    assert [call.args["count"] for call in trace.of("api")] == [7]
    assert len(trace.of("group")) == (0 if cause else 1)
    assert (trace.end[cause] > 0) if cause else (trace.end["lost"] == 0)


@pytest.mark.parametrize("count", [2**61, 2**63, 2**64 - 1])
def test_a_count_whose_bytes_overflow_has_none(lab, newest_nccl, count):
    caller = lab.caller(newest_nccl.path)
    tracer = lab.attach(caller)
    caller.do(f"call({count})")
    trace = tracer.stop()

    [call] = trace.of("api")
    assert "bytes" not in call.args and call.args.get("count") == (count if count < 2**63 else None)
    assert report(trace.path)["complete"]
