"""Warnings about some lines of an input, gathered so that each is given once, with the lines' numbers."""

import logging
from collections import Counter, defaultdict

log = logging.getLogger(__name__)

MOST_NAMED = 5

CUT = "The length limit cut the translation of {lines}. A higher --max-length lets it go on."
OUTPUT_CUT = CUT.replace("translation", "output")
SOURCE_CUT = "The model read only the start of {lines}, as far as its data.max_source_tokens allows."
BEYOND_POSITIONS = "The model read only the start of {lines}, which is too long for it. Split it."
NEW_TAG = "There is a tag that the model has never seen in {lines}, so the output may be wrong."
NEW_LETTER = NEW_TAG.replace("is a tag", "are letters or symbols")
LOST = "A number or an address of the source is missing, or spelt out, in the translation of {lines}."
LINE_BREAK = "A line break with no full stop has ended a sentence in {lines}. Join lines that are wrapped."
NO_PROBABILITY = (
    "The model gives no probability to what the constraints leave in {lines}. Such a token counts as a "
    "log-probability of -10,000, and the output may be too short. Loosen the constraints."
)
UNMET = (
    "A required phrase is missing, or a banned one stands, in the output of {lines}. It may be both required "
    "and banned, have a letter that the model cannot write, or not fit the other constraints."
)
UNWRITTEN = "The model had no token for a letter that it meant to write in {lines}, so that is missing."
NOT_SPLIT = (
    "The model translates one sentence at a time, but there are several in {lines}. Here a line is one unit, "
    "so a sentence may be lost or misjudged. Give each sentence a line of its own."
)


class Notices:
    """Gathered warnings. `add` takes an index in the part of the input that begins after `offset` lines."""

    def __init__(self, noun: str = "line", remedies: bool = True) -> None:
        """`noun` is what the input consists of. Without `remedies`, a warning is only its first sentence."""
        self.noun, self.remedies = noun, remedies
        self.offset = 0
        self._counts: Counter[str] = Counter()
        self._numbers: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, message: str, index: int) -> None:
        """`message` has {lines} where the count and the numbers go."""
        self._counts[message] += 1
        if self._counts[message] <= MOST_NAMED:
            self._numbers[message].append(self.offset + index + 1)

    def take(self) -> list[str]:
        """The warnings that were added since the last call."""
        warnings = []
        for message, count in self._counts.items():
            numbers = ", ".join(map(str, self._numbers[message]))
            more = f" and {count - MOST_NAMED:,} more" if count > MOST_NAMED else ""
            noun = self.noun if count == 1 else f"{self.noun}s"
            warning = message.format(lines=f"{count:,} {noun} ({noun} {numbers}{more})")
            warnings.append(warning if self.remedies else warning.partition(". ")[0].removesuffix(".") + ".")
        self._counts.clear()
        self._numbers.clear()
        return warnings

    def report(self) -> None:
        for warning in self.take():
            log.warning("Warning: %s", warning)
