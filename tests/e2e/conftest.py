import contextlib

import pytest
from harness import Lab


@pytest.fixture
def lab(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Lab(tmp_path, cleanup)
