"""Makes a rank or a link of a real job slow, captures the job, and gives the findings."""

import collections
import dataclasses
import json
import os
import re
import signal
import subprocess

import faults
from harness import JOB, ROOT, Job, Process
from mpi_builds import DEBIAN_OPEN_MPI

ISOLATED = ROOT / "tests/rig/isolated"
DELAY_MS = 40


class Network:
    """The loopback of a process that has a network namespace of its own."""

    def __init__(self, pid):
        assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")
        self.entry = ["nsenter", "--net", "--target", str(pid)]

    def run(self, command):
        environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        command = [*self.entry, *command.split()]
        return subprocess.check_output(command, env=environment, text=True)

    def limit_all(self, rate):
        self.run(f"tc qdisc add dev lo root tbf rate {rate} burst 128k latency 500ms")

    def bytes_sent(self, pids):
        """By sending rank, receiving rank and ports."""
        sockets = re.findall(r":(\d+) +\S+:(\d+) .*pid=(\d+),(.*)", self.run("ss -HOtinp"))
        ranks = {(own, far): pids.index(int(p)) for own, far, p, _ in sockets if int(p) in pids}
        return collections.Counter(
            {
                ((ranks[own, far], ranks[far, own]), (own, far)): int(sent)
                for own, far, _, details in sockets
                for sent in re.findall(r"bytes_sent:(\d+)", details)
                if {(own, far), (far, own)} <= ranks.keys()
            }
        )

    def limit(self, ports, rate):
        self.run("tc qdisc add dev lo root handle 1: htb")
        self.run(f"tc class add dev lo parent 1: classid 1:1 htb rate {rate} quantum 65536")
        for source, destination in ports:
            match = f"match ip sport {source} 0xffff match ip dport {destination} 0xffff"
            self.run(f"tc filter add dev lo parent 1: protocol ip u32 {match} flowid 1:1")


@dataclasses.dataclass
class OnRig(faults.Case):
    """The fault is `host`, `gpu`, `link`, `channel` or `none`."""

    nccl: object = None
    shape: str = ""
    algo: str = "Ring"
    size: str = ""
    rate = "50mbit"

    def start(self, lab):
        option = {"host": "--straggler", "gpu": "--slow-gpu"}.get(self.fault)
        fault = f"{option} {self.culprit} --delay-ms {DELAY_MS}" if option else ""
        size = self.size or ("1M" if self.fault in ("link", "channel") else "256K")
        arguments = f"--ranks {self.ranks} --size {size} --warmup 1 --iters 0 {self.shape} {fault}"
        command = [ISOLATED, JOB, "--lib", self.nccl.path, "--gate", *arguments.split()]
        self.job = lab.start(Job, command, env=os.environ | {"NCCL_ALGO": self.algo})
        self.job.wait_for("^ready$").wait_until(lambda: len(self.job.rank_pids) == self.ranks)
        self.pids, self.network = self.job.rank_pids, Network(self.job.pid)

    def run(self, turns):
        self.job.release().run_on(turns)

    def end(self):
        self.job.kill()


@dataclasses.dataclass
class InPython(faults.InPython):
    """The fault is one of the workload's. Ranks talk over TCP."""

    rate = "400mbit"

    def start(self, lab):
        self.directory = lab.directory / f"job{next(lab.serial)}"
        self.directory.mkdir()
        self.holder = lab.start(Process, [ISOLATED, "sh", "-c", "echo up; exec cat"])
        self.network = Network(self.holder.wait_for("^up$").pid)
        fault = "passing" if self.fault == "link" else self.fault
        command = [faults.DEBIAN_PYTHON, faults.WORKLOAD, self.library, fault, self.culprit]
        if self.library == "mpi":
            launcher = [str(word).replace("vader", "tcp") for word in DEBIAN_OPEN_MPI.launcher(4)]
            command = [*launcher[:-1], self.ranks, "--mca", "btl_tcp_if_include", "lo", *command]
        environments = [None] if self.library == "mpi" else self.torch_environments()
        self.launched = [
            lab.start(Process, [*self.network.entry, *command], cwd=self.directory, env=environment)
            for environment in environments
        ]
        self.wait_for_all("turn", 2)
        self.wait_for_all("at start", self.ranks)
        found = dict(re.findall(r"rank (\d+) pid (\d+)", self.output()))
        self.pids = [int(found[str(rank)]) for rank in range(self.ranks)]

    def run(self, turns):
        self.wait_for_all("turn", self.output().count("turn") + turns)

    def end(self):
        super().end()
        self.holder.kill()


def slow_a_link(case):
    """Limits one from the culprit, or from the next rank that has one. Returns its two ends."""
    before, flows = case.network.bytes_sent(case.pids), collections.defaultdict(list)
    case.run(2)
    for (ends, ports), size in (case.network.bytes_sent(case.pids) - before).items():
        if size > 100_000:
            flows[ends].append(ports)
    ends = min(flows, key=lambda ends: ((ends[0] - case.culprit) % case.ranks, ends[1]))
    case.network.limit(flows[ends][: 1 if case.fault == "channel" else None], case.rate)
    return ends


def wait_for_first_readings(tracer, processes):
    """Until a capture has read each process's state, that takes turns with sampling."""
    tracer.wait_until(lambda: tracer.path.read_text().count('"subject":"process"') >= processes)


Outcome = collections.namedtuple("Outcome", "culprits findings notes tracers")


def examine(lab, case, turns=20, apart=False):
    """If `apart`, each half of the job has a capture, and so a clock, of its own."""
    with faults.running(lab, case):
        is_link = case.fault in ("link", "channel")
        culprits = slow_a_link(case) if is_link else (case.culprit,)
        nodes = faults.nodes_of(case) if apart else [(faults.as_option(case.pids), ())]
        tracers = [lab.attach(pids, prefix=on) for pids, on in nodes]
        for tracer in tracers:
            wait_for_first_readings(tracer, case.ranks // len(tracers))
        case.run(turns)
        for tracer in tracers:
            tracer.popen.send_signal(signal.SIGINT)
        paths = [tracer.wait().path for tracer in tracers]
    status, result = faults.diagnose(*paths)
    assert (status == 3) == bool(result["findings"])
    return Outcome(sorted(culprits), result["findings"], result["notes"], tracers)


def findings_without(path, pid):
    """As if that process had not been traced."""
    events = json.loads(path.read_text())
    own = {e["pid"] for e in events if e["name"] == "commbpf.process" and e["args"]["pid"] == pid}
    assert own
    rest = path.with_suffix(".rest.json")
    rest.write_text(json.dumps([event for event in events if event["pid"] not in own]))
    return faults.diagnose(rest)[1]["findings"]
