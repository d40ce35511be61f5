"""commbpf -- COMMAND"""

import os
import pty
import shlex
import signal
import subprocess
import time

import kernel
import pytest
from harness import CALLER, COMMBPF, JOB, NOBODY, UNDER_SUDO, Caller, Trace, commbpf

IMPATIENT = """
#include <dlfcn.h>
#include <stddef.h>
int ncclAllReduce(void *, void *, size_t, int, int, void *, void *) __attribute__((weak));
int main(int argc, char **argv) {
    void *call = argc > 1 ? dlsym(dlopen(argv[1], RTLD_LAZY), "ncclAllReduce") : ncclAllReduce;
    ((typeof(&ncclAllReduce))call)(0, 0, 41 + argc, 7, 0, 0, 0);
}
"""


def launch(lab, *arguments, **options):
    """Returns commbpf, whose input and output are also those of the caller.py that it runs."""
    path = lab.directory / "trace.json"
    process = lab.start(Caller, [COMMBPF, "-o", path, *arguments, "--", *CALLER], **options)
    process.do("print('pid', os.getpid())")
    return process, int(process.output.split("pid ")[1].split()[0]), path


def test_a_job_is_traced_from_its_first_call(lab, nccl):
    command = [JOB, "--lib", nccl.path, "--size", "1K", "--iters", 3, "--check"]
    trace = lab.capture("--", "sh", "-c", '"$@"; true', "sh", *command).trace()
    assert trace.end["reason"] == "exit"
    for rank in (0, 1):
        assert [len(coll.children) for coll in trace.of("coll", rank=rank)] == [2, 2, 2]


@pytest.mark.parametrize("pretend", ["", "no-uprobe-multi"])
def test_a_call_made_the_moment_its_library_loads_is_seen(lab, newest_nccl, pretend):
    library, linked, loading = newest_nccl.path, lab.directory / "linked", lab.directory / "loading"
    needed = ["-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}"]
    compile_c(linked, IMPATIENT, *needed)
    compile_c(loading, IMPATIENT)
    script = f"{linked}; {loading} {library}; sh -c '{linked} & wait'"
    trace = lab.capture("--", "sh", "-c", script, pretend=pretend).trace()
    assert [call.args["count"] for call in trace.of("api")] == [42, 43, 42]


def test_processes_that_wait_their_turn_to_be_probed_have_no_gap(lab, newest_nccl):
    compile_c(loading := lab.directory / "loading", IMPATIENT)
    script = f"{loading} {newest_nccl.path} & " * 12 + "wait"
    trace = lab.capture("--", "sh", "-c", script).trace()
    assert [attach["gap_us"] for attach in trace.named("attach")] == [0] * 12


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("true", 0),
        ("sh -c 'exit 7'", 7),
        ("sh -c 'kill -SEGV $$'", 128 + signal.SIGSEGV),
        ("/dev/null", 126),
        ("no-such-program", 127),
    ],
)
def test_the_status_is_the_commands(tmp_path, command, status):
    assert commbpf("--", *shlex.split(command), cwd=tmp_path).returncode == status


def test_if_only_commbpf_fails_the_status_is_125(tmp_path):
    result = commbpf("-o", "missing/trace.json", "--", "touch", "ran", cwd=tmp_path)
    assert result.returncode == 125 and not (tmp_path / "ran").exists()

    for status, expected in [(0, 125), (3, 3)]:
        script = f"sleep 0.3; echo finished; exit {status}"
        result = commbpf("-o", "/dev/full", "--", "sh", "-c", script)
        assert (result.returncode, result.stdout) == (expected, "finished\n")


def test_the_command_runs_as_the_sudo_caller(public_directory):
    os.chown(public_directory, NOBODY, NOBODY)
    script = "id -u; id -ru; id -G; echo $USER $KEPT; grep CapEff /proc/self/status"
    environment = {**UNDER_SUDO, "PATH": os.defpath, "USER": "root", "KEPT": "kept"}
    result = commbpf("--", "sh", "-c", script, env=environment, cwd=public_directory)
    assert result.stdout.split() == [*[str(NOBODY)] * 3, "nobody", "kept", "CapEff:", "0" * 16]


def test_the_command_inherits_what_it_would_have(tmp_path):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    script = """grep -E '^Sig(Blk|Ign)|^Umask|^NSpgid|^NSsid' /proc/self/status
        cat /proc/self/limits; ls /proc/self/fd; env; cat"""
    options = {"input": "its input", "preexec_fn": prepare, "cwd": tmp_path}
    alone = subprocess.run(["bash", "-c", script], capture_output=True, text=True, **options)
    assert commbpf("--", "bash", "-c", script, **options).stdout == alone.stdout


def test_ctrl_c_at_the_terminal_is_the_commands_to_handle(tmp_path):
    script = """trap 'echo caught; read line; echo got $line; exit 5' INT
        echo set; while :; do sleep 0.05; done"""
    pid, terminal = pty.fork()
    if not pid:
        os.execv(COMMBPF, [COMMBPF, "-o", tmp_path / "trace.json", "--", "bash", "-c", script])
    shown = b""
    for awaited, keys in [(b"set", b"\x03"), (b"caught", b"more\n"), (b"got more", b"")]:
        while awaited not in shown:
            shown += os.read(terminal, 4096)
        os.write(terminal, keys)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 5
    os.close(terminal)
    assert b"\x1b" not in shown and Trace(tmp_path / "trace.json").end["reason"] == "signal"


def test_job_control_still_stops_a_command(lab):
    process, pid, _ = launch(lab)
    os.kill(pid, signal.SIGSTOP)
    process.send("print('moved')")
    time.sleep(0.3)
    assert "moved" not in process.output
    os.kill(pid, signal.SIGCONT)
    process.wait_for("moved")


def test_a_rank_is_left_alone_once_it_has_loaded_its_library(lab, newest_nccl):
    process, pid, _ = launch(lab)
    assert kernel.status_of(pid, "TracerPid") != "0"
    process.do(f"load('{newest_nccl.path}')")
    assert kernel.status_of(pid, "TracerPid") == "0"


@pytest.mark.parametrize("end", ["duration", "signal"])
def test_the_capture_can_end_before_the_command(lab, end):
    process, pid, path = launch(lab, *(["-d", "200ms"] if end == "duration" else []))
    if end == "signal":
        process.popen.terminate()
    process.wait_for("^commbpf: wrote")
    assert Trace(path).end["reason"] == end and kernel.status_of(pid, "TracerPid") == "0"
    process.send("sys.exit(9)").wait(9)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fate: fate.name)
def test_the_command_goes_on_without_commbpf(lab, newest_nccl, fate):
    process, pid, _ = launch(lab)
    process.popen.send_signal(fate)
    process.send(f"load('{newest_nccl.path}'); call(1); os.system('echo survived')")
    deadline = time.monotonic() + 60
    while "survived" not in process.output:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert kernel.status_of(pid, "TracerPid") == "0"


def test_a_command_that_sudo_hid_gets_a_hint(public_directory):
    os.chown(public_directory, NOBODY, NOBODY)
    result = commbpf("--", "program-in-a-venv", env=UNDER_SUDO, cwd=public_directory)
    assert result.returncode == 127 and "sudo resets PATH" in result.stderr


def compile_c(path, source, *flags):
    subprocess.run(["cc", "-o", path, *flags, "-xc", "-"], input=source, text=True, check=True)
    return path


def test_a_leak_checker_can_still_inspect_the_command(tmp_path):
    program = compile_c(tmp_path / "checked", "int main(void) {}", "-fsanitize=leak")
    assert commbpf("--", program, cwd=tmp_path).returncode == 0


def test_no_hold_leaves_ptrace_out(lab):
    _, pid, _ = launch(lab, "--no-hold")
    assert kernel.status_of(pid, "TracerPid") == "0"


def test_a_hold_that_gave_up_is_told_of_even_if_the_command_has_ended_by_then(lab, newest_nccl):
    process, pid, _ = launch(lab)
    process.popen.send_signal(signal.SIGSTOP)
    process.do(f"load('{newest_nccl.path}')").send("sys.exit()")
    process.wait_until(lambda: kernel.status_of(pid, "State").startswith("Z"))
    process.popen.send_signal(signal.SIGCONT)
    assert process.wait().search("^Warnings: 1; .*the command went on without it")


def test_a_hold_that_gave_up_claims_nothing(lab, newest_nccl):
    process, _, path = launch(lab)
    process.popen.send_signal(signal.SIGSTOP)
    process.do(f"load('{newest_nccl.path}'); call(1)")
    process.popen.send_signal(signal.SIGCONT)
    process.wait_for("the command went on without it").send("sys.exit()").wait()
    [attach] = Trace(path).named("attach")
    assert attach["gap_us"] > 1e6 and "Warnings: 1" in commbpf("report", path).stdout
