"""Choosing the terms that best tell each genre from the others, by the chi-squared test (Knees et al.)."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.parallel import pair_keys, unpacked
from gatsy.ingest.contexts import Contexts
from gatsy.spark.packing import Batches, each_row, map_batches, packed, to_arrow

Best = tuple[np.ndarray, np.ndarray, np.ndarray]
_BEST = pa.schema([("genre", pa.list_(pa.int64())), ("score", pa.list_(pa.float64())), ("term", pa.list_(pa.int64()))])


def chi_squared(both: np.ndarray, with_term: np.ndarray, in_genre: np.ndarray, artists: int) -> np.ndarray:
    """Negative where the term is rarer in the genre than outside it."""
    excess = both * float(artists) - with_term * in_genre.astype(float)
    margins = with_term * (artists - with_term.astype(float)) * in_genre * (artists - in_genre)
    return artists * excess * np.abs(excess) / np.maximum(margins, 1)


def select_terms(contexts: DataFrame, genre: np.ndarray, count: int) -> np.ndarray:
    """The hashes of each genre's `count` best terms. `genre` is -1 for artists without a label or without text."""
    sizes = np.bincount(genre[genre >= 0])

    def best_terms(batches: Batches) -> Iterator[pa.Table]:
        for bucket in map(Contexts.of, each_row(batches)):
            label = genre[bucket.members.artist]
            term = bucket.members.context[label >= 0]
            keys, both = np.unique(pair_keys(term, label[label >= 0]), return_counts=True)
            of_term = keys >> 32
            of_genre = keys & 0xFFFFFFFF
            score = chi_squared(both, np.bincount(term)[of_term], sizes[of_genre], int(sizes.sum()))
            best = _top((of_genre, score, bucket.owner[of_term]), count)
            yield packed(_BEST, **dict(zip(_BEST.names, best, strict=True)))

    found = to_arrow(map_batches(contexts, best_terms, _BEST))
    genres, scores, terms = (unpacked(found, name) for name in _BEST.names)
    return np.unique(_top((genres, scores, terms.view(np.uint64)), count)[2])


def _top(found: Best, count: int) -> Best:
    genre, score, term = found
    order = np.lexsort((term, -score, genre))
    rank = np.arange(len(order)) - np.searchsorted(genre[order], genre[order])
    order = order[(rank < count) & (score[order] > 0)]
    return genre[order], score[order], term[order]
