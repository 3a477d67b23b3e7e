"""The graph job beside a Spark SQL self-join, and its kernel beside the specialised libraries."""

import json
import math
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, get_args

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import SHAPES, WORK, Job, artist_ids, log_file, log_source, run
from benchmarks.report import Cost, best_of, compare, main, row
from gatsy.config.sources import MeasureName
from gatsy.synthetic import Shape, generate

# So that the output is exactly the self-join's: nobody is left out or counts for less, and no context is thinned.
_EXACT: dict[str, Any] = {
    "graph": {"min_contexts": 1, "min_listeners": 1, "max_context": 10**6},
    "model": {"recipe": "none"},
}


def _warm() -> None:
    """numba compiles each kernel once for an installation."""
    path = WORK / "warm.csv"
    WORK.mkdir(parents=True, exist_ok=True)
    path.write_text("c,a,t\n1,x,1700000000\n1,y,1700000001\n2,x,1700000000\n2,y,1700000001\n")
    sources = {
        "listens": {
            "kind": "listens",
            "path": path,
            "measure": "count",
            "columns": {"user": "c", "artist": "a", "time": "t"},
        }
    }
    for measure in get_args(MeasureName):
        sources[measure] = {
            "kind": "playlists",
            "path": path,
            "measure": measure,
            "columns": {"context": "c", "artist": "a"},
        }
    sources["collections"] = {**sources["default"], "kind": "collections"}
    Job.of("warm", sources=sources, graph={"min_listeners": 1}).stage("build-graph")


def _against_self_join(title: str, kind: str, path: Path, job: Job) -> None:
    ours, theirs = job.stage("build-graph"), WORK / "self-join"
    cost = run(sys.executable, Path(__file__).with_name("self_join.py"), kind, path, theirs)
    edges = f"""
        select x.id as artist, y.id as neighbor, score from '{job.path("graph/edges")}/*/*.parquet' e
        join '{job.path("graph/artists")}/*.parquet' x on e.artist = x.index
        join '{job.path("graph/artists")}/*.parquet' y on e.neighbor = y.index"""
    query = f"""
        select count(*), count(*) filter (a.score is distinct from b.score)
        from ({edges}) a full join '{theirs}/*.parquet' b using (artist, neighbor)"""
    total, different = duckdb.sql(query).fetchall()[0]
    pairs = job.marker("build-graph")["sources"]["log"]["pairs"]
    compare(title, ours, "self-join", cost, f"{pairs / 1e6:,.0f}M pairs; {different:,} of {total:,} rows differ")


def _cosine(name: str) -> None:
    job = Job.of("graph", sources=log_source(name, measure="cosine"), **_EXACT)
    _against_self_join(f"`build-graph`, {name}, cosine", "cosine", log_file(name), job)


def listens_file() -> Path:
    """10M plays in sessions of about 20, by 20,000 listeners, in order of time."""
    path = WORK / "listens-10m.parquet"
    if not path.exists():
        session, artist = generate(Shape(10_000_000, 150_000, 20, genres=60))
        place = np.arange(len(session)) - np.searchsorted(session, session)
        time = 1_700_000_000 + session.astype(np.int64) // 20_000 * 400_000 + session % 20_000 * 7 + place * 200
        table = pa.table({"user": session % 20_000, "time": time, "artist": artist_ids(artist)})
        pq.write_table(table.sort_by("time"), path, row_group_size=250_000)
    return path


def _listens_source() -> dict[str, Any]:
    columns = {"user": "user", "time": "time", "artist": "artist"}
    return {
        "log": {"kind": "listens", "path": listens_file(), "columns": columns, "measure": "count", "listener_cap": 5}
    }


def listens() -> None:
    job = Job.of("graph", sources=_listens_source(), **_EXACT)
    _against_self_join("`build-graph`, 10M listens", "listens", listens_file(), job)


def defaults() -> None:
    for name in ("playlists-5m", "listeners-1m"):
        plain = Job.of("graph", sources=log_source(name), model={"recipe": "none"}).stage("build-graph")
        full = Job.of("graph", sources=log_source(name)).stage("build-graph")
        row(
            f"`build-graph`, {name}, defaults",
            full,
            f"`recipe: none`: {plain}",
            f"{full.seconds / plain.seconds:.2f}x as long",
            "",
        )


def scale() -> None:
    costs: list[Cost] = []
    for name in ("playlists-5m", "playlists-50m"):
        job = Job.of("graph", sources=log_source(name, measure="cosine"), spark={"spark.driver.memory": "4g"}, **_EXACT)
        costs.append(job.stage("build-graph"))
    facts = job.marker("build-graph")["sources"]["log"]
    note = f"{facts['artists']:,} artists, {facts['pairs'] / 1e6:,.0f}M pairs, tiles {facts['tiles']}"
    row(
        "`build-graph`, playlists-50m",
        costs[1],
        f"5M rows: {costs[0]}",
        f"{costs[1].seconds / costs[0].seconds:.1f}x as long",
        note,
    )


def shuffle() -> None:
    """Spark's own count of shuffled bytes, as the tiles grow more and smaller. A larger log has as many tiles."""
    for across in (20, 60, 200):
        events = WORK / "events"
        shutil.rmtree(events, ignore_errors=True)
        events.mkdir(parents=True)
        logged = {"enabled": "true", "dir": events, "compress": "false", "rolling.enabled": "false"}
        job = Job.of(
            "graph",
            sources=log_source("sessions-2m"),
            model={"recipe": "none"},
            graph={"row_blocks": 2 * across, "column_blocks": across},
            spark={f"spark.eventLog.{key}": value for key, value in logged.items()}
            | {"spark.shuffle.compress": "true"},
        )
        job.stage("build-graph")
        tasks = (json.loads(line).get("Task Metrics") for line in next(events.glob("local-*")).open())
        written = sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks if task)
        facts = job.marker("build-graph")["sources"]["log"]
        row(
            f"sessions-2m, tiles {facts['tiles']}",
            f"{facts['shuffled'] / facts['read']:.1f} copies a row, of {sum(facts['tiles']) - 1} if all were sent",
            f"{facts['shuffled_bytes'] / facts['read']:.0f} bytes a row to the tiles",
            f"{written / facts['read']:.0f} bytes a row in all of Spark's shuffles, compressed",
        )


def measures() -> None:
    def cost(log: str, measure: str) -> Cost:
        sources = log_source(log, kind="playlists", measure=measure)
        return Job.of("graph", sources=sources, model={"recipe": "none"}).stage("build-graph")

    linear = [each for each in get_args(MeasureName) if each not in ("cosine", "correlation")]
    for log, names in (("playlists-5m", linear), ("playlists-500k", ["correlation"])):
        cosine = cost(log, "cosine")
        for measure in names:
            own = cost(log, measure)
            row(f"`{measure}`, {log}", own, f"cosine: {cosine}", f"{own.seconds / cosine.seconds:.2f}x as long", "")


def kernel() -> None:
    """From a contexts x artists matrix in memory to each artist's top 100 by cosine, on every core."""
    import implicit
    import scipy.sparse
    import similaripy

    from gatsy.config.schema import GraphConfig
    from gatsy.graph.lists import Lists
    from gatsy.graph.measures import MEASURES, Whole
    from gatsy.graph.tiles import Tile
    from gatsy.graph.tiling import Entries, Groups, Tiling
    from gatsy.graph.views import View

    cores = os.cpu_count() or 1
    for name in ("playlists-5m", "listeners-1m"):
        context, artist = generate(SHAPES[name])
        artist = np.random.default_rng(0).permutation(artist.max() + 1)[artist]
        matrix = scipy.sparse.csr_matrix((np.ones(len(artist), np.float32), (context, artist)))
        matrix.data[:] = 1

        def ours(matrix: Any = matrix) -> None:
            sizes = np.diff(matrix.indptr)
            groups = Groups(sizes, np.zeros(len(sizes), np.int8), np.ones(len(sizes), bool))
            pairs = np.bincount(matrix.indices, np.repeat(sizes, sizes))
            tiling = Tiling.plan(np.bincount(matrix.indices), pairs, 100, cores, GraphConfig())
            totals = np.bincount(matrix.indices).astype(float)[:, None]

            def solve(number: int) -> list[Lists]:
                rows, columns = tiling.blocks(number)
                entries, whole = Entries(matrix.indices), Whole(len(sizes) * 1.0, 1.0)
                tile = Tile(groups, entries, rows, columns, totals, MEASURES["cosine"], whole, math.inf)
                shards = [shard for shard in tiling.shards() if shard.start in rows]
                return [lists.best(100) for lists in tile.top_k(shards, View("", 100))]

            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(solve, range(tiling.shape[0])))

        peers = {
            "implicit": lambda m=matrix: implicit.nearest_neighbours.CosineRecommender(101, cores).fit(m, False),
            "similaripy": lambda m=matrix: similaripy.cosine(m.T, k=101, num_threads=cores, verbose=False),
        }
        cost = best_of(3, ours)
        for peer, work in peers.items():
            compare(f"the kernel, {name}", cost, peer, best_of(2, work))


if __name__ == "__main__":
    _warm()
    cosines = {name: (lambda name=name: _cosine(name)) for name in ("playlists-5m", "listeners-1m", "playlists-10m")}
    main(
        {
            **cosines,
            **{each.__name__: each for each in (listens, defaults, scale, shuffle, kernel, measures)},
        }
    )
