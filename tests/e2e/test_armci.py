"""ARMCI-MPI and ComEx, against what the programs themselves say that they did."""

import collections
import dataclasses
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, Process, Trace, commbpf, report, strict_json
from mpi_builds import DEBIAN_OPEN_MPI, Mpi

WORKLOADS = ROOT / "tests/workloads"
RANKS = range(2)
DEBIAN_NWCHEM = Path("/usr/bin/nwchem.openmpi")
DEBIAN_MPICH = Mpi("mpich-4.0.2-debian", "/usr")

TRANSFERS = {
    f"ARMCI_{start}{op}{form}"
    for start in ("", "Nb")
    for op in ("Get", "Put", "Acc")
    for form in ("", "S", "V")
}
# The 24th is armci_notify_wait.
KINDS = TRANSFERS | {f"ARMCI_{kind}" for kind in ("Wait", "Barrier", "Fence", "AllFence", "Rmw")}


@dataclasses.dataclass(frozen=True)
class Program:
    mpi: Mpi
    path: Path
    flavour: str
    preload: str = ""

    def command(self, *arguments, ranks=2, **settings):
        settings = {"LD_PRELOAD": self.preload, "OMP_NUM_THREADS": 1, **settings}
        environment = [f"{name}={value}" for name, value in settings.items()]
        return [*self.mpi.launcher(ranks), "env", *environment, self.path, *arguments]


def build_on_armci_mpi(mpi, directory):
    source, wrap = WORKLOADS / "armci_calls.c", "-Wl,--wrap=PARMCI_PutV"
    path = mpi.compile(directory / "calls", source, wrap, f"-larmci-{mpi.family}", "-lm")
    return Program(mpi, path, "ARMCI-MPI")


@pytest.fixture(scope="module")
def armci_mpi(tmp_path_factory):
    return build_on_armci_mpi(DEBIAN_OPEN_MPI, tmp_path_factory.mktemp("armci-mpi"))


@pytest.fixture(scope="module")
def armci_mpich(tmp_path_factory):
    return build_on_armci_mpi(DEBIAN_MPICH, tmp_path_factory.mktemp("armci-mpich"))


@pytest.fixture(scope="module")
def nwchem(pytestconfig):
    prefix = pytestconfig.getoption("nwchem")
    if not prefix:
        pytest.skip(
            "ComEx comes in conda-forge's NWChem, which `make test-matrix` gets by micromamba"
        )
    return Program(Mpi("openmpi-5-conda", prefix), Path(prefix, "bin/nwchem"), "ComEx")


@pytest.fixture(scope="module")
def comex(nwchem, tmp_path_factory):
    """The same workload on the ComEx within NWChem; armci_guest.c says how."""
    directory = tmp_path_factory.mktemp("comex")
    listing = subprocess.check_output(["nm", nwchem.path], text=True)
    [entry] = re.findall(r"^(\w+) T _start$", listing, re.M)
    functions = re.findall(r"^(\w+) [TW] ((?:ARMCI|armci)_\w+)$", listing, re.M)
    bindings = [f"BIND({name}, 0x{address})\n" for address, name in functions]
    (directory / "host.h").write_text(f"#define HOST_ENTRY 0x{entry}\n{''.join(bindings)}")
    sources = [WORKLOADS / "armci_calls.c", WORKLOADS / "armci_guest.c"]
    options = ["-shared", "-fPIC", "-DCOMEX", "-Dmain=workload_main", "-I", directory]
    guest = nwchem.mpi.compile(directory / "guest.so", *sources, *options)
    return dataclasses.replace(nwchem, preload=str(guest))


@pytest.fixture(params=["armci_mpi", "armci_mpich", "comex"])
def program(request):
    return request.getfixturevalue(request.param)


def run(lab, command, status=0):
    tracer = lab.capture("--", *command, cwd=lab.directory).wait(status)
    return Trace(tracer.path), tracer.output


def spans_of(trace, lib, rank=None):
    spans = trace.of("api", "coll", "p2p", "rma", rank=rank)
    return [span for span in spans if span.args["lib"] == lib]


def warnings(trace):
    return [e["args"]["message"] for e in trace.instants if e["name"] == "commbpf.warning"]


@dataclasses.dataclass
class Call:
    name: str
    before_ns: int
    after_ns: int
    values: dict


def account(lab, rank):
    calls = []
    for line in (lab.directory / f"calls.{rank}").read_text().splitlines():
        name, before, after, peer, size, shape = line.split()
        values = {"peer": int(peer), "bytes": int(size), "shape": shape}
        if op := re.search("get|put|acc|rmw|barrier", name.lower()):
            values["op"] = op[0]
        values = {key: value for key, value in values.items() if value not in (-1, "-")}
        calls.append(Call(name, int(before), int(after), values))
    return calls


def values_of(span):
    return {key: span.args[key] for key in ("op", "peer", "bytes", "shape") if key in span.args}


def check_exact(lab, trace, ranks=RANKS):
    assert trace.end["lost"] == 0 and not warnings(trace)
    for rank in ranks:
        spans, calls = spans_of(trace, "armci", rank), account(lab, rank)
        assert [(s.name, values_of(s)) for s in spans] == [(c.name, c.values) for c in calls]
        for span, call in zip(spans, calls, strict=True):
            category = {None: "api", "barrier": "coll"}.get(call.values.get("op"), "rma")
            assert (span.cat, span.args["timing"], span.whole) == (category, "host", True), span
            assert "parent" not in span.args
            start, end = span.start + trace.origin_ns, span.end + trace.origin_ns
            assert call.before_ns <= start < end <= call.after_ns, span


def test_every_kind_of_call_has_its_target_bytes_and_shape(lab, program):
    trace, _ = run(lab, program.command("every", ranks=3))
    check_exact(lab, trace, range(3))
    missing = KINDS - {span.name for span in spans_of(trace, "armci")}
    assert missing == ({"ARMCI_NbAcc"} if program.flavour == "ComEx" else set())


def test_notify_wait_is_seen_although_comex_aborts_in_it(lab, comex):
    trace, output = run(lab, comex.command("notify"), status=134)
    assert "parmci_notify_wait: Assertion" in output
    [span] = spans_of(trace, "armci", rank=0)
    assert (span.name, span.cat, values_of(span)) == ("armci_notify_wait", "api", {"peer": 1})
    assert span.args["unfinished"]


@pytest.mark.parametrize("method", ["IOV", "DIRECT"])
def test_a_call_within_another_counts_once(lab, armci_mpi, method):
    trace, output = run(lab, armci_mpi.command("every", ARMCI_STRIDED_METHOD=method))
    nested = [int(count) for count in re.findall(r"^(\d+) nested puts", output, re.M)]
    assert [count > 0 for count in nested] == [method == "IOV"] * len(RANKS)
    check_exact(lab, trace)


def test_mpi_calls_are_children_and_add_nothing(lab, program):
    trace, _ = run(lab, program.command("every"))
    moved = collections.Counter()
    for rank in RANKS:
        pairs = list(zip(spans_of(trace, "armci", rank), account(lab, rank), strict=True))
        outside = []
        for child in spans_of(trace, "mpi", rank):
            start = child.start + trace.origin_ns
            around = [span.id for span, call in pairs if call.before_ns <= start <= call.after_ns]
            assert [child.args.get("parent")] == (around or [None]), child
            outside += [] if around else [child.name]
        assert "MPI_Barrier" in outside
        for span, call in pairs:
            assert span.children or span.cat == "api", span
            moved[call.values.get("op")] += call.values.get("bytes", 0)
            if span.cat == "rma" and program.flavour == "ARMCI-MPI" and "flag" not in span.name:
                sent = [child.args["bytes"] for child in span.children if child.cat == "rma"]
                assert sum(sent) == call.values["bytes"], (span, span.children)

    summed = collections.Counter()
    for row in report(trace.path)["ops"]:
        summed[row["op"]] += row.get("bytes", 0) if row["lib"] == "armci" else 0
    assert +summed == +moved


def test_a_long_vector_has_true_bytes_or_none(lab, armci_mpi):
    trace, _ = run(lab, armci_mpi.command("long"))
    too_long = 0
    for rank in RANKS:
        for span, call in zip(spans_of(trace, "armci", rank), account(lab, rank), strict=True):
            if call.values.get("shape") == "longer":
                too_long += 1
                del call.values["bytes"]
            if "shape" in call.values:
                call.values["shape"] = "1x8," * 32 + "..."
            assert (span.name, values_of(span), span.whole) == (call.name, call.values, True)
    assert trace.end["lost"] == too_long == 12


def test_counts_that_cannot_be_read_are_absent_and_counted(lab, armci_mpi):
    trace, _ = run(lab, armci_mpi.command("cold"))
    cold, warm, _ = spans_of(trace, "armci", rank=0)
    assert values_of(cold) == {"op": "put", "peer": 1}
    assert values_of(warm) == {"op": "put", "peer": 1, "bytes": 32, "shape": "8x4"}
    assert cold.whole and trace.end["lost"] == len(RANKS)


def hold(lab, program):
    job = lab.start(Process, program.command("held"), cwd=lab.directory)
    job.wait_until(lambda: job.output.count("held") == len(RANKS))
    return job


def release(lab, job):
    (lab.directory / "released").touch()
    job.wait()


def doctor_on(job):
    libraries = strict_json(commbpf("doctor", "--json", "-p", job.pid).stdout)["libraries"]
    [found] = [library for library in libraries if library["name"] == "armci"]
    return found


def test_doctor_lists_a_running_job_and_a_capture_joins_it(lab, program):
    job = hold(lab, program)
    found = doctor_on(job)
    assert (found["version"], found["path"]) == (program.flavour, str(program.path))
    assert len(found["pids"]) == len(RANKS) and "remedy" not in found
    tracer = lab.attach(job)
    release(lab, job)
    check_exact(lab, tracer.trace())


def test_a_stripped_program_needs_its_debug_file(lab, armci_mpi):
    stripped = dataclasses.replace(armci_mpi, path=lab.directory / "stripped")
    debug_file = lab.directory / "stripped.debug"
    subprocess.run(["objcopy", "--only-keep-debug", armci_mpi.path, debug_file], check=True)
    link = f"--add-gnu-debuglink={debug_file}"
    subprocess.run(["objcopy", "--strip-all", link, armci_mpi.path, stripped.path], check=True)
    check_exact(lab, run(lab, stripped.command("every"))[0])

    debug_file.unlink()
    job = hold(lab, stripped)
    found = doctor_on(job)
    release(lab, job)
    assert found["detail"] == "none" and re.search("stripped.*debug symbols", found["remedy"])


def test_global_arrays_counts_by_kind_and_size_class(lab):
    algebra = ["-l:libscalapack-openmpi.so.2.2", "-l:liblapack.so.3", "-l:libblas.so.3"]
    libraries = ["-lga-openmpi", "-larmci-openmpi", *algebra, "-lgfortran", "-lm"]
    path = DEBIAN_OPEN_MPI.compile(lab.directory / "ga", WORKLOADS / "ga_patches.c", *libraries)
    trace, _ = run(lab, Program(DEBIAN_OPEN_MPI, path, "ARMCI-MPI").command())
    assert trace.end["lost"] == 0

    expected, counted = collections.Counter(), collections.Counter()
    for rank in RANKS:
        lines = (lab.directory / f"patches.{rank}").read_text().splitlines()
        wanted = [(op, int(owner), int(size)) for op, owner, size in map(str.split, lines)]
        transfers = [span.args for span in spans_of(trace, "armci", rank) if span.cat == "rma"]
        assert sorted((t["op"], t["peer"], t["bytes"]) for t in transfers) == sorted(wanted)
        expected.update((op, size.bit_length() - 1) for op, _, size in wanted)
    for row in report(trace.path)["ops"]:
        if row["lib"] == "armci" and row["op"] != "barrier":
            counted[row["op"], row["size_class"]] += row["calls"]
    assert counted == expected and len(expected) > 30


def water(lab, program, **settings):
    shutil.copy(WORKLOADS / "nwchem_water.nw", lab.directory)
    return program.command("nwchem_water.nw", **settings)


def energy(output):
    return float(re.search(r"Total DFT energy = +(\S+)", output)[1])


def read_increments(output):
    """The last column of the first row of rank 0's "GA Statistics"."""
    return int(re.search(r"read&inc\ncalls:.* (\d+) *$", output, re.M)[1])


def test_nwchem_with_symbols_gives_the_same_energy(lab, nwchem):
    basis = os.path.join(nwchem.mpi.prefix, "share/nwchem/libraries/")
    command = water(lab, nwchem, NWCHEM_BASIS_LIBRARY=basis)
    trace, output = run(lab, command)
    untraced = lab.start(Process, command, cwd=lab.directory).wait().output
    assert energy(output) == pytest.approx(energy(untraced), abs=1e-8)
    assert trace.end["lost"] == 0 and not warnings(trace)

    spans = spans_of(trace, "armci", rank=0)
    assert all(span.whole and span.args["timing"] == "host" for span in spans)
    assert all("bytes" in span.args for span in spans if span.cat == "rma")
    assert sum(span.name == "ARMCI_Rmw" for span in spans) == read_increments(output) > 0


def test_stripped_nwchem_falls_back_to_mpi_and_says_why(lab):
    trace, output = run(lab, water(lab, Program(DEBIAN_OPEN_MPI, DEBIAN_NWCHEM, "ARMCI-MPI")))
    assert energy(output) == pytest.approx(-75.85, abs=0.01)
    assert trace.end["lost"] == 0 and not spans_of(trace, "armci")
    [warning] = warnings(trace)
    assert re.search(f"{DEBIAN_NWCHEM}.*ARMCI.*stripped.*MPI.*debug symbols", warning)
    assert warning in output

    fetches = [span for span in spans_of(trace, "mpi", rank=0) if span.name == "MPI_Fetch_and_op"]
    assert len(fetches) == read_increments(output) > 0
