"""Artists' lists as rows of integers, and choosing the best k of a row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from gatsy.arrays.compiling import compiled
from gatsy.arrays.parallel import Arrays

# A list entry is one int64 that sorts best first: the score's bits, reversed, then the neighbor.
EMPTY = np.iinfo(np.int64).max


class Lists(NamedTuple):
    """The lists of consecutive artists, in no order and padded with EMPTY."""

    entries: np.ndarray
    shared: np.ndarray
    spread: np.ndarray
    """[rows, 2]: the sum and the maximum of all of a row's scores. Only windows fill it."""

    @classmethod
    def empty(cls, rows: int, k: int) -> "Lists":
        return cls(np.full((rows, k), EMPTY), np.zeros((rows, k), np.int32), np.zeros((rows, 2)))

    def best(self, k: int) -> "Lists":
        """The best k of each row, in order."""
        order = np.argsort(self.entries, axis=1)[:, :k]
        order += np.arange(len(order))[:, None] * self.entries.shape[1]
        return Lists(self.entries.take(order), self.shared.take(order), self.spread)


@dataclass(frozen=True)
class PartialLists(Arrays):
    """The lists of one tile without their padding, on their way to be merged with those of the other column blocks."""

    sizes: np.ndarray
    entries: np.ndarray
    shared: np.ndarray
    spread: np.ndarray | None

    @classmethod
    def packed(cls, lists: Lists, with_spread: bool) -> "PartialLists":
        real = lists.entries != EMPTY
        return cls(real.sum(1), lists.entries[real], lists.shared[real], lists.spread.ravel() if with_spread else None)

    def add_to(self, merged: Lists) -> None:
        """`merged` is twice as wide as the lists are to be."""
        _append(merged.entries, merged.shared, self.sizes, self.entries, self.shared)
        if self.spread is not None:
            merged.spread[:, 0] += self.spread[::2]
            merged.spread[:, 1] = np.maximum(merged.spread[:, 1], self.spread[1::2])


@compiled
def _append(
    entries: np.ndarray, shared: np.ndarray, sizes: np.ndarray, new: np.ndarray, new_shared: np.ndarray
) -> None:
    """A row that has no room first drops its worse half."""
    width = entries.shape[1]
    at = 0
    for row, size in enumerate(sizes):
        filled = np.count_nonzero(entries[row] != EMPTY) if size else 0
        if filled + size > width:
            filled = width // 2
            best = np.argsort(entries[row])[:filled]
            entries[row, :filled] = entries[row][best]
            shared[row, :filled] = shared[row][best]
            entries[row, filled:] = EMPTY
        for i in range(size):
            entries[row, filled + i] = new[at + i]
            shared[row, filled + i] = new_shared[at + i]
        at += size


@register_jitable
def _ordered(bits: Any) -> Any:
    """A float's bits to an integer of the same order, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def decode(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neighbors and scores."""
    return entries.astype(np.int32), _ordered(~(entries >> 32).astype(np.int32)).view(np.float32)


@compiled
def choose(scores: np.ndarray, columns: np.ndarray, first: int, k: int, entries: np.ndarray) -> int:
    """Put the entries of the best k float32 scores at the front of `entries`, and return how many there are."""
    bits = scores.view(np.int32)
    count = len(scores)
    for i in range(count):
        entries[i] = np.int64(~_ordered(bits[i])) << 32 | (columns[i] + first)
    if count >= 6 * k:
        # Each of k disjoint groups has a best entry, so nothing worse than the worst of those is needed.
        tops = entries[count : count + k]
        tops[:] = entries[:k]
        for group in range(1, count // k):
            others = entries[group * k : group * k + k]
            for i in range(k):
                tops[i] = min(tops[i], others[i])
        bar = tops.max()
        kept = np.uint64(0)
        for i in range(count):
            entries[kept] = entries[i]
            kept += np.uint64(entries[i] <= bar)
        count = int(np.int64(kept))
    _keep_best(entries, count, k)
    return min(count, k)


@compiled
def _keep_best(entries: np.ndarray, count: int, k: int) -> None:
    """Move the k smallest of entries[:count] to the front: quickselect, without branches in its inner loop."""
    low = 0
    high = count
    while low < k < high:
        # The smallest of several samples is a pivot near the k-th.
        samples = min(32, max(1, (high - low) // (2 * (k - low))))
        stride = (high - low) // samples
        at = low + stride // 2
        for other in range(at + stride, high, stride):
            if entries[other] < entries[at]:
                at = other
        pivot = entries[at]
        split = np.uint64(low)
        entries[at] = entries[high - 1]
        for i in range(np.uint64(low), np.uint64(high - 1)):
            entry = entries[i]
            entries[i] = entries[split]
            entries[split] = entry
            split += np.uint64(entry < pivot)
        entries[high - 1] = entries[split]
        entries[split] = pivot
        if split < k:
            low = int(np.int64(split)) + 1
        else:
            high = int(np.int64(split))
