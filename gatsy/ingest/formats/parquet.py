"""Parquet files, and other Arrow tables."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from gatsy.ingest.accounting import DROPPED_AS, LINE
from gatsy.ingest.columns import Request, resolve
from gatsy.ingest.files import Piece
from gatsy.ingest.formats import nested

_BATCH_CELLS = 1 << 21


def columns(piece: Piece, request: Request, wanted: dict[str, str]) -> dict[str, pa.DataType]:
    return columns_of(pq.read_schema(piece.open()))


def columns_of(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {".".join(path): kind for path, kind in nested.leaves(schema)}


def find_paths(wanted: dict[str, str], schema: pa.Schema, origin: str) -> dict[str, nested.Path]:
    present = {".".join(path): path for path, _ in nested.leaves(schema)}
    return {column: present[name] for column, name in resolve(wanted, present, origin, are_names=True).items()}


def read(piece: Piece, request: Request, wanted: dict[str, str]) -> Iterator[pa.Table]:
    file = pq.ParquetFile(piece.open(), page_checksum_verification=True)
    paths = find_paths(wanted, file.schema_arrow, piece.file.path)
    count = file.num_row_groups
    size = piece.file.size
    groups = [group for group in range(count) if piece.start <= group * size // count < piece.end]
    if not groups:
        return

    roots = sorted({path[0] for path in paths.values()})
    before = sum(file.metadata.row_group(group).num_rows for group in range(groups[0]))
    for batch in file.iter_batches(_BATCH_CELLS // max(4, len(roots)), groups, roots, use_threads=False):
        yield flattened(batch, paths, before)
        before += batch.num_rows


def flattened(batch: pa.RecordBatch, paths: dict[str, nested.Path], before: int) -> pa.Table:
    """`before` records came before this batch. No row is dropped, unless one of the paths is DROPPED_AS."""
    table, origin = nested.flatten(batch.to_struct_array(), paths)
    # A negative line is the number of a record.
    table = table.append_column(LINE, pa.array(-((before + origin) % (2**31 - 1)) - 1, pa.int32()))
    if DROPPED_AS in paths:
        return table
    return table.append_column(DROPPED_AS, pa.nulls(table.num_rows, pa.string()))
