"""No listener can be read from a store, and no handful of them can steer it."""

import random
from collections import Counter
from itertools import combinations

import pyarrow.parquet as pq
import pytest
from helpers import ROOT, Project, as_lists, csv_text, gatsy, shell

COLLECTIONS = {"kind": "collections", "path": "log.csv", "columns": {"context": "user", "artist": "artist"}}
LISTENS = {"kind": "listens", "path": "log.csv", "columns": {"user": "user", "artist": "artist", "time": "time"}}
DEFAULTS = {"min_contexts": 2, "min_listeners": 5}


def libraries(users=300, size=12):
    """Artist a is of the genre a % 4, and the low numbers are popular."""
    rng, chances = random.Random(0), [1 / (at + 2) for at in range(80)]
    return [{4 * each + user % 4 for each in rng.choices(range(80), chances, k=size)} for user in range(users)]


def write_log(project, held):
    rows = [
        (user, artist, 1_767_225_600 + 200 * at) for user, each in enumerate(held) for at, artist in enumerate(each)
    ]
    project.write("log.csv", csv_text("user,artist,time", rows))


def shared_listeners(held):
    pairs = Counter(pair for each in held for pair in combinations(map(str, each), 2))
    return pairs + Counter({(b, a): count for (a, b), count in pairs.items()})


def stored_pairs(project, run_id=None):
    """From every file of the store that links artists by their index."""
    ids = project.table("graph/artists", run_id)["id"].to_pylist()
    tables = [pq.ParquetFile(path).read() for path in (project.folder / "store").rglob("*.parquet")]
    rows = [row for table in tables if "shared" in table.column_names for row in table.to_pylist()]
    return {(ids[row["artist"]], ids[row["neighbor"]]): row["shared"] for row in rows}


@pytest.fixture(scope="module")
def published(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("private"))
    write_log(project, libraries())
    project.write("only.csv", csv_text("artist", [(each,) for each in range(300)]))
    project.configure(COLLECTIONS, graph=DEFAULTS, model={}, neighbors={"only": "only.csv"}).run()
    return project


def test_no_library_can_be_rebuilt_from_a_published_store(published):
    shared, listeners = shared_listeners(libraries()), Counter(str(a) for each in libraries() for a in each)
    assert set(published.names()) == {artist for artist, count in listeners.items() if count >= 5}
    visible = {pair: n for pair, n in shared.items() if n >= 3 and min(map(listeners.get, pair)) >= 5}
    assert stored_pairs(published) == visible
    assert len(visible) < len(shared) / 3
    assert not [path for path in (published.folder / "store").rglob("*") if "scratch" in path.parts]


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("source", [COLLECTIONS, LISTENS], ids=["collections", "listens"])
def test_a_pair_of_one_listener_never_leaves_spark(project, source, recipe):
    write_log(project, libraries())
    project.configure(source, graph=DEFAULTS, model={"recipe": recipe}).stage("build-graph", "a")
    shared = shared_listeners(libraries())
    assert min(shared[pair] for pair in stored_pairs(project, "a")) == 2
    # Scratch holds lists of artists and sums by artist, and no table of contexts.
    schemas = {
        tuple(pq.read_schema(path).names) for path in (project.folder / "store/runs/a/scratch").rglob("*.parquet")
    }
    totals = tuple(f"{name}.{fold}" for name in ("total", "count", "effective_count") for fold in (0, 1))
    assert schemas == {("artist", "neighbor", "score", "shared"), totals}


def test_support_and_explain_say_nothing_of_a_pair_under_the_floor(published):
    shared, rows = shared_listeners(libraries()), published.table().to_pylist()
    counts = [shared[row["artist"], row["neighbor"]] for row in rows]
    assert [row["support"] for row in rows] == [count if count >= 3 else 0 for count in counts]

    for count in (1, 2):
        row = rows[counts.index(count)]
        found = gatsy("explain", published.store, row["artist"], row["neighbor"], "--json").json()
        assert found["sources"]["log"] == {"measure": None, "shared_contexts": None}
        assert found["terms"]["direct.log"] == 0
        assert found["score"] == pytest.approx(row["score"], abs=1e-5)


@pytest.mark.parametrize(
    ("source", "measure", "min_listeners"),
    [(LISTENS, "proximity", 5), (COLLECTIONS, "correlation", 5), (LISTENS, "default", 2)],
)
def test_untrained_lists_hold_only_pairs_of_enough_listeners(project, source, measure, min_listeners):
    write_log(project, libraries())
    lists = project.configure(source | {"measure": measure}, graph={"min_listeners": min_listeners}).lists()
    shared = shared_listeners(libraries())
    assert min(shared[a, b] for a, entries in lists.items() for b, _ in entries) == min(3, min_listeners)


def test_playlists_are_public_and_too_few_listeners_name_the_setting(project):
    write_log(project, [{1, 2, 3}, {1, 2, 4}])
    assert "graph.min_listeners" in project.configure(COLLECTIONS, graph=DEFAULTS).error()
    assert project.configure(COLLECTIONS | {"kind": "playlists"}, graph=DEFAULTS).lists().keys() == {"1", "2"}


@pytest.mark.parametrize("source", [COLLECTIONS, LISTENS], ids=["collections", "listens"])
def test_bare_accounts_make_no_neighbor(project, source):
    held = libraries()
    listeners = Counter(artist for each in held for artist in each)
    obscure = min(artist for artist, count in listeners.items() if count == 5 and artist % 4 == 2)
    write_log(project, held + [{0, 9999}] * (listeners[0] // 2) + [{1, obscure}] * (listeners[1] // 2))

    lists = project.configure(source, graph=DEFAULTS, model={}).lists()
    assert "9999" not in lists
    assert {int(neighbor) % 4 for neighbor, _ in lists["1"][:10]} == {1}


def test_one_heavy_listener_does_not_decide_a_list(project):
    shell("python", ROOT / "tests/cases/one-heavy-listener/gen.py", cwd=project.folder)
    project.configure(LISTENS, graph=DEFAULTS, model={}).run("--as-of", "2026-03-31")
    lists = as_lists(project.table())
    for favorite in ("g00-50", "g02-50", "g04-50", "g06-50", "g08-10"):
        assert {neighbor[:3] for neighbor, _ in lists[favorite][:10]} == {favorite[:3]}
