"""--slurm-job, and the manual's lines for Slurm, on a real Slurm of two nodes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import kernel
import pytest
from harness import COMMBPF, JOB, NOBODY, PATIENCE_S, Process, Trace, commbpf
from manual import commands_under

AS_USER = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
HANG = "--size 256K --iters 0 --pause-ms 10 --at 3 --hang"


class Cluster:
    """All but Slurm's daemons runs as a user with no privileges."""

    def __init__(self, lab, stage, nccl):
        self.stage, self.home = stage, stage / "home"
        self.home.mkdir()
        os.chown(self.home, NOBODY, NOBODY)
        shutil.copy(COMMBPF, stage)
        shutil.copytree(JOB.parent, stage / "rig")
        shutil.copy(nccl.path, stage / "libnccl.so.2")
        namespaces = ["--pid", "--mount-proc", "--net", "--uts", "--ipc", "--kill-child"]
        script = Path(__file__).with_name("slurm-cluster")
        self.daemons = lab.start(Process, ["unshare", *namespaces, script, stage]).wait_for("^up$")
        [self.first] = kernel.children_of(self.daemons.pid)

    def run(self, line, **variables):
        namespaces = ["--pid", "--mount", "--net", "--uts", "--ipc"]
        enter = ["nsenter", *namespaces, "--target", str(self.first), f"--wdns={self.home}"]
        variables |= {
            "PATH": f"{self.stage}:/usr/bin:/bin",
            "SLURM_CONF": self.stage / "slurm.conf",
        }
        return subprocess.run(
            [*enter, *AS_USER, "sh", "-c", line],
            env={name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def submit(self, options, script):
        """Returns the job's id, and a way to read what it has printed."""
        log = self.home / f"{len(list(self.home.glob('*.log')))}.log"
        result = self.run(f'sbatch --parsable -o {log} {options} --wrap "$SCRIPT"', SCRIPT=script)
        assert result.returncode == 0, result.stderr
        self.daemons.wait_until(log.exists)
        return int(result.stdout), log.read_text

    def rig(self, arguments):
        library = self.stage / "libnccl.so.2"
        return f"{self.stage}/rig/nccl-job --lib {library} --board $SLURM_JOB_ID.board {arguments}"

    def wait_for(self, output, text):
        self.daemons.wait_until(lambda: text in output())

    def follow_manual(self, heading, job):
        """Returns the results of both lines, and what was written on each node."""
        lines = commands_under("docs/cluster.md", heading).splitlines()
        assert [line.split()[0] for line in lines] == ["srun", "commbpf"]
        results = [self.run(line, JOB=job) for line in lines]
        print(*(result.stdout + result.stderr for result in results), sep="\n")
        return *results, [Trace(path) for path in sorted(self.home.glob(f"{job}-*.json"))]


@pytest.fixture
def cluster(public_directory, lab, newest_nccl):
    return Cluster(lab, public_directory, newest_nccl)


def processes_in(traces):
    return sorted(
        (process["host"], process["world_rank"], process["slurm_job"])
        for trace in traces
        for process in trace.processes.values()
    )


@pytest.mark.matrix
@pytest.mark.parametrize(("heading", "culprit"), [("Snapshot a job", 2), ("Trace a job", 1)])
def test_the_manual_names_the_rank_that_hangs(cluster, heading, culprit):
    # Another job of the same user, on the same nodes, claims to be the one that is asked for.
    idle = cluster.rig("--ranks 2 --iters 0 --pause-ms 600000")
    other, output = cluster.submit("-N 2", f"srun env SLURM_JOB_ID=$((SLURM_JOB_ID + 1)) {idle}")
    cluster.wait_for(output, "iteration 0")
    hanging = cluster.rig(f"--ranks 4 {HANG} {culprit}")
    job, output = cluster.submit("-N 2 --ntasks-per-node 2", f"srun {hanging}")
    assert job == other + 1
    cluster.wait_for(output, "iteration 2")

    srun, diagnosis, traces = cluster.follow_manual(heading, job)
    assert "permission" not in srun.stderr, "it took a process of Slurm's own for the job's"
    hosts = ["node1", "node1", "node2", "node2"]
    assert processes_in(traces) == [(host, rank, job) for rank, host in enumerate(hosts)]
    assert diagnosis.returncode == 3
    [finding] = re.findall(r"^\w+: Ranks? .*", diagnosis.stdout, re.M)
    assert finding.startswith(f"hang: Rank {culprit} ({hosts[culprit]}, pid ")
    assert {path.stat().st_uid for path in cluster.home.glob("*.json")} == {NOBODY}

    *_, traces = cluster.follow_manual("Snapshot a job", other)
    assert processes_in(traces) == [("node1", 0, other), ("node2", 1, other)]
    assert cluster.run("squeue -h -o %T").stdout.split() == ["RUNNING"] * 2


@pytest.mark.matrix
@pytest.mark.parametrize("task", [7, 8])
def test_a_task_of_an_array_that_leaves_a_node_unused(cluster, task):
    """The last task has the array's own id."""
    hanging = cluster.rig(f"--ranks 2 {HANG} 0")
    script = f"[ $SLURM_ARRAY_TASK_ID = {task} ] || sleep 600; srun -O -N 1 -n 2 -w node1 {hanging}"
    array, output = cluster.submit("-N 2 --array 7,8 --open-mode append", script)
    cluster.wait_for(output, "iteration 2")

    advice = re.search("`(.*)` prints", commbpf("status", "--slurm-job", f"{array}_{task}").stderr)[
        1
    ]
    job = int(cluster.run(advice).stdout)
    assert (job == array) == (task == 8)
    srun, diagnosis, traces = cluster.follow_manual("Snapshot a job", job)
    assert f"Slurm job {job} has no process on this node, outside the step" in srun.stderr
    assert processes_in(traces) == [("node1", 0, job), ("node1", 1, job)]
    assert "hang: Rank 0 (node1, pid " in diagnosis.stdout


@pytest.mark.parametrize("command", [[], ["status"]], ids=["capture", "status"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--slurm-job 0", "not the id of a Slurm job"),
        ("--slurm-job 81.0", "not the id of a Slurm job"),
        ("--slurm-job 81+1", "squeue -h -o %A -j 81+1"),
        ("--slurm-job 81 --slurm-job 82", "takes one job"),
        ("--slurm-job 81 --all", "name the job with one of"),
    ],
)
def test_wrong_usage(command, arguments, message):
    result = commbpf(*command, *arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.skipif(not kernel.has_own_pid_namespace(), reason="it looks at every process")
def test_an_environment_labels_a_process_but_does_not_select_it(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K", SLURM_JOB_ID="4000000081")
    path = lab.directory / "trace.json"
    for command in ([], ["status"]):
        result = commbpf(*command, "--slurm-job", 4000000081, "-o", path)
        assert result.stderr == "commbpf: Slurm job 4000000081 has no process on this node\n"
        assert result.returncode == 1 and not path.exists()

    assert commbpf("status", "-p", job.pid, "-o", path).returncode == 0
    assert [process["slurm_job"] for process in Trace(path).processes.values()] == [4000000081] * 2


@pytest.mark.skipif(not kernel.has_own_pid_namespace(), reason="it looks at every process")
@pytest.mark.parametrize(
    ("prefix", "message"), [([], "no supported library in those"), (AS_USER, "has no process")]
)
def test_only_root_can_be_a_slurmstepd(lab, prefix, message):
    script = 'exec -a "slurmstepd: [4000000082.0]" sh -c "sh -c \\"$0\\"; exit"'
    lab.start(Process, [*prefix, "bash", "-c", script, "echo up; read line"]).wait_for("^up$")
    assert message in commbpf("status", "--slurm-job", 4000000082).stderr
