"""The lists and the map that a report holds, as its script reads them."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.names import loose
from gatsy.release.checks import listed_artists
from gatsy.release.standing import GROUPS, among, look_up
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.tables import read_table, under

_BEST_KNOWN = 2000
_SAMPLED = 60
# Okabe and Ito's palette, which holds up under color blindness, and five more.
_COLORS = "#0072b2 #e69f00 #009e73 #cc79a7 #d55e00 #56b4e9 #b8a900 #7b3294 #8c510a #1b1b1b #7fbc41 #f4a6a0".split()  # noqa: SIM905


def read_map(store: Store, manifest: Json) -> dict[int, Json]:
    """x, y and genre, by the artist's `index`."""
    if not under(manifest["files"], paths.MAP):
        return {}
    points = read_table(store, manifest["files"], paths.MAP)
    genre = pa.nulls(points.num_rows, pa.string())
    if under(manifest["files"], paths.GENRES):
        table = read_table(store, manifest["files"], paths.GENRES).take(points["index"])
        genre = pc.coalesce(table["label"], table["predicted"])
    return {point["index"]: point for point in points.append_column("genre", genre).to_pylist()}


def page_lists(artists: pa.Table, tops: pa.Table, spellings: pa.Table, points: dict[int, Json]) -> Json:
    """Everything here names an artist by its place in `names`. Those with a list come first, best known first."""
    listed = artists.filter(among("id", listed_artists(tops)))
    samples = {group: _sample(listed, group) for group in GROUPS}
    is_held = (
        among("id", listed["id"][:_BEST_KNOWN])
        | among("id", pa.concat_arrays(samples.values()))
        | among("index", pa.array(list(points), pa.int32()))
    )
    held = listed.filter(is_held)
    tops = tops.filter(among("artist", held["id"]))

    ids = list(dict.fromkeys(held["id"].to_pylist() + tops["neighbor"].to_pylist()))
    place = {artist: at for at, artist in enumerate(ids)}
    lists: list[list] = [[] for _ in range(held.num_rows)]
    for row in tops.to_pylist():
        lists[place[row["artist"]]].append(
            [place[row["neighbor"]], row.get("support"), _percent(row.get("confidence"))]
        )

    mapped = [(at, points[index]) for at, index in enumerate(held["index"].to_pylist()) if index in points]
    genres = Counter(point["genre"] for _, point in mapped if point["genre"])
    return {
        "listed": listed.num_rows,
        "names": look_up(artists, pa.array(ids), "name").to_pylist(),
        "keys": _search_keys(held, spellings),
        "lists": lists,
        "samples": {group: [place[artist] for artist in sample.to_pylist()] for group, sample in samples.items()},
        "points": [
            [at, round(100 * point["x"], 2), round(100 * point["y"], 2), point["genre"]] for at, point in mapped
        ],
        "colors": list(zip((genre for genre, _ in genres.most_common()), _COLORS, strict=False)),
    }


def _sample(listed: pa.Table, group: str) -> pa.Array:
    ids = listed.filter(pc.field("group") == group)["id"].combine_chunks()
    return ids.take(np.random.default_rng(0).permutation(len(ids))[:_SAMPLED])


def _percent(share: float | None) -> int | None:
    return round(100 * share) if share is not None and 0 <= share <= 1 else None


def _search_keys(held: pa.Table, spellings: pa.Table) -> list[list[str]]:
    """An artist is found by its name, and by any spelling that was merged into it."""
    merged = defaultdict(list)
    for row in spellings.filter(~pc.field("split") & among("artist", held["id"])).to_pylist():
        merged[row["artist"]].append(row["written"])
    return [list(dict.fromkeys(map(loose, [row["name"], *merged[row["id"]]]))) for row in held.to_pylist()]
