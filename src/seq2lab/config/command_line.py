"""The arguments of `seq2lab train`: Hydra's flags, and overrides that are ready to be composed."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Override

from seq2lab.commands import command
from seq2lab.config.files import STORED, Composer, register
from seq2lab.config.overrides import parse, quote
from seq2lab.config.plugins import load_named_plugins
from seq2lab.config.stored_config import on_stored_config
from seq2lab.config.sweep_file import chosen_sweep
from seq2lab.errors import UserError

_CONFIG_FLAGS = [(f"--config-{kind}", f"-c{kind[0]}") for kind in ("path", "name", "dir")]
_TAKE_A_VALUE = {"--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"}.union(
    *_CONFIG_FLAGS
)


@dataclass(frozen=True)
class CommandLine:
    """What the user has asked `seq2lab train` to do."""

    arguments: list[str]  # as typed
    overrides: list[Override]
    composer: Composer
    plugins: list[str]  # the files that it names, which have been loaded
    multirun: bool  # -m
    other_flags: list[str]  # such as --help and --cfg, which Hydra answers without a run
    resume: Path | None
    sweep: str | None  # its name

    def command(self, *overrides: str) -> str:
        """This command to paste, with `overrides` in place of any earlier ones for their keys."""
        keys = tuple(f"{each.partition('=')[0].lstrip('+')}=" for each in overrides)
        kept = [each for each in self.arguments if not each.lstrip("+").startswith(keys)]
        return command("seq2lab", "train", *kept, *overrides)


def read_command_line(arguments: list[str]) -> CommandLine:
    flags: list[str] = []
    settings: list[str] = []
    for before, argument in zip(["", *arguments], arguments, strict=False):  # Hydra cannot take them mixed
        (flags if argument.startswith("-") or before in _TAKE_A_VALUE else settings).append(argument)
    parser = argparse.ArgumentParser("seq2lab train", add_help=False)
    for names in [*_CONFIG_FLAGS, ("--cfg", "-c")]:
        parser.add_argument(*names)
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    options, others = parser.parse_known_args(flags)
    others += ["--cfg", options.cfg] if options.cfg else []
    if options.config_dir and not Path(options.config_dir).is_dir():
        raise UserError(f"There is no folder {options.config_dir}. Check --config-dir.")

    register(arguments)
    sweep, overrides = chosen_sweep(parse([quote(setting) for setting in settings]))
    given = {each.key_or_group: each.value() for each in overrides if not each.is_delete()}
    if options.multirun or given.get("hydra.mode") == "MULTIRUN":
        sweep = sweep or "multirun"
    resumes = given.get("resume") is not None and not (options.multirun or others)
    resume, name = Path(str(given["resume"])) if resumes else None, options.config_name or "config"
    if options.config_path and not resume:
        overrides, name = on_stored_config(Path(options.config_path), name, overrides), STORED
    composer = Composer(name, options.config_dir)
    # A resumed run does without an experiment whose file is gone.
    is_gone = resume and "experiment" in given and given["experiment"] not in composer.options("experiment")
    plugins = load_named_plugins(
        [each for each in overrides if not (is_gone and each.key_or_group == "experiment")], composer
    )
    return CommandLine(arguments, overrides, composer, plugins, options.multirun, others, resume, sweep)
