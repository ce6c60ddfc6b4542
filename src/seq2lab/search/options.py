"""The settings of a search, and which searches take each of them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, get_args, get_type_hints

from annotated_types import Interval

from seq2lab.errors import UserError, suggest
from seq2lab.settings import Count, Natural, check

BATCH_SIZE = 128
MAX_BEAM_SIZE = 1000
MOST_EXPLAINED, WIDEST_EXPLAINED = 20, 12  # sources and slots, beyond which explain's page cannot be read
# Exact search starts from a beam. Under a length penalty it proves less, so the start matters more.
STARTING_BEAM, STARTING_BEAM_WITH_PENALTY = 8, 64
MBR_TEMPERATURE = 0.5
# The budgets of a diagnosis. Under a length penalty most sentences spend all of theirs, so it sets the time.
# A step costs more over a document, and a summary is mostly too long for a proof.
BUDGET_WITH_PENALTY, BUDGET_FOR_DOCUMENTS = 3000, 1000

BeamSize = Annotated[int, Interval(ge=1, le=MAX_BEAM_SIZE)]
LengthPenalty = Annotated[float, Interval(ge=0, le=10)]
Budget = Annotated[int, Interval(ge=1, le=10_000_000)]
Length = Annotated[int, Interval(ge=0, le=10_000)]
SearchName = Literal["beam", "greedy", "exact", "sample", "mbr"]
SEARCHES = get_args(SearchName)
SAMPLING = ("sample", "mbr")  # the searches that draw at random


@dataclass(frozen=True)
class SearchSettings:
    """The `search` section of a config, stored with a model as its defaults."""

    beam_size: BeamSize = 5
    length_penalty: LengthPenalty = 1.0
    split_sentences: bool | Literal["auto"] = "auto"  # training replaces "auto" with its decision
    min_length: Length | Literal["auto"] = 0  # and this one with a length that few of its targets fall below
    max_length: Length | None = None
    no_repeat_ngram: Natural = 0
    no_repeat_unit: Literal["tokens", "words"] = "tokens"

    def __post_init__(self) -> None:
        if self.min_length != "auto" and self.max_length is not None and self.min_length > self.max_length:
            raise UserError("search.min_length is above search.max_length. Change one of them.")


@dataclass(frozen=True)
class Options:
    """All that one call can ask of a search. Lengths count tokens, without the end token."""

    beam_size: BeamSize
    length_penalty: LengthPenalty
    search: SearchName = "beam"
    n_best: BeamSize = 1
    min_length: Length = 0
    max_length: Length | None = None  # None: from the source's length and the training targets
    no_repeat_ngram: Natural = 0
    recombine: Natural = 0  # of prefixes that end in the same so many tokens, keep the best
    budget: Budget = 20_000  # prefixes that exact search may expand for each sentence
    temperature: Annotated[float, Interval(ge=0.01, le=100)] = 1.0
    top_k: Count | None = None
    top_p: Annotated[float, Interval(gt=0, le=1)] = 1.0
    seed: Natural = 0
    samples: BeamSize = 32  # among which MBR chooses
    split_sentences: bool = False  # translate the sentences of a line one at a time
    min_length_is_given: bool = False  # by the caller; the model's own gives way to a short document

    @property
    def width(self) -> int:
        """The hypotheses that the search holds for each sentence."""
        return {"sample": self.n_best, "mbr": self.samples}.get(self.search, self.beam_size)


OPTIONS = get_type_hints(Options, include_extras=True)
del OPTIONS["min_length_is_given"]  # no option: it follows from them
_ONLY_FOR = {
    "beam_size": ("beam", "exact"),
    "n_best": ("beam", "sample", "mbr"),
    "recombine": ("beam",),
    "budget": ("exact",),
    "samples": ("mbr",),
    **dict.fromkeys(("temperature", "top_k", "top_p", "seed"), SAMPLING),
}
_IN_WORDS = {
    "n_best": "n-best size",
    "min_length": "minimum length",
    "max_length": "maximum length",
    "no_repeat_ngram": "size of blocked n-grams",
    "recombine": "order of recombination",
    "samples": "number of samples",
    "split_sentences": "choice to split sentences",
    "top_k": "top-k",
    "top_p": "top-p",
}


def choose_options(given: Mapping[str, Any], defaults: SearchSettings) -> Options:
    """The `given` options, checked. One that is left out or None takes its default."""
    checked = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise UserError(f"A search has no option {name}. {suggest(name, OPTIONS)}")
        if value is not None:
            checked[name] = check(value, OPTIONS[name], f"The {_in_words(name)}")
    search, n_best = checked.get("search", "beam"), checked.get("n_best", 1)
    for name, value in checked.items():
        if search not in _ONLY_FOR.get(name, SEARCHES) and (name, value) != ("n_best", 1):
            raise UserError(
                f"The {search} search has no use for the {_in_words(name)}. "
                f"Leave it out, or choose --search {' or '.join(_ONLY_FOR[name])}."
            )

    chosen: dict[str, Any] = asdict(defaults) | {"beam_size": max(defaults.beam_size, n_best)}
    del chosen["no_repeat_unit"]  # no option: it belongs to the model
    if "max_length" in checked and chosen["min_length"] >= checked["max_length"]:
        chosen["min_length"] = 0  # the model's own minimum gives way
    if search == "greedy":
        chosen["beam_size"] = 1
    elif search == "exact":
        penalised = checked.get("length_penalty", defaults.length_penalty) > 0
        chosen["beam_size"] = STARTING_BEAM_WITH_PENALTY if penalised else STARTING_BEAM
    elif search == "mbr":
        chosen |= {"temperature": MBR_TEMPERATURE, "samples": max(Options.samples, n_best)}
    options = Options(**chosen | checked, min_length_is_given="min_length" in checked)
    _check_together(options)
    return options


def _check_together(options: Options) -> None:
    if options.n_best > options.width:
        pool, size = ("A sample", "number of samples") if options.search == "mbr" else ("A beam", "beam size")
        raise UserError(
            f"{pool} of {options.width} cannot give the {options.n_best} best. "
            f"Raise the {size} to {options.n_best}."
        )
    if options.max_length is not None and options.min_length > options.max_length:
        raise UserError(
            f"The minimum length, {options.min_length}, is above the maximum, {options.max_length}. "
            "Change one of them."
        )


def _in_words(name: str) -> str:
    return _IN_WORDS.get(name, name.replace("_", " "))
