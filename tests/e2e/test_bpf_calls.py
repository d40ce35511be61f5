"""No BPF program can write to a process or signal it, since none calls anything that could."""

import re
import struct
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

# These read, or write only to the program's own maps and rings. Check that before adding one.
HARMLESS = {
    "bpf_get_attach_cookie",
    "bpf_get_current_pid_tgid",
    "bpf_get_current_task_btf",
    "bpf_ktime_get_ns",
    "bpf_map_delete_elem",
    "bpf_map_lookup_elem",
    "bpf_map_update_elem",
    "bpf_probe_read_kernel",
    "bpf_probe_read_kernel_str",
    "bpf_probe_read_user",
    "bpf_probe_read_user_str",
    "bpf_ringbuf_discard",
    "bpf_ringbuf_query",
    "bpf_ringbuf_output",
    "bpf_ringbuf_reserve",
    "bpf_ringbuf_submit",
    "bpf_tail_call",
}
CALL, CALL_REGISTER = 0x85, 0x8D
HELPER, FUNCTION = 0, 1


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def helper_names():
    definitions = Path("/usr/include/bpf/bpf_helper_defs.h").read_text()
    pairs = re.findall(r"\(\* ?(?:const )?(bpf_\w+)\).* = \(void \*\) (\d+);", definitions)
    return {int(number): name for name, number in pairs}


def kernel_calls(path):
    """The helpers that an object calls, and the kfuncs: functions that it does not define."""
    helpers = helper_names()
    undefined = output_of("llvm-nm", "--undefined-only", "--just-symbol-name", path).split()
    instruction = r"^ *\d+:\t((?:\w\w ){7}\w\w).*(?:\n\s+\w+: +R_BPF_\w+\s+(\S+))?"
    listing = output_of("llvm-objdump", "--disassemble", "--reloc", path)
    called = set()
    for code, symbol in re.findall(instruction, listing, re.M):
        opcode, registers, number = struct.unpack("<BB2xi", bytes.fromhex(code))
        if opcode == CALL and registers >> 4 == HELPER:
            called.add(helpers.get(number, f"helper {number}"))
        elif opcode == CALL and registers >> 4 == FUNCTION:
            called |= {symbol} & set(undefined)
        elif opcode in (CALL, CALL_REGISTER):
            called.add(f"whatever {code} calls")
    return called


def test_our_programs_call_only_what_is_harmless():
    called = {
        source.name: kernel_calls(ROOT / "build/bpf" / source.with_suffix(".o").name)
        for source in (ROOT / "bpf").glob("*.bpf.c")
    }
    assert {name: calls - HARMLESS for name, calls in called.items() if calls - HARMLESS} == {}
    assert all(called.values())
    assert set().union(*called.values()) == HARMLESS, "the list has more than is used"


@pytest.mark.parametrize(
    "call",
    [
        "bpf_probe_write_user(context, &pid, sizeof(pid))",
        "bpf_send_signal(pid)",
        "bpf_send_signal_task(context, pid)",
    ],
    ids=lambda call: call.split("(")[0],
)
def test_a_harmful_call_is_found(tmp_path, call):
    """The program is only compiled. Its call is in a function apart, as many of ours are."""
    source = f"""
        #include <linux/types.h>
        #include <bpf/bpf_helpers.h>
        extern int bpf_send_signal_task(void *task, int signal) __ksym;
        static __noinline int harm(void *context, int pid) {{ return {call}; }}
        SEC("uprobe") int probe(void *context) {{
            return harm(context, bpf_get_current_pid_tgid());
        }}
    """
    headers = f"/usr/include/{output_of('uname', '-m').strip()}-linux-gnu"
    path = tmp_path / "harmful.o"
    command = ["clang", "-target", "bpf", "-O2", "-g", "-idirafter", headers, "-c", "-xc", "-"]
    subprocess.run([*command, "-o", path], input=source, text=True, check=True)
    assert kernel_calls(path) - HARMLESS == {call.split("(")[0]}
