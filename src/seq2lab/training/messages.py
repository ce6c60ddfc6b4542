"""Keeping the terminal to what is news to the user."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lightning.fabric.utilities.warnings import PossibleUserWarning
from tqdm.contrib.logging import logging_redirect_tqdm

from seq2lab.training.distributed import rank

_LOGGERS = ("pytorch.utilities.rank_zero", "fabric.utilities.distributed", "pytorch.accelerators.cuda")
_ROUTINE = re.compile(
    "[GT]PU av|.*💡|Restor|`Trainer|LOCAL_RANK|Initializing dist|-----|Running in|You are (using|running)"
)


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


@contextmanager
def only_rank_zero_prints() -> Iterator[None]:
    """Its messages appear above the progress bar."""
    ours = logging.getLogger("seq2lab")
    with ExitStack() as stack, logging_redirect_tqdm([ours]):
        stack.callback(ours.setLevel, ours.level)
        ours.setLevel(logging.ERROR if rank() else ours.level)
        yield


def _is_news(record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO or not _ROUTINE.match(record.getMessage())
