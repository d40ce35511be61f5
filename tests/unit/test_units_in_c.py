"""Runs the cmocka programs that `make test-programs` builds from this folder, with sanitizers."""

import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE.parents[1] / "build/sanitized/tests/unit"


@pytest.mark.parametrize("name", sorted(source.stem for source in HERE.glob("test_*.c")))
def test_program(name):
    result = subprocess.run(
        [PROGRAMS / name],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=120,
    )
    if result.returncode:
        pytest.fail(f"{name} exited with {result.returncode}:\n{result.stdout}", pytrace=False)
    if not re.search(r"^\[  PASSED  \] [1-9]", result.stdout, re.MULTILINE):
        pytest.fail(f"{name} ran no test:\n{result.stdout}", pytrace=False)
