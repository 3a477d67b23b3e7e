import json
import random
import time
from collections import Counter, defaultdict
from datetime import UTC, date, datetime
from itertools import permutations

import brute
import pyarrow as pa
import pytest
from helpers import ROOT, csv_text, gatsy

from gatsy.config import load_config
from gatsy.config.fields import instant
from gatsy.config.sources import Listens
from gatsy.errors import InputError
from gatsy.ingest.columns import Request
from gatsy.ingest.files import File
from gatsy.ingest.partitions import prune
from gatsy.ingest.reading import _within_partitions
from gatsy.release.retries import start_run

NOON = int(datetime(2026, 3, 10, 12, tzinfo=UTC).timestamp())
DAY = 86400
LISTENS = {
    "kind": "listens",
    "path": "log.csv",
    "measure": "count",
    "columns": {"user": "user", "artist": "artist", "time": "time"},
}
AS_OF = ("--as-of", "2026-03-10")


def pair_at(user, moment, a="a", b="b"):
    return [(user, a, moment), (user, b, moment + 60)]


@pytest.mark.parametrize("cap", [1, 3])
def test_sessions_and_the_cap_equal_brute_force(project, cap):
    rng, rows, sessions = random.Random(cap), [], defaultdict(list)
    for user in range(12):
        moment = NOON - 30 * DAY
        for at in range(60):
            wait = rng.choice([100, 100, 100, 1800, 1801, 9000])
            if wait > 1800 or not at:
                sessions[user].append(set())
            moment += wait
            sessions[user][-1].add(artist := f"a{rng.randrange(12)}")
            rows.append((f"listener{user}", artist, moment))
    rng.shuffle(rows)
    project.write("log.csv", csv_text("user,artist,time", rows + rows[:9]))
    expected = Counter()
    for own in sessions.values():
        together = Counter(pair for session in own for pair in permutations(session, 2))
        expected.update({pair: min(cap, count) for pair, count in together.items()})
    project.configure(LISTENS | {"listener_cap": cap}, graph={"column_blocks": 2})
    brute.assert_top_k(project.lists(*AS_OF), expected, 100, exact_ties=True)
    assert project.account() == {"used": 720, "duplicate": 9}
    assert project.manifest["sources"]["log"]["contexts"] == sum(map(len, sessions.values()))


def test_one_account_looping_cannot_make_neighbors_and_no_listener_is_stored(project):
    rng, rows = random.Random(0), []
    for user in range(120):
        for day in range(4):
            picks = rng.sample(range(12), 5)
            rows += [(f"listener{user}", f"{'xy'[user % 2]}{a}", NOON - day * DAY + at) for at, a in enumerate(picks)]
    rows += [row for turn in range(2000) for row in pair_at("listener-bot", NOON - turn * 4000, "x0", "y0")]
    project.write("log.csv", csv_text("user,artist,time", rows))
    project.configure(LISTENS | {"measure": "default"}, model={"steps": 8})
    project.stage("build-graph", "r1", *AS_OF)
    stored = [path.read_bytes() for path in (project.folder / "store").rglob("*") if path.is_file()]
    assert not any(b"listener1" in data or b"listener-bot" in data for data in stored)
    assert {neighbor[0] for neighbor, _ in project.lists(*AS_OF)["x0"][:10]} == {"x"}


@pytest.mark.parametrize(("user", "folder"), [("_folder", "{}"), ("who", "who={}")])
def test_a_listener_in_a_path_is_not_stored_and_the_files_stay_frozen(project, user, folder):
    def export(name):
        return project.write(f"in/{folder.format(name)}/log.csv", f"artist,time\na,{NOON}\nb,{NOON + 60}\n")

    paths = [export(name).parent for name in ("alice", "bob")]
    project.configure(LISTENS | {"path": paths, "columns": LISTENS["columns"] | {"user": user}})
    start_run(load_config(str(project.config)), "r1")
    (paths[0] / "late.csv").write_text(f"artist,time\na,{NOON}\nc,{NOON + 60}\n")
    assert project.scores() == {("a", "b"): 2, ("b", "a"): 2}
    assert not any(b"alice" in path.read_bytes() for path in (project.folder / "store").rglob("*") if path.is_file())
    start_run(load_config(str(project.config)), "r2")
    (paths[0] / "late.csv").unlink()
    assert "1 of its input files have changed or gone" in project.run().err


def test_without_a_user_each_session_is_a_listener(project):
    project.write(
        "log.csv", csv_text("user,artist,time", [row for day in range(3) for row in pair_at("", NOON - day * DAY)])
    )
    source = LISTENS | {"columns": {"artist": "artist", "time": "time"}}
    assert project.configure(source, graph={"min_contexts": 3}).scores(*AS_OF)["a", "b"] == 3


def test_every_reason_to_drop_a_listen_is_counted_in_any_time_zone(project, monkeypatch):
    times = [
        "2026-03-09 00:30",
        "2026-03-09T03:31:00+03:00",
        "1970-01-01",
        "2026-03-11T00:00:00Z",
        "2026-03-04",
        "2026-03-10",
        "soon",
    ]
    rows = [("u", artist, moment, 99_000) for artist, moment in zip("abcdefg", times, strict=True)]
    project.write(
        "log.csv", csv_text("user,artist,time,ms", [*rows, ("u", "h", times[0], 2000), ("", "i", times[0], "")])
    )
    columns = LISTENS["columns"] | {"played_ms": "ms"}
    project.configure(LISTENS | {"columns": columns, "since": "5d", "until": "2026-03-09", "max_malformed": 0.2})
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    time.tzset()
    try:
        assert project.scores(*AS_OF) == {("a", "b"): 1, ("b", "a"): 1}
    finally:
        monkeypatch.undo()
        time.tzset()
    reasons = ["implausible time", "after as-of", "before since", "after until", "malformed", "short play", "no user"]
    assert project.account() == {"used": 2} | dict.fromkeys(reasons, 1)
    assert project.manifest["sources"]["log"]["newest"] == "2026-03-09T00:31:00Z"


def test_dates_settle_their_own_order_or_ask(project):
    rows = [("u", "a", "03/04/2026 23:50"), ("u", "b", "03/05/2026 00:10")]
    project.write("log.csv", csv_text("user,artist,time", rows))
    assert "sources.log.time_format" in project.configure(LISTENS).error(*AS_OF)
    project.write("log.csv", csv_text("user,artist,time", [*rows, ("u", "c", "02/28/2026 10:00")]))
    assert project.scores(*AS_OF) == {("a", "b"): 1, ("b", "a"): 1}


def test_decay_halves_a_session_each_half_life(project):
    end = NOON + DAY // 2
    project.write("log.csv", csv_text("user,artist,time", pair_at("u", end - 10 * DAY) + pair_at("v", end - 20 * DAY)))
    assert project.configure(LISTENS | {"half_life": "10d"}).scores(*AS_OF)["a", "b"] == pytest.approx(0.75)


def test_partitions_out_of_range_are_not_opened(project):
    stamps = pa.array([NOON * 10**9 + 1, (NOON + 60) * 10**9], pa.timestamp("ns"))
    project.write("log/dt=2026-03-10/part-0.parquet", pa.table({"user": [1, 1], "artist": ["a", "b"], "time": stamps}))
    project.write("log/dt=2025-01-01/part-0.parquet", b"corrupt")
    project.configure(LISTENS | {"path": "log", "since": "30d", "partition": "dt", "where": "dt > '2026'"})
    assert project.scores(*AS_OF)["a", "b"] == 1
    assert project.manifest["sources"]["log"]["files_out_of_range"] == 1
    assert "corrupt" in project.error(*AS_OF, "sources.log.since=2020-01-01")


def test_files_and_tables_keep_every_partition_that_overlaps_the_window(spark):
    source = Listens(**LISTENS, partition="dt", since="2026-03-05", until="9999-12-31")
    as_of = date(2026, 4, 10)
    wanted = ["2026", "2026-03", "202604", "2026-03-04", "20260411", "2026-03-05-23"]
    values = [*wanted, "2025", "2026-02", "2026-03-03", "2026-04-12"]
    assert instant(source.until, as_of, end=True) == 253402300800

    def pruned(values):
        files = [File(f"/dt={value}/a.csv", 1) for value in values]
        return [file.partitions["dt"] for file in prune("log", source, files, as_of)]

    assert pruned(values) == wanted
    with pytest.raises(InputError, match="no folder named like"):
        pruned([*values, "2026-3-5"])

    frame = spark.sql(f"select * from values {str([*values, '2026-3-5'])[1:-1]}, null as plays(dt)")
    kept = _within_partitions(frame, Request("log", source), as_of)
    assert [row.dt for row in kept.collect()] == [*wanted, "2026-3-5", None]


def mpd(pid=0, lacking=()):
    tracks = [{"pos": at, "artist_name": name, "artist_uri": f"spotify:artist:{name}"} for at, name in enumerate("AB")]
    tracks = [{key: value for key, value in track.items() if key not in lacking} for track in tracks]
    return json.dumps({"info": {}, "playlists": [{"pid": pid, "tracks": tracks}]}, indent=4)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


PLAYS = [(user, name, NOON + at) for user in (1, 2) for at, name in enumerate("AB")]
ISO = [
    (user, name, f"{datetime.fromtimestamp(moment - user * DAY, UTC):%Y-%m-%dT%H:%M:%SZ}")
    for user, name, moment in PLAYS
]
PRESETS = [
    ("spotify-mpd", {"mpd.slice.0.json": mpd(), "mpd.slice.1.json": mpd()}, {}),
    ("spotify-mpd", {"mpd.slice.0.json": mpd(), "mpd.slice.1.json": mpd(lacking=("pos", "artist_uri"))}, {}),
    (
        "spotify-history",
        {
            "Streaming_History_Audio_0.json": json.dumps(
                [
                    {"ts": ts, "ms_played": 99_000, "master_metadata_album_artist_name": name}
                    for _, name, ts in [*ISO, (1, None, ISO[0][2])]
                ]
            )
        },
        {"no artist": 1},
    ),
    (
        "listenbrainz",
        {"1.listens": lines({"user_id": u, "timestamp": t, "track_metadata": {"artist_name": a}} for u, a, t in PLAYS)},
        {},
    ),
    (
        "listenbrainz",
        {
            "0.parquet": pa.table(
                {
                    "listened_at": pa.array([NOON * 10**9] * 4, pa.timestamp("ns")),
                    "user_id": [1, 1, 2, 2],
                    "artist_name": ["A", "B", "A feat. B", "C"],
                    "artist_credit_mbids": [["a"], ["b"], ["a", "b"], None],
                }
            )
        },
        {"used": 3, "no artist": 1},
    ),
    (
        "lastfm-1k",
        {
            "userid-timestamp-artid-artname-traid-traname.tsv": "".join(
                f'{u}\t{t}\tid{a}\t{a}\t\t"12\n' for u, a, t in ISO
            )
        },
        {},
    ),
    (
        "lastfm-360k",
        {"usersha1-artmbid-artname-plays.tsv": "".join(f"{u}\tid{a}\t{a}\r\t7\n" for u, a, _ in PLAYS) + "3\t\tC\t1\n"},
        {"no artist": 1},
    ),
]


@pytest.mark.parametrize(("preset", "files", "dropped"), PRESETS, ids=[each[0] for each in PRESETS])
def test_each_preset_with_its_example_config(project, preset, files, dropped):
    for name, content in files.items():
        project.write(f"data/{name}", content)
    overrides = [f"store={project.store}", f"sources.log.path={project.folder / 'data'}", "sources.log.measure=count"]
    overrides.append("graph.min_listeners=1")
    gatsy("run", ROOT / "conf" / f"{preset}.yaml", *overrides, "model.recipe=none", *AS_OF)
    names = project.names()
    assert [(names[row["artist"]], names[row["neighbor"]], row["score"]) for row in project.table().to_pylist()] == [
        ("A", "B", 2),
        ("B", "A", 2),
    ]
    assert project.account() == {"used": 4} | dropped
