"""Reading what earlier releases stored as today's code expects it."""

import re
from collections.abc import Collection
from typing import Any, Literal

from seq2lab.data.corpora import PATH_SETTINGS
from seq2lab.runs.dotted import flatten, with_value

# The rules of 0.6.0 that a new run no longer follows. Those in `data` are only for data=files.
_RULES_OF_0_6: dict[str, Any] = {
    "search.no_repeat_unit": "tokens",
    "data.hold_out_lemmas": False,
    "data.group_references": True,
}
# Likewise for 0.3.0. A config that lacks one of these was trained under the value given here.
_RULES_OF_0_3: dict[str, Any] = _RULES_OF_0_6 | {
    "trainer.micro_batch_tokens": None,
    "search.split_sentences": True,
    "validation.whole_lines": True,
    "validation.check_metrics": False,
    "validation.budget": None,
    "data.overlap_by": "source",
    "data.drop_overlap": True,
    "data.drop_markup": False,
    "data.reuse_column": True,
    "data.break_codes": False,
    "data.group_references": False,
}
Release = Literal["0.3.0", "0.6.0"]
EARLIER_RULES: dict[Release, dict[str, Any]] = {"0.3.0": _RULES_OF_0_3, "0.6.0": _RULES_OF_0_6}
# 0.3.0 stored its default limits as numbers, and applied them whatever they dropped.
EARLIER_LIMITS: dict[str, Any] = {"data.max_length": 100, "data.max_ratio": 6.0}
# Settings that an earlier config lacks, at the values that do what was done then.
_LATER_SETTINGS: dict[str, Any] = {
    "model.output": {"name": "softmax"},
    "model.share_embeddings": False,
    "model.context_gate": False,
    "model.normaliser": "softmax",
    "model.self_attention": "multihead",
    "loss.consistency": 0.0,
    "loss.alignment": 0.0,
    "loss.coverage": 0.0,
    "loss.doubly_stochastic": 0.0,
    "task.source": "sentences",
    "trainer.batch_tokens": None,
    "trainer.both_directions": 0.0,
    "search.min_length": 0,
    "search.max_length": None,
    "search.no_repeat_ngram": 0,
    "tokenizer.sampling": 0.0,
    "tokenizer.bytes": True,
    "trainer.cuda_graphs": False,
    "validation.select_by": None,
    "data.autoencode": False,
    "data.source_prefix": None,
    "data.unicode": "NFC",
    "data.test": None,
    "data.features_column": None,
    "data.images": None,
    "data.lists": None,
    **{f"data.{name}": None for name in PATH_SETTINGS if name.endswith(("_source", "_target"))},
}


def upgrade_config(config: dict[str, Any]) -> dict[str, Any]:
    """A stored config with every setting of today, each at the value under which the run was trained."""
    if "scheduler" not in config and isinstance(config.get("optimizer"), dict):
        optimizer = {"name": "adamw"} | config["optimizer"]
        config = config | {"optimizer": optimizer, "scheduler": {"name": "linear"}, "callbacks": {}}
    if "validation" in config:
        config = config | {"init_vocabulary": config.get("init_vocabulary", "parent")}
        config = config | {"task": config.get("task", {"name": "translation", "metrics": ["bleu", "chrf"]})}
    if "drop_markup" not in config.get("data", {}):
        config = _without_default_encoding(config)
    for key, value in _applicable(config, _RULES_OF_0_3 | _LATER_SETTINGS).items():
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


def has_earlier_rules(config: dict[str, Any], release: Release) -> bool:
    """Whether a stored config has all the rules of this release."""
    settings, rules = flatten(config), _applicable(config, EARLIER_RULES[release])
    return all(settings.get(key, value) == value for key, value in rules.items())


def with_earlier_rules(config: dict[str, Any], chosen: Collection[str], release: Release) -> dict[str, Any]:
    """The config that today's command would have given under `release`. The keys it has `chosen` stay."""
    rules = _applicable(config, EARLIER_RULES[release])
    if release == "0.3.0":
        config = _without_default_encoding(config)
        rules |= {key: value for key, value in EARLIER_LIMITS.items() if flatten(config).get(key) == "auto"}
    for key, value in rules.items():
        if key not in chosen:
            config = with_value(config, key, value)
    return config


def _without_default_encoding(config: dict[str, Any]) -> dict[str, Any]:
    """In 0.3.0, "utf-8" gave way to the encoding that an XML file declares."""
    is_default = isinstance(data := config.get("data"), dict) and data.get("encoding") == "utf-8"
    return with_value(config, "data.encoding", None) if is_default else config


def _applicable(config: dict[str, Any], rules: dict[str, Any]) -> dict[str, Any]:
    """The rules whose section the config has. Of those in `data`, a built-in corpus has only four."""
    rules = {key: value for key, value in rules.items() if isinstance(config.get(key.split(".")[0]), dict)}
    if isinstance(model := config.get("model"), dict) and "pretrained" in model:  # it has none of our parts
        rules = {key: rules[key] for key in rules if not key.startswith(("model.", "tokenizer."))}
    if isinstance(data := config.get("data"), dict) and data.get("name") != "files":
        others = r"data\.(?!autoencode|source_prefix|unicode|test$)"
        return {key: rules[key] for key in rules if not re.match(others, key)}
    return rules
