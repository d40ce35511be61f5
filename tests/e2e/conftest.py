import contextlib
import os
import tempfile
from pathlib import Path

import mpi_builds
import pytest
from harness import Lab


def pytest_generate_tests(metafunc):
    if "mpi" in metafunc.fixturenames:
        builds = mpi_builds.builds(metafunc.config)
        metafunc.parametrize("mpi", builds, ids=lambda build: build.id, indirect=True)


@pytest.fixture
def mpi(request):
    """A test that takes this runs once on each build."""
    if not request.param.prefix:
        pytest.skip("conda-forge's builds need micromamba")
    return request.param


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
