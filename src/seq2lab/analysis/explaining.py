"""The record of the explain page: for the command, for a notebook and for the server."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.explanation import Explainer, Record, explain_source
from seq2lab.core.progress import progress
from seq2lab.data.kinds import TRANSLATION, Task
from seq2lab.data.languages import base_language
from seq2lab.data.notices import UNMET, Notices
from seq2lab.errors import UserError
from seq2lab.inference.glossary import GivenGlossary
from seq2lab.inference.phrasing import ByText
from seq2lab.inference.translator import Translator
from seq2lab.report.page import build_page
from seq2lab.report.sources import described, for_a_page
from seq2lab.search.options import MOST_EXPLAINED, WIDEST_EXPLAINED, Options, choose_options
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import END, Table
from seq2lab.sources import check_items

log = logging.getLogger(__name__)

# Beyond these the page can no longer be read.
MAX_TOKENS, MAX_DOCUMENT_TOKENS = 200, 2000
PICTURE_SIZE, EXCERPT = 520, 80  # pixels of the longer side, and characters that name a document
SCORING = ("length_penalty", "min_length", "no_repeat_ngram")  # the options that the page can show

DEMO_SOURCE = "Il fait beau"
# Word by word that is "he makes beautiful". The right translation starts with the least likely word.
DEMO_ROWS = {
    "": {"he": 0.4, "it": 0.35, "the": 0.25},
    "he": {"makes": 0.45, "does": 0.3, "is": 0.25},
    "it": {"makes": 0.45, "does": 0.35, "is": 0.2},
    "the": {"weather": 0.9, "day": 0.1},
    "makes": {"beautiful": 0.55, "nice": 0.45},
    "does": {"beautiful": 0.6, "nice": 0.4},
    "weather": {"is": 1.0},
    "day": {"is": 1.0},
    "is": {"nice": 0.9, "beautiful": 0.1},
    "beautiful": {END: 1.0},
    "nice": {END: 1.0},
}
DEMO_LIMIT = 10


def page(
    translator: Translator,
    items: Sequence[str],
    sizes: Sequence[int] | None,
    scoring: Mapping[str, Any],
    **phrases: Any,
) -> str:
    """The whole page, in HTML. `scoring` has options that SCORING names, and `phrases` are as in a search."""
    options, notices = choose_options(scoring, translator.model.spec.search), Notices()
    record = explanation(translator, items, sizes, options, notices, **phrases)
    notices.report()
    return build_page("explain", record)


def explanation(
    translator: Translator,
    items: Sequence[str],
    sizes: Sequence[int] | None,
    options: Options,
    notices: Notices,
    glossary: GivenGlossary | None = None,
    **by_line: ByText | None,
) -> Record:
    """What beams of the given `sizes` make of the normalised `items`. Blank ones are left out."""
    spec, task = translator.model.spec, translator.task
    if sizes is None:
        if options.beam_size > WIDEST_EXPLAINED:
            log.warning(f"Warning: The model's own beam of {options.beam_size} is too wide for the page.")
        usual = [1] if task.has_long_sources else [1, 3, 5]  # a summary's tree is large
        sizes = sorted({*usual, min(options.beam_size, WIDEST_EXPLAINED)})
    refuse_too_many(sum(map(bool, items)), task)
    limit = MAX_DOCUMENT_TOKENS if task.has_long_sources else MAX_TOKENS
    for number, row in enumerate(translator.model.source.read(items), 1):
        if task.reads_text and len(row) > limit:
            where = f"{notices.noun.capitalize()} {number}"
            raise UserError(f"{where} has {len(row):,} tokens, over {limit:,}. Shorten it.")
    translator.warn_of_several_sentences(items, notices)
    translator.note_what_is_unread(items, notices)
    terms, asked = translator.glossary(glossary), translator.phrases(len(items), **by_line)
    explained = []
    with weights_reused(), translator.autocast():
        for index, item in progress(
            [each for each in enumerate(items) if each[1]], "Explaining", unit="lines"
        ):
            [sentence] = translator.plan([item], [None], "", asked[index], terms)
            found = explain_source(translator, item, sizes, options, translator.searchable(sentence.phrases))
            if any(sentence.phrases.unmet(beam["text"]) for beam in found["beams"]):
                notices.add(UNMET, index)
            explained.append(for_a_page(item, task, PICTURE_SIZE, "text", EXCERPT) | found)
    named = (f"{part} {spec.network[part]['name']}" for part in ("encoder", "attention", "decoder"))
    parts = f"pretrained {spec.pretrained}" if spec.pretrained else ", ".join(named)
    words = described(task, spec.source_lang, spec.target_lang)
    return {
        **words,
        "about": f"{words['task']} · {parts}" + " · trained on synthetic data" * spec.synthetic,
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


def refuse_too_many(sources: int, task: Task) -> None:
    if sources > MOST_EXPLAINED:
        most = f"{MOST_EXPLAINED} {task.source_noun}s"
        raise UserError(f"A page holds at most {most}. Choose a few, or use seq2lab diagnose.")


def explain_demo(sizes: Sequence[int], length_penalty: float) -> Record:
    """The record of `seq2lab explain --demo`, on whose table greedy and a beam of 2 fail, and 3 wins."""
    table = Table(DEMO_ROWS, order=1)
    explainer = Explainer(
        stepper=table,
        source=table.source,
        scoring=Scoring.create([DEMO_LIMIT], length_penalty),
        label=lambda path: f" {table.words[path[-1]]}",
        decode=table.decode,
    )
    source = [_demo_label(word) for word in DEMO_SOURCE.split()]
    return {
        "about": "Why beam search beats greedy search, on a made-up model small enough to check by hand.",
        **described(TRANSLATION, "fr", "en"),
        "beam_sizes": sizes,
        "own_beam_size": 3,
        "length_penalty": length_penalty,
        "table": [{"after": _demo_label(after), "next": _demo_row(row)} for after, row in DEMO_ROWS.items()],
        "sentences": [{"text": DEMO_SOURCE, "source": source, "beams": explainer.beams(sizes)}],
    }


def _demo_row(row: dict[str, float]) -> list[Record]:
    return [{"label": _demo_label(word), "probability": probability} for word, probability in row.items()]


def _demo_label(word: str) -> str | None:
    return None if word in ("", END) else f" {word}"
