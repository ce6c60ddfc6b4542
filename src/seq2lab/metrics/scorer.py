"""From outputs and references to scores: for validation, the test, `evaluate`, `diagnose` and `compare`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seq2lab.core.registry import lookup
from seq2lab.data.lines import clean
from seq2lab.data.pairs import Example, Part, examples
from seq2lab.errors import UserError
from seq2lab.metrics import bleu, cider, rouge, strings  # noqa: F401 (they register the built-in metrics)
from seq2lab.metrics.base import Metric, References, Statistics, signature_key, stored_name
from seq2lab.metrics.caveats import CAVEATS
from seq2lab.metrics.mean import MeanOverCorpora
from seq2lab.settings import construct, keywords_of

DEFAULT_METRICS = ("bleu", "chrf")
# Ends every signature: text is in NFC, an example with only blank references is left out, and a reference
# that is given twice counts twice.
RULES = "norm:nfc|blank:skip|repeats:keep"
# A name becomes a key of result.json and of the logs, and part of a plot's file name.
_TAKEN = (
    "score|loss|perplexity|signature|sentences|synthetic|name|hash|files|text|step|first_sentences|new_ngrams"
)
_NAME = re.compile(rf"(?!({_TAKEN}|{'|'.join(CAVEATS)})$)\w+")


def reads_sources(name: str) -> bool:
    """Whether the constructor of this metric asks for them."""
    return "sources" in keywords_of(lookup("metric", stored_name(name)).cls)


def make_metric(
    name: str,
    references: References = (),
    language: str | None = None,
    tokenizer: str | None = None,
    unit: strings.Unit | None = None,
    sources: Sequence[str] = (),
) -> Metric:
    """The registered metric `name`. `tokenizer` is BLEU's, and `unit` the error rate's."""
    name = stored_name(name)
    cls, preset = lookup("metric", name)
    if not _NAME.fullmatch(name):
        raise UserError(f"A metric cannot be called {name!r}. Register it under another name, of one word.")
    if not issubclass(cls, Metric):  # `statistics` and `score` are enough
        cls = type(cls.__name__, (cls, Metric), {})
    known = {"references": references, "language": language, "tokenizer": tokenizer, "unit": unit} | preset
    metric = construct(cls, {}, f"the metric {name}", sources=[*map(clean, sources)], **known)
    metric.reads_sources = reads_sources(name)
    for attribute, default in {"name": name, "label": name.replace("_", " "), "signature": name}.items():
        if not getattr(metric, attribute):
            setattr(metric, attribute, default)
    metric.signature += f"|{RULES}|marks:{'split' if metric.splits_at_marks else 'keep'}"
    return metric


class Scorer:
    """Scores an output for each row of a held-out set, against those `examples` that have a reference."""

    def __init__(
        self,
        names: Sequence[str],
        examples: Mapping[int, Example],
        language: str | None = None,
        tokenizer: str | None = None,
        unit: strings.Unit | None = None,
    ) -> None:
        self.examples = {row: example for row, example in examples.items() if example.references}
        if examples and not self.examples:
            raise UserError("Every reference is blank, so there is nothing to score against.")
        self.left_out = [row for row in examples if row not in self.examples]
        self.references = [example.references for example in self.examples.values()]
        self.language, self.tokenizer = language, tokenizer
        sources = [example.source for example in self.examples.values()]
        made = (make_metric(name, self.references, language, tokenizer, unit, sources) for name in names)
        self.metrics = dict(zip(map(stored_name, names), made, strict=True))
        self.corpora: dict[str, Scorer] = {}  # a mixture's. Each takes the outputs of the whole set.

    @classmethod
    def of_parts(
        cls,
        names: Sequence[str],
        rows: Sequence[Sequence[str]],
        parts: Sequence[Part],
        tokenizer: str | None = None,
        unit: strings.Unit | None = None,
    ) -> "Scorer":
        """For `rows` of a source and its references. Its scores are the means over the parts' own."""
        whole: dict[int, Example] = {}
        corpora, start = {}, 0
        for part in filter(lambda part: part.rows, parts):
            given = examples(rows[start : start + part.rows], part.grouped)
            given = {start + row: example for row, example in given.items()}
            corpora[part.name] = cls(names, given, part.language, tokenizer, unit)
            whole |= given
            start += part.rows
        language = parts[0].language if len({part.language for part in parts}) == 1 else None
        scorer = cls(() if corpora else names, whole, language, tokenizer, unit)
        scorer.corpora, sizes = corpora, [len(each.examples) for each in corpora.values()]
        for name in map(stored_name, names if corpora else ()):
            own = [each.metrics[name] for each in corpora.values()]
            scorer.metrics[name] = MeanOverCorpora(own, sizes) if own[1:] else own[0]
        return scorer

    def refuse_unsuitable(self, remedy: str) -> None:
        """`remedy` is how the user would choose accuracy, such as "--metric accuracy"."""
        for metric in self.metrics.values():
            if objection := metric.objection(self.references):
                raise UserError(f"{objection}. So it cannot tell a good model from a bad one. Give {remedy}")

    def statistics(self, name: str, outputs: Sequence[str]) -> Statistics:
        """[N,k], for the N examples."""
        hypotheses = [clean(outputs[row]) for row in self.examples]
        return np.asarray(self.metrics[name].statistics(hypotheses, self.references))

    def scores(self, outputs: Sequence[str]) -> dict[str, Any]:
        """Each metric's score and signature, and the number of examples, as result.json holds them."""
        found: dict[str, Any] = {"sentences": len(self.examples)}
        for name, metric in self.metrics.items():
            sums = self.statistics(name, outputs).sum(0)
            found |= {name: float(metric.score(sums)), signature_key(name): metric.signature}
            found |= metric.extras(sums)
        return found

    def by_corpus(self, outputs: Sequence[str]) -> dict[str, dict[str, Any]]:
        """The `scores` of each of a mixture's corpora."""
        return {name: scorer.scores(outputs) for name, scorer in self.corpora.items()}

    def summary(self, scores: Mapping[str, Any]) -> str:
        """As in "BLEU 41.02, chrF 60.25"."""
        labels = {name: metric.label for name, metric in self.metrics.items() if name in scores}
        return ", ".join(f"{label} {scores[name]:.2f}" for name, label in labels.items())
