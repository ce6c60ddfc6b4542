"""The interface of a metric."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

References = Sequence[Sequence[str]]  # for each example, its one or more references
Statistics = NDArray[Any]


class Metric(ABC):
    """Scores outputs from statistics that add up over examples, so that any subset can be scored cheaply.

    A metric is made for one held-out set. Its constructor may ask for that set's `references`, `sources` and
    `language`. If it asks for the sources, `statistics` always gets the whole set, in their order.
    All the text that it is given is in NFC with single spaces, and no reference is blank.
    """

    name = ""  # under which it is registered
    label = ""  # for tables and plots; by default the name
    signature = ""  # all that decides the score besides the texts; by default the name
    higher_is_better = True
    ignores_form = False  # whether case and punctuation leave the score as it is
    splits_at_marks = False  # whether marks such as <q> end a sentence, or are text like any other
    reads_sources = False  # follows from the constructor

    @abstractmethod
    def statistics(self, hypotheses: Sequence[str], references: References) -> ArrayLike:
        """[N,k]: a row of numbers for each example."""

    @abstractmethod
    def score(self, sums: Statistics) -> float:
        """The score, times 100, of the examples whose rows add up to `sums` [k]."""

    def example_score(self, row: Statistics) -> float:
        """The score of a single example."""
        return self.score(row)

    def extras(self, sums: Statistics) -> dict[str, float]:
        """Further figures to store beside the score."""
        return {}

    def objection(self, references: References) -> str | None:
        """Why this metric cannot tell good outputs from bad ones on these references, if it cannot."""
        if self.reads_sources:  # which may not belong to these references
            return None
        for some in (references[:20], references):  # the first few nearly always settle it
            rows = self.statistics([each[0] for each in some], some)
            if not self.higher_is_better or self.score(np.sum(rows, 0)) != 0:
                return None
        return f"{self.label} gives the references themselves 0"

    @property
    def sign(self) -> int:
        """A score times this is higher where it is better."""
        return 1 if self.higher_is_better else -1

    def describe(self) -> dict[str, Any]:
        """What a report needs to know. The unit follows a number: "2.1 BLEU", "2.1 points of accuracy"."""
        unit = f"points of {self.label}" if self.label.islower() else self.label
        return {"name": self.name, "label": self.label, "unit": unit, "higher_is_better": self.sign > 0}


class Ratio(Metric):
    """A metric whose row is a numerator and a denominator. With denominators of 1, it is a mean."""

    def score(self, sums: Statistics) -> float:
        return 100 * sums[0] / max(1, sums[1])


def nrefs(references: References) -> str:
    """The number of references of each example, as sacreBLEU's signatures state it."""
    counts = set(map(len, references))
    return f"nrefs:{counts.pop() if len(counts) == 1 else 'var'}"


def stored_name(typed: str) -> str:
    """The name under which a metric is registered, stored and logged. That is one word, as chrf++ is not."""
    return "chrfpp" if typed.lower() == "chrf++" else typed


def signature_key(name: str) -> str:
    """The key of a metric's signature, beside its score."""
    return "signature" if name == "bleu" else f"{name}_signature"
