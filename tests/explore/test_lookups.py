"""`explain` and `mix`, on a run that is written by hand."""

import pytest
from handmade import point_at, write_run
from helpers import gatsy

from gatsy.explore.mixing import Mixer
from gatsy.store import open_store
from gatsy.store.base import to_json

EMBEDDINGS = {"a": ([3, 0, 1], 0), "b": ([0, 3, 2], 0), "c": ([1, 1, 0], 0.5), "d": ([0, 0, 1], -0.5)}


@pytest.fixture
def store(tmp_path):
    lists = {artist: [("c" if artist == "a" else "a", 1, 0, None)] for artist in "abcdz"}
    manifest = write_run(tmp_path, "r", lists, embeddings=EMBEDDINGS)
    manifest |= {"sources": {}, "score": {"vectors": {"one": 2, "two": 1}, "direct": {}, "corrected": False}}
    open_store(str(tmp_path)).write("runs/r/manifest.json", to_json(manifest))
    point_at(tmp_path, "r")
    return tmp_path


def test_a_mix_is_as_long_as_its_longest_artist_in_each_term(store):
    found = Mixer(store).mix(["a", "b", "a"])
    assert [(each.artist, each.score) for each in found] == [("c", pytest.approx(3 * 2**0.5 + 0.5)), ("d", 1.5)]


def test_an_artist_with_a_list_but_no_embedding_takes_no_other_artists(store):
    """A pin gives such an artist a list."""
    assert gatsy("explain", store, "a", "d", "--json").json()["terms"] == {"one": 0, "two": 1}
    assert gatsy("explain", store, "a", "z", "--json").json()["terms"] == {"one": 0, "two": 0}
    assert "no embedding to mix" in gatsy("mix", store, "a", "z", status=2).err
