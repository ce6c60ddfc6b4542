"""Putting the module, the data and the callbacks into Lightning's Trainer."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import lightning
import torch

from seq2lab.accelerate import kernels, speed_up
from seq2lab.config.schema import Settings
from seq2lab.runs.folder import RunFolder
from seq2lab.training.checkpoints import Checkpoints, HeldCheckpoint
from seq2lab.training.data import ParallelData
from seq2lab.training.meter import Meter
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.record import Record
from seq2lab.training.schedule import Schedule
from seq2lab.training.signals import Signals
from seq2lab.training.start import Start
from seq2lab.training.team import Team
from seq2lab.training.validation import Validation, out_of_patience

log = logging.getLogger(__name__)


def fit(
    start: Start, settings: Settings, folder: RunFolder, team: Team, record: Record, signals: Signals
) -> dict[str, Any]:
    """Train to the end of the schedule, or until patience runs out. Returns figures for result.json."""
    options, network, schedule = settings.trainer, start.model.network, start.schedule
    meter = Meter(schedule, options.log_every_n_steps, record, team)
    validation = Validation(start.model, start.corpus.valid, settings, folder, meter)
    io = HeldCheckpoint(start.checkpoint)
    checkpoints = Checkpoints(folder.checkpoint, options.checkpoint_minutes, start.facts, io, meter, signals)
    if start.step:  # here, because Lightning does not get to restore a finished run
        states = start.checkpoint.pop("callbacks")
        for callback in (meter, validation):
            callback.load_state_dict(states[callback.state_key])
        if start.is_lengthened and out_of_patience(validation.stale, settings):
            validation.stale = 0

    with _lightning_quiet():
        trainer = _trainer(settings, schedule, folder, team, io, [meter, validation, checkpoints])
        device = str(trainer.strategy.root_device)
        module = Seq2SeqModule(network.to(device), settings, schedule)
        fast_paths = sorted([*speed_up(network), *["adamw"] * module.fuses_optimizer])
        parameters = sum(parameter.numel() for parameter in network.parameters())
        team.lead(record.rewrite)
        if start.step >= schedule.total_steps:
            log.info(
                "Training had ended at step %s. A higher trainer.max_steps lengthens it.", f"{start.step:,}"
            )
        elif out_of_patience(validation.stale, settings):
            log.info(
                "Training had stopped early at step %s. trainer.patience=null goes on.", f"{start.step:,}"
            )
        else:
            log.info(_plan(parameters, device, team.size, schedule, start.step))
            if device == "cpu" and kernels.lack_a_compiler():
                log.info("With gcc installed, training on this processor would be faster.")
            team.lead(lambda: folder.rewind(start.step))
            with signals.deferred(), closing(meter):
                trainer.fit(
                    module,
                    datamodule=ParallelData(start.corpus, start.model.source, options, settings.seed),
                    ckpt_path=folder.checkpoint if start.step else None,
                    weights_only=True,
                )
    steps = max(trainer.global_step, start.step)
    return {
        "steps": steps,
        "epochs": steps / schedule.steps_per_epoch,
        "best_step": validation.best["step"],
        "train_seconds": meter.seconds,
        "train_tokens": meter.tokens,
        "tokens_per_second": meter.tokens / meter.seconds,
        "parameters": parameters,
        "model_code": start.facts["model_code"],
        "fast_paths": fast_paths,
        "device": device,
        "threads": torch.get_num_threads(),
    }


def _trainer(
    settings: Settings,
    schedule: Schedule,
    folder: RunFolder,
    team: Team,
    io: HeldCheckpoint,
    callbacks: list[lightning.Callback],
) -> lightning.Trainer:
    arguments = dict(team.trainer_arguments)
    trainer = lightning.Trainer(
        plugins=[io, *arguments.pop("plugins")],
        **arguments,
        # On a CPU the module sees to mixed precision itself.
        precision="32-true" if arguments["accelerator"] == "cpu" else settings.trainer.precision,
        max_steps=schedule.total_steps,
        accumulate_grad_batches=settings.trainer.accumulate_grad_batches,
        callbacks=callbacks,
        default_root_dir=folder.path,  # under SLURM, Lightning would resume from a checkpoint found there
        use_distributed_sampler=False,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # Lightning's handler of SIGTERM, which no option turns off, stops without saving and can hang the ranks.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


def _plan(parameters: int, device: str, processes: int, schedule: Schedule, first_step: int) -> str:
    where = device if processes == 1 else f"{processes} processes ({device})"
    epochs = schedule.total_steps / schedule.steps_per_epoch
    resuming = f", resuming at step {first_step:,}" if first_step else ""
    length = f"{schedule.total_steps:,} steps ({epochs:.3g} epochs)"
    return f"Training {parameters:,} parameters on {where} for {length}{resuming}."


@contextmanager
def _lightning_quiet() -> Iterator[None]:
    """Lightning's tips and warnings are about choices that are made here, not by the user."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        yield
