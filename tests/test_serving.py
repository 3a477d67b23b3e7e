"""Support, confidence, filters and `run_id` in the reader, on runs that are written by hand."""

import copy
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from handmade import neighbor_table, point_at, write_run
from helpers import ROOT, gatsy, read_folder

from gatsy import InputError, Neighbor, Neighbors
from gatsy.explore.run_table import RunTable
from gatsy.store.tables import NEIGHBORS, NEIGHBORS_0_2

LISTS = {
    "a": [("b", 5, 40, 0.875), ("c", 4, 0, 0.25), ("d", 3, 7, None), ("e", 2, 3, 0.5), ("f", 1, 3, 0)],
    "b": [("a", 5, 40, 1), ("e", 1, 4, 0.125)],
}


@pytest.fixture
def store(tmp_path):
    write_run(tmp_path / "store", "r", LISTS)
    point_at(tmp_path / "store", "r")
    return tmp_path / "store"


def ids(neighbors):
    return "".join(each.artist for each in neighbors)


def test_a_neighbor_is_still_a_triple(store):
    neighbor = Neighbors.open(store).similar("a")[0]
    artist, name, score = neighbor
    assert (artist, name, score) == neighbor == Neighbor("b", "B", 5) == Neighbor._make(["b", "B", 5])
    assert (neighbor[-1], len(neighbor), hash(neighbor)) == (5, 3, hash(("b", "B", 5)))
    assert neighbor._asdict() == {"artist": "b", "name": "B", "score": 5}
    assert repr(neighbor) == "Neighbor(artist='b', name='B', score=5.0, support=40, confidence=0.875)"
    assert (Neighbor("b", "B", 5).support, Neighbor._make(neighbor).confidence) == (None, None)

    pickled = [pickle.loads(pickle.dumps(neighbor, protocol)) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)]
    for again in [*pickled, copy.deepcopy(neighbor), neighbor._replace(score=1)._replace(score=5)]:
        assert (type(again), again, again.support, again.confidence) == (Neighbor, neighbor, 40, 0.875)
    # As version 0.2.0 pickled it.
    assert pickle.loads(b"\x80\x02cgatsy.reader\nNeighbor\nX\x01\0\0\0bX\x01\0\0\0BK\x05\x87\x81.") == neighbor


def test_every_value_comes_back_exactly_whatever_its_width(tmp_path, monkeypatch):
    monkeypatch.setattr("gatsy.store.indexing.joined", lambda parts, rows: parts)
    lists = {"a": [("z", 1, 255, 0.5)]}
    wider = {"b": ("a", 1, 256, 0.1), "c": ("a", 1, 65_536, None), "d": ("z", 0.1, 2**31 - 1, 1e-9)}
    parts = {f"neighbors/z{artist}": neighbor_table({artist: [entry]}) for artist, entry in wider.items()}
    # These put z past the rows that 16 bits can number.
    artists = {artist: ("", 1) for artist in [*wider, *(f"m{number}" for number in range(65_536))]}
    write_run(tmp_path, "r", lists, artists, tables=parts)

    table = Neighbors.open(tmp_path, run_id="r")
    found = [(a, each.artist, each.score, each.support, each.confidence) for a in "abcd" for each in table.similar(a)]
    written = read_folder(tmp_path, "runs/r/neighbors").drop_columns("rank").to_pylist()
    assert found == [tuple(row.values()) for row in written]


@pytest.mark.parametrize(("confidence", "size"), [(None, 9), (0.25, 9), (0.3, 11)])
def test_the_index_takes_no_more_bytes_than_the_values_need(tmp_path, confidence, size):
    artists = {f"{number:03}": ("", 1) for number in range(101)}

    def index_bytes(run_id, length):
        write_run(tmp_path, run_id, {"000": [(each, 1, 9, confidence) for each in list(artists)[-length:]]}, artists)
        Neighbors.open(tmp_path, tmp_path / run_id, run_id)
        return next((tmp_path / run_id).rglob("*.index")).stat().st_size

    assert round((index_bytes("long", 100) - index_bytes("short", 20)) / 80) == size


@pytest.mark.parametrize(
    ("k", "filters", "expected"),
    [
        (2, {"allow": {"c", "e", "f"}}, "ce"),
        (2, {"allow": set()}, ""),
        (2, {"exclude": {"b", "d"}}, "ce"),
        (9, {"exclude": []}, "bcdef"),
        (3, {"min_confidence": 0.5}, "bde"),
        (9, {"min_confidence": 0}, "bcdef"),
        (9, {"min_confidence": 1}, "d"),
        (2, {"allow": {"b", "c", "e", "f"}, "exclude": {"b"}, "min_confidence": 0.1}, "ce"),
        (9, {"allow": {"c", "d", "e"}, "min_confidence": 0.25001}, "de"),
        (9, {"allow": {"b"}, "min_confidence": 0.9}, ""),
        (0, {}, ""),
    ],
)
def test_filters_apply_before_the_cut(store, k, filters, expected):
    table = Neighbors.open(store)
    assert ids(table.similar("a", k, **filters)) == expected
    assert ids(table.similar_many(["b", "a"], k, **filters)["a"]) == expected


@pytest.mark.parametrize("schema", [NEIGHBORS, NEIGHBORS_0_2], ids=["new", "0.2"])
def test_allow_finds_ids_of_any_form_anywhere_in_a_long_list(tmp_path, schema):
    others = [*map(str, range(300)), "é", "1\0", "\n1", "1" * 40]
    write_run(tmp_path, "r", {"a": [(each, 1, 0, None) for each in others]}, schema=schema)
    for kind in (Neighbors, RunTable):
        table = kind.open(tmp_path, run_id="r")
        for allowed in (others, others[-4:], ["1", "111"]):
            assert [each.artist for each in table.similar("a", 999, allow={*allowed, ""})] == allowed


class Vowels:
    def __contains__(self, artist):
        return artist in "aeiou"


@pytest.mark.parametrize("kind", [list, iter, dict.fromkeys, np.array, pd.Series, lambda _: Vowels()])
def test_ids_may_come_in_any_collection(store, kind):
    table = Neighbors.open(store)
    allowed = table.similar_many(["a", "b"], allow=kind(["e", "a"]))
    excluded = table.similar_many(["a", "b"], exclude=kind(["e", "a"]))
    assert [ids(each) for each in (*allowed.values(), *excluded.values())] == ["e", "ae", "bcdf", ""]


@pytest.mark.parametrize(
    ("filters", "error"),
    [
        ({"allow": "bc"}, "not one id"),
        ({"exclude": {7}}, r"str\(7\)"),
        ({"min_confidence": 50}, "between 0 and 1"),
        ({"min_confidence": float("nan")}, "between 0 and 1"),
    ],
)
def test_a_filter_that_could_match_nothing_by_mistake_is_an_error(store, filters, error):
    with pytest.raises((TypeError, ValueError), match=error):
        Neighbors.open(store).similar("a", **filters)


def test_similar_prints_support_and_confidence(store):
    assert gatsy("similar", store, "a", "-k", 2, "--min-confidence", 0.5, "--json").json() == [
        {"rank": 1, "artist": "b", "name": "B", "score": 5, "support": 40, "confidence": 0.875},
        {"rank": 2, "artist": "d", "name": "D", "score": 3, "support": 7, "confidence": None},
    ]
    assert [line.split() for line in gatsy("similar", store, "a", "-k", 1).out.splitlines()] == [
        ["rank", "name", "score", "support", "confidence", "id"],
        ["1", "B", "5.0000", "40", "0.8750", "b"],
    ]


def test_an_old_run_has_neither_and_passes_any_min_confidence():
    store = ROOT / "tests/stores/format-1"
    found = Neighbors.open(store).similar("0", 3, min_confidence=0.9)
    assert [(each.support, each.confidence) for each in found] == [(None, None)] * 3
    assert gatsy("similar", store, 0).out.split()[:4] == ["rank", "name", "score", "id"]


def test_looking_at_other_runs_leaves_the_live_one_alone(store, tmp_path):
    live = Neighbors.open(store, tmp_path / "cache")
    for score in (1, 2, 3):
        write_run(store, f"try{score}", {"a": [("z", score, 0, None)]})
        other = Neighbors.open(store, tmp_path / "cache", f"try{score}")
        assert (other.refresh(), other.run_id, other.similar("a")) == (False, f"try{score}", [("z", "Z", score)])

    shutil.rmtree(store / "runs")
    assert Neighbors.open(store, tmp_path / "cache").similar("a") == live.similar("a")
    with pytest.raises(InputError, match="has no run try1"):
        Neighbors.open(store, run_id="try1")


def test_a_command_checks_the_blocks_that_it_reads_and_no_others(store, tmp_path, monkeypatch):
    monkeypatch.setattr("gatsy.store.index_file._BLOCK", 32)
    monkeypatch.setenv("GATSY_CACHE", str(tmp_path / "cache"))
    expected = Neighbors.open(store).similar("b")
    (path,) = (tmp_path / "cache").rglob("*.index")
    whole = path.read_bytes()

    repaired = set()
    for start in range(0, len(whole), 32):
        path.write_bytes(whole[:start] + bytes([whole[start] ^ 1]) + whole[start + 1 :])
        table = RunTable.open(store)
        assert table.similar(*table.search("B")) == expected
        repaired.add(path.read_bytes() == whole)
    assert repaired == {True, False}


def test_mix_refuses_a_negative_k(store):
    with pytest.raises(ValueError, match="negative"):
        Neighbors.open(store).mix(["a", "b"], -1)
