"""Sources through the whole job: who is who, what is dropped, and that the counts add up."""

import json
import math
import os
from dataclasses import replace

import brute
import numpy as np
import pyarrow as pa
import pytest
from helpers import PLAYLISTS, csv_text, gatsy

from gatsy.graph.output import Output
from gatsy.store import open_store

BY_NAME = PLAYLISTS | {"columns": {"context": "list", "name": "artist"}, "measure": "count"}
COUNT = PLAYLISTS | {"measure": "count"}


def one_list(*artists):
    return csv_text("list,artist", [(1, artist) for artist in artists])


def test_ids_are_opaque(project):
    ids = ["007", "7", "7.0", "NA", "null", "!!!", "311", "a", "A", "=1+1"]
    project.write("log.csv", one_list(*ids) + "1,\n,a\n")
    assert project.configure().lists().keys() == set(ids)
    assert project.account() == {"used": 10, "no artist": 1, "no context": 1}


def test_spellings_merge_under_the_commonest_and_aliases_merge_more(project):
    rows = [
        (1, "the beatles"),
        (1, "!!!"),
        (2, "The Beatles"),
        (2, "!!!"),
        (3, "The Beatles"),
        (3, "???"),
        (4, "FAB FOUR"),
        (4, "!!!"),
    ]
    project.write("log.csv", csv_text("list,artist", rows))
    project.write("aliases.csv", "alias,artist\nFab Four,Moptops\nmoptops,Beatles\n")
    assert project.configure(BY_NAME, aliases="aliases.csv").lists()["The Beatles"] == [("!!!", 3), ("???", 1)]


def test_names_find_the_ids_of_other_inputs(project):
    project.write("log.csv", one_list("radiohead", "311", "Muse"))
    project.write("ids.csv", one_list("311", "5", "old5"))
    project.write("artists.csv", "id,name\n311,Radiohead\n5,Blur\n6,Muse\n9,Unplayed\n")
    project.write("aliases.csv", "alias,artist\nold5,5\n")
    sources = {"log": BY_NAME, "ids": COUNT | {"path": "ids.csv"}}
    artists = {"path": "artists.csv", "columns": {"artist": "id", "name": "name"}}
    lists = project.configure(sources=sources, artists=artists, aliases="aliases.csv").lists()
    assert project.names() == {"311": "Radiohead", "5": "Blur", "6": "Muse", "name:311": "311"}
    assert {neighbor for neighbor, _ in lists["311"]} == {"5", "6", "name:311"}


def test_blocking(project):
    project.write("log.csv", one_list("a", "b", "Various Artists", "[unknown]", "Music behind DJ: x", "nickelback"))
    block = {"artists": ["Nickelback"], "patterns": ["^music behind dj"]}
    assert project.configure(BY_NAME, block=block).lists().keys() == {"a", "b"}
    assert project.account() == {"used": 2, "blocked": 4}
    assert "[unknown]" in project.lists("block.placeholders=false")


def test_a_row_with_several_artists_is_used_if_one_of_them_is(project):
    project.write(
        "log.csv",
        csv_text(
            "list,artist", [(1, "a; b"), (2, "a;rare"), (2, "b; Various Artists"), (2, "Various Artists"), (2, "x;y")]
        ),
    )
    assert project.configure(COUNT | {"split": ";"}, graph={"min_contexts": 2}).scores() == {
        ("a", "b"): 2,
        ("b", "a"): 2,
    }
    assert project.account() == {"used": 3, "blocked": 1, "rare artist": 1}
    assert project.manifest["sources"]["log"]["rare_artists"] == 3


def test_where_and_lookup(project):
    rows = [
        (1, "t1", "ann", 0.5),
        (1, "t2", "ann", 1),
        (1, "t9", "ann", 1),
        (1, "t3", "bot-7", 1),
        (1, "t3", "ann", 0),
        (1, "", "ann", 1),
    ]
    project.write("log.csv", csv_text("list,track,User Name,share", rows))
    project.write("tracks.tsv", "id\tby\tname\nt1\ta\tAbba\nt1\tb\tBlur\nt2\tc\tCan\nt3\td\tDio\n\te\tEno\n")
    source = COUNT | {
        "columns": {"context": "list", "track": "track"},
        "where": "`User Name` not in ('bot-7', 'share') and share > 0",
        "lookup": {"path": "tracks.tsv", "columns": {"track": "id", "artist": "by", "name": "name"}},
    }
    assert project.configure(source).lists()["a"] == [("b", 1), ("c", 1)]
    assert project.names() == {"a": "Abba", "b": "Blur", "c": "Can"}
    assert project.account() == {"used": 2, "filtered by where": 2, "not in lookup": 1, "no track": 1}
    assert project.manifest["sources"]["log"]["lookup"] == {"read": 5, "used": 4, "dropped": {"no track": 1}}
    assert "bot-7" not in json.dumps([project.manifest, project.read("runs/r1/run.json")])
    assert "It has: list, track" in project.error("sources.log.where=shore > 0").replace("The input", "It")
    assert "write try_cast" in project.error("sources.log.where=`User Name` = 7")


def test_one_playlist_a_file(project):
    for name, artists in {"2020/mix.csv": "a\nCrosby, Stills", "2021/mix.csv": "a\nc"}.items():
        project.write(f"lists/{name}", f"Artist\n{artists}\n")
    lists = project.configure(COUNT | {"path": "lists", "columns": {"context": "_file", "artist": "artist"}}).lists()
    assert lists["c"] == [("a", 1)]
    assert lists["Crosby, Stills"] == [("a", 1)]


def test_playlist_order_survives_many_partitions(project, monkeypatch):
    contexts = [[(f"a{a}", 1) for a in np.random.default_rng(c).integers(30, size=150)] for c in range(2)]
    rows = [(c, contexts[c][at][0], at) for at in range(150) for c in range(2)]
    project.write("log.csv", csv_text("list,artist,at", rows))
    project.write(
        "shuffled.csv", csv_text("list,artist,at", rows[::-7] + [row for row in rows if row not in rows[::-7]])
    )
    monkeypatch.setattr("gatsy.ingest.files._SPLITTABLE", 1)
    monkeypatch.setattr("gatsy.ingest.run_inputs.TASK_BYTES", 130)
    lists = project.configure(PLAYLISTS | {"measure": "proximity"}).lists()
    brute.assert_top_k(lists, brute.measure("proximity", contexts), 100)
    assert project.lists("sources.log.path=shuffled.csv", "sources.log.columns.position=at") == lists


def test_a_catalog_table(project, spark):
    rows = [(1, [("a", 1), ("b", 2)], False), (2, [("a", 1), ("c", 2)], True)]
    spark.createDataFrame(rows, "id int, tracks array<struct<by: string, at: int>>, bot boolean").write.saveAsTable(
        "lists"
    )
    columns = {"context": "id", "artist": "tracks.by", "position": "tracks.at"}
    source = {"kind": "playlists", "table": "default.lists", "columns": columns, "where": "not bot", "measure": "count"}
    assert project.configure(source).scores() == {("a", "b"): 1, ("b", "a"): 1}
    assert project.account() == {"used": 2, "filtered by where": 2}
    assert "Of the first 4 rows, 2 are usable" in gatsy("check", project.config).out
    assert "sources.log.table" in project.error("sources.log.table=nowhere")


def test_a_decimal_comma_is_found_anywhere_in_the_file(project):
    source = {"kind": "edges", "path": "log.csv", "columns": {"artist": "a", "neighbor": "b", "weight": "w"}}
    project.write("log.csv", "a;b;w\nx;y;1.500\ny;x;2\nx;z;0,5\nz;z;1\nz;y;0\n")
    assert project.configure(source).scores() == {("x", "y"): 1500, ("y", "x"): 1500, ("x", "z"): 0.5, ("z", "x"): 0.5}
    assert project.account() == {"used": 3, "own neighbor": 1, "zero weight": 1}
    assert project.scores("sources.log.directed=true") == {("x", "y"): 1500, ("y", "x"): 2, ("x", "z"): 0.5}


def test_tags_are_compared_by_tf_idf(project):
    project.write(
        "log.csv", csv_text("artist,tag", [("a", "Rock"), ("a", "rock"), ("a", "punk"), ("b", "ROCK"), ("c", "jazz")])
    )
    scores = project.configure(
        {"kind": "tags", "path": "log.csv", "columns": {"artist": "artist", "tag": "tag"}}
    ).scores()
    rock, punk = math.log(3) * math.log(1 + 3 / 2), math.log(2) * math.log(1 + 3 / 1)
    assert scores == pytest.approx(dict.fromkeys([("a", "b"), ("b", "a")], rock / math.hypot(rock, punk)))


def test_features_are_standardized_from_columns_or_vectors(project):
    values = np.array([[100, 0.1], [110, 0.3], [180, np.nan], [90, 0.9]])
    project.write(
        "log.csv",
        csv_text(
            "id,tempo,energy", [(a, *row) for a, row in zip("abcd", values.tolist(), strict=True)] + [("e", "", "")]
        ),
    )
    project.write("log.parquet", pa.table({"id": list("abcd"), "v": values.tolist()}))
    x = np.nan_to_num((values - np.nanmean(values, 0)) / np.nanstd(values, 0))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    expected = {(a, b): x[i] @ x[j] for i, a in enumerate("abcd") for j, b in enumerate("abcd") if a != b}
    project.configure(
        {"kind": "features", "path": "log.csv", "columns": {"artist": "id", "values": ["tempo", "energy"]}}
    )
    brute.assert_top_k(project.lists(), expected, 100)
    assert project.account() == {"used": 4, "no values": 1}
    assert "the graph has no edges" in project.stage("graph-stats", "r1").err
    brute.assert_top_k(project.lists("sources.log.path=log.parquet", "sources.log.columns.values=v"), expected, 100)


def test_a_row_of_sums_is_no_artist_but_the_band_total_is(project):
    rows = [("a", 100, 0.1), ("b", 110, 0.3), ("c", 180, 0.2), ("Total", 90, 0.9)]
    project.configure({"kind": "features", "path": "log.csv", "columns": {"name": "name", "values": ["x", "y"]}})
    project.write("log.csv", csv_text("name,x,y", rows))
    clean = project.lists()
    project.write("log.csv", csv_text("name,x,y", [*rows, ("TOTAL", 480, "")]))
    assert project.lists() == clean
    assert project.account() == {"used": 4, "total": 1}
    project.write("log.csv", "name,x,y\na,1,-1\nb,-2,1\nc,1.5,0.5\nTotal,1,1\n")
    assert "Total" in project.lists()


def test_a_store_that_the_executors_do_not_share_is_refused(project, monkeypatch):
    theirs = open_store(str(project.folder / "on another machine"))
    monkeypatch.setattr("gatsy.graph.build.Output", lambda own, *rest: Output(replace(own, store=theirs), *rest))
    project.write("log.csv", "list,artist\n1,a\n1,b\n")
    assert "is not the driver's" in project.configure().error()


def test_a_huge_context_is_thinned_and_a_hub_is_kept(project):
    size = 1_000_000
    giant, small = np.arange(size), np.arange(3000)
    context = np.concatenate([np.zeros(size, int), small + 1, small + 1])
    project.write("log.parquet", pa.table({"list": context, "artist": np.concatenate([giant, small + 1, small * 0])}))
    project.configure(COUNT | {"path": "log.parquet"}, neighbors={"k": 5}, graph={"k": 5, "max_context": 500})
    lists = project.lists()
    assert project.account() == {"used": 6500, "thinned": size - 500}
    assert project.manifest["sources"]["log"]["thinned"] == 1
    assert len(lists["0"]) == 5
    assert project.lists("graph.column_blocks=2") == lists


BAD = {
    "no file": (None, [], "there is no file at"),
    "no column": ("list,artistID\n1,a\n", [], 'sources.log.columns.artist is "artist", but'),
    "no json field": ('{"list": 1, "by": "a"}\n', ["sources.log.format=jsonl"], "It has: list, by"),
    "empty": ("", [], "is empty"),
    "only a header": ("list,artist\n", [], "is empty"),
    "no edges": ("list,artist\n1,a\n2,b\n", [], "no edges"),
    "all rare": (one_list("a", "b"), ["graph.min_contexts=2"], "graph.min_contexts"),
    "all blocked": (one_list("[unknown]"), [], "1 blocked"),
    "malformed": (one_list("a", "b", "c,d"), [], "log.csv, line 4: 3 fields"),
    "bad weight": (
        "list,artist,w\n1,a,many\n1,b,-1\n",
        ["sources.log.columns.weight=w"],
        'w has the form "aaaa", which',
    ),
    "bad bytes": (one_list(*"ab").encode() + b"1,\xe9\n", [], "sources.log.encoding"),
}


def test_bad_input_exits_2_and_leaves_the_live_run(project):
    project.write("log.csv", one_list("a", "b"))
    project.configure().run()
    pointer = project.read("current.json")
    for content, overrides, message in BAD.values():
        (project.folder / "log.csv").unlink(missing_ok=True)
        if content is not None:
            project.write("log.csv", content)
        assert message in project.error(*overrides)
    assert project.read("current.json") == pointer
    assert os.listdir(project.folder / "store" / "runs") == ["r1"]


def test_check_shows_parsed_rows_and_no_listener(project):
    project.write("log.csv", "Title\nlist;artist\nalice;Abba\nalice;\n")
    shown = gatsy("check", project.configure().config).out
    assert "is writable" in shown
    assert "Of the first 3 rows, 1 are usable" in shown
    assert "Abba" in shown
    assert "alice" not in shown
    assert "cannot write" in gatsy("check", project.config, "store=log.csv/store", status=2).err
    assert "no such column" in gatsy("check", project.config, "sources.log.columns.artist=x", status=2).err
