"""How a capture begins and ends, where it writes, and what it says when it cannot."""

import os
import pty
import re
import shutil
import signal
import subprocess
import threading

import pytest
from harness import COMMBPF, NOBODY, UNDER_SUDO, Process, Trace, Tracer, commbpf, report


@pytest.fixture
def job(lab, newest_nccl):
    return lab.job(newest_nccl, "--size 1K --iters 50")


def assert_refused(result, pattern):
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(f"commbpf: .*{pattern}.*\n", result.stderr), result.stderr


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_drains_the_rings_and_finishes_the_file(lab, job, how):
    tracer = lab.attach(job)
    # Stopped, it reads nothing until the signal is already waiting.
    tracer.popen.send_signal(signal.SIGSTOP)
    job.run()
    tracer.popen.send_signal(getattr(signal, how))
    trace = tracer.stop(signal.SIGCONT)
    assert (trace.end["reason"], len(trace.of("coll"))) == ("signal", 100)


def test_the_deadline_ends_the_capture_and_not_the_job(lab, job):
    tracer = lab.attach(job, "-d", "300ms")
    trace = tracer.trace()
    assert trace.end["reason"] == "duration" and trace.length_ns >= 300e6
    assert "No collective, send or receive was seen" in tracer.output
    job.run().finish()


def test_the_jobs_exit_ends_the_capture(lab, job):
    tracer = lab.attach(job)
    job.run().finish()
    trace = tracer.trace()
    assert (trace.end["reason"], len(trace.of("coll"))) == ("exit", 100)


def test_a_killed_job_leaves_unfinished_spans(lab, newest_nccl):
    job = lab.job(newest_nccl, "--count 3 --compute-ms 100000")
    tracer = lab.attach(job)
    job.release().wait_until(lambda: tracer.path.read_text().count('"cat":"api"') == 6)
    job.kill()
    trace = tracer.trace()
    assert trace.end["reason"] == "exit"
    assert len(trace.of("coll")) >= 4 and all(coll.args["unfinished"] for coll in trace.of("coll"))


def test_the_summary_is_the_files_report(lab, job):
    tracer = lab.attach(job)
    job.run().finish()
    tracer.wait()
    table = commbpf("report", tracer.path).stdout
    assert re.search(
        r"^nccl +allreduce +0-1 +1 KiB +float32 +Ring +LL +1 +100 +100 KiB ", table, re.M
    )
    assert table in tracer.output


def test_after_sigkill_the_file_still_opens(lab, job):
    tracer = lab.attach(job)
    job.run()
    tracer.wait_until(lambda: tracer.path.read_text().count('"cat":"coll"') == 100)
    tracer.kill()
    summary = report(tracer.path)
    assert (summary["complete"], summary["lost"], summary["ops"][0]["calls"]) == (False, None, 100)


def test_pids_pick_ranks_and_overlap_harmlessly(lab, job):
    first, second = job.rank_pids
    expected = {f"{second}": [1], f"{second},{first}": [0, 1], f"{first}\n{job.pid}": [0, 1]}
    tracers = {pids: lab.attach(pids) for pids in expected}
    job.run().finish()
    for pids, ranks in expected.items():
        trace = tracers[pids].trace()
        assert [process["world_rank"] for process in trace.processes.values()] == ranks
        assert len(trace.of("coll")) == 50 * len(ranks)


def test_two_versions_in_one_capture(lab, nccl, newest_nccl):
    jobs = [lab.job(nccl, "--iters 1"), lab.job(newest_nccl, "--iters 2")]
    tracer = lab.attach(f"{jobs[0].pid},{jobs[1].pid}")
    for job in jobs:
        job.run().finish()
    trace = tracer.trace()
    colls = [(trace.processes[c.pid]["pid"], c.args["timing"]) for c in trace.of("coll") if c.whole]
    assert sorted(colls) == [
        (p, "network") for p in jobs[0].rank_pids + sorted(2 * jobs[1].rank_pids)
    ]


def test_output_names(job, tmp_path):
    directory, host = tmp_path / "out", os.uname().nodename
    directory.mkdir()
    for arguments in ([], [], ["-o", "on-%h.json"], ["-o", "packed.json.gz"]):
        assert commbpf("-p", job.pid, "-d", "1ms", *arguments, cwd=directory).returncode == 0
    *defaults, named, packed = sorted(path.name for path in directory.iterdir())
    assert (named, packed, len(defaults)) == (f"on-{host}.json", "packed.json.gz", 2)
    for name in defaults:
        assert re.fullmatch(rf"commbpf-{re.escape(host)}-\d{{8}}-\d{{6}}(-1)?\.json", name)
    for path in directory.iterdir():
        assert len(Trace(path).processes) == 2


def test_stdout_holds_the_trace_alone(job, tmp_path):
    result = commbpf("-p", job.pid, "-d", "1ms", "-o", "-")
    (tmp_path / "piped.json").write_text(result.stdout)
    assert len(Trace(tmp_path / "piped.json").processes) == 2
    assert result.stderr.startswith("commbpf: tracing 2 processes")


def test_a_longer_file_is_replaced_whole(lab, job):
    (lab.directory / "old.json").write_text("x" * 100_000)
    assert lab.attach(job, "-d", "1ms", name="old.json").trace().processes


def test_a_terminal_gets_a_progress_line(lab, job):
    ours, theirs = pty.openpty()
    command = [COMMBPF, "-p", job.pid, "-o", lab.directory / "trace.json"]
    lab.start(Process, command, stderr=theirs)
    os.close(theirs)
    shown = b""
    while not re.search(rb"\r\x1b\[K\d+\.\d s, 0 spans, 0 lost", shown):
        shown += os.read(ours, 4096)
    os.close(ours)
    assert shown.startswith(b"commbpf: tracing")


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_file_belongs_to_the_sudo_caller(job, public_directory, name):
    os.chown(public_directory, NOBODY, NOBODY)
    path = public_directory / name
    assert commbpf("-p", job.pid, "-d", "1ms", "-o", path, env=UNDER_SUDO).returncode == 0
    assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY, NOBODY)
    assert list(public_directory.iterdir()) == [path] and Trace(path).processes


def test_the_sudo_caller_cannot_overwrite_roots_file(job, public_directory):
    path = public_directory / "roots"
    path.write_text("kept")
    result = commbpf("-p", job.pid, "-d", "1ms", "-o", path, env=UNDER_SUDO)
    assert_refused(result, "cannot write to .* as nobody, who ran sudo: Permission denied; give .*")
    assert path.read_text() == "kept"


def test_no_such_process(tmp_path):
    kept = tmp_path / "kept.json"
    kept.write_text("kept")
    assert_refused(commbpf("-p", 2**22 + 1, "-o", kept), "no such process: 4194305; find")
    assert kept.read_text() == "kept"


def test_a_thread_is_not_a_process():
    finished = threading.Event()
    thread = threading.Thread(target=finished.wait)
    thread.start()
    result = commbpf("-p", thread.native_id)
    finished.set()
    assert_refused(result, "is a thread; give the pid of its process")


def test_no_supported_library(lab):
    bystander = lab.start(Process, ["cat"])
    result = commbpf("-p", bystander.pid, "--wait", "200ms", cwd=lab.directory)
    assert_refused(
        result,
        r"no supported library \(NCCL, RCCL, MPI, ARMCI, Gloo, MSCCL\+\+\) "
        r"in process \d+ .*; give the pid",
    )
    assert not list(lab.directory.glob("*.json"))


def test_no_privilege_is_enough_to_report_but_not_to_trace(lab, job, public_directory):
    program = shutil.copy(COMMBPF, public_directory)
    as_nobody = {"executable": program, "user": NOBODY, "group": NOBODY, "cwd": public_directory}
    assert_refused(commbpf("-p", job.pid, **as_nobody), "no permission .*; run commbpf with sudo")

    assert commbpf("-p", job.pid, "-d", "1ms", "-o", public_directory / "t.json").returncode == 0
    assert commbpf("report", "t.json", **as_nobody).stdout.startswith("2 processes")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing/trace.json", "No such file or directory"), (".", "Is a directory")],
)
def test_an_unwritable_output(job, tmp_path, name, cause):
    assert_refused(commbpf("-p", job.pid, "-o", name, cwd=tmp_path), f"{cause}; give another place")


def test_a_full_disk_ends_the_capture(job):
    result = commbpf("-p", job.pid, "-o", "/dev/full")
    assert result.returncode == 1
    assert "cannot write to /dev/full: No space left on device" in result.stderr.splitlines()[-1]
    job.run().finish()


def test_a_closed_pipe_ends_the_capture(lab, job):
    tracer = lab.start(Tracer, [COMMBPF, "-p", job.pid, "-o", "-"], stdout=subprocess.PIPE)
    assert tracer.popen.stdout.readline() == b"[\n"
    tracer.popen.stdout.close()
    tracer.popen.stdout = None
    job.run().finish()
    assert re.search("stdout.*; give another place", tracer.wait(1).output.splitlines()[-1])


@pytest.mark.parametrize(
    "arguments",
    ["", "-p", "-p x", "-p 0", "-p 1,", "-p 1 2", "-p 1 -d 0", "-p 1 -d 5x", "-p 1 -d -1s"]
    + ["-p 1 -d nan", "-p 1 --detail all", "--nonsense", "reprot x", "report"]
    + ["report x --from 2s --until 1s", "-p 1 --all", "-p 1 -- true", "true", "-o - -- true"]
    + ["-p 1 --max-size 1K", "-p 1 --max-size 2X", "-p 1 --last 0", "-p 1 --last 1s -o -"],
)
def test_wrong_usage(arguments):
    # No process has this pid, so that a mistake in the parser cannot probe a stranger.
    result = commbpf(*arguments.replace("-p 1", f"-p {2**22 + 1}").split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("commbpf") and "--help" in result.stderr
