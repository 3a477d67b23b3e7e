"""Two runs side by side: their quality on the same artists, their coverage, their configs and their lists."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import gatsy
from gatsy.config.stored import changed_settings
from gatsy.explore.pairs import read_pairs, score_on_pairs
from gatsy.release.checks import listed_artists, top_tens
from gatsy.release.gates.quality import is_comparable
from gatsy.release.standing import GROUPS, among, look_up, read_artists
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.neighbors import is_shared
from gatsy.store.tables import read_table, under

_FEWEST_FOR_INTERVAL = 10
# A run holds out part of its own graph, which these sections of its config shape.
_SHAPING_TARGETS = ("sources", "artists", "aliases", "block", "graph", "seed")


@dataclass(frozen=True)
class _Side:
    record: Json
    artists: pa.Table
    tops: pa.Table
    listed: pa.Array

    @classmethod
    def read(cls, store: Store, record: Json) -> "_Side":
        tops = top_tens(store, record["files"]).select(["artist", "rank", "neighbor"])
        return cls(record, read_artists(store, record), tops, listed_artists(tops))

    @property
    def starts(self) -> np.ndarray:
        """Where in `tops` each listed artist's top ten starts."""
        return np.flatnonzero(self.tops["rank"].to_numpy() == 1)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=self.tops.num_rows)

    def top_ten(self, artist: str) -> list[Json]:
        ids = self.tops.filter(pc.field("artist") == artist)["neighbor"]
        return pa.table({"artist": ids, "name": look_up(self.artists, ids, "name")}).to_pylist()


def compare_runs(store: Store, record_a: Json, record_b: Json, pairs: str | None = None, shown: int = 2) -> Json:
    """A difference is B's figure minus A's. `shown` is the number of changed lists from each group."""
    a = _Side.read(store, record_a)
    b = _Side.read(store, record_b)
    # An artist's group is the one that it has in A, if it is there.
    artists = pa.concat_tables([a.artists, b.artists.filter(~among("id", a.artists["id"]))])
    config = _config_differences(record_a["config"], record_b["config"])
    kept = _kept(a, b)
    return {
        "a": record_a["run_id"],
        "b": record_b["run_id"],
        "config": config,
        "same_inputs": record_a["inputs"] == record_b["inputs"],
        "held_out": _held_out(store, record_a, record_b, artists, config),
        "pairs": _on_pairs(store, record_a, record_b, artists, pairs) if pairs else None,
        "coverage": {"a": _coverage(a, b), "b": _coverage(b, a)},
        "top10_overlap": _overlap(kept),
        "changed_lists": _most_changed(a, b, kept, shown),
    }


def _config_differences(a: Json, b: Json) -> list[Json]:
    return [{"setting": place, "a": _setting(a, place), "b": _setting(b, place)} for place in changed_settings(a, b)]


def _setting(node: Any, place: str) -> Any:
    for key in place.split("."):
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _held_out(store: Store, a: Json, b: Json, artists: pa.Table, config: list[Json]) -> Json | None:
    if not all(under(record["files"], paths.QUALITY) for record in (a, b)):
        return None
    if not is_comparable(a, b):
        return None

    scores_a, scores_b = (read_table(store, record["files"], paths.QUALITY, ["artist", "ndcg"]) for record in (a, b))
    both = scores_a.join(scores_b, "artist", join_type="inner", right_suffix="_b").sort_by("artist")
    if not both.num_rows:
        return None

    reshaped = any(each["setting"].split(".")[0] in _SHAPING_TARGETS for each in config)
    # A run is given its version when it is published.
    versions = {record.get("gatsy_version") or gatsy.version() for record in (a, b)}
    return {
        "metric": "ndcg@200",
        "protocol": a["quality"]["protocol"],
        "same_targets": not reshaped and a["inputs"] == b["inputs"] and len(versions) == 1,
        "groups": _by_group(artists, both["artist"], both["ndcg"].to_numpy(), both["ndcg_b"].to_numpy()),
    }


def _on_pairs(store: Store, a: Json, b: Json, artists: pa.Table, path: str) -> Json:
    similar = read_pairs(path, artists)
    queries = pa.array(list(similar))
    return {
        "metric": "ndcg@10",
        "unknown_artists": look_up(artists, queries, "id").null_count,
        "groups": _by_group(artists, queries, score_on_pairs(store, a, similar), score_on_pairs(store, b, similar)),
    }


def _by_group(artists: pa.Table, ids: pa.Array | pa.ChunkedArray, a: np.ndarray, b: np.ndarray) -> Json:
    """An artist that neither run knows is of the tail."""
    group = look_up(artists, ids, "group").fill_null("tail").to_numpy()
    return {"all": paired(a, b)} | {name: paired(a[group == name], b[group == name]) for name in GROUPS}


def paired(a: np.ndarray, b: np.ndarray) -> Json | None:
    """The means of two scores of the same artists, and the 95% interval of their difference."""
    if not len(a):
        return None
    differences = b.astype(float) - a
    mean = float(differences.mean())

    interval = None
    if len(a) >= _FEWEST_FOR_INTERVAL:
        margin = _student(len(a) - 1) * float(differences.std(ddof=1)) / math.sqrt(len(a))
        interval = [mean - margin, mean + margin]
    return {"artists": len(a), "a": float(a.mean()), "b": float(b.mean()), "difference": mean, "interval": interval}


def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t, by Fisher's expansion. It is within 0.2% from 9 degrees up."""
    z = 1.959964
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _coverage(own: _Side, other: _Side) -> Json:
    return {
        "with_a_list": len(own.listed),
        "only_here": len(own.listed) - pc.is_in(own.listed, other.listed).true_count,
        "in_a_top_ten": len(pc.unique(own.tops["neighbor"])),
    }


def _kept(a: _Side, b: _Side) -> pa.Table:
    """For each artist with a list in both: the `size` of its longer top ten, and how many neighbors are in both."""
    kept = np.add.reduceat(is_shared(a.tops, b.tops), a.starts, dtype=np.int64)
    place_in_b = pc.index_in(a.listed, b.listed)
    size_in_b = pa.array(b.sizes).take(place_in_b)
    size = pc.max_element_wise(pa.array(a.sizes), size_in_b)
    return pa.table({"artist": a.listed, "size": size, "kept": kept}).filter(place_in_b.is_valid())


def _overlap(kept: pa.Table) -> float | None:
    return pc.sum(kept["kept"]).as_py() / pc.sum(kept["size"]).as_py() if kept.num_rows else None


def _most_changed(a: _Side, b: _Side, kept: pa.Table, shown: int) -> list[Json]:
    """Taken from each group, since the tail's lists always change most. Of equals, the best known come first."""
    changed = kept.append_column("changed", pc.subtract(kept["size"], kept["kept"])).filter(pc.field("changed") > 0)
    changed = changed.join(a.artists.select(["id", "name", "popularity", "group"]), "artist", "id")
    changed = changed.sort_by([("changed", "descending"), ("popularity", "descending"), ("artist", "ascending")])
    changed = changed.select(["artist", "name", "group", "changed"])

    rows = [row for name in GROUPS for row in changed.filter(pc.field("group") == name)[:shown].to_pylist()]
    return [row | {"a": a.top_ten(row["artist"]), "b": b.top_ten(row["artist"])} for row in rows]
