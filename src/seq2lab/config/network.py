"""From the config's `model` section to the settings of a network, and to a stand-in for trials."""

from typing import Any

from seq2lab.core.registry import NETWORK_KINDS
from seq2lab.errors import UserError, suggest
from seq2lab.models.build import DEFAULT_OUTPUT, NETWORK_SETTINGS, build_network
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.runs.relevant import SHORTHANDS
from seq2lab.settings import check, split_name

# Under T5's names and under BART's. A change to these changes the behaviour of every fine-tuned run.
_TINY = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2, "pad_token_id": 0} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}


def read_network(model: dict[str, Any]) -> dict[str, Any]:
    """The `model` section, checked, as a model folder stores it."""
    known = [*SHORTHANDS, *NETWORK_SETTINGS, "pretrained"]
    for name, value in model.items():
        if name not in known:
            advice = suggest(f"model.{name}", [f"model.{key}" for key in known])
            raise UserError(f"There is no setting model.{name}. {advice}")
        if value is not None or "pretrained" not in model:  # which has a dropout of its own
            check(value, SHORTHANDS.get(name, Any), f"model.{name}")
    # Settings at these values are left out, as they are in the checkpoints and checksums of earlier releases.
    unset = [("output", DEFAULT_OUTPUT), ("share_embeddings", False), ("context_gate", False)]
    unset += [("normaliser", "softmax"), ("self_attention", "multihead")]
    spec = {key: value for key, value in model.items() if key not in SHORTHANDS and (key, value) not in unset}
    for kind in () if "pretrained" in model else NETWORK_KINDS:
        split_name(({"output": DEFAULT_OUTPUT} | spec).get(kind), f"model.{kind}")
    return spec


def stand_in(network: dict[str, Any], source_size: int, target_size: int) -> Seq2Seq:
    """The network with fresh weights. For a pretrained one, a tiny one of its family."""
    if "pretrained" not in network:
        return build_network(network, source_size, target_size)
    from seq2lab.models.pretrained import build_pretrained  # which imports transformers

    return build_pretrained(network, _TINY | {"vocab_size": max(source_size, target_size)})
