"""The record that `seq2lab compare --json` prints. Adding a key keeps the format; changing one does not.

`study.py` repeats each score under its metric's name, as in `test_bleu`, `bleu` and `mean_bleu`.
"""

from typing import Literal, TypedDict

from seq2lab.metrics.base import Description

FORMAT = 1

# "higher" and "lower" describe the scores of runs.
# "better" and "worse" need two seeds a side, and describe variants.
Outcome = Literal["better", "worse", "higher", "lower", "no measurable difference"]
Status = Literal["failed", "unfinished", "not started", "duplicate"]


class Spread(TypedDict):
    """A figure over the runs of a group."""

    mean: float
    deviation: float | None  # the sample's; None for one run
    values: list[float]  # in the order of the group's runs


class Difference(TypedDict):
    """In the test score, from the baseline. The interval and the p-value allow for all of the comparisons."""

    score: float
    interval: list[float] | None  # None, like the next four, if the test set is too small
    p_value: float | None
    seed_variance: float | None  # also None if neither side has two seeds
    sentence_variance: float | None
    degrees_of_freedom: float | None
    covers_seeds: bool
    outcome: Outcome


class Validation(TypedDict):
    """A point of a learning curve."""

    step: float
    train_seconds: float
    score: float | None  # None if the run did not log this metric
    loss: float


class RunSummary(TypedDict):
    """One seed of a variant."""

    folder: str
    seed: int
    steps: int
    device: str
    curve: list[Validation]


class GroupSummary(TypedDict):
    """A variant, with its runs."""

    label: str
    rank: int | None  # by mean validation score; None if the validation sets differ
    settings: dict[str, str]  # those that differ between the groups
    described: bool  # whether the label says all that those do
    code: str
    n: int
    valid: dict[str, Spread]  # by metric
    test: dict[str, Spread]
    parameters: Spread
    train_seconds: Spread
    tokens_per_second: Spread
    by_length: list[Spread]  # the test score in each of the buckets
    difference: Difference | None  # None for the baseline
    best_run: str  # on validation
    runs: list[RunSummary]


class LeftOut(TypedDict):
    """A job that is not counted."""

    folder: str
    name: str
    variant: str | None
    status: Status
    cause: str


class LengthBucket(TypedDict):
    """The test sentences whose sources are within a range of lengths."""

    label: str
    shortest: int
    longest: int
    sentences: int


class Output(TypedDict):
    """A variant's output for an example."""

    text: str  # of the group's best run
    score: float  # of that text
    mean_score: float  # of the sentence, over the group's runs


class Example(TypedDict):
    """A test sentence on which the variants differ much."""

    line: int
    source: str
    reference: str  # the first of them
    references: list[str]
    outputs: list[Output]  # in the order of the groups


class Sweep(TypedDict):
    """The sweep that the runs belong to."""

    name: str
    group: str  # the name of its folder, which its jobs have as their group in W&B


class Comparison(TypedDict):
    """Scores are those of the first of `metrics`, unless a key names another."""

    format: int
    sweep: Sweep | None  # if all the runs come from one
    source_lang: str
    target_lang: str
    synthetic: bool
    sentences: int
    metrics: list[Description]
    signatures: dict[str, str]
    confidence: float
    baseline: str
    best: str | None
    length_unit: str
    buckets: list[LengthBucket]
    groups: list[GroupSummary]  # in the order in which they were given
    left_out: list[LeftOut]
    examples: list[Example]
    notes: list[str]
    verdict: list[str]
