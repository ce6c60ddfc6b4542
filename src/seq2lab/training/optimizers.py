"""From the config's `optimizer` section to a torch optimizer."""

from typing import Any

from torch import nn, optim

from seq2lab import fast_paths
from seq2lab.config.schema import TrainerSettings
from seq2lab.errors import UserError
from seq2lab.runs.relevant import SCHEDULER_KEYS
from seq2lab.settings import NonNegative, Positive, Rate, check, split_name
from seq2lab.training.targets import TARGET, call, find_target

OPTIMIZERS = {"adamw": optim.AdamW, "adam": optim.Adam, "sgd": optim.SGD, "adadelta": optim.Adadelta}
_RANGES = {
    "lr": Positive,
    "embedding_lr_factor": Positive,
    "weight_decay": NonNegative,
    "betas": tuple[Rate, ...],
}


def build_optimizer(network: nn.Module, config: dict[str, Any]) -> optim.Optimizer:
    """Its groups are the embeddings, the vectors (biases and gains) and the matrices, in this order."""
    if TARGET in config:
        kind, options = find_target(config, "optimizer"), dict(config)
        del options[TARGET]
    else:
        name, options = split_name(config, "optimizer", OPTIMIZERS)
        kind = OPTIMIZERS[name]
        check(options.get("lr"), Positive, "optimizer.lr")
        check(options.get("betas"), tuple[Rate, Rate] | None, "optimizer.betas")
    options = {
        key: check(value, _RANGES.get(key, Any), f"optimizer.{key}")
        for key, value in options.items()
        if value is not None and key not in SCHEDULER_KEYS
    }
    factor = options.pop("embedding_lr_factor", 1.0)
    optimizer = call(kind, options, "optimizer", _parameter_groups(network))
    if not isinstance(optimizer, optim.Optimizer):
        raise UserError(f"optimizer._target_ must be a torch optimizer, and {config[TARGET]} is not.")
    embeddings, vectors, _ = optimizer.param_groups
    for group in (embeddings, vectors):
        if factor != 1:
            group["lr"] *= factor
    if "weight_decay" in vectors:
        vectors["weight_decay"] = 0.0
    return optimizer


def fastest_form(config: dict[str, Any], trainer: TrainerSettings) -> dict[str, bool]:
    """The option that makes torch update all weights in one kernel, where that is right and not yet chosen.

    Without it, torch takes its `foreach` form on a GPU.
    """
    name = config.get("name")
    gains = name == "adamw" or (trainer.cuda_graphs and name in ("adam", "sgd"))
    # With float16, Lightning would leave the gradients scaled for a fused optimizer, and spoil clipping.
    is_right = trainer.precision != "16-mixed" and not config.keys() & {"fused", "foreach"}
    return {"fused": True} if gains and is_right and fast_paths.enabled("adamw") else {}


def keep_settings(optimizer: optim.Optimizer, config: dict[str, Any]) -> None:
    """Let the settings of a resumed run count, and not those that its checkpoint would restore."""
    keys = {*config, "lr", "initial_lr", "name", "fused"}
    current = [{key: group[key] for key in keys & group.keys()} for group in optimizer.param_groups]

    def with_current(_: optim.Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
        groups = [old | new for old, new in zip(saved["param_groups"], current, strict=True)]
        return saved | {"param_groups": groups}

    optimizer.register_load_state_dict_pre_hook(with_current)


def _parameter_groups(network: nn.Module) -> list[dict[str, Any]]:
    tables = [module.weight for module in network.modules() if isinstance(module, nn.Embedding)]
    tables = list(dict.fromkeys(tables))
    others = [weight for weight in network.parameters() if not any(weight is table for table in tables)]
    return [
        {"name": "embeddings", "params": tables},
        {"name": "vectors", "params": [weight for weight in others if weight.dim() <= 1]},
        {"name": "matrices", "params": [weight for weight in others if weight.dim() > 1]},
    ]
