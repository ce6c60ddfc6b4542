"""The composed config as a checked, typed plan for a run. A mistake shows here, before any data is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, Interval, MinLen
from pydantic import BeforeValidator

from seq2lab.config.overrides import CLASS_GROUPS
from seq2lab.config.pairings import check_pairings, check_pretrained, corpus_class, with_links
from seq2lab.data.batching import StepSize
from seq2lab.data.corpora import Corpus
from seq2lab.data.datasets.catalogue import Multi30k
from seq2lab.data.kinds import TASKS, SourceKind
from seq2lab.data.lines import require_file
from seq2lab.data.mixture import refuse_misplaced
from seq2lab.data.pairs import Pair, Part
from seq2lab.data.tokenizer import SPECIAL_IDS, TokenizerSettings
from seq2lab.errors import UserError, suggest
from seq2lab.search.options import SearchSettings
from seq2lab.settings import Count, Natural, NonNegative, Positive, Rate, Share, check, construct, split_name
from seq2lab.tracking.wandb_run import WandbSettings

if TYPE_CHECKING:  # a mistyped path waits neither for the metrics' libraries nor for torch
    from seq2lab.metrics.scorer import Scorer
    from seq2lab.metrics.strings import Unit
    from seq2lab.models.seq2seq import Seq2Seq

_CountOrShare = Count | Annotated[float, Interval(gt=0, le=1)]


def _count_devices(devices: object) -> object:
    """Lightning's other ways to say how many. -1 is all, which depends on the accelerator."""
    if not isinstance(devices, list):
        return -1 if devices == "auto" else devices
    if devices != list(range(len(devices))):
        raise UserError("trainer.devices is a number of devices. Choose which with CUDA_VISIBLE_DEVICES.")
    return len(devices)


def _spell_precision(precision: object) -> object:
    return {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}.get(str(precision), precision)


@dataclass(frozen=True)
class TrainerSettings:
    """The `trainer` section. Its `flags` are the further keys, which go to Lightning's Trainer."""

    max_epochs: Positive | None
    max_steps: Annotated[int, Ge(-1)] | None
    batch_size: Count | None
    batch_tokens: Count | None
    accumulate_grad_batches: Count
    both_directions: Share
    micro_batch_tokens: Count | Literal["auto"] | None
    gradient_clip_val: NonNegative | None
    val_check_interval: _CountOrShare | None
    patience: Count | None
    log_every_n_steps: Count
    checkpoint_minutes: NonNegative
    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    devices: Annotated[Count | Literal[-1], BeforeValidator(_count_devices)]
    num_nodes: Count
    precision: Annotated[Literal["32-true", "bf16-mixed", "16-mixed"], BeforeValidator(_spell_precision)]
    cuda_graphs: bool
    flags: dict[str, Any]

    def __post_init__(self) -> None:
        if self.val_check_interval and self.flags.get("check_val_every_n_epoch"):
            raise UserError("Give trainer.val_check_interval or trainer.check_val_every_n_epoch, not both.")
        if bool(self.batch_size) == bool(self.batch_tokens):
            raise UserError("Give trainer.batch_size or trainer.batch_tokens, and set the other to null.")
        if self.max_steps == 0:
            raise UserError("trainer.max_steps cannot be 0. It must be at least 1.")
        if self.devices == -1:  # as in Lightning, the CPU is one device
            import torch

            gpus = 0 if self.accelerator in ("cpu", "mps") else torch.cuda.device_count()
            object.__setattr__(self, "devices", max(1, gpus))

    @property
    def is_trial(self) -> bool:
        """Under fast_dev_run, nothing is saved."""
        return bool(self.flags.get("fast_dev_run"))

    @property
    def most_tokens(self) -> int | None:
        """On the longer side of a micro-batch, padding included."""
        if self.micro_batch_tokens != "auto":
            return self.micro_batch_tokens
        return 128 * self.batch_size if self.batch_size else 16 * (self.batch_tokens or 0)

    @property
    def step_size(self) -> StepSize:
        shares = self.accumulate_grad_batches * self.devices * self.num_nodes
        return StepSize(self.batch_size, self.batch_tokens, shares)


TRAINER_KEYS = [each.name for each in fields(TrainerSettings) if each.name != "flags"]
# The flags that seq2lab reads too. Lightning judges the others.
_FLAGS = {
    "fast_dev_run": bool | Natural,
    "overfit_batches": Natural | Share,
    "limit_train_batches": _CountOrShare,
    "limit_val_batches": _CountOrShare,
    "check_val_every_n_epoch": Count,
}


@dataclass(frozen=True)
class LossSettings:
    """The `loss` section."""

    label_smoothing: Rate
    scheduled_sampling: Share
    consistency: NonNegative
    coverage: NonNegative
    doubly_stochastic: NonNegative
    alignment: NonNegative = 0.0

    def __post_init__(self) -> None:
        if self.consistency and self.scheduled_sampling:
            raise UserError(
                "loss.consistency compares two passes over the same inputs, and loss.scheduled_sampling "
                "would give each its own. Set one of them to 0."
            )


def _refuse_a_bare_name(metrics: object) -> object:
    if isinstance(metrics, str):
        raise UserError(f"task.metrics is a list. Give 'task.metrics=[{metrics}]'")
    return metrics


@dataclass(frozen=True)
class TaskSettings:
    """The `task` section."""

    name: str
    source: SourceKind
    metrics: Annotated[list[str], MinLen(1), BeforeValidator(_refuse_a_bare_name)]


@dataclass(frozen=True)
class ValidationSettings:
    """The `validation` section."""

    select_by: str | None
    budget: Annotated[float, Interval(gt=0, le=1)] | None
    samples: Natural
    maps: Natural
    snapshots: Natural
    bleu_tokenizer: str | None
    check_metrics: bool
    whole_lines: bool


@dataclass
class RunPlan:
    """A run's whole config. The sections that may name a class stay plain, until training builds them."""

    config: dict[str, Any]  # as config.yaml has it
    seed: Annotated[int, Interval(ge=0, lt=2**32)]
    resume: str | None
    init_from: str | None
    task: TaskSettings
    model: dict[str, Any]
    data: Any
    tokenizer: TokenizerSettings
    trainer: TrainerSettings
    optimizer: Any
    scheduler: Any
    callbacks: dict[str, Any]
    loss: LossSettings
    search: SearchSettings
    validation: ValidationSettings
    logger: Any
    plugins: Any = None
    init_vocabulary: Literal["parent", "new"] = "parent"
    finds_files: bool = False  # no setting: whether to refuse a corpus whose files are missing
    # These follow from `model`, `data` and `logger`.
    network: dict[str, Any] = field(init=False)
    corpus: Corpus = field(init=False)
    wandb: WandbSettings | None = field(init=False)

    def __post_init__(self) -> None:
        if self.init_from == "":
            raise UserError("init_from is empty. Name a run's folder, or leave it out.")
        if self.init_vocabulary == "new" and not self.init_from:
            raise UserError("init_vocabulary=new is for a run with init_from. Add that, or leave it out.")
        check_pretrained(self.config)
        task = TASKS[self.task.source]
        name, data = split_name(self.data, "data")
        refuse_misplaced(name, data)
        self.corpus = construct(corpus_class(name, task), data, "data", source_kind=task.kind).absolute()
        self.corpus = with_links(self.corpus) if self.loss.alignment else self.corpus
        if self.trainer.both_directions and any(m.extras or m.tags for m in self.corpus.members.values()):
            raise UserError(
                "data.extras and tags describe one direction only. Set trainer.both_directions to 0."
            )
        learns = not self.init_from or self.init_vocabulary == "new"
        if self.corpus.has_tags and learns and (name := self.tokenizer.name) != "symbols":
            raise UserError(f"tokenizer={name} would cut the tags into pieces. Choose tokenizer=symbols.")
        for name in CLASS_GROUPS:
            _check_choice(name, getattr(self, name))
        self.wandb = _wandb(self.logger)
        if self.finds_files and not (isinstance(self.corpus, Multi30k) and not self.corpus.root):
            for path in chain(*self.corpus.files().values()):
                require_file(path)
        if self.select_by not in (choices := [*self.scorer().metrics, "loss"]):
            raise UserError(
                f"validation.select_by must be loss or one of task.metrics, and {self.select_by!r} is not. "
                + suggest(self.select_by, choices)
            )
        from seq2lab.config.network import read_network  # last, as it imports torch

        self.network = read_network(self.model)
        terms = self.loss.coverage or self.loss.doubly_stochastic or self.loss.alignment
        check_pairings(task, self.network, self.tokenizer, self.search, terms, self.trainer.both_directions)

    def on(self, devices: int, nodes: int) -> "RunPlan":
        """With the devices on each node, and the nodes, that the launcher gives it."""
        config = self.config | {"trainer": self.config["trainer"] | {"devices": devices, "num_nodes": nodes}}
        return replace(self, config=config, trainer=replace(self.trainer, devices=devices, num_nodes=nodes))

    @property
    def pretrained(self) -> str | None:
        """The family, such as "t5", of the model that the run fine-tunes, if transformers builds that."""
        return self.network.get("pretrained", {}).get("name")

    @cached_property
    def trial_network(self) -> "Seq2Seq":
        """Built once, without a vocabulary, so that the constructors check their settings."""
        from seq2lab.config.network import stand_in

        return stand_in(self.network, SPECIAL_IDS, SPECIAL_IDS)

    def scorer(
        self, pairs: Sequence[Pair] = (), parts: Sequence[Part] = (), unit: "Unit | None" = None
    ) -> "Scorer":
        """The task's metrics, for these held-out pairs. `unit` is the error rate's."""
        from seq2lab.metrics.scorer import Scorer

        rows, tokenizer = [pair[:2] for pair in pairs], self.validation.bleu_tokenizer
        if not parts:
            return Scorer(self.task.metrics, {}, self.corpus.languages[1], tokenizer, unit)
        return Scorer.of_parts(self.task.metrics, rows, parts, tokenizer, unit)

    @property
    def select_by(self) -> str:
        """The validation score that chooses the best model."""
        return self.validation.select_by or self.task.metrics[0]

    @property
    def rising_scores(self) -> list[str]:
        """The logged scores of which more is better."""
        rising = [name for name, metric in self.scorer().metrics.items() if metric.higher_is_better]
        return [f"val/{best}{name}" for name in rising for best in ("", "best_")]

    @property
    def higher_is_better(self) -> bool:
        return f"val/{self.select_by}" in self.rising_scores


def read_plan(config: dict[str, Any], finds_files: bool = False) -> RunPlan:
    """This builds nothing. `training.choices.check_plan` tries the parts that the plan names."""
    sections = {"trainer": _with_flags(config.get("trainer")), "callbacks": config.get("callbacks") or {}}
    return construct(RunPlan, config | sections, "", config=config, finds_files=finds_files)


def _with_flags(trainer: Any) -> Any:
    """The `trainer` section, with the keys that are Lightning's under `flags`."""
    if not isinstance(trainer, dict):
        return trainer
    flags = {
        name: check(value, _FLAGS.get(name, Any), f"trainer.{name}")
        for name, value in trainer.items()
        if name not in TRAINER_KEYS and value is not None
    }
    return {name: value for name, value in trainer.items() if name in TRAINER_KEYS} | {"flags": flags}


def _check_choice(group: str, section: Any) -> None:
    """The section names either an option or a class."""
    if isinstance(section, dict) and not section.keys() & {"name", "_target_"}:
        raise UserError(f"{group}=custom needs a class. Add +{group}._target_=package.Class.")
    if not (isinstance(section, dict) and "_target_" in section):
        split_name(section, group)
    elif "name" in section and group != "logger":  # Lightning's loggers have a `name` of their own
        raise UserError(f"{group}._target_ takes the place of {group}={section['name']}. Add {group}=custom.")


def _wandb(logger: dict[str, Any]) -> WandbSettings | None:
    if "_target_" in logger:
        return None
    name, options = split_name(logger, "logger", ("wandb", "csv", "tensorboard"))
    wandb = construct(WandbSettings, options, "logger")
    for key in options if name != "wandb" else ():
        if getattr(wandb, key) != getattr(WandbSettings(), key):
            raise UserError(f"logger.{key} is for logger=wandb. Leave it out; to resume, add '~logger.{key}'")
    return wandb if name == "wandb" else None
