"""Dense linear algebra on matrices whose rows are sharded over the ranks."""

from collections.abc import Callable

import torch
from torch import Tensor

from gatsy.distributed.collectives import all_gather_rows, all_reduce_sum, broadcast_from_rank_zero
from gatsy.distributed.context import DistributedContext

# Subspace iteration converges faster with so many more vectors than it returns.
OVERSAMPLING = 32


def normalize_rows(x: Tensor) -> Tensor:
    """Scale to length 1 along the last dimension. A zero row stays zero, with a finite gradient."""
    return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-20)


def center_rows(local_rows: Tensor, context: DistributedContext) -> Tensor:
    """Normalize the rows, subtract their mean, and normalize them again. A zero row stays zero."""
    is_nonzero = local_rows.any(1, keepdim=True)
    rows = normalize_rows(local_rows)
    mean = all_reduce_sum(rows.sum(0), context) / all_reduce_sum(is_nonzero.sum(), context).clamp(min=1)
    rows.sub_(mean).mul_(is_nonzero)
    return rows.div_(rows.norm(dim=1, keepdim=True).clamp(min=1e-20))


def compute_principal_axes(local_rows: Tensor, context: DistributedContext) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues of the Gram matrix, greatest first, and its [d, d] eigenvectors."""
    return _decompose_symmetric(all_reduce_sum(local_rows.T @ local_rows, context), context)


def compute_eigenvectors(
    multiply: Callable[[Tensor], Tensor], basis: Tensor, iteration_count: int, context: DistributedContext
) -> tuple[Tensor, Tensor]:
    """Return the leading eigenvalues, greatest first, and their [local, d] eigenvectors, by subspace iteration.

    `multiply` maps [artists, d] to this rank's rows of the product. `basis` is the [local, d] random start.
    """
    reference = basis[:, 0].clone()
    for _ in range(iteration_count):
        basis = multiply(all_gather_rows(basis, context))
        # On tall matrices this orthonormalizes many times faster than QR.
        squares, axes = compute_principal_axes(basis, context)
        basis = basis @ torch.where(squares > squares[0] * 1e-7, axes * squares.rsqrt(), 0)

    product = multiply(all_gather_rows(basis, context))
    projection = all_reduce_sum(basis.T @ product, context)
    values, rotation = _decompose_symmetric((projection + projection.T) / 2, context)
    # An eigenvector's sign is arbitrary. This one does not depend on the machine's rounding.
    signs = (all_reduce_sum(reference @ basis, context) @ rotation).sign()
    del basis
    is_significant = values.abs() > values.abs().max() * 1e-5
    return values * is_significant, product @ torch.where(is_significant, rotation * signs / values, 0)


def solve_procrustes(source: Tensor, target: Tensor) -> Tensor:
    """Return the matrix R with orthonormal rows or columns that minimizes |source R - target|."""
    left, _, right = torch.linalg.svd((source.T @ target).double(), full_matrices=False)
    return (left @ right).float()


def _decompose_symmetric(matrix: Tensor, context: DistributedContext) -> tuple[Tensor, Tensor]:
    values, vectors = (
        broadcast_from_rank_zero(part.flip(-1).float(), context) for part in torch.linalg.eigh(matrix.double())
    )
    return values, vectors
