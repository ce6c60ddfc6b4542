"""Picks the source and the target out of any reader's rows, or refuses where the evidence is not decisive."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, combinations, product

from seq2lab.data.languages import TARGET_NAMES, is_language, language_name
from seq2lab.data.lines import printable
from seq2lab.data.readers import names
from seq2lab.data.readers.cells import are_tags, columns_of, is_credit, kinds_of, names_languages, shown
from seq2lab.data.readers.direction import Direction, contradicts, find_direction
from seq2lab.data.readers.names import fold, listing
from seq2lab.data.readers.request import SIDES, SOURCE, TARGET, Picked, Request, Row, choose, setting
from seq2lab.data.symbols import is_spaced
from seq2lab.errors import UserError

_CHOOSE = f"Choose the columns with {setting('SOURCE', 'TARGET')}."
_NAME_TAGS = f"If one holds tags, name it, as in data.features_column=3. Otherwise c{_CHOOSE[1:]}"
_TAG_NAMES = ("tags", "tag", "features", "feats", "msd")
_ORIGINS = ("source", "src")  # such a column may only say where a text is from


class Table:
    """The first rows of a file, by column, and which columns are its sides.

    `sides` are the names of the text columns, the source's first; none if the first rows lack a language.
    Where each row says which language its texts are in, `labels` are the names of the columns that say so.
    """

    def __init__(self, request: Request, sample: Sequence[Row]) -> None:
        self.request = request
        self.direction: Direction | None = None  # known once the columns are chosen
        shapes = list(dict.fromkeys(tuple(cells) for _, cells in sample))
        self.seen = list(dict.fromkeys(chain(*shapes)))
        self.other_varieties = names.other_varieties(self.seen, () if request.columns else request.languages)
        # Names for one language compete only if a row has them together. Others are spellings of it.
        own = [{n for n in self.seen if request.is_named(n, side)} - self.other_varieties for side in SIDES]
        kept = [max((each.intersection(shape) for shape in shapes), key=len) for each in own]
        left_out = self.other_varieties.union(*own).difference(*kept)
        self.columns = {name: column for name, column in columns_of(sample).items() if name not in left_out}
        self.kinds = dict(zip(self.columns, kinds_of(list(self.columns.values())), strict=True))
        self.texts = [name for name, kind in self.kinds.items() if kind == "text"]
        # "id" and "no" are also Indonesian and Norwegian, and "en_id" could be the English of Indonesia.
        self.ids = {n for n, kind in self.kinds.items() if kind in ("numbers", "blank") and names.is_id(n)}
        source, target = request.languages
        self.labels_can_decide = is_language(source) and is_language(target) and not request.one_language
        self.sizes = {name: sum(map(len, column)) for name, column in self.columns.items()}

        unnamed = not request.columns and all(map(str.isdigit, self.columns))
        self.sides, self.labels = self._choose_by_content() if unnamed else self._choose_by_name()
        if request.task.has_symbols and not request.columns:
            self._refuse_unused_tags(self.sides)
        self.has_both_sides = bool(self.sides)  # in any row so far
        self._spellings = lru_cache(maxsize=256)(self._find_spellings)
        self._by_labels = lru_cache(maxsize=256)(request.find)

    def pick(self, line: int, cells: dict[str, object]) -> Picked:
        sides: Sequence[str | None] = self.sides
        if self.labels:
            sides = self._labelled(line, tuple(shown(cells.get(name)) for name in self.labels))
        elif not (sides and sides[SOURCE] in cells and sides[TARGET] in cells):
            sides = self._spellings(tuple(cells))
            self.has_both_sides |= None not in sides
        return line, cells.get(sides[SOURCE]), cells.get(sides[TARGET])  # type: ignore[arg-type]

    def missing(self) -> UserError:
        choices = self._choices([], self.texts) if self.request.task.has_long_sources else ()
        return self.request.missing(self.seen, choices)

    def _find_spellings(self, present: tuple[str, ...]) -> list[str | None]:
        """Only another spelling of a language stands in for a chosen name, as en-GB for en-US in a memory."""
        request, sides = self.request, self.sides
        taken = self.other_varieties | (set(self.columns) if sides else self.ids)
        spellings = [n for n in present if n not in taken and any(request.is_named(n, s) for s in SIDES)]
        found = [None if i is None else spellings[i] for i in request.find(spellings)]
        return [sides[side] if sides and sides[side] in present else found[side] for side in SIDES]

    def _labelled(self, line: int, languages: tuple[str, ...]) -> list[str]:
        source, target = self._by_labels(languages)
        if source is None or target is None:
            raise UserError(
                f"{self.request.path}, line {line} gives its languages as {listing(languages) or 'blank'}, "
                f"not {' and '.join(map(language_name, self.request.languages))}. Keep only the rows of "
                f"those two, or pass over the labels with {setting('SOURCE', 'TARGET')}."
            )
        return [self.sides[source], self.sides[target]]

    def _choose_by_name(self) -> tuple[list[str], list[str]]:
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
        if request.task.column_names and source != target:
            self._check_usual_names(source, target)
        self._check_rivals(chosen)
        if self.labels_can_decide and not any(map(request.is_named, chosen, SIDES)):
            labels = [name for name, column in self.columns.items() if names_languages(column)]
            found = [[name for name in labels if names.gives_language_of(name, side)] for side in SIDES]
            if all(found):
                return chosen, [each[0] for each in found]
        backward = self.seen.index(source) > self.seen.index(target)
        self.direction = Direction(request.path, backward, "header")
        return chosen, []

    def _choose_by_content(self) -> tuple[list[str], list[str]]:
        request, columns = self.request, self.columns
        texts = [name for name in columns if self.kinds[name] != "blank" and not is_credit(columns[name])]
        if len(texts) > 2 and request.task.has_symbols:
            raise UserError(f"{request.path} has the columns {listing(texts)}. {_NAME_TAGS}")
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
                    f"{_CHOOSE} If a {request.task.source_noun} holds the separator, put it in double quotes."
                )
            texts = fitting
        if len(texts) == 2 and request.task.has_long_sources and request.one_language:
            return sorted(texts, key=lambda name: -self.sizes[name]), []  # summaries are shorter
        if len(texts) == 2:
            if request.task.has_symbols and [is_spaced(columns[name]) for name in texts] == [True, False]:
                turned = f"data.columns=[{texts[1]},{texts[0]}]"
                request.note(
                    f"the spaced symbols are read as the source. If they are not, set {turned}", warn=True
                )
            self.direction = find_direction(request, [columns[name] for name in texts])
            if self.direction.backward:
                first, texts = language_name(request.languages[TARGET]), texts[::-1]
                request.note(f"{first} comes first, by the {self.direction.evidence}")
            return texts, []
        if texts and request.may_copy:
            return texts * 2, []
        aligned = "PREFIX.LANG" if request.task.translates else "PREFIX.source and PREFIX.target"
        raise UserError(
            f"{request.path} does not have two columns of text. Put a tab between {request.task.pair} (or a "
            f"comma, in a .csv file), choose the columns with {setting(1, 2)}, or use two aligned files, "
            f"{aligned}."
        )

    def _refuse_unused_tags(self, chosen: Sequence[str]) -> None:
        """Without its tags, a lemma has many forms, and the model would learn to guess among them."""
        for name, column in self.columns.items():
            has_tags = fold(name) in _TAG_NAMES or are_tags(column)
            if name not in chosen and self.kinds[name] != "blank" and has_tags:
                raise UserError(f"{self.request.path} also has the column {printable(name)}. {_NAME_TAGS}")

    def _find(self, without: set[str]) -> list[str | None]:
        usable = [name for name in self.columns if name not in without]
        doubtful = {i for i, name in enumerate(usable) if name not in self.texts}
        return [None if i is None else usable[i] for i in self.request.find(usable, doubtful)]

    def _source_or_text(self, source: str | None, target: str) -> str | None:
        """Beside a column called "text", one called "source" may only say where that text is from."""
        plain = [name for name in self.texts if names.is_plain_text(name)]
        if source is None:
            return plain[0] if len(plain) == 1 and not self.request.is_named(target, TARGET) else None
        provenance = fold(source).endswith(_ORIGINS) and not self.request.is_named(source, SOURCE)
        if not (plain and provenance and target in self.texts):
            return source
        position = self.seen.index
        if position(target) == position(source) + 1 < position(plain[0]):  # the text is an afterthought
            return source
        if source not in self.texts and len(plain) == 1:
            return plain[0]
        raise self._several([source, *plain], [target])

    def _check_rivals(self, chosen: list[str]) -> None:
        """Stop if a column that was passed over has as good a claim as a chosen one."""
        request, spare = self.request, [name for name in self.texts if name not in chosen]
        if chosen[SOURCE] == chosen[TARGET] and not request.autoencode:
            others = [name for name in self.columns if name.strip() and name not in (*self.ids, *chosen)]
            request.allow_copying(f"column {chosen[SOURCE]}", others, _CHOOSE)
        for side, name, other in zip(SIDES, chosen, chosen[::-1], strict=True):
            if "." not in name and names.is_id(name):
                claims = request.is_named if request.is_named(other, 1 - side) else request.matches
                if rivals := [rival for rival in spare if claims(rival, side)]:
                    both = [name, *rivals], [other]
                    raise self._several(*both[:: -1 if side else 1])
            # The answers to questions may well be numbers.
            odd = self.kinds[name] == "labels" or (self.kinds[name] == "numbers" and side == SOURCE)
            if odd and spare and other in self.texts and names.leaf(name) != fold(request.languages[side]):
                raise self._not_sentences(name)

    def _check_usual_names(self, source: str, target: str) -> None:
        """Stop if the usual names fit other columns too, or have led to a publisher or a mere title."""
        request, sizes = self.request, self.sizes
        spare = [name for name in self.texts if name not in (source, target)]
        documents = request.task.has_long_sources
        is_short = documents and sizes[source] < sizes[target]
        is_origin = fold(source) in _ORIGINS and fold(target) not in TARGET_NAMES
        doubted = (is_short or (documents and is_origin), documents and names.is_title(target))
        claims = [[source], [target]]
        for side, name in product(SIDES, spare):
            is_longer = sizes[name] > sizes[claims[side][0]]
            fits = request.matches(name, side) and not (names.is_title(name) or fold(name) in _ORIGINS)
            if (fits or (doubted[side] and is_longer)) and not request.is_named(claims[side][0], side):
                claims[side].append(name)
        if len(claims[SOURCE]) > 1 or len(claims[TARGET]) > 1:
            raise self._several(*claims)
        if documents and 2 * sizes[source] < sizes[target]:
            raise self._not_sentences(source)

    def _several(self, sources: Sequence[str], targets: Sequence[str]) -> UserError:
        side, rivals = ("source", sources) if len(sources) > 1 else ("target", targets)
        return UserError(
            f"{self.request.path}: any of {listing(rivals)} could be the {side}. "
            f"{choose(self._choices(sources, targets), self.seen)}"
        )

    def _choices(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, ...]]:
        """A document is longer than its summary, and the longest column is the likeliest."""
        if not self.request.task.has_long_sources:
            return list(product(sources, targets))
        by_size = sorted({*sources, *targets}, key=lambda name: (-self.sizes[name], name))
        pairs = (pair for pair in combinations(by_size, 2) if pair[SOURCE] in (*sources, by_size[0]))
        return [pair for pair in pairs if fold(pair[TARGET]) not in _ORIGINS]

    def _not_sentences(self, name: str) -> UserError:
        examples = listing(list(dict.fromkeys(self.columns[name]))[:3]) or "nothing"
        return UserError(
            f"{self.request.path}: column {printable(name)} holds {examples}, not "
            f"{self.request.task.source_noun}s. The columns are {listing(self.seen)}. {_CHOOSE}"
        )
