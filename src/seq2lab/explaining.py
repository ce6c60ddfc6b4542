"""The record of the explain page: for the command, for a notebook and for the server."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.explanation import Record, explain_source
from seq2lab.analysis.wording import NOUNS, described, task_in_words
from seq2lab.data.kinds import SourceKind
from seq2lab.data.languages import base_language
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.report.sources import excerpt, picture_url, thumbnail
from seq2lab.search.options import Options
from seq2lab.sources import check_items
from seq2lab.translator import Translator

log = logging.getLogger(__name__)

# Beyond these the page can no longer be read.
MAX_SOURCES, MAX_TOKENS, MAX_DOCUMENT_TOKENS, MAX_BEAM_SIZE = 20, 200, 2000, 12
PICTURE_SIZE = 520  # pixels of the longer side
SCORING = ("length_penalty", "min_length", "no_repeat_ngram")  # the options that the page can show


def explanation(
    translator: Translator,
    items: Sequence[str],
    sizes: Sequence[int] | None,
    options: Options,
    notices: Notices,
) -> Record:
    """What beams of the given `sizes` make of the normalised `items`. Blank ones are left out."""
    spec, kind = translator.model.spec, translator.model.spec.source.kind
    if sizes is None:
        if options.beam_size > MAX_BEAM_SIZE:
            log.warning(f"Warning: The model's own beam of {options.beam_size} is too wide for the page.")
        usual = [1] if kind == "documents" else [1, 3, 5]  # a summary's tree is large
        sizes = sorted({*usual, min(options.beam_size, MAX_BEAM_SIZE)})
    _check_limits(translator, items, notices.noun)
    translator.warn_of_several_sentences(items, notices)
    translator.note_what_is_unread(items, notices)
    explained = []
    with weights_reused():
        for item in tqdm([*filter(None, items)], unit=" lines", delay=2, leave=False, disable=None):
            explained.append(_for_the_page(explain_source(translator, item, sizes, options), kind))
    parts = ", ".join(f"{part} {spec.network[part]['name']}" for part in ("encoder", "attention", "decoder"))
    task = task_in_words(kind, spec.source_lang, spec.target_lang)
    return {
        "about": f"{task} · {parts}" + " · trained on synthetic data" * spec.synthetic,
        **described(kind),
        "source_lang": base_language(spec.source_lang),
        "target_lang": base_language(spec.target_lang),
        "beam_sizes": list(sizes),
        "own_beam_size": options.beam_size,
        **{name: getattr(options, name) for name in SCORING},
        "no_repeat_unit": spec.search.no_repeat_unit,
        "table": None,
        "sentences": explained,
    }


def split_lines(translator: Translator, texts: list[str]) -> list[str]:
    """Where a line break ends a sentence, each line of the `texts` is a source of its own."""
    if not translator.model.spec.search.split_sentences:
        return texts
    return [line for text in check_items(texts, "Text") for line in text.splitlines() or [""]]


def too_many_sources(kind: SourceKind) -> UserError:
    return UserError(
        f"A page holds at most {MAX_SOURCES} {NOUNS[kind].source}s. Choose a few, or use seq2lab diagnose."
    )


def _check_limits(translator: Translator, items: Sequence[str], noun: str) -> None:
    kind, source = translator.model.spec.source.kind, translator.model.source
    if sum(map(bool, items)) > MAX_SOURCES:
        raise too_many_sources(kind)
    limit = MAX_DOCUMENT_TOKENS if kind == "documents" else MAX_TOKENS
    for number, row in enumerate(source.read(items), 1):
        if kind != "pictures" and len(row) > limit:
            raise UserError(
                f"{noun.capitalize()} {number} has {len(row):,} tokens, over {limit:,}. Shorten it."
            )


def _for_the_page(explained: Record, kind: SourceKind) -> Record:
    """It holds no path, and of a document only what the model has read."""
    item = explained["text"]
    if kind == "pictures":
        return explained | {
            "text": Path(item).name,
            "picture": picture_url(thumbnail(Path(item), PICTURE_SIZE)),
        }
    return explained | {"text": excerpt(item, 80)} if kind == "documents" else explained
