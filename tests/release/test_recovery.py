"""Retries, repairs and monitoring: what an operator does after a bad night."""

import errno
import os
import shutil
import subprocess
from contextlib import suppress

import pytest
from helpers import ROOT, Project, gatsy
from nights import first_night, neighbors, ready, states, write_edges
from prometheus_client.parser import text_string_to_metric_families

from gatsy import Neighbors
from gatsy.store import open_store
from gatsy.store.folder import FolderStore

ON_A_FOLDER = pytest.mark.parametrize("location", ["folder"], indirect=True)


@pytest.fixture
def live(tmp_path, location, spark):
    return first_night(Project(tmp_path, location))


def test_a_refused_run_takes_repaired_input_under_its_id(live):
    write_edges(live, "ab")
    for _ in range(2):
        live.stage("run", "night", status=3)
    assert states(live) == {"r1": "live", "night": "refused"}
    write_edges(live, "abcdefg")
    for stage in ("build-graph", "train", "publish"):
        live.stage(stage, "night")
    assert states(live) == {"r1": "superseded", "night": "refused", "night.2": "live"}
    assert "g" in neighbors(live)
    live.run()
    gatsy("rollback", live.store, "--to", "night")
    assert live.live == "night.2"


@ON_A_FOLDER
def test_a_published_id_with_other_input_or_settings_is_built_again(live):
    assert "is live" in live.stage("run", "r1").out
    assert live.live == "r1"
    # The file keeps its size.
    live.write("edges.csv", (live.folder / "edges.csv").read_text().replace("y,z", "y,x"))
    assert "starts again" in live.stage("run", "r1").err
    assert (live.live, neighbors(live)["y"]) == ("r1.2", "x")
    live.stage("run", "r1", "neighbors.k=4")
    assert (live.live, len(neighbors(live)["a"])) == ("r1.3", 4)


@ON_A_FOLDER
def test_a_run_that_started_again_outranks_its_first_start_and_spares_a_users_own_id(live):
    ready(live, "v1")
    ready(live, "v1.2")
    write_edges(live, "abcdefg")
    live.stage("run", "v1")
    assert (live.live, states(live)["v1.2"]) == ("v1.3", "ready")


@pytest.mark.parametrize("pointer", [b"", b"{}", b'{"format": 1}', None])
@ON_A_FOLDER
def test_rollback_writes_a_broken_pointer_anew(live, pointer):
    store = open_store(live.store)
    gatsy("rules", live.store, "exclude", "f")
    for _ in range(3):
        live.run()
    gatsy("rollback", live.store)
    store.delete("current.json") if pointer is None else store.write("current.json", pointer)
    store.write("rules.yaml", b"exclude: [f")
    gatsy("status", live.store, status=1)
    assert "r3" in states(live)
    assert "r1, r2, r3." in gatsy("rollback", live.store, status=2).err
    assert "not an earlier published run" in gatsy("rollback", live.store, "--to", "r4", status=2).err
    gatsy("rollback", live.store, "--to", "r2")
    assert states(live) == {"r1": "superseded", "r2": "live", "r3": "rejected", "r4": "rejected"}
    assert "f" not in Neighbors.open(live.store)


def test_rollback_keeps_the_applied_rules_where_the_file_is_broken(live):
    live.run()
    gatsy("rules", live.store, "exclude", "f")
    gatsy("republish", live.store)
    open_store(live.store).write("rules.yaml", b"exlude: [e]")
    for command in ("republish", "rules"):
        assert 'Did you mean "exclude"' in gatsy(command, live.store, status=2).err
    assert 'Did you mean "exclude"' in gatsy("check", live.config, status=2).err
    assert 'Did you mean "exclude"' in gatsy("status", live.store, status=1).err
    assert "last applied stay in force" in gatsy("rollback", live.store, "--to", "r1").err
    assert live.live.startswith("r1.rules-")
    assert "f" not in neighbors(live)


def test_a_store_of_the_released_format_is_repaired_too(tmp_path):
    store = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")
    assert gatsy("status", store, "--json").json()["live"]["base_run_id"] == "second"
    (store / "current.json").write_bytes(b"")
    gatsy("rollback", store, "--to", "second")
    assert gatsy("runs", store, "--json").json()[0]["state"] == "superseded"


def test_other_runs_broken_records_do_not_stop_a_repair(tmp_path):
    store = open_store(str(shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")))
    for key in ("current.json", "rules.yaml", "runs/first/verdict.json", "runs/first.rules-0/manifest.json"):
        store.write(key, b"{")
    gatsy("rollback", store.location, "--to", "second")
    assert store.read_json("current.json")["run_id"].startswith("second.rules-")


@pytest.mark.parametrize("words", [["hold", "--reason", ""], ["rollback", "--hold", ""]])
def test_an_empty_reason_holds_all_the_same(tmp_path, words):
    store = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")
    assert "on hold" in gatsy(words[0], store, *words[1:]).out


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", disk], check=True)


@ON_A_FOLDER
def test_prune_on_a_full_disk(live, small_disk):
    live.run()
    live.run()
    store = shutil.copytree(live.store, small_disk / "store")
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    assert "No space left" in gatsy("hold", store, status=1).err
    assert "Deleted: r1" in gatsy("prune", store, "--keep", 1).out
    assert sorted(os.listdir(store / "runs")) == ["r2", "r3"]
    gatsy("rollback", store)


@ON_A_FOLDER
def test_prune_where_freeing_a_little_makes_no_room(live, monkeypatch):
    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    for _ in range(3):
        live.run()
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "swap", full)
        assert "Deleted: r1, r2" in gatsy("prune", live.store, "--keep", 1).out
    assert states(live) == {"r3": "superseded", "r4": "live"}
    gatsy("prune", live.store, "--keep", 1)
    assert live.read("current.json")["history"] == ["r3"]


@ON_A_FOLDER
def test_status(live):
    write_edges(live, "ab")
    live.run(force=False, status=3)
    gatsy("hold", live.store, "--reason", 'a "bad" night')
    found = gatsy("status", live.store, "--json", "--max-age", "1h").json()
    assert (found["live"]["run_id"], found["hold"]) == ("r1", 'a "bad" night')
    assert (found["last_verdict"]["run_id"], found["last_verdict"]["outcome"]) == ("r2", "refused")
    said = gatsy("status", live.store).out
    for text in ("Live: r1", "r1 is still live", "on hold", "FAILED", "--run-id r2 --force"):
        assert text in said

    gatsy("republish", live.store)
    late = gatsy("status", live.store, "--prometheus", "--max-age", "0.1s", status=1)
    assert "past --max-age" in late.err
    samples = [sample for family in text_string_to_metric_families(late.out) for sample in family.samples]
    values = {(sample.name, sample.labels.get("outcome")): sample.value for sample in samples}
    assert (values["gatsy_last_verdict", "refused"], values["gatsy_last_verdict", "published"]) == (1, 0)
    assert (values["gatsy_hold", None], values["gatsy_problems", None]) == (1, 1)
    assert values["gatsy_live_run_age_seconds", None] >= found["live"]["age_seconds"]
