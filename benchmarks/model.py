"""The search beside its peers, and the train stage's time and memory. Needs no Java.

It takes the GPU's sizes where there is a GPU, and smaller ones on a CPU.
"""

import os
import tempfile
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

from benchmarks.graphs import build_synthetic_run, get_device
from benchmarks.report import Cost, compare, main, memory_growth, row
from gatsy import pipeline
from gatsy.arrays.allocator import reuse_memory
from gatsy.distributed.context import DistributedContext
from gatsy.model.topk import split_by_budget
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.scorer import Scorer
from gatsy.scoring.stored import read_scorer
from gatsy.scoring.trained_run import convert_to_tensors
from gatsy.store import open_store
from gatsy.store.records import find_record

DEVICE = get_device()
HAS_GPU = DEVICE.type == "cuda"


def _measure(work: Callable[[], object]) -> Cost:
    if HAS_GPU:
        torch.cuda.reset_peak_memory_stats()
    get_peak = (lambda: torch.cuda.max_memory_allocated() / 1e9) if HAS_GPU else memory_growth()
    start = time.perf_counter()
    work()
    if HAS_GPU:
        torch.cuda.synchronize()
    return Cost(time.perf_counter() - start, get_peak())


def _load_scorer() -> Scorer:
    """Return the scorer of the run `a` in the store $GATSY_BENCH_STORE, or of a synthetic log."""
    with tempfile.TemporaryDirectory() as directory:
        if not (location := os.environ.get("GATSY_BENCH_STORE")):
            pipeline.train(build_synthetic_run(location := directory, 1_000_000 if HAS_GPU else 100_000, ("log",)))
        store = open_store(location)
        scorer = read_scorer(store, find_record(store, "a"), with_direct=False)
    scorer = convert_to_tensors(scorer)
    components = scorer.components.clamp(max=0).to(DEVICE)
    return Scorer(scorer.embeddings.to(DEVICE), scorer.term_widths, scorer.bias.to(DEVICE), components)


def benchmark_search() -> None:
    """Peers answer a sample of the rows, and that part of their time is scaled up."""
    scorer = _load_scorer()
    embeddings, rows = scorer.embeddings, scorer.is_known.nonzero()[:, 0]
    bias = scorer.bias.masked_fill(~scorer.is_known, -1e3)
    sample_indices = torch.randperm(len(rows), device=DEVICE)[:2000]
    sample, results, exact = rows[sample_indices], [], []
    scale = len(rows) / len(sample)

    def format_recall(lists: torch.Tensor) -> str:
        hits = (torch.cat(exact)[:, :, None] == lists[:, None]).any(2).float()
        return f"recall {hits.mean():.3f} at 100, {hits[:, :10].mean():.3f} at 10"

    def score_all_pairs() -> None:
        for chunk in split_by_budget(sample, len(embeddings)):
            scores = torch.addmm(bias, embeddings[chunk], embeddings.T)
            exact.append(scores.scatter_(1, chunk[:, None], -1e9).topk(100).indices)

    ours = _measure(lambda: results.append(find_top_k(scorer, rows, 100, DistributedContext(DEVICE)).neighbors))
    stock = Cost(_measure(score_all_pairs).seconds * scale)
    title = f"top 100 of {len(rows):,} x {embeddings.shape[1]}, {DEVICE}"
    compare(title, ours, "matmul and `topk`", stock, format_recall(results[0][sample_indices]))
    if HAS_GPU:
        return

    import faiss

    # faiss's fastest code is for widths that 16 divides.
    padding = 15 - embeddings.shape[1] % 16
    items = F.pad(torch.cat([embeddings, bias[:, None]], 1)[rows], (0, padding)).numpy()
    queries = F.pad(F.pad(embeddings[sample], (0, 1), value=1), (0, padding)).numpy()
    cell_count = round(len(embeddings) ** 0.5)
    for codes in ("Flat", "SQ8", f"PQ{items.shape[1] // 2}x4fs,RFlat"):
        index = faiss.index_factory(items.shape[1], f"IVF{cell_count},{codes}", faiss.METRIC_INNER_PRODUCT)
        inverted = faiss.extract_index_ivf(index)
        inverted.cp.max_points_per_centroid = 40
        if "RFlat" in codes:
            index.k_factor = 3
        build_seconds = _measure(lambda index=index: (index.train(items), index.add(items))).seconds
        for inverted.nprobe in (1, 2, 4, 8, 16):
            search_seconds = _measure(lambda index=index: results.append(index.search(queries, 101)[1])).seconds
            peer = f"faiss IVF{cell_count},{codes}, {inverted.nprobe} probes"
            compare(title, ours, peer, Cost(build_seconds + search_seconds * scale), format_recall(rows[results[-1]]))


def benchmark_tables(source: str) -> None:
    """Time the train stage, from a graph to its tables."""
    artist_count = 1_000_000 if HAS_GPU else 20_000
    with tempfile.TemporaryDirectory() as directory:
        run = build_synthetic_run(directory, artist_count, (source,), 20 if source == "log" else 10, genre_count=200)
        cost = _measure(lambda: pipeline.train(run))
        per_artist = f"{cost.gigabytes * 1e6 / artist_count:.1f} kB an artist"
        row(
            f"{source} to tables, {artist_count:,} artists, {DEVICE}",
            cost,
            per_artist,
            run.finished("train")["timings"],
        )


if __name__ == "__main__":
    # As in `gatsy train`, and for all sides.
    reuse_memory()
    torch.manual_seed(0)
    main(
        {"log": lambda: benchmark_tables("log"), "edges": lambda: benchmark_tables("edges"), "search": benchmark_search}
    )
