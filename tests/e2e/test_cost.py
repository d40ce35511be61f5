"""What tracing costs the job, and that it does the job no harm."""

import signal
import statistics
import time

import kernel
import pytest
from account import has_begun_a_step
from harness import every_op


@pytest.mark.every_build
@pytest.mark.parametrize(("detail", "each"), [("proxy", 6), ("coll", 2)])
def test_hits_of_a_small_allreduce(lab, nccl, detail, each):
    """The call, the launch and, unless left out, the start and stop of a send and a receive."""
    # Before the profiler, a collective is also caught on its way into the plan.
    each += nccl.version < 22300
    job = lab.job(nccl, "--size 1K --iters 100")
    tracer = lab.attach(job, "--detail", detail)
    with kernel.counting_hits():
        job.run()
        # The proxy may stop the last op after the job has seen its result.
        job.wait_until(lambda: kernel.hits(tracer) >= 2 * 100 * each)
        job.popen.send_signal(signal.SIGSTOP)
        assert kernel.hits(tracer) == 2 * 100 * each


def assert_no_hits(tracer):
    with kernel.counting_hits():
        before = kernel.hits(tracer)
        time.sleep(0.3)
        assert kernel.hits(tracer) == before


@pytest.mark.parametrize("detail", ["proxy", "step"])
def test_an_idle_job_costs_no_hit(lab, nccl, detail):
    job = lab.job(nccl, "--warmup 2")
    assert_no_hits(lab.attach(job, "--detail", detail))


@pytest.mark.parametrize("detail", ["proxy", pytest.param("step", marks=pytest.mark.every_build)])
def test_a_stalled_job_costs_no_hit(lab, nccl, detail):
    job = lab.job(nccl, f"--size 1K --hang 1 --oracle {lab.directory}").release()
    job.wait_until(lambda: has_begun_a_step(lab.directory, job, seq=0))
    time.sleep(0.3)
    assert_no_hits(lab.attach(job, "--detail", detail))


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT], ids=lambda end: end.name)
def test_the_job_is_unharmed_and_no_probe_is_left(lab, nccl, end):
    job = lab.job(nccl, f"--op {every_op(nccl)} --size 256K --check --iters 0").release()
    job.run_on(1)
    untouched = [kernel.code_of(pid, nccl) for pid in job.rank_pids]

    def probed():
        now = [kernel.code_of(pid, nccl) for pid in job.rank_pids]
        return [before != after for before, after in zip(untouched, now, strict=True)]

    tracer = lab.attach(job, "--detail", "step")
    assert probed() == [True, True]
    job.run_on(5)
    tracer.popen.send_signal(end)
    tracer.wait(-end if end == signal.SIGKILL else 0)
    # A failed --check would have ended the job.
    job.run_on(5)
    assert probed() == [False, False]


def test_another_job_on_the_same_library_is_not_probed(lab, newest_nccl):
    traced, other = lab.job(newest_nccl, "--iters 2"), lab.job(newest_nccl, "--iters 3")
    untouched = kernel.code_of(other.rank_pids[0], newest_nccl)
    tracer = lab.attach(traced)
    other.run()
    probed = kernel.code_of(other.rank_pids[0], newest_nccl) != untouched
    assert not probed
    traced.run().finish()
    assert len(tracer.trace().of("coll")) == 2 * 2


@pytest.mark.soak
def test_attach_and_detach_take_under_half_a_second(lab, nccl):
    job = lab.job(nccl, "--size 1K --iters 0 --pause-ms 5 --quiet").release()
    attaching, detaching = [], []
    for _ in range(20):
        start = time.monotonic()
        tracer = lab.attach(job)
        attaching.append(time.monotonic() - start)
        time.sleep(0.1)
        start = time.monotonic()
        tracer.popen.send_signal(signal.SIGINT)
        tracer.popen.wait()
        detaching.append(time.monotonic() - start)
        assert tracer.trace().of("coll")
    for name, times in [("attach", attaching), ("detach", detaching)]:
        print(
            f"{nccl.name} {name}: median {statistics.median(times):.3f} s, most {max(times):.3f} s"
        )
        assert max(times) < 0.5
