"""The phases of a start-up, against the workload's own clock and NCCL's own timers."""

import collections
import os
import re
import signal
import subprocess
import time

import pytest
from harness import JOB, Trace
from mpi_account import WORKLOADS, trace_from_the_start

NCCL_PHASES = "setup queued kernels alloc bootstrap allgathers topo graphs allgathers connections"
NCCL_PHASES = [*NCCL_PHASES.split(), "barrier", "finish"]
SPLIT_PHASES = [*NCCL_PHASES[:3], "split", *NCCL_PHASES[3:]]

# The labels in Open MPI's ompi_mpi_init.c and instance.c.
MEETING = ["modex", "modex-barrier", "barrier", "barrier-finish"]
OPEN_MPI_PHASES = {
    "4": ["initialization", "rte_init", "rte_init-commit", "commit", *MEETING],
    "5": ["initialization", "rte_init", "rte_init-commit", "commit", *MEETING, *MEETING],
}

Call = collections.namedtuple("Call", "rank start end root")


def length(span):
    return span.end - span.start


def names(root):
    return [phase.name for phase in root.children]


def total(root, *wanted):
    return sum(length(phase) for phase in root.children if phase.name in wanted)


def roots_of(trace):
    return [span for span in trace.of("init") if "parent" not in span.args]


def calls_in(trace, output):
    """Pairs each call that the workload timed with the one root that it must have."""
    roots = {(trace.processes[s.pid]["world_rank"], s.name): s for s in roots_of(trace)}
    lines = re.findall(r"rank (\d+) (\w+) from (\d+) to (\d+) ns", output)
    assert lines and len(lines) == len(roots) == len(roots_of(trace))
    assert trace.end["lost"] == 0
    for rank, name, *times in lines:
        start, end = (int(time_ns) - trace.origin_ns for time_ns in times)
        root = roots[int(rank), name]
        assert root.whole and "failed" not in root.args and start <= root.start <= end
        assert not {"op", "timing"} & set(root.args)
        yield Call(int(rank), start, end, root)


def assert_tiled(root):
    limits = [root.start, *(t for p in root.children for t in (p.start, p.end)), root.end]
    assert limits[::2] == limits[1::2]


def trace_nccl(lab, nccl, arguments, library=None, **options):
    command = [JOB, "--lib", library or nccl.path, "--iters", 1, "--size", "1K", "--time-init"]
    tracer = lab.capture("--", *command, *arguments.split(), **options)
    return tracer.trace(), tracer.output


def newest_way(nccl):
    return "scalable" if nccl.version >= 22300 else "config"


def check_nccl(trace, output):
    """For jobs of two ranks whose split, if any, leaves each alone."""
    calls = list(calls_in(trace, output))
    for rank, _, _, root in calls:
        is_split = root.name == "ncclCommSplit"
        assert names(root) == (SPLIT_PHASES if is_split else NCCL_PHASES)
        assert_tiled(root)
        assert (root.args["rank"], root.args["nranks"]) == ((0, 1) if is_split else (rank, 2))
        assert 0 < root.args["overhead_us"] * 1000 < length(root)
        assert {name for phase in root.children for name in names(phase)} == {"ncclTopoGetSystem"}
    return calls


@pytest.mark.every_build(matrix=True)
def test_nccl_joins_and_splits(lab, nccl):
    trace, output = trace_nccl(lab, nccl, "--split 2")
    calls = check_nccl(trace, output)
    assert len(calls) == 4 and all(call.root.end <= call.end for call in calls)
    assert {call.root.args["comm"] for call in calls} == {
        span.args["comm"] for span in trace.of("coll")
    }
    assert {trace.lanes[span.tid].split(" [")[0] for span in trace.of("init")} == {
        "nccl start-up",
        "nccl phases",
        "nccl sub-phases",
    }


@pytest.mark.parametrize(
    "way",
    [
        pytest.param("--nonblocking", marks=pytest.mark.every_build(matrix=True)),
        pytest.param("--group-init", marks=pytest.mark.matrix),
        pytest.param("--group-init --nonblocking", marks=pytest.mark.matrix),
    ],
)
def test_nccl_goes_on_after_its_call_has_returned(lab, nccl, way):
    trace, output = trace_nccl(lab, nccl, f"--init {newest_way(nccl)} --split 2 {way}")
    assert len(check_nccl(trace, output)) == 4


@pytest.mark.matrix
def test_classic_uprobes_see_the_same_of_nccl(lab, newest_nccl):
    check_nccl(*trace_nccl(lab, newest_nccl, "--split 2", pretend="no-uprobe-multi"))


@pytest.mark.matrix
def test_ranks_that_share_a_process_have_a_root_each(lab, newest_nccl):
    trace, _ = trace_nccl(lab, newest_nccl, "--ranks-per-process 2 --init config")
    assert sorted(root.args["rank"] for root in roots_of(trace)) == [0, 1]
    assert [names(root) for root in roots_of(trace)] == [NCCL_PHASES] * 2


def test_a_missing_rank_leaves_the_others_in_the_bootstrap(lab, newest_nccl):
    command = [JOB, "--lib", newest_nccl.path, "--ranks", 3, "--skip-init", 1]
    tracer = lab.capture("--", *command, env=os.environ | {"NCCL_DEBUG": "INFO"})
    # NCCL says this last before its bootstrap.
    tracer.wait_until(lambda: tracer.output.count("Using network") == 2)
    time.sleep(0.5)
    os.kill(int(tracer.search(r"^rank 1 pid (\d+)")[1]), signal.SIGKILL)
    tracer.wait(128 + signal.SIGKILL)

    roots = roots_of(Trace(tracer.path))
    assert sorted((root.args["rank"], root.args["nranks"]) for root in roots) == [(0, 3), (2, 3)]
    for root in roots:
        assert names(root) == NCCL_PHASES[:5] and root.args["unfinished"]
        assert [phase.name for phase in root.children if not phase.whole] == ["bootstrap"]


def test_a_start_up_that_fails_is_not_a_hang(lab, newest_nccl):
    """NCCL has no GPU here, and is given no ranks."""
    caller = lab.caller(newest_nccl.path)
    tracer = lab.attach(caller)
    caller.do("assert nccl.ncclCommInitRank(ctypes.byref(ctypes.c_void_p()), 0, 0)")
    [root] = roots_of(tracer.stop())
    assert root.whole and root.args["failed"] and names(root) == ["setup"]
    assert "rank" not in root.args


@pytest.mark.matrix
def test_a_stripped_nccl_has_roots_and_no_phase(lab, newest_nccl):
    stripped = lab.directory / "libnccl.so.2"
    subprocess.run(["objcopy", "--strip-all", newest_nccl.path, stripped], check=True)
    # conda-forge's builds need the libstdc++ beside them.
    environment = os.environ | {"LD_LIBRARY_PATH": str(newest_nccl.path.parent)}
    arguments = f"--symbols {newest_nccl.path}"
    trace, output = trace_nccl(lab, newest_nccl, arguments, stripped, env=environment)
    stripped.unlink()
    assert [call.root.args["rank"] == call.rank for call in calls_in(trace, output)] == [True] * 2
    assert len(trace.of("init")) == 2


def start_mpi(lab, mpi, *arguments):
    program = mpi.compile(lab.directory / "startup", WORKLOADS / "mpi_startup.c")
    return trace_from_the_start(lab, *mpi.launcher(2), program, *arguments)


@pytest.mark.parametrize("how", ["plain", pytest.param("thread", marks=pytest.mark.matrix)])
def test_mpi_init(lab, mpi, how):
    tracer = start_mpi(lab, mpi, how)
    calls = list(calls_in(tracer.trace(), tracer.output))
    assert len(calls) == 2
    for rank, _, end, root in calls:
        assert (root.args["rank"], root.args["nranks"]) == (rank, 2) and root.end <= end
        assert 0 < root.args["overhead_us"] * 1000 < length(root)
        if mpi.family == "openmpi":
            assert names(root) == OPEN_MPI_PHASES[mpi.release[0]]
            assert_tiled(root)
            assert "mca_pml_base_select" in names(root.children[2])
        else:
            below = [span.name for phase in root.children for span in [phase, *phase.children]]
            assert "ucp_worker_create" in below


def coverage(call):
    return sum(map(length, call.root.children)) / (call.end - call.start)


def print_coverage(build, calls):
    shares = collections.defaultdict(list)
    for call in calls:
        shares[call.root.name].append(coverage(call))
    for name, alike in shares.items():
        print(f"{build} {name}: phases are {min(alike):.2%} to {max(alike):.2%} of the call")
    overheads = [call.root.args["overhead_us"] for call in calls]
    print(f"{build}: overhead {min(overheads):.0f} to {max(overheads):.0f} us")


@pytest.mark.soak
def test_nccl_phases_sum_to_the_call(lab, nccl):
    ways = ["", f"--init {newest_way(nccl)}", f"--init {newest_way(nccl)} --nonblocking"]
    traces = [trace_nccl(lab, nccl, f"--split 1 {way}") for way in ways]
    calls = [call for trace in traces for call in calls_in(*trace)]
    print_coverage(nccl.name, calls)
    assert [coverage(call) for call in calls] == pytest.approx([1] * 12, rel=0.05)


@pytest.mark.soak
def test_a_late_rank_shows_where_nccl_says(lab, nccl):
    late = "--split 1 --late-init 1 --late-split 1 --delay-ms 1000"
    trace, output = trace_nccl(lab, nccl, late, env=os.environ | {"NCCL_DEBUG": "INFO"})
    calls = list(calls_in(trace, output))
    for root in (call.root for call in calls if call.rank == 0):
        wait = total(root, "split" if root.name == "ncclCommSplit" else "bootstrap")
        assert wait == pytest.approx(1e9, rel=0.2)

    lines = re.findall(r"Init timings.*: rank (\d) nranks 2 total ([\d.]+) \((.*)\)", output)
    assert len(lines) == (4 if nccl.version >= 22200 else 0)
    roots = [call.root for call in sorted(calls, key=lambda call: (call.rank, call.start))]
    worst = 0
    for root, (_, whole, parts) in zip(
        roots, sorted(lines, key=lambda line: line[0]), strict=False
    ):
        theirs = {name: float(value) for name, value in map(str.split, parts.split(", "))}
        theirs["total"] = float(whole)
        ours = {name: total(root, name) for name in theirs}
        ours["total"] = length(root) - total(root, "setup", "queued")
        ours["rest"] = total(root, "barrier", "finish")
        ours["rest" if "alloc" in theirs else "bootstrap"] += total(root, "split")
        if "alloc" not in theirs:
            ours["bootstrap"] += total(root, "alloc")
        worst = max(worst, *(abs(ours[name] / 1e9 - theirs[name]) for name in theirs))
    print(f"{nccl.name}: {len(lines)} lines of NCCL's differ by at most {worst * 1000:.0f} ms")
    # NCCL prints hundredths of a second.
    assert worst < 0.03


@pytest.mark.soak
def test_mpi_phases_sum_to_the_call(lab, mpi):
    tracers = (start_mpi(lab, mpi, how) for how in ["plain", "thread"] * 2)
    calls = [call for tracer in tracers for call in calls_in(tracer.trace(), tracer.output)]
    print_coverage(mpi.id, calls)
    for call in calls:
        assert length(call.root) == pytest.approx(call.end - call.start, rel=0.05)
        assert mpi.family == "mpich" or coverage(call) == pytest.approx(1, rel=0.05)


@pytest.mark.soak
@pytest.mark.parametrize("arrives", [True, False], ids=["late", "missing"])
def test_open_mpi_waits_for_a_rank_in_its_modex(lab, mpi, arrives):
    if mpi.family != "openmpi":
        pytest.skip("these are Open MPI's phases")
    (lab.directory / "hold").touch()
    tracer = start_mpi(lab, mpi)
    tracer.wait_until(tracer.path.exists)
    tracer.wait_for_attaches(2)
    time.sleep(3)
    if arrives:
        (lab.directory / "hold").unlink()
        early, late = sorted(calls_in(tracer.trace(), tracer.output))
        modex = early.root.children[4]
        assert modex.name == "modex" and modex.start < late.start < modex.end
    else:
        tracer.popen.terminate()
        tracer.wait_until(lambda: "commbpf.end" in tracer.path.read_text())
        (lab.directory / "hold").unlink()
        [root] = roots_of(tracer.trace())
        assert root.args["unfinished"] and root.children[-1].args["unfinished"]
        assert names(root)[-1] == "modex"
