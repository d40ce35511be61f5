"""`commbpf merge` on made-up traces, whose true times are known."""

import gzip
import json
import random
import re
import subprocess

import pytest
from faults import diagnose
from harness import PATIENCE_S, ROOT, Trace, commbpf, report, strict_json
from synthetic import coll, instant, process, span

EPOCH_NS = 1_800_000_000 * 10**9
STEP_US = 100_000
SAMPLES = sorted((ROOT / "tests/samples").glob("trace-format-1*.json"))


def node(rank, ahead_s=0, ppm=0, began_us=0, nranks=2, steps=40, comm="0xa", job=None, **end):
    """Step N truly ends at N + 1 times STEP_US, on every rank."""
    chance = random.Random(rank)

    def local(true_us):
        return round((true_us - began_us) * (1 + ppm / 1e6), 3)

    epoch_ns = EPOCH_NS + round(ahead_s * 1e9 + began_us * 1e3 * (1 + ppm / 1e6))
    until_us = local((steps + 1) * STEP_US)
    events = [
        instant("start", format=1, detail="proxy", epoch_ns=str(epoch_ns), monotonic_ns="1"),
        process(1, rank, f"node{rank}", job=job),
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "tasks"}},
        instant("comm", 1, lib="nccl", comm=comm, rank=rank, nranks=nranks),
    ]
    for seq in range(began_us // STEP_US + 1, steps):
        end_us = (seq + 1) * STEP_US
        start = local(end_us - chance.uniform(100, 2000))
        place = {"id": seq, "seq": seq, "rank": rank, "nranks": nranks, "comm": comm}
        events.append(coll(start, round(local(end_us) - start, 3), **place))
    window = {"from_us": 0, "until_us": until_us, "lib": "nccl", "reason": "signal"}
    ending = {"reason": "signal", "lost": 0} | end
    return [*events, instant("window", 1, **window), instant("end", ts=until_us, **ending)]


def as_lines(events):
    """As commbpf writes them."""
    return "[\n" + ",\n".join(json.dumps(e, separators=(",", ":")) for e in events) + "\n]\n"


@pytest.fixture
def saved(save):
    def write(*traces, prefix="node"):
        return [save(as_lines(events), f"{prefix}{i}.json") for i, events in enumerate(traces)]

    return write


@pytest.fixture
def merge(tmp_path):
    def run(*arguments, name="merged.json", **options):
        result = commbpf("merge", *arguments, "-o", tmp_path / name, **options)
        assert (result.returncode, result.stderr) == (0, "")
        return tmp_path / name, result.stdout

    return run


def events_of(path, phase):
    return [event for event in strict_json(path.read_text()) if event["ph"] == phase]


def check_ends(trace):
    """Whatever their clocks said, all ranks end each step together."""
    ends = {(span.end - span.args["seq"] * STEP_US * 1000) for span in trace.of("coll")}
    assert max(ends) - min(ends) <= 10


def test_offsets_and_drifts_are_recovered_and_stated(saved, merge):
    nodes = node(2, -7, -40, 1_234_567, 3), node(0, nranks=3), node(1, 3.5, 200, nranks=3)
    path, printed = merge(*saved(*nodes))
    trace = Trace(path)
    check_ends(trace)
    assert [trace.processes[pid]["world_rank"] for pid in (1, 2, 3)] == [0, 1, 2]
    assert abs(int(trace.start["epoch_ns"]) - EPOCH_NS) <= 10
    stated = {
        p["world_rank"]: (p["clock_offset_us"], p["clock_drift_ppm"], p["clock_error_us"] < 1000)
        for p in trace.processes.values()
    }
    for rank, expected in enumerate([(0, 0, True), (3.5e6, 200, True), (-7e6, -40, True)]):
        assert stated[rank] == pytest.approx(expected, abs=0.01)
    assert re.search(r"node1 +1 +\+3\.500000 s +\+200\.0 ppm +\d+ us +collectives", printed)
    assert re.search(r"node2 +2 +-7\.000000 s +-40\.0 ppm", printed)
    assert "wall clock" not in printed
    names = [event["name"] for event in trace.instants]
    assert names.count("commbpf.start") == names.count("commbpf.end") == 1


def test_the_order_and_form_of_the_inputs_do_not_matter(saved, save, merge, tmp_path):
    first, second = nodes = node(0), node(1, 2, 50)
    paths = saved(*nodes)
    expected = sorted(merge(*paths)[0].read_text().splitlines())
    pretty = "\ufeff" + json.dumps({"traceEvents": second}, indent=1).replace("\n", "\r\n")
    (tmp_path / "all").mkdir()
    save(as_lines(first), "all/a.json")
    save(gzip.compress(pretty.encode()), "all/b.json.gz")
    assert sorted(merge(tmp_path / "all")[0].read_text().splitlines()) == expected
    piped = commbpf("merge", "-", "-o", "-", input=as_lines(first) + as_lines(second))
    assert sorted(piped.stdout.splitlines()) == expected
    assert "+2.000000 s" in piped.stderr

    def spans(trace):
        return sorted((s.pid, s.start, s.end, s.args["seq"]) for s in trace.spans)

    backwards = saved(second[::-1], first[::-1], prefix="backwards")
    assert spans(Trace(merge(*backwards, name="b.json.gz")[0])) == spans(Trace(merge(*paths)[0]))


def test_a_merged_trace_merges_again(saved, merge):
    paths = saved(*(node(rank, 2 * rank, 30 * rank, nranks=4) for rank in range(4)))
    whole, printed = merge(*paths)
    again, printed_again = merge(whole, name="again.json")
    assert (again.read_text(), printed_again) == (whole.read_text(), printed)

    halves = merge(*paths[2:], name="late.json")[0], merge(*paths[:2], name="early.json")[0]
    joined = Trace(merge(*halves, name="joined.json")[0])
    check_ends(joined)
    for process_args in joined.processes.values():
        rank = process_args["world_rank"]
        stated = process_args["clock_offset_us"], process_args["clock_drift_ppm"]
        assert stated == pytest.approx((2e6 * rank, 30 * rank), abs=0.05)


def test_the_uncertainty_outlasts_the_collectives_that_gave_it(saved, merge):
    paths = saved(node(0), node(1, 2))
    whole = Trace(merge(*paths)[0])
    empty, _ = merge(*paths, "--comm", "0xb", name="empty.json")
    again = Trace(merge(empty, name="again.json")[0])
    assert not again.spans
    assert again.processes == whole.processes
    assert again.processes[2]["clock_error_us"] > 50


def test_without_shared_collectives_it_rests_on_wall_clocks(saved, merge):
    path, printed = merge(*saved(node(0), node(1, 3, comm="0xb")))
    assert printed.count("wall clock alone") == 2
    trace = Trace(path)
    assert not any("clock_error_us" in args for args in trace.processes.values())
    assert trace.of("coll", rank=1)[0].end - trace.of("coll", rank=0)[0].end == 3 * 10**9
    assert merge(path, name="again.json")[1] == printed


def test_jobs_are_kept_apart(saved, merge):
    first = [node(rank, rank, job="0x1") for rank in range(2)]
    second = [node(rank, 20 + 5 * rank, comm="0xb", job="0x2") for rank in range(2)]
    path, printed = merge(*saved(second[1], first[0], second[0], first[1]))
    processes = [Trace(path).processes[pid] for pid in range(1, 5)]
    assert [p["job"] for p in processes] == ["0x1", "0x1", "0x2", "0x2"]
    assert [p["clock_reference"] for p in processes] == [1, 1, 3, 3]
    assert [p["clock_offset_us"] for p in processes] == pytest.approx([0, 1e6, 0, 5e6], abs=0.01)
    assert "The 2 references share no collective" in printed


@pytest.mark.parametrize("fault", ["none", "lossy", "cut", "full", "empty"])
def test_report_and_diagnose_agree_with_the_inputs(saved, merge, tmp_path, fault):
    end = {"lossy": {"lost": 5, "ring_full": 5}, "full": {"reason": "max_size"}}.get(fault, {})
    (tmp_path / "all").mkdir()
    paths = saved(node(0), node(1, 4, began_us=500_000, **end), prefix="all/")
    if fault == "cut":
        paths[1].write_text(paths[1].read_text()[:-400])
    if fault == "empty":
        paths[1].write_text("")
    path = tmp_path / "merged.json"
    merged = commbpf("merge", tmp_path / "all", "-o", path)
    assert ("cut short" in merged.stdout) == (fault in ("cut", "empty"))
    assert ("lost: 5" in merged.stdout) == (fault == "lossy")
    assert diagnose(path)[0] == (0 if fault == "none" else 4)
    for command in ["diagnose"], ["report"], ["report", "--view", "comms"]:
        expected = commbpf(*command, tmp_path / "all")
        for each in path, merge(path, name="again.json")[0]:
            assert commbpf(*command, each).stdout == expected.stdout
    assert Trace(path).end["lost"] == end.get("lost", 0)


def test_a_hang_is_found_beside_another_nodes_loss(saved, merge):
    nodes = [node(rank, rank, nranks=3, lost=rank // 2) for rank in range(3)]
    for rank, events in enumerate(nodes):
        events[-2]["args"]["until_us"] = events[-1]["ts"] = 30e6
        if rank != 1:
            stuck = {"id": 40, "seq": 40, "rank": rank, "nranks": 3, "unfinished": True}
            events.insert(-2, coll(4.1e6, 25.9e6, **stuck))
    paths = saved(*nodes)
    status, result = diagnose(*paths)
    assert (status, [(f["kind"], f["ranks"]) for f in result["findings"]]) == (3, [("hang", [1])])
    assert diagnose(merge(*paths)[0]) == (status, result)
    assert diagnose(merge(*paths, "--from", "20s")[0])[1]["findings"][0]["kind"] == "hang"
    assert diagnose(merge(*paths, "--until", "3s")[0])[1]["findings"] == []


def outline(trace):
    """Each span with what it names, in terms that do not depend on the numbering."""

    def named(span):
        return trace.processes[span.pid]["pid"], span.name, span.start, span.end

    links = "parent", "call", "completed_by"
    return sorted(
        repr((named(span), trace.lanes[span.tid]))
        + repr([named(trace.by_id[v]) if k in links else v for k, v in span.args.items()][1:])
        for span in trace.spans
    )


def test_real_traces_keep_every_link_and_lane(save, merge):
    """They are given one epoch, so that no time changes."""
    texts = [re.sub(r'(?<="epoch_ns":")\d+', "1", sample.read_text()) for sample in SAMPLES]
    paths = [save(text, f"{i}.json") for i, text in enumerate(texts)]
    merged = Trace(merge(*paths)[0])
    assert outline(merged) == sorted(line for path in paths for line in outline(Trace(path)))
    assert report(merged.path) == report(*paths)


@pytest.mark.parametrize("selection", ["--from 0.87s", "--until 0.875s", "--comm a4ee"])
def test_a_selection_keeps_what_report_would(merge, selection):
    def rows(*arguments):
        return [(r["op"], r["calls"], r.get("time_us")) for r in report(*arguments)["ops"]]

    path, _ = merge(*SAMPLES, *selection.split())
    assert rows(path) == rows(*SAMPLES, *selection.split()) != rows(*SAMPLES)
    events = events_of(path, "X")
    assert any(event["cat"] == "step" for event in events)
    sources = {event["bind_id"] for event in events if event.get("flow_out")}
    assert {event["bind_id"] for event in events if event.get("flow_in")} <= sources


def test_logs_states_sites_and_unknown_keys_are_kept(saved, merge):
    log = {"ph": "i", "cat": "log", "name": "commbpf.end", "pid": 1, "ts": 5}
    extras = [
        log | {"args": {"lib": "nccl"}},
        instant("state", 1, 6, lib="nccl", subject="process", stalled_us=2),
        instant("site", 1, 7, site=1, symbol='say "é" \\'),
        instant("later", 1, 8, nested={"list": [1.5, None, True, {}]}),
        span("later", "span", 9, 1, id=100, more=[]),
    ]
    second = node(1, 2)
    path, _ = merge(*saved(node(0), second[:-1] + extras + second[-1:]))
    kept = [e for e in strict_json(path.read_text()) if e["pid"] == 2 and 0 < e.get("ts", 0) < 10]
    extras[-1]["args"]["id"] = kept[-1]["args"]["id"]
    assert [e | {"pid": 1, "tid": 0} for e in kept] == [e | {"tid": 0} for e in extras]


def kineto(rank, base_ns, wall_ns, pid=7):
    """One operator at that time on its host's clock, with an arrow to a kernel."""
    ts = (wall_ns - base_ns) // 1000
    operator = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": pid, "tid": pid, "ts": ts}
    kernel = operator | {"cat": "kernel", "name": "gemm", "pid": 0, "tid": 7}
    arrow = {"id": 1, "cat": "ac2g", "name": "ac2g", "ts": ts}
    events = [operator | {"dur": 5, "args": {"Input Dims": [[2, 2]]}}, kernel | {"dur": 9}]
    events += [operator | arrow | {"ph": "s"}, kernel | arrow | {"ph": "f", "bp": "e"}]
    events += [{"ph": "M", "name": "process_name", "pid": 5, "args": {"name": "an unused GPU"}}]
    about = {"baseTimeNanoseconds": base_ns} if base_ns else {}
    return json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": events} | about, indent=1)


@pytest.mark.parametrize("base_ns", [0, EPOCH_NS - 10**15])
def test_a_profile_follows_its_hosts_clock(saved, save, merge, base_ns):
    paths = saved(node(0), node(1, 3, 500))
    # Both are at the end of step 19, which is 2 s in.
    walls_ns = EPOCH_NS + 2 * 10**9, EPOCH_NS + 3 * 10**9 + 2_001_000_000
    first = save(kineto(0, base_ns, walls_ns[0]), "first.json")
    second = save(gzip.compress(kineto(1, base_ns, walls_ns[1]).encode()), "second.json.gz")
    at_once, printed = merge(*paths, "--with", second, "--with", first)
    assert "second.json.gz is beside rank 1, by its host's clock." in printed
    alone = merge(paths[1], "--with", second, name="alone.json")[0]
    in_turn = merge(alone, paths[0], "--with", first, name="in-turn.json")[0]
    for path in at_once, in_turn:
        spans = [event for event in events_of(path, "X") if event["cat"] != "coll"]
        assert sorted(event["pid"] for event in spans) == [2, 3, 5, 6]
        assert [event["ts"] for event in spans] == pytest.approx([2e6] * 4, abs=0.01)
        arrows = {event["id"]: event["pid"] + 1 for event in events_of(path, "s")}
        assert len(arrows) == 2 and arrows == {e["id"]: e["pid"] for e in events_of(path, "f")}
        assert report(path)["ops"] == report(merge(*paths, name="plain.json")[0])["ops"]


def test_a_profile_of_no_traced_process_says_so(saved, save, merge):
    early = save(kineto(9, 0, EPOCH_NS - 10**9), "torch.json")
    path, printed = merge(*saved(node(0)), "--with", early)
    assert "of no traced process, so it rests on wall clocks alone" in printed
    assert {event["ts"] for event in events_of(path, "X") if event["cat"] != "coll"} == {0}
    assert "does not overlap" in merge(*saved(node(0)), "--with", f"0={early}")[1]


def test_a_profiles_spans_move_to_further_lanes_only_where_they_cross(saved, save, merge):
    times = [(0, 10), (2, 3), (4, 9), (5, 20), (6, 2), (13, 1)]
    usual = {"ph": "X", "name": "op", "pid": "CPU", "tid": 0}
    events = [usual | {"ts": EPOCH_NS // 1000 + ts, "dur": dur} for ts, dur in times]
    path, _ = merge(*saved(node(0)), "--with", save(json.dumps(events)))
    names = {event["tid"]: event["args"].get("name") for event in events_of(path, "M")[::-1]}
    lanes = [names[event["tid"]] for event in events_of(path, "X") if event["name"] == "op"]
    assert lanes == ["thread 0" + more for more in ("", "", " #2", " #3", "", "")]


def clockless(events, first=10, last=30):
    """What a PyTorch without Kineto would have written of these steps."""
    spans = [e for e in events if e["ph"] == "X" and first <= e["args"]["seq"] < last]
    usual = {"name": "gloo:all_reduce", "ph": "X", "pid": "CPU functions", "tid": 1, "dur": 1}
    return json.dumps([usual | {"ts": round(e["ts"] - spans[0]["ts"])} for e in spans])


def test_a_profile_without_a_clock_is_placed_by_its_collectives(saved, save, merge):
    nodes = node(0), node(1, 3, 100)
    path, printed = merge(*saved(*nodes), "--with", save(clockless(nodes[1])))
    assert "beside rank 1, by their collectives" in printed
    ours = [e["ts"] for e in events_of(path, "X") if e["pid"] == 2 and e["args"]["seq"] >= 10]
    theirs = [e["ts"] for e in events_of(path, "X") if e["pid"] == 3]
    assert theirs == pytest.approx(ours[:20], abs=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (clockless(node(5)), "fit no one traced rank"),
        (clockless(node(0), last=12), "fit no one traced rank"),
        ('[{"ph": "X", "ts": 1, "pid": 1}]', "shares too few collectives"),
        (as_lines(node(0)), "is a commbpf trace"),
        ('{"ops": []}', "has no span"),
        ('[{"ph": "X", "ts": "soon"}]', "should be a time"),
        (clockless(node(0)) * 2, "several profiles"),
        ("", "is empty"),
    ],
    ids=range(8),
)
def test_a_profile_that_cannot_be_placed_leaves_the_output_alone(saved, save, content, cause):
    output = save("precious", "output.json")
    result = commbpf("merge", *saved(node(0), node(1)), "--with", save(content), "-o", output)
    assert (result.returncode, output.read_text()) == (1, "precious")
    assert cause in result.stderr and "trace.json" in result.stderr


def test_wrong_usage_and_failed_output(saved, save, tmp_path):
    (path,), profile = saved(node(0)), save("[]", "torch")
    for arguments in [], ["-o", path], ["--with", profile, "-o", profile]:
        assert commbpf("merge", path, *arguments).returncode == 2
    assert commbpf("merge", tmp_path, "-o", path).returncode == 2
    full = commbpf("merge", path, "-o", "/dev/full")
    assert (full.returncode, full.stdout) == (1, "") and "No space left" in full.stderr
    huge = save(as_lines([*node(0)[:-1], coll(id=2**53)]))
    assert "too far apart" in commbpf("merge", huge, "-o", "-").stderr


def test_the_benchmark_finds_what_it_planted():
    command = [ROOT / "scripts/bench", "--only", "diagnosis", "--ranks=20", "--collectives=20"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.stderr == "" and "commbpf diagnose" in result.stdout
