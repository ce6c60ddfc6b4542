"""The settings of a search."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

MAX_BEAM_SIZE = 1000

BeamSize = Annotated[int, Interval(ge=1, le=MAX_BEAM_SIZE)]
LengthPenalty = Annotated[float, Interval(ge=0, le=10)]


@dataclass(frozen=True)
class SearchSettings:
    """The `search` section of a config, stored with a model as its defaults."""

    beam_size: BeamSize = 5
    length_penalty: LengthPenalty = 1.0
