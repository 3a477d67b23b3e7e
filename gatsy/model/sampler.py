"""Neighbor sampling on the device, with static shapes and no synchronization with the host."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gatsy.model.hashing import hash_splitmix64
from gatsy.model.sparse import CsrMatrix


def compute_quantiles(matrix: CsrMatrix, quantile_count: int) -> Tensor:
    """Return [rows, quantile_count] entry indices, in which an entry occurs in proportion to its value.

    A strided slice of the result is a systematic sample. The indices of an empty row are valid, but arbitrary.
    """
    # Rows are normalized first, since their sums may differ by more orders of magnitude than a float resolves.
    cumulative = F.pad(matrix.normalize_rows().values.cumsum(0, dtype=torch.double), (1, 0))
    bounds = cumulative[matrix.indptr, None]
    levels = (torch.arange(quantile_count, dtype=torch.double, device=bounds.device) + 0.5) / quantile_count
    entries = torch.searchsorted(cumulative, bounds[:-1].lerp(bounds[1:], levels), right=True)
    return entries.sub_(1).clamp_(max=matrix.entry_count - 1)


def select_strata(quantile_count: int, sample_size: int, offset: int, device: torch.device) -> Tensor:
    """Return `sample_size` evenly spaced indices into `quantile_count` quantiles, shifted by `offset`."""
    return (torch.arange(sample_size, device=device) * quantile_count // sample_size + offset) % quantile_count


def aggregate_neighbors(vectors: Tensor, neighbors: Tensor, weights: Tensor) -> Tensor:
    """Return the [rows, d] weighted sums of `vectors`, from [rows, fanout] indices and weights."""
    weights = weights.to(vectors.dtype)
    if vectors.is_cpu:
        return F.embedding_bag(neighbors, vectors, mode="sum", per_sample_weights=weights)
    # On a GPU, torch.compile fuses this form, and it has a gradient in bfloat16.
    return (vectors[neighbors] * weights[..., None]).sum(1, dtype=vectors.dtype)


class Block(NamedTuple):
    """The input of one graph layer. Column 0 is each output artist itself, and padding repeats it."""

    input_ids: Tensor  # [inputs]: the artists whose vectors the layer reads
    positions: Tensor  # [outputs, 1 + fanout]: indices into `input_ids`
    mask: Tensor  # [outputs, 1 + fanout]: false for padding
    input_degrees: Tensor  # [inputs]: in the whole graph
    is_tree: bool = False
    """Whether `positions` is 0, 1, 2, ... in row order, so that no gather is needed."""


def sample_neighbors(graph: CsrMatrix, artists: Tensor, fanout: int, seed: Tensor | int) -> tuple[Tensor, Tensor]:
    """Return [artists, 1 + fanout] ids and their mask: each artist, then distinct neighbors, all equally likely."""
    starts = graph.indptr[artists, None]
    degrees = graph.indptr[artists + 1, None] - starts
    slots = torch.arange(fanout, device=artists.device)
    # Evenly spaced entries, from a random start.
    shifts = hash_splitmix64(artists + seed, 0)[:, None] % degrees.clamp(min=1)
    entries = starts + (slots * degrees + shifts) // degrees.clamp(1, fanout)
    mask = slots < degrees
    neighbors = graph.indices[entries.clamp(max=graph.entry_count - 1)] if graph.entry_count else entries
    ids = torch.cat([artists[:, None], torch.where(mask, neighbors, artists[:, None])], 1)
    return ids, F.pad(mask, (1, 0), value=True)


def sample_blocks(graph: CsrMatrix, seed_nodes: Tensor, depth: int, fanout: int, seed: Tensor | int) -> list[Block]:
    """Return a block for each layer, first layer first. The last block's outputs are `seed_nodes`.

    A layer reads a tree of sampled neighbors or, where that would be larger, every artist. So shapes are static.
    """
    blocks: list[Block] = []
    degrees = graph.row_sizes
    for layer in range(depth):
        outputs = blocks[0].input_ids if blocks else seed_nodes
        ids, mask = sample_neighbors(graph, outputs, fanout, seed + layer * graph.row_count)
        if ids.numel() < graph.row_count:
            positions = torch.arange(ids.numel(), device=ids.device).view_as(ids)
            blocks.insert(0, Block(ids.flatten(), positions, mask, degrees[ids.flatten()], is_tree=True))
        else:
            blocks.insert(0, Block(torch.arange(graph.row_count, device=ids.device), ids, mask, degrees))
    return blocks


def build_full_block(graph: CsrMatrix, artists: Tensor) -> Block:
    """Return the block of all neighbors of `artists`, for inference."""
    fanout = int((graph.indptr[artists + 1] - graph.indptr[artists]).max())
    ids, mask = sample_neighbors(graph, artists, max(fanout, 1), 0)
    input_ids, positions = ids.unique(return_inverse=True)
    return Block(input_ids, positions, mask, graph.indptr[input_ids + 1] - graph.indptr[input_ids])
