"""`commbpf merge` on real jobs. All of their nodes share one clock, which is the truth."""

import collections
import gzip
import json
import re
import signal
import time

import pytest
from faults import InPython, OnRig, as_option, diagnose
from harness import Process, Trace, commbpf, report, strict_json
from mpi_account import WORKLOADS
from test_perfetto import PROBLEMS, check_import

REPEATS = 3
AHEAD_NS, DRIFT = 4_321_000_000, 500e-6
TARGET_NS = 1_000_000
# Long enough that no offset alone meets the target.
SOAK_S = 6


def capture_nodes(lab, case, nodes, collectives, stagger, least_s=0):
    """Each node's capture begins `stagger` collectives after the last one's."""

    def wait_for(tracer, count):
        count *= case.ranks // nodes
        tracer.wait_until(lambda: tracer.path.read_text().count('"cat":"coll"') >= count)

    case.start(lab)
    try:
        case.strike()
        tracers = []
        for node in range(nodes):
            share = case.ranks // nodes
            tracers.append(lab.attach(as_option(case.pids[node * share : (node + 1) * share])))
            wait_for(tracers[-1], stagger)
        time.sleep(least_s)
        wait_for(tracers[-1], collectives)
        for tracer in tracers:
            tracer.popen.send_signal(signal.SIGINT)
        return [tracer.trace() for tracer in tracers]
    finally:
        case.end()


def skewed(trace):
    """The trace as a host whose clock is ahead, and runs fast, would have written it."""
    events = strict_json(trace.path.read_text())
    events[0]["args"]["epoch_ns"] = str(int(trace.start["epoch_ns"]) + AHEAD_NS)

    def stretched(time_us):
        return round(time_us * (1 + DRIFT), 3)

    for event in events:
        if "dur" in event:
            event["dur"] = round(stretched(event["ts"] + event["dur"]) - stretched(event["ts"]), 3)
        if "ts" in event:
            event["ts"] = stretched(event["ts"])
        event["args"] |= {k: stretched(v) for k, v in event["args"].items() if k.endswith("_us")}
    path = trace.path.with_suffix(".skewed.json")
    path.write_text(json.dumps(events))
    return path


def merged(lab, *arguments):
    path = lab.directory / f"merged{next(lab.serial)}.json"
    result = commbpf("merge", *arguments, "-o", path)
    assert (result.returncode, result.stderr) == (0, "")
    return path, result.stdout


def recover(lab, traces):
    """Returns the merged trace, its worst time's error, and the error that it states."""
    paths = [trace.path for trace in traces[:-1]] + [skewed(traces[-1])]
    result = Trace(merged(lab, *paths)[0], excerpt=True)
    rank = min(process["world_rank"] for process in traces[-1].processes.values())
    truths = [span.end + traces[-1].origin_ns for span in traces[-1].of("coll", rank=rank)]
    found = [span.end + result.origin_ns for span in result.of("coll", rank=rank)]
    miss_ns = max(abs(a - b) for a, b in zip(truths, found, strict=True))

    # The stated offset and drift must say the same as the times do.
    clock = next(args for args in result.processes.values() if args["world_rank"] == rank)
    for time_ns in truths[0], truths[-1]:
        planted_ns = AHEAD_NS + DRIFT * (time_ns - traces[-1].origin_ns)
        drifted_ns = clock["clock_drift_ppm"] / 1e6 * (time_ns - result.origin_ns)
        assert abs(clock["clock_offset_us"] * 1000 + drifted_ns - planted_ns) <= miss_ns + 100_000
    error_ns = clock["clock_error_us"] * 1000
    print(
        f"missed by {miss_ns / 1000:.0f} us over {(truths[-1] - truths[0]) / 1e9:.1f} s and"
        f" {len(truths)} collectives; stated {error_ns / 1000:.0f} us;"
        f" drift {clock['clock_drift_ppm']:.0f} ppm of {DRIFT * 1e6:.0f}"
    )
    assert miss_ns <= error_ns

    def calls(*paths):
        return [(row["op"], row["calls"], row.get("bytes")) for row in report(*paths)["ops"]]

    def findings(*paths):
        status, verdict = diagnose(*paths)
        return status, [(finding["kind"], finding["ranks"]) for finding in verdict["findings"]]

    assert calls(result.path) == calls(*paths)
    assert findings(result.path) == findings(*paths)
    return result, miss_ns


def test_an_nccl_jobs_clock_is_recovered_and_the_result_loads(lab, newest_nccl, perfetto):
    case = OnRig("none", 0, ranks=2, nccl=newest_nccl)
    result, miss_ns = recover(lab, capture_nodes(lab, case, 2, collectives=200, stagger=20))
    assert miss_ns < TARGET_NS
    check_import(perfetto, result)


def check_repeatedly(lab, case, stagger):
    misses_ns = [
        recover(lab, capture_nodes(lab, case, 2, 600, stagger, SOAK_S))[1] for _ in range(REPEATS)
    ]
    assert max(misses_ns) < TARGET_NS


@pytest.mark.soak
@pytest.mark.parametrize(("ranks", "stagger"), [(2, 0), (4, 100)])
def test_nccl_clocks(lab, nccl, ranks, stagger):
    check_repeatedly(lab, OnRig("none", 0, ranks=ranks, nccl=nccl), stagger)


@pytest.mark.soak
@pytest.mark.parametrize(("ranks", "stagger"), [(2, 0), (4, 100)])
@pytest.mark.parametrize("library", ["mpi", "gloo"])
def test_mpi_and_gloo_clocks(lab, library, ranks, stagger):
    check_repeatedly(lab, InPython("none", 0, ranks=ranks, library=library), stagger)


def test_real_profiles_line_up(lab, torch, perfetto):
    command = [torch.python, WORKLOADS / "profiled.py"]
    ranks = [
        lab.start(Process, command, cwd=lab.directory, env=environment)
        for environment in InPython("none", 0, ranks=2).torch_environments()
    ]
    tracers = [lab.attach(rank.wait_for("^ready$")) for rank in ranks]
    (lab.directory / "go").touch()
    profiles = lab.directory / "torch0.json", lab.directory / "torch1.json.gz"
    paths = [tracer.trace().path for tracer in tracers]
    path, printed = merged(lab, *paths, "--with", profiles[1], "--with", profiles[0])
    assert "torch0.json is beside rank 0" in printed and "gz is beside rank 1" in printed

    events = strict_json(path.read_text())
    beside = {e["pid"]: e["args"]["beside"] for e in events if e["name"] == "commbpf.profile"}
    for pid in set(beside.values()):
        ours = [e["ts"] for e in events if (e["name"], e["pid"]) == ("gloo::allreduce", pid)]
        theirs = [e for e in events if e["name"] == "gloo:all_reduce" and beside[e["pid"]] == pid]
        pairs = zip(sorted(ours)[5:25], sorted(event["ts"] for event in theirs), strict=True)
        median_us = sorted(abs(a - b) for a, b in pairs)[10]
        print(f"{torch.name}: starts differ by a median of {median_us:.0f} us")
        assert median_us < 500

    counts = "select (select count(*) from slice), (select count(*) from flow)"
    problems, [[slices, flows]] = perfetto(path, PROBLEMS, counts)
    phases = collections.Counter(event["ph"] for event in events)
    assert (problems, slices, flows) == ([], phases["X"] + phases["i"], phases["f"])
    unpacked = profiles[0].read_bytes() + gzip.decompress(profiles[1].read_bytes())
    copied = [event for event in events if event["ph"] == "X" and event["pid"] in beside]
    assert len(copied) == len(re.findall(rb'"ph": ?"X"', unpacked))
