"""deploy/postgres/load.py and the queries of docs/serving.md, against a real server with pgvector."""

import os
import re
import shutil
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from handmade import point_at, write_run
from helpers import ROOT, read_folder, shell

pytestmark = pytest.mark.slow

BIN = ROOT / ".tools/postgres/bin"
AWKWARD = 'Two\n\\.\n"lines", é'
LIST_QUERY, VECTOR_QUERY = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)


@pytest.fixture(scope="module")
def server():
    """The folder of its socket. It listens on no port."""
    if not (BIN / "postgres").exists():
        assert not os.environ.get("CI"), "CI must run the PostgreSQL tests"
        pytest.skip("needs PostgreSQL and pgvector: run `make .tools/postgres`")
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        options = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        if options["user"]:
            shutil.chown(folder, options["user"])
        data = Path(folder, "data")
        shell(BIN / "initdb", "-D", data, "-U", "test", "-E", "utf8", "--no-locale", "--no-sync", **options)
        settings = f"-c listen_addresses= -c port=5432 -c fsync=off -k {folder}"
        shell(BIN / "pg_ctl", "-D", data, "-l", data / "log", "-o", settings, "start", **options)
        try:
            yield folder
        finally:
            shell(BIN / "pg_ctl", "-D", data, "-m", "immediate", "stop", **options)


def connect(address, **options):
    import psycopg

    return psycopg.connect(address, **{"autocommit": True} | options)


@pytest.fixture
def address(server):
    name = f"d{uuid.uuid4().hex}"
    with connect(f"host={server} port=5432 user=test dbname=postgres") as database:
        database.execute(f"create database {name}")
    return f"host={server} port=5432 user=test dbname={name}"


@pytest.fixture
def ask(address):
    with connect(address) as database:
        yield lambda query: (cursor := database.execute(query, binary=True)).description and cursor.fetchall()


def command(store, address, *options):
    return [sys.executable, ROOT / "deploy/postgres/load.py", store, address, *options]


def publish(store, run_id, score=1.0, width=4, artists=3):
    """The name of artist 7 is the run's id."""
    random = np.random.default_rng(0)
    lists = {"289": [("7", score, 70_000, 0.1), (AWKWARD, 0.5, 0, None)], "7": [("289", 1e-30, 3, 1)]}
    ids = ["289", *map(str, range(1000, 999 + artists))]
    embeddings = {artist: (random.normal(size=width) / width**0.25, random.normal()) for artist in ids if width}
    names = dict.fromkeys(ids, ("", 1)) | {"7": (run_id, 1), AWKWARD: ("N\0", 1)}
    write_run(store, run_id, lists, names, embeddings)
    point_at(store, run_id)


def assert_same_neighbors(ask, store, run_id):
    expected = read_folder(store, f"runs/{run_id}/neighbors").to_pylist()
    rows = [(*row.values(), None, None)[:6] for row in expected]
    assert ask("select * from gatsy.neighbors order by artist, rank") == rows
    assert ask("select run_id from gatsy.live_run") == [(run_id,)]


def test_the_database_has_the_files_values(tmp_path, address, ask):
    publish(tmp_path, "one")
    assert shell(*command(tmp_path, address)).out == "Loaded run one.\n"
    assert_same_neighbors(ask, tmp_path, "one")
    assert ask(LIST_QUERY) == [("one", 1, 70_000, np.float32(0.1)), ("N\ufffd", 0.5, 0, None)]
    assert ask("select name from gatsy.artists where id = '289'") == [("",)]
    assert shell(*command(tmp_path, address)).out == "Run one is loaded already.\n"


def test_a_vector_search_ranks_by_product_plus_bias_at_any_width(tmp_path, address, ask):
    for width in (400, 1500, 2100):
        publish(tmp_path, f"w{width}", width=width, artists=300)
        shell(*command(tmp_path, address))

        table = read_folder(tmp_path, f"runs/w{width}/embeddings")
        ids, vectors = table["artist"].to_pylist(), np.array(table["embedding"].to_pylist())
        scores = vectors @ vectors[ids.index("289")] + table["bias"].to_numpy()
        best = [(ids[at],) for at in np.argsort(-scores) if ids[at] != "289"][:10]
        ask("set enable_seqscan = off")
        ask("set hnsw.ef_search = 300")
        assert ask(VECTOR_QUERY) == best
        assert ("Order By:" in str(ask(f"explain {VECTOR_QUERY}"))) == (width < 2000)


def test_old_runs_and_runs_without_embeddings_load_and_grants_and_views_stay(tmp_path, address, ask):
    old = ROOT / "tests/stores/format-1"
    shell(*command(old, address))
    assert_same_neighbors(ask, old, "second.rules-e957b3d39f3c")
    assert ask("select count(*), max((vector::real[])[529]) from gatsy.embeddings") == [(15, 0)]
    ask("create view mine as select neighbor from gatsy.neighbors where artist = '7'")
    ask("grant select on gatsy.neighbors to pg_monitor")

    publish(tmp_path, "none", width=0)
    shell(*command(tmp_path, address))
    assert ask("select count(*) from gatsy.embeddings") == [(0,)]
    assert ask("select *, has_table_privilege('pg_monitor', 'gatsy.neighbors', 'select') from mine") == [("289", True)]

    shell(*command(tmp_path, address, "--no-embeddings"))
    shell(*command(tmp_path, address, "--no-embeddings", "--schema", "My music"))
    counts = "select table_schema, count(*) from information_schema.tables where table_schema in ('gatsy', 'My music')"
    assert dict(ask(f"{counts} group by 1")) == {"gatsy": 6, "My music": 6}


def test_a_failed_load_changes_nothing(tmp_path, address, ask):
    publish(tmp_path, "one")
    shell(*command(tmp_path, address))
    tables = ask(listing := "select tablename from pg_tables where schemaname = 'gatsy' order by 1")

    publish(tmp_path, "two", 2)
    next((tmp_path / "runs/two/embeddings").iterdir()).write_bytes(b"")
    assert "fails its checksum" in shell(*command(tmp_path, address), status=1).err
    assert_same_neighbors(ask, tmp_path, "one")
    assert ask(listing) == tables


def test_readers_see_one_whole_run_while_loaders_race_and_wait(tmp_path, address, ask):
    publish(tmp_path, "one")
    shell(*command(tmp_path, address))
    publish(tmp_path, "two", 2)

    with connect(address, autocommit=False) as slow, connect(address) as early, ThreadPoolExecutor() as pool:
        slow.execute("select from gatsy.artists")
        early.execute("begin isolation level repeatable read; select 1")
        loads = [pool.submit(shell, *command(tmp_path, address)) for _ in range(2)]

        # The slow reader holds the swap up, but the swap must not hold up the others.
        ask("set statement_timeout = '5s'")
        while not ask("select 1 from pg_locks where locktype = 'relation' and not granted"):
            assert not any(load.done() for load in loads)
            time.sleep(0.01)
        assert ask(LIST_QUERY)[0][:2] == ("one", 1)

        slow.rollback()
        while not all(load.done() for load in loads):
            assert ask(LIST_QUERY)[0][:2] in [("one", 1), ("two", 2)]
        assert sorted(load.result().out for load in loads) == ["Loaded run two.\n", "Run two is loaded already.\n"]
        assert early.execute(LIST_QUERY).fetchall()[0][:2] == ("two", 2)
