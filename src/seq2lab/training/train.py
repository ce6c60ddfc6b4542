"""One run from start to end: claim the folder, prepare the corpus, fit, test."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning import Callback, Trainer
from tqdm.contrib.logging import logging_redirect_tqdm

from seq2lab.accelerate import kernels, speed_up
from seq2lab.config.job import Job
from seq2lab.config.schema import Settings, read_settings
from seq2lab.errors import UserError
from seq2lab.plugins import load_plugins
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.tracking.wandb_run import WandbRun
from seq2lab.training import distributed
from seq2lab.training.callbacks.patience import Patience
from seq2lab.training.callbacks.saving import BestModel
from seq2lab.training.callbacks.throughput import Throughput
from seq2lab.training.choices import check_choices
from seq2lab.training.data import ParallelData
from seq2lab.training.endings import endings_explained
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.result import conclude, report_to_wandb
from seq2lab.training.signals import Signals
from seq2lab.training.start import Start, begin
from seq2lab.training.trainer import build_trainer, lightning_quiet

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Callback)


def train(job: Job) -> dict[str, Any] | None:
    """Returns what result.json holds; None on further ranks, after fast_dev_run, or if a job had finished."""
    load_plugins(job.config.get("plugins", []))
    asked = read_settings(job.config).trainer
    devices, nodes = distributed.launched_shape(asked.devices, asked.num_nodes)
    accelerator = distributed.choose_accelerator(asked.accelerator, devices, nodes)
    job = job.on(devices, nodes)

    with ExitStack() as stack:
        stack.enter_context(lightning_quiet())
        check_choices(read_settings(job.config), RunFolder(Path(job.folder)))
        environment = stack.enter_context(distributed.processes(accelerator, devices, nodes))
        stack.enter_context(_messages_of_rank_zero())
        if not (claimed := _claim(job, stack)):
            return None
        settings, folder = read_settings(claimed.config), RunFolder(Path(claimed.folder))
        if claimed.continues:  # here too, because an error on several ranks ends the process at once
            stack.enter_context(folder.failure_noted())
        signals = stack.enter_context(Signals())
        stack.enter_context(endings_explained(folder, settings, claimed.continues))
        config = claimed.config | {
            "data": {"name": claimed.config["data"]["name"], **asdict(settings.corpus)}
        }
        start = begin(replace(claimed, config=config), settings, folder)
        wandb = stack.enter_context(_wandb_run(start, settings, config, folder))

        trainer = build_trainer(start, settings, folder, accelerator, environment, signals, wandb)
        with signals.deferred():
            figures = fit(trainer, start, settings, folder)
        if settings.trainer.is_trial:
            log.info("fast_dev_run has passed. Nothing was saved.")
            return None
        result = conclude(folder, start.corpus, settings, figures)
        if wandb and result:
            report_to_wandb(wandb, result, folder, settings)
        return result


def fit(trainer: Trainer, start: Start, settings: Settings, folder: RunFolder) -> dict[str, Any]:
    """Train to the end of the schedule, or until a callback stops. Returns figures for result.json."""
    device, network, schedule = trainer.strategy.root_device, start.model.network, start.schedule
    paths = speed_up(network.to(device))
    module = Seq2SeqModule(network, settings, schedule.total_steps)
    data = ParallelData(start.corpus, start.model.source, settings.trainer, schedule, settings.seed)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    throughput, best = _restored(Throughput, trainer, start), _restored(BestModel, trainer, start)
    patience = _restored(Patience, trainer, start)
    if start.is_lengthened and patience.has_run_out:
        patience.waited = start.checkpoint["callbacks"][patience.state_key]["waited"] = 0

    if start.step >= schedule.total_steps:
        log.info(f"Training had ended at step {start.step:,}. A higher trainer.max_steps lengthens it.")
    elif patience.has_run_out:
        log.info(f"Training had stopped early at step {start.step:,}. trainer.patience=null goes on.")
    elif start.was_stopped_by_a_callback:
        log.info(f"Training had stopped early at step {start.step:,}. Change what stopped it to go on.")
    else:
        _announce(parameters, device, start)
        distributed.on_rank_zero(lambda: folder.rewind(start.step))
        trainer.fit(module, data, ckpt_path=folder.checkpoint if start.step else None, weights_only=True)

    steps = max(trainer.global_step, start.step)
    return {
        "steps": steps,
        "epochs": steps / schedule.steps_per_epoch,
        "best_step": best.step,
        "valid_loss": best.loss,
        "train_seconds": throughput.seconds,
        "train_tokens": throughput.tokens,
        "tokens_per_second": throughput.tokens / throughput.seconds,
        "parameters": parameters,
        "model_code": start.facts.get("model_code"),
        "fast_paths": sorted([*paths, *["adamw"] * module.fuses_adamw]),
        "device": str(device),
        "threads": torch.get_num_threads(),
    }


def _restored(kind: type[T], trainer: Trainer, start: Start) -> T:
    """The trainer's callback of this kind, with its saved state. Lightning restores no finished run."""
    callback = next(each for each in trainer.callbacks if isinstance(each, kind))  # type: ignore[attr-defined]
    if start.step:
        callback.load_state_dict(start.checkpoint["callbacks"][callback.state_key])
    return callback


def _announce(parameters: int, device: torch.device, start: Start) -> None:
    steps, processes = start.schedule.total_steps, distributed.world_size()
    where = device if processes == 1 else f"{processes} processes ({device})"
    length = f"{steps:,} steps ({steps / start.schedule.steps_per_epoch:.3g} epochs)"
    resuming = f", resuming at step {start.step:,}" if start.step else ""
    log.info(f"Training {parameters:,} parameters on {where} for {length}{resuming}.")
    if device.type == "cpu" and kernels.lack_a_compiler():
        log.info("With gcc installed, training on this processor would be faster.")


def _claim(job: Job, stack: ExitStack) -> Job | None:
    """Rank 0 locks its folder until `stack` closes. Returns the job as all ranks are to do it, if at all."""
    if any(config != job.config for config in distributed.gather(job.config)):
        raise UserError("The processes of this run have different settings. Give all the same command.")
    folder = RunFolder(Path(job.folder))

    def claim() -> Job | None:
        stack.enter_context(folder.held())
        if job.continues and folder.is_finished:
            return None
        ours = job
        if not job.resuming:
            if slurm.began_before_requeue(folder.path) and folder.config.exists():
                log.info("SLURM has restarted this job, so its run continues.")
                # conf/ may have been edited meanwhile, but the corpus may lie elsewhere on this node.
                ours = replace(job, config=folder.read_config() | {"data": job.config["data"]}, resuming=True)
            else:
                folder.refuse_if_used()
            slurm.mark(folder.path)
        folder.failure.unlink(missing_ok=True)
        return ours

    claimed, path = distributed.on_rank_zero(lambda: (claim(), folder.path.absolute()))
    if path != folder.path.absolute():  # the Hydra of a further rank has made a folder of its own
        folder.remove_if_empty()
    return claimed and (replace(claimed, folder=str(path)) if distributed.rank() else claimed)


@contextmanager
def _wandb_run(
    start: Start, settings: Settings, config: dict[str, Any], folder: RunFolder
) -> Iterator[WandbRun | None]:
    if distributed.rank() > 0 or not settings.wandb or settings.trainer.is_trial:
        yield None
        return
    run = WandbRun(
        settings.wandb,
        folder=folder.path,
        name=start.facts["name"],
        config=config,
        default_group=start.facts["group"],
        tags=["synthetic"] if settings.corpus.synthetic else [],
    )
    try:
        yield run
    except BaseException:
        run.finish({}, exit_code=1)
        raise


@contextmanager
def _messages_of_rank_zero() -> Iterator[None]:
    """Only rank 0 prints, and not across its progress bar."""
    ours = logging.getLogger("seq2lab")
    level = ours.level
    ours.setLevel(logging.ERROR if distributed.rank() else level)
    try:
        with logging_redirect_tqdm([ours]):
            yield
    finally:
        ours.setLevel(level)
