"""Stragglers and slow links that are planted in real jobs."""

import collections
import itertools
import random

import pytest
from delays import DELAY_MS, InPython, OnRig, examine, findings_without
from faults import named
from harness import commbpf

RUNS = 50
FOUR_TO_A_HOST = {"ranks": 8, "shape": "--ranks-per-host 4"}


def the_finding(outcome, kind):
    assert [finding["kind"] for finding in outcome.findings] == [kind], outcome.findings
    return outcome.findings[0]


@pytest.mark.parametrize("cause", ["host", "gpu"])
def test_a_late_rank_is_named_with_its_cause(lab, newest_nccl, cause):
    outcome = examine(lab, OnRig(cause, 2, 3, nccl=newest_nccl))
    finding = the_finding(outcome, "straggler")
    assert (named(finding), finding["cause"]) == ([2], cause)
    assert finding["late_us"] == pytest.approx(DELAY_MS * 1000, rel=0.5)

    [tracer], page = outcome.tracers, lab.directory / "page.html"
    assert f"straggler: {finding['message']}" in tracer.output
    assert commbpf("report", tracer.path, "--html", page).returncode == 0
    assert finding["message"].split(". ")[0] in page.read_text()


def test_a_slow_link_is_named_by_its_ends(lab, newest_nccl):
    outcome = examine(lab, OnRig("link", 1, 3, nccl=newest_nccl), turns=8)
    finding = the_finding(outcome, "slow_link")
    assert (named(finding), finding["sender"], finding["peer"]) == ([1, 2], 1, 2)


def test_lateness_is_followed_to_another_communicator(lab):
    """Ranks 1 and 3 both come late to the world, but one of them only waited for the other."""
    finding = the_finding(examine(lab, InPython("late-in-part", 3)), "straggler")
    assert named(finding) == [3]


@pytest.mark.matrix
@pytest.mark.parametrize("algo", ["Ring", "Tree"])
def test_a_slow_gpu_among_four_is_found_on_its_host(lab, nccl, algo):
    outcome = examine(lab, OnRig("gpu", 5, nccl=nccl, algo=algo, **FOUR_TO_A_HOST), apart=True)
    assert {5} <= set(named(the_finding(outcome, "straggler"))) <= {4, 5, 6, 7}


@pytest.mark.matrix
def test_one_slow_channel_is_named(lab, nccl):
    outcome = examine(lab, OnRig("channel", 2, nccl=nccl), turns=10)
    finding = the_finding(outcome, "slow_link")
    assert named(finding) == [2, 3] and finding["channel"] in (0, 1)


@pytest.mark.matrix
@pytest.mark.parametrize("library", ["mpi", "gloo"])
@pytest.mark.parametrize("fault", ["late", "late-in-part", "link"])
def test_other_libraries(lab, library, fault):
    outcome = examine(lab, InPython(fault, 1, library=library), 8 if fault == "link" else 20)
    finding = the_finding(outcome, "slow_link" if fault == "link" else "straggler")
    assert named(finding) == outcome.culprits


@pytest.mark.matrix
@pytest.mark.parametrize("library", ["mpi", "gloo"])
def test_a_rank_that_waited_for_a_message_is_not_blamed(lab, library):
    outcome = examine(lab, InPython("late-sender", 1, library=library))
    assert named(the_finding(outcome, "straggler")) == [1]


def kinds_of_job(fault, builds):
    shapes = [{}, {"shape": "--split 2"}, FOUR_TO_A_HOST]
    jobs = [
        (OnRig, fault, {"nccl": nccl, "algo": algo, **shape})
        for nccl in builds
        for algo in ("Ring", "Tree")
        for shape in shapes
    ]
    in_python = {"host": ["late", "late-in-part", "late-sender"], "link": ["link"] * 3, "gpu": []}
    others = [(InPython, f, {"library": lib}) for f in in_python[fault] for lib in ("mpi", "gloo")]
    return jobs + others * 2


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["host", "gpu", "link"])
def test_the_culprit_is_named_and_no_victim_is(lab, all_nccl, fault):
    chance, counts, misses = random.Random(fault), collections.Counter(), []
    jobs = kinds_of_job(fault, all_nccl)
    chance.shuffle(jobs)
    for run in range(RUNS):
        kind, planted, options = jobs[run % len(jobs)]
        case = kind(planted, chance.randrange(options.get("ranks", 4)), **options)
        # Where every collective crosses the slow link, its delay passes for a clock's offset.
        apart = run % 2 == 1 and (fault, kind) != ("link", OnRig)
        turns = 8 if (fault, kind) == ("link", OnRig) else 14 if fault == "link" else 20
        # With no `seq`, two clocks are matched by the job's jitter, and a short run has too little.
        turns *= 10 if apart and (fault, kind) == ("host", InPython) else 1
        culprits, findings, *_ = examine(lab, case, turns, apart)
        blamed = [set(named(finding)) for finding in findings]
        wanted = "slow_link" if fault == "link" else "straggler"
        # The candidates may be one host's ranks, but no more.
        most = max(len(culprits), 4 if case.ranks == 8 else 3 if fault == "gpu" else 1)
        is_named = any(
            finding["kind"] == wanted and set(culprits) <= ranks and len(ranks) <= most
            for finding, ranks in zip(findings, blamed, strict=True)
        )
        is_wrong = any(ranks.isdisjoint(culprits) for ranks in blamed)
        counts.update(named=is_named, exactly=set(culprits) in blamed, victims=is_wrong)
        counts["cause"] += is_named and findings[0].get("cause", "link") == fault
        if is_wrong or not is_named:
            misses.append((run, case, [finding["message"] for finding in findings]))
    print(
        f"slow {fault}, {RUNS} runs: culprit named in {counts['named']}, exactly in "
        f"{counts['exactly']}, with the right cause in {counts['cause']}; "
        f"only victims blamed in {counts['victims']}",
        *misses,
        sep="\n",
    )
    assert counts["named"] >= RUNS - RUNS // 50 and counts["victims"] == 0


UNEVEN_OPS = ["broadcast", "reduce", "alltoall"]
UNEVEN_OPS += [f"{op},allreduce" for op in [*UNEVEN_OPS, "sendrecv"]]


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["none", "host", "gpu"])
def test_chains_and_transfers_blame_no_victim(lab, all_nccl, fault):
    """Not every culprit shows in these, but then a note must say so."""
    chance, builds, wrong, found = random.Random(fault), itertools.cycle(all_nccl), [], 0
    jobs = list(itertools.product(UNEVEN_OPS, [(4, 1), (6, 2)]))
    for ops, (ranks, per_host) in jobs:
        shape = f"--op {ops} --ranks-per-host {per_host}"
        # Ranks drift furthest apart when a message outgrows the buffers.
        size = "8M" if fault == "none" and "alltoall" not in ops else ""
        case = OnRig(
            fault, chance.randrange(ranks), ranks, nccl=next(builds), shape=shape, size=size
        )
        _, findings, notes, [tracer] = examine(lab, case)
        found += bool(findings)
        if fault == "none":
            is_right = not findings
        else:
            partial = findings_without(tracer.path, case.pids[case.culprit])
            is_right = findings or any("ruled out" in note for note in notes)
            findings = findings + partial
            is_right = is_right and all(case.culprit in f["ranks"] for f in findings)
        if not is_right:
            wrong.append((tracer.path.name, case, [finding["message"] for finding in findings]))
    print(f"{fault}, {len(jobs)} runs: a finding in {found}", *wrong, sep="\n")
    assert not wrong
