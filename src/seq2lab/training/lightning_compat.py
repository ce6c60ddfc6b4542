"""All that relies on Lightning's private parts or wording. Check it before raising the cap on its version."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning

_LOGGERS = ("pytorch.utilities.rank_zero", "fabric.utilities.distributed", "pytorch.accelerators.cuda")
_ROUTINE = re.compile(
    "[GT]PU av|.*💡|Restor|`Trainer|LOCAL_RANK|Initializing dist|-----|Running in|You are (using|running)"
)


def leave_signals_alone(trainer: Any) -> None:
    """Lightning's handler of SIGTERM, which no option turns off, stops without saving and can hang ranks."""
    trainer._signal_connector.register_signal_handlers = lambda: None
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # it waits for the GPU at each step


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
        loop["epoch_progress"][span] = counters = begun | dict.fromkeys(("processed", "completed"), epochs)
        loop["epoch_loop.batch_progress"][span] = dict.fromkeys(counters, count * accumulation)
    loop["epoch_loop.batch_progress"]["is_last_batch"] = False
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step


@contextmanager
def lightning_quiet() -> Iterator[None]:
    """Hides Lightning's tips and warnings about choices that seq2lab has made, and not the user."""
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", "Trying to infer the `batch_size`|Checkpoint directory|.*treespec")
        for logger in (logging.getLogger(f"lightning.{name}") for name in _LOGGERS):
            if _is_news not in logger.filters:
                logger.addFilter(_is_news)
                stack.callback(logger.removeFilter, _is_news)
        yield


def _is_news(record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO or not _ROUTINE.match(record.getMessage())
