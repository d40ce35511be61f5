"""One planted fault of each kind in a real job. test_diagnose_soak.py has the repeats."""

import pytest
from faults import (
    InPython,
    OnRig,
    by_late_capture,
    by_snapshots,
    by_status,
    named,
    running,
    strike_under_capture,
)
from harness import SANITIZED

STUCK_AFTER_S = 1.0


def only(answer):
    status, result = answer
    assert status == 3, result
    (finding,) = result["findings"]
    return finding


def summed_up(answer):
    finding = only(answer)
    return finding["kind"], named(finding)


@pytest.mark.every_build
def test_a_rank_that_stops_calling_nccl_is_named_after_the_fact(lab, nccl):
    with running(lab, OnRig("hang", 2, nccl=nccl, split=2)) as case:
        case.strike()
        case.job.wait_for("hangs before iteration 3")
        finding = only(by_status(lab, case, STUCK_AFTER_S))
    assert (finding["kind"], finding["ranks"], finding["seq"]) == ("hang", [2], 3)
    assert finding["processes"][0]["pid"] == case.pids[2]
    assert finding["stalled_us"] >= STUCK_AFTER_S * 1e6


def test_a_cut_link_is_named_by_channel_and_peer(lab, newest_nccl):
    with running(lab, OnRig("link", 1, nccl=newest_nccl)) as case:
        case.strike()
        finding = only(by_late_capture(lab, case, STUCK_AFTER_S))
    assert (finding["kind"], finding["ranks"], finding["peer"]) == ("hang", [1, 2], 1)
    assert [process["host"] for process in finding["processes"]] == ["node0", "node1"]
    assert finding["channel"] in (0, 1)


def test_an_nccl_rank_that_is_killed_is_named(lab, newest_nccl):
    with running(lab, OnRig("exit", 3, nccl=newest_nccl)) as case:
        assert summed_up(strike_under_capture(lab, case, STUCK_AFTER_S)) == ("exited", [3])


def test_mpi_ranks_that_receive_from_each_other_are_a_deadlock(lab):
    with running(lab, InPython("cycle", 1)) as case:
        before = strike_under_capture(lab, case, STUCK_AFTER_S)
        after = by_snapshots(lab, case, STUCK_AFTER_S)
    assert summed_up(before) == summed_up(after) == ("deadlock", [1, 2])
    assert only(after)["processes"][0]["inspect"] == f"py-spy dump --pid {case.pids[1]}"


def test_a_gloo_mismatch_is_named_at_the_end_of_a_capture_too(lab):
    """Under ASan, as no other test of the default suite runs a whole capture there."""
    with running(lab, InPython("op", 0, library="gloo")) as case:
        tracer = lab.attach(",".join(map(str, case.pids)), binary=SANITIZED)
        case.strike()
        tracer.wait_until(lambda: by_status(lab, case, STUCK_AFTER_S)[0] == 3)
        tracer.stop()
    assert tracer.search(rf"^mismatch: Rank 0 \(.*, pid {case.pids[0]}\) called broadcast")


def test_gloo_ranks_that_begin_to_wait_for_their_store_during_a_capture(lab):
    with running(lab, InPython("init", 0, library="gloo")) as case:
        finding = only(strike_under_capture(lab, case, 2 * STUCK_AFTER_S))
    assert (finding["kind"], named(finding)) == ("hang", [0])
    assert "initialisation (c10d::TCPStore)" in finding["message"]


def test_a_job_that_computes_between_calls_gives_no_finding(lab):
    with running(lab, InPython("computing", 0)) as case:
        status, result = by_status(lab, case, 5 * STUCK_AFTER_S)
    assert (status, result["findings"]) == (0, [])


@pytest.mark.matrix
@pytest.mark.parametrize(
    "fault, shape, expected",
    [
        ("gpu", {"algo": "Tree", "ranks": 8}, ("hang", [1])),
        ("gpu", {"ranks": 8, "ranks_per_host": 4}, ("hang", [0, 1, 2, 3])),
        ("gpu", {"algo": "Tree", "split": 2}, ("hang", [1])),
        ("init", {}, ("hang", [1])),
        ("order", {"split": 2}, ("deadlock", [1, 3])),
        ("order-async", {"split": 2}, ("deadlock", [1, 3])),
    ],
)
def test_other_nccl_faults(lab, newest_nccl, fault, shape, expected):
    with running(lab, OnRig(fault, 1, nccl=newest_nccl, **shape)) as case:
        assert summed_up(strike_under_capture(lab, case, STUCK_AFTER_S)) == expected
        assert summed_up(by_snapshots(lab, case, STUCK_AFTER_S)) == expected
