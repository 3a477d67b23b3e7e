"""`gatsy.build`, with frames in place of files."""

import re
import sys
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest
from helpers import as_lists, read_folder, shell

import gatsy

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC).timestamp()
PLAYS = pd.DataFrame(
    [
        (user, (user * at) % 7 + 1, pd.Timestamp(NOON + 60 * at, unit="s"), user % 5 == 0)
        for user in range(20)
        for at in range(6)
    ],
    columns=["User Id", "artist.id", "time", "is_bot"],
)
PLAYS.loc[3, "artist.id"] = None
NAMES = pd.DataFrame({"id": range(1, 8), "name": [311, *(f"Band {number}" for number in range(2, 8))]})
SOURCE = {
    "kind": "listens",
    "columns": {"user": "user_id", "artist": "artist.id", "time": "time"},
    "where": "not is_bot",
}


def config(store, source=SOURCE):
    artists = {"columns": {"artist": "id", "name": "name"}}
    settings = {"model": {"recipe": "none"}, "graph": {"min_contexts": 2, "min_listeners": 1}}
    return {"store": store, "sources": {"plays": source}, "artists": artists, **settings}


def cached_ids(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs().keys())


def test_frames_give_the_tables_that_files_do_and_leave_spark_as_it_was(project, spark, tmp_path):
    project.write("plays.csv", PLAYS.astype({"artist.id": "Int64"}).to_csv(index=False))
    project.write("names.csv", NAMES.to_csv(index=False))
    project.configure(**config(project.store, SOURCE | {"path": "plays.csv"}))
    expected = project.lists("artists.path=names.csv", "--as-of", "2026-03-10")

    names = NAMES.astype(str)
    rows = [(*row[:2], datetime.fromtimestamp(row[2].timestamp(), UTC), row[3]) for row in PLAYS.to_numpy().tolist()]
    frames = {
        "pandas": (PLAYS.set_index("User Id"), NAMES),
        "arrow": (pa.Table.from_pandas(PLAYS), pa.Table.from_pandas(names)),
        "spark": (spark.createDataFrame(rows, list(PLAYS.columns)).repartition(3), spark.createDataFrame(names)),
    }
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        settings = spark.sql("set").collect()
        cached = cached_ids(spark)
        for kind, (plays, artists) in frames.items():
            table = gatsy.build(config(tmp_path / kind), {"plays": plays, "artists": artists}, "a", "2026-03-10")
            assert as_lists(read_folder(tmp_path / kind, "runs/a/neighbors")) == expected, kind
            assert (table.run_id, table.name("1"), table.similar("1")[0].artist) == ("a", "311", expected["1"][0][0])
        assert spark.sql("set").collect() == settings
        # Spark's cleaner may drop what earlier tests cached at any time.
        assert cached_ids(spark) <= cached
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_playlists_in_a_spark_frame_need_a_position(spark, tmp_path):
    source = {"kind": "playlists", "columns": {"context": "id", "artist": "id"}}
    with pytest.raises(gatsy.InputError, match="has no row order: map `columns"):
        gatsy.build({"store": tmp_path, "sources": {"lists": source}}, {"lists": spark.range(3)})


def test_failures_are_exceptions_and_a_run_id_takes_new_frames(spark, tmp_path):
    data = {"plays": PLAYS, "artists": NAMES}
    for wrong, message in [
        ({"plays": PLAYS}, "artists: give a `path`, or a frame"),
        (data | {"playz": PLAYS}, 'Did you mean "plays"'),
        (data | {"plays": [1]}, "is a list"),
        (data | {"plays": PLAYS.drop(columns="time")}, "the frame for sources.plays has no such column"),
        (data | {"plays": PLAYS[:0]}, "is empty"),
        (data | {"plays": PLAYS.assign(time="soon")}, "row 7 of the frame: time has the form"),
    ]:
        with pytest.raises(gatsy.InputError, match=re.escape(message)):
            gatsy.build(config(tmp_path), wrong, "a")
    assert gatsy.build(config(tmp_path), data, "a").run_id == "a"
    with pytest.raises(gatsy.Refused, match="a is live"):
        gatsy.build(config(tmp_path), data | {"plays": PLAYS[:24]}, "a")
    assert gatsy.build(config(tmp_path), data, "a").run_id == "a.3"


CONNECT = """
import sys, gatsy, pandas as pd
from pyspark.sql import SparkSession
spark = SparkSession.builder.remote("local[2]").config("spark.connect.grpc.binding.address", "127.0.0.1").getOrCreate()
plays = pd.read_csv(sys.argv[1] + "/log.csv")
columns = {"context": "list", "artist": {"sql": "upper(artist)"}, "position": "at"}
source = {"kind": "playlists", "columns": columns, "measure": "count"}
for frame, path in ((spark.createDataFrame(plays), None), (plays, None), (None, sys.argv[1] + "/log.csv")):
    config = {"store": sys.argv[1] + "/store", "sources": {"log": source | {"path": path}}, "model": {"recipe": "none"}}
    print(gatsy.build(config, None if path else {"log": frame}).similar("A"))
"""


@pytest.mark.slow
def test_through_spark_connect(tmp_path):
    (tmp_path / "log.csv").write_text("list,artist,at\n1,a,1\n1,b,2\n2,a,1\n2,b,2\n")
    said = shell(sys.executable, "-c", CONNECT, tmp_path, cwd=tmp_path).out
    assert said.splitlines()[-3:] == ["[Neighbor(artist='B', name='B', score=2.0, support=2, confidence=None)]"] * 3
