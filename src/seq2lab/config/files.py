"""Where Hydra finds its configs, and composing them."""

import secrets
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from seq2lab.config.overrides import CLASS_GROUPS, as_typed, force_added, parse, with_targets
from seq2lab.config.parts import store_parts
from seq2lab.runs import slurm

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds these folders inside the package; a checkout, at its top.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]
CONF, SWEEPS = _HOME / "conf", _HOME / "sweeps"
STORED = "stored_run"  # the name under which Hydra finds the config of --config-path
SCHEDULER_KEYS = ("warmup_steps", "decay_share")  # the scheduler's, though they are in `optimizer`


def register(arguments: Sequence[str] = ()) -> None:
    """Give Hydra the options that lie outside conf/, and the name of a new run's folder."""
    store = ConfigStore.instance()
    for path in SWEEPS.glob("*.yaml"):
        store.store(path.stem, OmegaConf.load(path), group="sweep", package="_global_")
    store_parts(CONF)
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    name = slurm.run_name(list(arguments), Path("runs")) or name
    OmegaConf.register_new_resolver("run_name", lambda: name, replace=True)
    OmegaConf.register_new_resolver("only_for", _only_for, replace=True)


def _only_for(group: str, option: str, value: Any, *, _root_: DictConfig) -> Any:
    """${only_for:optimizer,adamw,0.3} is 0.3 with AdamW, and null with any other optimizer."""
    return value if OmegaConf.select(_root_, f"{group}.name", default=None) == option else None


class Composer:
    """Composes configs as `hydra.main` does with these values of --config-name and --config-dir."""

    def __init__(self, config_name: str = "config", config_dir: str | None = None) -> None:
        self.config_name = config_name
        self.config_dir = config_dir and str(Path(config_dir).absolute())
        self._previews: dict[tuple[str, ...], DictConfig] = {}

    def compose(self, lines: list[str]) -> DictConfig:
        return self._compose(self.config_name, self.complete(lines))

    def complete(self, lines: list[str]) -> list[str]:
        """The overrides with those that they imply."""
        lines = _with_no_callbacks(lines)
        if self.config_name == STORED:
            return lines
        lines = with_targets(_with_own_attention(lines))
        if not (files := self.files_among(parse(lines))):
            return lines
        for group in CLASS_GROUPS:
            if "_target_" in self.preview(files)[group]:
                lines = self._with_class_of(files, group, lines)
        return lines

    def preview(self, choices: list[str]) -> DictConfig:
        """What the chosen files say. Built-in parts stand in for theirs, which may not be registered yet."""
        parts = ["model/encoder=lstm", "model/attention=none", "model/decoder=luong", "model/output=softmax"]
        if (key := tuple(choices)) not in self._previews:
            self._previews[key] = self._compose("config", [*parts, *_with_no_callbacks(choices)])
        return self._previews[key]

    def options(self, group: str) -> list[str]:
        with _initialized():
            loader = GlobalHydra.instance().config_loader()
            return loader.get_group_options(group, overrides=self._search_path([]))

    @staticmethod
    def files_among(overrides: list[Override]) -> list[str]:
        """Those that choose the experiment and the sweep."""
        chosen = [each for each in overrides if each.key_or_group in ("experiment", "sweep")]
        return [str(each.input_line) for each in chosen if not each.is_sweep_override()]

    def _with_class_of(self, files: list[str], group: str, lines: list[str]) -> list[str]:
        """A file's `_target_` replaces the default option. The command line's choice replaces both."""
        given = dict(line.partition("=")[::2] for line in lines)
        if group not in given:
            return [f"{group}=custom", *force_added(lines, (f"{group}.",))]
        theirs = self.preview([*files, f"{group}=custom"])[group]
        is_same = given[group] == "custom" and given.get(f"++{group}._target_") in (None, theirs._target_)
        if is_same or f"~{group}._target_" in given or "," in given[group]:
            return lines
        option = as_plain(self.preview([f"{group}={given[group]}"]))[group]
        undone = [
            f"++{group}.{key}={as_typed(option[key], quoted=True)}" if key in option else f"~{group}.{key}"
            for key in theirs
            if key not in SCHEDULER_KEYS and (key in option or theirs[key] is not None)
        ]
        return [*undone, *lines]

    def _compose(self, name: str, lines: list[str]) -> DictConfig:
        with _initialized():
            return hydra.compose(name, [*self._search_path(lines), *lines], return_hydra_config=True)

    def _search_path(self, lines: list[str]) -> list[str]:
        """Hydra's Compose API has no --config-dir, and reads only the first hydra.searchpath."""
        if not self.config_dir:
            return []
        typed: Any = [each.value() for each in parse(lines) if each.key_or_group == "hydra.searchpath"]
        paths = [f"file://{self.config_dir}", *(typed[0] if typed else [])]
        return [f"hydra.searchpath={as_typed(paths, quoted=True)}"]


def _initialized() -> AbstractContextManager[None]:
    if GlobalHydra.instance().is_initialized():  # within hydra.main
        return nullcontext()
    return hydra.initialize_config_dir(str(CONF), job_name="seq2lab", version_base="1.3")


def _with_no_callbacks(lines: list[str]) -> list[str]:
    """Hydra takes no null for a group, but it takes an empty list."""
    return ["callbacks=[]" if line == "callbacks=null" else line for line in lines]


def _with_own_attention(lines: list[str]) -> list[str]:
    """A decoder's file may choose its attention, but an experiment's choice would win over that of a file."""
    given = dict(line.partition("=")[::2] for line in lines)
    files = {path.stem: path for path in (CONF / "model" / "decoder").glob("*.yaml")}
    if "model/attention" in given or not (file := files.get(given.get("model/decoder", ""))):
        return lines
    choices = OmegaConf.select(OmegaConf.load(file), "defaults", default=[])
    own = [choice[key] for choice in choices if (key := "override /model/attention") in choice]
    return [*(f"model/attention={name}" for name in own), *lines]


def compose(overrides: list[str]) -> dict[str, Any]:
    """The resolved config that these overrides give."""
    register()
    return as_plain(Composer().compose(overrides))


def as_plain(composed: DictConfig) -> dict[str, Any]:
    """The job's part of a config, resolved."""
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return cast(dict[str, Any], OmegaConf.to_container(settings, resolve=True, throw_on_missing=True))
