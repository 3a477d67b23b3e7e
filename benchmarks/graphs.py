"""A synthetic run that has finished `build-graph`, made without Spark, for machines that have no Java."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from gatsy.arrays.parallel import distinct, starts
from gatsy.config import Config
from gatsy.config.load import validate
from gatsy.graph.lists import EMPTY, decode
from gatsy.graph.measures import MEASURES, Whole
from gatsy.graph.tiles import Tile
from gatsy.graph.tiling import Entries, Groups
from gatsy.graph.views import View, get_cooccurrence_views, stored_views
from gatsy.release.retries import start_run
from gatsy.scoring.stored import get_thread_count
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json
from gatsy.store.runs import Run
from gatsy.store.tables import EDGES, tabulate_totals, write_table
from gatsy.synthetic import Shape, generate

_COLUMNS = {"log": {"context": "c", "artist": "a"}, "edges": {"artist": "a", "neighbor": "b"}}
_SHARD_ARTISTS = 16_384


def build_synthetic_run(
    store: str, artist_count: int, sources: tuple[str, ...], degree: int = 25, genre_count: int = 20, **config: Any
) -> Run:
    """`sources` are "log" and "edges", with `degree` rows an artist. Artist a has the genre a % `genre_count`.

    The log has no privacy floor, so its lists are as long as they can be.
    """
    kinds = {"log": "collections", "edges": "edges"}
    specs = {name: {"kind": kinds[name], "table": "unread", "columns": _COLUMNS[name]} for name in sources}
    run = start_run(validate({"store": store, "sources": specs, "graph": {"min_listeners": 1}, **config}), "a")
    attempt = Attempt(run.store, run.id, "build-graph")

    ids = [f"{index:08}" for index in range(artist_count)]
    degrees = np.full(artist_count, degree)
    columns = {"id": ids, "name": ids, "allowed": np.ones(artist_count, bool), "degree": degrees, "popularity": degrees}
    columns["hash"] = np.random.default_rng(0).integers(2**63, size=artist_count)
    files = []
    if "edges" in sources:
        edges = _generate_edges(artist_count, degree, genre_count)
        files.append(write_table(attempt, paths.of_source(paths.EDGES, "edges"), 0, edges))
    if "log" in sources:
        tile = _generate_log(artist_count, degree, genre_count)
        columns["popularity"] = columns["contexts.log"] = tile.totals.sum(1).astype(np.int64)
        files += _write_log(attempt, run.config, tile)
    attempt.finish({"files": [*files, write_table(attempt, paths.ARTISTS, 0, pa.table(columns))]})
    return run


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _generate_edges(artist_count: int, degree: int, genre_count: int) -> pa.Table:
    """Link artists mostly within a genre, and more often to the popular."""
    random = np.random.default_rng(0)
    artist = np.arange(artist_count).repeat(degree)
    genre = np.where(random.random(len(artist)) < 0.9, artist, random.integers(genre_count, size=len(artist)))
    neighbor = (random.random(len(artist)) ** 2 * (artist_count // genre_count)).astype(np.int64) * genre_count
    neighbor += genre % genre_count
    keys = distinct(np.append(artist << 32 | neighbor, neighbor << 32 | artist))
    keys = keys[keys >> 32 != keys & 0xFFFFFFFF]
    return pa.table([keys >> 32, keys & 0xFFFFFFFF, np.ones(len(keys)), np.zeros(len(keys), int)], schema=EDGES)


def _generate_log(artist_count: int, degree: int, genre_count: int) -> Tile:
    context, artist = generate(Shape(degree * artist_count, artist_count, 20, genres=genre_count, stray=0.1, skew=0.6))
    keys = distinct(context.astype(np.int64) << 32 | artist)
    context, artist = np.cumsum(starts(keys >> 32)) - 1, keys.astype(np.int32)
    sizes = np.bincount(context).astype(np.int32)
    folds = (np.arange(len(sizes)) % 2).astype(np.int8)
    totals = np.bincount(2 * artist + folds[context], minlength=2 * artist_count).reshape(-1, 2).astype(float)
    groups, artists = Groups(sizes, folds, np.ones(len(sizes), bool)), range(artist_count)
    return Tile(groups, Entries(artist), artists, artists, totals, MEASURES["default"], Whole(1.0, 1.0), np.inf)


def _write_log(attempt: Attempt, config: Config, tile: Tile) -> Iterator[Json]:
    shards = [tile.rows[start : start + _SHARD_ARTISTS] for start in tile.rows[::_SHARD_ARTISTS]]

    def write_shard(view: View, shard: range, unsorted: Any) -> Json:
        lists = unsorted.best(view.k)
        mask = lists.entries != EMPTY
        columns = [np.array(shard).repeat(mask.sum(1)), *decode(lists.entries[mask]), lists.shared[mask]]
        return write_table(attempt, paths.of_source(view.folder, "log"), shard.start, pa.table(columns, schema=EDGES))

    source = config.sources["log"]
    with ThreadPoolExecutor(get_thread_count()) as pool:
        for view in stored_views(config, source) + get_cooccurrence_views(config, source):
            yield from pool.map(write_shard, [view] * len(shards), shards, tile.top_k(shards, view))
    totals = tabulate_totals(dict.fromkeys(("total", "count", "effective_count"), tile.totals))
    yield write_table(attempt, paths.of_source(paths.ARTIST_TOTALS, "log"), 0, totals)
