"""Nested fields, by dotted name, to flat columns."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import is_list, lengths, lists
from gatsy.errors import InputError

Path = tuple[str, ...]
# Field names to their own subtrees; a leaf is empty.
Tree = dict[str, Any]
# A field that every record in a list has: its place there, from 0.
INDEX = "_index"
# Ends the path of a record that is wanted as one cell, beside fields of its own.
_ITSELF = "\0"
DEEPEST = 100
_SAMPLE = 2000


def leaves(fields: Any, parent: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    """Each field of a schema or struct that is no record itself."""
    for field in fields:
        kind = field.type
        while is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from leaves(kind, (*parent, field.name))
            if is_list(field.type):
                yield (*parent, field.name, INDEX), pa.int64()
        else:
            yield (*parent, field.name), field.type


def too_deep(origin: str) -> InputError:
    return InputError(
        f"{origin} is nested over {DEEPEST} levels deep, which is the limit. Check that it is the right file."
    )


def fields_of(records: list[Any], origin: str) -> dict[Path, pa.DataType]:
    """As `leaves`, for a sample of decoded JSON. A field is text, or a list of it."""
    found: dict[Path, pa.DataType] = {}

    def visit(value: Any, path: Path, depth: int, kind: pa.DataType) -> None:
        if depth > DEEPEST:
            raise too_deep(origin)
        if isinstance(value, dict):
            for key, inner in value.items():
                visit(inner, (*path, key), depth + 1, pa.string())
        elif isinstance(value, list) and value:
            if isinstance(value[0], dict):
                found[*path, INDEX] = pa.string()
            for inner in value[:: len(value) // 20 + 1]:
                visit(inner, path, depth + 1, pa.list_(pa.string()))
        elif value is None or value == []:
            found.setdefault(path, pa.null())
        elif not is_list(found.get(path, pa.null())):
            found[path] = kind

    for record in records[:: len(records) // _SAMPLE + 1]:
        visit(record, (), 0, pa.string())
    found.pop((), None)
    return found


def to_leaves(paths: dict[str, Path]) -> dict[str, Path]:
    """The paths, of which none now leads through another, as `track.artist` does through `track`."""
    inner = {path[:depth] for path in paths.values() for depth in range(1, len(path))}
    return {column: (*path, _ITSELF) if path in inner else path for column, path in paths.items()}


def to_arrow(records: list[Any], paths: dict[str, Path], origin: str) -> pa.StructArray:
    """Only the wanted fields of decoded JSON, as text, whatever shapes the records mix."""

    def convert(values: list[Any], fields: Tree, depth: int) -> pa.Array:
        if depth > DEEPEST:
            raise too_deep(origin)
        kinds = set(map(type, values)) - {type(None)}
        if list in kinds:
            cells = [value if type(value) is list else [] if value is None else [value] for value in values]
            items = convert([item for cell in cells for item in cell], fields, depth + 1)
            return lists(items, np.fromiter(map(len, cells), int, len(cells)))
        if fields:
            found = [value if type(value) is dict else {} for value in values]
            children = [
                convert(values if key == _ITSELF else [each.get(key) for each in found], below, depth + 1)
                for key, below in fields.items()
            ]
            return pa.StructArray.from_arrays(children, list(fields))
        return pa.array(values if kinds <= {str} else list(map(_spelled, values)), pa.string())

    return convert(records, _tree(paths) or {"": {}}, 0)


def _spelled(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    if type(value) is float:
        # With a fourth decimal, 1.234 cannot be taken for grouped thousands.
        written = repr(value)
        return str(int(value)) if value.is_integer() else written + "0" * (written[-4:-3] == "." and "e" not in written)
    return str(value) if type(value) is int else msgspec.json.encode(value).decode()


def _tree(paths: dict[str, Path]) -> Tree:
    root: Tree = {}
    for path in paths.values():
        node = root
        for key in path:
            node = node.setdefault(key, {})
    return root


def flatten(records: pa.Array, paths: dict[str, Path]) -> tuple[pa.Table, np.ndarray]:
    """A row for each innermost record on the paths, and its index in `records`. A list of values stays one cell."""
    columns, origin = _flatten(records, _tree(paths), ())
    origin = np.arange(len(records)) if origin is None else origin
    table = pa.table([origin, *(columns[path] for path in paths.values())], ["", *paths])
    return table.remove_column(0), origin


def _flatten(values: pa.Array, fields: Tree, path: Path) -> tuple[dict[Path, pa.Array], np.ndarray | None]:
    """The columns under `values`, and each row's index in `values` if lists multiplied the rows."""
    if not fields:
        return {path: values.dictionary_decode() if pa.types.is_dictionary(values.type) else values}, None
    if is_list(values.type):
        # An empty list still gives a row, so that it is counted.
        sizes = lengths(values)
        parents = np.repeat(np.arange(len(values)), np.maximum(sizes, 1))
        real = sizes[parents] > 0
        inner = pc.list_flatten(values).take(pa.array(np.cumsum(real) - 1, mask=~real))
        real_fields = {key: below for key, below in fields.items() if key != INDEX}
        columns, deeper = _flatten(inner, real_fields, path) if real_fields else ({}, None)
        if INDEX in fields:
            index = np.arange(len(parents)) - np.searchsorted(parents, parents)
            columns[*path, INDEX] = pa.array(index if deeper is None else index[deeper])
        return columns, parents if deeper is None else parents[deeper]

    parts = [_flatten(pc.struct_field(values, [key]), below, (*path, key)) for key, below in fields.items()]
    spreading = [parents for _, parents in parts if parents is not None]
    if len(spreading) > 1:
        raise InputError(f"the columns under {'.'.join(path) or 'each record'} lie in separate lists. Map one list.")
    merged: dict[Path, pa.Array] = {}
    for columns, own in parts:
        repeat = spreading and own is None
        merged |= {key: column.take(spreading[0]) if repeat else column for key, column in columns.items()}
    return merged, spreading[0] if spreading else None
