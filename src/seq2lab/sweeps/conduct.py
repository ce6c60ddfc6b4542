"""A sweep from its plan to its table."""

import logging
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from hydra.core.utils import env_override

from seq2lab.analysis.comparison import compare
from seq2lab.commands import command
from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.report.comparison_text import as_terminal
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import Identity
from seq2lab.runs.manifest import keeps_earlier_rules
from seq2lab.sweeps.attempt import attempt
from seq2lab.sweeps.launchers import Launcher, choose_launcher
from seq2lab.sweeps.manifest import Planned, SweepFolder
from seq2lab.sweeps.pace import Pace, in_words
from seq2lab.sweeps.plan import Plan
from seq2lab.sweeps.survey import Survey
from seq2lab.tracking.wandb_upload import sync_command
from seq2lab.training.distributed import is_first_process, is_one_of_several
from seq2lab.training.signals import REQUEUE, Signals, Stopped

log = logging.getLogger(__name__)


def conduct(plan: Plan, arguments: list[str]) -> None:
    """Run what is left of the sweep that these command-line `arguments` ask for."""
    folder = SweepFolder(plan.folder)
    if keeps_earlier_rules(plan.folder):
        plan = plan.under_earlier_rules()
    launcher = choose_launcher(plan)
    survey = Survey(launcher.shape)
    planned = [(job, survey.planned(job)) for job in _seed_by_seed(plan.jobs)]
    if not any(isinstance(identity, Identity) for _, identity in planned):
        raise next(error for _, error in planned if isinstance(error, UserError))
    if not is_first_process():  # that one keeps the folder, and tells the others where each job is
        for job, _ in planned:
            attempt(replace(job, folder=str(plan.folder / job.folder)))
        return

    others = [each for each in arguments if not each.lstrip("+").startswith("hydra.sweep.dir=")]
    again = command("seq2lab", "train", *others, f"hydra.sweep.dir={plan.folder}")
    with folder.held(), env_override(plan.environment):
        planned = folder.admit(plan.name, planned, launcher.threads)
        slurm.mark(plan.folder)
        try:
            with Signals() as signals:
                failures = _run(plan, planned, launcher, signals, again, survey.steps)
        except (Stopped, SystemExit) as stop:
            log.warning("The sweep has stopped. Continue it with: %s", again)
            if not isinstance(stop, Stopped):  # a job has heard the signal, and has seen to the rest
                raise
            if stop.number == REQUEUE:
                slurm.requeue()
            raise SystemExit(128 + stop.number) from None
    if len(failures) < len(planned):
        _state_the_result(plan.folder)
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures.items())
        raise UserError(f"{len(failures)} of the jobs failed.{causes}\nTry them again with: {again}")


def _seed_by_seed(jobs: list[Job]) -> list[Job]:
    """So that a sweep that is cut short has every variant."""
    seeds = [job.config.get("seed") for job in jobs]
    return sorted(jobs, key=lambda job: seeds.index(job.config.get("seed")))


def _run(
    plan: Plan,
    planned: list[Planned],
    launcher: Launcher,
    signals: Signals,
    again: str,
    steps: dict[int, int],
) -> dict[str, str]:
    """Returns the causes of the jobs that failed, by name."""
    pending = [(job, identity) for job, identity in planned if not RunFolder(Path(job.folder)).is_finished]
    finished = len(planned) - len(pending)
    _announce(plan, launcher, pending, finished, again)
    # Processes that were started together must come to each job together, if only to find it finished.
    jobs = [job for job, _ in (planned if is_one_of_several() else pending)]
    if not jobs:
        return {}
    left = {job.name for job, _ in pending}
    failures = {}
    pace = Pace({job.folder: steps.get(id(job.config), 0) for job, _ in pending})
    with pace.watched(), closing(launcher.run(jobs, signals)) as endings:
        for job, cause in endings:
            if job.name not in left:
                continue
            left.remove(job.name)
            pace.ended(job.folder)
            if cause is not None:
                failures[job.name] = cause
                log.error("%s failed: %s", job.name, cause)
                continue
            finished += 1
            seconds = pace.seconds_left()
            estimate = f"; {in_words(seconds)} to go" if seconds else ""
            log.info("Finished %s (%d of %d%s).", job.name, finished, len(planned), estimate)
    return failures


def _announce(plan: Plan, launcher: Launcher, pending: list[Planned], finished: int, again: str) -> None:
    if not pending:
        log.info("All the jobs of this sweep have finished.")
        return
    count = f"{len(pending)} job{'s' * (len(pending) > 1)}"
    skipped = f" ({finished} more finished earlier)" if finished else ""
    log.info("Sweep %s in %s: %s%s, %s.", plan.name, plan.folder, count, skipped, launcher.manner)
    log.info("If it stops, continue it with: %s", again)
    could_share = plan.launcher == "basic" and (launcher.threads or 1) > 1 and len(pending) > 1
    if could_share and not finished and not is_one_of_several():
        extra = "" if find_spec("joblib") else " (pip install hydra-joblib-launcher)"
        log.info("hydra/launcher=joblib%s would run the jobs side by side.", extra)
    doomed = {job.variant: error for job, error in pending if isinstance(error, UserError)}
    for variant, error in doomed.items():
        log.warning("%s will fail: %s", variant, error)


def _state_the_result(folder: Path) -> None:
    try:
        table = as_terminal(compare([folder]))
    except UserError as error:  # a multirun need not be a comparison
        log.warning("The jobs are not compared. %s", error)
    else:
        page = command("seq2lab", "compare", folder, "--html", folder / "comparison.html")
        print(f"\n{table.rstrip()}\n\nSee the curves and the sentences: {page}")
    if upload := sync_command(folder):
        print(f"Upload the runs to W&B, text and paths included: {upload}")
