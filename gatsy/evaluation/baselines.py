"""Rankings that need no training. Each maps [rows] to [rows, artists] scores, which are 0 where it has no evidence."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gatsy.model.sparse import CsrMatrix

Baseline = Callable[[Tensor], Tensor]
_DAMPING = 0.85
PAGERANK_STEPS = 16


def score_adamic_adar(graph: CsrMatrix, rows: Tensor) -> Tensor:
    adjacency = graph.with_values(torch.ones_like(graph.values))
    inverse_log_degrees = 1 / graph.row_sizes.clamp(min=2).log()
    return adjacency.spmm((_to_dense_rows(adjacency, rows) * inverse_log_degrees).T).T


def score_personalized_pagerank(graph: CsrMatrix, rows: Tensor) -> Tensor:
    """Return PageRank times degree^-0.25, which ranks better than plain PageRank does."""
    # With P = D^-1/2 W D^-1/2, the walk W D^-1 is P between two scalings.
    propagation = graph.normalize_symmetric()
    start = x = graph.values.new_zeros(graph.row_count, len(rows)).scatter_(0, rows[None], 1)
    for _ in range(PAGERANK_STEPS):
        x = propagation.spmm(x).mul_(_DAMPING).add_(start, alpha=1 - _DAMPING)
    return x.mul_((graph.sum_rows().sqrt() * graph.row_sizes.clamp(min=1) ** -0.25)[:, None]).T


def make_baselines(lists: CsrMatrix, graph: CsrMatrix, popularity: Tensor) -> dict[str, Baseline]:
    """`lists` is the sum of the sources' lists, and `graph` the undirected graph of their first entries."""
    return {
        "direct": partial(_to_dense_rows, lists),
        "popularity": lambda rows: popularity.repeat(len(rows), 1),
        "adamic-adar": partial(score_adamic_adar, graph),
        "pagerank": partial(score_personalized_pagerank, graph),
    }


def _to_dense_rows(matrix: CsrMatrix, rows: Tensor) -> Tensor:
    row_indices, entries = matrix.locate_rows(rows)
    dense = matrix.values.new_zeros(len(rows), matrix.column_count)
    return dense.index_put_((row_indices, matrix.indices[entries].long()), matrix.values[entries])
