"""Linux 6.1 and older refuse a program that this kernel takes, if its calls need too much stack."""

import collections
import re
import subprocess

import pytest
from harness import ROOT

MOST_BYTES, GRAIN = 512, 32


def functions_of(path):
    """For each, the bytes of its frame and the functions that it calls."""
    listing = subprocess.check_output(
        ["llvm-objdump", "-dr", "--no-show-raw-insn", path], text=True
    )
    bodies = re.findall(r"^(\w+) <(?!LBB)(\w+)>:\n(.*?)(?=^\w+ <(?!LBB)|\Z)", listing, re.M | re.S)
    in_text = {int(address, 16) // 8: name for address, name, _ in bodies if name != "probe"}
    frames, callees = {}, collections.defaultdict(set)
    for _, name, body in bodies:
        depths = re.findall(r"r10 - (\d+)", body) + re.findall(r"= r10\n.*\+= -(\d+)", body)
        frames[name] = -(-max(map(int, [1, *depths])) // GRAIN) * GRAIN
        for place, symbol in re.findall(r"call (-?\d+)\n.*R_BPF_64_32\s+(\S+)", body):
            callees[name].add(in_text[int(place) + 1] if symbol == ".text" else symbol)
    return frames, callees


@pytest.mark.parametrize("source", sorted((ROOT / "bpf").glob("*.bpf.c")), ids=lambda s: s.name)
def test_no_chain_of_calls_needs_more_stack_than_older_kernels_give(source):
    frames, callees = functions_of(ROOT / "build/bpf" / source.with_suffix(".o").name)

    def deepest(name):
        chains = [deepest(callee) for callee in callees[name]]
        return [(name, frames[name]), *max(chains, key=total, default=[])]

    def total(chain):
        return sum(size for _, size in chain)

    chain = deepest("probe")
    assert len(chain) > 1 and total(chain) <= MOST_BYTES, chain
