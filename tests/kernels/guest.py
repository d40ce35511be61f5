"""Boots a Debian kernel under QEMU, with no network, on an initramfs that runs ./init."""

import functools
import re
import subprocess
import tarfile
from pathlib import Path

from harness import JOB, ROOT

# `make test-matrix` puts these here.
PACKAGES = ROOT / "build/guest"
STATIC = ROOT / "build/static/commbpf"

QEMU = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"]
QEMU += ["-cpu", "max", "-smp", "2", "-m", "3G"]
QUIET = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}


def only(paths):
    [path] = paths
    return path


@functools.cache
def accelerator(image):
    """In a virtual machine, KVM can open and then hang. So see a kernel get as far as its panic."""
    command = [*QEMU, "-accel", "kvm", "-kernel", image, "-append", "panic=-1"]
    try:
        return "tcg" if subprocess.run(command, timeout=5, **QUIET).returncode else "kvm"
    except subprocess.TimeoutExpired:
        return "tcg"


def write_initramfs(archive, kernel, nccl):
    rig = [JOB, *JOB.parent.glob("*.so*")]
    files = {
        "init": Path(__file__).with_name("init"),
        "bin/busybox": PACKAGES / "busybox-static/bin/busybox",
        "bin/sh": PACKAGES / "busybox-static/bin/busybox",
        "bin/commbpf": STATIC,
        "overlay.ko": only(kernel.glob("lib/modules/*/kernel/fs/overlayfs/overlay.ko*")),
        "nccl/libnccl.so.2": nccl.path,
    } | {f"rig/{path.name}": path for path in rig}
    needed = subprocess.run(["ldd", *rig, nccl.path], check=True, **QUIET).stdout
    files |= {path: Path("/", path) for path in re.findall(r"\s/((?:usr/)?lib\S+) \(", needed)}

    tree = archive.with_suffix("")
    for name, source in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).symlink_to(source)
    pack = "find . | cpio --quiet --create --format newc --dereference --owner 0:0"
    with archive.open("wb") as output:
        subprocess.run(pack, shell=True, cwd=tree, stdout=output, check=True)


def boot(package, nccl, directory, **variables):
    """Returns the folder of results, and the accelerator. `variables` reach init."""
    kernel = PACKAGES / package
    image = only(kernel.glob("boot/vmlinuz-*"))
    archive, disk, console = (directory / name for name in ("root.cpio", "disk", "console.log"))
    write_initramfs(archive, kernel, nccl)
    with disk.open("wb") as blank:
        blank.truncate(256 << 20)

    settings = " ".join(f'{name}="{value}"' for name, value in variables.items())
    command = [*QEMU, "-accel", accelerator(image), "-kernel", image, "-initrd", archive]
    command += ["-append", f"console=ttyS0 quiet panic=-1 {settings}"]
    command += ["-serial", f"file:{console}"]
    # The cloud kernels have NVMe built in, whereas virtio's disk is a module.
    command += ["-drive", f"file={disk},format=raw,if=none,id=out"]
    command += ["-device", "nvme,drive=out,serial=out"]
    result = subprocess.run(command, timeout=1800, **QUIET)
    archive.unlink()
    assert result.returncode == 0, result.stderr

    results = directory / "results"
    with tarfile.open(disk) as tar:
        tar.extractall(results)
    assert (results / "release").exists(), console.read_text(errors="replace")
    return results, accelerator(image)
