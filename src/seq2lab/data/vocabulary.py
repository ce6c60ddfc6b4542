"""Learning a tokenizer from sentences, at a size that suits them."""

import io
import math
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

from sentencepiece import SentencePieceTrainer

from seq2lab.core.progress import Progress
from seq2lab.data.corpora import Corpus
from seq2lab.data.languages import is_unsegmented
from seq2lab.data.splits import Splits
from seq2lab.data.symbols import TAG, is_spaced, lemma_of
from seq2lab.data.tokenizer import (
    ID_NAMES,
    SPECIAL_IDS,
    Kind,
    SentencePieceTokenizer,
    SourceEncoding,
    Tokenizer,
    Tokenizers,
    TokenizerSettings,
    escape_words,
    words_of,
)
from seq2lab.errors import UserError

SAMPLE_BYTES = 20_000_000  # of text, both sides together, that the tokenizers learn from
_BYTE_IDS = 256
_THREADS = 2  # fixed, because the model's scores depend on it
LONGEST = 1000  # characters; SentencePiece skips sentences over 4,192 bytes
_MARKS = re.compile("[\u2581\u2585]")  # its own: it reads one as a space, and skips sentences with the other
# A larger alphabet (Chinese, or text from the web) leaves its rarest characters to the byte pieces.
_SMALL_ALPHABET = 500
_COVERAGE = 0.9995
_MOST_WORDS = 30_000  # as in Bahdanau et al. (2015)


def learn_tokenizers(corpus: Corpus, members: Sequence[Splits], settings: TokenizerSettings) -> Tokenizers:
    """Each of a mixture's corpora may fill an equal part of the sample, so a small one gets pieces too."""
    sample: list[tuple[str, str]] = []
    for splits in members:
        share, size = min(1.0, SAMPLE_BYTES / len(members) / splits.spool.stat().st_size), splits.train_size
        chosen = set(random.Random(corpus.split_seed).sample(range(size), math.ceil(share * size)))
        sample += (pair for index, pair in enumerate(splits.train()) if index in chosen)
    encoding = SourceEncoding(corpus.max_source_tokens, corpus.has_tags)
    size = sum(splits.train_size for splits in members)
    sources = [encoding.text(source) for source, _ in sample] if corpus.task.reads_text else []
    targets = [target for _, target in sample]
    if corpus.task.has_long_sources:  # a tokenizer learns only from the start of a long text
        sources = [text[at : at + LONGEST] for text in sources for at in range(0, len(text), LONGEST)]
    if settings.name == "word" and (is_unsegmented(sources) or is_unsegmented(targets)):
        raise UserError(
            "tokenizer=word needs spaces between words, and this text has none. "
            "Use tokenizer=unigram or tokenizer=char."
        )

    # A lemma's words come again in each of its forms, and are no symbols for that. One row stands for all.
    strings = (lemma_of(source) if corpus.has_tags else source for source, _ in sample)
    rows = {string: row for row, string in enumerate(strings)}.values()

    def learn(*sides: list[str]) -> Tokenizer:
        # Spaces separate the symbols of a shared vocabulary only if they do so on both sides.
        spaced = settings.name == "symbols" and all(is_spaced([side[row] for row in rows]) for side in sides)
        texts = [unicodedata.normalize(corpus.unicode, text) for text in chain(*sides)]
        with Progress("Learning a tokenizer"):
            learnt = learn_tokenizer(texts, settings.name, settings.vocab_size, size, spaced, settings.bytes)
        return learnt.decomposing() if corpus.unicode == "NFD" else learnt

    if settings.shared:
        both = learn(sources, targets)
        return both, both
    return learn(sources) if sources else None, learn(targets)


def learn_tokenizer(
    texts: Sequence[str],
    kind: Kind,
    vocab_size: int | None,
    corpus_size: int,
    spaced: bool = False,
    in_bytes: bool = True,
) -> SentencePieceTokenizer:
    """A tokenizer for cleaned `texts`, which are a sample from a corpus of `corpus_size` pairs.

    Its length differs from `vocab_size` if the texts cannot fill that many ids or their alphabet needs more.
    The kind `symbols` is `word` if the symbols are `spaced`, and else `char`. Each tag is one symbol.
    """
    texts = [text[:LONGEST] for text in texts]
    options: dict[str, Any] = {**ID_NAMES}
    if kind == "symbols" and spaced:
        kind, texts = "word", [" ".join(words_of(escape_words(text))) for text in texts]
        vocab_size = vocab_size or _MOST_WORDS
    elif kind == "symbols":
        tags = sorted({tag for text in texts for tag in TAG.findall(text)})
        kind, options = "char", options | {"add_dummy_prefix": False, "user_defined_symbols": tags}
        vocab_size = (vocab_size or _MOST_WORDS) + len(tags)
    elif kind == "word":  # where a corpus has <unk> for its rare words, that is the unknown token
        texts = ["<unk>".join(map(escape_words, text.split("<unk>"))) for text in texts]
    if kind == "word":
        coverage, size = 1.0, _word_vocabulary_size(texts, vocab_size)
    else:
        texts = [_MARKS.sub("?", text) for text in texts]
        coverage, letters = _alphabet(texts)
        # A vocabulary that only just holds the alphabet would be `char` by another name.
        room = 0 if kind == "char" else letters // 2
        size = max(vocab_size or suited_size(corpus_size), SPECIAL_IDS + _BYTE_IDS + letters + room)
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type=kind,
        vocab_size=min(size, SPECIAL_IDS + _BYTE_IDS + 16 * sum(map(len, texts)) + 16),
        hard_vocab_limit=False,
        character_coverage=coverage if in_bytes else 1.0,
        # The default normalisation rewrites full-width punctuation and no-break spaces, at a cost in BLEU.
        normalization_rule_name="identity",
        remove_extra_whitespaces=kind == "word",
        byte_fallback=in_bytes and kind != "word",
        unk_surface=" <unk>",
        num_threads=_THREADS,
        minloglevel=2,
        **options,
    )
    return SentencePieceTokenizer(model.getvalue())


def suited_size(corpus_size: int) -> int:
    """Subwords for a corpus of this many pairs: 4,000 at 30,000, doubling with each tenfold growth."""
    size = 4000 * (corpus_size / 30_000) ** 0.3
    return min(max(1000, 1000 * round(size / 1000)), 16_000)


def _alphabet(texts: Sequence[str]) -> tuple[float, int]:
    """The share of all characters that gets pieces of its own, and at most how many pieces that takes."""
    counts: Counter[str] = Counter({" ": len(texts)})  # SentencePiece puts a space before each text
    for text in texts:
        counts.update(text)
    if len(counts) <= _SMALL_ALPHABET:
        return 1.0, len(counts)
    # A little more than the coverage, as SentencePiece counts in single precision.
    enough = (_COVERAGE + 1e-5) * counts.total()
    covered = accumulate(count for _, count in counts.most_common())
    return _COVERAGE, 1 + sum(total < enough for total in covered)


def _word_vocabulary_size(texts: Sequence[str], vocab_size: int | None) -> int:
    if vocab_size:
        return max(vocab_size, SPECIAL_IDS + 1)
    counts = Counter(word for text in texts for word in text.split(" "))
    # Words seen once stay unknown, so that the model learns what to do with UNK.
    repeated = sum(count > 1 for count in counts.values())
    return SPECIAL_IDS + min(max(repeated, 1000), _MOST_WORDS)
