"""Plants a fault in a real job, looks at it in one of commbpf's ways, and gives the findings."""

import contextlib
import dataclasses
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import mpi_account
from harness import COMMBPF, JOB, PATIENCE_S, ROOT, Job, Process, commbpf, strict_json
from mpi_builds import DEBIAN_OPEN_MPI

WORKLOAD = mpi_account.WORKLOADS / "faults.py"
DEBIAN_PYTHON = "/usr/bin/python3"

# What each fault should be called.
KINDS = {
    **dict.fromkeys(["hang", "hang-in-part", "spin", "stop", "init", "gpu", "link"], "hang"),
    **dict.fromkeys(["op", "count", "type", "root"], "mismatch"),
    **dict.fromkeys(["cycle", "order", "order-async"], "deadlock"),
    "exit": "exited",
}

RIG_FAULTS = {
    "hang": "--hang {} --at 3",
    "op": "--mismatch {} --at 3",
    "count": "--mismatch {} --mismatch-size 64K --at 3",
    "type": "--mismatch {} --mismatch-dtype float16 --at 3",
    "root": "--op broadcast --root {1} --mismatch {0} --mismatch-root {0} --at 3",
    "gpu": "--slow-gpu {} --delay-ms 600000 --at 3",
    "order": "--reorder {} --at 3 --sync-each",
    "order-async": "--reorder {} --at 3",
    "init": "--skip-init {} --join-late",
    "computing": "--compute-ms 300",
    "idle": "--pause-ms 600000",
}


@dataclasses.dataclass
class Case:
    """`start` leaves the job healthy, and `strike` plants the fault."""

    fault: str
    culprit: int
    ranks: int = 4
    ranks_per_host: int = 1
    pids: list = None

    @property
    def successor(self):
        return (self.culprit + 1) % self.ranks

    def signal_culprit(self):
        how = {"stop": signal.SIGSTOP, "exit": signal.SIGKILL}.get(self.fault)
        if how:
            os.kill(self.pids[self.culprit], how)


@dataclasses.dataclass
class OnRig(Case):
    nccl: object = None
    split: int = 0
    algo: str = "Ring"

    def start(self, lab):
        fault = RIG_FAULTS.get(self.fault, "").format(self.culprit, self.successor)
        arguments = f"--ranks {self.ranks} --size 256K --iters 0 --pause-ms 10 {fault}"
        arguments += f" --ranks-per-host {self.ranks_per_host} --split {self.split}"
        command = [ROOT / "tests/rig/isolated", JOB, "--lib", self.nccl.path, "--gate"]
        environment = os.environ | {"NCCL_ALGO": self.algo}
        self.job = lab.start(Job, [*command, *arguments.split()], env=environment)
        self.job.wait_for("^loaded$" if self.fault == "init" else "^ready$")
        self.job.wait_until(lambda: len(self.job.rank_pids) == self.ranks)
        self.pids = self.job.rank_pids

    def strike(self):
        if self.fault == "init":
            self.job.release().wait_for("stays out")
            wait_for_start_up(self)
        else:
            self.job.release().run_on(1 if self.fault in ("idle", "computing") else 3)
        # The launcher would end the other ranks at once.
        if self.fault == "exit":
            os.kill(self.job.pid, signal.SIGSTOP)
        if self.fault == "link":
            self.cut_link()
        self.signal_culprit()

    def in_its_network(self, command):
        command = ["nsenter", "--net", "--target", str(self.job.pid), *command.split()]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def cut_link(self):
        """Silently drops all that the culprit sends on its busiest connection."""
        pattern = rf":(\d+) +\S+:(\d+) .*pid={self.pids[self.culprit]},.* bytes_sent:(\d+)"
        sockets = re.findall(pattern, self.in_its_network("ss -HOtinp"))
        source, destination, _ = max(sockets, key=lambda found: int(found[2]))
        self.in_its_network("ip rule add pref 2 lookup local")
        self.in_its_network("ip rule del pref 0")
        self.in_its_network(f"ip rule add pref 1 sport {source} dport {destination} blackhole")

    def output(self):
        return self.job.output

    def end(self):
        self.job.kill()


@dataclasses.dataclass
class InPython(Case):
    library: str = "mpi"

    def start(self, lab):
        self.directory = lab.directory / f"job{next(lab.serial)}"
        self.directory.mkdir()
        command = [DEBIAN_PYTHON, WORKLOAD, self.library, self.fault, self.culprit]
        if self.library == "mpi":
            command = [*DEBIAN_OPEN_MPI.launcher(self.ranks), *command]
            self.launched = [lab.start(Process, command, cwd=self.directory)]
        else:
            self.launched = [
                lab.start(Process, command, cwd=self.directory, env=environment)
                for environment in self.torch_environments()
            ]
        self.wait_for_all("at start", self.ranks)
        found = dict(re.findall(r"rank (\d+) pid (\d+)", self.output()))
        self.pids = [int(found[str(rank)]) for rank in range(self.ranks)]

    def torch_environments(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": self.ranks}
        shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
        shared = os.environ | {name: str(value) for name, value in shared.items()}
        return [shared | {"RANK": str(rank)} for rank in range(self.ranks)]

    def output(self):
        return "".join(process.output for process in self.launched)

    def wait_for_all(self, text, count):
        self.launched[0].wait_until(lambda: self.output().count(text) >= count)

    def run_on(self):
        """Nodes that count from their attach are matched by what they have in common."""
        if self.fault not in ("init", "computing"):
            self.wait_for_all("turn", self.output().count("turn") + 25)

    def strike(self):
        self.run_on()
        if self.fault == "stop":
            self.signal_culprit()
        elif self.fault == "init":
            (self.directory / "strike").touch()
            wait_for_start_up(self)
        elif self.fault not in ("none", "computing"):
            (self.directory / "strike").touch()
            self.wait_for_all("at fault", self.ranks - 1)

    def end(self):
        for pid in filter(is_alive, self.pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.launched:
            process.kill()


def wait_for_start_up(case):
    """Until all ranks but the culprit have opened a socket, or Open MPI's own library."""
    deadline = time.monotonic() + PATIENCE_S

    def has_begun(pid):
        if getattr(case, "library", None) == "mpi":
            return "libpmix" in Path(f"/proc/{pid}/maps").read_text()
        links = Path(f"/proc/{pid}/fd").iterdir()
        return any("socket:" in os.path.realpath(link) for link in links)

    others = [pid for rank, pid in enumerate(case.pids) if rank != case.culprit]
    while not all(map(has_begun, others)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    # A Gloo rank that finds no store yet sleeps for a second, and only then begins its wait.
    time.sleep(1.5 if getattr(case, "library", None) == "gloo" else 0.5)


def is_alive(pid):
    with contextlib.suppress(OSError):
        return bool(os.readlink(f"/proc/{pid}/exe"))
    return False


def as_option(pids):
    return ",".join(map(str, filter(is_alive, pids)))


def diagnose(*arguments, **options):
    result = commbpf("diagnose", "--json", *arguments, **options)
    assert result.stderr == ""
    return result.returncode, strict_json(result.stdout)


def nodes_of(case):
    """For each half of the job, its pids and what puts a command on a host of that name."""
    half = case.ranks // 2
    return [
        (
            as_option(pids),
            ["unshare", "--uts", "sh", "-c", f'hostname node{number}; exec "$@"', "-"],
        )
        for number, pids in enumerate([case.pids[:half], case.pids[half:]])
    ]


def capture_each_node(lab, case, stuck_after, meanwhile, **options):
    tracers = [lab.capture("-p", pids, prefix=on, **options) for pids, on in nodes_of(case)]
    for tracer in tracers:
        tracer.wait_for("^commbpf: tracing")
    meanwhile()
    time.sleep(stuck_after * 1.5)
    for tracer in tracers:
        tracer.popen.send_signal(signal.SIGINT)
    return diagnose(*(tracer.wait().path for tracer in tracers), "--stuck-after", stuck_after)


def strike_under_capture(lab, case, stuck_after, **options):
    return capture_each_node(lab, case, stuck_after, case.strike, **options)


def by_late_capture(lab, case, stuck_after):
    return capture_each_node(lab, case, stuck_after, lambda: None)


def by_status(lab, case, stuck_after):
    result = commbpf("status", "--json", "-p", as_option(case.pids), "--stuck-after", stuck_after)
    assert result.stdout, result.stderr
    return result.returncode, strict_json(result.stdout)


def by_snapshots(lab, case, stuck_after):
    """One from each node, joined on stdin."""
    options = "--stuck-after", stuck_after, "-o"
    paths = [lab.directory / f"snapshot{next(lab.serial)}.json" for _ in range(2)]
    watchers = [
        lab.start(Process, [*on, COMMBPF, "status", "-p", pids, *options, path])
        for (pids, on), path in zip(nodes_of(case), paths, strict=True)
    ]
    for watcher in watchers:
        assert watcher.popen.wait(PATIENCE_S) in (0, 3, 4), watcher.output
    return diagnose("-", input="".join(path.read_text() for path in paths))


@contextlib.contextmanager
def running(lab, case):
    case.start(lab)
    try:
        yield case
    finally:
        case.end()


def named(finding):
    return sorted(process["world_rank"] for process in finding["processes"])


def accused(finding, case):
    """World ranks. One that was not traced has no process, so is known by its place in its part."""
    is_whole = len(finding["processes"]) == len(finding["ranks"]) or not finding["ranks"]
    if is_whole or finding.get("nranks", case.ranks) == case.ranks:
        return named(finding) if is_whole else finding["ranks"]
    return [2 * rank + case.culprit % 2 for rank in finding["ranks"]]
