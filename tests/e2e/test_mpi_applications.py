"""Debian's own applications, against a PMPI wrapper and Open MPI's monitoring in the same run."""

import collections
import re
import shutil
import subprocess
from pathlib import Path

from harness import report
from mpi_account import WORKLOADS, spans_of, trace_from_the_start
from mpi_builds import DEBIAN_OPEN_MPI

MONITORING = "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3"
MONITORING += " --mca pml_monitoring_filename monitoring"


def run_counted(lab, *command):
    wrapper = lab.directory / "counter.so"
    source = WORKLOADS / "mpi_counter.c"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", wrapper, source], check=True)
    launcher = [*DEBIAN_OPEN_MPI.launcher(2, pml="ob1,monitoring"), *MONITORING.split()]
    trace = trace_from_the_start(lab, *launcher, "-x", f"LD_PRELOAD={wrapper}", *command).trace()

    assert trace.end["lost"] == 0
    for rank in (0, 1):
        lines = map(str.split, (lab.directory / f"calls.{rank}").read_text().splitlines())
        calls = [span.name for span in spans_of(trace, rank) if "call" not in span.args]
        assert collections.Counter(calls) == {name: int(n) for name, n in lines if int(n)}
        print(f"rank {rank}: {len(calls)} calls")
    return trace


def test_lammps(lab):
    [melt] = Path("/usr/share/lammps").glob("**/melt/in.melt")
    trace = run_counted(lab, "lmp", "-in", melt, "-log", "none")

    sent = []
    for rank in (0, 1):
        profile = (lab.directory / f"monitoring.{rank}.prof").read_text()
        monitored = re.search(r"^E\s+\d\s+\d\s+(\d+) bytes\s+(\d+) msgs", profile, re.M).groups()
        sends = [span for span in trace.of("p2p", rank=rank) if span.args["op"] == "send"]
        sent.append(sum(send.args["bytes"] for send in sends))
        assert (sent[-1], len(sends)) == tuple(map(int, monitored))
    assert sent[0] == 30_074_996
    assert sum(row["bytes"] for row in report(trace.path)["ops"] if row["op"] == "send") == sum(
        sent
    )
    assert all("completed_by" in span.args for span in trace.spans if span.name == "MPI_Irecv")


def test_hpcc(lab):
    settings = Path(
        shutil.copy("/usr/share/doc/hpcc/examples/_hpccinf.txt", lab.directory / "hpccinf.txt")
    )
    settings.write_text(re.sub(r"(?m)^\d+( +Ps)$", r"1\1", settings.read_text()))
    run_counted(lab, "hpcc")
    assert "Success=1" in (lab.directory / "hpccoutf.txt").read_text()
