"""Runs jobs on the rig and commbpf beside them, and reads what commbpf wrote."""

import collections
import gzip
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANITIZED = ROOT / "build/sanitized/commbpf"
COMMBPF = SANITIZED if os.environ.get("COMMBPF_SANITIZED") else ROOT / "build/commbpf"
JOB = ROOT / "build/rig/nccl-job"
CALLER = [sys.executable, "-S", Path(__file__).with_name("caller.py")]
PATIENCE_S = 180

NOBODY = 65534
UNDER_SUDO = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "SUDO_USER": "nobody"}

COLLECTIVES = "allreduce,allgather,reducescatter,broadcast,reduce"


def every_op(nccl):
    newer = ",nccl-alltoall,nccl-gather,nccl-scatter" if nccl.version >= 22800 else ""
    return f"{COLLECTIVES},sendrecv,alltoall{newer}"


def commbpf(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S, **options}
    return subprocess.run([COMMBPF, *map(str, arguments)], **options)


def report(*arguments):
    result = commbpf("report", "--json", *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return strict_json(result.stdout)


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Process:
    """A child whose stderr, and stdout unless it is redirected, go to a file."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("w") as output:
            options = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output, **options}
            self.popen = subprocess.Popen(list(map(str, command)), **options)
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert self.popen.poll() is None or condition(), f"it ended early:\n{self.output}"
            assert time.monotonic() < deadline, f"no progress:\n{self.output}"
            time.sleep(0.005)

    def search(self, pattern):
        return re.search(pattern, self.output, re.M)

    def wait_for(self, pattern):
        self.wait_until(lambda: self.search(pattern))
        return self

    def wait(self, status=0):
        assert self.popen.wait(PATIENCE_S) == status, self.output
        return self

    def send(self, line=""):
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        for pipe in filter(None, [self.popen.stdin, self.popen.stdout]):
            pipe.close()


class Job(Process):
    """Held after its warm-up until release(), and after its last iteration until finish()."""

    @property
    def rank_pids(self):
        return [int(pid) for pid in re.findall(r"^rank \d+ pid (\d+)", self.output, re.M)]

    @property
    def iterations(self):
        return len(re.findall(r"^rank 0 iteration ", self.output, re.M))

    def release(self):
        return self.send()

    def run(self):
        return self.release().wait_for("^done$")

    def run_on(self, iterations):
        goal = self.iterations + iterations
        self.wait_until(lambda: self.iterations >= goal)

    def finish(self):
        self.popen.communicate(timeout=PATIENCE_S)
        return self.wait()


class Caller(Process):
    """A running caller.py."""

    def do(self, statement):
        done = self.output.count("ok\n")
        self.send(statement).wait_until(lambda: self.output.count("ok\n") > done)
        return self


class Tracer(Process):
    path = None

    def wait_for_attaches(self, count):
        self.wait_until(lambda: self.path.read_text().count('"commbpf.attach"') >= count)
        return self

    def stop(self, how=signal.SIGINT):
        self.popen.send_signal(how)
        return self.trace()

    def trace(self):
        self.wait()
        return Trace(self.path)


class Lab:
    """Starts processes, and ends whichever of them outlive the test."""

    def __init__(self, directory, cleanup):
        self.directory, self.cleanup, self.serial = directory, cleanup, itertools.count()

    def start(self, kind, command, **options):
        process = kind(command, self.directory / f"{next(self.serial)}.log", **options)
        self.cleanup.callback(process.kill)
        return process

    def job(self, nccl, arguments, **environment):
        command = [JOB, "--lib", nccl.path, "--gate", *arguments.split()]
        return self.start(Job, command, env={**os.environ, **environment}).wait_for("^ready$")

    def caller(self, library=None, command=CALLER, **options):
        caller = self.start(Caller, command, **options)
        return caller.do(f"load({os.fsencode(library)!r})" if library else "pass")

    def capture(self, *arguments, name=None, prefix=(), pretend="", binary=COMMBPF, **options):
        """Starts commbpf, through the command `prefix` if there is one."""
        path = self.directory / (name or f"trace{next(self.serial)}.json")
        options.setdefault("env", {**os.environ, "COMMBPF_PRETEND": pretend})
        tracer = self.start(Tracer, [*prefix, binary, "-o", path, *arguments], **options)
        tracer.path = path
        return tracer

    def attach(self, job, *arguments, **options):
        """`job` is a Process, or the value for -p."""
        tracer = self.capture("-p", getattr(job, "pid", job), *arguments, **options)
        return tracer.wait_for("^commbpf: tracing")

    def trace(self, nccl, arguments, *options, **environment):
        """Traces all of a job but its initialisation and warm-up."""
        job = self.job(nccl, arguments, **environment)
        tracer = self.attach(job, *options)
        job.run().finish()
        return tracer.trace()


def nanoseconds(microseconds):
    return round(microseconds * 1000)


class Span:
    def __init__(self, event):
        self.cat, self.name, self.args = event["cat"], event["name"], event["args"]
        self.pid, self.tid, self.id = event["pid"], event["tid"], event["args"]["id"]
        self.start = nanoseconds(event["ts"])
        self.end = self.start + nanoseconds(event["dur"])
        self.whole = not self.args.get("unfinished") and not self.args.get("partial")
        self.children = []

    def __repr__(self):
        return f"<{self.name} {self.start}..{self.end} {self.args}>"


class Trace:
    """A finished trace. Reading it checks what must hold of every one."""

    def __init__(self, path, excerpt=False):
        self.path = path
        data = path.read_bytes()
        events = strict_json((gzip.decompress(data) if path.suffix == ".gz" else data).decode())
        assert (events[0]["name"], events[-1]["name"]) == ("commbpf.start", "commbpf.end")
        self.start, self.end = events[0]["args"], events[-1]["args"]
        self.origin_ns = int(self.start["monotonic_ns"])
        self.length_ns = nanoseconds(events[-1]["ts"])

        self.instants = [event for event in events if event["ph"] == "i"]
        self.processes = {e["pid"]: e["args"] for e in events if e["name"] == "commbpf.process"}
        self.comms = [(e["pid"], e["args"]) for e in events if e["name"] == "commbpf.comm"]
        self.lanes = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        self.spans = sorted((Span(e) for e in events if e["ph"] == "X"), key=lambda span: span.id)
        self.by_id = {span.id: span for span in self.spans}
        assert len(self.by_id) == len(self.spans)
        for span in self.spans:
            # A trace that is only part of its capture may lack a parent.
            if "parent" in span.args and (not excerpt or span.args["parent"] in self.by_id):
                self.by_id[span.args["parent"]].children.append(span)
        self.check_shape()

    def check_shape(self):
        free_from = collections.defaultdict(int)
        for span in sorted(self.spans, key=lambda span: (span.start, span.end)):
            assert span.pid in self.processes and span.tid in self.lanes
            assert free_from[span.tid] <= span.start <= span.end <= self.length_ns, span
            free_from[span.tid] = span.end
            for child in span.children:
                assert child.pid == span.pid
                # A proxy op can start before its kernel, and a send can end after it.
                if span.args.get("timing") == "gpu" and child.cat == "proxy":
                    continue
                assert span.start <= child.start, (span, child)
                # A request can outlast the call that made it, and a call can lack its end.
                outlasts = "post_us" in child.args or span.args.get("timing") == "launch"
                assert child.end <= span.end or outlasts, (span, child)

    def named(self, name):
        """The arguments of these instants, each with its process's real pid."""
        return [
            event["args"] | {"pid": self.processes[event["pid"]]["pid"]}
            for event in self.instants
            if event["name"] == f"commbpf.{name}" and event["pid"]
        ]

    def of(self, *categories, rank=None):
        return [
            span
            for span in self.spans
            if span.cat in categories and rank in (None, self.processes[span.pid].get("world_rank"))
        ]
