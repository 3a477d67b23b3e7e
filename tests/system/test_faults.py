"""Whatever dies, a reader sees whole tables, and the same run id finishes without redoing finished stages."""

import os
import random
import shutil
import site
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import PLAYLISTS, ROOT, Project, synthetic_csv
from processes import Process, free_port, node, polling_reader, spark_cluster, wait_until

from gatsy.store import open_store

slow = pytest.mark.slow
# The quick case of each fault runs on S3.
STORES = pytest.mark.parametrize("location", [pytest.param("folder", marks=slow), "s3"], indirect=True)
# A stage, a line that it logs, and about how long it goes on after that.
POINTS = [
    ("build-graph", "Linking artists", 0.6),
    ("train", "Finding neighbors", 0.1),
    ("publish", "Checking the tables: done", 0.06),
    ("build-graph", "Reading log", 3),
    ("train", "Training", 2),
    ("publish", "Checking the tables", 0.1),
    ("train", "Embedding the artists", 0.5),
]
STAGES = ["build-graph", "train", "publish"]


@pytest.fixture
def live(tmp_path, location, spark):
    project = Project(tmp_path, location)
    open_store(location).write("input/log.csv", synthetic_csv().encode())
    project.configure(PLAYLISTS | {"path": f"{location}/input/log.csv"}, model={"steps": 24}, neighbors={"k": 10}).run()
    return project


def started(project, stage, run_id):
    return Process(project.folder / f"{run_id}.log", "gatsy", stage, project.config, "--run-id", run_id)


def finish(project, run_id):
    markers = {stage: project.read(f"runs/{run_id}/stages/{stage}.json") for stage in STAGES[:2]}
    project.stage("run", run_id)
    assert project.live == run_id
    assert all(
        project.read(f"runs/{run_id}/stages/{stage}.json") == marker for stage, marker in markers.items() if marker
    )


@pytest.mark.parametrize(
    ("location", "kills"),
    [("s3", 3), pytest.param("s3", 20, marks=slow), pytest.param("folder", 20, marks=slow)],
    indirect=["location"],
)
def test_sigkill_at_random_points(live, kills):
    rng = random.Random(0)
    with polling_reader(live.store) as seen:
        for number in range(kills):
            stage, line, span = POINTS[number % len(POINTS)]
            for earlier in STAGES[: STAGES.index(stage)]:
                live.stage(earlier, f"k{number}")
            with started(live, stage, f"k{number}") as process:
                process.wait_for(line)
                time.sleep(rng.uniform(0, span))
            finish(live, f"k{number}")
    assert len(seen) >= kills
    assert all(table == seen["r1"] for table in seen.values())


@contextmanager
def submitted(live, tmp_path):
    """The graph job on a standalone cluster, and one of its two workers."""
    code = shutil.make_archive(tmp_path / "gatsy", "zip", ROOT, "gatsy")
    # The executors' Python has the libraries, but gets gatsy only from the zip.
    libraries = os.pathsep.join(site.getsitepackages())
    settings = [f"spark.pyspark.python={Path(sys.executable).resolve()}", f"spark.executorEnv.PYTHONPATH={libraries}"]
    settings += [
        f"spark.pyspark.driver.python={sys.executable}",
        "spark.ui.enabled=false",
        "spark.scheduler.minRegisteredResourcesRatio=1",
        "spark.cores.max=2",
    ]
    options = [word for setting in settings for word in ("--conf", setting)]
    with spark_cluster(tmp_path) as (master, worker):
        command = ["spark-submit", "--master", master, *options, "--py-files", code, ROOT / "jobs/build_graph.py"]
        with Process(tmp_path / "job.log", *command, live.config, "--run-id", "c", "graph.column_blocks=2") as job:
            yield job, worker


@STORES
def test_a_standalone_cluster_survives_a_killed_worker(live, tmp_path):
    with polling_reader(live.store):
        with submitted(live, tmp_path) as (job, worker):
            job.wait_for("Linking artists")
            worker.kill()
            assert job.wait() == 0, job.said[-5000:]
        finish(live, "c")
    assert "Lost executor" in job.said or "Executor lost" in job.said
    assert live.table() == live.table(run_id="r1")
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in job.said + str(live.manifest)


@slow
def test_a_killed_worker_whose_input_has_gone_fails_the_run_by_name(live, tmp_path):
    with submitted(live, tmp_path) as (job, worker):
        job.wait_for("Grouping contexts")
        open_store(live.store).delete("input/log.csv")
        worker.kill()
        assert job.wait() == 2, job.said[-5000:]
    assert f"error: {live.store}/input/log.csv has disappeared" in job.said
    assert live.read("runs/c/stages/build-graph.json") is None


@STORES
def test_two_nodes_fail_soon_when_a_rank_dies_and_then_resume(live, tmp_path):
    # A batch of one is fewer than the ranks, and one shard leaves a rank without any.
    live.stage("build-graph", "n", "model.steps=60", "model.batch=1")
    arguments, store = (live.store, "--run-id", "n"), open_store(live.store)
    with polling_reader(live.store):
        with node(tmp_path, 0, port := free_port(), *arguments) as first, node(tmp_path, 1, port, *arguments) as second:
            wait_until(lambda: store.keys("runs/n/attempts/train") or first.process.poll() is not None)
            second.kill()
            assert first.process.wait(60) != 0
        with node(tmp_path, 0, port := free_port(), *arguments) as first, node(tmp_path, 1, port, *arguments) as second:
            assert (first.wait(), second.wait()) == (0, 0), first.said + second.said
        assert "Training resumes at step" in first.said
        live.stage("publish", "n")
    assert (live.manifest["training"]["ranks"], live.manifest["artists"]) == (2, 240)


@STORES
def test_the_store_is_down_for_ten_seconds(live, request):
    on_s3 = live.store.startswith("s3://")
    live.stage("build-graph", "d")
    with polling_reader(live.store, outage=True), started(live, "train", "d") as process:
        process.wait_for("Training")
        if on_s3:
            request.getfixturevalue("minio").stop()
        else:
            os.rename(live.store, f"{live.store}.away")
            Path(live.store).touch()
        time.sleep(10)
        if on_s3:
            request.getfixturevalue("minio").start()
        else:
            os.unlink(live.store)
            os.rename(f"{live.store}.away", live.store)
        # S3 calls are retried for longer than this. A folder's are not.
        assert process.wait() == 0 or not on_s3, process.said
        assert "Traceback" not in process.said
        finish(live, "d")
    assert live.table() == live.table(run_id="r1")


@STORES
def test_publishers_race_as_processes(live):
    for run_id in "ab":
        live.stage("build-graph", run_id)
        live.stage("train", run_id)
    with polling_reader(live.store), started(live, "publish", "a") as a, started(live, "publish", "b") as b:
        statuses = {"a": a.wait(), "b": b.wait()}
    pointer = live.read("current.json")
    # Either one was told that it lost, or it came late enough to be judged against the other.
    assert {*pointer["history"], pointer["run_id"]} == {"r1", *(run_id for run_id in "ab" if statuses[run_id] == 0)}
    assert sorted(statuses.values()) == [0, 0] or "went live first" in a.said + b.said
