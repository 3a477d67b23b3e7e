"""The Parquet tables of a run, each file written whole and recorded with its checksum."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gatsy.errors import Damaged
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json, Store, checksum

NEIGHBORS = pa.schema(
    [
        ("artist", pa.string()),
        ("rank", pa.int16()),
        ("neighbor", pa.string()),
        ("score", pa.float32()),
        ("support", pa.int32()),
        ("confidence", pa.float32()),
    ]
)
# What a run of version 0.2.0 has. Its embeddings have no bias either.
NEIGHBORS_0_2 = pa.schema(list(NEIGHBORS)[:4])
EMBEDDINGS = pa.schema([("artist", pa.string()), ("embedding", pa.list_(pa.float32())), ("bias", pa.float32())])
# `artist` and `neighbor` are values of `index` in graph/artists.
EDGES = pa.schema([("artist", pa.int32()), ("neighbor", pa.int32()), ("score", pa.float32()), ("shared", pa.int32())])
HELD_OUT_PARTS = 2


def tabulate_totals(totals: dict[str, np.ndarray]) -> pa.Table:
    """Return a row for each artist, with a column `NAME.FOLD` for each of the [artists, folds] arrays `totals`."""
    return pa.table(
        {f"{name}.{fold}": values[:, fold] for name, values in totals.items() for fold in range(HELD_OUT_PARTS)}
    )


def write_table(attempt: Attempt, folder: str, part: int, table: pa.Table) -> Json:
    """Write one part. Its name is fixed, so a task that runs twice leaves one file."""
    sink = pa.BufferOutputStream()
    text = [field.name for field in table.schema if field.type == pa.string() or field.name == "rank"]
    pq.write_table(table, sink, use_dictionary=text, row_group_size=131_072, write_statistics=["artist"])
    record = attempt.write(paths.part(folder, part), sink.getvalue().to_pybytes())
    if "artist" in table.column_names and table.num_rows:
        record["first"] = table["artist"][0].as_py()
    return record | {"rows": table.num_rows}


def read_file(store: Store, record: Json) -> bytes:
    data = store.read(record["path"])
    if data is None:
        raise Damaged(f"{store.address(record['path'])} is missing.")
    if checksum(data) != record["sha256"]:
        raise Damaged(f"{store.address(record['path'])} fails its checksum.")
    return data


def open_part(store: Store, record: Json) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(read_file(store, record)))


def under(records: list[Json], folder: str) -> list[Json]:
    """The records of the files in a run's folder, such as `graph/artists`, in order."""
    found = [record for record in records if paths.within_run(record["path"]).startswith(f"{folder}/")]
    return sorted(found, key=lambda record: record["path"])


def read_parts(store: Store, records: list[Json], folder: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Of `columns`, those that the files lack are left out."""
    for record in under(records, folder):
        yield open_part(store, record).read(columns)


def read_table(store: Store, records: list[Json], folder: str, columns: list[str] | None = None) -> pa.Table:
    return pa.concat_tables(read_parts(store, records, folder, columns))


def read_rows_of(store: Store, records: list[Json], folder: str, artist: str | int) -> list[Json]:
    """One artist's rows of a table that is sorted by artist. Only the row groups that may hold them are decoded."""
    parts = [record for record in under(records, folder) if record["rows"]]
    at = bisect_right([record["first"] for record in parts], artist)
    if not at:
        return []

    file = open_part(store, parts[at - 1])
    rows = []
    for group in range(file.num_row_groups):
        is_own = pc.equal(file.read_row_group(group, ["artist"])["artist"], artist)
        if pc.any(is_own).as_py():
            rows += file.read_row_group(group).filter(is_own).to_pylist()
    return rows
