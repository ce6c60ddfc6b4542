"""Warnings for translations and references that are written by different conventions.

Case and spacing count, as in sacreBLEU, so these change a score whatever the translations' quality.
"""

import logging
import re
from collections.abc import Sequence

import regex

from seq2lab.data.lines import clean

log = logging.getLogger(__name__)

# A stop set off by a space, Moses' escapes, and the marks of BPE and SentencePiece.
_TOKENISED = re.compile(r"\w [.,](?: |$)|&(?:apos|quot);|@@ |▁")
_MANY_TOKENISED = 100  # lines that end in " .", from which sacreBLEU warns


def warn_of_mismatches(
    hypotheses: Sequence[str], references: Sequence[str], name: str, tokenizer: str | None
) -> None:
    """`name` is that of the references, and `tokenizer` is the one that the user named for BLEU."""
    pairs = [pair for pair in zip(hypotheses, references, strict=True) if all(map(clean, pair))]

    sides = {"the translations": [pair[0] for pair in pairs], name: [pair[1] for pair in pairs]}
    if (lines := sum(_differ_in_case(*pair) for pair in pairs)) > len(pairs) / 2:
        log.warning(
            f"Warning: In {lines:,} of {len(pairs):,} lines, the translations and {name} differ in case, as "
            "when one side is lower-cased. That lowers the scores. Restore the case, or lower-case both."
        )
    counts = {side: lines for side, texts in sides.items() if (lines := _tokenised_lines(texts))}
    if tokenizer != "none" or len(counts) < len(sides):
        for side, lines in counts.items():
            log.warning(
                f"Warning: In {lines:,} of {len(pairs):,} lines, the text of {side} looks tokenised, so the "
                "scores are not comparable with published ones. Detokenise it. If both sides are tokenised "
                "on purpose, give --tokenize none."
            )


def _differ_in_case(first: str, second: str) -> bool:
    """Whether only one of the two starts with a capital, or is all in capitals."""
    initials = [found[0] for text in (first, second) if (found := regex.search(r"\p{L}", text))]
    if len(initials) < 2 or not all(letter.isupper() or letter.islower() for letter in initials):
        return False
    return initials[0].isupper() != initials[1].isupper() or first.isupper() != second.isupper()


def _tokenised_lines(texts: Sequence[str]) -> int:
    """How many look tokenised; 0 if they are few enough to be slips of typing."""
    lines = sum(bool(_TOKENISED.search(text)) for text in texts)
    stops = sum(text.endswith(" .") for text in texts)
    return max(lines, stops) if lines > len(texts) / 3 or stops >= _MANY_TOKENISED else 0
