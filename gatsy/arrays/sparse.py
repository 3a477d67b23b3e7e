"""CSR arrays, for code that runs on numpy and on torch alike."""

import sys
from dataclasses import dataclass
from typing import Any


def get_namespace(array: Any) -> Any:
    """Return the module of `array`: numpy or torch."""
    return sys.modules[type(array).__module__.partition(".")[0]]


@dataclass(frozen=True)
class CsrArrays:
    indptr: Any  # [rows + 1] int64
    indices: Any  # [entries] int32
    values: Any  # [entries]

    def locate_rows(self, rows: Any) -> tuple[Any, Any]:
        """For each entry of `rows`, return the index in `rows` of its row, and its index in `indices`."""
        xp = get_namespace(self.indptr)
        starts = self.indptr[rows]
        sizes = self.indptr[rows + 1] - starts
        repeat = getattr(xp, "repeat_interleave", None) or xp.repeat
        row_indices = repeat(xp.arange(len(rows), device=rows.device), sizes)
        offsets = starts + sizes - sizes.cumsum(0)
        return row_indices, xp.arange(len(row_indices), device=rows.device) + offsets[row_indices]

    def select_block(self, rows: Any, columns: Any) -> tuple[Any, Any, Any]:
        """Return the entries in `rows` x sorted `columns`: their indices in both, and their values."""
        row_indices, entries = self.locate_rows(rows)
        column_indices, is_inside = locate_sorted(columns, self.indices[entries])
        return row_indices[is_inside], column_indices[is_inside], self.values[entries[is_inside]]


def locate_sorted(sorted_values: Any, queries: Any) -> tuple[Any, Any]:
    """Return an index into the non-empty `sorted_values` for each query, and whether the query is at that index."""
    indices = get_namespace(queries).searchsorted(sorted_values, queries).clip(max=len(sorted_values) - 1)
    return indices, sorted_values[indices] == queries
