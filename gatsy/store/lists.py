"""How a source's stored lists are read, wherever they are: in training, in Spark, and by `explain` and `path`."""

from typing import Any

import numpy as np
import pyarrow as pa

from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.store.tables import under

_LOGARITHMIC = ("log-cosine", "pmi")


def linked_depth(kind: str, k: int) -> int | None:
    """How many of each list's entries become edges of the graph. Given edges all do."""
    return None if kind == "edges" else k


def as_weights(scores: Any, measure: str | None) -> Any:
    """An array or tensor of scores, as the positive weights that sums and messages need."""
    return 2**scores if measure in _LOGARITHMIC else scores.clip(min=1e-12)


def direct_weights(scores: np.ndarray, config: Json, source: str) -> np.ndarray:
    """What a source's direct term multiplies by its factor. `config` is a run's, as its record has it."""
    is_exact = config["model"]["recipe"] == "none" and len(config["sources"]) == 1
    return scores if is_exact else as_weights(scores, config["sources"][source].get("measure"))


def places(artist: np.ndarray) -> np.ndarray:
    """Each entry's place in its artist's list, from 0. The entries are sorted by artist."""
    starts = np.flatnonzero(np.diff(artist, prepend=-1))
    return np.arange(len(artist)) - np.repeat(starts, np.diff(starts, append=len(artist)))


def linked_edges(lists: pa.Table, kind: str, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The artist, neighbor and place of each entry of a source's lists that is an edge of the graph."""
    artist = lists["artist"].to_numpy()
    place = places(artist).astype(np.int32)
    is_edge = place < (linked_depth(kind, k) or len(place))
    return artist[is_edge], lists["neighbor"].to_numpy()[is_edge], place[is_edge]


def allowed_folder(files: list[Json], source: str) -> str:
    """Where the lists among `neighbors.only` are."""
    return paths.ALLOWED_EDGES if under(files, paths.of_source(paths.ALLOWED_EDGES, source)) else paths.EDGES
