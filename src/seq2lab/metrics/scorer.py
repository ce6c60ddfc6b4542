"""Metrics by name, applied to one held-out set."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seq2lab.data.pairs import Example
from seq2lab.errors import UserError
from seq2lab.metrics import bleu, cider, rouge, strings  # noqa: F401 (they register the built-in metrics)
from seq2lab.metrics.base import Metric, References, Statistics, signature_key
from seq2lab.registry import lookup
from seq2lab.settings import construct

DEFAULT_METRICS = ("bleu", "chrf")
# A name becomes a key of result.json and of the logs, and part of a plot's file name.
_TAKEN = (
    "score|loss|perplexity|signature|sentences|synthetic|name|hash|files|text|step|first_sentences|new_ngrams"
)
_NAME = re.compile(rf"(?!({_TAKEN})$)\w+")


def make_metric(
    name: str, references: References = (), language: str | None = None, tokenizer: str | None = None
) -> Metric:
    """The registered metric `name`. `tokenizer` is BLEU's."""
    cls, preset = lookup("metric", name)
    if not _NAME.fullmatch(name):
        raise UserError(f"A metric cannot be called {name!r}. Register it under another name, of one word.")
    if not issubclass(cls, Metric):  # `statistics` and `score` are enough
        cls = type(cls.__name__, (cls, Metric), {})
    known = {"references": references, "language": language, "tokenizer": tokenizer} | preset
    metric = construct(cls, {}, f"the metric {name}", **known)
    for attribute, default in {"name": name, "label": name.replace("_", " "), "signature": name}.items():
        if not getattr(metric, attribute):
            setattr(metric, attribute, default)
    return metric


class Scorer:
    """Scores an output for each row of a held-out set, against its `data.pairs.examples`."""

    def __init__(
        self,
        names: Sequence[str],
        examples: Mapping[int, Example],
        language: str | None = None,
        tokenizer: str | None = None,
    ) -> None:
        self.examples, self.language = examples, language
        self.references = [example.references for example in examples.values()]
        self.metrics = {name: make_metric(name, self.references, language, tokenizer) for name in names}

    def refuse_unsuitable(self, remedy: str) -> None:
        """`remedy` is how the user would choose accuracy, such as "--metric accuracy"."""
        for metric in self.metrics.values():
            if objection := metric.objection(self.references):
                raise UserError(f"{objection}. So it cannot tell a good model from a bad one. Give {remedy}")

    def statistics(self, name: str, outputs: Sequence[str]) -> Statistics:
        """[N,k], for the N examples."""
        hypotheses = [outputs[row] for row in self.examples]
        return np.asarray(self.metrics[name].statistics(hypotheses, self.references))

    def scores(self, outputs: Sequence[str]) -> dict[str, Any]:
        """Each metric's score under its name, with the signatures, as result.json holds them."""
        found: dict[str, Any] = {}
        for name, metric in self.metrics.items():
            sums = self.statistics(name, outputs).sum(0)
            found |= {name: float(metric.score(sums)), signature_key(name): metric.signature}
            found |= metric.extras(sums)
        return found

    def summary(self, scores: Mapping[str, Any]) -> str:
        """As in "BLEU 41.02, chrF 60.25"."""
        return ", ".join(f"{metric.label} {scores[name]:.2f}" for name, metric in self.metrics.items())
