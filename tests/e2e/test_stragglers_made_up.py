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


def in_two_traces(save, events):
    return [
        save(as_trace(*(event for event in events if event["pid"] in pids)), f"{pids[0]}.json")
        for pids in [(1, 2), (3, 4)]
    ]


def test_lateness_across_clocks_that_nothing_relates_is_not_a_finding(save):
    """A broadcast says nothing of how two clocks stand."""
    events = [*world(4, lib="mpi"), *calls(lambda r, _: LATE_US * (r == 2), op="broadcast", root=2)]
    assert diagnose(save(as_trace(*events)))[0] == 3
    status, result = diagnose(*in_two_traces(save, events))
    assert (status, result["findings"]) == (4, [])
    assert "clocks are not known to agree" in "".join(result["notes"])


def test_ranks_that_cannot_be_matched_get_no_clean_bill(save):
    """Counted from each attach, on two clocks, a perfectly regular job fits every shift."""
    events = calls(lambda rank, _: LATE_US * (rank == 2))
    for event in events:
        event["args"]["index"] = event["args"].pop("seq")
    status, result = diagnose(*in_two_traces(save, [*world(4, lib="mpi"), *events]))
    assert (status, result["findings"]) == (4, [])
    assert "cannot be matched" in "".join(result["notes"])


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


def four_hosts():
    events = world(4)
    for event in events:
        if event["name"] == "commbpf.comm":
            event["args"]["node"] = event["args"]["rank"]
    return events


def kernel(rank, op, start, end, *ops, launch=None, **args):
    """An op is its name, its peer, when its first data moved, and other keys."""
    number, launch = next(ids), start if launch is None else launch
    usual = {"lib": "nccl", "op": op, "comm": "0xa", "rank": rank, "nranks": 4, "bytes": 1024}
    usual |= {"timing": "network", "queued_us": start - launch}
    category = "p2p" if op in ("send", "recv") else "coll"
    events = [span(category, op, start, end - start, rank + 1, id=number, **usual, **args)]
    for name, peer, moved, keys in ops:
        keys = {"lib": "nccl", "parent": number, "peer": peer, "channel": 0, "steps": 2} | keys
        keys |= {"id": next(ids), "wait_us": moved - start}
        events.append(span("proxy", name, start, end - start, rank + 1, **keys))
    return events


def stalled(length_us):
    return {"stall_us": length_us, "stall_step": 0} if length_us >= 1000 else {}


def broadcast(seq, launches, gpus_ready):
    """From rank 0 down the ranks. Returns the events, and when each rank's part ended."""
    events, ends, came = [], [], 0
    for rank, (launch, ready) in enumerate(zip(launches, gpus_ready, strict=True)):
        came = max(came, launch)
        sent = max(came, ready)
        ops = [("Recv", rank - 1, came, stalled(sent - came))] * (rank > 0)
        ops += [("Send", rank + 1, sent, {})] * (rank < 3)
        came = sent + 100
        ends.append(came)
        events += kernel(rank, "broadcast", launch, came, *ops, seq=seq, root=0, algo="Ring")
    return events, ends


def allreduce(seq, launches, starts, gpus_ready):
    sends = [max(times) for times in zip(starts, gpus_ready, strict=True)]
    events, end = [], max(sends) + 1000
    for rank, (launch, start) in enumerate(zip(launches, starts, strict=True)):
        ops = [("Send", (rank + 1) % 4, sends[rank], {})]
        ops += [("Recv", (rank - 1) % 4, max(start, sends[rank - 1]), {})]
        events += kernel(rank, "allreduce", start, end, *ops, launch=launch, seq=seq, algo="Ring")
    return events, [end] * 4


def broadcasts(host_us=(0,) * 4, gpu_us=(0,) * 4, meets=False):
    """Each rank works, calls and waits for its own end. If it `meets`, an all-reduce follows."""
    events, ends, seqs = four_hosts(), [0] * 4, itertools.count()
    for _ in range(TURNS):
        launches = [end + 100 + work for end, work in zip(ends, host_us, strict=True)]
        ready = [launch + work for launch, work in zip(launches, gpu_us, strict=True)]
        more, ends = broadcast(next(seqs), launches, ready)
        events += more
        if meets:
            more, ends = allreduce(next(seqs), [launch + 1 for launch in launches], ends, ends)
            events += more
    return events


def only(rank):
    return [LATE_US * (other == rank) for other in range(4)]


@pytest.fixture
def notes_of(save):
    def find(*events):
        status, result = diagnose(save(as_trace(*events)))
        assert (status, result["findings"]) == (0, [])
        return " ".join(result["notes"])

    return find


@pytest.mark.parametrize("meets", [False, True])
@pytest.mark.parametrize("cause", ["host", "gpu"])
def test_a_delay_in_a_chain_counts_once_and_for_its_own_rank(findings_of, cause, meets):
    [finding] = findings_of(*broadcasts(**{f"{cause}_us": only(2)}, meets=meets))
    assert (finding["ranks"], finding["cause"]) == ([2], cause)
    assert finding["late_us"] == pytest.approx(LATE_US, rel=0.05)
    # Only rank 3 waits in the broadcast, and the other two in the all-reduce.
    assert finding["cost_share"] == pytest.approx(1 if meets else 1 / 3, rel=0.1)
    assert finding["cost_us"] <= TURNS * LATE_US


def test_a_gpu_at_the_end_of_a_chain_shows_where_the_ranks_meet(findings_of, notes_of):
    assert [f["ranks"] for f in findings_of(*broadcasts(gpu_us=only(3), meets=True))] == [[3]]
    assert "either end of its chain" in notes_of(*broadcasts(gpu_us=only(3)))


@pytest.mark.parametrize("meets", [False, True])
def test_a_slow_gpu_at_the_root_gives_a_note(notes_of, meets):
    assert "either end of its chain" in notes_of(*broadcasts(gpu_us=only(0), meets=meets))


def test_work_that_every_gpu_of_a_chain_does_is_not_lateness(findings_of):
    """Rank 2 lags, so its input is always there before its GPU is."""
    events = four_hosts()
    for turn in range(TURNS):
        launches = [turn * TURN_US + lag for lag in (0, 0, 40_000, 40_000)]
        events += broadcast(turn, launches, [launch + LATE_US for launch in launches])[0]
    assert findings_of(*events) == []


def test_ranks_further_down_a_chain_are_not_late(findings_of):
    """Each launches 12 ms after the one before it, and waits for an input that takes 20 ms."""
    events = four_hosts()
    for turn, rank in itertools.product(range(TURNS), range(4)):
        start, came = turn * TURN_US + 12_000 * rank, turn * TURN_US + 20_000 * rank
        ops = [("Recv", rank - 1, came, {})] * (rank > 0)
        ops += [("Send", rank + 1, came, {})] * (rank < 3)
        usual = {"seq": turn, "root": 0, "algo": "Ring"}
        events += kernel(rank, "broadcast", start, start + TURN_US - 100, *ops, **usual)
    assert findings_of(*events) == []


def test_those_who_waited_in_a_chain_for_an_untraced_rank_are_not_blamed(notes_of):
    events = [event for event in broadcasts(gpu_us=only(1), meets=True) if event["pid"] != 2]
    assert "ranks 2-3 came late for having waited elsewhere" in notes_of(*events)


def test_late_calls_to_a_reduce_do_not_add_up(findings_of):
    """The root waits for rank 1, and the other two never wait."""
    events = world(4, lib="mpi")
    usual = {"lib": "mpi", "timing": "host", "op": "reduce", "root": 0, "nranks": 4}
    for turn in range(TURNS):
        start = turn * LATE_US
        spans = [(start, LATE_US), (start + LATE_US, 0), (turn, 0), (turn, 0)]
        events += [
            coll(*times, rank + 1, id=next(ids), rank=rank, seq=turn, **usual)
            for rank, times in enumerate(spans)
        ]
    [finding] = findings_of(*events)
    assert finding["ranks"] == [1] and finding["late_us"] == pytest.approx(LATE_US, rel=0.01)


def test_receives_that_end_with_their_group_show_no_slow_link(notes_of):
    """In an all-to-all, the proxy ends a rank's receives when the late rank's data has come."""
    events = four_hosts()
    for turn, rank in itertools.product(range(TURNS), range(4)):
        start = turn * TURN_US
        sends = [start + late + 100 for late in only(2)]
        for peer in sorted({0, 1, 2, 3} - {rank}):
            send = ("Send", peer, sends[rank], {})
            receive = ("Recv", peer, sends[peer], stalled(sends[rank] - sends[peer]))
            events += kernel(rank, "send", start, sends[rank] + 100, send, peer=peer)
            events += kernel(rank, "recv", start, sends[2] + 200, receive, peer=peer)
    assert "not judged in sends and receives" in notes_of(*events)


def test_a_gpu_that_leaves_a_message_unread_is_late_by_its_own_doing(findings_of):
    """Rank 3 comes as late to the all-reduce, but its message had not come."""
    events = four_hosts()
    for turn in range(TURNS):
        start = turn * TURN_US
        sends = [start + late + 100 for late in only(2)]
        ends = [max(sends[rank], sends[rank - 1]) + 100 for rank in range(4)]
        for rank in range(4):
            after, before = (rank + 1) % 4, (rank - 1) % 4
            send = ("Send", after, sends[rank], {})
            receive = ("Recv", before, sends[before], stalled(sends[rank] - sends[before]))
            events += kernel(rank, "send", start, sends[rank] + 100, send, peer=after)
            events += kernel(rank, "recv", start, ends[rank], receive, peer=before)
        events += allreduce(turn, [start + 1] * 4, [start + 1] * 4, ends)[0]
    [finding] = findings_of(*events)
    assert (finding["ranks"], finding["cause"]) == ([2], "gpu")


def test_a_receive_within_a_host_makes_candidates_of_its_ranks(findings_of):
    """Rank 2's first send is late, and it may have waited for rank 3 until then."""
    events = four_hosts()
    events[-1]["args"]["node"] = 2
    receive = {"lib": "nccl", "op": "recv", "timing": "launch", "comm": "0xa", "rank": 2, "peer": 3}
    for turn in range(TURNS):
        start = turn * TURN_US
        events.append(span("p2p", "ncclRecv", start, 0, 3, id=next(ids), **receive))
        events += allreduce(turn, [start + 1] * 4, [start + 1] * 4, [start + t for t in only(2)])[0]
    [finding] = findings_of(*events)
    assert (finding["ranks"], finding["blame"]) == ([2, 3], "one")


def test_a_rank_that_only_sends_may_wait_on_after_its_last_send(findings_of):
    """Two to a host. Rank 1 calls again 42 ms after its send, once rank 0 has fed it."""
    events = world(4)
    for event in events:
        if event["name"] == "commbpf.comm":
            event["args"]["node"] = event["args"]["rank"] // 2
    parts = [("Recv", 3, 125, 419), ("Send", 2, 83, 335), ("Recv", 1, 41, 335), ("Send", 0, 0, 293)]
    for turn in range(TURNS):
        for rank, (name, peer, *times_ms) in enumerate(parts):
            start, end = (1000 * (294 * turn + ms) for ms in times_ms)
            op = name, peer, start, {}
            events += kernel(rank, "allreduce", start, end, op, seq=turn, algo="Ring")
    assert [found for found in findings_of(*events) if found["kind"] == "straggler"] == []


def test_launches_alone_give_a_note_and_network_traffic_none(notes_of):
    launches = calls(lambda *_: 0, lib="nccl", timing="launch")
    assert "only launches were seen" in notes_of(*four_hosts(), *launches)
    assert notes_of(*broadcasts(meets=True)) == ""


@pytest.mark.parametrize(("error_us", "has_note"), [(9999, False), (10_000, True)])
def test_sparse_samples_give_a_note(notes_of, error_us, has_note):
    events = ring(60_000, lambda *_: {"wait_error_us": error_us})
    assert ("Samples came" in notes_of(*world(4), *events)) == has_note
