"""Embeddings that need no training: eigenvectors of a graph, diffusion over it, and factors of term profiles."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gatsy.distributed.collectives import all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import center_rows, compute_eigenvectors, normalize_rows
from gatsy.model.sparse import CsrMatrix

_SVD_ITERATIONS = 3
_EM_STEPS = 60


def factorize_affinity(
    local_rows: CsrMatrix,
    diagonal: Tensor,
    noise: Tensor,
    width: int,
    iteration_count: int,
    context: DistributedContext,
) -> Tensor:
    """Return [local, width] unit vectors whose dot products approximate `local_rows` plus the [local] `diagonal`."""

    def multiply(x: Tensor) -> Tensor:
        return local_rows.spmm(x).addcmul_(diagonal[:, None], context.select_shard(x))

    values, vectors = compute_eigenvectors(multiply, noise, iteration_count, context)
    return normalize_rows(vectors[:, :width] * _shrink_spectrum(values, width))


def embed_laplacian(
    local_rows: CsrMatrix, noise: Tensor, width: int, iteration_count: int, context: DistributedContext
) -> Tensor:
    """Return [local, width] unit vectors from the eigenvectors of a normalized adjacency matrix."""
    values, vectors = compute_eigenvectors(local_rows.spmm, noise, iteration_count, context)
    # The first eigenvector encodes only the degree.
    return normalize_rows(vectors[:, 1 : width + 1] * values[1 : width + 1].clamp(min=0))


def diffuse_noise(local_rows: CsrMatrix, noise: Tensor, hop_count: int, context: DistributedContext) -> Tensor:
    """Return [local, d] unit vectors: a random projection of the sum of the first `hop_count` powers of a graph."""
    embeddings = torch.zeros_like(noise)
    for _ in range(hop_count):
        noise = local_rows.spmm(all_gather_rows(noise, context))
        embeddings += center_rows(noise, context)
    return normalize_rows(embeddings)


def factorize_terms(terms: CsrMatrix, noise: Tensor, width: int, shrink: bool, context: DistributedContext) -> Tensor:
    """Return [artists, width] unit vectors: the right singular vectors of terms x artists, times their values."""
    by_term = terms.slice_rows(context.get_shard(terms.row_count))
    by_artist = terms.transpose(context.get_shard(terms.column_count))

    def multiply(x: Tensor) -> Tensor:
        return by_artist.spmm(all_gather_rows(by_term.spmm(x), context))

    squares, vectors = compute_eigenvectors(multiply, noise, _SVD_ITERATIONS, context)
    scales = _shrink_spectrum(squares, width) if shrink else squares[:width].clamp(min=0).sqrt()
    return all_gather_rows(normalize_rows(vectors[:, :width] * scales), context)


def fit_plsa(counts: CsrMatrix, noise: Tensor) -> Tensor:
    """Return P(topic | artist) as [artists, topics], by expectation maximization on terms x artists `counts`."""
    # The transpose's values are the entries' indices in `counts`.
    transposed = counts.with_values(torch.arange(counts.entry_count, device=noise.device)).transpose()
    artist_topics = noise.softmax(1)
    topic_terms = _normalize_probabilities(counts.spmm(artist_topics.pow(4)), 0)  # P(term | topic)
    for _ in range(_EM_STEPS):
        ratios = counts.values / counts.sddmm(topic_terms, artist_topics).clamp(min=1e-20)
        topic_terms, artist_topics = (
            _normalize_probabilities(topic_terms * counts.with_values(ratios).spmm(artist_topics), 0),
            _normalize_probabilities(
                artist_topics * transposed.with_values(ratios[transposed.values]).spmm(topic_terms), 1
            ),
        )
    return artist_topics


def _shrink_spectrum(eigenvalues: Tensor, width: int) -> Tensor:
    """Return the roots of the first `width` eigenvalues, less the next one, so that the weakest factors fade out."""
    return (eigenvalues[:width] - eigenvalues[width].clamp(min=0)).clamp(min=0).sqrt()


def _normalize_probabilities(x: Tensor, dim: int) -> Tensor:
    # Vanishing probabilities would become denormal numbers, which are very slow.
    return F.threshold(x / x.sum(dim, keepdim=True).clamp(min=1e-20), 1e-15, 0)
