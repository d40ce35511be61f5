"""A capture's estimate of its own cost, and --budget."""

import dataclasses
import itertools
import json
import signal
import time

import faults
import kernel
import pytest
import synthetic
from harness import ROOT, Process, commbpf, report

LOOP = ROOT / "build/rig/call-loop"
SECOND = 10**9


def start_loop(lab):
    return lab.start(Process, [LOOP]).wait_for("^ready$")


def run_calls(loop, count):
    lines = loop.output.count("\n")
    loop.send(count).wait_until(lambda: loop.output.count("\n") > lines)


def windows_in(tracer):
    time.sleep(0.05)
    return tracer.path.read_bytes().count(b'"reason":"budget"')


def test_a_capture_counts_the_hits_that_the_kernel_does_and_warns_of_a_high_cost(lab):
    loop = start_loop(lab)
    with kernel.counting_hits():
        tracer = lab.attach(loop)
        run_calls(loop, 1000)
        assert kernel.hits(tracer) == 2 * 1000
    loop.send(10**12)
    tracer.wait_for(r"taking about \d+% .* --budget 1%")
    tracer.popen.send_signal(signal.SIGINT)
    tracer.wait()
    assert tracer.search(r"^Estimated overhead: \S+% .*\nWarning: .*--budget 1%")
    summary = report(tracer.path)
    [rank], [row] = summary["overhead"], summary["ops"]
    assert rank["hits"] >= 2 * row["timed"] and rank["share"] > 0.05
    assert "estimated" not in summary


def test_a_cheap_job_is_traced_whole_under_a_budget(lab):
    loop = start_loop(lab)
    tracer = lab.attach(loop, "--budget", "10%")
    run_calls(loop, 100)
    trace = tracer.stop()
    assert len(trace.of("coll")) == 100
    assert [window["reason"] for window in trace.named("window")] == ["signal"]
    summary = report(trace.path)
    assert (summary["budget"], summary["overhead"][0]["hits"]) == (0.1, 200)
    assert "estimated" not in summary and "~" not in tracer.output


def test_a_busy_job_has_probes_only_in_windows_that_begin_on_the_second(lab):
    loops = [start_loop(lab).send(10**12) for _ in range(2)]
    tracers = [lab.attach(loop, "--budget", "5%") for loop in loops]
    for tracer in tracers:
        tracer.wait_until(lambda tracer=tracer: windows_in(tracer) >= 2)
    for trace in [tracer.stop() for tracer in tracers]:
        windows = [(w["from_us"] * 1000, w["until_us"] * 1000) for w in trace.named("window")]
        assert all(a[1] < b[0] for a, b in itertools.pairwise(windows))
        for span in trace.spans:
            assert any(since - 1 <= span.start <= span.end <= until + 1 for since, until in windows)
            assert not span.args.get("unfinished") or span.end >= windows[-1][1] - 1
        # Never early. How late depends on the machine's load, which the benchmark controls.
        assert (int(trace.start["epoch_ns"]) + windows[1][0] + 10**6) % SECOND < SECOND / 2

        summary = report(trace.path)
        [row] = summary["ops"]
        live = sum(until - since for since, until in windows) / (windows[-1][1] - windows[0][0])
        assert summary["estimated"] and not summary["whole"]
        assert summary["coverage"] == pytest.approx(live, rel=1e-3)
        assert row["estimated_calls"] == pytest.approx(row["calls"] / live, rel=1e-3)
    assert tracers[0].search(r"allreduce .* ~\d+ ") and tracers[0].search("~ are estimates")


def test_between_windows_the_job_has_no_probe_and_its_exit_is_still_told(lab):
    loop = start_loop(lab)
    with kernel.counting_hits():
        # The first window's debt takes many seconds to earn back.
        tracer = lab.attach(loop, "--budget", "0.1%")
        while not windows_in(tracer):
            run_calls(loop, 100_000)
        before = kernel.hits(tracer)
        run_calls(loop, 1000)
        assert kernel.hits(tracer) == before
    loop.popen.stdin.close()
    trace = tracer.trace()
    last = trace.named("window")[-1]
    assert (last["reason"], last["from_us"]) == ("exit", last["until_us"])
    assert report(trace.path)["overhead"][0]["hits"] == before


@pytest.mark.matrix
def test_short_windows_time_nccl_collectives_with_all_their_ops(lab, nccl):
    """On one channel of a ring, each has a send and a receive."""
    ring = {"NCCL_ALGO": "Ring", "NCCL_MAX_NCHANNELS": "1"}
    job = lab.job(nccl, "--size 1K --count 20 --iters 0 --pause-ms 5", **ring).release()
    trace = lab.attach(job, "--budget", "0.5%", "-d", "6s").trace()
    short = [w for w in trace.named("window") if w["until_us"] - w["from_us"] < 500_000]
    tasks = [
        task
        for window in short
        for task in trace.of("coll")
        if trace.processes[task.pid]["pid"] == window["pid"]
        and window["from_us"] <= task.start / 1000 <= window["until_us"]
    ]
    whole = [task for task in tasks if task.whole]
    assert len(whole) > len(tasks) / 4
    assert {tuple(sorted(op.name for op in task.children)) for task in whole} == {("Recv", "Send")}


def test_short_processes_pay_the_debts_of_those_before_them(lab):
    """The first one's window takes many seconds to earn back."""
    tracer = lab.capture("--budget", "0.1%", "--", "sh", "-c", f"{LOOP} 0.2; " * 3)
    hits = [rank["hits"] for rank in report(tracer.trace().path)["overhead"]]
    assert sorted(map(bool, hits)) == [False, False, True]


def test_a_kernel_that_detaches_slowly_is_refused(lab):
    tracer = lab.capture("-p", start_loop(lab).pid, "--budget", "1%", pretend="no-uprobe-multi")
    assert "cannot hold a budget" in tracer.wait(1).output
    assert not tracer.path.exists()


@pytest.mark.parametrize("text", ["0", "0.01", "0.05%", "51%", "-1%", "nan%", "much"])
def test_a_budget_that_makes_no_sense_is_wrong_usage(text):
    assert commbpf("-p", 2**22, "--budget", text).returncode == 2


def strike_in_a_gap(lab, case, budget, seconds=2.5):
    tracer = lab.attach(faults.as_option(case.pids), "--budget", budget)
    case.hurry(lambda: tracer.wait_until(lambda: windows_in(tracer) >= case.ranks))
    case.strike()
    time.sleep(seconds)
    return faults.diagnose(tracer.stop().path, "--stuck-after", 1)


@dataclasses.dataclass
class BusyOnRig(faults.OnRig):
    def hurry(self, until):
        self.job.release()
        until()

    def strike(self):
        self.signal_culprit()


def test_a_hang_that_begins_in_a_gap_is_seen_from_memory(lab, newest_nccl):
    with faults.running(lab, BusyOnRig("stop", 1, ranks=2, nccl=newest_nccl)) as case:
        status, result = strike_in_a_gap(lab, case, "0.1%")
    assert status == 3
    assert [(f["kind"], faults.named(f)) for f in result["findings"]] == [("hang", [1])]


class BusyInMpi(faults.InPython):
    def hurry(self, until):
        until()


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("hang", [("hang", [1])]),
        pytest.param("cycle", [("deadlock", [0, 1])], marks=pytest.mark.matrix),
        pytest.param("spin", [("hang", [1])], marks=pytest.mark.matrix),
    ],
)
def test_an_mpi_fault_that_begins_in_a_gap_is_named(lab, fault, found):
    with faults.running(lab, BusyInMpi(fault, 1, ranks=2)) as case:
        status, result = strike_in_a_gap(lab, case, "0.1%", seconds=4)
    assert [(f["kind"], faults.named(f)) for f in result["findings"]] == found
    assert status == 3


def sampled(*events, windows, ranks=2):
    """A trace of 10 s. `windows` has each rank's, in microseconds."""
    marks = []
    for pid, intervals in enumerate(windows, 1):
        probed = {"lib": "nccl", "detail": "proxy"}
        marks.append(synthetic.instant("attach", pid, **probed))
        cost = {"interval_us": 1e7, "live_us": 0, "hits": 10, "cost_us": 100}
        marks.append(synthetic.instant("cost", pid, lib="nccl", **cost))
        for since, until in intervals:
            reason = "signal" if until == 1e7 else "budget"
            edges = {"from_us": since, "until_us": until, "reason": reason}
            marks.append(synthetic.instant("window", pid, since, **edges, **probed))
    trace = json.loads(synthetic.as_trace(*synthetic.world(ranks), *marks, *events))
    trace[0]["args"]["budget_percent"] = 1
    return json.dumps(trace)


EACH_SECOND = [(second * 1e6, second * 1e6 + 2e5) for second in range(10)] + [(1e7, 1e7)]
WHOLE = [(0, 1e7)]


def meetings(times_us, late_us):
    return [
        synthetic.coll(at + rank * late_us, late_us * (1 - rank) + 100, rank + 1)
        | {"args": synthetic.coll(id=2 * seq + rank, rank=rank, seq=seq, timing="host")["args"]}
        for seq, at in enumerate(times_us)
        for rank in range(2)
    ]


def kinds_found(save, trace, *options):
    _, result = faults.diagnose(save(trace), *options)
    return [(finding["kind"], finding["ranks"]) for finding in result["findings"]]


def test_a_rank_that_comes_late_out_of_a_gap_may_have_waited_there(save):
    events = meetings([second * 1e6 + 1000 for second in range(10)], 50_000)
    assert kinds_found(save, sampled(*events, windows=[WHOLE] * 2)) == [("straggler", [1])]
    assert kinds_found(save, sampled(*events, windows=[EACH_SECOND] * 2)) == []


def test_a_straggler_within_windows_is_named_with_its_share_of_the_time_seen(save):
    times = [second * 1e6 + 1000 + step * 40_000 for second in range(10) for step in range(4)]
    trace = sampled(*meetings(times, 20_000), windows=[EACH_SECOND] * 2)
    [finding] = faults.diagnose(save(trace))[1]["findings"]
    assert (finding["kind"], finding["ranks"]) == ("straggler", [1])
    assert finding["cost_share"] == pytest.approx(0.5, abs=0.01)


def test_a_rank_in_a_gap_is_not_taken_to_have_stopped_calling_or_to_have_gone_on(save):
    waiting = synthetic.coll(2e6, 8e6, id=9, rank=0, seq=1, timing="host", unfinished=True)
    events = [*meetings([1000], 0), waiting]
    options = "--stuck-after", 1
    assert kinds_found(save, sampled(*events, windows=[WHOLE] * 2), *options) == [("hang", [1])]
    gapped = sampled(*events, windows=[WHOLE, [(0, 1e6), (1e7, 1e7)]])
    status, result = faults.diagnose(save(gapped), *options)
    assert (status, result["findings"]) == (4, [])


def test_a_selection_that_ends_in_a_gap_cannot_rule_out_a_hang(save):
    path = save(sampled(*meetings([1000], 0), windows=[[(0, 1e6), (5e6, 1e7)]] * 2))
    assert faults.diagnose(path)[0] == 0
    assert faults.diagnose(path, "--from", "2s", "--until", "4s")[0] == 4


@pytest.mark.parametrize(("budget", "is_over"), [(1, False), (0.1, True)])
def test_a_summary_says_when_a_process_went_over_its_budget(save, budget, is_over):
    trace = sampled(*meetings([1000], 0), windows=[EACH_SECOND] * 2)
    trace = trace.replace('"cost_us": 100', '"cost_us": 50000')
    trace = trace.replace('"budget_percent": 1', f'"budget_percent": {budget}')
    assert ("over the budget" in commbpf("report", save(trace)).stdout) == is_over


def test_each_process_is_scaled_by_its_own_windows(save):
    calls = [
        synthetic.coll(1000 * i, 100, pid, id=i, rank=pid - 1, op=op)
        for i, (pid, op) in enumerate([(1, "reduce"), (2, "gather"), (1, "scan"), (2, "scan")] * 10)
    ]
    path = save(sampled(*calls, windows=[WHOLE, EACH_SECOND]))
    summary = report(path)
    estimates = {row["op"]: row["estimated_calls"] for row in summary["ops"]}
    assert (estimates, summary["coverage"]) == ({"reduce": 10, "gather": 50, "scan": 60}, 0.2)
    assert report(path, "--from", "1.3s", "--until", "1.9s")["coverage"] == 0


def test_a_trace_that_is_cut_short_in_a_window_does_not_take_that_for_a_gap(save):
    cost = {"lib": "nccl", "interval_us": 1e6, "live_us": 1e6, "hits": 2, "cost_us": 1}
    costs = [synthetic.instant("cost", 1, second * 1e6, **cost) for second in range(2, 10)]
    trace = sampled(synthetic.coll(3e6, rank=0), *costs, windows=[[(0, 1e5)]])
    summary = report(save(json.dumps(json.loads(trace)[:-1])))
    assert summary["coverage"] == pytest.approx(0.81, abs=0.011)


def test_a_merged_part_of_a_trace_has_that_parts_coverage_and_cost(save, tmp_path):
    path = save(sampled(*meetings([1e6 + 1000], 0), windows=[EACH_SECOND] * 2))
    merged = tmp_path / "part.json"
    assert commbpf("merge", path, "--from", "1s", "--until", "1.4s", "-o", merged).returncode == 0
    summary = report(merged)
    assert summary["coverage"] == 0.5
    assert [(rank["traced_us"], rank["cost_us"]) for rank in summary["overhead"]] == [
        (4e5, pytest.approx(4, abs=0.01))
    ] * 2


@pytest.mark.parametrize(("windows", "warns"), [(WHOLE, False), (EACH_SECOND, True)])
def test_an_export_says_that_it_lacks_the_gaps(save, windows, warns):
    path = save(sampled(*meetings([1000], 0), windows=[windows] * 2))
    result = commbpf("export", path, "--to", "ndjson", "-o", "-")
    assert (result.returncode, "--budget" in result.stderr) == (0, warns)


def test_diff_takes_no_call_for_gone_that_a_gap_can_hide(save):
    def run(name, ops, windows):
        calls = [
            synthetic.coll(1000 * i, 100, 1 + i % 2, id=i, rank=i % 2, op=ops[i // 2 % len(ops)])
            for i in range(160)
        ]
        return save(sampled(*calls, windows=[windows] * 2), name)

    def verdict(base, new):
        return json.loads(commbpf("diff", "--json", "--pattern-only", base, new).stdout)["verdict"]

    both = run("both.json", ["allreduce", "broadcast"], WHOLE)
    fewer, hidden = run("a.json", ["allreduce"], WHOLE), run("b.json", ["allreduce"], EACH_SECOND)
    assert (verdict(both, fewer), verdict(both, hidden)) == ("changed", "same")
    assert verdict(hidden, both) == "same"
    assert verdict(run("other.json", ["broadcast"], WHOLE), hidden) == "unusable"


def test_a_stored_trace_and_summary_with_gaps_still_open():
    trace = ROOT / "tests/samples/budget-format-1.json"
    summary = report(trace)
    [rank], [row] = summary["overhead"], summary["ops"]
    traced_us, live_us = 3000862.613 - 64.120, 261338.069 - 64.120
    assert (rank["hits"], row["calls"], summary["gaps"]) == (6422, 9, 1)
    assert rank["share"] == pytest.approx(14772.809 / traced_us, rel=1e-4)
    assert row["estimated_calls"] == round(9 * traced_us / live_us)
    compared = commbpf("diff", trace.with_name("summary-format-1-budget.json"), trace)
    assert compared.returncode == 0 and "taken under a budget" in compared.stdout
