"""The co-occurrence kernel: one artist's row at a time, in a dense scratch array, down to its top k."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gatsy.arrays.compiling import compiled
from gatsy.graph.lists import Lists, choose
from gatsy.graph.measures import Formula, Whole


class Side(NamedTuple):
    """Sparse rows: a tile's row artists with their contexts, or its contexts with their column artists."""

    start: np.ndarray
    other: np.ndarray
    weight: np.ndarray
    position: np.ndarray
    total: np.ndarray
    """By artist, the sum of squared weights."""
    first: int
    """The index of the first artist."""


class Rules(NamedTuple):
    """How pairs count, and which are listed."""

    listener: np.ndarray
    """By context."""
    cap: float
    nearness: np.ndarray
    allowed: np.ndarray
    """By column artist; empty if all are."""
    whole: Whole
    floor: int
    """Pairs that share fewer contexts, or listeners, are not listed."""


@functools.cache
def top_k_kernel(
    formula: Formula, ordered: bool, windowed: bool, capped: bool, counting: bool, once: bool
) -> Callable[[Side, Side, Rules, Lists], int]:
    """The flags are constants to the compiler, so each kernel holds only the work that it needs.

    ordered: a pair's weight depends on how far apart the two are.
    windowed: pairs that are further apart than `nearness` reaches are not visited.
    capped: a listener's contexts add at most `cap` to a pair, and count as one shared context.
    counting: every pair of occurrences adds 1.
    once: a listener adds only their best weight for a pair.
    """
    # A cell holds a pair's sum and then its shared contexts. Where those are equal, one small integer serves for both.
    kind, shared_at = (np.int32, 0) if counting else (np.float64, 1)
    # numba's cache is keyed on the closure and on this file, so it would miss a changed formula.
    version = zlib.crc32(formula.__code__.co_code + repr(formula.__code__.co_consts).encode())

    def top_k(rows: Side, columns: Side, rules: Rules, lists: Lists) -> int:
        width = len(columns.total)
        k = lists.entries.shape[1]
        far = len(rules.nearness) - 1
        cells = np.zeros((width, shared_at + 1), kind)
        last = np.full(width if capped else 0, -1, np.int32)  # the listener who last added to a pair,
        spent = np.zeros(width if capped else 0)  # and how much
        touched = np.empty(width + 1, np.uint32)
        entries = np.empty(width + k, np.int64)
        both = np.empty(width)
        shared = np.empty(width)
        other = np.empty(width)
        scores = np.empty(width, np.float32)

        for row in range(len(lists.entries)):
            # Add up the artist's row, context by context.
            own = rows.first + row - columns.first
            count = np.uint64(0)
            if 0 <= own < width:
                cells[own, shared_at] = 1  # so it never counts as touched
            for at in range(rows.start[row], rows.start[row + 1]):
                context = rows.other[at]
                weight = np.float64(rows.weight[at])
                low = columns.start[context]
                high = columns.start[context + np.uint32(1)]
                place = rows.position[at] if ordered else 0
                listener = rules.listener[context] if capped else 0
                if windowed:
                    places = columns.position[low:high]
                    high = low + np.uint64(np.searchsorted(places, place + far, side="right"))
                    low += np.uint64(np.searchsorted(places, place - far))
                for member in range(low, high):
                    column = columns.other[member]
                    gain = weight * columns.weight[member]
                    new = 1
                    if ordered:
                        gain *= rules.nearness[np.uint64(min(abs(place - columns.position[member]), far))]
                    touched[count] = column
                    fresh = cells[column, shared_at] == 0
                    count += np.uint64(fresh)
                    if capped:
                        same = (last[column] == listener) & (not fresh)
                        before = spent[column] if same else 0.0
                        gain = max(gain - before, 0.0) if once else min(gain, rules.cap - before)
                        new = 0 if same else 1
                        last[column] = listener
                        spent[column] = before + gain
                    if not counting:
                        cells[column, 0] += gain
                    cells[column, shared_at] += new
            if 0 <= own < width:
                cells[own, 0] = cells[own, shared_at] = 0

            # Score the columns that were touched.
            found = np.int64(count)
            total = rows.total[row]
            for i in range(found):
                column = touched[i]
                both[i] = cells[column, 0]
                shared[i] = cells[column, shared_at]
                other[i] = columns.total[column]
            for i in range(found):
                scores[i] = formula(both[i], shared[i], total, other[i], rules.whole)
            for i in range(found if rules.floor > 1 else 0):
                if shared[i] < rules.floor:
                    both[i] = 0
                    scores[i] = -np.inf
            if windowed and found:
                lists.spread[row, 0] = both[:found].sum()
                lists.spread[row, 1] = scores[:found].max()
            for i in range(found if len(rules.allowed) else 0):
                scores[i] = scores[i] if rules.allowed[touched[i]] else -np.inf

            # Keep the best, and clear the row for the next artist.
            for i in range(choose(scores[:found], touched, columns.first, k, entries)):
                column = (entries[i] & 0xFFFFFFFF) - columns.first
                if (not len(rules.allowed) or rules.allowed[column]) and cells[column, shared_at] >= rules.floor:
                    lists.entries[row, i] = entries[i]
                    lists.shared[row, i] = cells[column, shared_at]
            for i in range(found):
                cells[touched[i], 0] = cells[touched[i], shared_at] = 0
        return version

    return compiled(top_k)


@compiled
def by_artist(
    artist: np.ndarray, context: np.ndarray, weight: np.ndarray, position: np.ndarray, first: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The occurrences of `count` artists from `first`, by a stable counting sort: starts, contexts, weights, places."""
    start = np.zeros(count + 2, np.uint64)
    for each in artist:
        if 0 <= each - first < count:
            start[each - first + 2] += np.uint64(1)
    start[:] = np.cumsum(start)
    size = np.int64(start[-1])
    contexts = np.empty(size, np.uint32)
    weights = np.empty(size, np.float32)
    places = np.empty(size if len(position) else 0, np.int32)
    for i, each in enumerate(artist):
        if 0 <= each - first < count:
            at = start[each - first + 1]
            start[each - first + 1] = at + np.uint64(1)
            contexts[at] = context[i]
            weights[at] = weight[i]
            if len(position):
                places[at] = position[i]
    return start[:-1], contexts, weights, places


@compiled
def square_sums(
    artist: np.ndarray, context: np.ndarray, weight: np.ndarray, listener: np.ndarray, cap: float, count: int
) -> np.ndarray:
    """Each artist's sum of squared weights, with each listener's share capped as a pair's is."""
    totals = np.zeros(count)
    spent = np.zeros(count)
    last = np.full(count, -1, np.int32)
    for i, each in enumerate(artist):
        gain: Any = np.float64(weight[i]) ** 2
        if cap < np.inf:
            before = spent[each] if last[each] == listener[context[i]] else 0.0
            gain = min(gain, cap - before)
            last[each] = listener[context[i]]
            spent[each] = before + gain
        totals[each] += gain
    return totals
