import collections
import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import mpi_builds
import pytest
from harness import PATIENCE_S, Lab, strict_json

Torch = collections.namedtuple("Torch", "name python")


def pytest_generate_tests(metafunc):
    if "mpi" in metafunc.fixturenames:
        builds = mpi_builds.builds(metafunc.config)
        metafunc.parametrize("mpi", builds, ids=lambda build: build.id, indirect=True)
    if "torch" in metafunc.fixturenames:
        builds = [Torch(*option.split("=", 1)) for option in metafunc.config.getoption("torch")]
        names = [build.name for build in builds]
        metafunc.parametrize("torch", builds, ids=names, indirect=True, scope="module")


@pytest.fixture
def mpi(request):
    """A test that takes this runs once on each build."""
    if not request.param.prefix:
        pytest.skip("conda-forge's builds need micromamba")
    return request.param


@pytest.fixture(scope="module")
def torch(request):
    if not request.param.python:
        pytest.skip("conda-forge's builds need micromamba")
    return request.param


@pytest.fixture
def perfetto(pytestconfig):
    def query(path, *statements):
        script = Path(__file__).with_name("perfetto-query.js")
        command = ["node", script, pytestconfig.getoption("perfetto"), path, *statements]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert result.returncode == 0, result.stderr
        return strict_json(result.stdout)

    return query


@pytest.fixture
def lab(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Lab(tmp_path, cleanup)


@pytest.fixture
def public_directory():
    """pytest's own directories are closed to other users."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def save(tmp_path):
    def write(content, name="trace.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
