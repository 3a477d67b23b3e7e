"""`support`, and `confidence`: the chance that an independent sample of the same size puts a neighbor in the top 50."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gatsy.distributed.collectives import all_reduce_sum
from gatsy.distributed.context import DistributedContext
from gatsy.model.hashing import hash_splitmix64, hash_to_uniform
from gatsy.model.sparse import CsrMatrix, add_matrices, add_transposes
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import Scorer

_RECURRENCE_DEPTH = 50
_MAX_DEPTH = 200
_QUERY_COUNT = 2000
_RIDGE = 1.0
_NEWTON_STEPS = 10


def look_up_support(lists: CsrMatrix, rows: slice, sources: Iterable[Sequence[CsrMatrix]]) -> Tensor:
    """Return the support of each entry of `lists`, which are those of `rows`.

    Each source is some lists of shared counts. It adds a pair's count if the pair is listed for either artist.
    """
    support = torch.zeros_like(lists.indices)
    for shared_lists in sources:
        counts = []
        start = 0
        for block in add_transposes(shared_lists, rows):
            counts.append(block.coalesce("amax").look_up(lists.slice_rows(slice(start, start + block.row_count))))
            start += block.row_count
        support += torch.cat(counts)
    return support


@dataclass(frozen=True)
class Calibration:
    """A logistic model of a pair's rank, score and support, and of both artists' popularity."""

    weights: Tensor

    def predict(self, lists: CsrMatrix, rows: Tensor, support: Tensor, popularity: Tensor) -> Tensor:
        """Return the confidence of each entry of `lists`, which are those of `rows`."""
        return (_compute_features(lists, rows, support, popularity) @ self.weights).sigmoid()


@dataclass(frozen=True)
class FoldPredictions:
    """The lists that one fold gives a sample of the artists."""

    is_listed: Tensor
    """[artists]: who would have a list in a run of this fold alone."""
    lists: CsrMatrix
    """With a row for every artist."""
    features: Tensor  # [entries, features]


def predict_fold(
    data: RunData,
    scorer: Scorer,
    is_kept: Tensor,
    popularity: Tensor,
    shared_lists: Iterable[CsrMatrix],
    context: DistributedContext,
) -> FoldPredictions:
    """`is_kept` marks the artists that are not too rare in the fold, and `shared_lists` has each source's counts."""
    is_listed = scorer.is_known & is_kept
    queries = _sample_queries(data, is_listed)
    depth = max(_RECURRENCE_DEPTH, min(data.config.neighbors.k, _MAX_DEPTH))
    lists = find_top_k(scorer, queries, depth, context, data.get_column("allowed") & is_listed).to_matrix(
        len(is_listed)
    )

    is_query = torch.zeros_like(is_listed).index_fill_(0, queries, True)
    support = torch.zeros_like(lists.indices)
    for shared in shared_lists:
        incoming = shared.filter_entries(is_query.index_select(0, shared.indices)).transpose()
        support += (
            add_matrices([shared.select_rows(queries), incoming.select_rows(queries)]).coalesce("amax").look_up(lists)
        )
    sizes = torch.zeros_like(is_listed, dtype=torch.long).index_copy_(0, queries, lists.row_sizes)
    by_artist = CsrMatrix.from_sizes(sizes, lists.indices, lists.values, len(is_listed))
    return FoldPredictions(is_listed, by_artist, _compute_features(lists, queries, support, popularity))


def fit_calibration(
    data: RunData, first: FoldPredictions, second: FoldPredictions, context: DistributedContext
) -> Calibration | None:
    """Fit to whether each fold's neighbors recur in the other's lists. Return None if a fold has no lists."""
    if not first.lists.entry_count or not second.lists.entry_count:
        return None
    # Where the other fold lacks an artist, none of its neighbors recurs.
    queries = _sample_queries(data, first.is_listed | second.is_listed)
    examples = []
    for fold, other in ((first, second), (second, first)):
        recurs = torch.isin(fold.lists.get_keys(), other.lists.truncate_rows(_RECURRENCE_DEPTH).get_keys())
        # The first ranks are what users see. Beyond ten, an entry is sampled with probability 10 / rank.
        is_sampled = hash_to_uniform(fold.lists.get_keys(), 0) * (fold.lists.get_ranks() + 1) < 10
        mask = is_sampled & torch.isin(fold.lists.get_row_ids(), queries)
        examples.append((fold.features[mask], recurs[mask]))
    features, outcomes = (context.select_shard(torch.cat(parts)) for parts in zip(*examples, strict=True))
    return Calibration(fit_logistic_regression(features, outcomes, context).float())


def fit_logistic_regression(features: Tensor, outcomes: Tensor, context: DistributedContext) -> Tensor:
    """Return the coefficients, by Newton's method on each rank's own examples."""
    features = features.double()
    coefficients = features.new_zeros(features.shape[1])
    ridge = _RIDGE * torch.eye(len(coefficients), dtype=torch.double, device=features.device)
    for _ in range(_NEWTON_STEPS):
        probabilities = (features @ coefficients).sigmoid()
        gradient = all_reduce_sum((probabilities - outcomes.double()) @ features, context)
        hessian = all_reduce_sum((features.T * (probabilities * (1 - probabilities))) @ features, context)
        coefficients -= torch.linalg.solve(hessian + ridge, gradient + _RIDGE * coefficients)
    return coefficients


def _sample_queries(data: RunData, mask: Tensor) -> Tensor:
    """Return the first artists of `mask` in one random order of all artists, sorted."""
    order = hash_splitmix64(data.get_column("hash"), 0).argsort()
    return order[mask[order]][:_QUERY_COUNT].sort().values


def _compute_features(lists: CsrMatrix, rows: Tensor, support: Tensor, popularity: Tensor) -> Tensor:
    scores = lists.values
    log_rank = (lists.get_ranks() + 1.0).log()
    margins = [
        scores - scores[lists.expand_rows(lists.indptr[:-1] + lists.row_sizes.clamp(max=depth) - 1)]
        for depth in (1, 10, _RECURRENCE_DEPTH)
    ]
    log_counts = lists.expand_rows(popularity[rows].log1p()), popularity[lists.indices].log1p()
    rarities = [(-values / 2).exp() for values in log_counts]
    columns = [scores, *margins, support.float().log1p(), (support > 0).float()]
    columns += [*log_counts, *rarities, torch.minimum(*log_counts), rarities[0] * rarities[1], log_rank]
    overlap = support * rarities[0] * rarities[1]
    extras = [
        overlap,
        overlap.sqrt(),
        rarities[0] ** 4,
        rarities[1] ** 4,
        margins[2] * log_counts[0],
        margins[2] * log_counts[1],
    ]
    return torch.stack([torch.ones_like(log_rank), *columns, *(log_rank * column for column in columns), *extras]).T
