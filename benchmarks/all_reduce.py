"""Times all_reduce over sockets beside PyTorch's gloo, in turns within the same processes.

python -m plait.run --nproc-per-node 2 --transport sockets benchmarks/all_reduce.py
"""

import statistics
import tempfile
import time
from typing import Any

import torch

import plait

#: Elements of float32, and how often each size is timed in a turn.
SIZES = {1: 200, 1 << 14: 100, 1 << 18: 20, 25 << 18: 4, 1 << 25: 2}
TURNS = 5


def times(framework: Any, count: int, repeats: int) -> list[float]:
    x, taken = framework.zeros(count), []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        framework.distributed.all_reduce(x)
        taken.append(time.perf_counter() - start)
    return taken[1:]


def main() -> None:
    rank, size = plait.distributed.get_rank(), plait.distributed.get_world_size()
    torch.set_num_threads(plait.get_num_threads())
    with tempfile.TemporaryDirectory() as folder:
        shared = [f"file://{folder}/meeting"]
        plait.distributed.broadcast_object_list(shared)
        torch.distributed.init_process_group("gloo", shared[0], world_size=size, rank=rank)
        for count, repeats in SIZES.items():
            ours, theirs = [], []
            for _ in range(TURNS):
                ours += times(plait, count, repeats)
                theirs += times(torch, count, repeats)
            own, peer = statistics.median(ours) * 1e3, statistics.median(theirs) * 1e3
            if rank == 0:
                print(
                    f"{4 * count:>11,} bytes: {own:.3f} ms, gloo {peer:.3f} ms, {peer / own:.1f}x"
                )
        torch.distributed.destroy_process_group()
        plait.distributed.barrier()


if __name__ == "__main__":
    main()
