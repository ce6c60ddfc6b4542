"""What reports call the things of each task."""

from typing import NamedTuple

from seq2lab.data.kinds import SourceKind
from seq2lab.data.languages import language_name


class Nouns(NamedTuple):
    """One source and what the model makes of it. A plural of `source` adds an s."""

    source: str
    output: str


NOUNS: dict[SourceKind, Nouns] = {
    "sentences": Nouns("sentence", "translation"),
    "documents": Nouns("document", "summary"),
    "symbols": Nouns("string", "output"),
    "pictures": Nouns("picture", "caption"),
}


def described(kind: SourceKind) -> dict[str, str]:
    """The keys by which a record tells its pages and tables what it is about."""
    return {"source_kind": kind, "source_noun": NOUNS[kind].source, "output_noun": NOUNS[kind].output}


def task_in_words(kind: SourceKind, source_lang: str, target_lang: str) -> str:
    """As in "German to English" or "Captions in English". Only translation needs its languages."""
    source, target = language_name(source_lang), language_name(target_lang)
    if kind == "sentences" or (kind != "pictures" and source and target and source != target):
        return f"{source} to {target}"
    task = {"documents": "Summaries", "symbols": "Transduction", "pictures": "Captions"}[kind]
    return f"{task} in {target}" if target else task
