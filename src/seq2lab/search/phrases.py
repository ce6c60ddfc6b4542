"""Finding phrases in what a search writes. They are matched in bytes, so their tokens make no difference.

A required phrase must begin a word, which may go on, as in a plural or a compound. A banned phrase counts
only as whole words. R counts a sentence's required phrases, and Q the states of the automaton.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import regex
import torch
from torch import Tensor

from seq2lab.data.languages import LETTER
from seq2lab.data.tokenizer import EOS, PAD, UNK
from seq2lab.errors import UserError

MOST_STATES = 10_000  # for a sentence
# A symbol is a byte, plus EDGE if it is part of no letter. NOTHING pads a token. ANY is only for patterns.
SPACE, EDGE, NOTHING, ANY = 32, 256, 512, 513


class Phrases(NamedTuple):
    """What one output must hold, and what it must not."""

    required: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()

    def unmet(self, text: str) -> tuple[str, ...]:
        missing = [phrase for phrase in self.required if not holds(text, phrase, phrase[-1].isdigit())]
        return (*missing, *(phrase for phrase in self.banned if holds(text, phrase)))


def holds(text: str, phrase: str, whole: bool = True) -> bool:
    """Whether `phrase` is in `text` where a word begins, and, if `whole`, ends with a word."""
    before = f"(?<!{LETTER.pattern})" if LETTER.match(phrase) else ""
    after = f"(?!{LETTER.pattern})" if whole and LETTER.match(phrase[-1]) else ""
    return phrase in text and bool(regex.search(before + regex.escape(phrase) + after, text, regex.V1))


class Match(NamedTuple):
    """How far each hypothesis has come."""

    state: Tensor  # [b,K] of the automaton
    owed: Tensor  # [b,K,R] the size of each required phrase; 0 once it is written

    def of(self, parents: Tensor) -> "Match":
        sentences = torch.arange(len(parents), device=parents.device)[:, None]
        return Match(self.state[sentences, parents], self.owed[sentences, parents])


class Automaton(NamedTuple):
    """Reads the outputs of a batch. Each sentence moves among states of its own."""

    start: Match  # [B,1]
    most_owed: int
    symbols: Tensor  # [V,L] of each token
    columns: Tensor  # for each symbol, its column in `moves`
    moves: Tensor  # [Q,columns] the next state
    matched: Tensor  # [Q,R] how much of each required phrase ends the text
    advancing: Tensor  # [Q,R,2] a token that begins that phrase, and one that goes on with it
    danger: Tensor  # [Q] 2: a banned phrase has been written; 1: it will be, if the word ends here

    def read(self, match: Match, tokens: Tensor) -> tuple[Match, Tensor]:
        """The match after `tokens` [b,K], and whether each is allowed."""
        symbols, states = self.symbols[tokens], [match.state]
        longest = max(1, int((symbols != NOTHING).sum(-1).max()))
        for column in self.columns[symbols[..., :longest]].unbind(-1):
            states.append(self.moves[states[-1], column])
        path = torch.stack(states[1:], -1)
        owed = match.owed * (self.matched[path].amax(-2) < match.owed)
        allowed = (self.danger[path].amax(-1) < 2) & ~((tokens == EOS) & owed.any(-1))
        return Match(states[-1], owed), allowed

    def left(self, match: Match) -> Tensor:
        """[b,K] how much required text is still to be written."""
        return match.owed.sum(-1) - self.matched[match.state].minimum(match.owed).amax(-1)


class Speller:
    """Builds automata for a vocabulary. `spellings` has each token's bytes, and `encode` tokenises texts."""

    def __init__(self, spellings: Sequence[bytes], encode: Callable[[list[str]], list[list[int]]]) -> None:
        self.spellings, self.encode = spellings, encode
        self.tokens = {spelling: token for token, spelling in enumerate(spellings) if token > EOS}
        rows = [[EDGE] if token == EOS else _symbols(each) for token, each in enumerate(spellings)]
        longest = max(map(len, rows))
        self.symbols = torch.tensor([row + [NOTHING] * (longest - len(row)) for row in rows]).int()

    def usual(self, phrase: str) -> list[int]:
        """Its tokens after another word, or by itself in a vocabulary without spaces."""
        alone, twice = self.encode([phrase, f"{phrase} {phrase}"])
        return alone if UNK in twice else twice[len(alone) :]

    def automaton(self, batch: Sequence[Phrases], device: torch.device) -> Automaton:
        texts = {phrase: self._bytes(phrase) for each in set(batch) for part in each for phrase in part}
        used = {*b"".join(texts.values()), SPACE}
        symbols = {symbol for byte in used for symbol in _symbols(bytes([byte]))}
        alphabet = sorted({0, EDGE, *symbols, *(byte for byte in used if byte > 127)})  # 0: any other letter
        column = {symbol: index for index, symbol in enumerate([*alphabet, NOTHING])}
        columns = [column.get(symbol, column[symbol & EDGE]) for symbol in range(NOTHING + 1)]
        width = max(1, *(len(each.required) for each in batch))
        rows: list[tuple[object, ...]] = []
        starts = {}
        for each in dict.fromkeys(batch):
            starts[each] = len(rows)
            rows += self._states(each, texts, alphabet, width, len(rows))
        sizes = [[len(texts[phrase]) + 2 for phrase in each.required] for each in batch]
        start = [[starts[each]] for each in batch], [[[*row, *[0] * (width - len(row))]] for row in sizes]
        state, owed, *tables = (torch.tensor(part, device=device) for part in (*start, columns, *zip(*rows)))  # noqa: B905
        return Automaton(Match(state, owed), max(map(sum, sizes)), self.symbols.to(device), *tables)

    def _bytes(self, phrase: str) -> bytes:
        """As the model writes it, which may be in another of Unicode's forms."""
        tokens = self.usual(phrase)
        spelt = b"" if UNK in tokens else b"".join(self.spellings[token] for token in tokens).strip()
        return spelt or phrase.encode()

    def _advancing(self, phrase: str, text: bytes) -> list[tuple[int, int]]:
        """For each number of matched items: the first token, and the usual or else the longest next one."""
        usual = self.usual(phrase)
        left = accumulate(len(self.spellings[token]) for token in reversed(usual))
        by_bytes_left = dict(zip(left, reversed(usual), strict=True))

        def following(rest: bytes) -> int:
            longest = (self.tokens.get(rest[:end]) for end in range(min(len(rest), 64), 0, -1))
            return by_bytes_left.get(len(rest)) or next(filter(None, longest), PAD)

        return [(usual[0], PAD), *((usual[0], following(text[done:])) for done in range(len(text) + 2))]

    def _states(
        self, phrases: Phrases, texts: dict[str, bytes], alphabet: list[int], width: int, first: int
    ) -> list[tuple[object, ...]]:
        """The rows of the automaton's tables for one sentence, whose states count from `first`.

        A state is a number with a bit for each item of each pattern. That is set if the text so far ends in
        the pattern up to there (Baeza-Yates and Gonnet 1992). The lowest bit says that it ends in a space.
        """
        patterns = [_pattern(each, texts[each], each[-1].isdigit()) for each in phrases.required]
        patterns += [_pattern(each, texts[each], True) for each in phrases.banned]
        offsets = list(accumulate(map(len, patterns), initial=1))
        bits: defaultdict[int, int] = defaultdict(int, {SPACE: 1})
        for place, item in enumerate((item for pattern in patterns for item in pattern), 1):
            bits[item] |= 1 << place
        masks = [bits[each % EDGE] | bits[ANY] | bits[each & EDGE or ANY] for each in alphabet]
        firsts, count = sum(1 << offset for offset in offsets[:-1]), len(phrases.required)
        banned = sum(1 << (end - 1) for end in offsets[count + 1 :])
        advancing = [self._advancing(each, texts[each]) for each in phrases.required]

        rows: list[tuple[object, ...]] = []
        states, numbers = [firsts], {firsts: first}
        for state in states:  # which grows, as moves lead to new ones
            reached = state << 1 | firsts | 1 | state & bits[SPACE]  # a space may be doubled
            for new in dict.fromkeys(reached & mask for mask in masks):
                if new not in numbers:
                    numbers[new] = first + len(states)
                    states.append(new)
            if len(states) > MOST_STATES:
                raise UserError("A line's phrases are too many, or too repetitive, to search for. Use fewer.")
            matched, tokens = [0] * width, [(PAD, PAD)] * width
            for r in range(count):
                depth = ((state >> offsets[r]) % (1 << len(patterns[r]))).bit_length()
                tokens[r], matched[r] = advancing[r][depth], depth if depth > 1 else state & 1
                if depth == len(patterns[r]):
                    matched[r] = len(advancing[r]) - 1
            danger = 2 if state & banned else int(bool(state << 1 & banned & bits[EDGE]))
            moves = [*(numbers[reached & mask] for mask in masks), numbers[state]]
            rows.append((moves, matched, tokens, danger))
        return rows


def _pattern(phrase: str, text: bytes, whole: bool) -> list[int]:
    ending = [EDGE] if whole and LETTER.match(phrase[-1]) else []
    return [EDGE if LETTER.match(phrase) else ANY, *text, *ending]


def _symbols(spelling: bytes) -> list[int]:
    """A part of a character counts as no letter, so a ban errs on the safe side. A control is a space."""
    return [
        max(byte, SPACE) + (0 if LETTER.match(character) else EDGE)
        for character in spelling.decode(errors="surrogateescape")
        for byte in character.encode(errors="surrogateescape")
    ]
