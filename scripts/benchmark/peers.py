"""Other ways to probe a library: empty BPF programs, which are the floor, and bpftrace."""

import contextlib
import ctypes
import dataclasses
import os
import re
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from .runs import run

SYS_BPF, PROG_LOAD, LINK_CREATE, ENABLE_STATS = 321, 5, 28, 32
KPROBE, UPROBE_MULTI = 2, 48
BREAKPOINT = b"\xcc"


def bpf(command: int, attributes: bytes) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    fd: int = libc.syscall(SYS_BPF, command, attributes, len(attributes))
    if fd < 0:
        sys.exit(f"bench: bpf({command}): {os.strerror(ctypes.get_errno())}; it needs Linux 6.10")
    return fd


@contextlib.contextmanager
def empty_probes(pid: int, library: Path, offsets: Sequence[int]) -> Iterator[None]:
    return_zero = struct.pack("QQ", 0xB7, 0x95)
    buffers = [return_zero, b"GPL", bytes(library), struct.pack(f"{len(offsets)}Q", *offsets)]
    kept = [ctypes.create_string_buffer(buffer) for buffer in buffers]
    code, licence, path, places = map(ctypes.addressof, kept)
    program = bpf(PROG_LOAD, struct.pack("IIQQ44xI", KPROBE, 2, code, licence, UPROBE_MULTI))
    head = struct.pack("4I", program, 0, UPROBE_MULTI, 0)
    link = bpf(LINK_CREATE, head + struct.pack("4Q4I", path, places, 0, 0, len(offsets), 0, pid, 0))
    try:
        yield
    finally:
        os.close(link)
        os.close(program)


@dataclasses.dataclass(frozen=True)
class Runs:
    count: int
    ns: int

    def __sub__(self, earlier: "Runs") -> "Runs":
        return Runs(self.count - earlier.count, self.ns - earlier.ns)


@contextlib.contextmanager
def kernel_statistics() -> Iterator[None]:
    """The kernel counts and times each run of a BPF program meanwhile."""
    fd = bpf(ENABLE_STATS, bytes(4))
    try:
        yield
    finally:
        os.close(fd)


def runs_of(pid: int) -> Runs:
    """Of the programs that the process holds."""
    programs = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            facts = dict(re.findall(r"^(\w+):\s+(\d+)$", path.read_text(), re.M))
            if "run_cnt" in facts:
                programs[facts["prog_id"]] = int(facts["run_cnt"]), int(facts["run_time_ns"])
    return Runs(sum(n for n, _ in programs.values()), sum(ns for _, ns in programs.values()))


def addresses_of(library: Path, names: Sequence[str]) -> list[int]:
    """In these libraries, code lies at the offset in the file that is its address."""
    listing = run(["sh", "-c", 'nm "$1" 2>&1; nm -D "$1"', "sh", library]).output
    symbols = {name: address for address, name in re.findall(r"^(\w+) [tTW] (\w+)", listing, re.M)}
    return [int(symbols[name], 16) for name in names]


def has_breakpoints(pid: int, library: Path, addresses: Sequence[int]) -> bool:
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if line.endswith(str(library)))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return all(os.pread(memory.fileno(), 1, base + at) == BREAKPOINT for at in addresses)


@contextlib.contextmanager
def bpftrace(script: str, pid: int, library: Path, addresses: Sequence[int]) -> Iterator[int]:
    """
    Gives its pid once the process has those breakpoints. It probes whoever maps the library, so
    that must be a copy which only the benchmark uses.
    """
    command = ["bpftrace", "-q", "-o", str(library.with_name("bpftrace.txt")), "-e", script]
    environment = os.environ | {"BPFTRACE_PERF_RB_PAGES": "1024"}
    log = library.with_name("bpftrace.log")
    with (
        log.open("w") as out,
        subprocess.Popen(command, env=environment, stdout=out, stderr=out) as tracer,
    ):
        try:
            while not has_breakpoints(pid, library, addresses):
                if tracer.poll() is not None:
                    sys.exit(f"bench: bpftrace exited with {tracer.returncode}:\n{log.read_text()}")
                time.sleep(0.005)
            yield tracer.pid
        finally:
            tracer.send_signal(signal.SIGINT)
