"""The callbacks, logger and Trainer flags that a user chooses. What cannot work is refused by name."""

import inspect
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch import callbacks as stock
from lightning.pytorch.loggers import Logger

from seq2lab.config.hydra_errors import unknown_setting
from seq2lab.config.schema import TRAINER_KEYS, RunPlan, TrainerSettings
from seq2lab.core.gpus import tf32
from seq2lab.errors import UserError, suggest
from seq2lab.models.interventions import require_normaliser
from seq2lab.runs.folder import RunFolder
from seq2lab.training.checkpoints import refuse_unless_plain
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.optimizers import StepOnPlateau, plateau_class
from seq2lab.training.schedule import Schedule
from seq2lab.training.targets import TARGET, call, find_target, instantiate

REFUSED_CALLBACKS = {
    stock.StochasticWeightAveraging: "It replaces the schedule and the last epoch. Use callbacks=ema.",
    stock.GradientAccumulationScheduler: "A step's size is fixed. Use trainer.accumulate_grad_batches.",
    stock.BatchSizeFinder: "A step's size is fixed. Use trainer.batch_size.",
    stock.LearningRateFinder: "It trains outside the schedule. Sweep over optimizer.lr.",
    stock.BaseFinetuning: "It adds groups to the optimizer during the run. Use init_from.",
    stock.ModelPruning: "It renames the weights during the run. Prune the finished model.",
    stock.OnExceptionCheckpoint: "It saves in the middle of a step. last.ckpt is always written.",
}
REFUSED_FLAGS = {
    "strategy": "Several devices always use DDP, which resumes exactly. Set trainer.devices.",
    "plugins": "Checkpoints and the cluster's environment are set up for exact resuming.",
    "logger": "Choose it with logger=NAME, or +logger._target_=package.Class.",
    "callbacks": "Add one with +callbacks.NAME._target_=package.Class.",
    "default_root_dir": "Name the run's folder with hydra.run.dir.",
    "enable_checkpointing": "last.ckpt is always written. For more, add a ModelCheckpoint to callbacks.",
    "barebones": "It turns off the logging and saving that a run needs.",
    "model_registry": "Add a ModelCheckpoint to callbacks.",
    **dict.fromkeys(
        ("use_distributed_sampler", "reload_dataloaders_every_n_epochs"),
        "Each batch follows from the seed and the step, so that a run resumes exactly.",
    ),
    **dict.fromkeys(
        ("limit_test_batches", "limit_predict_batches", "inference_mode"),
        "The test does not use Lightning's loops, and always scores the whole set.",
    ),
}


@contextmanager
def torch_flags_for_training() -> Iterator[None]:
    """Lightning applies trainer.deterministic and trainer.benchmark to the whole process, for good.

    cuDNN's attention is off meanwhile. It makes a slow plan for each new shape, and our batches have many.
    TF32 is on, which gives float32 products the tensor cores.
    """
    with ExitStack() as stack, tf32(True):
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        torch.backends.cuda.enable_cudnn_sdp(False)
        yield


def check_plan(plan: RunPlan, folder: RunFolder) -> None:
    """Build all that the user chose, so that a mistake shows before any data is read."""
    network = plan.trial_network
    if network.output.is_sparse and plan.loss.consistency:
        raise UserError("loss.consistency is infinite where sparse outputs differ. Set it to 0.")
    if "normaliser" in plan.network and not plan.pretrained:
        require_normaliser(network)
    if flags := chosen_flags(plan.trainer, Schedule(1, 1, 1)):  # only Lightning knows which values it takes
        alone = {"accelerator": "cpu", "logger": False, "plugins": [LightningEnvironment()]}
        call(Trainer, alone | flags, "trainer")
    built: Any = Seq2SeqModule(network, plan, total_steps=100).configure_optimizers()
    for part in (built["optimizer"], built["lr_scheduler"]["scheduler"]):
        refuse_unless_plain(part.state_dict(), type(part).__name__)
    for callback in chosen_callbacks(plan, folder):
        with suppress(AttributeError, RuntimeError):  # it may have no state until training has begun
            refuse_unless_plain(callback.state_dict(), callback.state_key)
        if isinstance(callback, StepOnPlateau):
            callback.build(built["optimizer"])


def chosen_callbacks(plan: RunPlan, folder: RunFolder) -> list[Callback]:
    callbacks: list[Callback] = []
    if kind := plateau_class(plan.scheduler):
        mode = "max" if plan.higher_is_better else "min"
        callbacks.append(StepOnPlateau(kind, plan.scheduler, f"val/{plan.select_by}", mode))
    for name, config in plan.callbacks.items():
        if config is None:
            continue
        callback = instantiate(_with_defaults(config, f"callbacks.{name}", plan), f"callbacks.{name}")
        if not isinstance(callback, Callback):
            raise UserError(f"callbacks.{name}: {config[TARGET]} is no subclass of lightning.Callback.")
        for refused, reason in REFUSED_CALLBACKS.items():
            if isinstance(callback, refused):
                raise UserError(f"{type(callback).__name__} cannot work with exact resuming. {reason}")
        if isinstance(callback, stock.ModelCheckpoint) and callback.dirpath == os.path.realpath(folder.path):
            raise UserError(f"callbacks.{name} could replace last.ckpt. Give it another dirpath, or none.")
        callbacks.append(callback)
    return callbacks


def _with_defaults(config: dict[str, Any], where: str, plan: RunPlan) -> dict[str, Any]:
    """Lightning's own would keep the worst BLEU, and skip each epoch that does not end in a validation."""
    kind = find_target(config, where)
    if not (inspect.isclass(kind) and issubclass(kind, stock.EarlyStopping | stock.ModelCheckpoint)):
        return config
    if not (monitor := config.get("monitor")):
        return {"save_on_train_epoch_end": True} | config if kind is stock.ModelCheckpoint else config
    known = [f"val/{name}" for name in (*plan.task.metrics, "loss", "perplexity", f"best_{plan.select_by}")]
    others_log = any("lightning." not in str(each) for each in plan.callbacks.values() if each)
    if not (monitor in known or others_log or str(monitor).startswith(("train/", "lr-", "step", "epoch"))):
        raise UserError(f"{where}.monitor cannot be {monitor}, which nothing logs. {suggest(monitor, known)}")
    is_ours = str(monitor).startswith(("train/", "val/"))
    for key in ("check_on_train_epoch_end", "save_on_train_epoch_end"):
        if config.get(key) and is_ours and plan.trainer.flags.get("check_val_every_n_epoch") != 1:
            raise UserError(
                f"{where}.{key} would read an old {monitor}, or none, because not every epoch ends in a "
                "validation. Remove it, or add +trainer.check_val_every_n_epoch=1."
            )
    return {"mode": "max"} | config if monitor in plan.rising_scores else config


def chosen_logger(config: dict[str, Any]) -> list[Logger]:
    """The logger that a `_target_` names, if there is one."""
    if TARGET not in config:
        return []
    if not isinstance(logger := instantiate(config, "logger"), Logger):
        raise UserError(f"logger._target_ must be one of Lightning's loggers, and {config[TARGET]} is not.")
    return [logger]


def chosen_flags(options: TrainerSettings, schedule: Schedule) -> dict[str, Any]:
    """The further flags as Lightning's Trainer is to get them."""
    flags, known = dict(options.flags), [*inspect.signature(Trainer).parameters, *TRAINER_KEYS]
    for name in flags:
        if name in REFUSED_FLAGS:
            raise UserError(f"trainer.{name} cannot be set. {REFUSED_FLAGS[name]}")
        if name not in known:
            raise unknown_setting(f"trainer.{name}", [f"trainer.{each}" for each in known])
    # The schedule has applied these, and has rounded an epoch to whole steps.
    flags.pop("check_val_every_n_epoch", None)
    for name in ("overfit_batches", "limit_train_batches", "fast_dev_run"):
        if flags.get(name):
            flags[name] = schedule.steps_per_epoch * options.accumulate_grad_batches
    return flags
