"""What the tests of installed copies share."""

import collections
import os
import subprocess

from harness import ROOT

BUILD_PATIENCE_S = 1800
ITERATIONS, SIZE = 5, 65536


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
    result = subprocess.run(list(map(str, command)), timeout=BUILD_PATIENCE_S, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def make(*arguments, directory=ROOT, **environment):
    """Takes nothing from the make that runs the tests."""
    environment |= {name: os.environ[name] for name in ("PATH", "HOME")}
    return run("make", "-j2", "-C", directory, *arguments, env=environment)


def with_mounts(script, *arguments):
    """A prefix for a command that alone sees the mounts of `script`, whose $0 is the argument."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', *(arguments or ["sh"])]


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def check_main_job(lab, nccl, binary, prefix=None, **options):
    """Unless there is another prefix, the binary runs with the checkout hidden."""
    prefix = prefix or with_mounts('mount -t tmpfs tmpfs "$0"', ROOT)
    job = lab.job(nccl, f"--op allreduce --size {SIZE} --iters {ITERATIONS} --check")
    tracer = lab.attach(job, binary=binary, prefix=prefix, cwd="/", **options)
    job.run().finish()
    trace = tracer.trace()

    seen = [(s.name, s.args["rank"], s.args["bytes"], s.args["timing"]) for s in trace.of("coll")]
    expected = {("ncclAllReduce", rank, SIZE, "network"): ITERATIONS for rank in (0, 1)}
    assert collections.Counter(seen) == expected and trace.end["lost"] == 0
    assert tracer.search(rf"^nccl +allreduce +0-1 +64 KiB .* {2 * ITERATIONS} ")
