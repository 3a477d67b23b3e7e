"""Targets that are hidden from a model: for training, for validation, and for a benchmark's test."""

from dataclasses import replace

import torch
from torch import Tensor

from gatsy.evaluation.protocols import Targets
from gatsy.model.hashing import HASH_RANGE, hash_splitmix64
from gatsy.model.sparse import CsrMatrix, add_matrices
from gatsy.scoring.run_data import RunData
from gatsy.training.graphs import Graphs, hash_edges

_TARGET_DEPTH = 10
_VALIDATION_ARTISTS = 1000
_VALIDATION_SALT = 1 << 33
_VALIDATION_EDGE_SHARE = 0.05
MASKED_EDGE_SHARE = 0.1
_COLD_ARTIST_SHARE = 0.2

# The visible graphs, and the targets that are hidden from them.
Split = tuple[Graphs, Targets]


def has_benchmark_split(data: RunData) -> bool:
    return bool(data.get_source_names("edges")) and "split" in data.artists.column_names


def get_target_sources(data: RunData) -> list[str]:
    """Return the sources whose folds supply targets. Tags and documents do only where nothing better does."""
    return data.get_source_names("log") or ([] if data.get_source_names("edges") else data.get_source_names("terms"))


def validates_on_folds(data: RunData) -> bool:
    return bool(get_target_sources(data)) and not has_benchmark_split(data)


def select_fold_targets(data: RunData, fold: Graphs) -> CsrMatrix:
    """Return each artist's first neighbors in one fold."""
    lists = [fold.sources[name].lists.truncate_rows(_TARGET_DEPTH).to(data.device) for name in get_target_sources(data)]
    return add_matrices([*lists, CsrMatrix.empty(data.artist_count, data.device)]).coalesce("sum")


def mark_validation_artists(data: RunData) -> Tensor:
    share = min(0.1, _VALIDATION_ARTISTS / data.artist_count)
    return _sample_artists(data, share, data.config.seed + _VALIDATION_SALT)


def make_fold_validation(data: RunData, second_fold: Graphs) -> Targets:
    """Return the targets for a model of the first fold."""
    pairs = select_fold_targets(data, second_fold)
    return Targets("the held-out half", pairs.filter_entries(pairs.expand_rows(mark_validation_artists(data))))


def make_edge_validation(data: RunData, graphs: Graphs) -> Split:
    if has_benchmark_split(data):
        return make_benchmark_split(data, graphs, "val", "validation split")
    return _hide_edges(graphs, _mark_validation_edges(data, graphs.edges), "held-out edges")


def make_benchmark_split(data: RunData, graphs: Graphs, split: str, protocol: str) -> Split:
    """Follow the paper's protocol: edges among the split's artists are hidden, and those artists are the candidates."""
    is_inside = data.get_split_mask(split)
    edges = graphs.edges.filter_entries(_mark_edges_among(graphs.edges, data.get_split_mask("train", "val", split)))
    visible, targets = _hide_edges(replace(graphs, edges=edges), _mark_edges_among(edges, is_inside), protocol)
    return visible, replace(targets, candidates=is_inside, excluded=None)


def select_training_edges(data: RunData, edges: CsrMatrix) -> CsrMatrix:
    """Return the given edges that neither validation nor the test uses."""
    if has_benchmark_split(data):
        return edges.filter_entries(_mark_edges_among(edges, data.get_split_mask("train")))
    return edges.filter_entries(~_mark_validation_edges(data, edges))


def mask_edges(data: RunData, graphs: Graphs, round_index: int, with_cold_artists: bool) -> Split:
    """Hide a new tenth of the given edges and, `with_cold_artists`, all edges of a fifth of the artists."""
    salt = data.config.seed + ((round_index + 1) << 34)
    is_warm = ~_sample_artists(data, _COLD_ARTIST_SHARE if with_cold_artists else 0, salt)
    is_masked = hash_edges(data, graphs.edges, salt) < int(MASKED_EDGE_SHARE * HASH_RANGE)
    return _hide_edges(graphs, is_masked | ~_mark_edges_among(graphs.edges, is_warm), "masked edges")


def _hide_edges(graphs: Graphs, is_hidden: Tensor, protocol: str) -> Split:
    visible = graphs.edges.filter_entries(~is_hidden)
    return replace(graphs, edges=visible), Targets(protocol, graphs.edges.filter_entries(is_hidden), excluded=visible)


def _mark_edges_among(edges: CsrMatrix, artists: Tensor) -> Tensor:
    return edges.expand_rows(artists) & artists[edges.indices]


def _mark_validation_edges(data: RunData, edges: CsrMatrix) -> Tensor:
    return hash_edges(data, edges, data.config.seed + _VALIDATION_SALT) < int(_VALIDATION_EDGE_SHARE * HASH_RANGE)


def _sample_artists(data: RunData, share: float, salt: int) -> Tensor:
    return torch.lt(hash_splitmix64(data.get_column("hash"), salt), int(share * HASH_RANGE))
