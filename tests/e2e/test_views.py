"""Each view of commbpf report, against values that are worked out another way."""

import collections
import csv
import io
import json
import math
import random

import gpu_account
import pytest
from harness import COLLECTIVES, ROOT, commbpf, report
from mpi_account import WORKLOADS, trace_from_the_start
from mpi_builds import DEBIAN_OPEN_MPI
from synthetic import as_trace, coll, instant, process, span, world

SAMPLES = [ROOT / f"tests/samples/trace-format-1{kind}.json" for kind in ("", "-mpi")]
VIEWS = ["summary", "comms", "sizes", "timers", "init", "links", "matrix", "armci"]


def view(name, *arguments):
    return report("--view", name, *arguments)


def pick(rows, *keys):
    return [tuple(row.get(key) for key in keys) for row in rows]


def read_csv(*arguments):
    result = commbpf("report", "--csv", *arguments)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout), strict=True))


def call(name, ts, dur, pid=1, **args):
    return span("api", name, ts, dur, pid, timing="host", **args)


def window(pid, start, end):
    return instant("window", pid, lib="mpi", from_us=start, until_us=end, reason="exit")


def test_a_share_counts_time_in_calls_and_not_start_up_or_requests_in_flight(save):
    request = span("p2p", "MPI_Irecv", 2000, 6000, op="recv", timing="host", post_us=100)
    events = [call("MPI_Init", 0, 2000), request, call("MPI_Wait", 7100, 900)]
    events += [call("MPI_Wait", 4000, 3000, pid=2), call("MPI_Wait", 0, 8000, 3, unfinished=True)]
    windows = [window(1, 0, 10000), window(2, 4000, 10000), window(3, 0, 10000)]
    path = save(as_trace(*world(3), process(4), window(4, 0, 10000), *windows, *events))

    summary = report(path)
    assert pick(summary["ranks"], "world_rank", "traced_us", "communicating_us", "share") == [
        (0, 10000, 1000, 0.1),
        (1, 6000, 3000, 0.5),
        (2, 10000, 8000, 0.8),
    ]
    assert summary["share"] == pytest.approx(
        {"lowest": 0.1, "lowest_rank": 0, "mean": 1.4 / 3, "highest": 0.8, "highest_rank": 2}
    )
    line = "lowest 10.0% (rank 0), mean 46.7%, highest 80.0% (rank 2)."
    assert line in commbpf("report", path).stdout
    clipped = report(path, "--from", "5ms", "--until", "9ms")["ranks"]
    assert pick(clipped, "traced_us", "communicating_us") == [
        (4000, 900),
        (4000, 2000),
        (4000, 3000),
    ]


def covered(intervals):
    total = reach = 0
    for start, end in sorted(intervals):
        total += max(end - max(start, reach), 0)
        reach = max(reach, end)
    return total


@pytest.mark.parametrize(("start", "longest"), [(0, 30), (0, 5000), (3.6e9, 300)])
def test_collectives_that_overlap_count_once_in_any_order(save, start, longest):
    chance = random.Random(longest)
    times = [(start + chance.randrange(10**6), chance.randrange(1, longest)) for _ in range(5000)]
    events = [coll(ts, dur) for ts, dur in times]
    [rank] = report(save(as_trace(*events)))["ranks"]
    assert rank["communicating_us"] == pytest.approx(
        covered((ts, ts + dur) for ts, dur in times), abs=0.005 * 10**6
    )
    assert report(save(as_trace(*sorted(events, key=lambda e: e["ts"]))))["ranks"] == [rank]


def test_launches_give_no_share_or_make_it_a_lower_bound(save):
    launch = coll(ts=2000, dur=0, timing="launch")
    assert report(save(as_trace(launch)))["ranks"] == []
    assert pick(report(save(as_trace(launch, coll())))["ranks"], "share", "lower_bound") == [
        (0.5, True)
    ]


def test_call_sites_are_merged_over_ranks_and_sorted_by_time(save):
    def site(pid, number, **args):
        return instant("site", pid, site=number, object="/bin/app", **args)

    solve = {"symbol": "solve", "file": "/src/solve.c", "line": 12}
    sites = [site(1, 1, offset=16, **solve), site(2, 7, offset=32, **solve), site(1, 2, offset=99)]
    events = [call("MPI_Wait", 0, 10, site=1), call("MPI_Wait", 0, 30, pid=2, site=7)]
    events += [span("api", "ncclAllReduce", lib="nccl", site=2), coll(dur=500, call=1, site=2)]
    events += [call("MPI_Wait", 0, 999, site=1, parent=5)]
    path = save(as_trace(*events, *sites))
    assert pick(
        report(path)["sites"], "function", "symbol", "line", "offset", "calls", "time_us"
    ) == [
        ("ncclAllReduce", None, None, 99, 1, 500),
        ("MPI_Wait", "solve", 12, None, 2, 40),
    ]
    text = commbpf("report", path).stdout
    assert "app+0x63" in text and "solve.c:12" in text


@pytest.fixture(scope="module")
def mpi_ring(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ring")
    return DEBIAN_OPEN_MPI.compile(directory / "ring", "-g", WORKLOADS / "mpi_ring.c")


def line_of(text):
    lines = (WORKLOADS / "mpi_ring.c").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def test_views_of_an_mpi_program_follow_from_its_source(lab, mpi_ring):
    trace = trace_from_the_start(lab, *DEBIAN_OPEN_MPI.launcher(3), mpi_ring).trace()
    keys = "members", "collectives", "sends", "receives", "bytes"
    assert sorted(pick(view("comms", trace.path)["comms"], *keys)) == [
        ("0,2", 2, 0, 0, 0),
        ("0-2", 9, 3, 3, 3 * 8 * (5 + 3 + 2 * 4 * 2 + 7)),
        ("1", 1, 0, 0, 0),
    ]
    assert pick(view("sizes", trace.path)["sizes"], "op", "size_class", "calls", "bytes") == [
        ("allgather", 4, 3, 72),
        ("allreduce", 5, 3, 120),
        ("barrier", None, 3, 0),
        ("broadcast", 7, 3, 384),
        ("recv", 5, 3, 168),
        ("send", 5, 3, 168),
    ]
    matrix = view("matrix", trace.path)
    assert pick(matrix["matrix"], "from_rank", "to_rank", "bytes") == [
        (rank, (rank + 1) % 3, 56) for rank in range(3)
    ]
    assert "nothing shows their traffic by peer: 12." in matrix["notes"][-1]

    functions = ["Allreduce", "Allgather", "Bcast", "Irecv", "Send", "Wait"]
    sites = report(trace.path)["sites"]
    assert sorted(pick(sites, "function", "symbol", "line", "calls")) == sorted(
        (f"MPI_{name}", "main", line_of(f"MPI_{name}("), 3)
        for name in [*functions, "Comm_split", "Barrier"]
    )


def test_timers_follow_from_the_spans():
    times, untimed = collections.defaultdict(list), collections.Counter()
    for event in (e for path in SAMPLES for e in json.loads(path.read_text()) if e["ph"] == "X"):
        args, key = event["args"], (event["cat"], event["name"])
        if "post_us" in args:
            times[key].append(args["post_us"])
            key = ("request", event["name"])
        if args.get("unfinished") or args.get("partial") or not event["dur"]:
            untimed[key] += 1
        else:
            times[key].append(event["dur"])

    rows = view("timers", *SAMPLES)["timers"]
    assert sorted(pick(rows, "kind", "name")) == sorted(times.keys() | untimed.keys())
    assert {"SendGpuWait", "RecvWait", "Send", "Idle", "MPI_Wait"} <= {row["name"] for row in rows}
    for row in rows:
        key = row["kind"], row["name"]
        each = sorted(times[key])
        assert (row["count"], row["untimed"]) == (len(each), untimed[key])
        if not each:
            assert "time_us" not in row and "max_us" not in row
            continue
        exact = sum(each), sum(each) / len(each), each[-1]
        assert (row["time_us"], row["mean_us"], row["max_us"]) == pytest.approx(exact, abs=0.001)
        for percent in (50, 99):
            nearest = each[math.ceil(len(each) * percent / 100) - 1]
            assert row[f"p{percent}_us"] == pytest.approx(nearest, rel=1 / 128)


def links_on_the_gpu(directory, pids):
    links = collections.Counter()
    for rank, pid in enumerate(pids):
        for item in (
            item for kernel in gpu_account.kernels_of(directory, pid) for item in kernel.work
        ):
            for channel in item["channels"]:
                for link in filter(lambda link: link["proxy"] and link["steps"], channel["links"]):
                    way = "send" if link["send"] else "recv"
                    links[rank, way, link["peer"], channel["channel"]] += link["wire_bytes"]
    return links


@pytest.mark.parametrize(
    ("detail", "environment"),
    [
        ("step", {}),
        ("proxy", {}),
        pytest.param("proxy", {"NCCL_ALGO": "allreduce:tree"}, marks=pytest.mark.matrix),
        pytest.param("proxy", {"NCCL_PROTO": "LL"}, marks=pytest.mark.matrix),
    ],
)
def test_links_and_the_matrix_have_what_crossed_the_gpu(lab, newest_nccl, detail, environment):
    arguments = (
        f"--ranks 3 --op {COLLECTIVES},sendrecv --size 3M --iters 2 --oracle {lab.directory}"
    )
    job = lab.job(newest_nccl, arguments, **environment)
    tracer = lab.attach(job, "--detail", detail)
    job.run().finish()
    path, expected = tracer.trace().path, links_on_the_gpu(lab.directory, job.rank_pids)

    rows = view("links", path)["links"]
    keys = pick(rows, "process_rank", "direction", "peer_rank", "channel")
    measured = {key: row["bytes"] for key, row in zip(keys, rows, strict=True)}
    assert measured == pytest.approx(dict(expected), rel=0 if detail == "step" else 0.02)
    assert any(row["estimated"] for row in rows) == (detail == "proxy")
    assert all(("gpu_wait_us" in row) == (detail == "step") for row in rows)

    sent = collections.Counter()
    for (rank, way, peer, _), size in expected.items():
        sent[rank, peer] += size * (way == "send")
    matrix = {(r["from_rank"], r["to_rank"]): r["bytes"] for r in view("matrix", path)["matrix"]}
    if "NCCL_PROTO" not in environment:
        assert matrix == pytest.approx(dict(+sent), rel=0.02)


def test_a_links_waits_are_its_steps(save):
    def step(name, dur, parent):
        return span("step", name, 0, dur, lib="nccl", parent=parent)

    def op(name, number, dur):
        return span("proxy", name, 0, dur, id=number, parent=1, peer=1, channel=3, bytes=4000)

    events = [step("SendGpuWait", 70, 2), step("SendWait", 5, 2), step("SendWait", 6, 2)]
    events += [step("RecvWait", 80, 3), step("RecvFlushWait", 1, 3), step("RecvGpuWait", 2, 3)]
    path = save(as_trace(*world(2), coll(), op("Send", 2, 100), op("Recv", 3, 200), *events))
    keys = "direction", "peer_rank", "channel", "rate", "steps", "gpu_wait_us", "network_wait_us"
    assert pick(view("links", path)["links"], *keys) == [
        ("send", 1, 3, 0.04, 2, 70, 11),
        ("recv", 1, 3, 0.02, 1, 3, 80),
    ]


def test_the_matrix_has_world_ranks_and_counts_each_transfer_once(save):
    def transfer(op, pid, peer, size, cat="p2p", **args):
        args = {"comm": "0xb", "op": op, "peer": peer, "bytes": size, "timing": "host"} | args
        return span(cat, op, 0, 1, pid, **args)

    seats = [instant("comm", pid, lib="mpi", comm="0xb", rank=2 - pid, nranks=3) for pid in (1, 2)]
    events = [transfer("send", 1, 0, 10), transfer("recv", 2, 1, 10), transfer("recv", 1, 2, 200)]
    events += [transfer("get", 1, 0, 3000, "rma"), transfer("send", 1, 0, 7, failed=True)]
    events += [transfer("put", 1, 5, 40, "rma", lib="armci", comm=None)]
    events += [transfer("put", 1, 5, 40, "rma", comm=None)]
    result = view("matrix", save(as_trace(process(1, 8), process(2, 16), *seats, *events)))
    assert pick(result["matrix"], "lib", "from", "to", "bytes") == [
        ("armci", "8", "5", 40),
        ("mpi", "8", "16", 10),
        ("mpi", "16", "8", 3000),
        ("mpi", "2 of 0x000000000000000b", "8", 200),
    ]
    assert result["notes"] == ["Transfers that are left out, as their peer is not known: 1."]


def start_up(rank, connect, **root):
    def phase(name, ts, dur, number, parent):
        return span("init", name, ts, dur, rank + 1, id=number, parent=parent, **root)

    call = span("init", "MPI_Init", 0, 20 + connect, rank + 1, id=1, overhead_us=rank, **root)
    inner = [phase("open", 10, 1, 4, 3), phase("open", 12, 2, 5, 3), phase("wait", 15, rank, 6, 3)]
    return [phase("connect", 10, connect, 3, 1), phase("load", 0, 9, 2, 1), *inner, call]


def test_start_up_phases_have_their_spread_subtotals_and_overhead(save):
    events = [*start_up(0, 100), *start_up(1, 400), *start_up(2, 10)]
    result = view("init", save(as_trace(*world(4), *events, *start_up(3, 5000, unfinished=True))))
    keys = "kind", "phase", "depth", "mean_us", "min_us", "max_us", "slowest_rank"
    assert pick(result["phases"], *keys) == [
        ("total", "MPI_Init", 0, 190, 30, 420, 1),
        ("phase", "load", 1, 9, 9, 9, 0),
        ("phase", "connect", 1, 170, 10, 400, 1),
        ("phase", "open", 2, 3, 3, 3, 0),
        ("phase", "wait", 2, 1, 0, 2, 2),
        ("subtotal", "connect", 2, 4, 3, 5, 2),
        ("subtotal", "MPI_Init", 1, 179, 19, 409, 1),
        ("overhead", "MPI_Init", 1, 1, 0, 2, 2),
    ]
    assert "Rank 3 had not left MPI_Init after 5.02 ms, and was in connect." in result["notes"]


def test_start_up_outside_the_selection_is_not_called_unseen(save):
    result = view("init", save(as_trace(*world(1), *start_up(0, 100))), "--from", "1s")
    assert result["notes"] == ["Start-up was seen, but none in the selection."]


def test_phases_that_are_their_own_parents_end(save):
    loops = [span("init", "a", 0, 1, id=1), *[span("init", "b", 0, 1, id=1, parent=1)] * 2000]
    assert view("init", save(as_trace(*loops)))["phases"][0]["phase"] == "a"


def test_armcis_tables_have_no_limit_on_calls(save):
    def armci(name, op, size, dur, **args):
        return span("rma", name, 0, dur, lib="armci", op=op, bytes=size, timing="host", **args)

    events = [armci("ARMCI_GetS", "get", 64, 2, peer=1, shape="8x4x2")] * 1500
    events += [
        armci("ARMCI_NbPut", "put", 5 << 20, 7, peer=1),
        call("ARMCI_Wait", 0, 9, lib="armci"),
    ]
    result = view("armci", save(as_trace(process(1, 0), *events)))
    keys = "table", "size_class", "gets", "puts", "get_us", "put_us"
    assert pick(result["transfers"], *keys) == [
        ("all", 6, 1500, 0, 3000, None),
        ("all", 21, 0, 1, None, 7),
        ("noncontiguous", 6, 1500, 0, 3000, None),
        ("nonblocking contiguous", 21, 0, 1, None, 7),
    ]
    assert pick(result["calls"], "call", "calls", "time_us") == [("ARMCI_Wait", 1, 9)]
    assert pick(result["shapes"], "form", "peer", "shape") == [("strided", 1, "8x4x2")] * 1500


def as_csv_has_it(value):
    return str(value).lower() if isinstance(value, bool) else value


@pytest.mark.parametrize("name", VIEWS)
def test_csv_has_what_json_has_and_order_does_not_matter(save, name):
    extra = [
        process(1, 0),
        *start_up(0, 5),
        call("MPI_Wait", 0, 1, site=1),
        instant("site", 1, site=1),
    ]
    extra += [span("rma", "ARMCI_PutS", lib="armci", op="put", bytes=8, shape="8", timing="host")]
    extra += [call("ARMCI_Wait", 0, 9, lib="armci")]
    paths = [*SAMPLES, save(as_trace(*extra))]
    result = view(name, *paths)
    tables = [key for key, rows in result.items() if isinstance(rows, list)]
    for table in set(tables) - {"notes", "alignment", "findings"}:
        lines = read_csv("--view", name, "--table", table, *paths)
        assert lines
        for line, row in zip(lines, result[table], strict=True):
            for key in line.keys() & row.keys():
                assert type(as_csv_has_it(row[key]))(line[key]) == as_csv_has_it(row[key])
            assert all(key in row or text in ("", "0") for key, text in line.items())

    def shuffled(path):
        events = json.loads(path.read_text())
        return save(json.dumps(random.Random(3).sample(events, len(events))), f"mixed-{path.name}")

    assert view(name, *map(shuffled, paths)) == result
    assert commbpf("report", "--view", name, *paths).stdout.endswith("Events lost: 0.\n")


@pytest.mark.parametrize("name", ["comms", "sizes", "timers", "links", "matrix"])
def test_every_view_keeps_to_the_selection(name):
    assert view(name, *SAMPLES, "--comm", "a4ee")[name] == [
        row
        for row in view(name, SAMPLES[0])[name]
        if row.get("kind") not in ("proxy", "step", "ctrl")
    ]
    late = view(name, *SAMPLES, "--from", "1h")[name]
    assert all(row.get("bytes") == 0 for row in late)


def test_names_stay_text_in_csv_and_on_a_terminal(save):
    names = ['=HYPERLINK("x","y")', " +1,2", "@a\x1b[2J\nb", "größe"]
    comms = [
        instant("comm", 1, lib="mpi", comm=hex(number), rank=0, nranks=1) for number in range(4)
    ]
    for comm, name in zip(comms, names, strict=True):
        comm["args"]["name"] = name
    path = save(as_trace(*comms))
    shown = [line["name"] for line in read_csv("--view", "comms", path)]
    assert shown == ["'" + names[0], "' +1,2", "'@a?[2J?b", "größe"]
    table = commbpf("report", "--view", "comms", path).stdout.splitlines()[:5]
    assert len({len(line) for line in table}) == 1 and "\x1b" not in "".join(table)


def test_csv_of_a_lossy_trace_says_so_on_stderr(save):
    assert "Events lost: 4" in commbpf("report", "--csv", save(as_trace(coll(), lost=4))).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--view heat", 2, "not 'heat'"),
        ("--json --csv", 2, "only one of"),
        ("--table ranks", 2, "goes with --csv"),
        ("--html page.html --view links", 2, "takes no --view"),
        ("--csv --table links", 1, "only ops, ranks, sites"),
        ("--html /dev/full", 1, "No space left"),
    ],
)
def test_wrong_requests(arguments, status, cause):
    result = commbpf("report", SAMPLES[0], *arguments.split())
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr


def test_a_page_never_replaces_its_trace(save):
    trace = save(as_trace(coll()))
    result = commbpf("report", trace, "--html", trace)
    assert result.returncode == 2 and trace.read_text() == as_trace(coll())


def test_a_view_and_an_export_say_that_the_trace_reached_its_size_limit(save):
    trace = save(as_trace(coll()).replace('"signal"', '"max_size"'))
    assert view("sizes", trace)["truncated"]
    assert "--max-size" in commbpf("export", trace, "--to", "ndjson", "-o", "-").stderr


def test_a_trace_that_is_given_twice_is_pointed_out(save):
    trace = save(as_trace(*world(1), coll(rank=0, nranks=1)))
    assert "more than one trace" not in commbpf("report", trace).stdout
    assert "more than one trace" in commbpf("report", trace, trace).stdout
    assert "more than one trace" in commbpf("report", trace, trace, "--csv").stderr
