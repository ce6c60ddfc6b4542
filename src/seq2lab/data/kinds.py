"""The kinds of source that a task can choose with `task.source`.

sentences  are translated: they need language codes, and the output is about as long as they are
documents  are summarised: of any length, cut to a number of tokens, and never split into sentences
symbols    are short strings such as words, perhaps with tags
pictures   are named by their paths
"""

from typing import Literal, NamedTuple

from seq2lab.data.lines import MAX_SENTENCE_CHARS

SourceKind = Literal["sentences", "documents", "symbols", "pictures"]

MAX_DOCUMENT_CHARS = 10_000_000

# What tables call the source's and the target's column, besides "source" and "target". The likeliest first.
COLUMN_NAMES: dict[SourceKind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "documents": (
        ("article", "document", "dialogue", "report", "story", "text", "content", "body"),
        ("summary", "highlights", "abstract", "tldr", "headline", "title"),
    ),
    "symbols": (
        ("lemma", "word", "spelling", "grapheme", "orthography", "command"),
        (
            *("form", "inflection", "inflected", "pronunciation", "phoneme", "phone", "phonetic", "ipa"),
            *("transcription", "transliteration", "action"),
        ),
    ),
}


class Nouns(NamedTuple):
    """What a message about a corpus calls a source, and a pair."""

    source: str
    pair: str


NOUNS: dict[SourceKind, Nouns] = {
    "sentences": Nouns("sentence", "a sentence and its translation"),
    "documents": Nouns("document", "a document and its summary"),
    "symbols": Nouns("string", "a string and its answer"),
    "pictures": Nouns("picture", "a file name and its caption"),
}


def most_characters(kind: SourceKind) -> int:
    """In one source that a model is to read."""
    return MAX_DOCUMENT_CHARS if kind == "documents" else MAX_SENTENCE_CHARS
