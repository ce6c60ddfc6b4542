"""Parts that have no file in conf/ as options of Hydra's groups: those of plugin files and of packages."""

import json
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from seq2lab.registry import NETWORK_KINDS, installed, lookup, registered
from seq2lab.settings import keywords_of


def store_parts(conf: Path) -> None:
    store = ConfigStore.instance()
    for kind in NETWORK_KINDS:
        group = f"model/{kind}"
        modules = {entry.name: find_spec(entry.module) for entry in installed(kind)}
        for name in {*registered(kind), *modules} - {path.stem for path in (conf / group).glob("*.yaml")}:
            option: Any = {"model": {kind: {"name": name}}}
            with suppress(Exception):  # a broken part stops only the runs that choose it, in the builder
                option = _option(kind, name, conf)
            # A package may keep the settings in NAME.yaml, beside the module that defines the part.
            origin = getattr(modules.get(name), "origin", None)
            if origin and (beside := Path(origin).with_name(f"{name}.yaml")).is_file():
                own = OmegaConf.load(beside)
                option["model"][kind] = OmegaConf.merge(option["model"][kind], own, {"name": name})
            store.store(name, option, group=group, package="_global_")


def defaults_from(group: str, option: Any, conf: Path) -> Any:
    """The option in `conf` whose defaults this one has: itself, or a part's nearest built-in parent."""
    kind = group.replace(".", "/").removeprefix("model/")
    parts = registered(kind) if kind in NETWORK_KINDS else {}
    if option not in parts:
        return option
    parents = [name for base in parts[option].cls.__mro__ for name, part in parts.items() if part.cls is base]
    files = {path.stem for path in (conf / "model" / kind).glob("*.yaml")}
    return next((name for name in (option, *parents) if name in files), option)


def _option(kind: str, name: str, conf: Path) -> dict[str, Any]:
    """The YAML that the part would have. A subclass of a built-in part starts from that part's file."""
    from seq2lab.models.build import settings_of  # torch takes seconds, which --help need not wait for

    cls, shorthands = lookup(kind, name).cls, _read(conf / "config.yaml")["model"]
    path = conf / "model" / kind / f"{defaults_from(kind, name, conf)}.yaml"
    parent, file = (lookup(kind, path.stem).cls, _read(path)) if path.is_file() else (object, {})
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


def _read(path: Path) -> Any:
    return yaml.safe_load(path.read_bytes())
