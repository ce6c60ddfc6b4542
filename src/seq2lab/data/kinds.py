"""The tasks. `task.source` chooses one by the kind of its sources, and stored files hold that name.

Code that differs between tasks asks the task's record, and never compares the kind's name.
"""

import math
from dataclasses import dataclass
from typing import Literal

from seq2lab.data.lines import MAX_SENTENCE_CHARS

SourceKind = Literal["sentences", "documents", "symbols", "pictures"]

MAX_DOCUMENT_CHARS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Task:
    """What sets one task apart from the others."""

    kind: SourceKind
    name: str  # as in task=translation

    # The words of messages and pages. A plural of `source_noun` adds an s.
    title: str
    source_noun: str
    output_noun: str
    pair: str  # what a row of a corpus holds
    line: str  # what a line of input holds. {} is its language.
    example: str  # of how to name a corpus

    # What tables call the source's and the target's column, besides "source" and "target", likeliest first.
    column_names: tuple[tuple[str, ...], ...] = ()
    max_source_chars: int = MAX_SENTENCE_CHARS  # in one source that a model is to read
    max_length: int = 100  # the default of data.max_length
    max_ratio: float = math.inf  # the default of data.max_ratio

    # The output says all that the source says. So it needs both languages, is about as long as the source,
    # and can be made sentence by sentence.
    translates: bool = False
    reads_text: bool = True  # or else an item is a picture's path
    has_long_sources: bool = False  # of any length: truncated to a number of tokens, and shown as excerpts
    has_symbols: bool = False  # short strings such as words, perhaps with tags, in which each symbol counts
    has_one_language: bool = False  # so that either language's code is enough


TRANSLATION = Task(
    kind="sentences",
    name="translation",
    title="Translation",
    source_noun="sentence",
    output_noun="translation",
    pair="a sentence and its translation",
    line="a sentence in {}",
    example="For example: data=files data.train=corpus.tsv data.source_lang=en data.target_lang=fr\n"
    "If it is no translation, choose task=summarisation, transduction or captioning.",
    max_ratio=6.0,
    translates=True,
)
SUMMARISATION = Task(
    kind="documents",
    name="summarisation",
    title="Summaries",
    source_noun="document",
    output_noun="summary",
    pair="a document and its summary",
    line="a document",
    example="Give it a table of documents and summaries, such as data.train=news.jsonl with the keys "
    "article and summary. For CNN/Daily Mail: experiment=cnndm data.root=FOLDER",
    column_names=(
        ("article", "document", "dialogue", "report", "story", "text", "content", "body"),
        ("summary", "highlights", "abstract", "tldr", "headline", "title"),
    ),
    max_source_chars=MAX_DOCUMENT_CHARS,
    max_length=1000,
    has_long_sources=True,
    has_one_language=True,
)
TRANSDUCTION = Task(
    kind="symbols",
    name="transduction",
    title="Transduction",
    source_noun="string",
    output_noun="output",
    pair="a string and its answer",
    line="a string",
    example="Give it a table with a string and its answer in each row, such as data.train=lexicon.tsv, "
    "and for a column of tags data.features_column=3. For CMUdict: experiment=cmudict data.root=FOLDER",
    column_names=(
        ("lemma", "word", "spelling", "grapheme", "orthography", "command"),
        (
            *("form", "inflection", "inflected", "pronunciation", "phoneme", "phone", "phonetic", "ipa"),
            *("transcription", "transliteration", "action"),
        ),
    ),
    has_symbols=True,
)
CAPTIONING = Task(
    kind="pictures",
    name="captioning",
    title="Captions",
    source_noun="picture",
    output_noun="caption",
    pair="a file name and its caption",
    line="a path",
    example="Give it a table of file names and captions: data.train=captions.csv data.images=FOLDER",
    reads_text=False,
    has_one_language=True,
)
TASKS: dict[str, Task] = {task.kind: task for task in (TRANSLATION, SUMMARISATION, TRANSDUCTION, CAPTIONING)}
