"""Nodes and pods made of namespaces, with what a container runtime would give each."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import kernel
import yaml
from harness import JOB, PATIENCE_S, ROOT, Job, Process, strict_json
from manual import commands_under

MANIFESTS = ROOT / "packaging/kubernetes"
JOB_USER = 4242

# containerd's defaults, and the one that `kubectl debug --profile general` adds.
DEBUG_CAPABILITIES = """CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP
    NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE SYS_PTRACE"""


def output_of(*command):
    command = list(map(str, command))
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def daemonset(is_classic=False):
    """The patch is merged as kubectl would: containers by name, and a list of words as a whole."""
    _, manifest = yaml.safe_load_all((MANIFESTS / "daemonset.yaml").read_text())

    def merge(base, patch):
        for key, value in patch.items():
            if key == "containers":
                merge(*(each for each in base[key] if each["name"] == value[0]["name"]), *value)
            elif isinstance(value, dict):
                merge(base[key], value)
            else:
                base[key] = value

    if is_classic:
        patch = commands_under("docs/cluster.md", "Nodes with older kernels").split()[-1]
        merge(manifest, yaml.safe_load((ROOT / patch).read_text()))
    return manifest


def pod_of(manifest):
    return manifest["spec"]["template"]["spec"]


def container_of(manifest):
    [container] = pod_of(manifest)["containers"]
    return container


def capabilities_of(manifest):
    return container_of(manifest)["securityContext"]["capabilities"]["add"]


class Image:
    """Built by the manual's command, and unpacked."""

    def __init__(self, directory):
        make, build = commands_under("docs/cluster.md", "Build the image").splitlines()
        assert make == "make static", "`make test-matrix` has run only that"
        self.root = directory / "root"
        script = f"""set -e; mount -t tmpfs none /var/lib; mount -t tmpfs none /run
            export STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot
            {build} >&2
            cp -a $(buildah mount $(buildah from --pull-never commbpf)) {self.root}
            buildah inspect --type image commbpf"""
        self.config = strict_json(output_of("unshare", "--mount", "sh", "-c", script))["OCIv1"]
        self.config = self.config["config"]
        self.files = [path for path in self.root.rglob("*") if not path.is_dir()]
        for name in ("proc", "sys", "dev"):
            (self.root / name).mkdir()

    def command(self, capabilities, variables):
        """Runs its entry point as root, read-only, in new mounts."""
        environment = dict(entry.split("=", 1) for entry in self.config["Env"]) | variables
        [name] = self.config["Entrypoint"]
        paths = (Path(directory, name) for directory in environment["PATH"].split(":"))
        program = next(path for path in paths if (self.root / path.relative_to("/")).exists())
        kept = {name.lower() for name in capabilities}
        known = set(output_of("setpriv", "--list-caps").split())
        assert kept <= known
        script = f"""set -e; mount --bind -o ro {self.root} {self.root}; cd {self.root}
            mount -t proc none proc; mount -t sysfs -o ro none sys; mount -t tmpfs none dev
            mknod -m 666 dev/null c 1 3; exec "$@" """
        return [
            *["unshare", "--mount", "sh", "-c", script, "-", "env", "-i"],
            *(f"{name}={value}" for name, value in environment.items()),
            *[shutil.which("capsh", path="/usr/sbin:/sbin"), "--no-new-privs", "--inh="],
            "--drop=" + ",".join(f"cap_{name}" for name in sorted(known - kept)),
            *[f"--chroot={self.root}", f"--shell={program}", "--"],
        ]


def on_host(name):
    return ["unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$@"', "-"]


def entering(pid, *namespaces):
    return ["nsenter", "--target", str(pid), *namespaces]


def innermost(pid):
    """The process that a chain of wrappers has started."""
    while os.path.basename(os.readlink(f"/proc/{pid}/exe")) in ("nsenter", "unshare"):
        [pid] = kernel.children_of(pid)
    return pid


class Node:
    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        command = ["unshare", "--pid", "--mount-proc", "--kill-child"]
        init = lab.start(Process, [*command, "sh", "-c", "echo up; read line"]).wait_for("^up$")
        self.enter = entering(innermost(init.pid), "--pid", "--mount")

    def start_rank(self, stage, nccl, rank, arguments):
        """In a pod of its own, as a user who alone may read its library, which only it can see."""
        pod, user = f"worker-{rank}", [f"--reuid={JOB_USER}", f"--regid={JOB_USER}"]
        script = f"""set -e; cd {stage}; mount -t tmpfs none image; cd image
            mkdir upper work merged rig; chown {JOB_USER} . upper; chmod 700 .
            mount -t overlay -o lowerdir={nccl.path.parent},upperdir=upper,workdir=work none merged
            mount --bind {JOB.parent} rig; exec "$@" """
        return self.lab.start(
            Job,
            [
                *[*self.enter, *on_host(pod), "unshare", "--pid", "--mount-proc", "--kill-child"],
                *["sh", "-c", script, "-", "setpriv", *user, "--clear-groups", "env", "-i"],
                *[f"HOSTNAME={pod}", "KUBERNETES_SERVICE_HOST=kubernetes", f"RANK={rank}"],
                *["rig/nccl-job", "--lib", stage / "image/merged" / nccl.path.name],
                *["--board", stage / "board", *arguments.split()],
            ],
        )

    def container(self, image, manifest, pretend=""):
        """The command that runs commbpf as the DaemonSet's container here."""
        context = container_of(manifest)["securityContext"]
        assert context["runAsUser"] == 0 and context["capabilities"]["drop"] == ["ALL"]
        assert not context.get("privileged") and not {"hostNetwork", "volumes"} & {
            *pod_of(manifest)
        }
        fields = {"spec.nodeName": self.name}
        variables = {
            variable["name"]: fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            for variable in container_of(manifest)["env"]
        }
        own = ["--ipc"] if pod_of(manifest)["hostPID"] else ["--ipc", "--pid", "--kill-child"]
        return [
            *[*self.enter, *on_host("commbpf-x7k2p"), str(ROOT / "tests/rig/isolated")],
            *["unshare", *own],
            *image.command(capabilities_of(manifest), variables | {"COMMBPF_PRETEND": pretend}),
        ]


def debug_container(image, rank):
    enter = entering(innermost(rank.pid), "--pid", "--uts")
    return [*enter, *image.command(DEBUG_CAPABILITIES.split(), {})]


def fetch(server, port, path):
    """From within the server's own network."""
    script = """import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("GET", sys.argv[2])
response = connection.getresponse()
assert response.status == 200, response.status
sys.stdout.buffer.write(response.read())"""
    enter = entering(innermost(server.pid), "--net")
    return output_of(*enter, sys.executable, "-S", "-c", script, port, path)
