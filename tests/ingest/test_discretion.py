"""What errors, logs and the store tell of listeners and of the artists that were left out."""

import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, Project, csv_text, gatsy, shell

from gatsy.spark.discretion import without_messages
from gatsy.store import open_store
from gatsy.store.names import NAMES, storable_names

PLAYS = {"kind": "collections", "path": "log.csv", "columns": {"context": "user", "name": "artist"}}
WITH_ADDRESSES = "user,artist,ip\nanna,A,secret%zz(\nben,B,secret%zz(\n"


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("a.csv", "anna,Abba\nben,Blur\n", "It has: names that are not shown"),
        ("a.csv", "user_anna,Abba\nuser_ben,Blur\n", "It has: names that are not shown"),
        ("a.csv", "user203,Artist\nben,Blur\n", "It has: Artist, and names"),
        ("a.csv", "artist,anna,ben\nAbba,1,0\n", "It has: artist, and names"),
        ("a.csv", "userID,artistname,plays\nanna,Abba,1\n", "It has: userID, artistname, plays. Did you mean"),
        ("a.json", json.dumps({"anna": [{"artist": "Abba"}], "ben": ["Blur"]}), "It has: *._index, *.artist, and"),
        ("a.json", json.dumps({"users": {"anna@user.info": 1, "203.0.113.7": 2}}), "It has: users.*, and"),
    ],
)
def test_a_missing_column_shows_no_listener_that_passes_for_a_name(tmp_path, name, text, shown):
    project = Project(tmp_path).configure(PLAYS | {"path": name})
    project.write(name, text)
    said = gatsy("check", project.config, status=2).err.replace(str(tmp_path), "")
    assert shown in re.sub("(, )?_file, _stem, _folder, _record", "", said).replace(": , and", ":")
    assert not [listener for listener in ("anna", "ben", "203") if listener in said]


def test_the_preview_shows_no_listener_even_where_the_columns_are_swapped(tmp_path):
    project = Project(tmp_path).configure(
        PLAYS | {"columns": {"context": "artist", "name": "user"}}, graph={"min_listeners": 1}
    )
    project.write("log.csv", "user,artist\nanna@example.org,Abba\n203.0.113.7,Abba\nP!nk,Blur\n")
    rows = [line.split() for line in gatsy("check", project.config).out.splitlines()[-3:]]
    assert rows == [["aaaa@aaaaaaa.aaa", "#1"], ["999.9.999.9", "#1"], ["P!nk", "#2"]]


@pytest.mark.parametrize(
    "where",
    [
        "ip > 1",
        "url_decode(ip) = 'a'",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("'a' rlike ip", "raise_error(ip) is null")),
    ],
)
def test_sql_that_fails_on_a_cell_does_not_quote_it(project, capfd, where):
    project.write("log.csv", WITH_ADDRESSES)
    said = project.configure(PLAYS | {"where": where}).run(status=2).err
    assert "a `where` or an expression" in said
    assert "secret" not in said + str(capfd.readouterr())
    assert not open_store(project.store).keys("runs")


@pytest.mark.slow
def test_nor_does_the_log_of_a_submitted_job(tmp_path):
    project = Project(tmp_path).configure(PLAYS | {"where": "ip > 1"})
    project.write("log.csv", WITH_ADDRESSES)
    options = ["--master", "local[2]", "--conf", "spark.ui.enabled=false"]
    said = shell("spark-submit", *options, ROOT / "jobs/build_graph.py", project.config, "--run-id", "a", status=2)
    assert "a `where` or an expression" in said.out + said.err
    assert "secret" not in said.out + said.err


def test_a_stored_log_has_none_of_sparks_messages():
    frame = "\tat org.apache.spark.Task.run(Task.scala:12)"
    said = f"27/01/04 18:40:51 WARN TaskSetManager: Lost task: anna\njava.io.IOException: anna\nanna\n{frame}\n"
    assert without_messages(said) == f"27/01/04 18:40:51 WARN TaskSetManager\njava.io.IOException\n{frame}"


def test_no_credit_or_count_tells_of_an_artist_with_too_few_listeners():
    rows = [
        ("ANA", "Ana", 1, False),
        ("Ana feat. Bo", "Ana", 9, True),
        ("Ana feat. Bo", "Bo", 9, True),
        ("Bo feat. Ana", "Ana", 2, True),
        ("Bo feat. Ana", "Bo", 2, True),
        ("Ana feat. Gone", "Ana", 9, True),
        ("Ana feat. Gone", "Gone", 9, True),
        ("GONE", "Gone", 1, False),
        ("TAGGED", "Tagged", 2, False),
    ]
    names = pa.table(list(zip(*rows, strict=True)), NAMES)
    stored = storable_names(names, pa.array(["Ana", "Bo", "Tagged"]), pa.array(["Gone", "Tagged"]), 3)
    assert [tuple(row.values()) for row in stored.to_pylist()] == [*rows[:3], ("TAGGED", "Tagged", None, False)]


def test_similar_says_why_an_artist_has_no_list_and_the_store_names_no_rare_one(project):
    rows = [(user, artist) for user in range(6) for artist in (1, 2, "old 2", 3, 4, 9)]
    rows += [(0, 5), (0, "old 5")]
    # The listeners of 7 share nothing else.
    rows += [(user, artist) for user in range(10, 16) for artist in (7, *(f"{user}-{at}" for at in range(4)))]
    names = {1: "Abba", 2: "Blur", 3: "Can", 4: "Spam", 5: "Obscure Trio", 6: "Unplayed", 7: "Loner", 9: "Nine"}
    project.write("log.csv", csv_text("user,artist", rows))
    project.write("artists.csv", csv_text("id,name", [*names.items(), ("old 2", "Seymour")]))
    project.write("aliases.csv", "alias,artist\nold 2,2\nold 5,5\n")
    open_store(project.store).write("rules.yaml", b"exclude: [Can]")
    project.configure(
        PLAYS | {"columns": {"context": "user", "artist": "artist"}},
        artists={"path": "artists.csv", "columns": {"artist": "id", "name": "name"}},
        aliases="aliases.csv",
        block={"artists": ["Spam"]},
        graph={"min_listeners": 3},
    )
    assert "log: 31 artists = 5 kept, 1 blocked, 25 with too few listeners" in project.run().out

    reasons = {
        "is blocked": ["4", "spam"],
        'merged into "Blur", whose id is 2': ["old 2", "Seymour"],
        "too few listeners": ["5", "the obscure trio", "old 5"],
        "excluded by an editors' rule": ["3", "CAN"],
        "never seen in a source": ["Unplayed"],
        "is in the graph": ["Loner"],
        'never seen in a usable row of the inputs. Did you mean "Abba"': ["Abbba"],
    }
    for reason, asked in reasons.items():
        for written in asked:
            assert reason in gatsy("similar", project.store, written, status=2).err, written
    assert "too few listeners" in gatsy("explain", project.store, "Abba", "5", status=2).err

    store = open_store(project.store)
    for key in store.keys("runs"):
        data = store.read(key)
        assert "Obscure" not in str(pq.read_table(io.BytesIO(data)).to_pylist() if key.endswith(".parquet") else data)
