"""The conventions of pronouncing dictionaries, such as CMUdict, Kaldi's lexicons and ipa-dict."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError

# ;SEMI-COLON and #HASH-MARK are words, and "# HH AE SH" is an entry. So is a line with a tab in it.
_COMMENT_LINE = re.compile(r";;;|##+\s|[#;]+\s*$|[#;]+ (?!.*\t\S).*([a-z]{3}|[A-Z]{4})")
_COMMENT = re.compile(r"\s+(?:#|;;|//)(?=.*[A-Za-z]{3}).*")
_TAB_COMMENT = re.compile(r"(?<=\S)\t(?=# .*[A-Za-z]{3})")
# And not "cat,K AE T", "cat = K AE T" or Festival's ("cat" nil ...).
_SPACED_ENTRY = re.compile(r'(?!\(")\S[^\s,;|=:]* +[^\s=:|>\[(-]')
_LONGEST_MEAN = 3  # of a symbol, in characters
_VARIANT = re.compile(r"(.+?) ?(?:\(\d\d?\)|\[\d\d?\])\s*")
_NUMBER_FIRST = re.compile(r"\s*\d[\d.e-]*\s+[\d.\s]*[^\W\d_]")
_TRANSCRIPTION = re.compile(r"/[^/]+/|\[[^\[\]]+\]")
_TRANSCRIPTIONS = re.compile(
    rf"\s*(?:{_TRANSCRIPTION.pattern})(?:\s*(?:[,;|~]|or)\s*(?:{_TRANSCRIPTION.pattern}))+\s*"
)
_BETWEEN_ANSWERS = re.compile(r"[,;|/，、\n]| ~ ")


def without_comments(request: Request, lines: Iterable[str]) -> Iterator[str]:
    """A line that is a comment becomes blank. A comment after a row joins the row's last cell."""
    for line in lines:
        if "#" not in line and ";" not in line:
            yield line
        elif _COMMENT_LINE.match(line):
            yield ""
        else:
            yield _TAB_COMMENT.sub(" ", line) if line.count("\t") > 1 and not request.columns else line


def is_spaced_lexicon(head: Sequence[str]) -> bool:
    """Whether rows are a word, spaces and its symbols, or just two words. Some rows may have a tab."""
    lines = [_COMMENT.sub("", line).rstrip().lstrip(" ") for line in head if line.strip()]
    spaced = [line for line in lines if "\t" not in line]
    rows = [line.split() for line in spaced if _SPACED_ENTRY.match(line)]
    if not rows or len(spaced) * 4 < len(lines) or len(rows) * 3 < len(spaced) * 2:
        return False
    symbols = [symbol for row in rows for symbol in row[1:]]
    are_short = sum(map(len, symbols)) <= _LONGEST_MEAN * len(symbols)
    are_words = len({row[0] for row in rows}) * 3 > len(rows)  # and not the first of a line of symbols
    return are_words and (are_short or len(set(symbols)) * 4 <= len(symbols) or len(symbols) == len(rows))


def spaced_rows(head: Sequence[str], lines: Iterable[str]) -> Iterator[list[str]]:
    """A word may have a space inside it if two spaces follow the words, or if only symbols have capitals."""
    filled = [line.strip() for line in head if line.strip()]
    wide = sum("  " in line for line in filled) * 2 > len(filled)
    capitals = sum(bool(re.fullmatch(r"[^A-Z\s]+\s[^a-z]+", line)) for line in filled) * 2 > len(filled)
    gap = re.compile(r"\s\s+" if wide else r"\s+(?![a-z]{2})" if capitals else r"\s+")
    for line in (_TAB_COMMENT.sub(" ", each.strip()) for each in lines):
        cells = line.split("\t") if "\t" in line else gap.split(line, 1)
        yield cells if len(cells) > 1 else line.split(maxsplit=1)


class Entries:
    """Takes out of an entry what is neither word nor answer. The first rows show which marks are meant so."""

    def __init__(self, request: Request, sample: Sequence[tuple[str, str]]) -> None:
        self.request = request
        bracketed = [word for word, _ in sample if "(" in word or "[" in word]
        numbered = sum(bool(_VARIANT.fullmatch(word)) for word in bracketed)
        self.has_variants = len(bracketed) / 2 <= numbered < len(sample)  # in every row, x[2] is an index
        # Where many rows have one, # is a symbol, such as a boundary.
        commented = sum(bool(_COMMENT.search(answer)) for _, answer in sample)
        self.has_comments = not request.columns and commented <= max(1, len(sample) / 3)
        if commented and self.has_comments:
            request.note(
                "a comment after #, ;; or // is left out. data.columns=[1,2] would keep it", warn=True
            )
        if any(self.word(word, answer) != word for word, answer in sample):
            request.note("word(2) is read as a further answer for word")
        with_number = sum(bool(_NUMBER_FIRST.match(answer)) for _, answer in sample)
        if not request.columns and with_number * 10 > len(sample) * 9:
            raise UserError(
                f"{request.path} has a probability or another number before each answer. Take "
                r"those out: sed -E 's/(\s+[0-9][0-9.e-]*)+(\s)/\2/' FILE > lexicon.txt. If the numbers "
                "belong to the answers, say so with data.columns=[1,2]."
            )

    def word(self, word: str, answer: str) -> str:
        """Without the number of a variant. sqrt(4), whose answer has no letter, has none."""
        found = self.has_variants and word.rstrip().endswith((")", "]")) and _VARIANT.fullmatch(word)
        return found[1] if found and any(map(str.isalpha, answer)) and "(" not in answer[-4:-1] else word

    def answers(self, word: str, cell: str) -> list[str]:
        if self.has_comments and not re.search("[ #]", word.strip()):
            is_morpheme = cell.rpartition("#")[2].strip() in word  # as in "un # kind"
            cell = cell if is_morpheme else _COMMENT.sub("", cell)
        if self.request.lists == "alternatives":
            return _divided(word, cell) or [cell]
        if not self.request.lists and _TRANSCRIPTIONS.fullmatch(cell):
            return _TRANSCRIPTION.findall(cell)
        return [cell]

    def doubtful(self, sample: Sequence[tuple[str, str]]) -> str:
        """A cell such as "colour, color", which may be one answer or several; "" if there is none."""
        cells = {text: _divided(word, text) for word, cell in sample for text in self.answers(word, cell)}
        divided = [cell for cell, parts in cells.items() if len(parts) > 1]
        # Where most rows have such marks between texts that differ, they are the answer's own syntax.
        are_rare = len(divided) * 2 <= len(cells)
        lists = [
            cell
            for cell in divided
            if (are_rare and re.search("[,;|] |\n", cell))
            or all(_are_alike(*two) for two in pairwise(cells[cell]))
        ]
        return lists[0] if len(lists) * 2 > len(divided) else ""


def _divided(word: str, cell: str) -> list[str]:
    """A mark that the word has too divides nothing."""
    if any(mark in word for mark in _BETWEEN_ANSWERS.findall(cell)):
        return [cell]
    return [part.strip() for part in _BETWEEN_ANSWERS.split(cell) if part.strip()]


def _are_alike(one: str, other: str) -> bool:
    return any(map(str.isalpha, one)) and SequenceMatcher(None, one[:100], other[:100]).ratio() >= 0.5
