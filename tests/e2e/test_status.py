"""`commbpf status`, and a capture's readings, on jobs that are hung, healthy, idle or stopped."""

import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import time
from pathlib import Path

import kernel
import pytest
from harness import (
    COMMBPF,
    JOB,
    NOBODY,
    PATIENCE_S,
    ROOT,
    Job,
    Process,
    Trace,
    commbpf,
    strict_json,
)
from mpi_account import WORKLOADS, start
from mpi_builds import DEBIAN_MPICH, DEBIAN_OPEN_MPI
from test_gloo import ENVIRONMENT, free_port
from test_hostile_memory import offsets_of

MOVING, STUCK, CANNOT_TELL = 0, 3, 4
# Longer than a test waits, so a run with this must return early.
LONG = "1h"
SHORT = "300ms"
SOAK_KILLS = 200
SOAK_TABLES = 10


class Status:
    def __init__(self, pid, stuck_after, *options, program=COMMBPF, **how):
        command = [program, "status", "-p", pid, "--json", "--stuck-after", stuck_after, *options]
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE_S, **how
        )
        assert result.stdout, result.stderr
        self.code, self.json = result.returncode, strict_json(result.stdout)
        assert self.json["format"] == 1

    def __repr__(self):
        return f"<exit {self.code}: {self.json}>"

    def of(self, subject, **wanted):
        wanted["subject"] = subject
        return [state for state in self.json["states"] if wanted.items() <= state.items()]


def settled(job, condition=lambda status: True, *options, **how):
    """A job says that it is about to hang some time before all of its threads have come to rest."""

    def is_settled():
        job.status = Status(getattr(job, "pids", job.pid), SHORT, *options, **how)
        waiting = job.status.of("op") + job.status.of("call")
        still = all(state.get("stalled_us", 0) >= 300_000 for state in waiting)
        return job.status.code == STUCK and still and condition(job.status)

    deadline = time.monotonic() + PATIENCE_S
    while not is_settled():
        assert time.monotonic() < deadline, job.status
    return job.status


def pick(state, *keys):
    return tuple(state.get(key) for key in keys)


def diagnosed(path, status):
    """`diagnose` must come to the same from the saved snapshot."""
    result = commbpf("diagnose", "--json", path)
    keys = ("findings", "conclusive", "notes")
    assert pick(strict_json(result.stdout), *keys) == pick(status.json, *keys)
    return result.returncode


def hung(lab, nccl, arguments="", **environment):
    """Rank 1 of 2 stops after three iterations."""
    job = lab.job(nccl, f"--hang 1 --at 3 --iters 9 {arguments}", **environment).release()
    return job.wait_for("^rank 0 iteration 2")


def thread_states(pids):
    stats = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return {path.read_text().rsplit(")", 1)[1].split()[0] for path in stats}


@pytest.mark.every_build
def test_a_hung_collective(lab, nccl):
    job = hung(lab, nccl, "--op broadcast,allreduce --size 4M", NCCL_ALLGATHERV_ENABLE="0")
    # Rank 0 is the root of the broadcast, which ends or not as the buffers allow.
    status = settled(job, lambda status: status.of("comm", rank=0, launched=8))

    victim, culprit = status.of("comm")
    assert pick(victim, "pid", "rank", "nranks", "launched") == (job.rank_pids[0], 0, 2, 8)
    assert pick(culprit, "pid", "rank", "nranks", "launched") == (job.rank_pids[1], 1, 2, 6)
    assert victim["comm"] == culprit["comm"]
    assert pick(victim, "op", "error", "one_host") == ("allreduce", None, None)
    assert victim.get("phase", "ready") == "ready"
    if nccl.version >= 22600:
        none = dict.fromkeys(["reduce", "allgather", "reducescatter"], 0)
        assert culprit["launched_by_op"] == none | {"broadcast": 3, "allreduce": 3}
    assert [pick(state, "complete", "phase") for state in status.of("process")] == [
        (True, "running")
    ] * 2

    ops = status.of("op")
    assert {pick(op, "pid", "comm", "peer") for op in ops} == {(victim["pid"], victim["comm"], 1)}
    assert {pick(op, "op", "seq") for op in ops} <= {("broadcast", 6), ("allreduce", 7)}
    receives = status.of("op", direction="recv")
    assert {pick(op, "op", "dtype", "step", "waits_for") for op in receives} == {
        ("allreduce", "float32", 0, "peer")
    }
    assert len({op["channel"] for op in receives}) == len(receives)


def test_a_healthy_loop_and_then_an_idle_job(lab, nccl):
    job = lab.job(nccl, "--iters 0 --size 1K --warmup 2")
    idle = Status(job.pid, LONG)
    assert (idle.code, idle.json["verdict"], idle.of("op")) == (MOVING, "idle", [])
    assert [comm["launched"] for comm in idle.of("comm")] == [2, 2]

    job.release().run_on(2)
    status = Status(job.pid, LONG)
    assert (status.code, status.json["verdict"]) == (MOVING, "progress"), status


@pytest.mark.parametrize("protocol", ["Simple", "LL"])
@pytest.mark.matrix
def test_a_send_waits_for_its_peer_or_for_its_gpu(lab, newest_nccl, protocol):
    job = hung(lab, newest_nccl, "--decline-sends 1 --size 64K", NCCL_PROTO=protocol)
    sends = settled(job).of("op", direction="send")
    assert {pick(op, "step", "waits_for") for op in sends} == {(0, "peer")}
    job.kill()

    arguments = "--slow-gpu 1 --delay-ms 100000 --size 64K"
    job = lab.job(newest_nccl, arguments, NCCL_PROTO=protocol).release()
    status = settled(job, lambda status: status.of("op", rank=1))
    assert {op["waits_for"] for op in status.of("op", rank=1, direction="send")} == {"gpu"}


@pytest.mark.matrix
def test_sends_and_receives(lab, newest_nccl):
    status = settled(hung(lab, newest_nccl, "--op sendrecv --size 1K"))
    assert [pick(op, "rank", "op", "peer", "seq", "waits_for") for op in status.of("op")] == [
        (0, "recv", 1, None, "peer")
    ]


@pytest.mark.every_build
def test_the_heap_is_searched_for_every_communicator(lab, nccl):
    job = lab.job(nccl, "--split 1 --split-share --warmup 1 --size 1K", NCCL_RAS_ENABLE="0")
    status = Status(job.pid, LONG)
    for pid in job.rank_pids:
        assert len({comm["comm"] for comm in status.of("comm", pid=pid)}) == 2
    assert len({comm["comm"] for comm in status.of("comm")}) == 2
    assert all(state["complete"] for state in status.of("process"))


@pytest.mark.matrix
def test_on_one_host_only_the_counts_show(lab, newest_nccl):
    job = hung(lab, newest_nccl, "--ranks-per-host 2")
    job.wait_until(lambda: Status(job.pid, "1ms").of("comm", launched=4))
    status = Status(job.pid, SHORT)
    assert status.code == STUCK and not status.of("op")
    assert [pick(comm, "launched", "one_host") for comm in status.of("comm")] == [
        (4, True),
        (3, True),
    ]
    assert all(comm["stalled_us"] >= 300_000 for comm in status.of("comm"))


def test_on_one_host_a_job_is_never_called_idle(lab, newest_nccl):
    job = lab.job(newest_nccl, "--ranks-per-host 2 --size 1K --iters 0 --pause-ms 600")
    path = lab.directory / "snapshot.json"
    status = Status(job.pid, SHORT, "-o", path)
    assert (status.code, status.json["verdict"]) == (CANNOT_TELL, "unknown")
    assert "invisible" in status.json["notes"][0] and "one host" in status.json["notes"][0]
    assert diagnosed(path, status) == CANNOT_TELL

    job.release().run_on(1)
    assert Status(job.pid, LONG).json["verdict"] == "progress"


def test_ctrl_c_ends_the_watch_and_keeps_the_snapshot(lab, newest_nccl):
    job, path = hung(lab, newest_nccl, "--size 1K"), lab.directory / "snapshot.json"
    settled(job)
    watcher = lab.start(
        Process, [COMMBPF, "status", "-p", job.pid, "--stuck-after", LONG, "-o", path]
    )
    watcher.wait_for("^Active proxy ops").popen.send_signal(signal.SIGINT)
    watcher.wait(CANNOT_TELL)
    assert [span.name for span in Trace(path).spans if span.name == "Recv"]


def test_a_culprit_on_another_node_is_not_called_absent(lab, newest_nccl):
    job = hung(lab, newest_nccl, "--size 1K")
    job.pids = job.rank_pids[0]
    [finding] = settled(job).json["findings"]
    assert finding["ranks"] == [1] and finding["processes"] == []


@pytest.mark.matrix
@pytest.mark.every_build
def test_a_rank_that_never_joins(lab, nccl):
    job = lab.start(Job, [JOB, "--lib", nccl.path, "--ranks", "3", "--skip-init", "2"])
    job.wait_for("^rank 2 stays out$")

    def all_wait(status):
        return {call["rank"] for call in status.of("call", nranks=3)} == {0, 1}

    status = settled(job, all_wait)
    assert len(status.of("call", call="ncclCommInitRank")) == 2
    assert {comm.get("phase", "init") for comm in status.of("comm")} == {"init"}


def test_a_stopped_job_stays_stopped_and_a_dead_rank_is_named(lab, newest_nccl):
    job = hung(lab, newest_nccl)
    settled(job)
    victim, culprit = job.rank_pids
    for pid in job.pid, victim:
        os.kill(pid, signal.SIGSTOP)
    job.wait_until(lambda: thread_states([job.pid, victim]) == {"T"})
    os.kill(culprit, signal.SIGKILL)
    job.wait_until(lambda: len(os.listdir(f"/proc/{culprit}/task")) == 1)
    job.wait_until(lambda: thread_states([culprit]) == {"Z"})

    status = Status(job.pid, SHORT)
    assert status.code != MOVING
    assert {pick(op, "pid", "peer", "seq") for op in status.of("op")} == {(victim, 1, 3)}
    assert {state["pid"]: state["phase"] for state in status.of("process")} == {
        victim: "stopped",
        culprit: "exited",
    }
    assert thread_states([victim]) == {"T"}


@pytest.mark.matrix
def test_an_error_and_the_last_warning(lab, newest_nccl):
    job = hung(lab, newest_nccl, NCCL_DEBUG="WARN")
    settled(job)
    os.kill(job.pid, signal.SIGSTOP)
    job.wait_until(lambda: thread_states([job.pid]) == {"T"})
    os.kill(job.rank_pids[1], signal.SIGKILL)
    job.wait_until(lambda: Status(job.rank_pids[0], "1ms").of("comm", error="remote_error"))

    [warning] = Status(job.rank_pids[0], "1ms").json["last_warnings"]
    job.wait_for(re.escape(warning["text"]))
    assert (
        warning["text"] in commbpf("status", "-p", job.rank_pids[0], "--stuck-after", "1ms").stdout
    )


def test_the_last_warning_of_a_job_that_does_not_log(lab, nccl):
    def provoke(statement):
        caller.do(f"{statement}; print('said', nccl.ncclGetLastError(None).decode())")
        return re.findall("^said (.+)", caller.output, re.M)[-1]

    caller = lab.caller(nccl.path).do("nccl.ncclGetLastError.restype = ctypes.c_char_p")
    first = provoke("nccl.ncclCommCount(None, None)")
    assert [each["text"] for each in Status(caller.pid, LONG).json["last_warnings"]] == [first]

    tracer = lab.attach(caller).wait_for(f"of process {caller.pid}.*: {re.escape(first)}$")
    second = provoke("nccl.ncclCommUserRank(None, None)")
    logs = [event for event in tracer.stop().instants if event.get("cat") == "log"]
    assert [(log["name"], log["args"]["from_memory"]) for log in logs] == [
        (first, True),
        (second, True),
    ]
    assert first != second and tracer.output.count(first) == tracer.output.count(second) == 1


def test_the_tables_come_first_and_no_probe_is_placed(lab, newest_nccl):
    job = hung(lab, newest_nccl, "--size 1K")
    untouched = kernel.code_of(job.rank_pids[0], newest_nccl)
    status = lab.start(Process, [COMMBPF, "status", "-p", job.pid, "--stuck-after", LONG])
    status.wait_for("^Communicators$")
    probed = kernel.code_of(job.rank_pids[0], newest_nccl) != untouched
    assert not probed and not re.search(
        "bpf[-_](prog|link|map)|perf_event", str(kernel.files_held_by(status.pid))
    )
    assert status.popen.poll() is None


def test_the_tables_and_the_saved_trace(lab, newest_nccl):
    job = hung(lab, newest_nccl, "--size 1K")
    path = lab.directory / "snapshot.json.gz"
    status = settled(job, lambda status: status.of("op", step=1), "-o", path)

    trace = Trace(path)
    outside = ("host", "world_rank")
    states = [
        {k: v for k, v in state.items() if k not in outside} for state in status.json["states"]
    ]
    assert trace.named("state") == states
    assert [comm["rank"] for _, comm in trace.comms] == [0, 1]
    assert (
        sorted(pick(span.args, "peer", "unfinished") for span in trace.of("proxy"))
        == [(1, True)] * 2
    )
    assert commbpf("report", path).returncode == 0
    assert trace.start["stuck_after_us"] == 300_000 and diagnosed(path, status) == STUCK

    result = commbpf("status", "-p", job.pid, "--stuck-after", SHORT, "-o", "-")
    assert result.returncode == STUCK and strict_json(result.stdout)[-1]["name"] == "commbpf.end"
    comm = status.of("comm")[0]["comm"]
    row = rf"^ +0 +{job.rank_pids[0]} +nccl +{comm} +0/2 +allreduce +3 +0 +recv +1 +0/2 +peer +0$"
    assert re.search(row, result.stderr, re.M), result.stderr
    assert status.json["findings"][0]["kind"] + ": " in result.stderr


def test_a_capture_reads_a_hung_job_at_both_ends(lab, nccl):
    job = hung(lab, nccl, "--size 1K", NCCL_RAS_ENABLE="0")
    expected = settled(job, lambda status: status.of("op", step=1))
    tracer = lab.attach(job)
    tracer.wait_until(lambda: tracer.path.read_text().count('"subject":"process"') == 2)
    trace = tracer.stop()

    keys = ("pid", "comm", "seq", "direction", "peer", "step", "waits_for")
    ops = [state for state in trace.named("state") if state["subject"] == "op"]
    assert [pick(op, *keys) for op in ops] == [pick(op, *keys) for op in expected.of("op")] * 2
    assert ["stalled_us" in op for op in ops] == [False, False, True, True]
    assert all(op["stalled_us"] * 1000 <= trace.length_ns for op in ops[2:])
    assert len(trace.comms) == 2


def test_it_needs_no_root(lab, newest_nccl, public_directory):
    program, rig, library = (
        shutil.copy(path, public_directory) for path in (COMMBPF, JOB, newest_nccl.path)
    )
    for part in JOB.parent.glob("lib*"):
        shutil.copy(part, public_directory)
    nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": public_directory}
    job = lab.start(Job, [rig, "--lib", library, "--hang", "1", "--at", "1"], **nobody)
    job.wait_for("^rank 0 iteration 0")
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if not scope.exists() or scope.read_text() == "0\n":
        assert settled(job, program=program, **nobody).of("op", rank=0, seq=1)

    other = subprocess.run(
        [program, "status", "-p", str(job.pid)],
        capture_output=True,
        text=True,
        **nobody | {"user": 1},
    )
    assert other.returncode == 1 and "no permission" in other.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("", 2, "one of -p PID and --all"),
        ("--all -p 1", 2, "one of -p PID and --all"),
        ("-p 1 --stuck-after 0", 2, "more than zero"),
        ("-p 1 --json -o -", 2, "give -o a file"),
        ("-p {sleeper}", 1, "no supported library"),
        ("-p {sleeper} -o /nowhere/file", 1, "/nowhere/file"),
    ],
)
def test_refusals(lab, arguments, code, message):
    sleeper = lab.start(Process, ["sleep", "100"])
    result = commbpf("status", *arguments.format(sleeper=sleeper.pid).split())
    assert (result.returncode, result.stdout) == (code, "") and message in result.stderr


def test_all_finds_the_job(lab, newest_nccl):
    script = f"""
        {JOB} --lib {newest_nccl.path} --gate < <(sleep 100) >log &
        until grep -q ^ready log; do sleep 0.01; done
        {COMMBPF} status --all --json"""
    command = ["unshare", "--pid", "--mount-proc", "--kill-child", "bash", "-c", script]
    result = subprocess.run(command, cwd=lab.directory, capture_output=True, text=True, check=True)
    states = strict_json(result.stdout)["states"]
    assert [state["world_rank"] for state in states if state["subject"] == "process"] == [0, 1]


def mpi_scene(lab, mpi, scene):
    program = lab.directory / "stalls"
    if not program.exists():
        mpi.compile(program, WORKLOADS / "mpi_stalls.c")
    job = start(lab, mpi, 3, program, scene).wait_at("the scene")
    lab.cleanup.callback(end_ranks, job)
    return job


def end_ranks(job):
    """Ranks that spin can outlive their launcher."""
    if job.popen.poll() is None:
        for pid in job.rank_pids:
            os.kill(pid, signal.SIGKILL)
    job.kill()


def blocked(job, mpi, calls):
    """MPICH keeps no count that would show a stall."""

    def has_all(status):
        return [call["call"] for call in status.of("call")] == calls

    if mpi.family == "openmpi":
        return settled(job, has_all)
    job.wait_until(lambda: has_all(Status(job.pid, "1ms")))
    status = Status(job.pid, SHORT)
    assert status.code != MOVING and not any("stalled_us" in call for call in status.of("call"))
    return status


def test_an_open_mpi_deadlock(lab):
    test_an_mpi_deadlock(lab, DEBIAN_OPEN_MPI)


@pytest.mark.matrix
def test_an_mpi_deadlock(lab, mpi):
    job = mpi_scene(lab, mpi, "cycle")
    status = blocked(job, mpi, ["MPI_Waitall", "MPI_Ssend", "MPI_Recv"])

    wait, send, receive = status.of("call")
    assert [call["pid"] for call in (wait, send, receive)] == job.rank_pids
    assert [call["tag"] for call in (receive, send)] == [40, 41]
    assert len(status.of("comm")) == 6
    # The standard ABI's functions keep only MPICH's own form of a handle.
    if mpi.standard_abi:
        return
    keys = ("op", "rank", "nranks", "peer")
    assert pick(receive, *keys) == ("recv", 0, 3, 1)
    assert pick(send, *keys) == ("send", 1, 3, 2)
    assert [comm["rank"] for comm in status.of("comm", comm=send["comm"])] == [2, 1, 0]
    if mpi.family == "openmpi":
        assert pick(wait, *keys, "tag") == ("recv", 2, 3, 0, 42)
        assert all("bytes" in call for call in status.of("call"))
    assert {call.get("bytes", 800) for call in status.of("call")} == {800}


@pytest.mark.matrix
def test_an_mpi_rank_that_never_arrives(lab, mpi):
    job = mpi_scene(lab, mpi, "absent")
    status = blocked(job, mpi, ["MPI_Allreduce"] * 2)

    calls = status.of("call", op="allreduce")
    assert [pick(call, "world_rank", "peer") for call in calls] == [(0, None), (2, None)]
    assert status.of("process", world_rank=1, complete=True)
    if not mpi.standard_abi:
        assert [call["rank"] for call in calls] == [2, 0]
        assert status.of("comm", world_rank=1, comm=calls[0]["comm"], rank=1)


@pytest.mark.matrix
def test_a_stopped_mpi_job(lab, mpi):
    job = mpi_scene(lab, mpi, "absent")
    blocked(job, mpi, ["MPI_Allreduce"] * 2)
    for pid in job.rank_pids:
        os.kill(pid, signal.SIGSTOP)
    job.wait_until(lambda: thread_states(job.rank_pids) == {"T"})

    status = Status(job.pid, SHORT)
    assert status.code != MOVING and len(status.of("process", phase="stopped")) == 3
    assert [pick(call, "world_rank", "call") for call in status.of("call")] == [
        (0, "MPI_Allreduce"),
        (2, "MPI_Allreduce"),
    ]
    assert thread_states(job.rank_pids) == {"T"}


def test_a_capture_pauses_no_thread(lab):
    """A pause takes a thread off its CPU of its own accord, which a spinning rank never does."""

    def sleeps():
        return [int(kernel.status_of(pid, "voluntary_ctxt_switches")) for pid in job.rank_pids]

    job = mpi_scene(lab, DEBIAN_OPEN_MPI, "cycle")
    at_first = sleeps()
    blocked(job, DEBIAN_OPEN_MPI, ["MPI_Waitall", "MPI_Ssend", "MPI_Recv"])
    after_status = sleeps()
    assert all(before < after for before, after in zip(at_first, after_status, strict=True))

    tracer = lab.attach(job)
    tracer.wait_until(lambda: tracer.path.read_text().count('"subject":"process"') == 3)
    readings = [state for state in tracer.stop().named("state") if state["subject"] == "process"]
    assert [reading["complete"] for reading in readings] == [False] * 6
    assert sleeps() == after_status


def test_an_armci_call_and_the_mpi_call_within_it(lab):
    source = WORKLOADS / "armci_stall.c"
    program = DEBIAN_OPEN_MPI.compile(lab.directory / "stall", source, "-larmci-openmpi")
    job = start(lab, DEBIAN_OPEN_MPI, 2, program).wait_at("start").open("start")
    lab.cleanup.callback(end_ranks, job)
    job.wait_until(lambda: Status(job.pid, SHORT).code == STUCK)
    calls = Status(job.pid, "1ms").of("call", op="barrier")
    assert {pick(call, "world_rank", "lib", "call") for call in calls} == {
        (0, "armci", "ARMCI_Barrier"),
        (0, "mpi", "MPI_Barrier"),
    }


@pytest.mark.matrix
def test_a_capture_names_mpi_communicators_as_status_does(lab):
    job = mpi_scene(lab, DEBIAN_OPEN_MPI, "loop")
    status = Status(job.pid, LONG)
    assert status.json["verdict"] == "progress"
    tracer = lab.attach(job)
    tracer.wait_until(lambda: "MPI_Allreduce" in tracer.path.read_text())
    trace = tracer.stop()

    [comm] = {span.args["comm"] for span in trace.of("coll")}
    assert [state["rank"] for state in status.of("comm", comm=comm)] == [2, 1, 0]
    assert {pick(p, "world_size", "job") for p in trace.processes.values()} == {
        (3, trace.processes[1]["job"])
    }


@pytest.mark.matrix
@pytest.mark.parametrize("scene", ["loop", "uneven", "poll"])
def test_a_tight_mpi_loop_never_looks_stalled(lab, mpi, scene):
    status = Status(mpi_scene(lab, mpi, scene).pid, "1s")
    assert status.code != STUCK, status
    if scene == "poll":
        assert status.code == CANNOT_TELL
    elif mpi.family == "openmpi":
        assert status.json["verdict"] == "progress"


def test_an_mpich_rank_that_is_only_slow_is_not_called_absent(lab):
    status = Status(mpi_scene(lab, DEBIAN_MPICH, "uneven").pid, SHORT)
    assert status.json["findings"] == [] and status.json["verdict"] != "idle"


def tracers(pids):
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return {int(re.search(r"TracerPid:\t(\d+)", text)[1]) for text in texts} - {0}


@pytest.mark.parametrize("kills", [2, pytest.param(SOAK_KILLS, marks=pytest.mark.soak)])
def test_killing_it_amid_a_pause_leaves_the_job_running(lab, kills):
    job = mpi_scene(lab, DEBIAN_OPEN_MPI, "poll")
    ranks = job.rank_pids
    for _ in range(kills):
        status = lab.start(Process, [COMMBPF, "status", "-p", job.pid, "--stuck-after", LONG])
        # A pause is far shorter than wait_until() sleeps.
        while not tracers(ranks):
            assert status.popen.poll() is None, status.output
        status.kill()
        job.wait_until(lambda: not tracers(ranks))
        assert not thread_states(ranks) & {"t", "T"}
    assert job.popen.poll() is None
    print(f"{kills} kills amid a pause left the job running")


@pytest.mark.soak
def test_killing_it_at_any_moment_leaves_the_job_running(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --iters 0 --check --pause-ms 1").release()
    chance = random.Random(1)
    for _ in range(SOAK_KILLS):
        status = lab.start(Process, [COMMBPF, "status", "-p", job.pid])
        time.sleep(chance.uniform(0, 0.2))
        status.popen.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        status.kill()
        job.run_on(2)
    assert not thread_states(job.rank_pids) & {"t", "T"}
    print(f"{SOAK_KILLS} kills at random moments left the job running")


def time_the_tables(name, pids):
    times = []
    for _ in range(SOAK_TABLES):
        start_s = time.monotonic()
        command = [COMMBPF, "status", "-p", str(pids)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as status:
            assert status.stdout.readline() == b"Processes\n"
            times.append(time.monotonic() - start_s)
            status.kill()
    print(f"tables of {name}: median {statistics.median(times):.2f} s, most {max(times):.2f} s")
    assert max(times) < 2


@pytest.mark.soak
def test_the_tables_of_nccl_come_within_two_seconds(lab, nccl):
    time_the_tables(f"8 ranks of NCCL {nccl.name}", hung(lab, nccl, "--ranks 8 --size 1K").pid)


@pytest.mark.soak
def test_the_tables_of_mpi_come_within_two_seconds(lab, mpi):
    time_the_tables(f"3 ranks of {mpi.id}", mpi_scene(lab, mpi, "cycle").pid)


@pytest.mark.soak
def test_the_tables_of_gloo_come_within_two_seconds(lab, torch):
    stop = lab.directory / "stop"
    job, *_ = gloo_loop(lab, torch, stop)
    time_the_tables("3 looping ranks of PyTorch", job.pids)
    stop.touch()
    time_the_tables("3 hung ranks of PyTorch", job.wait_for("^launched").pids)


def gloo_loop(lab, torch, stop):
    environment = os.environ | ENVIRONMENT | {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1"}
    environment["MASTER_PORT"] = str(free_port())
    command = [torch.python, ROOT / "tests/workloads/gloo_stalls.py", stop]
    ranks = [lab.start(Process, command, env=environment | {"RANK": str(i)}) for i in range(3)]
    ranks[0].pids = ",".join(str(rank.wait_for("^looping").pid) for rank in ranks)
    return ranks


def test_gloo(lab, torch):
    stop = lab.directory / "stop"
    ranks = gloo_loop(lab, torch, stop)
    job = ranks[0]
    assert Status(job.pids, LONG).json["verdict"] == "progress"

    stop.touch()
    [before] = {
        int(rank.wait_for(r"^launched \d+\n").search(r"launched (\d+)")[1]) for rank in ranks
    }
    status = settled(job, lambda status: len(status.of("call")) == 3)
    reduce, receive, barrier = status.of("call")
    keys = ("call", "rank", "nranks", "peer", "tag", "bytes")
    assert pick(reduce, *keys) == ("gloo::allreduce", 0, 3, None, None, 1200)
    assert pick(receive, *keys) == ("gloo::recv", 1, 3, 2, 77, 200)
    assert pick(barrier, *keys) == ("gloo::barrier", 1, 2, None, None, 0)
    assert reduce["comm"] == receive["comm"] != barrier["comm"]

    assert (reduce["seq"], barrier["seq"]) == (before, 1)
    world = status.of("comm", comm=reduce["comm"])
    assert [comm["launched"] for comm in world] == [before + 1, before, before]
    assert [comm["launched"] for comm in status.of("comm", comm=barrier["comm"])] == [1, 2]


FORGE = """
def block(size, **members):
    kept.append((ctypes.c_char * size)())
    for name, value in members.items():
        point(ctypes.addressof(kept[-1]), name, value)
    return ctypes.addressof(kept[-1])

def point(base, name, value):
    kind = ctypes.c_uint32 if value < 1 << 16 else ctypes.c_uint64
    kind.from_address(base + at[name]).value = value

batch = block(1 << 17, batch_count=1, batch_state=2, sub_steps=4, sub_connection=block(4096))
proxy = block(1 << 16, proxy_active=batch)
magic = dict.fromkeys(("comm_magic", "comm_end_magic"), 0x0280028002800280)
comm = block(4 << 20, **magic, comm_nranks=2, comm_proxy=proxy, comm_top_ranks=block(4096))
comms = (ctypes.c_uint64 * 1)(comm)
ctypes.c_uint64.from_address(symbols["ncclComms"]).value = ctypes.addressof(comms)
ctypes.c_int.from_address(symbols["nNcclComms"]).value = 1
ctypes.memset(symbols["ncclLastError"], 0x1b, 1024)
"""


def forger(lab, nccl):
    if nccl.version < 22400:
        pytest.skip("NCCL lists its communicators from 2.24")
    listing = subprocess.run(["nm", nccl.path], capture_output=True, text=True).stdout
    wanted = "ncclGetVersion|ncclComms|nNcclComms|ncclLastError"
    found = {n: int(a, 16) for a, n in re.findall(rf"^(\w+) \w ({wanted})$", listing, re.M)}
    caller = lab.caller(nccl.path)
    address = "ctypes.cast(nccl.ncclGetVersion, ctypes.c_void_p).value"
    caller.do(f"base = {address} - {found['ncclGetVersion']}; at = {offsets_of(nccl)}")
    caller.do(f"kept = []; symbols = {{name: base + at for name, at in {found}.items()}}")
    return caller.do(f"exec({FORGE!r})")


def test_a_fork_is_not_given_its_parents_communicators(lab, newest_nccl):
    caller = forger(lab, newest_nccl).do("import signal")
    caller.do("os.fork() or (print('child', os.getpid(), flush=True), signal.pause())")
    child = int(caller.wait_for(r"child \d+\n").search(r"child (\d+)")[1])
    lab.cleanup.callback(os.kill, child, signal.SIGKILL)

    status = Status(caller.pid, "1ms")
    assert {state["pid"] for state in status.json["states"]} == {caller.pid} and status.of("op")
    caller.wait_until(lambda: thread_states([child]) == {"S"})
    assert [state["subject"] for state in Status(child, "1ms").json["states"]] == ["process"]


@pytest.mark.parametrize(
    ("damage", "ops", "complete"),
    [
        ("pass", [0], True),
        ("point(batch, 'args_waiter', batch)", [None], True),
        ("point(batch, 'batch_next', batch)", [], False),
        ("point(batch, 'batch_next', 4096)", [0], False),
        ("point(batch, 'batch_count', 60000)", [], False),
        ("comms[0] = 4096", [], False),
    ],
)
def test_lists_that_loop_or_dangle(lab, newest_nccl, damage, ops, complete):
    caller = forger(lab, newest_nccl).do(damage)
    status = Status(caller.pid, "1ms")
    assert [op.get("queued") for op in status.of("op")] == ops
    assert [state["complete"] for state in status.of("process")] == [complete]
    assert [warning["text"] for warning in status.json["last_warnings"]] == ["?" * 1023]
