"""The graph-stats stage: a run's graph into Spark, and its network statistics back to the store."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from gatsy.errors import InputError
from gatsy.graph.topology import network_statistics
from gatsy.progress import log, step
from gatsy.spark.jars import coordinates
from gatsy.spark.packing import is_connect
from gatsy.spark.s3a import s3a_session
from gatsy.spark.session import SHORT_JOBS, NoSpark, spark_session, sql_settings, unless_configured
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json, Store
from gatsy.store.lists import linked_depth
from gatsy.store.runs import Run
from gatsy.store.tables import under

_FEW_EDGES = 500_000
_PARTITION_EDGES = 250_000
_MISSING_CLASS = re.compile(r"(?:ClassNotFoundException|NoClassDefFoundError): (?:Class )?([\w./]+)")


def network_stage(run: Run, attempt: Attempt) -> Json | None:
    """The stage's marker, or None if it has no statistics."""
    edges = run.finished("build-graph")["statistics"]["edges"]
    if not edges:
        log.info("No network statistics: the graph has no edges.")
        return None

    on_s3 = run.store.location.startswith("s3://")
    try:
        packages = ",".join(coordinates(["graphframes", "s3a"] if on_s3 else ["graphframes"]))
        remedy = f"To get the rest, give Spark --packages {packages}"
    except NoSpark as error:
        # The cluster may have the jars all the same.
        packages = ""
        remedy = f"To get the rest, give Spark the jars of GraphFrames and S3A yourself: {error}"

    settings = {"spark.jars.packages": packages, **(SHORT_JOBS if edges < _FEW_EDGES else {}), **run.config.spark}
    session = s3a_session if on_s3 else spark_session
    timings: dict[str, float] = {}
    try:
        with session(settings) as spark, _jars_required(), step("Computing network statistics", timings):
            statistics = _write_network(spark, run, attempt)
    except NoSpark as error:
        log.warning(
            "No network statistics: their jars are not available (%s). The run has its degree statistics. %s",
            str(error).splitlines()[-1].strip()[:200],
            remedy,
        )
        return None
    written = [key.removeprefix(attempt.key("")) for key in run.store.keys(attempt.key(paths.NETWORK))]
    return {"statistics": statistics, "timings": timings, "files": [{"path": run.key(path)} for path in written]}


def _write_network(spark: SparkSession, run: Run, attempt: Attempt) -> Json:
    if is_connect(spark):
        raise InputError("graph-stats cannot run through Spark Connect. Submit it with spark-submit.")
    graph = run.finished("build-graph")
    files = graph["files"]
    # GraphX takes every step on every partition, and Spark's 200 would make minutes of a small graph.
    settings = {"spark.sql.shuffle.partitions": str(2 + graph["statistics"]["edges"] // _PARTITION_EDGES)}
    with sql_settings(spark, unless_configured(spark, settings)):
        artists = _read(spark, run.store, files, paths.ARTISTS).select("index", "id", "name", "degree", "hash")
        lists = [
            _cut(_read(spark, run.store, files, folder), linked_depth(source.kind, run.config.graph.k))
            for name, source in run.config.sources.items()
            if under(files, folder := paths.of_source(paths.EDGES, name))
        ]
        by_artist, statistics = network_statistics(artists, functools.reduce(DataFrame.union, lists))
        by_artist.write.parquet(_uri(run.store, attempt.key(paths.NETWORK)))
    return statistics


@contextmanager
def _jars_required() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise NoSpark(f"Python has no module {error.name}") from None
    except Exception as error:
        if missing := _MISSING_CLASS.search(str(error)):
            raise NoSpark(f"Spark has no class {missing[1]}") from None
        raise


def _uri(store: Store, key: str) -> str:
    address = store.address(key)
    return address.replace("s3://", "s3a://", 1) if address.startswith("s3://") else f"file://{address}"


def _read(spark: SparkSession, store: Store, files: list[Json], folder: str) -> DataFrame:
    # Hadoop takes these characters for a glob.
    escaped = {ord(char): f"\\{char}" for char in "[]{}*?\\"}
    return spark.read.parquet(*(_uri(store, file["path"]).translate(escaped) for file in under(files, folder)))


def _cut(edges: DataFrame, k: int | None) -> DataFrame:
    if k:
        rank = F.expr("row_number() over (partition by artist order by score desc, neighbor)")
        edges = edges.withColumn("rank", rank).where(F.col("rank") <= k)
    return edges.select("artist", "neighbor")
