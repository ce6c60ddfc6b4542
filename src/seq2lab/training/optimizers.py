"""From the config's `optimizer` and `scheduler` sections to a torch optimizer and its learning rates."""

import inspect
import math
from typing import Any, Literal

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfigType
from torch import nn, optim
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from seq2lab.config.schema import TrainerSettings
from seq2lab.core import fast_paths
from seq2lab.errors import UserError, suggest
from seq2lab.runs.relevant import SCHEDULER_KEYS
from seq2lab.settings import NonNegative, Positive, Rate, check, split_name
from seq2lab.training.targets import TARGET, call, find_target, instantiate

OPTIMIZERS = {"adamw": optim.AdamW, "adam": optim.Adam, "sgd": optim.SGD, "adadelta": optim.Adadelta}
_RANGES = {
    "lr": Positive,
    "embedding_lr_factor": Positive,
    "weight_decay": NonNegative,
    "betas": tuple[Rate, ...],
}


def build_optimizer(network: nn.Module, config: dict[str, Any]) -> Optimizer:
    """Its groups are the embeddings, the vectors (biases and gains) and the matrices, in this order."""
    if TARGET in config:
        kind, options = find_target(config, "optimizer"), config
    else:
        name, options = split_name(config, "optimizer", OPTIMIZERS)
        kind = OPTIMIZERS[name]
        check(options.get("lr"), Positive, "optimizer.lr")
        check(options.get("betas"), tuple[Rate, Rate] | None, "optimizer.betas")
    options = {
        key: check(value, _RANGES.get(key, Any), f"optimizer.{key}")
        for key, value in options.items()
        if value is not None and key not in (TARGET, *SCHEDULER_KEYS)
    }
    factor = options.pop("embedding_lr_factor", 1.0)
    optimizer = call(kind, options, "optimizer", _parameter_groups(network))
    if not isinstance(optimizer, Optimizer):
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
    is_right = trainer.precision != "16-mixed" and not config.keys() & {"fused", "foreach"}
    return {"fused": True} if gains and is_right and fast_paths.enabled("adamw") else {}


def _keep_settings(optimizer: Optimizer, config: dict[str, Any]) -> None:
    """Let the settings of a resumed run count, and not those that its checkpoint would restore."""
    keys = {*config, "lr", "initial_lr", "name", "fused"}
    current = [{key: group[key] for key in keys & group.keys()} for group in optimizer.param_groups]

    def with_current(_: Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
        groups = [old | new for old, new in zip(saved["param_groups"], current, strict=True)]
        return saved | {"param_groups": groups}

    optimizer.register_load_state_dict_pre_hook(with_current)


def _parameter_groups(network: nn.Module) -> list[dict[str, Any]]:
    tables = dict.fromkeys(module.weight for module in network.modules() if isinstance(module, nn.Embedding))
    others = [weight for weight in network.parameters() if weight not in tables]
    return [
        {"name": "embeddings", "params": list(tables)},
        {"name": "vectors", "params": [weight for weight in others if weight.dim() <= 1]},
        {"name": "matrices", "params": [weight for weight in others if weight.dim() > 1]},
    ]


class Constant(LRScheduler):
    """Rises linearly to the peak rate during the warm-up, and stays there. The others override `shape`.

    The rate is a function of the step, so a resumed run may change its length or its peak rate. If a
    callback changes the rate, later rates change by the same factor.
    """

    def __init__(self, optimizer: Optimizer, total_steps: int, warmup_steps: int = 100) -> None:
        self.total_steps = total_steps
        self.warmup_steps = max(1, min(warmup_steps, total_steps // 5))
        self.scales = [1.0] * len(optimizer.param_groups)
        super().__init__(optimizer)

    def shape(self, step: int) -> float:
        """The share of the peak rate for the step after `step` finished ones."""
        return 1.0

    def get_lr(self) -> list[Any]:
        share = min((self.last_epoch + 1) / self.warmup_steps, self.shape(self.last_epoch))
        return [peak * scale * share for peak, scale in zip(self.base_lrs, self.scales, strict=True)]

    def step(self, epoch: int | None = None) -> None:
        self._adopt_changes()
        super().step()

    def state_dict(self) -> dict[str, Any]:
        self._adopt_changes()
        return {"last_epoch": self.last_epoch, "scales": self.scales}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._set_rates()

    def _adopt_changes(self) -> None:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self.last_epoch >= 0 and rates != self._last_lr:
            self.scales = [1.0] * len(rates)
            both = zip(rates, self.get_lr(), strict=True)
            self.scales = [rate / usual if usual else 1.0 for rate, usual in both]
            self._set_rates()

    def _set_rates(self) -> None:
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate


class Linear(Constant):
    """Falls linearly to zero over the last `decay_share` of the run."""

    def __init__(
        self, optimizer: Optimizer, total_steps: int, warmup_steps: int = 100, decay_share: float = 0.5
    ) -> None:
        self.decay_steps = max(1, decay_share * total_steps)
        super().__init__(optimizer, total_steps, warmup_steps)

    def shape(self, step: int) -> float:
        return min(1.0, (self.total_steps - step) / self.decay_steps)


class Cosine(Constant):
    """Half a cosine from the end of the warm-up to zero (Loshchilov and Hutter 2017)."""

    def shape(self, step: int) -> float:
        progress = max(0, step - self.warmup_steps) / max(1, self.total_steps - self.warmup_steps)
        return (1 + math.cos(math.pi * progress)) / 2


class InverseSqrt(Constant):
    """√(warm-up / step) (Vaswani et al. 2017)."""

    def shape(self, step: int) -> float:
        return math.sqrt(self.warmup_steps / (step + 1))


SCHEDULERS = {
    "linear": Linear,
    "cosine": Cosine,
    "inverse_sqrt": InverseSqrt,
    "constant": Constant,
    "plateau": Constant,
}


def plateau_class(config: dict[str, Any]) -> type[ReduceLROnPlateau] | None:
    """The class of a scheduler that follows a validation score. A callback steps it, beside `Constant`."""
    if TARGET not in config:
        return ReduceLROnPlateau if config.get("name") == "plateau" else None
    kind = find_target(config, "scheduler")
    return kind if inspect.isclass(kind) and issubclass(kind, ReduceLROnPlateau) else None


def build_scheduler(
    optimizer: Optimizer, config: dict[str, Any], optimizer_config: dict[str, Any], total_steps: int
) -> LRSchedulerConfigType:
    """The scheduler as Lightning takes it. `config` is the `scheduler` section."""
    shared = {
        key: check(optimizer_config[key], annotation, f"optimizer.{key}")
        for key, annotation in SCHEDULER_KEYS.items()
        if optimizer_config.get(key) is not None
    }
    if TARGET not in config:
        name, options = split_name(config, "scheduler", SCHEDULERS)
        if options and name != "plateau":
            raise UserError(f"scheduler={name} cannot use scheduler.{min(options)}. Remove it.")
        scheduler = call(SCHEDULERS[name], shared, "optimizer", optimizer, total_steps)
    elif plateau_class(config):
        scheduler = call(Constant, {"warmup_steps": 0} | shared, "optimizer", optimizer, total_steps)
    elif shared:
        raise UserError(f"{config[TARGET]} cannot use optimizer.{min(shared)}. Set that to null.")
    else:
        options = {key: value for key, value in config.items() if key != "interval"}
        if "total_steps" in inspect.signature(find_target(config, "scheduler")).parameters:
            options.setdefault("total_steps", total_steps)
        scheduler = instantiate(options, "scheduler", optimizer)
    if isinstance(scheduler, Constant):
        _keep_settings(optimizer, optimizer_config)
    interval = check(config.get("interval") or "step", Literal["step", "epoch"], "scheduler.interval")
    return {"scheduler": scheduler, "interval": interval}


class StepOnPlateau(Callback):
    """Steps torch's ReduceLROnPlateau after each validation, which Lightning cannot do."""

    def __init__(self, kind: type[ReduceLROnPlateau], config: dict[str, Any], metric: str, mode: str) -> None:
        """Unless the `scheduler` section has a `monitor`, it follows `metric` in this `mode`."""
        self.kind = kind
        self.options = {k: v for k, v in config.items() if k not in ("name", TARGET) and v is not None}
        self.monitor = self.options.pop("monitor", metric)
        if self.monitor == metric and self.options.setdefault("mode", mode) != mode:
            remedy = "Or set scheduler.monitor=val/loss."
            raise UserError(f"For {metric}, scheduler.mode must be {mode}. {remedy}")
        if "mode" not in self.options and not self.monitor.endswith(("loss", "perplexity")):
            raise UserError(f"Say whether {self.monitor} should rise or fall: scheduler.mode=max or min.")
        self._progress: dict[str, Any] = {}

    def build(self, optimizer: Optimizer) -> ReduceLROnPlateau:
        return call(self.kind, self.options, "scheduler", optimizer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        if self.monitor not in (logged := trainer.callback_metrics):
            raise UserError(f"scheduler.monitor cannot be {self.monitor}. {suggest(self.monitor, logged)}")
        scheduler = self.build(trainer.optimizers[0])  # anew, so that a resumed run may change its settings
        vars(scheduler).update(self._progress)
        scheduler.step(float(logged[self.monitor]))
        self._progress = {key: vars(scheduler)[key] for key in ("best", "num_bad_epochs", "cooldown_counter")}

    def state_dict(self) -> dict[str, Any]:
        return {self.monitor: self._progress}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._progress = state_dict.get(self.monitor, {})
