"""What the kernel says of commbpf and its probes, which does not depend on commbpf's word."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

SYS_BPF, BPF_ENABLE_STATS = 321, 32


@contextlib.contextmanager
def counting_hits():
    """The kernel counts each run of a BPF program while this descriptor is open."""
    run_time_statistics = ctypes.c_uint32(0)
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, ctypes.byref(run_time_statistics), 4)
    assert fd >= 0
    try:
        yield
    finally:
        os.close(fd)


def descriptors_of(process):
    """commbpf keeps opening and closing files in /proc, so one may be gone when it is read."""
    text = ""
    for path in Path(f"/proc/{process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            text += path.read_text()
    return text


def hits(tracer):
    counts = re.findall(r"^run_cnt:\s+(\d+)", descriptors_of(tracer), re.M)
    assert counts
    return sum(map(int, counts))


def heap_bytes(process):
    return 1024 * int(status_of(process.pid, "RssAnon").split()[0])


def code_of(pid, nccl):
    """libnccl's machine code, as the process sees it. A probe shows there as a breakpoint."""
    with open(f"/proc/{pid}/mem", "rb") as memory:
        code = b""
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, permissions, *_, path = line.split(maxsplit=5)
            if "x" in permissions and path == str(nccl.path.resolve()):
                start, end = (int(address, 16) for address in addresses.split("-"))
                # Some builds map hundreds of megabytes of GPU code after the host's.
                code += os.pread(memory.fileno(), min(end - start, 16 << 20), start)
    assert code
    return code


def status_of(pid, key):
    return re.search(rf"^{key}:\s+(.*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def children_of(pid):
    lists = [path.read_text() for path in Path(f"/proc/{pid}").glob("task/*/children")]
    return [int(child) for child in " ".join(lists).split()]


def has_own_pid_namespace():
    """Whatever covers every process must see only those that the tests started."""
    return os.getpid() == 1


def files_held_by(pid):
    paths = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            paths.add(os.readlink(link))
        except FileNotFoundError:
            continue
    return paths
