"""commbpf's spans against what NCCL tells a profiler plugin in the same run.

Versions that have no plugins are compared with what crossed the simulated GPU.
"""

import bisect
import statistics
import time

import pytest
from account import Account, anonymous, compare, launched_since, lead_ns, traced_groups
from gpu_account import compare_with_kernel, kernels_of, launch_ns
from harness import COLLECTIVES, every_op

DETAILS = ("coll", "proxy", "step")

# Each time is also checked exactly, against the lines around it. This bounds the usual gap.
MEDIAN_TOLERANCE_NS = 50_000

WORKLOADS = {
    f"{algorithm}-{protocol}-{ranks}": (
        f"--ranks {ranks} --size 600K --root 1",
        {"NCCL_ALGO": f"ring;allreduce:{algorithm}", "NCCL_PROTO": protocol},
    )
    for ranks in (2, 4)
    for algorithm in ("ring", "tree")
    for protocol in ("Simple", "LL", "LL128")
} | {
    "large-2": ("--ranks 2 --size 24M", {}),
    "grouped-2": ("--ranks 2 --size 1K --group --count 30", {}),
    "grouped-4": ("--ranks 4 --size 300K --group --count 2 --root 3", {}),
    "split-2": ("--ranks 2 --size 300K --split 1 --split-share", {}),
    "split-4": ("--ranks 4 --size 10K --split 2 --group", {}),
    "two-to-a-host-4": ("--ranks 4 --size 10K --ranks-per-host 2", {}),
}

MARKS = {"ring-Simple-2": pytest.mark.every_build}
MARKS |= dict.fromkeys(["tree-LL-2", "grouped-2"], pytest.mark.every_build(matrix=True))
MARKS |= dict.fromkeys(
    ["large-2", "ring-LL-4", "ring-LL128-4", "tree-LL-4", "tree-LL128-4", "grouped-4"],
    pytest.mark.matrix,
)


def has_plugins(nccl):
    return nccl.version >= 22300


def in_the_syntax_of(nccl, environment):
    """Before 2.24 there is one algorithm for all, and those that lack it fall back to the ring."""
    if nccl.version >= 22400:
        return environment
    return {name: value.removeprefix("ring;allreduce:") for name, value in environment.items()}


def for_a_full_account(nccl):
    """Turns off what NCCL hides from a plugin. test_spans.py checks those cases by arithmetic."""
    if 22700 <= nccl.version < 22800:
        # Of the sends or receives that the proxy batches, it reports only the first.
        return {"NCCL_NET_SHARED_BUFFERS": "0"}
    if 22900 <= nccl.version <= 23203:
        # It reports no broadcast that might have been fused.
        return {"NCCL_ALLGATHERV_ENABLE": "0"}
    return {}


def check_against_the_gpu(lab, job, nccl, trace, detail, shares=False):
    """Each process's groups are its kernels, one for one."""
    assert trace.end["lost"] == 0
    assert all("parent" in span.args for span in trace.of("coll", "p2p", "proxy", "step"))
    for rank, pid in enumerate(job.rank_pids):
        groups = trace.of("group", rank=rank)
        kernels = [k for k in kernels_of(lab.directory, pid) if k.launch_ns > trace.origin_ns]
        assert kernels
        for group, kernel in zip(groups, kernels, strict=True):
            borrows = shares and group.args["comm"] != groups[0].args["comm"]
            compare_with_kernel(group, kernel, nccl, detail, borrows)
            assert kernel.launch_ns < launch_ns(trace, group)
        for group, following in zip(groups, kernels[1:], strict=False):
            assert launch_ns(trace, group) < following.launch_ns


@pytest.mark.parametrize("workload", [pytest.param(w, marks=MARKS.get(w, ())) for w in WORKLOADS])
def test_spans_equal_nccls_account(lab, nccl, workload):
    arguments, environment = WORKLOADS[workload]
    # Up to 2.21 the GPU cannot tell two sends of adjacent buffers from the halves of one.
    adjacent = "--group" in arguments and nccl.version < 22200
    ops = f"{COLLECTIVES},alltoall" if adjacent else every_op(nccl)
    arguments += f" --op {ops} --check --warmup 1 --iters 2"
    environment = in_the_syntax_of(nccl, environment) | for_a_full_account(nccl)

    job = lab.job(nccl, f"{arguments} --oracle {lab.directory}", **environment)
    tracers = {detail: lab.attach(job, "--detail", detail) for detail in DETAILS}
    job.run().finish()
    if not has_plugins(nccl):
        for detail, tracer in tracers.items():
            shares = "--split-share" in arguments
            check_against_the_gpu(lab, job, nccl, tracer.trace(), detail, shares)
        return
    account = Account(lab.directory, job, nccl)
    ranks = range(len(job.rank_pids))

    leads = []
    for detail, tracer in tracers.items():
        trace = tracer.trace()
        assert trace.end["lost"] == 0, tracer.output
        assert all("parent" in span.args for span in trace.of("coll", "p2p", "proxy", "step"))
        for rank in ranks:
            theirs = launched_since(account.groups(rank, detail), trace.origin_ns)
            assert theirs
            for pair in zip(traced_groups(trace, rank), theirs, strict=True):
                leads += compare(*pair)
    assert statistics.median(leads) < MEDIAN_TOLERANCE_NS
    print(f"{nccl.name} {workload}: {len(leads)} times, median gap {statistics.median(leads)} ns")

    if "NCCL_PROTO" in environment:
        chosen = {
            (coll.args["algo"].lower(), coll.args["proto"])
            for coll in trace.of("coll")
            if coll.args["op"] == "allreduce"
        }
        assert chosen == {tuple(workload.split("-")[:2])}

    unaided = lab.trace(nccl, arguments, "--detail", "step", **environment)
    for rank in ranks:
        theirs = launched_since(account.groups(rank, "step"), trace.origin_ns)
        assert anonymous(traced_groups(unaided, rank)) == anonymous(theirs)


def check_an_excerpt_against_the_gpu(lab, job, nccl, trace, detail):
    for rank, pid in enumerate(job.rank_pids):
        kernels, groups = kernels_of(lab.directory, pid), trace.of("group", rank=rank)
        # The first group's calls may have been missed, and with them some of its tasks.
        after = bisect.bisect([k.launch_ns for k in kernels], launch_ns(trace, groups[0]))
        pairs = zip(groups[1:], kernels[after:], strict=False)
        finished = [pair for pair in pairs if not pair[0].args.get("unfinished")]
        for group, kernel in finished:
            compare_with_kernel(group, kernel, nccl, detail)
        assert len(finished) >= 3 * len(every_op(nccl).split(","))


@pytest.mark.parametrize("detail", ["proxy", pytest.param("step", marks=pytest.mark.every_build)])
def test_attaching_and_detaching_amid_traffic(lab, nccl, detail):
    arguments = f"--op {every_op(nccl)} --size 2M --count 2 --check --iters 0"
    job = lab.job(
        nccl, f"{arguments} --oracle {lab.directory}", **for_a_full_account(nccl)
    ).release()
    job.run_on(1)
    tracer = lab.attach(job, "--detail", detail)
    # The first may have begun already, and rank 1 may be a whole one behind.
    job.run_on(5)
    stopped_ns = time.monotonic_ns()
    trace = tracer.stop()
    job.run_on(2)
    job.kill()
    if not has_plugins(nccl):
        check_an_excerpt_against_the_gpu(lab, job, nccl, trace, detail)
        return
    account = Account(lab.directory, job, nccl)

    for rank in (0, 1):
        ours = traced_groups(trace, rank)
        theirs = launched_since(account.groups(rank, detail), ours[0].children[0].times["launch"])
        finished = 0
        for group, their_group in zip(ours, theirs, strict=False):
            if group.fields:
                ends = [op.times["end"] for task in their_group.children for op in task.children]
                assert group.fields == {"unfinished": True}
                assert max(end["ns"] for end in ends) > stopped_ns
            # The first group's calls may have been missed, and with them the caller's types.
            elif group is not ours[0]:
                compare(group, their_group)
                finished += 1
        assert finished >= 3 * len(every_op(nccl).split(","))


@pytest.mark.parametrize("dtype", ["bfloat16", "int64", "int8"])
def test_types_and_counts_are_the_callers(lab, nccl, dtype):
    arguments = f"--op {every_op(nccl)} --size 8K --dtype {dtype} --warmup 1 --iters 1"
    job = lab.job(nccl, f"{arguments} --oracle {lab.directory}", **for_a_full_account(nccl))
    tracer = lab.attach(job)
    job.run().finish()
    trace = tracer.trace()

    assert {(task.args["dtype"], task.args["bytes"]) for task in trace.of("coll", "p2p")} == {
        (dtype, 8192)
    }
    if not has_plugins(nccl):
        check_against_the_gpu(lab, job, nccl, trace, "proxy")
        return
    account = Account(lab.directory, job, nccl, dtype)
    theirs = launched_since(account.groups(0, "proxy"), trace.origin_ns)
    for pair in zip(traced_groups(trace, 0), theirs, strict=True):
        compare(*pair)


def test_ranks_that_share_a_process_each_have_their_own_spans(lab, nccl):
    arguments = f"--ranks 4 --ranks-per-process 2 --op {COLLECTIVES},sendrecv,alltoall --root 1"
    arguments += f" --size 300K --check --warmup 1 --iters 2 --oracle {lab.directory}"
    job = lab.job(nccl, arguments, NCCL_ALLGATHERV_ENABLE="0")
    tracer = lab.attach(job, "--detail", "step")
    job.run().finish()
    trace = tracer.trace()

    assert trace.end["lost"] == 0 and len(trace.processes) == 2
    assert all("parent" in span.args for span in trace.of("coll", "p2p", "proxy", "step"))
    for rank, pid in enumerate(job.rank_pids):
        groups = [group for group in trace.of("group") if group.args["rank"] == rank]
        kernels = [k for k in kernels_of(lab.directory, pid) if k.launch_ns > trace.origin_ns]
        assert {trace.processes[group.pid]["pid"] for group in groups} == {pid}
        for pair in zip(groups, (k for k in kernels if k.rank == rank), strict=True):
            compare_with_kernel(*pair, nccl, "step")
    for task in trace.of("coll", "p2p"):
        assert trace.by_id[task.args["call"]].args["rank"] == task.args["rank"]


def test_idle_sleep_and_append_equal_nccls_account(lab, nccl):
    if not has_plugins(nccl):
        pytest.skip("NCCL gives no account of these before 2.23; test_spans.py counts them")
    arguments = f"--size 1K --warmup 1 --iters 5 --pause-ms 20 --oracle {lab.directory}"
    job = lab.job(nccl, arguments, NCCL_ORACLE_MASK="0x3f")
    tracer = lab.attach(job, "--detail", "step")
    job.run().finish()
    trace, account = tracer.trace(), Account(lab.directory, job, nccl)

    for rank in (0, 1):
        for name in ("Idle", "Sleep", "Append"):
            ours = [
                span for span in trace.of("ctrl", rank=rank) if span.name == name and span.whole
            ]
            theirs = [
                pair for pair in account.activities(rank, name) if pair[0]["ns"] > trace.origin_ns
            ]
            assert ours
            for span, (begin, end) in zip(ours, theirs, strict=True):
                lead_ns(trace.origin_ns + span.start, begin)
                lead_ns(trace.origin_ns + span.end, end)
                assert span.args.get("appended") == end.get("appended")
