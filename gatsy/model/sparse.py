"""Sparse matrices on the device. No product holds a vector for each entry."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from gatsy.arrays.sparse import CsrArrays, locate_sorted
from gatsy.distributed.collectives import all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.model.topk import get_element_budget

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
# Sorting takes about so many 4-byte temporaries for each entry.
_ELEMENTS_PER_SORTED_ENTRY = 16
_MAX_SORT_BLOCKS = 16


@dataclass(frozen=True)
class CsrMatrix(CsrArrays):
    """A row's entries are in any order, and a column may repeat. In neighbor lists the best entry comes first."""

    indptr: Tensor
    indices: Tensor
    values: Tensor
    column_count: int

    @classmethod
    def from_sizes(cls, sizes: Tensor, columns: Tensor, values: Tensor, column_count: int) -> "CsrMatrix":
        return cls(F.pad(sizes.cumsum(0), (1, 0)), columns.int(), values, column_count)

    @classmethod
    def from_coo(cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> "CsrMatrix":
        """Group the entries by row, keeping their order within a row."""
        order = rows.int().argsort(stable=True)
        return cls.from_sizes(torch.bincount(rows, minlength=shape[0]), columns[order], values[order], shape[1])

    @classmethod
    def from_padded(cls, columns: Tensor, values: Tensor, column_count: int) -> "CsrMatrix":
        """Convert [rows, k] lists, in which a column of -1 is padding."""
        mask = columns >= 0
        return cls.from_sizes(mask.sum(1), columns[mask], values[mask], column_count)

    @classmethod
    def from_arrays(cls, arrays: CsrArrays) -> "CsrMatrix":
        """Wrap a square matrix of numpy arrays, on the host."""
        indptr, indices, values = map(torch.from_numpy, (arrays.indptr, arrays.indices, arrays.values))
        return cls(indptr, indices, values, len(indptr) - 1)

    @classmethod
    def empty(cls, size: int, device: torch.device) -> "CsrMatrix":
        sizes = torch.zeros(size, dtype=torch.long, device=device)
        return cls.from_sizes(sizes, sizes[:0], sizes[:0].float(), size)

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def entry_count(self) -> int:
        return len(self.indices)

    @property
    def row_sizes(self) -> Tensor:
        return self.indptr.diff()

    def get_row_ids(self) -> Tensor:
        """Return each entry's row."""
        return self.expand_rows(torch.arange(self.row_count, dtype=torch.int32, device=self.indptr.device))

    def get_ranks(self) -> Tensor:
        """Return each entry's index within its row."""
        return torch.arange(self.entry_count, device=self.indptr.device) - self.expand_rows(self.indptr[:-1])

    def get_keys(self) -> Tensor:
        """Return each entry's index in the flattened dense matrix."""
        return self.get_row_ids().long().mul_(self.column_count).add_(self.indices)

    def expand_rows(self, row_values: Tensor) -> Tensor:
        """Map [rows] to [entries]."""
        return row_values.repeat_interleave(self.row_sizes, output_size=self.entry_count)

    def to(self, device: torch.device) -> "CsrMatrix":
        return CsrMatrix(self.indptr.to(device), self.indices.to(device), self.values.to(device), self.column_count)

    def resize(self, size: int) -> "CsrMatrix":
        """Append empty rows and columns to a square matrix, up to `size` of each."""
        indptr = F.pad(self.indptr, (0, size - self.row_count), value=self.entry_count)
        return CsrMatrix(indptr, self.indices, self.values, size)

    def with_values(self, values: Tensor) -> "CsrMatrix":
        return replace(self, values=values)

    def scale(self, row_factors: Tensor, column_factors: Tensor | None = None) -> "CsrMatrix":
        values = self.expand_rows(row_factors).mul_(self.values)
        if column_factors is not None:
            values *= column_factors.index_select(0, self.indices)
        return self.with_values(values)

    def sum_rows(self) -> Tensor:
        return torch.segment_reduce(self.values, "sum", offsets=self.indptr, unsafe=True)

    def sum_columns(self) -> Tensor:
        return self.values.new_zeros(self.column_count).index_add_(0, self.indices, self.values)

    def normalize_rows(self) -> "CsrMatrix":
        """Scale each row to a sum of 1."""
        return self.scale(1 / self.sum_rows().clamp(min=1e-30))

    def normalize_symmetric(self) -> "CsrMatrix":
        """Return D^-1/2 W D^-1/2 of a symmetric matrix."""
        factors = self.sum_rows().clamp(min=1e-30).rsqrt()
        return self.scale(factors, factors)

    def filter_entries(self, mask: Tensor) -> "CsrMatrix":
        entries = mask.nonzero()[:, 0]
        if len(entries) == self.entry_count:
            return self
        indptr = torch.searchsorted(entries, self.indptr)
        return CsrMatrix(indptr, self.indices[entries], self.values[entries], self.column_count)

    def truncate_rows(self, k: int | None) -> "CsrMatrix":
        """Keep each row's first `k` entries, or all if `k` is None."""
        sizes = self.row_sizes
        if k is None or not (sizes > k).any():
            return self
        truncated = replace(self, indptr=F.pad(sizes.clamp(max=k).cumsum(0), (1, 0)))
        entries = (self.indptr - truncated.indptr)[:-1].repeat_interleave(truncated.row_sizes)
        entries += torch.arange(len(entries), device=entries.device)
        return replace(truncated, indices=self.indices[entries], values=self.values[entries])

    def slice_rows(self, rows: slice) -> "CsrMatrix":
        """Return a view of consecutive rows."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        return CsrMatrix(indptr - entries.start, self.indices[entries], self.values[entries], self.column_count)

    def select_rows(self, rows: Tensor) -> "CsrMatrix":
        entries = self.locate_rows(rows)[1]
        sizes = self.indptr[rows + 1] - self.indptr[rows]
        return CsrMatrix.from_sizes(sizes, self.indices[entries], self.values[entries], self.column_count)

    def transpose(self, rows: slice | None = None) -> "CsrMatrix":
        """Return `rows` of the transpose, by default all."""
        rows = rows or slice(0, self.column_count)
        block = self.filter_entries((self.indices >= rows.start) & (self.indices < rows.stop))
        shape = rows.stop - rows.start, self.row_count
        return CsrMatrix.from_coo(block.indices - rows.start, block.get_row_ids(), block.values, shape)

    def coalesce(self, reduce: str) -> "CsrMatrix":
        """Sort each row by column, and reduce the values of a repeated column by "sum", "amax" or "amin"."""
        if not self.entry_count:
            return self
        keys, order = self.get_keys().sort(stable=True)
        keys, groups = keys.unique_consecutive(return_inverse=True)
        values = self.values.new_empty(len(keys))
        values.scatter_reduce_(0, groups, self.values.index_select(0, order), reduce, include_self=False)
        row_starts = torch.arange(self.row_count + 1, device=keys.device) * self.column_count
        return CsrMatrix(
            torch.searchsorted(keys, row_starts), (keys % self.column_count).int(), values, self.column_count
        )

    def sort_by_value(self) -> "CsrMatrix":
        """Sort each row, stably and greatest first."""
        order = self.values.argsort(descending=True, stable=True)
        order = order[self.get_row_ids()[order].argsort(stable=True)]
        return replace(self, indices=self.indices[order], values=self.values[order])

    def look_up(self, pairs: "CsrMatrix") -> Tensor:
        """Return the value at each entry of `pairs`, or 0. This matrix must be coalesced, and have the same shape."""
        if not self.entry_count:
            return self.values.new_zeros(pairs.entry_count)
        entries, is_present = locate_sorted(self.get_keys(), pairs.get_keys())
        return self.values[entries] * is_present

    def to_padded(self, width: int) -> tuple[Tensor, Tensor]:
        """Return each row's first `width` columns and values, padded with -1 and -inf."""
        mask = torch.arange(width, device=self.indptr.device) < self.row_sizes[:, None]
        truncated = self.truncate_rows(width)
        columns = self.indices.new_full(mask.shape, -1).masked_scatter_(mask, truncated.indices)
        return columns, self.values.new_full(mask.shape, -torch.inf).masked_scatter_(mask, truncated.values)

    def to_torch(self) -> Tensor:
        shape = self.row_count, self.column_count
        return torch.sparse_csr_tensor(self.indptr, self.indices.long(), self.values, shape)

    def spmm(self, dense: Tensor) -> Tensor:
        """Multiply by [columns, d], which gives [rows, d]."""
        # embedding_bag takes offsets of the type of its indices.
        if self.entry_count >= 2**31:
            return torch.cat([self.slice_rows(rows).spmm(dense) for rows in split_range(slice(0, self.row_count), 2)])
        if not self.entry_count:
            return dense.new_zeros(self.row_count, dense.shape[1])
        offsets, weights = self.indptr[:-1].int(), self.values.to(dense.dtype)
        return F.embedding_bag(self.indices, dense.contiguous(), offsets, mode="sum", per_sample_weights=weights)

    def sddmm(self, row_vectors: Tensor, column_vectors: Tensor) -> Tensor:
        """Return the dot product of each entry's vectors, from [rows, d] and [columns, d]."""
        if not self.entry_count:
            return row_vectors.new_zeros(0)
        pattern = self.with_values(row_vectors.new_zeros(self.entry_count)).to_torch()
        return torch.sparse.sampled_addmm(pattern, row_vectors.contiguous(), column_vectors.contiguous().T).values()


def add_matrices(matrices: Sequence[CsrMatrix]) -> CsrMatrix:
    """Return the sum, uncoalesced: each row has the entries of one matrix after another."""
    first = matrices[0]
    if len(matrices) == 1:
        return first
    indptr = torch.stack([matrix.indptr for matrix in matrices]).sum(0)
    entry_count = sum(matrix.entry_count for matrix in matrices)
    indices, values = first.indices.new_empty(entry_count), first.values.new_empty(entry_count)
    cursors = indptr[:-1]
    for matrix in matrices:
        entries = matrix.expand_rows(cursors - matrix.indptr[:-1])
        entries += torch.arange(matrix.entry_count, device=indptr.device)
        indices.index_copy_(0, entries, matrix.indices)
        values.index_copy_(0, entries, matrix.values)
        cursors = cursors + matrix.row_sizes
    return CsrMatrix(indptr, indices, values, first.column_count)


def split_range(rows: slice, block_count: int) -> list[slice]:
    bounds = [rows.start + (rows.stop - rows.start) * index // block_count for index in range(block_count + 1)]
    return [slice(*pair) for pair in pairwise(bounds)]


def add_transposes(matrices: Sequence[CsrMatrix], rows: slice) -> Iterator[CsrMatrix]:
    """Yield `rows` of the uncoalesced sum of `matrices` and their transposes, in blocks that bound the memory."""
    share = (rows.stop - rows.start) / matrices[0].row_count
    element_count = 2 * share * sum(matrix.entry_count for matrix in matrices) * _ELEMENTS_PER_SORTED_ENTRY
    block_count = min(1 + int(element_count / get_element_budget(matrices[0].indptr.device)), _MAX_SORT_BLOCKS)
    for block in split_range(rows, block_count):
        yield add_matrices(
            [part for matrix in matrices for part in (matrix.slice_rows(block), matrix.transpose(block))]
        )


def symmetrize(matrix: CsrMatrix, context: DistributedContext) -> CsrMatrix:
    """Return the coalesced elementwise maximum of `matrix` and its transpose."""
    blocks = [block.coalesce("amax") for block in add_transposes([matrix], context.get_shard(matrix.row_count))]
    arrays = zip(*((block.row_sizes, block.indices, block.values) for block in blocks), strict=True)
    sizes, indices, values = (all_gather_rows(torch.cat(parts), context) for parts in arrays)
    return CsrMatrix.from_sizes(sizes, indices, values, matrix.column_count)
