"""What is measured on data that a model has not seen: the calibration of `confidence`, and the run's quality."""

from dataclasses import dataclass, replace

import pyarrow as pa
import torch
from torch import Tensor

from gatsy.config.privacy import has_listeners
from gatsy.distributed.context import DistributedContext
from gatsy.evaluation.protocols import evaluate_targets
from gatsy.model.sparse import CsrMatrix
from gatsy.scoring.calibration import Calibration, FoldPredictions, fit_calibration, predict_fold
from gatsy.scoring.run_data import RunData, compute_scale
from gatsy.scoring.scorer import Scorer
from gatsy.store.base import Json
from gatsy.training import splits
from gatsy.training.graphs import Graphs, compute_components, get_stored_floor, load_fold
from gatsy.training.model import TrainedModel

_MIN_KEPT_ARTISTS = 100


@dataclass(frozen=True)
class FoldValidation:
    """The first fold's model, with the second fold's targets."""

    scorer: Scorer
    split: splits.Split


def calibrate_confidence(
    data: RunData, graphs: Graphs, model: TrainedModel, context: DistributedContext
) -> tuple[Calibration | None, FoldValidation | None]:
    """Build a model on each fold, and fit the calibration to how their lists agree."""
    first = load_fold(data, graphs, 0)
    first_scorer = model.build_scorer(first)
    first_predictions = _predict_fold(data, first, first_scorer, model, context)
    second = load_fold(data, graphs, 1)
    validation = None
    if splits.validates_on_folds(data):
        validation = FoldValidation(first_scorer, (first, splits.make_fold_validation(data, second)))
    del first, first_scorer
    second_predictions = _predict_fold(data, second, model.build_scorer(second), model, context)
    return fit_calibration(data, first_predictions, second_predictions, context), validation


def measure_quality(
    data: RunData, graphs: Graphs, model: TrainedModel, validation: FoldValidation | None, context: DistributedContext
) -> tuple[Json, pa.Table | None]:
    """Return the manifest's `quality` and `test`, and the validation artists' nDCG."""

    def evaluate(split: splits.Split, scorer: Scorer | None = None) -> tuple[Json | None, pa.Table | None]:
        visible, targets = split
        if not targets.pairs.entry_count:
            return None, None
        lists = visible.fuse_lists(data, data.config.graph.k)
        return evaluate_targets(
            data, scorer or model.build_scorer(visible), targets, lists, visible.get_popularity(), context
        )

    quality, by_artist = (
        evaluate(validation.split, validation.scorer)
        if validation
        else evaluate(splits.make_edge_validation(data, graphs))
    )
    test = (
        evaluate(splits.make_benchmark_split(data, graphs, "test", "test split"))[0]
        if splits.has_benchmark_split(data)
        else None
    )
    return {"quality": quality, "test": test}, by_artist


def _predict_fold(
    data: RunData, fold: Graphs, scorer: Scorer, model: TrainedModel, context: DistributedContext
) -> FoldPredictions:
    """Rank as a run of this fold alone would: with its direct term, its components and its support."""
    support_sources = data.get_source_names("log") or data.get_source_names("terms")
    direct: dict[str, CsrMatrix] = {}
    shared_lists = []
    for name in data.get_source_names("log", "terms"):
        lists, shared = fold.sources[name].filter_stored(get_stored_floor(data, name), context.device)
        shared_lists += [shared] if name in support_sources else []
        if name in model.direct_weights:
            direct[name] = lists.with_values(lists.values * (model.direct_weights[name] / compute_scale(lists)))
    scorer = replace(scorer, direct=dict(direct), components=compute_components(fold, scorer.is_known, context))
    popularity = fold.get_popularity()
    return predict_fold(data, scorer, _mark_kept_artists(data, popularity), popularity, shared_lists, context)


def _mark_kept_artists(data: RunData, popularity: Tensor) -> Tensor:
    """Mark the artists that would not be too rare for a run of one fold alone."""
    graph_config = data.config.graph
    logs = [data.config.sources[name] for name in data.get_source_names("log")]
    is_kept = popularity >= max(graph_config.min_contexts, graph_config.min_listeners * any(map(has_listeners, logs)))
    is_usable = len(logs) == len(data.config.sources) and is_kept.sum() >= _MIN_KEPT_ARTISTS
    return is_kept if is_usable else torch.ones_like(is_kept)
