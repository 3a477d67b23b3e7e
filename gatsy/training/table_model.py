"""The default model of logs, terms and features: one table for all of them, and the scorer that is built from it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gatsy.config.hyperparameters import Hyperparameters, ScoreHyperparameters
from gatsy.distributed.collectives import all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import compute_principal_axes, normalize_rows, solve_procrustes
from gatsy.model.topk import select_top_k_unstable, split_by_budget
from gatsy.progress import log
from gatsy.scoring.alignment import read_live_embeddings
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.store.base import Json
from gatsy.training.checkpoints import Weights, copy_weights
from gatsy.training.graphs import Graphs
from gatsy.training.model import TrainingSession
from gatsy.training.table_inputs import TableInputs, estimate_density, prepare_inputs
from gatsy.training.table_trainer import TableTrainer, train_encoder

NETWORK_TERM = "network"
_MIN_COUNT = 0.25


@dataclass(frozen=True)
class TableModel:
    scorer: Scorer
    """Without a direct term, and with all known artists in one component."""
    weights: Weights
    record: Json


def fit_table_model(
    data: RunData,
    graphs: Graphs,
    shares: dict[str, Tensor],
    hyperparameters: Hyperparameters,
    session: TrainingSession | None,
    context: DistributedContext,
) -> TableModel:
    sources = [(source, shares[name]) for name, source in graphs.sources.items()]
    counts = torch.stack([share * source.effective_counts for source, share in sources]).sum(0).clamp(min=_MIN_COUNT)
    density = estimate_density(sources)
    hyperparameters = hyperparameters.adapt_to_density(density)
    inputs = prepare_inputs(data, sources, hyperparameters, context)
    warm_start = session and _apply_warm_start(data, inputs, session.warm_start, context)
    trainer = TableTrainer.create(inputs, counts.log(), hyperparameters.training, context)
    history = train_encoder(trainer, session, context)

    weights = copy_weights(trainer.encoder)
    heads = [inputs.propagated, *trainer.encode_table(context).unbind(1)]
    parameter_count = data.artist_count * trainer.keys.table[0].numel() + trainer.encoder.attention.numel()
    is_known = inputs.target_mass > 0
    del trainer, inputs
    record = {"steps": len(history), "best_step": len(history), "warm_start": warm_start, "history": history}
    scorer = build_scorer(data, heads, counts, is_known, hyperparameters.score, context)
    return TableModel(scorer, weights, record | {"parameters": parameter_count, "density": density})


def build_scorer(
    data: RunData,
    heads: list[Tensor],
    counts: Tensor,
    is_known: Tensor,
    settings: ScoreHyperparameters,
    context: DistributedContext,
) -> Scorer:
    """Join the [local, d] `heads` by their principal components, and add the terms that depend on `counts`."""
    joined = torch.cat(heads, 1)
    joined *= joined.new_tensor(settings.head_shares).sqrt().repeat_interleave(heads[0].shape[1])
    heads.clear()
    joined = joined @ compute_principal_axes(joined, context)[1][:, : settings.width]
    network = all_gather_rows(normalize_rows(joined), context)
    del joined

    hubness = _compute_hubness(
        network, data.get_column("hash"), is_known & data.get_column("allowed"), settings, context
    )
    bias = settings.popularity_weight * counts.log() - settings.uncertainty_penalty * counts.rsqrt()
    bias = (bias - settings.hub_penalty * hubness) * is_known
    # The product of two of these vectors falls with the ratio of their artists' counts.
    angles = math.pi * counts.clamp(min=1).log() / counts.max().clamp(min=2).log()
    audience = torch.stack([angles.cos(), angles.sin()], 1) * (settings.audience_weight**0.5 * is_known[:, None])
    term_widths = {NETWORK_TERM: network.shape[1], "audience": 2}
    return Scorer(torch.cat([network, audience], 1), term_widths, bias, torch.where(is_known, 0, NO_COMPONENT))


def _compute_hubness(
    embeddings: Tensor,
    hashes: Tensor,
    is_candidate: Tensor,
    settings: ScoreHyperparameters,
    context: DistributedContext,
) -> Tensor:
    """Return each artist's mean similarity to its nearest, among a sample of the artists that may be neighbors."""
    sample = is_candidate.nonzero()[:, 0]
    sample = sample[hashes[sample].argsort()[: settings.hub_sample_size]].sort().values
    # In a small catalogue, the nearest must stay a small share.
    depth = min(settings.hub_depth, (len(sample) + 8) // 10)
    if depth < 1:
        return torch.zeros_like(embeddings[:, 0])
    cosine = Scorer(embeddings, {}, torch.zeros_like(embeddings[:, 0]), torch.zeros_like(hashes))
    local_rows = context.select_shard(torch.arange(len(embeddings), device=context.device))
    chunks = filter(len, split_by_budget(local_rows, 4 * len(sample)))
    means = [select_top_k_unstable(cosine.score_block(rows, sample), depth)[1].mean(1) for rows in chunks]
    return all_gather_rows(torch.cat([cosine.bias[:0], *means]), context)


def _apply_warm_start(data: RunData, inputs: TableInputs, live: Json | None, context: DistributedContext) -> str | None:
    """Move the initial table to the live run's embeddings, mapped into its space. Return that run's id."""
    if not data.config.model.warm_start:
        return None
    reference = read_live_embeddings(data, live)
    if not live or not reference or NETWORK_TERM not in reference.terms:
        log.info("model.warm_start: no live run has a model of this shape, so training starts afresh.")
        return None
    initial = all_gather_rows(inputs.initial, context)
    vectors = reference.terms[NETWORK_TERM]
    mapped = normalize_rows(vectors @ solve_procrustes(vectors, initial[reference.rows]))
    initial[reference.rows] = mapped * initial[reference.rows].any(1, keepdim=True)
    inputs.initial.copy_(context.select_shard(initial).clone())
    return live["run_id"]
