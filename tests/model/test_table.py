"""The default model's sampler, attention and losses, against dense formulas."""

import pytest
import torch
import torch.nn.functional as F
from small_graphs import ARTIST_COUNT, DEVICES, assert_close_with_gradients, make_random_graph, to_sparse

from gatsy.model.linalg import normalize_rows
from gatsy.model.losses import compute_ranking_loss
from gatsy.model.sampler import compute_quantiles, select_strata
from gatsy.model.table_encoder import Keys, Neighborhood, TableEncoder


@pytest.mark.parametrize("device", DEVICES)
def test_quantiles_hold_each_entry_in_proportion_to_its_weight(device):
    weights = make_random_graph(device=device)[1][:-1]
    weights *= torch.logspace(-15, 15, len(weights), device=device)[:, None]
    matrix = to_sparse(weights)
    samples = matrix.indices[compute_quantiles(matrix, 200)].long()
    counts = torch.zeros_like(weights).scatter_add_(1, samples, torch.ones_like(samples).float())
    assert (counts - 200 * weights / weights.sum(1, keepdim=True)).abs().max() < 1.001


def test_consecutive_steps_sample_disjoint_strata():
    strata = torch.cat([select_strata(256, 32, step, torch.device("cpu")) for step in range(8)])
    assert torch.equal(strata.sort().values, torch.arange(256))


@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_over_all_negatives_equals_dense_cross_entropy(device):
    torch.manual_seed(0)
    with torch.device(device):
        encoder = TableEncoder((3.0, 7.0), 1.5, (0.3, -0.4, 0.2))
        keys = Keys(*normalize_rows(torch.randn(2, ARTIST_COUNT, 2, 6)), torch.randn(ARTIST_COUNT))
        artists, bias = torch.arange(ARTIST_COUNT), torch.randn(ARTIST_COUNT)
        neighbors, positives = (artists[:, None] + torch.randint(1, ARTIST_COUNT, (2, ARTIST_COUNT, 4))) % ARTIST_COUNT
        log_weights, is_self = torch.randn(ARTIST_COUNT, 4), torch.eye(ARTIST_COUNT, dtype=torch.bool)
    rows = keys.table.clone().requires_grad_()
    losses, _ = encoder(rows, Neighborhood(artists, neighbors, log_weights), positives, artists, bias, keys)

    counts = keys.log_counts
    edge_features = torch.stack([log_weights, counts[neighbors], (counts[neighbors] - counts[:, None]).abs()], 2)
    messages = torch.einsum("rf,rfhd->rhd", (edge_features @ encoder.attention).softmax(1), keys.table[neighbors])
    embeddings = F.normalize(rows + 1.5 * F.normalize(messages, dim=2), dim=2)
    logits = torch.einsum("h,rhd,chd->hrc", encoder.scales, embeddings, keys.embeddings) + bias
    log_probabilities = logits.masked_fill(is_self, -torch.inf).log_softmax(2)
    expected = bias[positives].mean(1) - log_probabilities.gather(2, positives.expand(2, -1, -1)).mean(2)
    assert_close_with_gradients(losses, expected, [rows, encoder.attention], [rows, encoder.attention])


def test_ranking_loss_equals_cross_entropy_against_the_negatives():
    torch.manual_seed(0)
    logits = torch.randn(2, 5)
    is_negative = torch.tensor([[0, 0, 1, 1, 0], [1, 1, 1, 0, 0]]).bool()
    is_target = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 0, 0, 1]]).bool()

    def compute_loss(row, column):
        return -torch.cat([logits[row, column][None], logits[row][is_negative[row]]]).log_softmax(0)[0]

    expected = ((compute_loss(0, 0) + compute_loss(0, 1)) / 2 + compute_loss(1, 4)) / 2
    torch.testing.assert_close(compute_ranking_loss(logits, is_target, is_negative), expected)
