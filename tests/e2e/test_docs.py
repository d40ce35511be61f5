"""The manual's commands work, and its links and the references to it lead somewhere."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import COMMBPF, JOB, ROOT, Lab, Process, commbpf
from manual import PAGES, anchors_in, commands_in, links_in

RUN_HERE = r"(sudo (-E )?)?commbpf |(\w+=\S+ )+\./job$"

# These tests read the blocks under the headings from the page itself.
READ_BY = {
    ("docs/cluster.md", "Snapshot a job"): "test_slurm.py",
    ("docs/cluster.md", "Trace a job"): "test_slurm.py",
    ("docs/cluster.md", "Build the image"): "pods.py",
    ("docs/cluster.md", "Nodes with older kernels"): "pods.py",
    ("docs/cluster.md", "Look at one pod"): "test_kubernetes.py",
    ("docs/cluster.md", "Snapshot every node"): "test_kubernetes.py",
    ("docs/cluster.md", "Snapshot many nodes at once"): "test_kubernetes.py",
    ("docs/cluster.md", "Trace one node"): "test_kubernetes.py",
}

# A command, the file that runs it or its like, and the words with which that does.
RUN_BY = [
    (r"make demo", "scripts/test-bootstrap", "as_user make demo"),
    (r"(\w+_BUILDS=\S+ )*make test( ARGS='.*')?", ".ci/run", "make test"),
    (r"make lint", ".ci/run", "make lint"),
    (r"make static", "Makefile", "guests: static"),
    (r"make deb", "tests/e2e/test_install.py", 'make("deb"'),
    (r"make dist", "tests/e2e/test_install.py", 'make("dist"'),
    (r"(make && sudo )?make install( \w+=\S+)*", "tests/e2e/test_install.py", 'make("install"'),
    (r"(sudo )?make uninstall", "tests/e2e/test_install.py", 'make("uninstall"'),
    (r'sudo env ("\w+=\S+" )+scripts/gpu-check', "tests/e2e/test_gpu_check.py", "gpu-check"),
    (r"JOB=\$\(squeue -h -o %A -j \w+\)", "tests/e2e/test_slurm.py", "squeue -h -o %A -j"),
]

NOT_RUN = {
    r"make (test-matrix|test-bootstrap|soak|fuzz)": "it is itself a suite of tests",
    r"make bench( ARGS='.*')?": "it takes minutes, and fails on a busy machine",
    r"scp build/static/commbpf node1:|ssh -t node1 sudo \./commbpf doctor": "there is no node1",
    r"sed \S+ packaging/kubernetes/daemonset.yaml \| kubectl apply -f -": "there is no cluster",
    r"sudo systemctl enable --now commbpf": "it changes the host; test_service.py boots the unit",
}

SOURCES = [
    "Makefile",
    "bpf",
    "examples",
    "include",
    "packaging",
    "plugin",
    "scripts",
    "tests",
    "user",
]
HANG_GUIDE = "docs/hang.md"
SHORT_JOB = "--size 64K --pause-ms 2 --iters 30"
OUTPUT_OPTIONS = ("-o", "--output", "--html", "--junit", "--markdown", ">")
HAS_BEGUN = r"^commbpf: (tracing|serving)|^\d\d:\d\d:\d\d "


def is_read_elsewhere(command):
    return not command.is_inline and (command.page, command.heading) in READ_BY


def is_run_here(command):
    return re.match(RUN_HERE, command.text) and not is_read_elsewhere(command)


def only_names_a_command(command):
    return command.is_inline and re.fullmatch(r"commbpf \w+", command.text)


def commands_to_run(page):
    """Without those that a sentence repeats from the README."""
    shown = {command.text for command in commands_in("README.md") if not command.is_inline}
    return [
        command
        for command in filter(is_run_here, commands_in(page))
        if not only_names_a_command(command) and not (command.is_inline and command.text in shown)
    ]


def test_every_command_is_run_or_has_a_reason_not_to_be():
    commands = [c for page in PAGES for c in commands_in(page) if not is_run_here(c)]
    others = {command.text for command in commands if not is_read_elsewhere(command)}
    patterns = [*(pattern for pattern, _, _ in RUN_BY), *NOT_RUN]
    assert [text for text in others if not any(re.fullmatch(p, text) for p in patterns)] == []
    assert [p for p in patterns if not any(re.fullmatch(p, text) for text in others)] == []

    assert set(READ_BY) <= {(command.page, command.heading) for command in commands}
    for (_, heading), test in READ_BY.items():
        assert f'"{heading}"' in Path(__file__).with_name(test).read_text()
    assert [path for _, path, words in RUN_BY if words not in (ROOT / path).read_text()] == []


def write_script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def examples(tmp_path_factory, newest_nccl):
    """What the manual supposes that a reader has: a job, and traces of it whole and by node."""
    home = tmp_path_factory.mktemp("home")
    (home / "traces").mkdir()
    (home / "bin").mkdir()
    (home / "bin/commbpf").symlink_to(COMMBPF)
    # The tests are root already, and sudo would take the PATH away.
    write_script(home / "bin/sudo", '[ "$1" != -E ] || shift\nexec "$@"')
    write_script(home / "job", f"exec '{JOB}' --lib '{newest_nccl.path}' {SHORT_JOB}")

    with contextlib.ExitStack() as cleanup:
        lab = Lab(tmp_path_factory.mktemp("lab"), cleanup)
        job = lab.job(newest_nccl, SHORT_JOB)
        tracers = [lab.attach(job, name=home / "base.json")]
        for node, pid in enumerate(job.rank_pids):
            environment = os.environ | {"COMMBPF_HOST": f"node{node}"}
            tracers.append(lab.attach(pid, name=home / f"traces/{node}.json", env=environment))
        job.run().finish()
        for tracer in tracers:
            tracer.wait()
    shutil.copy(home / "base.json", home / "trace.json")
    return home


def right_statuses(command):
    if not re.search(r"commbpf (status|diagnose|diff) ", command.text):
        return {0}
    if command.page == HANG_GUIDE:
        return {3}
    # On a busy machine a rank can really be late, and a run slower than the last.
    return {0} if re.search("status|--pattern-only", command.text) else {0, 3}


def adapt(command, job):
    """Fills in the pid, and shortens the waits."""
    text = re.sub(r"\bPID\b", str(job.pid), command.text)
    if command.page == HANG_GUIDE:
        return text.replace("commbpf status", "commbpf status --stuck-after 300ms")
    return text.replace("commbpf top", "commbpf top --interval 200ms")


def run_as_a_reader(lab, home, job, command):
    """What would go on watching the job gets Ctrl-C, once there has been something to see."""
    text = adapt(command, job)
    environment = os.environ | {"PATH": f"{home}/bin:{os.environ['PATH']}", "HOME": str(home)}
    process = lab.start(Process, ["bash", "-c", f"exec env {text}"], cwd=home, env=environment)
    if text.startswith("sudo") and " -- " not in text:
        process.wait_for(HAS_BEGUN)
        if command.page != HANG_GUIDE:
            job.run_on(5)
        process.popen.send_signal(signal.SIGINT)
    process.wait_until(lambda: process.popen.poll() is not None)
    assert process.popen.returncode in right_statuses(command), f"{text}\n{process.output}"
    return process.output


def outputs_of(text):
    """As patterns, since a name can gain a host or a number."""
    words = shlex.split(text.replace(">", "> "))
    names = [name for word, name in zip(words, words[1:], strict=False) if word in OUTPUT_OPTIONS]
    return [n.removeprefix("~/").replace("%h", "").replace(".", "*.", 1) for n in names]


@pytest.mark.parametrize(
    "page",
    [
        # Its jobs load the plugin, with which NCCL takes seconds to connect.
        pytest.param(page, marks=[pytest.mark.matrix] * (page == "docs/slow.md"))
        for page in filter(commands_to_run, PAGES)
    ],
)
def test_the_commands_work_in_order(lab, examples, newest_nccl, page):
    home = shutil.copytree(examples, lab.directory / "home", symlinks=True)
    fault = " --hang 1 --at 2" * (page == HANG_GUIDE)
    job = (
        lab.job(newest_nccl, f"--size 64K --pause-ms 40 --iters 0{fault}")
        .release()
        .wait_for("iteration 1")
    )
    for command in commands_to_run(page):
        output = run_as_a_reader(lab, home, job, command)
        for name in outputs_of(command.text):
            assert any(path.stat().st_size for path in home.glob(name)), command
        assert output or outputs_of(command.text), command
        if right_statuses(command) == {3}:
            assert "hang: Rank 1 " in output


def test_the_reference_has_every_command_and_option():
    reference = (ROOT / "docs/commands.md").read_text()
    commands = re.findall(r"commbpf \[OPTION\.\.\.\] (\w+)", commbpf("--help").stdout)
    assert "diagnose" in commands and set(commands) <= set(anchors_in("docs/commands.md"))
    named = {c.text for page in PAGES for c in commands_in(page) if only_names_a_command(c)}
    assert named <= {f"commbpf {command}" for command in commands}
    usages = [commbpf(*command, "--usage").stdout for command in [[], *zip(commands)]]
    options = set(re.findall(r"\[(--[\w-]+)", "".join(usages))) - {"--usage"}
    assert options - set(re.findall(r"--[\w-]+", reference)) == set()


def resolves(directory, link):
    name, _, anchor = link.partition("#")
    path = (directory / name).resolve()
    return path.exists() and (not anchor or anchors_in(path).count(anchor) == 1)


@pytest.mark.parametrize("page", [*PAGES, "tests/rig/README.md"])
def test_links_resolve(page):
    path = ROOT / page
    links = [path.name * link.startswith("#") + link for link in links_in(page)]
    assert [k for k in links if not k.startswith("https://") and not resolves(path.parent, k)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - set(links_in("README.md")) == {"README.md"}


def test_references_from_the_source_resolve():
    search = ["grep", "-rIoE", r"\bdocs/[a-z][a-z_-]*(\.[a-z]+)?(#[a-z0-9-]+)?", *SOURCES]
    found = subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True)
    assert [
        line for line in found.stdout.splitlines() if not resolves(ROOT, line.split(":")[1])
    ] == []
