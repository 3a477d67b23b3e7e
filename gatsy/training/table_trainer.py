"""Training the default model's table. Each step covers all of a rank's artists, and never waits for the host."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gatsy.config.hyperparameters import TrainingHyperparameters
from gatsy.distributed.collectives import all_gather_in_place, all_gather_rows, all_reduce_gradients, all_reduce_sum
from gatsy.distributed.context import DistributedContext
from gatsy.model.linalg import normalize_rows
from gatsy.model.sampler import select_strata
from gatsy.model.table_encoder import Keys, Neighborhood, TableEncoder
from gatsy.store.base import Json
from gatsy.training.checkpoints import Checkpoint, restore_checkpoint, save_checkpoint
from gatsy.training.model import TrainingSession, compile_step, round_loss
from gatsy.training.table_inputs import TableInputs

# On a CPU a chunk's tensors fit the cache. On a GPU they bound the memory, and still fill the device.
_CHUNK_ROWS = {"cpu": 1024, "cuda": 16_384, "meta": 16_384}
_MIN_CHECKPOINT_INTERVAL = 16
_MAX_CHECKPOINTS = 8
# Multiples of it are spread evenly over [0, 1), however many there are.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class TableTrainer:
    """Takes plain gradient steps, which need no state, and draws no random number that ranks could disagree on."""

    encoder: TableEncoder
    compute_losses: Callable[..., tuple[Tensor, Tensor]]
    """`encoder`, compiled where that pays."""
    table: Tensor  # [local, heads, d], float32
    keys: Keys
    inputs: TableInputs
    settings: TrainingHyperparameters

    @classmethod
    def create(
        cls, inputs: TableInputs, log_counts: Tensor, settings: TrainingHyperparameters, context: DistributedContext
    ) -> "TableTrainer":
        encoder = TableEncoder(settings.scales, settings.message_weight, settings.initial_attention).to(context.device)
        table = inputs.initial[:, None].repeat(1, len(settings.scales), 1)
        dtype = torch.float32 if table.is_cpu else torch.bfloat16
        buffers = [table.new_empty(len(log_counts), *table.shape[1:], dtype=dtype) for _ in range(2)]
        compute_losses = compile_step(encoder, context.device, len(table) * settings.step_count)
        trainer = cls(encoder, compute_losses, table, Keys(buffers[0], buffers[1], log_counts), inputs, settings)
        trainer.publish_keys(inputs.propagated[:, None], context)
        return trainer

    def publish_keys(self, embeddings: Tensor, context: DistributedContext) -> None:
        """Give all ranks this rank's rows of the table, and its `embeddings`."""
        for buffer, rows in ((self.keys.table, self.table), (self.keys.embeddings, embeddings)):
            context.select_shard(buffer).copy_(rows)
            all_gather_in_place(buffer, context)

    def run_step(self, step: int, context: DistributedContext) -> Tensor:
        """Update the table and the attention, and return the mean loss."""
        settings, inputs, device = self.settings, self.inputs, context.device
        decay = min(1.0, 2 * (1 - step / settings.step_count))
        message_strata = select_strata(inputs.neighbors.shape[1], settings.fanout, step, device)
        positive_strata = select_strata(inputs.positives.shape[1], settings.positive_count, step, device)
        negatives, log_ratios = self._sample_negatives(step)
        is_linked = context.select_shard(inputs.target_mass > 0)
        # Dividing by its scale gives each head the same step size.
        head_weights = 1 / self.encoder.scales

        next_embeddings = torch.empty_like(self.table, dtype=self.keys.embeddings.dtype)
        loss_sum = self.table.new_zeros(())
        self.encoder.zero_grad()
        for chunk in self._split_rows(context):
            rows = self.table[chunk].detach().requires_grad_()
            neighborhood = self._get_neighborhood(chunk, message_strata, context)
            positives = inputs.positives[chunk].index_select(1, positive_strata)
            losses, next_embeddings[chunk] = self.compute_losses(
                rows, neighborhood, positives, negatives, log_ratios, self.keys
            )
            losses = losses * is_linked[chunk]
            (head_weights @ losses).sum().backward()
            with torch.no_grad():
                assert rows.grad is not None
                tangent = rows.grad.addcmul_(rows, torch.linalg.vecdot(rows.grad, rows)[..., None], value=-1)
                self.table[chunk] = normalize_rows(rows.sub(tangent, alpha=settings.learning_rate * decay))
                loss_sum += losses.mean(0).sum()

        all_reduce_gradients(self.encoder.parameters(), context)
        attention = self.encoder.attention
        assert attention.grad is not None
        attention.detach().sub_(normalize_rows(attention.grad), alpha=settings.attention_learning_rate * decay)
        self.publish_keys(next_embeddings, context)
        return all_reduce_sum(loss_sum, context) / (inputs.target_mass > 0).sum().clamp(min=1)

    @torch.no_grad()
    def encode_table(self, context: DistributedContext) -> Tensor:
        """Replace the table by the encoder's output over all sampled neighbors, and return it."""
        strata = torch.arange(self.inputs.neighbors.shape[1], device=context.device)
        for chunk in self._split_rows(context):
            neighborhood = self._get_neighborhood(chunk, strata, context)
            self.table[chunk] = self.encoder.encode(
                self.table[chunk], neighborhood, self.keys.table, self.keys.log_counts
            )
        return self.table

    def _split_rows(self, context: DistributedContext) -> list[slice]:
        """Return at least one chunk, so that a rank without rows has gradients too."""
        size, row_count = _CHUNK_ROWS[context.device.type], len(self.table)
        return [slice(start, min(start + size, row_count)) for start in range(0, max(row_count, 1), size)]

    def _get_neighborhood(self, chunk: slice, strata: Tensor, context: DistributedContext) -> Neighborhood:
        first_row = context.get_shard(len(self.keys.table)).start
        artists = torch.arange(first_row + chunk.start, first_row + chunk.stop, device=context.device)
        log_weights = self.inputs.neighbor_log_weights[chunk].index_select(1, strata).float()
        return Neighborhood(artists, self.inputs.neighbors[chunk].index_select(1, strata), log_weights)

    def _sample_negatives(self, step: int) -> tuple[Tensor, Tensor]:
        """Return a systematic sample of the artists, and each one's bias less its log probability.

        An artist's bias is the log of its target mass. It absorbs popularity, so that the embeddings do not encode it.
        """
        mass, count, power = self.inputs.target_mass, self.settings.negative_count, self.settings.proposal_power
        cumulative = mass.pow(power).cumsum(0, dtype=torch.double)
        levels = (torch.arange(count, dtype=torch.double, device=mass.device) + (step + 1) * _GOLDEN_RATIO % 1) / count
        negatives = torch.searchsorted(cumulative, levels * cumulative[-1]).clamp(max=len(mass) - 1)
        log_probabilities = power * mass[negatives].clamp(min=1e-30).log() - cumulative[-1].clamp(min=1e-30).log()
        log_shares = (mass[negatives] / mass.sum().clamp(min=1e-30)).clamp(min=1e-30).log()
        return negatives, (log_shares - log_probabilities - torch.full_like(log_shares, count).log()).float()


def train_encoder(trainer: TableTrainer, session: TrainingSession | None, context: DistributedContext) -> list[Json]:
    """Take the fixed budget of steps, and return each step's loss. Long runs write checkpoints."""
    step_count = trainer.settings.step_count
    checkpoint = session and restore_checkpoint(session.attempt, trainer.encoder, None, context)
    history = checkpoint.history if checkpoint else []
    if checkpoint:
        trainer.table.copy_(context.select_shard(checkpoint.tensors["table"]))
        trainer.publish_keys(context.select_shard(checkpoint.tensors["embeddings"]), context)

    interval = max(_MIN_CHECKPOINT_INTERVAL, step_count // _MAX_CHECKPOINTS)
    for first_step in range(len(history), step_count, interval):
        losses = []
        for step in range(first_step, min(first_step + interval, step_count)):
            losses.append(trainer.run_step(step, context))
            if session:
                session.advance(step + 1, step_count)
        for step, loss in enumerate(torch.stack(losses).tolist(), first_step + 1):
            history.append({"step": step, "loss": round_loss(loss, step)})
        if session and len(history) < step_count:
            tensors = {"table": all_gather_rows(trainer.table, context), "embeddings": trainer.keys.embeddings}
            if context.is_rank_zero:
                save_checkpoint(session.attempt, Checkpoint(len(history), history, tensors), trainer.encoder, None)
    return history
