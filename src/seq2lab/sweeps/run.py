"""A sweep from its plan to its table."""

import logging
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from seq2lab.analysis.comparison import compare
from seq2lab.core import gpus
from seq2lab.core.commands import command, plugin_options
from seq2lab.errors import UserError
from seq2lab.report.comparison.text import as_terminal
from seq2lab.runs import slurm
from seq2lab.runs.folder import Busy, RunFolder
from seq2lab.runs.trust import refuse_links_out, refuse_outside, refuse_unsafe_checkpoint
from seq2lab.runs.wandb_files import sync_command
from seq2lab.sweeps.admission import assign_folders, lock, validate_jobs
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.sweeps.local_launcher import LocalLauncher, gpus_wanted, on_all_ranks
from seq2lab.sweeps.plan import SweepPlan
from seq2lab.training.distributed import is_one_of_several
from seq2lab.training.endings import REQUEUE, Signals, Stopped

if TYPE_CHECKING:
    from seq2lab.sweeps.submitit_launcher import SubmititLauncher

Launcher: TypeAlias = "LocalLauncher | SubmititLauncher"

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
READ_SECONDS = 1.0  # between two readings of the jobs' steps
FIRST_SECONDS = 20.0  # of training, before the first estimate of the time left


def run_sweep(plan: SweepPlan) -> None:
    """Run the jobs that have not finished, and print the table."""
    try:
        if is_one_of_several():
            if plan.launcher != "basic":
                raise UserError(f"hydra/launcher={plan.launcher} starts its own processes. Run it once.")
            on_all_ranks(plan.jobs[0].config["trainer"]["num_nodes"], partial(_run, plan))
        elif plan.launcher.startswith("submitit_"):
            from seq2lab.sweeps.submitit_launcher import SubmititLauncher  # an optional extra

            cluster = plan.launcher.removeprefix("submitit_")
            _run(plan, SubmititLauncher(cluster, plan.options, len(plan.jobs)))
        else:
            _run(plan, LocalLauncher(plan.options.get("n_jobs"), plan.jobs))
    except Stopped as stop:
        log.warning("The sweep has stopped. Continue it with: %s", plan.command)
        if stop.number == REQUEUE:
            slurm.requeue()
        raise SystemExit(128 + stop.number) from None


def _run(plan: SweepPlan, launcher: Launcher) -> None:
    # Seed by seed, so that a sweep that is cut short has every variant.
    seeds = [job.config.get("seed") for job in plan.jobs]
    in_order = sorted(plan.jobs, key=lambda job: seeds.index(job.config.get("seed")))
    jobs = validate_jobs(in_order, launcher.shape)
    is_trusted = plan.is_trusted or slurm.began_before_requeue(plan.folder)
    if not is_trusted:
        refuse_links_out(plan.folder)
    with lock(plan.folder):
        jobs = assign_folders(plan.folder, plan.name, jobs, launcher.threads)
        pending = [job for job in jobs if not (job.folder.is_finished or job.folder.is_pruned)]
        for job in [] if is_trusted else pending:
            refuse_outside(job.path, plan.folder)  # sweep.json names it
            refuse_unsafe_checkpoint(job.folder.checkpoint)
        slurm.mark(plan.folder)
        _announce(plan, launcher, len(pending), len(jobs) - len(pending))
        failures = _run_jobs(launcher, pending, len(jobs))
    if any(job.folder.is_finished for job in jobs):  # none is, under fast_dev_run
        _print_table(plan.folder, plan.jobs[0].config.get("plugins", []))
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures.items())
        raise UserError(f"{len(failures)} of the jobs failed.{causes}\nTry them again with: {plan.command}")


def _run_jobs(launcher: Launcher, pending: list[SweepJob], total: int) -> dict[str, str]:
    """Returns the causes of the jobs that failed, by name."""
    failures = {job.name: _report_failure(job, job.error) for job in pending if job.error}
    jobs = [job for job in pending if not job.error]
    eta, left = Eta({job.path: job.steps for job in jobs}), len(jobs)
    with Signals() as signals, signals.deferred():
        try:
            if jobs:
                launcher.submit(jobs)
            while left and not signals.heard:
                endings = list(launcher.poll())
                for job, cause in endings:
                    left -= 1
                    eta.ended(job.path)
                    if cause is None or job.folder.is_finished:
                        estimate = f"; {in_words(seconds)} to go" if (seconds := eta.seconds_left()) else ""
                        done = total - left - len(failures)
                        log.info(f"Finished {job.name} ({done} of {total}{estimate}).")
                    elif not signals.heard:
                        failures[job.name] = _report_failure(job, cause)
                eta.update(time.monotonic())
                time.sleep(0 if endings else POLL_SECONDS)
        finally:
            launcher.stop()
            for job in jobs:
                job.discard_unless_begun()
    return failures


def _report_failure(job: SweepJob, cause: str | UserError) -> str:
    """What the job's process has recorded says more than the launcher's text does."""
    if isinstance(cause, str) and job.folder.failure.exists():
        cause = job.folder.failure.read_text(encoding="utf-8").strip()
    log.error("%s failed: %s", job.name, cause)
    if not isinstance(cause, Busy):  # there another process trains, and has not failed
        job.folder.note_failure(str(cause))
    return str(cause)


def _announce(plan: SweepPlan, launcher: Launcher, pending: int, finished: int) -> None:
    if not pending:
        log.info("All the jobs of this sweep have finished.")
        return
    count = f"{pending} job{'s' * (pending > 1)}" + f" ({finished} more finished earlier)" * bool(finished)
    log.info("Sweep %s in %s: %s, %s.", plan.name, plan.folder, count, launcher.description)
    log.info("If it stops, continue it with: %s", plan.command)
    if not isinstance(launcher, LocalLauncher) or is_one_of_several():
        return
    if launcher.to_log and not launcher.gpus and any(map(gpus_wanted, plan.jobs)):  # or only their logs would
        for problem in gpus.problems():
            log.warning("Warning: %s", problem)
    if finished or pending <= launcher.slots or plan.options.get("n_jobs", -1) != -1:
        return
    joblib = "hydra/launcher=joblib" + ("" if find_spec("joblib") else " (pip install hydra-joblib-launcher)")
    if launcher.gpus:
        log.info("%s with hydra.launcher.n_jobs=%d would give each GPU two jobs.", joblib, 2 * launcher.slots)
    elif plan.launcher == "basic" and launcher.threads > 1:
        log.info("%s would run several jobs at once.", joblib)


def _print_table(folder: Path, plugins: list[str]) -> None:
    try:
        table = as_terminal(compare([folder]))
    except UserError as error:  # a multirun need not be a comparison
        log.warning("The jobs are not compared. %s", error)
    else:
        named = plugin_options(plugins)
        page = command("seq2lab", "compare", folder, *named, "--html", folder / "comparison.html")
        print(f"\n{table.rstrip()}\n\nSee the curves and the sentences: {page}")
    if upload := sync_command(folder):
        print(f"Upload the runs to W&B, text and paths included: {upload}")


class Eta:
    """Estimates the time left from the jobs' metrics.csv. `steps` has each job's length, by its folder."""

    def __init__(self, steps: dict[Path, int]) -> None:
        self._total = dict(steps)
        self._done = {folder: RunFolder(folder).last_step() for folder in steps}
        self._progress: list[tuple[float, int]] = []  # the time and the steps made, first and latest
        self._read_at = float("-inf")

    def update(self, now: float) -> None:
        """Read the jobs' steps, and log the first estimate."""
        if now < self._read_at + READ_SECONDS:
            return
        self._read_at, earlier = now, self.seconds_left()
        done = self._done | {folder: RunFolder(folder).last_step() for folder in self._total}
        if done != self._done:  # the clock starts at the first step, so time in a queue does not count
            self._progress = [*self._progress[:1], (now, sum(done.values()))]
        self._done = done
        if earlier is None and (left := self.seconds_left()) is not None:
            log.info("At this pace the sweep needs %s more, plus validating and testing.", in_words(left))

    def ended(self, folder: Path) -> None:
        if self._total.pop(folder, None):
            self._done[folder] = RunFolder(folder).last_step()

    def seconds_left(self) -> float | None:
        if not (self._progress and self._total):
            return None
        (start, first), (end, last) = self._progress[0], self._progress[-1]
        if end - start < FIRST_SECONDS or last <= first:
            return None
        left = sum(max(0, total - self._done[folder]) for folder, total in self._total.items())
        return left * (end - start) / (last - first)


def in_words(seconds: float) -> str:
    if seconds < 90:
        return "about a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.1f} hours"
