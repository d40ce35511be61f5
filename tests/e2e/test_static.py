"""The static binary, where there is nothing else and where users come from a directory service."""

import os
import shutil

import pytest
from harness import COMMBPF, ROOT
from installing import check_main_job, run, with_mounts

pytestmark = pytest.mark.matrix

STATIC = ROOT / "build/static/commbpf"
NAME = "a user with quite a long name"
CALLER = {"SUDO_USER": NAME, "SUDO_UID": "4100", "SUDO_GID": "4200", "HOME": "/root"}
PASSWD = f"other:x:4101:4201::/home/other:/bin/sh\n{NAME}:x:4100:4200::/home/caller:/bin/sh\n"
GROUP = f"own:x:4200:{NAME}\nfirst:x:4301:other,{NAME}\nnot:x:4302:other,a\nlast:x:4303:{NAME}\n"

WHO_AM_I = r"""
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    FILE *status = fopen("/proc/self/status", "r");
    for (int c; (c = getc(status)) != EOF;) putchar(c);
    printf("Home: %s\n", getenv("HOME"));
}
"""


@pytest.fixture
def empty_root(tmp_path):
    """A prefix that runs a command in tmp_path/root, which has the binary, /proc and /sys."""
    for name in ("proc", "sys"):
        (tmp_path / "root" / name).mkdir(parents=True)
    shutil.copy(STATIC, tmp_path / "root")
    mounts = 'mount -t proc proc "$0/proc"; mount -t sysfs -o ro sysfs "$0/sys"'
    return [*with_mounts(mounts, tmp_path / "root"), "chroot", tmp_path / "root"]


def add_accounts(directory):
    directory.mkdir()
    (directory / "passwd").write_text(PASSWD)
    (directory / "group").write_text(GROUP)


def build_who_am_i(directory):
    run("cc", "-static", "-o", directory / "who", "-xc", "-", input=WHO_AM_I)


def identity(*command):
    lines = run(*command, env={"PATH": os.environ["PATH"], **CALLER}).splitlines()
    fields = {words[0]: words[1:] for words in map(str.split, lines) if words}
    assert (fields["Uid:"], fields["Gid:"]) == (["4100"] * 4, ["4200"] * 4)
    assert fields["CapEff:"] == ["0" * 16]
    return list(map(int, fields["Groups:"])), *fields["Home:"]


def test_it_has_no_loader_and_loads_no_name_service():
    assert "INTERP" not in run("readelf", "--program-headers", STATIC)
    assert STATIC.read_bytes().count(b"libnss_") == 0


def test_it_traces_a_job_from_an_empty_root(lab, newest_nccl, empty_root):
    root = lab.directory / "root"
    inner_path = root / lab.directory.relative_to("/") / "trace.json"
    inner_path.parent.mkdir(parents=True)
    (lab.directory / "trace.json").symlink_to(inner_path)

    check_main_job(lab, newest_nccl, "/commbpf", empty_root, name="trace.json")
    assert "allreduce" in run(*empty_root, "/commbpf", "report", lab.directory / "trace.json")


@pytest.mark.parametrize(
    "has_accounts, expected",
    [(True, ([4200, 4301, 4303], "/home/caller")), (False, ([4200], "/root"))],
    ids=["with /etc", "without"],
)
def test_a_command_in_an_empty_root_runs_as_the_sudo_caller(
    tmp_path, empty_root, has_accounts, expected
):
    root = tmp_path / "root"
    build_who_am_i(root)
    os.chown(root, 4100, 4200)
    if has_accounts:
        add_accounts(root / "etc")
    assert identity(*empty_root, "/commbpf", "-o", "/trace.json", "--", "/who") == expected
    assert (root / "trace.json").stat().st_uid == 4100


@pytest.mark.parametrize("binary", [STATIC, COMMBPF], ids=["static", "dynamic"])
def test_a_caller_whom_only_a_name_service_knows_keeps_their_groups(public_directory, binary):
    """libnss-extrausers stands where a cluster has LDAP."""
    add_accounts(public_directory / "accounts")
    build_who_am_i(public_directory)
    (public_directory / "nss").write_text("passwd: files extrausers\ngroup: files extrausers\n")
    mounts = 'cd "$0"; mount --bind nss /etc/nsswitch.conf'
    mounts += "; mount --bind accounts /var/lib/extrausers"
    # Only the group can write the trace.
    os.chown(public_directory, 0, 4303)
    public_directory.chmod(0o770)

    command = [*with_mounts(mounts, public_directory), binary, "--", "./who"]
    assert identity(*command) == ([4200, 4301, 4303], "/home/caller")
