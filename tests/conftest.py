"""What every suite shares: the NCCL builds to run on, and the last line of a run."""

import dataclasses
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("account", "gpu_account", "harness", "mpi_account")

# A shell ignores this for a job in the background, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclasses.dataclass(frozen=True)
class Nccl:
    name: str
    path: Path

    @property
    def release(self):
        return self.name.split("-")[0]

    @property
    def version(self):
        major, minor, patch = map(int, self.release.split("."))
        return major * 10000 + minor * 100 + patch


def pytest_addoption(parser):
    parser.addoption("--nccl", action="append", default=[], metavar="NAME=PATH")
    parser.addoption("--mpi", action="append", default=[], metavar="NAME=PREFIX")
    parser.addoption("--torch", action="append", default=[], metavar="NAME=PYTHON")
    parser.addoption("--briefly", default="", metavar="NAMES")
    parser.addoption("--perfetto", type=Path, metavar="DIRECTORY")
    parser.addoption("--nwchem", default="", metavar="PREFIX")


def builds(config):
    pairs = [option.split("=", 1) for option in config.getoption("nccl")]
    if not pairs:
        raise pytest.UsageError("no NCCL build was given; run the tests with `make test`")
    return [Nccl(name, Path(path)) for name, path in pairs]


def pytest_generate_tests(metafunc):
    """A test that takes `nccl` runs once on each build."""
    if "nccl" in metafunc.fixturenames:
        metafunc.parametrize("nccl", builds(metafunc.config), ids=lambda build: build.name)


def pytest_collection_modifyitems(config, items):
    """A build that is tested only briefly gets the tests marked every_build."""
    brief = config.getoption("briefly").split()

    def is_brief(item):
        nccl = item.callspec.params.get("nccl") if hasattr(item, "callspec") else None
        return nccl and nccl.name in brief

    items[:] = [i for i in items if not is_brief(i) or i.get_closest_marker("every_build")]
    for item in filter(is_brief, items):
        if item.get_closest_marker("every_build").kwargs.get("matrix"):
            item.add_marker(pytest.mark.matrix)


@pytest.fixture(scope="session")
def all_nccl(pytestconfig):
    return builds(pytestconfig)


@pytest.fixture(scope="session")
def newest_nccl(all_nccl):
    """For what does not depend on the version."""
    return max(reversed(all_nccl), key=lambda build: build.version)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or not reporter.stats:
        return
    passed, failed, errors, skipped = (
        len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    if skipped:
        print(f"{skipped} skipped, for the reasons above")
    print(f"{passed} passed, {failed + errors} failed")
