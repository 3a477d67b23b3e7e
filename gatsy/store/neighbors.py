"""Reading a whole neighbor table. Its ids repeat, so they are kept as Parquet's dictionaries for as long as can be."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.tables import read_file, under

IDS = ("artist", "neighbor")


def read_encoded(store: Store, files: list[Json], columns: list[str]) -> Iterator[pa.Table]:
    """The parts, with dictionaries for their ids. Of `columns`, those that the files lack are left out."""
    for record in under(files, paths.NEIGHBORS):
        yield pq.ParquetFile(pa.BufferReader(read_file(store, record)), read_dictionary=IDS).read(columns)


def down_to(part: pa.Table, rank: int) -> pa.Table:
    return part.filter(pc.less_equal(part["rank"], rank))


def decoded(part: pa.Table) -> pa.Table:
    """With strings for its ids."""
    return part.cast(pa.schema([field.with_type(pa.string()) if field.name in IDS else field for field in part.schema]))


def mentions(column: pa.ChunkedArray, ids: pa.Array) -> bool:
    """Whether an encoded column, as it was read, holds one of these ids."""
    return any(pc.is_in(chunk.dictionary, ids).true_count for chunk in column.chunks)


def as_rows(part: pa.Table, ids: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Where an encoded part's artists, and its neighbors, stand among the run's `ids`.

    Each call first hashes all the ids, so it is best made with many more entries than there are ids.
    """
    chunks = [chunk for name in IDS for chunk in part[name].chunks]
    found = pc.index_in(pa.chunked_array([chunk.dictionary for chunk in chunks]), ids).to_numpy()
    dictionaries = np.split(found, np.cumsum([len(chunk.dictionary) for chunk in chunks[:-1]]))
    rows = np.concatenate([own.take(chunk.indices.to_numpy()) for own, chunk in zip(dictionaries, chunks, strict=True)])
    return rows[: part.num_rows], rows[part.num_rows :]


def is_shared(lists: pa.Table, others: pa.Table) -> np.ndarray:
    """For each entry of `lists`, whether `others` has the same artist and neighbor."""
    both = pa.concat_tables([lists.select(IDS), others.select(IDS)])
    pairs = _numbered(both["artist"]) << 32 | _numbered(both["neighbor"])
    own = pairs[: lists.num_rows]
    # The last pair is above all others, so that every search finds a place.
    theirs = np.sort(np.append(pairs[lists.num_rows :], np.iinfo(np.int64).max))
    return theirs[theirs.searchsorted(own)] == own


def _numbered(ids: pa.ChunkedArray) -> np.ndarray:
    numbers = [chunk.indices for chunk in ids.dictionary_encode().chunks]
    return pa.chunked_array(numbers, pa.int32()).to_numpy().astype(np.int64)
