"""Gates on who has a list, and on how many of the top tens stay."""

from collections.abc import Iterator
from statistics import median_high

from gatsy.config.schema import Gates
from gatsy.release.checks import Change
from gatsy.release.gates.gate import Gate
from gatsy.store.base import Json

# What one night is taken to keep of the top tens, until the store has shown its own share.
_ASSUMED_OVERLAP = 0.5
# Reruns on the same data keep everything, which says nothing of what new data may move.
_MOST_EXPECTED = 0.7


def against_live(change: Change, recent: list[Json], limits: Gates) -> Iterator[Gate]:
    before = change.artists_before
    lost = change.artists_lost
    limit = before - int(limits.max_lost_artists * before)
    objection = f"it has lost {lost:,} of the live run's {before:,} artists"
    yield Gate("artists kept", "the live run", "count", before, before - lost, limit, "max_lost_artists", objection)
    yield from _overlap(change, _usual_overlap(recent), limits.max_overlap_drop)


def against_earlier(change: Change, recent: list[Json], limits: Gates) -> Iterator[Gate]:
    """Lists drift, so over several nights the drop is allowed twice."""
    yield from _overlap(change, _usual_overlap(recent), 1 - (1 - limits.max_overlap_drop) ** 2)


def _usual_overlap(recent: list[Json]) -> tuple[str, float]:
    seen = [run["top10_overlap"] for run in recent if run["top10_overlap"] is not None]
    return ("a usual night", median_high(seen)) if seen else ("an assumed night", _ASSUMED_OVERLAP)


def _overlap(change: Change, usual: tuple[str, float], max_drop: float) -> Iterator[Gate]:
    against, share = usual
    tonight = change.top10_overlap
    if tonight is None:
        return
    limit = min(share, _MOST_EXPECTED) * (1 - max_drop)
    objection = f"only {tonight:.0%} of the top tens of {change.against} stayed, as if its ids were renumbered"
    name = f"top tens kept from {change.against}"
    yield Gate(name, against, "share", share, tonight, limit, "max_overlap_drop", objection)
