"""MSCCL++, as stand-ins with its symbols. What is expected is what each test passes to them."""

import socket

import pytest
from harness import commbpf, report, strict_json
from relatives import FLOAT16, FLOAT32, INT8, build, build_rccl, libraries_of, rows_of, start

OWN_FLOAT16, OWN_FLOAT32, OWN_UNSTABLE = 2, 3, 7
MS = 1_000_000


def build_mscclpp(directory, compiler="g++ -O2"):
    """Returns a library that brings the shim and the core with it, each stripped."""
    core = build(directory / "libmscclpp.so", "mscclpp_core.cpp", "-s", compiler=compiler)
    sources = ["mscclpp_shim.cpp", "mscclpp_user.cpp"]
    return build(directory / "libmscclpp_nccl.so", *sources, core, "-s", compiler=compiler)


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return build_mscclpp(tmp_path_factory.mktemp("mscclpp"))


def join(rank=1, nranks=4, magic=7, socket=-1):
    return f"comm = pointer_from(nccl.shim_join, {rank}, {nranks}, size({magic}), {socket})"


def traced(lab, library, *statements, before="pass", options=()):
    caller = start(lab, library).do(join()).do(before)
    tracer = lab.attach(caller, *options)
    for statement in statements:
        caller.do(statement)
    trace = tracer.stop()
    assert trace.end["lost"] == 0
    return trace


def launches(trace):
    return [span for span in trace.of("coll", "p2p") if span.args["timing"] == "launch"]


def counted(trace):
    return sorted((row["lib"], row["op"], row["calls"]) for row in report(trace.path)["ops"])


def check_a_call_through_every_layer(lab, shim):
    trace = traced(
        lab,
        shim,
        f"nccl.ncclAllReduce(data, data, size(10), {FLOAT32}, 0, comm, None)",
        f"nccl.ncclAllGather(data, data, size(20), {FLOAT32}, comm, None)",
        f"nccl.ncclReduce(data, data, size(30), {FLOAT32}, 0, 3, comm, None)",
        f"nccl.run_plan(comm, b'direct', b'reduce', 6, 6, {OWN_FLOAT16})",
    )
    tasks = launches(trace)
    assert rows_of(tasks, "op", "count", "dtype", "bytes", "root", "algo") == [
        ("ncclAllReduce", "allreduce", 10, "float32", 40, None, "nvls_block_pipeline"),
        ("ncclAllGather", "allgather", 20, "float32", 80, None, "ring_v2"),
        ("ncclReduce", "reduce", 30, "float32", 120, 3, None),
        ("Executor::execute", "reduce", 3, "float16", 6, None, "direct"),
    ]
    [(_, comm)] = trace.comms
    for span in trace.spans:
        place = [span.args[key] for key in ("lib", "comm", "rank", "nranks")]
        assert place == ["mscclpp", comm["comm"], 1, 4], span

    def chain(span):
        return [span.name, *(name for child in span.children for name in chain(child))]

    assert [chain(trace.by_id[task.args["call"]]) for task in tasks] == [
        ["ncclAllReduce", "NativeAlgorithm::execute", "TcpBootstrap::barrier"],
        ["ncclAllGather", "DslAlgorithm::execute", "Executor::execute"],
        ["ncclReduce"],
        ["Executor::execute"],
    ]
    assert all(task.start == task.end and "site" in task.args for task in tasks)
    assert counted(trace) == [
        ("mscclpp", op, 1) for op in ["allgather", "allreduce", "barrier", "reduce", "reduce"]
    ]


def test_a_call_through_every_layer_is_one_collective(lab, shim):
    check_a_call_through_every_layer(lab, shim)


@pytest.mark.matrix
@pytest.mark.parametrize(
    "compiler", ["clang++ -O2 -DEXECUTOR_COUNTS=3", "g++ -O0", "g++ -O3 -fcf-protection -fno-plt"]
)
def test_other_builds_give_the_same(lab, compiler):
    check_a_call_through_every_layer(lab, build_mscclpp(lab.directory, compiler))


def test_the_shim_is_not_taken_for_nccl(lab, shim):
    found = [(each["name"], each.get("version")) for each in libraries_of(start(lab, shim))]
    assert sorted(found, key=str) == [("mscclpp", "0.9.0"), ("mscclpp", None)]


def test_algorithms_give_one_ranks_share_and_no_guess(lab, shim):
    trace = traced(
        lab,
        shim,
        f"nccl.run_native(comm, b'a', b'allgather', 8, 32, {OWN_FLOAT32})",
        f"nccl.run_dsl(comm, b'b' * 100, b'reducescatter', 64, 16, {OWN_FLOAT16})",
        f"nccl.run_plan(comm, b'c', b'alltoall', 48, 48, {OWN_FLOAT32})",
        f"nccl.run_plan(comm, b'd', b'allgather', 64, 64, {OWN_FLOAT32})",
        f"nccl.run_native(comm, b'e', b'allreduce', 9, 9, {OWN_UNSTABLE})",
        f"nccl.run_native(comm, b'f', b'shuffle', 8, 8, {OWN_FLOAT32})",
    )
    assert rows_of(launches(trace), "op", "bytes", "count", "dtype", "algo") == [
        ("NativeAlgorithm::execute", "allgather", 8, 2, "float32", "a"),
        ("DslAlgorithm::execute", "reducescatter", 16, 8, "float16", "b" * 23),
        ("Executor::execute", "alltoall", 12, 3, "float32", "c"),
        ("Executor::execute", "allgather", None, None, "float32", "d"),
        ("NativeAlgorithm::execute", "allreduce", 9, None, None, "e"),
        ("NativeAlgorithm::execute", None, None, None, "float32", None),
    ]
    assert report(trace.path)["complete"]


def test_a_call_that_is_refused_or_throws_launches_nothing(lab, shim):
    trace = traced(
        lab,
        shim,
        f"nccl.ncclSend(data, size(1), {INT8}, 0, comm, None)",
        f"nccl.ncclAllReduce(None, data, size(2), {FLOAT32}, 0, comm, None)",
        f"nccl.ncclReduce(data, data, size(3), {INT8}, 0, 0, handle(8), None)",
        f"assert nccl.run_dsl(comm, b'a', b'allreduce', 0, 0, {OWN_FLOAT32}) & 1",
        f"nccl.run_plan(comm, b'b', b'allreduce', 4, 4, {OWN_FLOAT32})",
    )
    assert rows_of(launches(trace), "algo") == [("Executor::execute", "b")]
    failed = [span for span in trace.spans if span.args.get("failed")]
    assert rows_of(failed, "count", "rank") == [
        ("ncclSend", 1, 1),
        ("ncclAllReduce", 2, 1),
        ("NativeAlgorithm::execute", 2, 1),
        ("ncclReduce", 3, None),
    ]


FORWARDED = (
    f"nccl.ncclBroadcast(data, data, size(5), {FLOAT16}, 2, comm, None);"
    f"nccl.ncclSend(data, size(6), {INT8}, 3, comm, None);"
    f"nccl.ncclReduce(data, data, size(7), {FLOAT32}, 0, 0, comm, None)"
)


def test_what_it_forwards_is_counted_once(lab, shim):
    def forwarding_to(library):
        return traced(lab, shim, FORWARDED, before=f"nccl.shim_fall_back_on(b'{library}')")

    own = ("mscclpp", "reduce", 1)
    trace = forwarding_to(build_rccl(lab.directory / "librccl.so"))
    assert counted(trace) == [own, ("nccl", "broadcast", 1), ("nccl", "send", 1)]
    untraceable = build_rccl(lab.directory / "other.so", "-DncclGetVersion=another")
    trace = forwarding_to(untraceable)
    assert counted(trace) == [("mscclpp", "broadcast", 1), own, ("mscclpp", "send", 1)]


def test_what_it_forwards_to_a_real_nccl_is_left_to_that(lab, shim, newest_nccl):
    before = f"nccl.shim_fall_back_on(b'{newest_nccl.path}')"
    trace = traced(lab, shim, FORWARDED, before=before)
    theirs = [span for span in trace.spans if span.args["lib"] == "nccl"]
    assert rows_of(theirs, "count") == [("ncclBroadcast", 5), ("ncclSend", 6)]
    assert rows_of(launches(trace)) == [("ncclReduce",)]


def test_built_into_rccl_it_is_counted_once(lab):
    built_in = ["mscclpp_core.cpp", "mscclpp_shim.cpp", "-DSHIM(name)=mscclpp_##name"]
    library = build_rccl(lab.directory / "librccl.so", *built_in, "-s")
    trace = traced(
        lab,
        library,
        f"nccl.ncclAllReduce(data, data, size(10), {FLOAT32}, 0, outer, None)",
        before="outer = pointer_from(nccl.rccl_join, 1, 4, size(1), comm)",
    )
    assert counted(trace) == [("mscclpp", "barrier", 1), ("nccl", "allreduce", 1)]
    assert ("ncclAllReduce", "mscclpp", "nvls_block_pipeline") in rows_of(
        trace.spans, "lib", "algo"
    )


def test_a_bootstrap_of_the_programs_own_is_not_read(lab, shim):
    trace = traced(
        lab,
        shim,
        f"nccl.ncclAllReduce(data, data, size(10), {FLOAT32}, 0, comm, None)",
        f"nccl.run_plan(comm, b'a', b'allreduce', 4, 4, {OWN_FLOAT32})",
        before="nccl.use_own_bootstrap(comm)",
    )
    assert rows_of(launches(trace), "comm", "rank", "nranks") == [
        ("ncclAllReduce", None, None, None),
        ("Executor::execute", None, 5, None),
    ]
    assert counted(trace) == [("mscclpp", "allreduce", 1)] * 2


@pytest.mark.matrix
def test_a_rank_that_has_moved_is_found_but_gives_no_comm(lab):
    library = build_mscclpp(lab.directory, "g++ -O2 -DMORE_BEFORE_THE_RANK")
    trace = traced(lab, library, "nccl.barrier(comm)")
    assert rows_of(trace.spans, "comm", "rank", "nranks") == [("TcpBootstrap::barrier", None, 1, 4)]


def test_triggers(lab, shim):
    statement = "for kind in range(1, 8): nccl.trigger(kind, 2**32 - kind, 1000 + kind)"
    trace = traced(lab, shim, statement)
    assert rows_of(trace.spans, "op", "bytes", "channel") == [
        ("Put", "put", 2**32 - 1, 1001),
        ("Signal", None, None, 1002),
        ("PutSignal", "put", 2**32 - 3, 1003),
        ("Flush", None, None, 1004),
        ("PutFlush", "put", 2**32 - 5, 1005),
        ("SignalFlush", None, None, 1006),
        ("PutSignalFlush", "put", 2**32 - 7, 1007),
    ]
    assert counted(trace) == [("mscclpp", "put", 4)]
    assert traced(lab, shim, statement, options=["--detail", "coll"]).end["records"] == 0


def test_bootstrap_calls_are_timed(lab, shim):
    trace = traced(lab, shim, join(rank=2), "nccl.exchange(comm, 100, 3, 9); nccl.barrier(comm)")
    assert rows_of(trace.spans, "op", "bytes", "root", "peer", "tag", "index") == [
        ("TcpBootstrap::initialize", None, None, None, None, None, None),
        ("TcpBootstrap::allGather", "allgather", 100, None, None, None, 0),
        ("TcpBootstrap::broadcast", "broadcast", 101, 3, None, None, 1),
        ("TcpBootstrap::send", "send", 102, None, 3, 9, None),
        ("TcpBootstrap::recv", "recv", 103, None, 3, 10, None),
        ("TcpBootstrap::barrier", "barrier", None, None, None, None, 2),
    ]
    for span in trace.spans:
        assert span.end - span.start >= 2 * MS and span.args["rank"] == 2, span
    assert commbpf("report", "--view", "init", trace.path).returncode == 0


@pytest.fixture
def pair(lab, shim):
    """Two ranks that meet in their bootstrap."""
    ranks = []
    for rank, end in enumerate(socket.socketpair()):
        with end:
            caller = start(lab, shim, pass_fds=[end.fileno()])
            ranks.append(caller.do(join(rank, 2, socket=end.fileno())))
    return ranks


def test_members_share_a_comm_and_a_healthy_run_has_no_finding(lab, pair):
    tracer = lab.attach(",".join(str(rank.pid) for rank in pair))
    allreduce = f"nccl.ncclAllReduce(data, data, size(1), {FLOAT32}, 0, comm, None)"
    for rank in pair:
        rank.send(f"for _ in range(20): {allreduce}; nccl.barrier(comm)").send("print('done')")
    for rank in pair:
        rank.wait_for("^done$")
    pair[0].do(join(magic=8)).do("nccl.barrier(comm)")
    trace = tracer.stop()
    first, second, other = (comm for _, comm in sorted(trace.comms, key=lambda c: c[1]["nranks"]))
    assert first["comm"] == second["comm"] != other["comm"]
    assert {first["rank"], second["rank"]} == {0, 1}
    assert strict_json(commbpf("diagnose", "--json", trace.path).stdout)["findings"] == []


def test_status_shows_a_blocked_call_and_the_last_error(lab, pair):
    message = "Call to connect failed"
    pair[0].do(f"ctypes.memmove(nccl.mscclppLastError, b'{message}\\n', {len(message) + 1})")
    idle = commbpf("status", "-p", pair[0].pid, "--stuck-after", "100ms")
    assert idle.returncode == 4 and message in idle.stdout, idle
    pair[0].send("print('going', flush=True); nccl.barrier(comm)").wait_for("^going$")
    blocked = commbpf("status", "-p", pair[0].pid, "--stuck-after", "200ms")
    assert "TcpBootstrap::allGather or barrier" in blocked.stdout, blocked
