"""A probe that stands for a return must see each call end once, with the result that it gave."""

import itertools
import re
import subprocess
from pathlib import Path

import kernel
import pytest
from harness import ROOT, Process

# A made-up MPI takes the names of real functions. Those of collectives are not polls.
NAMES = [
    "Barrier",
    "Bcast",
    "Reduce",
    "Allreduce",
    "Scan",
    "Exscan",
    "Gather",
    "Scatter",
    "Allgather",
    "Alltoall",
    "Gatherv",
    "Scatterv",
    "Allgatherv",
    "Alltoallv",
    "Alltoallw",
    "Reduce_scatter",
]
CONDITIONS = [
    "o",
    "no",
    "b",
    "ae",
    "e",
    "ne",
    "be",
    "a",
    "s",
    "ns",
    "p",
    "np",
    "l",
    "ge",
    "le",
    "g",
]
EDGES = [0, 1, 2, 3, -1, 2**31 - 1, -(2**31)]
FINALIZE = "int PMPI_Finalize(void) { return 0; }\n"

# The store keeps the second return from being probed early.
BRANCH = """
    .globl PMPI_{name}
    .type PMPI_{name}, @function
PMPI_{name}:
    .cfi_startproc
    push %rbx
    mov $7, %ebx
    cmp %esi, %edi
    j{condition} 1f
    {fallen}
    pop %rbx
    ret
1:  {taken}
    pop %rbx
    ret
    .cfi_endproc
    .size PMPI_{name}, . - PMPI_{name}
"""
EARLY, LATE = "mov %ebx, %eax", "movl $0, -8(%rsp); xor %eax, %eax"

COMPILED = r"""
volatile int sink;
__attribute__((noinline)) static int work(int a) { sink = a; return a & 1; }
__attribute__((noinline)) static void fill(int *out, int a) { sink = *out = a & 2; }

int PMPI_Barrier(int a, int b) { if (work(a)) return work(b); work(b); return work(a + b) ? 3 : 0; }
int PMPI_Bcast(int a, int b) { int out; fill(&out, a); if (b > 1) fill(&out, b); return out; }
int PMPI_Reduce(int a, int b) { int kept = work(a); if (work(b)) work(a); return kept; }
int PMPI_Allreduce(int a, int b) {
	int room[(b & 3) + 1];
	fill(room, a);
	return room[0] && work(b);
}
int PMPI_Scan(int a, int b) {
	switch (a & 7) {
	case 0: return 0;
	case 1: work(b); return 1;
	case 2: return work(b) + work(a);
	case 3: fill(&b, b); return b;
	case 7: work(1); work(2); return 0;
	}
	return 5;
}
int PMPI_Exscan(int a, int b) { return b & 1 ? PMPI_Reduce(a, b) : PMPI_Bcast(b, a); }
int PMPI_Gather(int a, int b) {
	work(b);
	for (int i = 0; i < 1000 + (a & 1); i++) fill(&b, i);
	return 0;
}
"""


def build(lab, compiler, language, source):
    library, more = lab.directory / "libmpi.so", lab.directory / "finalize.c"
    more.write_text(FINALIZE)
    flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-z,noexecstack", "-o", library, more]
    subprocess.run(
        [*compiler.split(), *flags, "-x", language, "-"], input=source, text=True, check=True
    )
    return library


def check_calls(lab, library, names):
    """Returns how many hits they took. The caller's own account of the results is the truth."""
    caller = lab.caller(library)
    calls = list(itertools.product(names, EDGES, EDGES))
    with kernel.counting_hits():
        tracer = lab.attach(caller)
        caller.do(f"print([getattr(nccl, 'PMPI_' + name)(a, b) for name, a, b in {calls}])")
        hits = kernel.hits(tracer)
    results = map(int, re.findall(r"-?\d+", caller.search(r"^\[.*")[0]))
    seen = [(s.name, s.args["timing"], "failed" in s.args) for s in tracer.stop().spans]
    assert seen == [(f"MPI_{c[0]}", "host", bool(r)) for c, r in zip(calls, results, strict=True)]
    return hits


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_probe_on_a_branch_counts_only_the_way_that_returns(lab, is_taken):
    fallen, taken = (LATE, EARLY) if is_taken else (EARLY, LATE)
    source = "".join(
        BRANCH.format(name=name, condition=condition, fallen=fallen, taken=taken)
        for name, condition in zip(NAMES, CONDITIONS, strict=True)
    )
    hits = check_calls(lab, build(lab, "cc", "assembler", source), NAMES)
    # Each passes its entry and its branch. Of two opposite conditions, one goes on to a `ret`.
    assert hits == 2.5 * len(NAMES) * len(EDGES) ** 2


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2",
        "gcc -O2 -fstack-protector-all -fcf-protection",
        "gcc -O0 -fstack-protector-all",
        "gcc -Os -fstack-protector-all -fno-omit-frame-pointer",
        "clang -O2",
        "clang -O2 -fstack-protector-all -fno-omit-frame-pointer",
    ],
)
def test_results_are_followed_through_compiled_code_and_no_loop_is_probed(lab, compiler):
    hits = check_calls(lab, build(lab, compiler, "c", COMPILED), NAMES[:7])
    assert hits < 4 * 7 * len(EDGES) ** 2


def test_no_return_is_probed_in_a_real_allreduce(lab):
    loop = lab.start(Process, [ROOT / "build/rig/call-loop"]).wait_for("^ready$")
    maps = Path(f"/proc/{loop.pid}/maps").read_text()
    base, path = re.search(r"^(\w+)-.* (\S+/libmpich\.so\S*)$", maps, re.M).groups()
    command = ["objdump", "--disassemble=PMPI_Allreduce", "--no-show-raw-insn", path]
    code = re.findall(r"^ *(\w+):\t(\w+)", subprocess.check_output(command, text=True), re.M)
    lab.attach(loop)
    with open(f"/proc/{loop.pid}/mem", "rb") as memory:
        memory.seek(int(base, 16) + int(code[0][0], 16))
        live = memory.read(int(code[-1][0], 16) - int(code[0][0], 16) + 1)
    probed = [name for at, name in code if live[int(at, 16) - int(code[0][0], 16)] == 0xCC]
    assert probed == ["push", "jne"]
