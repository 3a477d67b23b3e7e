"""`recipe: paper`: GATSY as published."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gatsy.config.hyperparameters import PaperHyperparameters
from gatsy.distributed.collectives import (
    all_gather_rows,
    all_reduce_gradients,
    all_reduce_sum,
    broadcast_from_rank_zero,
    broadcast_state,
)
from gatsy.distributed.context import DistributedContext
from gatsy.evaluation.labels import Labels
from gatsy.evaluation.protocols import Targets
from gatsy.model.linalg import normalize_rows
from gatsy.model.paper import ENCODERS, WIDTH, PaperEncoder, make_genre_head
from gatsy.model.paper_step import LinkTask, PaperStep, supports_bfloat16
from gatsy.model.sparse import CsrMatrix, add_matrices, symmetrize
from gatsy.progress import log
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.store.tables import HELD_OUT_PARTS
from gatsy.training import splits
from gatsy.training.checkpoints import Checkpoint, copy_weights, restore_checkpoint, save_checkpoint
from gatsy.training.features import compute_term_factors, generate_local_noise
from gatsy.training.graphs import Graphs, load_fold
from gatsy.training.model import TrainedModel, TrainingSession, compile_step, round_loss

_TERM_WIDTH = 128
# Random features are as wide as the paper's audio features, while they fit in about half a gigabyte.
_RANDOM_WIDTH = 2613
_MAX_ARTISTS_AT_RANDOM_WIDTH = 50_000
# On a CPU, bfloat16 pays only where the dense layers read many artists.
_MIN_BFLOAT16_CPU_ARTISTS = 30_000
_FEATURE_NEIGHBORS = 10
_VALIDATION_QUERIES = 2000
# With fewer, a validation score is mostly chance, and training takes all its steps.
_MIN_VALIDATION_QUERIES = 20
_VALIDATION_KEY = "validation_ndcg@200"


def has_input_features(data: RunData) -> bool:
    return bool(data.get_source_names("features", "factors", "terms"))


def load_network_inputs(data: RunData, features: dict[str, Tensor], context: DistributedContext) -> Tensor:
    """Return [artists, d]: the sources' features and the singular vectors of their terms or, without any, noise."""
    if not has_input_features(data):
        width = _RANDOM_WIDTH if data.artist_count <= _MAX_ARTISTS_AT_RANDOM_WIDTH else WIDTH
        return all_gather_rows(generate_local_noise(data, width, context), context)
    if data.has_table(paths.NETWORK_INPUTS):
        return data.read_vectors(paths.NETWORK_INPUTS)
    terms = [compute_term_factors(data, name, _TERM_WIDTH, False, context) for name in data.get_source_names("terms")]
    return torch.cat([*features.values(), *(vectors * _TERM_WIDTH**0.5 for vectors in terms)], 1)


def train_paper(
    data: RunData,
    graphs: Graphs,
    labels: Labels | None,
    settings: PaperHyperparameters,
    session: TrainingSession,
    context: DistributedContext,
) -> TrainedModel:
    config = data.config.model
    inputs = load_network_inputs(data, graphs.features, context)
    has_edges = _build_graph(data, graphs, context).row_sizes > 0
    torch.manual_seed(data.config.seed)
    encoder = ENCODERS[config.encoder](inputs.shape[1])
    head = make_genre_head(WIDTH, len(labels.genres)) if labels and config.genre_loss else None
    is_large = context.device.type == "cuda" or data.artist_count > _MIN_BFLOAT16_CPU_ARTISTS
    use_bfloat16 = encoder.has_static_shapes and is_large and supports_bfloat16(context.device)
    batch_size = -(-min(config.batch or settings.batch_size, data.artist_count) // context.world_size)
    network = PaperStep(encoder, head, batch_size, config.fanout, settings.margin, use_bfloat16).to(context.device)
    warm_start = _load_live_weights(data, network, session.warm_start) if config.warm_start else None
    broadcast_state(network, context)

    def build_scorer(visible: Graphs) -> Scorer:
        return _build_scorer(data, encoder, _build_graph(data, visible, context), inputs, has_edges, context)

    tasks, (validation_graphs, validation) = _make_tasks(data, graphs, context)

    def validate() -> float | None:
        queries = validation.sample_queries(data, _VALIDATION_QUERIES)
        if len(queries) < _MIN_VALIDATION_QUERIES:
            return None
        ndcg = validation.compute_ndcg(validation.rank(build_scorer(validation_graphs), queries, context), queries)
        return round(float(broadcast_from_rank_zero(ndcg.mean(), context)), 5)

    genres = labels.training_genre if labels and head else None
    record = _fit_network(data, network, tasks, inputs, genres, validate, settings, session, context)
    record |= {"warm_start": warm_start, "parameters": sum(parameter.numel() for parameter in network.parameters())}
    tables = {paths.NETWORK_INPUTS: inputs} if data.get_source_names("terms") else {}
    return TrainedModel(build_scorer, copy_weights(network), record, tables=tables, genre_head=head)


def _make_tasks(data: RunData, graphs: Graphs, context: DistributedContext) -> tuple[list[LinkTask], splits.Split]:
    """Return the tasks that rounds alternate between, and the validation split.

    A log's messages come from one fold and its targets from the other. As in the paper, given edges are both.
    """
    edges = splits.select_training_edges(data, graphs.edges)
    if not splits.get_target_sources(data):
        task = LinkTask.create(_build_graph(data, replace(graphs, edges=edges), context), edges)
        return [task], splits.make_edge_validation(data, graphs)

    folds = [load_fold(data, graphs, fold) for fold in range(HELD_OUT_PARTS)]
    validation: Targets = splits.make_fold_validation(data, folds[1])
    reserved_pairs = symmetrize(validation.pairs, context)
    tasks = []
    for fold, other in (folds, folds[::-1]):
        targets = splits.select_fold_targets(data, other)
        is_reserved = targets.expand_rows(splits.mark_validation_artists(data)) | (reserved_pairs.look_up(targets) > 0)
        targets = add_matrices([targets.filter_entries(~is_reserved), edges]).coalesce("amax")
        tasks.append(LinkTask.create(_build_graph(data, replace(fold, edges=edges), context), targets))
    return tasks, (folds[0], validation) if splits.validates_on_folds(data) else splits.make_edge_validation(
        data, graphs
    )


def _fit_network(
    data: RunData,
    network: PaperStep,
    tasks: list[LinkTask],
    inputs: Tensor,
    genres: Tensor | None,
    validate: Callable[[], float | None],
    settings: PaperHyperparameters,
    session: TrainingSession,
    context: DistributedContext,
) -> Json:
    """Train until validation stops improving, leave `network` with its best weights, and return the record."""
    round_count = min(
        max(settings.epoch_count * data.artist_count // (settings.batch_size * settings.round_steps), 4), 160
    )
    step_count = data.config.model.steps or settings.round_steps * round_count
    interval = settings.round_steps * -(-round_count // 8)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    checkpoint = restore_checkpoint(session.attempt, network, optimizer, context)
    history: list[Json] = checkpoint.history if checkpoint else [{"step": 0, "loss": None, _VALIDATION_KEY: validate()}]
    best_weights = checkpoint.tensors if checkpoint else copy_weights(network)

    def get_best_step() -> int:
        # Validation cannot tell that a genre head has yet to learn, so with one the initial weights do not compete.
        entries = history[network.head is not None :] or history
        return max(entries, key=lambda entry: (entry[_VALIDATION_KEY] or 0, entry["step"]))["step"]

    rows_per_step = min(data.artist_count, 2 * network.batch_size * (1 + network.fanout) ** network.encoder.depth)
    compute_loss = compile_step(network, context.device, rows_per_step * step_count * network.encoder.has_static_shapes)
    features = inputs.bfloat16() if network.use_bfloat16 else inputs
    step = history[-1]["step"]
    while step < step_count and step - get_best_step() < settings.max_stale_validations * interval:
        steps = range(step, min(step + interval, step_count))
        loss_sum = inputs.new_zeros(())
        for step in steps:
            task = tasks[step // settings.round_steps % len(tasks)]
            if len(task.anchor_pool):
                # The seed follows the step, so that a resumed run draws what an unbroken one would have.
                seed_value = (data.config.seed << 44) % 2**62 ^ (step * context.world_size + context.rank) << 28
                seed = torch.full((), seed_value, device=context.device)
                optimizer.param_groups[0]["lr"] = (
                    settings.learning_rate * (1 + math.cos(math.pi * step / step_count)) / 2
                )
                loss_sum += run_optimizer_step(compute_loss(task, features, genres, seed), network, optimizer, context)
            session.advance(step + 1, step_count)
        step = steps.stop
        loss = round_loss(float(all_reduce_sum(loss_sum, context)) / len(steps), step)
        # Batch norm leaves each rank with its own statistics.
        broadcast_state(network, context)
        history.append({"step": step, "loss": loss, _VALIDATION_KEY: validate()})
        if get_best_step() == step:
            best_weights = copy_weights(network)
        if context.is_rank_zero:
            save_checkpoint(session.attempt, Checkpoint(step, history, best_weights), network, optimizer)
    network.load_state_dict(best_weights)
    return {"steps": step, "best_step": get_best_step(), "history": history}


def run_optimizer_step(
    loss: Tensor, network: PaperStep, optimizer: torch.optim.Optimizer, context: DistributedContext
) -> Tensor:
    """Take a step on the mean of the ranks' losses. Return this rank's share of it, or NaN after an overflow."""
    optimizer.zero_grad()
    (loss := loss / context.world_size).backward()
    all_reduce_gradients(network.parameters(), context)
    gradient_norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 10.0)
    optimizer.step()
    return loss.detach() + 0 * gradient_norm


def _build_graph(data: RunData, graphs: Graphs, context: DistributedContext) -> CsrMatrix:
    lists = graphs.fuse_lists(data, data.config.graph.k)
    return lists if lists is graphs.edges else symmetrize(lists, context)


def _build_scorer(
    data: RunData,
    encoder: PaperEncoder,
    graph: CsrMatrix,
    inputs: Tensor,
    has_edges: Tensor,
    context: DistributedContext,
) -> Scorer:
    embeddings = encoder.embed_all(graph, inputs, context)
    bias = torch.zeros_like(embeddings[:, 0])
    is_known = graph.row_sizes > 0
    if has_input_features(data):
        is_known |= inputs.any(1)
        # Graph layers never train on artists without edges, so those take the mean of their nearest by features.
        unlinked = (is_known & ~has_edges).nonzero()[:, 0]
        if encoder.depth and len(unlinked) and has_edges.any():
            by_features = Scorer(normalize_rows(inputs), {}, bias, torch.zeros_like(graph.row_sizes))
            nearest = find_top_k(by_features, unlinked, _FEATURE_NEIGHBORS, context, has_edges).to_matrix(len(inputs))
            embeddings[unlinked] = normalize_rows(nearest.with_values(torch.ones_like(nearest.values)).spmm(embeddings))
    return Scorer(embeddings, {"network": WIDTH}, bias, torch.where(is_known, 0, NO_COMPONENT))


def _load_live_weights(data: RunData, network: PaperStep, live: Json | None) -> str | None:
    """Load the live run's weights if they have the same shapes, and return that run's id."""
    weights = replace(data, files=live["files"]).read_weights() if live else {}
    state = network.state_dict()
    if not live or any(name not in weights or weights[name].shape != value.shape for name, value in state.items()):
        log.info("model.warm_start: no live run has a model of this shape, so training starts afresh.")
        return None
    network.load_state_dict({name: weights[name] for name in state})
    return live["run_id"]
