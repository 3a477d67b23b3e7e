"""Stores of format 1, as versions 0.1.0 and 0.3.0 wrote them from synthetic data. Later versions must read them."""

import json
import shutil

import pytest
from helpers import ROOT, as_lists, gatsy, read_folder, synthetic_csv

from gatsy import Neighbors


def test_a_format_1_store_opens_whole(tmp_path):
    store = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")
    table = Neighbors.open(store)
    lists = as_lists(read_folder(store, f"runs/{table.run_id}/neighbors"))
    assert len(lists) == len(table) == 15
    assert {artist: [(each.artist, each.score) for each in table.similar(artist)] for artist in lists} == lists
    neighbor, score = lists["0"][0]
    assert gatsy("explain", store, "Synthetic 0", neighbor, "--json").json()["score"] == pytest.approx(score, abs=1e-5)
    assert [each["artist"] for each in gatsy("mix", store, 0, 4, "-k", 2, "--json").json()] == ["8", "12"]
    assert gatsy("evaluate", store, "--against", "first", "--json").json()["agreement"]["artists"] == 15
    assert gatsy("path", store, 0, 1, "--json").json()["chain"]
    gatsy("rollback", store)
    assert table.refresh()
    assert table.run_id.startswith("first.rules-")


@pytest.fixture
def store_0_3(tmp_path):
    return shutil.copytree(ROOT / "tests/stores/playlists-0.3.0", tmp_path / "store")


@pytest.mark.parametrize("run_id", ["log", "edges"])
def test_a_run_of_0_3_opens_whole(store_0_3, run_id):
    table = Neighbors.open(store_0_3, run_id=run_id)
    lists = as_lists(read_folder(store_0_3, f"runs/{run_id}/neighbors"))
    assert len(lists) == len(table) == 60
    assert {artist: [(each.artist, each.score) for each in table.similar(artist)] for artist in lists} == lists


@pytest.mark.parametrize("run_id", ["log", "edges"])
def test_a_run_of_0_3_gives_the_answers_that_0_3_gave(store_0_3, run_id):
    expected = json.loads((store_0_3 / "answers.json").read_text())[run_id]
    options = "--run-id", run_id, "--json"

    explained = gatsy("explain", store_0_3, 0, expected["explain"]["neighbor"]["artist"], *options).json()
    assert explained["terms"] == pytest.approx(expected["explain"]["terms"], abs=1e-5)
    mixed = gatsy("mix", store_0_3, 0, 3, "-k", 5, *options).json()
    assert mixed == [pytest.approx(neighbor, abs=1e-4) for neighbor in expected["mix"]]
    evaluated = gatsy("evaluate", store_0_3, "--pairs", store_0_3 / "pairs.csv", *options).json()["pairs"]
    for method in ("gatsy", "direct", "pagerank"):
        assert evaluated[method]["ndcg@10"] == pytest.approx(expected["evaluate"][method]["ndcg@10"], abs=2e-4)


def test_held_out_quality_is_not_compared_with_a_run_of_0_3(project, store_0_3):
    project.write("log.csv", synthetic_csv(2400, 60))
    for _ in range(2):
        project.configure(model={}).run()
        gates = [gate["name"] for gate in project.read(f"runs/{project.live}/verdict.json")["gates"]]
        assert any("held-out" in name for name in gates) == (project.runs == 2)
    assert [run["quality"] is None for run in project.manifest["recent"]][-2:] == [False, False]
    assert all(run["quality"] is None for run in project.manifest["recent"][:-2])
