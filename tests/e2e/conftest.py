import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from harness import Lab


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
