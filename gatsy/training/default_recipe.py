"""`recipe: default`: one table for the logs, terms and features, fused with given edges where there are any."""

from dataclasses import asdict, replace

import torch
from torch import Tensor

from gatsy.config.hyperparameters import Hyperparameters
from gatsy.distributed.context import DistributedContext
from gatsy.scoring.pair_features import AuxiliarySignals
from gatsy.scoring.reranker import FusionWeights
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import Scorer
from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.training.checkpoints import copy_weights
from gatsy.training.edge_model import fuse_sources, generate_edge_noise, train_reranker
from gatsy.training.graphs import Graphs, get_stored_floor
from gatsy.training.model import TrainedModel, TrainingSession
from gatsy.training.reliability import compute_shares, estimate_reliabilities
from gatsy.training.table_model import fit_table_model


def train_default(
    data: RunData,
    graphs: Graphs,
    hyperparameters: Hyperparameters,
    session: TrainingSession,
    context: DistributedContext,
) -> TrainedModel:
    table = _train_table(data, graphs, hyperparameters, session, context) if graphs.sources else None
    if table and not data.get_source_names("edges"):
        return table
    return _train_fusion(data, graphs, table, hyperparameters, context)


def _train_table(
    data: RunData,
    graphs: Graphs,
    hyperparameters: Hyperparameters,
    session: TrainingSession,
    context: DistributedContext,
) -> TrainedModel:
    reliabilities = estimate_reliabilities(data, graphs, hyperparameters, context)
    shares = compute_shares(data, graphs, reliabilities)
    model = fit_table_model(data, graphs, shares, hyperparameters, session, context)

    def build_scorer(visible: Graphs) -> Scorer:
        if visible.fold is None:
            return model.scorer
        fold_shares = compute_shares(data, visible, reliabilities)
        return fit_table_model(data, visible, fold_shares, hyperparameters.reduce_for_fold(), None, context).scorer

    # A measure has one weight for all artists: its source's share of those that are most reliably known.
    certainty = torch.stack([reliabilities[name] * (share > 0) for name, share in shares.items()]).amax(0)
    direct_weights = {}
    for name in data.get_source_names("log", "terms"):
        source = graphs.sources[name]
        weight = hyperparameters.score.direct_weight if source.is_log else hyperparameters.score.term_direct_weight
        direct_weights[name] = weight * _compute_mean(shares[name], certainty * (source.counts > 0))
    return TrainedModel(build_scorer, model.weights, model.record, direct_weights)


def _train_fusion(
    data: RunData,
    graphs: Graphs,
    table: TrainedModel | None,
    hyperparameters: Hyperparameters,
    context: DistributedContext,
) -> TrainedModel:
    settings = hyperparameters.edges
    weights = FusionWeights.from_config(data.config)
    signals = _build_signals(data, graphs, table.build_scorer(graphs), context) if table else None
    reranker, history = train_reranker(data, graphs, signals, settings, context)

    def build_scorer(visible: Graphs) -> Scorer:
        visible_signals = signals
        if table and visible.fold is not None:
            visible_signals = _build_signals(data, visible, table.build_scorer(visible), context)
        noise = generate_edge_noise(data, settings, context)
        scorer, features = fuse_sources(noise, visible.edges, visible_signals, weights, settings, context)
        return replace(scorer, reranker=reranker and reranker.bind(features, weights.edge_bias))

    edge_sources = {name: data.config.sources[name].weight for name in data.get_source_names("edges")}
    edge_factor = settings.direct_weight * weights.edge_bias / max(edge_sources.values())
    direct_weights = {name: edge_factor * weight for name, weight in edge_sources.items()}
    stored_weights = copy_weights(reranker) if reranker else {}
    step_count = history[-1]["step"] if history else 0
    record: Json = {
        "steps": step_count,
        "best_step": step_count,
        "warm_start": None,
        "history": history,
        "parameters": 0,
    }
    tables = {}
    if table and signals:
        direct_weights |= {name: weights.other_bias * weight for name, weight in table.direct_weights.items()}
        stored_weights |= table.weights
        record = table.record
        tables[paths.BLEND] = torch.stack([signals.scorer.bias, *signals.counts], 1)
    parameter_count = sum(parameter.numel() for parameter in reranker.parameters()) if reranker else 0
    record = record | {"parameters": record["parameters"] + parameter_count}
    return TrainedModel(build_scorer, stored_weights, record, direct_weights, tables, {"fusion": asdict(weights)})


def _build_signals(data: RunData, graphs: Graphs, scorer: Scorer, context: DistributedContext) -> AuxiliarySignals:
    """The reranker reads only lists that reach the privacy floor: for the whole log, the stored ones."""
    names = data.get_source_names("log", "terms")
    lists = [
        data.read_lists(name)
        if graphs.fold is None
        else graphs.sources[name].filter_stored(get_stored_floor(data, name), context.device)[0]
        for name in names
    ]
    return AuxiliarySignals.build(scorer, [graphs.sources[name].effective_counts for name in names], lists, context)


def _compute_mean(values: Tensor, weights: Tensor) -> float:
    return float((values * weights).sum() / weights.sum().clamp(min=1e-30))
