"""What may leave the machine unasked: numbers, seq2lab's own words, and three of the built-in corpora.

Everything here is an allow-list, so a new setting or corpus is private until it is added.
"""

import hashlib
import html
import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from seq2lab.data.datasets.catalogue import Multi30k
from seq2lab.data.datasets.multi30k import are_published
from seq2lab.errors import UserError

WITHHELD = "(withheld)"

_WORD = r"[\w-]+"
_LANGUAGE = r"[a-z]{2,3}([_-][A-Z][A-Za-z]{1,3})?"
_LANGUAGES = rf"{_LANGUAGE}([_-]{_LANGUAGE})?"
# The settings whose text is public, and the form that it must have. Both are regular expressions.
PUBLIC_SETTINGS = {
    r"(data|tokenizer|optimizer|scheduler|model\.\w+)\.name": _WORD,
    r".*\._target_": r"(torch|lightning)\.[\w.]+",
    r".*\.(monitor|mode|interval)": r"min|max|step|epoch|(train|val)/\w+",
    r"model\.(\w+\.)?(cell|summary|deep_output|normaliser|self_attention)": _WORD,
    r"trainer\.(accelerator|precision)": _WORD,
    r"validation\.(bleu_tokenizer|select_by)|task\.(name|source|metrics)": _WORD,
    r"model\.encoder\.backbone": r"(facebook/dinov2-small|microsoft/resnet-50)(@[0-9a-f]+)?",  # not a user's
    "init_from": r"hf:(google|google-t5|facebook|Helsinki-NLP)/[\w.-]+@[0-9a-f]+",  # likewise
    "experiment": (  # the presets that come with seq2lab; a comparison's label may name one
        r"none|textbook|reference|autoencoder|multi30k(_best|_transformer)?|cmudict|cnndm|flickr8k"
        r"|g2p2020|americasnlp"
        r"|(bahdanau|cho|sutskever|luong|xu|see|wu)201\d"
    ),
    r"data\.(source|target)_lang": _LANGUAGE,
    r"data\.(encoding|overlap_by|lists|unicode)|search\.no_repeat_unit|init_vocabulary": _WORD,
    r"logger\.(name|mode|entity|project|group|tags)": r".*",  # typed for W&B
    r".*": "auto|",
}
# Test sets go by their numbers, since their names are those of a user's files.
_PUBLIC_SCORE = r"((train|val|valid|test)(_\d+)?/([\w-]+/)?)?((first_sentences|new_ngrams)\.)?\w+"
# Names that seq2lab makes up: a default folder's, and those of runs without a variant.
_GENERATED_NAME = (
    r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_[0-9a-f]{4}|slurm-[\d_]+_[0-9a-f]{8}(-\d+)?|base|comparison"
)
_PLAIN_VALUE = r"true|false|null|[-+\d.,\[\]e]+"


class Privacy:
    """Decides which texts about some runs are public. `runs` maps their folders to their configs."""

    def __init__(self, runs: Mapping[Path, Mapping[str, Any]]) -> None:
        settings = [setting for config in runs.values() for setting in _settings(config)]
        withheld = [(key, value) for key, value in settings if not _is_public(key, value)]
        # A fine-tuned model can repeat what it was first trained on.
        adds_text = any(re.fullmatch(r"init_from|data\.(?!root$).*", key) for key, _ in withheld)
        corpora = (config.get("data", {}) for config in runs.values())
        self.text_is_public = not adds_text and all(map(_is_public_corpus, corpora))
        self._keys = {part for key, _ in settings for part in key.split(".")}
        self._withheld_keys = {key.split(".")[-1] for key, _ in withheld}
        self._words = {value for key, value in settings if isinstance(value, str) and _is_public(key, value)}
        parents = {path.parent for folder in runs for path in (folder, folder.resolve())}
        self._paths = {f"{parent}{os.sep}" for parent in parents if parent.name}
        self._paths |= {str(value) for _, value in withheld if os.sep in str(value)}
        # The jobs of a sweep share this, and W&B never learns it.
        self._salt = os.fsencode(next(iter(runs)).resolve().parent)

    def allows(self, text: str) -> bool:
        """Whether a text about the runs, such as a page, is public as a whole."""
        return (
            self.text_is_public
            and not any(path in text or html.escape(path) in text for path in self._paths)
            and not any(f"{key}=" in text for key in self._withheld_keys)
        )

    def name(self, name: str) -> str:
        """A run's, group's or variant's name, with one code in place of all its private words."""
        if self.allows(name):
            return name
        words = name.split()
        private = " ".join(word for word in words if not self._is_public_word(word))
        code = hashlib.sha256(self._salt + private.encode(errors="replace")).hexdigest()[:8]
        return " ".join([*([f"private-{code}"] if private else []), *filter(self._is_public_word, words)])

    def key(self, key: str) -> str:
        """With a code for the corpus in val/CORPUS/bleu or test_bleu_of_CORPUS, unless that is a language."""

        def public(corpus: re.Match[str]) -> str:
            is_own = "corpora" in self._keys and not re.fullmatch(_LANGUAGES, corpus[0])
            return self.name(corpus[0]) if is_own else corpus[0]

        return re.sub(r"(?<=/)[^/]+(?=/)" if "/" in key else r"(?<=_of_).+?(?=(_sd)?$)", public, key)

    def keys(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        return {self.key(key): score for key, score in scores.items()}

    def _is_public_word(self, word: str) -> bool:
        if "=" not in word:
            return word in self._words or bool(re.fullmatch(_GENERATED_NAME, word))
        key, value = word.rstrip(",").split("=", 1)
        parts = re.split(r"[./]", key.lstrip("+"))
        return (
            self._keys.issuperset(parts)
            and parts[-1] not in self._withheld_keys
            and (value in self._words or bool(re.fullmatch(_PLAIN_VALUE, value)))
        )


def public_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The config with `WITHHELD` in place of each private value."""
    public: dict[str, Any] = {}
    for key, value in config.items():
        if _is_section(prefix, value):
            public[key] = public_config(value, f"{prefix}{key}.")
        else:
            public[key] = value if _is_public(f"{prefix}{key}", value) else WITHHELD
    return public


def public_scores(scores: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers and the metrics' signatures. Any corpora's names must have gone through `Privacy.keys`."""
    return {
        key: value
        for key, value in scores.items()
        if re.fullmatch(_PUBLIC_SCORE, key) and (isinstance(value, int | float) or key.endswith("signature"))
    }


def _is_public_corpus(data: Mapping[str, Any]) -> bool:
    if data.get("name") != "multi30k" or not data.get("root"):  # a download is checked when it arrives
        return data.get("name") in ("phrasebook", "multi30k", "shapes")
    try:
        corpus = Multi30k(**{key: data[key] for key in data.keys() & {"root", "source_lang", "target_lang"}})
        return are_published(chain(*corpus.files().values()))
    except (UserError, OSError):
        return False


def _settings(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if _is_section(prefix, value):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_section(prefix: str, value: Any) -> bool:
    """A mapping below `data` is one value, since its keys would be the user's words."""
    return isinstance(value, Mapping) and prefix != "data."


def _is_public(key: str, value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(_is_public(key, each) for each in value)
    if isinstance(value, str):
        forms = (form for keys, form in PUBLIC_SETTINGS.items() if re.fullmatch(keys, key))
        return any(re.fullmatch(form, value) for form in forms)
    return value in (None, {}) or isinstance(value, int | float)
