"""Sparse matrices, top k and components, against dense matrices."""

from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from small_graphs import ARTIST_COUNT, CPU, DEVICES, make_random_graph, normalize_dense, to_dense, to_sparse

from gatsy.model.components import merge_artists, merge_components
from gatsy.model.sparse import CsrMatrix, add_matrices, add_transposes, symmetrize
from gatsy.model.topk import MAX_TEMPORARY_ELEMENTS, select_top_k


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6), st.integers(1, 9))))
def test_symmetrize_keeps_the_greater_weight_in_column_order(edges):
    rows, steps, values = torch.tensor(edges, dtype=torch.long).view(-1, 3).unbind(1)
    dense = torch.zeros(49).scatter_reduce(0, rows * 7 + (rows + steps) % 7, values.float(), "amax").view(7, 7)
    dense = torch.maximum(dense, dense.T)
    with mock.patch.dict(MAX_TEMPORARY_ELEMENTS, cpu=40):
        result = symmetrize(CsrMatrix.from_coo(rows, (rows + steps) % 7, values.float(), (7, 7)), CPU)
    assert torch.equal(result.get_keys(), dense.flatten().nonzero()[:, 0])
    assert torch.equal(result.values, dense[dense > 0])


@pytest.mark.parametrize("device", DEVICES)
def test_blocks_of_a_sum_with_transposes_equal_the_dense_sum(device, monkeypatch):
    monkeypatch.setitem(MAX_TEMPORARY_ELEMENTS, device, 1000)
    first, second = (make_random_graph(seed, device)[1].triu() for seed in (0, 1))
    blocks = list(add_transposes([to_sparse(first), to_sparse(second)], slice(5, 27)))
    assert len(blocks) > 1
    torch.testing.assert_close(
        torch.cat([to_dense(block) for block in blocks]), (first + second + first.T + second.T)[5:27]
    )


@pytest.mark.parametrize("device", DEVICES)
def test_products_equal_dense_products(device):
    graph, weights = make_random_graph(device=device)
    left, right = torch.randn(2, ARTIST_COUNT, 5, device=device)
    torch.testing.assert_close(graph.normalize_symmetric().spmm(right), normalize_dense(weights) @ right)
    torch.testing.assert_close(graph.sddmm(left, right), (left @ right.T)[weights > 0])


@pytest.mark.parametrize("device", DEVICES)
def test_strongest_entries_are_looked_up_as_in_a_dense_matrix(device):
    graph, weights = make_random_graph(device=device)
    expected = weights * (weights >= weights.topk(7).values[:, -1:])
    assert 0 < (expected != weights).any(1).sum() < ARTIST_COUNT - 1
    strongest = graph.sort_by_value().truncate_rows(7).coalesce("sum")
    torch.testing.assert_close(strongest.look_up(to_sparse(torch.ones_like(weights))).view_as(weights), expected)


def test_coalescing_a_sum_adds_the_values_of_a_pair():
    (first, first_dense), (second, second_dense) = make_random_graph(0), make_random_graph(1)
    torch.testing.assert_close(
        add_matrices([first, second]).coalesce("sum").values, to_sparse(first_dense + second_dense).values
    )


@settings(max_examples=80, deadline=None)
@given(st.integers(1, 900), st.integers(1, 7) | st.integers(1, 1000), st.sampled_from([2, 30, 10**6]), st.floats(0, 1))
def test_top_k_equals_a_stable_sort(width, k, level_count, masked_share):
    torch.manual_seed(width)
    scores = (torch.randint(level_count, (5, width)) - 1.0).masked_fill(torch.rand(5, width) < masked_share, -torch.inf)
    expected, order = scores.sort(dim=1, descending=True, stable=True)
    columns, values = select_top_k(scores, k)
    assert torch.equal(values, expected[:, :k])
    assert torch.equal(columns, order[:, :k].masked_fill(expected[:, :k] == -torch.inf, -1))


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_components_equal_scipys(pairs):
    rows, columns = torch.tensor(pairs, dtype=torch.long).view(-1, 2).unbind(1)
    labels = merge_artists(torch.arange(20, dtype=torch.int32), torch.arange(20) % 10 == 3)
    for part in (slice(9), slice(9, None)):
        graph = CsrMatrix.from_coo(rows[part], columns[part], torch.ones(len(rows[part])), (20, 20))
        labels = merge_components(labels, graph, CPU)
    dense = torch.zeros(20, 20).index_put_((rows, columns), torch.tensor(1.0))
    dense[3, 13] = 1
    expected = torch.from_numpy(connected_components(dense.numpy(), directed=False)[1])
    assert torch.equal(labels[:, None] == labels, expected[:, None] == expected)
