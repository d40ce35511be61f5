"""commbpf comes and goes, or is killed, at random moments of a job's life."""

import collections
import random
import signal
import time

import kernel
import pytest
from harness import COMMBPF, JOB, Job, report

ROUNDS = 200
PAGE = 4096
WORKLOAD = "--op allreduce,allgather,alltoall --size 256K --iters 15 --check --gate --load-late"

# What ends each phase, and about how long it takes.
PHASES = {"start-up": ("^ready$", 0.4), "traffic": ("^done$", 0.3), "teardown": ("^status", 0.05)}


def pages_of(pid, nccl):
    code = kernel.code_of(pid, nccl)
    return {at: code[at : at + PAGE] for at in range(0, len(code), PAGE)}


@pytest.fixture
def probe_pages(lab, newest_nccl):
    """The pages of code that probes go into, as they are without any."""
    job = lab.job(newest_nccl, "")
    before = pages_of(job.rank_pids[0], newest_nccl)
    lab.attach(job, "--detail", "step")
    after = pages_of(job.rank_pids[0], newest_nccl)
    lab.cleanup.close()
    pages = {at: page for at, page in before.items() if after[at] != page}
    assert pages
    return pages


def wait_in_log(process, pattern):
    """The job may outlive the commbpf that started it."""
    deadline = time.monotonic() + 180
    while not process.search(pattern):
        assert time.monotonic() < deadline and not process.search("^status [^0]"), process.output
        time.sleep(0.002)


def run_round(lab, nccl, chance, probe_pages):
    last = chance.choice(list(PHASES))
    first = chance.choice(["launch", *list(PHASES)[: list(PHASES).index(last) + 1]])
    end = chance.choice([signal.SIGINT, signal.SIGKILL])
    options = ["--detail", chance.choice(["proxy", "step"])]
    pretend = chance.choice(["", "", "no-uprobe-multi"])

    command = ["sh", "-c", f"{JOB} --lib {nccl.path} {WORKLOAD}; echo status $?"]
    path = lab.directory / f"round{next(lab.serial)}.json"
    if first == "launch":
        command = [
            "env",
            f"COMMBPF_PRETEND={pretend}",
            COMMBPF,
            "-o",
            path,
            *options,
            "--",
            *command,
        ]
    job = tracer = lab.start(Job, command).wait_for("^started$")

    def is_unprobed():
        return all(probe_pages.items() <= pages_of(pid, nccl).items() for pid in job.rank_pids)

    for phase, (ending, seconds) in PHASES.items():
        if phase == first:
            tracer = lab.capture("-p", job.pid, *options, name=path.name, pretend=pretend)
            # Otherwise it is still starting, which is a moment worth being killed at too.
            if phase != "start-up" and chance.random() < 0.8:
                tracer.wait_for("^commbpf: tracing")
        job.send()
        if phase == last:
            time.sleep(chance.uniform(0, seconds))
            tracer.popen.send_signal(end)
        wait_in_log(job, ending)
        if phase == "traffic" and last != "teardown":
            # This commbpf stays to wait for its command, so nothing else shows that it has done.
            if tracer is job and end == signal.SIGINT:
                tracer.wait_until(is_unprobed)
            else:
                tracer.popen.wait()
            assert is_unprobed(), (first, last, end)

    assert job.search("^status 0$") and job.iterations == 15, job.output
    tracer.popen.wait()
    if tracer.search("^commbpf: wrote"):
        assert report(path)["complete"]
    lab.cleanup.close()
    return last, end.name


@pytest.mark.soak
def test_a_job_never_notices(lab, newest_nccl, probe_pages):
    rounds = (run_round(lab, newest_nccl, random.Random(n), probe_pages) for n in range(ROUNDS))
    for (phase, end), count in sorted(collections.Counter(rounds).items()):
        print(f"{end} during {phase}: {count} rounds, all unharmed")
