"""Terminates a rank whose peer has stopped responding.

NCCL may not detect a dead peer, and no backend detects a frozen or disconnected node until a collective times out. That
timeout has to be long, since ranks also wait for one another's work. So each rank increments a key in torchrun's store
from a thread, and monitors the other ranks' keys.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch.distributed as dist

from gatsy.progress import log

_INTERVAL_SECONDS = 5.0
# Five minutes, since a call that holds the GIL stops its rank's heartbeat. Counted in intervals, not by the clock, so
# that ranks that were suspended together do not time out.
_MAX_MISSED_HEARTBEATS = 60
_FINISHED = b"finished"


def _exit_process(lost_rank: int) -> None:
    timeout = _INTERVAL_SECONDS * _MAX_MISSED_HEARTBEATS
    log.error("No heartbeat from rank %d for %d s; exiting with status 1. Rerun `gatsy train`.", lost_rank, timeout)
    # The main thread is inside a collective, where no exception reaches it.
    os._exit(1)


@contextmanager
def monitor_heartbeats(
    store: dist.Store, rank: int, world_size: int, on_lost: Callable[[int], None] = _exit_process
) -> Iterator[None]:
    """Call `on_lost` with the rank of a peer that times out. `store` must be a connection that nothing else uses."""
    keys = [f"gatsy/heartbeat/{peer}" for peer in range(world_size)]
    peers = [peer for peer in range(world_size) if peer != rank]
    latest = [b""] * world_size
    stopped = threading.Event()

    def exchange_heartbeats() -> None:
        # If the store's node is the one that is lost, every peer times out.
        with suppress(RuntimeError):
            for sequence_number in itertools.count():
                store.set(keys[rank], str(sequence_number))
                if store.check(keys):
                    latest[:] = store.multi_get(keys)
                if stopped.wait(_INTERVAL_SECONDS):
                    return

    def detect_timeouts() -> None:
        previous = list(latest)
        missed_counts = dict.fromkeys(peers, 0)
        while not stopped.wait(_INTERVAL_SECONDS):
            current = list(latest)
            for peer in peers:
                is_alive = current[peer] != previous[peer] or current[peer] == _FINISHED
                missed_counts[peer] = 0 if is_alive else missed_counts[peer] + 1
                if missed_counts[peer] >= _MAX_MISSED_HEARTBEATS:
                    return on_lost(peer)
            previous = current

    # A call to a lost store blocks, so the thread that detects timeouts makes none.
    threads = [threading.Thread(target=target, daemon=True) for target in (exchange_heartbeats, detect_timeouts)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        for thread in threads:
            thread.join(_INTERVAL_SECONDS)
    with suppress(RuntimeError):
        store.set(keys[rank], _FINISHED.decode())
