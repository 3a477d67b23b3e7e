"""Mixing where the score depends on edges too, so that the fictitious artist is linked to the named ones."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gatsy.distributed.context import DistributedContext
from gatsy.model.paper import ENCODERS
from gatsy.model.sampler import Block, build_full_block
from gatsy.model.sparse import CsrMatrix, add_matrices
from gatsy.scoring.reranker import Reranker
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.scorer import Scorer
from gatsy.scoring.trained_run import TrainedRun, convert_to_tensors
from gatsy.store.base import Json, Store
from gatsy.training.features import load_features
from gatsy.training.paper_recipe import load_network_inputs


class LinkedMixer:
    """For `recipe: paper`, and for runs with given edges."""

    def __init__(self, store: Store, record: Json, scorer: Scorer) -> None:
        self._run = run = TrainedRun.from_record(store, record)
        self._scorer = convert_to_tensors(scorer)
        self._context = context = DistributedContext()
        weights = run.data.read_weights()
        self._reranker = Reranker.from_weights(weights)
        self._encoder = None
        if run.data.config.model.recipe != "paper":
            self._graph = run.data.read_given_edges(context)
            return
        self._graph = run.data.read_graph(context)
        self._inputs = load_network_inputs(run.data, load_features(run.data, context), context)
        self._encoder = ENCODERS[run.data.config.model.encoder](self._inputs.shape[1]).eval()
        self._encoder.load_state_dict({name: weights[f"encoder.{name}"] for name in self._encoder.state_dict()})
        self._rotation = weights.get("rotation", torch.eye(scorer.embeddings.shape[1]))

    @torch.no_grad()
    def find_neighbors(self, named_rows: np.ndarray, is_candidate: np.ndarray, k: int) -> list[tuple[int, float]]:
        """Return the rows and scores of the fictitious artist's neighbors, best first."""
        rows = torch.from_numpy(named_rows)
        scorer = self._scorer.connect_artists(rows)
        new_row = torch.tensor([scorer.artist_count])
        graph = _link_new_artist(self._graph, rows)

        def append_mean(values: Tensor) -> Tensor:
            return torch.cat([values, values[rows].mean(0, keepdim=True)])

        if self._encoder:
            blocks: list[Block] = []
            for _ in range(self._encoder.depth):
                blocks.insert(0, build_full_block(graph, blocks[0].input_ids if blocks else new_row))
            inputs = append_mean(self._inputs)[blocks[0].input_ids if blocks else new_row]
            embedding = self._encoder(inputs, blocks) @ self._rotation
        else:
            embedding = scorer.mix_embeddings(rows)
        components = torch.cat([scorer.components, scorer.components[rows[:1]]])
        embeddings = torch.cat([scorer.embeddings, embedding])
        scorer = replace(scorer, embeddings=embeddings, bias=append_mean(scorer.bias), components=components)
        if self._reranker:
            scorer = self._run.attach_reranker(scorer, self._reranker, graph, append_mean)

        top_k = find_top_k(scorer, new_row, k, self._context, F.pad(torch.from_numpy(is_candidate), (0, 1)))
        lists = top_k.to_matrix(scorer.artist_count)
        return list(zip(lists.indices.tolist(), lists.values.tolist(), strict=True))


def _link_new_artist(graph: CsrMatrix, rows: Tensor) -> CsrMatrix:
    """Append an artist with an edge to each of `rows`. Sources are scaled so that a typical strong edge weighs 1."""
    size = graph.row_count + 1
    links = CsrMatrix.from_coo(torch.full_like(rows, size - 1), rows, torch.ones(len(rows)), (size, size))
    return add_matrices([graph.resize(size), links, links.transpose()])
