"""Taking a run's folder for one training."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from seq2lab.atomic import remove
from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.trust import refuse_links_out, refuse_unsafe_checkpoint
from seq2lab.training.distributed import gather, on_rank_zero, rank

log = logging.getLogger(__name__)


def claim_folder(job: Job, stack: ExitStack) -> Job | None:
    """Rank 0 locks its folder until `stack` closes. Returns the job as all ranks are to do it, if at all."""
    if any(config != job.config for config in gather(job.config)):
        raise UserError("The processes of this run have different settings. Give all the same command.")
    folder = RunFolder(Path(job.folder))
    claimed, path = on_rank_zero(lambda: (_lock(job, folder, stack), folder.path.absolute()))
    if path != folder.path.absolute():  # the Hydra of a further rank has made a folder of its own
        folder.remove_if_empty()
    if claimed and rank() > 0:
        claimed = replace(claimed, folder=str(path))
    if claimed and claimed.continues:
        # It is noted here, because an error on several ranks ends the process at once.
        stack.enter_context(RunFolder(path).failure_noted())
    return claimed


def _lock(job: Job, folder: RunFolder, stack: ExitStack) -> Job | None:
    if job.resuming and not job.is_trusted:
        refuse_links_out(folder.path)
        refuse_unsafe_checkpoint(folder.checkpoint)
    stack.enter_context(folder.held())
    if job.continues and folder.is_finished:
        return None
    if not job.resuming:
        if slurm.began_before_requeue(folder.path) and folder.config.exists():
            log.info("SLURM has restarted this job, so its run continues.")
            # conf/ may have been edited meanwhile, but the corpus may lie elsewhere on this node.
            job = replace(job, config=folder.read_config() | {"data": job.config["data"]}, resuming=True)
        else:
            folder.refuse_if_used()
        slurm.mark(folder.path)
    remove(folder.failure)
    remove(folder.pruned)
    return job
