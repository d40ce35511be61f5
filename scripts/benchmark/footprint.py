"""Attaching to 8 ranks and leaving them, commbpf's own memory and CPU, and what needs no probe."""

import argparse
import contextlib
import re
import subprocess
import time
from pathlib import Path

from . import peers
from .collectives import FUNCTIONS, bpftrace_script, private_copy
from .jobs import cpu_s, nccl_job, started, traced
from .runs import COMMBPF, MIB, figure, ratio, verdict

RANKS = 8
RING_BYTES = 4 * MIB
SHORT_S = 10


def time_attach_and_detach(tracer: contextlib.AbstractContextManager[int]) -> tuple[float, float]:
    time.sleep(0.3)  # for the kernel to finish with the last one
    began_s = time.monotonic()
    with tracer:
        attach_s = time.monotonic() - began_s
        time.sleep(0.5)
        began_s = time.monotonic()
    return attach_s, time.monotonic() - began_s


def peak_bytes(pid: int) -> int:
    """The kernel counts a ring twice or not at all, by its version. This counts each once."""
    [kib] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(kib) + RANKS * RING_BYTES - mapped_ring_bytes(pid)


def mapped_ring_bytes(pid: int) -> int:
    maps = Path(f"/proc/{pid}/smaps").read_text()
    return 1024 * sum(map(int, re.findall(r"bpf-map\n(?:.*\n)*?Rss: +(\d+)", maps)))


def measure_attaching(options: argparse.Namespace, library: Path, trace: Path) -> list[bool]:
    script = bpftrace_script(library, options.nccl)
    entries = peers.addresses_of(library, list(FUNCTIONS.values()))
    ours, theirs = [], []
    with started(nccl_job(library, f"--ranks {RANKS}"), is_endless=True) as job:
        for _ in range(3 * options.repeats):
            ours.append(time_attach_and_detach(traced([job.pid], trace)))
            rival = peers.bpftrace(script, job.rank_pids[0], library, entries)
            theirs.append(time_attach_and_detach(rival))
        with traced([job.pid], trace) as pid:
            time.sleep(2)
            began_s = cpu_s(pid) + children_cpu_s(pid)
            time.sleep(10)
            idle = (cpu_s(pid) + children_cpu_s(pid) - began_s) / 10
    verdicts = []
    for i, name in enumerate(["attach", "detach"]):
        us, them = [times[i] for times in ours], [times[i] for times in theirs]
        against = ratio(us, them)
        print(f"  {name:<22} {figure(us):.3f} s; bpftrace {figure(them):.3f} s; {against:.2f} x")
        verdicts.append(verdict(f"{name} in 0.2 x bpftrace", against.value <= 0.2))
    print(f"  CPU on an idle job     {idle:.2%} of a core")
    return [*verdicts, verdict("under 0.5%", idle < 0.005)]


def children_cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[13]) + int(fields[14])) / 100


def measure_memory(library: Path, trace: Path) -> bool:
    shape = f"--ranks {RANKS} --size 1K --count 32 --group --iters 0 --quiet"
    with started(nccl_job(library, shape), is_endless=True) as job:
        job.ask()
        with traced([job.pid], trace) as pid:
            peaks = []
            for more_s in (SHORT_S, 9 * SHORT_S):
                time.sleep(more_s)
                peaks.append(peak_bytes(pid) / MIB)
    print(f"  memory, with rings     {peaks[0]:.1f} MiB at {SHORT_S} s;", end=" ")
    print(f"{peaks[1]:.1f} at 10 times that")
    return verdict("under 128 MiB, and flat to 10%", peaks[1] < min(128, 1.1 * peaks[0]))


def measure_probeless(library: Path, trace: Path) -> bool:
    """The kernel would have to make a private copy of a page of code to put a probe in it."""

    def patched_kib(pid: int) -> int:
        maps = Path(f"/proc/{pid}/smaps").read_text()
        pattern = rf" r-xp .*{re.escape(str(library))}\n(?:.*\n)*?Anonymous: +(\d+)"
        return sum(map(int, re.findall(pattern, maps)))

    with started(nccl_job(library, "--hang 1 --iters 1 --size 1K"), is_endless=True) as job:
        rank = job.rank_pids[0]
        before, most = patched_kib(rank), 0
        job.ask()
        command = [str(COMMBPF), "status", "-p", str(job.pid), "--stuck-after", "1s"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as status:
            while status.poll() is None:
                most = max(most, patched_kib(rank) - before)
        with peers.kernel_statistics(), traced([job.pid], trace) as pid:
            time.sleep(1)
            probed, hits = patched_kib(rank) - before, peers.runs_of(pid).count
    print(f"  code that is patched   {most} KiB by status, {probed} KiB by a capture")
    print(f"  hits while it waits    {hits}")
    return verdict("no hit by status or sampling", not most and probed > 0 and not hits)


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    library, trace = private_copy(options.nccl, scratch), scratch / "trace.json"
    print(f"footprint: {RANKS} ranks on NCCL {options.nccl}")
    verdicts = measure_attaching(options, library, trace)
    return all([*verdicts, measure_memory(library, trace), measure_probeless(library, trace)])
