"""Text to token ids and back. `vocabulary.py` learns a SentencePiece model."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import groupby
from types import MappingProxyType
from typing import Literal, NamedTuple

from sentencepiece import SentencePieceProcessor

from seq2lab.data.lines import BREAKS, clean
from seq2lab.data.symbols import TAG, tagged, tags_first
from seq2lab.errors import UserError
from seq2lab.settings import Count, Share

PAD, UNK, BOS, EOS = 0, 1, 2, 3
SPECIAL_IDS = 4
ID_NAMES = {"pad_id": PAD, "unk_id": UNK, "bos_id": BOS, "eos_id": EOS}  # as SentencePiece calls them

# SentencePiece writes a space as U+2581, so a U+2581 in the text would come back as a space.
# It travels as a control character instead, which cleaned text never holds.
SPACE_MARK = "\u2581"
_LITERAL_MARK = "\x1f"
# SentencePiece learns no word that holds one of its marks or a special token's name, so these have stand-ins.
_ESCAPES = {"<": "\x1c", SPACE_MARK: "\x1d", "\u2585": "\x1e"}
_RESERVED = re.compile("<(?=(?:pad|unk|/?s)>)|[\u2581\u2585]")
_UNESCAPED = str.maketrans({_LITERAL_MARK: SPACE_MARK} | {escape: text for text, escape in _ESCAPES.items()})
_COLOUR_CODE = re.compile(r"\x1b\[[\d;:]*[mK]")
_STAND_INS = {"Zs": " ", "Cf": ""}  # by Unicode category: spaces, and format marks
_LONGEST_TOKEN = 64  # characters; so a very long document need not be tokenised to its end

Kind = Literal["unigram", "bpe", "char", "word", "symbols", "pretrained"]
SUBWORDS = ("unigram", "bpe")
Form = Literal["NFC", "NFD"]
_DECOMPOSES = "<nfd>"  # a piece that no text has, and that marks a vocabulary of this form


@dataclass(frozen=True)
class TokenizerSettings:
    """The `tokenizer` section of a config."""

    name: Kind
    vocab_size: Count | None = None  # None: suited to the size of the corpus
    shared: bool = False  # one vocabulary, learnt from both sides
    sampling: Share = 0.0  # of subwords in training: BPE's dropout, or the unigram model's alpha; 0 for none
    bytes: bool = True  # false: a letter that training lacks is unknown, and is not spelt in its bytes

    def __post_init__(self) -> None:
        if not self.bytes and self.name != "symbols":
            raise UserError("Only tokenizer=symbols can do without bytes. Set tokenizer.bytes=true.")
        if self.sampling and self.name not in SUBWORDS:
            raise UserError(
                f"tokenizer.sampling needs subwords, and a {self.name} tokenizer has only one way to cut. "
                "Leave it out, or train a new model with tokenizer=bpe or tokenizer=unigram."
            )
        if self.sampling == 1 and self.name == "bpe":
            raise UserError("tokenizer.sampling=1 would pass over every merge of BPE. Try 0.1.")


class Piece(NamedTuple):
    """An entry of the vocabulary."""

    text: str  # with SPACE_MARK for a space
    score: float  # a log-probability or, in BPE, minus the number of pieces that were learnt before it


class Tokenizer(ABC):
    """Text to ids and back, with SentencePiece or a pretrained model's tokenizer behind it."""

    model: bytes  # all that it consists of; `load_tokenizer` reads it
    never_written: list[int]
    lead = tail = 0  # how many tokens at the start and at the end of each row belong to no word
    max_tokens: int | None = None  # the most in a row that the model has positions for
    tags: Mapping[str, int] = MappingProxyType({})  # of a mixture's corpora. No text has these ids.
    form: Form = "NFC"  # of the pieces. Texts go in and come out in NFC.

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def pieces(self) -> dict[int, Piece]:
        """By id, all but the special tokens."""

    @abstractmethod
    def with_tags(self, tags: Iterable[str]) -> "Tokenizer":
        """The same vocabulary, followed by those of the `tags` that it lacks."""

    def untag(self, text: str) -> tuple[tuple[str, ...], str]:
        """The tags with which a text begins, as in ⟨fr⟩⟨bt⟩Hello, and the rest."""
        tags = []
        while self.tags and (found := TAG.match(text)) and found[0][1:-1] in self.tags:
            tags.append(found[0][1:-1])
            text = text[found.end() :].lstrip(" ")
        return tuple(tags), text

    def lead_of(self, row: Sequence[int]) -> int:
        """How many tokens at the start of this row belong to no word."""
        return self.lead + sum(token in self.tags.values() for token in row[: len(self.tags)])

    def in_form(self, text: str) -> str:
        """A cleaned text as the pieces spell it."""
        return text if self.form == "NFC" else unicodedata.normalize(self.form, text)

    def normalise(self, text: str) -> str:
        """Cleaned text, without a terminal's colour codes."""
        return clean(_COLOUR_CODE.sub("", text))

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each cleaned text, without BOS or EOS."""

    @abstractmethod
    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """One line of text for each row of ids. PAD and EOS leave no trace."""

    @abstractmethod
    def spell(self, text: str, tokens: Sequence[int]) -> list[str]:
        """Labels for the `tokens` of a cleaned `text` that spell it, even where a word is unknown."""

    @abstractmethod
    def labels(self, ids: Sequence[int]) -> list[str]:
        """A label for each id; a leading space marks the start of a word.

        Of the byte pieces that spell a character, the first shows it and the others are empty.
        """

    @abstractmethod
    def spellings(self) -> list[bytes]:
        """What each token adds to the text, in UTF-8."""


Tokenizers = tuple[Tokenizer | None, Tokenizer]  # the source's, unless that is a picture, and the target's


class SentencePieceTokenizer(Tokenizer):
    """By default, every kind but `word` spells unseen characters in bytes."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = pieces = SentencePieceProcessor()
        try:
            pieces.LoadFromSerializedProto(model)
        except (RuntimeError, OSError, ValueError) as error:
            raise ValueError("not a SentencePiece model") from error
        if any(getattr(pieces, name)() != token for name, token in ID_NAMES.items()):
            raise ValueError("a SentencePiece model with other special tokens than seq2lab's")
        has_bytes = pieces.is_byte(pieces.piece_to_id("<0x00>"))
        self._whole_words = not has_bytes and all(
            each.text[0] == SPACE_MARK for each in self.pieces().values()
        )
        added = [token for token in range(SPECIAL_IDS, len(self)) if pieces.is_control(token)]
        names = {pieces.id_to_piece(token): token for token in added}
        self.form = "NFD" if names.pop(_DECOMPOSES, None) else "NFC"
        self.tags = {name[1:-1]: token for name, token in names.items()}
        self.never_written = ([PAD, BOS] if self._whole_words else [PAD, UNK, BOS]) + added

    def __len__(self) -> int:
        return int(self._pieces.get_piece_size())

    @cached_property
    def kind(self) -> Kind:
        """SentencePiece does not say, but its pieces show it."""
        if self._whole_words:
            return "word"
        pieces = [piece for piece in self.pieces().values() if not TAG.fullmatch(piece.text)]
        if all(piece.score.is_integer() for piece in pieces):
            return "bpe"
        return "char" if all(len(piece.text) == 1 for piece in pieces) else "unigram"

    def pieces(self) -> dict[int, Piece]:
        """By id, all but the special tokens, a mixture's tags and the bytes."""
        return {
            token: Piece(self._pieces.id_to_piece(token), self._pieces.get_score(token))
            for token in range(SPECIAL_IDS, len(self))
            if not (self._pieces.is_byte(token) or self._pieces.is_control(token))
        }

    def names(self) -> list[str]:
        """Of every id. Two vocabularies share the pieces that have the same name."""
        return self._pieces.id_to_piece(list(range(len(self))))

    def with_tags(self, tags: Iterable[str]) -> "SentencePieceTokenizer":
        return self._extended([tagged("", [tag]) for tag in tags if tag not in self.tags])

    def decomposing(self) -> "SentencePieceTokenizer":
        """For a vocabulary that was learnt from text in NFD."""
        return self._extended([_DECOMPOSES])

    def _extended(self, names: Sequence[str]) -> "SentencePieceTokenizer":
        if not names:
            return self
        if taken := {*names} & {*self.names()}:
            raise UserError(
                f"{min(taken)} is both a corpus's tag and one in features_column. Rename the first."
            )
        model = import_module("sentencepiece.sentencepiece_model_pb2").ModelProto.FromString(self.model)
        for name in names:
            model.pieces.add(piece=name, type=model.SentencePiece.CONTROL)
        return SentencePieceTokenizer(model.SerializeToString())

    def normalise(self, text: str) -> str:
        """Cleaned text, less the invisible differences that this vocabulary has never seen.

        Such a kind of space, as a no-break one, becomes a space. Such a mark, as a soft hyphen, is dropped.
        """
        text = super().normalise(text)
        if text.isprintable():
            return text
        stand_ins = {ord(c): _STAND_INS.get(unicodedata.category(c), c) for c in set(text) - self._alphabet}
        return clean(text.translate(stand_ins))

    @cached_property
    def _alphabet(self) -> set[str]:
        return {character for piece in self.pieces().values() for character in piece.text}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        texts = list(map(self.in_form, texts))
        if self._whole_words:
            # SentencePiece would merge a run of unknown words into one UNK.
            look_up = self._pieces.piece_to_id
            return [[look_up(SPACE_MARK + word) for word in words_of(escape_words(text))] for text in texts]
        # Given a list, SentencePiece would start a thread, which takes longer than ten sentences do.
        return [self._pieces.encode(text.replace(SPACE_MARK, _LITERAL_MARK)) for text in texts]

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        texts = [_readable(self._pieces.decode(list(row))).strip(" ") if len(row) else "" for row in rows]
        return texts if self.form == "NFC" else [unicodedata.normalize("NFC", text) for text in texts]

    def spell(self, text: str, tokens: Sequence[int]) -> list[str]:
        if UNK not in tokens:
            return self.labels(tokens)
        text = self.in_form(text)
        if self._whole_words:
            return [f" {word}" for word in words_of(text)[: len(tokens)]]
        return [piece.replace(SPACE_MARK, " ") for piece in self._pieces.encode(text, str)[: len(tokens)]]

    def labels(self, ids: Sequence[int]) -> list[str]:
        labels: list[str] = []
        for are_bytes, tokens in groupby(map(int, ids), self._pieces.is_byte):
            pieces = [" <unk>" if token == UNK else self._pieces.id_to_piece(token) for token in tokens]
            labels += spell_bytes(bytes(int(piece[1:-1], 16) for piece in pieces)) if are_bytes else pieces
        return [_readable(label.replace(SPACE_MARK, " ")) for label in labels]

    def spellings(self) -> list[bytes]:
        return [
            bytes([int(name[1:-1], 16)]) if self._pieces.is_byte(token) else self.labels([token])[0].encode()
            for token, name in enumerate(self.names())
        ]


class Truncated(list[int]):
    """The ids of the start of a longer source."""


@dataclass(frozen=True)
class SourceEncoding:
    """From a cleaned source to its ids, in the same way for training and for a user's input.

    A mixture's tags come first, then its own, if it has `tags`. It is truncated after `max_tokens`.
    """

    max_tokens: int | None = None
    tags: bool = False

    def text(self, source: str) -> str:
        """What the tokenizer is given."""
        source = tags_first(source) if self.tags else source
        return source[: (self.max_tokens + 1) * _LONGEST_TOKEN] if self.max_tokens else source

    def rows(self, tokenizer: Tokenizer, sources: Sequence[str]) -> list[list[int]]:
        """The ids of each source."""
        text, split = self.suited_to(tokenizer).text, list(map(tokenizer.untag, sources))
        rows = tokenizer.encode([text(source) for _, source in split])
        for (tags, _), row in zip(split, rows, strict=True) if tokenizer.tags else ():
            row[:0] = [tokenizer.tags[tag] for tag in tags if row]
        most, tail = self.max_tokens or math.inf, tokenizer.tail
        return [
            Truncated(row[: int(most) - tail] + row[len(row) - tail :]) if len(row) > most else row
            for row in rows
        ]

    def spell(self, tokenizer: Tokenizer, source: str, row: Sequence[int]) -> list[str]:
        """As `Tokenizer.spell`, for the source's `row`."""
        tags, source = tokenizer.untag(source)
        rest = tokenizer.spell(self.suited_to(tokenizer).text(source), row[len(tags) :])
        return tokenizer.labels(row[: len(tags)]) + rest

    def suited_to(self, tokenizer: Tokenizer) -> "SourceEncoding":
        """A pretrained vocabulary has no pieces for tags, and reads them as they are typed."""
        return replace(self, tags=False) if tokenizer.kind == "pretrained" else self


def words_of(text: str) -> list[str]:
    """Split at spaces, and after each tag."""
    return [word for word in TAG.sub(r"\g<0> ", text).split(" ") if word]


def escape_words(text: str) -> str:
    """The text as a vocabulary of words holds it."""
    return _RESERVED.sub(lambda found: _ESCAPES[found[0]], text)


def spell_bytes(data: bytes) -> list[str]:
    """For each byte, the character that starts there, or ""; U+FFFD for a byte that is part of none."""
    labels = []
    for character in data.decode("utf-8", "surrogateescape"):
        stray = "\udc80" <= character <= "\udcff"
        labels += ["\ufffd"] if stray else [character] + [""] * (len(character.encode()) - 1)
    return labels


def _readable(text: str) -> str:
    # Byte pieces can spell anything, and a line break would shift every later line of the output.
    return BREAKS.sub(" ", text.translate(_UNESCAPED))
