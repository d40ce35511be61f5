"""A process's files share the child that examines them, so one must not spoil the others."""

import os
import subprocess

import elf
import pytest
from test_builds import ALL_REDUCE, compile_library


def assert_call_is_seen(lab, holder):
    tracer = lab.attach(holder)
    holder.do("call(5)")
    [call] = tracer.stop().spans
    assert call.args["bytes"] == 20
    return tracer.output


def test_a_library_is_found_among_hundreds_of_files(lab):
    holder = lab.caller()
    subprocess.run(["cc", "-shared", "-o", lab.directory / "0.so", "-xc", os.devnull], check=True)
    for number in range(1, 200):
        path = lab.directory / f"{number}.so"
        path.write_bytes((lab.directory / "0.so").read_bytes())
        os.chown(path, number % 3, 0)
        holder.do(f"ctypes.CDLL('{path}')")
        if number == 100:
            library = compile_library(lab.directory / "lib.so", 22809, "-g", more=ALL_REDUCE)
            holder.do(f"load('{library}')")
    assert "cannot trace" not in assert_call_is_seen(lab, holder)


@pytest.mark.soak
def test_a_file_that_takes_too_long_is_refused_alone(lab):
    """With no build id, its debug file of a terabyte is matched by a checksum."""
    slow, debug = lab.directory / "slow.so", lab.directory / "slow.debug"
    compile_library(debug, 22809, "-g", "-Wl,--build-id=none")
    elf.objcopy("--strip-all", f"--add-gnu-debuglink={debug}", debug, slow)
    os.truncate(debug, 1 << 40)
    holder = lab.caller(compile_library(lab.directory / "lib.so", 22809, "-g", more=ALL_REDUCE))
    holder.do(f"ctypes.CDLL('{slow}')")
    output = assert_call_is_seen(lab, holder)
    debug.unlink()
    [refusal] = [line for line in output.splitlines() if "commbpf: cannot trace" in line]
    assert str(slow) in refusal and "took too long" in refusal
