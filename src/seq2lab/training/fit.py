"""Putting the module, the data and the callbacks into Lightning's Trainer."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning

from seq2lab.training.checkpoints import Checkpoints
from seq2lab.training.config import Settings
from seq2lab.training.data import ParallelData
from seq2lab.training.folder import RunFolder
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
    start: Start, settings: Settings, folder: RunFolder, team: Team, record: Record | None, signals: Signals
) -> dict[str, Any]:
    """Train to the end of the schedule, or until patience runs out. Returns figures for result.json."""
    options, network = settings.trainer, start.model.network
    schedule = Schedule.create(options, len(start.corpus.train_source))
    meter = Meter(schedule, options.log_every_n_steps, record, team)
    validation = Validation(start.model, start.corpus.valid, settings, folder, meter)
    checkpoints = Checkpoints(folder.checkpoint, options.checkpoint_minutes, start.facts, meter, signals)
    if start.step:  # also for a finished run, which Lightning does not get to restore
        for callback in (meter, validation):
            callback.load_state_dict(start.callbacks[callback.state_key])

    with _lightning_quiet():
        arguments = dict(team.trainer_arguments)
        trainer = lightning.Trainer(
            plugins=[checkpoints.io, *arguments.pop("plugins", [])],
            **arguments,
            # On a CPU the module sees to mixed precision itself.
            precision="32-true" if arguments["accelerator"] == "cpu" else options.precision,
            max_steps=schedule.total_steps,
            accumulate_grad_batches=options.accumulate_grad_batches,
            callbacks=[meter, validation, checkpoints],
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        device = str(trainer.strategy.root_device)
        parameters = sum(parameter.numel() for parameter in network.parameters())
        has_ended = start.step >= schedule.total_steps or out_of_patience(validation.stale, settings)
        if has_ended and validation.best["step"]:
            log.info("Training had ended at step %s.", f"{start.step:,}")
        else:
            log.info(_plan(parameters, device, team.size, schedule, start.step))
            folder.result.unlink(missing_ok=True)  # that of a run which is now being lengthened
            try:
                trainer.fit(
                    Seq2SeqModule(network, settings, schedule),
                    datamodule=ParallelData(start.corpus, options, settings.seed),
                    ckpt_path=folder.checkpoint if start.step else None,
                    weights_only=True,
                )
            finally:
                meter.close()
    signals.stop_deferring()
    steps = max(trainer.global_step, start.step)
    return {
        "steps": steps,
        "epochs": steps / schedule.steps_per_epoch,
        "best_step": validation.best["step"],
        "train_seconds": meter.seconds,
        "train_tokens": meter.tokens,
        "tokens_per_second": meter.tokens / meter.seconds,
        "parameters": parameters,
        "device": device,
    }


def _plan(parameters: int, device: str, processes: int, schedule: Schedule, first_step: int) -> str:
    where = device if processes == 1 else f"{processes} processes ({device})"
    epochs = schedule.total_steps / schedule.steps_per_epoch
    resuming = f", resuming at step {first_step:,}" if first_step else ""
    return f"Training {parameters:,} parameters on {where} for {schedule.total_steps:,} steps ({epochs:.3g} epochs){resuming}."


@contextmanager
def _lightning_quiet() -> Iterator[None]:
    """Lightning's tips and warnings are about choices that are made here, not by the user."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        yield
