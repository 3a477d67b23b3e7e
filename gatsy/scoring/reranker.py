"""The reranker of runs with given edges: a small network that learns how far to trust each source for each artist.

The modules' attribute names are keys in stored weights.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gatsy.config import Config
from gatsy.scoring.pair_features import PairFeatures
from gatsy.store.base import Json

EDGE_TERM = "edges"
_HIDDEN_WIDTH = 48


class PairNetwork(nn.Module):
    """Maps a pair's features to what is added to its logit. It starts at zero."""

    center: Tensor
    spread: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        output = nn.Linear(_HIDDEN_WIDTH, 1, bias=False)
        nn.init.zeros_(output.weight)
        hidden = [
            nn.Linear(feature_count, _HIDDEN_WIDTH),
            nn.SiLU(),
            nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
            nn.SiLU(),
        ]
        self.layers = nn.Sequential(*hidden, output)
        self.register_buffer("center", torch.zeros(feature_count))
        self.register_buffer("spread", torch.ones(feature_count))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features - self.center) / self.spread)[..., 0]


class Reranker(nn.Module):
    """An artist without given edges is cold. It has only the other sources, and does better with its own network."""

    log_temperature: Tensor

    def __init__(self, feature_count: int, temperature: float = 1.0) -> None:
        super().__init__()
        self.scorer = nn.ModuleDict({"warm": PairNetwork(feature_count), "cold": PairNetwork(feature_count)})
        self.register_buffer("log_temperature", torch.tensor(temperature).log())

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> "Reranker | None":
        if "scorer.warm.center" not in weights:
            return None
        reranker = cls(len(weights["scorer.warm.center"]))
        reranker.load_state_dict({name: weights[name] for name in reranker.state_dict()})
        return reranker

    def bind(self, features: PairFeatures, weight: float) -> Callable[[Tensor, Tensor], Tensor]:
        """Return the function for `Scorer.reranker`, whose corrections are multiplied by `weight`."""

        @torch.no_grad()
        def compute_corrections(rows: Tensor, candidates: Tensor) -> Tensor:
            logits = torch.empty(candidates.shape, device=rows.device)
            is_cold = features.is_cold[rows]
            for name, mask in (("warm", ~is_cold), ("cold", is_cold)):
                for indices in filter(len, features.split_rows(mask.nonzero()[:, 0], candidates.shape[1])):
                    logits[indices] = self.scorer[name](features.compute(rows[indices], candidates[indices]))
            return logits * (weight / self.log_temperature.exp())

        return compute_corrections


@dataclass(frozen=True)
class FusionWeights:
    """What the user's `weight`s multiply. The reranker's features are computed without them, or it would undo them."""

    edge_term: str = EDGE_TERM
    edge_products: float = 1.0
    other_products: float = 1.0
    edge_bias: float = 1.0
    """Also multiplies the reranker's corrections."""
    other_bias: float = 1.0

    @classmethod
    def from_config(cls, config: Config) -> "FusionWeights":
        edge_weight, other_weight = _get_greatest_weights(config)
        shares = [weight / max(edge_weight, other_weight) for weight in (edge_weight, other_weight)]
        return cls(EDGE_TERM, *shares, *shares)

    @classmethod
    def from_record(cls, score: Json, config: Config) -> "FusionWeights":
        """Version 0.3.0 recorded none, and weighted only the dot products."""
        return cls(**score["fusion"]) if "fusion" in score else cls("network", *_get_greatest_weights(config))


def _get_greatest_weights(config: Config) -> tuple[float, float]:
    """Return the greatest weight of the `edges` sources, and of the others."""
    sources = config.sources.values()
    edge_weight = max(source.weight for source in sources if source.gives == "edges")
    return edge_weight, max((source.weight for source in sources if source.gives != "edges"), default=edge_weight)
