"""Workloads of our own on every MPI, against their own account of what they did."""

import collections
import signal
import subprocess

import kernel
import pytest
from harness import CALLER, PATIENCE_S, commbpf, nanoseconds, report
from mpi_account import (
    WORKLOADS,
    as_in_the_account,
    compare_with_account,
    parse_line,
    spans_of,
    start,
    trace_from_the_gate,
    trace_from_the_start,
)
from mpi_builds import DEBIAN_OPEN_MPI


def test_every_sort_of_call(lab, mpi):
    program = mpi.compile(lab.directory / "calls", WORKLOADS / "mpi_calls.c")
    trace = trace_from_the_gate(lab, mpi, 4, program, "newer")
    ids = compare_with_account(trace, lab.directory, 4)

    # One that is made after a free can go on as the one that was freed.
    coexisting = [id for name, id in ids.items() if not name.startswith("half")]
    assert len(set(coexisting)) == len(coexisting) == 1 + 1 + 2 * 11
    assert {attach["version"] for attach in trace.named("attach")} == {mpi.release}
    world = [comm for _, comm in trace.comms if comm["comm"] == ids["MPI_COMM_WORLD"]]
    assert [comm["name"] for comm in world] == ["MPI_COMM_WORLD"] * 4
    assert not any("seq" in span.args for span in trace.spans)


@pytest.mark.matrix
def test_classic_uprobes_see_the_same(lab):
    program = DEBIAN_OPEN_MPI.compile(lab.directory / "calls", WORKLOADS / "mpi_calls.c")
    job = start(lab, DEBIAN_OPEN_MPI, 2, program).wait_at("start")
    tracer = lab.attach(job, pretend="no-uprobe-multi")
    job.open("start").wait()
    compare_with_account(tracer.trace(), lab.directory, 2)


def test_from_the_start_collectives_have_their_true_position(lab):
    program = DEBIAN_OPEN_MPI.compile(lab.directory / "calls", WORKLOADS / "mpi_calls.c")
    (lab.directory / "start").touch()
    trace = trace_from_the_start(lab, *DEBIAN_OPEN_MPI.launcher(4), program).trace()

    positions = collections.defaultdict(list)
    for span in sorted(trace.of("coll"), key=lambda span: span.start):
        if "comm" in span.args and span.name != "MPI_Start":
            positions[span.args["comm"], span.args["rank"]].append(span.args["seq"])
    assert all(seen == list(range(len(seen))) for seen in positions.values())
    assert report(trace.path)["alignment"] == []


def expected_ring(rank):
    def doubles(count):
        return f"dtype=float64 count={count} bytes={8 * count}"

    world, half = f"comm=0 rank={rank} nranks=3", f"rank={rank // 2} nranks={2 - rank % 2}"
    lines = [
        f"coll MPI_Allreduce op=allreduce {doubles(5)} {world}",
        f"coll MPI_Allgather op=allgather {doubles(3)} {world}",
        f"coll MPI_Bcast op=broadcast root=1 count=2 bytes=128 {world}",
        f"p2p MPI_Irecv op=recv peer={(rank - 1) % 3} tag=42 dtype=float64 count=9 bytes=56 "
        f"waited=True {world}",
        f"p2p MPI_Send op=send peer={(rank + 1) % 3} tag=42 {doubles(7)} {world}",
        "api MPI_Wait",
        f"api MPI_Comm_split {world}",
        f"coll MPI_Barrier op=barrier bytes=0 comm={1 + rank % 2} {half}",
        "api MPI_Finalize",
    ]
    return list(map(parse_line, lines))


def check_ring(lab, mpi, *command):
    trace = trace_from_the_start(lab, *mpi.launcher(3), *command).trace()
    numbers = {}
    assert trace.end["lost"] == 0
    for rank in range(3):
        first, *spans = map(as_in_the_account, spans_of(trace, rank))
        for _, _, fields in spans:
            if "comm" in fields:
                fields["comm"] = str(numbers.setdefault(fields["comm"], len(numbers)))
        assert first[1] in ("MPI_Init", "MPI_Init_thread") and spans == expected_ring(rank)


def test_c_gives_the_spans_of_the_ring(lab, mpi):
    check_ring(lab, mpi, mpi.compile(lab.directory / "ring", WORKLOADS / "mpi_ring.c"))


def compile_for_the_standard_abi(mpi, directory):
    unit = directory / "ring.o"
    subprocess.run(["gfortran", "-c", "-o", unit, WORKLOADS / "mpi_ring_abi.f90"], check=True)
    undefined = subprocess.run(["nm", "-uj", unit], capture_output=True, text=True).stdout.split()
    names = [name for name in undefined if name.startswith("mpi_")]
    renames = [f"--redefine-sym={name}=MPI_{name[4:-1].capitalize()}" for name in names]
    subprocess.run(["objcopy", *renames, unit], check=True)
    return mpi.compile(directory / "ring", unit, "-lgfortran")


@pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])
def test_fortran_gives_the_same(lab, mpi, binding):
    if mpi.standard_abi and binding == "HEADER":
        program = compile_for_the_standard_abi(mpi, lab.directory)
    elif mpi.name.endswith("-wheel"):
        pytest.skip("wheels have no Fortran bindings; conda-forge's builds stand in")
    elif mpi.name.endswith("-conda") and binding != "HEADER":
        pytest.skip("conda-forge's modules are for its own compiler")
    else:
        source = [WORKLOADS / "mpi_ring.F90", f"-D{binding}", "-fallow-argument-mismatch", "-w"]
        program = mpi.compile(lab.directory / "ring", *source, wrapper="mpif90")
    check_ring(lab, mpi, program)


def test_mpi4py_gives_the_same(lab):
    check_ring(lab, DEBIAN_OPEN_MPI, "/usr/bin/python3", WORKLOADS / "mpi_ring.py")


@pytest.mark.parametrize("way", ["throw", "longjmp", "switch"])
def test_a_job_that_escapes_from_a_call_survives_and_its_later_calls_are_right(lab, mpi, way):
    source = [WORKLOADS / "mpi_escapes.cpp", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
    program = mpi.compile(lab.directory / "escapes", *source, "-lstdc++")
    compare_with_account(trace_from_the_gate(lab, mpi, 2, program, way), lab.directory, 2)


@pytest.fixture(scope="module")
def compiled_cases():
    return {}


@pytest.fixture
def cases(compiled_cases, tmp_path_factory):
    def program(mpi):
        if mpi not in compiled_cases:
            path = tmp_path_factory.mktemp("cases") / "cases"
            compiled_cases[mpi] = mpi.compile(path, WORKLOADS / "mpi_cases.c", "-w", "-pthread")
        return compiled_cases[mpi]

    return program


@pytest.mark.parametrize("how", ["abort", "kill"])
def test_a_job_that_is_ended_still_gives_its_trace(lab, mpi, cases, how):
    job = start(lab, mpi, 2, cases(mpi), how).wait_at("start")
    tracer = lab.attach(job)
    with kernel.counting_hits():
        # Two for each all-reduce and for the receive, and the entry of the wait.
        job.open("start").wait_until(lambda: kernel.hits(tracer) >= 7)
    assert job.open("end").popen.wait(PATIENCE_S) != 0
    trace = tracer.trace()

    open_spans = [(span.name, span.args.get("unfinished")) for span in spans_of(trace, 1)]
    assert open_spans == [("MPI_Allreduce", None), ("MPI_Irecv", True), ("MPI_Wait", True)]
    last = ["MPI_Abort"] if how == "abort" else []
    assert [span.name for span in spans_of(trace, 0)] == ["MPI_Allreduce", *last]
    assert tracer.search(r"^mpi +allreduce +0-1 +16 B +int32 +2 +32 B ")


def test_collectives_line_up_after_an_attach_amid_traffic(lab, cases):
    job = (
        start(lab, DEBIAN_OPEN_MPI, 3, cases(DEBIAN_OPEN_MPI), "count")
        .wait_at("start")
        .open("start")
    )
    for _ in range(5):
        tracer = lab.attach(job)
        tracer.wait_until(lambda: tracer.path.read_text().count("MPI_Allreduce") > 200)  # noqa: B023
        trace = tracer.stop()
        [comm] = report(trace.path)["alignment"]
        assert comm["aligned"] and "1 aligned across ranks, 0 unaligned" in tracer.output
        shifts = {rank["rank"]: rank["shift"] for rank in comm["ranks"]}
        colls = [span.args for span in trace.of("coll")]
        assert len({coll["count"] - coll["index"] - shifts[coll["rank"]] for coll in colls}) == 1


def test_broadcasts_alone_are_reported_as_unaligned(lab, cases):
    trace = trace_from_the_gate(lab, DEBIAN_OPEN_MPI, 2, cases(DEBIAN_OPEN_MPI), "broadcast")
    [comm] = report(trace.path)["alignment"]
    assert (comm["aligned"], comm["ranks"]) == (False, [{"rank": 0}, {"rank": 1}])


def test_polls_are_traced_only_when_asked(lab, mpi, cases):
    job = start(lab, mpi, 2, cases(mpi), "poll").wait_at("start")
    usual, detailed = lab.attach(job), lab.attach(job, "--detail", "step")
    job.open("start").wait()

    without, with_polls = usual.trace(), detailed.trace()
    assert "polling calls" in usual.output and "polling calls" not in detailed.output
    assert "Only the start was seen for 6 of the mpi calls" in usual.output
    for rank in (0, 1):
        polls = int((lab.directory / f"account.{rank}").read_text())
        for trace, tests, timing in [(without, 0, "launch"), (with_polls, polls, "host")]:
            spans = spans_of(trace, rank)
            assert sum(span.name == "MPI_Test" for span in spans) == tests
            assert [s.args["timing"] for s in spans if s.name == "MPI_Irecv"] == [timing] * 3


def test_a_poll_that_spins_loses_its_probes_and_the_rest_goes_on(lab, cases):
    job = start(lab, DEBIAN_OPEN_MPI, 1, cases(DEBIAN_OPEN_MPI), "spin").wait_at("start")
    tracer = lab.attach(job, "--detail", "step")
    job.open("start")
    tracer.wait_for("kept firing")
    job.open("end").wait()
    [barrier] = tracer.trace().of("coll")
    assert barrier.whole and barrier.args["index"] == 0


def test_a_context_that_passes_to_other_members_has_another_id(lab, mpi, cases):
    trace = trace_from_the_gate(lab, mpi, 4, cases(mpi), "regroup")
    seen = collections.Counter(
        (s.args["bytes"], s.args["comm"], s.args["index"]) for s in trace.of("coll")
    )
    assert list(seen.values()) == [3, 3] and len({comm for _, comm, _ in seen}) == 2


@pytest.mark.parametrize(("case", "count"), [("drain", 2000), ("threads", 600)])
def test_each_receive_is_tied_to_its_own_wait(lab, mpi, cases, case, count):
    trace = trace_from_the_gate(lab, mpi, 1, cases(mpi), case)
    receives = [span.args for span in trace.spans if span.name == "MPI_Irecv"]
    assert len({receive["completed_by"] for receive in receives}) == len(receives) == count
    assert all(receive["bytes"] == receive["tag"] for receive in receives)


def test_a_handle_that_is_used_again_takes_nothing_with_it(lab, mpi, cases):
    trace = trace_from_the_gate(lab, mpi, 1, cases(mpi), "reuse")
    receives = {
        span.args["tag"]: span.args for span in trace.of("p2p") if span.args["op"] == "recv"
    }
    for polled in (receives[1], receives[2]):
        assert (polled["timing"], polled["bytes"]) == ("launch", 8) and "completed_by" not in polled
    assert "comm" in receives[3] and "comm" not in receives[4]


def test_after_a_loss_collectives_are_not_numbered(lab, cases):
    job = start(lab, DEBIAN_OPEN_MPI, 1, cases(DEBIAN_OPEN_MPI), "flood").wait_at("start")
    tracer = lab.attach(job)
    tracer.popen.send_signal(signal.SIGSTOP)
    job.open("start").wait_at("end")
    tracer.popen.send_signal(signal.SIGCONT)
    tracer.wait_until(lambda: tracer.path.read_text().count("MPI_Barrier") > 10000)
    job.open("end").wait()
    trace = tracer.trace()

    assert trace.end["lost"] > 0 and trace.end["records"] + trace.end["lost"] == 2 * (30000 + 2)
    first, *_, last = trace.of("coll")
    assert (last.name, last.args["comm"]) == ("MPI_Bcast", first.args["comm"])
    assert first.args["index"] == 0 and "index" not in last.args


def test_sends_that_are_over_at_once_each_have_an_end(lab, mpi, cases):
    trace = trace_from_the_gate(lab, mpi, 2, cases(mpi), "small")
    for rank in (0, 1):
        [wait] = (span for span in trace.of("api", rank=rank) if span.name == "MPI_Waitall")
        sends = [span for span in trace.of("p2p", rank=rank) if span.name == "MPI_Isend"]
        assert [send.args["tag"] for send in sends] == list(range(10))
        for send in sends:
            posted = send.start + nanoseconds(send.args["post_us"])
            assert send.end == (wait.end if "completed_by" in send.args else posted)
            assert send.args["timing"] == "host"


def test_bad_arguments_give_no_size_and_no_loss(lab, cases):
    trace = trace_from_the_gate(lab, DEBIAN_OPEN_MPI, 1, cases(DEBIAN_OPEN_MPI), "nonsense")
    *bad, _ = spans_of(trace, 0)
    assert len(bad) == 5 and trace.end["lost"] == 0
    assert all(span.args["failed"] and not span.args.get("bytes") for span in bad)
    assert sum(row.get("failed", 0) for row in report(trace.path)["ops"]) == 4


def test_a_process_can_use_mpi_and_nccl(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path, command=["/usr/bin/python3", CALLER[-1]])
    caller.do("from mpi4py import MPI")
    tracer = lab.attach(caller)
    caller.do("MPI.COMM_WORLD.Barrier(); call(3); MPI.COMM_WORLD.Barrier()")
    trace = tracer.stop()

    [process] = trace.processes.values()
    assert sorted(library["name"] for library in process["libraries"]) == ["mpi", "nccl"]
    spans = sorted(trace.spans, key=lambda span: span.start)
    assert [span.name for span in spans] == ["MPI_Barrier", "ncclAllReduce", "MPI_Barrier"]


UNFAMILIAR = """
#include <unistd.h>
int PMPI_Finalize(void) { return getpid() < 0; }
int PMPI_Barrier(long comm) { return usleep(comm); }
"""


def test_an_unfamiliar_mpi_gives_names_and_times_where_it_has_exits(lab):
    library = lab.directory / "libmpi.so"
    command = ["cc", "-O2", "-shared", "-fPIC", "-o", library, "-xc", "-"]
    subprocess.run(command, input=UNFAMILIAR, text=True, check=True)
    caller = lab.caller(library)
    doctor = commbpf("doctor", "-p", caller.pid).stdout
    assert "not laid out as Open MPI or MPICH" in doctor and "be probed: PMPI_Barrier\n" in doctor

    tracer = lab.attach(caller)
    caller.do("nccl.PMPI_Barrier(10); nccl.PMPI_Finalize(); nccl.PMPI_Barrier(10)")
    spans = sorted(tracer.stop().spans, key=lambda span: span.start)
    barrier = ("coll", "MPI_Barrier", {"op": "barrier", "timing": "launch"})
    finalize = ("api", "MPI_Finalize", {"timing": "host"})
    assert list(map(as_in_the_account, spans)) == [barrier, finalize, barrier]
