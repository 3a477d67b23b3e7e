"""The default model: an embedding table, read through one layer of sampled graph attention."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gatsy.model.linalg import normalize_rows
from gatsy.model.losses import compute_sampled_softmax_loss
from gatsy.model.sampler import aggregate_neighbors


class Neighborhood(NamedTuple):
    """The sampled message edges of some artists."""

    artists: Tensor  # [rows]
    neighbors: Tensor  # [rows, fanout], drawn in proportion to the edges' weights
    log_weights: Tensor  # [rows, fanout]


class Keys(NamedTuple):
    """What a step reads of all artists. No gradient flows into them, so ranks exchange no gradient of the table."""

    table: Tensor  # [artists, heads, d]
    embeddings: Tensor  # [artists, heads, d]: the encoder's output in the previous step
    log_counts: Tensor  # [artists]: of their listeners or contexts


class TableEncoder(nn.Module):
    """The attention layer. The table is an argument, since each rank holds only its own rows."""

    scales: Tensor

    def __init__(self, scales: tuple[float, ...], message_weight: float, initial_attention: tuple[float, ...]) -> None:
        """`scales` has each head's inverse temperature, and `initial_attention` the coefficients of `attend`."""
        super().__init__()
        self.message_weight = message_weight
        self.attention = nn.Parameter(torch.tensor(initial_attention))
        self.register_buffer("scales", torch.tensor(scales), persistent=False)

    def attend(self, neighborhood: Neighborhood, log_counts: Tensor) -> Tensor:
        """Return [rows, fanout] weights, from each edge's weight and the popularity of both its artists."""
        neighbor_counts = log_counts[neighborhood.neighbors]
        count_gaps = (neighbor_counts - log_counts[neighborhood.artists, None]).abs()
        by_weight, by_count, by_gap = self.attention.unbind()
        return (by_weight * neighborhood.log_weights + by_count * neighbor_counts + by_gap * count_gaps).softmax(1)

    def encode(self, rows: Tensor, neighborhood: Neighborhood, table: Tensor, log_counts: Tensor) -> Tensor:
        """Map the artists' [rows, heads, d] `rows` of `table` to unit vectors of that shape."""
        messages = aggregate_neighbors(table.flatten(1), neighborhood.neighbors, self.attend(neighborhood, log_counts))
        return normalize_rows(rows + self.message_weight * normalize_rows(messages.view_as(rows).float()))

    def forward(
        self,
        rows: Tensor,
        neighborhood: Neighborhood,
        positives: Tensor,
        negatives: Tensor,
        log_ratios: Tensor,
        keys: Keys,
    ) -> tuple[Tensor, Tensor]:
        """Return each head's loss for each row, as [heads, rows], and the rows' embeddings.

        `positives` is [rows, samples]. `log_ratios` has the bias of each of `negatives`, less its log probability.
        """
        embeddings = self.encode(rows, neighborhood, keys.table, keys.log_counts)
        positive_means = F.embedding_bag(positives, keys.embeddings.flatten(1), mode="mean").view_as(rows)
        negative_logits = torch.where(neighborhood.artists[:, None] == negatives, -torch.inf, log_ratios)
        losses = compute_sampled_softmax_loss(
            embeddings, positive_means, keys.embeddings[negatives], negative_logits, self.scales
        )
        return losses, embeddings.detach()
