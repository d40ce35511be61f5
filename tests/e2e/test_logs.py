"""--logs, against what each library prints itself."""

import collections
import os
import re
import subprocess

import kernel
import pytest
from harness import JOB, ROOT, Trace, commbpf

GATE_WARNING = "tests the level before it logs"
# The level, the place and the text. Only a warning shows its place.
PRINTED = re.compile(
    r"(?:\[[-\d :]+\] )?[\w.-]+:\d+:\d+ (?:\[-?\d+\] )?(?:(\S+:\d+) (?:\(.*?\) )?)?"
    r"NCCL (WARN|ATTN|INFO|CALL) (.*)"
)


def logs_of(trace):
    return [
        event["args"] | {"text": event["name"], "pid": trace.processes[event["pid"]]["pid"]}
        for event in trace.instants
        if event.get("cat") == "log"
    ]


def warnings_of(trace):
    return [e["args"]["message"] for e in trace.instants if e["name"] == "commbpf.warning"]


def recovered(trace):
    def place(log):
        return log["source"] if log["level"] in ("WARN", "ATTN") else None

    logs = [log for log in logs_of(trace) if not log.get("from_memory")]
    return collections.Counter((log["pid"], log["level"], place(log), log["text"]) for log in logs)


def printed(directory):
    lines = collections.Counter()
    for path in directory.glob("debug.*"):
        level = place = None
        for line in filter(None, path.read_text().replace("\t", " ").split("\n")):
            # A line with no prefix goes on from the one before it.
            match = PRINTED.fullmatch(line)
            place, level, text = match.groups() if match else (place, level, line)
            if text:
                level = {"CALL": "TRACE"}.get(level, level)
                lines[int(path.suffix[1:]), level, place, text] += 1
    return lines


def debug_environment(lab, logs):
    level, _, subsystems = logs.partition(":")
    settings = {"NCCL_DEBUG": level, "NCCL_DEBUG_FILE": f"{lab.directory}/debug.%p"}
    return os.environ | settings | ({"NCCL_DEBUG_SUBSYS": subsystems} if subsystems else {})


def job_of(nccl):
    return [JOB, "--lib", nccl.path, "--size", "1K", "--iters", "2", "--op", "allreduce,sendrecv"]


def without_numbers(lines):
    """Two runs differ in their addresses, ports, times and ids."""
    return collections.Counter(
        (level, place, re.sub(r"(0x)?[0-9a-f]*\d[0-9a-f]*", "N", text))
        for _, level, place, text in lines.elements()
    )


def check_same_run(lab, nccl, logs):
    tracer = lab.capture("--logs", logs, "--", *job_of(nccl), env=debug_environment(lab, logs))
    trace = tracer.trace()
    assert trace.end["lost"] == 0 and len(trace.of("coll")) == 4
    assert recovered(trace) == printed(lab.directory)
    assert len(logs_of(trace)) > 10
    return tracer, trace


@pytest.mark.every_build
def test_the_lines_are_those_that_nccl_prints(lab, nccl):
    tracer, trace = check_same_run(lab, nccl, "TRACE:ALL")
    assert {"COLL", "GRAPH", "CALL", "ALL"} <= {log["subsystem"] for log in logs_of(trace)}
    ranks = {process["pid"]: process["world_rank"] for process in trace.processes.values()}
    shown = re.findall(r"^\[rank (\d)\] (?:\S+ )?NCCL (\w+) (.*)", tracer.output, re.M)
    assert shown == [(str(ranks[log["pid"]]), log["level"], log["text"]) for log in logs_of(trace)]


@pytest.mark.matrix
@pytest.mark.parametrize("logs", ["info", "Abort:^init,Graph", "info:coll,NET,tuning"])
def test_subsystems_are_chosen_as_nccl_chooses_them(lab, nccl, logs):
    check_same_run(lab, nccl, logs)


@pytest.mark.every_build(matrix=True)
def test_a_silent_job_gives_its_lines_or_a_warning_says_why_not(lab, nccl):
    subprocess.run(job_of(nccl), env=debug_environment(lab, "INFO"), check=True)
    expected = without_numbers(printed(lab.directory))
    silent = os.environ | {"NCCL_DEBUG": ""}
    tracer = lab.capture("--logs", "info", "--", *job_of(nccl), env=silent)
    trace = tracer.trace()
    found = without_numbers(recovered(trace))
    assert not list(found - expected)
    # NCCL looks at its own level to decide whether to give its version.
    missing = [line for line in expected - found if not line[2].startswith("NCCL version")]
    assert {level for level, _, _ in missing} <= {"INFO"}
    assert bool(missing) == (GATE_WARNING in tracer.output)
    assert bool(missing) == any(GATE_WARNING in warning for warning in warnings_of(trace))


@pytest.mark.every_build
@pytest.mark.parametrize("pretend", ["", pytest.param("no-uprobe-multi", marks=pytest.mark.matrix)])
def test_a_running_silent_job_gives_its_warnings(lab, nccl, pretend):
    mistakes = "nccl.ncclCommCount(None, None); nccl.ncclGroupEnd()"
    lab.caller(nccl.path, env=debug_environment(lab, "WARN")).do(mistakes)
    silent = lab.caller(nccl.path)
    tracer = lab.attach(silent, "--logs", "warn", pretend=pretend)
    silent.do(mistakes)
    trace = tracer.stop()
    expected = [line[1:] for line in printed(lab.directory) if line[1] == "WARN"]
    assert len(expected) == 2 and [line[1:] for line in recovered(trace)] == expected
    assert all(
        f"[pid {silent.pid}] {at} NCCL WARN {text}\n" in tracer.output for _, at, text in expected
    )
    assert "NCCL" not in silent.output and not warnings_of(trace)


def test_without_the_flag_nothing_of_it_is_loaded(lab, newest_nccl, logger):
    def programs(*options):
        tracer = lab.attach(caller, *options)
        ids = set(re.findall(r"^prog_id:\s+(\d+)", kernel.descriptors_of(tracer), re.M))
        caller.do("nccl.ncclGroupEnd(); other.log_ordinary()")
        logs = [log for log in logs_of(tracer.stop()) if not log.get("from_memory")]
        return len(ids), {log["lib"] for log in logs}

    caller = lab.caller(newest_nccl.path).do(f"other = ctypes.CDLL({str(logger)!r})")
    count, libs = programs()
    assert not libs and programs("--logs", "warn") == (count + 2, {"nccl", "mscclpp"})


def test_a_stripped_nccl_is_traced_without_its_lines(lab):
    library = lab.directory / "libnccl.so"
    source = """int ncclGetVersion(int *version) { *version = 22707; return 0; }
                int ncclAllReduce(void) { return 0; }"""
    command = ["cc", "-O2", "-shared", "-fPIC", "-s", "-o", library, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    trace = lab.attach(lab.caller(library), "--logs", "warn").stop()
    assert any("its logger has no symbol" in warning for warning in warnings_of(trace))


@pytest.mark.parametrize(
    ("logs", "cause"),
    [
        ("loud", "not 'loud'"),
        ("", "not ''"),
        ("info:", "'' is not a subsystem"),
        ("info:net,^init", "'^init' is not a subsystem"),
        ("info:init,nett", "'nett' is not a subsystem"),
    ],
)
def test_a_wrong_name_is_a_usage_error(logs, cause):
    result = commbpf("--logs", logs, "--", "true")
    assert result.returncode == 2 and cause in result.stderr


def compile_logger(directory, command):
    path, source = directory / "libmscclpp.so", ROOT / "tests/workloads/mscclpp_logger.cpp"
    subprocess.run([*command.split(), "-shared", "-fPIC", "-s", "-o", path, source], check=True)
    return path


@pytest.fixture(scope="module")
def logger(tmp_path_factory):
    return compile_logger(tmp_path_factory.mktemp("logger"), "g++ -O2")


def trace_logger(lab, library, statement, logs="info", **environment):
    caller = lab.caller(library, env=os.environ | environment)
    tracer = lab.attach(caller, "--logs", logs)
    caller.do(statement)
    return caller, tracer, logs_of(tracer.stop())


COMPILERS = [
    "g++ -O0",
    "g++ -Os",
    "g++ -O3 -mavx2 -fstack-protector-all -fcf-protection -fstack-clash-protection",
    "g++ -O2 -fno-omit-frame-pointer",
    "clang++ -O0",
    "clang++ -O2",
]


@pytest.mark.parametrize(
    "compiler", ["g++ -O2", *(pytest.param(each, marks=pytest.mark.matrix) for each in COMPILERS)]
)
def test_mscclpp_alone_gives_what_the_c_library_prints(lab, compiler):
    library = compile_logger(lab.directory, compiler)
    statement = "nccl.log_ordinary(); nccl.log_from_absent_pages()"
    caller, tracer, logs = trace_logger(lab, library, statement, "info:all", LOGGER_PRINTS="1")
    expected = re.findall(r"^LOG \d \w+ (\S+) (.*)", caller.output, re.M)
    assert len(expected) == 8 and [(log["source"], log["text"]) for log in logs] == expected
    assert [(log["lib"], log["level"], log["subsystem"]) for log in logs[:3]] == [
        ("mscclpp", "WARN", "ALL"),
        ("mscclpp", "INFO", "NET"),
        ("mscclpp", "INFO", "NET,EXECUTOR"),
    ]
    assert f"[pid {caller.pid}] file.cc:7 MSCCLPP WARN warned of this\n" in tracer.output
    assert commbpf("report", tracer.path).returncode == 0


@pytest.mark.parametrize(
    ("logs", "expected"),
    [
        ("attn", ["ALL"]),
        ("INFO", ["ALL", "INIT", "INIT", "INIT", "INIT"]),
        ("trace:Executor,proxy", ["ALL", "NET,EXECUTOR"]),
        ("info:^init,net", ["ALL", "NET,EXECUTOR"]),
    ],
)
def test_mscclpp_has_subsystems_of_its_own(lab, logger, logs, expected):
    _, _, found = trace_logger(lab, logger, "nccl.log_ordinary()", logs)
    assert [log["subsystem"] for log in found] == expected


def test_what_cannot_be_recovered_is_marked(lab, logger):
    _, tracer, logs = trace_logger(lab, logger, "nccl.log_hostile()")
    assert [log["text"] for log in logs] == [
        "ab 1",
        "<?%2000000000d> <?%*d> <?%.2000000000f> 4",
        "<?%2$>s <?%1$>d",
        "<?%s> (null) 3",
        "<?%m> 1 <?%L>f <?%d>",
        "x" * 1023 + "<?cut> xxx end",
        "?[2J?? one",
        "two",
        "<?format>",
    ]
    assert "\033" not in tracer.output


@pytest.mark.parametrize("blocking", [True, False])
def test_a_stalled_stderr_costs_the_trace_nothing(lab, logger, blocking):
    caller = lab.caller(logger)
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    tracer = lab.capture("-p", caller.pid, "--logs", "info", stderr=writing)
    os.close(writing)
    with open(reading) as stderr:
        assert stderr.readline().startswith("commbpf: tracing")
        caller.do("nccl.log_many(3000)")
        caller.kill()
        tracer.wait_until(lambda: '"commbpf.end"' in tracer.path.read_text())
        shown = stderr.read()
    trace = Trace(tracer.wait().path)
    assert [int(log["text"].split()[0]) for log in logs_of(trace)] == list(range(3000))
    skipped = int(re.search(r"so (\d+) log lines went only to the trace", shown)[1])
    assert shown.count("MSCCLPP INFO") == 3000 - skipped
