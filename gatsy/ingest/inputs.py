"""One input in files or in a local frame, read with no Spark."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import texts
from gatsy.config.tables import Table
from gatsy.errors import InputError
from gatsy.ingest import formats
from gatsy.ingest.accounting import BOOKKEEPING, RowCounts, RowMarks
from gatsy.ingest.columns import Request
from gatsy.ingest.files import UNCUT, File, Piece, cut, list_files
from gatsy.ingest.formats.parquet import columns_of, find_paths, flattened
from gatsy.ingest.probe import fitted, probe_files, require_values
from gatsy.ingest.showing import listed, plainly_columns


@dataclass(frozen=True)
class Input:
    """One input, looked at and ready to be read."""

    request: Request
    present: list[str]
    """All of its columns, for messages."""
    pieces: list[Piece] = field(default_factory=list)
    table: pa.Table | None = None
    """The rows of a pandas or Arrow frame, as a file's reader would give them."""
    task_bytes: int = UNCUT

    @classmethod
    def of_files(cls, request: Request, files: list[File], task_bytes: int = UNCUT) -> "Input":
        # Only plain UTF-8 can be entered in the middle.
        pieces = cut(files, task_bytes if request.spec.encoding == "utf-8" else UNCUT)
        return cls(*probe_files(pieces, request), pieces, task_bytes=task_bytes)

    @classmethod
    def of_frame(cls, request: Request, frame: Any) -> "Input":
        origin = f"the frame for {request.place}"
        table = _as_arrow(frame, origin)
        request, present = fitted(request, [columns_of(table.schema)])
        paths = find_paths(request.settings(), table.schema, origin)

        parts = [request.schema_with_bookkeeping().empty_table()]
        before = row = 0
        for batch in filter(len, table.to_batches(1 << 19)):
            parts.append(formats.conformed(flattened(batch, paths, before), request, row, origin))
            before += batch.num_rows
            row += parts[-1].num_rows
        return cls(request, present, table=pa.concat_tables(parts))

    @property
    def size(self) -> float:
        """Roughly, in bytes. That of a catalog table or a Spark frame is not known."""
        if self.table is not None:
            return self.table.nbytes
        return sum(piece.size for piece in self.pieces) if self.pieces else math.inf

    def roles(self) -> Iterator[pa.Table]:
        """Without Spark, and so without SQL: a column for each mapped role, with the bookkeeping."""
        mapping = self.request.mapping()
        for table in formats.read_pieces(self.pieces, self.request) if self.table is None else [self.table]:
            columns = table.select([*mapping.values(), *BOOKKEEPING.names])
            yield columns.rename_columns([*mapping, *BOOKKEEPING.names])

    def columns_listed(self) -> str:
        """For a message."""
        if not self.pieces:
            return ", ".join(self.present)
        request = self.request
        has_names = all(formats.has_names(piece, request, self.present) for piece in (self.pieces[0], self.pieces[-1]))
        return listed(self.present if has_names else plainly_columns(self.present, request.settings()), self.present)

    def locate(self, row: int, line: int) -> str:
        if self.pieces:
            return formats.locate(self.pieces[row >> 32], self.request, line)
        return "a row" if self.table is None else f"row {-line:,} of the frame"

    def check(self, counts: RowCounts, empty: list[str] | None = None) -> None:
        """Stop on an input that is mostly malformed or of no use. The `empty` columns never had a value."""
        request = self.request
        counts.check_malformed(request.place, request.spec.max_malformed, self.locate)
        if self.pieces and counts.read:
            require_values(self.pieces[0], request, [column for column in empty or () if column in request.settings()])
        counts.check_used(request.place)


def _as_arrow(frame: Any, origin: str) -> pa.Table:
    if type(frame).__module__.startswith("pandas"):
        # A named index counts as a column.
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
        return pa.table({str(name): _from_pandas(column) for name, column in frame.items()})
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(f"{origin} is a {type(frame).__name__}. Give a pandas, Arrow or Spark frame.")
    return pa.table(frame)


def _from_pandas(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects of several types, such as 311 among names.
        return pa.array(column.astype("string"), pa.string())


def read_small(place: str, spec: Table, needed: list[str]) -> pa.Table:
    """A small table that a command was given."""
    source = Input.of_files(Request(place, spec), list_files(place, spec.path or []))
    return read_whole(source, source.roles(), needed)[0]


def read_whole(source: Input, tables: Iterator[pa.Table], needed: list[str]) -> tuple[pa.Table, RowCounts]:
    """A column of text for each mapped role. Rows without one of the `needed` roles are counted out."""
    mapping = source.request.mapping()
    counts = RowCounts()
    schema = pa.schema([*((role, pa.string()) for role in mapping), *BOOKKEEPING])
    parts = [schema.empty_table()]
    for table in filter(len, tables):
        columns = {role: texts(table[role].combine_chunks()) for role in mapping}
        marks = RowMarks(table, counts)
        for role in needed:
            marks.drop(f"no {role}", columns[role].is_null().to_numpy(zero_copy_only=False))
        parts.append(pa.table([*columns.values(), *table.select(BOOKKEEPING.names)], schema).filter(marks.used))
    table = pa.concat_tables(parts)
    source.check(counts, [mapping[role] for role in needed if not pc.count(table[role]).as_py()])
    return table, counts
