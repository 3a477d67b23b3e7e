"""Sources that need no kernel: given edges and features."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.cells import lists
from gatsy.arrays.parallel import pair_keys, spread, starts
from gatsy.config.sources import Edges
from gatsy.graph.grouping import BUCKETED, each_bucket, into_buckets
from gatsy.graph.measures import MEASURES
from gatsy.graph.output import WRITTEN, Output
from gatsy.ingest.occurrences import Occurrences
from gatsy.ingest.translation import Translation
from gatsy.spark.packing import Batches, each_row, map_batches, packed, shuffle
from gatsy.store import paths


def direct_edges(
    occurrences: DataFrame, source: Edges, translation: Translation, artists: int, blocks: int
) -> DataFrame:
    """Each edge with its weight, in each direction that it has, in the task of its artist's block."""

    def direct_edges(batches: Batches) -> Iterator[pa.Table]:
        dropped: Counter[str] = Counter()
        for row in each_row(batches):
            given = translation.apply(Occurrences.of(row), dropped)
            given = given.without(given.artist == given.neighbor, "own neighbor", dropped)
            edges = Occurrences(given.row, given.artist, neighbor=given.neighbor, weight=_weights(given, source))
            reverse = edges.with_(artist=edges.neighbor, neighbor=edges.artist)
            for each in [edges] if source.directed else [edges, reverse]:
                for block, at in spread(_block(each.artist, artists, blocks), blocks):
                    yield packed(BUCKETED, bucket=block, **vars(each.take(at)))
        yield packed(BUCKETED, bucket=0, dropped=dropped)

    return shuffle(map_batches(occurrences, direct_edges, BUCKETED), "bucket", blocks)


def write_edges(directed: DataFrame, output: Output) -> DataFrame:
    """A pair that is given twice keeps its greater weight."""

    def write_edges(batches: Batches) -> Iterator[pa.Table]:
        for block, edges, dropped in each_bucket(batches):
            yield output.report(dropped=dropped)
            if edges is None:
                continue
            assert edges.neighbor is not None and edges.weight is not None
            keys = pair_keys(edges.artist, edges.neighbor)
            order = np.argsort(keys)
            first = np.flatnonzero(starts(keys[order]))
            artist = edges.artist[order[first]]
            neighbor = edges.neighbor[order[first]]
            weight = np.maximum.reduceat(edges.weight[order], first)

            # A positive float's bits sort as it does, and one integer key is faster than two.
            order = np.argsort(pair_keys(artist, 0x7FFFFFFF - weight.view(np.int32)), kind="stable")
            shared = np.zeros(len(order), np.int32)
            yield output.write_edges(paths.EDGES, block, artist[order], neighbor[order], weight[order], shared)
            yield from output.pairs(artist, neighbor)

    return map_batches(directed, write_edges, WRITTEN)


def write_features(
    occurrences: DataFrame, translation: Translation, artists: int, blocks: int, output: Output
) -> DataFrame:
    """Write each artist's vector: the mean of its rows, NaN where none of them has a value."""

    def write_features(batches: Batches) -> Iterator[pa.Table]:
        for block, found, dropped in each_bucket(batches):
            yield output.report(dropped=dropped)
            if found is None:
                continue
            found = found.take(np.lexsort((found.row, found.artist)))
            assert found.values is not None
            first = np.flatnonzero(starts(found.artist))
            counts = np.add.reduceat(~np.isnan(found.values), first, dtype=np.int32)
            sums = np.add.reduceat(np.nan_to_num(found.values), first, dtype=float)
            means = np.where(counts > 0, sums / counts.clip(min=1), np.nan).astype(np.float32)

            vectors = lists(pa.array(means.ravel()), np.full(len(first), means.shape[1]))
            table = pa.table({"artist": found.artist[first], "values": vectors})
            yield output.report(file=output.write(paths.FEATURES, block, table))

    bucketed = into_buckets(occurrences, translation, lambda found: _block(found.artist, artists, blocks), blocks)
    return map_batches(bucketed, write_features, WRITTEN)


def _block(artist: np.ndarray, artists: int, blocks: int) -> np.ndarray:
    return artist.astype(np.int64) * blocks // artists


def _weights(edges: Occurrences, source: Edges) -> np.ndarray:
    if edges.weight is None or not len(edges.row):
        return np.ones(len(edges.row), np.float32)
    if source.measure is None or edges.values is None:
        return edges.weight
    formula = np.vectorize(MEASURES[source.measure].formula, [np.float32])
    return formula(edges.weight.astype(float), 0, *edges.values.T.astype(float), None)
