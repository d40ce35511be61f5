"""Runs the MPI workloads, and compares a trace with the account that they write."""

import collections
import os
import re

from harness import ROOT, Process

WORKLOADS = ROOT / "tests/workloads"

# Everything else in a span must be in the account.
NOT_IN_THE_ACCOUNT = ("id", "lib", "call", "seq", "index", "post_us", "completed_by", "site")


class MpiJob(Process):
    ranks = 0

    @property
    def rank_pids(self):
        pids = dict(re.findall(r"rank (\d+) pid (\d+)", self.output))
        return [int(pids[str(rank)]) for rank in range(self.ranks)]

    def wait_at(self, gate):
        self.wait_until(lambda: self.output.count(f" at {gate}") == self.ranks)
        return self

    def open(self, gate):
        (self.log.parent / gate).touch()
        return self


def options_for(lab):
    # Open MPI 4's rdma component crashes in MPI_Compare_and_swap over shared memory.
    return {"cwd": lab.directory, "env": os.environ | {"OMPI_MCA_osc": "^rdma,ucx"}}


def trace_from_the_start(lab, *command, options=()):
    return lab.capture(*options, "--", *command, **options_for(lab))


def start(lab, mpi, ranks, *command):
    job = lab.start(MpiJob, [*mpi.launcher(ranks), *command], **options_for(lab))
    job.ranks = ranks
    return job


def trace_from_the_gate(lab, mpi, ranks, *command, options=()):
    job = start(lab, mpi, ranks, *command).wait_at("start")
    tracer = lab.attach(job, *options)
    job.open("start").wait()
    return tracer.trace()


def spans_of(trace, rank):
    spans = [span for span in trace.spans if trace.processes[span.pid].get("world_rank") == rank]
    return sorted((s for s in spans if s.cat != "init"), key=lambda span: (span.start, span.id))


def as_in_the_account(span):
    fields = {key: str(value) for key, value in span.args.items() if key not in NOT_IN_THE_ACCOUNT}
    if "completed_by" in span.args:
        fields["waited"] = "True"
    return span.cat, span.name, fields


def parse_line(line):
    cat, name, *pairs = line.split()
    return cat, name, {"timing": "host"} | dict(pair.split("=") for pair in pairs)


def read_account(directory, rank):
    return list(map(parse_line, (directory / f"account.{rank}").read_text().splitlines()))


def compare_with_account(trace, directory, ranks):
    """The account names communicators. Returns the one id that each name has on all ranks."""
    assert trace.end["lost"] == 0
    ids = collections.defaultdict(set)
    for rank in range(ranks):
        ours, theirs = map(as_in_the_account, spans_of(trace, rank)), read_account(directory, rank)
        assert theirs
        for span, line in zip(ours, theirs, strict=True):
            if "comm" in line[2] and "comm" in span[2]:
                ids[line[2].pop("comm")].add(span[2].pop("comm"))
            # MPI may complete this one at once.
            if line[2].get("waited") == "either":
                span[2]["waited"] = "either"
            assert span == line
    assert all(len(alike) == 1 for alike in ids.values()), ids
    for span in trace.spans:
        if "completed_by" in span.args:
            wait = trace.by_id[span.args["completed_by"]]
            assert (wait.pid, wait.end) == (span.pid, span.end) and wait.start > span.start
    return {name: alike.pop() for name, alike in ids.items()}
