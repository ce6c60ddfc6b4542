"""`resume=RUN`: the run's stored config, with the overrides that leave it the same run."""

import logging
from pathlib import Path
from typing import Any

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import STORED, Composer, as_plain
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.job import Job
from seq2lab.config.new_run import with_defaults
from seq2lab.config.overrides import parse
from seq2lab.config.stored_config import keeps_consent, on_stored_config, without_consent
from seq2lab.config.user_code import require_named_code
from seq2lab.errors import UserError
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.manifest import sweep_job

log = logging.getLogger(__name__)

# What a resumed run may change. A checkpoint also notices another corpus, or another size of step.
_ADJUSTABLE = (
    *("trainer.", "optimizer.", "scheduler.", "callbacks.", "logger.", "data."),
    *("validation.samples", "validation.maps", "search.max_length", "plugins"),
)
_FIXED = ("optimizer.name", "optimizer._target_", "scheduler.name", "scheduler._target_")


def resumed_job(path: Path, line: CommandLine, in_sweep: bool = False) -> Job:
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
    known = sweep_job(folder.path)
    name, group = (known.name, known.group) if known else (folder.path.resolve().name, None)
    return Job(
        config, str(folder.path), name, group, resuming=True, continues=in_sweep, is_trusted=line.trusts
    )


def _changes(line: CommandLine, folder: RunFolder) -> list[str]:
    """The overrides that apply. The command that began the run may be repeated with resume= added."""
    changes = []
    for override in parse(line.overrides):
        key = override.key_or_group
        if key == "hydra.run.dir" and Path(str(override.value())).resolve() != folder.path.resolve():
            raise UserError("A run resumes in its own folder. To keep that as it is, resume a copy of it.")
        if key in ("experiment", "init_from"):
            log.info("%s changes nothing: a resumed run keeps its own config.", override.input_line)
        elif key != "resume" and not override.is_hydra_override():
            changes.append(str(override.input_line))
        if key == "trainer.max_epochs":
            changes.insert(0, "trainer.max_steps=null")  # the stored one would overrule it
    return changes


def _refuse_another_run(before: dict[str, Any], after: dict[str, Any], path: Path) -> None:
    for key in before | after:
        if before.get(key) != after.get(key) and (key in _FIXED or not key.startswith(_ADJUSTABLE)):
            raise UserError(
                f"A resumed run keeps its {key.removesuffix('.name')}, which is {before.get(key)}. "
                f"Leave that out, or start a new run from its model with init_from={path}"
            )
