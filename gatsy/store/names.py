"""A run's record of who is who: the spellings that it merged and split, and the ids that it made from names."""

import pyarrow as pa
import pyarrow.compute as pc

from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.tables import read_table, under

# `written` is a cell as an input has it. Its `artist` is an id, and it is `split` if it credits others too.
NAMES = pa.schema([("written", pa.string()), ("artist", pa.string()), ("rows", pa.int64()), ("split", pa.bool_())])


def read_names(store: Store, manifest: Json) -> pa.Table:
    files = manifest["files"]
    return read_table(store, files, paths.NAMES) if under(files, paths.NAMES) else NAMES.empty_table()


def storable_names(names: pa.Table, kept: pa.Array, withheld: pa.Array, fewest_rows: int) -> pa.Table:
    """The rows about the `kept` artists, without what they would tell of those who have too few listeners.

    The `withheld` artists' spellings have no count, and a credit goes if it names one of them or is a rare pair.
    """
    is_withheld = pc.is_in(names["artist"], withheld)
    telling = names.filter(is_withheld)["written"].combine_chunks()
    is_private = pc.or_(pc.is_in(names["written"], telling), pc.less(names["rows"], fewest_rows))
    is_stored = pc.and_not(pc.is_in(names["artist"], kept), pc.and_(names["split"], is_private))
    rows = pc.if_else(is_withheld, None, names["rows"])
    return names.set_column(NAMES.get_field_index("rows"), "rows", rows).filter(is_stored)


def ids_from_names(store: Store, manifest: Json) -> list[str]:
    """Every id that this run, or a live one before it, made from a name."""
    if under(manifest["files"], paths.NAME_IDS):
        return read_table(store, manifest["files"], paths.NAME_IDS)["id"].to_pylist()
    if "requested_id" in manifest:
        return []
    # Version 0.2.0 did not list them. There, such an id is its artist's name.
    artists = read_table(store, manifest["files"], paths.ARTISTS, ["id", "name"])
    return artists.filter(pc.field("id") == pc.field("name"))["id"].to_pylist()


def spellings_of(store: Store, manifest: Json) -> pa.Table:
    """`id` and `name`: each artist under its own name, and under each spelling that was merged into it."""
    artists = read_table(store, manifest["files"], paths.ARTISTS, ["id", "name"])
    merged = read_names(store, manifest).filter(~pc.field("split")).select(["artist", "written"])
    return pa.concat_tables([artists, merged.rename_columns(artists.column_names)])
