"""From the sources' graphs to what the table is trained on: messages, initial embeddings and targets.

Each source adds its rows, scaled by its share of the artist.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gatsy.config.hyperparameters import GraphHyperparameters, Hyperparameters
from gatsy.distributed.collectives import all_gather_rows, all_reduce_sum
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import OVERSAMPLING, center_rows, compute_principal_axes, normalize_rows
from gatsy.model.sampler import compute_quantiles
from gatsy.model.sparse import CsrMatrix, add_matrices, add_transposes, split_range, symmetrize
from gatsy.model.spectral import embed_laplacian, factorize_affinity
from gatsy.scoring.run_data import RunData, compute_scale
from gatsy.training.features import generate_local_noise
from gatsy.training.graphs import SourceGraph

# The constant of the default measure's shrinkage, shared / (shared + 3).
_SHRINKAGE_COUNT = 3
_TRANSFER_BLOCKS = 8
# For terms and features, whose shared counts say nothing of their noise.
_PROFILE_DENSITY = 0.5
# It gives a direction to an artist that no leading eigenvector covers.
_INITIAL_NOISE = 1e-3

# Each source's graph, with its [artists] shares.
WeightedSources = list[tuple[SourceGraph, Tensor]]


@dataclass(frozen=True)
class TableInputs:
    """Each row of a [local, quantiles] tensor holds its entries in proportion to their weights."""

    initial: Tensor  # [local, d], 0 for an artist without an edge
    propagated: Tensor  # [local, d]: `initial` after one step of messages
    neighbors: Tensor  # [local, quantiles]
    neighbor_log_weights: Tensor  # [local, quantiles]
    positives: Tensor  # [local, quantiles]
    target_mass: Tensor  # [artists]: the row sums of the targets


def estimate_density(sources: WeightedSources) -> float:
    """Return 0 where a log's typical artist shares under 2.7 contexts with each of its top ten, and 1 from 10."""
    density_sum = weight_sum = 0.0
    for source, share in sources:
        weights = share * source.counts.sqrt()
        density = _PROFILE_DENSITY
        if source.is_log and source.shared is not None:
            top = source.lists.with_values(source.shared).truncate_rows(10).to(share.device)
            log_shared = (
                (top.with_values(top.values.float()).sum_rows() / top.row_sizes.clamp(min=1)).clamp(min=1).log()
            )
            density = min(max((float(weights @ log_shared / weights.sum().clamp(min=1e-30)) - 1) / 1.3, 0), 1)
        density_sum += density * float(weights.sum())
        weight_sum += float(weights.sum())
    return round(density_sum / max(weight_sum, 1e-30), 3)


def prepare_inputs(
    data: RunData, sources: WeightedSources, hyperparameters: Hyperparameters, context: DistributedContext
) -> TableInputs:
    shard = context.get_shard(data.artist_count)
    messages = build_messages(sources, hyperparameters.graph, context).slice_rows(shard)
    initial = compute_spectral_embeddings(data, sources, messages, hyperparameters, context)
    positives, target_mass = _sample_targets(sources, hyperparameters, context)
    is_linked = target_mass[shard, None] > 0
    initial = normalize_rows(initial.add_(generate_local_noise(data, initial.shape[1], context), alpha=_INITIAL_NOISE))
    initial *= is_linked
    propagated = normalize_rows(initial + normalize_rows(messages.spmm(all_gather_rows(initial, context))))

    neighbors, weights = [], []
    for rows in split_range(slice(0, messages.row_count), _TRANSFER_BLOCKS):
        block = _fill_empty_rows(messages.slice_rows(rows), shard.start + rows.start)
        entries = compute_quantiles(block, hyperparameters.training.message_quantiles)
        neighbors.append(block.indices[entries])
        weights.append(block.values.clamp(min=1e-12).log().half()[entries])
    return TableInputs(initial, propagated, torch.cat(neighbors), torch.cat(weights), positives, target_mass)


def build_messages(
    sources: WeightedSources, hyperparameters: GraphHyperparameters, context: DistributedContext
) -> CsrMatrix:
    """Return P: the order graph or, without one, the first entries of the lists, as D^-1/2 W D^-1/2."""
    matrices = []
    for source, share in sources:
        matrix = (source.order or source.lists).to(context.device)
        matrix = matrix if source.order else matrix.truncate_rows(hyperparameters.message_depth)
        matrices.append(_drop_zeros(matrix.scale(share / compute_scale(matrix))))
    matrix = add_matrices(matrices).coalesce("sum") if len(matrices) > 1 else matrices[0]
    return symmetrize(matrix, context).normalize_symmetric()


def compute_spectral_embeddings(
    data: RunData,
    sources: WeightedSources,
    messages: CsrMatrix,
    hyperparameters: Hyperparameters,
    context: DistributedContext,
) -> Tensor:
    """Return [local, width] unit vectors, from the eigenvectors of the co-occurrence graph and of `messages`."""
    settings = hyperparameters.spectral
    factors = factorize_sources(data, sources, hyperparameters, context).mul_(settings.affinity_share**0.5)
    noise = generate_local_noise(data, settings.width + OVERSAMPLING, context, 1)
    laplacian = embed_laplacian(messages, noise, settings.width, settings.iteration_count, context)
    joined = torch.cat([factors, laplacian.mul_((1 - settings.affinity_share) ** 0.5)], 1)
    del factors, noise, laplacian
    joined = joined @ compute_principal_axes(joined, context)[1][:, : settings.width]
    smoothed = center_rows(messages.spmm(all_gather_rows(joined, context)), context)
    return normalize_rows(center_rows(joined, context).add_(smoothed, alpha=settings.smoothing))


def factorize_sources(
    data: RunData, sources: WeightedSources, hyperparameters: Hyperparameters, context: DistributedContext
) -> Tensor:
    """Return [local, width] factors of the co-occurrence sums, each divided by the roots of both artists' norms."""
    shard = context.get_shard(data.artist_count)
    matrices = []
    diagonal = torch.zeros(shard.stop - shard.start, device=context.device)
    for source, share in sources:
        matrix = _weigh_lists(source, shard, hyperparameters.graph.depth, 1, 0, 0.5)
        row_factors = (share * source.norms.sqrt())[shard]
        # Each source gets a mean row sum of 1.
        row_sums = matrix.sum_rows() * source.norms[shard].sqrt()
        total, row_count = all_reduce_sum(torch.stack([row_sums.sum(), (row_sums > 0).sum()]), context)
        row_factors = row_factors * (row_count / total.clamp(min=1e-30))
        matrix.values.mul_(matrix.expand_rows(row_factors))
        matrices.append(_drop_zeros(matrix))
        diagonal += row_factors * source.norms[shard].sqrt()
    matrix = add_matrices(matrices)
    del matrices
    settings = hyperparameters.spectral
    width, iteration_count = settings.width, settings.iteration_count
    return factorize_affinity(
        matrix, diagonal, generate_local_noise(data, width + OVERSAMPLING, context, 1), width, iteration_count, context
    )


def _sample_targets(
    sources: WeightedSources, hyperparameters: Hyperparameters, context: DistributedContext
) -> tuple[Tensor, Tensor]:
    """Return the quantiles of this rank's rows of T + Tᵀ, and all of its row sums."""
    matrices = list(_iterate_targets(sources, hyperparameters.graph, context))
    shard = context.get_shard(matrices[0].row_count)
    quantile_count = hyperparameters.training.positive_quantiles
    positives = torch.empty(shard.stop - shard.start, quantile_count, dtype=torch.int32, device=context.device)
    row_sums = []
    start = 0
    for block in add_transposes(matrices, shard):
        row_sums.append(block.sum_rows())
        block = _fill_empty_rows(block, shard.start + start)
        positives[start : start + block.row_count] = block.indices[compute_quantiles(block, quantile_count)]
        start += block.row_count
    return positives, all_gather_rows(torch.cat(row_sums), context)


def _iterate_targets(
    sources: WeightedSources, settings: GraphHyperparameters, context: DistributedContext
) -> Iterator[CsrMatrix]:
    """Yield the terms of T. An artist's row sums to the root of its count of listeners or contexts."""
    row_mass = torch.stack([share * source.effective_counts for source, share in sources]).sum(0).sqrt()
    for source, share in sources:
        powers = (1, settings.shrinkage_power, 1) if source.is_log else (settings.profile_power, 0, 0)
        lists = _weigh_lists(source, slice(0, len(share)), settings.depth, *powers)
        terms = [(lists, 1.0)]
        if source.order:
            order = source.order.to(context.device)
            terms = [(lists, 1 - settings.order_share), (order.with_values(order.values.clone()), settings.order_share)]
        for matrix, weight in terms:
            matrix.values.div_(matrix.expand_rows(matrix.sum_rows().clamp(min=1e-30)))
            matrix.values.mul_(matrix.expand_rows(weight * share * row_mass))
            yield _drop_zeros(matrix)


def _weigh_lists(
    source: SourceGraph, rows: slice, depth: int | None, cosine_power: float, shrinkage_power: float, norm_power: float
) -> CsrMatrix:
    """Return `rows` on the device, weighted by powers of the cosine, the shrinkage and the neighbor's norm."""
    device = source.norms.device
    lists = source.lists.slice_rows(rows)
    sizes = lists.row_sizes.clamp(max=depth) if depth else lists.row_sizes
    entry_count = int(sizes.sum())
    indices = torch.empty(entry_count, dtype=torch.int32, device=device)
    weighted = CsrMatrix.from_sizes(
        sizes.to(device), indices, torch.empty(entry_count, device=device), lists.column_count
    )
    column_factors = source.norms.pow(norm_power)
    for block_rows in split_range(slice(0, lists.row_count), _TRANSFER_BLOCKS):
        block = lists.slice_rows(block_rows).to(device).truncate_rows(depth)
        values = block.values.pow(cosine_power) * column_factors.index_select(0, block.indices)
        if source.is_log and source.shared is not None:
            shared = source.lists.with_values(source.shared).slice_rows(rows).slice_rows(block_rows).to(device)
            counts = shared.truncate_rows(depth).values.float()
            values *= (counts / (counts + _SHRINKAGE_COUNT)).pow_(shrinkage_power - cosine_power)
        output = weighted.slice_rows(block_rows)
        output.indices.copy_(block.indices)
        output.values.copy_(values)
    return weighted


def _drop_zeros(matrix: CsrMatrix) -> CsrMatrix:
    return matrix if matrix.values.all() else matrix.filter_entries(matrix.values > 0)


def _fill_empty_rows(matrix: CsrMatrix, first_row: int) -> CsrMatrix:
    """Give each empty row an entry for its own artist, so that every row can be sampled."""
    is_empty = matrix.row_sizes == 0
    if not is_empty.any():
        return matrix
    artists = is_empty.nonzero()[:, 0] + first_row
    loops = CsrMatrix.from_sizes(is_empty.long(), artists, matrix.values.new_ones(len(artists)), matrix.column_count)
    return add_matrices([matrix, loops])
