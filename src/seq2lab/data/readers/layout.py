"""Which columns or fields hold the source and the target, from their names and from what is in them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from seq2lab.data.languages import is_language, language_name
from seq2lab.data.lines import printable
from seq2lab.data.readers.cells import Column, Kind, is_credit, kinds_of, names_languages
from seq2lab.data.readers.direction import check_scripts, contradicts, order
from seq2lab.data.readers.request import (
    SIDES,
    SOURCE,
    TARGET,
    Request,
    fold,
    listing,
    names_an_id,
    names_language_of,
    names_plain_text,
    setting,
)
from seq2lab.errors import UserError

_CHOOSE = f"Choose the columns with {setting('SOURCE', 'TARGET')}."


class Layout(NamedTuple):
    """Positions in a row. Without `languages`, the `texts` are the source and the target."""

    texts: Sequence[int]
    languages: Sequence[int] = ()  # for each of the texts, the cell that gives its language

    def sides(self, request: Request, line: int, cells: Sequence[str]) -> tuple[str, str]:
        if not self.languages:
            return cells[self.texts[SOURCE]], cells[self.texts[TARGET]]
        labels = tuple(cells[i] for i in self.languages)
        source, target = _find_labels(request, labels)
        if source is not None and target is not None:
            return cells[self.texts[source]], cells[self.texts[target]]
        raise UserError(
            f"{request.path}, line {line} gives its languages as {listing(labels) or 'blank'}, not "
            f"{' and '.join(map(language_name, request.languages))}. Keep only the rows of those two, or "
            f"pass over the labels with {setting('SOURCE', 'TARGET')}."
        )

    def check_scripts(
        self, request: Request, lines: Sequence[int], columns: Sequence[Column], names: Sequence[str]
    ) -> None:
        if not self.languages:
            check_scripts(request, columns, names, self.texts)
            return
        rows = zip(lines, zip(*columns, strict=True), strict=True)
        sides = list(zip(*(self.sides(request, line, cells) for line, cells in rows), strict=True))
        places = _find_labels(request, tuple(columns[i][0] for i in self.languages))
        check_scripts(request, sides, [names[self.texts[i]] for i in places if i is not None], SIDES)


@lru_cache(maxsize=256)
def _find_labels(request: Request, labels: tuple[str, ...]) -> tuple[int | None, int | None]:
    return request.find(labels)


def named_layout(request: Request, names: Sequence[str], columns: Sequence[Column]) -> Layout | None:
    """None if the names do not have both sides."""
    kinds = kinds_of(columns)
    doubtful = {i for i, kind in enumerate(kinds) if kind != "text"}
    if request.columns:
        source, target = request.find(names, doubtful)
        return None if source is None or target is None else Layout((source, target))

    # "id" and "no" are also Indonesian and Norwegian, and "en_id" could be the English of Indonesia.
    without_ids = ["" if is_id(name, kind) else name for name, kind in zip(names, kinds, strict=True)]
    source, target = request.find(without_ids, doubtful)
    if target is not None:
        source = _source_or_text(request, names, kinds, source, target)
    if source is None or target is None:
        source, target = request.find(names, doubtful)
        if source is None or target is None:
            return None
        if kinds[source] != kinds[target] or "text" in kinds:  # or else it is a corpus of numbers
            raise _not_sentences(request, names, columns, target if without_ids[source] else source)
    _check_choice(request, names, columns, kinds, (source, target))
    return Layout((source, target), _language_fields(request, names, columns, (source, target)))


def is_id(name: str, kind: Kind) -> bool:
    return kind in ("numbers", "blank") and names_an_id(name)


def _source_or_text(
    request: Request, names: Sequence[str], kinds: Sequence[Kind], source: int | None, target: int
) -> int | None:
    """Beside a column called "text", one called "source" may only say where that text is from."""
    if source is not None and request.is_named(names[source], SOURCE):
        return source
    texts = [i for i, name in enumerate(names) if kinds[i] == "text" and names_plain_text(name)]
    if source is None:
        return texts[0] if len(texts) == 1 and not request.is_named(names[target], TARGET) else None
    if not texts or kinds[target] != "text" or not fold(names[source]).endswith(("source", "src")):
        return source
    if target == source + 1 < min(texts):  # the two stand together, and the text is an afterthought
        return source
    if kinds[source] != "text" and len(texts) == 1:
        return texts[0]
    raise _several(request, [names[i] for i in (source, *texts)], "the source")


def _check_choice(
    request: Request,
    names: Sequence[str],
    columns: Sequence[Column],
    kinds: Sequence[Kind],
    chosen: tuple[int, int],
) -> None:
    """Stop if a column that was passed over has as good a claim as a chosen one."""
    spare = [i for i, kind in enumerate(kinds) if kind == "text" and i not in chosen]
    for side, index, other in zip(SIDES, chosen, chosen[::-1], strict=True):
        name = names[index]
        if "." not in name and names_an_id(name):
            by_role = not request.is_named(names[other], 1 - side)
            claims = request.matches if by_role else request.is_named
            if rivals := [names[i] for i in spare if claims(names[i], side)]:
                raise _several(request, [name, *rivals], request.languages[side])
        exact = fold(name).rpartition(".")[2] == fold(request.languages[side])
        # The answers to questions may well be numbers.
        odd = kinds[index] == "labels" or (kinds[index] == "numbers" and side == SOURCE)
        if odd and spare and kinds[other] == "text" and not exact:
            raise _not_sentences(request, names, columns, index)


def _language_fields(
    request: Request, names: Sequence[str], columns: Sequence[Column], chosen: tuple[int, int]
) -> list[int]:
    """Where "source_lang" and "target_lang" say what "source" and "target" hold."""
    if not _labels_can_decide(request) or any(request.is_named(names[chosen[s]], s) for s in SIDES):
        return []
    fields = [
        [i for i, name in enumerate(names) if names_language_of(name, side) and names_languages(columns[i])]
        for side in SIDES
    ]
    return [found[0] for found in fields] if all(fields) else []


def unnamed_layout(request: Request, columns: Sequence[Column]) -> Layout:
    kinds = kinds_of(columns)
    texts = [i for i, column in enumerate(columns) if kinds[i] != "blank" and not is_credit(column)]
    if len(texts) > 2:
        labels = [i for i in texts if len(columns[i]) > 1 and names_languages(columns[i])]
        texts = [i for i in texts if kinds[i] == "text" and i not in labels]
        if len(labels) == len(texts) > 1 and _labels_can_decide(request):
            return Layout(texts, labels)
    if len(texts) > 2:
        fitting = [i for i in texts if not all(contradicts(columns[i], code) for code in request.languages)]
        if len(fitting) != 2:
            raise UserError(
                f"{request.path} has no names for its columns, and text in columns "
                f"{listing([str(i + 1) for i in texts])}. {_CHOOSE} If a sentence holds the separator, put "
                "it in double quotes."
            )
        texts = fitting
    if len(texts) == 2:
        return Layout(order(request, columns, *texts))
    if texts and request.source_lang == request.target_lang:  # an autoencoder
        return Layout(texts * 2)
    raise UserError(
        f"{request.path} does not have two columns of text. Put a tab between a sentence and its "
        f"translation (or a comma, in a .csv file), choose the columns with {setting(1, 2)}, or use two "
        "aligned files, PREFIX.LANG."
    )


def _labels_can_decide(request: Request) -> bool:
    return all(map(is_language, request.languages)) and len(set(map(fold, request.languages))) == 2


def _several(request: Request, names: Sequence[str], wanted: str) -> UserError:
    return UserError(f"{request.path}: any of {listing(names)} could be {wanted}. {_CHOOSE}")


def _not_sentences(
    request: Request, names: Sequence[str], columns: Sequence[Column], index: int
) -> UserError:
    examples = listing(list(dict.fromkeys(columns[index]))[:3]) or "nothing"
    return UserError(
        f"{request.path}: column {printable(names[index].strip())} holds {examples}, not sentences. "
        f"The columns are {listing(names)}. {_CHOOSE}"
    )
