"""Groups of runs that count as seeds of one variant, and refusing runs that cannot be compared."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from seq2lab.analysis.comparison.runs import FinishedRun
from seq2lab.analysis.wording import NOUNS
from seq2lab.data.lines import printable
from seq2lab.errors import UserError
from seq2lab.runs.identity import Identity

T = TypeVar("T")


@dataclass(eq=False)
class Group:
    """One row of a comparison."""

    runs: list[FinishedRun]  # one for each seed
    copies: list[FinishedRun] = field(default_factory=list)  # exact repetitions of those
    label: str = ""
    exact_label: str = ""  # with all the digits of its numbers

    def __str__(self) -> str:
        return self.label

    @property
    def identity(self) -> Identity:
        return self.runs[0].identity

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(run.job.variant for run in self.runs + self.copies if run.job.variant))

    @property
    def code(self) -> str:
        """The names of the code behind the runs, each behaviour once."""
        found: list[Identity] = []
        for run in self.runs:
            if not any(map(run.identity.has_code_of, found)):
                found.append(run.identity)
        return ", ".join(sorted(identity.code for identity in found))

    def answers_to(self, name: str) -> bool:
        folders = [run.job.folder.resolve() for run in self.runs + self.copies]
        return name in (self.label, self.exact_label, *self.variants) or Path(name).resolve() in folders


def refuse_incomparable(runs: Sequence[FinishedRun]) -> None:
    # Only its hash tells which pictures a set has.
    kinds = partition(runs, lambda run: (run.test_set, run.kind == "pictures" and run.result.test_hash))
    if len(kinds) > 1:
        first, second = (kind[0] for kind in kinds[:2])
        sets = f"{len(kinds)} different test sets" if len(kinds) > 2 else "different test sets"
        raise UserError(
            f"The runs have {sets}, so their scores cannot be compared: {_how_they_differ(first, second)}. "
            "Name only runs that share one, or train them with the same data.test."
        )
    tokenizers = partition((run for run in runs if "bleu" in run.metrics), lambda run: run.bleu_tokenizer)
    if len(tokenizers) > 1:  # any other difference in the scoring is removed by scoring again
        one, other = (f"{runs[0].job.folder} has tok:{runs[0].bleu_tokenizer}" for runs in tokenizers[:2])
        raise UserError(
            f"The runs' signatures differ: {one} and {other}. Name only runs that were scored alike, or "
            "rescore each with seq2lab evaluate --hypothesis."
        )


def partition(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    kinds: dict[Hashable, list[T]] = {}
    for item in items:
        kinds.setdefault(key(item), []).append(item)
    return list(kinds.values())


def _how_they_differ(first: FinishedRun, second: FinishedRun) -> str:
    def describe(run: FinishedRun) -> str:
        size = len(set(run.test_sources)) if run.kind == "pictures" else len(run.test_sources)
        languages = f" of {printable(' to '.join(run.languages))}" if all(run.languages) else ""
        return f"{size:,} {NOUNS[run.kind].source}s{languages}"

    if first.task != second.task:
        return printable(
            f"{first.job.folder} has task={first.task}, and {second.job.folder} has task={second.task}"
        )
    if describe(first) != describe(second):
        return f"{first.job.folder} has {describe(first)}, and {second.job.folder} has {describe(second)}"
    if first.test_set == second.test_set:
        return f"{first.job.folder} and {second.job.folder} have the same captions, but other pictures"
    pairs = zip(zip(*first.test_set, strict=True), zip(*second.test_set, strict=True), strict=True)
    line = next(number for number, (one, other) in enumerate(pairs, 1) if one != other)
    return f"{first.job.folder} and {second.job.folder} differ at line {line:,} of test.src or test.ref"
