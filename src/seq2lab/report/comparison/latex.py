"""A comparison as LaTeX tables that fit a plain article and a two-column page, and need only booktabs."""

import math
import re
from collections.abc import Iterator, Sequence

from seq2lab.data.lines import printable
from seq2lab.report.comparison import tables
from seq2lab.report.comparison.tables import Record, Table
from seq2lab.report.comparison.text import aligned, display_width

# In ems of \footnotesize in Computer Modern, the widest usual font. An article's line has 40 of them.
LINE, MOST_FOR_FIGURES, GAP = 40.0, 31.0, 1.0
TALLEST = 44  # lines in one float
LONGEST_WORD = 7.5  # in a name, between two places where its line may break

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", "…": r"\dots{}"}
    | {"±": r"$\pm$", "−": "$-$", "†": r"$^\dagger$", "“": "``", "”": "''"}
)

_CHARACTERS_OF_WIDTH = {
    0.28: ".,:;'![]il",
    0.4: " -()fjrstI",
    0.5: "0123456789/–acegoz",
    0.56: "bdhknpquvxyS",
    0.7: "BEFLPZ",
    0.84: "m%",
    1.2: "MW…",
}
_WIDTHS = {character: width for width, alike in _CHARACTERS_OF_WIDTH.items() for character in alike}

Part = tuple[list[str], int]  # a tabular, and about how many lines it takes on the page


def as_latex(record: Record, label: str | None = None) -> str:
    """The tables have the labels tab:LABEL, tab:LABEL-corpora, tab:LABEL-new-ngrams and tab:LABEL-lengths."""
    name = label or (record["sweep"]["name"] if record["sweep"] else "comparison")
    name = "tab:" + (re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") or "comparison")
    comments = [r"Needs \usepackage{booktabs}.", *record["verdict"], *record["notes"]]
    comments += [": ".join(row) for row in tables.settings_table(record).rows]
    comments += ["", "For the methods section:", _escaped(record["methods"])]
    lines = [f"% {printable(comment)}".rstrip() for comment in comments]

    summary = tables.summary_table(record)
    notes = ["The best mean of each score is in bold."] if summary.best else []
    notes += [record["test_in_words"], *record["caveats"]]
    for metric in record["metrics"]:
        notes.append(f"{metric['label']} signature: {record['signatures'][metric['name']]}.")
    if missing := sum(record["unfinished"].values()):
        notes.append(f"Jobs that have not finished are not counted ({missing}).")
    lines += _floats(summary, name, [*filter(None, notes)])
    lines += _floats(tables.corpora_table(record), f"{name}-corpora")
    lines += _floats(tables.new_ngrams_table(record), f"{name}-new-ngrams")
    lines += _floats(tables.lengths_table(record, deviations=True), f"{name}-lengths")
    return "\n".join(lines) + "\n"


def _floats(table: Table, label: str, notes: Sequence[str] = ()) -> Iterator[str]:
    """A table that is too wide has several tabulars, one above the other. One too tall has several floats."""
    floats: list[list[Part]] = []
    for part in (part for columns in _column_sets(table) for part in _tabulars(table, columns)):
        if floats and sum(height for _, height in (*floats[-1], part)) <= TALLEST:
            floats[-1].append(part)
        else:
            floats.append([part])
    for number, parts in enumerate(floats, 1):
        caption = _escaped(table.caption) if number == 1 else rf"Table~\ref{{{label}}}, continued."
        yield from [r"\begin{table*}", r"  \centering\footnotesize\setlength{\tabcolsep}{0.5em}\sloppy"]
        for lines, _ in parts:
            yield from [*lines, r"  \par\medskip"]
        if notes and number == 1:
            note = " ".join(_breakable(each, LINE / 2) for each in notes)
            yield rf"  \parbox{{\linewidth}}{{\raggedright {note}}}"
        yield rf"  \caption{{{caption}}}"
        yield from [rf"  \label{{{label}{f'-{number}' * (number > 1)}}}", r"\end{table*}"]


def _column_sets(table: Table) -> list[list[int]]:
    """The columns of figures, in as few sets as fit beside the names, and with none much smaller."""
    sets: list[list[int]] = []
    room = max(MOST_FOR_FIGURES, LINE - _room(table, [0]))
    for column in range(1, len(table.columns) if table.rows else 0):
        if sets and _room(table, [*sets[-1], column]) <= room:
            sets[-1].append(column)
        else:
            sets.append([column])
    while len(sets) > 1 and len(sets[-2]) > len(sets[-1]) + 1:
        if _room(table, [sets[-2][-1], *sets[-1]]) > room:
            break
        sets[-1].insert(0, sets[-2].pop())
    return sets


def _tabulars(table: Table, columns: list[int]) -> Iterator[Part]:
    """Names that are too long for the rest of the line are wrapped in it. Stacked tabulars fill the line."""
    taken = _room(table, columns) + GAP
    wraps = _room(table, [0]) - GAP > LINE - taken
    first = rf"p{{\dimexpr\linewidth-{taken:.1f}em\relax}}" if wraps else "l"

    kind, sides = "tabular", f"{{{first}{'r' * len(columns)}}}"
    if len(columns) < len(table.columns) - 1:
        kind, sides = "tabular*", rf"{{\linewidth}}{{{first}@{{\extracolsep{{\fill}}}}{'r' * len(columns)}}}"

    def cells(row: int, texts: list[str]) -> list[str]:
        name = rf"\raggedright {_breakable(texts[0], LONGEST_WORD)}" if wraps else _escaped(texts[0])
        return [name, *(_figure(texts[column], (row, column) in table.best) for column in columns)]

    part = Table("", cells(-1, table.columns), [cells(*each) for each in enumerate(table.rows)])
    head, *body = (f"    {' & '.join(row)} \\\\" for row in aligned(part))
    heights = [math.ceil(_ems(row[0]) / (LINE - taken)) + 1 if wraps else 1 for row in table.rows]
    step = max(1, (TALLEST - 4) // max(heights))
    for start in range(0, len(body), step):
        lines = [rf"  \begin{{{kind}}}{sides}", r"    \toprule", head, r"    \midrule"]
        lines += [*body[start : start + step], r"    \bottomrule", rf"  \end{{{kind}}}"]
        yield lines, 3 + sum(heights[start : start + step])


def _room(table: Table, columns: list[int]) -> float:
    """The width of these columns, with the gaps beside them."""
    rows = list(enumerate([table.columns, *table.rows], -1))
    return sum(
        GAP + max(_ems(cells[column]) * (1.1 if (row, column) in table.best else 1) for row, cells in rows)
        for column in columns
    )


def _ems(text: str) -> float:
    """No less than the width of `text`."""
    return sum(_WIDTHS.get(each, 0.5 * display_width(each) + 0.3) for each in printable(text))


def _figure(text: str, is_best: bool) -> str:
    mean, sign, deviation = text.partition(" ± ")
    return rf"\textbf{{{_escaped(mean)}}}{_escaped(sign + deviation)}" if is_best else _escaped(text)


def _breakable(text: str, longest: float) -> str:
    """A line may also break after a sign such as = or |, and within a word that is wider than `longest`."""
    pieces = [""]
    for character in printable(text):
        is_due = re.search(r"([=|/_ ]|[a-z]\.)$", pieces[-1]) or _ems(pieces[-1] + character) > longest
        if is_due and character != " " and display_width(character):
            pieces.append("")
        pieces[-1] += character
    joined = "".join(_escaped(each) + ("" if each.endswith(" ") else r"\allowbreak{}") for each in pieces)
    return joined.removesuffix(r"\allowbreak{}")


def _escaped(text: str) -> str:
    # Braces keep two hyphens from being a dash, and a row's first [ or * from being an option of \\.
    return re.sub(r"(?<=-)(?=-)|^(?=[\[*])", "{}", printable(text).translate(_ESCAPES)).replace("–", "--")
