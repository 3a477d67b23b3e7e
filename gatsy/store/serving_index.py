"""The index as a service reads it. It differs only in how quickly it passes over ids that are not allowed.

A list's ids lie far apart in memory. Python waits for each in turn, and numpy for many at once. So that numpy can
fetch them, each id is stored a second time, as a line of a fixed width.
"""

from collections.abc import Container, Iterator, Sequence
from itertools import compress
from math import isnan
from struct import calcsize

import numpy as np

from gatsy.store.index import UNKNOWN, Index, Passing
from gatsy.store.index_file import WholeFile, Writer

_IDS_AT_ONCE = 128


class ServingIndex(Index):
    def __init__(self, file: WholeFile) -> None:
        super().__init__(file)
        self._mapping = file.data
        self._id_lines = np.frombuffer(file.section("id_lines", "B"), f"V{file.header['id_line_bytes']}")

    def passing(
        self, row: int, allowed: Container[str] | None, excluded: Container[str], min_confidence: float
    ) -> Iterator[Passing]:
        if allowed is None:
            return super().passing(row, None, excluded, min_confidence)
        return self._allowed(row, allowed, excluded, min_confidence)

    def _allowed(
        self, row: int, allowed: Container[str], excluded: Container[str], min_confidence: float
    ) -> Iterator[Passing]:
        layout = self._structs[self._layout[row]]
        offsets = range(self._start[row], self._start[row + 1], layout.size)
        neighbors, places = self._confident(layout.format, offsets, min_confidence)
        for start in range(0, len(places), _IDS_AT_ONCE):
            ids = self._ids(neighbors[start : start + _IDS_AT_ONCE])
            for at in compress(range(len(ids)), map(allowed.__contains__, ids)):
                if ids[at] not in excluded:
                    entry = layout.unpack_from(self._mapping, offsets[places[start + at]])
                    neighbor, score, support, confidence = entry if self._has_support else entry + UNKNOWN
                    yield ids[at], self.name(neighbor), score, support, None if isnan(confidence) else confidence

    def _confident(self, layout: str, offsets: range, min_confidence: float) -> tuple[np.ndarray, Sequence[int]]:
        """Of the entries at these offsets, the neighbors whose confidence is not below this, and their places."""
        # A layout's letters are the byte order, and then each field's type: the neighbor first, the confidence last.
        neighbors = np.ndarray(len(offsets), layout[1], self._mapping, offsets.start, (offsets.step,))
        if not (min_confidence and self._has_support):
            return neighbors, range(len(offsets))

        first = offsets.start + calcsize(layout[:-1])
        confidence = np.ndarray(len(offsets), layout[-1], self._mapping, first, (offsets.step,)).astype(float)
        (places,) = (~(confidence < min_confidence)).nonzero()
        return neighbors[places], places.tolist()

    def _ids(self, rows: np.ndarray) -> list[str]:
        ids = self._id_lines.take(rows).tobytes().replace(b"\0", b"").decode().split("\n")
        del ids[-1]
        return ids if all(ids) else [artist or self.artist(row) for artist, row in zip(ids, rows.tolist(), strict=True)]


def write_id_lines(writer: Writer, ids: list[bytes]) -> None:
    """The lines are padded with NUL. That of an id that is among the longest, or that would not read back, is empty."""
    longest = sorted(map(len, ids))[len(ids) * 99 // 100]
    lines = [b"\n" if len(artist) > longest or b"\0" in artist or b"\n" in artist else artist + b"\n" for artist in ids]
    writer.header["id_line_bytes"] = longest + 1
    writer.section("id_lines", np.array(lines, f"S{longest + 1}").tobytes())
