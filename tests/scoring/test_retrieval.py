"""The scorer and the search for each artist's best neighbors, against scoring every pair."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from small_graphs import ARTIST_COUNT, CPU, DEVICES, make_random_graph, normalize_dense, to_dense, to_sparse

from gatsy.arrays.sparse import CsrArrays
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import normalize_rows
from gatsy.model.sparse import CsrMatrix
from gatsy.scoring.calibration import fit_logistic_regression, look_up_support
from gatsy.scoring.inverted_file import InvertedFile
from gatsy.scoring.pair_features import PathCounter
from gatsy.scoring.retrieval import MAX_EXACT_COLUMNS, find_top_k
from gatsy.scoring.scorer import NO_COMPONENT, Scorer

SIZE = 3000


def make_clustered_scorer(device="cpu"):
    """Artist 5 is unknown. Also returns a mask of allowed neighbors."""
    torch.manual_seed(0)
    with torch.device(device):
        embeddings = normalize_rows(torch.randn(30, 32)[torch.arange(SIZE) % 30] + 0.7 * torch.randn(SIZE, 32))
        direct = CsrMatrix.from_coo(*torch.randint(SIZE, (2, 900)), torch.rand(900), (SIZE, SIZE)).coalesce("sum")
        components = torch.where(torch.arange(SIZE) == 5, NO_COMPONENT, 0)
        scorer = Scorer(embeddings, {"x": 32}, torch.rand(SIZE) / 20, components, {"log": direct})
        return scorer, torch.rand(SIZE) < 0.8


def add_small_components(scorer):
    rows = torch.arange(SIZE, device=scorer.bias.device)
    return replace(scorer, components=scorer.components + (rows % 400 == 0).long() + 2 * (rows % 500 == 9))


def score_all_pairs(scorer, allowed):
    dense = scorer.embeddings @ scorer.embeddings.T + scorer.bias + to_dense(scorer.direct["log"])
    is_valid = allowed & scorer.is_known & (scorer.components[:, None] == scorer.components)
    return dense.masked_fill(~is_valid, -torch.inf).fill_diagonal_(-torch.inf)


def count_scored_pairs(scorer):
    index = InvertedFile.build(scorer, scorer.is_known, context := DistributedContext(scorer.bias.device))
    blocks = index.iterate_blocks(torch.arange(SIZE, device=context.device), context)
    return sum(len(rows) * len(columns) for rows, columns in blocks)


@pytest.mark.parametrize("device", DEVICES)
def test_lists_are_the_top_of_every_pair_within_a_component(device):
    scorer, allowed = make_clustered_scorer(device)
    scorer = add_small_components(scorer)
    dense = score_all_pairs(scorer, allowed)
    top_k = find_top_k(scorer, torch.arange(SIZE, device=device), 10, DistributedContext(torch.device(device)), allowed)
    torch.testing.assert_close(top_k.scores, dense.topk(10).values)
    lists = top_k.to_matrix(SIZE)
    torch.testing.assert_close(lists.values, dense.flatten()[lists.get_keys()])


def test_the_scorer_gives_the_same_on_numpy_arrays():
    scorer = add_small_components(make_clustered_scorer()[0])
    direct = CsrArrays(*(getattr(scorer.direct["log"], name).numpy() for name in ("indptr", "indices", "values")))
    arrays = Scorer(
        scorer.embeddings.numpy(), {"x": 32}, scorer.bias.numpy(), scorer.components.numpy(), {"log": direct}
    )
    scores = arrays.score_block(np.arange(500), np.arange(0, SIZE, 3))
    torch.testing.assert_close(torch.from_numpy(scores), score_all_pairs(scorer, True)[:500, ::3])


def test_a_mixture_reaches_only_the_components_of_its_artists():
    scorer = add_small_components(make_clustered_scorer()[0])
    assert torch.equal(scorer.score_mixture(torch.tensor([0, 9])).isfinite(), scorer.components > 0)


@pytest.mark.parametrize("device", DEVICES)
def test_the_inverted_file_finds_nearly_all_from_a_share_of_the_pairs(device, monkeypatch):
    monkeypatch.setitem(MAX_EXACT_COLUMNS, device, 0)
    scorer, allowed = make_clustered_scorer(device)
    dense = score_all_pairs(scorer, allowed)
    top_k = find_top_k(scorer, torch.arange(SIZE, device=device), 10, DistributedContext(torch.device(device)), allowed)
    lists = top_k.to_matrix(SIZE)
    torch.testing.assert_close(lists.values, dense.flatten()[lists.get_keys()])
    assert (lists.values >= lists.expand_rows(dense.topk(10).values[:, -1]) - 1e-6).float().mean() > 0.99
    assert lists.entry_count == 10 * (SIZE - 1)
    assert count_scored_pairs(scorer) < SIZE**2 / 2


def test_well_separated_genres_take_fewer_candidates():
    def count_pairs(noise):
        torch.manual_seed(0)
        embeddings = normalize_rows(torch.eye(30, 64)[torch.arange(SIZE) % 30] + noise * torch.randn(SIZE, 64))
        return count_scored_pairs(Scorer(embeddings, {}, torch.zeros(SIZE), torch.zeros(SIZE)))

    assert count_pairs(0.03) < count_pairs(1.0) / 2


def test_logistic_regression_equals_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    torch.manual_seed(0)
    features = torch.randn(300, 4)
    outcomes = torch.rand(300) < features[:, 0].sigmoid()
    reference = LogisticRegression(fit_intercept=False, tol=1e-9).fit(features.double(), outcomes)
    assert fit_logistic_regression(features, outcomes, CPU).tolist() == pytest.approx(reference.coef_[0], abs=1e-4)


def test_support_is_the_count_that_either_artist_lists_summed_over_sources():
    counts = [(make_random_graph(seed)[1] * 9).int() for seed in (0, 1)]
    sources = [[to_sparse(counts[0].triu())], [to_sparse(counts[1].tril()), to_sparse(counts[1] * (counts[1] > 4))]]
    support = look_up_support(to_sparse(torch.ones(10, ARTIST_COUNT)), slice(5, 15), sources)
    assert torch.equal(support.view(10, -1), (counts[0] + counts[1])[5:15])


@pytest.mark.parametrize("device", DEVICES)
def test_path_counts_equal_matrix_powers(device):
    graph, weights = make_random_graph(device=device)
    adjacency, propagation = (weights > 0).float(), normalize_dense(weights)
    rows = torch.tensor([0, 5, ARTIST_COUNT - 1], device=device)
    counter = PathCounter(graph)
    counts = counter.count_paths(counter.edges.select_rows(rows), to_sparse(torch.ones_like(weights[:3])))
    expected = [adjacency @ adjacency, adjacency.matrix_power(3), 300 * propagation @ propagation]
    expected += [300 * propagation.matrix_power(3), 20 * (adjacency / adjacency.sum(0).clamp(min=1)) @ adjacency]
    torch.testing.assert_close(
        torch.stack(counts, 1).view(3, -1, 5), torch.stack(expected, 2)[rows], atol=1e-5, rtol=1e-4
    )
