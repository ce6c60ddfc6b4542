"""One run as the command line asks for it, in plain values: a new one, or one that resumes."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import GROUPS, STORED, Composer, as_plain, with_defaults
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import for_the_job, parse
from seq2lab.config.pretrained import with_pretrained
from seq2lab.config.stored_config import keeps_consent, on_stored_config, without_consent
from seq2lab.config.user_code import require_named_code
from seq2lab.core.hub import is_hub_name
from seq2lab.core.progress import Progress
from seq2lab.data.kinds import TASKS, TRANSLATION
from seq2lab.errors import UserError
from seq2lab.inference.folder import check_model
from seq2lab.metrics.base import stored_name
from seq2lab.runs.dotted import flatten, with_value
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.manifest import sweep_job
from seq2lab.runs.typed import Typed

log = logging.getLogger(__name__)

# What a resumed run may change. A checkpoint also notices another corpus, or another size of step.
_ADJUSTABLE = (
    *("trainer.", "optimizer.", "scheduler.", "callbacks.", "logger.", "data."),
    *("validation.samples", "validation.maps", "search.max_length", "plugins"),
)
_SMOOTHING = "loss.label_smoothing"
_FIXED = re.compile(r"(optimizer|scheduler)\.(name|_target_)|data\.(source_prefix|unicode)")


@dataclass(frozen=True)
class Job:
    """A run that is to be trained."""

    config: dict[str, Any]  # resolved
    folder: str
    name: str  # for W&B
    group: str | None = None  # the multirun that it is part of
    typed: Typed | None = None
    resuming: bool = False
    continues: bool = False  # a sweep has started this process, and continues the job if it stops
    is_trusted: bool = False  # the user vouches for its folder
    why_alone: str = ""  # the refusal of several processes, where it cannot have them

    @property
    def run_folder(self) -> RunFolder:
        return RunFolder(Path(self.folder))


def resolved(composed: DictConfig, context: Any, line: CommandLine, folder: Path | None) -> dict[str, Any]:
    """`context` is Hydra's part of the config. A job of a sweep has no `folder` yet."""
    config, lines = as_plain(composed), list(context.overrides.task)
    if config.get("resume"):
        raise UserError("resume= takes one run, and no Hydra flag such as -m. Leave one of them out.")
    for group in config.keys() & {"experiment", "sweep"}:  # Hydra has put the file's settings under that key
        raise UserError(f"Make `# @package _global_` the first line of the {group}'s file.")
    config = require_named_code(
        with_defaults(_with_stored_names(_with_text_keys(config))), folder, lines, line
    )
    if not config.get("init_from"):
        return config
    base = [f"{group}={context.runtime.choices.get(group)}" for group in ("task", "data")]
    check_model(str(config["init_from"]))
    with Progress("Loading the model of init_from"):
        return _with_parent(config, lines, base, line.composer)


def _with_text_keys(config: dict[str, Any]) -> dict[str, Any]:
    """In a file, a corpus named no is false, and 2020 a number. An override of its settings has the text."""
    if not (isinstance(data := config.get("data"), dict) and isinstance(data.get("corpora"), dict)):
        return config
    corpora: dict[str, Any] = {}
    for key, own in data["corpora"].items():
        before = corpora.get(name := "no" if key is False else str(key))
        corpora[name] = before | own if isinstance(before, dict) and isinstance(own, dict) else own
    return config | {"data": data | {"corpora": corpora}}


def _with_stored_names(config: dict[str, Any]) -> dict[str, Any]:
    """Of the metrics: chrf++ is stored as chrfpp."""
    for key in ("task.metrics", "validation.select_by"):
        if isinstance(typed := flatten(config).get(key), str):
            config = with_value(config, key, stored_name(typed))
        elif isinstance(typed, list):
            config = with_value(config, key, [stored_name(str(name)) for name in typed])
    return config


def typed_record(lines: list[str], context: Any, line: CommandLine) -> Typed | None:
    """For a run with these overrides. On top of a stored config, they would be only part of the story."""
    if line.composer.config_name == STORED:
        return None
    chosen = {group: context.runtime.choices.get(group) for group in GROUPS}
    return Typed(for_the_job(lines), {group: option and str(option) for group, option in chosen.items()})


def _set_by_experiment(config: dict[str, Any], usual: dict[str, Any]) -> list[str]:
    """The keys of the network that have other values in the `usual` config, which has no `experiment=`."""
    from seq2lab.models.build import NETWORK_SETTINGS  # torch takes seconds, which a typo need not wait for

    before = flatten(usual["model"], "model.")
    network = {name: config["model"][name] for name in NETWORK_SETTINGS}
    return [key for key, value in flatten(network, "model.").items() if before.get(key, value) != value]


def _with_parent(
    config: dict[str, Any], lines: list[str], base: list[str], composer: Composer
) -> dict[str, Any]:
    """`config` with the architecture of the model that `init_from` names. `base` chooses its task and data.

    Of the keys that the user has asked for, a dropout is applied, and the rest must agree with that model.
    """
    from seq2lab.config.pairings import check_parent
    from seq2lab.inference.pretrained import find_pretrained
    from seq2lab.inference.pretrained_settings import read_config
    from seq2lab.inference.store import load_model

    if is_hub_name(config["init_from"]):
        pinned, folder = find_pretrained(config["init_from"])
        check_parent(TRANSLATION, TASKS.get(str(config["task"].get("source")), TRANSLATION))
        network = {"pretrained": {"name": read_config(folder)["model_type"], "dropout": None}}
        return with_pretrained(config | {"init_from": pinned}, network, lines, base, composer)
    path = Path(str(config["init_from"])).expanduser().absolute()
    model, composed = load_model(path), flatten(config)
    task = model.spec.source.task
    check_parent(task, TASKS.get(str(config["task"].get("source")), task))
    if model.spec.pretrained:
        return with_pretrained(config | {"init_from": str(path)}, model.spec.network, lines, base, composer)
    asked = [each.key_or_group.replace("/", ".") for each in parse(lines)]
    if "experiment" in asked:
        asked += _set_by_experiment(config, as_plain(composer.compose(base)))
    source, target = model.tokenizers
    size, shared = max(len(source or target), len(target)), bool(source and source.model == target.model)
    name: str = (source or target).kind
    if task.has_symbols and config["tokenizer"].get("name") == "symbols" and name in ("char", "word"):
        name = "symbols"  # which learns one of those for each side
    tokenizer = config["tokenizer"] | {"name": name, "vocab_size": size, "shared": shared}
    form = config["data"].get("unicode", "NFC")
    has_own_form = form == "NFD" or "data.unicode" in asked
    if config.get("init_vocabulary") == "new":  # the parent's kind and form, unless others are asked for
        if composer.config_name == STORED:
            asked, has_own_form = [*asked, "tokenizer"], True
        own = [
            key for key in ("name", "shared") if {"tokenizer", "experiment", f"tokenizer.{key}"} & {*asked}
        ]
        tokenizer |= {key: config["tokenizer"][key] for key in ("vocab_size", *own)}
        tokenizer["shared"] |= bool(model.spec.network.get("share_embeddings"))
        asked = [key for key in asked if not key.startswith("tokenizer")]
    elif has_own_form and form != target.form:
        raise UserError(
            f"The vocabulary of init_from is in {target.form}. For {form}, add init_vocabulary=new."
        )
    config = with_value(config, "data.unicode", form if has_own_form else target.form)
    inherited = {"model": model.spec.network, "tokenizer": tokenizer}
    config = config | {"init_from": str(path), **inherited}
    if model.network.output.is_sparse and composer.config_name != STORED and _SMOOTHING not in asked:
        is_default = composed[_SMOOTHING] == composer.compose(base).loss.label_smoothing
        config = with_value(config, _SMOOTHING, 0.0) if is_default else config  # as choosing that layer does
    stored = flatten(inherited)
    for key in asked:
        if not key.startswith(("model.", "tokenizer")):
            continue
        key = f"{key}.name" if f"{key}.name" in composed else key
        # A shorthand such as model.dropout stands for that key of the encoder and of the decoder.
        shorthand = [key.replace("model.", f"model.{part}.", 1) for part in ("encoder", "decoder")]
        meant = [name for name in (key, *shorthand) if name in stored]
        if key.endswith("dropout"):
            for name in meant:
                config = with_value(config, name, composed[key])
        elif not meant or any(stored[name] != composed.get(key) for name in meant):
            remedy = ", or add init_vocabulary=new" * key.startswith("tokenizer")
            raise UserError(
                f"init_from brings its own architecture and tokenizers. Do not set {key}{remedy}."
            )
    return config


def resumed_job(path: Path, line: CommandLine, in_sweep: bool = False) -> Job:
    """`resume=RUN`: the run's stored config, with the overrides that leave it the same run."""
    folder = RunFolder(path.expanduser())
    if (folder.path / SWEEP_MANIFEST).is_file():
        raise UserError(f"{path} is a sweep. Repeat its command with hydra.sweep.dir, without resume.")
    config = stored = folder.read_config()
    if changes := _changes(line, folder):
        lines = on_stored_config(folder, changes, resuming=True)
        composer = Composer(STORED, line.composer.search_path)
        with plain_errors(lines, composer):
            config = as_plain(composer.compose(lines))
        _refuse_another_run(flatten(stored), flatten(config), path)
    if not (in_sweep or keeps_consent(folder, changes)):  # a sweep has just written its job's config
        config = without_consent(config, changes)
    if line.plugins:
        config["plugins"] = line.plugins
    config = require_named_code(with_defaults(config), folder.path, line.overrides, line)
    job = Job(config, str(folder.path), folder.path.resolve().name, resuming=True, is_trusted=line.trusts)
    if (known := sweep_job(folder.path)) and known.sweep:
        job = replace(job, name=known.name, group=known.sweep["group"])
    return replace(job, continues=in_sweep)


def _changes(line: CommandLine, folder: RunFolder) -> list[str]:
    """The overrides that apply. The command that began the run may be repeated with resume= added."""
    changes = []
    for override in parse(line.overrides):
        key = override.key_or_group
        if key == "hydra.run.dir" and Path(str(override.value())).resolve() != folder.path.resolve():
            raise UserError("A run resumes in its own folder. To keep that as it is, resume a copy of it.")
        if key in ("experiment", "init_from", "init_vocabulary"):
            log.info("%s changes nothing: a resumed run keeps its own config.", override.input_line)
        elif key != "resume" and not override.is_hydra_override():
            changes.append(str(override.input_line))
        if key == "trainer.max_epochs":
            changes.insert(0, "trainer.max_steps=null")  # the stored one would overrule it
    return changes


def _refuse_another_run(before: dict[str, Any], after: dict[str, Any], path: Path) -> None:
    for key in before | after:
        if before.get(key) != after.get(key) and (_FIXED.fullmatch(key) or not key.startswith(_ADJUSTABLE)):
            raise UserError(
                f"A resumed run keeps its {key.removesuffix('.name')}, which is {before.get(key)}. "
                f"Leave that out, or start a new run from its model with init_from={path}"
            )
