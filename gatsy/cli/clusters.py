"""Commands that cluster artists or collections."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gatsy.cli.lookups import print_neighbors
from gatsy.cli.printing import print_table
from gatsy.config import Config, load_config
from gatsy.config.sources import Log
from gatsy.errors import InputError
from gatsy.explore import communities
from gatsy.explore.centroids import Centroids
from gatsy.extras import require
from gatsy.ingest.frozen import freeze
from gatsy.pipeline import graph_session
from gatsy.reader import Neighbor
from gatsy.release.rules import excluded_artists
from gatsy.store import open_store
from gatsy.store.records import find_record
from gatsy.store.runs import Run

_SHOWN = 40
_LEADERS = 5


def cluster_artists(args: Namespace) -> None:
    store = open_store(args.store)
    table = communities.cluster_artists(store, find_record(store, args.run_id), args.k)
    if args.output:
        try:
            pq.write_table(table, args.output)
        except OSError as error:
            raise InputError(f"--output: {error}") from None
    _print_clusters(table, "artists")


def cluster_collections(args: Namespace) -> None:
    config, source = _source(args)
    with _collections(config, source, args, args.raw) as collections:
        centroids = collections.cluster(args.k, config.seed)
    store = open_store(config.store)
    table = centroids.table
    address = centroids.write(store, source)
    excluded = excluded_artists(store, table["artist"].to_pylist(), table["name"].to_pylist())
    _print_clusters(table.filter([artist not in excluded for artist in table["artist"].to_pylist()]), "listeners")
    print(f"Wrote {address}")


def recommend(args: Namespace) -> None:
    config, source = _source(args)
    store = open_store(config.store)
    centroids = Centroids.read(store, source)
    if args.members:
        with _collections(config, source, args, centroids.raw) as collections:
            found = collections.recommend(centroids, args.artists)
    else:
        found = centroids.recommend(args.artists)
    excluded = excluded_artists(store, [artist for artist, _, _ in found], [name for _, name, _ in found])
    found = [each for each in found if each[0] not in excluded][: args.k]
    print_neighbors([Neighbor(*each) for each in found], args.json)


def _source(args: Namespace) -> tuple[Config, str]:
    config = load_config(args.config, args.overrides)
    logs = [name for name, source in config.sources.items() if isinstance(source, Log)]
    if not logs or (args.source not in logs and (args.source or len(logs) > 1)):
        raise InputError(f"--source must name a log of the config. It has: {', '.join(logs) or 'none'}.")
    return config, args.source or logs[0]


@contextmanager
def _collections(config: Config, source: str, args: Namespace, raw: bool) -> Iterator[Any]:
    require("spark")
    run = Run.unsaved(config, freeze(config, "collections", args.as_of))
    from gatsy.explore.collections import Collections
    from gatsy.ingest.run_inputs import RunInputs
    from gatsy.spark.packing import Cache

    with graph_session(config) as spark, Cache() as cache:
        yield Collections.read(RunInputs(run, spark), cache, source, raw)


def _print_clusters(table: pa.Table, unit: str) -> None:
    """The table is sorted by cluster. A cluster's size is in the column `unit`, or else is its number of rows."""
    clusters, starts, sizes = np.unique(table["cluster"].to_numpy(), return_index=True, return_counts=True)
    rows = []
    for cluster, start, size in islice(zip(clusters, starts, sizes, strict=True), _SHOWN):
        leaders = table.slice(start, min(size, _LEADERS)).to_pylist()
        rows.append((cluster, leaders[0].get(unit, size), ", ".join(row["name"] for row in leaders)))
    print_table(["cluster", unit, "led by"], rows)
    if len(clusters) > _SHOWN:
        print(f"and {len(clusters) - _SHOWN:,} smaller clusters")
