"""A run's neighbor table as one memory-mapped file. Reading it needs only the standard library.

A row is an artist's `index` in the run. An entry of a list is a packed struct, as narrow as its values allow.
"""

from bisect import bisect_left
from collections.abc import Container, Iterator
from math import isnan, nan
from struct import Struct
from typing import Any
from zlib import crc32

from gatsy.names import loose
from gatsy.store.index_file import LazyFile, WholeFile

VERSION = 4

Entry = tuple[int, float, int | None, float]
"""A neighbor's row, score, support and confidence. An unknown confidence is NaN."""
Passing = tuple[str, str, float, int | None, float | None]
"""A neighbor's id, name, score, support and confidence."""
# The support and confidence of a run that has neither.
UNKNOWN = (None, nan)


class Index:
    def __init__(self, file: WholeFile | LazyFile) -> None:
        self.listed: int = file.header["listed"]
        self._data = file.data
        self._structs = [Struct(layout) for layout in file.header["layouts"]]
        self._has_support: bool = file.header["has_support"]

        # By row: where in the file its entries start, and which of the structs they are.
        self._start = file.section("start", "q")
        self._layout = file.section("layout", "B")

        # By row: where in the file its id starts, and its name after that.
        text = file.section("text_start", "q")
        self._id_start = text[::2]
        self._name_start = text[1::2]
        self._name_end = text[2::2]

        # Sorted keys: a text's CRC in the high half, and in the low half its row, or its place in `by_fame`.
        self._by_id = file.section("by_id", "Q")
        self._by_name = file.section("by_name", "Q")
        self._by_fame = file.section("by_fame", "i")

    def artist(self, row: int) -> str:
        return self._data[self._id_start[row] : self._name_start[row]].decode()

    def name(self, row: int) -> str:
        return self._data[self._name_start[row] : self._name_end[row]].decode()

    def entries(self, row: int) -> Iterator[Entry]:
        """An artist's list, best first. Entries are unpacked as they are asked for."""
        packed = self._data[self._start[row] : self._start[row + 1]]
        entries = self._structs[self._layout[row]].iter_unpack(packed)
        return entries if self._has_support else (entry + UNKNOWN for entry in entries)

    def passing(
        self, row: int, allowed: Container[str] | None, excluded: Container[str], min_confidence: float
    ) -> Iterator[Passing]:
        """The neighbors that pass the filters, best first."""
        # A service's time goes here, so `artist` and `name` are written out.
        data = self._data
        id_start = self._id_start
        name_start = self._name_start
        name_end = self._name_end
        for neighbor, score, support, confidence in self.entries(row):
            if confidence < min_confidence:
                continue
            artist = data[id_start[neighbor] : name_start[neighbor]].decode()
            if (allowed is None or artist in allowed) and artist not in excluded:
                name = data[name_start[neighbor] : name_end[neighbor]].decode()
                yield artist, name, score, support, None if isnan(confidence) else confidence

    def has_list(self, row: int) -> bool:
        return self._start[row] < self._start[row + 1]

    def row(self, artist: str) -> int | None:
        """Of any artist of the run's graph."""
        if not isinstance(artist, str):
            raise TypeError(f"ids are strings, also where the log had numbers: give str({artist!r})")
        for row in _candidates(self._by_id, artist):
            if self.artist(row) == artist:
                return row
        return None

    def find(self, artist: str) -> int | None:
        """The row of an artist that has a list."""
        row = self.row(artist)
        return row if row is not None and self.has_list(row) else None

    def named(self, name: str) -> list[int]:
        """The rows of the artists with this name in any spelling, best known first."""
        key = loose(name)
        rows = (self._by_fame[place] for place in _candidates(self._by_name, key))
        return [row for row in rows if loose(self.name(row)) == key]

    def best_known(self, count: int) -> Iterator[int]:
        return filter(self.has_list, self._by_fame[:count])


def digest(text: str) -> int:
    return crc32(str.encode(text, errors="replace"))


def _candidates(keys: Any, text: str) -> Iterator[int]:
    wanted = digest(text)
    for at in range(bisect_left(keys, wanted << 32), len(keys)):
        if keys[at] >> 32 != wanted:
            break
        yield keys[at] & 0xFFFFFFFF
