"""`trainer.cuda_graphs`: the module's training step, backward pass, clipping and optimizer as one graph."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor, optim
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from seq2lab.accelerate.cuda.graphs import Graphs, padded_size
from seq2lab.config.schema import RunPlan
from seq2lab.data.tokenizer import PAD
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.training.callbacks.training_loss import TrainingLoss
from seq2lab.training.data import Batch
from seq2lab.training.module import Seq2SeqModule

log = logging.getLogger(__name__)

# Lightning calls these in the middle of a step, where a replay runs no Python.
HOOKS_WITHIN_A_STEP = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
)
REPLACED_HOOKS = ("optimizer_zero_grad", "backward", "optimizer_step")


class GraphedModule(Seq2SeqModule):
    """Does a whole step in `training_step`, and leaves nothing for Lightning's later hooks to do.

    A run that cannot have graphs at all is trained as `Seq2SeqModule` trains it.
    """

    def __init__(self, network: Seq2Seq, plan: RunPlan, total_steps: int) -> None:
        super().__init__(network, plan, total_steps)
        self._batch_size = plan.trainer.batch_size or 0  # there is none under trainer.batch_tokens
        self._graphs: Graphs[tuple[dict[str, Any], Tensor]] | None = None
        self._step_on_device: Tensor | None = None
        self._has_named_micro_batches = False
        self._obstacle = "the host reads data.extras at each step" if plan.corpus.extras else None

    @property
    def fast_paths(self) -> list[str]:
        has_graphs = self._graphs is not None and self._graphs.replays and not self._graphs.why_eager
        return [*super().fast_paths, "graphs"] if has_graphs else super().fast_paths

    @property
    def global_step(self) -> Any:
        """Within a graph it is a tensor, so that what follows from it is computed anew at each replay."""
        return super().global_step if self._step_on_device is None else self._step_on_device

    def on_train_start(self) -> None:
        super().on_train_start()
        [self._optimizer] = self.trainer.optimizers
        self._rates = [torch.zeros((), device=self.device) for _ in self._optimizer.param_groups]
        self._attributes: dict[str, Any] = {}  # those of this module that a step may read
        # Rows that only fill a batch would count in batch normalisation.
        self._pads_rows = not any(isinstance(each, _BatchNorm) for each in self.modules())
        methods = Seq2SeqModule.training_step, Seq2SeqModule.loss, Seq2SeqModule.configure_gradient_clipping
        uses = [self.network, self._optimizer, self._attributes, *methods]
        graphs = Graphs(self._graphed_step, self.device, "Training", uses)
        graphs.give_up(self._obstacle or obstacle(self.trainer, self._optimizer))
        self._graphs = None if graphs.why_eager else graphs

    def training_step(self, batch: Batch) -> dict[str, Any]:
        if self._graphs is None:
            return super().training_step(batch)
        self._side = batch.side  # no argument of a graph, which takes only tensors
        self._clipping = self.trainer.gradient_clip_val, self.trainer.gradient_clip_algorithm
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        self._attributes |= public | {"gradient_norm": None, "clipping": self._clipping}
        with self._rates_on_device():
            if batch.parts:
                self._graphs.check_state()
                self._report_micro_batches()
                return self._whole_step(batch)
            # The first step stays a number, because it has no scheduled sampling at all.
            step = self.global_step and self._on_device(self.global_step)
            outputs, self.gradient_norm = self._graphs(self._fixed(batch), step)
        return outputs

    def _fixed(self, batch: Batch) -> Batch:
        """The batch in one of a few shapes, with the numbers that vary on the device."""
        rows = len(batch.target)
        if self._pads_rows:  # trainer.batch_size is one of the sizes
            rows = min(size for size in (padded_size(rows), self._batch_size) if size >= rows)
        tokens, number = self._on_device(batch.step_tokens), self._on_device(batch.number)
        return padded(batch, rows)._replace(step_tokens=tokens, number=number, side=None)

    def _report_micro_batches(self) -> None:
        if not self._has_named_micro_batches:
            log.warning("Batches of more than trainer.micro_batch_tokens run eagerly, without graphs.")
            self._has_named_micro_batches = True

    def _graphed_step(self, batch: Batch, step: Tensor) -> tuple[dict[str, Any], Tensor]:
        assert self._graphs is not None
        trainer = self._trainer
        self._trainer, self._step_on_device = _Watched(trainer, self._graphs.give_up), step  # type: ignore[assignment]
        try:
            return self._whole_step(batch._replace(side=self._side)), self.gradient_norm
        finally:
            self._trainer, self._step_on_device = trainer, None

    def _whole_step(self, batch: Batch) -> dict[str, Any]:
        """What Lightning would do. All graphs add to the same gradients, which callbacks can then read."""
        outputs = super().training_step(batch)
        with torch.autocast(self.device.type, enabled=False):
            self._optimizer.zero_grad(set_to_none=self._graphs is None or bool(self._graphs.why_eager))
            outputs["loss"].backward()
            self.configure_gradient_clipping(self._optimizer, *self._clipping)
            self._optimizer.step()
        return outputs | {"loss": outputs["loss"].detach()}

    def optimizer_zero_grad(self, *arguments: Any, **keywords: Any) -> None:
        if self._graphs is None:
            super().optimizer_zero_grad(*arguments, **keywords)

    def on_validation_model_zero_grad(self) -> None:
        if self._graphs is None:  # the graphs need the gradients to stay where they are
            super().on_validation_model_zero_grad()

    def backward(self, *arguments: Any, **keywords: Any) -> None:
        if self._graphs is None:
            super().backward(*arguments, **keywords)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        if self._graphs is None:
            return super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)
        optimizer_closure()  # calls training_step
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            callback.on_before_optimizer_step(self.trainer, self, self._optimizer)  # only TrainingLoss has it

    def _on_device(self, number: int) -> Any:
        return torch.full((), number, device=self.device)

    @contextmanager
    def _rates_on_device(self) -> Iterator[None]:
        """Outside this block, schedulers, callbacks and checkpoints see the optimizer as without graphs."""
        groups = self._optimizer.param_groups
        usual = [{key: group[key] for key in group.keys() & {"lr", "capturable"}} for group in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = rate.fill_(group["lr"])
            if "capturable" in group:
                group["capturable"] = True
        vars(self._optimizer)["_warned_capturable_if_run_uncaptured"] = True  # as a warm-up is, on purpose
        try:
            yield
        finally:
            for group, settings in zip(groups, usual, strict=True):
                group.update(settings)


def padded(batch: Batch, rows: int) -> Batch:
    """The batch with `rows` rows and lengths of a few sizes, and with the same loss and gradient.

    An added row has the first one's source, since attention needs a real position, and no target.
    """
    source, target, added = batch.source, batch.target, rows - len(batch.target)
    if source.dim() == 2 and not source.is_floating_point():  # pictures have one size already
        source = functional.pad(source, (0, padded_size(source.shape[1]) - source.shape[1]), value=PAD)
    if added:
        source = torch.cat([source, source[:1].expand(added, *source.shape[1:])])
    target = functional.pad(target, (0, padded_size(target.shape[1]) - target.shape[1], 0, added), value=PAD)
    return batch._replace(source=source, target=target)


def obstacle(trainer: Trainer, optimizer: optim.Optimizer) -> str | None:
    """Why this run's steps cannot be graphs, if so."""
    if trainer.world_size > 1:
        return "a graph cannot hold the exchange of gradients between processes"
    if trainer.accumulate_grad_batches > 1:
        return (
            "a step has several batches. Raise trainer.batch_size in place of trainer.accumulate_grad_batches"
        )
    if trainer.precision == "16-mixed":
        return "under 16-mixed, the host checks each step's gradients. Use trainer.precision=bf16-mixed"
    is_fused = all(group.get("fused") for group in optimizer.param_groups)
    if type(optimizer) not in (optim.AdamW, optim.Adam, optim.SGD) or not is_fused:
        return "a graph needs the fused form of optimizer=adamw, adam or sgd"
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        for hook in HOOKS_WITHIN_A_STEP:
            if is_overridden(hook, callback, Callback) and type(callback) is not TrainingLoss:
                return f"{type(callback).__name__}.{hook} acts in the middle of a step"
    for hook in (*HOOKS_WITHIN_A_STEP, *REPLACED_HOOKS):
        if getattr(Seq2SeqModule, hook) is not getattr(LightningModule, hook):
            return f"Seq2SeqModule.{hook} acts in the middle of a step"
    return None


class _Watched:
    """Stands for the trainer within a step. A graph would freeze what it tells, such as the epoch."""

    def __init__(self, trainer: Any, give_up: Callable[[str], None]) -> None:
        self._trainer, self._give_up = trainer, give_up

    def __getattr__(self, name: str) -> Any:
        self._give_up(f"the step uses trainer.{name}")
        return getattr(self._trainer, name)
