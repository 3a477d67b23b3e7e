"""What the reranker knows of a pair of artists. The features' order and values are part of the stored format."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gatsy.distributed.context import DistributedContext
from gatsy.model.sparse import CsrMatrix
from gatsy.model.topk import split_by_budget
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import compute_scale
from gatsy.scoring.scorer import Scorer

_NEAREST_COUNT = 20
# Paths leave an artist by its strongest edges only, which bounds the work on hubs.
_MAX_PATH_DEGREE = 128


@dataclass(frozen=True)
class AuxiliarySignals:
    """What the sources other than given edges say. It does not change when edges are hidden."""

    scorer: Scorer
    """Without a direct term."""
    counts: list[Tensor]
    """For each log or source of terms, the [artists] listeners, playlists or terms."""
    lists: list[CsrMatrix]
    """Those sources' lists, coalesced, and scaled so that a typical strong edge is 1."""
    nearest: CsrMatrix
    """Each artist's nearest under `scorer`, with weights that fall with the rank and sum to 1."""

    @classmethod
    def build(
        cls, scorer: Scorer, counts: list[Tensor], lists: list[CsrMatrix], context: DistributedContext
    ) -> "AuxiliarySignals":
        rows = torch.arange(scorer.artist_count, device=context.device)
        nearest = find_top_k(scorer, rows, _NEAREST_COUNT, context).to_matrix(scorer.artist_count)
        nearest = nearest.with_values(1 / (nearest.get_ranks() + 3.0)).normalize_rows()
        scaled = [matrix.with_values(matrix.values / compute_scale(matrix)).coalesce("sum") for matrix in lists]
        return cls(scorer, counts, scaled, nearest)


class PathCounter:
    """Exact counts of the short paths between two artists. Dot products estimate them only with noise."""

    def __init__(self, edges: CsrMatrix) -> None:
        self.edges = edges.normalize_symmetric()
        if (edges.row_sizes > _MAX_PATH_DEGREE).any():
            self.edges = self.edges.sort_by_value().truncate_rows(_MAX_PATH_DEGREE)
        self.inverse_degrees = 1 / edges.row_sizes.clamp(min=1)
        self._buffer = self.inverse_degrees[:0]

    def count_paths(self, first_steps: CsrMatrix, pairs: CsrMatrix) -> list[Tensor]:
        """Return five counts and weighted sums of paths of two and three edges, for each entry of `pairs`.

        `first_steps` has the rows of `pairs`, and holds the paths' first edges.
        """
        second_steps = self.edges.select_rows(first_steps.indices)
        last_steps = self.edges.select_rows(pairs.indices)
        artist_count = pairs.column_count
        first_offsets, pair_offsets = (matrix.get_row_ids().long() * artist_count for matrix in (first_steps, pairs))
        two_hop_keys = second_steps.expand_rows(first_offsets) + second_steps.indices
        pair_keys = pair_offsets + pairs.indices
        last_step_keys = last_steps.expand_rows(pair_offsets) + last_steps.indices

        if len(self._buffer) < pairs.row_count * artist_count:
            self._buffer = self.inverse_degrees.new_zeros(pairs.row_count * artist_count)
        buffer = self._buffer
        counts = []
        for weights, last_weights in (
            (torch.ones_like(second_steps.values), torch.ones_like(last_steps.values)),
            (300 * second_steps.scale(first_steps.values).values, last_steps.values),
            (20 * second_steps.expand_rows(self.inverse_degrees[first_steps.indices]), None),
        ):
            counts.append(buffer.index_add_(0, two_hop_keys, weights).index_select(0, pair_keys))
            if last_weights is not None:
                counts.append(last_steps.with_values(last_weights * buffer.index_select(0, last_step_keys)).sum_rows())
            buffer.index_fill_(0, two_hop_keys, 0)
        return counts


class PairFeatures:
    def __init__(self, edges: CsrMatrix, embeddings: Tensor, bias: Tensor, signals: AuxiliarySignals | None) -> None:
        """`edges` is the undirected graph of given edges, `embeddings` its term, and `bias` that of all sources."""
        self.signals = signals
        self.paths = PathCounter(edges)
        self.is_cold = edges.row_sizes == 0
        neighbor_mean = edges.with_values(edges.expand_rows(self.paths.inverse_degrees))
        embeddings = embeddings.contiguous()
        self.vector_pairs = [(embeddings, neighbor_mean.spmm(embeddings))]

        degrees = edges.row_sizes.float()
        log_degrees = degrees.log1p()
        density = (embeddings @ (embeddings.T @ embeddings)).mul_(embeddings).sum(1).clamp(min=0).log1p()
        columns = [log_degrees / 2, neighbor_mean.spmm(log_degrees[:, None])[:, 0] / 2, 1 / (1 + degrees)]
        columns += [edges.sum_rows().log1p() / 2, torch.linalg.vecdot(*self.vector_pairs[0]), density, bias]
        if signals:
            auxiliary = signals.scorer.embeddings
            nearest_mean = signals.nearest.spmm(embeddings * ~self.is_cold[:, None])
            self.vector_pairs += [(auxiliary, neighbor_mean.spmm(auxiliary)), (embeddings, nearest_mean)]
            columns += [torch.linalg.vecdot(*pair) for pair in self.vector_pairs[1:]]
            columns += [nearest_mean.norm(dim=1), signals.scorer.bias, *(counts.log1p() for counts in signals.counts)]
            self.terms = [term.contiguous() for term in signals.scorer.split_terms(auxiliary).values()]
            self.auxiliary_steps = signals.nearest.truncate_rows(_NEAREST_COUNT // 2)
        self.artist_features = torch.stack(columns, 1)

    def compute(self, rows: Tensor, candidates: Tensor) -> Tensor:
        """Map [rows] and [rows, width] to [rows, width, features]."""
        width = candidates.shape[1]
        indices = candidates.flatten()
        pairs = CsrMatrix.from_sizes(torch.full_like(rows, width), indices, indices, len(self.artist_features))
        products = [pairs.sddmm(left[rows], right) for pair in self.vector_pairs for left in pair for right in pair]
        counts = self.paths.count_paths(self.paths.edges.select_rows(rows), pairs)
        if self.signals:
            counts += self.paths.count_paths(self.auxiliary_steps.select_rows(rows), pairs)
            counts += [lists.select_rows(rows).look_up(pairs) for lists in self.signals.lists]
            products += [pairs.sddmm(term[rows], term) for term in self.terms]
        pair_features = torch.stack([*products, *(values.log1p() for values in counts)], 1).view(len(rows), width, -1)
        row_features = self.artist_features[rows, None].expand(-1, width, -1)
        return torch.cat([pair_features, row_features, self.artist_features[candidates]], 2)

    def split_rows(self, rows: Tensor, width: int) -> tuple[Tensor, ...]:
        """Split `rows` so that the paths from them and from `width` candidates each fit the memory budget."""
        artist_count = len(self.artist_features)
        degree = min(_MAX_PATH_DEGREE, 4 * self.paths.edges.entry_count // artist_count + 1)
        return split_by_budget(rows, artist_count + 16 * width * (degree + 16))
