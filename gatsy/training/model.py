"""What every recipe's training takes and returns."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from gatsy.errors import GatsyError
from gatsy.progress import Advance
from gatsy.scoring.scorer import Scorer
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json
from gatsy.training.checkpoints import Weights
from gatsy.training.graphs import Graphs

# Compiling takes tens of seconds, which fewer artists times steps than this do not repay.
MIN_COMPILED_ROW_STEPS = 5e8


@dataclass(frozen=True)
class TrainingSession:
    """What the training of the published model has, and that of a fold's model lacks."""

    attempt: Attempt
    advance: Advance
    warm_start: Json | None = None
    """The manifest of the run to start from."""


@dataclass(frozen=True)
class TrainedModel:
    build_scorer: Callable[[Graphs], Scorer]
    """Returns the scorer, without a direct term, that has seen only these graphs. All ranks must call it."""
    weights: Weights
    record: Json
    """For the manifest: `steps`, `best_step`, `warm_start`, `history` and `parameters`."""
    direct_weights: dict[str, float] = field(default_factory=dict)
    """By source, what a typical strong edge adds to the score."""
    tables: dict[str, Tensor] = field(default_factory=dict)
    """By directory, the [artists, d] vectors that `mix` and `evaluate` need."""
    score_record: Json = field(default_factory=dict)
    genre_head: nn.Module | None = None


def compile_step(step: nn.Module, device: torch.device, row_steps: int) -> Any:
    """Return `step` compiled as one graph, where that saves time. Triton needs a C compiler."""
    if device.type == "cuda" and row_steps >= MIN_COMPILED_ROW_STEPS and shutil.which("gcc"):
        return torch.compile(step, fullgraph=True, dynamic=False)
    return step


def round_loss(loss: float, step: int) -> float:
    """Return `loss` for the record, or raise GatsyError if it is not finite."""
    if not math.isfinite(loss):
        raise GatsyError(f"training failed at step {step}: the loss is not finite. Nothing was published.")
    return round(loss, 5)
