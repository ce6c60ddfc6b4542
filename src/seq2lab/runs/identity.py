"""What makes two runs the same experiment: their settings, their corpus, their code and their history."""

import math
import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from annotated_types import MinLen

from seq2lab.core.hub import HUB, is_hub_name
from seq2lab.data.cache import file_digest
from seq2lab.data.corpora import PATH_SETTINGS
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder, is_run_config, weights_in
from seq2lab.runs.relevant import SHORTHAND_KEYS, relevant_settings
from seq2lab.runs.result import read_result
from seq2lab.runs.stored import RESTORE, read_stored, write_stored

FORMAT = 1
TOLERANCE = 1e-8  # relative, between two behaviours; they are computed in float64

# Some settings matter only through a fact. Where two runs know the fact, it is compared in their place.
CORPUS, PARENT, BACKBONE, STEP = "corpus", "initial_model", "backbone", "pairs_per_step"
SIZE = "parameters"
_SPLIT = tuple(f"trainer.{key}" for key in ("batch_size", "accumulate_grad_batches", "devices", "num_nodes"))
_STANDS_FOR = {
    CORPUS: ("data.",),  # the same text is the same corpus, whatever the files and filters
    PARENT: ("init_from",),
    BACKBONE: ("model.encoder.backbone",),
    STEP: _SPLIT,
    "split_lines": ("validation.whole_lines", "search.split_sentences"),
    "validated_whole": ("validation.budget",),
    "bleu_tokenizer": ("validation.bleu_tokenizer",),
}
_BEYOND_THE_TEXT = "data.max_source_tokens", "data.source_prefix", "data.unicode"  # how the model reads it
LANGUAGES = {"data.source_lang", "data.target_lang"}
CORPUS_PATHS = {f"data.{name}" for name in PATH_SETTINGS}


def as_in_files(key: str) -> str:
    """The key of data=files that a corpus of a mixture has: data.train for data.corpora.NAME.train."""
    return re.sub(r"^data\.(corpora\.[^.]+|for_each)\.", "data.", key)


@dataclass(frozen=True)
class Stage:
    """Training from `step` on, with one config and one version of the code."""

    step: int
    config: dict[str, Any]
    code: str = "unknown"  # a short name for the behaviour, or what an earlier release stored as model_code
    behaviour: tuple[float, ...] = ()  # see training/behaviour.py; empty if it was not measured

    @cached_property
    def settings(self) -> dict[str, str]:
        return relevant_settings(self.config)

    def has_code_of(self, other: "Stage") -> bool:
        if not (self.behaviour and len(self.behaviour) == len(other.behaviour)):
            return self.code == other.code
        pairs = zip(self.behaviour, other.behaviour, strict=True)
        return all(math.isclose(ours, theirs, rel_tol=TOLERANCE) for ours, theirs in pairs)


@dataclass(frozen=True)
class Identity:
    """What identity.json holds. Runs are seeds of one experiment if they have no `differences`, the same
    `changes` and the same code."""

    seed: int
    stages: Annotated[list[Stage], MinLen(1)]  # a run gains one if it is resumed with a change
    facts: dict[str, str]

    @classmethod
    def of(cls, config: dict[str, Any], corpus_hash: str | None = None) -> "Identity":
        """For a run that is about to begin. Its trainer.devices should be a number by now."""
        identity = _from_stage(Stage(0, config), corpus_hash)
        if parent := config.get("init_from"):
            identity.facts[PARENT] = _weights_digest(parent)
        return identity

    @property
    def settings(self) -> dict[str, str]:
        return self.stages[-1].settings

    @property
    def split(self) -> tuple[str, ...]:
        """How a step is divided into batches and among devices."""
        return tuple(self.settings.get(key, "1") for key in _SPLIT)

    @property
    def changes(self) -> list[tuple[int, str, str, str]]:
        """Each setting that was changed on resuming: the step, the key, and its values before and after.

        Resuming refuses to change a fact, so the settings behind one have changed nothing."""
        return [
            (new.step, key, old.settings.get(key, "null"), new.settings.get(key, "null"))
            for old, new in pairwise(self.stages)
            for key in _differing(old.settings, new.settings)
            if not key.startswith((*_STANDS_FOR[CORPUS], *_STANDS_FOR[PARENT], *_SPLIT))
        ]

    @property
    def versions(self) -> list[Stage]:
        """The first stage, and each one in which the code changed."""
        return self.stages[:1] + [new for old, new in pairwise(self.stages) if not new.has_code_of(old)]

    @property
    def code(self) -> str:
        return "+".join(stage.code for stage in self.versions)

    def has_code_of(self, other: "Identity") -> bool:
        ours, theirs = self.versions, other.versions
        same_steps = [stage.step for stage in ours] == [stage.step for stage in theirs]
        return same_steps and all(map(Stage.has_code_of, ours, theirs))

    def differences(self, other: "Identity") -> list[str]:
        """The settings that make `other` another experiment. A fact is named if no setting explains it."""
        # A stored config spells out some settings of a corpus that a composed one leaves out, or leaves null.
        ours, theirs = self.settings, other.settings
        one_sided = {
            key
            for key in ours.keys() ^ theirs.keys()
            if re.match(r"data\.(?!extras\.|corpora\.|for_each\.)", key)
        }
        one_sided |= {key for key in LANGUAGES if {"", "null"} & {ours.get(key), theirs.get(key)}}
        keys = [key for key in _differing(ours, theirs) if key not in one_sided]
        for fact, prefixes in _STANDS_FOR.items():
            if fact not in self.facts or fact not in other.facts:
                keys = [key for key in keys if fact != CORPUS or as_in_files(key) not in CORPUS_PATHS]
            elif self.facts[fact] == other.facts[fact]:
                keys = [key for key in keys if not key.startswith(prefixes) or key in _BEYOND_THE_TEXT]
            elif not any(key.startswith(prefixes) for key in keys):
                keys.append(fact)
        sizes = {each.facts.get(SIZE) for each in (self, other)} - {None}
        if not keys and len(sizes) > 1 and self.has_code_of(other):
            keys.append(SIZE)  # a later release has learnt another vocabulary from the same text
        return keys

    def difference(self, planned: "Identity") -> str | None:
        """In words, the first way in which this run differs from one that a command has `planned`."""
        key = min(self.differences(planned), key=lambda key: as_in_files(key) in CORPUS_PATHS, default=None)
        if key == CORPUS or as_in_files(key or "") in CORPUS_PATHS:
            return "was trained on another corpus: the files differ, or this release reads them otherwise"
        if key == PARENT:
            return "was fine-tuned from another model"
        if key in _SPLIT:
            before, now = self.facts[STEP], planned.facts[STEP]
            return f"has batch size × accumulation × devices={before}, where this command gives {now}"
        before, now = (each.settings.get(str(key), "null") for each in (self, planned))
        return key and f"has {key}={before}, where this command gives {now}"

    def until(self, step: int) -> "Identity":
        """Without the stages that had no part in the weights of `step`, or in the length of the outputs."""
        later = [
            new
            for old, new in pairwise(self.stages)
            if new.step < step or "search.max_length" in _differing(old.settings, new.settings)
        ]
        return replace(self, stages=self.stages[:1] + later)


def read_identity(folder: RunFolder) -> Identity:
    """Of a run that has a config.yaml, finished or not."""
    if not folder.is_finished:
        return identity_at_start(folder, None, "unknown")
    result = read_result(folder)
    identity = identity_at_start(folder, result.corpus_hash, result.model_code)
    scoring = {"split_lines": str(result.split_lines > 0), SIZE: str(result.parameters)}
    scoring |= {} if result.validated_on else {"validated_whole": "True"}
    # The rest of BLEU's signature may differ between releases, and a comparison scores again.
    if tokenizer := re.search(r"tok:([^|]*)", result.scores().get("signature", "")):
        scoring["bleu_tokenizer"] = tokenizer[1]
    return replace(identity, facts=identity.facts | scoring).until(result.steps)


def identity_at_start(folder: RunFolder, corpus_hash: str | None, code: str) -> Identity:
    """What identity.json says. 0.3.0 wrote none, so its runs are known by their config and the arguments."""
    config = folder.read_config()
    if not is_run_config(config):
        raise UserError(f"{folder.config} is damaged: it is not a run's whole config. {RESTORE}")
    if folder.identity.is_file():
        return replace(read_stored(folder.identity, Identity, FORMAT), seed=config["seed"])
    return _from_stage(Stage(0, config, code), corpus_hash)


def write_identity(folder: RunFolder, identity: Identity) -> None:
    write_stored(folder.identity, FORMAT, asdict(identity))


def _weights_digest(init_from: str) -> str:
    """A model on the Hub is known by its name and revision."""
    path = Path(init_from.removeprefix(HUB))
    if is_hub_name(init_from):
        files = sorted([*path.glob("*.safetensors"), *path.glob("*.bin")])
        return "".join(map(file_digest, files)) if path.is_absolute() else init_from
    weights = weights_in(RunFolder(path).model)
    return file_digest(weights if weights.is_file() else weights_in(path))


def _from_stage(stage: Stage, corpus_hash: str | None) -> Identity:
    sizes = (stage.settings.get(key, "1") for key in _SPLIT)
    facts = {STEP: str(math.prod(int(size) for size in sizes if size.isdecimal()))}
    return Identity(stage.config["seed"], [stage], facts | ({CORPUS: corpus_hash} if corpus_hash else {}))


def _differing(ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    keys = (key for key in ours | theirs if key not in SHORTHAND_KEYS)
    return [key for key in keys if ours.get(key, "null") != theirs.get(key, "null")]
