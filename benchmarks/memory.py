"""A rank's peak device memory at ten million artists, from a scale model on the tests' pretend GPU. Needs no Java.

The model has a five-hundredth of the artists, and of every budget and limit that does not grow with them. It counts
tensors, and so neither CUDA's context nor its allocator's waste. On a GPU, `benchmarks.model` measures the real peak.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.graphs import build_synthetic_run
from benchmarks.report import main, row
from gatsy.config.hyperparameters import DEFAULTS
from gatsy.evaluation import protocols
from gatsy.model import hashing, topk
from gatsy.scoring import calibration, export, retrieval
from gatsy.store import open_store
from gatsy.store.attempts import Attempt
from gatsy.store.runs import Run
from gatsy.training import table_trainer
from gatsy.training.stage import train_stage

_ARTIST_COUNT = 10_000_000
_SCALE = 500
_LIMITS = [
    (calibration, "_QUERY_COUNT"),
    (protocols, "_MAX_QUERIES"),
    (export, "_MAP_ARTISTS"),
    (export, "_SHARD_ARTISTS"),
]
_DEVICE_LIMITS = [
    topk.MAX_TEMPORARY_ELEMENTS,
    retrieval.MAX_EXACT_COLUMNS,
    hashing._ROWS_PER_CHUNK,
    table_trainer._CHUNK_ROWS,
    protocols._BASELINE_BUDGET,
]


def _train_at_scale(store: str) -> None:
    """Run one rank, and write its peak."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from pretend_device import pretend

    edges = replace(DEFAULTS.edges, large_graph_artists=0, query_count=DEFAULTS.edges.query_count // _SCALE)
    with ExitStack() as stack:
        for module, name in _LIMITS:
            stack.enter_context(mock.patch.object(module, name, getattr(module, name) // _SCALE))
        for limits in _DEVICE_LIMITS:
            stack.enter_context(mock.patch.dict(limits, cuda=limits["cuda"] // _SCALE))
        usage = stack.enter_context(pretend())
        run = Run.open(open_store(store), "a")
        train_stage(run, Attempt(run.store, run.id, "train"), replace(DEFAULTS, edges=edges))
    Path(store, f"peak-{os.environ['RANK']}").write_text(json.dumps([usage.peak * _SCALE, usage.peak_at]))


def _measure_peak(source: str, rank_count: int) -> str:
    with tempfile.TemporaryDirectory() as store:
        build_synthetic_run(store, _ARTIST_COUNT // _SCALE, (source,), model={"device": "cuda", "steps": 1})
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node", str(rank_count), "--master-addr", "127.0.0.1"]
        command = [sys.executable, *launcher, "-m", "benchmarks.memory", store]
        subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)
        peak, call_site = max(json.loads(path.read_text()) for path in Path(store).glob("peak-*"))
    return f"{peak / _ARTIST_COUNT / 1e3:.1f} kB an artist, at {call_site}"


def _print_peaks(source: str) -> None:
    for rank_count in (1, 2):
        row(f"{_ARTIST_COUNT:,} artists from {source}, {rank_count} rank(s)", _measure_peak(source, rank_count))


if __name__ == "__main__":
    if "RANK" in os.environ:
        _train_at_scale(sys.argv[1])
    else:
        main({"log": lambda: _print_peaks("log"), "edges": lambda: _print_peaks("edges")})
