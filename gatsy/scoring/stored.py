"""Reading a run's scorer and lists from the store, as numpy arrays."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.sparse import CsrArrays
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.lists import allowed_folder, direct_weights
from gatsy.store.tables import EDGES, open_part, read_parts, read_rows_of, read_table, under

_MAX_READ_THREADS = 16


def get_thread_count() -> int:
    """Return this rank's share of the machine's cores, for reading and writing Parquet."""
    return min(max(len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1), _MAX_READ_THREADS)


def read_lists(
    store: Store, files: list[Json], directory: str, artist_count: int, columns: Sequence[str] = ("score",)
) -> list[CsrArrays]:
    """Read a table of edges, and return a matrix for each of `columns`."""

    def read_part(record: Json) -> pa.Table:
        return open_part(store, record).read(["artist", "neighbor", *columns])

    with ThreadPoolExecutor(get_thread_count()) as pool:
        return convert_lists(list(pool.map(read_part, under(files, directory))), artist_count, columns)


def convert_lists(parts: Iterable[pa.Table], artist_count: int, columns: Sequence[str] = ("score",)) -> list[CsrArrays]:
    """Return a matrix for each of `columns`, from the parts of a table of edges, which is sorted by artist."""
    parts = list(parts) or [EDGES.empty_table()]

    def concatenate(column: str) -> np.ndarray:
        return np.concatenate([part[column].to_numpy() for part in parts])

    indptr = np.searchsorted(concatenate("artist"), np.arange(artist_count + 1, dtype=np.int32))
    indices = concatenate("neighbor")
    return [CsrArrays(indptr, indices, concatenate(column)) for column in columns]


def read_vectors(store: Store, files: list[Json], directory: str) -> np.ndarray:
    """Read [artists, d] from a table with a row for each artist of the graph."""
    values = read_table(store, files, directory, ["values"])["values"]
    return pc.list_flatten(values).to_numpy().reshape(len(values), -1).copy()


def scale_direct(lists: CsrArrays, record: Json, source: str) -> CsrArrays:
    """Return the direct term of a source's stored lists."""
    weights = direct_weights(lists.values, record["config"], source)
    return replace(lists, values=(record["score"]["direct"][source] * weights).astype(np.float32))


def read_scorer(store: Store, record: Json, with_direct: bool = True) -> Scorer:
    """Read the scorer of the run that `record` describes. Its reranker needs torch: see `load_scorer`."""
    files, term_widths = record["files"], record["score"]["vectors"]
    ids = read_table(store, files, paths.ARTISTS, ["id"])["id"].combine_chunks()
    embeddings = np.zeros((len(ids), sum(term_widths.values())), np.float32)
    # Version 0.2.0 has the bias only in a table of its own.
    bias = _read_column(store, files, paths.BIAS, len(ids))
    if under(files, paths.EMBEDDINGS):
        parts = list(read_parts(store, files, paths.EMBEDDINGS))
        rows = pc.index_in(pa.concat_tables(parts)["artist"], ids).to_numpy()
        for part_rows in np.split(rows, np.cumsum([len(part) for part in parts[:-1]], dtype=int)):
            part = parts.pop(0)
            embeddings[part_rows] = pc.list_flatten(part["embedding"]).to_numpy().reshape(-1, embeddings.shape[1])
            if "bias" in part.column_names:
                bias[part_rows] = part["bias"]

    direct = {}
    for name in record["score"]["direct"] if with_direct else ():
        (lists,) = read_lists(store, files, paths.of_source(allowed_folder(files, name), name), len(ids))
        direct[name] = scale_direct(lists, record, name)
    components = _read_column(store, files, paths.COMPONENTS, len(ids)).astype(np.int32)
    components[~embeddings.any(1)] = NO_COMPONENT
    return Scorer(embeddings, term_widths, bias, components, direct)


def read_pair_scorer(store: Store, record: Json, ids: Sequence[str], rows: Sequence[int], measures: Json) -> Scorer:
    """Read the scorer of two artists alone, as its rows 0 and 1. `measures` has each source's score for (0, 1)."""
    files, term_widths = record["files"], record["score"]["vectors"]
    embeddings = np.zeros((2, sum(term_widths.values())))
    bias = np.zeros(2)
    for index, artist in enumerate(ids):
        for row in read_rows_of(store, files, paths.EMBEDDINGS, artist):
            embeddings[index] = row["embedding"]
            # Version 0.2.0 has no such column.
            bias[index] = (
                row["bias"] if "bias" in row else _read_column(store, files, paths.BIAS, max(rows) + 1)[rows[index]]
            )

    direct = {}
    for name in record["score"]["direct"]:
        values = np.array([measures[name]] if measures.get(name) is not None else [])
        lists = CsrArrays(np.array([0, len(values), len(values)]), np.ones(len(values), np.int32), values)
        direct[name] = scale_direct(lists, record, name)
    return Scorer(embeddings, term_widths, bias, np.zeros(2, np.int32), direct)


def _read_column(store: Store, files: list[Json], directory: str, artist_count: int) -> np.ndarray:
    """Read a value for each artist, or return zeros if the run has no such table."""
    return (
        read_vectors(store, files, directory)[:, 0] if under(files, directory) else np.zeros(artist_count, np.float32)
    )
