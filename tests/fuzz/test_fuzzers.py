"""A short, repeatable run of each fuzzer. `make fuzz` does the searching."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
NAMES = sorted(source.stem.removeprefix("fuzz_") for source in HERE.glob("fuzz_*.c"))
RUNS = 1000


@pytest.mark.parametrize("name", NAMES)
def test_fuzzer(name, tmp_path):
    # Compared values include addresses, which differ from one run to the next.
    options = ["-seed=1", f"-runs={RUNS}", "-use_cmp=0", "-reload=0", "-len_control=0"]
    result = subprocess.run(
        [HERE / "run", name, tmp_path, *options],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    if result.returncode or f"Done {RUNS} runs" not in result.stderr:
        pytest.fail(result.stderr[-8000:], pytrace=False)
