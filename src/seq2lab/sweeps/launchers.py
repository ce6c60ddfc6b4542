"""The ways to run a sweep's jobs, as `hydra/launcher=` chooses and configures them.

The jobs go to joblib's workers and to submitit directly. Hydra's plugins for these would give up on all jobs
when one worker dies, and offer no way to stop them.
"""

import logging
from collections.abc import Generator
from pathlib import Path
from typing import Protocol

import torch

from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.sweeps.attempt import attempt
from seq2lab.sweeps.plan import Plan
from seq2lab.training.distributed import is_one_of_several, launched_shape
from seq2lab.training.signals import Signals

log = logging.getLogger(__name__)


class Launcher(Protocol):
    threads: int | None  # of each job; None where only the job will know
    manner: str  # completes "12 jobs, ..."

    def shape(self, devices: int, nodes: int) -> tuple[int, int]:
        """The devices and nodes that a job will have, if its settings ask for these."""

    def run(self, jobs: list[Job], signals: Signals) -> Generator[tuple[Job, str | None], None, None]:
        """Each job as it ends, with the cause if it failed."""


def choose_launcher(plan: Plan) -> Launcher:
    if plan.launcher != "basic" and is_one_of_several():
        raise UserError(f"hydra/launcher={plan.launcher} starts its own processes. Run this command once.")
    if plan.launcher == "joblib":
        from seq2lab.sweeps.side_by_side import SideBySide

        return SideBySide(plan.options["n_jobs"], len(plan.jobs))
    if plan.launcher.startswith("submitit_"):
        from seq2lab.sweeps.submitted import Submitted

        return Submitted(plan.launcher.removeprefix("submitit_"), plan.options, len(plan.jobs))
    return InTurn()


class InTurn:
    manner = "one after the other"

    def __init__(self) -> None:
        self.threads: int | None = torch.get_num_threads()

    def shape(self, devices: int, nodes: int) -> tuple[int, int]:
        return launched_shape(devices, nodes)

    def run(self, jobs: list[Job], signals: Signals) -> Generator[tuple[Job, str | None], None, None]:
        for job in jobs:
            log.info("\nJob %s: %s", Path(job.folder).name, job.name)
            yield job, attempt(job)
