"""Shavitt and Weinsberg's k-means over listeners' collections, in Spark MLlib.

The collections are read from the log each time and never stored.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.ml.clustering import KMeans
from pyspark.ml.linalg import SparseVector
from pyspark.sql import SparkSession

from gatsy.arrays.cells import lists
from gatsy.errors import InputError
from gatsy.explore.centroids import SMALLEST_GROUP, Centroids, collection, nearest, profile
from gatsy.graph.source import Job, SourceGraph
from gatsy.ingest.artists import Artists
from gatsy.ingest.contexts import Contexts
from gatsy.ingest.run_inputs import RunInputs
from gatsy.ingest.sources import ingest, vocabularies
from gatsy.spark.packing import (
    PACKED_BATCHES,
    Batches,
    Cache,
    count_cores,
    each_row,
    is_connect,
    map_batches,
    wrong_input_raised,
)
from gatsy.spark.session import sql_settings

_COLLECTIONS = pa.schema([("artists", pa.list_(pa.int32())), ("plays", pa.list_(pa.float64()))])
_MEMBERS = 30


@dataclass(frozen=True)
class Collections:
    spark: SparkSession
    vectors: RDD[SparseVector]
    ids: list[str]
    names: list[str]
    raw: bool

    @classmethod
    def read(cls, inputs: RunInputs, cache: Cache, source: str, raw: bool) -> "Collections":
        spark = inputs.spark
        if spark is None or is_connect(spark):
            raise InputError("collections cannot be clustered through Spark Connect. Unset SPARK_REMOTE.")
        with wrong_input_raised():
            ingested = {source: ingest(inputs, cache, f"sources.{source}", inputs.run.config.sources[source])}
            artists = Artists.gather(inputs, vocabularies(ingested))
            with sql_settings(spark, PACKED_BATCHES):
                contexts = SourceGraph(Job(artists, cache, count_cores(spark)), source, ingested[source]).contexts
                rows = map_batches(contexts, _by_listener, _COLLECTIONS).rdd

        count = len(artists)
        vectors = rows.map(lambda row: SparseVector(count, row.artists, profile(np.array(row.plays), raw)))
        return cls(spark, vectors.cache(), artists.identity.ids.to_pylist(), artists.identity.names.to_pylist(), raw)

    def cluster(self, k: int, seed: int) -> Centroids:
        frame = self.spark.createDataFrame(self.vectors.map(lambda vector: (vector,)), ["features"])
        assigned = KMeans(k=max(k, 2), seed=seed).fit(frame).transform(frame).rdd
        partial_sums = assigned.mapPartitions(partial(_sums, artists=len(self.ids)))
        totals = partial_sums.reduceByKey(np.add).values().collect()

        tables: list[pa.Table] = []
        for values, holders in sorted(totals, key=lambda total: -total[1, -1]):
            table = self._centroid(len(tables), values[:-1], holders[:-1], listeners=int(holders[-1]))
            if table.num_rows:
                tables.append(table)
        if not tables:
            raise InputError(
                f"no cluster has an artist that {SMALLEST_GROUP} of its listeners hold. Ask for fewer clusters."
            )
        return Centroids(pa.concat_tables(tables), self.raw)

    def _centroid(self, cluster: int, sums: np.ndarray, holders: np.ndarray, listeners: int) -> pa.Table:
        """The artists that enough of its listeners hold, strongest first."""
        shown = np.flatnonzero(holders >= SMALLEST_GROUP)
        shown = shown[np.argsort(-sums[shown], kind="stable")]
        return pa.table(
            {
                "cluster": np.full(len(shown), cluster),
                "listeners": np.full(len(shown), listeners),
                "artist": [self.ids[artist] for artist in shown],
                "name": [self.names[artist] for artist in shown],
                "holders": holders[shown].astype(int),
                "mean": sums[shown] / listeners,
            }
        )

    def recommend(self, centroids: Centroids, written: list[str]) -> list[tuple[str, str, float]]:
        """What the nearest members of the collection's cluster hold: id, name, the share that hold it."""
        held = collection(written, self.ids, self.names)
        own = SparseVector(len(self.ids), held, profile(np.ones(len(held)), self.raw))
        dense = centroids.matrix(self.ids)
        squares = (dense**2).sum(1)
        cluster = nearest(dense, squares, own.indices, own.values)

        shared = self.spark.sparkContext.broadcast(dense)
        members = self.vectors.filter(lambda each: nearest(shared.value, squares, each.indices, each.values) == cluster)
        closest = members.takeOrdered(_MEMBERS, key=lambda each: float(own.squared_distance(each)))

        counts = Counter(int(artist) for member in closest for artist in np.setdiff1d(member.indices, held))
        shown = [artist for artist in counts if counts[artist] >= SMALLEST_GROUP]
        shown.sort(key=lambda artist: (-counts[artist], artist))
        return [(self.ids[artist], self.names[artist], counts[artist] / len(closest)) for artist in shown]


def _sums(rows: Iterator[tuple[SparseVector, int]], artists: int) -> Iterator[tuple[int, np.ndarray]]:
    """By cluster, [2, artists + 1]: each artist's sum, and its holders. The last column's holders are all listeners."""
    totals: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((2, artists + 1)))
    for vector, cluster in rows:
        totals[cluster][0, vector.indices] += vector.values
        totals[cluster][1, np.append(vector.indices, artists)] += 1
    yield from totals.items()


def _by_listener(batches: Batches) -> Iterator[pa.Table]:
    for contexts in map(Contexts.of, each_row(batches)):
        members = contexts.members
        listener = contexts.listeners()[members.context].astype(np.int64)
        keys, member = np.unique(listener << 32 | members.artist, return_inverse=True)
        sizes = np.bincount(keys >> 32)
        columns = keys.astype(np.int32), np.bincount(member, members.plays)
        yield pa.table([lists(pa.array(column), sizes) for column in columns], _COLLECTIONS)
