"""How well rankings agree with the truth. A ranking is [queries, ranks] of artists, padded with -1."""

import torch
from torch import Tensor

from gatsy.model.sparse import CsrMatrix
from gatsy.store.base import Json

DEPTH = 200


def mark_hits(ranking: Tensor, queries: Tensor, truth: CsrMatrix) -> Tensor:
    keys = torch.arange(len(queries), device=queries.device)[:, None] * truth.column_count + ranking
    return torch.isin(keys, truth.select_rows(queries).get_keys()) & (ranking >= 0)


def compute_ndcg(hit: Tensor, relevant: Tensor, depth: int = DEPTH) -> Tensor:
    """[queries, ranks], [queries] -> [queries], with binary gains."""
    discount = 1 / torch.log2(torch.arange(depth, device=hit.device) + 2.0)
    gain = (hit[:, :depth] * discount[: hit.shape[1]]).sum(1)
    return gain / discount.cumsum(0)[relevant.clamp(1, depth) - 1]


def compute_percentiles(popularity: Tensor, among: Tensor) -> Tensor:
    """Return the share of `among` that is less popular than each artist, counting half of the ties."""
    known = popularity[among].sort().values
    return (torch.searchsorted(known, popularity) + torch.searchsorted(known, popularity, right=True)) / (
        2 * len(known)
    )


def summarize_ranking(ranking: Tensor, hit: Tensor, relevant: Tensor, percentiles: Tensor, candidates: int) -> Json:
    """`percentiles` is each artist's popularity percentile."""
    count = len(hit)
    first = compute_ndcg(hit, relevant, 10)
    whole = compute_ndcg(hit, relevant)
    top = ranking[:, :10][ranking[:, :10] >= 0]
    figures = {
        "ndcg@10": first.mean(),
        "margin@10": 1.96 * first.std() / count**0.5 if count > 1 else 1.0,
        "ndcg@200": whole.mean(),
        "recall@10": (hit[:, :10].sum(1) / relevant).mean(),
        "recall@200": (hit.sum(1) / relevant).mean(),
        "coverage@10": len(top.unique()) / candidates,
        "popularity@10": percentiles[top].mean() if len(top) else 0.0,
        "standard_error": whole.std() / count**0.5 if count > 1 else 1.0,
    }
    return {"queries": count} | {name: round(float(value), 4) for name, value in figures.items()}


def summarize_by_popularity(
    ranking: Tensor, hit: Tensor, relevant: Tensor, query_percentiles: Tensor, percentiles: Tensor, candidates: int
) -> Json:
    """Summarize overall, and for the most popular tenth of the artists, the next 40% and the rest."""
    groups = {
        "head": query_percentiles >= 0.9,
        "middle": (query_percentiles >= 0.5) & (query_percentiles < 0.9),
        "tail": query_percentiles < 0.5,
    }
    return summarize_ranking(ranking, hit, relevant, percentiles, candidates) | {
        name: summarize_ranking(ranking[rows], hit[rows], relevant[rows], percentiles, candidates)
        if rows.any()
        else None
        for name, rows in groups.items()
    }
