"""Each source's share of each artist, from how well the source's two folds agree."""

import torch
from torch import Tensor

from gatsy.config.hyperparameters import Hyperparameters
from gatsy.distributed.collectives import all_gather_rows, broadcast_from_rank_zero
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import center_rows, normalize_rows
from gatsy.scoring.run_data import RunData
from gatsy.store.tables import HELD_OUT_PARTS
from gatsy.training.graphs import Graphs, load_fold
from gatsy.training.table_inputs import factorize_sources

_SAMPLE_SIZE = 1500
_MIN_ARTISTS = 30
# For a source that nothing can be compared with.
_DEFAULT_RELIABILITY = 0.5
_MIN_RELIABILITY = 0.01
# Shares follow this power of the reliability, so that a weak source beside a strong one hardly counts.
_RELIABILITY_POWER = 2
# A smaller share would only add noise to the samples.
_MIN_SHARE = 0.02


def estimate_reliabilities(
    data: RunData, graphs: Graphs, hyperparameters: Hyperparameters, context: DistributedContext
) -> dict[str, Tensor]:
    """Return, by source, [artists] from 0 to 1: how much of what it says of an artist is not chance."""
    ones = torch.ones(data.artist_count, device=context.device)
    if len(graphs.sources) < 2:
        return dict.fromkeys(graphs.sources, ones)

    factors: dict[str, list[Tensor]] = {name: [] for name in data.get_source_names("log", "terms")}
    for fold in range(HELD_OUT_PARTS):
        sources = load_fold(data, graphs, fold).sources
        for name in factors:
            vectors = factorize_sources(data, [(sources[name], ones)], hyperparameters.reduce_for_fold(), context)
            factors[name].append(all_gather_rows(center_rows(vectors, context), context))

    reliabilities = {}
    for name, (first, second) in factors.items():
        agreement = _measure_agreement(first, second, graphs.sources[name].effective_counts)
        # Spearman and Brown: the whole is more reliable than its halves.
        reliabilities[name] = _DEFAULT_RELIABILITY * ones if agreement is None else 2 * agreement / (1 + agreement)
        reliabilities[name] = broadcast_from_rank_zero(reliabilities[name], context)

    # Features have no folds. They are as reliable as they agree with the best source that has.
    best = max(reliabilities, key=lambda name: float(reliabilities[name].max()), default=None)
    for name, vectors in graphs.features.items():
        reference = best and (torch.cat(factors[best], 1), graphs.sources[best].effective_counts)
        agreement = _measure_agreement(normalize_rows(vectors), *reference) if reference else None
        reliability = ones * (_DEFAULT_RELIABILITY if agreement is None else agreement.max())
        reliabilities[name] = broadcast_from_rank_zero(reliability, context)
    return {name: values.clamp(min=_MIN_RELIABILITY) for name, values in reliabilities.items()}


def compute_shares(data: RunData, graphs: Graphs, reliabilities: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return [artists] by source. The shares of an artist that has an edge sum to 1."""
    claims = torch.stack(
        [
            data.config.sources[name].weight * reliabilities[name] ** _RELIABILITY_POWER * (source.counts > 0)
            for name, source in graphs.sources.items()
        ]
    )
    claims *= claims >= _MIN_SHARE * claims.amax(0)
    return dict(zip(graphs.sources, claims / claims.sum(0).clamp(min=1e-30), strict=True))


def _measure_agreement(first: Tensor, second: Tensor, counts: Tensor) -> Tensor | None:
    """Return [artists]: how well two sets of vectors' similarities correlate, for artists of about that count."""
    rows = (first.any(1) & second.any(1) & (counts > 0)).nonzero()[:, 0]
    if len(rows) < _MIN_ARTISTS:
        return None
    # Sampled evenly over all contexts, so that the few well-known artists are included.
    rows = rows[counts[rows].argsort(stable=True)]
    cumulative = counts[rows].double().cumsum(0)
    quantiles = torch.linspace(0, float(cumulative[-1]), _SAMPLE_SIZE, dtype=torch.double, device=counts.device)
    rows = rows[torch.searchsorted(cumulative, quantiles).clamp(max=len(rows) - 1).unique()]
    residuals = [normalize_rows(_remove_popularity(x[rows] @ x[rows].T, counts[rows].log())) for x in (first, second)]
    correlations = torch.linalg.vecdot(*residuals)

    # A mean for each doubling of the count, shrunk toward the overall mean, and made monotonic.
    levels = counts.clamp(min=1).log2().long()
    sums, sizes = (
        values.new_zeros(int(levels.max()) + 1).index_add_(0, levels[rows], values)
        for values in (correlations, torch.ones_like(correlations))
    )
    means = (sums + 3 * correlations.mean()) / (sizes + 3)
    return means.masked_fill(sizes == 0, 0).cummax(0).values.clamp(min=0)[levels]


def _remove_popularity(similarities: Tensor, log_counts: Tensor) -> Tensor:
    """Regress out popularity: even in a shuffled log, well-known artists resemble each other."""
    centered = log_counts - log_counts.mean()
    trends = torch.stack([torch.ones_like(centered), centered, centered.square()], 1)
    similarities = similarities.fill_diagonal_(0)
    return similarities - similarities @ trends @ torch.linalg.pinv(trends)
