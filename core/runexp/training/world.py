"""The process group that trains one step. It may be a single process."""

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from runexp.training.devices import choose_device
from runexp.training.progress import Stopped

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    """This process's rank and device, and collective operations over all ranks."""

    rank: int
    size: int
    device: torch.device
    asked_to_stop: Callable[[], bool]

    def stop_if_asked(self) -> None:
        """Every rank calls this at the same point, and all or none raise `Stopped`."""
        if self.add([self.asked_to_stop()])[0]:
            raise Stopped

    def describe(self) -> dict[str, Any]:
        name = f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()} CPU"
        if self.device.type != "cpu":
            is_apple = self.device.type == "mps"
            name = "Apple GPU (untested)" if is_apple else torch.cuda.get_device_name(self.device)
        return {
            "device": name,
            "processes": self.size,
            "threads": torch.get_num_threads(),
            "backend": str(dist.get_backend()) if self.size > 1 else None,
        }

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's shard. Shards are not padded, so no item repeats and a shard may be empty."""
        return items[self.rank :: self.size]

    def collect(self, part: Sequence[T]) -> list[T]:
        """All-gather the results of `share`, in the original order of the items."""
        if self.size == 1:
            return list(part)
        parts: list[Any] = [None] * self.size
        dist.all_gather_object(parts, part)
        return [parts[i % self.size][i // self.size] for i in range(sum(map(len, parts)))]

    def add(self, values: Sequence[float]) -> list[float]:
        """All-reduce by sum. On one machine it runs on the CPU, and so does not sync the GPU."""
        if self.size == 1:
            return list(values)
        device = self.device if dist.get_backend() == "nccl" else None
        tensor = torch.tensor(values, dtype=torch.float64, device=device)
        dist.all_reduce(tensor)
        return tensor.tolist()


@contextmanager
def join(
    store_file: Path | None, asked_to_stop: Callable[[], bool] = bool, device: str | None = None
) -> Iterator[World]:
    """Join the process group given by torchrun's variables. One machine uses a file store."""
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    chosen = choose_device(device, int(os.environ.get("LOCAL_RANK", 0)))
    world = World(rank, size, chosen, asked_to_stop)
    if size == 1:
        # One process needs no group, and gloo fails to start on some Windows machines.
        yield world
        return
    # Between machines, gloo may not find the network that NCCL does.
    on_gpus = "nccl" if store_file is None else "cpu:gloo,cuda:nccl"
    dist.init_process_group(
        on_gpus if chosen.type == "cuda" and dist.is_nccl_available() else "gloo",
        store=None if store_file is None else dist.FileStore(str(store_file), size),
        rank=rank,
        world_size=size,
    )
    yield world
    # Skipped after an error, when it could wait for ranks that are blocked.
    dist.destroy_process_group()
