"""The paper's network, its sampler and its loss, against PyG and dense formulas."""

import pytest
import torch
from small_graphs import ARTIST_COUNT, CPU, DEVICES, assert_close_with_gradients, make_random_graph
from torch_geometric.nn import GATConv, GCNConv

from gatsy.model.linalg import normalize_rows
from gatsy.model.losses import compute_negative_log_weights, compute_triplet_loss
from gatsy.model.paper import ENCODERS, Attention, _make_gcn_layer
from gatsy.model.paper_step import LinkTask, PaperStep
from gatsy.model.sampler import build_full_block, sample_blocks, sample_neighbors


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("artists", [[3], [0, 3, 9, ARTIST_COUNT - 1]], ids=["tree", "all artists"])
def test_attention_equals_gatconv(device, artists):
    graph, weights = make_random_graph(device=device)
    layer, reference = Attention(8, 5).to(device), GATConv(8, 5).to(device)
    features = torch.randn(ARTIST_COUNT, 8, requires_grad=True, device=device)
    with torch.no_grad():
        layer.linear.weight.copy_(reference.lin.weight)
        layer.linear.bias.copy_(reference.bias.normal_())
        layer.attend.copy_(torch.cat([reference.att_src, reference.att_dst])[:, 0])
    (block,) = sample_blocks(graph, torch.tensor(artists, device=device), 1, int(graph.row_sizes.max()), 0)
    assert block.is_tree == (len(artists) == 1)

    actual, expected = layer(features[block.input_ids], block), reference(features, weights.nonzero().T)[artists]
    expected_gradients = torch.autograd.grad(expected.sum(), [reference.att_src, reference.att_dst], retain_graph=True)
    (gradient,) = torch.autograd.grad(actual.sum(), layer.attend, retain_graph=True)
    torch.testing.assert_close(gradient, torch.cat(expected_gradients)[:, 0], atol=1e-5, rtol=1e-4)
    leaves = [features, layer.linear.weight, layer.linear.bias], [features, reference.lin.weight, reference.bias]
    assert_close_with_gradients(actual, expected, *leaves)


def test_gcn_on_a_block_equals_gcnconv_on_the_graph():
    graph, weights = make_random_graph()
    layer, reference, features = _make_gcn_layer(8, 5), GCNConv(8, 5), torch.randn(ARTIST_COUNT, 8)
    reference.load_state_dict(layer.convolution.state_dict())
    block = build_full_block(graph, torch.tensor([2, 5, 2]))
    torch.testing.assert_close(
        layer(features[block.input_ids], block), reference(features, weights.nonzero().T)[[2, 5, 2]]
    )


@pytest.mark.parametrize("name", ENCODERS)
def test_blocks_with_all_neighbors_equal_inference_by_layers(name):
    graph, _ = make_random_graph(size=400, density=0.005)
    encoder, features, artists = ENCODERS[name](8).eval(), torch.randn(400, 8), torch.tensor([4, 399, 4])
    blocks = sample_blocks(graph, artists, encoder.depth, int(graph.row_sizes.max()), 0)
    sampled = encoder(features[blocks[0].input_ids if blocks else artists], blocks)
    torch.testing.assert_close(sampled, encoder.embed_all(graph, features, CPU)[artists], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ENCODERS)
def test_every_encoder_trains_on_a_batch_of_one(name):
    graph, _ = make_random_graph()
    step = PaperStep(ENCODERS[name](8), None, 1, 2, 0.2, use_bfloat16=False)
    step(LinkTask.create(graph, graph), torch.randn(ARTIST_COUNT, 8), None, torch.tensor(0)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in step.parameters())


def test_the_network_has_the_published_shape():
    def count_parameters(module):
        return sum(parameter.numel() for parameter in module.parameters())

    assert count_parameters(ENCODERS["fc"](2613).layers) == 800_768
    assert count_parameters(ENCODERS["gat"](2613).layers) == 800_768 + 2 * count_parameters(GATConv(256, 256))


def test_sampling_takes_distinct_neighbors_evenly():
    graph, weights = make_random_graph()
    counts = torch.zeros_like(weights)
    for seed in range(1000):
        ids, mask = sample_neighbors(graph, torch.arange(ARTIST_COUNT), 3, seed * ARTIST_COUNT)
        is_sampled = torch.zeros_like(weights).scatter_(1, ids, 1).fill_diagonal_(0)
        assert torch.equal(is_sampled.sum(1).long(), graph.row_sizes.clamp(max=3))
        assert torch.equal(mask.sum(1), 1 + graph.row_sizes.clamp(max=3))
        counts += is_sampled
    expected = (weights > 0) * (3 / graph.row_sizes.clamp(min=3))[:, None]
    torch.testing.assert_close(counts / 1000, expected, atol=0.06, rtol=0)


def test_negatives_are_weighted_by_the_inverse_density_of_their_distance():
    torch.manual_seed(0)
    embeddings = normalize_rows(torch.randn(12, 6) + 1)
    distances = (embeddings[0] - embeddings).norm(dim=1).clamp(0.5, 2**0.5)
    expected = 1 / (distances**4 * (1 - distances**2 / 4) ** 1.5)
    probabilities = compute_negative_log_weights(embeddings[:1], embeddings).softmax(1)[0]
    torch.testing.assert_close(probabilities, expected / expected.sum(), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("uniform", [1e-7, 0.5, 1 - 1e-7])
def test_triplet_loss_never_draws_an_excluded_negative(uniform):
    embeddings = normalize_rows(torch.randn(4, 6, generator=torch.Generator().manual_seed(0)))
    is_excluded = torch.tensor([[True, False, True, True], [True, True, False, True]])
    distances = torch.cdist(embeddings, embeddings)
    expected = (distances[0, 2] - distances[0, 1] + distances[1, 3] - distances[1, 2]) / 2 + 3
    torch.testing.assert_close(compute_triplet_loss(embeddings, is_excluded, torch.full((2,), uniform), 3), expected)


def test_triplet_loss_is_finite_on_equal_vectors_without_negatives():
    embeddings = normalize_rows(torch.ones(4, 256)).requires_grad_()
    is_excluded = torch.tensor([[True, False, True, True], [True, True, True, True]])
    loss = compute_triplet_loss(embeddings, is_excluded, torch.full((2,), 0.5), 0.2)
    assert loss.item() == pytest.approx(0.1)
    assert torch.autograd.grad(loss, embeddings)[0].isfinite().all()


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_stays_close_to_float32(device):
    graph, _ = make_random_graph(0, device)
    encoder = ENCODERS["gat"](8).to(device)
    features, direction = torch.randn(ARTIST_COUNT, 8, device=device), torch.randn(2, 256, device=device)
    blocks = sample_blocks(graph, torch.tensor([1, 2], device=device), 2, 10, 0)
    results = []
    for use_bfloat16 in (False, True):
        with torch.autocast(device, torch.bfloat16, use_bfloat16):
            embeddings = encoder(features, blocks)
        results.append((embeddings, torch.autograd.grad(embeddings, encoder.layers[0].weight, direction)[0]))
    for full, half in zip(*results, strict=True):
        assert half.dtype == torch.float
        assert 0 < (full - half).norm() < 0.1 * full.norm()
