"""Outputs that are slow or full, probes that run away, and limits on a trace's size."""

import itertools
import json
import signal
import subprocess
import time

import kernel
import pytest
from harness import COMMBPF, Trace, Tracer, commbpf, report, strict_json

# A call, a task, its planned op, the plan, and the start and stop of a send and a receive.
RECORDS_EACH = 8


def check_accounts(trace, calls):
    assert trace.end["lost"] == trace.end["ring_full"] > 0
    assert trace.end["records"] + trace.end["lost"] == RECORDS_EACH * calls
    whole = [coll for coll in trace.of("coll") if coll.whole]
    assert 0 < len(whole) < calls
    for coll in whole:
        assert sorted(op.name for op in coll.children if op.whole) == ["Recv", "Send"]


def test_behind_a_stopped_commbpf_every_record_is_written_or_counted(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --count 100 --iters 100 --check")
    tracer = lab.attach(job)
    job.release().run_on(1)
    tracer.popen.send_signal(signal.SIGSTOP)
    # Each all-reduce puts about 1 KiB in a ring of 4 MiB.
    job.wait_until(lambda: job.iterations >= 80)
    tracer.popen.send_signal(signal.SIGCONT)
    job.finish()
    trace = tracer.trace()
    check_accounts(trace, calls=2 * 100 * 100)
    assert f"Events lost: {trace.end['lost']} (ring_full" in tracer.output


def attach_through_a_pipe(lab, job, *arguments):
    command = [COMMBPF, "-p", job.pid, "-o", "-", *arguments]
    return lab.start(Tracer, command, stdout=subprocess.PIPE).wait_for("^commbpf: tracing")


def test_behind_a_slow_output_every_record_is_written_or_counted(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --count 100 --iters 160 --check")
    tracer = attach_through_a_pipe(lab, job)
    job.run().finish()
    assert kernel.heap_bytes(tracer) < 64 << 20

    tracer.path = lab.directory / "piped.json"
    tracer.path.write_bytes(tracer.popen.stdout.read())
    check_accounts(tracer.trace(), calls=2 * 100 * 160)


def test_a_blocked_output_keeps_no_probe_past_the_deadline(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --count 100 --iters 0 --check")
    untouched = kernel.code_of(job.rank_pids[0], newest_nccl)
    tracer = attach_through_a_pipe(lab, job, "-d", "2s")
    job.release().run_on(2)
    tracer.wait_for("^Events lost")
    probed = kernel.code_of(job.rank_pids[0], newest_nccl) != untouched
    assert not probed

    tracer.popen.send_signal(signal.SIGINT)
    assert "stdout is taking no data, so the trace is cut short" in tracer.wait(1).output
    result = commbpf("report", "--json", "-", input=tracer.popen.stdout.read().decode())
    assert strict_json(result.stdout)["complete"] is False


def test_what_fitted_on_a_full_disk_still_opens(lab, newest_nccl):
    disk = lab.directory / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], check=True)
    lab.cleanup.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
    job = lab.job(newest_nccl, "--size 1K --count 100 --iters 0 --check")
    tracer = lab.attach(job, name="disk/trace.json")
    job.release()
    assert "No space left on device" in tracer.wait(1).output.splitlines()[-1]
    job.run_on(2)

    summary, text = report(tracer.path), tracer.path.read_text()
    stored = [line for line in text.split("\n") if '"cat":"coll"' in line and "}}" in line]
    assert not summary["complete"] and summary["ops"][0]["calls"] == len(stored) > 0


def test_max_size_ends_the_trace_and_not_the_summary(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --iters 500")
    tracer = lab.attach(job, "--max-size", "200K")
    job.run().finish()
    tracer.wait()
    trace = Trace(tracer.path, excerpt=True)

    assert 160 << 10 < tracer.path.stat().st_size <= 200 << 10
    assert trace.end["reason"] == "max_size" and 0 < len(trace.of("api")) < 1000
    assert [line.split()[9] for line in tracer.output.splitlines() if "Ring" in line] == ["1000"]
    assert "reached its --max-size" in commbpf("report", tracer.path).stdout


def counts_in(path):
    return [call.args["count"] for call in Trace(path, excerpt=True).of("api")]


def test_last_writes_the_recent_past_to_new_numbered_files(lab, newest_nccl):
    (lab.directory / "past-2.json.gz").write_text("kept")
    caller = lab.caller(newest_nccl.path)
    tracer = lab.attach(caller, "--last", "3s", name="past.json.gz")
    assert [path.name for path in lab.directory.glob("past*")] == ["past-2.json.gz"]

    caller.do("call(1)")
    time.sleep(0.3)
    tracer.popen.send_signal(signal.SIGUSR1)
    tracer.wait_for("wrote the last .* to .*past-1.json.gz")
    time.sleep(3.5)
    caller.do("call(2)")
    tracer.popen.send_signal(signal.SIGINT)
    tracer.wait()

    assert counts_in(lab.directory / "past-1.json.gz") == [1]
    assert (lab.directory / "past-2.json.gz").read_text() == "kept"
    assert counts_in(lab.directory / "past-3.json.gz") == [2]
    assert report(lab.directory / "past-3.json.gz")["duration_us"] == 3e6


def test_a_save_shows_what_is_stuck_and_disturbs_nothing(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --iters 1 --straggler 1 --delay-ms 3000")
    tracer = lab.attach(job, "--last", "1m", name="past.json")
    with kernel.counting_hits():
        job.release().wait_until(lambda: kernel.hits(tracer) >= 4)
    tracer.popen.send_signal(signal.SIGUSR1)
    job.finish()
    tracer.wait()

    [stuck] = Trace(lab.directory / "past-1.json").of("coll")
    assert stuck.args["unfinished"] and stuck.args["timing"] == "network"
    assert [coll.whole for coll in Trace(lab.directory / "past-2.json").of("coll")] == [True, True]


def test_last_keeps_within_max_size(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path).do("import time")
    tracer = lab.attach(caller, "--last", "1h", "--max-size", "2M", name="past.json")
    caller.do("[(call(n), n % 100 or time.sleep(0.002)) for n in range(100_000)]")
    assert kernel.heap_bytes(tracer) < 16 << 20
    tracer.popen.send_signal(signal.SIGINT)
    assert "--max-size limits it" in tracer.wait().output

    path = lab.directory / "past-1.json"
    counts = counts_in(path)
    assert path.stat().st_size <= 2 << 20
    assert counts == list(range(100_000 - len(counts), 100_000))


def test_last_forgets_processes_that_have_long_gone(lab, newest_nccl):
    caller = lab.caller(newest_nccl.path).do("import time")
    tracer = lab.attach(caller, "--last", "100ms", name="past.json")
    caller.do("os.fork() or ([(call(5), time.sleep(0.05)) for _ in range(10)], os._exit(0))")
    caller.do("os.wait()")
    numbers = itertools.count(1)

    def saved_processes():
        name = f"past-{next(numbers)}.json"
        tracer.popen.send_signal(signal.SIGUSR1)
        tracer.wait_for(f"wrote .*{name}")
        return len(Trace(lab.directory / name, excerpt=True).processes)

    tracer.wait_until(lambda: saved_processes() == 1)
    tracer.popen.send_signal(signal.SIGINT)
    assert tracer.wait().search("^2 processes")


@pytest.fixture
def declined(lab, newest_nccl):
    """A job whose sends the network keeps declining, so that the proxy reports a state per turn."""
    return lab.job(newest_nccl, "--size 1K --iters 3 --check --decline-sends 30000")


def test_a_declined_send_fires_no_probe(lab, declined):
    tracer = lab.attach(declined, "--detail", "step")
    declined.run().finish()
    trace = tracer.trace()
    assert [len(op.children) for op in trace.of("proxy") if op.name == "Send"] == [2 * 2] * 6
    # Idle and Active come in pairs, but only when the proxy has made progress.
    assert trace.end["records"] < 1000


@pytest.mark.parametrize("pretend", ["", "no-uprobe-multi"])
def test_a_probe_that_fires_without_progress_is_removed(lab, newest_nccl, pretend):
    job = lab.job(newest_nccl, "--size 1K --iters 0 --check --decline-sends 30000")
    reference = lab.attach(job, pretend=pretend)
    without_steps = kernel.code_of(job.rank_pids[0], newest_nccl)
    reference.stop()

    tracer = lab.attach(job, "--detail", "step", pretend=f"no-site-spins {pretend}")
    job.release()
    tracer.wait_until(lambda: tracer.output.count("kept firing") == 2)
    tracer.wait_until(lambda: kernel.code_of(job.rank_pids[0], newest_nccl) == without_steps)
    job.run_on(3)
    trace = tracer.stop()

    windows = [
        (w["detail"], w["reason"]) for w in trace.named("window") if w["pid"] == job.rank_pids[0]
    ]
    assert windows == [("step", "runaway"), ("proxy", "signal")]
    last = [coll for coll in trace.of("coll") if coll.whole][-1]
    assert [len(op.children) for op in last.children] == [0, 0]
    assert "Probes removed for firing without progress: 2" in commbpf("report", trace.path).stdout


@pytest.mark.soak
def test_after_sigkill_only_the_last_second_is_missing(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --iters 0 --pause-ms 1 --quiet").release()
    lags = []
    for round in range(10):
        tracer = lab.attach(job)
        time.sleep(1 + round / 77)
        killed_ns = time.monotonic_ns()
        tracer.kill()
        events = [json.loads(line[:-1]) for line in tracer.path.read_text().split("\n")[1:-1]]
        latest_us = max(event["ts"] for event in events if event.get("cat") == "coll")
        lags.append((killed_ns - int(events[0]["args"]["monotonic_ns"])) / 1e9 - latest_us / 1e6)
    print(f"missing after SIGKILL: at most the last {max(lags):.3f} s")
    assert max(lags) < 1
