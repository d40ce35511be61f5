"""The shipped unit under a real systemd, whose restrictions must leave commbpf what it needs."""

import re
import subprocess
from pathlib import Path

import guest
import pytest
from harness import ROOT
from serving import Metrics
from test_kernels import KERNELS

SYSTEMD = Path("/lib/systemd/systemd")
UNITS = "etc/systemd/system"
TEXTS = {
    "etc/os-release": "ID=test\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/passwd": "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/:/bin/sh\n",
    "etc/group": "root:x:0:\nuser:x:1000:\n",
    f"{UNITS}/sysinit.target": "[Unit]\nDefaultDependencies=no\n",
    f"{UNITS}/check.service": "[Unit]\nWants=commbpf.service\n[Service]\nExecStart=/service-init\n",
    f"{UNITS}/commbpf.service.d/log.conf": "[Service]\nStandardError=file:/out/commbpf.log\n",
}


def add_systemd(tree):
    """To the folder that the guest's initramfs is made from."""
    needed = subprocess.run(["ldd", SYSTEMD], check=True, **guest.QUIET).stdout
    libraries = map(Path, re.findall(r"=> (\S+)", needed))
    files = {f"usr/lib/x86_64-linux-gnu/{path.name}": path for path in libraries} | {
        "usr/lib/systemd/systemd": SYSTEMD,
        "usr/bin/commbpf": guest.STATIC,
        "service-init": Path(__file__).with_name("service-init"),
        f"{UNITS}/commbpf.service": ROOT / "packaging/systemd/commbpf.service",
    }
    for name in files | TEXTS:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
    for name, source in files.items():
        (tree / name).symlink_to(source)
    for name, text in TEXTS.items():
        (tree / name).write_text(text)


@pytest.mark.matrix
@pytest.mark.parametrize("series", KERNELS)
def test_the_service_traces_and_reads_another_users_job(series, newest_nccl, tmp_path):
    add_systemd(tmp_path / "root")
    results, _ = guest.boot(KERNELS[series][0], newest_nccl, tmp_path, rdinit="/service-init")
    log = (results / "commbpf.log").read_text()
    metrics = Metrics((results / "metrics").read_text())

    assert metrics.by("rank", "suspect", kind="hang") == {"1": 1}, log
    assert metrics.sum("observed_calls_total", rank=1) >= 3, log
    assert re.search(r"NoNewPrivs:\s1\nSeccomp:\s2", (results / "status").read_text())
    assert "permission" not in log and "permitted" not in log
    assert ("going on with no budget" in log) == (KERNELS[series][1] == "classic"), log
