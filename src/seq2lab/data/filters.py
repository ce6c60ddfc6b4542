"""Which pairs are not worth training on. Validation and test sets are never filtered."""

import math
import re
from array import array

import numpy as np

from seq2lab.data.corpora import Corpus
from seq2lab.data.languages import length
from seq2lab.data.overlap import Mask

MOST_LOST = 0.2  # the share of a corpus that limits which nobody chose may drop

BLANK, MARKUP, TOO_LONG, RATIO = "blank", "markup", "too long", "length ratio"
_REASONS = (None, BLANK, MARKUP, TOO_LONG, RATIO)

# No language averages more. It stops a base64 blob, which is a single "word", from passing as short.
_CHARS_PER_WORD = 12
# The lines that describe a talk in IWSLT's files, and those that divide a document in Europarl's and WMT's.
_METADATA = re.compile(
    r"<(url|keywords|speaker|talkid|title|description|reviewer|translator)( [^<>]*)?(/>|>.*</\1>)"
    r"|</?(doc|docs|chapter|speaker|p|transcript|transcription)( [^<>]*)?>",
    re.IGNORECASE,
)
_LONE_TAG = re.compile(r"<[^<>]*>([^<> ]*</\w+>)?")  # any other, as <date>2010</date>, if both sides have it


class Filters:
    """Judges the N pairs of one corpus in turn, and remembers why it dropped each.

    Only a translation is about as long as its source. A document is cut later, so its length never counts.
    """

    def __init__(self, corpus: Corpus) -> None:
        task = corpus.task
        self._max_length = task.max_length if corpus.max_length == "auto" else corpus.max_length
        self._max_ratio = task.max_ratio if corpus.max_ratio == "auto" else corpus.max_ratio
        self._limits_sources, self._drop_markup = not task.has_long_sources, corpus.drop_markup
        limits = {TOO_LONG: corpus.max_length, RATIO: corpus.max_ratio}
        self._defaults = [reason for reason, limit in limits.items() if limit == "auto"]
        self._reasons = array("B")  # [N], indices into _REASONS
        self._needed_length = self._needed_ratio = 0  # to keep the pairs that a default limit drops

    def reason(self, source: str, target: str) -> str | None:
        """Why a cleaned pair is left out of training. None to keep it."""
        reason = MARKUP if self._drop_markup and _is_markup(source, target) else self._by_size(source, target)
        self._reasons.append(_REASONS.index(reason))
        return reason

    def having(self, *reasons: str | None) -> Mask:
        """Which pairs [N] have one of these reasons. With None, those that are kept."""
        return np.isin(self._reasons, [_REASONS.index(reason) for reason in reasons])

    def dropped(self) -> dict[str, Mask]:
        """The pairs [N] of each reason that occurs, the most common first."""
        masks = {reason: mask for reason in _REASONS if reason and (mask := self.having(reason)).any()}
        return dict(sorted(masks.items(), key=lambda item: -item[1].sum()))

    def objection(self) -> str | None:
        """Why training must not start, if the default limits do not suit the pairs judged so far."""
        lost, total = self.having(*self._defaults).sum(), self.having(None, *self._defaults).sum()
        if lost <= MOST_LOST * total:
            return None
        limits = [
            ("data.max_length", TOO_LONG, self._max_length, self._needed_length),
            ("data.max_ratio", RATIO, self._max_ratio, self._needed_ratio),
        ]
        exceeded = [
            (key, now, need) for key, why, now, need in limits if why in self._defaults and need > now
        ]
        keep = " ".join(f"{key}={needed}" for key, _, needed in exceeded)
        accept = " ".join(f"{key}={now:g}" for key, now, _ in exceeded)
        reasons = ", ".join(f"{n:,} {why}" for why in self._defaults if (n := self.having(why).sum()))
        return (
            f"The default filters would drop {lost:,} of {total:,} training pairs ({reasons}). "
            f"Set the limits yourself: {keep} keeps these pairs, and {accept} drops them."
        )

    def _by_size(self, source: str, target: str) -> str | None:
        if not source or not target:
            return BLANK
        lengths = length(source), length(target)
        shorter, longer = sorted(lengths)
        words = longer if self._limits_sources else lengths[1]
        characters = max(len(source), len(target)) if self._limits_sources else len(target)
        by_characters = math.ceil(characters / _CHARS_PER_WORD)
        # A few long words can beat the average, hence the floor under a small `max_length`.
        too_long = words > self._max_length or by_characters > max(self._max_length, 20)
        # The end of the sentence counts too, so that "Cheers!" may take a whole phrase to translate.
        reason = TOO_LONG if too_long else RATIO if longer + 1 > self._max_ratio * (shorter + 1) else None
        if reason in self._defaults:
            self._needed_length = max(self._needed_length, words, by_characters)
            self._needed_ratio = max(self._needed_ratio, math.ceil((longer + 1) / (shorter + 1)))
        return reason


def _is_markup(source: str, target: str) -> bool:
    copied = source == target and _LONE_TAG.fullmatch(source)
    return bool(copied or _METADATA.fullmatch(source) or _METADATA.fullmatch(target))
