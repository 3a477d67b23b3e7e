"""Measures against their definitions, through the whole job and through the kernel alone."""

import math
import random
from typing import get_args

import brute
import numpy as np
import pytest
from helpers import PLAYLISTS, csv_text
from hypothesis import given, settings
from hypothesis import strategies as st
from test_order import scratch_lists

from gatsy.config.sources import MeasureName
from gatsy.graph import tiling
from gatsy.graph.lists import EMPTY, Lists, PartialLists, choose, decode
from gatsy.graph.measures import MEASURES, Whole
from gatsy.graph.tiles import Tile
from gatsy.graph.tiling import Entries, Groups, Tiling, cut_tiles
from gatsy.graph.views import View

WEIGHTED = PLAYLISTS | {"kind": "collections", "columns": PLAYLISTS["columns"] | {"weight": "plays"}}


def random_log(project, seed, weighted=False):
    rng = random.Random(seed)
    artists = [f"a{number}" for number in range(40)]
    contexts = [
        [
            (artist, rng.randint(1, 9) if weighted else 1)
            for artist in rng.choices(artists, range(40, 0, -1), k=rng.randint(1, 15))
        ]
        for _ in range(60)
    ]
    rows = [(c, artist, plays) for c, context in enumerate(contexts) for artist, plays in context]
    project.write("log.csv", csv_text("list,artist,plays", rows))
    return contexts


def test_the_config_offers_every_measure():
    assert set(get_args(MeasureName)) == MEASURES.keys()


@pytest.mark.parametrize("name", MEASURES)
def test_each_measure_equals_its_definition(project, name):
    contexts = random_log(project, 1)
    graph = {"k": 3, "row_blocks": 2, "column_blocks": 2}
    lists = project.configure(PLAYLISTS | {"measure": name}, graph=graph, neighbors={"k": 7}).lists()
    exact = name in ("count", "cosine", "jaccard", "overlap", "conditional")
    brute.assert_top_k(lists, brute.measure(name, contexts, ordered=True), 7, exact_ties=exact)


@pytest.mark.parametrize("name", ["default", "cosine", "weighted-cosine", "bm25"])
def test_weights_count(project, name):
    contexts = random_log(project, 2, weighted=True)
    lists = project.configure(WEIGHTED | {"measure": name}).lists()
    brute.assert_top_k(lists, brute.measure(name, contexts, of_listeners=True), 100)


def test_tables_are_the_same_whatever_the_tiles_buckets_and_shards(project, monkeypatch):
    random_log(project, 3)
    project.configure(neighbors={"k": 9}, graph={"k": 4})
    plain = project.lists("graph.row_blocks=1")
    assert project.manifest["sources"]["log"]["tiles"] == [1, 1]
    monkeypatch.setattr("gatsy.graph.source.BUCKET_ROWS", 25)
    monkeypatch.setattr(tiling, "_SHARD_ENTRIES", 30)
    # As for a large log, Spark sums what the tasks report.
    for name in ("spark.packing._DRIVER_SUMS", "ingest.sources._COLLECTED_BYTES"):
        monkeypatch.setattr(f"gatsy.{name}", 0)
    assert project.lists("graph.row_blocks=3", "graph.column_blocks=4") == plain
    assert project.manifest["sources"]["log"]["tiles"] == [3, 4]


def test_the_shuffle_is_bounded_by_the_tiling_not_by_the_pairs(project):
    project.write("log.csv", csv_text("list,artist", [(c, a) for c in range(4) for a in range(600)]))
    project.configure(graph={"task_rows": 1000, "row_blocks": 2}).run()
    facts = project.manifest["sources"]["log"]
    assert facts["tiles"] == [2, 3]
    assert facts["shuffled"] <= 2400 * (2 + 3) < facts["pairs"] / 100


@pytest.mark.parametrize("name", ["cosine", "proximity-normalized", "correlation"])
def test_only_fills_the_lists_from_the_allowed(project, name):
    contexts = random_log(project, 4)
    allowed = {f"a{number}" for number in range(10, 40, 3)}
    project.write("only.csv", "artist\nnobody\n" + "\n".join(allowed))
    project.configure(
        PLAYLISTS | {"measure": name}, graph={"k": 2, "column_blocks": 2}, neighbors={"k": 4, "only": "only.csv"}
    )
    scores = {pair: value for pair, value in brute.measure(name, contexts).items() if pair[1] in allowed}
    brute.assert_top_k(project.lists(), scores, 4)
    assert project.manifest["tables"]["neighbors.only"]["dropped"] == {
        "not in the graph": 1 + len(allowed - project.names().keys())
    }


def test_sources_fuse_by_weight_on_the_scale_of_their_top_scores(project):
    contexts = random_log(project, 5)
    project.write("pairs.tsv", "artist\tneighbor\tw\na0\ta39\t4\na1\tnew\t2\n")
    edges = {
        "kind": "edges",
        "path": "pairs.tsv",
        "weight": 2,
        "columns": {"artist": "artist", "neighbor": "neighbor", "weight": "w"},
    }
    lists = project.configure(sources={"log": PLAYLISTS | {"measure": "count"}, "experts": edges}).lists()
    counts = brute.measure("count", contexts)
    tops = [
        value for a in {a for a, _ in counts} for value in sorted(v for (b, _), v in counts.items() if b == a)[-20:]
    ]
    expected = {pair: value / np.mean(tops) for pair, value in counts.items()}
    for a, b, weight in [("a0", "a39", 4), ("a1", "new", 2)]:
        for pair in ((a, b), (b, a)):
            expected[pair] = expected.get(pair, 0) + 2 * weight / 3
    brute.assert_top_k(lists, expected, 100)


def test_degrees_are_those_of_the_cut_undirected_graph(project):
    random_log(project, 6)
    with (project.folder / "log.csv").open("a") as file:
        file.write("alone,hermit,1\n")
    lists = project.configure(graph={"k": 3}).lists()
    pairs = {frozenset((a, b)) for a, entries in lists.items() for b, _ in entries[:3]}
    degree = {artist: sum(artist in pair for pair in pairs) for artist in [*lists, "hermit"]}
    artists, facts = project.table("graph/artists"), project.manifest["statistics"]
    assert dict(zip(artists["id"].to_pylist(), artists["degree"].to_pylist(), strict=True)) == degree
    assert (facts["edges"], facts["isolated"]) == (len(pairs), 1)
    assert facts["quartiles"] == np.percentile(list(degree.values()), [25, 50, 75]).tolist()
    assert [bar["artists"] for bar in facts["histogram"]] == [
        sum(bar["from"] <= each <= bar["to"] for each in degree.values()) for bar in facts["histogram"]
    ]


def test_held_out_parts_split_the_contexts(project):
    contexts = random_log(project, 7)
    project.configure(WEIGHTED | {"measure": "count"}, model={}).stage("build-graph", "a")
    whole, *halves = (scratch_lists(project, part, "cooccurrence", "shared") for part in ("all", 0, 1))
    assert whole == brute.measure("count", contexts)
    assert {pair: sum(half.get(pair, 0) for half in halves) for pair in whole} == whole
    assert all(halves)


def tiles_of(contexts, plan):
    """Two contexts make a listener."""
    sizes, first = np.array(list(map(len, contexts)), np.int32), np.arange(len(contexts)) % 2 == 0
    entries = Entries(np.array([each for context in contexts for each in sorted(context)], np.int32))
    found = {}
    for cut in cut_tiles(Groups(sizes, np.zeros(len(sizes), np.int8), first), entries, plan):
        for tile in np.flatnonzero(np.diff(cut.group_starts)):
            groups = cut.groups.take(np.arange(*cut.group_starts[tile : tile + 2]))
            found.setdefault(tile, []).append((groups, cut.entries.take(np.arange(*cut.entry_starts[tile : tile + 2]))))
    return {
        tile: tuple(type(each[0]).concatenate(each) for each in zip(*parts, strict=True))
        for tile, parts in found.items()
    }


@settings(max_examples=100)
@given(
    st.lists(st.sets(st.integers(0, 24)), min_size=1, max_size=12),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(1, 200),
)
def test_a_tile_gets_just_the_contexts_with_an_artist_on_both_sides(monkeypatch, contexts, down, across, at_once):
    monkeypatch.setattr(tiling, "_COPIES", at_once)
    plan = Tiling(tiling._even(np.ones(25), down), tiling._even(np.ones(25), across), 25)
    found = tiles_of(contexts, plan)
    for tile in range(math.prod(plan.shape)):
        rows, columns = map(set, plan.blocks(tile))
        needed = {
            at: sorted(each & (rows | columns)) for at, each in enumerate(contexts) if each & rows and each & columns
        }
        assert (tile in found) == bool(needed)
        if needed:
            groups, entries = found[tile]
            assert [each.tolist() for each in np.split(entries.artist, np.cumsum(groups.size)[:-1])] == [
                *needed.values()
            ]
            assert groups.new_listener.tolist() == [at % 2 == 0 or at - 1 not in needed for at in needed]


@settings(max_examples=150)
@given(
    st.lists(st.sets(st.integers(0, 24), min_size=1), min_size=1, max_size=12),
    st.integers(1, 5),
    st.integers(1, 4),
    st.integers(1, 4),
)
def test_the_kernel_equals_brute_force_under_any_tiling(contexts, k, down, across):
    artist = np.array([each for context in contexts for each in sorted(context)], np.int32)
    plan = Tiling(tiling._even(np.ones(25), down), tiling._even(np.ones(25), across), 25)
    totals, merged = np.bincount(artist, minlength=25).astype(float)[:, None], {}
    for number, (groups, entries) in tiles_of(contexts, plan).items():
        rows, columns = plan.blocks(number)
        tile = Tile(groups, entries, rows, columns, totals, MEASURES["cosine"], Whole(1.0, 1.0), math.inf)
        PartialLists.packed(*tile.top_k([rows], View("", k)), False).add_to(
            merged.setdefault(rows, Lists.empty(len(rows), 2 * k))
        )
    lists = {}
    for rows, found in merged.items():
        for row, best in zip(rows, found.best(k).entries, strict=True):
            if (best != EMPTY).any():
                lists[row] = list(zip(*(each.tolist() for each in decode(best[best != EMPTY])), strict=True))
    brute.assert_top_k(
        lists, brute.measure("cosine", [[(a, 1) for a in each] for each in contexts]), k, exact_ties=True
    )


@given(
    st.lists(st.sampled_from([-2.5, -1e-9, 0.0, 1e-9, 1.0, 7.0]) | st.integers(-99, 99), max_size=300),
    st.integers(1, 20),
)
def test_choosing_equals_sorting(values, k):
    scores, entries = np.array(values, np.float32), np.empty(len(values) + k, np.int64)
    count = choose(scores, np.arange(len(values), dtype=np.uint32), 0, k, entries)
    assert decode(np.sort(entries[:count]))[0].tolist() == np.argsort(-scores, kind="stable")[:k].tolist()


def test_correlation_is_refused_where_it_would_take_hours(project, monkeypatch):
    monkeypatch.setattr("gatsy.graph.source.CORRELATION_WORK", 1e-3)
    project.write("log.csv", "list,artist\n1,a\n1,b\n2,a\n2,c\n")
    assert "over an hour" in project.configure(PLAYLISTS | {"measure": "correlation"}).error()
