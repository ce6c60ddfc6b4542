"""How a table's rows become pairs: its two sides, further references, tags and splits."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from seq2lab.data.lines import clean, printable
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.answers import PairMaker, Several
from seq2lab.data.readers.cells import Column, are_tags, columns_of, items, kinds_of, shown
from seq2lab.data.readers.columns import Table
from seq2lab.data.readers.direction import check_scripts
from seq2lab.data.readers.names import listing, unnumbered
from seq2lab.data.readers.request import SOURCE, TARGET, Request, Row, setting
from seq2lab.data.readers.split_column import find_split_column
from seq2lab.data.symbols import with_tags
from seq2lab.errors import UserError


class Layout:
    """The first rows decide which columns are read. A row that lacks one is blank on that side."""

    def __init__(self, request: Request, sample: Sequence[Row]) -> None:
        self.request = request
        names = list(columns := columns_of(sample))
        chosen = [request.position(each, names) for each in request.columns]
        others = {name: columns[name] for i, name in enumerate(names) if i not in chosen}
        self.tags = None if request.tags_column is None else _tags_column(request, columns, others)
        others.pop(self.tags or "", None)
        self.split = find_split_column(request, others) if len(names) > 2 else None
        self.references, self.numbered = _references(request, columns, chosen), not request.columns
        self.numbers = set(names).difference(self.references)

        # The sides are chosen as if the tags and the splits were blank.
        blank = {name: "" for name in (self.tags, self.split) if name is not None}
        self.table = Table(request, [(line, self._merged(cells) | blank) for line, cells in sample])
        self.direction = None if self.tags else self.table.direction
        sides = self.table.sides
        picked = [self.table.pick(line, self._merged(cells)) for line, cells in sample]
        self.maker = PairMaker(request, picked, sides or request.endings)
        if sides:
            read = list(islice(self.pairs(sample, tagged=False), len(sample)))
            labels = sides if request.number(SOURCE) is None else list(map(str, request.columns))
            check_scripts(request, list(zip(*read, strict=True))[:2], labels, self.table.columns.values())

    def pairs(self, rows: Iterable[Row], tagged: bool = True) -> Iterator[Pair]:
        pick, make_pairs = self.table.pick, self.maker.pairs
        for line, cells in rows:
            pairs = make_pairs(pick(line, self._merged(cells) if self.references else cells))
            if self.tags and tagged and clean(pairs[0].source):
                source = with_tags(pairs[0].source, shown(cells.get(self.tags)))
                pairs = [Pair(source, pair.target, line) for pair in pairs]
            yield from pairs
        if not self.table.has_both_sides:  # only now, as a memory may have these two languages near its end
            raise self.table.missing()

    def note_columns(self, turned: bool) -> None:
        source, target = (self.table.sides or self.request.endings)[:: -1 if turned else 1][:2]
        if self.table.labels:
            note = f"columns {listing(self.table.labels)} give the languages of {source} and {target}"
        else:
            targets = self.references if target == self._merged_name else [target]
            tags = f"; tags: column {self.tags.strip()}" if self.tags else ""
            note = f"source: column {source.strip()}; target: column {listing(targets)}{tags}"
        self.request.note(note)

    @property
    def _merged_name(self) -> str | None:
        first = next(iter(self.references), None)
        return unnumbered(first) if first and self.numbered else first

    def _merged(self, cells: dict[str, object]) -> dict[str, object]:
        """The columns of references as one. In JSON, a late record may have a summary4 that no other had."""
        if (name := self._merged_name) is None:
            return cells
        if not self.numbered:
            return cells | {name: Several(items(cells.get(key)) for key in self.references)}
        own = [k for k in cells if k not in self.numbers and unnumbered(k).casefold() == name.casefold()]
        rest = {key: cell for key, cell in cells.items() if key not in own}
        return rest | {name: Several(items(cells[key]) for key in own)}


def _references(request: Request, columns: dict[str, Column], chosen: Sequence[int | None]) -> list[str]:
    """The target's columns, if it has several: those that the user names, or summary1, summary2 and so on."""
    names = list(columns)
    if len(chosen) > 2:
        if None in chosen:
            raise request.missing(names)
        return [names[i] for i in chosen[TARGET:] if i is not None]
    found = request.numbered_targets(names)
    worded = [name for name in found if kinds_of([columns[name]]) != ["numbers"]]  # and no scores
    return worded or found


def _tags_column(request: Request, columns: dict[str, Column], free: dict[str, Column]) -> str:
    names, wanted = list(columns), str(request.tags_column)
    found = request.position(wanted, names)
    if found is None or names[found] not in free:
        raise UserError(
            f"{request.path} has no column {printable(wanted)} beside the source and the target; it has "
            f"{listing(names)}. Give data.features_column the name of the tags' column, or its number from 1."
        )
    likely = [name for name in names if are_tags(columns[name])]
    if names == ["1", "2", "3"] and likely and names[found] not in likely and not request.columns:
        raise UserError(
            f"{request.path}: the tags seem to be in column {likely[0]}, not {wanted}. Columns are counted "
            f"from 1. If {wanted} is right, name the other two with {setting('SOURCE', 'TARGET')}."
        )
    return names[found]
