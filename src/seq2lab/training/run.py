"""One run from start to end: claim the folder, prepare the corpus, fit, test."""

import errno
import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from seq2lab.errors import UserError
from seq2lab.models.fast.heap import keep_freed_memory
from seq2lab.training.cluster import assemble
from seq2lab.training.config import Settings, read_settings
from seq2lab.training.fit import fit
from seq2lab.training.folder import RunFolder
from seq2lab.training.job import Job
from seq2lab.training.record import Record
from seq2lab.training.result import conclude
from seq2lab.training.signals import Signals, Stopped
from seq2lab.training.start import starting_point
from seq2lab.training.team import Team
from seq2lab.training.wandb_run import WandbRun

log = logging.getLogger(__name__)


def run_job(job: Job) -> dict[str, Any]:
    """Train, and return what result.json holds."""
    settings = read_settings(job.config)
    keep_freed_memory()
    with Signals() as signals, assemble(job, settings.trainer) as team, ExitStack() as stack:
        job = team.lead(lambda: job)  # each rank's Hydra has made up a folder of its own
        folder = RunFolder(Path(job.folder))
        team.lead(lambda: stack.enter_context(folder.claimed(job.resuming)))
        stack.enter_context(logging_redirect_tqdm([logging.getLogger("seq2lab")]))
        try:
            return _train(job, settings, folder, team, signals)
        except Stopped as stop:
            if team.leads and folder.config.exists():
                log.warning("Stopped. Continue with: %s", folder.resume_command())
            raise SystemExit(128 + stop.number) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise UserError(
                f"Cannot write: {error.strerror}. The last checkpoint is unharmed. "
                f"Make room on the disk, then continue with: {folder.resume_command()}"
            ) from None


def _train(job: Job, settings: Settings, folder: RunFolder, team: Team, signals: Signals) -> dict[str, Any]:
    config = job.config | {"data": {"name": job.config["data"]["name"], **asdict(settings.corpus)}}
    if not job.resuming:
        team.lead(lambda: folder.write_config(config))
    try:
        start = starting_point(settings, folder)
    except UserError:
        if team.leads and not job.resuming:
            folder.config.unlink()  # the corrected command may use the same folder
        raise
    if job.resuming:
        team.lead(lambda: folder.write_config(config))
    log.info("\n".join([*start.corpus.report, f"Run folder: {folder.path}"]))

    wandb = None
    if team.leads and settings.wandb:
        tags = ["synthetic"] if settings.corpus.synthetic else []
        wandb = WandbRun(
            settings.wandb,
            folder=folder.path,
            name=job.name,
            config=config,
            default_group=job.group,
            tags=tags,
        )
    result: dict[str, Any] = {}
    try:
        record = Record(folder.metrics, start.step, wandb) if team.leads else None
        facts = fit(start, settings, folder, team, record, signals)
        result = conclude(folder, start.corpus, settings, team, facts["device"], facts)
        return result
    finally:
        if wandb:
            wandb.finish(_wandb_summary(result), exit_code=0 if result else 1)


def _wandb_summary(result: dict[str, Any]) -> dict[str, Any]:
    scores = {
        f"{split}/{name}": value
        for split in ("valid", "test")
        for name, value in result.get(split, {}).items()
    }
    return scores | {
        name: result[name] for name in ("parameters", "best_step", "tokens_per_second") if result
    }
