"""What a job pays for being ready to give GPU time, with nothing attached."""

import argparse
import re
import statistics
from pathlib import Path

from .jobs import nccl_library
from .runs import COMMBPF, ROOT, Usage, run


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    library = nccl_library(options.nccl)
    run([COMMBPF, "plugin", "-o", plugin := scratch / "plugin.so"])
    job: list[str | Path] = [ROOT / "tests/rig/isolated", ROOT / "build/rig/nccl-job"]
    job += ["--lib", library, "--size", "1K", "--warmup", "5"]
    shapes = {
        "start-up and one call": "--ranks-per-host 2 --iters 1",
        "one host": "--ranks-per-host 2 --iters 10000",
        "two hosts": "--iters 10000",
        "one host, replayed": "--ranks-per-host 2 --iters 10000 --graph",
        "behind 10 ms of work": "--ranks-per-host 2 --iters 300 --compute-ms 10",
    }
    print(f"plugin: two ranks' 1 KiB all-reduces on NCCL {options.nccl}, with it and without")
    for name, shape in shapes.items():
        pairs = [
            [
                run(["env", f"NCCL_PROFILER_PLUGIN={setting}", *job, *shape.split()])
                for setting in (plugin, "none")
            ]
            for _ in range(3 * options.repeats)
        ]
        times = [[iteration_us(usage) for usage in pair] for pair in pairs]
        ratios = sorted(ours / plain for ours, plain in times)
        wall_s = statistics.median(ours.wall_s - plain.wall_s for ours, plain in pairs)
        cpu_s = statistics.median(ours.cpu_s - plain.cpu_s for ours, plain in pairs)
        print(
            f"  {name:<22} {statistics.median(ratios):.2f} x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            f" of {statistics.median(plain for _, plain in times):.0f} us;"
            f" the job {wall_s:+.1f} s, CPU {cpu_s:+.1f} s"
        )
    return True


def iteration_us(usage: Usage) -> float:
    times = re.findall(r"^rank 0 iteration \d+ (\S+) ms", usage.output, re.M)
    return 1000 * statistics.median(map(float, times))
