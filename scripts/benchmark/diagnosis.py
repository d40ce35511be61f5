"""Diagnosing a large job, from traces that are made up."""

import argparse
import dataclasses
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from .runs import COMMBPF, MIB, run, show, verdict

FOUND = 3

RANKS_PER_HOST = 8
CHANNELS = 2
COMM = "0x5d1c9a77e03b46f2"
STEP_US = 50_000
LATE_US = 20_000
EPOCH_NS = 1_800_000_000 * 10**9


@dataclasses.dataclass(frozen=True)
class Job:
    """All-reduces on one ring. One rank is always late, and another errs in its last count."""

    ranks: int
    collectives: int

    @property
    def straggler(self) -> int:
        return self.ranks // 3

    @property
    def mismatched(self) -> int:
        return self.ranks * 2 // 3

    def write(self, directory: Path) -> None:
        for first in range(0, self.ranks, RANKS_PER_HOST):
            with (directory / f"node{first // RANKS_PER_HOST:03}.json").open("w") as trace:
                trace.writelines(self.lines(range(first, min(first + RANKS_PER_HOST, self.ranks))))

    def lines(self, ranks: range) -> Iterator[str]:
        """One host's trace. Its wall clock is off by up to 2 s, and drifts by up to 50 ppm."""
        chance = random.Random(ranks.start)
        epoch_ns, rate = EPOCH_NS + chance.randrange(2 * 10**9), 1 + chance.uniform(-5e-5, 5e-5)
        length_us = (self.collectives + 2) * STEP_US
        yield "[\n" + instant("start", 0, 0, format=1, epoch_ns=str(epoch_ns), detail="proxy")
        for rank in ranks:
            yield from self.introduce(rank, length_us)
        for seq in range(self.collectives):
            for rank in ranks:
                yield self.collective(rank, seq, rate * (seq + 1) * STEP_US, chance)
        yield instant("end", 0, length_us, reason="duration", lost=0).removesuffix(",\n") + "\n]\n"

    def introduce(self, rank: int, length_us: int) -> Iterator[str]:
        host, device = divmod(rank, RANKS_PER_HOST)
        pid, probed = device + 1, {"lib": "nccl", "detail": "proxy"}
        who = {"host": f"node{host:03}", "pid": 4000 + device, "command": "python3 train.py"}
        yield instant("process", pid, 0, **who, world_rank=rank, world_size=self.ranks)
        yield instant("attach", pid, 0, **probed)
        seat = {"comm": COMM, "rank": rank, "nranks": self.ranks, "device": device, "node": host}
        yield instant("comm", pid, 0, lib="nccl", **seat)
        yield instant("window", pid, 0, from_us=0, until_us=length_us, reason="duration", **probed)

    def collective(self, rank: int, seq: int, due_us: float, chance: random.Random) -> str:
        """The call, the proxy ops, the task and its group, key for key as a capture has them."""
        pid = rank % RANKS_PER_HOST + 1
        call = 1 + (seq * RANKS_PER_HOST + pid - 1) * (3 + 2 * CHANNELS)
        count = MIB // 2 if (rank, seq) == (self.mismatched, self.collectives - 1) else MIB
        start_us, queued_us = due_us + 500 * chance.random(), 20 + 200 * chance.random()
        start_us += LATE_US * (rank == self.straggler)
        peers = (rank - RANKS_PER_HOST) % self.ranks, (rank + RANKS_PER_HOST) % self.ranks
        sent_us = 100 + 100 * chance.random()
        fed_us = max(due_us + 700 + LATE_US * (peers[0] == self.straggler) - start_us, sent_us)
        waits = [f'"wait_us":{us:.3f},"wait_error_us":250.000' for us in (fed_us, sent_us)]
        length_us = due_us + LATE_US + 9000 + 50 * chance.random() - start_us
        times = f'"ts":{start_us:.3f},"dur":{length_us:.3f}'
        seat = f'"comm":"{COMM}","rank":{rank}'
        size = f'"count":{count},"bytes":{4 * count}'
        kind = '"site":1,"lib":"nccl","op":"allreduce","dtype":"float32"'
        lane = f'"pid":{pid},"tid":{pid}'
        ops = "".join(
            f'{{"ph":"X","cat":"proxy","name":"{"Send" if op % 2 else "Recv"}",{lane}010{op}80,'
            f'{times},"args":{{"id":{call + 3 + op},"parent":{call + 2},'
            f'"peer":{peers[op % 2]},"channel":{op // 2},'
            f'"steps":{4 * (self.ranks - 1)},"chunk_size":4194304,{waits[op % 2]},'
            '"lib":"nccl"}},\n'
            for op in range(2 * CHANNELS)
        )
        return (
            f'{{"ph":"X","cat":"api","name":"ncclAllReduce",{lane}000001,'
            f'"ts":{start_us - queued_us - 10:.3f},"dur":0.000,"flow_out":true,'
            f'"bind_id":"{call:#x}","args":{{"id":{call},{seat},"nranks":{self.ranks},{size},'
            f"{kind}}}}},\n{ops}"
            f'{{"ph":"X","cat":"coll","name":"ncclAllReduce",{lane}001050,{times},"flow_in":true,'
            f'"bind_id":"{call:#x}","args":{{"id":{call + 2},"parent":{call + 1},"call":{call},'
            f'{seat},"nranks":{self.ranks},"seq":{seq},"op_seq":{seq},{size},'
            f'"channels":{CHANNELS},"queued_us":{queued_us:.3f},{waits[1]},{kind},'
            f'"algo":"Ring","proto":"Simple","timing":"network"}}}},\n'
            f'{{"ph":"X","cat":"group","name":"Group",{lane}001000,{times},'
            f'"args":{{"id":{call + 1},{seat},"lib":"nccl"}}}},\n'
        )


def instant(name: str, process: int, time_us: int, /, **args: object) -> str:
    event = {"ph": "i", "name": f"commbpf.{name}", "pid": process, "tid": 0, "ts": time_us}
    return json.dumps(event | {"args": args}, separators=(",", ":")) + ",\n"


LOAD_EACH = "import json, sys\nfor name in sys.argv[1:]: json.load(open(name))"


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    job = Job(options.ranks, options.collectives)
    job.write(scratch)
    files = sorted(scratch.iterdir())
    print(
        f"diagnosis: {job.ranks} ranks with {job.collectives} collectives each,"
        f" {sum(file.stat().st_size for file in files) / MIB:.0f} MiB in {len(files)} files"
    )
    runs = [run([COMMBPF, "diagnose", "--json", *files], FOUND) for _ in range(options.repeats)]
    planted = [("mismatch", [job.mismatched]), ("straggler", [job.straggler])]
    for usage in runs:
        found = [(f["kind"], f["ranks"]) for f in json.loads(usage.output)["findings"]]
        if found != planted:
            sys.exit(f"bench: the job has {planted}, but diagnose found {found}")
    ours = show("commbpf diagnose", runs)
    show("Python's json.load", [run([sys.executable, "-c", LOAD_EACH, *files])])
    return verdict("10 s and 1 GiB", ours.wall_s < 10 and ours.peak_bytes < 1024 * MIB)
