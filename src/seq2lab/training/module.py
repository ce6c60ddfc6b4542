"""The LightningModule: a training step, a validation step and the optimizer around a plain network."""

from contextlib import nullcontext
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from torchmetrics import MeanMetric

from seq2lab.accelerate import follow_edits, products_in_bfloat16, weights_reused
from seq2lab.config.schema import RunPlan
from seq2lab.data.extras import SideData
from seq2lab.data.tokenizer import PAD
from seq2lab.errors import UserError
from seq2lab.models.attention_terms import AttentionTerms
from seq2lab.models.seq2seq import Loss, Seq2Seq
from seq2lab.training.data import Batch, ValidationBatch
from seq2lab.training.optimizers import build_optimizer, build_scheduler, fastest_form


class Seq2SeqModule(lightning.LightningModule):
    """Trains `network` by teacher forcing. Searching, saving and reporting are left to callbacks."""

    def __init__(self, network: Seq2Seq, plan: RunPlan, total_steps: int) -> None:
        super().__init__()
        self.network = network
        if any(factors := (plan.loss.coverage, plan.loss.doubly_stochastic, plan.loss.alignment)):
            network.add_module("added_terms", AttentionTerms(*factors))
        self.total_steps = total_steps
        self.loss_settings = plan.loss
        self.optimizer_config = plan.optimizer
        self.scheduler_config = plan.scheduler
        self.precision = plan.trainer.precision
        self.optimizer_speed = fastest_form(plan.optimizer, plan.trainer)
        self.validation_loss = MeanMetric(nan_strategy=torch.inf)  # by default it would skip a NaN
        self.gradient_norm = torch.zeros(())  # of the last step, before clipping

    @property
    def fast_paths(self) -> list[str]:
        return ["adamw"] if self.optimizer_speed else []

    def on_train_start(self) -> None:
        follow_edits(self.network)  # a callback may have replaced a method

    def training_step(self, batch: Batch) -> dict[str, Any]:
        *others, last = batch.micro_batches()
        # Checkpointed parts are computed again in the backward pass, so only one is in memory at a time.
        parts = [checkpoint(self.loss, *part, use_reentrant=False) for part in others] + [self.loss(*last)]
        total = torch.stack([part.total for part in parts]).sum()
        for_the_log = [part._replace(total=part.total.detach()) for part in parts]
        return {"loss": total * batch.token_weight, "parts": for_the_log}

    def loss(self, source: Tensor, target: Tensor, side: SideData | None = None) -> Loss:
        """Sums over the target tokens. The share of scheduled sampling rises linearly over the run."""
        settings = self.loss_settings
        final_share = settings.scheduled_sampling
        sampling = final_share * self.global_step / self.total_steps if final_share else 0.0
        smoothing, consistency = settings.label_smoothing, settings.consistency
        in_bfloat16 = self.device.type == "cpu" and self.precision == "bf16-mixed"
        with weights_reused(), products_in_bfloat16() if in_bfloat16 else nullcontext():
            return self.network.loss(source, target, smoothing, sampling, consistency, side)

    def validation_step(self, batch: ValidationBatch) -> None:
        """val/loss is the negative log-likelihood of a reference token, without smoothing or other terms."""
        with weights_reused():
            nll = self.network.loss(batch.source, batch.target).nll
        tokens = (batch.target != PAD).sum()
        self.validation_loss.update(nll / tokens.clamp(min=1), weight=tokens)
        self.log("val/loss", self.validation_loss)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = build_optimizer(self.network, self.optimizer_config | self.optimizer_speed)
        if self.precision == "16-mixed" and optimizer.defaults.get("fused"):
            raise UserError(
                "Under 16-mixed, a fused optimizer leaves the gradients scaled, so they cannot be clipped or "
                "logged. Set optimizer.fused=false, or use trainer.precision=bf16-mixed."
            )
        scheduler = build_scheduler(optimizer, self.scheduler_config, self.optimizer_config, self.total_steps)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """As Lightning clips, but the norm is kept for the log."""
        by_value = gradient_clip_val and gradient_clip_algorithm == "value"
        limit = torch.inf if by_value or not gradient_clip_val else gradient_clip_val
        self.gradient_norm = torch.nn.utils.clip_grad_norm_(self.parameters(), limit)
        if by_value and gradient_clip_val:
            torch.nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
