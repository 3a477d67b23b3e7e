"""Eigenvectors, factors and noise, against dense decompositions."""

import pytest
import torch
from small_graphs import ARTIST_COUNT, CPU, make_random_graph, normalize_dense, to_sparse

from gatsy.model.hashing import generate_noise
from gatsy.model.linalg import normalize_rows, solve_procrustes
from gatsy.model.spectral import embed_laplacian, factorize_affinity, factorize_terms, fit_plsa


def assert_same_cosines(actual, expected):
    expected = normalize_rows(expected)
    torch.testing.assert_close(actual @ actual.T, expected @ expected.T, atol=2e-3, rtol=0)


def test_noise_is_gaussian():
    noise = torch.cat([generate_noise(torch.arange(2000), 64, seed) for seed in (0, 1)], 1)
    assert (noise.abs() < 1).float().mean() == pytest.approx(0.6827, abs=0.01)
    assert (noise.T.corrcoef() - torch.eye(128)).abs().max() < 0.11


def test_noise_depends_only_on_the_id():
    hashes = torch.arange(2000)
    assert torch.equal(generate_noise(hashes[[1500, 7]], 64, 0), generate_noise(hashes, 64, 0)[[1500, 7]])


def test_term_factors_equal_a_shrunk_svd():
    torch.manual_seed(0)
    matrix = torch.rand(40, 12) * (torch.rand(40, 12) < 0.4)
    _, values, vectors = torch.linalg.svd(matrix)
    factors = factorize_terms(to_sparse(matrix), torch.randn(12, 20), 6, True, CPU)
    assert_same_cosines(factors, vectors[:6].T * (values[:6] ** 2 - values[6] ** 2).sqrt())


def test_affinity_factors_equal_shrunk_eigenvectors():
    weights = make_random_graph()[1][:-1, :-1]
    diagonal = weights.sum(1) + 1
    values, vectors = torch.linalg.eigh(weights + diagonal.diag())
    factors = factorize_affinity(to_sparse(weights), diagonal, torch.randn(len(weights), 40), 6, 2, CPU)
    assert_same_cosines(factors, vectors[:, -6:] * (values[-6:] - values[-7]).sqrt())


def test_laplacian_embeddings_skip_the_first_eigenvector():
    propagation = normalize_dense(make_random_graph()[1])[:-1, :-1]
    values, vectors = torch.linalg.eigh(propagation)
    embeddings = embed_laplacian(to_sparse(propagation), torch.randn(ARTIST_COUNT - 1, 40), 6, 2, CPU)
    assert_same_cosines(embeddings, vectors[:, -7:-1] * values[-7:-1])


def test_procrustes_recovers_a_rotation():
    torch.manual_seed(0)
    vectors, rotation = torch.randn(50, 8), torch.linalg.qr(torch.randn(8, 8))[0]
    torch.testing.assert_close(solve_procrustes(vectors, vectors @ rotation), rotation)


def test_plsa_equals_textbook_em():
    torch.manual_seed(0)
    counts, noise = torch.randint(4, (9, 7)).float(), torch.randn(7, 3)
    artist_topics = noise.softmax(1)
    topic_terms = counts @ artist_topics**4
    for _ in range(60):
        posterior = (topic_terms / topic_terms.sum(0))[:, None] * artist_topics[None]
        expected = counts[..., None] * posterior / posterior.sum(2, keepdim=True)
        topic_terms, artist_topics = expected.sum(1), expected.sum(0) / counts.sum(0)[:, None]
    torch.testing.assert_close(fit_plsa(to_sparse(counts), noise), artist_topics, atol=1e-3, rtol=0)
