"""Stragglers and slow links in made-up traces, whose right answers are plain arithmetic."""

import itertools
import random

import pytest
from faults import diagnose
from harness import report
from synthetic import as_trace, coll, instant, process, span, world

TURNS, TURN_US, LATE_US = 20, 100_000, 30_000
ids = itertools.count(1)


def calls(late_us, nranks=4, turns=TURNS, **args):
    """Each rank calls `late_us(rank, turn)` into a turn, and all leave 1 ms after the last."""
    events = []
    for turn in range(turns):
        starts = [turn * TURN_US + late_us(rank, turn) for rank in range(nranks)]
        usual = {"lib": "mpi", "timing": "host", "seq": turn, "nranks": nranks} | args
        events += [
            coll(start, max(starts) + 1000 - start, rank + 1, id=next(ids), rank=rank, **usual)
            for rank, start in enumerate(starts)
        ]
    return events


def task(rank, nranks, turn, length_us, ops, algo="Ring"):
    """An op is its name, peer, channel and other keys. `dur` is the task's unless it is given."""
    number, start = next(ids), turn * TURN_US
    usual = {"rank": rank, "nranks": nranks, "seq": turn, "algo": algo, "proto": "LL"}
    events = [coll(start, length_us, rank + 1, id=number, **usual)]
    for name, peer, channel, keys in ops:
        keys = {"dur": length_us, "steps": 6, "wait_us": 0, "lib": "nccl", "parent": number} | keys
        place = {"pid": rank + 1, "peer": peer, "channel": channel}
        events.append(span("proxy", name, start, id=next(ids), **place, **keys))
    return events


def ring(length_us, keys, nranks=4):
    """`keys(name, rank, channel)` adds to each op."""
    return [
        event
        for turn, rank in itertools.product(range(TURNS), range(nranks))
        for event in task(
            rank,
            nranks,
            turn,
            length_us,
            [
                (name, (rank + step) % nranks, channel, keys(name, rank, channel))
                for name, step in [("Send", 1), ("Recv", -1)]
                for channel in (0, 1)
            ],
        )
    ]


@pytest.fixture
def findings_of(save):
    def find(*events):
        status, result = diagnose(save(as_trace(*events)))
        assert status == (3 if result["findings"] else 0), result
        return result["findings"]

    return find


def test_a_late_rank_its_lateness_and_its_cost(findings_of):
    events = [*world(4, lib="mpi"), *calls(lambda rank, _: LATE_US * (rank == 2))]
    [finding] = findings_of(*events)
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("straggler", [2], "host")
    # Nothing shows what came before the first collective.
    assert (finding["times_last"], finding["collectives"]) == (TURNS - 1, TURNS - 1)
    assert (finding["late_us"], finding["cost_us"]) == (LATE_US, (TURNS - 1) * LATE_US)
    assert finding["cost_share"] == pytest.approx(LATE_US / TURN_US)
    assert findings_of(*random.Random(1).sample(events, len(events))) == [finding]


@pytest.mark.parametrize(
    "late_us",
    [
        lambda rank, turn: 9000 * (rank == 2),
        lambda rank, turn: LATE_US * (rank == turn % 4),
        lambda rank, turn: LATE_US * (rank == 2 and turn in (3, 9, 15)),
    ],
    ids=["slightly", "in-turn", "seldom"],
)
def test_usual_lateness_is_no_finding(findings_of, late_us):
    assert findings_of(*world(4, lib="mpi"), *calls(late_us)) == []


def test_a_rank_that_spent_the_time_in_a_receive_is_not_blamed(findings_of):
    waits = [
        span("p2p", "MPI_Recv", turn * TURN_US, LATE_US, 2, id=next(ids), op="recv", timing="host")
        for turn in range(TURNS)
    ]
    late = calls(lambda rank, _: LATE_US * (rank in (1, 2)))
    assert [f["ranks"] for f in findings_of(*world(4, lib="mpi"), *late)] == [[1, 2]]
    assert [f["ranks"] for f in findings_of(*world(4, lib="mpi"), *late, *waits)] == [[2]]


def test_lateness_across_clocks_that_nothing_relates_is_not_a_finding(save):
    """A broadcast says nothing of how two clocks stand."""
    events = [*world(4, lib="mpi"), *calls(lambda r, _: LATE_US * (r == 2), op="broadcast", root=2)]
    assert diagnose(save(as_trace(*events)))[0] == 3
    apart = [
        save(as_trace(*(event for event in events if event["pid"] in pids)), f"{pids[0]}.json")
        for pids in [(1, 2), (3, 4)]
    ]
    status, result = diagnose(*apart)
    assert (status, result["findings"]) == (4, [])
    assert "clocks are not known to agree" in "".join(result["notes"])


def test_a_late_first_send_on_a_ring_is_a_slow_gpu(findings_of):
    def keys(name, rank, _):
        return {"wait_us": LATE_US} if (name, rank) in [("Send", 1), ("Recv", 2)] else {}

    [finding] = findings_of(*world(4), *ring(LATE_US + 1000, keys))
    assert (finding["ranks"], finding["cause"], finding["late_us"]) == ([1], "gpu", LATE_US)


def test_a_tree_blames_the_untraced_ranks_of_the_late_host_too(findings_of):
    """Only the first of each host's three ranks is traced."""
    events = []
    for rank, peer, sends_us, receives_us in [(0, 3, 500, LATE_US), (3, 0, LATE_US, 500)]:
        ops = [
            ("Send", peer, 0, {"wait_us": sends_us}),
            ("Recv", peer, 0, {"wait_us": receives_us}),
        ]
        ops = [(*op[:3], op[3] | {"stall_us": LATE_US}) for op in ops]
        events.append(process(rank + 1, rank))
        events.append(instant("comm", rank + 1, lib="nccl", comm="0xa", rank=rank, nranks=6))
        events[-1]["args"]["node"] = rank // 3
        for turn in range(TURNS):
            events += task(rank, 6, turn, LATE_US + 1000, ops, "Tree")
    [finding] = findings_of(*events)
    assert {3, 4, 5} <= set(finding["ranks"]) and 0 not in finding["ranks"]
    assert finding["blame"] == "one"


def test_a_link_whose_first_step_is_slow(findings_of):
    def keys(name, rank, channel):
        return {"wait_us": 20_000} if (name, rank, channel) == ("Recv", 0, 1) else {}

    [finding] = findings_of(*world(4), *ring(60_000, keys))
    assert (finding["kind"], finding["ranks"], finding["channel"]) == ("slow_link", [0, 3], 1)
    assert (finding["sender"], finding["peer"], finding["time_us"]) == (3, 0, 20_000)


@pytest.mark.parametrize(("stall_us", "found"), [(0, [[1, 2]]), (30_000, [])])
def test_a_late_last_step_is_the_links_unless_the_gpu_kept_it(findings_of, stall_us, found):
    def keys(name, rank, _):
        if (name, rank) == ("Recv", 2):
            return {"stall_us": stall_us, "stall_step": 5}
        return {"dur": 20_000} if (name, rank) == ("Send", 1) else {}

    assert [finding["ranks"] for finding in findings_of(*world(4), *ring(60_000, keys))] == found


def test_a_channel_that_ends_well_after_its_sibling(findings_of):
    events = ring(6000, lambda name, rank, channel: {"dur": 1000} if channel == 0 else {})
    [finding] = findings_of(*world(4), *events)
    assert (finding["kind"], finding["channel"], finding["ranks"]) == ("slow_link", 1, [0, 1, 2, 3])
    assert (finding["time_us"], finding["siblings_us"]) == (6000, 1000)


@pytest.mark.parametrize(("error_us", "is_bound"), [(100, False), (101, True)])
def test_rates_leave_out_the_wait(save, error_us, is_bound):
    events = task(0, 2, 0, 3000, [("Send", 1, 0, {"bytes": 5000})])
    events[0]["args"] |= {"bytes": 2000, "wait_us": 2000, "wait_error_us": error_us}
    path = save(as_trace(*world(2), *events))
    [row], [link] = report(path)["ops"], report(path, "--view", "links")["links"]
    assert (row["algbw"], row["lower_bound"]) == (0.002, is_bound)
    assert (link["time_us"], link["wait_us"], link["rate"]) == (3000, 2000, 0.005)
