"""commbpf diff: its verdicts, on traces whose truth is known and on real NCCL."""

import itertools
import json
import math
import random
import re
import statistics

import pytest
from diff_jobs import PLANTED, call, diff, events_of, instant, messages, trace_of, whole_run
from harness import commbpf, report

STEP = [call(), call(), call("allgather", bytes=64)]
NOT_WHOLE = {"whole": False}


@pytest.fixture
def run(tmp_path):
    serial = itertools.count()

    def write(calls, name=None, **options):
        path = tmp_path / (name or f"{next(serial)}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(trace_of(calls, **options))
        return path

    return write


def timed(durations, **args):
    return [call(dur=duration, **args) for duration in durations]


def test_pids_and_ids_do_not_matter(run):
    found = diff(run(STEP * 20), run(STEP * 20, comm="0xb", salt=7))
    assert (found["format"], found["verdict"], found["counts"]) == (1, "same", "exact")
    assert found["changes"] == [] and [time["change"] for time in found["times"]] == [0, 0]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"algo": "Tree"}, "4 KiB float32 LL 2 ch: algo Ring -> Tree"),
        ({"proto": "Simple", "channels": 4}, "Ring: proto LL -> Simple, channels 2 -> 4"),
        ({"dtype": "float16", "bytes": 2048}, "size 4 KiB -> 2 KiB, type float32 -> float16"),
        ({"bytes": 6144}, "mean size 4 KiB -> 6 KiB"),
        ({"bytes": 4097}, "mean size 4096 B -> 4097 B"),
    ],
)
def test_a_change_is_one_line_that_names_it(run, change, words, whole):
    step = [call(**change), call(**change), STEP[2]]
    found = diff(run(STEP * 20, whole=whole), run(step * 20, whole=whole))
    [message] = messages(found)
    assert found["verdict"] == "changed"
    assert message.startswith("nccl allreduce, ranks 0-1, ")
    assert message.endswith(words)


def test_other_ranks_and_failures_are_changes(run):
    [message] = messages(diff(run([call()] * 5), run([call()] * 5, nranks=4)))
    assert message.endswith("ranks 0-1 -> 0-3, calls 10 -> 20")
    [message] = messages(diff(run([call()] * 5), run([call()] * 4 + [call(failed=True)])))
    assert message.endswith("failed calls 0 -> 2")


def test_a_job_that_launched_all_its_calls_and_hung_is_a_change(run):
    def hung(count, **options):
        return run([call()] * (9 - count) + [call(unfinished=True)] * count, **options)

    [message] = messages(diff(hung(0), hung(4)))
    assert message.endswith("unfinished calls 0 -> 8")
    # An exit can overtake the end of the last call, and a window ends among any number.
    assert diff(hung(0), hung(1))["verdict"] == "same"
    assert diff(hung(0, **NOT_WHOLE), hung(4, **NOT_WHOLE))["verdict"] == "same"


def test_whole_runs_are_compared_exactly(run):
    base = run(STEP * 500)
    [change] = diff(base, run(STEP * 500 + [call()]))["changes"]
    assert (change["kind"], change["base"]["calls"], change["new"]["calls"]) == (
        "count",
        2000,
        2002,
    )
    barrier = run([call("barrier", bytes=0), *STEP * 500])
    assert [(c["kind"], c["op"]) for c in diff(base, barrier)["changes"]] == [("added", "barrier")]
    assert [c["kind"] for c in diff(barrier, base)["changes"]] == ["removed"]

    def sized(*sizes):
        return run([call(bytes=size) for size in sizes])

    assert diff(sized(5000, 7000), sized(7000, 5000))["verdict"] == "same"
    assert "same mean" in messages(diff(sized(5000, 7000), sized(6000, 6000)))[0]


@pytest.mark.parametrize(
    ("calls", "options", "counts"),
    [
        (STEP, {"reason": "signal"}, "proportions"),
        (STEP, {"from_us": 1}, "proportions"),
        (STEP, {"whole": False, "reason": "exit"}, "proportions"),
        ([call(seq=1), call(seq=2)], {"whole": False, "reason": "exit"}, "proportions"),
        ([call(seq=0), call(seq=1)], {"whole": False, "reason": "exit"}, "exact"),
    ],
)
def test_what_counts_as_a_whole_run(run, calls, options, counts):
    assert diff(run(calls), run(calls, **options))["counts"] == counts


def bursty_step(chance):
    sizes = sorted(chance.randrange(4096, 8192) for _ in range(12))
    return [
        *[call("allgather", dur=50)] * chance.randrange(1, 30),
        *[call(bytes=size, dur=200) for size in sizes],
        call("broadcast", dur=chance.choice([10, 100_000])),
    ]


def window(chance, step, least, most):
    first = chance.randrange(len(step))
    length = chance.randrange(least * len(step), most * len(step))
    return (step * (most + 1))[first : first + length]


def test_windows_of_one_job_agree_wherever_they_begin_and_end(run):
    chance = random.Random(1)
    for _ in range(25):
        step = bursty_step(chance)
        windows = [window(chance, step, 2, chance.choice([4, 40])) for _ in range(2)]
        assert messages(diff("--pattern-only", *(run(w, **NOT_WHOLE) for w in windows))) == []


def test_windows_show_what_each_step_does_differently(run):
    chance = random.Random(2)
    step = bursty_step(chance)
    larger = [made | {"bytes": made["bytes"] + 300 * (made["bytes"] < 7800)} for made in step]
    base = run(window(chance, step, 40, 50), **NOT_WHOLE)
    for other, kind in [
        ([*step, call("reduce")], "added"),
        (step + step[-1:], "count"),
        (larger, "size"),
    ]:
        found = diff("--pattern-only", base, run(window(chance, other, 40, 50), **NOT_WHOLE))
        assert {change["kind"] for change in found["changes"]} == {kind}


def test_a_call_that_a_window_could_have_missed_is_shown_but_passes(run):
    found = diff(run(STEP * 20, **NOT_WHOLE), run([*STEP * 20, call("reduce")], **NOT_WHOLE))
    assert (found["verdict"], [c["op"] for c in found["too_rare"]]) == ("same", ["reduce"])
    assert diff(run([call()], **NOT_WHOLE), run([call("reduce")], **NOT_WHOLE))["changes"]


def test_what_one_side_cannot_show_is_not_a_change(run):
    bare = [call(algo=None, proto=None, channels=None, timing="launch", dur=0)] * 6
    found = diff(run([call(), call(algo="Tree")] * 3), run(bare))
    assert found["verdict"] == "same" and "algo, proto, channels" in found["notes"][0]


@pytest.mark.parametrize(
    ("base", "new", "words"),
    [
        ("launch", "launch", "only launches were seen"),
        ("network", "launch", "NEW has only launches"),
        ("network", "gpu", "differ in `timing`"),
    ],
)
def test_times_of_different_timing_are_not_compared(run, base, new, words):
    paths = run(timed([100] * 20, timing=base)), run(timed([900] * 20, timing=new))
    found, text = diff(*paths), commbpf("diff", *paths).stdout
    assert (found["verdict"], found["pattern_only"], found["times"]) == ("same", True, [])
    assert "Compared by pattern only" in text and words in text


@pytest.mark.parametrize(
    ("duration", "options", "kind"),
    [
        (1300, "", "regression"),
        (1100, "", "same"),
        (1060, "--fail-on 5%", "regression"),
        (1300, "--fail-on 50%", "same"),
        (700, "", "faster"),
    ],
)
def test_a_regression_is_worse_than_the_limit(run, duration, options, kind):
    paths = run(timed([1000] * 20)), run(timed([duration] * 20))
    found = diff(*paths, *options.split())
    [time] = found["times"]
    assert (time["kind"], time["base_us"], time["new_us"]) == (kind, 1000, duration)
    assert time["change"] == pytest.approx(duration / 1000 - 1)
    assert found["changes"] == [time] * (kind == "regression")
    assert diff(*paths, "--pattern-only")["verdict"] == "same"


def test_the_interval_is_students_and_ranks_do_not_narrow_it(run):
    durations = [900, 1000, 1100, 1050, 950]
    margin = 2.306 * math.sqrt(2 / 5) * statistics.stdev(durations) / 1000
    for nranks in (1, 16):
        base, new = (timed(d * factor for d in durations) for factor in (1, 1.2))
        [time] = diff(run(base, nranks=nranks), run(new, nranks=nranks))["times"]
        expected = (1.2 / math.exp(margin) - 1, 1.2 * math.exp(margin) - 1)
        assert (time["low"], time["high"]) == pytest.approx(expected, abs=1e-4)


def test_a_stall_neither_makes_nor_hides_a_regression(run):
    stalled = run(timed([10**6] + [1000] * 40))
    assert diff(run(timed([1000] * 41)), stalled)["verdict"] == "same"
    assert diff(stalled, run(timed([10**6] + [1300] * 40)))["verdict"] == "regression"
    assert diff(stalled, run(timed([1000] + [1000, 1000, 1000, 3000] * 10)))["changes"]


def test_one_call_has_no_interval(run):
    [time] = diff(run(timed([100])), run(timed([900])))["times"]
    assert time["kind"] == "too_few" and "low" not in time


def test_slow_spells_in_many_rows_seldom_raise_an_alarm(run):
    """With no limit, only the noise stands between these and an alarm."""
    chance = random.Random(3)

    def job():
        levels, calls = [0.0] * 8, []
        for _ in range(150):
            levels = [0.8 * level + chance.gauss(0, 0.1) for level in levels]
            calls += [call(bytes=8 << i, dur=1000 * math.exp(x)) for i, x in enumerate(levels)]
        return run(calls)

    runs = [job() for _ in range(7)]
    pairs = list(itertools.permutations(runs, 2))
    alarms = sum(diff(*pair, "--fail-on", "0%")["verdict"] != "same" for pair in pairs)
    assert alarms <= len(pairs) / 10


def test_the_spread_of_runs_is_noise(run, tmp_path):
    def directory(name, durations):
        for number, duration in enumerate(durations):
            run(timed([duration] * 10), f"{name}/{number}.json")
        return tmp_path / name

    durations = [800, 1000, 1250]
    [time] = diff(directory("a", durations), directory("b", [1.2 * d for d in durations]))["times"]
    margin = 2.776 * math.log(1.25) * math.sqrt(2 / 3)
    assert time["kind"] == "noisy"
    assert time["high"] == pytest.approx(1.2 * math.exp(margin) - 1, abs=1e-3)
    slow = run(timed([1200] * 10))
    assert diff(tmp_path / "a", slow)["verdict"] == "same"
    assert diff(directory("c", [990, 1000, 1010]), slow)["verdict"] == "regression"


def test_counts_that_vary_between_the_bases_runs_are_noise(run, tmp_path):
    for number, count in enumerate([50, 52, 54, 51, 53]):
        run([call()] * count, f"varying/{number}.json")
        run([call()] * 50, f"steady/{number}.json")
        run([call()] * (50 + (number == 3)), f"one-off/{number}.json")
        run([call()] * (500 if number == 3 else count), f"stray/{number}.json")
    assert diff(tmp_path / "varying", run([call()] * 55))["verdict"] == "same"
    assert diff(tmp_path / "varying", run([call()] * 80))["verdict"] == "changed"
    assert diff(tmp_path / "varying", tmp_path / "varying")["verdict"] == "same"
    assert diff(tmp_path / "varying", tmp_path / "stray")["verdict"] == "changed"
    [message] = messages(diff(tmp_path / "steady", tmp_path / "one-off"))
    assert message.endswith("calls 100 -> 100 to 102")


def test_the_nodes_of_a_run_go_together(run, tmp_path):
    for comm, node in itertools.product(["0xb", "0xc", "0xd"], range(2)):
        options = {"nranks": 4, "ranks": [2 * node, 2 * node + 1], "comm": comm}
        run(STEP * 5, f"nested/{comm}/{node}.json", **options)
        run(STEP * 5, f"flat/{node}-{comm}.json", **options)
    for side in ("nested", "flat"):
        found = diff(run(STEP * 5, nranks=4), tmp_path / side)
        assert (found["verdict"], found["counts"], found["new"]["runs"]) == ("same", "exact", 3)

    (tmp_path / "flat/1-0xc.json").unlink()
    [problem] = diff(tmp_path / "nested", tmp_path / "flat")["problems"]
    assert problem["run"].endswith("0-0xc.json") and "missing (2)" in problem["message"]
    run(STEP * 5, "nested/0xb/copy.json", nranks=4, ranks=[0, 1], comm="0xb")
    assert "same rank" in diff(run(STEP), tmp_path / "nested")["problems"][0]["message"]


def test_skip_leaves_out_each_ranks_first_calls_in_any_order(run, tmp_path):
    calls = [call(bytes=1 << i) for i in range(20)]
    events = events_of(calls) + events_of(calls[:9], comm="0xb")[1:-1]
    random.Random(4).shuffle(events)
    (tmp_path / "mixed.json").write_text(json.dumps(events))
    rows = report(tmp_path / "mixed.json", "--skip", 7)["ops"]
    expected = [(i, 4 if i < 9 else 2) for i in range(7, 20)]
    assert [(row["size_class"], row["calls"]) for row in rows] == expected
    assert commbpf("report", tmp_path / "mixed.json", "--skip=7", "--view=sizes").returncode == 2


def test_warm_up_is_left_out_on_request(run):
    base = run(timed([5000] * 10, algo="Tree") + STEP * 10)
    new = run(timed([4000] * 10, bytes=8) + STEP * 10)
    assert diff(base, new)["verdict"] == "changed"
    for option, counts in [("--skip=10", "exact"), ("--from=51ms", "proportions")]:
        found = diff(base, new, option)
        assert (found["verdict"], found["counts"]) == ("same", counts)
    assert "in the selection" in diff(base, new, "--skip=40")["problems"][0]["message"]


def test_times_include_waiting_and_only_tasks_count(run, tmp_path):
    events = events_of(timed([1300] * 20, wait_us=300))
    span = {"ph": "X", "cat": "init", "name": "bootstrap", "pid": 1, "ts": 0, "dur": 9e6}
    events[1:1] = [
        span | {"args": {"id": 999, "lib": "nccl"}},
        instant("end", 1, lib="nccl", level="WARN", lost=5) | {"cat": "log"},
        instant("state", 1, lib="nccl", subject="op", op="reduce", comm="0xa", rank=0),
    ]
    (tmp_path / "new.json").write_text(json.dumps(events))
    [time] = diff(run(timed([1000] * 20)), tmp_path / "new.json")["changes"]
    assert (time["kind"], time["base_us"], time["new_us"]) == ("regression", 1000, 1300)


def test_real_jobs(lab, newest_nccl):
    def job(arguments="", **environment):
        return whole_run(lab, newest_nccl, f"--iters 3 {arguments}", **environment)

    base = job()
    found = diff("--pattern-only", base, job())
    assert (found["verdict"], found["counts"]) == ("same", "exact")
    arguments, environment, words = PLANTED["algorithm"]
    [message] = messages(diff("--pattern-only", base, job(arguments, **environment)))
    assert re.search(words, message)
