"""Jobs in namespaces of their own, and libraries that are not where or what their name says."""

import os
import re
import shutil
import signal

import kernel
import pytest
from harness import JOB, Job, commbpf, strict_json


@pytest.fixture
def container(lab, newest_nccl):
    """A job with its own mounts and pids, whose libnccl is on an overlay that only it can see."""
    stage = lab.directory / "stage"
    stage.mkdir()
    script = f"""
        set -e; mount -t tmpfs none {stage}; cd {stage}; mkdir upper work merged
        lower={newest_nccl.path.parent}
        mount -t overlay -o lowerdir=$lower,upperdir=upper,workdir=work none merged
        exec {JOB} --lib {stage}/merged/libnccl.so.2 --gate --size 1K --iters 5 --check"""
    command = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script]
    job = lab.start(Job, command).wait_for("^ready$")
    assert not list(stage.iterdir())
    return job


@pytest.mark.parametrize("pretend", ["", "no-uprobe-multi"])
@pytest.mark.parametrize("where", ["outside", "inside"])
def test_a_job_in_a_container(lab, container, where, pretend):
    [launcher] = kernel.children_of(container.pid)
    outer_pids = kernel.children_of(launcher)
    threads = [
        kernel.status_of(t, "NSpid") for p in outer_pids for t in os.listdir(f"/proc/{p}/task")
    ]
    if where == "outside":
        tracer = lab.attach(container, pretend=pretend)
    else:
        tracer = lab.attach(
            1, prefix=["nsenter", "--pid", "--mount", "-t", launcher], pretend=pretend
        )
    container.run()
    # Inside, it would be killed along with the container.
    os.kill(tracer.pid if where == "outside" else kernel.children_of(tracer.pid)[0], signal.SIGINT)
    trace = tracer.trace()
    container.finish()

    pids = outer_pids if where == "outside" else container.rank_pids
    assert [process["pid"] for process in trace.processes.values()] == pids
    assert [len(coll.children) for coll in trace.of("coll")] == [2] * 10
    # Threads go by the ids that they have where commbpf runs.
    shown = {re.search(r"/(\d+)\]", trace.lanes[span.tid])[1] for span in trace.of("api", "proxy")}
    assert len(shown) == 4
    assert shown <= {ids.split()[0 if where == "outside" else 1] for ids in threads}


def test_a_proc_of_another_namespace_is_refused(lab):
    tracer = lab.capture("-p", 1, prefix=["unshare", "--pid", "--fork"])
    assert "/proc does not show this PID namespace" in tracer.wait(1).output


@pytest.fixture
def own_copy(lab, newest_nccl):
    def copy(name):
        return shutil.copyfile(newest_nccl.path, os.fsencode(lab.directory) + b"/" + name)

    yield copy
    for path in lab.directory.iterdir():
        if path.stat().st_size > 1 << 24:
            path.unlink()


@pytest.mark.parametrize("pretend", ["", "no-uprobe-multi"])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_library_that_is_no_longer_on_disk(lab, newest_nccl, own_copy, fate, pretend):
    path = own_copy(b"libnccl.so.2")
    caller = lab.caller(path)
    os.unlink(path)
    if fate == "replaced":
        shutil.copyfile("/bin/true", path)
    tracer = lab.attach(caller, pretend=pretend)
    caller.do("call(6)")
    trace = tracer.stop()

    [library] = trace.processes[1]["libraries"]
    assert (library["version"], library["path"]) == (
        newest_nccl.release,
        f"{path.decode()} (deleted)",
    )
    assert [call.args["count"] for call in trace.of("api")] == [6]


def test_names_stay_text(lab, own_copy):
    hostile = b'"\\\x1b[2J\xff\xc3\xa9<b>\xc2\x9b'
    shown = '"\\?[2J?\u00e9<b>??'
    caller = lab.caller(own_copy(hostile + b"\n.bin"))
    caller.do(f"name_thread({b') Z 1 ' + hostile[:9]!r})")
    tracer = lab.attach(caller, name=os.fsdecode(hostile + b".json"))
    caller.do("call(1)")
    trace = tracer.stop()

    assert trace.processes[1]["libraries"][0]["path"].endswith(f"/{shown}\\012.bin")
    assert list(trace.lanes.values()) == [f"calls [) Z 1 {shown[:8]}/{caller.pid}]"]
    doctor = [commbpf("doctor", "-p", caller.pid, *form).stdout for form in ([], ["--json"])]
    assert shown in strict_json(doctor[1])["libraries"][0]["path"]
    for text in (tracer.output, doctor[0]):
        assert shown in text and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]", text)


def test_a_library_that_is_touched_is_not_probed_twice(lab, own_copy):
    path = own_copy(b"libnccl.so.2")
    caller = lab.caller(path)
    tracer = lab.attach(caller)
    os.utime(path, (1, 1))
    caller.do("import time, zlib, _decimal; time.sleep(0.5); call(1)")
    assert len(tracer.stop().of("api")) == 1


def test_a_library_is_let_go_with_its_process(lab, own_copy):
    """Holding it open would keep a container's mounts busy."""
    path = own_copy(b"libnccl.so.2")
    caller, other = lab.caller(path), lab.caller()
    tracer = lab.attach(f"{caller.pid},{other.pid}")
    caller.do("call(1)").kill()
    tracer.wait_until(lambda: path.decode() not in kernel.files_held_by(tracer.pid))
    assert len(tracer.stop().of("api")) == 1
