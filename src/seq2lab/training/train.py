"""One run from start to end: claim the folder, prepare the corpus, fit, test."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning import Callback, Trainer

from seq2lab.accelerate import kernels, speed_up
from seq2lab.config.job import Job
from seq2lab.config.schema import read_settings
from seq2lab.errors import UserError
from seq2lab.plugins import load_plugins
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.training import distributed
from seq2lab.training.callbacks.patience import Patience
from seq2lab.training.callbacks.saving import BestModel
from seq2lab.training.callbacks.throughput import Throughput
from seq2lab.training.choices import check_choices, torch_flags_for_training
from seq2lab.training.claim import claim_folder
from seq2lab.training.data import ParallelData
from seq2lab.training.endings import endings_explained
from seq2lab.training.graphed_module import GraphedModule
from seq2lab.training.identity import warn_if_unchecked
from seq2lab.training.messages import lightning_quiet, only_rank_zero_prints
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.result import score_and_report
from seq2lab.training.signals import Signals
from seq2lab.training.start import Start, begin
from seq2lab.training.trainer import build_trainer, wandb_run

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Callback)


def train(job: Job) -> dict[str, Any] | None:
    """Returns what result.json holds; None on further ranks, after fast_dev_run, or if a job had finished."""
    load_plugins(job.config.get("plugins", []))
    asked = read_settings(job.config)
    devices, nodes = distributed.launched_shape(asked.trainer.devices, asked.trainer.num_nodes)
    accelerator = distributed.choose_accelerator(asked.trainer.accelerator, devices, nodes)

    with lightning_quiet(), torch_flags_for_training(), ExitStack() as stack:
        check_choices(asked, RunFolder(Path(job.folder)))
        cluster = stack.enter_context(distributed.processes(accelerator, devices, nodes))
        stack.enter_context(only_rank_zero_prints())
        if not (claimed := claim_folder(job.on(devices, nodes), stack)):
            return None
        signals = stack.enter_context(Signals())
        stack.enter_context(endings_explained(claimed, asked))

        start = begin(claimed, accelerator)
        wandb = stack.enter_context(wandb_run(start))
        trainer = build_trainer(start, accelerator, cluster, signals, wandb)
        with signals.deferred():
            figures = fit(trainer, start)
        warn_if_unchecked(start)
        if start.settings.trainer.is_trial:
            log.info("fast_dev_run has passed. Nothing was saved.")
            return None
        return score_and_report(start, figures, _callback(BestModel, trainer).translations, wandb)


def fit(trainer: Trainer, start: Start) -> dict[str, Any]:
    """Train to the end of the schedule, or until a callback stops. Returns figures for result.json."""
    settings, schedule, network = start.settings, start.schedule, start.model.network
    device = trainer.strategy.root_device
    fast_paths = speed_up(network.to(device))
    kind = GraphedModule if settings.trainer.cuda_graphs else Seq2SeqModule
    module = kind(network, settings, schedule.total_steps)
    data = ParallelData(
        start.corpus, start.model.source, settings.trainer, schedule, settings.seed, start.validated
    )
    parameters = sum(parameter.numel() for parameter in network.parameters())
    throughput, best = _restored(Throughput, trainer, start), _restored(BestModel, trainer, start)

    if start.step >= schedule.total_steps:
        log.info(f"Training had ended at step {start.step:,}. A higher trainer.max_steps lengthens it.")
    elif _restored(Patience, trainer, start).has_run_out and start.saved.get("has_ended", True):
        log.info(f"Training had stopped early at step {start.step:,}. trainer.patience=null goes on.")
    elif start.was_stopped_by_a_callback:
        log.info(f"Training had stopped early at step {start.step:,}. Change what stopped it to go on.")
    else:
        _announce(parameters, device, start)
        distributed.on_rank_zero(lambda: start.folder.rewind(start.step))
        trainer.fit(module, data, ckpt_path=start.folder.checkpoint if start.step else None)

    if not (steps := max(trainer.global_step, start.step)):
        raise UserError(
            "Training stopped before its first step, so there is nothing to test. "
            "Change what stopped it: a callback, or trainer.max_time."
        )
    return {
        "steps": steps,
        "epochs": steps / schedule.steps_per_epoch,
        "best_step": best.step,
        "valid_loss": best.loss,
        "validated_on": len(start.validated) if len(start.validated) < len(start.corpus.valid) else None,
        "train_seconds": throughput.seconds,
        "train_tokens": throughput.tokens,
        "tokens_per_second": throughput.tokens / throughput.seconds,
        "parameters": parameters,
        "model_code": start.facts.get("model_code"),
        "fast_paths": sorted([*fast_paths, *module.fast_paths]),
        "device": str(device),
        "threads": torch.get_num_threads(),
    }


def _callback(kind: type[T], trainer: Any) -> T:
    return next(each for each in trainer.callbacks if isinstance(each, kind))


def _restored(kind: type[T], trainer: Trainer, start: Start) -> T:
    """The trainer's callback of this kind, with its saved state. Lightning restores no finished run."""
    callback = _callback(kind, trainer)
    if start.step:
        callback.load_state_dict(start.checkpoint["callbacks"][callback.state_key])
    return callback


def _announce(parameters: int, device: torch.device, start: Start) -> None:
    steps, processes = start.schedule.total_steps, distributed.world_size()
    where = device if processes == 1 else f"{processes} processes ({device})"
    length = f"{steps:,} steps ({steps / start.schedule.steps_per_epoch:.3g} epochs)"
    resuming = f", resuming at step {start.step:,}" if start.step else ""
    log.info(f"Training {parameters:,} parameters on {where} for {length}{resuming}.")
    dropouts = [value for key, value in flatten(start.settings.network).items() if key.endswith("dropout")]
    if start.settings.loss.consistency and not any(dropouts):
        log.warning("Without dropout the two passes of loss.consistency are equal, so it only costs time.")
    if device.type == "cpu" and kernels.lack_a_compiler():
        log.info("With gcc installed, training on this processor would be faster.")
