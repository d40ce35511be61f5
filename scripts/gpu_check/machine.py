"""What this machine has."""

import ctypes
import json
import subprocess

from .jobs import PATIENCE_S, Failure


def gpu_names() -> list[str]:
    """Asks the driver, as nvidia-smi is often missing from a container."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Failure("no GPU: NVIDIA's driver (libcuda.so.1) is not installed") from None
    count, names = ctypes.c_int(), []
    error = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if error or not count.value:
        raise Failure(f"no GPU: NVIDIA's driver finds none (CUDA error {error})")
    for ordinal in range(count.value):
        device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetName(name, len(name), device)
        names.append(name.value.decode())
    return names


def check_ready(commbpf: str) -> None:
    doctor = subprocess.run([commbpf, "doctor", "--json"], capture_output=True, text=True)
    if doctor.returncode:
        raise Failure(f"commbpf doctor failed: {doctor.stderr.strip()}")
    checkup = json.loads(doctor.stdout)
    if not checkup["ready"]:
        lacks = [
            f"{c['name']}: {c['remedy']}" for c in checkup["checks"] if c["status"] == "missing"
        ]
        raise Failure("\n  ".join(["commbpf cannot trace here", *lacks]))


def nccl_of_pytorch(python: str) -> str:
    """If PyTorch loads none, the dynamic loader is left to find one."""
    script = "import torch; print(open('/proc/self/maps').read())"
    try:
        maps = subprocess.check_output(
            [python, "-c", script], stderr=subprocess.DEVNULL, text=True, timeout=PATIENCE_S
        )
    except (OSError, subprocess.SubprocessError):
        maps = ""
    paths = (line.split(maxsplit=5)[-1] for line in maps.splitlines())
    return next((path for path in paths if "/libnccl.so" in path), "libnccl.so.2")
