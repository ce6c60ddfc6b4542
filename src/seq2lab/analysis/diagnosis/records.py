"""The shape of a diagnosis: plain records, ready for JSON. Shares run from 0 to 1."""

from typing import Literal, TypedDict

from seq2lab.metrics.base import Description

Verdict = Literal["right", "search error", "model error", "undecided"]


class Sentence(TypedDict):
    """The verdict on one output, and the evidence for it."""

    line: int
    source: str
    reference: str  # of several, the one that the output equals, or else the first
    output: str  # of the beam under diagnosis
    greedy: str
    best: str  # the best that any search found
    verdict: Verdict
    reason: str
    outscored_by: list[str]  # "reference", "exact", both or neither
    output_score: float
    reference_score: float | None  # None if no search could write the reference
    best_score: float
    proven: bool  # that nothing outscores `best`
    reference_lost_at: int | None  # the step, from 1, at which the reference fell out of the beam
    reference_lost_token: str | None


class Figures(TypedDict):
    """Of some outputs. The score is repeated under the metric's name, such as `bleu`."""

    score: float
    length_ratio: float  # in BLEU's tokens, or under another metric in characters


class Search(Figures):
    """How one search did on the whole set."""

    name: str
    beam_size: int | None  # None for exact search
    seconds: float | None  # None where the result was read off another search
    search_errors: float  # the share of outputs that something is known to outscore
    p_value: float  # of the difference in score from the beam under diagnosis


class WithoutPenalty(TypedDict):
    """The same searches, by log-probability alone."""

    budget: int
    proven: float
    empty: float  # the share of sentences whose proven best translation is the empty one
    searches: list[Search]


class LengthBand(Figures):
    """The sentences whose sources are within a range of lengths."""

    shortest: int
    longest: int
    sentences: int


class Diagnosis(TypedDict):
    """What `seq2lab diagnose --json` prints."""

    source_lang: str
    target_lang: str
    synthetic: bool
    metric: Description
    signature: str
    beam_size: int
    length_penalty: float
    budget: int
    significance: float  # the p-value below which the advice takes a difference in score to be real
    verdicts: dict[Verdict, int]
    searches: list[Search]
    proven: float
    without_length_penalty: WithoutPenalty
    length_unit: str
    by_length: list[LengthBand]
    greedy_differs: list[int]  # lines
    advice: list[str]
    sentences: list[Sentence]
