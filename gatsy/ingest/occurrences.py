"""Occurrences: an entry for each artist that a row credits."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import lengths, present
from gatsy.arrays.hashing import hash_texts
from gatsy.arrays.parallel import Arrays, distinct
from gatsy.errors import InputError
from gatsy.ingest.credits import JOINT

# How often each id or name was written, and beside which name.
SPELLINGS = pa.schema([("spelling", pa.string()), ("name", pa.string()), ("rows", pa.int64())])
_NUMBERS = {"row": np.int64, "context": np.int64, "weight": np.float32, "position": np.float64}


@dataclass(frozen=True)
class Occurrences(Arrays):
    row: np.ndarray
    """The input row. Rows are numbered in the order of the files."""
    artist: np.ndarray
    """A hash of the id or name as written, until it is translated to the artist's index."""
    context: np.ndarray | None = None
    """A hash."""
    neighbor: np.ndarray | None = None
    weight: np.ndarray | None = None
    position: np.ndarray | None = None
    values: np.ndarray | None = None
    """[occurrences, d]"""

    @staticmethod
    def schema(artist: pa.DataType) -> pa.Schema:
        """In Spark, a row holds many occurrences, in one array for each field."""
        types = {name: pa.from_numpy_dtype(kind) for name, kind in _NUMBERS.items()}
        types |= {"artist": artist, "neighbor": artist, "values": pa.float32()}
        return pa.schema({name: pa.list_(kind) for name, kind in types.items()})

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        found = super().of(table)
        return found.with_(
            context=None if found.context is None else found.context.view(np.uint64),
            values=None if found.values is None else found.values.reshape(len(found.row), -1),
        )

    def without(self, unwanted: np.ndarray, reason: str, dropped: Counter[str]) -> Self:
        """A row that credits several artists is lost only with the last of them."""
        if unwanted.any():
            dropped[reason] += len(distinct(self.row)) - len(distinct(self.row[~unwanted]))
        return self.take(~unwanted)


def count_spellings(spelling: pa.Array, name: pa.Array | None = None) -> pa.Table:
    if name is not None:
        return sum_spellings([pa.table([spelling, name, np.ones(len(name), np.int64)], SPELLINGS)])
    counts = spelling.value_counts()
    return pa.table([counts.field(0), pa.nulls(len(counts), pa.string()), counts.field(1)], SPELLINGS)


def sum_spellings(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables([SPELLINGS.empty_table(), *tables])
    sums = table.group_by(["spelling", "name"], use_threads=False).aggregate([("rows", "sum")])
    return sums.rename_columns({"rows_sum": "rows"}).select(SPELLINGS.names).combine_chunks()


def to_occurrences(rows: pa.Table, place: str) -> tuple[Occurrences, list[pa.Table]]:
    """From parsed rows. Also the spellings that they hold."""
    column = {name: rows[name].combine_chunks() for name in rows.column_names}
    by_id = "artist" in column
    spelling, name, parent = _credits(column["artist" if by_id else "name"], column.get("name") if by_id else None)
    spellings = [count_spellings(spelling, name)]
    arrays = {"artist": hash_texts(spelling).view(np.int64)}

    if "neighbor" in column:
        # Every artist of a row pairs with every neighbor of that row.
        names = column["neighbor_name"].take(parent) if "neighbor_name" in column else None
        others, name, of_artist = _credits(column["neighbor"].take(parent), names)
        spellings.append(count_spellings(others, name))
        arrays = {"artist": arrays["artist"][of_artist], "neighbor": hash_texts(others).view(np.int64)}
        parent = parent[of_artist]

    for field in _NUMBERS.keys() & column.keys():
        arrays[field] = column[field].to_numpy()[parent].astype(_NUMBERS[field], copy=False)
    if "terms" in column:
        terms, counts = (column[name].take(parent) for name in ("terms", "counts"))
        arrays = {name: np.repeat(array, lengths(terms)) for name, array in arrays.items()}
        weight = pc.list_flatten(counts).to_numpy() * arrays.get("weight", np.float32(1))
        arrays |= {"context": pc.list_flatten(terms).to_numpy(), "weight": weight}
    if "context" in arrays:
        arrays["context"] = arrays["context"].view(np.uint64)
    if "values" in column:
        width = common_width(place, set(np.unique(lengths(column["values"])).tolist()))
        arrays["values"] = pc.list_flatten(column["values"]).to_numpy().reshape(rows.num_rows, width)[parent]
    return Occurrences(**arrays), spellings


def common_width(place: str, widths: set[int]) -> int:
    if len(widths) > 1:
        raise InputError(f"{place}.columns.values holds vectors of different lengths: {sorted(widths)[:5]}.")
    return max(widths, default=0)


def _credits(cells: pa.Array, names: pa.Array | None) -> tuple[pa.Array, pa.Array | None, np.ndarray]:
    """Each credit in these lists, its name, and the index of its list."""
    sizes = lengths(cells)
    spelling = pc.list_flatten(cells)
    parent = np.repeat(np.arange(len(cells)), sizes)
    if names is not None:
        names = _beside_each(names, sizes, parent)
    if not spelling.null_count:
        return spelling, names, parent
    known = present(spelling)
    return spelling.filter(known), None if names is None else names.filter(known), parent[known]


def _beside_each(names: pa.Array, sizes: np.ndarray, parent: np.ndarray) -> pa.Array:
    """Each id's name. One name beside several ids is the whole credit's, and is marked with the id's place in it."""
    counts = lengths(names)
    place = np.arange(len(parent)) - (np.cumsum(sizes) - sizes)[parent]
    paired = (counts == sizes)[parent]
    joint = ((counts == 1) & (sizes > 1))[parent]
    at = (np.cumsum(counts) - counts)[parent] + place * paired
    found = pc.list_flatten(names).take(pa.array(at, mask=~(paired | joint)))
    if not joint.any():
        return found
    numbers = [pa.array(each).cast(pa.string()) for each in (place, sizes[parent])]
    return pc.if_else(joint, pc.binary_join_element_wise("", *numbers, found, JOINT), found)
