"""Each kind of fault on random ranks of jobs of many shapes, and healthy jobs."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import time

import pytest
from faults import (
    KINDS,
    InPython,
    OnRig,
    accused,
    by_late_capture,
    by_snapshots,
    by_status,
    diagnose,
    is_alive,
    nodes_of,
    running,
    strike_under_capture,
)
from harness import Lab

pytestmark = pytest.mark.soak

RUNS = int(os.environ.get("SOAK_RUNS") or 50)
STUCK_AFTER_S = 1.0
SIDE_BY_SIDE = 2

# For each group: the faults that apply to NCCL, to MPI and to Gloo.
GROUPS = {
    "a rank stops calling": ("hang stop", *["hang hang-in-part spin stop"] * 2),
    "a GPU or a link is stuck": ("gpu link", "", ""),
    "a rank never joins": ("init", "init", "init"),
    "a rank exits": ("exit", "exit", "exit"),
    "mismatch": ("op count type root",) * 3,
    "deadlock": ("order order-async", "cycle order", "cycle order"),
}
SHAPES = [
    {"algo": algo, "split": split, **hosts}
    for algo in ("Ring", "Tree")
    for split in (0, 2)
    for hosts in ({"ranks": 4}, {"ranks": 8, "ranks_per_host": 4})
]


def make_case(chance, builds, library, fault):
    if library != "nccl":
        return InPython(fault, chance.randrange(4), library=library)
    shape = chance.choice(SHAPES)
    if fault.startswith("order"):
        shape = shape | {"split": 2}
    # The other op has no tree.
    if fault in ("op", "root"):
        shape = shape | {"algo": "Ring"}
    # With several ranks to a host, most have no link.
    if fault == "link":
        shape = {"algo": shape["algo"], "split": shape["split"], "ranks": 4}
    return OnRig(fault, chance.randrange(shape["ranks"]), nccl=next(builds), **shape)


def make_cases(seed, all_nccl, faults):
    """Three in five are of NCCL, which has the most versions and shapes."""
    chance, builds = random.Random(seed), itertools.cycle(all_nccl)
    cycles = {
        library: itertools.cycle(names.split())
        for library, names in zip(["nccl", "mpi", "gloo"], faults, strict=True)
        if names
    }
    libraries = [name for name in ["nccl", "mpi", "nccl", "gloo", "nccl"] if name in cycles]
    return [
        make_case(chance, builds, library, next(cycles[library]))
        for library in itertools.islice(itertools.cycle(libraries), RUNS)
    ]


def run_all(tmp_path, cases, examine):
    def run(number):
        directory = tmp_path / str(number)
        directory.mkdir()
        with contextlib.ExitStack() as cleanup:
            lab = Lab(directory, cleanup)
            with running(lab, cases[number]) as case:
                return examine(lab, case, number)

    with concurrent.futures.ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        return list(pool.map(run, range(len(cases))))


def fewest_candidates(case, is_after):
    """What the fault leaves open, however well it is observed."""
    shows_in_no_count = case.fault in ("gpu", "order-async") or (
        is_after and case.fault in ("exit", "stop", "count", "type")
    )
    if is_after and case.fault == "root":
        return case.ranks
    if shows_in_no_count and case.ranks_per_host > 1:
        return case.ranks_per_host * (1 + (KINDS[case.fault] != "hang"))
    has_two = KINDS[case.fault] == "deadlock" or case.fault == "link"
    return 2 if has_two or (is_after and case.fault in ("count", "type")) else 1


def judge(case, result, is_after):
    """Returns `exact`, `candidates`, `victim` or what else went wrong."""
    findings = result["findings"]
    if any(
        accused(finding, case) and case.culprit not in accused(finding, case)
        for finding in findings
    ):
        return "victim"
    if not findings or not accused(findings[0], case):
        return "missed"
    count = len(accused(findings[0], case))
    if count > fewest_candidates(case, is_after):
        return "too many"
    is_masked = case.fault == "order-async" and case.ranks_per_host > 1
    if not is_after and not is_masked and findings[0]["kind"] != KINDS[case.fault]:
        return "wrong kind"
    return "exact" if count == 1 else "candidates"


def look_after(lab, case, number):
    """Returns nothing if the fault has left no hang, as the job has died or gone on."""
    # Only `status` may pause a thread, and so see the call in which it spins.
    spins = getattr(case, "library", None) == "mpi" or case.fault == "init"
    looks = [by_snapshots] + [by_late_capture] * (not spins)
    looks += [by_status] * (case.ranks_per_host == 1)
    output = case.output()
    # A rank that has left its collective no longer has the arguments that it passed.
    if isinstance(case, InPython) and case.fault in ("exit", "count", "type", "root"):
        return []
    if sum(map(is_alive, case.pids)) < case.ranks - 1:
        return []
    _, result = looks[number // 5 % len(looks)](lab, case, STUCK_AFTER_S)
    has_gone_on = KINDS[case.fault] == "mismatch" and (
        case.output() != output or "at end" in output
    )
    return [] if has_gone_on else [result]


def examine_fault(lab, case, number):
    answers = [strike_under_capture(lab, case, STUCK_AFTER_S)[1], *look_after(lab, case, number)]
    verdicts = [judge(case, result, is_after) for is_after, result in enumerate(answers)]
    for verdict, result in zip(verdicts, answers, strict=True):
        if verdict not in ("exact", "candidates"):
            print(f"run {number}: {verdict}: {case}\n  {result['findings'] or result['notes']}")
    return verdicts


@pytest.mark.parametrize("group", GROUPS)
def test_the_culprit_is_named(tmp_path, all_nccl, group):
    runs = run_all(tmp_path, make_cases(group, all_nccl, GROUPS[group]), examine_fault)
    right = sum(set(verdicts) <= {"exact", "candidates"} for verdicts in runs)
    before = collections.Counter(verdicts[0] for verdicts in runs)
    after = collections.Counter(verdicts[1] for verdicts in runs if len(verdicts) > 1)
    print(f"{group}: {right} of {RUNS} runs; attached before {dict(before)}, after {dict(after)}")
    assert right >= RUNS * 49 // 50
    assert not before["victim"] + after["victim"]


def examine_health(lab, case, number):
    """Its nodes are attached and left at different times, and then read with no probe."""
    case.strike()
    tracers = []
    for pids, on in nodes_of(case):
        tracers.append(lab.capture("-p", pids, prefix=on).wait_for("^commbpf: tracing"))
        time.sleep(number % 3 * 0.6)
    time.sleep(1.5 * STUCK_AFTER_S)
    for tracer in tracers[:: 1 - number % 2 * 2]:
        tracer.stop()
        time.sleep(number % 4 * 0.4)
    results = [
        diagnose(*(tracer.path for tracer in tracers), "--stuck-after", STUCK_AFTER_S)[1],
        [by_status, by_snapshots][number % 2](lab, case, STUCK_AFTER_S)[1],
    ]
    findings = [finding for result in results for finding in result["findings"]]
    if findings:
        print(f"run {number}: {case}\n  {findings}")
    return not findings


def test_healthy_jobs_give_no_finding(tmp_path, all_nccl):
    cases = make_cases("healthy", all_nccl, ["none idle computing"] * 3)
    clean = sum(run_all(tmp_path, cases, examine_health))
    print(f"healthy: {clean} of {RUNS} runs gave no finding")
    assert clean == RUNS
