"""`make install`, the package and the source archive."""

import os
import shutil
import stat

import pytest
from harness import ROOT, commbpf
from installing import check_main_job, files_in, make, run

NEEDED = {
    "bin/commbpf",
    "lib/systemd/system/commbpf.service",
    "share/bash-completion/completions/commbpf",
    "share/commbpf/grafana/commbpf.json",
    "share/commbpf/prometheus/alerts.yml",
    "share/doc/commbpf/README.md",
    "share/doc/commbpf/docs/install.md",
    "share/man/man1/commbpf.1",
    "share/zsh/site-functions/_commbpf",
}


@pytest.fixture(scope="module")
def version():
    name, number = commbpf("--version").stdout.split()
    assert name == "commbpf"
    return number


@pytest.fixture
def git_settings(tmp_path):
    """Tests run as root, and git distrusts another user's repository."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    settings = tmp_path / "gitconfig"
    settings.write_text("[safe]\ndirectory = *\n")
    return {"GIT_CONFIG_GLOBAL": str(settings)}


def test_install_stays_in_its_prefix_and_uninstall_undoes_it(lab, newest_nccl):
    stage = lab.directory / "a stage"
    prefix, where = stage / "opt/tools", [f"DESTDIR={stage}", "PREFIX=/opt/tools"]
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/other").touch()

    make("install", *where)
    assert files_in(prefix) >= NEEDED and len(files_in(stage)) == len(files_in(prefix))
    for name in files_in(prefix) - {"bin/other"}:
        path = prefix / name
        assert stat.S_IMODE(path.stat().st_mode) == (0o755 if name == "bin/commbpf" else 0o644)
        assert os.fsencode(stage) not in path.read_bytes()
    unit = (prefix / "lib/systemd/system/commbpf.service").read_text()
    assert "\nExecStart=/opt/tools/bin/commbpf " in unit
    check_main_job(lab, newest_nccl, prefix / "bin/commbpf")

    make("uninstall", *where)
    assert files_in(stage) == {"opt/tools/bin/other"}
    assert not list(prefix.rglob("commbpf"))


@pytest.fixture(scope="module")
def package(version):
    path = ROOT / f"build/commbpf_{version}_amd64.deb"
    path.unlink(missing_ok=True)
    make("deb")
    return path


@pytest.mark.matrix
def test_lintian_accepts_the_package(package):
    assert run("lintian", "--allow-root", "--fail-on", "error,warning", package) == ""


@pytest.mark.matrix
def test_the_package_runs_nothing_and_names_every_library(package, tmp_path):
    run("dpkg-deb", "--raw-extract", package, tmp_path)
    assert files_in(tmp_path / "DEBIAN") == {"control", "md5sums"}
    assert files_in(tmp_path / "lib") == {"systemd/system/commbpf.service"}
    assert not (tmp_path / "etc").exists()

    depends = run("dpkg-deb", "--field", package, "Depends").split(", ")
    owned = run("dpkg", "--listfiles", *(entry.split()[0] for entry in depends)).split()
    headers = run("objdump", "--private-headers", tmp_path / "usr/bin/commbpf").splitlines()
    needed = {line.split()[1] for line in headers if "NEEDED" in line}
    assert needed and needed <= set(map(os.path.basename, owned))


@pytest.mark.matrix
def test_the_installed_package_traces_a_job(lab, newest_nccl, package):
    system, database = lab.directory / "system", lab.directory / "dpkg"
    for directory in (system, database / "info", database / "updates"):
        directory.mkdir(parents=True)
    # With this system's list of packages, dpkg checks the dependencies.
    shutil.copy("/var/lib/dpkg/status", database)
    (database / "info/format").write_text("1\n")
    dpkg = ["dpkg", f"--instdir={system}", f"--admindir={database}", "--log=/dev/null"]

    run(*dpkg, "--install", package)
    check_main_job(lab, newest_nccl, system / "usr/bin/commbpf")
    run(*dpkg, "--purge", "commbpf")
    assert not files_in(system)


def check_source(lab, nccl, source):
    make("install", f"PREFIX={lab.directory}/local", directory=source)
    shutil.rmtree(source)
    assert files_in(lab.directory / "local") >= NEEDED
    check_main_job(lab, nccl, lab.directory / "local/bin/commbpf")


@pytest.mark.matrix
def test_a_clone_installs_and_traces_a_job(lab, newest_nccl, git_settings):
    run("git", "clone", ROOT.as_uri(), lab.directory / "clone", env=os.environ | git_settings)
    check_source(lab, newest_nccl, lab.directory / "clone")


@pytest.mark.matrix
def test_the_source_archive_installs_and_traces_a_job(lab, newest_nccl, git_settings, version):
    make("dist", f"BUILD={lab.directory}", **git_settings)
    run("tar", "-xf", f"commbpf-{version}.tar.gz", cwd=lab.directory)
    check_source(lab, newest_nccl, lab.directory / f"commbpf-{version}")
