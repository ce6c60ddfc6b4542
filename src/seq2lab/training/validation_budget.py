"""How much of the validation set is scored during training. Sizes decide, never the clock, so runs repeat."""

from collections.abc import Sequence
from random import Random

from seq2lab.config.schema import Settings
from seq2lab.data.pairs import Pair
from seq2lab.training.schedule import Schedule

FEWEST = 100  # sources; with fewer, chance would choose the best model


def affordable_sources(settings: Settings, schedule: Schedule, training_pairs: int) -> int | None:
    """The most sources that one validation may search, to take `validation.budget` of the time between two.

    A pair in training is computed once forwards and twice backwards. A search computes it once for each
    hypothesis, with smaller products, which makes a hypothesis about half as dear as a training pair.
    """
    if settings.validation.budget is None:
        return None
    trained = training_pairs * min(schedule.validate_every, schedule.total_steps) / schedule.steps_per_epoch
    return max(FEWEST, int(settings.validation.budget * trained / max(1, settings.search.beam_size / 2)))


def validated_rows(pairs: Sequence[Pair], most_sources: int | None) -> list[int]:
    """The indices of a random sample of the sources, each with all its rows. No seed changes it."""
    sources = list(dict.fromkeys(pair.source for pair in pairs))
    Random(0).shuffle(sources)
    chosen = set(sources[:most_sources])
    return [index for index, pair in enumerate(pairs) if pair.source in chosen]
