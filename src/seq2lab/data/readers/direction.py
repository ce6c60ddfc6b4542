"""Which column holds which language. A model trained backwards gives no error, only nonsense."""

import logging
import re
from collections.abc import Sequence

from seq2lab.data.languages import base_language, language_name, script_share
from seq2lab.data.lines import clean, printable
from seq2lab.data.readers.cells import Column
from seq2lab.data.readers.request import SIDES, Direction, Request, setting
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

_WEAK = ("name", "position")  # kinds of evidence, the better one first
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
    direction = _direction(request, columns, first, second)
    request.directions.append(direction)
    if not direction.backward:
        return first, second
    source, target = map(language_name, request.languages)
    log.info(
        f"{request.path}: column {second + 1} is read as {source} and column {first + 1} as {target}, "
        f"by its {direction.evidence}."
    )
    return second, first


def must_turn(request: Request, corpus: Sequence[Direction]) -> bool:
    """Whether a table with little to show its direction must be turned round, to agree with the others."""
    if not request.directions:
        return False
    [own] = request.directions
    if own.evidence not in _WEAK or own.lean == own.backward:
        return False
    guides = [other for other in corpus if other.evidence not in _WEAK[_WEAK.index(own.evidence) :]]
    against = [other for other in guides if other.backward != own.backward]
    if not against:
        return False
    # Tables without a header are likely parts of one file. One with a header may come from elsewhere.
    alike = own.evidence == "position" and any(other.evidence != "header" for other in against)
    if against == guides and (alike or own.lean is not None):
        log.info(f"{request.path}: its columns are read in the same order as those of {against[0].path}.")
        return True
    raise UserError(
        f"{request.path} does not show which column is {language_name(request.source_lang)}, and may be the "
        f"other way round from {against[0].path}. Give it a first line that names its columns' languages, "
        f"or give the order for all tables, as in {setting(2, 1)}."
    )


def _direction(request: Request, columns: Sequence[Column], first: int, second: int) -> Direction:
    fits_backward = _fit(request, columns, (second, first))
    if _fit(request, columns, (first, second)) != fits_backward:
        return Direction(request.path, fits_backward, "scripts")
    lean = None
    english = [base_language(code) == "en" for code in request.languages]
    if sum(english) == 1:  # as in most corpora
        hits = [sum(bool(_ENGLISH.search(text)) for text in columns[i]) for i in (first, second)]
        backward = not english[hits.index(max(hits))]
        if max(hits) >= max(3, len(columns[first]) / 10, 5 * min(hits)):
            return Direction(request.path, backward, "words")
        lean = backward if max(hits) > min(hits) == 0 else None
    named = _named_backwards(request)
    return Direction(request.path, bool(named), "position" if named is None else "name", lean)


def _fit(request: Request, columns: Sequence[Column], chosen: Sequence[int]) -> bool:
    shares = [script_share(columns[chosen[side]], request.languages[side]) for side in SIDES]
    return all(share is None or share > 2 / 3 for share in shares)


def _named_backwards(request: Request) -> bool | None:
    """Whether the file's name puts the target language first, as "en-fr.tsv" does from French, if it says."""
    source, target = map(base_language, request.languages)
    words = re.findall(r"[^\W\d_]+", request.path.name.lower().removesuffix(".gz"))
    named = [base_language(word) for word in words]
    if source != target and source in named and target in named:
        return named.index(target) < named.index(source)
    # The files of manythings.org have English first, and are named by the other language's three letters.
    if words[1:] == ["txt"] and len(words[0]) == 3 and {source, target} == {"en", named[0]} != {"en"}:
        return target == "en"
    return None
