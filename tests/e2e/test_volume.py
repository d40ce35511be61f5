"""Jobs whose host runs far ahead, and jobs that run long."""

import kernel
import pytest
from harness import report


def test_a_queue_behind_gpu_work(lab, nccl):
    trace = lab.trace(nccl, "--size 1K --count 2000 --compute-ms 2000 --iters 1 --check")

    assert trace.end["lost"] == 0
    for rank in (0, 1):
        colls = trace.of("coll", rank=rank)
        position = "seq" if nccl.version >= 22600 else "index"
        assert [coll.args[position] for coll in colls] == list(range(2000))
        for coll in colls:
            assert coll.whole and sorted(op.name for op in coll.children) == ["Recv", "Send"]
        assert len(trace.of("proxy", rank=rank)) == 2 * 2000
        # The second one was launched at once, and cannot have received before the GPU was free.
        assert colls[1].end - (colls[1].start - 1000 * colls[1].args["queued_us"]) > 1e9
        assert len({span.tid for span in trace.spans if span.pid == colls[0].pid}) <= 8


def check_a_long_run(lab, nccl):
    job = lab.job(nccl, "--size 1K --count 100 --iters 1000 --check")
    tracer = lab.attach(job)
    job.release().run_on(100)
    early = kernel.heap_bytes(tracer)
    job.wait_for("^done$")
    late = kernel.heap_bytes(tracer)
    job.finish()
    tracer.wait()

    summary = report(tracer.path)
    [row] = summary["ops"]
    assert (summary["lost"], row["calls"], row["timed"]) == (0, 200_000, 200_000)
    with tracer.path.open() as lines:
        assert sum('"cat":"proxy"' in line and '"parent"' in line for line in lines) == 400_000
    print(f"{nccl.name} heap: {early >> 10} KiB after 10,000, {late >> 10} KiB after 100,000")
    # Keeping even 8 bytes for each of the 180,000 all-reduces in between would show.
    assert late - early < 1 << 20


def test_a_long_run_loses_nothing_in_flat_memory(lab, newest_nccl):
    check_a_long_run(lab, newest_nccl)


@pytest.mark.soak
def test_a_long_run_on_each_version(lab, nccl):
    check_a_long_run(lab, nccl)
