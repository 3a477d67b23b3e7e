"""Arrays that stand side by side, and their groups of equal keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Arrays:
    """Parallel arrays. One that a source has no use for is None."""

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        """From the rows of a packed table, joined."""
        return cls(**{field.name: unpacked(table, field.name) for field in fields(cls)})

    def with_(self, **arrays: np.ndarray | None) -> Self:
        return replace(self, **arrays)

    def take(self, which: np.ndarray) -> Self:
        if which.dtype == bool and which.all():
            return self
        return replace(self, **{name: array[which] for name, array in vars(self).items() if array is not None})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def unpacked(table: pa.Table, column: str) -> Any:
    """The arrays in a column's cells, joined into a new one. None if the cells are null."""
    if not table[column][0].is_valid:
        return None
    return np.concatenate([chunk.flatten().to_numpy(zero_copy_only=False) for chunk in table[column].chunks])


def starts(values: np.ndarray) -> np.ndarray:
    """A mask of where each run of equal values begins."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def run_numbers(values: np.ndarray) -> np.ndarray:
    """For each value, the number of its run of equal values, from 0."""
    return np.cumsum(starts(values)) - 1


def ranges(first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`range(first, first + size)` for each pair, joined."""
    return np.repeat(first - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def pair_keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Two arrays of indexes as one of int64, which sorts by `high` and then by `low`."""
    return high.astype(np.int64, copy=False) << 32 | low


def distinct(values: np.ndarray) -> np.ndarray:
    """Sorted. For integers this is several times faster than `np.unique`."""
    values = np.sort(values)
    return values[starts(values)]


def spread(keys: np.ndarray, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each key in range(count) that occurs, with the indexes at which it does."""
    order = np.argsort(keys.astype(np.uint16 if count <= 1 << 16 else np.int64), kind="stable")
    sizes = np.bincount(keys, minlength=count)
    ends = np.cumsum(sizes)
    for key in np.flatnonzero(sizes):
        yield int(key), order[ends[key] - sizes[key] : ends[key]]
