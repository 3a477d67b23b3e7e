"""The Spark step that gives each member of a context its weight, and leaves out the rare and the excess."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.hashing import mix
from gatsy.arrays.parallel import distinct, starts
from gatsy.config.sources import BaseSource
from gatsy.graph import kernel
from gatsy.graph.measures import MEASURES, listener_cap, measure_of, presence
from gatsy.graph.output import FILE, Output
from gatsy.graph.tiling import Entries, Groups
from gatsy.graph.weights import SourceFacts, thinned
from gatsy.ingest.accounting import DROPPED
from gatsy.ingest.contexts import Contexts
from gatsy.spark.packing import Batches, collect_sums, each_row, map_batches, packed
from gatsy.store import paths
from gatsy.store.tables import HELD_OUT_PARTS

# Groups and their entries.
WEIGHTED = pa.schema(
    [
        ("size", pa.list_(pa.int32())),
        ("part", pa.list_(pa.int8())),
        ("new_listener", pa.list_(pa.bool_())),
        ("artist", pa.list_(pa.int32())),
        ("weight", pa.list_(pa.float32())),
        ("position", pa.list_(pa.int32())),
    ]
)
# Sums for an artist and a held-out part: of its squared weights, of its listeners or contexts, and of their trust.
_TOTALS = ("total", "count", "effective_count")
# A row for each bucket.
_WEIGHED = pa.schema(
    [
        ("bucket", pa.int32()),
        *WEIGHTED,
        ("artist_and_part", pa.list_(pa.int32())),
        *((name, pa.list_(pa.float64())) for name in _TOTALS),
        ("files", pa.list_(FILE)),
        ("thinned", pa.int64()),
        ("dropped", DROPPED),
    ]
)


@dataclass(frozen=True)
class Weigher:
    """What the tasks need to weigh one source's contexts."""

    source: BaseSource
    facts: SourceFacts
    index: np.ndarray
    """Each artist's index in the graph, or -1 if it is left out of this source."""
    hashes: np.ndarray
    """Of the artists' ids, by index."""
    output: Output
    seed: int
    max_context: int
    writes_terms: bool
    """Whether training factorizes the terms x artists matrix."""

    def parts(self, contexts: Contexts) -> np.ndarray:
        """Each context's held-out part. A listener's contexts stay together."""
        return (mix(contexts.owner, self.seed) % np.uint64(HELD_OUT_PARTS)).astype(np.int8)

    def trust(self, contexts: Contexts, with_influence: bool = True) -> np.ndarray | None:
        """What each member's squared weight is multiplied by, for its age and for its listener. None is 1."""
        trust = None if contexts.decay is None else contexts.decay[contexts.members.context]
        if with_influence and self.facts.influence:
            influence = self.facts.influence.of_members(contexts).astype(np.float32)
            # The floor keeps products of two weights within float32.
            return np.maximum(influence if trust is None else trust * influence, 1e-12)
        return trust

    def weigh(self, bucket: int, contexts: Contexts) -> pa.Table:
        source = self.source
        measure = measure_of(self.source)
        if measure.pairing != "window":
            contexts = contexts.merge_repeats()
        members = contexts.members
        artist = self.index[members.artist]
        use = self.facts.use(contexts, source)
        # A named measure keeps its published formula.
        is_default = measure == MEASURES["default"]
        trust = self.trust(contexts, with_influence=is_default)
        weight = measure.weigh(use).astype(np.float32)
        if trust is not None:
            weight = weight * np.sqrt(trust)
        usable = (artist >= 0) & (weight > 0) & self.facts.is_selected(contexts)

        # A window's work does not grow with the context.
        limit = len(artist) if measure.pairing == "window" else self.max_context
        excess = thinned(contexts, np.where(usable, artist, -1), self.hashes, limit)
        kept = usable & ~excess
        part = self.parts(contexts)
        cells: dict[str, object] = {
            "thinned": len(distinct(members.context[excess])),
            "dropped": self._lost(contexts, usable, excess),
        }

        if self.writes_terms:
            terms = {"first": starts(members.context[usable]), "artist": artist[usable]}
            terms |= {"count": use.plays[usable], "weight": weight[usable]}
            cells["files"] = [self.output.write(paths.TERMS, bucket, pa.table(terms))]
        if source.gives == "factors":
            return packed(_WEIGHED, **cells)

        context = members.context[kept]
        listener = contexts.listeners()
        entries = Entries(artist, weight, members.position if measure.nearness else None).take(kept)
        groups = Groups(np.bincount(context, minlength=len(part)), part, starts(listener))
        cells |= self._sum_totals(entries, None if trust is None else trust[kept], context, part, listener)
        if measure.weigh is presence and trust is None:
            entries = entries.with_(weight=None)
        return packed(_WEIGHED, bucket=bucket, **vars(groups), **vars(entries), **cells)

    def _lost(self, contexts: Contexts, usable: np.ndarray, excess: np.ndarray) -> Counter[str]:
        dropped: Counter[str] = Counter()
        # A document's terms lie in many buckets, and vectors take all of them, so only a log loses rows here.
        if self.source.is_log and (excess.any() or not usable.all()):
            dropped["rare artist"] = contexts.rows_lost(~usable)
            dropped["thinned"] = contexts.rows_lost(~usable | excess) - dropped["rare artist"]
        return dropped

    def _sum_totals(
        self, entries: Entries, trust: np.ndarray | None, context: np.ndarray, part: np.ndarray, listener: np.ndarray
    ) -> dict[str, np.ndarray]:
        keys = entries.artist * HELD_OUT_PARTS + part[context]

        def sum_squares(weight: np.ndarray | None, cap: float) -> np.ndarray:
            key_count = len(self.hashes) * HELD_OUT_PARTS
            return kernel.square_sums(keys, context.view(np.uint32), weight, listener, cap, key_count)

        total = sum_squares(entries.weight, listener_cap(self.source))
        count = sum_squares(np.ones(len(keys), np.float32), 1.0)
        effective_count = count if trust is None else sum_squares(np.sqrt(trust, dtype=np.float32), 1.0)
        present_keys = np.flatnonzero(count)
        sums = zip(_TOTALS, (total, count, effective_count), strict=True)
        return {"artist_and_part": present_keys} | {name: values[present_keys] for name, values in sums}


def weigh_contexts(contexts: DataFrame, weigher: Weigher) -> DataFrame:
    def weigh_contexts(batches: Batches) -> Iterator[pa.Table]:
        for row in each_row(batches):
            yield weigher.weigh(row["bucket"][0].as_py(), Contexts.of(row))

    return map_batches(contexts, weigh_contexts, _WEIGHED)


def collect_totals(weighed: DataFrame, artists: int, is_small: bool) -> tuple[pa.Table, dict[str, np.ndarray]]:
    """Return each bucket's report, and each of `_TOTALS` as [artists, held-out parts]."""
    report, sums = collect_sums(weighed.drop(*WEIGHTED.names), ["artist_and_part"], list(_TOTALS), is_small)
    keys = sums["artist_and_part"].to_numpy()
    totals = {name: np.bincount(keys, sums[name].to_numpy(), artists * HELD_OUT_PARTS) for name in _TOTALS}
    return report, {name: values.astype(float).reshape(artists, HELD_OUT_PARTS) for name, values in totals.items()}
