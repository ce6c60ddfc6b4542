"""Pooling the runs that differ only in their seed, and refusing runs that cannot be compared."""

import filecmp
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from seq2lab.analysis.comparison.runs import SET_NAMES, FinishedRun, Lines
from seq2lab.data.lines import printable
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder, weights_in
from seq2lab.runs.identity import Identity

T = TypeVar("T")

_TRAINED_OTHERWISE = ("0.1.", "0.2.")  # these releases had other batches and another loss


@dataclass(eq=False)
class Group:
    """One row of a comparison: runs, or else another toolkit's `files` of outputs."""

    runs: list[FinishedRun]  # one for each seed
    copies: list[FinishedRun] = field(default_factory=list)  # exact repetitions of those
    label: str = ""
    exact_label: str = ""  # with all the digits of its numbers
    files: list[tuple[Path, Lines]] = field(default_factory=list)  # one for each seed

    def __str__(self) -> str:
        return self.label

    @property
    def outputs(self) -> list[Lines]:
        return [run.hypotheses for run in self.runs] or [lines for _, lines in self.files]

    @property
    def identity(self) -> Identity:
        return self.runs[0].identity

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(run.job.variant for run in self.runs + self.copies if run.job.variant))

    @property
    def code(self) -> str:
        """The names of the code behind the runs, each behaviour once."""
        versions = classes([run.identity for run in self.runs], Identity.has_code_of)
        return ", ".join(sorted(alike[0].code for alike in versions))

    def answers_to(self, name: str) -> bool:
        folders = [run.job.folder.resolve() for run in self.runs + self.copies]
        return name in (self.label, self.exact_label, *self.variants) or Path(name).resolve() in folders


def pool(runs: Sequence[FinishedRun], pool_code: bool) -> list[Group]:
    """The groups, in the order of their first runs."""
    # A sweep of 0.3.0 that was continued keeps its variants whole, unless their code is known to differ.
    in_sweeps = (run for run in runs if run.job.variant)
    variants = partition(in_sweeps, lambda run: (run.job.folder.resolve().parent, run.job.variant))
    kept_whole = [set(variant) for variant in variants if not code_is_known_to_differ(variant)]

    def are_seeds(run: FinishedRun, other: FinishedRun) -> bool:
        may_differ = pool_code or any({run, other} <= each for each in kept_whole)
        return run.has_settings_of(other) and (may_differ or run.identity.has_code_of(other.identity))

    groups: list[Group] = []
    for run in runs:
        for group in groups:
            if all(are_seeds(run, other) for other in group.runs):
                twin = next((other for other in group.runs if other.identity.seed == run.identity.seed), None)
                if twin is None or _is_repetition(run, twin):
                    (group.copies if twin else group.runs).append(run)
                    break
        else:
            groups.append(Group([run]))
    return groups


def code_is_known_to_differ(runs: Sequence[FinishedRun]) -> bool:
    """Earlier releases stored a hash of the code, which cannot be compared with a measured behaviour."""
    stages = [stage for run in runs for stage in run.identity.stages]
    kinds = partition(stages, lambda stage: bool(stage.behaviour))
    is_too_old = any(run.result.versions.get("seq2lab", "").startswith(_TRAINED_OTHERWISE) for run in runs)
    return is_too_old or any(not stage.has_code_of(kind[0]) for kind in kinds for stage in kind)


def _is_repetition(run: FinishedRun, other: FinishedRun) -> bool:
    weights = [weights_in(RunFolder(each.job.folder).model) for each in (run, other)]
    if all(path.is_file() for path in weights):
        return filecmp.cmp(weights[0], weights[1], shallow=False)
    return run.hypotheses == other.hypotheses and run.result.valid == other.result.valid


def refuse_incomparable(runs: Sequence[FinishedRun]) -> None:
    # Only its hash tells which pictures a set has.
    by_hash = runs[0].split == "test" and not runs[0].task.reads_text
    kinds = partition(runs, lambda run: (run.judged, by_hash and run.result.test_hash))
    if len(kinds) > 1:
        first, second = (kind[0] for kind in kinds[:2])
        sets = f"{len(kinds)} " * (len(kinds) > 2) + f"different {SET_NAMES[first.split]} sets"
        sets += " (and not all have a test set)" * (first.split == "valid")
        raise UserError(
            f"The runs have {sets}, so their scores cannot be compared: {_how_they_differ(first, second)}. "
            f"Name only runs that share one, or train them with the same data.{first.split}."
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


def classes(items: Sequence[T], are_alike: Callable[[T, T], bool]) -> list[list[T]]:
    """As `partition`, where likeness is known only of pairs."""
    return partition(items, lambda item: next(n for n, other in enumerate(items) if are_alike(other, item)))


def _how_they_differ(first: FinishedRun, second: FinishedRun) -> str:
    def describe(run: FinishedRun) -> str:
        size = len(run.sources if run.task.reads_text else set(run.sources))
        languages = f" of {printable(' to '.join(run.languages))}" if all(run.languages) else ""
        corpora = printable(", ".join(f"{part.rows:,} of {part.name}" for part in run.parts(run.split)))
        return f"{size:,} {run.task.source_noun}s{languages}" + f" ({corpora})" * bool(run.judged.sizes[1:])

    ours, theirs = first.job.folder, second.job.folder
    if first.task_name != second.task_name:
        return printable(f"{ours} has task={first.task_name}, and {theirs} has task={second.task_name}")
    if describe(first) != describe(second):
        return f"{ours} has {describe(first)}, and {theirs} has {describe(second)}"
    if first.judged == second.judged:
        return f"{ours} and {theirs} have the same captions, but other pictures"
    pairs = zip(first.judged.rows, second.judged.rows, strict=True)
    line = next(number for number, (one, other) in enumerate(pairs, 1) if one != other)
    return f"{ours} and {theirs} differ at line {line:,} of {first.split}.src or {first.split}.ref"
