"""Cutting the artists x artists matrix into tiles, and finding which occurrences each tile needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gatsy.arrays.compiling import compiled
from gatsy.arrays.parallel import Arrays
from gatsy.config.schema import GraphConfig

# A shard is the rows whose lists share a file. This many list entries take about 100 MB while it is made.
_SHARD_ENTRIES = 2_000_000
_TASK_PAIRS = 5e9
# A bucket's occurrences are copied for their tiles about this many at a time.
_COPIES = 16_000_000


@dataclass(frozen=True)
class Tiling:
    rows: list[int]
    """The first artist of each row block, then the number of artists."""
    columns: list[int]
    shard_rows: int
    """A row block is solved and written in shards of so many artists."""

    @classmethod
    def plan(cls, occurrences: np.ndarray, pairs: np.ndarray, k: int, cores: int, config: GraphConfig) -> "Tiling":
        """From each artist's occurrences and pairs."""
        across = config.column_blocks or math.ceil(occurrences.sum() / config.task_rows)
        # A row block's occurrences must fit beside the columns', and a task should end within a minute.
        tasks = max(pairs.sum() / _TASK_PAIRS, 2 * across * across if across > 1 else 1)
        down = config.row_blocks or math.ceil(cores * math.ceil(tasks / cores) / max(across, 1))
        # Keeping a list entry and reading an occurrence each cost as much as many pairs.
        work = pairs + 20.0 * np.minimum(pairs, k) + 50.0 * occurrences
        return cls(_even(work, down), _even(occurrences, across), max(1, _SHARD_ENTRIES // k))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.columns) - 1

    def blocks(self, tile: int) -> tuple[range, range]:
        down, across = divmod(tile, self.shape[1])
        return range(*self.rows[down : down + 2]), range(*self.columns[across : across + 2])

    def shards(self) -> list[range]:
        return [
            range(first, min(first + self.shard_rows, end))
            for start, end in pairwise(self.rows)
            for first in range(start, end, self.shard_rows)
        ]


def _even(amounts: np.ndarray, blocks: int) -> list[int]:
    """The bounds of blocks with about equal sums."""
    sums = np.cumsum(amounts, dtype=float)
    cuts = np.searchsorted(sums, sums[-1] * np.arange(1, blocks) / blocks, side="right")
    return sorted({0, *cuts.tolist(), len(amounts)})


@dataclass(frozen=True)
class Entries(Arrays):
    """One for each artist of each context."""

    artist: np.ndarray
    weight: np.ndarray | None = None
    """None where every weight is 1."""
    position: np.ndarray | None = None


@dataclass(frozen=True)
class Groups(Arrays):
    """One for each context, whose entries follow those of the one before."""

    size: np.ndarray
    part: np.ndarray
    """Its held-out part."""
    new_listener: np.ndarray


@dataclass(frozen=True)
class Cut:
    """Some contexts' copies, tile after tile."""

    groups: Groups
    entries: Entries
    group_starts: np.ndarray
    """By tile, and then the end."""
    entry_starts: np.ndarray


def cut_tiles(groups: Groups, entries: Entries, tiling: Tiling, everywhere: bool = False) -> Iterator[Cut]:
    """A tile gets the contexts that have an artist on both of its sides, and of those only its own artists.

    So an occurrence is copied at most min(P + Q, twice its context's size) times. With `everywhere`, a context counts
    as having an artist in every row block.
    """
    down, across = tiling.shape
    row_block = np.repeat(np.arange(down, dtype=np.int32), np.diff(tiling.rows))
    column_block = np.repeat(np.arange(across, dtype=np.int32), np.diff(tiling.columns))
    first_entry = np.append(0, np.cumsum(groups.size, dtype=np.int64))
    listener = np.cumsum(groups.new_listener, dtype=np.int32)

    # Cuts fall between listeners, so that `new_listener` holds when a tile joins them.
    copies = np.cumsum(groups.size * np.minimum(2.0 * groups.size, down + across - 1))
    heads = np.flatnonzero(groups.new_listener)
    cuts = heads[np.flatnonzero(np.diff(copies[heads] // _COPIES)) + 1]
    for start, stop in pairwise([0, *cuts.tolist(), len(groups.size)]):
        sides = (row_block, column_block, down, across, everywhere)
        group_starts, entry_starts, context, size, entry = _copy(first_entry, start, stop, entries.artist, *sides)
        new_listener = np.diff(listener[context], prepend=-1) != 0
        new_listener[group_starts[group_starts < len(context)]] = True
        yield Cut(Groups(size, groups.part[context], new_listener), entries.take(entry), group_starts, entry_starts)


@compiled
def _copy(
    first_entry: np.ndarray,
    start: int,
    stop: int,
    artist: np.ndarray,
    row_block: np.ndarray,
    column_block: np.ndarray,
    down: int,
    across: int,
    everywhere: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort by tile: each tile's first group and entry, each group's context and size, and the entries."""
    group_at = np.zeros(down * across + 2, np.int64)
    entry_at = np.zeros(down * across + 2, np.int64)
    contexts = sizes = entries = np.empty(0, np.int32)
    rows = np.arange(down)
    columns = np.empty(across, np.int64)
    row_seen = np.empty(down, np.int64)
    column_seen = np.empty(across, np.int64)

    # The first pass counts, two places ahead of each tile. The second fills, and moves each tile's mark to its end.
    for ahead in (2, 1):
        row_seen[:] = column_seen[:] = -1
        for context in range(start, stop):
            low = first_entry[context]
            high = first_entry[context + 1]
            row_count = down if everywhere and high > low else 0
            column_count = 0
            for at in range(low, high):
                row = row_block[artist[at]]
                column = column_block[artist[at]]
                if row_seen[row] != context and not everywhere:
                    row_seen[row] = context
                    rows[row_count] = row
                    row_count += 1
                if column_seen[column] != context:
                    column_seen[column] = context
                    columns[column_count] = column
                    column_count += 1

            for i in range(row_count):
                for j in range(column_count):
                    tile = rows[i] * across + columns[j] + ahead
                    if ahead == 1:
                        # Until the sizes are worked out below, each holds its group's first entry.
                        contexts[group_at[tile]] = context
                        sizes[group_at[tile]] = entry_at[tile]
                    group_at[tile] += 1

            for at in range(low, high):
                row = row_block[artist[at]]
                column = column_block[artist[at]]
                for i in range(row_count + column_count):
                    # Down its column, and then along the rest of its row.
                    tile = rows[i] * across + column if i < row_count else row * across + columns[i - row_count]
                    tile += ahead
                    if i < row_count or columns[i - row_count] != column:
                        if ahead == 1:
                            entries[entry_at[tile]] = at
                        entry_at[tile] += 1
        if ahead == 2:
            group_at = np.cumsum(group_at)
            entry_at = np.cumsum(entry_at)
            contexts = np.empty(group_at[-1], np.int32)
            sizes = np.empty(group_at[-1], np.int32)
            entries = np.empty(entry_at[-1], np.int32)

    for i in range(len(sizes)):
        sizes[i] = (sizes[i + 1] if i + 1 < len(sizes) else len(entries)) - sizes[i]
    return group_at[:-1], entry_at[:-1], contexts, sizes, entries
