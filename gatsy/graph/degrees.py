"""Degrees in the fused, undirected graph of the stored lists."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.parallel import distinct, unpacked
from gatsy.spark.packing import Batches, collect_sums, fits_the_driver, groups, map_batches, packed, shuffle

_DEGREES = pa.schema([("artist", pa.list_(pa.int32())), ("degree", pa.list_(pa.int32()))])


def collect_degrees(pairs: DataFrame, buckets: int, artists: int) -> np.ndarray:
    def count_degrees(batches: Batches) -> Iterator[pa.Table]:
        for _, table in groups(batches, "bucket"):
            keys = distinct(unpacked(table, "pairs"))
            degree = np.bincount(keys >> 32, minlength=artists) + np.bincount(keys & 0xFFFFFFFF, minlength=artists)
            yield packed(_DEGREES, artist=np.flatnonzero(degree), degree=degree[degree > 0])

    degrees = map_batches(shuffle(pairs, "bucket", buckets), count_degrees, _DEGREES)
    _, sums = collect_sums(degrees, ["artist"], ["degree"], fits_the_driver(buckets * artists))
    return np.bincount(sums["artist"].to_numpy(), sums["degree"].to_numpy(), artists).astype(np.int32)
