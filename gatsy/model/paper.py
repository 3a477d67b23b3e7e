"""The published GATSY (Di Francesco et al.), and the baselines that its paper compares.

The modules' attribute names are keys in stored weights.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gatsy.distributed.collectives import all_gather_in_place, all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import normalize_rows
from gatsy.model.sampler import Block, aggregate_neighbors, build_full_block
from gatsy.model.sparse import CsrMatrix
from gatsy.model.topk import split_by_budget

WIDTH = 256


class Attention(nn.Module):
    """One-headed graph attention with self-loops, equal to PyG's GATConv (equations 3 and 4).

    It sums the neighbors first and applies W to the sum, so the dense product runs on the outputs alone.
    """

    def __init__(self, input_width: int, output_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_width, output_width)
        self.attend = nn.Parameter(torch.empty(2, output_width))  # for the neighbor, and for the artist itself
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        nn.init.xavier_uniform_(self.attend)

    def forward(self, hidden: Tensor, block: Block) -> Tensor:
        terms = (hidden @ (self.attend @ self.linear.weight).T).float()  # [inputs, 2]
        # On a CPU, the gradient of index_select is deterministic, and that of indexing is not.
        terms = (terms if block.is_tree else terms.index_select(0, block.positions.flatten())).view(
            *block.mask.shape, 2
        )
        logits = F.leaky_relu(terms[:, :, 0] + terms[:, :1, 1], 0.2)
        weights = logits.masked_fill(~block.mask, -torch.inf).softmax(1)
        if block.is_tree:
            children = hidden.view(*block.mask.shape, -1)
            return self.linear((children * weights[..., None].to(hidden.dtype)).sum(1))
        return self.linear(aggregate_neighbors(hidden, block.positions, weights))


class _BipartiteLayer(nn.Module):
    """A PyG layer that takes a block as a sparse matrix from inputs to outputs."""

    def __init__(self, convolution: nn.Module) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, hidden: Tensor, block: Block) -> Tensor:
        columns = block.positions.masked_fill(~block.mask, -1)[:, 1:]
        adjacency = CsrMatrix.from_padded(columns, hidden.new_ones(columns.shape), len(hidden))
        return self.convolution(
            (hidden, hidden.index_select(0, block.positions[:, 0])), adjacency.coalesce("sum").to_torch()
        )


class _GcnLayer(_BipartiteLayer):
    """GCNConv takes no bipartite graph, and would normalize by the sample's degrees, not the graph's."""

    def forward(self, hidden: Tensor, block: Block) -> Tensor:
        degrees = block.input_degrees[block.positions] + 1.0
        weights = degrees[:, :1] / block.mask.sum(1, keepdim=True) * (degrees * degrees[:, :1]).rsqrt()
        targets = block.positions[:, :1].expand_as(block.mask)
        edge_index = torch.stack([block.positions[block.mask], targets[block.mask]])
        # An artist that is an output twice must be a target once.
        first_rows = torch.full_like(block.input_degrees, len(targets))
        row_indices = torch.arange(len(targets), device=targets.device)
        first_rows.scatter_reduce_(0, targets[:, 0], row_indices, "amin")
        weights = weights * (first_rows[targets[:, 0]] == row_indices)[:, None]
        return self.convolution(hidden, edge_index, weights[block.mask]).index_select(0, targets[:, 0])


def _make_sage_layer(input_width: int, output_width: int) -> nn.Module:
    from torch_geometric.nn import SAGEConv

    return _BipartiteLayer(SAGEConv(input_width, output_width))


def _make_gcn_layer(input_width: int, output_width: int) -> nn.Module:
    from torch_geometric.nn import GCNConv

    return _GcnLayer(GCNConv(input_width, output_width, normalize=False))


def _make_gin_layer(input_width: int, output_width: int) -> nn.Module:
    from torch_geometric.nn import GINConv

    mlp = nn.Sequential(nn.Linear(input_width, output_width), nn.ELU(), nn.Linear(output_width, output_width))
    return _BipartiteLayer(GINConv(mlp))


class PaperEncoder(nn.Module):
    """Dense layers, `depth` graph layers, dense layers. Batch norm and ELU follow each but the last."""

    def __init__(
        self,
        input_width: int,
        make_graph_layer: Callable[[int, int], nn.Module],
        layer_counts: tuple[int, int, int],
        has_batch_norm: bool = True,
    ) -> None:
        super().__init__()
        self.first_graph_layer, self.depth, trailing_count = layer_counts
        self.has_static_shapes = make_graph_layer is Attention
        factories = (
            [nn.Linear] * self.first_graph_layer + [make_graph_layer] * self.depth + [nn.Linear] * trailing_count
        )
        self.layers = nn.ModuleList(
            make(WIDTH if index else input_width, WIDTH) for index, make in enumerate(factories)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(WIDTH) if has_batch_norm else nn.Identity() for _ in factories[1:])

    def forward(self, inputs: Tensor, blocks: list[Block]) -> Tensor:
        """Map the features of the first block's inputs to unit vectors of the last block's outputs."""
        for index in range(len(self.layers)):
            block_index = index - self.first_graph_layer
            inputs = self._apply_layer(
                index, inputs, *blocks[block_index : block_index + 1] if block_index >= 0 else ()
            )
        return inputs

    @torch.no_grad()
    def embed_all(self, graph: CsrMatrix, features: Tensor, context: DistributedContext) -> Tensor:
        """Return [artists, WIDTH] embeddings, computed a layer at a time over all neighbors."""
        was_training = self.training
        self.eval()
        local_rows = context.select_shard(torch.arange(graph.row_count, device=features.device))
        # A block is padded to its greatest degree, so it takes artists whose degrees are within a factor of two.
        levels = graph.row_sizes[local_rows].clamp(min=1).log2().ceil()
        chunks = [
            chunk
            for level in levels.unique().tolist()
            for chunk in split_by_budget(local_rows[levels == level], WIDTH * (1 + 2 ** int(level)))
        ]

        hidden = features
        for index in range(len(self.layers)):
            if not 0 <= index - self.first_graph_layer < self.depth:
                inputs = split_by_budget(context.select_shard(hidden), hidden.shape[1])
                hidden = all_gather_rows(torch.cat([self._apply_layer(index, rows) for rows in inputs]), context)
                continue
            outputs = hidden.new_empty(len(hidden), WIDTH)
            for rows in chunks:
                block = build_full_block(graph, rows)
                outputs[rows] = self._apply_layer(index, hidden[block.input_ids], block)
            hidden = all_gather_in_place(outputs, context)
        self.train(was_training)
        return hidden

    def _apply_layer(self, index: int, hidden: Tensor, *blocks: Block) -> Tensor:
        hidden = self.layers[index](hidden, *blocks)
        return normalize_rows(hidden.float()) if index == len(self.norms) else F.elu(self.norms[index](hidden))


# By `model.encoder`, from the width of the input features. GraphSAGE's layers are in Korzeniowski et al.'s order.
ENCODERS: dict[str, Callable[[int], PaperEncoder]] = {
    "gat": lambda width: PaperEncoder(width, Attention, (3, 2, 0)),
    "fc": lambda width: PaperEncoder(width, Attention, (3, 0, 0)),
    "sage": lambda width: PaperEncoder(width, _make_sage_layer, (0, 3, 3), has_batch_norm=False),
    "sage-bn": lambda width: PaperEncoder(width, _make_sage_layer, (0, 3, 3)),
    "gcn": lambda width: PaperEncoder(width, _make_gcn_layer, (3, 2, 0)),
    "gin": lambda width: PaperEncoder(width, _make_gin_layer, (3, 2, 0)),
}


def make_genre_head(width: int, genre_count: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 256), nn.ELU(), nn.Linear(256, genre_count))
