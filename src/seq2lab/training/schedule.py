"""How long a run is, when it validates, and its learning rate at each step."""

import math
from dataclasses import dataclass

from seq2lab.config.schema import OptimizerSettings, TrainerSettings


@dataclass(frozen=True)
class Schedule:
    """Counted in optimizer steps. Lightning sees one endless epoch, so epochs are reckoned here."""

    steps_per_epoch: int
    total_steps: int
    validate_every: int

    @classmethod
    def create(cls, trainer: TrainerSettings, pairs: int) -> "Schedule":
        epoch = math.ceil(pairs / trainer.pairs_per_step)
        if trainer.max_steps and trainer.max_steps > 0:
            total = trainer.max_steps
        else:
            total = math.ceil(epoch * (trainer.max_epochs or suitable_epochs(pairs)))
        interval = trainer.val_check_interval
        if interval is None:
            # Once an epoch, but between 5 and 25 times a run, and neither absurdly often nor seldom.
            interval = min(max(epoch, math.ceil(total / 25)), math.ceil(total / 5))
            interval = min(max(interval, 20), 5000)
        elif isinstance(interval, float):  # as in Lightning, a share of an epoch
            interval *= epoch
        return cls(epoch, total, math.ceil(interval))

    def validates_at(self, step: int) -> bool:
        return step > 0 and (step % self.validate_every == 0 or step >= self.total_steps)

    def learning_rate(self, optimizer: OptimizerSettings, step: int) -> float:
        """For the step after `step` finished ones: a linear rise, a plateau, and a linear fall to zero."""
        warmup = min(optimizer.warmup_steps, self.total_steps // 5)
        decay = optimizer.decay_share * self.total_steps
        return optimizer.lr * min(1.0, (step + 1) / max(warmup, 1), (self.total_steps - step) / max(decay, 1))


def suitable_epochs(pairs: int) -> int:
    """A small corpus needs more passes: 31 for 1,000 pairs, 10 for 30,000, 3 for a million."""
    return min(100, max(2, round(10 * (30_000 / pairs) ** (1 / 3))))
