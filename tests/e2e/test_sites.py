"""Call sites, against what the compiler told the program and what binutils say."""

import collections
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import kernel
import pytest
from harness import JOB, ROOT, Process, Trace, every_op
from mpi_account import WORKLOADS
from mpi_builds import Mpi

MPICH = Mpi("mpich-4.0.2-debian", "/usr")
SOURCE = WORKLOADS / "sites_mpi.c"


def sites_of(trace):
    """By span id. Every site that a span names must be described once."""
    events = [event for event in trace.instants if event["name"] == "commbpf.site"]
    sites = {(event["pid"], event["args"]["site"]): event["args"] for event in events}
    assert len(sites) == len(events)
    return {s.id: sites[s.pid, s.args["site"]] for s in trace.spans if "site" in s.args}


def calls_of(trace, lib="mpi"):
    """Each call's name and site, in order."""
    sites = sites_of(trace)
    spans = [span for span in trace.spans if span.args["lib"] == lib and span.cat != "init"]
    for task in spans:
        if "call" in task.args:
            assert task.args["site"] == trace.by_id[task.args["call"]].args["site"]
    return [(span.name, sites[span.id]) for span in spans if "call" not in span.args]


def places(calls):
    return [(name, site["file"], site["line"], site["symbol"]) for name, site in calls]


def noted(process):
    lines = re.findall(r"^site (\w+) (\S+) (\d+) (\w+)$", process.output, re.M)
    assert lines
    return [(name, file, int(line), function) for name, file, line, function in lines]


def addr2line(path, site):
    """The function, file and line of the call that returns to the site's offset in this file."""
    headers = subprocess.check_output(["readelf", "-lW", path], text=True)
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E", headers).groups()
    call = site["offset"] - int(offset, 16) + int(address, 16) - 1
    answer = subprocess.check_output(["addr2line", "-fe", path, hex(call)], text=True)
    function, file, line = re.match(r"(.*)\n(.*):(\d+)", answer).groups()
    return function, file, int(line)


def run(lab, *command, options=(), **settings):
    tracer = lab.capture(*options, "--", *command, cwd=lab.directory, **settings)
    return tracer, tracer.trace()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return MPICH.compile(tmp_path_factory.mktemp("sites") / "program", SOURCE, "-g")


def split_off_debug_file(program, copy):
    subprocess.run(["objcopy", "--only-keep-debug", program, f"{copy}.debug"], check=True)
    link = f"--add-gnu-debuglink={copy}.debug"
    subprocess.run(["objcopy", "--strip-all", link, program, copy], check=True)
    return copy


def test_a_job_that_exits_at_once(lab, mpi):
    path = mpi.compile(lab.directory / "program", SOURCE, "-g")
    tracer, trace = run(lab, *mpi.launcher(2), path)
    calls = calls_of(trace)
    assert sorted(places(calls)) == sorted(noted(tracer))
    assert {site["object"] for _, site in calls} == {str(path)}
    assert len(trace.named("site")) == 2 * len(set(noted(tracer)))


@pytest.mark.parametrize("options", ["-g -no-pie", "-gdwarf-4 -gz -O0", "-g -cc=clang", "-g -flto"])
def test_other_ways_to_compile(lab, options):
    relative = os.path.relpath(SOURCE, lab.directory)
    tracer, trace = run(lab, MPICH.compile(lab.directory / "program", relative, *options.split()))
    ours, theirs = places(calls_of(trace)), noted(tracer)
    assert {os.path.normpath(file) for _, file, _, _ in ours} == {str(SOURCE)}
    assert [(name, line) for name, _, line, _ in ours] == [(n, line) for n, _, line, _ in theirs]
    assert [place[3] for place in ours] == [place[3] for place in theirs]


def test_a_stripped_program_has_only_offsets(lab):
    stripped = lab.directory / "stripped"
    # Its exported functions are near the others.
    whole = MPICH.compile(lab.directory / "whole", SOURCE, "-g", "-rdynamic")
    subprocess.run(["objcopy", "--strip-all", whole, stripped], check=True)
    tracer, trace = run(lab, stripped)
    for (name, site), theirs in zip(calls_of(trace), noted(tracer), strict=True):
        assert (name, *addr2line(whole, site)[1:]) == theirs[:3]
        symbol = {} if theirs[3] == "transfer" else {"symbol": "main"}
        rest = {key: site[key] for key in site.keys() - {"site", "offset"}}
        assert rest == {"object": str(stripped)} | symbol


def test_a_deleted_program_in_a_container_with_its_debug_file(lab, program):
    stage = lab.directory / "stage"
    stage.mkdir()
    copy = split_off_debug_file(program, lab.directory / "copy")
    script = f"""
        set -e; mount -t tmpfs none {stage}; cp {copy} {copy}.debug {stage}
        exec 3<{stage}/copy; rm {stage}/copy; exec /proc/self/fd/3 wait many wait"""
    job = lab.start(Process, ["unshare", "--mount", "sh", "-c", script]).wait_for("^waiting")
    tracer = lab.attach(job)
    job.send().wait_until(lambda: "commbpf.site" in tracer.path.read_text())
    job.send().wait()
    calls = calls_of(tracer.trace())
    assert places(calls[:-1]) == noted(job)[-len(calls) : -1]
    assert {site["object"] for _, site in calls} == {f"{stage}/copy (deleted)"}


def test_a_process_that_has_gone_leaves_no_file_held_even_by_an_endless_lookup(lab, program):
    copy = shutil.copy(program, lab.directory)
    job = lab.start(Process, ["sh", "-c", f"{copy} wait many; echo over; read line"])
    tracer = lab.attach(job.wait_for("^waiting"), pretend="endless-dwarf")
    assert copy in kernel.files_held_by(tracer.pid)
    job.send().wait_for("^over")
    tracer.wait_until(lambda: "commbpf.site" in tracer.path.read_text())
    tracer.wait_until(lambda: copy not in kernel.files_held_by(tracer.pid))
    assert not kernel.children_of(tracer.pid)
    assert len(calls_of(tracer.stop())) == 2001


def test_an_endless_lookup_delays_neither_the_spans_nor_the_end(lab, program):
    job = lab.start(Process, [program, "wait", "many", "wait"]).wait_for("^waiting")
    tracer = lab.attach(job, pretend="endless-dwarf")
    job.send()
    tracer.wait_until(lambda: tracer.path.read_text().count('"MPI_Barrier"') == 2000)
    assert "commbpf.site" not in tracer.path.read_text()
    [site] = tracer.stop().named("site")
    assert site.keys() == {"pid", "site", "symbol", "object", "offset"}
    assert addr2line(program, site)[2] == noted(job)[-1][2]


def test_plug_ins_that_take_turns_at_one_address(lab, program):
    options = [WORKLOADS / "sites_plugin.cpp", "-g", "-shared", "-fPIC", "-DMPICH_SKIP_MPICXX"]
    options.append("-fno-gnu-unique")
    first = MPICH.compile(lab.directory / "first.so", *options, "-DSPACE=first")
    other = MPICH.compile(lab.directory / "other.so", *options, "-DSPACE=other")
    steps = ["wait", first, "run", "wait", other, "wait", "run", "wait"]
    job = lab.start(Process, [program, *steps]).wait_for("^waiting")
    tracer = lab.attach(job)
    job.send()
    tracer.wait_until(lambda: "first::" in tracer.path.read_text())
    job.send()
    tracer.wait_until(lambda: str(other) in kernel.files_held_by(tracer.pid))
    job.send()
    tracer.wait_until(lambda: "other::" in tracer.path.read_text())
    calls = calls_of(tracer.stop())

    assert len(set(re.findall("plug-in at .*", job.output))) == 1
    assert places(calls) == [
        (*place[:3], f"int {space}::exchange<double>(double&)")
        for place, space in zip(noted(job)[-2:], ["first", "other"], strict=True)
    ]
    assert [site["object"] for _, site in calls] == [str(first), str(other)]


def test_a_full_trace_has_its_sites(lab, program):
    tracer = lab.capture("--max-size", "64K", "--", program, "many").wait()
    trace = Trace(tracer.path, excerpt=True)
    ours = places(calls_of(trace))
    assert trace.end["reason"] == "max_size" and tracer.path.stat().st_size <= 64 << 10
    assert ours[-1][0] == "MPI_Barrier" and ours == noted(tracer)[: len(ours)]


def test_the_recent_past_has_a_site_that_was_first_seen_before_it(lab, program):
    job = lab.start(Process, [program, "wait", "many", "wait", *["many", "wait"] * 1000])
    tracer = lab.attach(job.wait_for("^waiting"), "--last", "500ms")
    job.send()
    while True:
        job.send()
        trace = dump(tracer)
        first_us = [e["ts"] for e in trace.instants if e["name"] == "commbpf.site"]
        if trace.spans and first_us[0] < trace.end.get("from_us", 0):
            break
        time.sleep(0.2)
    assert {*places(calls_of(trace))} == {noted(job)[-1]}


def dump(tracer):
    done = tracer.output.count("wrote the last")
    tracer.popen.send_signal(signal.SIGUSR1)
    tracer.wait_until(lambda: tracer.output.count("wrote the last") > done)
    return Trace(Path(re.findall(r"wrote the last .* to (\S+)", tracer.output)[-1]), excerpt=True)


def test_sites_are_bounded(lab):
    source = lab.directory / "wide.c"
    calls = "MPI_Barrier(MPI_COMM_SELF);\n" * 4200
    source.write_text(f"#include <mpi.h>\nint main() {{ MPI_Init(0, 0);\n{calls}MPI_Finalize(); }}")
    tracer, trace = run(lab, MPICH.compile(lab.directory / "wide", source, "-g", "-O0"))
    assert len([span for span in trace.spans if span.name == "MPI_Barrier"]) == 4200
    assert sorted(site["line"] for site in sites_of(trace).values()) == list(range(2, 2 + 4096))
    assert tracer.output.count("commbpf: process") == 1 and "more than 4096 places" in tracer.output


def test_armci(lab):
    source = WORKLOADS / "sites_armci.c"
    path = MPICH.compile(lab.directory / "program", source, "-g", "-larmci-mpich", "-lm")
    tracer, trace = run(lab, path)
    ours = [place for place in calls_of(trace, "armci") if place[1].get("symbol") == "main"]
    assert places(ours) == noted(tracer)


def test_fortran_shows_its_binding(lab):
    source = [WORKLOADS / "mpi_ring.F90", "-g", "-DMODULE", "-w"]
    path = MPICH.compile(lab.directory / "ring", *source, wrapper="mpif90")
    site = dict(calls_of(run(lab, *MPICH.launcher(2), path)[1]))["MPI_Allreduce"]
    assert "libmpichfort" in site["object"] and "mpi_allreduce" in site["symbol"].lower()


def check_nccl_sites(trace, ops):
    """The job calls NCCL through pointers, each on a line that names the function."""
    sites, lines = sites_of(trace), (ROOT / "tests/rig/job/team.c").read_text().splitlines()
    names = collections.defaultdict(set)
    for span in trace.of("api", "coll", "p2p"):
        call = trace.by_id[span.args.get("call", span.id)]
        assert span.args["site"] == call.args["site"]
        names[sites[span.id]["offset"]].add(call.name)
    assert len(set.union(*names.values())) == ops
    for site in {site["offset"]: site for site in sites.values()}.values():
        assert site["object"] == str(JOB)
        assert (site["symbol"], site["file"], site["line"]) == addr2line(JOB, site)
        [name] = names[site["offset"]]
        assert f"nccl.{name[4:]}(" in lines[site["line"] - 1]


@pytest.mark.every_build
def test_nccl(lab, nccl):
    trace = lab.trace(nccl, f"--op {every_op(nccl)} --size 1K --iters 1")
    assert trace.of("coll") and trace.of("p2p")
    check_nccl_sites(trace, 10 if nccl.version >= 22800 else 7)


@pytest.mark.parametrize("strip", [False, True])
def test_a_function_of_nccl_that_calls_another(lab, nccl, strip):
    library = lab.directory / "libnccl.so.2"
    if strip:
        subprocess.run(["objcopy", "--strip-all", nccl.path, library], check=True)
    else:
        library.symlink_to(nccl.path)
    source, path = WORKLOADS / "sites_nccl.c", lab.directory / "program"
    link = [library, f"-Wl,-rpath,{lab.directory}"]
    subprocess.run(["cc", "-O2", "-g", "-o", path, source, *link], check=True)
    tracer, trace = run(lab, path)
    library.unlink()
    assert [place[1:] for place in places(calls_of(trace, "nccl"))] == [
        place[1:] for place in noted(tracer)
    ]
