"""Where Hydra finds its configs, those of plugins' and packages' parts too, and composing them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.plugins.config_source import ConfigSource
from omegaconf import MISSING, DictConfig, OmegaConf

from seq2lab.config.overrides import CLASS_GROUPS, as_typed, choices, typed_values, with_targets
from seq2lab.core.registry import NETWORK_KINDS, installed, lookup, registered
from seq2lab.runs import slurm
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import new_folder_name
from seq2lab.settings import keywords_of

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds these folders inside the package; a checkout, at its top.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]
CONF, SWEEPS = _HOME / "conf", _HOME / "sweeps"
GROUPS = ["sweep", *sorted({path.parent.relative_to(CONF).as_posix() for path in CONF.glob("*/**/*.yaml")})]
STORED = "stored_run"  # the name under which Hydra finds a run's stored config
# In a preview, these take the place of parts whose plugins may not be loaded yet.
_STAND_INS = ("model/encoder=lstm", "model/attention=none", "model/decoder=luong", "model/output=softmax")


def register(arguments: Sequence[str] = ()) -> None:
    """Give Hydra the options that lie outside conf/, and the name of a new run's folder."""
    store = ConfigStore.instance()
    for path in SWEEPS.glob("*.yaml"):
        store.store(path.stem, OmegaConf.load(path), group="sweep", package="_global_")
    store_parts()
    name = slurm.run_name(list(arguments), Path("runs")) or new_folder_name()
    OmegaConf.register_new_resolver("run_name", lambda: name, replace=True)
    OmegaConf.register_new_resolver("only_for", _only_for, replace=True)
    OmegaConf.register_new_resolver("unless", _unless, replace=True)
    OmegaConf.register_new_resolver("for_width", _for_width, replace=True)


def _only_for(group: str, option: str, value: Any, *, _root_: DictConfig) -> Any:
    """${only_for:optimizer,adamw,0.3} is 0.3 with AdamW, or else null. A part's subclass counts as it."""
    chosen = OmegaConf.select(_root_, f"{group}.name", default=None)
    return value if defaults_from(group, chosen) == option else None


def _unless(key: str, value: Any, *, _root_: DictConfig) -> Any:
    """${unless:trainer.batch_tokens,64} is 64, or null once that key is set."""
    return value if OmegaConf.select(_root_, key, default=None) is None else None


def _for_width(rate: float, width: int, *, _root_: DictConfig) -> float | None:
    """${for_width:0.003,128} is 0.003 at 128 units, and falls with their root (Vaswani et al. 2017)."""
    units = OmegaConf.select(_root_, "model.decoder.hidden_size")
    return float(f"{rate * (width / units) ** 0.5:.2g}") if isinstance(units, int) and units > 0 else None


class Composer:
    """Composes configs as `hydra.main` does. `search_path` has the user's own folders of configs."""

    def __init__(self, config_name: str = "config", search_path: Sequence[str] = ()) -> None:
        self.config_name = config_name
        self.search_path = list(search_path)
        path = f"hydra.searchpath={as_typed(self.search_path, quoted=True)}"
        self._searching = [path] if search_path else []  # Hydra's Compose API has no --config-dir
        self._previews: dict[tuple[str, ...], dict[str, Any]] = {}

    def compose(self, lines: list[str]) -> DictConfig:
        return self._compose(self.config_name, self.complete(lines))

    def complete(self, lines: list[str]) -> list[str]:
        """The overrides with those that they imply. A file's `_target_` counts as if it had been typed."""
        lines = _with_no_callbacks(lines)
        if self.config_name == STORED:
            return lines
        in_files = flatten(self.preview(lines))
        keys = [f"{group}._target_" for group in CLASS_GROUPS]
        targets = [f"{key}={in_files[key]}" for key in keys if in_files.get(key)]
        return with_targets([*targets, *_own_attention(lines), *lines])

    def preview(self, lines: list[str], groups: Sequence[str] = ("experiment", "sweep")) -> dict[str, Any]:
        """The unresolved config under only those `lines` that choose one file of `groups`, if any do."""
        files = tuple(choices(_with_no_callbacks(lines), groups))
        if files and files not in self._previews:
            self._previews[files] = as_plain(self._compose("config", [*_STAND_INS, *files]), resolve=False)
        return self._previews.get(files, {})

    def options(self, group: str) -> list[str]:
        with _initialized():
            loader = GlobalHydra.instance().config_loader()
            return loader.get_group_options(group, overrides=self._searching)

    def _compose(self, name: str, lines: list[str]) -> DictConfig:
        with _initialized():
            return hydra.compose(name, [*self._searching, *lines], return_hydra_config=True)


@contextmanager
def _initialized() -> Iterator[None]:
    is_within_main = GlobalHydra.instance().is_initialized()
    with (
        nullcontext() if is_within_main else hydra.initialize_config_dir(str(CONF), "seq2lab", "1.3"),
        packages_found(),
    ):
        yield


def packages_found() -> AbstractContextManager[object]:
    """By itself Hydra overlooks `# @package` after a `---`, a comment or a byte order mark."""
    read = ConfigSource._get_header_dict

    def read_package(text: str) -> dict[str, str | None]:
        return read("\n".join(re.findall(r"^[\ufeff \t-]*(#\s*@package +\S+)", text, re.MULTILINE)))

    return patch.object(ConfigSource, "_get_header_dict", staticmethod(read_package))


def _with_no_callbacks(lines: list[str]) -> list[str]:
    """Hydra takes no null for a group, but it takes an empty list."""
    return ["callbacks=[]" if line == "callbacks=null" else line for line in lines]


def _own_attention(lines: list[str]) -> list[str]:
    """A typed decoder's choice of attention as an override, so that it wins over an experiment's choice."""
    given = typed_values(lines)
    if "model/attention" in given or "model/decoder" not in given:
        return []
    defaults = option_settings("model/decoder", given["model/decoder"]).get("defaults", [])
    key = "override /model/attention"
    return [f"model/attention={each[key]}" for each in defaults if key in each]


def option_settings(group: str, option: str) -> dict[str, Any]:
    """What the file in conf/ of the option, or of its parent, sets, by dotted keys. Nothing, without one."""
    if not (path := CONF / group / f"{defaults_from(group, option)}.yaml").is_file():
        return {}
    text = path.read_text(encoding="utf-8")
    section = "" if text.startswith("# @package _global_") else f"{group.replace('/', '.')}."
    return flatten(yaml.safe_load(text), section)


def with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """In `optimizer`, null stands for the default of the chosen optimizer or scheduler."""
    if not isinstance(config.get("optimizer"), dict):
        return config
    chosen, settings = flatten(config), {}
    defaults = option_settings("optimizer", chosen.get("optimizer.name", "custom"))
    defaults |= option_settings("scheduler", chosen.get("scheduler.name", "custom"))
    for name, value in config["optimizer"].items():
        if value is not None or f"optimizer.{name}" in defaults:
            settings[name] = defaults[f"optimizer.{name}"] if value is None else value
    return config | {"optimizer": settings}


def compose(overrides: list[str], resolve: bool = True) -> dict[str, Any]:
    """The config that these overrides give."""
    register()
    return as_plain(Composer().compose(overrides), resolve)


def as_plain(composed: DictConfig, resolve: bool = True) -> dict[str, Any]:
    """The job's part of a config."""
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return cast(dict[str, Any], OmegaConf.to_container(settings, resolve=resolve, throw_on_missing=resolve))


def store_parts() -> None:
    """Make each part that has no file in conf/ an option of its group."""
    store = ConfigStore.instance()
    for kind in NETWORK_KINDS:
        group = f"model/{kind}"
        modules = {entry.name: find_spec(entry.module) for entry in installed(kind)}
        for name in {*registered(kind), *modules} - built_in(group):
            option: Any = {"model": {kind: {"name": name}}}
            with suppress(Exception):  # a broken part stops only the runs that choose it, in the builder
                option = _option(kind, name)
            # A package may keep the settings in NAME.yaml, beside the module that defines the part.
            origin = getattr(modules.get(name), "origin", None)
            if origin and (beside := Path(origin).with_name(f"{name}.yaml")).is_file():
                own = OmegaConf.load(beside)
                option["model"][kind] = OmegaConf.merge(option["model"][kind], own, {"name": name})
            store.store(name, option, group=group, package="_global_")


def built_in(group: str) -> set[str]:
    """The group's options that have a file in conf/."""
    return {path.stem for path in (CONF / group).glob("*.yaml")}


def defaults_from(group: str, option: Any) -> Any:
    """The option in conf/ whose defaults this one has: itself, or a part's nearest built-in parent."""
    kind = group.replace(".", "/").removeprefix("model/")
    parts = registered(kind) if kind in NETWORK_KINDS else {}
    if option not in parts:
        return option
    parents = [name for base in parts[option].cls.__mro__ for name, part in parts.items() if part.cls is base]
    return next((name for name in (option, *parents) if name in built_in(f"model/{kind}")), option)


def _option(kind: str, name: str) -> dict[str, Any]:
    """The YAML that the part would have. A subclass of a built-in part starts from that part's file."""
    from seq2lab.models.build import settings_of  # torch takes seconds, which --help need not wait for

    cls, shorthands = lookup(kind, name).cls, read_yaml(CONF / "config.yaml")["model"]
    path = CONF / "model" / kind / f"{defaults_from(kind, name)}.yaml"
    parent, file = (lookup(kind, path.stem).cls, read_yaml(path)) if path.is_file() else (object, {})
    option: dict[str, Any] = file if "model" in file else {"model": {kind: file}}
    settings = {"name": name}
    for key, parameter in settings_of(kind, name).items():
        if key in option["model"][kind] and keywords_of(parent).get(key) == parameter:
            settings[key] = option["model"][kind][key]
        elif parameter.default is parameter.empty:
            shorthand = "attention_size" if (kind, key) == ("attention", "hidden_size") else key
            settings[key] = f"${{model.{shorthand}}}" if shorthand in shorthands else MISSING
        else:
            with suppress(TypeError, ValueError):  # a default such as a class is no setting
                settings[key] = json.loads(json.dumps(parameter.default, allow_nan=False))
    option["model"][kind] = settings
    if kind == "output" and "tie_embeddings" not in keywords_of(cls):
        option["model"]["tie_embeddings"] = False
    return option


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_bytes())
