"""Each artist's best neighbors under a scorer."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from gatsy.distributed.collectives import all_reduce_max
from gatsy.distributed.context import DistributedContext
from gatsy.model.sparse import CsrMatrix
from gatsy.model.topk import select_top_k, split_by_budget
from gatsy.scoring.inverted_file import InvertedFile
from gatsy.scoring.scorer import Scorer

# Up to this many columns, or an eighth as many rows, scoring all pairs costs little more than building an index.
MAX_EXACT_COLUMNS = {"cpu": 30_000, "cuda": 300_000}
_MIN_RERANKED = 200
_EXTRA_RERANKED = 100


class TopK(NamedTuple):
    neighbors: Tensor  # [rows, k] int32, padded with -1
    scores: Tensor  # [rows, k], padded with -inf

    def to_matrix(self, artist_count: int) -> CsrMatrix:
        return CsrMatrix.from_padded(self.neighbors, self.scores, artist_count)


def find_top_k(
    scorer: Scorer,
    rows: Tensor,
    k: int,
    context: DistributedContext,
    candidates: Tensor | None = None,
    excluded: CsrMatrix | None = None,
) -> TopK:
    """Return the lists of the sorted `rows`, on every rank. `candidates` masks who may be a neighbor."""
    shape = len(rows), min(k, scorer.artist_count)
    neighbors = torch.full(shape, -1, dtype=torch.int32, device=rows.device)
    scores = torch.full(shape, -torch.inf, device=rows.device)
    is_column = scorer.is_known if candidates is None else scorer.is_known & candidates
    for block, columns in _iterate_blocks(scorer, rows[scorer.is_known[rows]], is_column, context):
        for chunk in split_by_budget(block, len(columns)):
            best, values = _rank_block(scorer, chunk, columns, k, excluded)
            indices = torch.searchsorted(rows, chunk)
            neighbors[indices, : best.shape[1]] = best.int()
            scores[indices, : best.shape[1]] = values
    return TopK(all_reduce_max(neighbors, context), all_reduce_max(scores, context))


def _iterate_blocks(
    scorer: Scorer, rows: Tensor, is_column: Tensor, context: DistributedContext
) -> Iterable[tuple[Tensor, Tensor]]:
    """Return this rank's rows and the columns to score them against: all or, if those are too many, likely ones."""
    columns = is_column.nonzero()[:, 0]
    limit = MAX_EXACT_COLUMNS[rows.device.type]
    if len(columns) > limit and len(rows) > limit // 8:
        return InvertedFile.build(scorer, is_column, context).iterate_blocks(rows, context)
    rows = context.select_shard(rows)
    return [(rows, columns)] if len(rows) and len(columns) else []


def _rank_block(
    scorer: Scorer, rows: Tensor, columns: Tensor, k: int, excluded: CsrMatrix | None
) -> tuple[Tensor, Tensor]:
    depth = k if scorer.reranker is None else max(k, _MIN_RERANKED) + _EXTRA_RERANKED
    indices, values = select_top_k(scorer.score_block(rows, columns, excluded), depth)
    best = _gather_padded(columns.expand(len(rows), -1), indices)
    if scorer.reranker is None:
        return best, values
    best, order = best.sort(1)
    indices, values = select_top_k(values.gather(1, order) + scorer.reranker(rows, best.clamp(min=0)), k)
    return _gather_padded(best, indices), values


def _gather_padded(columns: Tensor, indices: Tensor) -> Tensor:
    return columns.gather(1, indices.clamp(min=0)).masked_fill(indices < 0, -1)
