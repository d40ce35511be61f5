"""What commbpf needs of the kernel and of its privileges, and what doctor says of them."""

import dataclasses
import os
import re
import shutil
import signal
import statistics
import subprocess
import time

import kernel
import pytest
from account import Account, compare, launched_since, traced_groups
from harness import COMMBPF, NOBODY, Process, Trace, Tracer, commbpf, strict_json

FALLBACKS = ["no-uprobe-multi", "broken-pid-filter"]
CAPABILITIES = ["bpf", "perfmon", "sys_ptrace", "dac_read_search"]


def doctor(*arguments, pretend="", **options):
    result = commbpf("doctor", "--json", *arguments, env={"COMMBPF_PRETEND": pretend}, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return with_problems(result.stdout)


def with_problems(text):
    checkup = strict_json(text)
    problems = [check for check in checkup["checks"] if check["status"] != "ok"]
    assert all(check["remedy"] for check in problems)
    return checkup | {"problems": {check["name"]: check["status"] for check in problems}}


def test_a_job_that_can_be_traced(lab, nccl):
    job = lab.job(nccl, "--iters 1")
    checkup = doctor("-p", job.pid)
    assert (checkup["ready"], checkup["kernel"]) == (True, os.uname().release)
    [library] = checkup["libraries"]
    expected = {"name": "nccl", "version": nccl.release, "pids": job.rank_pids, "detail": "step"}
    assert expected.items() <= library.items() and "remedy" not in library
    text = commbpf("doctor", "-p", job.pid).stdout
    assert f"nccl {nccl.release}" in text and text.endswith("Ready to trace.\n")


def test_a_process_with_no_library(lab):
    checkup = doctor("-p", lab.start(Process, ["cat"]).pid)
    assert not checkup["ready"] and checkup["problems"]["library"] == "missing"
    assert commbpf("doctor", "-p", 2**22 + 1).returncode == 1


def load_empty_libraries(caller, directory, names):
    empty = directory / "empty.so"
    subprocess.run(["cc", "-shared", "-o", empty, "-xc", "-"], input=b"int f() {}", check=True)
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        caller.do(f"ctypes.CDLL({str(shutil.copy(empty, directory / name))!r})")


def bypasses(checkup):
    checks = [check for check in checkup["checks"] if check["area"] == "bypass"]
    assert {check["status"] for check in checks} <= {"limited"}
    return [(check["name"], check["remedy"]) for check in checks]


# As their projects' build files name them.
@pytest.mark.parametrize(
    "files",
    [
        {
            "vllm": "vllm/_C.abi3.so",
            "sglang": "sgl_kernel/sm90/common_ops.abi3.so",
            "tensorrt_llm": "tensorrt_llm/libs/libtensorrt_llm.so",
            "flashinfer": "flashinfer_jit_cache/jit_cache/trtllm_comm/trtllm_comm.so",
            "deepep": "deep_ep_cpp.cpython-312-x86_64-linux-gnu.so",
            "pplx": "pplx_kernels/libpplx_kernels.so",
            "nvshmem": "nvidia/nvshmem/lib/nvshmem_bootstrap_uid.so.3",
            "nixl": "lib64/libnixl.so",
            "mooncake": "mooncake/engine.so",
        },
        {
            "vllm": "vllm/_C_stable_libtorch.abi3.so",
            "sglang": "sgl_kernel/common_ops.abi3.so",
            "flashinfer": "cached_ops/mnnvl_moe_alltoall_sm100a/mnnvl_moe_alltoall_sm100a.so",
            "deepep": "deep_ep/_C.cpython-312-x86_64-linux-gnu.so",
            "nvshmem": "nvshmem_transport_ibgda.so.7.0.0",
        },
    ],
)
def test_code_that_bypasses_the_libraries_is_named(lab, newest_nccl, files):
    caller = lab.caller(newest_nccl.path)
    load_empty_libraries(caller, lab.directory, files.values())
    checkup = doctor("-p", caller.pid)
    assert checkup["ready"] and sorted(name for name, _ in bypasses(checkup)) == sorted(files)
    for name, remedy in bypasses(checkup):
        assert remedy.endswith(f"({lab.directory / files[name]} is loaded in process {caller.pid})")


def test_files_that_move_no_data_are_no_bypass(lab):
    caller = lab.caller()
    names = [
        "torch/_C.cpython-312-x86_64-linux-gnu.so",
        "nvidia/nvshmem/lib/libnvshmem_host.so.3",
        "vllm/_moe_C.abi3.so",
        "vllm/.venv/torch/_C.abi3.so",
        "notvllm/_C.abi3.so",
        "sgl_kernel/flash_ops.abi3.so",
        "flashinfer_jit_cache/jit_cache/sampling/sampling.so",
    ]
    load_empty_libraries(caller, lab.directory, names)
    assert bypasses(doctor("-p", caller.pid)) == []


def test_a_bypass_is_named_once_even_if_deleted(lab):
    callers = [lab.caller() for _ in range(3)]
    for caller in callers[:2]:
        directory = lab.directory / f"\x1b[2J{caller.pid}"
        directory.mkdir()
        load_empty_libraries(caller, directory, ["vllm/_C.so", "vllm/_C_stable_libtorch.so"])
        shutil.rmtree(directory)
    pids = ",".join(str(caller.pid) for caller in callers)
    [(name, remedy)] = bypasses(doctor("-p", pids))
    assert name == "vllm" and "--disable-custom-all-reduce" in remedy
    assert remedy.endswith(" and 1 more)") and "\x1b" not in remedy
    assert remedy in commbpf("doctor", "-p", pids).stdout


def test_a_kernel_with_no_btf(lab, newest_nccl):
    checkup = doctor(pretend="no-btf")
    assert not checkup["ready"] and checkup["problems"]["btf"] == "missing"
    tracer = lab.capture("-p", lab.caller(newest_nccl.path).pid, pretend="no-btf")
    assert "CONFIG_DEBUG_INFO_BTF" in tracer.wait(1).output


def link_types(tracer):
    return sorted(set(re.findall(r"^link_type:\s*(\w+)", kernel.descriptors_of(tracer), re.M)))


@pytest.mark.parametrize("pretend", FALLBACKS)
def test_classic_uprobes_see_the_same(lab, newest_nccl, pretend):
    checkup = doctor(pretend=pretend)
    assert (checkup["ready"], checkup["uprobes"]) == (True, "classic")
    assert checkup["problems"] == {"uprobe_multi": "limited"}

    arguments = f"--op allreduce,allgather,alltoall --check --warmup 1 --oracle {lab.directory}"
    job, other = lab.job(newest_nccl, arguments), lab.job(newest_nccl, "--size 1K")
    tracer = lab.attach(job, "--detail", "step", pretend=pretend)
    assert link_types(tracer) == ["perf"]
    other.run()
    job.run().finish()
    trace, account = tracer.trace(), Account(lab.directory, job)
    for rank in (0, 1):
        theirs = launched_since(account.groups(rank, "step"), trace.origin_ns)
        assert len(theirs) == 5 * 3
        for pair in zip(traced_groups(trace, rank), theirs, strict=True):
            compare(*pair)


@pytest.fixture
def granted(public_directory):
    """Gives the command that runs commbpf as nobody, with just these capabilities."""
    os.chown(public_directory, NOBODY, NOBODY)
    program = shutil.copy(COMMBPF, public_directory)

    def command(capabilities):
        names = ",".join(["-all", *(f"+{name}" for name in capabilities)])
        identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return ["setpriv", *identity, f"--inh-caps={names}", f"--ambient-caps={names}", program]

    return command


def run(command, *arguments, **options):
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, **options
    )


@pytest.mark.parametrize(
    ("capabilities", "pretend"),
    [(CAPABILITIES, ""), (["sys_admin", "sys_ptrace", "dac_read_search"], "no-uprobe-multi")],
    ids=["multi", "classic"],
)
def test_the_fewest_capabilities(
    lab, newest_nccl, granted, public_directory, capabilities, pretend
):
    # A library that anyone may read would take one fewer.
    private = shutil.copyfile(newest_nccl.path, lab.directory / "libnccl.so.2")
    lab.cleanup.callback(private.unlink)
    private.chmod(0o600)
    nccl = dataclasses.replace(newest_nccl, path=private)
    job, path = lab.job(nccl, "--size 1K --iters 3"), public_directory / "trace.json"
    environment = {**os.environ, "COMMBPF_PRETEND": pretend}
    for missing in capabilities:
        fewer = granted(set(capabilities) - {missing})
        result = run(fewer, "-p", job.pid, "-d", "1ms", "-o", path, env=environment)
        assert result.returncode == 1 and "no permission" in result.stderr, missing
        checkup = with_problems(
            run(fewer, "doctor", "--json", "-p", job.pid, env=environment).stdout
        )
        assert not checkup["ready"]
        assert f"CAP_{missing.upper()}" in checkup["problems"] or missing == "sys_admin"

    command = [*granted(capabilities), "-p", job.pid, "-o", path]
    tracer = lab.start(Tracer, command, env=environment).wait_for("^commbpf: tracing")
    job.run().finish()
    tracer.wait()
    assert [len(coll.children) for coll in Trace(path).of("coll")] == [2] * 6


def test_a_deleted_library_takes_one_more(lab, newest_nccl, granted, public_directory):
    library = shutil.copyfile(newest_nccl.path, public_directory / "libnccl.so.2")
    caller = lab.caller(library)
    library.unlink()
    arguments = ["-p", caller.pid, "-d", "1ms", "-o", public_directory / "trace.json"]
    assert "no permission" in run(granted(CAPABILITIES), *arguments).stderr
    assert run(granted([*CAPABILITIES, "checkpoint_restore"]), *arguments).returncode == 0


def test_with_no_privilege_what_was_not_tried_is_unknown(granted):
    checkup = with_problems(run(granted([]), "doctor", "--json").stdout)
    assert not checkup["ready"] and "uprobes" not in checkup
    assert checkup["problems"].items() >= {"uprobe_multi": "unknown", "CAP_BPF": "missing"}.items()


@pytest.mark.soak
@pytest.mark.parametrize("detail", ["proxy", "step"])
def test_classic_uprobes_stop_in_under_two_seconds(lab, newest_nccl, detail):
    ranks = ",".join(str(lab.caller(newest_nccl.path).pid) for _ in range(8))
    times = []
    for _ in range(5):
        tracer = lab.attach(ranks, "--detail", detail, pretend="no-uprobe-multi")
        start = time.monotonic()
        tracer.popen.send_signal(signal.SIGINT)
        tracer.popen.wait()
        times.append(time.monotonic() - start)
    print(f"8 ranks, {detail}: median {statistics.median(times):.2f} s, most {max(times):.2f} s")
    assert max(times) < 2
