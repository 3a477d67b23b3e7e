"""How the train stage scales with ranks and with artists."""

import os
import shutil
import sys
from unittest import mock

from benchmarks.common import GATSY, Job, log_source, run
from benchmarks.report import compare, main, row


def _built(log: str) -> Job:
    job = Job.of(f"scaling-{log}", sources=log_source(log))
    row(f"`build-graph`, {log}", job.stage("build-graph"), job.marker("build-graph")["statistics"]["artists"])
    return job


def ranks() -> None:
    for log in ("artists-60k", "playlists-5m"):
        _compare_ranks(log)


def _compare_ranks(log: str) -> None:
    job, costs = _built(log), []
    for count in (1, 2):
        copy = shutil.copytree(job.folder, job.folder.with_name(f"ranks-{count}"), dirs_exist_ok=False)
        launcher = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            count,
            "--master-addr",
            "127.0.0.1",
        ]
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo"):
            costs.append(run(*launcher, *GATSY[1:], "train", copy, "--run-id", "a"))
        shutil.rmtree(copy)
    compare(f"`gatsy train`, {log}, two ranks of one thread", costs[1], "one", costs[0])


def artists() -> None:
    small, large = (_built(log).stage("train") for log in ("artists-60k", "artists-300k"))
    compare("`gatsy train`, 60,000 artists", small, "300,000", large)


def million() -> None:
    job = _built("artists-1m")
    row("`gatsy train`", job.stage("train"), job.marker("train")["timings"])
    row("`gatsy publish`", job.stage("publish"))


if __name__ == "__main__":
    main({"ranks": ranks, "artists": artists, "million": million})
