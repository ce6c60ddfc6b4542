"""A Hugging Face tokenizer as a `Tokenizer`. Its ids are permuted, so that the special ones are seq2lab's."""

import json
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from seq2lab.core.hub import import_transformers, load_safely
from seq2lab.data.lines import BREAKS
from seq2lab.data.symbols import tagged
from seq2lab.data.tokenizer import (
    EOS,
    PAD,
    SPACE_MARK,
    UNK,
    Piece,
    SentencePieceTokenizer,
    Tokenizer,
    spell_bytes,
)
from seq2lab.errors import UserError

CONFIG, SETTINGS = "config.json", "tokenizer_config.json"
FILES = (
    *(CONFIG, SETTINGS, "tokenizer.json", "special_tokens_map.json", "added_tokens.json", "merges.txt"),
    *("vocab.json", "target_vocab.json"),
    *("spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm"),  # of SentencePiece
)


class PretrainedTokenizer(Tokenizer):
    """One side's tokenizer. `model` holds all its files, and `read_tokenizers` makes it.

    Under "seq2lab", tokenizer_config.json has what was settled when the model was first loaded:
    the source's prefix, the decoder's first tokens, the suppressed ones, and each side's size and limit.
    A mixture's tags are listed there too. They have the last rows of the embeddings.
    """

    kind = "pretrained"

    def __init__(self, model: bytes) -> None:
        self.model, (self._is_target, files) = model, json.loads(model)
        self.files = {name: files[name].encode("latin-1") for name in FILES if name in files}
        self.settled = settled = json.loads(self.files[SETTINGS])["seq2lab"]
        self._own = own = _opened(tuple(self.files.items()))
        size, self.max_tokens = settled["sizes"][self._is_target], settled["limits"][self._is_target]
        self.prefix = "" if self._is_target else settled["prefix"]

        # What the tokenizer puts around a source, as in `<s> text </s>` or `text </s> en_XX`.
        frame = [] if self._is_target else own("").input_ids
        end = frame.index(own.eos_token_id) if own.eos_token_id in frame else len(frame)
        head, (*tail, last) = frame[:end], frame[end:] or [own.eos_token_id]
        tags = settled.get("tags", []) if size == settled["sizes"][0] else []
        self.tags = {tag: token for token, tag in enumerate(tags, size - len(tags))}
        special = [own.pad_token_id, own.unk_token_id, own.bos_token_id, last]
        self.foreign = [*_special_first(size - len(tags), special), *self.tags.values()]
        self._ids = {theirs: ours for ours, theirs in enumerate(self.foreign)}
        self._head, self._tail = ([self._ids[token] for token in part] for part in (head, tail))
        self.lead, self.tail = len(head) + len(self._cut([self.prefix.rstrip()])[0]), len(tail)
        suppressed = [*settled["suppressed"], *self.tags.values()] if self._is_target else []
        self.never_written = sorted({PAD, *(self._ids.get(token, PAD) for token in suppressed)} - {EOS})

    def __len__(self) -> int:
        return len(self.foreign)

    def pieces(self) -> dict[int, Piece]:
        known = self._written - self._own.added_tokens_decoder.keys()
        return {
            ours: Piece(self._names[theirs], 0.0) for theirs, ours in self._ids.items() if theirs in known
        }

    def with_tags(self, tags: Iterable[str]) -> "PretrainedTokenizer":
        if not (new := [tag for tag in tags if tag not in self.tags]):
            return self
        config, settings = (json.loads(self.files[name]) for name in (CONFIG, SETTINGS))
        before = config["vocab_size"]
        config |= {
            key: before + len(new)
            for key in ("vocab_size", "decoder_vocab_size")
            if config.get(key) == before
        }
        sizes = [size + len(new) * (size == before) for size in self.settled["sizes"]]
        settings["seq2lab"] |= {"tags": [*self.settled.get("tags", []), *new], "sizes": sizes}
        files = json.loads(self.model)[1] | {
            CONFIG: json.dumps(config, indent=2),
            SETTINGS: json.dumps(settings, indent=2),
        }
        return PretrainedTokenizer(json.dumps([self._is_target, files], sort_keys=True).encode())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        rows = self._cut([self.prefix + text for text in texts])
        return [self._head + row + self._tail if text else [] for text, row in zip(texts, rows, strict=True)]

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        theirs = ([each for token in row if (each := self.foreign[token]) in self._written] for row in rows)
        if not self._is_target:  # Marian's own decodes only with the target's vocabulary
            return ["".join(self.labels([self._ids[token] for token in row])).strip() for row in theirs]
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return [BREAKS.sub(" ", self._own.decode(row, **options)).strip() for row in theirs]

    def spell(self, text: str, tokens: Sequence[int]) -> list[str]:
        """Labels lack what is unknown, and turn … into three dots. So they are aligned with the text."""
        [row], text = self._cut([self.prefix + text]), self.prefix + text
        labels = ["\0" if token == UNK else label for token, label in zip(row, self.labels(row), strict=True)]
        text = " " * (joined := "".join(labels)).startswith(" ") + text
        edits = Levenshtein.opcodes(joined, text)
        places = [min(e.dest_start + k, e.dest_end) for e in edits for k in range(e.src_end - e.src_start)]
        ends = [places[end] if end < len(places) else len(text) for end in accumulate(map(len, labels))]
        spelt = self.labels(self._head) + [text[start:end] for start, end in pairwise([0, *ends])]
        return spelt[: len(tokens) - self.tail] + self.labels(self._tail) if tokens else []

    def labels(self, ids: Sequence[int]) -> list[str]:
        parts = [self._bytes(self._names.get(self.foreign[token], "<unk>")) for token in ids]
        characters = iter(spell_bytes(b"".join(parts)))
        return [BREAKS.sub(" ", "".join(islice(characters, len(part)))) for part in parts]

    def spellings(self) -> list[bytes]:
        return [self._bytes(self._names[token]) if token in self._written else b"" for token in self.foreign]

    def _cut(self, texts: list[str]) -> list[list[int]]:
        """A text that spells out `<pad>` or `</s>` must not end there."""
        given = {"text_target" if self._is_target else "text": texts}
        rows = self._own(**given, add_special_tokens=False, verbose=False).input_ids if texts else []
        ids = ([self._ids.get(token, UNK) for token in row] for row in rows)
        return [[UNK if token in (PAD, EOS) else token for token in row] for row in ids]

    def _bytes(self, name: str) -> bytes:
        if self._byte_names and self._byte_names.keys() >= set(name):
            return bytes(map(self._byte_names.__getitem__, name))
        return name.replace(SPACE_MARK, " ").encode()

    @cached_property
    def _names(self) -> dict[int, str]:
        """By foreign id. A network may have more rows than its vocabulary has tokens."""
        is_apart = self._is_target and getattr(self._own, "separate_vocabs", False)  # Marian's
        vocabulary = self._own.target_encoder if is_apart else self._own.get_vocab()
        vocabulary = vocabulary | getattr(self._own, "lang_token_to_id", {})  # M2M100's
        vocabulary |= {tagged("", [tag]): token for tag, token in self.tags.items()}
        return {token: name for name, token in vocabulary.items()}

    @cached_property
    def _written(self) -> set[int]:
        """The foreign ids that stand for text."""
        return self._names.keys() - {*self._own.all_special_ids, *self.tags.values()}

    @cached_property
    def _byte_names(self) -> dict[str, int]:
        """The letter that stands for each byte, if tokens are made of bytes, as ByT5's and BART's are."""
        from transformers.convert_slow_tokenizer import bytes_to_unicode

        in_bpe = {letter: byte for byte, letter in bytes_to_unicode().items()}
        alphabets = {" ": {chr(byte): byte for byte in range(256)}, "Ġ": in_bpe}
        return alphabets.get("".join(self._own.tokenize("a b")).strip("ab")[:1], {})


def load_tokenizer(model: bytes) -> Tokenizer:
    """The tokenizer, of either class, that has this `model`."""
    return PretrainedTokenizer(model) if model.startswith(b"[") else SentencePieceTokenizer(model)


def read_tokenizers(folder: Path, settings: Mapping[str, Any] | None = None) -> list[bytes]:
    """The `model` of the source's and the target's tokenizer. `settings` go into tokenizer_config.json."""
    files = {
        name: (folder / name).read_bytes().decode("latin-1") for name in FILES if (folder / name).exists()
    }
    if settings:
        stored = json.loads(files.get(SETTINGS, "{}").encode("latin-1"))
        files[SETTINGS] = json.dumps(stored | settings, indent=2)
    return [json.dumps([is_target, files], sort_keys=True).encode() for is_target in (False, True)]


def open_tokenizer(folder: Path) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # which Marian's never calls
        tokenizer = load_safely(import_transformers().AutoTokenizer.from_pretrained, folder)
    # Without its files, transformers makes a tokenizer to which all text is unknown.
    names = {*tokenizer.vocab_files_names.values()} - {SETTINGS}
    if names and not any((folder / name).exists() for name in names):
        raise UserError(f"{folder} has no tokenizer. Save it there, with its save_pretrained.")
    return tokenizer


@lru_cache(maxsize=1)  # both sides have the same files
def _opened(files: tuple[tuple[str, bytes], ...]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files:
            Path(folder, name).write_bytes(content)
        return open_tokenizer(Path(folder))


def _special_first(size: int, special: list[int | None]) -> list[int]:
    """The foreign id of each of ours. Where a special token is missing, a rare one takes its place."""
    foreign = list(range(size))
    spare = (token for token in reversed(range(size)) if token not in special)
    for ours, theirs in enumerate(special):
        place = foreign.index(next(spare) if theirs is None or theirs in special[ours + 1 :] else theirs)
        foreign[ours], foreign[place] = foreign[place], foreign[ours]
    return foreign
