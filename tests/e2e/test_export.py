"""commbpf export, against the original tools, the libraries' own accounts and arithmetic."""

import collections
import dataclasses
import gzip
import json
import os
import random
import re
import resource
import shutil
import socket
import time

import duckdb
import pytest
from account import Account, lead_ns
from harness import NOBODY, ROOT, UNDER_SUDO, commbpf, every_op, nanoseconds, strict_json
from mpi_builds import DEBIAN_OPEN_MPI
from test_accuracy import for_a_full_account, has_plugins
from test_armci import account, build_on_armci_mpi, run

SAMPLE = ROOT / "tests/samples/trace-format-1.json"
ORIGINALS = ROOT / "tests/samples/originals"
INPUTS = {
    "nccl-plugin": SAMPLE,
    "inspector": SAMPLE,
    "ndjson": SAMPLE,
    "armci-profile": ORIGINALS / "armci.json",
}
EPOCH_US = 1_700_000_000_000_000


def instant(kind, process=0, ts=0, **args):
    return {"ph": "i", "name": f"commbpf.{kind}", "pid": process, "ts": ts, "args": args}


def span(cat, name, ts=0, dur=10, process=1, **args):
    event = {"ph": "X", "cat": cat, "name": name, "pid": process, "ts": ts, "dur": dur}
    return event | {"args": {"id": 1, "lib": "nccl"} | args}


def coll(ts=0, dur=10, process=1, **args):
    usual = {"op": "allreduce", "comm": "0xa", "nranks": 2, "bytes": 1024, "timing": "network"}
    return span("coll", "ncclAllReduce", ts, dur, process, **usual | args)


def armci(name, ts=0, dur=10, **args):
    return span("rma", f"ARMCI_{name}", ts, dur, lib="armci", **{"timing": "host"} | args)


def save(path, *events, epoch_us=EPOCH_US, lost=0):
    """The start comes late, as it may."""
    start = instant("start", format=1, detail="step", epoch_ns=str(epoch_us * 1000))
    path.write_text(json.dumps([*events, start, instant("end", ts=1e7, lost=lost)]))
    return path


def contents(path):
    if path.is_dir():
        return {file.name: file.read_text() for file in sorted(path.iterdir())}
    return path.read_text()


@pytest.fixture
def export(tmp_path):
    def run_export(to, *arguments, says="", **options):
        out = tmp_path / "out"
        shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        result = commbpf("export", *arguments, "--to", to, "-o", out, **options)
        assert result.returncode == 0 and re.search(says, result.stderr, re.S), result.stderr
        return contents(out)

    return run_export


def rows_of(text):
    return [strict_json(line) for line in text.splitlines()]


@dataclasses.dataclass
class Event:
    name: str
    cat: str
    args: dict
    start: int
    end: int = 0
    children: list = dataclasses.field(default_factory=list)


def plugin_tree(text):
    """Reads the hierarchy from the order of the lines, and checks that they pair up."""
    *lines, last = strict_json(text)
    assert last == {}
    stack = [(None, Event("", "", {}, 0))]
    for line in lines:
        identity, ns = [line[key] for key in ("name", "cat", "id")], nanoseconds(line["ts"])
        if line["ph"] == "b":
            event = Event(line["name"], line["cat"], line.get("args", {}), ns)
            stack[-1][1].children.append(event)
            stack.append((identity, event))
        else:
            opened, event = stack.pop()
            event.end = ns
            assert opened == identity and event.start <= ns
    [(_, root)] = stack
    return root.children


def test_nccl_plugin_has_the_text_of_the_original(export):
    def steady(text):
        return re.sub(r'"ts": \d+\.\d{6}\b|"transSize": \d+', "", text).split("\n")

    [original] = ORIGINALS.glob("nccl-profile-*")
    files = export("nccl-plugin", ORIGINALS / "nccl.json")
    assert list(files) == [original.name]
    assert steady(files[original.name]) == steady(original.read_text())


def check_plugin_op(ours, theirs, origin_ns):
    keys = {"Channel": "channel", "Peer": "peer", "Steps": "steps", "ChunkSize": "chunk_size"}
    for key, field in (keys | {"transSize": "bytes"}).items():
        assert ours.args[key] == theirs.fields[field]
    phases = [phase for phase in ours.children if "Buffer" not in phase.name]
    assert len(ours.children) - len(phases) == theirs.fields["steps"]
    for phase, told in zip(phases, theirs.children, strict=True):
        assert (phase.name, phase.args) == (told.name, {"Step": told.fields["step"]})
        lead_ns(origin_ns + phase.start, told.times["start"])

    last = {phase.name: phase.times["start"] for phase in theirs.children}
    states = {"POSTED": "RecvWait", "RECEIVED": "RecvFlushWait", "TRANSMITTED": "RecvGpuWait"}
    if theirs.name == "Send":
        states = {"POSTED": "SendGpuWait", "TRANSMITTED": "SendWait"}
    for state, phase in states.items() if phases else ():
        assert ours.args[state]["step"] == ours.args["DONE"]["step"] == theirs.fields["steps"]
        lead_ns(origin_ns + nanoseconds(ours.args[state]["ts"]), last[phase])


def check_plugin_task(ours, theirs, origin_ns):
    fields = theirs.fields
    in_bytes = fields["op"] in ("allgather", "broadcast")
    expected = {"CommHash": int(fields["comm"], 16), "Rank": fields["rank"]}
    expected |= {
        "Count": fields["bytes" if in_bytes else "count"],
        "Datatype": 0 if in_bytes else 7,
    }
    if "peer" in fields:
        expected["Peer"] = fields["peer"]
    else:
        expected["SeqNum"] = fields.get("op_seq", ours.args["SeqNum"])
        expected |= {"Algorithm": fields["algo"].title(), "nMaxChannels": fields["channels"]}
        expected["Protocol"] = fields["proto"].replace("SIMPLE", "Simple")
    assert (ours.name, ours.args) == (theirs.name, expected)
    lead_ns(origin_ns + ours.start, theirs.times["launch"])
    ops = sorted(ours.children, key=lambda op: (op.args["Channel"], op.name, op.args["Peer"]))
    for op, told in zip(ops, theirs.children, strict=True):
        check_plugin_op(op, told, origin_ns)


def check_inspector_record(record, task, p2p_number):
    fields, kind = task.fields, "p2p" if "peer" in task.fields else "coll"
    n, perf = fields["nranks"], record[f"{kind}_perf"]
    header = {"id": hex(int(fields["comm"], 16)), "comm_name": "unknown", "rank": fields["rank"]}
    assert record["header"] == header | {"n_ranks": n, "nnodes": 1}

    starts, ends = ([op.times[role] for op in task.children] for role in ("start", "end"))
    least = max(line["after_ns"] for line in ends) - min(line["ns"] for line in starts)
    most = max(line["ns"] for line in ends) - min(line["after_ns"] for line in starts)
    time_us = perf[f"{kind}_exec_time_us"]
    assert least // 1000 <= time_us <= most // 1000

    shares = fields["op"] in ("allgather", "reducescatter")
    algbw = fields["bytes"] * (n if shares else 1) / time_us / 1000
    factor = (n - 1) / n if shares else 2 * (n - 1) / n if fields["op"] == "allreduce" else 1
    expected = {
        "": task.name.removeprefix("nccl"),
        "_sn": p2p_number if kind == "p2p" else fields.get("op_seq"),
        "_peer": fields.get("peer"),
        "_msg_size_bytes": fields["bytes"],
        "_exec_time_us": time_us,
        "_timing_source": "proxy_cpu",
        "_algobw_gbs": pytest.approx(algbw, abs=1e-6),
        "_busbw_gbs": pytest.approx(algbw * factor, abs=1e-6),
    }
    assert list(perf.items()) == [(kind + k, v) for k, v in expected.items() if v is not None]


@pytest.mark.every_build(matrix=True)
def test_nccl_formats_agree_with_nccls_own_account(lab, nccl, export):
    arguments = f"--ranks 3 --iters 1 --size 600K --op {every_op(nccl)} --oracle {lab.directory}"
    job = lab.job(nccl, arguments, **for_a_full_account(nccl))
    tracer = lab.attach(job, "--detail", "step")
    before_us = time.time_ns() // 1000
    job.run().finish()
    trace, host = tracer.trace(), socket.gethostname()
    plugin, inspector = export("nccl-plugin", trace.path), export("inspector", trace.path)
    assert set(plugin) == {f"nccl-profile-{host}-{pid}.txt" for pid in job.rank_pids}
    assert set(inspector) == {f"{host}-pid{pid}.log" for pid in job.rank_pids}

    for rank, pid in enumerate(job.rank_pids):
        events = plugin_tree(plugin[f"nccl-profile-{host}-{pid}.txt"])
        groups = [event for event in events if event.cat == "GROUP"]
        assert [group.args["groupId"] for group in groups] == list(range(len(groups)))
        activities = trace.of("ctrl", rank=rank)
        assert [event.name for event in events[len(groups) :]] == [s.name for s in activities]
        if not has_plugins(nccl):
            assert len(groups) == len(trace.of("group", rank=rank)) > 0
            continue

        records, p2p_number = iter(rows_of(inspector[f"{host}-pid{pid}.log"])), 0
        told = Account(lab.directory, job, nccl).groups(rank, "step")
        for group, theirs in zip(groups, told, strict=True):
            for ours, task in zip(group.children, theirs.children, strict=True):
                check_plugin_task(ours, task, trace.origin_ns)
                p2p_number += "peer" in task.fields
                if task.children:
                    check_inspector_record(record := next(records), task, p2p_number)
                    metadata = record["metadata"]
                    assert (metadata["hostname"], metadata["pid"]) == (host, pid)
                    assert before_us <= metadata["dump_timestamp_us"] <= time.time_ns() // 1000
        assert not list(records)


def test_nccl_plugin_marks_what_was_not_observed(tmp_path, export):
    trace = save(
        tmp_path / "trace.json",
        span("proxy", "Send", 20, 5, id=4, parent=2, channel=0, peer=1, steps=3),
        span("proxy", "Recv", 21, 9, id=5, parent=2, channel=0, unfinished=True),
        span("step", "SendWait", id=6, parent=99, step=0),
        coll(20, id=2, parent=1, queued_us=15, algo="NVLSTree"),
        coll(40, id=3, parent=98, algo="PAT"),
        span("group", "Group", 20, comm="0xa"),
        span("ctrl", "Append", id=7, appended=4),
    )
    files = export("nccl-plugin", trace, says="still open.*: 1\n.*step phases left out.*: 1\n")
    group, orphan, append = plugin_tree(files["nccl-profile-unknown-unknown.txt"])
    [task] = group.children
    assert (group.start, task.start, task.end, append.args) == (5000, 5000, 30000, {"appended": 4})
    assert (task.args["SeqNum"], orphan.args["SeqNum"]) == (0, 1)
    assert (task.args["Algorithm"], orphan.args["Algorithm"]) == ("NvlsTree", "PAT")
    assert (task.args["Protocol"], task.args["Count"]) == ("unknown", -1)
    send, recv = task.children
    assert (send.args["DONE"], send.args["transSize"]) == ({"step": 3, "ts": 25}, -1)
    assert send.args["POSTED"] == recv.args["DONE"] == {"step": -1, "ts": -1}


def test_inspector_has_only_whole_executions_and_known_hosts(tmp_path, export):
    def node(rank):
        members = [instant("comm", 1, lib="nccl", comm="0xa", rank=rank, nranks=2, name="dp")]
        spoilt = [coll(**{flag: True}) for flag in ("unfinished", "partial", "failed")]
        tasks = [coll(5, 61974, bytes=17179869184, nranks=8), coll(dur=0, timing="launch"), *spoilt]
        process = instant("process", 1, host=f"n{rank}", pid=7)
        return save(tmp_path / f"{rank}.json", *tasks, coll(lib="mpi"), *members, process)

    [alone] = rows_of(export("inspector", node(0), says="left out.*: 4\n")["n0-pid7.log"])
    [record] = rows_of(export("inspector", node(0), node(1))["n1-pid7.log"])
    assert "nnodes" not in alone["header"] and "coll_sn" not in record["coll_perf"]
    assert (record["header"]["nnodes"], record["header"]["comm_name"]) == (2, "dp")
    assert record["metadata"]["dump_timestamp_us"] == EPOCH_US + 5 + 61974
    bandwidths = [record["coll_perf"][f"coll_{kind}bw_gbs"] for kind in ("algo", "bus")]
    assert bandwidths == pytest.approx([277.21, 485.12], abs=0.005)


def test_armci_profile_has_the_text_of_the_original(export):
    def steady(text):
        return re.sub(r"[1-9]\.\d\de-\d\d", "TIME", text).split("\n")

    files = export("armci-profile", ORIGINALS / "armci.json")
    assert list(files) == ["armci_profile.0"]
    assert steady(files["armci_profile.0"]) == steady((ORIGINALS / "armci_profile.0").read_text())


def test_armci_profile_agrees_with_the_programs_own_account(lab, export):
    trace, _ = run(lab, build_on_armci_mpi(DEBIAN_OPEN_MPI, lab.directory).command("every"))
    files = export("armci-profile", trace.path)
    assert list(files) == ["armci_profile.0", "armci_profile.1"]
    tables = ["(Nb)?{}[SV]?", "{}", "{}[SV]", "Nb{}", "Nb{}[SV]"]
    for rank, text in enumerate(files.values()):
        calls = account(lab, rank)
        lines = re.findall(r"^(\d+)\t (\d+)\t (\d+)\t (\S+)   (\S+)   (\S+)  \(", text, re.M)
        assert len(lines) == len(tables) * 22
        for number, line in enumerate(lines):
            table, size_class = divmod(number, 22)
            for column, op in enumerate(("Get", "Put", "Acc")):
                times = [
                    (call.after_ns - call.before_ns) / 1e9
                    for call in calls
                    if re.fullmatch("ARMCI_" + tables[table].format(op), call.name)
                    and min(call.values["bytes"].bit_length() - 1, 21) == size_class
                ]
                seconds = float(line[3 + column])
                assert (int(line[column]), seconds > 0) == (len(times), bool(times))
                assert seconds <= sum(times) * 1.005


def test_armci_profile_lists_every_call_in_order_and_marks_the_unknown(tmp_path, export):
    calls = [armci("GetS", i, 2, bytes=64, peer=i, shape="8x4x2") for i in range(2500)]
    odd = [
        armci("PutS", bytes=8, shape="1)\n2", unfinished=True),
        armci("PutV", bytes=4096, peer=3, shape="2x8,..."),
        armci("AccS"),
    ]
    process = instant("process", 1, host="n", pid=7)
    trace = save(tmp_path / "trace.json", *reversed(calls), *odd, process)
    text = export("armci-profile", trace, says="size.*: 1\n.*time.*: 1\n")["armci_profile.n-pid7"]
    listed = "".join(f"{i}\t2\t {i}\t 2.00e-06  (8x4x2)\n" for i in range(2500))
    assert f"\n{listed}**** STRIDE_COUNT = 2500 ; TOTAL TIME = 5.00e-03\n" in text
    assert text.count("2500\t 0\t 0\t 5.00e-03   0.00e+00   0.00e+00  (64-127)\n") == 2
    assert "\n0\t-1\t -1\t -1.00e+00  (-1)\n**** STRIDE_COUNT = 1 ; TOTAL TIME = 0.00e+00" in text
    assert "\n0\t-1\t 3\t 1.00e-05   [  2         8\t]\n\t\t\t\t    [  -1        -1\t]\n" in text
    window = export("armci-profile", trace, "--from", "1ms", "--until", "2ms")
    assert "STRIDE_COUNT = 1000 ;" in window["armci_profile.n-pid7"]


def test_ndjson_has_every_span_with_all_of_its_values(export):
    events = json.loads(SAMPLE.read_text())
    processes = {e["pid"]: e["args"] for e in events if e["name"] == "commbpf.process"}
    expected = [
        {"cat": e["cat"], "name": e["name"], "trace": 0, "ts_us": e["ts"], **e["args"]}
        | {key: processes[e["pid"]][key] for key in ("host", "pid", "world_rank")}
        | {"epoch_us": (int(events[0]["args"]["epoch_ns"]) + nanoseconds(e["ts"])) // 1000}
        | ({"dur_us": e["dur"]} if e["dur"] else {})
        for e in events
        if e["ph"] == "X"
    ]
    assert rows_of(export("ndjson", SAMPLE)) == expected


def test_ndjson_has_log_lines_as_text_and_goes_to_a_pipe_or_a_gzip(tmp_path):
    args = {"lib": "nccl", "level": "WARN", "subsystem": "NET", "source": "a.cc:1"}
    args["from_memory"] = True
    log = {"ph": "i", "cat": "log", "name": 'a "%s"\\\nb', "pid": 1, "ts": 2.5, "args": args}
    trace = save(tmp_path / "trace.json", log, instant("process", 1, host="n", pid=7))
    piped = commbpf("export", "-", "--to", "ndjson", "-o", "-", input=trace.read_text())
    origin = {"trace": 0, "host": "n", "pid": 7, "epoch_us": EPOCH_US + 2, "ts_us": 2.5}
    assert rows_of(piped.stdout) == [{"cat": "log", "name": 'a "%s"\\?b'} | origin | args]
    commbpf("export", trace, "--to", "ndjson", "-o", tmp_path / "rows.gz", check=True)
    assert gzip.decompress((tmp_path / "rows.gz").read_bytes()).decode() == piped.stdout


def test_the_duckdb_queries_in_the_docs(tmp_path, monkeypatch):
    """Rank 1's trace starts 300 us later, and rank 0 is 400 us late for one collective of five."""
    for rank in range(2):
        events = [coll(9000, 5000, id=50, unfinished=True, site=1)]
        for seq in range(5):
            start, size = 1000 * seq + 400 * ((rank, seq) == (0, 4)), 1024 if seq < 3 else 4096
            events += [
                span("proxy", "Send", id=10 + seq, parent=seq, bytes=size * (rank + 1)),
                span("proxy", "Recv", id=20 + seq, parent=seq, bytes=1),
                coll(start, 10 * (seq + 1), id=seq, seq=seq, bytes=size, site=1 + (seq == 0)),
            ]
        events += [
            instant("site", 1, site=1, symbol="step", file="train.c", line=12),
            instant("site", 1, site=2, symbol=f"setup{rank}"),
            instant("process", 1, host=f"n{rank}", pid=7, world_rank=rank),
        ]
        save(tmp_path / f"{rank}.json", *events, epoch_us=EPOCH_US + 300 * rank)
    monkeypatch.chdir(tmp_path)
    commbpf("export", ".", "--to", "ndjson", "-o", "rows.ndjson", check=True)

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.S)
    _, sizes, late, sent, sites = (database.execute(query).fetchall() for query in queries)
    assert sizes == [("nccl", "allreduce", 1024, 6, 20, 30), ("nccl", "allreduce", 4096, 4, 45, 50)]
    assert late == [(1, 4, 300), (0, 1, 100)]
    assert sent == [(rank, "allreduce", (3 * 1024 + 2 * 4096) * (rank + 1)) for rank in range(2)]
    assert sites[0] == ("step", "train.c", 12, 8, 2 * (20 + 30 + 40 + 50))
    assert sorted(sites[1:]) == [(f"setup{rank}", None, None, 1, 10) for rank in range(2)]


@pytest.mark.parametrize("comm", ["0xb", "0-1"])
def test_a_selected_task_brings_its_children(tmp_path, export, comm):
    events = []
    for ts, name in [(0, "0xb"), (1000, "0xa"), (2000, "0xb"), (3000, "0xb")]:
        events += [
            span("step", "SendWait", ts + 2, id=ts + 4, parent=ts + 3, step=0),
            span("proxy", "Send", ts, id=ts + 3, parent=ts + 2),
            coll(ts, id=ts + 2, parent=ts + 1, comm=name, op_seq=ts),
            span("group", "Group", ts, id=ts + 1, comm=name),
            span("ctrl", "Idle", ts, id=ts + 5),
        ]
    for rank in range(2):
        events.append(instant("process", rank + 1, host="n", pid=rank, world_rank=rank))
        events.append(instant("comm", rank + 1, lib="nccl", comm="0xb", rank=rank, nranks=2))
    chosen = [save(tmp_path / "trace.json", *events), "--comm", comm, "--from=1ms", "--until=3ms"]
    assert [row["id"] for row in rows_of(export("ndjson", *chosen))] == [2004, 2003, 2002, 2001]
    [record] = rows_of(export("inspector", *chosen)["n-pid0.log"])
    [group] = plugin_tree(export("nccl-plugin", *chosen)["nccl-profile-n-0.txt"])
    [task] = group.children
    assert record["coll_perf"]["coll_sn"] == task.args["SeqNum"] == 2000
    assert (group.args["groupId"], task.children[0].children[0].name) == (1, "SendWait")


@pytest.mark.parametrize("to", INPUTS)
def test_the_order_of_events_does_not_matter(export, to):
    events = json.loads(INPUTS[to].read_text())
    random.Random(1).shuffle(events)
    ordered, shuffled = export(to, INPUTS[to]), export(to, "-", input=json.dumps(events))
    if to == "ndjson":
        ordered, shuffled = sorted(ordered.splitlines()), sorted(shuffled.splitlines())
    assert ordered == shuffled


@pytest.mark.parametrize("to", INPUTS)
def test_a_cut_trace_is_exported_as_far_as_it_goes(export, to):
    text = INPUTS[to].read_text()
    cut = export(to, "-", input=text[: len(text) // 2], says="cut short")
    assert cut and cut != export(to, INPUTS[to])
    if to == "nccl-plugin":
        assert all(map(plugin_tree, cut.values()))


def test_names_in_a_trace_steer_no_path_and_lose_no_process(tmp_path, export):
    hosts = ["../up", "/up", "-%h\n", "x" * 500, "a", "b", "b"]
    events = [instant("process", i, host=h, pid=7, world_rank=0) for i, h in enumerate(hosts)]
    for number in range(len(hosts)):
        events += [coll(process=number) | {"name": '"}'}, armci("Get", process=number, bytes=8)]
    trace = save(tmp_path / "trace.json", *events, lost=3)
    safe = ["_._up", "_up", "__h_", "x" * 64, "a", "b"]
    files = export("inspector", trace, says="lost.*: 3\n")
    assert set(files) == {f"{host}-pid7.log" for host in safe} | {"b-pid7~2.log"}
    assert strict_json(files["_._up-pid7.log"])["metadata"]["hostname"] == "../up"
    tasks = [plugin_tree(text)[0].name for text in export("nccl-plugin", trace).values()]
    assert tasks == ["unknown"] * len(hosts)
    copies = {f"armci_profile.0~{number}" for number in range(2, len(hosts) + 1)}
    assert set(export("armci-profile", trace)) == {"armci_profile.0"} | copies
    assert {path.name for path in tmp_path.iterdir()} == {"trace.json", "out"}


def test_repeated_ids_do_not_multiply_the_output(tmp_path, export):
    levels = [span("group", "Group"), coll(parent=1, id=2), span("proxy", "Send", id=3, parent=2)]
    [text] = export("nccl-plugin", save(tmp_path / "trace.json", *levels * 200)).values()
    counts = collections.Counter(line.get("cat") for line in strict_json(text))
    assert counts == {"GROUP": 2, "COLL": 400, "PROXY": 400, None: 1}


@pytest.mark.parametrize("to", INPUTS)
def test_bad_or_empty_input_leaves_the_output_as_it_was(tmp_path, export, to):
    earlier, broken = export(to, INPUTS[to]), save(tmp_path / "broken.json", coll(bytes="many"))
    for arguments, message in [
        ([INPUTS[to], broken], "broken.json.*args.bytes"),
        ([save(tmp_path / "empty.json")], "nothing to export: the input has no"),
        ([INPUTS[to], "--comm", "0x1"], "nothing to export: .*--comm selects has no"),
    ]:
        for out in ("out", "new"):
            result = commbpf("export", *arguments, "--to", to, "-o", tmp_path / out)
            assert result.returncode == 1 and re.search(message, result.stderr), result.stderr
    assert contents(tmp_path / "out") == earlier and not (tmp_path / "new").exists()


@pytest.mark.parametrize("to", INPUTS)
def test_a_full_disk_is_an_error(tmp_path, export, to):
    files = export(to, INPUTS[to])
    full = tmp_path / "out" if to == "ndjson" else tmp_path / "out" / next(iter(files))
    full.unlink()
    full.symlink_to("/dev/full")
    result = commbpf("export", INPUTS[to], "--to", to, "-o", tmp_path / "out")
    assert result.returncode == 1 and f"{full}: No space left" in result.stderr


@pytest.mark.parametrize(("limit", "cause"), [(1000, "TMPDIR"), (50_000, "cannot write to")])
def test_a_file_that_cannot_be_finished_is_not_left(tmp_path, limit, cause):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    options = {"preexec_fn": restrict, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    result = commbpf("export", SAMPLE, "--to", "ndjson", "-o", tmp_path / "rows", **options)
    assert result.returncode == 1 and cause in result.stderr and "too large" in result.stderr
    assert not list(tmp_path.iterdir())


def test_files_belong_to_the_sudo_caller(public_directory):
    arguments = ["export", SAMPLE, "--to", "inspector", "-o", public_directory / "out"]
    refused = commbpf(*arguments, env=UNDER_SUDO)
    assert refused.returncode == 1 and "as nobody, who ran sudo" in refused.stderr
    os.chown(public_directory, NOBODY, NOBODY)
    commbpf(*arguments, env=UNDER_SUDO, check=True)
    assert [path.stat().st_uid for path in public_directory.rglob("*")] == [NOBODY] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("t.json -o out", "give --to"),
        ("t.json --to csv -o out", "'csv' is not a format"),
        ("t.json --to ndjson", "give -o"),
        ("--to ndjson -o out", "name a trace"),
        ("t.json --to inspector -o -", "with a directory"),
        ("t.json --to ndjson -o ./t.json", "is one of the traces"),
        (". --to ndjson -o t.json", "is one of the traces"),
    ],
)
def test_wrong_usage(tmp_path, arguments, message):
    shutil.copy(SAMPLE, tmp_path / "t.json")
    result = commbpf("export", *arguments.split(), cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert contents(tmp_path) == {"t.json": SAMPLE.read_text()}


@pytest.mark.soak
@pytest.mark.parametrize(
    ("to", "heap_mib", "marker"),
    [
        ("ndjson", 8, b"\n"),
        ("nccl-plugin", 72, b'"ph": "e"'),
        ("inspector", 32, b"coll_perf"),
        ("armci-profile", 128, b"(8x4x2)"),
    ],
)
def test_a_million_spans(tmp_path, to, heap_mib, marker):
    def group(first):
        if to == "armci-profile":
            return [armci("GetS", first + i, bytes=64, peer=1, shape="8x4x2") for i in range(4)]
        ops = {"parent": first + 1, "channel": 0, "peer": 1, "steps": 2, "chunk_size": 32768}
        task = {"rank": 0, "seq": first, "op_seq": first, "count": 256, "dtype": "float32"}
        return [
            span("proxy", "Send", first, id=first + 2, bytes=2048, **ops),
            span("proxy", "Recv", first, id=first + 3, bytes=2048, **ops),
            coll(first, id=first + 1, parent=first, algo="Ring", proto="LL", channels=1, **task),
            span("group", "Group", first, id=first, comm="0xa", rank=0),
        ]

    def restrict():
        resource.setrlimit(resource.RLIMIT_DATA, (heap_mib << 20, heap_mib << 20))

    trace, out = (
        save(tmp_path / "trace.json", instant("process", 1, host="n", pid=7)),
        tmp_path / "out",
    )
    rest = trace.read_text()[1:]
    with trace.open("w") as file:
        file.write("[")
        file.writelines(json.dumps(group(first))[1:-1] + ",\n" for first in range(0, 10**6, 4))
        file.write(rest)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    commbpf("export", trace, "--to", to, "-o", out, preexec_fn=restrict, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{to}: {seconds:.1f} s of CPU for a million spans, within {heap_mib} MiB of heap")

    [written] = out.iterdir() if out.is_dir() else [out]
    with written.open("rb") as file:
        assert sum(marker in line for line in file) == 10**6 // (4 if to == "inspector" else 1)
    trace.unlink()
    written.unlink()
    assert seconds < 20
