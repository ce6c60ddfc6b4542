"""Which column holds which language. A model trained backwards gives no error, only nonsense."""

import logging
import re
from collections.abc import Sequence

from seq2lab.errors import UserError
from seq2lab.text.languages import base_language, language_name, script_share
from seq2lab.text.lines import clean, printable
from seq2lab.text.readers.request import SIDES, Request, setting

log = logging.getLogger(__name__)

Column = Sequence[str]  # its first cells

_ENGLISH = re.compile(r"\b(the|you|your|and|that|this|with|what|have|it|she|they|not|i'm|don't)\b", re.I)


def contradicts(column: Column, language: str) -> bool:
    """Whether a column is plainly not written in the script of `language`."""
    share = script_share(column, language)
    return share is not None and share < 1 / 3


def describe(column: Column, language: str) -> str:
    """The middle of a sentence about a column that `contradicts` its language."""
    example = next(text for text in column if contradicts([text], language))
    return f'is not in the script of {language_name(language)}: "{printable(clean(example)[:40])}"'


def romanised_hint(language: str) -> str:
    return f"For text in another script, add that to the code, as in {base_language(language)}-Latn."


def check_scripts(
    request: Request, columns: Sequence[Column], labels: Sequence[str], chosen: Sequence[int]
) -> None:
    """Stop if a chosen column contradicts its language. `labels` are what data.columns calls the columns."""
    for index, language in zip(chosen, request.languages, strict=True):
        if not contradicts(columns[index], language):
            continue
        problem = f"{request.path}: column {printable(labels[index])} {describe(columns[index], language)}."
        if _fit(request, columns, chosen[::-1]):
            raise UserError(
                f"{problem} The two look swapped: add {setting(*(labels[i] for i in chosen[::-1]))}."
            )
        # Where no column does better, columns that the user chose are romanised or transcribed on purpose.
        if request.columns and not any((script_share(column, language) or 0) > 2 / 3 for column in columns):
            log.warning(f"{problem} It is read all the same, as it was asked for.")
            continue
        raise UserError(
            f"{problem} Check the languages, or choose the columns with {setting('SOURCE', 'TARGET')}. "
            + romanised_hint(language)
        )


def order(request: Request, columns: Sequence[Column], first: int, second: int) -> tuple[int, int]:
    """The source and the target, out of two columns that have no names."""
    forward, backward = (first, second), (second, first)
    if _fit(request, columns, forward) != _fit(request, columns, backward):
        swap, evidence = _fit(request, columns, backward), "their scripts"
    elif (english := _english_side(request, columns[first], columns[second])) is not None:
        swap, evidence = base_language(request.languages[english]) != "en", "their words"
    else:
        swap, evidence = _named_backwards(request), "the file's name"
    if not swap:
        return forward
    source, target = map(language_name, request.languages)
    log.info(
        f"{request.path}: column {second + 1} is read as {source} and column {first + 1} as {target}, "
        f"by {evidence}."
    )
    return backward


def _fit(request: Request, columns: Sequence[Column], chosen: Sequence[int]) -> bool:
    shares = [script_share(columns[chosen[side]], request.languages[side]) for side in SIDES]
    return all(share is None or share > 2 / 3 for share in shares)


def _english_side(request: Request, first: Column, second: Column) -> int | None:
    """Which of two columns is plainly English, where just one of the languages is. Most corpora have it."""
    if [base_language(code) for code in request.languages].count("en") != 1:
        return None
    hits = [sum(bool(_ENGLISH.search(text)) for text in column) for column in (first, second)]
    plain = max(hits) >= max(3, len(first) / 10, 5 * min(hits))
    return hits.index(max(hits)) if plain else None


def _named_backwards(request: Request) -> bool:
    """Whether the file's name puts the target language first: "en-fr.tsv" or "fra.txt", from French."""
    source, target = map(base_language, request.languages)
    words = re.findall(r"[^\W\d_]+", request.path.name.lower().removesuffix(".gz"))
    named = [base_language(word) for word in words]
    if source in named and target in named:
        return named.index(target) < named.index(source)
    # The files of manythings.org have English first, and are named by the other language's three letters.
    return target == "en" != source and words[1:] == ["txt"] and len(words[0]) == 3 and named[0] == source
