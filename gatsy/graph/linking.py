"""The Spark steps from a log's weighted contexts to its artists' lists. No step shuffles pairs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.graph.lists import EMPTY, Lists, PartialLists, decode
from gatsy.graph.measures import Measure, Whole
from gatsy.graph.output import TILE, WRITTEN, Output
from gatsy.graph.tiles import Tile
from gatsy.graph.tiling import Entries, Groups, Tiling, cut_tiles
from gatsy.graph.views import View
from gatsy.graph.weighing import WEIGHTED
from gatsy.spark.packing import Batches, each_row, groups, map_batches, packed, shuffle
from gatsy.store import paths
from gatsy.store.base import Json

# `cut` orders a tile's rows.
_TILES = pa.schema([("tile", pa.int32()), ("cut", pa.int64()), *WEIGHTED])
# A row has one tile's part of a shard's lists or, under this view, that tile's cost.
_COST = -1
_PARTIAL = pa.schema(
    [
        ("shard", pa.int32()),
        ("view", pa.int32()),
        ("sizes", pa.list_(pa.int32())),
        ("entries", pa.list_(pa.int64())),
        ("shared", pa.list_(pa.int32())),
        ("spread", pa.list_(pa.float64())),
        ("tile", TILE),
    ]
)


@dataclass(frozen=True)
class Linker:
    """What the tasks need to make and write one source's lists."""

    measure: Measure
    cap: float
    """The most that one listener adds to a pair."""
    views: list[View]
    graph_k: int
    """How many of a list's first entries count toward degrees."""
    tiling: Tiling
    totals: np.ndarray
    """[artists, held-out parts]: each one's sum of squared weights."""
    allowed: np.ndarray
    """[artists]: who is in `neighbors.only`."""
    whole: Whole
    artists: int
    """How many the source has."""
    output: Output

    def solve(self, number: int, table: pa.Table) -> Iterator[tuple[int, int, Lists]]:
        """The tile's lists, by the numbers of their shard and view."""
        rows, columns = self.tiling.blocks(number)
        tile = Tile(Groups.of(table), Entries.of(table), rows, columns, self.totals, self.measure, self.whole, self.cap)
        shards = {key: shard for key, shard in enumerate(self.tiling.shards()) if shard.start in rows}
        for at, view in enumerate(self.views):
            found = tile.top_k([*shards.values()], view, self.allowed if view.restricted else None)
            yield from ((key, at, lists) for key, lists in zip(shards, found, strict=True))

    def write(self, shard_number: int, view_number: int, lists: Lists) -> Iterator[pa.Table]:
        shard = self.tiling.shards()[shard_number]
        view = self.views[view_number]
        lists = lists.best(view.k)
        real = lists.entries != EMPTY
        artist = np.repeat(np.arange(shard.start, shard.stop, dtype=np.int32), real.sum(1))
        neighbor, score = decode(lists.entries[real])
        if self.measure.normalized:
            score = self._normalized(score, lists.spread[artist - shard.start])

        yield self.output.write_edges(view.folder, shard.start, artist, neighbor, score, lists.shared[real])
        if view.folder == paths.EDGES:
            near = np.nonzero(real)[1] < self.graph_k
            yield from self.output.pairs(artist[near], neighbor[near])

    def _normalized(self, score: np.ndarray, spread: np.ndarray) -> np.ndarray:
        mean = spread[:, 0] / (self.artists - 1)
        peak = spread[:, 1]
        # Where all other artists are equally near, the equation is 0 / 0.
        scaled = np.where(peak > mean * (1 + 1e-6), (score - mean) / (peak - mean).clip(min=1e-30), 1)
        return scaled.astype(np.float32)


def link(weighed: DataFrame, linker: Linker, tasks: int, cores: int) -> DataFrame:
    """Write the lists, with the tiles shared among so many tasks."""
    everywhere = linker.measure.pairing == "profiles"
    tiles = shuffle(cut_into_tiles(weighed.select("bucket", *WEIGHTED.names), linker.tiling, everywhere), "tile", tasks)
    if linker.tiling.shape[1] == 1:
        return write_whole_rows(tiles, linker)
    shards = len(linker.tiling.shards())
    return merge_and_write(shuffle(solve_tiles(tiles, linker), "shard", min(shards, max(cores, tasks))), linker)


def cut_into_tiles(weighted: DataFrame, tiling: Tiling, everywhere: bool) -> DataFrame:
    def cut_into_tiles(batches: Batches) -> Iterator[pa.Table]:
        for row in each_row(batches):
            for number, cut in enumerate(cut_tiles(Groups.of(row), Entries.of(row), tiling, everywhere)):
                tiles = np.flatnonzero(np.diff(cut.group_starts)).astype(np.int32)
                columns = {"tile": tiles, "cut": np.full(len(tiles), row["bucket"][0].as_py() << 32 | number)}
                for arrays, starts in ((cut.groups, cut.group_starts), (cut.entries, cut.entry_starts)):
                    offsets = np.append(starts[tiles], starts[-1]).astype(np.int32)
                    for name, values in vars(arrays).items():
                        columns[name] = (
                            pa.nulls(len(tiles)) if values is None else pa.ListArray.from_arrays(offsets, values)
                        )
                yield pa.table(columns).cast(_TILES)

    return map_batches(weighted, cut_into_tiles, _TILES)


def write_whole_rows(tiles: DataFrame, linker: Linker) -> DataFrame:
    """With one column block, a tile has all of its rows' lists."""

    def write_whole_rows(batches: Batches) -> Iterator[pa.Table]:
        for number, table in groups(batches, "tile", "cut"):
            began = time.perf_counter()
            for found in linker.solve(number, table):
                yield from linker.write(*found)
            yield linker.output.report(tile=_cost(table, began))

    return map_batches(tiles, write_whole_rows, WRITTEN)


def solve_tiles(tiles: DataFrame, linker: Linker) -> DataFrame:
    windowed = linker.measure.pairing == "window"

    def solve_tiles(batches: Batches) -> Iterator[pa.Table]:
        for number, table in groups(batches, "tile", "cut"):
            began = time.perf_counter()
            for shard, view, lists in linker.solve(number, table):
                yield packed(_PARTIAL, shard=shard, view=view, **vars(PartialLists.packed(lists, windowed)))
            yield packed(_PARTIAL, shard=shard, view=_COST, tile=_cost(table, began))

    return map_batches(tiles, solve_tiles, _PARTIAL)


def merge_and_write(partial: DataFrame, linker: Linker) -> DataFrame:
    def shard_and_view(row: pa.Table) -> tuple[int, int]:
        return row["shard"][0].as_py(), row["view"][0].as_py()

    def merge_and_write(batches: Batches) -> Iterator[pa.Table]:
        shards = linker.tiling.shards()
        for (shard, view), rows in groupby(each_row(batches), shard_and_view):
            if view == _COST:
                yield from (linker.output.report(tile=row["tile"][0].as_py()) for row in rows)
                continue
            k = min(linker.views[view].k, len(linker.totals))
            merged = Lists.empty(len(shards[shard]), 2 * k)
            for row in rows:
                PartialLists.of(row).add_to(merged)
            yield from linker.write(shard, view, merged)

    # In this order, a task holds the lists of one shard and view at a time.
    return map_batches(partial.sortWithinPartitions("shard", "view"), merge_and_write, WRITTEN)


def _cost(tile: pa.Table, began: float) -> Json:
    occurrences = sum(len(chunk.flatten()) for chunk in tile["artist"].chunks)
    return {"seconds": time.perf_counter() - began, "occurrences": occurrences, "bytes": tile.nbytes}
