"""This process's rank and device.

A function that takes a `DistributedContext` may run collectives, so all ranks must call it, in the same order. In a
shape, `local` is this rank's rows of a matrix and `artists` all of them.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

import torch
import torch.distributed as dist

from gatsy.distributed.devices import choose_device, describe_device
from gatsy.distributed.heartbeat import monitor_heartbeats
from gatsy.progress import log

# How long a rank waits for a live peer. The heartbeat detects a lost one much sooner.
_COLLECTIVE_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class DistributedContext:
    """By default, a single process on the CPU."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    world_size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def get_shard(self, row_count: int, rank: int | None = None) -> slice:
        """Return the rows that `rank` owns, by default this rank."""
        rank = self.rank if rank is None else rank
        return slice(row_count * rank // self.world_size, row_count * (rank + 1) // self.world_size)

    def select_shard(self, rows: torch.Tensor) -> torch.Tensor:
        """Return a view of this rank's part of `rows`."""
        return rows[self.get_shard(len(rows))]


@contextmanager
def initialize_distributed(requested_device: str) -> Iterator[DistributedContext]:
    """Choose a device and, under torchrun, join the process group."""
    rank = int(os.environ.get("RANK", 0))
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    if rank:
        log.setLevel(logging.WARNING)
    device = choose_device(requested_device)
    log.info("Device: %s%s", describe_device(device), f", on the first of {world_size} ranks" if world_size > 1 else "")
    if world_size == 1:
        yield DistributedContext(device)
        return

    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_COLLECTIVE_TIMEOUT)
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    with monitor_heartbeats(store, rank, world_size):
        yield DistributedContext(device, rank, world_size)
    dist.destroy_process_group()
