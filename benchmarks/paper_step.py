"""The paper's training step beside the same network in stock PyG, both in one precision. Needs no Java.

It takes the GPU's sizes where there is a GPU, and smaller ones on a CPU.
"""

import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.graphs import get_device
from benchmarks.report import Cost, compare, main, memory_growth, row
from gatsy.arrays.allocator import reuse_memory
from gatsy.distributed.context import DistributedContext
from gatsy.model.losses import compute_triplet_loss
from gatsy.model.paper import ENCODERS, WIDTH
from gatsy.model.paper_step import LinkTask, PaperStep, supports_bfloat16
from gatsy.model.sampler import sample_neighbors
from gatsy.model.sparse import CsrMatrix, symmetrize
from gatsy.training.model import MIN_COMPILED_ROW_STEPS, compile_step
from gatsy.training.paper_recipe import run_optimizer_step

DEVICE = get_device()
CONTEXT = DistributedContext(DEVICE)
HAS_GPU = DEVICE.type == "cuda"
ARTIST_COUNT = 1_000_000 if HAS_GPU else 100_000
# Anchors a step. Each brings a positive.
BATCH_SIZES = (512, 2048) if HAS_GPU else (256,)
STEP_COUNT = 31 if HAS_GPU else 11
FANOUT = 25


def _generate_graph() -> CsrMatrix:
    """Link each artist to 25 others, mostly of its own community and more often the popular."""
    artist = torch.arange(ARTIST_COUNT, device=DEVICE).repeat_interleave(25)
    draws = torch.rand(2, len(artist), device=DEVICE)
    community = torch.where(draws[0] < 0.8, artist % 100, (draws[0] * 1e6).long() % 100)
    neighbor = (draws[1] ** 2 * (ARTIST_COUNT // 100)).long() * 100 + community
    lists = CsrMatrix.from_coo(artist, neighbor, torch.ones_like(draws[0]), (ARTIST_COUNT, ARTIST_COUNT))
    return symmetrize(lists.filter_entries(artist != neighbor), CONTEXT)


class _StockGatsy(nn.Module):
    """As PyG's examples have it: every layer runs on the whole sampled subgraph. It samples on the device too."""

    def __init__(self) -> None:
        from torch_geometric.nn import GATConv

        super().__init__()
        self.dense = nn.Sequential(
            *(part for _ in range(3) for part in (nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.ELU()))
        )
        self.first, self.norm, self.second = GATConv(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), GATConv(WIDTH, WIDTH)

    def forward(self, features: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(F.elu(self.norm(self.first(self.dense(features), edge_index))), edge_index)


def _sample_subgraph(graph: CsrMatrix, seed_nodes: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Return the nodes and the edges. As in NeighborLoader, each artist's neighbors are drawn once."""
    edges = []
    nodes = frontier = seed_nodes.unique()
    for _ in range(2):
        ids, mask = sample_neighbors(graph, frontier, FANOUT, seed)
        edges.append(torch.stack([ids[:, 1:], ids[:, :1].expand(-1, FANOUT)])[:, mask[:, 1:]])
        reached = edges[-1][0].unique()
        frontier = reached[~torch.isin(reached, nodes)]
        nodes = torch.cat([nodes, frontier])
    nodes = nodes.sort().values
    return nodes, torch.searchsorted(nodes, torch.cat(edges, 1))


def _time_steps(network: nn.Module, compute_loss: Callable[[int], Tensor]) -> tuple[Cost, float]:
    """Return the median of whole steps (sampling, both passes and Adam), and the seconds of the first."""
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    if HAS_GPU:
        torch.cuda.reset_peak_memory_stats()
    get_peak = (lambda: torch.cuda.max_memory_allocated() / 1e9) if HAS_GPU else memory_growth()
    durations = []
    for step in range(STEP_COUNT):
        start = _read_clock()
        run_optimizer_step(compute_loss(step << 28), network, optimizer, CONTEXT)
        durations.append(_read_clock() - start)
    return Cost(statistics.median(durations), get_peak()), durations[0]


def _read_clock() -> float:
    if HAS_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def _compare_step(batch_size: int, use_bfloat16: bool) -> None:
    precision = "bfloat16" if use_bfloat16 else "float32"
    title = f"`paper` step in {precision}, {ARTIST_COUNT:,} artists, batch {batch_size:,}, {DEVICE}"
    if use_bfloat16 and not supports_bfloat16(DEVICE):
        row(title, "not measured: this CPU has no bfloat16", "", "", "")
        return

    graph = _generate_graph()
    task = LinkTask.create(graph, graph)
    features = torch.randn(ARTIST_COUNT, WIDTH, device=DEVICE, dtype=getattr(torch, precision))
    ours = PaperStep(ENCODERS["gat"](WIDTH), None, batch_size, FANOUT, 0.2, use_bfloat16).to(DEVICE)
    compiled = compile_step(ours, DEVICE, int(MIN_COMPILED_ROW_STEPS))
    stock = _StockGatsy().to(DEVICE)
    is_excluded = torch.eye(batch_size, dtype=torch.bool, device=DEVICE).repeat(1, 2)

    def compute_stock_loss(seed: int) -> Tensor:
        anchors = torch.randint(ARTIST_COUNT, (batch_size,), device=DEVICE)
        artists = torch.cat([anchors, sample_neighbors(graph, anchors, 1, seed)[0][:, 1]])
        nodes, edge_index = _sample_subgraph(graph, artists, seed)
        with torch.autocast(DEVICE.type, torch.bfloat16, use_bfloat16):
            embeddings = stock(features[nodes], edge_index)[torch.searchsorted(nodes, artists)]
        uniforms = torch.rand(batch_size, device=DEVICE)
        return compute_triplet_loss(F.normalize(embeddings.float()), is_excluded, uniforms, 0.2)

    cost, first_seconds = _time_steps(
        ours, lambda seed: compiled(task, features, None, torch.full((), seed, device=DEVICE))
    )
    compare(title, cost, "`GATConv`", _time_steps(stock, compute_stock_loss)[0], f"first step {first_seconds:.1f} s")


def _compare_steps(use_bfloat16: bool) -> None:
    for batch_size in BATCH_SIZES:
        _compare_step(batch_size, use_bfloat16)


if __name__ == "__main__":
    # As in `gatsy train`, and for both sides.
    reuse_memory()
    torch.manual_seed(0)
    main({"float32": lambda: _compare_steps(False), "bfloat16": lambda: _compare_steps(True)})
