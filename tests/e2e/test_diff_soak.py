"""How often commbpf diff is right about real NCCL. It prints the rows of docs/support.md#the-gate.

SOAK_RUNS makes the run shorter or longer.
"""

import os
import re
import statistics

import pytest
from diff_jobs import PLANTED, diff, messages, whole_run
from harness import report

pytestmark = pytest.mark.soak

PAIRS = int(os.environ.get("SOAK_RUNS") or 20)
SKIP = ("--skip", 2)
RUNS_A_SIDE = (1, 5)


def side_of(lab, runs, first, count):
    """A directory of `count` successive runs, which goes round at their end."""
    directory = lab.directory / f"runs{next(lab.serial)}"
    directory.mkdir()
    for number in range(count):
        (directory / f"{number}.json").symlink_to(runs[(first + number) % len(runs)])
    return directory


def compare_pairs(lab, base, new, count):
    """Several runs a side are from different spells, as a baseline's and a branch's are."""
    later = len(base) // 2 if count > 1 else 0
    return [
        diff(*SKIP, side_of(lab, base, first, count), side_of(lab, new, first + later, count))
        for first in range(PAIRS)
    ]


def missed_changes(lab, nccl, rate):
    """The planted changes that diff does not name, for each number of runs a side."""

    def runs(arguments="", environment=None):
        return [
            whole_run(lab, nccl, f"--iters 4 {arguments}", rate, **environment or {})
            for _ in range(max(RUNS_A_SIDE))
        ]

    base, missed = runs(), {count: [] for count in RUNS_A_SIDE}
    for name, (arguments, environment, words) in PLANTED.items():
        new = runs(arguments, environment)
        for count in RUNS_A_SIDE:
            found = diff(*SKIP, side_of(lab, base, 0, count), side_of(lab, new, 0, count))
            if not any(re.search(words, message) for message in messages(found)):
                missed[count].append(name)
    return missed


def measure(lab, nccl, rate, usual, slower):
    """Returns the lowest of the figures for times."""
    rounds = [(usual(), usual(), slower()) for _ in range(max(PAIRS, *RUNS_A_SIDE))]
    base, again, slow = zip(*rounds, strict=True)
    missed, figures, changes = missed_changes(lab, nccl, rate), [], []
    for count in RUNS_A_SIDE:
        same, worse = (compare_pairs(lab, base, new, count) for new in (again, slow))
        passed = sum(found["verdict"] == "same" for found in same)
        caught = sum(found["verdict"] == "regression" for found in worse)
        median = statistics.median(time["change"] for found in worse for time in found["times"])
        print(
            f"| {'Limited' if rate else 'Not limited'} | {count} | {passed} of {PAIRS} "
            f"| {caught} of {PAIRS} (median {median:+.0%}) "
            f"| {len(PLANTED) - len(missed[count])} of {len(PLANTED)} |"
        )
        figures += [passed, caught]
        changes += [change for found in same + worse for change in found["changes"]]
    assert not any(missed.values()), missed
    # However noisy the times are, the pattern is not.
    assert [change for change in changes if change["kind"] != "regression"] == []
    return min(figures)


def test_over_a_rate_limited_link(lab, newest_nccl):
    def over(rate):
        return lambda: whole_run(lab, newest_nccl, "--iters 14", rate)

    assert measure(lab, newest_nccl, "1600mbit", over("1600mbit"), over("1230mbit")) >= 0.95 * PAIRS


def test_without_a_rate_limit(lab, newest_nccl):
    """There is no link to slow, so one rank's GPU is late by enough to make a call 30% longer."""

    def job(arguments=""):
        return whole_run(lab, newest_nccl, f"--size 8M --iters 22 {arguments}")

    def late(delay_ms):
        return f"--slow-gpu 1 --delay-ms {max(round(delay_ms), 1)}"

    def call_ms(arguments=""):
        rows = [report(job(arguments), *SKIP)["ops"][0] for _ in range(5)]
        return statistics.median(row["steady_us"] for row in rows) / 1000

    # The other rank gets part of a call done while it waits, so a delay adds less than itself.
    usual_ms = call_ms()
    after_delay_ms = call_ms(late(usual_ms)) - usual_ms
    measure(lab, newest_nccl, None, job, lambda: job(late(1.3 * usual_ms - after_delay_ms)))
