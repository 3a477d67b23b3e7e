"""Retrains every night (Airflow 3). All stages share one run id, so a retry skips what is finished.

The workers' environment gives GATSY_HOME (a checkout), GATSY_CONFIG, and optionally TORCHRUN_OPTIONS and what
deploy/spark-submit.sh reads. Training demands a GPU, unless GATSY_DEVICE is cpu.
"""

import os
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.exceptions import AirflowFailException
from airflow.sdk import dag, task


@task
def stage(name: str, dag_run: Any = None) -> None:
    home = os.environ["GATSY_HOME"]
    moment = dag_run.logical_date or dag_run.run_after
    env = {"GATSY_DEVICE": "cuda", **os.environ}
    ranks = "gpu" if env["GATSY_DEVICE"] == "cuda" else "1"
    torchrun = shlex.split(env.get("TORCHRUN_OPTIONS", f"--standalone --nproc-per-node {ranks}"))
    launcher = {
        "build_graph": [f"{home}/deploy/spark-submit.sh", name],
        "graph_stats": [f"{home}/deploy/spark-submit.sh", name],
        "train": ["torchrun", *torchrun, f"{home}/jobs/train.py"],
        "publish": ["gatsy", "publish"],
    }[name]
    run = ["--run-id", f"nightly-{moment:%Y%m%d-%H%M%S}", "--as-of", f"{moment:%Y-%m-%d}"]
    done = subprocess.run([*launcher, os.environ["GATSY_CONFIG"], *run], env=env)
    if done.returncode in (2, 3):
        raise AirflowFailException("The input is wrong, or a gate refused the run. Trying again would not help.")
    done.check_returncode()


@dag(
    schedule="0 3 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=10)},
)
def gatsy_nightly() -> None:
    graph, statistics, train, publish = (
        stage.override(task_id=name)(name) for name in ("build_graph", "graph_stats", "train", "publish")
    )
    # Statistics run beside training, and publishing does not wait for them.
    graph >> statistics
    graph >> train >> publish


gatsy_nightly()
