"""The paper's fictitious artist: it resembles the named artists, and is scored as any other."""

import os
from collections.abc import Sequence

import numpy as np

from gatsy.errors import InputError
from gatsy.explore.run_table import RunTable
from gatsy.extras import require
from gatsy.reader import Neighbor
from gatsy.scoring.stored import read_scorer
from gatsy.store import paths
from gatsy.store.tables import read_table


class Mixer:
    """A run's model, loaded once for any number of mixes."""

    def __init__(self, store: str | os.PathLike[str], run_id: str | None = None) -> None:
        """Load `run_id`, by default the live run."""
        self._table = table = RunTable.open(store, run_id=run_id)
        recipe = table.record["config"]["model"]["recipe"]
        if recipe == "none":
            raise InputError(f"run {table.run_id} has no network (`recipe: none`). `Neighbors.mix` needs none.")
        self._scorer = read_scorer(table.store, table.record, with_direct=False)
        self._is_allowed = read_table(table.store, table.record["files"], paths.ARTISTS, ["allowed"])[0].to_numpy()
        self._linked = None
        if recipe == "paper" or table.record["score"]["corrected"]:
            require("train")
            from gatsy.explore.linked_mixing import LinkedMixer

            self._linked = LinkedMixer(table.store, table.record, self._scorer)

    def mix(self, artists: Sequence[str], k: int = 10) -> list[Neighbor]:
        """Return the neighbors of a new artist that resembles these. KeyError for an id that has no list."""
        if isinstance(artists, str) or not artists:
            raise ValueError("mix takes a list of one or more ids")
        rows = np.array([self._get_row(artist) for artist in sorted(set(artists))])
        is_candidate = self._is_allowed.copy()
        is_candidate[rows] = False
        if self._linked:
            neighbors = self._linked.find_neighbors(rows, is_candidate, k)
        else:
            scores = self._scorer.score_mixture(rows)
            candidates = np.flatnonzero(is_candidate & np.isfinite(scores))
            best = candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
            neighbors = list(zip(best.tolist(), scores[best].tolist(), strict=True))
        return [Neighbor(**self._table.label(row), score=score) for row, score in neighbors]

    def _get_row(self, artist: str) -> int:
        if artist not in self._table:
            raise KeyError(artist)
        row = self._table.row(artist)
        if not self._scorer.is_known[row]:
            raise InputError(f'"{self._table.name(artist)}" has a list, but no embedding to mix.')
        return row
