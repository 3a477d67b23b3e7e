"""The first steps in Spark: files, catalog tables and frames to a DataFrame, and its columns to their roles."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from gatsy.config.fields import Sql
from gatsy.config.sources import Listens
from gatsy.errors import InputError
from gatsy.ingest import formats
from gatsy.ingest.accounting import BOOKKEEPING, DROPPED_AS, ROW
from gatsy.ingest.columns import Request
from gatsy.ingest.files import Piece
from gatsy.ingest.formats.parquet import columns_of, find_paths, flattened
from gatsy.ingest.inputs import Input
from gatsy.ingest.partitions import PERIOD, wanted_days
from gatsy.ingest.probe import fit_preset, fitted
from gatsy.ingest.sql import over_cells, quoted
from gatsy.spark.packing import Batches, map_batches
from gatsy.spark.types import arrow_schema

_FILTERED = "filtered by where"


def read_files(spark: SparkSession, files: Input) -> DataFrame:
    """The requested columns of the files, with the bookkeeping."""

    def read_files(share: Input) -> Iterator[pa.Table]:
        return formats.read_pieces(share.pieces, share.request)

    return map_files(spark, files, read_files, files.request.schema_with_bookkeeping())


def map_files(
    spark: SparkSession, files: Input, step: Callable[[Input], Iterator[pa.Table]], schema: pa.Schema
) -> DataFrame:
    """Give each task a share of the files: consecutive pieces, of about equal size."""
    sizes = np.array([piece.size for piece in files.pieces])
    shares: dict[int, list[Piece]] = {}
    for piece, middle in zip(files.pieces, np.cumsum(sizes) - sizes / 2, strict=True):
        shares.setdefault(int(middle // files.task_bytes), []).append(piece)
    tasks = list(shares.values())

    @functools.wraps(step)
    def run(numbers: Batches) -> Iterator[pa.Table]:
        for batch in numbers:
            for number in batch["id"].to_pylist():
                yield from step(replace(files, pieces=tasks[number]))

    return map_batches(spark.range(len(tasks), numPartitions=len(tasks)), run, schema)


def read_frame(frame: DataFrame, request: Request, origin: str, as_of: date) -> tuple[DataFrame, Request]:
    """As `read_files`, for a catalog table or a Spark frame. Its SQL sees the columns in their own types."""
    with explained(request.place, ", ".join(frame.columns)):
        request = fit_preset(request, [columns_of(arrow_schema(frame.schema))])
        frame = _within_partitions(frame, request, as_of)
        frame, request = _with_sql_applied(frame, request)
        schema = arrow_schema(frame.schema)
    request, _ = fitted(request, [columns_of(schema)])
    paths = find_paths(request.settings(), schema, origin)

    # `mapInArrow` looks each column up by its name, and takes a dot there for a field.
    safe = {root: f"column_{number}" for number, root in enumerate(sorted({path[0] for path in paths.values()}))}
    paths = {column: (safe[path[0]], *path[1:]) for column, path in paths.items()}
    frame = frame.select(*map(quoted, safe), DROPPED_AS, F.monotonically_increasing_id().alias(ROW))
    frame = frame.toDF(*safe.values(), DROPPED_AS, ROW)

    def flatten(batches: Batches) -> Iterator[pa.Table]:
        row = None
        for batch in batches:
            row = batch[ROW][0].as_py() if row is None else row
            table = flattened(batch, paths | {DROPPED_AS: (DROPPED_AS,)}, 0)
            yield formats.conformed(table, request, row, origin)
            row += table.num_rows

    return map_batches(frame, flatten, request.schema_with_bookkeeping()), request


def _within_partitions(frame: DataFrame, request: Request, as_of: date) -> DataFrame:
    source = request.spec
    if not isinstance(source, Listens) or not source.partition:
        return frame
    first, last = wanted_days(source, as_of)
    value = F.col(source.partition).cast("string")
    period = F.regexp_replace(value, "-", "").substr(1, 8)
    overlaps = period.between(F.left(F.lit(first), F.length(period)), last)
    # A partition that is no date is read, so that its rows are judged by their times, and counted.
    return frame.where(F.when(value.rlike(PERIOD), overlaps).otherwise(True))


def _with_sql_applied(frame: DataFrame, request: Request) -> tuple[DataFrame, Request]:
    """The frame with a column for each expression, and a request that has no SQL left."""
    spec = request.spec
    computed: dict[str, Column] = {}
    dropped_as = _filtered(F.lit(None).cast("string"), getattr(spec, "where", None))

    def named(column: str) -> str:
        if isinstance(column, Sql):
            computed[name := f"_sql{len(computed)}"] = F.when(dropped_as.isNull(), F.expr(column))
            return name
        return column

    roles = {role: list(map(named, to)) if isinstance(to, list) else named(to) for role, to in spec.columns if to}
    changes = {"columns": spec.columns.model_copy(update=roles), "where": None, "preset": None}
    spec = spec.model_copy(update={key: value for key, value in changes.items() if hasattr(spec, key)})
    return frame.withColumns(computed | {DROPPED_AS: dropped_as}), replace(request, spec=spec)


def filter_rows(cells: DataFrame, request: Request, present: str) -> DataFrame:
    """Mark the rows that the source's `where` rules out."""
    where = getattr(request.spec, "where", None)
    if not where:
        return cells
    with explained(f"{request.place}.where", present):
        return _analyzed(cells.withColumn(DROPPED_AS, _filtered(F.col(DROPPED_AS), over_cells(where, request.for_sql))))


def _filtered(dropped_as: Column, where: str | None) -> Column:
    """A row for which the condition is null is dropped too."""
    return F.coalesce(dropped_as, F.when(F.expr(where), None).otherwise(_FILTERED)) if where else dropped_as


def map_roles(cells: DataFrame, request: Request, present: str) -> DataFrame:
    """A column for each mapped role, with the bookkeeping."""

    def column(mapped: str) -> Column:
        if not isinstance(mapped, Sql):
            return F.col(quoted(mapped))
        return F.when(F.col(DROPPED_AS).isNull(), F.expr(over_cells(mapped, request.for_sql)))

    with explained(f"{request.place}.columns", present):
        roles = [column(mapped).alias(role) for role, mapped in request.mapping().items()]
        return _analyzed(cells.select(*roles, *BOOKKEEPING.names))


def _analyzed(frame: DataFrame) -> DataFrame:
    """Spark Connect finds a mistake only once it is asked for the schema."""
    assert frame.schema
    return frame


@contextmanager
def explained(place: str, present: str = "") -> Iterator[None]:
    """Reword Spark's objection to the user's SQL. `present` lists the input's columns."""
    try:
        yield
    except (AnalysisException, ParseException) as error:
        cause = str(error).strip().splitlines()[0].split(" Did you mean")[0]
        columns = f"\nThe input has: {present}." if present else ""
        raise InputError(f"{place}: {cause}{columns}") from None
