"""The graph job: read the sources, find out who is who, group the contexts, and link the artists."""

import functools
import math

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.cells import present
from gatsy.config.privacy import has_listeners, pair_floor
from gatsy.errors import InputError
from gatsy.graph.degrees import collect_degrees
from gatsy.graph.left_out import dropped_artists, left_out, withheld_artists
from gatsy.graph.output import WRITTEN, Output, files_in
from gatsy.graph.source import Job, SourceGraph
from gatsy.ingest.artists import Artists
from gatsy.ingest.run_inputs import RunInputs
from gatsy.ingest.sources import Ingested, ingest, vocabularies
from gatsy.progress import step
from gatsy.spark.packing import PACKED_BATCHES, Cache, count_cores, to_arrow, wrong_input_raised
from gatsy.spark.session import sql_settings
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json, to_json
from gatsy.store.degrees import degree_statistics
from gatsy.store.tables import write_table

_PAIRS_PER_BUCKET = 20_000_000


def build_graph(inputs: RunInputs, attempt: Attempt) -> Json:
    """Write the run's graph, and return the stage's marker."""
    assert inputs.spark
    timings: dict[str, float] = {}
    with wrong_input_raised(), Cache() as cache:
        ingested = _read(inputs, cache, timings)
        with step("Grouping contexts", timings):
            job = Job(Artists.gather(inputs, vocabularies(ingested)), cache, count_cores(inputs.spark))
            with sql_settings(inputs.spark, PACKED_BATCHES):
                sources = [SourceGraph(job, name, each) for name, each in ingested.items()]
        with step("Linking artists", timings):
            marker = _link(job, sources, attempt)
    inputs.require_unchanged()
    return marker | {"timings": timings}


def _read(inputs: RunInputs, cache: Cache, timings: dict[str, float]) -> dict[str, Ingested]:
    ingested = {}
    for name, source in inputs.run.config.sources.items():
        with step(f"Reading {name}", timings):
            ingested[name] = ingest(inputs, cache, f"sources.{name}", source)

    # Documents can be searched for names only once every source has said who there is.
    if searched := [name for name, each in ingested.items() if getattr(each.source, "needs_names", False)]:
        known = Artists.gather(inputs, vocabularies(ingested)).identity
        for name in searched:
            with step(f"Finding names in {name}", timings):
                ingested[name] = ingest(inputs, cache, f"sources.{name}", inputs.run.config.sources[name], known)
    return ingested


def _link(job: Job, sources: list[SourceGraph], attempt: Attempt) -> Json:
    artists = job.artists
    config = artists.inputs.run.config
    floor = max(pair_floor(source.source, config.graph.min_listeners) for source in sources)
    kept = np.logical_or.reduce([source.present for source in sources])
    if "split" in artists.labels:
        kept |= present(artists.labels["split"])
    table = artists.table(kept)

    report, degree = _write_sources(job, sources, kept, table, attempt)
    summaries = {
        source.name: source.summary(report) | {"dropped_artists": dropped_artists(source)} for source in sources
    }
    files = [*files_in(report), *(file for source in sources for file in source.files)]
    _require_shared_store(attempt, files)
    if not degree.any() and not any(source.source.gives in ("features", "factors") for source in sources):
        shared = f"{floor} listeners, as graph.min_listeners demands" if floor > 1 else "a context"
        raise InputError(f"the graph has no edges: no two artists share {shared}. Check which columns are mapped.")

    tables = {
        paths.ARTISTS: _with_counts(table, degree, kept, sources),
        paths.LEFT_OUT: left_out(artists.identity, sources, kept),
        **artists.name_tables(table, withheld_artists(sources), floor),
    }
    if config.genres:
        tables[paths.VOTES] = artists.votes(table)
    files += [write_table(attempt, path, 0, each) for path, each in tables.items()]

    statistics = degree_statistics(degree)
    files.append(attempt.write(paths.STATISTICS, to_json(statistics)))
    files.sort(key=lambda file: file["path"])
    return {"sources": summaries, "tables": artists.accounts, "statistics": statistics, "files": files}


def _require_shared_store(attempt: Attempt, files: list[Json]) -> None:
    """The driver must see the files that the tasks say they wrote."""
    if {attempt.key(paths.within_run(file["path"])) for file in files} - set(attempt.store.keys(attempt.folder)):
        raise InputError(
            f"store: the executors' {attempt.store.location} is not the driver's. "
            "Use an s3:// store, or a shared folder."
        )


def _write_sources(
    job: Job, sources: list[SourceGraph], kept: np.ndarray, table: pa.Table, attempt: Attempt
) -> tuple[pa.Table, np.ndarray]:
    """The tasks' report, and each artist's degree."""
    inputs = job.artists.inputs
    count = table.num_rows
    assert inputs.spark
    buckets = max(job.cores, math.ceil(count * inputs.run.config.graph.k / _PAIRS_PER_BUCKET))
    with sql_settings(inputs.spark, PACKED_BATCHES):
        steps = (source.write(kept, table, Output(attempt, source.name, buckets)) for source in sources)
        frames = [frame for frame in steps if frame is not None]
        if not frames:
            return WRITTEN.empty_table(), np.zeros(count, np.int32)
        written = job.cache.keep(functools.reduce(DataFrame.union, frames))
        report = to_arrow(written.where("source is not null").drop("bucket", "pairs"))
        return report, collect_degrees(written.where("bucket is not null").select("bucket", "pairs"), buckets, count)


def _with_counts(table: pa.Table, degree: np.ndarray, kept: np.ndarray, sources: list[SourceGraph]) -> pa.Table:
    """`popularity` is an artist's contexts in the logs or, without a log, its edges."""
    contexts = {
        # An artist that another source keeps may have too few listeners in this one for a count.
        source: (source.usage.listeners * (source.present | (not has_listeners(source.source))))[kept]
        for source in sources
        if source.usage
    }
    heard = [counts for source, counts in contexts.items() if source.source.is_log] or [degree]
    columns = {"degree": degree, "popularity": np.sum(heard, 0, np.int64)}
    columns |= {f"contexts.{source.name}": counts for source, counts in contexts.items()}
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values))
    return table
