"""One run from start to end: claim the folder, prepare the corpus, fit, test."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from seq2lab.accelerate import kernels, speed_up
from seq2lab.config.job import Job
from seq2lab.config.schema import read_plan
from seq2lab.core.plugins import load_plugins
from seq2lab.core.progress import Progress
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translation
from seq2lab.runs.dotted import flatten
from seq2lab.training import distributed
from seq2lab.training.callbacks.progress import Throughput
from seq2lab.training.callbacks.saving import BestModel, Patience
from seq2lab.training.choices import check_plan, torch_flags_for_training
from seq2lab.training.data import ParallelData
from seq2lab.training.endings import Signals, explain_errors
from seq2lab.training.graphed_module import GraphedModule
from seq2lab.training.lightning_compat import lightning_quiet
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.result import score_and_report
from seq2lab.training.start import claim_folder, prepare_run
from seq2lab.training.state import TrainState
from seq2lab.training.trainer import build_trainer, wandb_run

log = logging.getLogger(__name__)


def train(job: Job) -> dict[str, Any] | None:
    """Returns what result.json holds; None on further ranks, after fast_dev_run, or if a job had finished."""
    load_plugins(job.config.get("plugins", []))
    plan = read_plan(job.config)
    devices, nodes = distributed.launched_shape(plan.trainer.devices, plan.trainer.num_nodes)
    if job.why_alone and devices * nodes > 1:
        raise UserError(job.why_alone)
    plan = plan.on(devices, nodes)

    with lightning_quiet(), torch_flags_for_training(), ExitStack() as stack:
        check_plan(plan, job.run_folder)
        accelerator = distributed.choose_accelerator(plan.trainer.accelerator, devices, nodes)
        cluster = stack.enter_context(distributed.processes(accelerator, devices, nodes))
        stack.enter_context(distributed.only_rank_zero_prints())
        if not (claimed := claim_folder(replace(job, config=plan.config), stack)):
            return None
        if claimed.config != plan.config:  # a job that SLURM has requeued goes on with its stored config
            plan = read_plan(claimed.config)
        signals = stack.enter_context(Signals())
        stack.enter_context(explain_errors(claimed, plan))

        with Progress("Preparing the run"):
            state = prepare_run(claimed, plan, accelerator)
            wandb = stack.enter_context(wandb_run(state))
        trainer = build_trainer(state, accelerator, cluster, signals, wandb)
        with signals.deferred():
            figures, translations = fit(trainer, state)
        if state.unchecked:  # only now is it known that the code fails in the tiny model alone
            log.warning(
                "seq2lab trains a tiny model in float64 to see whether two runs have the same code. That "
                "gave %s, so compare will pool this run with others only under --pool-code.",
                state.unchecked,
            )
        if state.plan.trainer.is_trial:
            log.info("fast_dev_run has passed. Nothing was saved.")
            return None
        return score_and_report(state, figures, translations, wandb)


def fit(trainer: Any, state: TrainState) -> tuple[dict[str, Any], dict[str, Translation]]:
    """Train until the run ends. Returns figures for result.json, and the best validation's translations."""
    plan, schedule, network = state.plan, state.schedule, state.model.network
    device = trainer.strategy.root_device
    fast_paths = speed_up(network.to(device))
    kind = GraphedModule if plan.trainer.cuda_graphs else Seq2SeqModule
    module = kind(network, plan, schedule.total_steps)
    data = ParallelData(state.corpus, state.model.source, plan.trainer, schedule, plan.seed, state.validated)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    callbacks = {type(each): each for each in trainer.callbacks}
    throughput, best, patience = callbacks[Throughput], callbacks[BestModel], callbacks[Patience]

    if saved := state.checkpoint:  # Lightning restores no finished run
        for callback in (throughput, best, patience):
            callback.load_state_dict(saved.content["callbacks"][callback.state_key])
    if state.step >= schedule.total_steps:
        log.info(f"Training had ended at step {state.step:,}. A higher trainer.max_steps lengthens it.")
    elif saved and saved.has_ended is not False and patience.has_run_out:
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
    before = best.before
    return {
        "steps": steps,
        "epochs": steps / schedule.steps_per_epoch,
        "best_step": best.step,
        "valid_loss": best.loss,
        **({"valid_before": before, "gain": best.score - before[best.metric]} if before else {}),
        "validated_on": len(state.validated) if len(state.validated) < len(state.corpus.valid) else None,
        "train_seconds": throughput.seconds,
        "train_tokens": throughput.tokens,
        "tokens_per_second": throughput.tokens / throughput.seconds,
        "parameters": parameters,
        "model_code": state.facts.model_code,
        "fast_paths": sorted([*fast_paths, *module.fast_paths]),
        "device": str(device),
        "threads": torch.get_num_threads(),
    }, best.translations


def _announce(parameters: int, device: torch.device, state: TrainState) -> None:
    steps, processes = state.schedule.total_steps, distributed.world_size()
    where = device if processes == 1 else f"{processes} processes ({device})"
    epochs = f"{steps / state.schedule.steps_per_epoch:.3g}"
    length = f"{steps:,} step{'s' * (steps > 1)} ({epochs} epoch{'s' * (epochs != '1')})"
    resuming = f", resuming at step {state.step:,}" if state.step else ""
    log.info(f"Training {parameters:,} parameters on {where} for {length}{resuming}.")
    dropouts = [value for key, value in flatten(state.plan.network).items() if key.endswith("dropout")]
    if state.plan.loss.consistency and set(dropouts) <= {0}:
        log.warning("Without dropout the two passes of loss.consistency are equal, so it only costs time.")
    if device.type == "cpu" and kernels.lack_a_compiler():
        log.info("With gcc installed, training on this processor would be faster.")
