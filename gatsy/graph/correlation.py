"""The survey's equation 2: Pearson's correlation of two artists' whole rows of co-occurrence counts.

With A the listeners x artists matrix and C = AᵀA, a few rows of C² at a time take one pass over the log. So the
work is artists x occurrences, and no artists x artists matrix is held.
"""

from collections.abc import Iterator

import numpy as np

from gatsy.arrays.compiling import compiled
from gatsy.arrays.parallel import distinct, pair_keys, run_numbers, starts
from gatsy.graph.kernel import by_artist
from gatsy.graph.lists import Lists, choose
from gatsy.graph.views import View

# So many rows share one pass over the log, as the lanes of a vector instruction.
_LANES = 8


def correlation_lists(
    listener: np.ndarray, artist: np.ndarray, artists: int, allowed: np.ndarray | None, shards: list[range], view: View
) -> Iterator[Lists]:
    keys = distinct(pair_keys(listener, artist))
    context = run_numbers(keys >> 32).astype(np.uint32)
    member = keys.astype(np.int32)
    start = np.append(np.flatnonzero(starts(context)), len(context))
    own_start, own_context, *_ = by_artist(member, context, np.ones(len(keys), np.float32), member[:0], 0, artists)
    log = (start.view(np.uint64), member.view(np.uint32), own_start, own_context)

    sums, squares = _moments(*log)
    count = max(1, int(np.count_nonzero(sums)))
    deviation = np.sqrt((squares - sums**2 / count).clip(min=0))
    candidates = np.flatnonzero((deviation > 0) & (True if allowed is None else allowed)).astype(np.uint32)
    # Where no listener needs shielding, artists that never meet are listed too.
    floor = view.floor if view.floor > 1 else 0

    for shard in shards:
        lists = Lists.empty(len(shard), min(view.k, artists))
        _top_k(*log, sums / np.sqrt(count), deviation, candidates, floor, shard.start, lists)
        yield lists


@compiled
def _moments(start: np.ndarray, member: np.ndarray, own_start: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sum and the sum of squares of each row of C."""
    count = len(own_start) - 1
    sums = np.zeros(count)
    squares = np.zeros(count)
    row = np.zeros(count)
    for artist in range(count):
        for context in own[own_start[artist] : own_start[artist + 1]]:
            for other in member[start[context] : start[context + 1]]:
                sums[artist] += 1
                squares[artist] += 2 * row[other] + 1
                row[other] += 1
        for context in own[own_start[artist] : own_start[artist + 1]]:
            for other in member[start[context] : start[context + 1]]:
                row[other] = 0
    return sums, squares


@compiled
def _top_k(
    start: np.ndarray,
    member: np.ndarray,
    own_start: np.ndarray,
    own: np.ndarray,
    center: np.ndarray,
    deviation: np.ndarray,
    candidates: np.ndarray,
    floor: int,
    first: int,
    lists: Lists,
) -> None:
    rows, k = lists.entries.shape
    count = len(center)
    counts = np.zeros((count, _LANES))
    products = np.zeros((count, _LANES))
    through = np.zeros(_LANES)
    scores = np.empty(count, np.float32)
    others = np.empty(count, np.uint32)
    entries = np.empty(count + k, np.int64)

    for block in range(0, rows, _LANES):
        # These artists' rows of C,
        counts[:] = products[:] = 0
        for lane in range(min(_LANES, rows - block)):
            for context in own[own_start[first + block + lane] : own_start[first + block + lane + 1]]:
                for other in member[start[context] : start[context + 1]]:
                    counts[other, lane] += 1

        # times Aᵀ and A, are their rows of C².
        for context in range(len(start) - 1):
            through[:] = 0
            for at in range(start[context], start[context + 1]):
                for lane in range(_LANES):
                    through[lane] += counts[member[at], lane]
            for at in range(start[context], start[context + 1]):
                for lane in range(_LANES):
                    products[member[at], lane] += through[lane]

        for lane in range(min(_LANES, rows - block)):
            artist = first + block + lane
            found = 0
            for other in candidates if deviation[artist] > 0 else candidates[:0]:
                covariance = products[other, lane] - center[artist] * center[other]
                scores[found] = covariance / (deviation[artist] * deviation[other])
                others[found] = other
                found += other != artist and counts[other, lane] >= floor
            for i in range(choose(scores[:found], others, 0, k, entries)):
                lists.entries[block + lane, i] = entries[i]
                lists.shared[block + lane, i] = counts[entries[i] & 0xFFFFFFFF, lane]
