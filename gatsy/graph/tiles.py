"""Finding the top k within one tile."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gatsy.graph import kernel
from gatsy.graph.correlation import correlation_lists
from gatsy.graph.lists import Lists
from gatsy.graph.measures import Measure, Whole
from gatsy.graph.tiling import Entries, Groups
from gatsy.graph.views import View


@dataclass(frozen=True)
class Tile:
    groups: Groups
    entries: Entries
    rows: range
    columns: range
    totals: np.ndarray
    """[artists, held-out parts]: each one's sum of squared weights in the whole log."""
    measure: Measure
    whole: Whole
    cap: float
    """Infinite unless listeners have several contexts."""

    def top_k(self, shards: list[range], view: View, allowed: np.ndarray | None = None) -> Iterator[Lists]:
        """Each shard's lists, among the allowed neighbors."""
        sizes = self.groups.size
        entries = self.entries
        if view.part is not None:
            seen = self.groups.part == view.part
            sizes, entries = sizes * seen, entries.take(np.repeat(seen, sizes))
        context = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
        listener = np.cumsum(self.groups.new_listener, dtype=np.int32)
        if self.measure.pairing == "profiles":
            yield from correlation_lists(listener[context], entries.artist, len(self.totals), allowed, shards, view)
            return

        def total(block: range) -> np.ndarray:
            return self.totals[block.start : block.stop, slice(None) if view.part is None else [view.part]].sum(1)

        ordered = entries.position is not None
        windowed = self.measure.pairing == "window"
        capped = windowed or math.isfinite(self.cap)
        counting = entries.weight is None and not (ordered or capped)
        solve = kernel.top_k_kernel(self.measure.formula, ordered, windowed, capped, counting, self.measure.once)

        weight = np.ones(len(context), np.float32) if entries.weight is None else entries.weight
        place = np.empty(0, np.int32) if entries.position is None else entries.position
        start, contexts, weights, places = kernel.by_artist(
            entries.artist, context, weight, place, self.rows.start, len(self.rows)
        )
        columns = self._columns(entries.artist, context, weight, place, sizes, total(self.columns))
        permitted = np.empty(0, bool) if allowed is None else allowed[self.columns.start : self.columns.stop].copy()
        nearness = np.array(self.measure.nearness or (1.0,))
        rules = kernel.Rules(listener, self.cap, nearness, permitted, self.whole, view.floor)

        for shard in shards:
            skipped = shard.start - self.rows.start
            rows = kernel.Side(start[skipped:], contexts, weights, places, total(shard), shard.start)
            lists = Lists.empty(len(shard), min(view.k, len(self.columns)))
            solve(rows, columns, rules, lists)
            yield lists

    def _columns(
        self,
        artist: np.ndarray,
        context: np.ndarray,
        weight: np.ndarray,
        place: np.ndarray,
        sizes: np.ndarray,
        total: np.ndarray,
    ) -> kernel.Side:
        """The contexts with their column artists."""
        if len(self.columns) < len(self.totals):
            wanted = (artist >= self.columns.start) & (artist < self.columns.stop)
            sizes = np.bincount(context[wanted], minlength=len(sizes))
            artist = artist[wanted]
            weight = weight[wanted]
            place = place[wanted] if len(place) else place
        # Unsigned indexes spare numba a check for negative ones.
        ends = np.cumsum(np.append(0, sizes), dtype=np.uint64)
        own = (artist - self.columns.start).view(np.uint32)
        return kernel.Side(ends, own, weight, place, total, self.columns.start)
