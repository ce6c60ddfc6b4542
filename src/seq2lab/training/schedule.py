"""How long a run is, and when it validates."""

import math
from dataclasses import dataclass

from seq2lab.config.schema import TrainerSettings
from seq2lab.data.batching import Indices


@dataclass(frozen=True)
class Schedule:
    """A run's epochs, length and validations, all counted in optimizer steps."""

    steps_per_epoch: int
    total_steps: int
    validate_every: int

    @classmethod
    def create(cls, trainer: TrainerSettings, target_lengths: Indices) -> "Schedule":
        pairs, flags = len(target_lengths), trainer.flags
        epoch = len(trainer.step_size.starts(target_lengths))
        if limit := flags.get("overfit_batches") or flags.get("limit_train_batches"):
            # As in Lightning, a float is a share of the epoch and an integer is a number of batches.
            steps = limit * epoch if isinstance(limit, float) else limit / trainer.accumulate_grad_batches
            epoch = min(epoch, math.ceil(steps))
        if trial := min(epoch, int(flags.get("fast_dev_run", 0))):
            return cls(trial, trial, trial)
        if trainer.max_steps and trainer.max_steps > 0:
            total = trainer.max_steps
        else:
            total = math.ceil(epoch * (trainer.max_epochs or suitable_epochs(pairs)))
        interval = trainer.val_check_interval
        if epochs := flags.get("check_val_every_n_epoch"):
            interval = epochs * epoch
        elif interval is None:
            # Once an epoch, but between 5 and 25 times a run, and neither absurdly often nor seldom.
            interval = min(max(epoch, math.ceil(total / 25)), math.ceil(total / 5))
            interval = min(max(interval, 20), 5000)
        elif isinstance(interval, float):
            interval *= epoch
        return cls(epoch, total, math.ceil(interval))

    def validates_at(self, step: int) -> bool:
        return step > 0 and (step % self.validate_every == 0 or step >= self.total_steps)


def suitable_epochs(pairs: int) -> int:
    """A small corpus needs more passes: 31 for 1,000 pairs, 10 for 30,000, 3 for a million."""
    return min(100, max(2, round(10 * (30_000 / pairs) ** (1 / 3))))
