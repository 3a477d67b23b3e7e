"""What tasks write: each source's files, and the pairs from which degrees are counted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.parallel import distinct, pair_keys, spread
from gatsy.ingest.accounting import DROPPED
from gatsy.spark.packing import packed
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json
from gatsy.store.tables import EDGES, write_table

FILE = pa.struct(
    [("path", pa.string()), ("bytes", pa.int64()), ("sha256", pa.string()), ("first", pa.int32()), ("rows", pa.int64())]
)
TILE = pa.struct([("seconds", pa.float64()), ("occurrences", pa.int64()), ("bytes", pa.int64())])
# A row has a file's record, a tile's cost, dropped rows, or one bucket's pairs.
WRITTEN = pa.schema(
    [
        ("source", pa.string()),
        ("file", FILE),
        ("tile", TILE),
        ("dropped", DROPPED),
        ("bucket", pa.int32()),
        ("pairs", pa.list_(pa.int64())),
    ]
)


@dataclass(frozen=True)
class Output:
    attempt: Attempt
    source: str
    pair_buckets: int

    def write(self, folder: str, part: int, table: pa.Table) -> Json:
        return write_table(self.attempt, paths.of_source(folder, self.source), part, table)

    def write_edges(self, folder: str, part: int, *columns: np.ndarray) -> pa.Table:
        return self.report(file=self.write(folder, part, pa.table(list(columns), schema=EDGES)))

    def report(self, **cells: object) -> pa.Table:
        return packed(WRITTEN, source=self.source, **cells)

    def pairs(self, artist: np.ndarray, neighbor: np.ndarray) -> Iterator[pa.Table]:
        """Undirected pairs, each as one integer."""
        keys = distinct(pair_keys(np.minimum(artist, neighbor), np.maximum(artist, neighbor)))
        for bucket, at in spread(keys.astype(np.int32) % self.pair_buckets, self.pair_buckets):
            yield packed(WRITTEN, bucket=bucket, pairs=keys[at])


def files_in(report: pa.Table) -> list[Json]:
    """From a column `file`, or `files`."""
    column = report["file"] if "file" in report.column_names else pc.list_flatten(report["files"])
    records = column.drop_null().to_pylist()
    return [{key: value for key, value in record.items() if value is not None} for record in records]
