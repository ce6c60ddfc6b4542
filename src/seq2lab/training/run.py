"""One run from start to end: bring the team together, claim the folder, prepare the corpus, fit, test."""

import errno
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from seq2lab.config.job import Job
from seq2lab.config.schema import Settings, TrainerSettings, read_settings
from seq2lab.errors import UserError, is_out_of_memory
from seq2lab.plugins import load_plugins
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.tracking.wandb_run import WandbRun
from seq2lab.training.cluster import assemble
from seq2lab.training.fit import fit
from seq2lab.training.launch import Place, find_place
from seq2lab.training.meeting import Meeting
from seq2lab.training.meter import Diverged
from seq2lab.training.model_code import after_resuming, model_code
from seq2lab.training.record import Record
from seq2lab.training.result import conclude
from seq2lab.training.signals import REQUEUE, Signals, Stopped
from seq2lab.training.start import Start, starting_point
from seq2lab.training.team import Team, is_lost_contact

log = logging.getLogger(__name__)

_NO_ROOM = ("ENOSPC", "EDQUOT", "EFBIG")


def run_job(job: Job, place: Place | None = None, meeting: Meeting | None = None) -> dict[str, Any] | None:
    """Train, and return what result.json holds, or None if a sweep's job had finished already.

    Only a worker is told its `place` and `meeting`.
    """
    load_plugins(job.config.get("plugins", []))  # this may be a new process
    options = read_settings(job.config).trainer
    place = place or find_place(options.devices, options.num_nodes)
    job = job.on(place.devices, place.nodes)
    team = None
    try:
        with (
            _messages_of(place.rank),
            Signals() as signals,
            _endings_explained(job, options, place.rank == 0, signals),
            assemble(job, place, options.accelerator, meeting) as team,
            ExitStack() as claim,
        ):
            if any(config != job.config for config in team.gather(job.config)):
                raise UserError(
                    "The processes of this run have different settings. Give all the same command."
                )
            ours = team.lead(lambda: _claim(job, claim))
            if ours is None:
                return None
            return _train(replace(ours, folder=job.folder) if team.leads else ours, team, signals)
    except (UserError, SystemExit) as ending:
        if not (team and place.rank and place.launcher):
            raise
        # Rank 0 reports it. If this process failed too, the launcher would kill rank 0 before it had.
        if isinstance(ending, SystemExit):
            raise SystemExit(0) from None
        return None


@contextmanager
def _messages_of(rank: int) -> Iterator[None]:
    """Only rank 0 speaks, and not across its progress bar."""
    ours = logging.getLogger("seq2lab")
    level = ours.level
    ours.setLevel(logging.ERROR if rank else level)
    try:
        with logging_redirect_tqdm([ours]):
            yield
    finally:
        ours.setLevel(level)


@contextmanager
def _endings_explained(job: Job, options: TrainerSettings, leads: bool, signals: Signals) -> Iterator[None]:
    """Whatever ends a run early, say how to go on."""
    folder = RunFolder(Path(job.folder))

    def way_on(*overrides: str) -> str:
        if not (leads and folder.config.exists()):
            return "start the run again."
        return f"continue with: {folder.resume_command(*overrides)}"

    try:
        try:
            yield
        except RuntimeError as error:
            if not is_lost_contact(error):
                raise
            if signals.heard:  # the other process heard it too, and was quicker
                raise Stopped(signals.heard) from None
            raise UserError(f"Another process of this run has died. When you know why, {way_on()}") from None
    except Stopped as stop:
        if not job.continues:  # a sweep has its own way on
            log.warning("Stopped. You can %s", way_on())
        if leads and stop.number == REQUEUE:
            slurm.requeue()
        raise SystemExit(128 + stop.number) from None
    except Diverged as error:
        lower = f"optimizer.lr={folder.read_config()['optimizer']['lr'] / 3:.2g}" if leads else ""
        raise UserError(f"{error} Nothing good was overwritten. At a lower rate, {way_on(lower)}") from None
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        # The step keeps its pairs, so the run stays the same run.
        parts = next((n for n in range(2, options.batch_size + 1) if options.batch_size % n == 0), 1)
        smaller = [
            f"trainer.batch_size={options.batch_size // parts}",
            f"trainer.accumulate_grad_batches={options.accumulate_grad_batches * parts}",
        ]
        raise UserError(f"The device is out of memory. With smaller batches, {way_on(*smaller)}") from None
    except OSError as error:
        if errno.errorcode.get(error.errno or 0) not in _NO_ROOM:
            raise
        raise UserError(
            f"Cannot write to {folder.path}: {error.strerror}. Nothing saved earlier is harmed. "
            f"Make room, then {way_on()}"
        ) from None


def _claim(job: Job, claim: ExitStack) -> Job | None:
    """Take the job's folder until `claim` closes. Returns the job as all ranks are to do it, if at all."""
    folder = RunFolder(Path(job.folder))
    claim.enter_context(folder.held())
    if job.continues and folder.is_finished:
        return None
    if job.continues and folder.config.exists():
        job = replace(job, resuming=True)
    elif not job.resuming:
        if slurm.began_before_requeue(folder.path) and folder.config.exists():
            log.info("SLURM has restarted this job, so its run continues.")
            # conf/ may have been edited while the job was queued; the corpus may lie elsewhere on this node.
            fresh = {"data": job.config["data"]}
            job = replace(job, config=folder.read_config() | fresh, resuming=True)
        else:
            folder.refuse_if_used()
        slurm.mark(folder.path)
    folder.failure.unlink(missing_ok=True)
    return replace(job, folder=str(folder.path.absolute()))


def _train(job: Job, team: Team, signals: Signals) -> dict[str, Any]:
    settings, folder = read_settings(job.config), RunFolder(Path(job.folder))
    config = job.config | {"data": {"name": job.config["data"]["name"], **asdict(settings.corpus)}}
    code = model_code(settings.network)
    start = _start(job, config, settings, folder, team)
    if start.checkpoint:
        earlier = start.checkpoint["seq2lab"].get("model_code")
        code = after_resuming(earlier, code)
        if code != earlier:
            log.warning(
                "The code of the network or of the batches has changed since this checkpoint. The run goes "
                "on with the new code, so it will differ from an unbroken one."
            )
    start = replace(start, facts=start.facts | {"model_code": code})
    log.info("\n".join([*start.corpus.report, f"Run folder: {folder.path}"]))

    wandb = None
    if team.leads and settings.wandb:
        wandb = WandbRun(
            settings.wandb,
            folder=folder.path,
            name=start.facts["name"],
            config=config,
            default_group=start.facts["group"],
            tags=["synthetic"] if settings.corpus.synthetic else [],
        )
    result: dict[str, Any] = {}
    try:
        record = Record(folder.metrics, wandb)
        facts = fit(start, settings, folder, team, record, signals)
        result = conclude(folder, start.corpus, settings, team, facts["device"], facts)
        record.log_lengths(settings.metrics)
        return result
    finally:
        if wandb:
            wandb.finish(_wandb_summary(result), exit_code=0 if result else 1)


def _start(job: Job, config: dict[str, Any], settings: Settings, folder: RunFolder, team: Team) -> Start:
    """A new run writes its config at once, to be resumable. A resumed one waits until its changes pass."""
    if not job.resuming:
        team.lead(lambda: folder.write_config(config))
    try:
        if not all(team.gather(folder.config.exists())):
            raise UserError(f"Not every node sees {folder.path}. Put hydra.run.dir on a shared file system.")
        start = team.in_turn(lambda: starting_point(job, settings, folder))
        if len(set(team.gather(start.corpus.corpus_hash))) > 1:
            raise UserError("The nodes have different corpora under the same name. Give all the same files.")
    except UserError:
        if team.leads and not job.resuming:  # the corrected command may use the same folder
            folder.config.unlink()
            (folder.path / slurm.MARK).unlink(missing_ok=True)
        raise
    if job.resuming:
        team.lead(lambda: folder.write_config(config))
    return start


def _wandb_summary(result: dict[str, Any]) -> dict[str, Any]:
    sets = {split: result.get(split, {}) for split in ("valid", "test")}
    sets |= {f"test_{number}": each for number, each in enumerate(result.get("test_sets", []), 1)}
    scores = {f"{split}/{name}": value for split, each in sets.items() for name, value in each.items()}
    return scores | {
        name: result[name] for name in ("parameters", "best_step", "tokens_per_second") if result
    }
