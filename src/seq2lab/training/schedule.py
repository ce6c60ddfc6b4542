"""How long a run is, when it validates, and on how much. Sizes decide, never the clock, so runs repeat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from random import Random

from seq2lab.config.schema import RunPlan, TrainerSettings
from seq2lab.core import gpus
from seq2lab.data.batching import Indices
from seq2lab.data.pairs import Pair
from seq2lab.search.batches import CUDA_BATCH_SIZE

FEWEST = 100  # sources in a validation; with fewer, chance would choose the best model


@dataclass(frozen=True)
class Schedule:
    """A run's epochs, length and validations, all counted in optimizer steps."""

    steps_per_epoch: int
    total_steps: int
    validate_every: int

    @classmethod
    def create(cls, trainer: TrainerSettings, lengths: Indices, family: str | None = None) -> "Schedule":
        """For training targets of these `lengths`. `family` is that of a pretrained model."""
        pairs, flags = len(lengths), trainer.flags
        epoch = len(trainer.step_size.starts(lengths))
        if limit := flags.get("overfit_batches") or flags.get("limit_train_batches"):
            # As in Lightning, a float is a share of the epoch and an integer is a number of batches.
            steps = limit * epoch if isinstance(limit, float) else limit / trainer.accumulate_grad_batches
            epoch = min(epoch, math.ceil(steps))
        if trial := min(epoch, int(flags.get("fast_dev_run", 0))):
            return cls(trial, trial, trial)
        if trainer.max_steps and trainer.max_steps > 0:
            total = trainer.max_steps
        else:
            total = math.ceil(epoch * (trainer.max_epochs or suitable_epochs(pairs, bool(family))))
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


def suitable_epochs(pairs: int, pretrained: bool = False) -> int:
    """A small corpus needs more passes: 31 for 1,000 pairs, 10 for 30,000, 3 for a million.

    A pretrained model needs no more than about 30,000 pairs, but sees each at least once.
    """
    epochs = min(100, max(2, round(10 * (30_000 / pairs) ** (1 / 3))))
    return min(epochs, max(1, round(30_000 / pairs))) if pretrained else epochs


def affordable_sources(plan: RunPlan, schedule: Schedule, training_pairs: int) -> int | None:
    """The most sources that one validation may search, to take `validation.budget` of the time between two.

    A pair in training is computed once forwards and twice backwards. A search computes it once for each
    hypothesis, with smaller products, which makes a hypothesis about half as dear as a training pair.
    A GPU mostly waits for the host, so there a whole batch costs little more than the fewest sources.
    """
    if plan.validation.budget is None:
        return None
    trained = training_pairs * min(schedule.validate_every, schedule.total_steps) / schedule.steps_per_epoch
    is_on_cuda = plan.trainer.accelerator not in ("cpu", "mps") and 0 in gpus.usable()
    fewest = CUDA_BATCH_SIZE if is_on_cuda else FEWEST
    return max(fewest, int(plan.validation.budget * trained / max(1, plan.search.beam_size / 2)))


def validated_rows(pairs: Sequence[Pair], most_sources: int | None, sizes: Sequence[int] = ()) -> list[int]:
    """The indices of a random sample of the sources, each with all its rows. No seed changes it.

    A mixture's corpora, which have these `sizes`, count alike in the mean, and so get equal parts of it.
    """
    sizes, rows = [size for size in sizes if size] or [len(pairs)], list[int]()
    most = most_sources and max(FEWEST, most_sources // len(sizes)) if sizes[1:] else most_sources
    for start, end in pairwise([0, *accumulate(sizes)]):
        sources = list(dict.fromkeys(pair.source for pair in pairs[start:end]))
        Random(0).shuffle(sources)
        chosen = set(sources[:most])
        rows += (index for index in range(start, end) if pairs[index].source in chosen)
    return rows
