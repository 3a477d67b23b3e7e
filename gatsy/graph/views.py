"""Which lists are made from a source's tiles."""

from dataclasses import dataclass

from gatsy.config import Config
from gatsy.config.privacy import get_training_floor, pair_floor
from gatsy.config.sources import BaseSource, OrderedLog
from gatsy.store import paths
from gatsy.store.tables import HELD_OUT_PARTS

_COOCCURRENCE_DEPTH = 200
_FOLD_DEPTH = 100


@dataclass(frozen=True)
class View:
    """One set of lists."""

    folder: str
    k: int
    part: int | None = None
    """The held-out part whose contexts alone count."""
    restricted: bool = False
    """Whether only `neighbors.only` are listed."""
    floor: int = 1
    """The fewest listeners that a listed pair shares."""


def has_order_graph(config: Config, source: BaseSource) -> bool:
    return config.model.recipe == "default" and isinstance(source, OrderedLog)


def get_training_source(config: Config, source: BaseSource) -> BaseSource:
    """Return `source` with the measure that training uses. Only the default measure weights accounts."""
    if config.model.recipe == "default" and source.is_log:
        return source.model_copy(update={"measure": "default"})
    return source


def stored_views(config: Config, source: BaseSource) -> list[View]:
    """The lists that stay with the run."""
    k = max(config.graph.k, config.neighbors.k)
    floor = pair_floor(source, config.graph.min_listeners)
    views = [View(paths.EDGES, k, floor=floor)]
    if config.neighbors.only:
        views.append(View(paths.ALLOWED_EDGES, k, restricted=True, floor=floor))
    return views


def get_cooccurrence_views(config: Config, source: BaseSource) -> list[View]:
    """Return the lists that training takes its targets from."""
    if config.model.recipe == "none":
        return []
    depth = max(_COOCCURRENCE_DEPTH, config.graph.k)
    return _get_training_views(config, source, paths.COOCCURRENCE, depth, max(_FOLD_DEPTH, config.graph.k))


def get_order_views(config: Config, source: BaseSource) -> list[View]:
    """Return the lists of the order graph."""
    return _get_training_views(config, source, paths.ORDER, config.graph.k, config.graph.k)


def _get_training_views(config: Config, source: BaseSource, directory: str, depth: int, fold_depth: int) -> list[View]:
    floor = get_training_floor(source, config.graph.min_listeners)
    return [
        View(paths.of_fold(directory, fold), depth if fold is None else fold_depth, fold, floor=floor)
        for fold in (None, *range(HELD_OUT_PARTS))
    ]
