"""Starts the workloads and commbpf, and ends whichever outlive their case.

A rank warms up, creates DIRECTORY/account.RANK and waits for DIRECTORY/go. It then appends a line
of JSON for each iteration: `begin_ns` and `end_ns` (CLOCK_MONOTONIC), and the `bytes` of each of
its all-reduces. DDP adds a `checksum` of its weights. The CUDA workload adds `call_ns`, the time
that the host spent in the call, and `event_ns`, the time between CUDA events on either side of it.
"""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RANKS = 2
PATIENCE_S = 180

LOOPBACK_ONLY = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "=lo",
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_IB_DISABLE": "1",
    "NCCL_MNNVL_ENABLE": "0",
}
# With SUDO_UID, commbpf would act as a user who cannot write to our directory.
UNWANTED = ("SUDO_", "NCCL_COMM_ID", "NCCL_PROFILER_PLUGIN")

Iteration = dict[str, Any]


class Failure(Exception):
    pass


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


@dataclasses.dataclass(frozen=True)
class Tools:
    commbpf: str
    python: str
    backend: str
    nvcc: str
    nccl: str
    output: Path


class Process:
    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        kept = {name: text for name, text in os.environ.items() if not name.startswith(UNWANTED)}
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={"NCCL_DEBUG": "WARN", **kept, **LOOPBACK_ONLY},
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def failure(self, what: str) -> Failure:
        last_lines = [line for line in self.output.splitlines() if line.strip()][-3:]
        return Failure("\n    ".join([f"{self.log.stem} {what}; see {self.log}", *last_lines]))

    def wait_until(self, condition: Callable[[], object], goal: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.popen.poll() is not None and not condition():
                raise self.failure(f"exited with {self.popen.returncode} and did not {goal}")
            if time.monotonic() > deadline:
                raise self.failure(f"did not {goal} within {PATIENCE_S} s")
            time.sleep(0.02)

    def wait(self, status: int = 0) -> None:
        self.wait_until(lambda: self.popen.poll() is not None, "end")
        if self.popen.returncode != status:
            raise self.failure(f"exited with {self.popen.returncode}, not {status}")

    def kill(self) -> None:
        # Once it has been collected, its number can be another's.
        if self.popen.returncode is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


class Lab(contextlib.ExitStack):
    """One case's directory and processes."""

    def __init__(self, tools: Tools, name: str) -> None:
        super().__init__()
        self.tools, self.directory = tools, tools.output / name
        self.directory.mkdir()

    def start(self, name: str, *command: object) -> Process:
        process = Process(command, self.directory / f"{name}.log")
        self.callback(process.kill)
        return process

    def launcher(self, *command: object) -> list[object]:
        return [sys.executable, HERE / "launch.py", RANKS, *command, "--directory", self.directory]

    def ddp(self, *options: object) -> list[object]:
        tools = self.tools
        return self.launcher(tools.python, HERE / "ddp.py", "--backend", tools.backend, *options)

    def allreduce(self, *options: object) -> list[object]:
        program = self.tools.output / "allreduce"
        if not program.exists():
            source = HERE / "allreduce.cu"
            self.start("nvcc", self.tools.nvcc, "-O2", "-o", program, source, "-ldl").wait()
        return self.launcher(program, "--nccl", self.tools.nccl, *options)

    def job(self, command: Sequence[object]) -> Process:
        """Returns when its ranks have warmed up. They then wait for release()."""
        job = self.start("job", *command)
        job.wait_until(lambda: len(list(self.directory.glob("account.*"))) == RANKS, "warm up")
        return job

    def release(self) -> None:
        (self.directory / "go").touch()

    def accounts(self) -> list[list[Iteration]]:
        texts = ((self.directory / f"account.{rank}").read_text() for rank in range(RANKS))
        # The last line of a running job may be incomplete.
        return [[json.loads(line) for line in text.split("\n")[:-1]] for text in texts]

    def run_on(self, job: Process, iterations: int) -> None:
        def done() -> int:
            return min(path.read_bytes().count(b"\n") for path in self.directory.glob("account.*"))

        goal = done() + iterations
        job.wait_until(lambda: done() >= goal, f"run {iterations} more iterations")

    def commbpf(self, name: str, *arguments: object) -> Process:
        return self.start(name, self.tools.commbpf, *arguments)

    def attach(self, job: Process, trace: Path) -> Process:
        tracer = self.commbpf(trace.stem, "-p", job.popen.pid, "-o", trace)
        tracer.wait_until(lambda: "commbpf: tracing" in tracer.output, "attach")
        return tracer
