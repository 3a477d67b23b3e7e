"""The model's hyperparameters. One set serves all datasets; docs/model.md has the formulas."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class GraphHyperparameters:
    """How the sources' lists become targets and messages."""

    depth: int | None = None
    """The entries of each co-occurrence list that are used. None is all."""
    message_depth: int = 20
    """Of a source without an order graph, the entries of each list that carry messages."""
    order_share: float = 0.45
    """The order graph's share of an ordered log's targets."""
    shrinkage_power: float = 0.75
    """A log's target weight is multiplied by this power of shared / (shared + 3)."""
    profile_power: float = 1.0
    """The target weight of terms and features is this power of their cosine."""
    feature_depth: int = 50
    """The nearest neighbors that a source of features links each artist to."""


@dataclass(frozen=True)
class SpectralHyperparameters:
    width: int = 128
    iteration_count: int = 7
    affinity_share: float = 0.6
    """The share of the co-occurrence factors. The rest is the message graph's eigenvectors."""
    smoothing: float = 1.0
    """The weight of the neighbors' mean in the initial embeddings."""


@dataclass(frozen=True)
class TrainingHyperparameters:
    step_count: int = 12
    learning_rate: float = 4.0
    attention_learning_rate: float = 0.015
    initial_attention: tuple[float, float, float] = (0.0, 0.1, 0.0)
    scales: tuple[float, ...] = (3.2, 7.0)
    """Each head's inverse temperature. Sparse logs are served best by a low one, and dense logs by a high one."""
    message_weight: float = 1.5
    fanout: int = 25
    positive_count: int = 32
    negative_count: int = 256
    proposal_power: float = 0.75
    """Negatives are drawn in proportion to this power of their target weight."""
    positive_quantiles: int = 256
    message_quantiles: int = 75


@dataclass(frozen=True)
class ScoreHyperparameters:
    head_shares: tuple[float, ...] = (0.48, 0.3, 0.22)
    """Of the propagated initial embeddings, then of each trained head."""
    width: int = 126
    audience_weight: float = 0.08
    direct_weight: float = 0.033
    term_direct_weight: float = 0.08
    popularity_weight: float = 0.004
    uncertainty_penalty: float = 0.3
    hub_penalty: float = 0.28
    hub_sample_size: int = 4096
    hub_depth: int = 20


@dataclass(frozen=True)
class DenseLogHyperparameters:
    """The values above suit a sparse log, whose edges are noisy. These replace them as a log's density rises to 1."""

    shrinkage_power: float = 2.25
    affinity_share: float = 0.75
    smoothing: float = 0.4
    scales: tuple[float, ...] = (4.5, 7.0)
    head_shares: tuple[float, ...] = (0.2, 0.4, 0.4)


@dataclass(frozen=True)
class EdgeHyperparameters:
    """For given edges."""

    width: int = 1024
    large_graph_width: int = 256
    large_graph_artists: int = 50_000
    hop_count: int = 6
    cosine_attention: float = -5.0
    degree_weight: float = 0.06
    temperature: float = 5.0
    """The reranker corrects the score times this."""
    direct_weight: float = 1.0
    query_count: int = 30_000
    max_rounds: int = 48
    candidate_count: int = 128
    max_steps: int = 4000
    edges_per_step: int = 16
    """Rounds hide the same edges again and again, so more steps for each edge would overfit."""
    batch_size: int = 128
    min_examples: int = 300


@dataclass(frozen=True)
class PaperHyperparameters:
    batch_size: int = 512
    learning_rate: float = 0.001
    margin: float = 0.2
    epoch_count: int = 5
    round_steps: int = 25
    """Steps on one fold's graph."""
    max_stale_validations: int = 2


@dataclass(frozen=True)
class Hyperparameters:
    graph: GraphHyperparameters = GraphHyperparameters()
    spectral: SpectralHyperparameters = SpectralHyperparameters()
    training: TrainingHyperparameters = TrainingHyperparameters()
    score: ScoreHyperparameters = ScoreHyperparameters()
    dense: DenseLogHyperparameters = DenseLogHyperparameters()
    edges: EdgeHyperparameters = EdgeHyperparameters()
    paper: PaperHyperparameters = PaperHyperparameters()

    def adapt_to_density(self, density: float) -> "Hyperparameters":
        """Move the values that `dense` names toward its own, by the fraction `density`."""

        def interpolate(start: Any, end: Any) -> Any:
            return tuple(map(interpolate, start, end)) if isinstance(start, tuple) else start + density * (end - start)

        def adapt(section: Any) -> Any:
            names = vars(section).keys() & vars(self.dense).keys()
            return replace(
                section, **{name: interpolate(getattr(section, name), getattr(self.dense, name)) for name in names}
            )

        return replace(
            self, **{name: adapt(getattr(self, name)) for name in ("graph", "spectral", "training", "score")}
        )

    def reduce_for_fold(self) -> "Hyperparameters":
        """Return the cheaper settings of the models that calibrate `confidence`, which are never published."""
        training = replace(self.training, step_count=min(4, self.training.step_count), fanout=8, positive_count=12)
        return replace(
            self,
            graph=replace(self.graph, depth=50),
            spectral=replace(self.spectral, width=48, iteration_count=3),
            training=replace(training, negative_count=96, positive_quantiles=48, message_quantiles=32),
            score=replace(self.score, width=62, hub_sample_size=512, hub_depth=3),
        )


DEFAULTS = Hyperparameters()
