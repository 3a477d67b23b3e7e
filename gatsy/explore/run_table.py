"""A run's table, opened for the few lookups of one command."""

from functools import cached_property

from gatsy.reader import Neighbors
from gatsy.store.base import Json, Store
from gatsy.store.index import Index
from gatsy.store.pointer import live_manifest


class RunTable(Neighbors):
    """It checks only the blocks of its index that it reads, and it gives the rest of the same run."""

    _checks_lazily = True

    @property
    def store(self) -> Store:
        return self._store

    @property
    def index(self) -> Index:
        return self._live.table

    @cached_property
    def record(self) -> Json:
        source = self._live.source
        return live_manifest(self._store, source) if self._follows_pointer else source

    def row(self, artist: str) -> int:
        """The artist's `index` in the run's graph."""
        row = self.index.row(artist)
        if row is None:
            raise KeyError(artist)
        return row

    def label(self, row: int) -> Json:
        return {"artist": self.index.artist(row), "name": self.index.name(row)}
