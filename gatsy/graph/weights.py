"""What each member of a context counts for."""

from dataclasses import dataclass

import numpy as np

from gatsy.arrays.hashing import mix
from gatsy.config.sources import BaseSource
from gatsy.config.texts import Documents
from gatsy.graph.influence import Influence
from gatsy.graph.measures import Pages, Use
from gatsy.ingest.contexts import Contexts


@dataclass(frozen=True)
class SourceFacts:
    """What weightings need to know of a whole source. Arrays are by artist."""

    artists: int
    length: np.ndarray
    """Plays, over the mean artist's."""
    rows: np.ndarray
    """The input rows that credit it."""
    selected: np.ndarray | None
    """The hashes of the only terms to use."""
    influence: Influence | None
    """None where contexts are no listeners'."""

    def use(self, contexts: Contexts, source: BaseSource) -> Use:
        members = contexts.members
        pages = None
        if isinstance(source, Documents):
            with_term = np.bincount(members.context, contexts.occurrences())[members.context]
            pages = Pages(self.rows[members.artist], with_term, int(self.rows.sum()))
        size = contexts.sizes().astype(np.float32)[members.context]
        return Use(members.plays, size, self.length[members.artist], pages, self.artists)

    def is_selected(self, contexts: Contexts) -> np.ndarray | bool:
        return self.selected is None or np.isin(contexts.owner, self.selected)[contexts.members.context]


def thinned(contexts: Contexts, artist: np.ndarray, hashes: np.ndarray, limit: int) -> np.ndarray:
    """The members past `limit` in each context, chosen by a hash of the context and the artist's id."""
    context = contexts.members.context
    present = artist >= 0
    excess = np.zeros(len(artist), bool)
    if contexts.sizes().max() <= limit:
        return excess

    too_large = np.bincount(context[present], minlength=len(contexts.owner)) > limit
    at = np.flatnonzero(present & too_large[context])
    at = at[np.lexsort((mix(hashes[artist[at]] ^ contexts.owner[context[at]]), context[at]))]
    rank = np.arange(len(at)) - np.searchsorted(context[at], context[at])
    excess[at] = rank >= limit
    return excess
