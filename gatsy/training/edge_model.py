"""The default model of given edges: their embeddings, and the reranker that is trained on hidden edges."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from gatsy.config.hyperparameters import EdgeHyperparameters
from gatsy.distributed.collectives import all_gather_rows, broadcast_state
from gatsy.distributed.context import DistributedContext
from gatsy.evaluation.metrics import mark_hits
from gatsy.model.hashing import HASH_RANGE, hash_splitmix64
from gatsy.model.linalg import normalize_rows
from gatsy.model.losses import compute_ranking_loss
from gatsy.model.sparse import CsrMatrix
from gatsy.model.spectral import diffuse_noise
from gatsy.scoring.pair_features import AuxiliarySignals, PairFeatures
from gatsy.scoring.reranker import EDGE_TERM, FusionWeights, PairNetwork, Reranker
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.store.base import Json
from gatsy.training.features import generate_local_noise
from gatsy.training.graphs import Graphs
from gatsy.training.model import round_loss
from gatsy.training.splits import MASKED_EDGE_SHARE, mask_edges, select_training_edges

# Each round ranks this share of the artists, or so many if that is more, so that examples reach further down the lists.
_CANDIDATE_SHARE = 0.25
_MIN_CANDIDATES = 700
_HISTORY_POINTS = 10

# For some queries: their candidates' [queries, candidates, features] features, logits so far, and target mask.
Examples = tuple[Tensor, Tensor, Tensor]


def generate_edge_noise(data: RunData, settings: EdgeHyperparameters, context: DistributedContext) -> Tensor:
    """Return the [local, d] random vectors whose diffusion projects each artist's edges."""
    width = settings.large_graph_width if data.artist_count > settings.large_graph_artists else settings.width
    return generate_local_noise(data, width, context)


def fuse_sources(
    noise: Tensor,
    edges: CsrMatrix,
    signals: AuxiliarySignals | None,
    weights: FusionWeights,
    settings: EdgeHyperparameters,
    context: DistributedContext,
) -> tuple[Scorer, PairFeatures]:
    """Return the scorer that chooses candidates from `edges` and the other sources, and the reranker's features."""
    embeddings = _embed_edges(noise, edges, settings, context)
    is_linked = edges.row_sizes > 0
    prior = settings.degree_weight * edges.row_sizes.float().log1p()
    if signals is None:
        scorer = Scorer(embeddings, {EDGE_TERM: embeddings.shape[1]}, prior, torch.where(is_linked, 0, NO_COMPONENT))
        return scorer, PairFeatures(edges, embeddings, prior, None)

    # An artist without given edges takes the mean embedding of its nearest in the other sources.
    embeddings = torch.where(is_linked[:, None], embeddings, signals.nearest.spmm(embeddings))
    prior = torch.where(is_linked, prior, prior.sum() / is_linked.sum().clamp(min=1))
    other = signals.scorer
    term_widths = {EDGE_TERM: embeddings.shape[1]} | other.term_widths
    joined = torch.cat([embeddings, other.embeddings], 1)
    joined[:, : embeddings.shape[1]] *= weights.edge_products**0.5
    joined[:, embeddings.shape[1] :] *= weights.other_products**0.5
    bias = weights.edge_bias * prior + weights.other_bias * other.bias
    scorer = Scorer(joined, term_widths, bias, torch.where(is_linked | other.is_known, 0, NO_COMPONENT))
    return scorer, PairFeatures(edges, embeddings, prior + other.bias, signals)


def train_reranker(
    data: RunData,
    graphs: Graphs,
    signals: AuxiliarySignals | None,
    settings: EdgeHyperparameters,
    context: DistributedContext,
) -> tuple[Reranker | None, list[Json]]:
    """Return the reranker, or None if there are too few edges to fit one, and the losses of its warm network."""
    graphs = replace(graphs, edges=select_training_edges(data, graphs.edges))
    step_count = min(settings.max_steps, 1 + graphs.edges.entry_count // 2 // settings.edges_per_step)
    examples: dict[str, list[Examples]] = {"warm": [], "cold": []}
    for is_cold, *tensors in _generate_examples(data, graphs, signals, settings, context):
        for name, mask in (("warm", ~is_cold), ("cold", is_cold)):
            examples[name].append((tensors[0][mask], tensors[1][mask], tensors[2][mask]))
    if not examples["warm"]:
        return None, []

    # Initialized and sampled on the CPU, whose random numbers are the same on every machine.
    torch.manual_seed(data.config.seed)
    reranker = Reranker(examples["warm"][0][0].shape[2], settings.temperature).to(context.device)
    histories = {}
    for name, network in reranker.scorer.items():
        features, logits, is_target = map(torch.cat, zip(*examples.pop(name), strict=True))
        assert isinstance(network, PairNetwork)
        is_enough = len(logits) >= settings.min_examples
        histories[name] = (
            _fit_network(network, (features, logits, is_target), step_count, settings.batch_size) if is_enough else []
        )
    broadcast_state(reranker.requires_grad_(False), context)
    return reranker, histories["warm"]


def _embed_edges(noise: Tensor, edges: CsrMatrix, settings: EdgeHyperparameters, context: DistributedContext) -> Tensor:
    """Return [artists, d] unit vectors, 0 without an edge. Given edges are few, so it takes several hops."""
    local_rows = edges.normalize_symmetric().slice_rows(context.get_shard(edges.row_count))
    embeddings = diffuse_noise(local_rows, noise, settings.hop_count, context)
    for _ in range(2):
        all_embeddings = all_gather_rows(embeddings, context)
        # Attention favors dissimilar neighbors, which say more than those that the embedding already reflects.
        attention = local_rows.values * (settings.cosine_attention * local_rows.sddmm(embeddings, all_embeddings)).exp()
        embeddings = normalize_rows(
            normalize_rows(local_rows.with_values(attention).spmm(all_embeddings)).add_(embeddings)
        )
    return all_gather_rows(embeddings, context)


def _generate_examples(
    data: RunData,
    graphs: Graphs,
    signals: AuxiliarySignals | None,
    settings: EdgeHyperparameters,
    context: DistributedContext,
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Yield whether each query is cold, and its `Examples`. All ranks get the same queries, which come from hashes."""
    # For an artist that no editor has covered, it is unknown whom it does not resemble.
    is_covered = graphs.edges.row_sizes > 0
    share = min(max(_CANDIDATE_SHARE, _MIN_CANDIDATES / max(int(is_covered.sum()), 1)), 1)
    remaining = settings.query_count
    noise = generate_edge_noise(data, settings, context)
    for round_index in range(settings.max_rounds):
        visible, targets = mask_edges(data, graphs, round_index, signals is not None and round_index % 3 > 0)
        keys = hash_splitmix64(data.get_column("hash"), data.config.seed + ((round_index + 1) << 40))
        candidates = is_covered & (keys < int(share * HASH_RANGE))
        pairs = targets.pairs.filter_entries(candidates[targets.pairs.indices])
        pool = pairs.row_sizes.nonzero()[:, 0]
        queries = pool[hash_splitmix64(keys[pool], 0).argsort()[:remaining]].sort().values
        if not len(queries):
            continue

        scorer, features = fuse_sources(noise, visible.edges, signals, FusionWeights(), settings, context)
        best, scores = find_top_k(scorer, queries, settings.candidate_count, context, candidates, visible.edges)
        del scorer
        # All edges of a cold artist are hidden, so it is likelier to be a target. The reranker must not learn that.
        is_cold = features.is_cold
        logits = settings.temperature * scores - math.log(MASKED_EDGE_SHARE) * (is_cold[best] & ~is_cold[queries, None])
        is_target = mark_hits(best, queries, pairs)
        for indices in filter(len, features.split_rows(is_target.any(1).nonzero()[:, 0], settings.candidate_count)):
            rows = queries[indices]
            yield (
                is_cold[rows],
                features.compute(rows, best[indices].clamp(min=0).long()),
                logits[indices],
                is_target[indices],
            )
        del features
        if not (remaining := remaining - len(queries)):
            return


def _fit_network(network: PairNetwork, examples: Examples, step_count: int, batch_size: int) -> list[Json]:
    features, logits, is_target = examples
    network.center.copy_(features.mean((0, 1)))
    network.spread.copy_(features[:4096].std((0, 1)) + 0.02)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    losses = []
    for step, rows in enumerate(torch.randint(len(logits), (step_count, batch_size)).to(logits.device)):
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / step_count)
        optimizer.zero_grad()
        is_negative = ~is_target[rows] & logits[rows].isfinite()
        loss = compute_ranking_loss(logits[rows] + network(features[rows]), is_target[rows], is_negative)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    history: list[Json] = []
    for chunk in torch.stack(losses).chunk(_HISTORY_POINTS):
        step = len(chunk) + (history[-1]["step"] if history else 0)
        history.append({"step": step, "loss": round_loss(float(chunk.mean()), step)})
    return history
