"""The runs in run folders, sweep folders and folders of those, with the results and texts of the finished."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from natsort import natsorted

from seq2lab.analysis.evaluation import seen_rows
from seq2lab.data.kinds import TASKS, TRANSLATION, Task
from seq2lab.data.lines import clean, read_lines, read_segments
from seq2lab.data.overlap import LEAKS
from seq2lab.data.pairs import Pair, Part
from seq2lab.errors import UserError
from seq2lab.metrics.base import signature_key, stored_name
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.identity import CORPUS, STEP, Identity, read_identity
from seq2lab.runs.manifest import ListedJob, jobs_of, sweep_job
from seq2lab.runs.result import Result, read_result
from seq2lab.runs.stored import RESTORE

Lines = tuple[str, ...]

DEEPEST = 4  # folders below a given one: enough for dates and sweeps, too few to search a whole home folder
LONGEST_CAUSE = 300
CORPORA = "data.corpora"
SET_NAMES = {"valid": "validation", "test": "test"}


def why_unfinished(job: ListedJob) -> tuple[str, str]:
    """The status, and the cause of a failure."""
    run = RunFolder(job.folder)
    if run.is_pruned:
        return "pruned", ""
    if not run.failure.is_file():
        return "unfinished" if run.config.exists() else "not started", ""
    text = run.failure.read_text(encoding="utf-8", errors="replace").strip()
    cause = clean(text.splitlines()[-1] if text.startswith("Traceback") else text)
    return "failed", cause[:LONGEST_CAUSE] + ("…" if len(cause) > LONGEST_CAUSE else "")


def find_jobs(paths: Sequence[Path]) -> list[ListedJob]:
    """Every job once, in the order given, and within a sweep in the order planned."""
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no folder {path}. Check the path.")
    jobs: dict[Path, ListedJob] = {}
    # A shell's * brings files along with the folders.
    for path in [path for path in paths if path.is_dir()] or paths:
        found = list(_jobs_in(path, DEEPEST)) if path.is_dir() else []
        if not found:
            raise UserError(f"There is no run in {path}. Name the folders of runs or of sweeps.")
        for job in found:
            if (folder := job.folder.resolve()) not in jobs or jobs[folder].is_stray:
                jobs[folder] = job
    return list(jobs.values())


def _jobs_in(folder: Path, depth: int) -> Iterator[ListedJob]:
    if (folder / SWEEP_MANIFEST).is_file():
        listed = {job.folder: job for job in jobs_of(folder)}
        yield from listed.values()
        for job in _jobs_below(folder, depth):
            if job.folder not in listed and job.is_finished:
                yield replace(job, is_stray=True)
    elif not RunFolder(folder).holds_a_run():
        yield from _jobs_below(folder, depth)
    else:  # a sweep's job keeps its names when it is given by itself
        yield sweep_job(folder) or ListedJob(folder, str(folder))


def _jobs_below(folder: Path, depth: int) -> Iterator[ListedJob]:
    for inner in natsorted(folder.iterdir(), key=lambda path: path.name) if depth else []:
        if inner.is_dir() and not inner.name.startswith(".") and inner != RunFolder(folder).wandb:
            yield from _jobs_in(inner, depth - 1)


class HeldOut(NamedTuple):
    """What two runs must share for their scores to compare."""

    sources: Lines  # pictures have numbers in place of their paths, which differ from one machine to the next
    references: Lines
    sizes: tuple[int, ...]  # of the corpora whose lines stand end to end

    @property
    def rows(self) -> list[tuple[str, str]]:
        return list(zip(self.sources, self.references, strict=True))


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """A finished run, with its held-out text."""

    job: ListedJob
    result: Result
    identity: Identity
    task: Task
    split: str  # which judges it: "test", or else "valid"
    sets: dict[str, HeldOut]  # that one, and "valid"
    sources: Lines  # as in test.src, or valid.src
    hypotheses: Lines

    @property
    def judged(self) -> HeldOut:
        return self.sets[self.split]

    @property
    def stored(self) -> dict[str, Any]:
        """Its scores on that set."""
        return self.result.scores(self.split)

    @property
    def task_name(self) -> str:
        return self.identity.settings.get("task.name", TRANSLATION.name)

    @property
    def is_fine_tuned(self) -> bool:
        return self.identity.settings.get("init_from", "null") != "null"

    @property
    def pretrained(self) -> str | None:
        """The family of its model, if that is a pretrained one."""
        return self.identity.settings.get("model.pretrained.name")

    @property
    def languages(self) -> tuple[str, str]:
        """A side is blank if the corpora that judge it have several languages there."""
        settings, corpora = self.identity.settings, self.result.by_corpus.values()
        if pairs := {(c.source_lang or "", c.target_lang or "") for c in corpora if c.pairs.get(self.split)}:
            source, target = (side[0] * (len(set(side)) == 1) for side in zip(*pairs, strict=True))
            return source, target
        codes = (settings[f"data.{side}_lang"] for side in ("source", "target"))
        source, target = ("" if code == "null" else code for code in codes)
        return source, source if settings.get("data.autoencode") == "true" else target

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.stored if signature_key(name) in self.stored]

    @property
    def select_by(self) -> str:
        return stored_name(self.identity.settings.get("validation.select_by", self.metrics[0]))

    def parts(self, split: str) -> list[Part]:
        always = [split] * (self.identity.settings.get("data.group_references") == "true")  # in 0.3.0
        grouped = split in self.result.pairs.get("grouped", always)
        return self.result.parts(split) or [Part("", self.sets[split].sizes[0], self.languages[1], grouped)]

    def grouping(self, split: str) -> tuple[bool, ...]:
        return tuple(part.grouped for part in self.parts(split))

    @cached_property
    def seen_rows(self) -> frozenset[int]:
        """The rows of the judged set that the model is known to have trained on."""
        if (lines := getattr(self.result, f"seen_{self.split}_lines")) is not None:
            return frozenset(line - 1 for line in lines)
        overlap = self.result.pairs.get("overlap")  # up to 0.6.0, of training pairs with any held-out set
        return seen_rows([self.job.folder], [*map(Pair, *self.judged[:2])]) if overlap else frozenset()

    @property
    def seen_earlier(self) -> int:
        """How many of its rows the model of init_from has trained on. 0.6.0 did not store which."""
        return self.result.pairs.get("seen_earlier", {}).get(self.split, 0)

    @property
    def overlap_is_known(self) -> bool:
        pairs = self.result.pairs
        is_listed = getattr(self.result, f"seen_{self.split}_lines") is not None or self.seen_rows
        if LEAKS[0] in pairs.get("overlap", {}) and not is_listed:
            return False
        return pairs.get("seen_earlier_is_complete", not self.is_fine_tuned)

    @property
    def bleu_tokenizer(self) -> str | None:
        named = self.identity.settings.get("validation.bleu_tokenizer", "null")
        stored = set(re.findall(r"tok:(\w+(?:-mecab)?)", self.stored.get("signature", "")))
        return stored.pop() if len(stored) == 1 else None if named == "null" else named

    def differences(self, other: "FinishedRun") -> list[str]:
        """The keys that keep two runs apart. A sweep's variants may differ in how a step is split."""
        ours = self.identity
        if self.job.variant != other.job.variant and ours.split != other.identity.split:
            ours = replace(ours, facts=ours.facts | {STEP: "another"})
        keys, own, theirs = ours.differences(other.identity), self.result.by_corpus, other.result.by_corpus
        if unshared := own.keys() ^ theirs.keys():  # the settings of such a corpus come with it
            given = tuple(f"{CORPORA}.{name}." for name in unshared) + ("data.for_each.",) * (
                not own or not theirs
            )
            keys = [CORPORA] * bool(own and theirs) + [
                k for k in keys if k != CORPUS and not k.startswith(given)
            ]
        return keys

    def has_settings_of(self, other: "FinishedRun") -> bool:
        return not self.differences(other) and self.identity.changes == other.identity.changes


def read_run(job: ListedJob, on_validation: bool = False) -> FinishedRun:
    folder = RunFolder(job.folder)
    _present(folder.config)
    result, identity = read_result(folder), read_identity(folder)
    task = TASKS.get(identity.settings.get("task.source", ""), TRANSLATION)
    split = "valid" if on_validation or result.test is None else "test"
    sources, _, hypotheses = read_texts(folder, split, "src", "ref", "hyp")
    sets = {each: _read_set(folder, each, result, task) for each in ("valid", split)}
    return FinishedRun(job, result, identity, task, split, sets, sources, hypotheses)


def read_system(path: Path, run: FinishedRun) -> Lines:
    """Another toolkit's outputs for the sources that judge `run`. Blank lines may follow them."""
    lines, size = tuple(read_segments(path, role="hyp", tags=False)), len(run.sources)
    if len(lines) < size or any(map(clean, lines[size:])):
        raise UserError(
            f"{path} has {len(lines):,} lines. --system needs an output for each of the {size:,} lines of "
            f"{RunFolder(run.job.folder).text(run.split, 'src')}."
        )
    return lines[:size]


def read_curve(run: FinishedRun, metric: str) -> list[dict[str, float | None]]:
    """The run's validations; none if metrics.csv is lost. A score that the run did not log is None."""
    columns = {"step": "step", "train_seconds": "train_seconds", "loss": "val/loss"}
    points = []
    try:
        for row in csv.DictReader(read_lines(RunFolder(run.job.folder).metrics)):
            point = {key: float(row[column] or "nan") for key, column in columns.items()}
            point["share_of_set"] = float(row.get("val/share_of_set") or 1)
            score = float(logged) if (logged := row.get(f"val/{metric}")) else None
            if math.isfinite(sum(point.values()) + (score or 0)):
                points.append({**point, "score": score})
    except (UserError, csv.Error, KeyError, ValueError):
        return []
    return points


def _read_set(folder: RunFolder, split: str, result: Result, task: Task) -> HeldOut:
    sources, references = read_texts(folder, split, "src", "ref")
    if not task.reads_text:
        numbers = {path: str(number) for number, path in enumerate(dict.fromkeys(sources))}
        sources = tuple(numbers[path] for path in sources)
    sizes = tuple(part.rows for part in result.parts(split)) or (len(sources),)
    if sum(sizes) != len(sources):
        raise UserError(f"{folder.text(split, 'src')} lacks the lines that result.json counts. {RESTORE}")
    return HeldOut(sources, references, sizes)


def _present(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path} is missing. {RESTORE}")
    return path


def read_texts(folder: RunFolder, split: str, *kinds: str) -> list[Lines]:
    paths, sides = [folder.text(split, kind) for kind in kinds], []
    for path in map(_present, paths):
        try:
            sides.append(tuple(read_lines(path)))
        except UserError:
            raise UserError(f"{path} is damaged: it is not lines of UTF-8 text. {RESTORE}") from None
    if len(set(map(len, sides))) > 1 or not sides[0]:
        sizes = (f"{path.name} has {len(side):,} lines" for path, side in zip(paths, sides, strict=True))
        raise UserError(f"{paths[0].parent} is damaged: {', '.join(sizes)}. {RESTORE}")
    return sides
