"""Small random graphs, with their dense matrices, for tests against brute force."""

import pytest
import torch

from gatsy.distributed.context import DistributedContext
from gatsy.model.sparse import CsrMatrix

ARTIST_COUNT = 30
CPU = DistributedContext()
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def to_sparse(dense):
    rows, columns = dense.nonzero(as_tuple=True)
    return CsrMatrix.from_coo(rows, columns, dense[rows, columns], dense.shape)


def to_dense(matrix):
    dense = matrix.values.new_zeros(matrix.row_count * matrix.column_count)
    return dense.index_add_(0, matrix.get_keys(), matrix.values).view(matrix.row_count, matrix.column_count)


def make_random_graph(seed=0, device="cpu", size=ARTIST_COUNT, density=0.15):
    """Return an undirected graph whose last artist is isolated, and its dense weights."""
    torch.manual_seed(seed)
    dense = (torch.rand(size, size) * (torch.rand(size, size) < density)).fill_diagonal_(0).to(device)
    dense[-1] = dense[:, -1] = 0
    dense = torch.maximum(dense, dense.T)
    return to_sparse(dense), dense


def normalize_dense(dense):
    factors = dense.sum(1).clamp(min=1e-9).rsqrt()
    return factors[:, None] * dense * factors


def assert_close_with_gradients(actual, expected, actual_leaves, expected_leaves):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-4)
    direction = torch.randn_like(actual)
    gradients = (
        torch.autograd.grad(actual, actual_leaves, direction),
        torch.autograd.grad(expected, expected_leaves, direction),
    )
    for actual_gradient, expected_gradient in zip(*gradients, strict=True):
        torch.testing.assert_close(actual_gradient.flatten(), expected_gradient.flatten(), atol=3e-4, rtol=2e-3)
