"""Where Hydra finds its configs, and composing them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.plugins.config_source import ConfigSource
from omegaconf import DictConfig, OmegaConf

from seq2lab.config.overrides import CLASS_GROUPS, as_typed, choices, typed_values, with_targets
from seq2lab.config.parts import defaults_from, store_parts
from seq2lab.runs import slurm
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import new_folder_name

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
    store_parts(CONF)
    name = slurm.run_name(list(arguments), Path("runs")) or new_folder_name()
    OmegaConf.register_new_resolver("run_name", lambda: name, replace=True)
    OmegaConf.register_new_resolver("only_for", _only_for, replace=True)
    OmegaConf.register_new_resolver("unless", _unless, replace=True)
    OmegaConf.register_new_resolver("for_width", _for_width, replace=True)


def _only_for(group: str, option: str, value: Any, *, _root_: DictConfig) -> Any:
    """${only_for:optimizer,adamw,0.3} is 0.3 with AdamW, or else null. A part's subclass counts as it."""
    chosen = OmegaConf.select(_root_, f"{group}.name", default=None)
    return value if defaults_from(group, chosen, CONF) == option else None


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


def packages_found() -> AbstractContextManager[None]:
    """By itself Hydra overlooks `# @package` after a `---`, a comment or a byte order mark."""
    read = ConfigSource._get_header_dict

    def read_package(text: str) -> dict[str, str | None]:
        return read("\n".join(re.findall(r"^[\ufeff \t-]*(#\s*@package +\S+)", text, re.MULTILINE)))

    return patched(ConfigSource, "_get_header_dict", staticmethod(read_package))


@contextmanager
def patched(owner: type, name: str, method: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, method)
    try:
        yield
    finally:
        setattr(owner, name, original)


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
    if not (path := CONF / group / f"{defaults_from(group, option, CONF)}.yaml").is_file():
        return {}
    text = path.read_text(encoding="utf-8")
    section = "" if text.startswith("# @package _global_") else f"{group.replace('/', '.')}."
    return flatten(yaml.safe_load(text), section)


def optimizer_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """The default settings of the config's optimizer and scheduler, by dotted keys."""
    settings = flatten(config)
    optimizer, scheduler = settings.get("optimizer.name", "custom"), settings.get("scheduler.name", "custom")
    return option_settings("optimizer", optimizer) | option_settings("scheduler", scheduler)


def compose(overrides: list[str]) -> dict[str, Any]:
    """The resolved config that these overrides give."""
    register()
    return as_plain(Composer().compose(overrides))


def as_plain(composed: DictConfig, resolve: bool = True) -> dict[str, Any]:
    """The job's part of a config."""
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return cast(dict[str, Any], OmegaConf.to_container(settings, resolve=resolve, throw_on_missing=resolve))
