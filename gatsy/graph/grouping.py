"""The one shuffle that brings each context's occurrences together."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.parallel import spread
from gatsy.config.privacy import has_listeners
from gatsy.config.sources import BaseSource
from gatsy.graph import kernel
from gatsy.graph.influence import Libraries
from gatsy.ingest.accounting import DROPPED, dropped_in
from gatsy.ingest.contexts import CONTEXTS, Contexts, group_contexts
from gatsy.ingest.occurrences import Occurrences
from gatsy.ingest.sessions import DAY
from gatsy.ingest.translation import Translation
from gatsy.spark.packing import Batches, collect_sums, each_row, groups, map_batches, packed, shuffle

BUCKETED = pa.schema([("bucket", pa.int32()), *Occurrences.schema(pa.int32()), ("dropped", DROPPED)])
_USAGE = ["listeners", "occurrences", "pairs", "plays", "log_amounts"]
# A row for each bucket: its contexts, what they hold of each artist, and its counts.
_GROUPED = pa.schema(
    [
        ("bucket", pa.int32()),
        *CONTEXTS,
        ("of_artist", pa.list_(pa.int32())),
        *((f"of_{name}", pa.list_(pa.float64())) for name in _USAGE),
        ("contexts", pa.int64()),
        ("listeners", pa.int64()),
        ("account_size", pa.list_(pa.int64())),
        ("accounts", pa.list_(pa.int64())),
        ("newest", pa.float64()),
        ("days", pa.list_(DAY)),
        ("dropped", DROPPED),
    ]
)
# From occurrences to each one's bucket.
Bucketing = Callable[[Occurrences], np.ndarray]


@dataclass(frozen=True)
class Usage:
    """For each artist, within one log."""

    listeners: np.ndarray
    occurrences: np.ndarray
    pairs: np.ndarray
    """The sum of its contexts' sizes, which is the kernel's work on its row."""
    plays: np.ndarray
    log_amounts: np.ndarray
    """The sum, over its listeners, of the logarithm of how much each played it."""


def into_buckets(occurrences: DataFrame, translation: Translation, bucket_of: Bucketing, buckets: int) -> DataFrame:
    """Give occurrences their artists' indexes, drop the blocked, and send each to the task of its bucket."""

    def into_buckets(batches: Batches) -> Iterator[pa.Table]:
        dropped: Counter[str] = Counter()
        for row in each_row(batches):
            found = translation.apply(Occurrences.of(row), dropped)
            for bucket, at in spread(bucket_of(found), buckets):
                yield packed(BUCKETED, bucket=bucket, **vars(found.take(at)))
        if dropped:
            yield packed(BUCKETED, bucket=0, dropped=dropped)

    return shuffle(map_batches(occurrences, into_buckets, BUCKETED), "bucket", buckets)


def by_context(buckets: int) -> Bucketing:
    def bucket_of(found: Occurrences) -> np.ndarray:
        if found.context is None:
            return np.zeros(len(found.row), np.int64)
        # Buckets are ranges of the hash, so contexts keep one order however many buckets there are.
        return ((found.context >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)).astype(np.int64)

    return bucket_of


def each_bucket(batches: Batches) -> Iterator[tuple[int, Occurrences | None, Counter[str]]]:
    """A task's buckets, each with its occurrences and the rows that were dropped on the way."""
    for bucket, table in groups(batches, "bucket"):
        dropped = dropped_in(table)
        parts = [Occurrences.of(row) for row in each_row(iter(table.to_batches())) if row["row"][0].is_valid]
        # A generator's locals outlive its yield, and these would triple the bucket's memory.
        del table
        found = Occurrences.concatenate(sorted(parts, key=lambda part: part.row[0])) if parts else None
        del parts
        yield bucket, found, dropped


def group_by_context(
    bucketed: DataFrame, source: BaseSource, artists: int, now: float, ordered: bool, max_context: int
) -> DataFrame:
    """A row for each bucket. The artists' positions are kept only if the contexts are to be `ordered`."""

    def group_by_context(batches: Batches) -> Iterator[pa.Table]:
        for bucket, found, dropped in each_bucket(batches):
            if found is None:
                yield packed(_GROUPED, dropped=dropped)
                continue
            contexts, facts = group_contexts(found, source, now, dropped)
            facts |= {"contexts": len(contexts.owner), "listeners": int(contexts.listeners()[-1]) + 1}
            libraries = Libraries.of(contexts) if has_listeners(source) else None
            if libraries:
                facts["account_size"], facts["accounts"] = np.unique(libraries.sizes(), return_counts=True)
            usage = _usage(contexts, libraries, artists, max_context)
            yield packed(_GROUPED, bucket=bucket, **contexts.columns(ordered), **usage, **facts, dropped=dropped)

    return map_batches(bucketed, group_by_context, _GROUPED)


def contexts_of(grouped: DataFrame) -> DataFrame:
    return grouped.where("bucket is not null").select("bucket", *CONTEXTS.names)


def collect_usage(grouped: DataFrame, artists: int, is_small: bool) -> tuple[pa.Table, Usage]:
    """Each bucket's counts, and the whole log's usage."""
    names = [f"of_{name}" for name in _USAGE]
    report, sums = collect_sums(grouped.drop(*CONTEXTS.names), ["of_artist"], names, is_small)
    dense = [np.bincount(sums["of_artist"].to_numpy(), sums[name].to_numpy(), artists) for name in names]
    return report, Usage(dense[0].astype(np.int32), dense[1].astype(np.int64), *dense[2:])


def _usage(contexts: Contexts, libraries: Libraries | None, artists: int, max_context: int) -> dict[str, np.ndarray]:
    artist = contexts.members.artist
    context = contexts.members.context
    ones = np.ones(len(artist), np.float32)
    usage = Usage(
        listeners=kernel.square_sums(artist, context.view(np.uint32), ones, contexts.listeners(), 1.0, artists),
        occurrences=np.bincount(artist, minlength=artists),
        pairs=np.bincount(artist, np.minimum(contexts.sizes(), max_context)[context], artists),
        plays=np.bincount(artist, contexts.members.plays, artists),
        log_amounts=libraries.log_amounts(artists) if libraries else np.zeros(artists),
    )
    seen = np.flatnonzero(usage.occurrences)
    return {"of_artist": seen} | {f"of_{name}": values[seen] for name, values in vars(usage).items()}
