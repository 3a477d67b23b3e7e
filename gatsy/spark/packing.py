"""Running array code on Spark. A *packed* DataFrame has few rows, whose cells are long typed arrays.

Spark spends its time by the row, so it moves a million occurrences in one row about as fast as it can copy them.
"""

import functools
import gc
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from gatsy.errors import InputError
from gatsy.spark.discretion import expression_failure
from gatsy.spark.session import sql_settings
from gatsy.spark.types import spark_schema

# `mapInArrow` checks pandas's version, and then does not use it.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")

Batches = Iterator[pa.RecordBatch]
# A batch that Spark caches or hands to Python must stay under 2 GB.
PACKED_BATCHES = {"spark.sql.execution.arrow.maxRecordsPerBatch": "4"}
_PACKED_CACHE = {
    "spark.sql.inMemoryColumnarStorage.batchSize": "1",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
}
_DRIVER_SUMS = 16_000_000
_FROM_A_TASK = "wrong input: "


def packed(schema: pa.Schema, **cells: Any) -> pa.Table:
    """One row. An array becomes one cell, and a column that is not given is null. Spark has no unsigned integers."""

    def column(cell: Any, kind: pa.DataType) -> pa.Array:
        if isinstance(cell, np.ndarray):
            cell = pa.array((cell.view(np.int64) if cell.dtype == np.uint64 else cell).ravel())
        if isinstance(cell, pa.ChunkedArray):
            cell = cell.combine_chunks()
        if isinstance(cell, pa.Array):
            return pa.ListArray.from_arrays(np.array([0, len(cell)], np.int32), cell.cast(kind.value_type))
        return pa.array([list(cell.items()) if pa.types.is_map(kind) and cell is not None else cell], kind)

    return pa.table([column(cells.get(field.name), field.type) for field in schema], schema)


def map_batches(frame: DataFrame, step: Callable[[Batches], Iterable[pa.Table]], schema: pa.Schema) -> DataFrame:
    """`mapInArrow`, under the step's name in Spark's plans. So a step is named like the function that maps it.

    An InputError in the step fails its task, and `wrong_input_raised` raises it on the driver.
    """

    @functools.wraps(step)
    def run(batches: Batches) -> Batches:
        _freeze_imports(len(sys.modules))
        try:
            for table in step(batches):
                yield from table.to_batches()
        except InputError as error:
            raise InputError(_FROM_A_TASK + json.dumps(str(error))) from None

    return frame.mapInArrow(run, spark_schema(schema))


@functools.cache
def _freeze_imports(_modules: int) -> None:
    """A worker collects garbage after every task, which would walk all of numba and pandas each time.

    The argument is the number of modules, so that this runs again only after new imports.
    """
    gc.freeze()


@contextmanager
def wrong_input_raised() -> Iterator[None]:
    """Raise what made Spark fail as the InputError that it is."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        said = str(error)
        if found := re.search(rf'{_FROM_A_TASK}("(?:[^"\\]|\\.)*")', said):
            raise InputError(json.loads(found[1])) from None
        # Spark's own message would quote the cell.
        if re.search(r"\[(CAST_INVALID_INPUT|CANNOT_PARSE_TIMESTAMP)", said):
            raise InputError(
                "a `where` or an expression takes a column for a type that some of its cells do not have. "
                "Quote the value that it is compared with, or write try_cast(column as double)."
            ) from None
        if found := re.search(
            r"(?:FAILED_READ_FILE.*?reading file|FileNotFoundException:(?: File)?) (\S+?)\.?\s", said
        ):
            raise InputError(f"{found[1]}, a file of a table or frame, is missing, truncated or corrupt.") from error
        if failure := expression_failure(error):
            raise InputError(
                f"a `where` or an expression fails on some row, with {failure}. "
                "Rule such rows out with `case when`, or use the function's `try_` form."
            ) from None
        raise


def each_row(batches: Batches) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch.slice(at, 1)]) for batch in batches for at in range(batch.num_rows))


def groups(batches: Batches, key: str, *order: str) -> Iterator[tuple[int, pa.Table]]:
    """A task's rows by their key, sorted by the `order` columns. No array is copied."""
    found: dict[int, list[pa.Table]] = {}
    for row in each_row(batches):
        found.setdefault(row[key][0].as_py(), []).append(row)

    def place(row: pa.Table) -> list[int]:
        return [row[column][0].as_py() for column in order]

    # No name here keeps a group alive once the caller has let go of it.
    for value in list(found):
        yield value, pa.concat_tables(sorted(found.pop(value), key=place))


def shuffle(frame: DataFrame, key: str, tasks: int) -> DataFrame:
    """Send each row to the task `key % tasks`. Hashing so few keys would give one task two and another none."""
    return frame.repartitionById(tasks, F.col(key) % tasks)


def fits_the_driver(entries: int) -> bool:
    """Whether the tasks' arrays are short enough, in all, for `collect_sums` to take them as they are."""
    return entries <= _DRIVER_SUMS


def collect_sums(frame: DataFrame, keys: list[str], values: list[str], is_small: bool) -> tuple[pa.Table, pa.Table]:
    """The frame's other columns, and the sums of `values` by `keys`. Those are parallel arrays.

    The driver sums small ones itself, which saves a shuffle.
    """
    arrays = [*keys, *values]
    if is_small:
        whole = to_arrow(frame)
        others = whole.drop_columns(arrays)
        flat = pa.table({name: pc.list_flatten(whole[name]) for name in arrays})
        sums = flat.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in values])
        return others, sums.rename_columns({f"{name}_sum": name for name in values}).select(arrays)

    rows = frame.select(F.inline(F.arrays_zip(*arrays)))
    sums = to_arrow(rows.groupBy(*keys).agg(*(F.sum(name).alias(name) for name in values)))
    others = to_arrow(frame.drop(*arrays)) if len(frame.columns) > len(arrays) else pa.table({})
    return others, sums


def to_arrow(frame: DataFrame) -> pa.Table:
    with sql_settings(frame.sparkSession, {"spark.sql.execution.arrow.maxRecordsPerBatch": "32768"}):
        return frame.toArrow()


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    """The table's rows, in order, spread over the executors."""
    # Below the threshold, Spark would keep every row in the query's plan.
    settings = {
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.execution.arrow.localRelationThreshold": "0",
    }
    with sql_settings(spark, settings):
        frame = spark.createDataFrame(table, spark_schema(table.schema))
    return frame.coalesce(max(count_cores(spark), table.nbytes >> 27))


def count_cores(spark: SparkSession) -> int:
    if is_connect(spark):
        # A range is cut into as many partitions as there are cores.
        return spark.range(1 << 16).select(F.spark_partition_id().alias("at")).agg(F.max("at")).collect()[0][0] + 1
    return spark.sparkContext.defaultParallelism


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


class Cache:
    """Frames that are kept on the executors' disks until the job ends."""

    def __init__(self) -> None:
        self._frames: list[DataFrame] = []

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, *_: object) -> None:
        for frame in reversed(self._frames):
            frame.unpersist()

    def keep(self, frame: DataFrame, packed: bool = True) -> DataFrame:
        with sql_settings(frame.sparkSession, _PACKED_CACHE if packed else {}):
            self._frames.append(frame.persist(StorageLevel.DISK_ONLY))
        return frame
