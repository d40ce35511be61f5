"""CUDA graphs, and collectives that NCCL makes no task for."""

import pytest
from harness import commbpf, strict_json
from test_gpu_time import ONE_HOST, launch

REPLAYS = 100


def summary_of(trace):
    return strict_json(commbpf("report", "--json", trace.path).stdout)


def needs_capture(nccl):
    if nccl.name.endswith("-cu11"):
        pytest.skip("the cu11 wheels are built with CUDA 11.0, and NCCL needs 11.3 to be captured")


@pytest.mark.every_build
def test_each_replay_of_a_network_collective_is_one_span(lab, nccl):
    needs_capture(nccl)
    trace = lab.trace(nccl, f"--graph --size 1K --warmup 1 --iters {REPLAYS} --check")
    # Older plans list no tasks, so only their proxy ops show.
    visible = REPLAYS * (nccl.version >= 22300)
    for rank in 0, 1:
        assert [call.args.get("captured") for call in trace.of("api", rank=rank)] == [True]
        tasks = trace.of("coll", rank=rank)
        assert len(tasks) == visible and len(trace.of("proxy", rank=rank)) == 2 * REPLAYS
        for task in tasks:
            assert (task.args["replay"], task.args["timing"]) == (True, "network")
            assert (task.args["bytes"], len(task.children), task.whole) == (1024, 2, True)
            assert not task.args.keys() & {"seq", "index", "call"}
    summary = summary_of(trace)
    assert sum(row["calls"] for row in summary["ops"]) == 2 * visible
    assert summary["graphs"] == {"captured": 2, "replays": 2 * visible, "may_lack_replays": True}


@pytest.mark.every_build
def test_invisible_replays_are_said_to_be_and_are_no_hang(lab, nccl):
    needs_capture(nccl)
    arguments = "--graph-early --ranks-per-host 2 --size 1K --warmup 1 --iters 0 --pause-ms 2"
    job = lab.job(nccl, arguments).release()
    job.run_on(2)
    tracer = lab.attach(job)
    result = commbpf("status", "--json", "-p", job.pid, "--stuck-after", "300ms")
    status = strict_json(result.stdout)
    assert (result.returncode, status["findings"]) == (4, [])
    assert "CUDA graph's replays" in status["notes"][0]
    assert tracer.stop().spans == []
    assert "Their replays are invisible" in tracer.output


def test_gpu_time_shows_the_replays_within_a_host(lab, newest_nccl):
    trace = launch(lab, newest_nccl, f"{ONE_HOST} --graph --warmup 1 --iters 20").trace()
    for rank in range(4):
        tasks = trace.of("coll", rank=rank)
        assert [task.args.get("replay", False) for task in tasks] == [False] + [True] * 20
        assert {task.args["timing"] for task in tasks} == {"gpu"}
    assert summary_of(trace)["graphs"] == {"captured": 4, "replays": 80, "may_lack_replays": False}


def test_a_collective_with_no_data_still_appears(lab, newest_nccl):
    trace = lab.trace(newest_nccl, "--size 0 --iters 3")
    calls, tasks = trace.of("api", rank=0), trace.of("coll", rank=0)
    assert [task.args["call"] for task in tasks] == [call.id for call in calls] and len(tasks) == 3
    assert {(task.args["timing"], task.args["bytes"]) for task in tasks} == {("launch", 0)}
