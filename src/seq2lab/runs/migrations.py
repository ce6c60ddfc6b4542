"""Reading what earlier releases stored as today's code expects it."""

import re
from collections.abc import Collection
from typing import Any

from seq2lab.data.corpora import PATH_SETTINGS
from seq2lab.runs.dotted import flatten, with_value

# Rules that became settings after 0.3.0. A config that lacks one was trained under the value given here.
EARLIER_RULES: dict[str, Any] = {
    "trainer.micro_batch_tokens": None,
    "search.split_sentences": True,
    "validation.whole_lines": True,
    "validation.check_metrics": False,
    "validation.budget": None,
    # The built-in corpora are prepared as they always were, so these are only for data=files.
    "data.overlap_by": "source",
    "data.drop_overlap": True,
    "data.drop_markup": False,
    "data.reuse_column": True,
    "data.break_codes": False,
    "data.group_references": False,
}
# 0.3.0 stored its default limits as numbers, and applied them whatever they dropped.
EARLIER_LIMITS: dict[str, Any] = {"data.max_length": 100, "data.max_ratio": 6.0}
# Settings that an earlier config lacks, at the values that do what was done then.
_LATER_SETTINGS: dict[str, Any] = {
    "model.output": {"name": "softmax"},
    "model.share_embeddings": False,
    "model.context_gate": False,
    "loss.consistency": 0.0,
    "loss.coverage": 0.0,
    "loss.doubly_stochastic": 0.0,
    "task.source": "sentences",
    "trainer.batch_tokens": None,
    "trainer.both_directions": 0.0,
    "search.min_length": 0,
    "search.no_repeat_ngram": 0,
    "tokenizer.sampling": 0.0,
    "trainer.cuda_graphs": False,
    "validation.select_by": None,
    "data.autoencode": False,
    "data.features_column": None,
    "data.images": None,
    **{f"data.{name}": None for name in PATH_SETTINGS if name.endswith(("_source", "_target"))},
}


def upgrade_config(config: dict[str, Any]) -> dict[str, Any]:
    """A stored config with every setting of today, each at the value under which the run was trained."""
    if "scheduler" not in config and isinstance(config.get("optimizer"), dict):
        optimizer = {"name": "adamw"} | config["optimizer"]
        config = config | {"optimizer": optimizer, "scheduler": {"name": "linear"}, "callbacks": {}}
    if "validation" in config:
        config = config | {"task": config.get("task", {"name": "translation", "metrics": ["bleu", "chrf"]})}
    if "drop_markup" not in config.get("data", {}):
        config = _without_default_encoding(config)
    for key, value in _applicable(config, EARLIER_RULES | _LATER_SETTINGS).items():
        section, name = key.split(".")
        config = with_value(config, key, config[section].get(name, value))
    if isinstance(model := config.get("model"), dict) and "modern" in model:
        config = with_value(config, "model.deep_output", model.get("deep_output", model["modern"]))
    return config


def upgrade_result(result: dict[str, Any]) -> dict[str, Any]:
    """A stored result with every key of today. 0.1.0 named its code only by the release and the commit."""
    release = dict(result.get("versions", {})).get("seq2lab", "unknown")
    commit = re.sub(r"(?<=^[0-9a-f]{7})[0-9a-f]+", "", result.get("commit") or "")
    code = result.get("model_code") or (f"{release}@{commit}" if commit else release)
    return {"threads": None, "split_lines": 0} | result | {"model_code": code}


def has_earlier_rules(config: dict[str, Any]) -> bool:
    """Whether a stored config has all the rules of 0.3.0."""
    settings = flatten(config)
    return all(settings.get(key, value) == value for key, value in _applicable(config, EARLIER_RULES).items())


def with_earlier_rules(config: dict[str, Any], chosen: Collection[str]) -> dict[str, Any]:
    """The config that today's command would have given under 0.3.0. The keys that it has `chosen` stay."""
    limits = {key: value for key, value in EARLIER_LIMITS.items() if flatten(config).get(key) == "auto"}
    for key, value in (_applicable(config, EARLIER_RULES) | limits).items():
        if key not in chosen:
            config = with_value(config, key, value)
    return _without_default_encoding(config)


def _without_default_encoding(config: dict[str, Any]) -> dict[str, Any]:
    """In 0.3.0, "utf-8" gave way to the encoding that an XML file declares."""
    is_default = isinstance(data := config.get("data"), dict) and data.get("encoding") == "utf-8"
    return with_value(config, "data.encoding", None) if is_default else config


def _applicable(config: dict[str, Any], rules: dict[str, Any]) -> dict[str, Any]:
    """The rules whose section the config has. Of those in `data`, a built-in corpus has only `autoencode`."""
    rules = {key: value for key, value in rules.items() if isinstance(config.get(key.split(".")[0]), dict)}
    if isinstance(data := config.get("data"), dict) and data.get("name") != "files":
        return {key: rules[key] for key in rules if key == "data.autoencode" or not key.startswith("data.")}
    return rules
