"""The arguments of `seq2lab train`: Hydra's flags, and overrides that are ready to be composed."""

import argparse
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from seq2lab.config.files import GROUPS, STORED, Composer, register, store_parts
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import by_key, choices, quote, typed_values
from seq2lab.config.stored_config import on_stored_config
from seq2lab.core.commands import command
from seq2lab.core.plugins import load_plugins
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder

log = logging.getLogger(__name__)

_READ_HERE = [("--config-path", "-cp"), ("--config-name", "-cn"), ("--config-dir", "-cd"), ("--cfg", "-c")]
_TAKE_A_VALUE = {"--package", "-p", "--info", "-i", "--experimental-rerun"}.union(*_READ_HERE)


@dataclass(frozen=True)
class CommandLine:
    """What the user has asked `seq2lab train` to do."""

    arguments: list[str]  # as typed
    overrides: list[str]  # quoted for Hydra
    composer: Composer
    plugins: list[str]  # the files that it names, which have been loaded
    flags: list[str]  # for Hydra
    resume: Path | None
    sweep: str | None  # its name
    trusts: bool  # the user vouches for the folder of the run or the sweep

    def command(self, *overrides: str) -> str:
        """This command to paste, with `overrides` in place of any earlier ones for their keys."""
        keys = tuple(f"{each.partition('=')[0].lstrip('+')}=" for each in overrides)
        kept = [each for each in self.arguments if not each.lstrip("+").startswith(keys)]
        return command("seq2lab", "train", *kept, *overrides)


def read_command_line(arguments: list[str]) -> CommandLine:
    flags, questions, settings = _split(arguments)
    register(arguments)
    trust = typed_values(settings).get("trust", "false").lower()
    if trust not in ("true", "false"):
        raise UserError(f"trust cannot be {trust!r}. It must be true or false.")
    settings = [each for each in settings if not each.lstrip("+").startswith("trust=")]  # so no run stores it
    sweep, lines = _chosen_sweep([quote(setting) for setting in settings])
    given: dict[str, Any] = {key: each.value() for key, each in by_key(lines).items()}
    if flags.multirun or given.get("hydra.mode") == "MULTIRUN":
        sweep = sweep or "multirun"
    resumes = given.get("resume") is not None and not (flags.multirun or questions)
    resume = Path(str(given["resume"])) if resumes else None

    name = flags.config_name
    if flags.config_path and not resume:
        run = RunFolder(Path(flags.config_path))
        run.config = run.path / f"{name.removesuffix('.yaml')}.yaml"
        lines, name = on_stored_config(run, lines), STORED
    own = [Path(flags.config_dir).absolute()] if flags.config_dir else []
    typed_path = given["hydra.searchpath"] if isinstance(given.get("hydra.searchpath"), list) else []
    composer = Composer(name, [*(f"file://{path}" for path in own), *typed_path])
    if resume and "experiment" in given and given["experiment"] not in composer.options("experiment"):
        log.info("There is no experiment %s. A resumed run has its own config.", given["experiment"])
        lines = [line for line in lines if line not in choices(lines, ["experiment"])]
    plugins = _load_named_plugins(lines, composer)
    for_hydra = [*(f"--config-dir={path}" for path in own), *["-m"] * flags.multirun, *questions]
    sweep = None if questions else sweep
    return CommandLine(arguments, lines, composer, plugins, for_hydra, resume, sweep, trust == "true")


def _split(arguments: list[str]) -> tuple[argparse.Namespace, list[str], list[str]]:
    """The flags that are read here, those such as --help that Hydra answers, and the overrides."""
    flags: list[str] = []
    settings: list[str] = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        (flags if argument.startswith("-") or before in _TAKE_A_VALUE else settings).append(argument)
    parser = argparse.ArgumentParser("seq2lab train", add_help=False)
    for names in _READ_HERE:
        parser.add_argument(*names)
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    options, others = parser.parse_known_args(flags, argparse.Namespace(config_name="config"))
    if options.config_dir and not Path(options.config_dir).is_dir():
        raise UserError(f"There is no folder {options.config_dir}. Check --config-dir.")
    return options, [*others, "--cfg", options.cfg] if options.cfg else others, settings


def _load_named_plugins(lines: list[str], composer: Composer) -> list[str]:
    """Those of the command line, or else of its experiment or sweep. Hydra then offers their parts."""
    typed = by_key(lines).get("plugins")
    if typed and typed.is_sweep_override():
        raise UserError(f"{typed.input_line} is a sweep. Write a list, as in plugins=[a.py,b.py].")
    with plain_errors(lines, composer):
        named = typed.value() if typed else composer.preview(lines).get("plugins")
    if loaded := load_plugins(plugin_paths(named)):
        store_parts()
    return loaded


def plugin_paths(named: Any) -> list[Path]:
    files = [named] if isinstance(named, str | int | float) else named or []
    return [Path(str(file)).expanduser().resolve() for file in files]


def _chosen_sweep(lines: list[str]) -> tuple[str | None, list[str]]:
    """The sweep's name, and the overrides with a sweep file's path turned into an option of the group."""
    if not (chosen := by_key(lines).get("sweep")):
        return None, lines
    if chosen.is_sweep_override():
        raise UserError(f"{chosen.input_line} names several sweeps. Run them one after the other.")
    path = Path(str(chosen.value()))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return str(chosen.value()), lines
    # Under a name that Hydra's grammar can read.
    ConfigStore.instance().store("from_file", _read_sweep(path.expanduser()), "sweep", "_global_")
    return path.stem, ["sweep=from_file", *(line for line in lines if "sweep" not in by_key([line]))]


def _read_sweep(path: Path) -> dict[Any, Any]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give sweep= a YAML file's path, or a ready sweep's name.")
    try:
        with plain_errors([], Composer()):
            content: Any = OmegaConf.to_container(OmegaConf.load(path))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not in UTF-8. Save it in that encoding.") from None
    if not content or isinstance(content, list):
        kind = "a list" if content else "empty"
        raise UserError(f"{path} is {kind}. A sweep file has the keys `grid` and `variants`.")
    if {"method", "parameters"} <= content.keys():
        raise UserError(f"{path} is a sweep for W&B's agent. Start it with `wandb sweep`.")
    if not isinstance(content.get("defaults", []), list):
        raise UserError(f"In {path}, defaults is a list, as in `defaults: [override /model/encoder: lstm]`.")
    for key, value in content.items():
        is_choice = key in GROUPS and not isinstance(value, dict)
        if is_choice or "." in str(key) or (key == "seed" and isinstance(value, list)):
            raise UserError(f"In {path}, move {key} into the grid. One value there holds for all the jobs.")
    return content
