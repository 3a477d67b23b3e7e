"""Arrow columns of any type, as text and as lists of text."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Unicode's white space, with the zero-width characters that come along when text is pasted.
_PADDING = " \0\t\r\n\u00a0\u2007\u202f\u3000\u200b\ufeff"


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def texts(cells: pa.Array) -> pa.Array:
    """The cells as trimmed strings, null where empty. Databases write a null as \\N."""
    if is_list(cells.type) or pa.types.is_struct(cells.type):
        written = [json.dumps(cell, ensure_ascii=False, default=str) if cell else None for cell in cells.to_pylist()]
        return pa.array(written, pa.string())
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    if pa.types.is_floating(cells.type):
        cells = _spelled(cells)

    trimmed = pc.utf8_trim(cells.cast(pa.string()), _PADDING)
    empty = pc.or_(pc.equal(trimmed, ""), pc.equal(trimmed, r"\N"))
    return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed


def _spelled(floats: pa.Array) -> pa.Array:
    """A column of ids with gaps is saved as floats, which Arrow would print as 1e+15."""
    floats = pc.if_else(pc.is_nan(floats), None, floats)
    whole = pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2.0**63))
    digits = floats.cast(pa.int64(), safe=False).cast(pa.string())
    return digits if pc.all(whole).as_py() else pc.if_else(whole, digits, floats.cast(pa.string()))


def text_lists(cells: pa.Array, separators: Sequence[str] = ()) -> pa.ListArray:
    """Each cell as the list of the strings that it holds. A null among them is nobody."""
    if separators and not is_list(cells.type):
        longest_first = sorted(separators, key=len, reverse=True)
        cells = pc.split_pattern_regex(texts(cells), "|".join(map(re2_literal, longest_first)))
    if is_list(cells.type):
        return lists(texts(pc.list_flatten(cells)), lengths(cells))
    return pa.ListArray.from_arrays(np.arange(len(cells) + 1, dtype=np.int32), texts(cells))


def compacted(cells: pa.Array) -> pa.Array:
    """Lists without their nulls."""
    values = pc.list_flatten(cells)
    if not values.null_count:
        return cells
    parent = np.repeat(np.arange(len(cells)), lengths(cells))
    return lists(values.drop_null(), np.bincount(parent[present(values)], minlength=len(cells)))


def lists(values: pa.Array, sizes: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32), values)


def to_list_array(vectors: np.ndarray) -> pa.ListArray:
    """Convert [rows, d] to a list for each row."""
    return lists(pa.array(vectors.ravel()), np.full(len(vectors), vectors.shape[1]))


def lengths(cells: pa.Array) -> np.ndarray:
    return pc.list_value_length(cells).fill_null(0).to_numpy()


def present(cells: pa.Array) -> np.ndarray:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def re2_literal(text: str) -> str:
    """`re.escape` for Arrow's regular expressions."""
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)


def containing(cells: pa.Array, character: str) -> np.ndarray:
    """For an ASCII character. Most blocks of text have none, which one search of their bytes shows."""
    if not (np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord(character)).any():
        return np.zeros(len(cells), bool)
    return pc.match_substring(cells, character).to_numpy(zero_copy_only=False)
