"""commbpf diagnose on made-up traces, for shapes of job and file that the rig cannot give."""

import gzip
import json
import random

import pytest
from faults import diagnose, named
from harness import ROOT, commbpf
from synthetic import coll, instant, process, span

END_US = 60e6
SNAPSHOTS = ROOT / "tests/samples/snapshots-format-1.json"


def rank_events(rank, nranks, launched, stuck, comm="0xa", host=None, **last):
    """An all-reduce each millisecond. If it is `stuck`, the last has not ended."""
    pid, usual = rank + 1, {"comm": comm, "rank": rank, "nranks": nranks}
    events = [
        process(pid, rank, host or f"node{rank // 8}", world_size=nranks, command="train"),
        instant("comm", pid, lib="nccl", device=rank % 8, **usual),
        instant("window", pid, END_US, lib="nccl", from_us=0, until_us=END_US, reason="signal"),
    ]
    events += [coll(1000 * seq, 500, pid, seq=seq, **usual) for seq in range(launched)]
    events[-1]["args"] |= last
    if stuck:
        events[-1]["dur"] = END_US - events[-1]["ts"]
        events[-1]["args"]["unfinished"] = True
    return events


def hung(nranks, missing, traced=None):
    """All but `missing` wait in collective 5."""
    return [
        event
        for rank in traced or range(nranks)
        for event in rank_events(rank, nranks, 5 + (rank not in missing), rank not in missing)
    ]


def finished(nranks, **last_by_rank):
    return [
        event
        for rank in range(nranks)
        for event in rank_events(rank, nranks, 6, False, **last_by_rank.get(f"rank{rank}", {}))
    ]


def as_text(events, lost=0, ended=True):
    start = instant("start", format=1, detail="proxy", epoch_ns="1700000000000000000")
    end = [instant("end", ts=END_US, reason="signal", lost=lost)] * ended
    return "[\n" + ",\n".join(map(json.dumps, [start, *events, *end])) + "\n]\n" * ended


@pytest.fixture
def findings_of(save):
    def find(events, *options, status=3, **how):
        found_status, result = diagnose(save(as_text(events, **how)), *options)
        assert found_status == status, result
        return result["findings"]

    return find


def test_the_missing_are_named_even_as_the_majority(findings_of):
    missing = [*range(2, 40), *range(48, 64)]
    (finding,) = findings_of(hung(64, missing))
    assert (finding["kind"], finding["op"], finding["seq"]) == ("hang", "allreduce", 5)
    assert (finding["comm"], finding["stalled_us"]) == ("0x000000000000000a", END_US - 5000)
    assert finding["ranks"] == missing
    assert [(p["world_rank"], p["host"], p["pid"], p["device"]) for p in finding["processes"]] == [
        (rank, f"node{rank // 8}", 101 + rank, rank % 8) for rank in missing
    ]
    assert finding["message"].startswith("Ranks 2-39,48-63 (on 7 hosts) have not arrived")


def test_a_rank_that_was_not_traced_is_not_said_to_be_missing(findings_of):
    (finding,) = findings_of(hung(8, [], traced=range(6)))
    assert (finding["ranks"], finding["processes"]) == ([6, 7], [])
    assert "ranks 6-7, which were not traced" in finding["message"]
    assert "arrived" not in finding["message"]

    (finding,) = findings_of(hung(8, [1], traced=range(6)))
    assert finding["ranks"] == [1]
    assert "Nothing is known of ranks 6-7, which were not traced." in finding["evidence"]


@pytest.mark.parametrize("damage", [{"lost": 1}, {"ended": False}])
def test_a_trace_with_gaps_accuses_nobody_of_missing(save, damage):
    whole = save(as_text(hung(4, [], traced=[0, 1, 2])), "a.json")
    damaged = save(as_text(hung(4, [3], traced=[3]), **damage), "b.json")
    status, result = diagnose(whole, damaged)
    (finding,) = result["findings"]
    assert (status, finding["ranks"], result["conclusive"]) == (3, [3], False)
    assert "not traced then" in finding["message"]


@pytest.mark.parametrize("damage", [{"lost": 1}, {"ended": False}])
def test_no_finding_in_a_trace_with_gaps_is_no_clean_bill(findings_of, damage):
    assert findings_of(finished(4), status=0) == []
    assert findings_of(finished(4), status=4, **damage) == []
    assert findings_of([], status=4) == []
    assert findings_of([process(1, 0, "node0")], status=4) == []


def test_a_wait_shorter_than_the_limit_is_no_hang(findings_of):
    assert findings_of(hung(4, [3]), "--stuck-after", "59s")
    assert findings_of(hung(4, [3]), "--stuck-after", "61s", status=4) == []


def test_waits_are_followed_across_communicators_to_one_cause(findings_of):
    """Pairs of neighbours each have a communicator, and each rank waits for the next."""
    events = []
    for rank in range(6):
        events += rank_events(rank, 6, 1, False)
        for pair, local in [(rank, 0), (rank - 1, 1)]:
            if pair not in range(5):
                continue
            usual = {"comm": hex(16 + pair), "rank": local, "nranks": 2, "pid": rank + 1}
            events.append(coll(2000, 500, seq=0, **usual))
            if local == 0:
                events.append(coll(3000, END_US - 3000, seq=1, unfinished=True, **usual))
    (finding,) = findings_of(events)
    assert (named(finding), finding["ranks"], finding["comm"]) == ([5], [1], f"0x{20:016x}")
    assert sum(line.startswith("In turn") for line in finding["evidence"]) == 4


def test_a_ring_of_receives_is_one_deadlock(findings_of):
    events = finished(5)
    for rank, peer in [(0, 2), (2, 3), (3, 0), (4, 3)]:
        args = {"lib": "nccl", "op": "recv", "comm": "0xa", "rank": rank, "peer": peer}
        args |= {"timing": "host", "unfinished": True}
        events.append(span("p2p", "ncclRecv", 9000, END_US - 9000, rank + 1, **args))
    (finding,) = findings_of(events)
    assert (finding["kind"], finding["ranks"]) == ("deadlock", [0, 2, 3])
    assert sum(" waits for " in line for line in finding["evidence"]) == 3


@pytest.mark.parametrize(
    "field, usual, odd",
    [
        ("op", {}, {"op": "allgather"}),
        ("count", {}, {"bytes": 512}),
        ("type", {"dtype": "float32"}, {"dtype": "int32"}),
        ("root", {"op": "broadcast", "root": 0}, {"op": "broadcast", "root": 1}),
    ],
)
def test_a_mismatch_is_found_although_the_call_completed(findings_of, field, usual, odd):
    (finding,) = findings_of(finished(4, rank0=usual, rank1=odd, rank2=usual, rank3=usual))
    assert (finding["kind"], finding["field"], finding["seq"]) == ("mismatch", field, 5)
    assert finding["ranks"] == [1]
    assert [line.split(":")[0] for line in finding["evidence"]] == ["Ranks 0,2-3", "Rank 1"]

    (tie,) = findings_of(finished(4, rank0=usual, rank1=odd, rank2=odd, rank3=usual))
    assert tie["ranks"] == [0, 1, 2, 3]


def test_the_answer_does_not_depend_on_files_or_their_order(save, tmp_path):
    expected = diagnose(save(as_text(hung(8, [5]))))
    assert named(expected[1]["findings"][0]) == [5]
    shuffle, texts = random.Random(1).shuffle, []
    for ranks in ([6, 7], [0, 1, 2], [3, 4, 5]):
        shuffle(events := hung(8, [5], traced=ranks))
        texts.append(as_text(events))
    (tmp_path / "nodes").mkdir()
    save("\ufeff" + texts[0].replace("\n", "\r\n"), "nodes/z.json")
    save(gzip.compress(texts[1].encode()), "nodes/a.json.gz")
    save(json.dumps({"traceEvents": json.loads(texts[2])}, indent=2), "nodes/m.json")
    assert diagnose(tmp_path / "nodes") == expected
    assert diagnose("-", input="".join(texts)) == expected


def test_two_runs_with_one_communicator_are_not_matched(save):
    other = finished(2, rank0={"bytes": 8}, rank1={"bytes": 8})
    for event in other:
        if event["name"] == "commbpf.process":
            event["args"]["pid"] += 1000
    status, result = diagnose(save(as_text(finished(2)), "a.json"), save(as_text(other), "b.json"))
    assert (status, result["findings"]) == (4, [])
    assert "Give the traces of one run" in result["notes"][0]


def test_a_job_that_is_ended_amid_a_wait_says_who_was_missing(save):
    events = hung(3, [1])
    for event in events:
        if event["name"] == "commbpf.window":
            event["args"]["reason"] = "exit"
    status, result = diagnose(save(as_text(events)), "--stuck-after", "1h")
    assert (status, result["findings"]) == (4, [])
    assert "with no sign of rank 1. If it crashed" in result["notes"][0]


def test_pairs_may_be_broadcast_as_their_halves(findings_of):
    sent, received = ({"op": "broadcast", "root": 0, "dtype": name} for name in ("pair", "int32"))
    assert findings_of(finished(2, rank0=sent, rank1=received), status=0) == []


def test_half_of_a_jobs_snapshots_blame_no_gpu_that_may_wait_for_the_other_half(save):
    first, second, _ = SNAPSHOTS.read_text().split("\n]\n")
    for text, unseen in (first, [2, 3]), (second, [0, 1]):
        (finding,) = diagnose(save(text + "\n]\n"))[1]["findings"]
        assert (finding["ranks"], finding["processes"]) == (unseen, [])


def test_a_gpu_is_not_blamed_for_a_receive_that_nccl_dropped():
    """Rank 1 was killed. NCCL 2.26 dropped rank 2's receive from it, and only warned."""
    (finding,) = diagnose(SNAPSHOTS.with_name("snapshots-dead-peer.json"))[1]["findings"]
    assert (finding["ranks"], finding["processes"]) == ([1], [])


def test_stored_snapshots_of_queued_trees_show_their_deadlock():
    """Rank 0 launched on the even ranks' communicator first, and the others on the world."""
    status, result = diagnose(SNAPSHOTS)
    assert [(found["kind"], named(found)) for found in result["findings"]] == [("deadlock", [0, 2])]
    assert status == 3


def test_a_finding_reads_as_text_and_says_how_to_see_a_python_culprit(save):
    events = rank_events(0, 2, 6, True) + rank_events(1, 2, 5, False, host="n\x1b[2J\n1")
    for event in events:
        if event["name"] == "commbpf.process":
            event["args"]["command"] = "/usr/bin/python3 train.py"
    result = commbpf("diagnose", save(as_text(events)))
    headline, *rest = result.stdout.splitlines()
    assert headline.startswith("hang: Rank 1 (n") and "1, pid 102, GPU 1) has not" in headline
    assert any(line.endswith("py-spy dump --pid 102") for line in rest)
    assert (result.returncode, "\x1b" in result.stdout) == (3, False)
