import io
import json
import os
import subprocess
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from gatsy.cli import main
from gatsy.store import open_store
from gatsy.synthetic import Shape, generate

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("GATSY_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs the public datasets in $GATSY_DATA")
PLAYLISTS = {"kind": "playlists", "path": "log.csv", "columns": {"context": "list", "artist": "artist"}}
EDGES = {"kind": "edges", "path": "edges.csv", "columns": {"artist": "a", "neighbor": "b"}}
WEIGHTED_EDGES = EDGES | {"columns": EDGES["columns"] | {"weight": "w"}}


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def gatsy(*args, status=0):
    """A command, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        result = Result(main(list(map(str, args))), out.getvalue(), err.getvalue())
    assert result.status in (status if isinstance(status, tuple) else (status,)), result.err
    return result


def shell(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr[-6000:]
    return Result(done.returncode, done.stdout, done.stderr)


def csv_text(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header.split(","), *rows])


def synthetic_csv(rows=6000, artists=240, seed=0):
    """Artist a has the genre a % 4."""
    context, artist = generate(Shape(rows, artists, 10, genres=4, stray=0.15, skew=0.6), seed)
    return csv_text("list,artist", zip(context.tolist(), artist.tolist(), strict=True))


def read_folder(location, folder):
    """As any program would: every Parquet file under the folder."""
    store = open_store(str(location))
    return pa.concat_tables(pq.ParquetFile(pa.BufferReader(store.read(key))).read() for key in store.keys(folder))


def as_lists(table):
    lists = defaultdict(list)
    for row in table.to_pylist():
        lists[row["artist"]].append((row["neighbor"], row["score"]))
    return dict(lists)


class Project:
    """A folder with inputs, a config and a store."""

    def __init__(self, folder, store=None):
        self.folder, self.runs = folder, 0
        self.store, self.config = store or str(folder / "store"), folder / "gatsy.yaml"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, source=None, **config):
        """By default nothing is trained and no artist is too rare."""
        defaults = {"store": self.store, "sources": {"log": source or PLAYLISTS}, "model": {"recipe": "none"}}
        tree = defaults | config | {"graph": {"min_contexts": 1, "min_listeners": 1} | config.get("graph", {})}
        self.config.write_text(yaml.safe_dump(json.loads(json.dumps(tree, default=str)), sort_keys=False))
        return self

    def run(self, *args, status=0, force=True):
        self.runs += 1
        forcing = ["--force"] if force else []
        return gatsy("run", self.config, "--run-id", f"r{self.runs}", *forcing, *args, status=status)

    def stage(self, command, run_id, *args, status=0):
        return gatsy(command, self.config, "--run-id", run_id, *args, status=status)

    def error(self, *args):
        return self.run(*args, status=2).err.partition("error: ")[2]

    def read(self, key):
        return open_store(self.store).read_json(key)

    @property
    def live(self):
        return self.read("current.json")["run_id"]

    @property
    def manifest(self):
        return self.read(f"runs/{self.live}/manifest.json")

    def table(self, name="neighbors", run_id=None):
        return read_folder(self.store, f"runs/{run_id or self.live}/{name}")

    def lists(self, *args):
        self.run(*args)
        return as_lists(self.table())

    def scores(self, *args):
        return {(a, b): score for a, entries in self.lists(*args).items() for b, score in entries}

    def account(self, name="log"):
        source = self.manifest["sources"][name]
        assert source["read"] == source["used"] + sum(source["dropped"].values())
        return {"used": source["used"], **source["dropped"]}

    def names(self):
        table = self.table("graph/artists")
        return dict(zip(table["id"].to_pylist(), table["name"].to_pylist(), strict=True))
