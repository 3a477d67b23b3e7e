"""A measure is a weighting of occurrences, a pairing, and a formula.

A formula takes the pair's sum of weight products, its number of shared contexts (for listens, listeners), each
artist's sum of squared weights, and facts of the whole log. The kernel compiles it. Equations are numbered as in
Schedl and Knees's survey of context-based similarity.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numba.extending import register_jitable

from gatsy.config.sources import BaseSource, Listens
from gatsy.config.texts import Documents, Tags


class Whole(NamedTuple):
    """What a formula knows of the whole log."""

    contexts: float
    most: float
    """The contexts of the most popular artist."""


Formula = Callable[[float, float, float, float, Whole], float]


class Pages(NamedTuple):
    """Counts of documents."""

    of_artist: np.ndarray
    with_term: np.ndarray
    total: int


@dataclass(frozen=True)
class Use:
    """What a weighting knows of each occurrence."""

    plays: np.ndarray
    size: np.ndarray
    """The number of artists in its context."""
    length: np.ndarray
    """Its artist's plays in all contexts, over the mean artist's."""
    pages: Pages | None
    artists: int
    """The number of artists in the source."""


@dataclass(frozen=True)
class Measure:
    weigh: Callable[[Use], np.ndarray]
    formula: Formula
    pairing: Literal["context", "window", "profiles"] = "context"
    """Who pairs: all of a context's artists; plays near each other; or all artists, by their rows of counts."""
    nearness: tuple[float, ...] | None = None
    """In ordered contexts, a pair's factor at distance 0, 1, ... Past its end a window stops; else the last holds."""
    normalized: bool = False
    """Whether each row is then shifted by its mean and scaled to a top of 1 (equation 4)."""
    once: bool = False
    """Whether a playlist or listener adds only its best weight for a pair."""


def presence(use: Use) -> np.ndarray:
    return np.ones_like(use.plays)


def plays(use: Use) -> np.ndarray:
    return use.plays


def damped(use: Use) -> np.ndarray:
    """Plays count by their logarithm, and a context by the inverse root of its size."""
    return np.log1p(use.plays) * use.size**-0.25


def bm25(use: Use, k1: float = 1.2, b: float = 0.75) -> np.ndarray:
    """Artists are the documents, and contexts the terms."""
    saturated = use.plays * (k1 + 1) / (use.plays + k1 * (1 - b + b * use.length))
    return saturated * np.log1p((use.artists - use.size + 0.5).clip(min=0.5) / (use.size + 0.5))


def tf_idf(use: Use) -> np.ndarray:
    return np.log1p(use.plays) * np.log1p(use.artists / use.size)


def binary_idf(use: Use) -> np.ndarray:
    return tf_idf(replace(use, plays=presence(use)))


@register_jitable
def total(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    return both


@register_jitable
def cosine(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    return both / math.sqrt(a * b)


@register_jitable
def shrunk_cosine(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    """Cosine, trusted less where few contexts speak for it."""
    return both * shared / (math.sqrt(a * b) * (shared + 3))


@register_jitable
def conditional(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    """The mean of P(a | b) and P(b | a): equations 1 and 9."""
    return (both / a + both / b) / 2


@register_jitable
def overlap(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    """Equation 8."""
    return both / min(a, b)


@register_jitable
def popularity_damped(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    """Equation 10, where b is the neighbor."""
    return both / b * (1 - abs(a - b) / whole.most)


@register_jitable
def log_cosine(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    """Equation 12, negated."""
    return math.log2(both / math.sqrt(a * b))


@register_jitable
def jaccard(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    return both / (a + b - both)


@register_jitable
def pmi(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    return math.log2(both * whole.contexts / (a * b))


@register_jitable
def llr(both: float, shared: float, a: float, b: float, whole: Whole) -> float:
    """Dunning's G², negative where the two meet less often than chance would have them."""
    n = whole.contexts
    cells = (
        _surprise(both, a * b / n)
        + _surprise(a - both, a * (n - b) / n)
        + _surprise(b - both, b * (n - a) / n)
        + _surprise(n - a - b + both, (n - a) * (n - b) / n)
    )
    return 2 * cells if both * n >= a * b else -2 * cells


@register_jitable
def _surprise(seen: float, expected: float) -> float:
    return seen * math.log(seen / expected) if seen > 0 and expected > 0 else 0.0


# Half of a pair's weight is for sharing the context, and half for lying within ten places.
_NEAR = (1.0, *((1 + 0.8**step) / 2 for step in range(10)), 0.5)
# Equation 3. Artists credited on one play count as adjacent.
_BETAS = (1.0, 1.0, 0.8, 0.64)

MEASURES = {
    "default": Measure(damped, shrunk_cosine, nearness=_NEAR),
    "count": Measure(presence, total),
    "cosine": Measure(presence, cosine),
    "weighted-cosine": Measure(plays, cosine),
    "conditional": Measure(presence, conditional),
    "correlation": Measure(presence, total, "profiles"),
    "proximity": Measure(presence, total, "window", _BETAS),
    "proximity-normalized": Measure(presence, total, "window", _BETAS, normalized=True),
    "overlap": Measure(presence, overlap),
    "popularity-damped": Measure(presence, popularity_damped),
    "log-cosine": Measure(presence, log_cosine),
    "jaccard": Measure(presence, jaccard),
    "pmi": Measure(presence, pmi),
    "llr": Measure(presence, llr),
    "bm25": Measure(bm25, total),
}


def _simple(use: Use) -> np.ndarray:
    """Equation 5: the share of the artist's pages with the term, over the share of the artists with it."""
    assert use.pages
    return use.plays / use.pages.of_artist * (use.artists / use.size)


def _log_idf(use: Use) -> np.ndarray:
    assert use.pages
    return use.plays / use.pages.of_artist * np.log2(use.artists / use.size)


def _ltc(use: Use) -> np.ndarray:
    """Equation 6."""
    assert use.pages
    return (1 + np.log2(use.plays)) * np.log2(use.pages.total / use.pages.with_term)


def _sublinear(use: Use) -> np.ndarray:
    """A term that only one artist has can match nobody, and would only lengthen the profile."""
    return (1 + np.log(use.plays)) * np.log((use.artists + 1) / use.size) * (use.size > 1)


_WEIGHTINGS = {"default": _sublinear, "simple": _simple, "log-idf": _log_idf, "ltc": _ltc}


def listener_cap(source: BaseSource) -> float:
    """The most that one listener adds to a pair. Infinite unless listeners have several contexts."""
    return source.listener_cap if isinstance(source, Listens) and source.columns.user else math.inf


def measure_of(source: BaseSource) -> Measure:
    if not isinstance(source, Tags | Documents) or source.is_log:
        return MEASURES[getattr(source, "measure")]  # noqa: B009
    if isinstance(source, Tags):
        if source.similarity == "overlap":
            return MEASURES["count"]
        return Measure(tf_idf if source.frequency == "users" else binary_idf, cosine)

    weigh = _WEIGHTINGS[source.weighting] if source.method == "profiles" else plays
    if source.similarity == "cosine":
        return Measure(weigh, cosine)
    # A shared term adds the geometric mean of its two weights.
    return Measure(lambda use: np.sqrt(weigh(use)), total)
