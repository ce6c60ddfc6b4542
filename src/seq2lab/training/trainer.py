"""Lightning's Trainer for a run: its callbacks in order, its loggers and its flags."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import ClusterEnvironment
from lightning.pytorch import callbacks as stock
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import DDPStrategy

from seq2lab.core.threads import adapt_to_load
from seq2lab.errors import is_pruned
from seq2lab.runs import slurm
from seq2lab.tracking.loggers import MetricsFile, TensorBoardLogger, WandbLogger
from seq2lab.tracking.privacy import Privacy
from seq2lab.tracking.wandb_run import WandbRun
from seq2lab.training.callbacks.beam_search import BeamSearchValidation
from seq2lab.training.callbacks.intervals import Intervals, SeedEachBatch
from seq2lab.training.callbacks.last_checkpoint import LastCheckpoint
from seq2lab.training.callbacks.progress import StepBar, Throughput, ValidationReport
from seq2lab.training.callbacks.samples import Samples
from seq2lab.training.callbacks.saving import BestModel, Patience, Snapshots
from seq2lab.training.callbacks.training_loss import DivergenceCheck, TrainingLoss
from seq2lab.training.checkpoints import AtomicCheckpointIO
from seq2lab.training.choices import chosen_callbacks, chosen_flags, chosen_logger
from seq2lab.training.distributed import rank, world_size
from seq2lab.training.endings import Signals, Stopped
from seq2lab.training.lightning_compat import leave_signals_alone
from seq2lab.training.state import TrainState
from seq2lab.training.targets import call

# The first columns of metrics.csv. Others are added as they are logged.
COLUMNS = (
    *("step", "epoch", "train_seconds", "train/loss", "train/perplexity", "train/learning_rate"),
    *("train/gradient_norm", "train/tokens_per_second", "val/loss", "val/perplexity"),
)


def build_trainer(
    state: TrainState, accelerator: str, cluster: ClusterEnvironment, signals: Signals, wandb: WandbRun | None
) -> Trainer:
    plan, folder = state.plan, state.folder
    options, schedule, validation = plan.trainer, state.schedule, plan.validation
    flags, chosen = chosen_flags(options, schedule), chosen_callbacks(plan, folder)
    throughput = Throughput()

    def position() -> dict[str, float]:
        step = trainer.global_step
        return {"step": step, "epoch": step / schedule.steps_per_epoch, "train_seconds": throughput.seconds}

    columns = [*COLUMNS, *(f"val/{name}" for name in plan.task.metrics), f"val/best_{plan.select_by}"]
    saved = state.checkpoint
    metrics = MetricsFile(folder.metrics, position, columns, saved.metrics if saved else "")
    loggers: list[Logger] = [metrics, *chosen_logger(plan.logger)]
    if wandb:  # the first is the `trainer.logger` of a user's callback
        loggers.insert(0, WandbLogger(wandb, position))
    if plan.logger.get("name") == "tensorboard" and "_target_" not in plan.logger:
        loggers.append(TensorBoardLogger(folder.tensorboard, position, state.step))

    search = BeamSearchValidation(state)
    best = BestModel(search, state)
    has_own_bar = any(isinstance(each, stock.ProgressBar) for each in chosen)
    callbacks: list[Callback] = [
        Intervals(schedule, options.log_every_n_steps),
        *([] if options.is_trial else [LastCheckpoint(state, metrics, signals)]),
        SeedEachBatch(plan.seed),
        stock.LambdaCallback(on_train_batch_start=lambda *_: adapt_to_load()),
        TrainingLoss(),
        throughput,
        DivergenceCheck(),
        search,
        best,
        ValidationReport(best, schedule),
        Patience(best, options.patience),
    ]
    if flags.pop("enable_progress_bar", True) and not has_own_bar:
        callbacks.append(StepBar())
    if not options.is_trial:
        metrics.rewrite()
        callbacks.append(Snapshots(state.model, validation.snapshots, folder.snapshots))
        callbacks.append(Samples(search, validation.samples, validation.maps, folder.attention))

    savers = [each for each in chosen if isinstance(each, stock.ModelCheckpoint)]
    elsewhere = [Path(each.dirpath) for each in savers if each.dirpath]
    arguments: dict[str, Any] = {
        "accelerator": accelerator,
        "devices": options.devices,
        "num_nodes": options.num_nodes,
        # Looking for unused parameters also keeps DDP from regrouping the gradients after its first step,
        # which would make a resumed run add them up in another order.
        "strategy": DDPStrategy(find_unused_parameters=True) if world_size() > 1 else "auto",
        "precision": "32-true" if accelerator == "cpu" else options.precision,  # there the module sees to it
        "max_steps": schedule.total_steps,
        "max_epochs": math.ceil(schedule.total_steps / schedule.steps_per_epoch),
        "accumulate_grad_batches": options.accumulate_grad_batches,
        "gradient_clip_val": options.gradient_clip_val,
        "val_check_interval": schedule.validate_every * options.accumulate_grad_batches,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": -1 if plan.pretrained else 0,  # -1: all
        "use_distributed_sampler": False,
        "default_root_dir": folder.path,  # under SLURM, Lightning would resume from a checkpoint found there
        "plugins": [AtomicCheckpointIO(saved.content if saved else {}, [folder.path, *elsewhere]), cluster],
        "callbacks": [*callbacks, *chosen],
        "logger": loggers,
        "enable_checkpointing": any(isinstance(each, stock.Checkpoint) for each in chosen),
        "enable_progress_bar": has_own_bar,
        "enable_model_summary": False,
    }
    trainer = call(Trainer, arguments | flags, "trainer")
    leave_signals_alone(trainer)
    return trainer


@contextmanager
def wandb_run(state: TrainState) -> Iterator[WandbRun | None]:
    """It outlives the trainer, to take the test's scores. On further ranks it is disabled."""
    plan = state.plan
    if not plan.wandb or plan.trainer.is_trial:
        yield None
        return
    run = WandbRun(
        plan.wandb if rank() == 0 else replace(plan.wandb, mode="disabled"),
        folder=state.folder,
        name=state.facts.name,
        default_group=state.facts.group,
        config=state.plan.config,
        privacy=Privacy({state.folder.path: state.plan.config}),
        tags=["synthetic"] * plan.corpus.synthetic
        + ["validated-on-a-sample"] * (len(state.validated) < len(state.corpus.valid)),
    )
    try:
        yield run
    except BaseException as error:
        is_requeued = isinstance(error, Stopped) and error.number != signal.SIGINT and bool(slurm.job_id())
        run.finish({}, exit_code=0 if is_pruned(error) else 1, preempted=is_requeued)
        raise
