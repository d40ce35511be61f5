"""The installed man page and completions, as man, bash and zsh show them."""

import os
import re

import pytest
from harness import ROOT, Process, commbpf
from installing import make, run

# Neither comes from --help, of which the manual is made.
COMMANDS = re.findall(r'"(\w+)", \w+_command\b', (ROOT / "user/cli/main.c").read_text())


def options_of(*command):
    return set(re.findall(r"\[(--[\w-]+)", commbpf(*command, "--usage").stdout))


# How each starts, and how its Tab is made to insert every match.
SHELLS = {
    "bash": (
        "bash --norc -i",
        """XDG_DATA_DIRS=$SHARE:/usr/share; . /usr/share/bash-completion/bash_completion
        bind TAB:insert-completions""",
    ),
    "zsh": (
        "zsh -f -i",
        """fpath=($SHARE/zsh/site-functions $fpath); autoload compinit; compinit -uD; bindkey -e
        all() { _main_complete; compstate[insert]=all; }; zle -C all complete-word all
        bindkey '^I' all""",
    ),
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={path}")
    return path


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, prefix, tmp_path_factory):
    """A real one on a terminal, in a directory that has one file."""
    command, settings = SHELLS[request.param]
    home = tmp_path_factory.mktemp(request.param)
    (home / "settings").write_text(settings)
    (home / "work").mkdir()
    (home / "work/trace.json").touch()
    environment = {"PATH": f"{prefix}/bin:{os.defpath}", "SHARE": prefix / "share"}
    environment |= {"HOME": home, "TERM": "dumb", "PS1": "ready> "}
    terminal = ["script", "--quiet", "--command", f"PS1='ready> ' exec {command}", "/dev/null"]
    process = Process(terminal, home / "log", env=environment, cwd=home / "work")
    process.wait_for("ready> ")
    enter(process, ". ~/settings; echo")
    yield process
    process.send("exit").wait().kill()


def enter(shell, keys):
    """Types a line, and returns what was shown until the next prompt."""
    start = len(shell.output)
    shell.send(f"{keys}; echo end$((1 + 1))")
    shell.wait_until(lambda: re.search("end2.*ready> ", shell.output[start:], re.S))
    return shell.output[start:]


def offered(shell, line):
    """The last word of `line`, as Tab leaves it."""
    shown = enter(shell, f"{line}\t\x01printf '<%s>' \x05")
    assert not re.search("bash:|zsh:|_arguments:|_commbpf", shown), shown
    words = re.findall(r"<([^%>]+)>", shown.split("end2")[0].strip().splitlines()[-1])
    return {word.rstrip("=") for word in words[line.count(" ") :]}


def test_the_man_page_has_every_command_and_option(prefix):
    text = run("man", "--warnings", "commbpf", env={"MANPATH": prefix / "share/man"})
    assert text.startswith("COMMBPF(1)") and "warning:" not in text
    assert commbpf("--version").stdout.strip() in text.splitlines()[-1]

    capture, *rest = re.split(r"^   (\w[\w ]*)\n", text, flags=re.M)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    shared = sections.pop("Every command")
    assert sections.keys() == set(COMMANDS)
    for name, section in {"": capture, **sections}.items():
        listed = re.findall(r"\n\n {7}(?:-., )?(--[\w-]+)", f"\n\n{shared}{section}")
        assert set(listed) == options_of(*name.split()), name


def test_every_command_and_option_is_completed(shell):
    assert offered(shell, "commbpf ") == set(COMMANDS)
    assert offered(shell, "commbpf --") == options_of()
    for name in COMMANDS:
        assert offered(shell, f"commbpf {name} --") == options_of(name), name


@pytest.mark.parametrize(
    "line, expected",
    [
        ("--detail ", "coll proxy step"),
        ("--all --detail=s", "--detail=step"),
        ("export --to n", "nccl-plugin ndjson"),
        ("report --json --view s", "summary sizes"),
        ("report ", "trace.json"),
        ("diff --json t", "trace.json"),
        ("-o t", "trace.json"),
        ("status --stuck-after t", "t"),
        ("doctor t", "t"),
        ("--detail=coll -- sha256s", "sha256sum"),
        ("-- cat t", "trace.json"),
    ],
)
def test_values_are_completed(shell, line, expected):
    assert offered(shell, f"commbpf {line}") == set(expected.split())


def test_a_list_of_pids_is_completed(shell):
    pid = re.search(r"pid (\d+)", enter(shell, "echo pid $$"))[1]
    assert f"1,{pid}" in {word.rstrip(",") for word in offered(shell, "commbpf -p 1,")}
