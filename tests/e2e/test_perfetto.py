"""Traces as Perfetto's own importer sees them."""

import collections
import json

import pytest
from harness import every_op
from mpi_account import WORKLOADS, trace_from_the_gate
from mpi_builds import DEBIAN_OPEN_MPI

PROBLEMS = """select name from stats where value > 0
    and (severity in ('error', 'data_loss') or name = 'flow_end_without_start')"""
SPANS = """select extract_arg(arg_set_id, 'args.id') as span, ts, dur, depth from slice
    where span is not null order by span"""
FLOWS = """select extract_arg(a.arg_set_id, 'args.id'), extract_arg(b.arg_set_id, 'args.id')
    from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"""
LANES = "select tid, name from thread where name is not null and tid > 0"


def check_import(perfetto, trace):
    problems, [[slices]], spans, flows, lanes = perfetto(
        trace.path, PROBLEMS, "select count(*) from slice", SPANS, FLOWS, LANES
    )
    assert problems == []
    assert slices == len(trace.spans) + len(trace.instants)
    assert [row[:3] for row in spans] == [[s.id, s.start, s.end - s.start] for s in trace.spans]
    # Only instants that share a time may be stacked.
    assert not [row for row in spans if row[2] and row[3]]
    arrows = [[span.args["call"], span.id] for span in trace.spans if "call" in span.args]
    assert arrows
    arrows = [arrow for arrow in arrows if trace.by_id[arrow[0]].args["lib"] == "nccl"]
    assert sorted(flows) == sorted(arrows)
    assert dict(lanes) == trace.lanes


@pytest.mark.parametrize("grouping", ["", "--group"])
def test_a_whole_job_loads(lab, nccl, perfetto, grouping):
    arguments = f"--op {every_op(nccl)} --size 1M --split 1 --count 2 --iters 2 {grouping}"
    trace = lab.trace(nccl, arguments, "--detail", "step")
    categories = collections.Counter(span.cat for span in trace.spans)
    assert categories.keys() == {"api", "group", "coll", "p2p", "proxy", "step", "ctrl"}
    check_import(perfetto, trace)


def test_a_compressed_slice_of_a_busy_job_loads(lab, newest_nccl, perfetto):
    job = lab.job(newest_nccl, "--op allreduce,alltoall --size 8M --count 4 --iters 0").release()
    job.run_on(1)
    tracer = lab.attach(job, "--detail", "step", name="trace.json.gz")
    job.run_on(2)
    check_import(perfetto, tracer.stop())


def test_an_mpi_job_loads(lab, perfetto):
    program = DEBIAN_OPEN_MPI.compile(lab.directory / "calls", WORKLOADS / "mpi_calls.c")
    check_import(perfetto, trace_from_the_gate(lab, DEBIAN_OPEN_MPI, 4, program))


def test_the_importer_does_report_an_overlap(perfetto, tmp_path):
    path = tmp_path / "overlap.json"
    span = {"ph": "X", "name": "span", "pid": 1, "tid": 2, "dur": 10}
    path.write_text(json.dumps([{**span, "ts": 0}, {**span, "ts": 5}]))
    assert perfetto(path, PROBLEMS) == [[["slice_drop_overlapping_complete_event"]]]
