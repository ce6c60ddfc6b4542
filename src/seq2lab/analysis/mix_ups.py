"""Noticing files that give a good model the score of a bad one.

They may be swapped or shifted, or written by different conventions: case and spacing count, as in sacreBLEU.
"""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean
from typing import TYPE_CHECKING

import regex

from seq2lab.data.lines import clean
from seq2lab.data.notices import Notices
from seq2lab.data.symbols import tagged
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.words import ngrams

if TYPE_CHECKING:
    from seq2lab.inference.translator import Translator

SHIFTS = (1, -1, 2, -2, 3, -3)  # in lines
CLOSER = 0.1  # by this much in similarity, an output resembles another line's reference more than its own
LIKELIER = 0.5  # by this much in log-probability for each token, a pair is likelier the other way round
TRIED_PAIRS, TRIED_CHARS, MOST_PAIRS = 32, 300, 0.8
SWAPPED = (
    "The sources look more like this model's outputs than the references do. The files seem to be swapped: "
    "give the sources as --input, and the right outputs as --reference."
)

log = logging.getLogger(__name__)

# A stop set off by a space, Moses' escapes, and the marks of BPE and SentencePiece.
_TOKENISED = re.compile(r"\w [.,](?: |$)|&(?:apos|quot);|@@ |▁")
_MANY_TOKENISED = 100  # lines that end in " .", from which sacreBLEU warns


def mix_ups(scorer: Scorer, outputs: Sequence[str], translator: "Translator | None" = None) -> list[str]:
    """Warnings about the files. There is an output for each row, made by `translator` if that is given."""
    swapped = [SWAPPED] if translator and _are_swapped(scorer, translator) else []
    return [*_shifted(scorer, outputs), *swapped]


def _shifted(scorer: Scorer, outputs: Sequence[str]) -> Iterator[str]:
    """Looks for a stretch of lines in which far more outputs resemble a neighbour's reference than do not."""
    rows, indices = list(scorer.examples), range(len(scorer.examples))
    written = [_trigrams(outputs[row]) for row in rows]
    references = [_trigrams(each[0]) for each in scorer.references]
    own = list(map(_similarity, written, references))
    stretches = []
    for shift in SHIFTS:
        # Where two lines have the same output, it cannot tell their references apart.
        lines = [i for i in indices if i + shift in indices and written[i] != written[i + shift]]
        votes = (1 if _similarity(written[i], references[i + shift]) > own[i] + CLOSER else -1 for i in lines)
        start = 0
        for end, lead in enumerate(accumulate(votes, lambda lead, vote: max(0, lead + vote), initial=0)):
            if lead:
                stretches.append((lead, shift, rows[lines[start]]))
            else:
                start = end
    lead, shift, row = max(stretches, key=lambda stretch: stretch[0], default=(0, 0, 0))
    if lead > max(3, 1.25 * math.log2(len(rows))):  # chance makes longer stretches in a longer file
        yield (
            f"From about line {row + 1:,}, the outputs resemble the references {abs(shift)} "
            f"line{'s' * (abs(shift) > 1)} further {'down' if shift > 0 else 'up'} more than their own. The "
            "files seem to be shifted against each other: look there for a line that one of them lacks."
        )


def _are_swapped(scorer: Scorer, translator: "Translator") -> bool:
    """Whether the model would rather write the sources from the references."""
    source = translator.model.spec.source
    if not source.task.reads_text or source.tags:  # such a model refuses a reference as its source
        return False
    if source.task.has_long_sources:  # a model that copies may well find a document likelier than its summary
        return fmean(len(refs[0]) > len(text) for text, refs in scorer.examples.values()) >= MOST_PAIRS
    tried = list(scorer.examples.values())[:: math.ceil(len(scorer.examples) / TRIED_PAIRS)]
    positions = translator.model.target_tokenizer.max_tokens
    chars = min(TRIED_CHARS, positions // 4) if positions else TRIED_CHARS  # a character may be four tokens
    untag = translator.model.source_tokenizer.untag
    tags, sources = zip(*(untag(each.source[:chars]) for each in tried), strict=True)
    references = [each.references[0][:chars] for each in tried]
    guess = -math.log(len(translator.model.target_tokenizer))  # <unk> may be likely, and names no word

    def log_probs(texts: Sequence[str], translations: Sequence[str]) -> Iterator[float]:
        for scored in translator.score(map(tagged, texts, tags), translations, notices=Notices()):
            values = (min(value, guess) if "<unk>" in label else value for label, value in scored.tokens)
            yield fmean(guess if value == -math.inf else value for value in values)

    both = zip(log_probs(sources, references), log_probs(references, sources), strict=True)
    return len(tried) >= 3 and fmean(turned > given + LIKELIER for given, turned in both) >= MOST_PAIRS


def _trigrams(text: str) -> set[tuple[str, ...]]:
    return set(ngrams(f" {text.lower()} ", 3))


def _similarity(first: set[tuple[str, ...]], second: set[tuple[str, ...]]) -> float:
    """Dice's coefficient, from 0 to 1."""
    return 2 * len(first & second) / (len(first) + len(second))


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
