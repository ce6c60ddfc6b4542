"""A sweep from its plan to its table."""

import logging
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from seq2lab.analysis.comparison import compare
from seq2lab.commands import command
from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.report.comparison_text import as_terminal
from seq2lab.runs import slurm
from seq2lab.runs.folder import Busy, RunFolder
from seq2lab.sweeps.eta import Eta, in_words
from seq2lab.sweeps.folder import SweepFolder
from seq2lab.sweeps.job_command import JobCommand
from seq2lab.sweeps.local_launcher import LocalLauncher
from seq2lab.sweeps.plan import Plan
from seq2lab.sweeps.ranks import on_all_ranks
from seq2lab.sweeps.survey import Planned, survey
from seq2lab.tracking.wandb_upload import sync_command
from seq2lab.training.distributed import is_one_of_several
from seq2lab.training.signals import REQUEUE, Signals, Stopped

if TYPE_CHECKING:
    from seq2lab.sweeps.submitit_launcher import SubmititLauncher

Launcher: TypeAlias = "LocalLauncher | SubmititLauncher"

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2


def run_sweep(plan: Plan) -> None:
    """Run the jobs that have not finished, and print the table."""
    try:
        if is_one_of_several():
            if plan.launcher != "basic":
                raise UserError(f"hydra/launcher={plan.launcher} starts its own processes. Run it once.")
            on_all_ranks(plan.jobs[0].config["trainer"]["num_nodes"], partial(_run, plan))
        elif plan.launcher.startswith("submitit_"):
            from seq2lab.sweeps.submitit_launcher import SubmititLauncher  # an optional extra

            _run(
                plan, SubmititLauncher(plan.launcher.removeprefix("submitit_"), plan.options, len(plan.jobs))
            )
        else:
            _run(plan, LocalLauncher(plan.options.get("n_jobs"), len(plan.jobs)))
    except Stopped as stop:
        log.warning("The sweep has stopped. Continue it with: %s", plan.command)
        if stop.number == REQUEUE:
            slurm.requeue()
        raise SystemExit(128 + stop.number) from None


def _run(plan: Plan, launcher: Launcher) -> None:
    planned = survey(_seed_by_seed(plan.jobs), launcher.shape)
    folder = SweepFolder(plan.folder)
    with folder.held():
        planned = folder.admit(plan.name, planned, launcher.threads)
        slurm.mark(plan.folder)
        pending = [each for each in planned if not RunFolder(Path(each.job.folder)).is_finished]
        _announce(plan, launcher, len(pending), len(planned) - len(pending))
        failures = _run_jobs(launcher, pending, len(planned))
    if len(failures) < len(planned):
        _print_table(plan.folder)
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures.items())
        raise UserError(f"{len(failures)} of the jobs failed.{causes}\nTry them again with: {plan.command}")


def _seed_by_seed(jobs: list[Job]) -> list[Job]:
    """So that a sweep that is cut short has every variant."""
    seeds = [job.config.get("seed") for job in jobs]
    return sorted(jobs, key=lambda job: seeds.index(job.config.get("seed")))


def _run_jobs(launcher: Launcher, pending: list[Planned], total: int) -> dict[str, str]:
    """Returns the causes of the jobs that failed, by name."""
    failures: dict[str, str] = {}

    def fail(job: Job, cause: str | UserError) -> None:
        failures[job.name] = str(cause)
        log.error("%s failed: %s", job.name, cause)
        if not isinstance(cause, Busy):  # there another process trains, and has not failed
            RunFolder(Path(job.folder)).note_failure(str(cause))

    for job, identity, _ in pending:
        if isinstance(identity, UserError):
            fail(job, identity)
    commands = [
        JobCommand(each.job, each.job.environment) for each in pending if each.job.name not in failures
    ]
    eta, left = Eta({each.job.folder: each.steps for each in pending}), len(commands)
    with Signals() as signals, signals.deferred():
        try:
            if commands:
                launcher.submit(commands)
            while left and not signals.heard:
                endings = list(launcher.poll())
                for ended, how in endings:
                    left -= 1
                    eta.ended(ended.job.folder)
                    if how is None or ended.folder.is_finished:
                        estimate = f"; {in_words(seconds)} to go" if (seconds := eta.seconds_left()) else ""
                        done = total - left - len(failures)
                        log.info("Finished %s (%d of %d%s).", ended.job.name, done, total, estimate)
                    elif not signals.heard:
                        fail(ended.job, how if isinstance(how, Busy) else ended.recorded_failure() or how)
                eta.update(time.monotonic())
                time.sleep(0 if endings else POLL_SECONDS)
        finally:
            launcher.stop()
            for each in commands:
                each.discard_unless_begun()
    return failures


def _announce(plan: Plan, launcher: Launcher, pending: int, finished: int) -> None:
    if not pending:
        log.info("All the jobs of this sweep have finished.")
        return
    count = f"{pending} job{'s' * (pending > 1)}" + f" ({finished} more finished earlier)" * bool(finished)
    log.info("Sweep %s in %s: %s, %s.", plan.name, plan.folder, count, launcher.description)
    log.info("If it stops, continue it with: %s", plan.command)
    could_share = plan.launcher == "basic" and (launcher.threads or 1) > 1 and pending > 1
    if could_share and not finished and not is_one_of_several():
        extra = "" if find_spec("joblib") else " (pip install hydra-joblib-launcher)"
        log.info("hydra/launcher=joblib%s would run several jobs at once.", extra)


def _print_table(folder: Path) -> None:
    try:
        table = as_terminal(compare([folder]))
    except UserError as error:  # a multirun need not be a comparison
        log.warning("The jobs are not compared. %s", error)
    else:
        page = command("seq2lab", "compare", folder, "--html", folder / "comparison.html")
        print(f"\n{table.rstrip()}\n\nSee the curves and the sentences: {page}")
    if upload := sync_command(folder):
        print(f"Upload the runs to W&B, text and paths included: {upload}")
