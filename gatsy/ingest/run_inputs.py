"""A run's inputs, wherever they are: in files, in Spark's catalog, or in the caller's frames."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from gatsy.config.sources import Listens, Playlists
from gatsy.config.stored import is_digest
from gatsy.config.tables import Table
from gatsy.errors import InputError
from gatsy.ingest import reading
from gatsy.ingest.accounting import RowCounts
from gatsy.ingest.columns import Request
from gatsy.ingest.files import File, list_files
from gatsy.ingest.frozen import frozen_files
from gatsy.ingest.inputs import Input, read_whole
from gatsy.ingest.partitions import prune
from gatsy.ingest.probe import may_choose_sql
from gatsy.ingest.sql import sql_of
from gatsy.spark.discretion import unlogged
from gatsy.spark.packing import count_cores, from_arrow, to_arrow
from gatsy.spark.session import is_spark_frame
from gatsy.store.runs import Run

TASK_BYTES = 128 << 20


@dataclass(frozen=True)
class RunInputs:
    run: Run
    spark: SparkSession | None
    """None will do for files and local frames that have no SQL."""
    frames: dict[str, Any] = field(default_factory=dict)
    """By place in the config."""

    def files(self, place: str) -> list[File]:
        """Those of the frozen files that are read."""
        spec = self.run.config.tables()[place]
        files = frozen_files(self.run, place)
        return prune(place, spec, files, self.run.as_of) if isinstance(spec, Listens) and spec.partition else files

    def needs_spark(self, place: str) -> bool:
        spec = self.run.config.tables()[place]
        if spec.path and may_choose_sql(spec):
            # Only the files show whether the preset's choices are expressions.
            spec = Input.of_files(Request(place, spec), self.files(place)).request.spec
        in_spark = sql_of(spec) or getattr(spec, "table", None) or getattr(spec, "lookup", None)
        return bool(in_spark) or is_spark_frame(self.frames.get(place))

    def local(self, place: str, spec: Table) -> Input:
        """Files, or a pandas or Arrow frame."""
        if place in self.frames:
            return Input.of_frame(Request(place, spec), self.frames[place])
        files = self.files(place)
        size = sum(file.size * file.expansion for file in files)
        cores = count_cores(self.spark) if self.spark else 1
        # Every core gets as many tasks as the others.
        tasks = cores * (size // (cores * TASK_BYTES) + 1)
        return Input.of_files(Request(place, spec), files, size // tasks + 1)

    def roles(self, place: str, spec: Table) -> tuple[DataFrame, Input]:
        """A DataFrame with a column for each mapped role, and the bookkeeping."""
        assert self.spark
        if any(map(is_digest, sql_of(spec))):
            raise InputError(f"run {self.run.id} was started with other SQL in {place}. Run it again.")
        name = getattr(spec, "table", None)
        frame: Any = self.frames.get(place)
        if name or is_spark_frame(frame):
            with reading.explained(f"{place}.table"):
                frame = self.spark.table(name) if name else frame
                present = frame.columns
            origin = f"the table {name}" if name else f"the frame for {place}"
            cells, request = reading.read_frame(frame, Request(place, spec), origin, self.run.as_of)
            if isinstance(request.spec, Playlists) and request.spec.columns.position is None:
                raise InputError(f"{origin} has no row order: map `columns.position`, or use kind `collections`.")
            source = Input(request, present)
        else:
            source = self.local(place, spec)
            cells = (
                reading.read_files(self.spark, source) if source.table is None else from_arrow(self.spark, source.table)
            )

        columns = source.columns_listed()
        cells = reading.filter_rows(cells, source.request, columns)
        return reading.map_roles(cells, source.request, columns), source

    def small(self, place: str, needed: list[str]) -> tuple[pa.Table, RowCounts, Input]:
        """A table with about a row an artist, read whole by the driver."""
        spec = self.run.config.tables()[place]
        if not self.needs_spark(place):
            source = self.local(place, spec)
            return *read_whole(source, source.roles(), needed), source

        frame, source = self.roles(place, spec)
        with self.discreetly(spec):
            table = to_arrow(frame)
        return *read_whole(source, iter([table]), needed), source

    def discreetly(self, spec: Table) -> AbstractContextManager[None]:
        """Around the reading of an input, whose SQL may fail on a cell."""
        lookup = getattr(spec, "lookup", None)
        has_sql = sql_of(spec) or (lookup and sql_of(lookup))
        return unlogged(self.spark) if self.spark and has_sql else nullcontext()

    def require_unchanged(self) -> None:
        """A task that ran again may have read a file after it changed, so no run that saw one may finish."""
        for place, spec in self.run.config.tables().items():
            if spec.path:
                now = {file.path: file for file in list_files(place, spec.path, spec.files, required=False)}
                for file in self.files(place):
                    if file.path not in now:
                        raise file.gone()
                    if not file.is_still(now[file.path]):
                        raise file.changed()
