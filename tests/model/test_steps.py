"""Training steps have static shapes, never wait for the host, and compile as one graph.

A `meta` tensor has no values, so any operation whose shape or control flow depends on them raises.
"""

from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from small_graphs import DEVICES, make_random_graph

from gatsy.config.hyperparameters import DEFAULTS
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import normalize_rows
from gatsy.model.paper import ENCODERS, make_genre_head
from gatsy.model.paper_step import LinkTask, PaperStep
from gatsy.training.paper_recipe import run_optimizer_step
from gatsy.training.table_inputs import TableInputs
from gatsy.training.table_trainer import TableTrainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def make_trainer(device, artist_count=300):
    torch.manual_seed(0)
    initial, propagated = normalize_rows(torch.randn(2, artist_count, 16))
    neighbors, positives = torch.randint(artist_count, (2, artist_count, 64), dtype=torch.int32)
    tensors = initial, propagated, neighbors, torch.randn(artist_count, 64).half(), positives, torch.rand(artist_count)
    context = DistributedContext(torch.device(device))
    inputs = TableInputs(*(tensor.to(device) for tensor in tensors))
    return TableTrainer.create(inputs, torch.randn(artist_count).to(device), DEFAULTS.training, context), context


def make_paper_step(device, fanout, use_bfloat16=False):
    """With a fanout of 2 both layers read trees. With 9 the first reads all artists."""
    graph, _ = make_random_graph(size=200, density=0.02)
    task = LinkTask(*(field.to(device) for field in LinkTask.create(graph, graph)))
    step = PaperStep(ENCODERS["gat"](8), make_genre_head(256, 3), 4, fanout, 0.2, use_bfloat16).to(device)
    tensors = torch.randn(200, 8), torch.randint(-1, 3, (200,)), torch.tensor(7)
    return step, (task, *(tensor.to(device) for tensor in tensors))


def compile_whole(module, device):
    """On a CPU the default backend would need a C++ compiler, and minutes."""
    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, dynamic=False, backend="inductor" if device == "cuda" else "aot_eager")


@contextmanager
def forbid_synchronization():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_default_step_runs_in_bfloat16_on_meta_tensors():
    trainer, context = make_trainer("meta")
    loss = trainer.run_step(0, context)
    assert (loss.device.type, loss.shape) == ("meta", ())
    assert trainer.keys.table.dtype == trainer.keys.embeddings.dtype == torch.bfloat16
    assert trainer.encoder.attention.grad.shape == (3,)


@pytest.mark.parametrize("fanout", [2, 9])
def test_the_paper_step_runs_on_meta_tensors(fanout):
    step, arguments = make_paper_step("meta", fanout)
    optimizer = torch.optim.Adam(step.parameters())
    loss = run_optimizer_step(step(*arguments), step, optimizer, DistributedContext(torch.device("meta")))
    assert (loss.device.type, loss.shape) == ("meta", ())
    assert all(parameter.grad is not None for parameter in step.parameters())


@pytest.mark.parametrize("device", DEVICES)
def test_the_compiled_default_step_equals_the_eager_one(device):
    eager, context = make_trainer(device)
    compiled, _ = make_trainer(device)
    compiled = replace(compiled, compute_losses=compile_whole(compiled.encoder, device))
    tolerance = 0.02 if device == "cuda" else 1e-5
    for step, stance in enumerate(["default", "fail_on_recompile"]):
        with torch.compiler.set_stance(stance):
            loss = compiled.run_step(step, context)
        torch.testing.assert_close(loss, eager.run_step(step, context), atol=tolerance, rtol=0)
    torch.testing.assert_close(compiled.table, eager.table, atol=tolerance, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_the_compiled_paper_step_equals_the_eager_one(device):
    step, arguments = make_paper_step(device, 9)
    results = []
    for compute_loss in (step, compile_whole(step, device)):
        loss = compute_loss(*arguments)
        results.append((loss, torch.autograd.grad(loss, step.encoder.layers[0].weight)[0]))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0.01)


@needs_gpu
def test_the_default_step_on_a_gpu_follows_the_cpus_without_synchronizing():
    (expected, cpu), (trainer, gpu) = make_trainer("cpu"), make_trainer("cuda")
    for step in range(3):
        expected.run_step(step, cpu)
        with forbid_synchronization():
            trainer.run_step(step, gpu)
    assert torch.linalg.vecdot(trainer.table.cpu(), expected.table).min() > 0.999


@needs_gpu
def test_the_paper_step_on_a_gpu_does_not_synchronize():
    step, arguments = make_paper_step("cuda", 9, use_bfloat16=True)
    optimizer = torch.optim.Adam(step.parameters(), fused=True)
    with forbid_synchronization():
        loss = run_optimizer_step(step(*arguments), step, optimizer, DistributedContext(torch.device("cuda")))
    assert loss.isfinite()
