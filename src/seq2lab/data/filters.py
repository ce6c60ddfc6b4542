"""Which pairs are not worth training on. Validation and test sets are never filtered."""

import math
import re
from collections import Counter
from typing import Annotated, Literal

from annotated_types import Ge

from seq2lab.data.languages import length
from seq2lab.settings import Count

MAX_LENGTH = 100
MAX_RATIO = 6.0
MOST_LOST = 0.2  # the share of a corpus that limits which nobody chose may drop

# "auto" is the default limit, for as long as it suits the corpus.
MaxLength = Count | Literal["auto"]
MaxRatio = Annotated[float, Ge(1)] | Literal["auto"]

BLANK, MARKUP, TOO_LONG, RATIO = "blank", "markup", "too long", "length ratio"

# No language averages more. It stops a base64 blob, which is a single "word", from passing as short.
_CHARS_PER_WORD = 12
# The lines that describe a talk in IWSLT's files, and those that divide a document in Europarl's and WMT's.
_METADATA = re.compile(
    r"<(url|keywords|speaker|talkid|title|description|reviewer|translator)( [^<>]*)?(/>|>.*</\1>)"
    r"|</?(doc|docs|chapter|speaker|p|transcript|transcription)( [^<>]*)?>",
    re.IGNORECASE,
)
_LONE_TAG = re.compile(r"<[^<>]*>([^<> ]*</\w+>)?")  # any other, as <date>2010</date>, if both sides have it


def drop_reason(
    source: str, target: str, max_length: int = MAX_LENGTH, max_ratio: float = MAX_RATIO
) -> str | None:
    """Why a cleaned pair is left out of training: "blank", "too long" or "length ratio". None to keep it."""
    if not source or not target:
        return BLANK
    # A few long words can beat the average, hence the floor under a small `max_length`.
    if max(len(source), len(target)) > _CHARS_PER_WORD * max(max_length, 20):
        return TOO_LONG
    shorter, longer = sorted((length(source), length(target)))
    if longer > max_length:
        return TOO_LONG
    # The end of the sentence counts too, so that "Cheers!" may take a whole phrase to translate.
    if longer + 1 > max_ratio * (shorter + 1):
        return RATIO
    return None


class Filters:
    """Judges the pairs of one corpus, and keeps count of what the default limits drop."""

    def __init__(
        self, max_length: MaxLength = "auto", max_ratio: MaxRatio = "auto", drop_markup: bool = True
    ) -> None:
        self._max_length = MAX_LENGTH if max_length == "auto" else max_length
        self._max_ratio = MAX_RATIO if max_ratio == "auto" else max_ratio
        self._is_default = {TOO_LONG: max_length == "auto", RATIO: max_ratio == "auto"}
        self._drop_markup = drop_markup
        self._kept = 0
        self._lost: Counter[str] = Counter()  # to a default limit
        self._needed_length = self._needed_ratio = 0  # to keep those

    def reason(self, source: str, target: str) -> str | None:
        """Why a cleaned pair is left out of training. None to keep it."""
        copied = source == target and _LONE_TAG.fullmatch(source)
        if self._drop_markup and (copied or _METADATA.fullmatch(source) or _METADATA.fullmatch(target)):
            return MARKUP
        reason = drop_reason(source, target, self._max_length, self._max_ratio)
        if reason is None:
            self._kept += 1
        elif self._is_default.get(reason):
            self._lost[reason] += 1
            shorter, longer = sorted((length(source), length(target)))
            by_characters = math.ceil(max(len(source), len(target)) / _CHARS_PER_WORD)
            self._needed_length = max(self._needed_length, longer, by_characters)
            self._needed_ratio = max(self._needed_ratio, math.ceil((longer + 1) / (shorter + 1)))
        return reason

    def objection(self) -> str | None:
        """Why training must not start, if the default limits do not suit the pairs judged so far."""
        lost = self._lost.total()
        if lost <= MOST_LOST * (lost + self._kept):
            return None
        limits = [
            ("data.max_length", TOO_LONG, self._max_length, self._needed_length),
            ("data.max_ratio", RATIO, self._max_ratio, self._needed_ratio),
        ]
        exceeded = [
            (key, now, needed) for key, why, now, needed in limits if self._is_default[why] and needed > now
        ]
        keep = " ".join(f"{key}={needed}" for key, _, needed in exceeded)
        accept = " ".join(f"{key}={now:g}" for key, now, _ in exceeded)
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self._lost.most_common())
        return (
            f"The default filters would drop {lost:,} of {lost + self._kept:,} training pairs ({reasons}). "
            f"Set the limits yourself: {keep} keeps these pairs, and {accept} drops them."
        )
