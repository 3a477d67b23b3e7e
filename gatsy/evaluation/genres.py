"""Scoring a graph, a head or a table by genre labels. A label of -1 is none."""

import torch
from torch import Tensor

from gatsy.model.linalg import normalize_rows
from gatsy.model.sparse import CsrMatrix
from gatsy.store.base import Json


def compute_homophily(graph: CsrMatrix, genre: Tensor) -> Json:
    """Return the paper's equation 8, over the edges whose two artists have labels."""
    artist_genres, neighbor_genres = graph.expand_rows(genre), genre[graph.indices]
    labelled = (artist_genres >= 0) & (neighbor_genres >= 0)
    share = round(float((artist_genres == neighbor_genres)[labelled].double().mean()), 6) if labelled.any() else None
    return {"labelled_edges": int(labelled.sum()) // 2, "edge_homophily": share}


def compute_f1_scores(predicted: Tensor, true: Tensor) -> Json | None:
    if not len(true):
        return None
    count = int(torch.maximum(predicted, true).max()) + 1
    hit_counts, predicted_counts, true_counts = (
        torch.bincount(labels, minlength=count) for labels in (true[predicted == true], predicted, true)
    )
    f1 = 2 * hit_counts / (predicted_counts + true_counts).clamp(min=1)
    means = {
        "micro": hit_counts.sum() / len(true),
        "macro": f1[predicted_counts + true_counts > 0].mean(),
        "weighted": (f1 * true_counts).sum() / len(true),
    }
    return {"artists": len(true)} | {name: round(float(value), 4) for name, value in means.items()}


def compute_knn_accuracy(lists: CsrMatrix, genre: Tensor, k: int) -> float | None:
    """Return how often an artist's genre is the commonest of its first k labelled neighbors."""
    lists = lists.filter_entries(lists.expand_rows(genre >= 0) & (genre[lists.indices] >= 0)).truncate_rows(k)
    if not lists.entry_count:
        return None
    # A tie goes to the genre of the nearer neighbor.
    weights = 1 + 0.5 ** (lists.get_ranks().double() + 1)
    votes = CsrMatrix(lists.indptr, genre[lists.indices].int(), weights, lists.column_count)
    winners = votes.coalesce("sum").sort_by_value().truncate_rows(1)
    return round(float((winners.indices == winners.expand_rows(genre)).double().mean()), 4)


def compute_separation(embedding: Tensor, genre: Tensor) -> Json | None:
    """Return the mean cosine of pairs within a genre and between genres, from the genres' sums."""
    usable = (genre >= 0) & embedding.any(1)
    x = normalize_rows(embedding[usable]).double()
    genre = genre[usable]
    sizes = torch.bincount(genre).double()
    within_pairs = (sizes * (sizes - 1)).sum()
    between_pairs = len(x) ** 2 - sizes.square().sum()
    if not within_pairs or not between_pairs:
        return None
    sums = x.new_zeros(len(sizes), x.shape[1]).index_add_(0, genre, x)
    within = (sums.square().sum() - len(x)) / within_pairs
    between = (sums.sum(0).square().sum() - sums.square().sum()) / between_pairs
    return {"within": round(float(within), 4), "between": round(float(between), 4)}
