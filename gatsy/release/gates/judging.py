"""Judging a run by every gate, and the record of recent runs that each manifest hands to the next."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from gatsy.config.schema import Gates
from gatsy.errors import Damaged
from gatsy.release.checks import Change, top_tens
from gatsy.release.gates import days, lists, quality, volume
from gatsy.release.gates.gate import Gate
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.names import ids_from_names
from gatsy.store.pointer import read_manifest
from gatsy.store.tables import read_table

RECENT_RUNS = 28
# The top tens are also compared with those of a run this far back, if it has not been pruned.
_EARLIER = 7


def judge(store: Store, new: Json, tops: pa.Table, live: Json | None, limits: Gates) -> tuple[list[Gate], Json]:
    """The gates, and the manifest's `change` and `recent`. `new` and `live` are manifests."""
    own = _figures(store, new)
    if live is None:
        return list(days.run_date(new, None)), {"change": None, "recent": [own]}

    recent = live.get("recent") or [_figures(store, live)]
    change = Change.measure(live["run_id"], top_tens(store, live["files"]), tops)
    paired = quality.compare(store, new, live)
    own["top10_overlap"] = change.top10_overlap
    if paired:
        own["quality"] = paired.follow(recent[-1]["quality"])
    else:
        # The earlier runs' quality is on another scale.
        recent = [run | {"quality": None} for run in recent]

    gates = [
        *days.run_date(new, live),
        *volume.counts(own, recent, limits),
        *days.listens(new, live, limits),
        *volume.names(own, recent, limits),
        *lists.against_live(change, recent, limits),
        *_against_earlier(store, tops, recent, limits),
        *(quality.gates(paired, recent, limits) if paired else ()),
    ]
    # A run that is forced past a gate is the new normal.
    kept = recent[1 - RECENT_RUNS :] if all(gate.passed for gate in gates) else []
    return gates, {"change": asdict(change), "recent": [*kept, own]}


def _figures(store: Store, manifest: Json) -> Json:
    artists = read_table(store, manifest["files"], paths.ARTISTS, ["id", "name"])
    # An id that was made from a name may outlast that spelling, which says nothing of the names table.
    made = pc.field("id").isin(pa.array(ids_from_names(store, manifest), pa.string()))
    named = artists.filter((pc.field("id") != pc.field("name")) & ~made).num_rows
    return {
        "run_id": manifest["run_id"],
        "counts": volume.counts_of(manifest),
        "named": round(named / artists.num_rows, 4),
        "top10_overlap": (manifest["change"] or {}).get("top10_overlap"),
        "quality": manifest["quality"] and manifest["quality"]["gatsy"]["ndcg@200"],
    }


def _against_earlier(store: Store, tops: pa.Table, recent: list[Json], limits: Gates) -> Iterator[Gate]:
    for run in recent[-_EARLIER:-1]:
        with suppress(Damaged):
            earlier = top_tens(store, read_manifest(store, run["run_id"])["files"])
            yield from lists.against_earlier(Change.measure(run["run_id"], earlier, tops), recent, limits)
            return
