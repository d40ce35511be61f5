"""One rank of a small DistributedDataParallel job. jobs.py describes its files."""

import argparse
import itertools
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

WIDTH, LAYERS, WARMUP = 512, 4, 3


def note_and_reduce(
    sizes: list[int], bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    sizes.append(bucket.buffer().numel() * bucket.buffer().element_size())
    return allreduce_hook(dist.group.WORLD, bucket)


def train(directory: Path, rank: int, device: torch.device, steps: int) -> None:
    torch.manual_seed(rank)
    layers = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
    # Small buckets, so that a step has several all-reduces.
    model = torch.nn.parallel.DistributedDataParallel(layers.to(device), bucket_cap_mb=2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    sizes: list[int] = []
    model.register_comm_hook(sizes, note_and_reduce)

    def step() -> dict[str, object]:
        sizes.clear()
        begin_ns = time.monotonic_ns()
        optimizer.zero_grad()
        model(torch.randn(16, WIDTH, device=device)).square().mean().backward()
        optimizer.step()
        # item() waits for the GPU.
        checksum = sum(weights.double().sum().item() for weights in model.parameters())
        end_ns = time.monotonic_ns()
        return {"begin_ns": begin_ns, "end_ns": end_ns, "bytes": sizes, "checksum": checksum}

    for _ in range(WARMUP):
        step()
    with (directory / f"account.{rank}").open("w", buffering=1) as account:
        while not (directory / "go").exists():
            time.sleep(0.01)
        for _ in range(steps) if steps else itertools.count():
            print(json.dumps(step()), file=account)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, required=True)
    parser.add_argument("--backend", required=True)
    parser.add_argument("--iterations", type=int, default=0, help="0 runs until it is killed")
    options = parser.parse_args()
    rank, device = int(os.environ["RANK"]), torch.device("cpu")
    if options.backend == "nccl":
        if not torch.cuda.is_available():
            raise SystemExit(f"PyTorch {torch.__version__} finds no GPU")
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    dist.init_process_group(
        options.backend,
        f"file://{options.directory}/store",
        rank=rank,
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    train(options.directory, rank, device, options.iterations)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
