"""Every command that reads or changes a finished store, as a whole process, on a small store and on a large one.

Commands that start Spark are not here: they take their time from the log or the graph, and `pipeline` times them.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.csv

from benchmarks import scaling
from benchmarks.common import GATSY, WORK
from benchmarks.report import Cost, main, row
from gatsy.store import open_store, paths
from gatsy.store.records import find_record
from gatsy.store.tables import read_parts

_PAIRS = 10
_TWIN = "twin"
# Each row's title, and its words after `gatsy`. They run in this order, on one copy of the store.
_COMMANDS = {
    "`similar`, which builds the index": "similar {store} {a}",
    "`similar`": "similar {store} {a}",
    "`similar`, of an unknown artist": "similar {store} nobody",
    "`explain`": "explain {store} {a} {neighbor}",
    "`path`": "path {store} {a} {far}",
    "`mix`": "mix {store} {a} {far}",
    "`names`": "names {store}",
    "`cluster-artists`": "cluster-artists {store}",
    "`evaluate`": "evaluate {store}",
    "`evaluate --pairs`": "evaluate {store} --pairs {pairs}",
    "`compare --pairs`": "compare {store} {twin} --pairs {pairs}",
    "`publish`, of a second run": "publish {store} --run-id {twin}",
    "`rollback`": "rollback {store}",
    "`rules exclude`": "rules {store} exclude {neighbor}",
    "`republish`": "republish {store}",
    "`status`": "status {store}",
    "`runs`": "runs {store}",
    "`hold`": "hold {store}",
    "`strip`, with nothing to strip": "strip {store}",
    "`prune`": "prune {store} --abandoned 0s",
}
# `common.run` polls, which is too coarse for 50 ms. A child's peak memory counts its parent's, so this one is small.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _small() -> Path:
    folder = WORK / "demo"
    if not (folder / "store" / paths.POINTER).exists():
        subprocess.run([*GATSY, "demo", folder], check=True, capture_output=True)
    return folder / "store"


def _large() -> Path:
    folder = WORK / "scaling-artists-1m"
    if not (folder / paths.POINTER).exists():
        scaling.million()
    return folder


def _prepare(original: Path, folder: Path) -> dict[str, object]:
    """A copy of the store in this folder, and the words that the commands need. No command changes a file in place."""
    store = shutil.copytree(original, folder / "store", copy_function=os.link)
    record = find_record(open_store(str(store)))
    _add_twin(store, record["run_id"])

    lists = next(read_parts(open_store(str(store)), record["files"], paths.NEIGHBORS, ["artist", "rank", "neighbor"]))
    pairs = lists.filter(lists["rank"].to_numpy() == 1).drop_columns("rank")[:_PAIRS]
    pyarrow.csv.write_csv(pairs, folder / "pairs.csv")
    first, *_, last = pairs.to_pylist()
    artists = {"a": first["artist"], "neighbor": first["neighbor"], "far": last["artist"]}
    return artists | {"store": store, "twin": _TWIN, "pairs": folder / "pairs.csv"}


def _add_twin(store: Path, run_id: str) -> None:
    """A run that is trained but not published, with the live run's tables."""
    later = shutil.ignore_patterns(paths.MANIFEST, paths.VERDICT, paths.REPORT)
    twin = shutil.copytree(store / paths.of_run(run_id), store / paths.of_run(_TWIN), False, later, os.link)
    for path in [twin / paths.marker("build-graph"), twin / paths.marker("train")]:
        marker = json.loads(path.read_text())
        # The twin's own is written below, and has another checksum.
        files = [file for file in marker["files"] if paths.within_run(file["path"]) != paths.FROZEN]
        moved = [file | {"path": paths.of_run(_TWIN, paths.within_run(file["path"]))} for file in files]
        _replace(path, marker | {"files": moved})
    frozen = json.loads((twin / paths.FROZEN).read_text())
    _replace(twin / paths.FROZEN, frozen | {"run_id": _TWIN, "requested_id": _TWIN})


def _replace(path: Path, value: dict) -> None:
    """The file is a link to the original's, which must stay as it is."""
    path.unlink()
    path.write_text(json.dumps(value))


def _cost(words: str, values: dict[str, object], cache: Path) -> Cost:
    command = [sys.executable, "-S", "-c", _MEASURE, *GATSY, *(word.format(**values) for word in words.split())]
    done = subprocess.run(command, env=os.environ | {"GATSY_CACHE": str(cache)}, capture_output=True, text=True)
    status, seconds, kilobytes = done.stdout.split()
    if int(status) != (2 if "nobody" in words else 0):
        raise RuntimeError(f"gatsy {words}: {done.stderr[-3000:]}")
    return Cost(float(seconds), int(kilobytes) * 1024 / 1e9)


def commands() -> None:
    work = WORK / "command-copies"
    shutil.rmtree(work, ignore_errors=True)
    stores = [_prepare(_small(), work / "small"), _prepare(_large(), work / "large")]
    row("command", *(f"{find_record(open_store(str(each['store'])))['artists']:,} artists" for each in stores))
    for title, words in _COMMANDS.items():
        row(title, *(_cost(words, values, work / "cache") for values in stores))
    shutil.rmtree(work)


if __name__ == "__main__":
    main({"commands": commands})
