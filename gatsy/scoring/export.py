"""Writing the tables. Parquet is encoded in a thread pool, beside the device's work on the next shard."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gatsy.arrays.cells import to_list_array
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import normalize_rows
from gatsy.model.sparse import CsrMatrix
from gatsy.progress import Advance
from gatsy.scoring.calibration import Calibration, look_up_support
from gatsy.scoring.retrieval import TopK
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import Scorer
from gatsy.scoring.stored import get_thread_count
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json
from gatsy.store.lists import allowed_folder
from gatsy.store.tables import EMBEDDINGS, NEIGHBORS, write_table

_SHARD_ARTISTS = 16_384
_SHARD_ENTRIES = 4_000_000
_MAP_ARTISTS = 1000
_MIN_MAP_ARTISTS = 10
# Rank 0 draws the map, and writes so many fewer shards.
_MAP_COST_IN_SHARDS = 6


class TableWriter:
    """Builds and writes tables in threads, with a bounded queue."""

    def __init__(self, attempt: Attempt, pool: ThreadPoolExecutor, max_pending: int) -> None:
        self.files: list[Json] = []
        self._attempt = attempt
        self._pool = pool
        self._max_pending = max_pending
        self._pending: deque[Future[Json]] = deque()

    def submit(self, directory: str, part: int, build_table: Callable[..., pa.Table], *arguments: object) -> None:
        """Write `build_table(*arguments)`. Tensors among `arguments` are passed as numpy arrays."""
        self.wait(self._max_pending)
        values = [value.cpu().numpy() if isinstance(value, Tensor) else value for value in arguments]
        self._pending.append(
            self._pool.submit(lambda: write_table(self._attempt, directory, part, build_table(*values)))
        )

    def submit_vectors(self, directory: str, vectors: Tensor) -> None:
        """Write [artists, d], with a row for each artist of the graph."""
        for part, rows in enumerate(vectors.split(_SHARD_ENTRIES * 8 // vectors.shape[1])):
            self.submit(directory, part, lambda values: pa.table({"values": to_list_array(values)}), rows)

    def wait(self, max_pending: int = 0) -> None:
        while len(self._pending) > max_pending:
            self.files.append(self._pending.popleft().result())


@contextmanager
def open_writer(attempt: Attempt) -> Iterator[TableWriter]:
    thread_count = get_thread_count()
    with ThreadPoolExecutor(thread_count) as pool:
        writer = TableWriter(attempt, pool, 2 * thread_count + 2)
        yield writer
        writer.wait()


def export_map(data: RunData, scorer: Scorer, writer: TableWriter) -> None:
    """Write a t-SNE layout of the best-known artists in the unit square, for the report."""
    rows = data.get_column("popularity").argsort(descending=True, stable=True)
    rows = rows[scorer.is_known[rows]][:_MAP_ARTISTS]
    if scorer.term_widths and len(rows) >= _MIN_MAP_ARTISTS:
        vectors = normalize_rows(scorer.embeddings[rows])
        writer.submit(paths.MAP, 0, _build_map_table, rows, (1 - vectors @ vectors.T).clamp(min=0))


def export_tables(
    data: RunData,
    scorer: Scorer,
    top_k: TopK,
    rotation: Tensor | None,
    calibration: Calibration | None,
    popularity: Tensor,
    writer: TableWriter,
    context: DistributedContext,
    advance: Advance,
) -> None:
    """Write this rank's shards of `neighbors` and `embeddings`. Shards do not depend on the number of ranks."""
    artist_count = data.artist_count
    shard_size = max(min(_SHARD_ARTISTS, _SHARD_ENTRIES // data.config.neighbors.k, -(-artist_count // 4)), 256)
    starts = range(0, artist_count, shard_size)
    share = context.get_shard(len(starts) + _MAP_COST_IN_SHARDS)
    starts = starts[max(share.start - _MAP_COST_IN_SHARDS, 0) : max(share.stop - _MAP_COST_IN_SHARDS, 0)]
    if not starts:
        return
    local_rows = slice(starts[0], min(starts[-1] + shard_size, artist_count))
    local_lists = CsrMatrix.from_padded(top_k.neighbors[local_rows], top_k.scores[local_rows], artist_count)
    local_support = local_lists.with_values(look_up_support(local_lists, local_rows, _read_shared_lists(data)))

    ids = data.artists["id"].combine_chunks()
    for done_count, start in enumerate(starts, 1):
        rows = torch.arange(start, min(start + shard_size, artist_count), device=context.device)
        shard = slice(start - local_rows.start, start - local_rows.start + len(rows))
        lists, support = local_lists.slice_rows(shard), local_support.slice_rows(shard).values
        confidence = calibration.predict(lists, rows, support, popularity) if calibration else None
        if confidence is not None and data.config.neighbors.min_confidence:
            is_kept = confidence >= data.config.neighbors.min_confidence
            lists, support, confidence = lists.filter_entries(is_kept), support[is_kept], confidence[is_kept]
        if lists.entry_count:
            columns = lists.get_row_ids() + start, (lists.get_ranks() + 1).short(), lists.indices, lists.values
            writer.submit(paths.NEIGHBORS, start, _build_neighbor_table, ids, *columns, support, confidence)

        rows = rows[scorer.is_known[rows]]
        if scorer.term_widths and len(rows):
            vectors = scorer.embeddings[rows] if rotation is None else scorer.embeddings[rows] @ rotation
            writer.submit(paths.EMBEDDINGS, start, _build_embedding_table, ids, rows, vectors, scorer.bias[rows])
        advance(done_count, len(starts))


def _read_shared_lists(data: RunData) -> Iterator[list[CsrMatrix]]:
    """Yield the stored lists of each log or, without a log, of each source of terms, with their shared counts."""
    for name in data.get_source_names("log") or data.get_source_names("terms"):
        directories = {paths.EDGES, allowed_folder(data.files, name)}
        yield [data.read_host_lists(directory, name, "shared")[0].to(data.device) for directory in directories]


def _build_neighbor_table(
    ids: pa.Array, artists: np.ndarray, ranks: np.ndarray, neighbors: np.ndarray, *values: np.ndarray | None
) -> pa.Table:
    columns = [pa.nulls(len(ranks), pa.float32()) if column is None else column for column in values]
    return pa.table([ids.take(artists), ranks, ids.take(neighbors), *columns], schema=NEIGHBORS)


def _build_embedding_table(ids: pa.Array, rows: np.ndarray, vectors: np.ndarray, bias: np.ndarray) -> pa.Table:
    return pa.table([ids.take(rows), to_list_array(vectors), bias], schema=EMBEDDINGS)


def _build_map_table(rows: np.ndarray, distances: np.ndarray) -> pa.Table:
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import minmax_scale

    layout = TSNE(metric="precomputed", init="random", perplexity=min(30, len(rows) // 4), max_iter=400, random_state=0)
    points = minmax_scale(layout.fit_transform(distances))
    return pa.table({"index": rows, "x": points[:, 0], "y": points[:, 1]})
