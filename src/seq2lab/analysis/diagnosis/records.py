"""The shape of a diagnosis: plain records, ready for JSON. Shares run from 0 to 1, and BLEU from 0 to 100."""

from typing import Literal, TypedDict

Verdict = Literal["right", "search error", "model error", "undecided"]


class Sentence(TypedDict):
    line: int
    source: str
    reference: str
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


class Search(TypedDict):
    name: str
    beam_size: int | None  # None for exact search
    bleu: float
    length_ratio: float
    seconds: float | None  # None where the result was read off another search
    search_errors: float  # the share of outputs that something is known to outscore
    p_value: float  # of the difference in BLEU from the beam under diagnosis


class WithoutPenalty(TypedDict):
    budget: int
    proven: float
    empty: float  # the share of sentences whose proven best translation is the empty one
    searches: list[Search]


class LengthBand(TypedDict):
    shortest: int  # words in the source
    longest: int
    sentences: int
    bleu: float
    length_ratio: float


class Diagnosis(TypedDict):
    source_lang: str
    target_lang: str
    synthetic: bool
    signature: str
    beam_size: int
    length_penalty: float
    budget: int
    significance: float  # the p-value below which the advice takes a difference in BLEU to be real
    verdicts: dict[Verdict, int]
    searches: list[Search]
    proven: float
    without_length_penalty: WithoutPenalty
    by_length: list[LengthBand]
    greedy_differs: list[int]  # lines
    advice: list[str]
    sentences: list[Sentence]
