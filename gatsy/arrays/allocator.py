"""On a CPU, a third of training's time would go into faulting in each large tensor's pages."""

import ctypes
import os

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def reuse_memory() -> None:
    """Ask torch for huge pages, and glibc to keep up to 2 GB of freed ones. Call it before importing torch."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
