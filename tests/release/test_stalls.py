"""A command may stall before any of its store calls, and wake after others have changed what is live."""

import functools
import itertools
import uuid
from contextlib import contextmanager

import pytest
from botocore.client import BaseClient
from helpers import WEIGHTED_EDGES, Project, as_lists, csv_text, gatsy, synthetic_csv
from processes import Process, wait_until

from gatsy import Neighbors
from gatsy.release.checks import verify
from gatsy.store import open_store
from gatsy.store.folder import FolderStore
from gatsy.store.pointer import live_manifest, require_pointer
from gatsy.store.s3 import S3Settings

slow = pytest.mark.slow
QUICK_ON_A_FOLDER = pytest.mark.parametrize("location", ["folder", pytest.param("s3", marks=slow)], indirect=True)
ANY = (0, 1, 2, 3)


@pytest.fixture(autouse=True)
def _settings_found_once(monkeypatch):
    monkeypatch.setattr(S3Settings, "find", functools.cache(S3Settings.find))


@contextmanager
def stalled_before(number, meanwhile):
    """Run `meanwhile` before this process's store call of that number: a folder's method, or a request to S3."""
    calls, stalls = itertools.count(), []

    def stalling(call):
        def wrapped(*args, **options):
            if not stalls and next(calls) == number:
                stalls.append(number)
                meanwhile()
            return call(*args, **options)

        return wrapped

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gatsy.store.attempts._COPIES_AT_ONCE", 1)
        patch.setattr(BaseClient, "_make_api_call", stalling(BaseClient._make_api_call))
        for name in ("read", "write", "copy", "swap", "keys", "folders", "delete"):
            patch.setattr(FolderStore, name, stalling(getattr(FolderStore, name)))
        yield stalls


def at_every_call(project, first, meanwhile, check=lambda status: None):
    """For each store call of `first`, on a fresh copy of the store."""
    origin, location = open_store(project.store), project.store
    files = {key: origin.read(key) for key in origin.keys("")}
    config = project.config.read_text()
    for number in itertools.count():
        project.store = f"{location}-{uuid.uuid4().hex[:8]}"
        project.config.write_text(config.replace(f"store: {location}", f"store: {project.store}"))
        store, served = open_store(project.store), {}
        for key, data in files.items():
            store.write(key, data)

        def others(store=store, served=served):
            meanwhile()
            served.update(live_files(store))

        with stalled_before(number, others) as stalls:
            result = first()
        if not stalls:
            assert number > 5
            return

        after = live_files(store)
        assert all(after[key] == served[key] for key in after.keys() & served.keys()), number
        for run_id in require_pointer(store)["history"]:
            verify(store, project.read(f"runs/{run_id}/manifest.json")["files"])
        check(result)


def live_files(store):
    """The live run's files, once they have been checked against its manifest."""
    manifest = live_manifest(store, require_pointer(store))
    verify(store, manifest["files"])
    assert len(Neighbors.open(store.location))
    return {file["path"]: store.read(file["path"]) for file in manifest["files"]}


def write_edges(project, weight=1):
    project.write("edges.csv", csv_text("a,b,w", [(a, b, weight + ord(a)) for a in "abcd" for b in "bcde" if a < b]))


@pytest.fixture
def live(tmp_path, location, spark):
    project = Project(tmp_path, location).configure(WEIGHTED_EDGES)
    write_edges(project)
    project.run()
    return project


def ends_well(project):
    def check(result):
        assert (result.status, project.read("current.json")["base_run_id"]) == (0, "x"), result.err
        assert project.read("runs/x/verdict.json")["outcome"] == "published"
        keys = open_store(project.store).keys("runs/x")
        assert not [key for key in keys if "/attempts/" in key or "/scratch/" in key]

    return check


@QUICK_ON_A_FOLDER
@pytest.mark.parametrize("stage", [pytest.param("build-graph", marks=slow), "train", "publish"])
def test_a_stage_wakes_after_its_retry_has_published(live, stage):
    open_store(live.store).write("rules.yaml", b"exclude: [e]")
    stages = ["build-graph", "train", "publish"]
    for earlier in stages[: stages.index(stage)]:
        live.stage(earlier, "x")
    at_every_call(live, lambda: live.stage(stage, "x", status=ANY), lambda: live.stage("run", "x"), ends_well(live))


@slow
def test_a_trained_run_wakes_after_its_retry_has_published_and_cleared_its_scratch(tmp_path, location, spark):
    project = Project(tmp_path, location).configure(model={"steps": 2})
    project.write("log.csv", synthetic_csv(600, 40))
    project.stage("build-graph", "x")
    at_every_call(
        project, lambda: project.stage("train", "x", status=ANY), lambda: project.stage("run", "x"), ends_well(project)
    )


@QUICK_ON_A_FOLDER
def test_a_graph_job_with_wrong_input_wakes_after_the_repaired_one_has_published(live):
    def wrong():
        live.write("edges.csv", "a,b\n1,2\n")
        return live.stage("build-graph", "x", status=ANY)

    def repaired():
        write_edges(live)
        live.stage("run", "x")

    def check(result):
        assert live.live in ("x", "x.2")
        assert live.read(f"runs/{live.live}/run.json")["inputs"] == live.manifest["inputs"]

    at_every_call(live, wrong, repaired, check)


@slow
def test_graph_stats_wakes_after_its_retry_has_finished_and_the_run_is_published(live, monkeypatch):
    def write_network(spark, run, attempt):
        """GraphFrames and S3A write from the JVM, in the attempt's folder. test_network.py has the real ones."""
        attempt.write("network/part-0.parquet", attempt.name.encode())
        figures = ("components", "giant_share", "mean_clustering", "transitivity", "landmarks", "mean_shortest_path")
        return dict.fromkeys(figures, 1) | {"hubs": [], "by": attempt.name}

    def retry():
        live.stage("graph-stats", "x")
        live.stage("run", "x")

    def check(result):
        ends_well(live)(result)
        written = open_store(live.store).read("runs/x/network/part-0.parquet")
        assert written.decode() == live.manifest["network"]["by"]

    monkeypatch.setattr("gatsy.graph.network._write_network", write_network)
    live.stage("build-graph", "x")
    at_every_call(live, lambda: live.stage("graph-stats", "x", status=ANY), retry, check)


COMMANDS = {
    "prune": ["prune", "--keep", 1, "--abandoned", "0s"],
    "republish": ["republish"],
    "rollback": ["rollback", "--to", "r1"],
    "publish": ["publish", "--run-id", "x"],
}


@QUICK_ON_A_FOLDER
@pytest.mark.parametrize("first", ["prune", *(pytest.param(name, marks=slow) for name in list(COMMANDS)[1:])])
def test_operators_commands_against_each_other(live, first):
    def command(name):
        word, *options = COMMANDS[name]
        return gatsy(word, live.config, *options, status=ANY)

    live.run()
    live.run()
    live.stage("build-graph", "x")
    live.stage("train", "x")
    gatsy("rules", live.store, "exclude", "e")
    location, config = live.store, live.config.read_text()
    for second in COMMANDS:
        others = []

        def meanwhile(second=second, others=others):
            if second == "republish":
                gatsy("rules", live.store, "exclude", "d")
            others.append(command(second))

        def check(result, second=second, others=others):
            statuses = {second: others[-1].status, first: result.status}
            assert "Traceback" not in result.err
            if "republish" in statuses or first == second:
                assert (result.status, others[-1].status) == (0, 0), result.err
            if second == "republish":
                assert not {"d", "e"} & as_lists(live.table()).keys()
            # Whoever was told that its run went live, and was not followed by another, still has it live.
            told = {"rollback": "r1", "publish": "x"}
            winners = {told[name] for name, status in statuses.items() if name in told and status == 0}
            assert live.read("current.json")["base_run_id"] in (winners or {"r3"})

        at_every_call(live, lambda: command(first), meanwhile, check)
        live.store = location
        live.config.write_text(config)


@QUICK_ON_A_FOLDER
def test_prune_wakes_after_a_stores_first_run_has_published(tmp_path, location, spark):
    project = Project(tmp_path, location).configure(WEIGHTED_EDGES)
    write_edges(project)
    project.stage("build-graph", "x")
    project.stage("train", "x")

    def publish():
        project.stage("run", "x")
        assert project.live in ("x", "x.2")

    at_every_call(project, lambda: gatsy("prune", project.store, "--abandoned", "0s"), publish)


@slow
@pytest.mark.parametrize(("stage", "line"), [("build-graph", "Linking artists"), ("train", "Loading the graph")])
def test_a_process_that_is_stopped_with_its_tasks(live, stage, line):
    if stage == "train":
        live.stage("build-graph", "x")
    with Process(live.folder / "stalled.log", "gatsy", stage, live.config, "--run-id", "x") as stalled:
        wait_until(lambda: line in stalled.said)
        with stalled.stopped():
            live.stage("run", "x")
            served = live_files(open_store(live.store))
        assert stalled.wait() == 0, stalled.said
    assert "has finished" in stalled.said
    assert live_files(open_store(live.store)) == served
