"""RCCL, as a stand-in with its symbols and as a real NCCL that is marked as built for AMD."""

import pytest
from harness import report
from relatives import FLOAT16, FLOAT32, INT8, build, build_rccl, libraries_of, rows_of, start
from test_builds import assert_is_traced_in_full, copy_of, with_dwarf  # noqa: F401 (a fixture)

HASH = "0x0123456789abcdef"
CALLS = (
    f"nccl.ncclAllReduce(data, data, size(10), {FLOAT32}, 0, comm, None);"
    f"nccl.ncclAllToAll(data, data, size(20), {FLOAT16}, comm, None);"
    f"nccl.ncclAllToAllv(data, (size * 3)(), None, data, None, None, {INT8}, comm, None);"
    f"nccl.ncclSend(data, size(30), {INT8}, 2, comm, None)"
)


def trace_calls(lab, library, calls=CALLS):
    caller = start(lab, library).do(
        f"comm = pointer_from(nccl.rccl_join, 1, 3, size({HASH}), None)"
    )
    tracer = lab.attach(caller)
    caller.do(calls)
    return caller, tracer, tracer.stop()


def test_its_own_calls_are_not_counted_and_nccls_table_is_not_used(lab):
    caller, tracer, trace = trace_calls(lab, build_rccl(lab.directory / "librccl.so"))
    assert rows_of(trace.spans, "op", "bytes", "peer", "comm", "rank", "nranks") == [
        ("ncclAllReduce", "allreduce", 40, None, HASH, 1, 3),
        ("ncclAlltoAll", "alltoall", 40, None, HASH, 1, 3),
        ("ncclAllToAllv", "alltoall", None, None, None, None, None),
        ("ncclSend", "send", 30, 2, HASH, 1, 3),
    ]
    assert sum(row["calls"] for row in report(trace.path)["ops"]) == 4
    assert "RCCL 2.21.5 has no usable DWARF, so only its calls are traced" in tracer.output
    [library] = libraries_of(caller)
    assert (library["version"], library["basis"]) == ("2.21.5", "code")


@pytest.mark.parametrize("options", [[], ["-DBROADCAST_IS_INLINED"]])
def test_the_older_broadcast_is_counted_once(lab, options):
    library = build_rccl(lab.directory / "librccl.so", *options)
    _, _, trace = trace_calls(lab, library, f"nccl.ncclBcast(data, size(5), {FLOAT16}, 2, comm, 0)")
    assert rows_of(trace.spans, "bytes", "root", "rank") == [("ncclBroadcast", 10, 2, 1)]


def test_stripped_it_has_a_version_but_no_ranks(lab):
    _, tracer, trace = trace_calls(lab, build_rccl(lab.directory / "librccl.so", "-s"))
    assert rows_of(trace.spans, "bytes", "rank") == [
        ("ncclAllReduce", 40, None),
        ("ncclAlltoAll", 40, None),
        ("ncclAllToAllv", None, None),
        ("ncclSend", 30, None),
    ]
    assert "RCCL 2.21.5 is stripped" in tracer.output and "calls have no rank" in tracer.output


def test_linked_into_another_file_it_says_that_inner_calls_count(lab):
    _, tracer, trace = trace_calls(lab, build(lab.directory / "libframework.so", "rccl.cpp"))
    assert [span.name for span in trace.spans].count("ncclSend") == 3 + 3 + 1
    assert "the calls that it makes itself are counted" in tracer.output


def as_rccl(lab, nccl, *options):
    kernels = lab.directory / "kernels"
    kernels.write_text("none")
    return copy_of(lab, nccl, f"--add-section=.hip_fatbin={kernels}", *options)


def test_with_dwarf_it_is_traced_in_full(lab, with_dwarf):  # noqa: F811
    copy = as_rccl(lab, with_dwarf)
    assert_is_traced_in_full(lab, copy, with_dwarf, "dwarf")
    copy.path.unlink()


@pytest.mark.matrix
def test_the_table_that_would_fit_is_still_not_used(lab, with_dwarf):  # noqa: F811
    copy = as_rccl(lab, with_dwarf, "--strip-debug")
    caller = lab.caller(copy.path)
    [library] = libraries_of(caller)
    assert (library["basis"], library["detail"]) == ("code", "calls")
    tracer = lab.attach(caller, "--logs", "warn")
    caller.do("call(1)")
    trace = tracer.stop()
    assert any("comm argument is NULL" in event["name"] for event in trace.instants)
    copy.path.unlink()
