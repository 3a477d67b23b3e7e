"""The artists that the inputs name and the graph lacks, and why."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.config.privacy import has_listeners
from gatsy.graph.source import SourceGraph
from gatsy.ingest.identity import Identity
from gatsy.store.left_out import LeftOut, Reason, left_out_table


def dropped_artists(source: SourceGraph) -> dict[str, int]:
    """For the manifest: how many of a source's artists were left out of it, by reason."""
    identity = source.job.artists.identity
    # A pattern may block one of an artist's credits, and leave the others.
    blocked = pc.invert(pc.is_in(identity.blocked[source.place]["id"], identity.ids.filter(source.credited)))
    counts = {
        "blocked": pc.sum(blocked, min_count=0).as_py(),
        f"with {_rarity(source)}": int((source.credited & ~source.present).sum()),
    }
    return {reason: count for reason, count in counts.items() if count}


def withheld_artists(sources: list[SourceGraph]) -> np.ndarray:
    """[artists]: who has too few listeners in some source."""
    return np.logical_or.reduce([each.credited & ~each.present & has_listeners(each.source) for each in sources])


def left_out(identity: Identity, sources: list[SourceGraph], kept: np.ndarray) -> pa.Table:
    """`kept` marks the artists of the graph."""

    def marked(chosen: np.ndarray, reason: Reason) -> Iterator[LeftOut]:
        return _each(identity.ids.filter(chosen & ~kept), identity.names.filter(chosen & ~kept), reason)

    absent = [artist for source in sources for artist in marked(source.credited, _rarity(source))]
    absent += [artist for table in identity.blocked.values() for artist in _each(table["id"], table["name"], "blocked")]
    absent += marked(~np.logical_or.reduce([source.credited for source in sources]), "in no source")
    return left_out_table([*_merged(identity, kept, absent), *absent])


def _merged(identity: Identity, kept: np.ndarray, absent: list[LeftOut]) -> Iterator[LeftOut]:
    """The alias of an artist that is left out shares its reason, and does not name it."""
    if not identity.merged:
        return
    in_graph = set(identity.ids.filter(kept).to_pylist())
    reasons = {artist.id: artist.reason for artist in reversed(absent)}
    for alias, artist in identity.merged.items():
        if artist in in_graph:
            yield LeftOut(alias, alias, "merged", artist)
        elif artist in reasons:
            yield LeftOut(alias, alias, reasons[artist])


def _each(ids: pa.Array, names: pa.Array, reason: Reason) -> Iterator[LeftOut]:
    return (LeftOut(artist, name, reason) for artist, name in zip(ids.to_pylist(), names.to_pylist(), strict=True))


def _rarity(source: SourceGraph) -> Reason:
    return "too few listeners" if has_listeners(source.source) else "too few contexts"
