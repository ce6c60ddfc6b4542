"""Which column holds which language. A model trained backwards gives no error, only nonsense."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from seq2lab.data.compression import plain_name
from seq2lab.data.languages import base_language, language_name, script_share
from seq2lab.data.lines import clean, printable
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.request import SIDES, SOURCE, Column, Request, setting
from seq2lab.errors import UserError

_WEAK = ("name", "position")  # kinds of evidence, the better one first
_ENGLISH = re.compile(r"\b(the|you|your|and|that|this|with|what|have|it|she|they|not|i'm|don't)\b", re.I)


class Direction(NamedTuple):
    """Which way round a table was read, and on what evidence."""

    path: Path
    backward: bool  # the target's column comes first
    evidence: Literal["header", "scripts", "words", "name", "position"]
    lean: bool | None = None  # `backward` by a few English words, too few to go by alone


def contradicts(column: Column, language: str) -> bool:
    """Whether a column is plainly not written in the script of `language`."""
    share = script_share(column, language)
    return share is not None and share < 1 / 3


def check_files(request: Request, files: Sequence[Path], pairs: Sequence[Pair]) -> None:
    """Stop if one of two aligned files contradicts its language."""
    for side, language in zip(SIDES, request.languages, strict=True):
        if contradicts(column := [str(pair[side]) for pair in pairs], language):
            raise UserError(
                f"{files[side]} {_describe(column, language)}. Check the files' names, data.source_lang and "
                f"data.target_lang. {_romanised_hint(language)}"
            )


def check_scripts(
    request: Request, sides: Sequence[Column], labels: Sequence[str], columns: Iterable[Column]
) -> None:
    """Stop if a side contradicts its language. `labels` are what data.columns calls the two sides."""
    for column, label, language in zip(sides, labels, request.languages, strict=False):
        if not contradicts(column, language):
            continue
        fault = f"column {printable(label.strip())} {_describe(column, language)}."
        problem = f"{request.path}: {fault}"
        if _fit(request, sides[::-1]):
            raise UserError(f"{problem} The two look swapped: add {setting(labels[1], labels[0])}.")
        # Where no column does better, columns that the user chose are romanised or transcribed on purpose.
        if not request.columns or any((script_share(other, language) or 0) > 2 / 3 for other in columns):
            raise UserError(
                f"{problem} Check the languages, or choose the columns with {setting('SOURCE', 'TARGET')}. "
                + _romanised_hint(language)
            )
        request.note(f"{fault} It is read all the same, as it was asked for.", warn=True)


def must_turn(request: Request, own: Direction, corpus: Sequence[Direction]) -> bool:
    """Whether a table with little to show its direction must be turned round, to agree with the others."""
    if own.evidence not in _WEAK or own.lean == own.backward:
        return False
    guides = [other for other in corpus if other.evidence not in _WEAK[_WEAK.index(own.evidence) :]]
    against = [other for other in guides if other.backward != own.backward]
    if not against:
        return False
    # Tables without a header are likely parts of one file. One with a header may come from elsewhere.
    alike = own.evidence == "position" and any(other.evidence != "header" for other in against)
    if against == guides and (alike or own.lean is not None):
        request.about(own.path).note(f"its columns lie in the same order as those of {against[0].path.name}")
        return True
    raise UserError(
        f"{own.path} does not show which column is {language_name(request.languages[SOURCE])}, and may be "
        f"the other way round from {against[0].path}. Give it a first line that names its columns' "
        f"languages, or give the order for all tables, as in {setting(2, 1)}."
    )


def find_direction(request: Request, columns: Sequence[Column]) -> Direction:
    """Which way round two columns without names lie."""
    fits_backward = _fit(request, columns[::-1])
    if _fit(request, columns) != fits_backward:
        return Direction(request.path, fits_backward, "scripts")
    lean = None
    english = [base_language(code) == "en" for code in request.languages]
    if sum(english) == 1:  # as in most corpora
        hits = [sum(bool(_ENGLISH.search(text)) for text in column) for column in columns]
        backward = not english[hits.index(max(hits))]
        if max(hits) >= max(3, len(columns[0]) / 10, 5 * min(hits)):
            return Direction(request.path, backward, "words")
        lean = backward if max(hits) > min(hits) == 0 else None
    named = _named_backwards(request)
    return Direction(request.path, bool(named), "position" if named is None else "name", lean)


def _fit(request: Request, sides: Sequence[Column]) -> bool:
    shares = map(script_share, sides, request.languages)
    return all(share is None or share > 2 / 3 for share in shares)


def _named_backwards(request: Request) -> bool | None:
    """Whether the file's name puts the target language first, as "en-fr.tsv" does from French, if it says."""
    source, target = map(base_language, request.languages)
    words = re.findall(r"[^\W\d_]+", plain_name(request.path).lower())
    named = [base_language(word) for word in words]
    if source != target and source in named and target in named:
        return named.index(target) < named.index(source)
    # The files of manythings.org have English first, and are named by the other language's three letters.
    if words[1:] == ["txt"] and len(words[0]) == 3 and {source, target} == {"en", named[0]} != {"en"}:
        return target == "en"
    return None


def _describe(column: Column, language: str) -> str:
    """The middle of a sentence about a column that `contradicts` its language."""
    example = next(text for text in column if contradicts([text], language))
    return f'is not in the script of {language_name(language)}: "{printable(clean(example)[:40])}"'


def _romanised_hint(language: str) -> str:
    return f"For text in another script, add that to the code, as in {base_language(language)}-Latn."
