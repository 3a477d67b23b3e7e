"""Several columns for a role, SQL expressions, and files that change under a run."""

import json

import pytest
from helpers import PLAYLISTS, csv_text, gatsy

from gatsy.graph import build
from gatsy.spark.packing import Cache

COUNT = {"measure": "count", "path": "log.csv"}


def test_an_expression_and_a_time_in_two_columns(project):
    rows = [("Ana - Topic", "14/03/2026", "10:00"), ("Bo", "14/03/2026", "10:05"), ("Cy", "14/03/2026", "18:00")]
    project.write("log.csv", csv_text("Channel Name,day,clock", [*rows, ("Di", "", "")]))
    name = {"sql": "regexp_replace(channel_name, ' - Topic$|listener7', '')"}
    project.configure(COUNT | {"kind": "listens", "columns": {"time": ["day", "clock"], "name": name}})
    assert project.scores().keys() == {("Ana", "Bo"), ("Bo", "Ana")}
    assert project.account() == {"used": 3, "no time": 1}
    assert "listener7" not in json.dumps(project.manifest)
    assert "Of the first 4 rows, 3 are usable (1 no time)" in gatsy("check", project.config).out
    assert "The input has: Channel Name, day" in project.error("sources.log.columns.name={sql: upper(chanel)}")


def test_expressions_in_a_small_table_and_among_features(project):
    project.write("log.csv", "id,x,y\na,1,1\nb,2,4\nc,9,8\n")
    project.write("artists.csv", "id,first,last\na,Ann,Example\n")
    artists = {"path": "artists.csv", "columns": {"artist": "id", "name": {"sql": "first || ' ' || last"}}}
    source = {"kind": "features", "path": "log.csv", "columns": {"artist": "id", "values": ["x", "y"]}}
    plain = project.configure(source, artists=artists).lists()
    assert project.names()["a"] == "Ann Example"
    assert project.lists("sources.log.columns.values=[x, {sql: y * 2}]") == plain


def test_a_lookup_by_two_columns(project):
    project.write("log.csv", "list,title,album\n1,Intro,One\n1,Song,\n1,Intro,Three\n")
    project.write("tracks.csv", "title,album,by\nIntro,One,Ana\nIntro,Two,Never Played\nSong,,Bo\n")
    lookup = {"path": "tracks.csv", "columns": {"track": ["title", "album"], "name": "by"}}
    columns = {"context": "list", "track": ["title", "album"]}
    assert project.configure(PLAYLISTS | {"columns": columns, "lookup": lookup}).lists().keys() == {"Ana", "Bo"}
    assert project.account() == {"used": 2, "not in lookup": 1}


def test_an_edges_neighbor_has_a_name(project):
    project.write("log.csv", "a,an,b,bn\n1,Ana,2,Bo\n1,Ana,3,Cy\n")
    columns = {"artist": "a", "name": "an", "neighbor": "b", "neighbor_name": "bn"}
    project.configure({"kind": "edges", "path": "log.csv", "columns": columns}).run()
    assert project.names() == {"1": "Ana", "2": "Bo", "3": "Cy"}


def test_too_many_feature_columns_are_refused(project):
    columns = {"artist": "id", "values": [f"x{number}" for number in range(12_000)]}
    said = project.configure({"kind": "features", "path": "log.csv", "columns": columns}).error()
    assert "12,000 columns, and the limit is 8,192" in said
    assert len(said) < 300


@pytest.mark.parametrize("recomputed", [False, True])
@pytest.mark.parametrize("fate", ["disappeared", "changed"])
def test_a_file_that_goes_or_changes_after_it_was_read_fails_the_run(project, monkeypatch, fate, recomputed):
    project.write("in/a.csv", "list,artist\n1,a\n1,b\n")
    path, read = project.write("in/b.csv", "list,artist\n2,a\n2,c\n"), build._read

    def read_and_spoil(*args):
        found = read(*args)
        path.unlink() if fate == "disappeared" else path.write_text("list,artist\n2,c\n2,a\n")
        return found

    monkeypatch.setattr(build, "_read", read_and_spoil)
    if recomputed:
        monkeypatch.setattr(Cache, "keep", lambda _, frame: frame)
    assert f"{path} has {fate}" in project.configure(PLAYLISTS | {"path": "in"}).error()
