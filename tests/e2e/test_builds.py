"""Builds that lack DWARF or symbols, are not what they claim, or are damaged."""

import collections
import dataclasses
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import elf
import pytest
from account import Account, anonymous, compare, launched_since, traced_groups
from harness import COLLECTIVES, ROOT, commbpf, every_op, report

ARGUMENTS = f"--op {COLLECTIVES},sendrecv --size 300K --root 1 --check --warmup 1 --iters 1"


@pytest.fixture(autouse=True)
def remove_copies(tmp_path):
    """Each is hundreds of megabytes, and pytest keeps its directories."""
    yield
    for path in tmp_path.rglob("*"):
        if path.is_file() and path.stat().st_size > 20 << 20:
            path.unlink()


@pytest.fixture(scope="module")
def with_dwarf(all_nccl):
    """For what does not depend on the version: the smallest build that also has an oracle."""
    fitting = [
        build
        for build in all_nccl
        if build.version >= 22400 and ".debug_info" in elf.sections(build.path)
    ]
    if not fitting:
        pytest.skip("no build under test has both DWARF and a profiler")
    return min(fitting, key=lambda build: build.path.stat().st_size)


def copy_of(lab, nccl, *objcopy_options, name="libnccl.so.2"):
    copy = dataclasses.replace(nccl, path=lab.directory / name)
    elf.objcopy(*objcopy_options, nccl.path, copy.path)
    # conda-forge's builds look for a newer C++ library beside them.
    for needed in nccl.path.parent.glob("libstdc++.so.6"):
        if not copy.path.with_name(needed.name).exists():
            copy.path.with_name(needed.name).symlink_to(needed)
    return copy


def examined(process):
    """What commbpf makes of the library in this process."""
    result = commbpf("doctor", "--json", "-p", process.pid)
    [library] = json.loads(result.stdout)["libraries"]
    return library


def assert_is_traced_in_full(lab, copy, original, basis):
    arguments = f"{ARGUMENTS} --symbols {original.path} --oracle {lab.directory}"
    job = lab.job(copy, arguments, NCCL_NET_SHARED_BUFFERS="0", NCCL_ALLGATHERV_ENABLE="0")
    assert examined(job)["basis"] == basis
    tracer = lab.attach(job, "--detail", "step")
    job.run().finish()
    trace, account = tracer.trace(), Account(lab.directory, job, original)
    assert trace.end["lost"] == 0
    for rank in (0, 1):
        theirs = launched_since(account.groups(rank, "step"), trace.origin_ns)
        assert theirs
        for pair in zip(traced_groups(trace, rank), theirs, strict=True):
            compare(*pair)


def test_the_layout_table_is_up_to_date(pytestconfig):
    command = [ROOT / "scripts/generate-nccl-layouts", "--check", *pytestconfig.getoption("nccl")]
    subprocess.run(command, check=True)


def test_symbols_without_dwarf_give_the_same_spans(lab, nccl):
    if ".debug_info" not in elf.sections(nccl.path):
        pytest.skip("this build has no DWARF, so every other test reads it by the table")
    job = lab.job(copy_of(lab, nccl, "--strip-debug"), f"{ARGUMENTS} --symbols {nccl.path}")
    assert examined(job)["basis"] == "table"
    tracer = lab.attach(job, "--detail", "step")
    job.run().finish()
    by_table, by_dwarf = tracer.trace(), lab.trace(nccl, ARGUMENTS, "--detail", "step")

    assert by_table.end["lost"] == 0 and by_table.of("step")
    for rank in (0, 1):
        assert anonymous(traced_groups(by_table, rank)) == anonymous(traced_groups(by_dwarf, rank))


@pytest.mark.every_build(matrix=True)
def test_a_stripped_build_shows_its_calls(lab, nccl):
    arguments = f"--ranks 3 --split 2 --op {every_op(nccl)} --size 8K --dtype int64 --root 1"
    if nccl.version >= 22300:
        arguments += f" --oracle {lab.directory}"
    job = lab.job(
        copy_of(lab, nccl, "--strip-all"),
        f"{arguments} --iters 1 --symbols {nccl.path}",
        NCCL_DEBUG="INFO",
        NCCL_DEBUG_SUBSYS="COLL",
        NCCL_DEBUG_FILE=f"{lab.directory}/debug.%p",
    )
    tracer = lab.attach(job)
    job.run().finish()
    trace = tracer.trace()

    assert f"NCCL {nccl.release} is stripped, so only its calls are traced" in tracer.output
    assert trace.end["lost"] == 0 and trace.spans == trace.of("api")
    assert sum(row["calls"] for row in report(trace.path)["ops"]) == len(trace.spans)
    members = collections.defaultdict(set)
    for rank, pid in enumerate(job.rank_pids):
        calls = trace.of("api", rank=rank)
        logged = logged_calls(lab.directory / f"debug.{pid}")
        assert [as_logged(call) for call in calls] == logged and logged
        for call in calls:
            assert (call.args["dtype"], call.args["timing"]) == ("int64", "launch")
            members[call.args["comm"]].add((rank, call.args["rank"]))
    assert sorted(map(sorted, members.values())) == [
        [(0, 0), (1, 1), (2, 2)],
        [(0, 0), (2, 1)],
        [(1, 0)],
    ]
    if nccl.version >= 22300:
        theirs = Account(lab.directory, job, nccl).members
        assert {f"0x{comm}": ranks for comm, ranks in theirs.items()} == {
            comm: {local for _, local in ranks} for comm, ranks in members.items()
        }


def logged_calls(path):
    """NCCL's own line for each call: function, bytes, root or peer, and ranks."""
    calls = []
    for words in map(str.split, path.read_text().splitlines()):
        if "opCount" in words and "sendbuff" in words:
            value = dict(zip(words, words[1:], strict=False))
            size = int(value["count"]) * {"0": 1, "4": 8}[value["datatype"]]
            nranks = int(value[value["comm"]].removeprefix("[nranks=")[:-1])
            function = words[words.index("opCount") - 1].rstrip(":")
            calls.append((f"nccl{function}", size, int(value["root"]), nranks))
    return calls


def as_logged(call):
    root = call.args.get("root", call.args.get("peer", 0))
    return (call.name, call.args["bytes"], root, call.args["nranks"])


def test_a_stripped_build_names_communicators_as_the_full_one_does(lab, nccl):
    """Two captures of one job: the second finds a debug file, which the first did not."""
    if nccl.version >= 22300:
        pytest.skip("this version's hash is compared with the oracle's")
    copy = copy_of(lab, nccl, "--strip-all", f"--add-gnu-debuglink={nccl.path}", name="lib.so")
    job = lab.job(copy, f"--split 1 --size 1K --iters 1 --symbols {nccl.path}")
    by_code = lab.attach(job)
    (lab.directory / nccl.path.name).symlink_to(nccl.path)
    by_dwarf = lab.attach(job)
    job.run().finish()

    def members(trace):
        keys = ("comm", "rank", "nranks", "device")
        return sorted([comm[key] for key in keys] for _, comm in trace.comms)

    stripped, full = by_code.trace(), by_dwarf.trace()
    assert full.of("proxy") and not stripped.of("coll")
    assert members(stripped) == members(full) and len(members(full)) == 4


def test_a_debug_file_gives_everything_back(lab, with_dwarf):
    (lab.directory / ".debug").mkdir()
    options = ["--only-keep-debug", "--compress-debug-sections"]
    debug = copy_of(lab, with_dwarf, *options, name=".debug/nccl.debug")
    copy = copy_of(lab, with_dwarf, "--strip-all", f"--add-gnu-debuglink={debug.path}")
    assert_is_traced_in_full(lab, copy, with_dwarf, "debug_file")


def test_nccl_inside_another_library_is_found_by_its_symbols(lab, with_dwarf):
    copy = copy_of(lab, with_dwarf, name="libframework.so")
    elf.hide_exports(copy.path, (b"nccl", b"pnccl"))
    elf.replace(copy.path, ".dynstr", b"libnccl.so.2\0", b"libframework\0")
    exported = subprocess.run(["nm", "-D", copy.path], capture_output=True, text=True).stdout
    assert " nccl" not in exported
    assert_is_traced_in_full(lab, copy, with_dwarf, "dwarf")


def trace_impostor(lab, nccl, claimed):
    copy = copy_of(lab, nccl, "--strip-debug")
    elf.claim_version(copy.path, nccl.version, claimed)
    job = lab.job(copy, f"--size 1K --iters 3 --check --symbols {nccl.path}")
    tracer = lab.attach(job)
    job.run().finish()
    return tracer.trace(), tracer.output


def test_a_table_that_does_not_fit_is_not_used(lab, newest_nccl):
    """Each pair has the same probe sites. The last differs by only 8 bytes in one struct."""
    pairs = {21801: 21903, 21803: 21903, 21903: 21803, 22005: 22105, 22105: 22005}
    pairs |= {22403: 22501, 22501: 22403, 23207: 23206}
    if newest_nccl.version in (22203, 22304):
        pytest.skip("no other version has this one's probe sites")
    trace, _ = trace_impostor(lab, newest_nccl, pairs.get(newest_nccl.version, 23207))
    assert not trace.spans and not trace.comms
    assert trace.end["lost"] == trace.end["layout_mismatch"] >= 2 * 3 * 2


def test_a_version_that_is_not_in_the_table_shows_its_calls(lab, with_dwarf):
    trace, output = trace_impostor(lab, with_dwarf, 29901)
    assert "NCCL 2.99.1 has no usable DWARF and is not in commbpf's table, so only" in output
    assert [(span.cat, span.args["bytes"]) for span in trace.spans] == [("api", 1024)] * 6
    # Nothing says where such a version keeps its hash.
    assert not trace.comms and not any("comm" in span.args for span in trace.spans)
    assert sorted(span.args["rank"] for span in trace.spans) == [0, 0, 0, 1, 1, 1]


def compile_library(path, version, *flags, more=""):
    source = f"int ncclGetVersion(int *version) {{ *version = {version}; return 0; }} {more}"
    command = ["cc", "-O2", "-shared", "-fPIC", *flags, "-o", path, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return path


ALL_REDUCE = "int ncclAllReduce(void) { return 0; }"


@pytest.mark.parametrize(
    ("version", "flags", "reason"),
    [
        (23299, "-s", "NCCL 2.32.99 shows neither its layouts nor its public functions; install"),
        (22809, "-g", "NCCL 2.28.9 shows neither its layouts nor its public functions; install"),
        (900, "-g", "NCCL does not show a version of NCCL 2; use"),
    ],
)
def test_a_build_that_cannot_be_read_is_refused(lab, version, flags, reason):
    holder = lab.caller(compile_library(lab.directory / "libnccl.so.2", version, flags))
    result = commbpf("-p", holder.pid, "-d", "100ms", cwd=lab.directory)
    assert result.returncode == 1 and reason in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("version", "more", "limitation"),
    [
        (2708, "", "NCCL 2.7.8 is too old"),
        (22809, "", "NCCL 2.28.9 lacks the functions that commbpf probes"),
        (22809, "struct ncclInfo { int coll; } info;", "NCCL 2.28.9 has an unfamiliar struct"),
    ],
)
def test_an_unfamiliar_build_shows_its_calls(lab, version, more, limitation):
    library = compile_library(lab.directory / "lib.so", version, "-g", more=ALL_REDUCE + more)
    holder = lab.caller(library)
    tracer = lab.attach(holder)
    holder.do("call(5)")
    [call] = tracer.stop().spans
    assert limitation in tracer.output
    assert call.args["bytes"] == 20 and not call.args.keys() & {"comm", "rank", "nranks"}


def finds_symbols(holder):
    return "is stripped" not in json.dumps(examined(holder))


def stripped_stand_in(lab, build_id):
    """Returns a process that has loaded it, and its debug file under a name that is not found."""
    library, debug = lab.directory / "lib.so", lab.directory / "nccl.debug"
    compile_library(debug, 22809, "-g", f"-Wl,--build-id={build_id}", more=ALL_REDUCE)
    elf.objcopy("--strip-all", f"--add-gnu-debuglink={debug}", debug, library)
    return lab.caller(library), debug.rename(lab.directory / "kept")


@pytest.mark.parametrize("build_id", ["none", "sha1"])
def test_a_debug_file_must_be_a_plain_file_that_matches(lab, build_id):
    holder, kept = stripped_stand_in(lab, build_id)
    debug = lab.directory / "nccl.debug"
    for make in (
        os.mkfifo,
        Path.mkdir,
        lambda path: path.symlink_to("/dev/zero"),
        lambda path: path.symlink_to(path),
        lambda path: compile_library(path, 22809, "-g", f"-Wl,--build-id={build_id}"),
    ):
        make(debug)
        assert not finds_symbols(holder)
        (Path.rmdir if debug.is_dir() else Path.unlink)(debug)
    kept.rename(debug)
    assert finds_symbols(holder)


@pytest.mark.parametrize("place", [".build-id/ab/cdef0123456789.debug", "{folder}/nccl.debug"])
def test_a_debug_file_is_found_in_the_targets_own_root(lab, place):
    holder, kept = stripped_stand_in(lab, "0xabcdef0123456789")
    # An overlay in the holder's own mount namespace adds /usr/lib/debug for it alone.
    debug = lab.directory / "layer/debug" / place.format(folder=str(lab.directory)[1:])
    debug.parent.mkdir(parents=True)
    kept.rename(debug)
    assert not finds_symbols(holder)
    mount = f"mount -t overlay overlay -o lowerdir={lab.directory}/layer:/usr/lib /usr/lib"
    holder.do("assert ctypes.CDLL(None).unshare(0x20000) == 0")
    holder.do(f"assert os.system('mount --make-rprivate / && {mount}') == 0")
    assert finds_symbols(holder)


def scramble(path, offset, size):
    elf.write(path, offset, random.Random(offset).randbytes(size))


def damage_section_table(path, sections):
    scramble(path, sections[".text"].header, (len(sections) - 15) * elf.SECTION_HEADER_BYTES)


def give_huge_sizes(path, sections):
    for name in (".symtab", ".strtab", ".debug_info", ".rela.dyn"):
        elf.write(path, sections[name].header + 32, (2**62).to_bytes(8, "little"))


def pepper_dwarf(path, sections):
    _, offset, size = sections[".debug_info"]
    for at in range(offset + 200, offset + size - 8, 4001):
        scramble(path, at, 8)


DAMAGE = {
    "truncated": lambda path, sections: os.truncate(path, sections[".debug_info"].offset + 999),
    "no section table": lambda path, _: elf.write(path, 40, b"\xff" * 8),
    "section table": damage_section_table,
    "huge sizes": give_huge_sizes,
    "symbols": lambda path, sections: scramble(path, *sections[".symtab"][1:]),
    "abbreviations": lambda path, sections: scramble(path, *sections[".debug_abbrev"][1:]),
    "all of .debug_info": lambda path, sections: scramble(path, *sections[".debug_info"][1:]),
    "some of .debug_info": pepper_dwarf,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused_or_read_as_less(lab, with_dwarf, damage):
    library = Path(shutil.copy(with_dwarf.path, lab.directory))
    holder = lab.caller(library)
    # None of this is loaded, so the holder is unharmed.
    DAMAGE[damage](library, elf.sections(library))
    result = commbpf("-p", holder.pid, "-d", "10ms", cwd=lab.directory, timeout=30)

    if result.returncode:
        assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
        assert "no supported library" in result.stderr or "its NCCL" in result.stderr
    else:
        assert examined(holder)["basis"] in ("table", "code")
    holder.do("call(1)")
