"""One run from start to end: claim the folder, prepare the corpus, fit, test."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

import torch
from lightning import Callback, Trainer

from seq2lab.accelerate import kernels, speed_up
from seq2lab.config.job import Job
from seq2lab.config.schema import read_settings
from seq2lab.errors import UserError
from seq2lab.plugins import load_plugins
from seq2lab.runs.dotted import flatten
from seq2lab.training import distributed
from seq2lab.training.callbacks.saving import BestModel, Patience
from seq2lab.training.callbacks.throughput import Throughput
from seq2lab.training.choices import check_plan, torch_flags_for_training
from seq2lab.training.data import ParallelData
from seq2lab.training.endings import explain_errors
from seq2lab.training.graphed_module import GraphedModule
from seq2lab.training.messages import lightning_quiet, only_rank_zero_prints
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.result import score_and_report
from seq2lab.training.signals import Signals
from seq2lab.training.start import claim_folder, prepare_run
from seq2lab.training.state import TrainState
from seq2lab.training.trainer import build_trainer, wandb_run

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Callback)


def train(job: Job) -> dict[str, Any] | None:
    """Returns what result.json holds; None on further ranks, after fast_dev_run, or if a job had finished."""
    load_plugins(job.config.get("plugins", []))
    plan = read_settings(job.config)
    devices, nodes = distributed.launched_shape(plan.trainer.devices, plan.trainer.num_nodes)
    if job.why_alone and devices * nodes > 1:
        raise UserError(job.why_alone)
    plan = plan.on(devices, nodes)

    with lightning_quiet(), torch_flags_for_training(), ExitStack() as stack:
        check_plan(plan, job.run_folder)
        accelerator = distributed.choose_accelerator(plan.trainer.accelerator, devices, nodes)
        cluster = stack.enter_context(distributed.processes(accelerator, devices, nodes))
        stack.enter_context(only_rank_zero_prints())
        if not (claimed := claim_folder(replace(job, config=plan.config), stack)):
            return None
        if claimed.config != plan.config:  # a job that SLURM has requeued goes on with its stored config
            plan = read_settings(claimed.config)
        signals = stack.enter_context(Signals())
        stack.enter_context(explain_errors(claimed, plan))

        state = prepare_run(claimed, plan, accelerator)
        wandb = stack.enter_context(wandb_run(state))
        trainer = build_trainer(state, accelerator, cluster, signals, wandb)
        with signals.deferred():
            figures = fit(trainer, state)
        if state.unchecked:  # only now is it known that the code fails in the tiny model alone
            log.warning(
                "seq2lab trains a tiny model in float64 to see whether two runs have the same code. That "
                "gave %s, so compare will pool this run with others only under --pool-code.",
                state.unchecked,
            )
        if state.plan.trainer.is_trial:
            log.info("fast_dev_run has passed. Nothing was saved.")
            return None
        return score_and_report(state, figures, _callback(BestModel, trainer).translations, wandb)


def fit(trainer: Trainer, state: TrainState) -> dict[str, Any]:
    """Train to the end of the schedule, or until a callback stops. Returns figures for result.json."""
    plan, schedule, network = state.plan, state.schedule, state.model.network
    device = trainer.strategy.root_device
    fast_paths = speed_up(network.to(device))
    kind = GraphedModule if plan.trainer.cuda_graphs else Seq2SeqModule
    module = kind(network, plan, schedule.total_steps)
    data = ParallelData(state.corpus, state.model.source, plan.trainer, schedule, plan.seed, state.validated)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    throughput, best = _restored(Throughput, trainer, state), _restored(BestModel, trainer, state)

    saved = state.checkpoint
    if state.step >= schedule.total_steps:
        log.info(f"Training had ended at step {state.step:,}. A higher trainer.max_steps lengthens it.")
    elif saved and saved.has_ended is not False and _restored(Patience, trainer, state).has_run_out:
        log.info(f"Training had stopped early at step {state.step:,}. trainer.patience=null goes on.")
    elif saved and saved.has_ended and saved.facts.stopping == state.facts.stopping:
        log.info(f"Training had stopped early at step {state.step:,}. Change what stopped it to go on.")
    else:
        _announce(parameters, device, state)
        distributed.on_rank_zero(lambda: state.folder.rewind(state.step))
        trainer.fit(module, data, ckpt_path=state.folder.checkpoint if state.step else None)

    if not (steps := max(trainer.global_step, state.step)):
        raise UserError(
            "Training stopped before its first step, so there is nothing to test. "
            "Change what stopped it: a callback, or trainer.max_time."
        )
    return {
        "steps": steps,
        "epochs": steps / schedule.steps_per_epoch,
        "best_step": best.step,
        "valid_loss": best.loss,
        "validated_on": len(state.validated) if len(state.validated) < len(state.corpus.valid) else None,
        "train_seconds": throughput.seconds,
        "train_tokens": throughput.tokens,
        "tokens_per_second": throughput.tokens / throughput.seconds,
        "parameters": parameters,
        "model_code": state.facts.model_code,
        "fast_paths": sorted([*fast_paths, *module.fast_paths]),
        "device": str(device),
        "threads": torch.get_num_threads(),
    }


def _callback(kind: type[T], trainer: Any) -> T:
    return next(each for each in trainer.callbacks if isinstance(each, kind))


def _restored(kind: type[T], trainer: Trainer, state: TrainState) -> T:
    """The trainer's callback of this kind, with its saved state. Lightning restores no finished run."""
    callback = _callback(kind, trainer)
    if state.checkpoint:
        callback.load_state_dict(state.checkpoint.content["callbacks"][callback.state_key])
    return callback


def _announce(parameters: int, device: torch.device, state: TrainState) -> None:
    steps, processes = state.schedule.total_steps, distributed.world_size()
    where = device if processes == 1 else f"{processes} processes ({device})"
    length = f"{steps:,} steps ({steps / state.schedule.steps_per_epoch:.3g} epochs)"
    resuming = f", resuming at step {state.step:,}" if state.step else ""
    log.info(f"Training {parameters:,} parameters on {where} for {length}{resuming}.")
    dropouts = [value for key, value in flatten(state.plan.network).items() if key.endswith("dropout")]
    if state.plan.loss.consistency and not any(dropouts):
        log.warning("Without dropout the two passes of loss.consistency are equal, so it only costs time.")
    if device.type == "cpu" and kernels.lack_a_compiler():
        log.info("With gcc installed, training on this processor would be faster.")
