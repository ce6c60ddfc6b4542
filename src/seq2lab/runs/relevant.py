"""Which settings of a config can change a run's translations."""

from fnmatch import fnmatchcase
from typing import Any, Literal

from seq2lab.data.kinds import TASKS
from seq2lab.runs.dotted import flatten
from seq2lab.runs.migrations import upgrade_config
from seq2lab.settings import Depth, Natural, Rate, Share, Width

SCHEDULER_KEYS = {"warmup_steps": Natural, "decay_share": Share}  # these are in the `optimizer` section
# These keys and sections change what is logged or where the work is done. Every other setting counts.
IRRELEVANT = (
    *("seed", "resume", "plugins", "logger", "hydra", "sweep", "task.metrics"),
    *("validation.samples", "validation.maps", "validation.snapshots", "validation.check_metrics"),
    *("trainer.accelerator", "trainer.micro_batch_tokens", "trainer.checkpoint_minutes"),
    *("trainer.log_every_n_steps", "trainer.profiler", "trainer.detect_anomaly", "trainer.benchmark"),
    *("trainer.deterministic", "trainer.num_sanity_val_steps", "trainer.enable_progress_bar"),
    *("trainer.enable_model_summary", "trainer.enable_autolog_hparams", "trainer.cuda_graphs"),
)
# Lightning's callbacks that only watch or save. Any other callback may change the weights, and so counts.
IRRELEVANT_CALLBACKS = (
    *("LearningRateMonitor", "DeviceStatsMonitor", "ThroughputMonitor", "ModelCheckpoint"),
    *("ModelSummary", "RichModelSummary", "TQDMProgressBar", "RichProgressBar"),
)
# Keys of `model` that only other keys refer to, so that one override changes every component.
SHORTHANDS = {
    "hidden_size": Width,
    "attention_size": Width,
    "layers": Depth,
    "transformer_layers": Depth,
    "dropout": Rate,
    "modern": bool,
    "deep_output": bool | Literal["maxout"],
}
SHORTHAND_KEYS = [f"model.{name}" for name in SHORTHANDS]


def relevant_settings(config: dict[str, Any]) -> dict[str, str]:
    """By dotted keys, and spelt as on a command line, so that two spellings of one value are equal."""
    values = flatten(upgrade_config(config))
    if isinstance(steps := values.get("trainer.max_steps"), int):
        values["trainer.max_epochs" if steps > 0 else "trainer.max_steps"] = None
    if isinstance(interval := values.get("trainer.val_check_interval"), float):
        values["trainer.val_check_interval"] = repr(interval)  # 1.0 is an epoch, and 1 is a step
    if (task := TASKS.get(str(values.get("task.source")))) and task.translates:
        limits = {"data.max_length": task.max_length, "data.max_ratio": task.max_ratio}
        values |= {key: limit for key, limit in limits.items() if values.get(key) == "auto"}
    if not values.get("validation.select_by") and isinstance(metrics := values.get("task.metrics"), list):
        values["validation.select_by"] = next(iter(metrics), None)
    if precision := values.get("trainer.precision"):
        values["trainer.precision"] = str(precision).partition("-")[0]  # bf16 is bf16-mixed
    monitors = [key.removesuffix("._target_") for key, value in values.items() if _is_monitor(key, value)]
    ignored = tuple(f"{key}." for key in (*IRRELEVANT, *monitors))
    return {key: spell(value) for key, value in values.items() if not f"{key}.".startswith(ignored)}


def spell(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _is_monitor(key: str, value: object) -> bool:
    package, _, name = str(value).rpartition(".")
    is_lightnings = package.startswith("lightning.pytorch.callbacks") and name in IRRELEVANT_CALLBACKS
    return is_lightnings and fnmatchcase(key, "callbacks.*._target_")
