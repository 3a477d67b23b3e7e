"""Training's state, as safetensors."""

import json
from dataclasses import dataclass
from posixpath import basename

import safetensors.torch
import torch
from torch import Tensor, nn

from gatsy.distributed.collectives import all_gather_objects
from gatsy.distributed.context import DistributedContext
from gatsy.progress import log
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json, checksum

Weights = dict[str, Tensor]
_CHECKSUM_LENGTH = 64


def copy_weights(module: nn.Module) -> Weights:
    return {name: value.detach().cpu().contiguous().clone() for name, value in module.state_dict().items()}


@dataclass(frozen=True)
class Checkpoint:
    step: int
    history: list[Json]
    tensors: Weights
    """What the recipe needs beside its module and optimizer."""


def save_checkpoint(
    attempt: Attempt, checkpoint: Checkpoint, module: nn.Module, optimizer: torch.optim.Optimizer | None
) -> None:
    """Write a checkpoint, and delete this attempt's earlier ones."""
    metadata = torch.tensor(list(json.dumps([checkpoint.step, checkpoint.history]).encode()), dtype=torch.uint8)
    groups = {"metadata": {"": metadata}, "module": module.state_dict(), "recipe": checkpoint.tensors}
    groups |= optimizer.state_dict()["state"] if optimizer else {}
    tensors = {f"{group}/{name}": value.cpu().contiguous() for group in groups for name, value in groups[group].items()}
    data = safetensors.torch.save(tensors)
    attempt.store.write(attempt.key(paths.checkpoint(checkpoint.step)), data + checksum(data).encode())
    for key in attempt.store.keys(attempt.key(paths.CHECKPOINTS))[:-1]:
        attempt.store.delete(key)


def restore_checkpoint(
    attempt: Attempt, module: nn.Module, optimizer: torch.optim.Optimizer | None, context: DistributedContext
) -> Checkpoint | None:
    """Load the latest valid checkpoint of any attempt at this run into `module` and `optimizer`, and return it."""
    data = all_gather_objects(_read_latest(attempt) if context.is_rank_zero else None, context)[0]
    if data is None:
        return None
    groups: dict[str, Weights] = {}
    for key, value in safetensors.torch.load(data).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = value
    step, history = json.loads(bytes(groups["metadata"][""].tolist()))
    module.load_state_dict(groups["module"])
    if optimizer:
        state = {int(group): values for group, values in groups.items() if group.isdigit()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    log.info("Training resumes at step %d.", step)
    return Checkpoint(step, history, groups["recipe"])


def _read_latest(attempt: Attempt) -> bytes | None:
    keys = attempt.store.keys(paths.of_run(attempt.run_id, paths.attempts(attempt.stage)))
    for key in sorted((key for key in keys if key.split("/")[-2] == paths.CHECKPOINTS), key=basename, reverse=True):
        data = attempt.store.read(key)
        if data and checksum(data[:-_CHECKSUM_LENGTH]).encode() == data[-_CHECKSUM_LENGTH:]:
            return data[:-_CHECKSUM_LENGTH]
    return None
