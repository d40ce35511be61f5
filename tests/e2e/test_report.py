"""commbpf report: its figures, and files as people really keep them."""

import collections
import gzip
import json
import math
import random
import resource
from pathlib import Path

import pytest
from harness import commbpf, every_op, report, strict_json
from synthetic import as_trace, coll, instant, member

SAMPLES = Path(__file__).parents[1] / "samples"
SAMPLE = SAMPLES / "trace-format-1.json"
KEY = ("op", "nranks", "size_class", "dtype", "algo", "proto", "channels", "timing")


def check_against_spans(summary, tasks):
    """Works out every row again, from the events of the tasks."""
    rows = collections.defaultdict(list)
    for task in tasks:
        args = task["args"] | {"size_class": task["args"]["bytes"].bit_length() - 1}
        rows[tuple(args.get(key) for key in KEY)].append(task)
    assert len(summary["ops"]) == len(rows) > 0

    for row in summary["ops"]:
        alike, n = rows[tuple(row.get(key) for key in KEY)], row["nranks"]
        assert (row["calls"], row["bytes"]) == (len(alike), sum(t["args"]["bytes"] for t in alike))
        if row["timing"] == "launch":
            assert row["timed"] == 0 and "time_us" not in row
            continue
        times = sorted(task["dur"] for task in alike)
        assert row["time_us"] == pytest.approx(sum(times))
        for percent in (50, 99):
            exact = times[math.ceil(len(times) * percent / 100) - 1]
            assert row[f"p{percent}_us"] == pytest.approx(exact, rel=1 / 128)
        shares = row["op"] in ("allgather", "reducescatter")
        moving = sum(task["dur"] - task["args"].get("wait_us", 0) for task in alike)
        algbw = row["bytes"] * (n if shares else 1) / moving / 1e3
        factor = 2 * (n - 1) / n if row["op"] == "allreduce" else (n - 1) / n if shares else 1
        assert (row["algbw"], row["busbw"]) == pytest.approx((algbw, algbw * factor), rel=1e-5)
        doubtful = sum(
            task["args"].get("wait_error_us", 0) if "wait_us" in task["args"] else task["dur"]
            for task in alike
        )
        assert row["lower_bound"] is (doubtful > moving / 10)


def tasks_in(path):
    return [event for event in json.loads(path.read_text()) if event.get("cat") in ("coll", "p2p")]


def test_a_real_traces_rows_follow_from_its_spans(lab, newest_nccl):
    trace = lab.trace(newest_nccl, f"--ranks 3 --op {every_op(newest_nccl)} --size 64K --iters 20")
    summary = report(trace.path)
    assert (summary["format"], summary["complete"], summary["lost"]) == (1, True, 0)
    check_against_spans(summary, tasks_in(trace.path))


def test_format_1_still_opens_and_its_summary_keeps_its_keys():
    summary, stored = report(SAMPLE), strict_json((SAMPLES / "summary-format-1.json").read_text())
    check_against_spans(summary, tasks_in(SAMPLE))
    assert stored.keys() <= summary.keys()
    for old, new in zip(stored["ops"], summary["ops"], strict=True):
        assert old.keys() <= new.keys()


def test_a_stored_mpi_trace_still_opens():
    """tests/workloads/mpi_ring.c on two ranks."""
    rows = report(SAMPLES / "trace-format-1-mpi.json")["ops"]
    sizes = {"allreduce": 40, "allgather": 24, "broadcast": 128, "send": 56, "recv": 56}
    assert {row["op"]: row["bytes"] / row["calls"] for row in rows} == sizes | {"barrier": 0}
    assert sum(row["timed"] for row in rows) == 2 * 6


def test_bandwidth_is_as_in_nccl_tests_and_leaves_out_known_waiting(save):
    path = save(as_trace(coll(dur=61974 + 500, wait_us=500, bytes=17179869184, nranks=8)))
    [row] = report(path)["ops"]
    assert (round(row["algbw"], 2), round(row["busbw"], 2)) == (277.21, 485.12)
    assert (row["lower_bound"], row["p50_us"], row["size_class"]) == (False, 62474, 34)
    header, line = commbpf("report", path).stdout.splitlines()[2:4]
    assert dict(zip(header.split()[-3:], line.split()[-3:], strict=True)) == {
        "algbw": "277",
        "busbw": "485",
        "timing": "network",
    }


def test_what_was_not_seen_whole_is_counted_but_not_timed(save):
    events = [coll(dur=10), coll(dur=30), coll(dur=9e6, unfinished=True), coll(partial=True)]
    path = save(as_trace(*events, lost=3, ring_full=3))
    [row] = report(path)["ops"]
    assert (row["calls"], row["bytes"], row["unfinished"], row["partial"]) == (4, 4096, 1, 1)
    assert (row["timed"], row["time_us"], row["p99_us"], row["stddev_us"]) == (2, 40, 30, 10)
    assert commbpf("report", path).stdout.splitlines()[-3:] == [
        "Unfinished at the end, so counted but not timed: 1.",
        "Seen only in part, so counted but not timed: 1.",
        "Events lost: 3 (ring_full 3).",
    ]


def test_sizes_fall_into_classes_and_unknown_is_not_zero(save):
    rows = report(save(as_trace(*(coll(bytes=size) for size in (None, 0, 1, 1023, 1024, 2047)))))
    assert [(row.get("size_class"), row.get("bytes"), "algbw" in row) for row in rows["ops"]] == [
        (None, 0, False),
        (None, None, False),
        (0, 1, True),
        (9, 1023, True),
        (10, 3071, True),
    ]


def test_the_traces_of_two_nodes_add_up(save, tmp_path):
    # Each trace numbers its own processes from 1.
    first = save(as_trace(*member(1, 0, "0xa", 0), coll()), "a.json")
    second = save(
        gzip.compress(as_trace(*member(1, 8, "0xa", 1), coll(), lost=2).encode()), "b.json.gz"
    )
    save("not a trace", "notes.txt")

    summary = report(first, second)
    assert (summary["lost"], summary["processes"]) == (2, 2)
    assert [(row["members"], row["calls"]) for row in summary["ops"]] == [("0,8", 2)]
    assert "members" not in report(first)["ops"][0]
    assert report(tmp_path) == summary
    joined = first.read_text() + gzip.decompress(second.read_bytes()).decode()
    assert strict_json(commbpf("report", "--json", "-", input=joined).stdout) == summary


@pytest.mark.parametrize(
    ("selection", "calls"),
    [
        ("--from 1s", 6),
        ("--until 1s", 1),
        ("--from 500ms --until 2s", 2),
        ("--comm 0xB", 4),
        ("--comm 0-1", 3),
        ("--comm 0xa --from 1", 2),
    ],
)
def test_selection(save, selection, calls):
    events = [coll(ts=0), *[coll(ts=1e6)] * 2, *[coll(ts=2e6, comm="0xb")] * 4]
    path = save(as_trace(*member(1, 0, "0xa", 0), *member(2, 1, "0xa", 1), *events))
    assert sum(row["calls"] for row in report(path, *selection.split())["ops"]) == calls


def test_a_communicator_is_found_by_the_digits_on_its_lanes(save):
    path = save(as_trace(coll(comm="0xecdc000000000001"), *[coll(comm="0xecdd000000000001")] * 2))
    assert [row["calls"] for row in report(path, "--comm", "ecdc")["ops"]] == [1]
    assert "in the selection" in commbpf("report", path, "--comm", "ecde").stdout


def test_an_empty_file_in_a_directory_counts_as_cut_short(save, tmp_path):
    save(as_trace(coll(), lost=7))
    save("", "dead-node.json")
    result = commbpf("report", "--json", tmp_path)
    summary = strict_json(result.stdout)
    assert (summary["complete"], summary["lost"], summary["ops"][0]["calls"]) == (False, 7, 1)
    assert "dead-node.json is empty" in result.stderr


def test_a_busy_job_with_no_launch_is_not_called_idle(save):
    op = coll() | {"cat": "proxy", "args": {"id": 1, "lib": "nccl"}}
    assert "1 proxy ops of earlier launches" in commbpf("report", save(as_trace(op))).stdout


def test_a_communicator_that_is_not_there_is_named():
    assert "nothing matches --comm 7-9" in commbpf("report", SAMPLE, "--comm", "7-9").stderr


def rewritten(text, change=lambda events: events, **options):
    return json.dumps(change(json.loads(text)), **options)


def with_strangers(events):
    strangers = [
        {"ph": "X", "cat": "coll", "name": "another tool's", "ts": "soon", "args": {"bytes": []}},
        {"ph": "X", "cat": "from the future", "args": {"lib": "nccl"}},
        {"ph": "i", "name": "commbpf.novelty", "args": {"lost": {"lost": 1}}},
    ]
    return strangers + [{**event, "novelty": {"ts": -1, "args": {"op": 1}}} for event in events]


SAVED_AS = {
    "pretty": lambda text: rewritten(text, indent=4, sort_keys=True),
    "one line": rewritten,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "zeros after": lambda text: text + "\0" * 5000,
    "gzip": lambda text: gzip.compress(text.encode()),
    "wrapped": lambda text: f'{{"before": [{{"ph": "X"}}], "traceEvents": {text}, "after": 1}}',
    "shuffled": lambda text: rewritten(text, lambda e: random.Random(1).sample(e, len(e))),
    "floats": lambda text: json.dumps(json.loads(text, parse_int=float)),
    "with strangers": lambda text: rewritten(text, with_strangers),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_trace_saved_another_way_reads_the_same(save, form):
    assert report(save(SAVED_AS[form](SAMPLE.read_text()))) == report(SAMPLE)


def test_a_trace_cut_anywhere_reads_as_far_as_it_goes(save):
    text = SAMPLE.read_text()
    for length in random.Random(2).sample(range(text.index("},\n") + 1, len(text) - 4), 40):
        whole = [line for line in text[:length].split("\n") if line.rstrip(",").endswith("}}")]
        summary = report(save(text[:length]))
        assert (summary["complete"], summary["lost"]) == (False, None)
        tasks = sum('"cat":"coll"' in line or '"cat":"p2p"' in line for line in whole)
        assert sum(row["calls"] for row in summary["ops"]) == tasks


def test_a_cut_gzip_file_says_that_it_is_cut(save):
    result = commbpf("report", save(gzip.compress(SAMPLE.read_bytes())[:-300]))
    assert result.returncode == 0 and "allreduce" in result.stdout
    assert "unknown, because the trace is cut short" in result.stdout


def damaged_gzip():
    data = bytearray(gzip.compress(as_trace(coll()).encode()))
    data[-6] ^= 0xFF
    return bytes(data)


BAD_FILES = {
    "is empty": " \n",
    "cut short before any commbpf.start": '[\n{"ph":"i","na',
    "is not a commbpf trace": '{"traceEvents": [{"ph": "X", "name": "aten::add"}]}',
    "a trace begins with '['": '"text" ',
    "line 2: is not valid JSON": '[{"ph":"M"},\n<html>',
    "is not valid JSON in UTF-8": as_trace().encode("utf-16"),
    "is in format 2": json.dumps([instant("start", format=2)]),
    "gzip data is damaged": damaged_gzip(),
    "more than 64 deep": '[{"a":' * 100_000,
    "over 1 MiB": '[{"name":"' + "x" * 3_000_000,
    "give them as separate files": SAMPLE.read_text().partition("},\n")[0] + "},\n" + as_trace(),
    "args.bytes of this ncclAllReduce should be a whole number": as_trace(coll(bytes="1 KiB")),
    "args.nranks of this ncclAllReduce should be a whole number": as_trace(coll(nranks=1e30)),
    "dur of this ncclAllReduce should be a time": as_trace(coll(dur=-1)),
    "args.comm of this ncclAllReduce should be a hex string": as_trace(coll(comm=10)),
    "args.op of this ?[2J should be a short word": as_trace(
        coll(op="\x1b[2J") | {"name": "\x1b[2J"}
    ),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_one_line_with_the_cause(save, cause):
    path = save(BAD_FILES[cause])
    result = commbpf("report", SAMPLE, path)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"commbpf: {path}: ") and cause in line


def test_paths_that_hold_no_trace(tmp_path):
    for path, cause in [(tmp_path, "has no .json"), (tmp_path / "gone", "No such file")]:
        result = commbpf("report", path)
        assert result.returncode == 1 and cause in result.stderr


def test_an_unwritable_stdout_is_a_failure():
    with open("/dev/full", "w") as full:
        assert commbpf("report", SAMPLE, capture_output=False, stdout=full).returncode == 1


def test_memory_does_not_grow_with_the_trace():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 20, 4 << 20))

    text = as_trace(*(coll(dur=duration) for duration in range(1, 200_001)))
    result = commbpf("report", "--json", "-", input=text, preexec_fn=limit_memory)
    [row] = strict_json(result.stdout)["ops"]
    assert row["calls"] == 200_000 and row["p99_us"] == pytest.approx(198_000, rel=1 / 128)
