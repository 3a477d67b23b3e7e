"""Each artist's likely neighbors, from an inverted file, so that a large graph's pairs need not all be scored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gatsy.distributed.collectives import all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import normalize_rows
from gatsy.model.sparse import CsrMatrix
from gatsy.model.topk import select_top_k_unstable, split_by_budget
from gatsy.scoring.scorer import Scorer

# Each of these is multiplied by the root of the number of columns.
_CELLS = 2
_MIN_CANDIDATES = 4
_MAX_CANDIDATES = 32

_K_MEANS_ITERATIONS = 5
_SAMPLES_PER_CELL = 24
# A nearly empty cell would cost as much as a full one.
_MIN_SAMPLES_PER_CELL = 4
_MAX_BLOCK_ROWS = 2048
_PROBE_SAMPLE_SIZE = 256
_PROBES_PER_ROW = 12
# A cell is in range of a row if its similarity is this fraction of the nearest cell's.
_MIN_RELATIVE_SIMILARITY = 0.4
# The fraction of the sampled rows that a cell must be in range of.
_MIN_PROBE_FRACTION = 0.02
# So many columns with the greatest bias, and all whose direct term is this large, are always scored.
_HIGH_BIAS_COUNT = 512
_MIN_DIRECT_TERM = 0.045


@dataclass(frozen=True)
class InvertedFile:
    """The columns, in cells around k-means centroids. Rows of one cell share their candidates, as one dense block."""

    scorer: Scorer
    is_column: Tensor  # [artists]
    high_bias_columns: Tensor
    centroids: Tensor  # [cells, d]
    cells: Tensor  # [artists]
    members: CsrMatrix  # cells x artists

    @classmethod
    def build(cls, scorer: Scorer, is_column: Tensor, context: DistributedContext) -> "InvertedFile":
        columns = is_column.nonzero()[:, 0]
        high_bias_columns = columns[scorer.bias[columns].topk(min(_HIGH_BIAS_COUNT, len(columns))).indices]
        centroids = _fit_k_means(scorer.embeddings, columns, round(_CELLS * math.sqrt(len(columns))), context)
        cells = _assign_cells(scorer.embeddings, centroids, context)
        members = _group_by_cell(cells[columns], columns, (len(centroids), len(cells)))
        return cls(scorer, is_column, high_bias_columns, centroids, cells, members)

    def iterate_blocks(self, rows: Tensor, context: DistributedContext) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield this rank's share of `rows`, a cell at a time, each with its sorted candidates."""
        by_cell = _group_by_cell(self.cells[rows], rows, (len(self.centroids), len(self.cells)))
        cells = by_cell.indices.long().split(by_cell.row_sizes.tolist())
        blocks = [block for cell in cells for block in cell.split(_MAX_BLOCK_ROWS) if len(block)]
        for block in blocks[context.rank :: context.world_size]:
            yield block, self._select_candidates(block)

    def _select_candidates(self, rows: Tensor) -> Tensor:
        """Probe the cells that are nearest to most of a sample of `rows`.

        Beyond the minimum of candidates only cells in range are probed, so well-separated genres cost less.
        """
        sample = rows[:: -(-len(rows) // _PROBE_SAMPLE_SIZE)]
        similarities = self.scorer.embeddings[sample] @ self.centroids.T
        top_similarities, top_cells = similarities.topk(min(_PROBES_PER_ROW, len(self.centroids)))
        reciprocal_ranks = 1 / torch.arange(1, top_cells.shape[1] + 1, device=rows.device).expand_as(top_cells)
        votes = (1e-3 * similarities.mean(0)).index_add_(0, top_cells.flatten(), reciprocal_ranks.flatten())
        in_range_counts = (similarities >= _MIN_RELATIVE_SIMILARITY * top_similarities[:, :1]).sum(0)
        is_in_range = in_range_counts > _MIN_PROBE_FRACTION * len(sample)

        cells = votes.argsort(descending=True, stable=True)
        cells = cells[is_in_range[cells] | self._mask_prefix(cells, _MIN_CANDIDATES)]
        cells = cells[self._mask_prefix(cells, _MAX_CANDIDATES)]
        candidates = [self.members.select_rows(cells).indices, self.high_bias_columns]
        for lists in self.scorer.direct.values():
            entries = lists.locate_rows(rows)[1]
            neighbors = lists.indices[entries]
            candidates.append(neighbors[(lists.values[entries] >= _MIN_DIRECT_TERM) & self.is_column[neighbors]])
        return torch.cat(candidates).unique()

    def _mask_prefix(self, cells: Tensor, candidates_per_root: int) -> Tensor:
        """Mark the first `cells`, until they hold `candidates_per_root` times the root of the number of columns."""
        sizes = self.members.row_sizes[cells]
        return sizes.cumsum(0) - sizes < candidates_per_root * math.sqrt(self.members.entry_count)


def _fit_k_means(embeddings: Tensor, rows: Tensor, cell_count: int, context: DistributedContext) -> Tensor:
    """Return the centroids of spherical k-means on a sample of `rows`, which is drawn on the CPU."""
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[: _SAMPLES_PER_CELL * cell_count]
    sample = normalize_rows(embeddings[rows[order.to(rows.device)]])
    centroids = sample[:cell_count]
    sample_rows = torch.arange(len(sample), device=rows.device)
    for _ in range(_K_MEANS_ITERATIONS):
        members = _group_by_cell(_assign_cells(sample, centroids, context), sample_rows, (len(centroids), len(sample)))
        centroids = normalize_rows(members.spmm(sample) + 1e-3 * centroids)
        centroids = centroids[members.row_sizes >= members.row_sizes.max().clamp(max=_MIN_SAMPLES_PER_CELL)]
    return centroids


def _assign_cells(embeddings: Tensor, centroids: Tensor, context: DistributedContext) -> Tensor:
    chunks = split_by_budget(context.select_shard(embeddings), len(centroids))
    return all_gather_rows(
        torch.cat([select_top_k_unstable(chunk @ centroids.T, 1)[0][:, 0] for chunk in chunks]), context
    )


def _group_by_cell(cells: Tensor, members: Tensor, shape: tuple[int, int]) -> CsrMatrix:
    return CsrMatrix.from_coo(cells, members, torch.ones(len(cells), device=cells.device), shape)
