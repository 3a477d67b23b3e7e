"""The losses. All have static shapes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

# Wu et al. (2017): below this distance, sampling weights stop growing.
_MIN_DISTANCE = 0.5
_MASKED_LOGIT = -1e4


def compute_sampled_softmax_loss(
    queries: Tensor, positive_means: Tensor, negatives: Tensor, negative_logits: Tensor, scales: Tensor
) -> Tensor:
    """Return [heads, rows]: the cross-entropy of softmax(scale * query · key + bias), up to a constant.

    `queries` and `positive_means` are [rows, heads, d], `negatives` is [negatives, heads, d], and `scales` is [heads].
    `negative_logits` is [rows, negatives]: each one's bias less the log of its sampling probability, or -inf.
    """
    keys = negatives.permute(1, 2, 0) * scales[:, None, None].to(negatives.dtype)
    logits = torch.bmm(queries.transpose(0, 1).to(keys.dtype), keys).float() + negative_logits.clamp(min=_MASKED_LOGIT)
    return logits.logsumexp(2) - scales[:, None] * torch.linalg.vecdot(queries, positive_means.float()).T


def compute_ranking_loss(logits: Tensor, is_target: Tensor, is_negative: Tensor) -> Tensor:
    """Return the cross-entropy of each target against its row's negatives, averaged by row and then over the rows."""
    negative_logsumexp = logits.masked_fill(~is_negative, _MASKED_LOGIT).logsumexp(1, keepdim=True)
    losses = F.softplus(negative_logsumexp - logits.masked_fill(~is_target, 0)) * is_target
    return (losses.sum(1) / is_target.sum(1)).mean()


def compute_negative_log_weights(anchors: Tensor, candidates: Tensor) -> Tensor:
    """Return [anchors, candidates]: the log of the inverse density of each distance on the unit sphere."""
    width = anchors.shape[1]
    # The density is low on both sides of the root of 2. Beyond it a negative has no gradient, so is not favored.
    squared_distances = (2 - 2 * anchors @ candidates.T).clamp(_MIN_DISTANCE**2, 2)
    return (2 - width) / 2 * squared_distances.log() - (width - 3) / 2 * (1 - squared_distances / 4).log()


def compute_triplet_loss(embeddings: Tensor, is_excluded: Tensor, uniforms: Tensor, margin: float) -> Tensor:
    """Return the paper's equation 5, with negatives drawn from the batch by distance-weighted sampling.

    `embeddings` is [2 * batch, d]: the anchors, then their positives. `is_excluded` is [batch, 2 * batch], and
    `uniforms` is [batch] random numbers.
    """
    anchors, positives = embeddings.chunk(2)
    has_negative = ~is_excluded.all(1)
    log_weights = compute_negative_log_weights(anchors.detach(), embeddings.detach())
    cumulative = log_weights.masked_fill(is_excluded & has_negative[:, None], -math.inf).softmax(1).cumsum(1)
    negatives = embeddings.index_select(0, (cumulative < uniforms[:, None] * cumulative[:, -1:]).sum(1))

    def compute_distances(others: Tensor) -> Tensor:
        # The root's slope is infinite at zero.
        return (anchors - others).square().sum(1).clamp(min=1e-12).sqrt()

    return (F.relu(compute_distances(positives) - compute_distances(negatives) + margin) * has_negative).mean()
