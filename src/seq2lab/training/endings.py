"""What ends a run early, a signal or an error, and the advice on how to go on."""

import errno
import logging
import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from seq2lab.config.job import Job
from seq2lab.config.schema import RunPlan, TrainerSettings
from seq2lab.config.user_code import naming_overrides
from seq2lab.core.atomic import write_atomically
from seq2lab.errors import UserError, is_out_of_memory, is_pruned
from seq2lab.runs import slurm
from seq2lab.runs.trust import TRUST, checkpoints_need_trust
from seq2lab.training.callbacks.training_loss import Diverged
from seq2lab.training.distributed import rank

log = logging.getLogger(__name__)

REQUEUE: int | None = getattr(signal, "SIGUSR1", None)  # what a batch script has SLURM send; not on Windows
STOPPING = b"\nStopping once this step or validation is saved. Ctrl-C again stops at once, without saving.\n"


class Stopped(BaseException):
    """A signal ended the run. Like KeyboardInterrupt, it also ends a multirun."""

    def __init__(self, number: int) -> None:
        self.number = number


class Signals:
    """Within this context the first signal raises Stopped or, while `deferred`, is only noted in `heard`.

    Training defers it to the end of the step, where a checkpoint is exact.
    """

    def __init__(self) -> None:
        self.heard = 0
        self._deferring = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        numbers = [signal.SIGINT, signal.SIGTERM, *([REQUEUE] if REQUEUE and slurm.job_id() else [])]
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._hear) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self.heard:
            raise Stopped(self.heard)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.heard and number == signal.SIGINT:  # a second Ctrl-C waits for nothing
            raise Stopped(number)
        if not self.heard:  # a later signal must not cut short the stop that this one begins
            self.heard = number
            if not self._deferring:
                raise Stopped(number)
            if number == signal.SIGINT and rank() == 0:
                os.write(2, STOPPING)  # the signal may have come in the middle of a print


@contextmanager
def explain_errors(job: Job, plan: RunPlan) -> Iterator[None]:
    folder = job.run_folder

    def remedy(*overrides: str) -> str:
        if not folder.config.exists():
            return "start the run again."
        named = naming_overrides(folder.read_config(), folder.path)
        named += [TRUST] * (job.is_trusted or checkpoints_need_trust())
        return f"continue with: {folder.resume_command(*named, *overrides)}"

    try:
        yield
    except Stopped as stop:
        if rank() > 0:  # after any other exit code, a launcher would kill rank 0 before it had finished
            raise SystemExit(0) from None
        if not job.continues:  # a sweep prints its own command for continuing, and requeues itself
            log.warning("Stopped. You can %s", remedy())
            if stop.number == REQUEUE:
                slurm.requeue()
        raise SystemExit(128 + stop.number) from None
    except Diverged as error:
        rate = plan.optimizer.get("lr") if "name" in plan.scheduler else None
        advice = remedy(f"optimizer.lr={rate / 3:.2g}") if rate else "start a new run."
        raise UserError(f"{error} Nothing good was overwritten. At a lower rate, {advice}") from None
    except (RuntimeError, MemoryError) as error:
        if operation := re.match(r"(.+?) does not have a deterministic implementation", str(error)):
            raise UserError(
                f"torch has no deterministic form of {operation[1]} on this device. To allow the other, "
                + remedy("trainer.deterministic=warn")
            ) from None
        if not is_out_of_memory(error):
            raise
        if not (smaller := _smaller_batches(plan.trainer)):
            raise UserError(
                "The device is out of memory with one pair at a time. Resume where there is more, or start a "
                "new run with a smaller model.hidden_size or, to leave out long pairs, data.max_length."
            ) from None
        raise UserError(f"The device is out of memory. With smaller batches, {remedy(*smaller)}") from None
    except OSError as error:
        if errno.errorcode.get(error.errno or 0) not in ("ENOSPC", "EDQUOT", "EFBIG"):
            raise
        raise UserError(
            f"Cannot write to {error.filename or folder.path}: {error.strerror}. "
            f"Nothing saved earlier is harmed. Make room, then {remedy()}"
        ) from None
    except Exception as error:
        if is_pruned(error) and rank() == 0:
            write_atomically(folder.pruned, f"{error}\n")
            log.info("The trial in %s was pruned.", folder.path)
        raise


def _smaller_batches(trainer: TrainerSettings) -> list[str]:
    """Overrides under which a step keeps its pairs, so that the run stays the same run. None may be left."""
    size, tokens = trainer.batch_size, trainer.most_tokens or trainer.batch_tokens
    if 1 in (size, tokens):
        return []
    if not size:
        return [f"trainer.micro_batch_tokens={(tokens or 0) // 2}"]
    parts = next(count for count in range(2, size + 1) if size % count == 0)
    accumulation = trainer.accumulate_grad_batches * parts
    return [f"trainer.batch_size={size // parts}", f"trainer.accumulate_grad_batches={accumulation}"]
