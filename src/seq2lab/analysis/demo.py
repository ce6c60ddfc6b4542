"""The model of `seq2lab explain --demo`: a table on which greedy search and a beam of 2 fail, and 3 wins."""

from collections.abc import Sequence

from seq2lab.analysis.explanation import Explainer, Record
from seq2lab.analysis.wording import described
from seq2lab.data.kinds import TRANSLATION
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import END, Table

SOURCE = "Il fait beau"
# Word by word that is "he makes beautiful". The right translation starts with the least likely word.
ROWS = {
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
LIMIT = 10


def explain_demo(sizes: Sequence[int], length_penalty: float) -> Record:
    table = Table(ROWS, order=1)
    explainer = Explainer(
        stepper=table,
        source=table.source,
        scoring=Scoring.create([LIMIT], length_penalty),
        label=lambda path: f" {table.words[path[-1]]}",
        decode=table.decode,
    )
    source = [_label(word) for word in SOURCE.split()]
    return {
        "about": "Why beam search beats greedy search, on a made-up model small enough to check by hand.",
        **described(TRANSLATION, "fr", "en"),
        "beam_sizes": sizes,
        "own_beam_size": 3,
        "length_penalty": length_penalty,
        "table": [{"after": _label(after), "next": _options(row)} for after, row in ROWS.items()],
        "sentences": [{"text": SOURCE, "source": source, "beams": explainer.beams(sizes)}],
    }


def _options(row: dict[str, float]) -> list[Record]:
    return [{"label": _label(word), "probability": probability} for word, probability in row.items()]


def _label(word: str) -> str | None:
    return None if word in ("", END) else f" {word}"
