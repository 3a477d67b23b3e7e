"""What services import to read a store's live neighbor table."""

import os
import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Set
from datetime import date
from itertools import islice
from typing import Any, NamedTuple, Self

from gatsy.names import loose
from gatsy.store import open_store
from gatsy.store.base import Json, Store
from gatsy.store.cache import Cache, IndexCache
from gatsy.store.index import Index
from gatsy.store.pointer import require_pointer

LONGEST_LIST = 1 << 15
_SUGGESTED = 50_000
_HASHED = (set, frozenset, Set, Mapping)

Ids = Container[str] | Iterable[str]
_Filters = tuple[Container[str] | None, Container[str], float]


class _Triple(NamedTuple):
    artist: str
    name: str
    score: float
    """Higher is more similar. Scores compare within one run."""


class Neighbor(_Triple):
    """The tuple (artist, name, score). Like the later fields of `os.stat_result`, the rest are only attributes."""

    support: int | None = None
    """The listeners or contexts that the two share; 0 below the privacy floor."""
    confidence: float | None = None
    """The chance that an independent sample would put this neighbor in the top 50."""

    def __new__(
        cls, artist: str, name: str, score: float, support: int | None = None, confidence: float | None = None
    ) -> Self:
        neighbor = tuple.__new__(cls, (artist, name, score))
        neighbor.support = support
        neighbor.confidence = confidence
        return neighbor

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, support={self.support}, confidence={self.confidence})"

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)

    __replace__ = _replace


class _Loaded(NamedTuple):
    source: Json
    """The pointer, or the record of a run that was asked for by its id."""
    table: Index


class Neighbors:
    """A store's live table. Lookups are safe from any thread, also during a refresh."""

    last_error: Exception | None
    """Why the latest refresh failed, or None if it did not."""
    _checks_lazily = False

    def __init__(self, store: Store, cache: Cache = None, run_id: str | None = None) -> None:
        self._store = store
        self._cache = IndexCache(store, cache, self._checks_lazily)
        self._follows_pointer = run_id is None
        # By process: a child that is forked during a refresh inherits a lock that nobody there will release.
        self._refreshing: dict[int, threading.Lock] = {}
        self._live = self._load(None) if run_id is None else self._load_run(run_id)
        self.last_error = None

    @classmethod
    def open(cls, store: str | os.PathLike[str], cache: Cache = None, run_id: str | None = None) -> Self:
        """Download and verify the live table, unless it is in `cache` (default: $GATSY_CACHE or the user's).

        With `run_id` it is that run's table, published or not, and `refresh` never changes it.
        """
        return cls(open_store(os.fspath(store)), cache, run_id)

    @property
    def run_id(self) -> str:
        return self._live.source["run_id"]

    @property
    def as_of(self) -> date:
        return date.fromisoformat(self._live.source["as_of"])

    def __contains__(self, artist: str) -> bool:
        return self._live.table.find(artist) is not None

    def __len__(self) -> int:
        return self._live.table.listed

    def similar(
        self,
        artist: str,
        k: int = 10,
        *,
        allow: Ids | None = None,
        exclude: Ids | None = None,
        min_confidence: float | None = None,
    ) -> list[Neighbor]:
        """The artist's first k neighbors that pass the filters, best first. KeyError if this id has no list.

        `allow` and `exclude` are ids, best as sets. A neighbor whose confidence is unknown passes `min_confidence`.
        """
        table = self._live.table
        return _similar(table, _row(table, artist), k, _filters(allow, exclude, min_confidence))

    def similar_many(
        self,
        artists: Iterable[str],
        k: int = 10,
        *,
        allow: Ids | None = None,
        exclude: Ids | None = None,
        min_confidence: float | None = None,
    ) -> dict[str, list[Neighbor]]:
        """Several artists' neighbors, all from one run. Ids without a list are left out."""
        table = self._live.table
        filters = _filters(allow, exclude, min_confidence)
        rows = {artist: table.find(artist) for artist in _several(artists)}
        return {artist: _similar(table, row, k, filters) for artist, row in rows.items() if row is not None}

    def mix(self, artists: Iterable[str], k: int = 10) -> list[Neighbor]:
        """Roughly the neighbors of an artist that resembles all of these: their lists' mean, without the network.

        Where a list lacks an artist, its last score stands in.
        """
        table = self._live.table
        _check_k(k)
        named = [_row(table, artist) for artist in _several(artists)]

        floors = 0.0
        gains = defaultdict[int, float](float)
        for own in named:
            scores = {row: score for row, score, _, _ in table.entries(own)}
            floor = min(scores.values())
            floors += floor
            for row, score in scores.items():
                gains[row] += score - floor

        best = sorted(gains.keys() - named, key=lambda row: (-gains[row], row))[:k]
        return [Neighbor(table.artist(row), table.name(row), (floors + gains[row]) / len(named)) for row in best]

    def name(self, artist: str) -> str:
        table = self._live.table
        return table.name(_row(table, artist))

    def search(self, name: str) -> list[str]:
        """The ids of artists with this name in any spelling: exact spellings first, then the best known."""
        table = self._live.table
        rows = filter(table.has_list, table.named(name))
        return [table.artist(row) for row in sorted(rows, key=lambda row: table.name(row) != name)]

    def resembling(self, name: str, k: int = 3) -> list[str]:
        """For a name that `search` does not find: names that hold it or nearly equal it, among the best known."""
        import difflib

        table = self._live.table
        key = loose(name)
        names: dict[str, str] = {}
        for each in map(table.name, table.best_known(_SUGGESTED)):
            names.setdefault(loose(each), each)
        holding = [each for each in names if key and key in each]
        return [names[each] for each in holding[:k] or difflib.get_close_matches(key, names, k, 0.8)]

    def refresh(self) -> bool:
        """Swap in the live run if it changed, and say whether it did. On failure, set `last_error` and go on."""
        if not self._follows_pointer:
            return False
        with self._refreshing.setdefault(os.getpid(), threading.Lock()):
            before = self._live
            try:
                self._live = self._load(before)
                self.last_error = None
            except Exception as error:
                self.last_error = error
            return self._live.table is not before.table

    def _load(self, live: _Loaded | None) -> _Loaded:
        pointer = require_pointer(self._store)
        if live and live.source["manifest_sha256"] == pointer["manifest_sha256"]:
            return live
        return _Loaded(pointer, self._cache.live(pointer))

    def _load_run(self, run_id: str) -> _Loaded:
        # It imports the config, which a service has no use for.
        from gatsy.store.records import find_record

        record = find_record(self._store, run_id)
        return _Loaded(record, self._cache.of_run(record["files"]))


def _several(artists: Iterable[str]) -> list[str]:
    if isinstance(artists, str):
        raise TypeError("give a list of ids, not one id")
    return list(dict.fromkeys(artists))


def _row(table: Index, artist: str) -> int:
    row = table.find(artist)
    if row is None:
        raise KeyError(artist)
    return row


def _filters(allow: Ids | None, exclude: Ids | None, min_confidence: float | None) -> _Filters:
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise ValueError(f"min_confidence is {min_confidence}; it must be between 0 and 1")
    allowed = None if allow is None else _as_container(allow)
    excluded = () if exclude is None else _as_container(exclude)
    return allowed, excluded, min_confidence or 0.0


def _as_container(ids: Ids) -> Container[str]:
    if not isinstance(ids, _HASHED):
        if isinstance(ids, str):
            raise TypeError("give a set of ids, not one id")
        if not isinstance(ids, Iterable):
            return ids
        # `in` would scan a list, use up an iterator, and search the index of a pandas Series.
        ids = set(ids)

    example = next(iter(ids), "")
    if not isinstance(example, str):
        raise TypeError(f"ids are strings, also where the log had numbers: give str({example!r})")
    return ids


def _check_k(k: int) -> None:
    if k < 0:
        raise ValueError(f"k is {k}; it cannot be negative")


def _similar(table: Index, row: int, k: int, filters: _Filters) -> list[Neighbor]:
    _check_k(k)
    found = []
    for artist, name, score, support, confidence in islice(table.passing(row, *filters), min(k, LONGEST_LIST)):
        # A service's time goes here, so `Neighbor.__new__` is written out.
        neighbor = tuple.__new__(Neighbor, (artist, name, score))
        neighbor.support = support
        neighbor.confidence = confidence
        found.append(neighbor)
    return found
