"""The stored centroids of a log's collections, and recommending from them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gatsy.errors import InputError
from gatsy.names import find_artists
from gatsy.store import paths
from gatsy.store.base import Store

# No figure that is written or shown rests on fewer listeners than this.
SMALLEST_GROUP = 5


def profile(plays: np.ndarray, raw: bool) -> np.ndarray:
    """A collection's values. Raw counts, as in the survey, let the heaviest listeners form clusters of one."""
    return plays if raw else np.log1p(plays) / np.linalg.norm(np.log1p(plays))


@dataclass(frozen=True)
class Centroids:
    table: pa.Table  # cluster, listeners, artist, name, holders, mean
    raw: bool

    def write(self, store: Store, source: str) -> str:
        key = paths.centroids(source)
        sink = pa.BufferOutputStream()
        pq.write_table(self.table.replace_schema_metadata({"raw": str(self.raw)}), sink)
        store.write(key, sink.getvalue().to_pybytes())
        return store.address(key)

    @classmethod
    def read(cls, store: Store, source: str) -> "Centroids":
        data = store.read(paths.centroids(source))
        if data is None:
            raise InputError(f"{store.location} has no clusters of {source}. Run `gatsy cluster-collections` first.")
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        return cls(table, table.schema.metadata[b"raw"] == b"True")

    def matrix(self, ids: list[str]) -> np.ndarray:
        """[clusters, ids]"""
        place = {artist: at for at, artist in enumerate(ids)}
        cluster = self.table["cluster"].to_numpy()
        column = np.array([place.get(artist, -1) for artist in self.table["artist"].to_pylist()])
        dense = np.zeros((cluster.max() + 1, len(ids)))
        dense[cluster[column >= 0], column[column >= 0]] = self.table["mean"].to_numpy()[column >= 0]
        return dense

    def recommend(self, written: list[str]) -> list[tuple[str, str, float]]:
        """The nearest centroid's strongest artists that the collection lacks: id, name, mean."""
        names = dict(zip(self.table["artist"].to_pylist(), self.table["name"].to_pylist(), strict=True))
        ids = list(names)
        held = collection(written, ids, list(names.values()))
        dense = self.matrix(ids)

        means = dense[nearest(dense, (dense**2).sum(1), held, profile(np.ones(len(held)), self.raw))]
        means[held] = 0
        return [(ids[at], names[ids[at]], float(means[at])) for at in np.argsort(-means, kind="stable") if means[at]]


def collection(written: list[str], ids: list[str], names: list[str]) -> np.ndarray:
    """The places of the given ids or names. Unknown ones are passed over, as any real collection has some."""
    found = zip(find_artists(written, ids, names), find_artists(written, names, names), strict=True)
    places = [by_name if by_id is None else by_id for by_id, by_name in found]
    held = np.unique([place for place in places if place is not None])
    if not len(held):
        raise InputError("none of these artists is held by enough listeners to be in a cluster.")
    return held


def nearest(centroids: np.ndarray, squares: np.ndarray, held: np.ndarray, values: np.ndarray) -> int:
    """The centroid nearest to a collection that has these values at `held`. `squares` are their squared lengths."""
    return int(np.argmin(squares - 2 * centroids[:, held] @ values))
