"""A trained run, read back with its whole scorer, for `evaluate` and `mix`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa
import torch
from torch import Tensor

from gatsy.config import Config
from gatsy.distributed.context import DistributedContext
from gatsy.model.sparse import CsrMatrix
from gatsy.scoring.pair_features import AuxiliarySignals, PairFeatures
from gatsy.scoring.reranker import FusionWeights, Reranker
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.scoring.stored import read_scorer
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.records import find_record


@dataclass(frozen=True)
class TrainedRun:
    record: Json
    """The manifest or, before publishing, the train stage's marker."""
    data: RunData

    @classmethod
    def open(cls, store: Store, run_id: str | None = None) -> "TrainedRun":
        """Open `run_id`, by default the live run."""
        return cls.from_record(store, find_record(store, run_id))

    @classmethod
    def from_record(cls, store: Store, record: Json) -> "TrainedRun":
        config = Config.model_validate(record["config"])
        return cls(record, RunData.load(store, record["files"], config, torch.device("cpu")))

    def index_lists(self, table: pa.Table) -> CsrMatrix:
        """Convert any table of (artist, rank, neighbor) to lists among this run's artists."""
        artists, neighbors = (self.data.find_indices(table[column]) for column in ("artist", "neighbor"))
        mask = (artists >= 0) & (neighbors >= 0)
        scores = -self.data.to_tensor(table["rank"]).float()
        shape = self.data.artist_count, self.data.artist_count
        return CsrMatrix.from_coo(artists[mask], neighbors[mask], scores[mask], shape).sort_by_value()

    def read_neighbors(self) -> CsrMatrix:
        return self.index_lists(self.data.read_table(paths.NEIGHBORS, ["artist", "rank", "neighbor"]))

    def load_scorer(self) -> Scorer | None:
        """Return the scorer that made the lists, or None for `recipe: none` and for 0.2.0's corrected scores."""
        weights = self.data.read_weights()
        reranker = Reranker.from_weights(weights)
        if not weights or (self.record["score"]["corrected"] and not reranker):
            return None
        scorer = convert_to_tensors(read_scorer(self.data.store, self.record))
        return (
            self.attach_reranker(scorer, reranker, self.data.read_given_edges(DistributedContext()))
            if reranker
            else scorer
        )

    def attach_reranker(
        self, scorer: Scorer, reranker: Reranker, edges: CsrMatrix, extend: Callable[[Tensor], Tensor] = lambda x: x
    ) -> Scorer:
        """Where `scorer` and `edges` have one artist more than the run, `extend` appends its row to a table."""
        data = self.data
        weights = FusionWeights.from_record(self.record["score"], data.config)
        terms = scorer.split_terms(scorer.embeddings)
        edge_embeddings = terms.pop(weights.edge_term) / weights.edge_products**0.5
        bias = scorer.bias / weights.edge_bias
        signals = None
        if data.has_table(paths.BLEND):
            other_bias, *counts = extend(data.read_vectors(paths.BLEND)).unbind(1)
            bias = bias + other_bias * (1 - weights.other_bias / weights.edge_bias)
            embeddings = torch.cat(list(terms.values()), 1) / weights.other_products**0.5
            components = torch.where(embeddings.any(1), 0, NO_COMPONENT)
            auxiliary = Scorer(embeddings, {name: x.shape[1] for name, x in terms.items()}, other_bias, components)
            lists = [
                data.read_lists(name).resize(scorer.artist_count) for name in data.get_source_names("log", "terms")
            ]
            signals = AuxiliarySignals.build(auxiliary, counts, lists, DistributedContext())
        features = PairFeatures(edges, edge_embeddings, bias, signals)
        return replace(scorer, reranker=reranker.bind(features, weights.edge_bias))


def convert_to_tensors(scorer: Scorer) -> Scorer:
    embeddings, bias, components = map(torch.from_numpy, (scorer.embeddings, scorer.bias, scorer.components))
    direct = {name: CsrMatrix.from_arrays(lists) for name, lists in scorer.direct.items()}
    return Scorer(embeddings, scorer.term_widths, bias, components, dict(direct))
