"""A comparison for the terminal, a notebook, Markdown and CSV. In each, a user's text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from html import escape
from textwrap import TextWrapper

from seq2lab.data.lines import printable
from seq2lab.report.comparison import tables
from seq2lab.report.comparison.tables import Record, Table, about

WIDTH = 110  # of prose in the terminal; fixed, so that the output does not depend on the window
_SCORES = (tables.scores_table, tables.differences_table, tables.corpora_table)
_DETAILS = (tables.new_ngrams_table, tables.lengths_table, tables.settings_table, tables.left_out_table)

# Markdown's special characters, and what GitHub turns into links and emoji. An underscore inside a word needs
# no escape, and neither does the bracket that opens an interval.
_MARKDOWN = re.compile(
    r"[\\`*<>|&~$#@]|\[(?![+−]\d)|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\."
)


def as_terminal(record: Record) -> str:
    """Without a line break at the end."""
    blocks = [_wrapped(f"{record['sweep']['name']}: {about(record)}" if record["sweep"] else about(record))]
    for make in (*_SCORES, *_DETAILS):
        if (table := make(record)).rows:
            lines = ("  " + "  ".join(cells) for cells in aligned(table, printable))
            blocks.append("\n".join([_wrapped(table.caption), *(line.rstrip() for line in lines)]))
    blocks.append(printable(tables.signature(record)))
    for title, sentences in (("Notes", record["notes"]), ("Verdict", record["verdict"])):
        if sentences:
            blocks.append("\n".join([title, *(_wrapped(sentence, "  ") for sentence in sentences)]))
    return "\n\n".join(blocks)


def as_markdown(record: Record) -> str:
    """GitHub's dialect, without headings, so that it fits anywhere in a page."""
    blocks = []
    for make in (tables.summary_table, tables.corpora_table, *_DETAILS):
        if (table := make(record)).rows:
            head, *rows = aligned(table, _markdown)
            ends = ["-" if column in table.words else ":" for column in range(len(head))]
            rule = ["-" * max(2, display_width(cell) - 1) + end for cell, end in zip(head, ends, strict=True)]
            lines = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
            blocks += [_markdown(table.caption), "\n".join(lines)]
    blocks.append("\n".join(f"- {_markdown(text)}" for text in [*record["verdict"], *record["notes"]]))
    return "\n\n".join(blocks) + "\n"


def as_html(record: Record) -> str:
    """For a notebook's cell."""

    def element(tag: str, text: str, is_words: bool = True) -> str:
        side = "left" if is_words else "right"
        return f'<{tag} style="text-align: {side}">{escape(printable(text))}</{tag}>'

    def row(tag: str, cells: list[str], words: tuple[int, ...]) -> str:
        return f"<tr>{''.join(element(tag, cell, n in words) for n, cell in enumerate(cells))}</tr>"

    parts = [element("p", about(record))]
    for make in (*_SCORES, tables.settings_table, tables.left_out_table):
        caption, columns, rows, words, _ = make(record)
        if body := "".join(row("td", cells, words) for cells in rows):
            head = row("th", columns, words)
            parts += [element("p", caption), f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"]
    parts += [element("p", text) for text in (*record["notes"], " ".join(record["verdict"]))]
    # These classes keep a notebook from reading a $ in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def as_methods(record: Record) -> str:
    return printable(record["methods"]) + "\n"


def as_csv(record: Record) -> str:
    columns, rows = tables.figures_table(record)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *([*map(_cell, row)] for row in rows)])
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(value)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def aligned(table: Table, shown: Callable[[str], str] = str) -> list[list[str]]:
    """The heading and the rows, with the cells of each column equally wide. Words stand to the left."""
    rows = [[shown(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - display_width(cell))
        return cell + gap if column in table.words else gap + cell

    return [[padded(column, cell) for column, cell in enumerate(row)] for row in rows]


def display_width(text: str) -> int:
    """In a terminal's cells: two for a Chinese character, none for a combining accent."""
    shown = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in shown)


def _wrapped(text: str, indent: str = "") -> str:
    wrapper = TextWrapper(WIDTH, initial_indent=indent, subsequent_indent=indent * 2, break_on_hyphens=False)
    return wrapper.fill(printable(text))
