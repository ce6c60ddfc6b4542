"""Fine-tuning a pretrained model: the defaults that it brings, and the settings that it refuses."""

from collections.abc import Iterable
from typing import Any

from seq2lab.config.files import STORED, Composer, as_plain, with_defaults
from seq2lab.errors import UserError
from seq2lab.runs.dotted import flatten

ADJUSTABLE = ("model.dropout", "model.normaliser")


def tuning_defaults(network: dict[str, Any]) -> list[str]:
    """The override that chooses the defaults for this network. One from scratch needs none."""
    if "pretrained" not in network:
        return []
    return [f"fine_tuning={'t5' if network['pretrained']['name'].endswith('t5') else 'pretrained'}"]


def with_pretrained(
    config: dict[str, Any], network: dict[str, Any], lines: list[str], base: list[str], composer: Composer
) -> dict[str, Any]:
    """`config`, which the overrides in `lines` gave, for fine-tuning a model with this `network`.

    `base` chooses only its task and data, whose sizes and tokenizers give way in silence.
    """
    typed = [line.partition("=")[0].lstrip("+~").replace("/", ".") for line in lines]
    _refuse_architecture(typed)
    if composer.config_name != STORED:
        defaults = tuning_defaults(network)
        composed = composer.compose([*defaults, *lines])
        if {"experiment", "sweep"} & {*typed}:
            usual = composer.compose([*defaults, *base])
            before, after = (flatten(as_plain(each, resolve=False)) for each in (usual, composed))
            _refuse_architecture(key for key in after if after[key] != before.get(key))
        tuned = with_defaults(as_plain(composed))
        config = config | {key: tuned[key] for key in ("model", "loss", "optimizer", "trainer", "search")}
    own, asked = network["pretrained"], config["model"]
    dropout = own["dropout"] if asked.get("dropout") is None else asked["dropout"]
    normaliser = asked.get("normaliser") or network.get("normaliser", "softmax")
    model = {"pretrained": own | {"dropout": dropout}, "dropout": dropout, "normaliser": normaliser}
    return config | {"model": model, "tokenizer": {"name": "pretrained"}}


def _refuse_architecture(keys: Iterable[str]) -> None:
    for key in keys:
        if key.startswith(("model.", "tokenizer")) and not key.startswith(ADJUSTABLE):
            raise UserError(
                f"A pretrained model brings its own architecture and tokenizer. Do not set {key}, here or in "
                f"an experiment. Only {' and '.join(ADJUSTABLE)} apply to it."
            )
