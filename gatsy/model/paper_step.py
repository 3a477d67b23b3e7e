"""The training step of `recipe: paper`, with static shapes and no synchronization with the host."""

from contextlib import nullcontext
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gatsy.arrays.sparse import locate_sorted
from gatsy.model.hashing import hash_splitmix64, hash_to_uniform
from gatsy.model.losses import compute_triplet_loss
from gatsy.model.paper import PaperEncoder
from gatsy.model.sampler import sample_blocks
from gatsy.model.sparse import CsrMatrix


class LinkTask(NamedTuple):
    """The graph that messages run on, and the pairs to learn."""

    graph: CsrMatrix
    targets: CsrMatrix
    target_keys: Tensor
    anchor_pool: Tensor
    """The artists that have targets."""

    @classmethod
    def create(cls, graph: CsrMatrix, targets: CsrMatrix) -> "LinkTask":
        """`targets` must be coalesced."""
        return cls(graph, targets, targets.get_keys(), targets.row_sizes.nonzero()[:, 0])


class PaperStep(nn.Module):
    """Maps a seed to the loss of the batch that it draws. Every random number is a hash of that seed."""

    def __init__(
        self,
        encoder: PaperEncoder,
        head: nn.Module | None,
        batch_size: int,
        fanout: int,
        margin: float,
        use_bfloat16: bool,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.batch_size = batch_size
        self.fanout = fanout
        self.margin = margin
        self.use_bfloat16 = use_bfloat16

    def forward(self, task: LinkTask, features: Tensor, genres: Tensor | None, seed: Tensor) -> Tensor:
        """`features` is [artists, d], `genres` [artists] with -1 for none, and `seed` a scalar int64."""
        keys = seed + torch.arange(self.batch_size, device=seed.device)
        anchors = task.anchor_pool[hash_splitmix64(keys, 1) % len(task.anchor_pool)]
        starts = task.targets.indptr[anchors]
        positives = task.targets.indices[
            starts + hash_splitmix64(keys, 2) % (task.targets.indptr[anchors + 1] - starts)
        ]
        artists = torch.cat([anchors, positives])

        blocks = sample_blocks(task.graph, artists, self.encoder.depth, self.fanout, seed)
        reads_all_artists = bool(blocks) and not blocks[0].is_tree
        inputs = features if reads_all_artists else features[blocks[0].input_ids if blocks else artists]
        with torch.autocast(seed.device.type, torch.bfloat16) if self.use_bfloat16 else nullcontext():
            embeddings = self.encoder(inputs, blocks)

        is_target = locate_sorted(task.target_keys, anchors[:, None] * task.targets.column_count + artists)[1]
        is_excluded = is_target | (anchors[:, None] == artists)
        loss = compute_triplet_loss(embeddings, is_excluded, hash_to_uniform(keys, 3), self.margin)
        if self.head is None or genres is None:
            return loss
        labels = genres[artists]
        genre_loss = F.cross_entropy(self.head(embeddings), labels, ignore_index=-1, reduction="sum")
        return loss + genre_loss / (labels >= 0).sum().clamp(min=1)


def supports_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware has bfloat16 arithmetic. torch has no public test for a CPU."""
    return device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
