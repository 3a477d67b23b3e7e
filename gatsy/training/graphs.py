"""What training reads: each source's top-k graphs, of the whole log or of one fold."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gatsy.config.hyperparameters import GraphHyperparameters
from gatsy.config.privacy import pair_floor
from gatsy.distributed.context import DistributedContext
from gatsy.errors import InputError
from gatsy.graph.views import has_order_graph
from gatsy.model.components import merge_artists, merge_components
from gatsy.model.hashing import hash_splitmix64
from gatsy.model.linalg import normalize_rows
from gatsy.model.sparse import CsrMatrix, add_matrices
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.store import paths
from gatsy.store.tables import HELD_OUT_PARTS

# An artist that has only features counts as one with this many listeners.
_FEATURE_COUNT = 5.0


@dataclass(frozen=True)
class SourceGraph:
    """One source's graphs. The matrices are large, so they stay on the host between the steps that use them."""

    lists: CsrMatrix
    """Best first. For the default recipe, scored by cosine; a log's is shrunk by shared / (shared + 3)."""
    counts: Tensor
    """[artists]: their listeners, playlists or terms."""
    effective_counts: Tensor
    """[artists]: `counts`, with each listener at its account's weight."""
    norms: Tensor
    """[artists]: the length of each one's vector of occurrence weights."""
    shared: Tensor | None = None
    """For each entry of `lists`, the shared listeners, playlists or terms."""
    order: CsrMatrix | None = None
    is_log: bool = False

    def filter_stored(self, floor: int, device: torch.device) -> tuple[CsrMatrix, CsrMatrix]:
        """Return the scores and the shared counts of the entries that reach the privacy `floor`."""
        assert self.shared is not None
        lists, shared = self.lists.to(device), self.shared.to(device)
        return lists.filter_entries(shared >= floor), lists.with_values(shared).filter_entries(shared >= floor)


@dataclass(frozen=True)
class Graphs:
    """All that a model may see."""

    sources: dict[str, SourceGraph]
    edges: CsrMatrix
    """The undirected graph of the visible given edges."""
    features: dict[str, Tensor] = field(default_factory=dict)
    """By source, [artists, d]."""
    fold: int | None = None

    def get_popularity(self) -> Tensor:
        """Return each artist's visible contexts in the logs or, without a log, its visible edges or terms."""
        counts = [source.counts for source in self.sources.values() if source.is_log]
        if counts:
            return torch.stack(counts).sum(0)
        sizes = [source.lists.row_sizes.to(self.edges.indptr.device) for source in self.sources.values()]
        return torch.stack([self.edges.row_sizes, *sizes]).sum(0).float()

    def fuse_lists(self, data: RunData, k: int | None) -> CsrMatrix:
        """Return the weighted sum of the linking sources' first `k` entries and the given edges."""
        lists = {name: self.sources[name].lists for name in data.get_linking_sources() if name in self.sources}
        if not lists:
            return self.edges
        fused = data.fuse_lists(lists, k)
        return add_matrices([fused, self.edges]).coalesce("sum") if self.edges.entry_count else fused


def load_graphs(
    data: RunData, features: dict[str, Tensor], hyperparameters: GraphHyperparameters, context: DistributedContext
) -> Graphs:
    sources = {name: _load_source(data, name, None) for name in data.get_source_names("log", "terms")}
    if data.config.model.recipe == "default":
        sources |= {name: _link_features(x, hyperparameters.feature_depth, context) for name, x in features.items()}
    return Graphs(sources, data.read_given_edges(context), features)


def load_fold(data: RunData, graphs: Graphs, fold: int) -> Graphs:
    """Return one fold's share of the listeners, playlists, terms and given edges. Features are in both folds."""
    sources = graphs.sources | {name: _load_source(data, name, fold) for name in data.get_source_names("log", "terms")}
    edges = graphs.edges.filter_entries(hash_edges(data, graphs.edges, data.config.seed) % HELD_OUT_PARTS == fold)
    return replace(graphs, sources=sources, edges=edges, fold=fold)


def hash_edges(data: RunData, edges: CsrMatrix, salt: int) -> Tensor:
    """Return a random number for each pair. It depends only on the two ids, and is the same in both directions."""
    hashes = data.get_column("hash")
    return hash_splitmix64(edges.expand_rows(hashes) ^ hashes[edges.indices], salt)


def get_stored_floor(data: RunData, source: str) -> int:
    return pair_floor(data.config.sources[source], data.config.graph.min_listeners)


def compute_components(graphs: Graphs, is_known: Tensor, context: DistributedContext) -> Tensor:
    """Return a label that artists share if some chain of edges, terms or features connects them."""
    labels = torch.arange(len(is_known), dtype=torch.int32, device=context.device)
    matrices = [matrix for source in graphs.sources.values() for matrix in (source.lists, source.order) if matrix]
    for matrix in (*matrices, graphs.edges):
        labels = merge_components(labels, matrix, context)
    for vectors in graphs.features.values():
        labels = merge_artists(labels, vectors.any(1))
    return labels.masked_fill(~is_known, NO_COMPONENT)


def _load_source(data: RunData, name: str, fold: int | None) -> SourceGraph:
    source = data.config.sources[name]
    totals_directory = paths.of_source(paths.ARTIST_TOTALS, name)
    if not data.has_table(totals_directory):
        raise InputError(
            f"sources.{name}: the run's graph was built by gatsy 0.3.0 or earlier, which this version cannot train on. "
            "Run `gatsy build-graph` again, with a new --run-id."
        )
    totals = data.read_table(totals_directory)

    def sum_folds(column: str) -> Tensor:
        folds = range(HELD_OUT_PARTS) if fold is None else [fold]
        return torch.stack([data.to_tensor(totals[f"{column}.{index}"]) for index in folds]).sum(0).float()

    lists, shared = data.read_host_lists(paths.of_fold(paths.COOCCURRENCE, fold), name, "score", "shared")
    norms = sum_folds("total").sqrt()
    if data.config.model.recipe == "paper":
        lists = data.to_weights(lists, name)
    elif not source.is_log and getattr(source, "similarity", None) == "overlap":
        inverse_norms = 1 / norms.cpu().clamp(min=1e-30)
        lists = lists.scale(inverse_norms, inverse_norms)
    order = None
    if has_order_graph(data.config, source):
        (order,) = data.read_host_lists(paths.of_fold(paths.ORDER, fold), name, "score")
    return SourceGraph(
        lists, sum_folds("count"), sum_folds("effective_count"), norms, shared.values, order, source.is_log
    )


def _link_features(features: Tensor, depth: int, context: DistributedContext) -> SourceGraph:
    """Link each artist to its nearest by the cosine of their features."""
    has_features = features.any(1)
    bias = torch.zeros_like(features[:, 0])
    scorer = Scorer(normalize_rows(features), {}, bias, torch.where(has_features, 0, NO_COMPONENT))
    rows = torch.arange(len(features), device=context.device)
    lists = find_top_k(scorer, rows, depth, context).to_matrix(len(features))
    counts = _FEATURE_COUNT * has_features
    return SourceGraph(lists.with_values(lists.values.clamp(min=1e-3)), counts, counts, has_features.float())
