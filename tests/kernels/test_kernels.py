"""The static binary on Debian's older kernels. One boot of each runs every scenario in ./init."""

import collections
import dataclasses
import re
from pathlib import Path

import guest
import pytest
from harness import Trace, strict_json

pytestmark = pytest.mark.matrix

# The Makefile downloads these. Beside each is the kind of probe that it must get.
KERNELS = {
    "6.1": ("linux-image-cloud-amd64", "classic"),
    "6.12": ("linux-image-6.12-cloud-amd64", "uprobe_multi"),
}
SCENARIOS = re.findall(r"^scenario_(\w+)\(", Path(__file__).with_name("init").read_text(), re.M)

SIZE, WARMUP, ITERATIONS = 65536, 3, 10
WORKLOAD = f"--op allreduce,sendrecv --size {SIZE} --warmup {WARMUP} --iters {ITERATIONS} --check"


@dataclasses.dataclass
class Run:
    series: str
    results: Path
    accelerator: str

    def scenario(self, name):
        """Its folder. The script has failed unless the job and commbpf both exited with 0."""
        folder = self.results / name
        logs = "".join(f"{log.name}:\n{log.read_text()}" for log in sorted(folder.glob("*.log")))
        assert (folder / "status").read_text() == "0\n", logs
        return folder


@pytest.fixture(scope="module", params=KERNELS)
def run(request, usual_nccl, tmp_path_factory):
    package, _ = KERNELS[request.param]
    variables = {"SCENARIOS": " ".join(SCENARIOS), "WORKLOAD": WORKLOAD}
    variables |= {"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple", "NCCL_MAX_NCHANNELS": "1"}
    directory = tmp_path_factory.mktemp(package)
    return Run(request.param, *guest.boot(package, usual_nccl, directory, **variables))


@pytest.fixture(scope="module")
def usual_nccl(all_nccl, newest_nccl):
    """One with DWARF if there is one, so that the static libdw is used."""
    return next((build for build in all_nccl if build.name == "2.28.9-cu12"), newest_nccl)


def check_trace(folder, first=WARMUP):
    """The trace must hold every iteration from `first` on, and nothing else."""
    trace = Trace(folder / "trace.json")
    numbers = list(range(first, WARMUP + ITERATIONS))
    calls = dict.fromkeys(["ncclAllReduce", "ncclSend", "ncclRecv"], len(numbers))

    assert trace.end["lost"] == 0
    for rank in (0, 1):
        tasks = trace.of("coll", "p2p", rank=rank)
        assert collections.Counter(call.name for call in trace.of("api", rank=rank)) == calls
        assert collections.Counter(task.name for task in tasks) == calls
        assert [coll.args["seq"] for coll in trace.of("coll", rank=rank)] == numbers
        for task in tasks:
            assert task.whole and trace.by_id[task.args["parent"]].cat == "group"
            assert trace.by_id[task.args["call"]].name == task.name
            directions = ["Recv", "Send"] if task.cat == "coll" else [task.args["op"].title()]
            assert sorted(op.name for op in task.children) == directions
    assert all(op.whole and "parent" in op.args for op in trace.of("proxy"))
    return trace


def seconds(path):
    start, end = map(float, path.read_text().split())
    return end - start


def test_the_kernel_is_the_one_meant_and_stays_sound(run):
    assert (run.results / "release").read_text().startswith(f"{run.series}.")
    # An oops or a warning taints it.
    assert (run.results / "tainted").read_text() == "0\n", (run.results / "dmesg").read_text()


def test_doctor(run):
    report = strict_json((run.scenario("default") / "doctor.json").read_text())
    assert (report["ready"], report["uprobes"]) == (True, KERNELS[run.series][1])
    [library] = report["libraries"]
    assert (library["detail"], len(library["pids"])) == ("step", 2)


def test_default_detail(run):
    assert not check_trace(run.scenario("default")).of("step", "ctrl")


def test_step_detail(run):
    trace = check_trace(run.scenario("step"))
    for op in trace.of("proxy"):
        assert len(op.children) == op.args["steps"] * (2 if op.name == "Send" else 3)
        # On a ring of two, an all-reduce also sends and receives its size.
        assert op.args["bytes"] == SIZE
    assert trace.of("ctrl", rank=0) and trace.of("ctrl", rank=1)


@pytest.mark.parametrize("scenario", ["default", "step"])
def test_stopping_is_quick(run, scenario):
    folder = run.scenario(scenario)
    attaching, stopping = seconds(folder / "attaching"), seconds(folder / "stopping")
    release = (run.results / "release").read_text().strip()
    print(f"{release} ({run.accelerator}), {scenario}: {attaching=:.2f} s, {stopping=:.2f} s")
    # Emulation stretches each grace period, and classic probes take several in turn.
    assert stopping < (2 if run.accelerator == "kvm" else 10)


def test_the_job_outlives_sigkill(run):
    folder = run.scenario("killed")
    last = "rank 0 iteration 199 "
    assert last not in (folder / "job-when-killed.log").read_text()
    assert last in (folder / "job.log").read_text()


@pytest.mark.parametrize("scenario", ["job_in_namespace", "both_in_namespace"])
def test_pid_namespaces(run, scenario):
    folder = run.scenario(scenario)
    trace = check_trace(folder)
    own_pids = re.findall(r"^rank \d+ pid (\d+)", (folder / "job.log").read_text(), re.M)
    pids = {str(process["pid"]) for process in trace.processes.values()}
    assert (pids == set(own_pids)) == (scenario == "both_in_namespace")
    for call in trace.of("api"):
        assert str(trace.processes[call.pid]["pid"]) in trace.lanes[call.tid]


def test_a_library_on_overlayfs(run):
    trace = check_trace(run.scenario("overlay"))
    assert {attach["path"] for attach in trace.named("attach")} == {"/overlay/merged/libnccl.so.2"}


def test_a_command_is_traced_from_its_first_call(run):
    check_trace(run.scenario("command"), first=0)
