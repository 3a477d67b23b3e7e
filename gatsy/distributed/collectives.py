"""Collectives. With one rank, each returns its input."""

from collections.abc import Iterable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from gatsy.distributed.context import DistributedContext


def all_reduce_sum(tensor: Tensor, context: DistributedContext) -> Tensor:
    """Sum `tensor` over the ranks, in place."""
    if context.world_size > 1:
        dist.all_reduce(tensor)
    return tensor


def all_reduce_max(tensor: Tensor, context: DistributedContext) -> Tensor:
    """Take the elementwise maximum of `tensor` over the ranks, in place."""
    if context.world_size > 1:
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return tensor


def all_reduce_gradients(parameters: Iterable[Tensor], context: DistributedContext) -> None:
    """Sum the gradients of `parameters` over the ranks. All ranks must have gradients for the same parameters."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if context.world_size > 1 and gradients:
        sums = all_reduce_sum(torch.cat([gradient.flatten() for gradient in gradients]), context)
        for gradient, values in zip(gradients, sums.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(values.view_as(gradient))


def broadcast_from_rank_zero(tensor: Tensor, context: DistributedContext) -> Tensor:
    """Return rank 0's `tensor`. Floating-point results, including eigenvector signs, can differ between ranks."""
    if context.world_size > 1:
        tensor = tensor.contiguous()
        dist.broadcast(tensor, 0)
    return tensor


def broadcast_state(module: torch.nn.Module, context: DistributedContext) -> None:
    """Give `module` the parameters and buffers that it has on rank 0."""
    for tensor in module.state_dict().values():
        tensor.copy_(broadcast_from_rank_zero(tensor, context))


def all_gather_objects[T](value: T, context: DistributedContext) -> list[T]:
    """Return every rank's `value`, in rank order."""
    values = [value] * context.world_size
    if context.world_size > 1:
        dist.all_gather_object(values, value)
    return values


def all_gather_rows(local_rows: Tensor, context: DistributedContext) -> Tensor:
    """Concatenate every rank's `local_rows`, in rank order. Their lengths may differ."""
    if context.world_size == 1:
        return local_rows
    is_local = torch.arange(context.world_size, device=local_rows.device) == context.rank
    row_counts = all_reduce_sum(len(local_rows) * is_local, context).tolist()
    rows = local_rows.new_empty(sum(row_counts), *local_rows.shape[1:])
    shards = rows.split(row_counts)
    shards[context.rank].copy_(local_rows)
    _exchange(shards)
    return rows


def all_gather_in_place(rows: Tensor, context: DistributedContext) -> Tensor:
    """Fill the other ranks' shards of `rows`, without synchronizing with the host."""
    if context.world_size > 1:
        _exchange([rows[context.get_shard(len(rows), rank)] for rank in range(context.world_size)])
    return rows


def _exchange(shards: Sequence[Tensor]) -> None:
    requests = [dist.broadcast(shard, rank, async_op=True) for rank, shard in enumerate(shards) if len(shard)]
    for request in filter(None, requests):
        request.wait()
