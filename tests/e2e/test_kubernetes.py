"""The image, the DaemonSet and the manual's commands for Kubernetes, with no cluster."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import kernel
import pods
import pytest
import yaml
from harness import COMMBPF, NOBODY, PATIENCE_S, Process, Trace, commbpf
from manual import commands_under
from serving import Metrics, Polled

LOOP = "--size 1K --iters 0 --pause-ms 20"
KINDS = {"multi": "", "classic": "no-uprobe-multi"}
PRIVILEGES = [
    (kind, privilege)
    for kind in KINDS
    for privilege in ["hostPID", *pods.capabilities_of(pods.daemonset(kind == "classic"))]
]


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_the_manifests_fit_the_schemas(save, version):
    def validate(*paths):
        tool = Path(sys.executable).with_name("kubernetes-validate")
        command = [tool, "--strict", "--kubernetes-version", version, *paths]
        return subprocess.run(command, capture_output=True, text=True)

    patched = pods.daemonset(is_classic=True)
    result = validate(pods.MANIFESTS / "daemonset.yaml", save(yaml.dump(patched), "patched.yaml"))
    assert (result.returncode, result.stdout.count(" passed ")) == (0, 3), result.stdout
    pods.pod_of(patched)["hostPid"] = True
    assert validate(save(yaml.dump(patched), "misspelt.yaml")).returncode == 1


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return pods.Image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def start_job(public_directory, lab, newest_nccl):
    """Starts a rank on each of the nodes given, and returns once they have run a little."""
    os.chown(public_directory, pods.JOB_USER, pods.JOB_USER)
    (public_directory / "image").mkdir()

    def start(nodes, arguments):
        ranks = [
            node.start_rank(
                public_directory, newest_nccl, rank, f"--ranks {len(nodes)} {arguments}"
            )
            for rank, node in enumerate(nodes)
        ]
        ranks[0].wait_for("^rank 0 iteration 2")
        return ranks

    return start


@pytest.mark.matrix
def test_the_image_holds_only_commbpf(image):
    assert image.files == [image.root / "usr/bin/commbpf"]
    assert pods.output_of(*image.command([], {}), "--version") == commbpf("--version").stdout


class DaemonPod:
    """The DaemonSet's pod on one node."""

    def __init__(self, lab, node, image, manifest, pretend):
        self.template = manifest["spec"]["template"]
        self.container = pods.container_of(manifest)
        command = [*node.container(image, manifest, pretend), *self.container["args"]]
        self.process = lab.start(Polled, command)
        self.process.wait_until(lambda: self.is_serving() or self.process.popen.poll() is not None)

    def is_serving(self):
        return bool(self.process.search("^commbpf: serving"))

    def metrics(self):
        notes = self.template["metadata"]["annotations"]
        port, path = notes["prometheus.io/port"], notes["prometheus.io/path"]
        return Metrics(pods.fetch(self.process, port, path))


@pytest.mark.matrix
@pytest.mark.parametrize("kind", KINDS)
def test_the_daemonset_serves_a_job_in_other_pods(lab, image, start_job, kind):
    node = pods.Node(lab, "node1")
    server = DaemonPod(lab, node, image, pods.daemonset(kind == "classic"), KINDS[kind])
    ports = {port["name"]: port["containerPort"] for port in server.container["ports"]}
    for probe in ("readinessProbe", "livenessProbe"):
        request = server.container[probe]["httpGet"]
        pods.fetch(server.process, ports[request["port"]], request["path"])
    start_job([node, node], LOOP)

    def has_calls_of_both(metrics):
        calls = {"name": "observed_calls_total", "op": "allreduce"}
        return all(metrics.sum(**calls, rank=n, job_pod=f"worker-{n}") for n in (0, 1))

    server.process.poll_until(server.metrics, has_calls_of_both)
    assert "permission" not in server.process.output


def is_ending(pid):
    with contextlib.suppress(OSError):
        pending = int(kernel.status_of(pid, "ShdPnd"), 16)
        return pending >> (signal.SIGKILL - 1) & 1 or kernel.status_of(pid, "State")[0] in "ZX"
    return True


def parser_outcome(lab, command):
    """Whether a child that is stuck in a job's file has shed its rights, and ends with commbpf."""
    tracer = lab.start(Process, [*command, "--all", "-o", "/dev/null"]).wait_for(
        "^commbpf: tracing"
    )
    pid = pods.innermost(tracer.pid)

    def paused_children():
        with contextlib.suppress(OSError):
            children = kernel.children_of(pid)
            return [c for c in children if Path(f"/proc/{c}/syscall").read_text().startswith("34 ")]

    tracer.wait_until(paused_children)
    child = paused_children()[0]
    user, rights = kernel.status_of(child, "Uid").split()[0], kernel.status_of(child, "CapPrm")
    os.kill(pid, signal.SIGKILL)
    tracer.popen.wait(PATIENCE_S)
    return {
        "confined": (int(user), int(rights, 16)) == (NOBODY, 0),
        "ended": bool(is_ending(child)),
    }


@pytest.mark.matrix
@pytest.mark.parametrize(("kind", "privilege"), PRIVILEGES)
def test_each_privilege_is_needed(lab, image, start_job, kind, privilege):
    node = pods.Node(lab, "node1")
    start_job([node, node], LOOP)
    whole, lacking = (pods.daemonset(kind == "classic") for _ in range(2))
    if privilege == "hostPID":
        pods.pod_of(lacking)["hostPID"] = False
    else:
        pods.capabilities_of(lacking).remove(privilege)

    if privilege in ("SETUID", "KILL"):
        pretend = f"{KINDS[kind]},endless-dwarf"
        good, bad = (
            parser_outcome(lab, node.container(image, m, pretend)) for m in (whole, lacking)
        )
        assert good == {"confined": True, "ended": True}
        assert bad == {"confined": privilege == "KILL", "ended": privilege == "SETUID"}
        return

    server = DaemonPod(lab, node, image, lacking, KINDS[kind])
    if privilege in ("BPF", "PERFMON", "SYS_ADMIN"):
        assert "no permission" in server.process.wait(1).output
    else:
        assert privilege in ("hostPID", "SYS_PTRACE", "DAC_READ_SEARCH"), "say why it is needed"
        assert server.metrics().sum("processes") == 0
        assert DaemonPod(lab, node, image, whole, KINDS[kind]).metrics().sum("processes") == 2
        if privilege != "hostPID":
            server.process.wait_for("no permission to inspect")


@pytest.fixture
def follow_manual(lab, image):
    """Runs the commands under a heading, with a DaemonSet on the nodes."""
    tools = lab.directory / "bin"
    tools.mkdir()
    (tools / "commbpf").symlink_to(COMMBPF)
    stand_in = Path(__file__).with_name("kubectl.py")
    (tools / "kubectl").write_text(f'#!/bin/sh\nexec {sys.executable} {stand_in} "$@"\n')
    (tools / "kubectl").chmod(0o755)

    def follow(heading, nodes=(), ranks=(), **variables):
        manifest = pods.daemonset()
        cluster = {
            "namespace": manifest["metadata"]["namespace"],
            "exec": {f"commbpf-{node.name}": node.container(image, manifest) for node in nodes},
            "debug": {f"worker-{n}": pods.debug_container(image, r) for n, r in enumerate(ranks)},
        }
        variables |= {"PATH": f"{tools}:{os.environ['PATH']}", "CLUSTER": json.dumps(cluster)}
        variables["TMPDIR"] = lab.directory
        result = subprocess.run(
            ["sh", "-c", commands_under("docs/cluster.md", heading)],
            env=variables,
            cwd=lab.directory,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        print(result.stderr, result.stdout)
        return result

    return follow


@pytest.mark.matrix
@pytest.mark.parametrize("heading", ["Snapshot every node", "Snapshot many nodes at once"])
def test_the_loop_names_the_rank_that_hangs(lab, start_job, follow_manual, heading):
    nodes = first, _, last = [pods.Node(lab, f"node{number}") for number in (1, 2, 3)]
    ranks = start_job([first, first, last, last], f"{LOOP} --hang 2 --at 3")
    result = follow_manual(heading, nodes)

    pid = kernel.status_of(pods.innermost(ranks[2].pid), "NSpid").split()[-2]
    [finding] = re.findall(r"^\w+: Ranks? .*", result.stdout, re.M)
    assert finding.startswith(f"hang: Rank 2 (node3, pod worker-2, pid {pid}, GPU 0) has not")
    assert "ranks 0-1,3 have waited" in finding and result.returncode == 3
    assert result.stderr.count("no supported library in any process") == 1


@pytest.mark.matrix
def test_a_healthy_job_is_not_accused_and_can_be_traced(lab, start_job, follow_manual):
    """It moves on between the snapshots of its nodes."""
    nodes = [pods.Node(lab, f"node{number}") for number in (1, 2)]
    start_job(nodes, LOOP)
    result = follow_manual("Snapshot every node", nodes)
    assert result.returncode == 0 and "No hang" in result.stdout

    assert follow_manual("Trace one node", nodes, POD="commbpf-node2").returncode == 0
    trace, merged = Trace(lab.directory / "trace.json"), lab.directory / "merged.json"
    assert trace.of("coll") and commbpf("merge", trace.path, "-o", merged).returncode == 0
    for each in (trace, Trace(merged)):
        [process] = each.processes.values()
        assert (process["host"], process["pod"], process["world_rank"]) == ("node2", "worker-1", 1)


@pytest.mark.matrix
def test_a_debug_container_sees_its_pod_wait(lab, start_job, follow_manual):
    node = pods.Node(lab, "node1")
    ranks = start_job([node, node], f"{LOOP} --hang 1 --at 3")
    variables = {"POD": "worker-0", "IMAGE": "commbpf", "CONTAINER": "job"}
    result = follow_manual("Look at one pod", ranks=ranks, **variables)
    assert result.returncode == 3 and "permission" not in result.stderr
    assert re.search(
        r"^hang: Rank 0 has waited .* member 1, which was not traced", result.stdout, re.M
    )
