"""`commbpf serve`: its metrics against what the job was told to do, and its manners as a server."""

import contextlib
import ctypes
import http.client
import os
import re
import signal
import socket
import subprocess
import time
import urllib.error
from pathlib import Path

import faults
import kernel
import pytest
from harness import COMMBPF, ROOT, Process, commbpf
from mpi_builds import DEBIAN_OPEN_MPI
from serving import Server, fetch, serve
from test_status import hung, mpi_scene

AGE = "oldest_unfinished_age_seconds"
CALLS = "observed_calls_total"


def test_it_counts_the_calls_of_jobs_that_come_and_go(lab, newest_nccl):
    server = serve(lab, "--all", "--budget", "none")
    assert server.metrics().sum("processes") == 0
    began = time.monotonic()
    launch = {"SLURM_JOB_ID": "7", "KUBERNETES_SERVICE_HOST": "127.0.0.1", "POD_NAME": "worker-0"}
    job = lab.job(newest_nccl, "--op allreduce,allgather --size 64K --iters 7", **launch)
    idle = server.metrics(lambda metrics: metrics.by("rank", AGE) == {"0": 0, "1": 0})
    assert idle.sum(CALLS) is None and idle.sum("lateness_seconds") is None

    job.run().finish()
    metrics = server.metrics(lambda metrics: metrics.sum("processes") == 0)
    metrics.check_with_promtool()
    for rank, pid in enumerate(job.rank_pids):
        who = {"rank": rank, "pid": pid, "lib": "nccl", "slurm_job": 7, "job_pod": "worker-0"}
        assert metrics.by("op", CALLS, **who) == {"allreduce": 7, "allgather": 7}
        assert metrics.sum("observed_bytes_total", **who) == 14 * 65536
        observed = metrics.sum("observed_seconds_total", **who)
        assert 0 < metrics.sum("probe_overhead_seconds_total", **who) < observed
        assert observed < time.monotonic() - began
    assert metrics.by("size", "call_duration_seconds_count") == {"4KiB-256KiB": 28}
    buckets = metrics.by("le", "call_duration_seconds_bucket")
    assert list(buckets.values()) == sorted(buckets.values())
    assert (buckets["1e-05"], buckets["100"], buckets["+Inf"]) == (0, 28, 28)
    assert re.fullmatch("0x[0-9a-f]{16}", *metrics.by("job_id", CALLS))
    assert (metrics.sum("lost_events_total"), metrics.sum(AGE)) == (0, None)

    documented = re.findall(r"^\| `commbpf_(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.M)
    assert sorted(documented) == sorted(re.findall(r"TYPE commbpf_(\w+)", metrics.text))
    server.popen.terminate()
    server.wait()


@pytest.mark.parametrize("ranks_per_host", [1, pytest.param(2, marks=pytest.mark.matrix)])
def test_a_job_that_hung_before_it_came(lab, newest_nccl, ranks_per_host):
    began = time.monotonic()
    job = hung(lab, newest_nccl, f"--ranks-per-host {ranks_per_host}")
    server = serve(lab, "--all", "--stuck-after", "500ms")
    metrics = server.metrics(lambda metrics: metrics.sum("findings"))

    metrics.check_with_promtool()
    assert metrics.by("kind", "findings") == {"hang": 1}
    assert metrics.by("pid", "suspect", kind="hang") == {str(job.rank_pids[1]): 1}
    assert 0.5 <= metrics.sum(AGE, rank=0) <= time.monotonic() - began
    # Ranks of one host could be amid a kernel with nothing to show for it.
    assert metrics.sum(AGE, rank=1) == {1: 0, 2: None}[ranks_per_host]
    assert metrics.sum(CALLS) is None


@pytest.mark.matrix
def test_a_hang_is_found_and_withdrawn_again_and_again(lab, nccl):
    job = lab.job(nccl, "--size 1K --iters 0 --pause-ms 20").release()
    server = serve(lab, "-p", job.pid, "--stuck-after", "1s")
    for culprit in job.rank_pids:
        job.run_on(50)
        os.kill(culprit, signal.SIGSTOP)
        metrics = server.metrics(lambda metrics: metrics.sum("findings", kind="hang"))
        assert metrics.by("pid", "suspect", kind="hang") == {str(culprit): 1}
        os.kill(culprit, signal.SIGCONT)
        server.metrics(lambda metrics: not metrics.sum("findings", kind="hang"))
    job.kill()
    server.wait()


@pytest.mark.matrix
def test_a_rank_that_has_lost_its_peer_does_not_look_idle(lab, nccl):
    case = faults.OnRig("exit", culprit=1, ranks=2, nccl=nccl)
    with faults.running(lab, case):
        server = serve(lab, "--all", "--stuck-after", "1s")
        server.metrics(lambda metrics: metrics.sum(AGE, rank=0) == 0)
        case.strike()
        server.metrics(lambda metrics: metrics.sum("processes") == 1)
        if nccl.version >= 22800:
            server.metrics(lambda metrics: metrics.sum("failed_communicators", rank=0) == 1)
        server.metrics(lambda metrics: metrics.sum(AGE) != 0)


@pytest.mark.matrix
def test_a_spinning_mpi_rank_is_read_with_no_pause(lab):
    job = mpi_scene(lab, DEBIAN_OPEN_MPI, "absent")

    def sleeps():
        return [kernel.status_of(pid, "voluntary_ctxt_switches") for pid in job.rank_pids[::2]]

    server = serve(lab, "-p", job.pid, "--stuck-after", "1s")
    server.metrics(lambda metrics: metrics.sum("findings"))
    before, age = sleeps(), server.metrics(lambda m: m.sum(AGE, rank=0)).sum(AGE, rank=0)
    metrics = server.metrics(lambda m: m.sum("findings") and (m.sum(AGE, rank=0) or 0) > age + 2)
    assert metrics.by("rank", "suspect", kind="hang") == {"1": 1}
    assert sleeps() == before


@pytest.mark.matrix
@pytest.mark.parametrize("library", ["mpi", "gloo"])
def test_a_hang_that_strikes_while_it_watches(lab, library):
    case = faults.InPython("hang", culprit=2, ranks=3, library=library)
    with faults.running(lab, case):
        server = serve(lab, "--all", "--stuck-after", "2s")
        server.metrics(lambda metrics: metrics.sum(CALLS, lib=library))
        case.strike()
        metrics = server.metrics(lambda metrics: metrics.sum("findings", kind="hang"))
        assert metrics.by("rank", "suspect", kind="hang") == {"2": 1}
    server.metrics(lambda metrics: not metrics.sum("findings"))


@pytest.mark.matrix
@pytest.mark.parametrize("scene", ["loop", "uneven", "poll"])
def test_a_live_mpi_loop_never_looks_hung(lab, mpi, scene):
    server = serve(lab, "-p", mpi_scene(lab, mpi, scene).pid, "--stuck-after", "1s")
    readings = set()

    def has_read_enough(metrics):
        assert metrics.by("kind", "findings").keys() <= {"straggler"}
        readings.add(round(metrics.sum("last_reading_timestamp_seconds") or 0))
        return len(readings) > 5

    server.metrics(has_read_enough)


def listening_addresses(process):
    files = [Path(f"/proc/{process.pid}/net/{name}").read_text() for name in ("tcp", "tcp6")]
    rows = [line.split() for text in files for line in text.splitlines()]
    own = {
        os.path.realpath(path).split("/")[-1] for path in Path(f"/proc/{process.pid}/fd").iterdir()
    }
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_it_offers_only_metrics_and_health_and_only_on_loopback(lab):
    server = lab.start(Server, [COMMBPF, "serve", "--all"]).wait_for("^commbpf: serving")
    assert listening_addresses(server) == [f"0100007F:{9465:04X}"]

    def ask(method, path):
        with contextlib.closing(http.client.HTTPConnection(server.address)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.getheader("Content-Type"), response.read()

    assert ask("GET", "/health") == (200, "text/plain", b"ok\n")
    assert ask("HEAD", "/metrics") == (200, "text/plain; version=0.0.4; charset=utf-8", b"")
    assert [ask("GET", path)[0] for path in ("/", "/metrics/x", "/index.html")] == [404] * 3
    assert ask("POST", "/metrics")[0] == 405

    second = commbpf("serve", "--all")
    assert second.returncode == 1
    assert "cannot listen on 127.0.0.1:9465: Address already in use" in second.stderr


def test_ipv6(lab):
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this kernel has no IPv6")
    server = serve(lab, "--all", "--listen", "[::1]:0")
    assert server.address.startswith("[::1]:") and server.metrics().sum("build_info") == 1


@pytest.mark.parametrize(
    "address", ["9465", ":9465", "localhost:9465", "127.0.0.1", "127.0.0.1:65536", "[::1]:1x"]
)
def test_a_bad_address(address):
    result = commbpf("serve", "--all", "--listen", address)
    assert result.returncode == 2 and "--listen takes a numeric address" in result.stderr


def test_slow_clients_delay_nothing(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --iters 50")
    server = serve(lab, "-p", job.pid, "--budget", "none")
    host, port = server.address.split(":")

    def connect(request):
        client = lab.cleanup.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        client.connect((host, int(port)))
        client.sendall(request)
        return client

    unfinished = [connect(b"GET /metrics HTTP/1.1\r\nHost: a\r\nX: ") for _ in range(50)]
    # These never read their answer.
    for _ in range(50):
        connect(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")

    def has_every_call(metrics):
        for client in unfinished:
            client.sendall(b"x")
        return metrics.sum(CALLS) == 100

    job.run()
    assert server.metrics(has_every_call).sum("lost_events_total") == 0
    unfinished[0].sendall(b"\r\n\r\n")
    assert unfinished[0].recv(12) == b"HTTP/1.1 200"
    server.popen.terminate()
    server.wait()


@pytest.mark.soak
def test_a_page_that_is_no_longer_renewed_is_not_served(lab):
    seize, interrupt, detach = 0x4206, 0x4207, 17
    server, ptrace = serve(lab, "--all"), ctypes.CDLL(None).ptrace
    # This holds its main thread alone.
    assert ptrace(seize, server.pid, None, None) == ptrace(interrupt, server.pid, None, None) == 0
    os.waitpid(server.pid, 0)
    assert fetch(f"http://{server.address}/health") == "ok\n"
    time.sleep(31)
    for path in ("health", "metrics"):
        with pytest.raises(urllib.error.HTTPError, match="503"):
            fetch(f"http://{server.address}/{path}")
    assert ptrace(detach, server.pid, None, None) == 0


@pytest.mark.soak
def test_200_short_jobs_leave_memory_and_descriptors_flat(lab, newest_nccl):
    """What it keeps of ended processes and of the last minute fills up in the first half."""
    server = serve(lab, "--all")

    def run_jobs(numbers):
        for number in numbers:
            job = lab.job(newest_nccl, "--size 1K --iters 20", MASTER_PORT=str(number))
            server.metrics(lambda metrics: metrics.sum("processes") == 2)
            job.run().finish()
            metrics = server.metrics(lambda metrics: metrics.sum("processes") == 0)
            assert all(metrics.sum(CALLS, pid=pid) for pid in job.rank_pids)
        # Some are open only for a moment.
        counts = [time.sleep(0.1) or len(os.listdir(f"/proc/{server.pid}/fd")) for _ in range(20)]
        return kernel.heap_bytes(server), min(counts), len(metrics.samples)

    marks = [run_jobs(range(first, first + 50)) for first in range(1, 201, 50)]
    for jobs, (heap, descriptors, series) in zip(range(50, 201, 50), marks, strict=True):
        print(f"after {jobs} jobs: {heap >> 10} KiB, {descriptors} descriptors, {series} series")
    assert marks[-1][0] - marks[1][0] < 256 << 10
    assert marks[-1][1] == marks[0][1] and marks[-1][2] <= marks[0][2]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.soak
def test_an_idle_job_costs_under_half_a_percent_of_a_core(lab, newest_nccl):
    lab.job(newest_nccl, "--ranks 8 --size 1K --warmup 1")
    watchers = {
        "serve": serve(lab, "--all"),
        "top": lab.start(Process, [COMMBPF, "top", "--all"]),
    }
    time.sleep(30)
    before = {name: cpu_seconds(process) for name, process in watchers.items()}
    time.sleep(120)
    shares = {name: (cpu_seconds(watchers[name]) - before[name]) / 120 for name in watchers}
    print("on 8 idle ranks:", *(f"{name} {share:.2%}" for name, share in shares.items()))
    assert max(shares.values()) < 0.005


def test_systemd_accepts_the_unit(save):
    text = (ROOT / "packaging/systemd/commbpf.service").read_text()
    unit = save(text.replace("=/usr/bin/commbpf", f"={COMMBPF}"), "commbpf.service")
    command = ["systemd-analyze", "verify", "--man=no", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
