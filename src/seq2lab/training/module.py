"""The LightningModule: the loss and the optimizer around a plain network."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from seq2lab import fast_paths
from seq2lab.accelerate import weights_reused
from seq2lab.accelerate.products import products_in_bfloat16
from seq2lab.config.schema import Settings
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.threads import adapt_to_load
from seq2lab.training.data import Batch
from seq2lab.training.schedule import Schedule


class Seq2SeqModule(lightning.LightningModule):
    def __init__(self, network: Seq2Seq, settings: Settings, schedule: Schedule) -> None:
        super().__init__()
        self.network = network
        self.settings = settings
        self.schedule = schedule
        self.gradient_norm = torch.zeros(())  # of the last step, before clipping
        self.learning_rate = 0.0
        # With float16, Lightning would leave the gradients scaled for a fused optimizer, and spoil clipping.
        self.fuses_optimizer = fast_paths.enabled("adamw") and settings.trainer.precision != "16-mixed"

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        adapt_to_load()
        self._reseed(batch.number)
        *others, last = batch.micro_batches or [(batch.source, batch.target)]
        # Checkpointed parts are computed again in the backward pass, so only one is in memory at a time.
        parts = [checkpoint(self._loss, *part, use_reentrant=False) for part in others] + [self._loss(*last)]
        loss, surprise = (torch.stack(sums).sum() for sums in zip(*parts, strict=True))
        # Lightning averages over ranks and accumulated batches. Undoing that weighs all tokens alike.
        shares = self.trainer.world_size * self.trainer.accumulate_grad_batches
        return {"loss": loss * (shares / batch.mean_tokens), "sums": torch.stack([loss.detach(), surprise])}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        tables = [module.weight for module in self.modules() if isinstance(module, torch.nn.Embedding)]
        others = [weight for weight in self.parameters() if not any(weight is table for table in tables)]
        vectors = [weight for weight in others if weight.dim() <= 1]  # biases and gains
        matrices = [weight for weight in others if weight.dim() > 1]
        groups = [{"params": group} for group in (tables, vectors, matrices)]
        return torch.optim.AdamW(groups, fused=self.fuses_optimizer)

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        # Set at every step, so that the settings of a resumed run count, not those in its checkpoint.
        options = self.settings.optimizer
        self.learning_rate = self.schedule.learning_rate(options, self.global_step)
        faster = self.learning_rate * options.embedding_lr_factor
        tables, vectors, matrices = optimizer.param_groups
        tables.update(lr=faster, betas=options.betas, weight_decay=options.weight_decay)
        vectors.update(lr=faster, betas=options.betas, weight_decay=0.0)
        matrices.update(lr=self.learning_rate, betas=options.betas, weight_decay=options.weight_decay)
        limit = self.settings.trainer.gradient_clip_val or torch.inf
        self.gradient_norm = torch.nn.utils.clip_grad_norm_(self.parameters(), limit)

    def _loss(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        options = self.settings.loss
        sampling = options.scheduled_sampling * self.global_step / self.schedule.total_steps
        with weights_reused(), self._precision():
            return self.network.loss(source, target, options.label_smoothing, sampling)[:2]

    def _precision(self) -> AbstractContextManager[None]:
        on_cpu = self.device.type == "cpu" and self.settings.trainer.precision == "bf16-mixed"
        return products_in_bfloat16() if on_cpu else nullcontext()

    def _reseed(self, batch_number: int) -> None:
        """Each batch has its own seed, so a resumed run draws what an unbroken one would."""
        seed = int(np.random.SeedSequence([self.settings.seed, batch_number]).generate_state(1)[0])
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
