"""Each recipe's CUDA branches: on a GPU where there is one, and otherwise on a pretend one. Needs no Java."""

import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import ROOT, read_folder, shell
from pretend_device import pretend
from processes import free_port

from benchmarks.graphs import build_synthetic_run
from gatsy import pipeline
from gatsy.config.hyperparameters import DEFAULTS
from gatsy.scoring.retrieval import MAX_EXACT_COLUMNS
from gatsy.training.stage import train_stage

REAL = torch.cuda.is_available()


def same_genre(store):
    top = read_folder(store, "runs/a/neighbors").to_pandas().query("rank <= 5")
    return np.mean(top.artist.astype(int) % 20 == top.neighbor.astype(int) % 20)


@pytest.mark.parametrize(
    ("recipe", "sources"),
    [
        ("default", ("log",)),
        ("default", ("log", "edges")),
        ("default", ("edges",)),
        ("paper", ("log",)),
        ("paper", ("edges",)),
        ("none", ("log", "edges")),
    ],
)
def test_a_recipe_trains_on_the_gpu(tmp_path, monkeypatch, recipe, sources):
    hyperparameters = replace(DEFAULTS, edges=replace(DEFAULTS.edges, max_rounds=2, max_steps=3))
    monkeypatch.setattr("gatsy.training.stage.train_stage", partial(train_stage, hyperparameters=hyperparameters))
    if sources == ("log",):
        monkeypatch.setitem(MAX_EXACT_COLUMNS, "cuda", 0)
    run = build_synthetic_run(str(tmp_path), 400, sources, model={"recipe": recipe, "steps": 2, "device": "cuda"})
    with nullcontext() if REAL else pretend() as seen:
        pipeline.train(run)

    assert same_genre(tmp_path) > 0.8
    assert REAL or (seen.peak > 0 and seen.without_cuda_kernel() == [])
    if recipe != "none":
        assert run.finished("train")["training"]["device_name"].startswith("cuda")


@pytest.mark.skipif(REAL and torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_ranks_share_the_rows_and_find_what_one_does(tmp_path):
    stores = [tmp_path / "one", tmp_path / "two"]
    pipeline.train(build_synthetic_run(str(stores[0]), 400, ("log",), model={"steps": 2, "device": "cpu"}))
    build_synthetic_run(str(stores[1]), 400, ("log",), model={"steps": 2, "device": "cuda"})
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    script = ROOT / ("jobs/train.py" if REAL else "tests/pretend_device.py")
    command = [*launcher, "--master-port", free_port(), script, *([] if REAL else ["train"])]
    shell(sys.executable, *command, stores[1], "--run-id", "a", env=os.environ | {"PYTHONPATH": str(ROOT)})

    one, two = (read_folder(store, "runs/a/neighbors").to_pandas().query("rank <= 10") for store in stores)
    assert len(one.merge(two, on=["artist", "neighbor"])) > 0.97 * len(one)
