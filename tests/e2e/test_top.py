"""`commbpf top`, in a pipe and in tmux."""

import os
import re
import shlex
import subprocess

import pytest
from harness import COMMBPF, Process, commbpf
from serving import Polled
from test_status import hung

RED = r"\x1b\[31m"


def rows(text, title):
    """The table that has this title, with each cell under its own."""
    [table] = [part for part in re.split(r"\n *\n", text) if title in part.split("\n")[0]]
    titles, *lines = (re.split(r"  +", line.strip()) for line in table.strip("\n").split("\n"))
    return [dict(zip(titles, line, strict=True)) for line in lines]


def last_frame(top):
    """The one before the latest, which may not be whole yet."""
    return ["", "", *re.split(r"^(?=\d\d:\d\d:\d\d )", top.output, flags=re.M)][-2]


class Terminal:
    """A tmux server of the test's own, with one window."""

    def __init__(self, lab, arguments, **environment):
        self.socket = lab.directory / f"tmux{next(lab.serial)}"
        self.server = lab.start(Polled, ["tmux", "-D", "-u", "-f", os.devnull, "-S", self.socket])
        self.server.wait_until(self.socket.exists)
        lab.cleanup.callback(self.run, "kill-server")
        settings = [f"{name}={value}" for name, value in environment.items()]
        command = shlex.join(map(str, ["env", "-uNO_COLOR", *settings, COMMBPF, "top", *arguments]))
        self.run(
            "new-session", "-d", "-x", 100, "-y", 24, f"{command}; echo status $?; stty -a; cat"
        )

    def run(self, *command):
        command = ["tmux", "-S", self.socket, *map(str, command)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def shows(self, pattern, *options):
        return self.server.poll_until(
            lambda: self.run("capture-pane", "-p", *options),
            lambda screen: re.search(pattern, screen, re.M),
        )


def test_a_hang_on_the_screen(lab, newest_nccl):
    job = hung(lab, newest_nccl)
    arguments = ["-p", job.pid, "--stuck-after", "300ms", "--interval", "200ms"]
    terminal, plain = (
        Terminal(lab, arguments, COLUMNS=80, LINES=24),
        Terminal(lab, arguments, NO_COLOR=1),
    )

    screen = terminal.shows(r"\A.*2 processes.*\nhang: Rank 1 (.|\n)*^q quits")
    victim, culprit = rows(screen, "in flight")
    assert [victim["pid"], culprit["pid"]] == list(map(str, job.rank_pids))
    assert (victim["in flight"], victim["age"][0]) == ("allreduce #3", ">")
    assert (culprit["in flight"], culprit["age"], culprit["p99"]) == ("nothing", "-", "-")
    terminal.shows(f"{RED}.*hang: Rank 1", "-e")
    codes = re.findall(r"\x1b\[([\d;]*)m", plain.shows("hang: Rank 1", "-e"))
    # Bold, reverse, and the ways back to the terminal's own style.
    assert set(";".join(codes).split(";")) <= {"0", "1", "7", "39", "49"}

    terminal.run("resize-window", "-x", 40, "-y", 14)
    wrapped = "has not arrived where rank 0 has waited for".replace(" ", r"\s")
    terminal.shows(rf"\A(?=(.*\n){{13}}q quits.*\n\Z)\d\d:(.|\n)*{wrapped}")
    terminal.run("resize-window", "-x", 3, "-y", 2)
    terminal.run("resize-window", "-x", 180, "-y", 40)
    terminal.shows(r"^hang: .*\(ranks 0-1\)\.$(.|\n)*allreduce #3\n(.*\n){30,}q quits.*\n\Z")

    terminal.run("send-keys", "q")
    plain.run("send-keys", "C-c")
    for each in (terminal, plain):
        screen = each.shows(r"^status 0\n(.|\n)* icanon .* echo ")
        assert "hang" not in screen


@pytest.mark.matrix
def test_keys_sort_and_what_does_not_fit_is_counted(lab, newest_nccl):
    large = lab.job(newest_nccl, "--size 1M --iters 0 --pause-ms 200", MASTER_PORT="1").release()
    often = lab.job(newest_nccl, "--size 1K --iters 0 --pause-ms 10", MASTER_PORT="2").release()
    terminal = Terminal(lab, ["--all", "--budget", "none", "--interval", "200ms"])

    for key, first, size in [("c", often, "1 KiB"), ("b", large, "1 MiB")]:
        terminal.run("send-keys", key)
        screen = terminal.shows(rf"busbw\n.* 2 +{size} .*\n.*allreduce")
        assert {int(row["pid"]) for row in rows(screen, "in flight")[:2]} == set(first.rank_pids)
    terminal.run("resize-window", "-x", 100, "-y", 11)
    terminal.shows(r"^\(\d more\)$")


def test_frames_in_a_pipe(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 64K --iters 0 --pause-ms 50").release()
    result = commbpf("top", "-p", job.pid, "--budget", "none", "--interval", "100ms", "-n", 3)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(re.findall(r"^\d\d:\d\d:\d\d  2 processes", result.stdout, re.M)) == 3
    assert "\x1b" not in result.stdout

    top = lab.start(
        Process, [COMMBPF, "top", "--all", "--interval", "100ms"], stdout=subprocess.PIPE
    )
    assert top.popen.stdout.readline()
    top.popen.stdout.close()
    top.wait()
    with open("/dev/full", "w") as full:
        command = ["top", "--all", "--interval", "100ms"]
        result = commbpf(*command, capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and "No space left on device" in result.stderr


@pytest.mark.parametrize("name", ["no-such-terminal", "dumb"])
def test_a_terminal_that_it_cannot_draw_on_gets_plain_frames(lab, name):
    terminal = Terminal(lab, ["--all", "--interval", "100ms", "-n", 2], TERM=name)
    terminal.shows(rf"TERM={name}.*frames are plain\n(.*0 processes; waiting.*\n\n){{2}}status 0")


@pytest.mark.parametrize("option", ["--sort=size", "--interval=1ms", "-n0", "-n1x", "--budget=0"])
def test_bad_options(option):
    assert commbpf("top", "--all", option).returncode == 2


@pytest.mark.matrix
def test_a_straggler_comes_first(lab, newest_nccl):
    job = lab.job(newest_nccl, "--ranks 3 --size 64K --iters 0 --straggler 2 --delay-ms 40")
    top = lab.start(Polled, [COMMBPF, "top", "-p", job.release().pid, "--sort", "late"])
    frame = top.poll_until(lambda: last_frame(top), lambda frame: "straggler: Rank 2" in frame)

    late, *others = rows(frame, "in flight")
    assert late["rank"] == "2" and float(late["late"].removesuffix(" ms")) > 20
    assert len(others) == 2
    [op] = rows(frame, "busbw")
    assert (op["op"], op["ranks"], op["size"]) == ("allreduce", "3", "64 KiB")
