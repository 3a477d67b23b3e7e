"""From the hash of a cell to the artists that it credits."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.hashing import hash_texts
from gatsy.arrays.parallel import distinct, pair_keys, ranges
from gatsy.errors import InputError
from gatsy.ingest.occurrences import Occurrences

BLOCKED = -1


@dataclass(frozen=True)
class Translation:
    hashes: np.ndarray
    """One for each distinct cell of an input."""
    first: np.ndarray
    """By cell, where its artists start. Then the end."""
    artists: np.ndarray

    @classmethod
    def of(cls, place: str, cells: pa.Array, artists: np.ndarray) -> "Translation":
        """From pairs of a cell and an artist that it credits. They may repeat."""
        coded = cells.dictionary_encode()
        hashes = hash_texts(coded.dictionary).view(np.int64)
        if len(pc.unique(hashes)) < len(hashes):
            raise InputError(f"{place}: two artists' ids have one 64-bit hash. Change the spelling of the ids.")
        keys = distinct(pair_keys(coded.indices.to_numpy(), artists.astype(np.int32).view(np.uint32)))
        return cls(hashes, np.searchsorted(keys >> 32, np.arange(len(hashes) + 1)), keys.astype(np.int32))

    def __call__(self, hashes: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """For each credit, its place in `hashes` and its artist. The places are None if every cell credits one."""
        cell = pc.index_in(hashes.view(np.int64), pa.array(self.hashes)).to_numpy()
        if len(self.artists) == len(self.hashes):
            return None, self.artists[cell]
        sizes = np.diff(self.first)[cell]
        return np.repeat(np.arange(len(cell)), sizes), self.artists[ranges(self.first[cell], sizes)]

    def apply(self, found: Occurrences, dropped: Counter[str]) -> Occurrences:
        """An occurrence for each credited artist, by index, and none for the blocked."""
        ends = ["artist"] if found.neighbor is None else ["artist", "neighbor"]
        for end in ends:
            place, artists = self(getattr(found, end))
            found = (found if place is None else found.take(place)).with_(**{end: artists})
        return found.without(np.minimum.reduce([getattr(found, end) for end in ends]) == BLOCKED, "blocked", dropped)

    def to(self, index: np.ndarray) -> "Translation":
        """To another numbering of the artists."""
        return replace(self, artists=np.where(self.artists == BLOCKED, BLOCKED, index[self.artists]).astype(np.int32))

    def rows(self, spellings: pa.Table, artists: int) -> np.ndarray:
        """How many rows credit each artist."""
        place, artist = self(hash_texts(spellings["spelling"].combine_chunks()))
        rows = spellings["rows"].to_numpy()[slice(None) if place is None else place]
        return np.bincount(artist[artist != BLOCKED], rows[artist != BLOCKED], artists)
