"""Playlists that were exported more than once."""

import numpy as np

from gatsy.arrays.compiling import compiled
from gatsy.arrays.parallel import pair_keys, starts
from gatsy.ingest.occurrences import Occurrences

# One or two artists may well take turns through a whole playlist.
_SHORTEST_COPY = 3


def exported_again(found: Occurrences) -> np.ndarray:
    """Which occurrences repeat earlier ones. They are in the order of their playlists."""
    assert found.context is not None
    first = starts(found.context)
    if found.position is None:
        return _later_copies(np.append(np.flatnonzero(first), len(first)), found.artist)

    place = np.cumsum(first | starts(found.position))
    again = np.zeros(len(place), bool)
    if place[-1] < len(place):
        order = np.argsort(pair_keys(place, found.artist), kind="stable")
        again[order] = ~(starts(place[order]) | starts(found.artist[order]))
    return again


@compiled
def _later_copies(start: np.ndarray, artist: np.ndarray) -> np.ndarray:
    """Without positions, a copy shows only in that the playlist is one sequence several times over."""
    again = np.zeros(len(artist), np.bool_)
    for playlist in range(len(start) - 1):
        own = artist[start[playlist] : start[playlist + 1]]
        for period in range(1, len(own) // 2 + 1):
            if own[period] == own[0] and len(own) % period == 0 and (own[period:] == own[:-period]).all():
                again[start[playlist] + period : start[playlist + 1]] = period >= _SHORTEST_COPY
                break
    return again
