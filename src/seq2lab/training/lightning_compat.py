"""All that seq2lab uses of Lightning's private parts. Check these before raising the cap on its version."""

import sys
from typing import Any

from lightning import Trainer


def leave_signals_alone(trainer: Any) -> None:
    """Lightning's handler of SIGTERM, which no option turns off, stops without saving and can hang ranks."""
    trainer._signal_connector.register_signal_handlers = lambda: None


def validate_after_batch(trainer: Trainer, is_due: bool) -> None:
    trainer.val_check_batch = 1 if is_due else sys.maxsize


def validate_now(trainer: Trainer) -> None:
    trainer.validating = True
    trainer.fit_loop.epoch_loop.val_loop.run()
    trainer.training = True


def set_position(checkpoint: dict[str, Any], steps_per_epoch: int, accumulation: int) -> None:
    """Set Lightning's counters to the checkpoint's step. The accumulation may differ from the saved one."""
    step, loop = checkpoint["global_step"], checkpoint["loops"]["fit_loop"]
    epochs, steps = divmod(step, steps_per_epoch)
    has_begun = steps > 0 or loop["epoch_progress"]["total"]["started"] > epochs
    begun = dict.fromkeys(("ready", "started"), epochs + has_begun)
    for span, count in (("total", step), ("current", steps)):
        loop["epoch_progress"][span] = begun | dict.fromkeys(("processed", "completed"), epochs)
        loop["epoch_loop.batch_progress"][span] = dict.fromkeys(
            loop["epoch_progress"][span], count * accumulation
        )
    loop["epoch_loop.batch_progress"]["is_last_batch"] = False
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step
