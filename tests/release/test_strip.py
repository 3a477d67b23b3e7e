"""`gatsy strip`, on a store that version 0.2.0 wrote from the synthetic plays.csv that lies in it.

Its published runs are `counts` (that measure alone), `fused` (untrained, with features and `neighbors.only`) and
`trained` (with tags, live under editors' rules). The run `refused` has kept its scratch.
"""

import io
import itertools
from collections import Counter, defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, Project, as_lists, gatsy, read_folder
from nights import states
from test_stalls import ANY, live_files, stalled_before

from gatsy import Neighbors
from gatsy.store import open_store

ORIGINAL = open_store(str(ROOT / "tests/stores/listeners-0.2.0"))
PLAYS = [line.split(",") for line in ORIGINAL.read("plays.csv").decode().splitlines()[1:]]
LISTENERS = {artist: {user for user, played in PLAYS if played == artist} for _, artist in PLAYS}
RARE = {artist for artist, users in LISTENERS.items() if len(users) < 5}
RUNS = ("counts", "fused", "trained")
STRIPPED = {"counts.stripped": "superseded", "fused.stripped": "superseded", "trained.stripped": "live"}


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr("gatsy.release.strip._GRACE_SECONDS", 0)


def copied(folder, location=None):
    project = Project(folder, location)
    for key in ["current.json", "rules.yaml", *ORIGINAL.keys("runs")]:
        open_store(project.store).write(key, ORIGINAL.read(key))
    return project


@pytest.fixture
def old(tmp_path):
    return copied(tmp_path)


def contents(project):
    store = open_store(project.store)
    return {key: store.read(key) for key in store.keys("")}


def shared(a, b):
    return len(LISTENERS[a] & LISTENERS[b])


def rebuilt_libraries(project):
    """The attack: artists that are joined by edges of one listener are that listener's. It reads every file it can."""
    libraries = defaultdict(set)
    for key, data in contents(project).items():
        if key.endswith(".parquet") and "source=plays" in key:
            table = pq.read_table(io.BytesIO(data))
            ids = project.table("graph/artists", key.split("/")[1])["id"].to_pylist()
            for edge in table.to_pylist() if "shared" in table.column_names else ():
                if edge["shared"] < 3:
                    libraries[key, ids[edge["artist"]]].add(ids[edge["neighbor"]])
    return libraries


@pytest.mark.parametrize("location", ["folder", pytest.param("s3", marks=pytest.mark.slow)], indirect=True)
def test_nothing_is_left_of_rare_artists_and_pairs(tmp_path, location):
    old = copied(tmp_path, location)
    before = contents(old)
    assert len(rebuilt_libraries(old)) > 100
    said = gatsy("strip", old.store, "--dry-run").out
    assert "Would replace trained with trained.stripped" in said
    assert "Would delete, with no copy: refused" in said
    assert contents(old) == before

    gatsy("strip", old.store)
    after = contents(old)
    assert states(old) == STRIPPED
    assert not rebuilt_libraries(old)
    assert not [key for key in after if key.startswith("runs/") and (".stripped" not in key or "scratch" in key)]
    # Only the tags and the features know the other rare artists. A rule names 29.
    for key, data in after.items():
        text = str(pq.read_table(io.BytesIO(data)).to_pylist()) if key.endswith(".parquet") else str(data)
        assert "Artist 31" not in text, key
    assert "too few listeners" in gatsy("similar", old.store, "artist 31", status=2).err

    assert "No run reveals listeners" in gatsy("strip", old.store).out
    assert contents(old) == after


def test_an_untrained_list_holds_exactly_the_pairs_of_enough_listeners(old):
    gatsy("strip", old.store)
    common = sorted(LISTENERS.keys() - RARE)
    ranked = {a: sorted((-shared(a, b), b) for b in common if b != a and shared(a, b) >= 3)[:8] for a in common}
    expected = {a: [(b, -count) for count, b in entries] for a, entries in ranked.items() if entries}
    assert as_lists(old.table(run_id="counts.stripped")) == expected

    pairs = {frozenset((a, b)) for a in common for b in common if a != b and shared(a, b) >= 3}
    degree = Counter(artist for pair in pairs for artist in pair)
    artists = old.table("graph/artists", "counts.stripped").to_pylist()
    assert [(each["id"], each["degree"]) for each in artists] == [(a, degree[a]) for a in common]
    assert old.read("runs/counts.stripped/manifest.json")["statistics"]["edges"] == len(pairs)


@pytest.mark.parametrize("run", ["fused", "trained"])
def test_lists_are_the_best_by_what_explain_adds_up(old, run):
    def explained(a, b, run_id):
        return gatsy("explain", old.store, a, b, "--run-id", run_id, "--json").json()

    a = "Artist 08"
    others = [b for b in LISTENERS if b != a and (run, b) != ("fused", "Artist 00")]
    before = {b: explained(a, b, run)["terms"] for b in others if b not in RARE}
    gatsy("strip", old.store)
    lists = as_lists(old.table(run_id=f"{run}.stripped"))
    after = {b: explained(a, b, run) for b in others if b in lists}

    best = sorted(after, key=lambda b: (-after[b]["score"], b))[:8]
    assert lists[a] == [(b, pytest.approx(after[b]["score"], abs=1e-5)) for b in best]
    assert any(terms["direct.plays"] and shared(a, b) < 3 for b, terms in before.items())
    for b in before.keys() & after.keys():
        kept = before[b] | {"direct.plays": before[b]["direct.plays"] * (shared(a, b) >= 3)}
        assert after[b]["terms"] == pytest.approx(kept)


def test_a_rare_artist_that_has_tags_keeps_only_those(old):
    gatsy("strip", old.store)
    terms = gatsy("explain", old.store, "Artist 00", "Artist 30", "--json").json()["terms"]
    assert {name for name, value in terms.items() if value} == {"low-rank.tags", "direct.tags"}
    artists = {each["id"]: each for each in old.table("graph/artists", "trained.stripped").to_pylist()}
    assert (artists["Artist 30"]["contexts.plays"], artists["Artist 30"]["popularity"]) == (0, 0)
    assert artists["Artist 00"]["popularity"] == len(LISTENERS["Artist 00"])
    assert np.array_equal([each["index"] for each in artists.values()], np.arange(len(artists)))


def test_services_rules_holds_and_rollback_go_on(old):
    table = Neighbors.open(old.store)
    gatsy("hold", old.store, "--reason", "an audit")
    gatsy("strip", old.store)
    assert table.refresh()
    assert table.run_id.startswith("trained.stripped.rules-")
    assert "Artist 03" not in table
    assert table.similar("Artist 01")[0].artist == "Artist 39"
    assert old.read("current.json")["hold"] == "an audit"
    assert gatsy("path", old.store, "Artist 00", "Artist 09", "--json").json()["chain"]

    gatsy("rollback", old.store, "--to", "counts")
    assert old.live.startswith("counts.stripped.rules-")
    assert not rebuilt_libraries(old)


def test_a_run_that_cannot_be_copied_is_deleted_unless_it_is_live(old):
    before = contents(old)
    open_store(old.store).delete("runs/trained/model/prior")
    assert "the live run trained cannot be stripped" in gatsy("strip", old.store, status=2).err
    assert contents(old).keys() < before.keys()
    assert states(old).keys() == {*RUNS, "refused"}

    copied(old.folder)
    said = gatsy("strip", old.configure(graph={"min_listeners": 50}).config)
    assert "none of its lists has enough listeners" in said.err
    assert states(old) == {"fused.stripped": "superseded", "trained.stripped": "live"}
    assert old.read("current.json")["history"] == ["fused.stripped"]


def test_playlists_are_public_and_stay_as_they_are():
    assert "No run reveals listeners" in gatsy("strip", ROOT / "tests/stores/format-1", "--dry-run").out


class Killed(BaseException):
    pass


def die():
    raise Killed


@pytest.mark.parametrize("stride", [131, pytest.param(11, marks=pytest.mark.slow)])
@pytest.mark.parametrize("meanwhile", ["a kill", "another strip", "prune"])
def test_it_may_stall_or_die_at_any_store_call(tmp_path, meanwhile, stride):
    for number in itertools.count(20, stride):
        old = copied(tmp_path / str(number))
        others = {
            "a kill": die,
            "another strip": lambda old=old: gatsy("strip", old.store),
            "prune": lambda old=old: gatsy("prune", old.store, "--abandoned", "0s"),
        }
        try:
            with stalled_before(number, others[meanwhile]) as stalls:
                result = gatsy("strip", old.store, status=ANY)
                assert result.status == 0, (number, result.err)
        except Killed:
            live_files(open_store(old.store))
            gatsy("strip", old.store)
        if not stalls:
            assert number > 200
            return

        live_files(open_store(old.store))
        assert states(old) == STRIPPED, number
        assert all(".stripped" in key for key in open_store(old.store).keys("runs")), number


def test_the_next_night_is_told_to_strip_and_hands_on_no_rare_name(old, spark):
    old.write(
        "plays.csv", "user,artist\n" + "".join(f"{user},{artist}\n" for user, artist in PLAYS if artist not in RARE)
    )
    source = {"kind": "collections", "path": "plays.csv", "columns": {"context": "user", "name": "artist"}}
    assert "`gatsy strip` replaces it" in old.configure(source, graph={"min_listeners": 5}).run().err
    assert set(read_folder(old.store, "runs/r1/graph/name-ids")["id"].to_pylist()) == LISTENERS.keys() - RARE
    gatsy("strip", old.store)
    assert states(old) == dict.fromkeys(STRIPPED, "superseded") | {"r1": "live"}
