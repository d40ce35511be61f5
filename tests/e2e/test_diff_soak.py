"""How often commbpf diff is right about real NCCL. DIFF_PAIRS makes the run shorter or longer."""

import os
import random
import re
import statistics

import pytest
from diff_jobs import PLANTED, diff, messages, whole_run
from harness import report

pytestmark = pytest.mark.soak

PAIRS = int(os.environ.get("DIFF_PAIRS", "20"))
SKIP = ("--skip", 2)


def directory_of(lab, paths):
    directory = lab.directory / f"runs{next(lab.serial)}"
    directory.mkdir()
    for path in paths:
        (directory / path.name).symlink_to(path)
    return directory


def tally(title, same_pairs, slow_pairs):
    same = [diff(*SKIP, *pair) for pair in same_pairs]
    slow = [diff(*SKIP, *pair) for pair in slow_pairs]
    # However noisy the times are, the pattern is not.
    assert all(c["kind"] == "regression" for found in same + slow for c in found["changes"])
    passed = sum(found["verdict"] == "same" for found in same)
    caught = sum(found["verdict"] == "regression" for found in slow)
    change = statistics.median(found["times"][0]["change"] for found in slow)
    print(
        f"{title}: {passed} of {len(same)} identical pairs passed; "
        f"{caught} of {len(slow)} slower ones caught (median {change:+.0%})"
    )
    return passed, caught


def measure(lab, title, usual, slower):
    """With one run a side, identical pairs share no run, and nor do the slower ones. With five,
    each pair is ten different runs, drawn from those."""
    base, again, slow = zip(*((usual(), usual(), slower()) for _ in range(PAIRS)), strict=True)
    pairs = [list(zip(base, other, strict=True)) for other in (again, slow)]
    one = tally(f"{title}, one run a side", *pairs)

    chance, same_pairs, slow_pairs = random.Random(1), [], []
    for _ in range(PAIRS):
        drawn = chance.sample(base + again, 10)
        first = directory_of(lab, drawn[:5])
        same_pairs.append((first, directory_of(lab, drawn[5:])))
        slow_pairs.append((first, directory_of(lab, chance.sample(slow, 5))))
    return one, tally(f"{title}, five runs a side", same_pairs, slow_pairs)


def test_over_a_rate_limited_link(lab, newest_nccl):
    def over(rate):
        return lambda: whole_run(lab, newest_nccl, "--iters 14", rate)

    for figures in measure(lab, "1600 against 1230 Mbit/s", over("1600mbit"), over("1230mbit")):
        assert min(figures) >= 0.95 * PAIRS


def test_without_a_rate_limit(lab, newest_nccl):
    """There is no link to slow, so one rank's GPU is late by 30% of a call."""

    def job(arguments=""):
        return whole_run(lab, newest_nccl, f"--size 8M --iters 22 {arguments}")

    usual_us = statistics.median(report(job())["ops"][0]["p50_us"] for _ in range(3))
    delay = f"--slow-gpu 1 --delay-ms {max(round(0.3 * usual_us / 1000), 1)}"
    measure(lab, f"no limit against {delay}", job, lambda: job(delay))


@pytest.mark.parametrize("rate", ["1600mbit", None])
def test_every_planted_change_of_pattern_is_caught(lab, newest_nccl, rate):
    def job(arguments="", **environment):
        return whole_run(lab, newest_nccl, f"--iters 4 {arguments}", rate, **environment)

    bases = [job() for _ in range(5)]
    for name, (arguments, environment, words) in PLANTED.items():
        new = job(arguments, **environment)
        for base in (bases[0], directory_of(lab, bases)):
            found = messages(diff(*SKIP, base, new))
            assert any(re.search(words, message) for message in found), (name, found)
    print(f"{rate or 'no limit'}: all {len(PLANTED)} planted changes caught")
