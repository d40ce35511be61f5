"""Jobs whose processes and libraries come and go during a capture."""

import os
import shlex
import signal
import statistics
from pathlib import Path

import kernel
import pytest
from harness import CALLER, JOB, Caller, Job, Process, report


def job_line(nccl, arguments):
    return f"{JOB} --lib {nccl.path} --gate --size 1K {arguments}"


def counts(trace):
    return [(trace.processes[call.pid]["pid"], call.args["count"]) for call in trace.of("api")]


def test_a_launcher_that_restarts_its_ranks(lab, newest_nccl):
    script = f"{job_line(newest_nccl, '--iters 2')}; {job_line(newest_nccl, '--iters 3')}"
    launcher = lab.start(Job, ["sh", "-c", script]).wait_for("^ready$")
    tracer = lab.attach(launcher)
    launcher.run().send().wait_until(lambda: launcher.output.count("ready") == 2)
    tracer.wait_for_attaches(4)
    launcher.finish()
    trace = tracer.trace()

    pids = launcher.rank_pids
    colls = [trace.processes[c.pid]["pid"] for c in trace.of("coll") if c.children and c.whole]
    assert [colls.count(pid) for pid in pids] == [2, 2, 3, 3]
    gaps = {attach["pid"]: attach.get("gap_us") for attach in trace.named("attach")}
    assert [gaps[pid] is not None for pid in pids] == [False, False, True, True]
    assert {(w["pid"], w["reason"]) for w in trace.named("window")} == {(p, "exit") for p in pids}
    assert "Libraries loaded during the capture: 2, each probed within" in tracer.output
    assert [(row["members"], row["calls"]) for row in report(trace.path)["ops"]] == [("0-1", 10)]


def test_a_capture_waits_for_a_job_that_is_still_starting(lab, newest_nccl):
    job = lab.start(Job, job_line(newest_nccl, "--load-late --iters 4").split()).wait_for("started")
    tracer = lab.capture("-p", job.pid, "--wait", "3m")
    tracer.wait_until(lambda: len(os.listdir(f"/proc/{tracer.pid}/fd")) > 8)
    job.send().wait_for("^ready$")
    tracer.wait_for("^commbpf: tracing").wait_for_attaches(2)
    job.run().finish()
    assert len(tracer.trace().of("coll")) == 2 * 4


def test_a_library_loaded_later_has_its_gap_recorded(lab, newest_nccl):
    early, late = lab.caller(newest_nccl.path), lab.caller()
    tracer = lab.attach(f"{early.pid},{late.pid}")
    # While commbpf is stopped, the gap grows and a call is missed.
    tracer.popen.send_signal(signal.SIGSTOP)
    late.do(f"load('{newest_nccl.path}'); call(1); import time; time.sleep(0.4)")
    tracer.popen.send_signal(signal.SIGCONT)
    tracer.wait_for_attaches(2)
    late.do("call(2)")
    trace = tracer.stop()

    assert counts(trace) == [(late.pid, 2)]
    first, second = trace.named("attach")
    assert "gap_us" not in first and second["gap_us"] >= 400_000


def test_an_exec_begins_a_new_process(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path)
    tracer = lab.attach(caller)
    caller.do("call(1)")
    caller.do(f"print('ok', flush=True); os.execv(sys.executable, {[*map(str, CALLER), 'again']})")
    caller.do(f"load('{newest_nccl.path}')")
    tracer.wait_for_attaches(2)
    caller.do("call(2)")
    trace = tracer.stop()

    before, after = trace.processes.values()
    assert before["pid"] == after["pid"] == caller.pid
    assert (before["command"].endswith("again"), after["command"].endswith("again")) == (
        False,
        True,
    )
    assert [(call.pid, call.args["count"]) for call in trace.of("api")] == [(1, 1), (2, 2)]
    assert [window["reason"] for window in trace.named("window")] == ["exec", "signal"]


def test_a_fork_is_listed_only_if_it_calls_the_library(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path).do("import time")
    tracer = lab.attach(caller)
    caller.do("idle = os.fork() or time.sleep(600)")
    caller.do("busy = os.fork() or [(call(5), time.sleep(0.01)) for _ in range(60000)]")
    idle, busy = kernel.children_of(caller.pid)
    tracer.wait_for_attaches(2)
    trace = tracer.stop()
    for pid in (idle, busy):
        os.kill(pid, signal.SIGKILL)

    assert [process["pid"] for process in trace.processes.values()] == [caller.pid, busy]
    assert set(counts(trace)) == {(busy, 5)}


def test_an_orphan_is_still_a_descendant(lab, newest_nccl):
    # The subshell exits at once, so its child is never seen to have it as a parent.
    orphan = f"exec 3<&0; read _; ({shlex.join(map(str, CALLER))} <&3 &); echo ok; sleep 600"
    other = lab.caller(newest_nccl.path)
    launcher = lab.start(Caller, ["sh", "-c", orphan], start_new_session=True)
    lab.cleanup.callback(os.killpg, launcher.pid, signal.SIGKILL)
    tracer = lab.attach(f"{other.pid},{launcher.pid}")
    tracer.popen.send_signal(signal.SIGSTOP)
    launcher.do("").do(f"load('{newest_nccl.path}')")
    tracer.popen.send_signal(signal.SIGCONT)
    tracer.wait_for_attaches(2)
    launcher.do("call(3)")
    assert [count for _, count in counts(tracer.stop())] == [3]


@pytest.mark.parametrize("pretend", ["", "no-uprobe-multi"])
def test_a_reused_pid_is_another_process(lab, newest_nccl, pretend):
    assert kernel.has_own_pid_namespace()
    lasting, doomed = lab.caller(newest_nccl.path), lab.caller(newest_nccl.path)
    tracer = lab.attach(f"{lasting.pid},{doomed.pid}", pretend=pretend)
    doomed.do("call(1)")
    tracer.popen.send_signal(signal.SIGSTOP)
    doomed.kill()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(doomed.pid - 1))
    stranger = lab.caller(newest_nccl.path)
    assert stranger.pid == doomed.pid

    stranger.do("call(2)")
    tracer.popen.send_signal(signal.SIGCONT)
    tracer.wait_until(lambda: '"reason":"exit"' in tracer.path.read_text())
    stranger.do("import time; time.sleep(0.3); call(3)")
    lasting.do("call(4)")
    assert sorted(counts(tracer.stop())) == [(lasting.pid, 4), (doomed.pid, 1)]


def test_all_covers_jobs_that_start_before_and_after(lab, newest_nccl):
    assert kernel.has_own_pid_namespace()
    jobs = [lab.job(newest_nccl, "--size 1K --iters 1")]
    lab.start(Process, ["cat"])
    tracer = lab.capture("--all").wait_for("^commbpf: tracing 2 processes")
    jobs[0].run().finish()
    jobs.append(lab.job(newest_nccl, "--size 1K --iters 2"))
    tracer.wait_for_attaches(4)
    jobs[1].run().finish()
    trace = tracer.stop()

    assert trace.end["reason"] == "signal"
    expected = jobs[0].rank_pids + 2 * jobs[1].rank_pids
    assert sorted(trace.processes[coll.pid]["pid"] for coll in trace.of("coll")) == sorted(expected)


def test_all_on_a_node_with_no_job(lab):
    assert kernel.has_own_pid_namespace()
    tracer = lab.capture("--all", "-d", "100ms")
    assert not tracer.trace().processes
    assert "no process used a supported library" in tracer.output


@pytest.mark.parametrize("pretend", ["", "no-uprobe-multi"])
def test_two_captures_of_one_job_do_not_disturb_each_other(lab, newest_nccl, pretend):
    caller = lab.caller(newest_nccl.path)
    first = lab.attach(caller, pretend=pretend)
    caller.do("call(1)")
    second = lab.attach(caller)
    caller.do("call(2)")
    assert [count for _, count in counts(first.stop())] == [1, 2]
    caller.do("call(3)")
    assert [count for _, count in counts(second.stop())] == [2, 3]


def test_a_child_of_vfork_is_not_given_its_parents_calls(lab, newest_nccl):
    gate = lab.directory / "gate"
    os.mkfifo(gate)
    caller = lab.caller(newest_nccl.path).do("import threading, time")
    tracer = lab.attach(caller, pretend="no-uprobe-multi")
    # The child shares the caller's memory until the FIFO opens. ctypes lets other threads run.
    caller.do("c = ctypes.CDLL(None); actions = ctypes.create_string_buffer(256)")
    caller.do(f"c.posix_spawn_file_actions_addopen(actions, 9, b'{gate}', os.O_RDONLY, 0)")
    caller.do("spawn = (None, b'/bin/true', actions, None, (ctypes.c_char_p * 2)(b'true'), None)")
    caller.do("threading.Thread(target=c.posix_spawn, args=spawn).start(); time.sleep(0.4)")
    assert len(kernel.children_of(caller.pid)) == 1
    caller.do("call(7)")
    gate.write_text("")
    assert counts(tracer.stop()) == [(caller.pid, 7)]


def test_classic_probes_end_with_the_main_thread(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path).do("import threading, time")
    tracer = lab.attach(caller, pretend="no-uprobe-multi")
    caller.do("threading.Thread(target=time.sleep, args=[600]).start()")
    caller.send("ctypes.CDLL(None).syscall(60, 0)  # exit, of this thread alone")
    tracer.wait_until(lambda: "commbpf.window" in tracer.path.read_text())
    assert [window["reason"] for window in tracer.stop().named("window")] == ["main_thread_exit"]


@pytest.mark.soak
def test_a_new_rank_is_probed_within_200_ms(lab, newest_nccl):
    script = f"for _ in $(seq 40); do {job_line(newest_nccl, '--iters 1')}; done"
    launcher = lab.start(Job, ["sh", "-c", script]).wait_for("^ready$")
    tracer = lab.attach(launcher)
    for generation in range(1, 41):
        tracer.wait_for_attaches(2 * generation)
        launcher.send().send()
    gaps = [attach["gap_us"] / 1000 for attach in tracer.trace().named("attach")[2:]]
    print(f"{len(gaps)} gaps: median {statistics.median(gaps):.0f} ms, most {max(gaps):.0f} ms")
    assert max(gaps) < 200


@pytest.mark.soak
def test_more_processes_than_taps_can_come_and_go(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path).do("import time")
    tracer = lab.attach(caller)
    worker = "os.fork() or ([(call(5), time.sleep(0.1)) for _ in range(20)], os._exit(0))"
    for _ in range(12):
        caller.do(f"[os.waitpid(pid, 0) for pid in [{worker} for _ in range(100)]]")
    assert len(tracer.stop().processes) == 1 + 1200
