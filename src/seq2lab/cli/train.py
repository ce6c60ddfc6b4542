"""The Hydra app behind `python train.py` and `seq2lab train`."""

import math
import os

from seq2lab.cli.starting import importing
from seq2lab.config.command_line import read_command_line
from seq2lab.config.hydra_app import process_restored, run_hydra
from seq2lab.config.job import Job, resumed_job
from seq2lab.config.schema import read_plan
from seq2lab.errors import UserError, is_pruned
from seq2lab.runs.folder import RunFolder
from seq2lab.sweeps.job_command import as_job_of_sweep
from seq2lab.sweeps.plan import SweepPlan, plan_sweep
from seq2lab.sweeps.tuning import with_direction


def run(arguments: list[str]) -> None:
    """Training and sweeps are imported late: they take seconds, which --help and a typo need not wait for."""
    with process_restored():
        # Read when torch is imported. Its advice on DDP and sockets is about choices that are not the user's.
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
        line = read_command_line(arguments)
        if line.resume:
            with as_job_of_sweep(RunFolder(line.resume)) as in_sweep:
                _train(resumed_job(line.resume, line, in_sweep))
        elif plan := plan_sweep(line):
            with importing("lightning"):
                _refuse_if_none_can_run(plan)
                from seq2lab.sweeps.run import run_sweep

            run_sweep(plan)
        else:
            run_hydra(with_direction(line) if line.sweep else line, _train)


def _refuse_if_none_can_run(sweep: SweepPlan) -> None:
    errors = []
    for job in sweep.jobs:
        try:
            read_plan(job.config, finds_files=True)
            return
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _train(job: Job) -> float | None:
    """Returns the validation score, for a sweeper that optimises."""
    with importing("lightning"):
        plan = read_plan(job.config, finds_files=not job.resuming)
        from seq2lab.runs.result import objective
        from seq2lab.training.train import train

    try:
        result = train(job)
    except Exception as error:
        if not is_pruned(error):
            raise
        # Hydra's sweepers know only failures and scores, so a pruned trial gets the worst.
        return -math.inf if plan.higher_is_better else math.inf
    return objective(result) if result else None
