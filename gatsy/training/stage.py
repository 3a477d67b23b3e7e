"""The train stage: from a run's graphs to its model and its tables."""

from dataclasses import dataclass, replace

import safetensors.torch
import torch
from torch import Tensor

from gatsy.config.hyperparameters import DEFAULTS, Hyperparameters
from gatsy.distributed.collectives import all_gather_objects
from gatsy.distributed.context import DistributedContext, initialize_distributed
from gatsy.distributed.devices import describe_device
from gatsy.errors import InputError
from gatsy.evaluation.labels import Labels, build_labels, has_labels, predict_genres
from gatsy.model.sparse import CsrMatrix, symmetrize
from gatsy.progress import step
from gatsy.scoring.alignment import fit_rotation, read_live_manifest
from gatsy.scoring.calibration import Calibration
from gatsy.scoring.export import TableWriter, export_map, export_tables, open_writer
from gatsy.scoring.retrieval import TopK, find_top_k
from gatsy.scoring.run_data import RunData, compute_scale
from gatsy.scoring.scorer import Scorer
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json, to_json
from gatsy.store.lists import allowed_folder
from gatsy.store.runs import Run
from gatsy.store.tables import under
from gatsy.training.default_recipe import train_default
from gatsy.training.features import load_features
from gatsy.training.graphs import compute_components, load_graphs
from gatsy.training.held_out import calibrate_confidence, measure_quality
from gatsy.training.model import TrainingSession
from gatsy.training.paper_recipe import train_paper
from gatsy.training.splits import select_training_edges
from gatsy.training.untrained import build_untrained_scorer, find_untrained_neighbors


@dataclass(frozen=True)
class _Results:
    """What a recipe leaves for the tables. All else that it held is freed."""

    scorer: Scorer
    top_k: TopK
    popularity: Tensor
    marker: Json
    rotation: Tensor | None = None
    calibration: Calibration | None = None
    genre_head: torch.nn.Module | None = None


def train_stage(run: Run, attempt: Attempt, hyperparameters: Hyperparameters = DEFAULTS) -> Json | None:
    """Return the stage's marker on rank 0, and None on the others."""
    config = run.config.model
    training = replace(hyperparameters.training, fanout=config.fanout)
    hyperparameters = replace(
        hyperparameters, training=replace(training, step_count=config.steps or training.step_count)
    )
    timings: dict[str, float] = {}

    with initialize_distributed(config.device) as context:
        attempt = replace(attempt, name=all_gather_objects(attempt.name, context)[0])
        with open_writer(attempt) as writer:
            with step("Loading the artists", timings):
                data = RunData.load(run.store, run.finished("build-graph")["files"], run.config, context.device)
                features = load_features(data, context)
                labels = _load_labels(data, context)
            if config.recipe == "none":
                results = _run_untrained(data, features, timings, context)
            else:
                results = _run_trained(data, features, labels, hyperparameters, attempt, writer, timings, context)

            with step("Writing the tables", timings) as advance:
                if context.is_rank_zero:
                    export_map(data, results.scorer, writer)
                arguments = results.top_k, results.rotation, results.calibration, results.popularity
                export_tables(data, results.scorer, *arguments, writer, context, advance)
                for name in data.get_source_names("factors") if context.is_rank_zero else ():
                    writer.submit_vectors(paths.of_source(paths.FACTORS, name), features[name])
                writer.wait()
            genres = None
            if labels and context.is_rank_zero:
                with step("Predicting genres", timings):
                    table, genres = predict_genres(data, labels, results.scorer, results.genre_head)
                    writer.submit(paths.GENRES, 0, lambda: table)
        files = [file for rank_files in all_gather_objects(writer.files, context) for file in rank_files]

    if not under(files, paths.NEIGHBORS):
        raise InputError(
            "no artist has a neighbor. Check that `neighbors.only` lists artists that have edges, "
            "and that `neighbors.min_confidence` is not too high."
        )
    marker = {"training": None, "quality": None, "test": None, "genres": genres, "timings": timings} | results.marker
    return marker | {"files": sorted(files, key=lambda file: file["path"])} if context.is_rank_zero else None


def _run_trained(
    data: RunData,
    features: dict[str, Tensor],
    labels: Labels | None,
    hyperparameters: Hyperparameters,
    attempt: Attempt,
    writer: TableWriter,
    timings: dict[str, float],
    context: DistributedContext,
) -> _Results:
    with step("Loading the graph", timings):
        graphs = load_graphs(data, features, hyperparameters.graph, context)
        live = read_live_manifest(data.store, context)
    with step("Training", timings) as advance:
        session = TrainingSession(attempt, advance, live)
        if data.config.model.recipe == "paper":
            model = train_paper(data, graphs, labels, hyperparameters.paper, session, context)
        else:
            model = train_default(data, graphs, hyperparameters, session, context)
    with step("Calibrating confidence", timings):
        calibration, validation = calibrate_confidence(data, graphs, model, context)
    with step("Scoring on held-out data", timings):
        figures, ndcg_by_artist = measure_quality(data, graphs, model, validation, context)
        del validation

    with step("Finding neighbors", timings):
        scorer = model.build_scorer(graphs)
        direct, direct_factors = _load_direct_term(data, model.direct_weights)
        scorer = replace(scorer, direct=dict(direct), components=compute_components(graphs, scorer.is_known, context))
        popularity = graphs.get_popularity()
        del graphs, direct
        rows = torch.arange(data.artist_count, device=context.device)
        top_k = find_top_k(scorer, rows, data.config.neighbors.k, context, data.get_column("allowed"))
        rotation = fit_rotation(data, scorer, live, context)

    device = {
        "ranks": context.world_size,
        "device": context.device.type,
        "device_name": describe_device(context.device),
    }
    if context.is_rank_zero:
        weights = model.weights | {"rotation": rotation.cpu().contiguous()}
        writer.files.append(attempt.write(paths.WEIGHTS, safetensors.torch.save(weights)))
        writer.files.append(attempt.write(paths.METRICS, to_json(model.record | device)))
        tables = {paths.COMPONENTS: scorer.components[:, None]} | model.tables
        tables |= {paths.BIAS: scorer.bias[:, None]} if data.config.model.recipe == "default" else {}
        for directory, vectors in tables.items():
            writer.submit_vectors(directory, vectors)
        if ndcg_by_artist:
            writer.submit(paths.QUALITY, 0, lambda: ndcg_by_artist)
    score = _describe_scorer(scorer, direct_factors) | model.score_record
    marker = figures | {"training": model.record | device, "score": score}
    return _Results(
        replace(scorer, direct={}, reranker=None), top_k, popularity, marker, rotation, calibration, model.genre_head
    )


def _run_untrained(
    data: RunData, features: dict[str, Tensor], timings: dict[str, float], context: DistributedContext
) -> _Results:
    with step("Finding neighbors", timings):
        names = data.get_linking_sources()
        if len(data.config.sources) == 1 and names:
            # With one source, the scores are its measure's exact values.
            (lists,) = data.read_host_lists(allowed_folder(data.files, names[0]), names[0], "score")
            direct, direct_factors = {names[0]: lists.to(context.device)}, {names[0]: 1.0}
        else:
            direct, direct_factors = _load_direct_term(data, {name: data.config.sources[name].weight for name in names})
        scorer = build_untrained_scorer(data, features, direct, context)
        top_k = find_untrained_neighbors(data, scorer, direct, context)
    return _Results(scorer, top_k, data.get_column("popularity"), {"score": _describe_scorer(scorer, direct_factors)})


def _load_labels(data: RunData, context: DistributedContext) -> Labels | None:
    if not has_labels(data):
        return None
    # Only edges that training may see fill in its labels, so that hidden ones cannot shape them.
    linking = [name for name in data.get_linking_sources() if name not in data.get_source_names("edges")]
    lists = symmetrize(data.read_fused_lists(linking, data.config.graph.k), context)
    return build_labels(
        data, data.read_graph(context), [lists, select_training_edges(data, data.read_given_edges(context))]
    )


def _load_direct_term(data: RunData, weights: dict[str, float]) -> tuple[dict[str, CsrMatrix], dict[str, float]]:
    """Return each source's stored lists among `neighbors.only`, scaled by its factor, and those factors."""
    direct, factors = {}, {}
    for name, weight in weights.items():
        lists = data.read_lists(name)
        factors[name] = weight / compute_scale(lists)
        if (directory := allowed_folder(data.files, name)) != paths.EDGES:
            lists = data.read_lists(name, directory)
        direct[name] = lists.with_values(lists.values * factors[name])
    return direct, factors


def _describe_scorer(scorer: Scorer, direct_factors: dict[str, float]) -> Json:
    return {"vectors": scorer.term_widths, "direct": direct_factors, "corrected": scorer.reranker is not None}
