"""Picks the source and the target out of any reader's rows, or refuses where the evidence is not decisive."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice

from seq2lab.data.languages import is_language, language_name
from seq2lab.data.lines import BOM, clean, printable, too_long
from seq2lab.data.pairs import Pair
from seq2lab.data.readers import names
from seq2lab.data.readers.cells import Column, is_credit, kinds_of, names_languages
from seq2lab.data.readers.direction import Direction, check_scripts, contradicts, find_direction
from seq2lab.data.readers.names import fold, listing
from seq2lab.data.readers.request import SAMPLE, SIDES, SOURCE, TARGET, Request, Row, setting
from seq2lab.data.symbols import with_tags
from seq2lab.errors import UserError

_CHOOSE = f"Choose the columns with {setting('SOURCE', 'TARGET')}."
_TAGS_OR_CHOOSE = f"If one holds tags, name it, as in data.features_column=3. Otherwise c{_CHOOSE[1:]}"
_TAG_NAMES = ("tags", "tag", "features", "feats", "msd")


def pick_pairs(request: Request, rows: Iterable[Row]) -> tuple[Iterator[Pair], Direction | None]:
    """The first rows decide which columns are read. A row that lacks one is blank on that side."""
    rows = (row for row in rows if any(row[1].values()))
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return iter(()), None
    if request.tags_column is not None:
        return _pick_with_tags(request, sample, rows)
    table = _Table(request, sample)
    unnamed = not request.columns and all(map(str.isdigit, table.columns))
    texts, labels = table.choose_by_content() if unnamed else table.choose_by_name()
    if request.kind == "symbols" and not request.columns:
        table.refuse_unused_tags(texts)
    rows = chain(sample, rows)
    pairs = _by_labels(request, rows, texts, labels) if labels else _by_names(table, rows, texts)
    first = list(islice(pairs, len(sample)))
    if texts:
        request.note(f"the source is column {texts[0].strip()}, and the target is {texts[1].strip()}")
        shown = texts if request.number(SOURCE) is None else list(map(str, request.columns))
        check_scripts(request, list(zip(*first, strict=True))[:2], shown, table.columns.values())
    return chain(first, pairs), table.direction


def _pick_with_tags(
    request: Request, sample: list[Row], rest: Iterable[Row]
) -> tuple[Iterator[Pair], Direction | None]:
    """The two sides are chosen as if the column of tags were blank. Each source then gets its row's tags."""
    seen = list(dict.fromkeys(name for _, cells in sample for name in cells))
    wanted = str(request.tags_column)
    found = replace(request, columns=[wanted, wanted]).find(seen)[SOURCE]
    if found is None or found in (request.find(seen) if request.columns else ()):
        raise UserError(
            f"{request.path} has no column {printable(wanted)} beside the source and the target; it has "
            f"{listing(seen)}. Give data.features_column the name of the tags' column, or its number from 1."
        )
    column, tags = seen[found], {}
    lists = [name for name in seen if _are_lists([_shown(cells.get(name)) for _, cells in sample])]
    if (
        len(seen) == 3
        and lists
        and column not in lists
        and not request.columns
        and all(map(str.isdigit, seen))
    ):
        raise UserError(
            f"{request.path}: the tags seem to be in column {lists[0]}, not {column}. Columns are counted "
            f"from 1. If {column} is right, name the other two with {setting('SOURCE', 'TARGET')}."
        )

    def without_tags() -> Iterator[Row]:
        for line, cells in chain(sample, rest):
            value = cells.get(column)
            tags[line] = ";".join(map(str, value)) if isinstance(value, list) else _shown(value)
            yield line, cells | {column: ""}

    def tagged(pair: Pair) -> Pair:
        own = tags.pop(pair.line)
        return pair._replace(source=with_tags(pair.source, own)) if clean(pair.source) else pair

    pairs, _ = pick_pairs(replace(request, tags_column=None), without_tags())
    return map(tagged, pairs), None


class _Table:
    """The first rows of a file, by column.

    Each way of choosing gives the names of the text columns, the source's first. Where each row says which
    language its texts are in, it also gives the names of the columns that say so.
    """

    def __init__(self, request: Request, sample: Sequence[Row]) -> None:
        self.request = request
        self.direction: Direction | None = None  # known once the columns are chosen
        shapes = list(dict.fromkeys(tuple(cells) for _, cells in sample))
        self.seen = list(dict.fromkeys(chain(*shapes)))
        self.other_varieties = (
            set() if request.columns else names.other_varieties(self.seen, request.languages)
        )
        # Names for one language compete only if a row has them together. Others are spellings of it.
        own = [{n for n in self.seen if request.is_named(n, side)} - self.other_varieties for side in SIDES]
        kept = [max((each.intersection(shape) for shape in shapes), key=len) for each in own]
        left_out = self.other_varieties.union(*own).difference(*kept)
        self.columns: dict[str, Column] = {
            name: [_shown(cells.get(name)) for _, cells in sample]
            for name in self.seen
            if name not in left_out
        }
        self.kinds = dict(zip(self.columns, kinds_of(list(self.columns.values())), strict=True))
        self.texts = [name for name, kind in self.kinds.items() if kind == "text"]
        # "id" and "no" are also Indonesian and Norwegian, and "en_id" could be the English of Indonesia.
        self.ids = {n for n, kind in self.kinds.items() if kind in ("numbers", "blank") and names.is_id(n)}
        source, target = request.languages
        self.labels_can_decide = is_language(source) and is_language(target) and not request.one_language

    def choose_by_name(self) -> tuple[list[str], list[str]]:
        request = self.request
        source, target = self._find(without=set() if request.columns else self.ids)
        if request.columns:
            return ([], []) if source is None or target is None else ([source, target], [])
        if target is not None:
            source = self._source_or_text(source, target)
        if source is None or target is None:
            source, target = self._find(without=set())
            if source is None or target is None:
                return [], []
            if self.kinds[source] != self.kinds[target]:  # or else it is a corpus of numbers
                raise self._not_sentences(source if source in self.ids else target)
        chosen = [source, target]
        self._check_rivals(chosen)
        if self.labels_can_decide and not any(map(request.is_named, chosen, SIDES)):
            labels = [name for name, column in self.columns.items() if names_languages(column)]
            found = [[name for name in labels if names.gives_language_of(name, side)] for side in SIDES]
            if all(found):
                return chosen, [each[0] for each in found]
        backward = self.seen.index(source) > self.seen.index(target)
        self.direction = Direction(request.path, backward, "header")
        return chosen, []

    def choose_by_content(self) -> tuple[list[str], list[str]]:
        request, columns = self.request, self.columns
        texts = [
            name for name, kind in self.kinds.items() if kind != "blank" and not is_credit(columns[name])
        ]
        if len(texts) > 2 and request.kind == "symbols":
            raise UserError(f"{request.path} has the columns {listing(texts)}. {_TAGS_OR_CHOOSE}")
        if len(texts) > 2:
            labels = [name for name in texts if len(columns[name]) > 1 and names_languages(columns[name])]
            texts = [name for name in texts if name in self.texts and name not in labels]
            if len(labels) == len(texts) > 1 and self.labels_can_decide:
                return texts, labels
        if len(texts) > 2:
            fitting = [n for n in texts if not all(contradicts(columns[n], c) for c in request.languages)]
            if len(fitting) != 2:
                raise UserError(
                    f"{request.path} has no names for its columns, and text in columns {listing(texts)}. "
                    f"{_CHOOSE} If a {request.nouns.source} holds the separator, put it in double quotes."
                )
            texts = fitting
        if len(texts) == 2 and request.kind == "documents" and request.one_language:
            return sorted(texts, key=lambda name: -sum(map(len, columns[name]))), []  # summaries are shorter
        if len(texts) == 2:
            self.direction = find_direction(request, {name: columns[name] for name in texts})
            return texts[::-1] if self.direction.backward else texts, []
        if texts and request.may_copy:
            return texts * 2, []
        aligned = "PREFIX.LANG" if request.kind == "sentences" else "PREFIX.source and PREFIX.target"
        raise UserError(
            f"{request.path} does not have two columns of text. Put a tab between {request.nouns.pair} (or a "
            f"comma, in a .csv file), choose the columns with {setting(1, 2)}, or use two aligned files, "
            f"{aligned}."
        )

    def refuse_unused_tags(self, chosen: Sequence[str]) -> None:
        """Without its tags, a lemma has many forms, and the model would learn to guess among them."""
        for name, column in self.columns.items():
            has_tags = fold(name) in _TAG_NAMES or _are_lists(column)
            if name not in chosen and self.kinds[name] != "blank" and has_tags:
                raise UserError(
                    f"{self.request.path} also has the column {printable(name)}. {_TAGS_OR_CHOOSE}"
                )

    def _find(self, without: set[str]) -> list[str | None]:
        usable = [name for name in self.columns if name not in without]
        doubtful = {i for i, name in enumerate(usable) if name not in self.texts}
        return [None if i is None else usable[i] for i in self.request.find(usable, doubtful)]

    def _source_or_text(self, source: str | None, target: str) -> str | None:
        """Beside a column called "text", one called "source" may only say where that text is from."""
        plain = [name for name in self.texts if names.is_plain_text(name)]
        if source is None:
            return plain[0] if len(plain) == 1 and not self.request.is_named(target, TARGET) else None
        provenance = fold(source).endswith(("source", "src")) and not self.request.is_named(source, SOURCE)
        if not (plain and provenance and target in self.texts):
            return source
        position = self.seen.index
        if position(target) == position(source) + 1 < position(plain[0]):  # the text is an afterthought
            return source
        if source not in self.texts and len(plain) == 1:
            return plain[0]
        raise self._several([source, *plain], "the source")

    def _check_rivals(self, chosen: list[str]) -> None:
        """Stop if a column that was passed over has as good a claim as a chosen one."""
        request, spare = self.request, [name for name in self.texts if name not in chosen]
        if chosen[SOURCE] == chosen[TARGET] and not request.autoencode:
            others = [
                name for name in self.columns if name not in self.ids and name.strip() and name not in chosen
            ]
            request.allow_copying(f"column {chosen[SOURCE]}", others, _CHOOSE)
        for side, name, other in zip(SIDES, chosen, chosen[::-1], strict=True):
            if "." not in name and names.is_id(name):
                claims = request.is_named if request.is_named(other, 1 - side) else request.matches
                if rivals := [rival for rival in spare if claims(rival, side)]:
                    raise self._several([name, *rivals], request.languages[side])
            # The answers to questions may well be numbers.
            odd = self.kinds[name] == "labels" or (self.kinds[name] == "numbers" and side == SOURCE)
            if odd and spare and other in self.texts and names.leaf(name) != fold(request.languages[side]):
                raise self._not_sentences(name)

    def _several(self, rivals: Sequence[str], wanted: str) -> UserError:
        return UserError(f"{self.request.path}: any of {listing(rivals)} could be {wanted}. {_CHOOSE}")

    def _not_sentences(self, name: str) -> UserError:
        examples = listing(list(dict.fromkeys(self.columns[name]))[:3]) or "nothing"
        return UserError(
            f"{self.request.path}: column {printable(name)} holds {examples}, not "
            f"{self.request.nouns.source}s. The columns are {listing(self.seen)}. {_CHOOSE}"
        )


def _by_names(table: _Table, rows: Iterable[Row], chosen: Sequence[str]) -> Iterator[Pair]:
    """Only another spelling of a language stands in for a chosen name, as en-GB for en-US in a memory."""
    request = table.request
    taken = table.other_varieties | (set(table.columns) if chosen else table.ids)

    @lru_cache(maxsize=256)
    def keys(present: tuple[str, ...]) -> list[str | None]:
        spellings = [n for n in present if n not in taken and any(request.is_named(n, s) for s in SIDES)]
        found = [None if i is None else spellings[i] for i in request.find(spellings)]
        return [chosen[side] if chosen and chosen[side] in present else found[side] for side in SIDES]

    complete = bool(chosen)
    for line, cells in rows:
        source, target = (
            chosen if chosen and chosen[0] in cells and chosen[1] in cells else keys(tuple(cells))
        )
        complete = complete or None not in (source, target)
        yield Pair(_text(request, line, cells, source), _text(request, line, cells, target), line)
    if not complete:  # only now, as a memory of many languages may have these two near its end
        raise request.missing(table.seen)


def _by_labels(request: Request, rows: Iterable[Row], texts: list[str], labels: list[str]) -> Iterator[Pair]:
    find = lru_cache(maxsize=256)(request.find)
    for line, cells in rows:
        languages = tuple(_shown(cells.get(name)) for name in labels)
        source, target = find(languages)
        if source is None or target is None:
            raise UserError(
                f"{request.path}, line {line} gives its languages as {listing(languages) or 'blank'}, not "
                f"{' and '.join(map(language_name, request.languages))}. Keep only the rows of those two, or "
                f"pass over the labels with {setting('SOURCE', 'TARGET')}."
            )
        yield Pair(
            _text(request, line, cells, texts[source]), _text(request, line, cells, texts[target]), line
        )


def _are_lists(column: Column) -> bool:
    """Whether most cells are like N;ACC;PL."""
    return sum(";" in cell for cell in column) * 2 > len(column)


def _shown(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict | bytes) else str(value).lstrip(BOM)


def _text(request: Request, line: int, cells: dict[str, object], name: str | None) -> str:
    value = None if name is None else cells.get(name)
    if isinstance(value, str) and len(value) <= request.most_characters:
        return value.lstrip(BOM)
    if isinstance(value, str):
        raise too_long(f"{request.path}, line {line}", request.most_characters)
    if request.kind == "documents" and isinstance(value, list) and all(isinstance(s, str) for s in value):
        return " ".join(value)  # its sentences or paragraphs
    if isinstance(value, list | dict | bytes):
        raise UserError(
            f"{request.path}, line {line}: {printable(str(name))} is not text. Give it one "
            f"{request.nouns.source}."
        )
    return _shown(value)
