"""hydra/launcher=submitit_slurm: an array of SLURM jobs. submitit_local rehearses it on this machine."""

import logging
import os
import shutil
import signal
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit
import torch
from hydra.core.utils import env_override
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.sweeps.attempt import attempt_in_worker, record_failure
from seq2lab.sweeps.cores import limited_to, threads_for_each
from seq2lab.training.signals import Signals, Stopped

log = logging.getLogger(__name__)


class Submitted:
    def __init__(self, cluster: str, options: dict[str, Any], planned: int) -> None:
        if cluster == "slurm" and not shutil.which("sbatch"):
            raise UserError("There is no sbatch here. Submit from the cluster, or use hydra/launcher=joblib.")
        self.cluster = cluster
        self.options = {key: value for key, value in options.items() if key != "_target_"}
        is_local = cluster == "local"
        self.threads = threads_for_each(torch.get_num_threads(), planned) if is_local else None
        self.manner = "all at once" if is_local else "on SLURM"

    def shape(self, devices: int, nodes: int) -> tuple[int, int]:
        return max(devices, self.options["tasks_per_node"]), max(nodes, self.options["nodes"])

    def run(self, jobs: list[Job], signals: Signals) -> Generator[tuple[Job, str | None], None, None]:
        with signals.deferred():
            running = dict(zip(self._submit(jobs), jobs, strict=True))
            for handle, job in running.items():
                output = RunFolder(Path(job.folder)).log
                log.info("Submitted %s as %s. Its output is in %s", job.name, handle.job_id, output)
            while running and not signals.heard:
                for handle in [handle for handle in running if handle.done() and not signals.heard]:
                    job = running.pop(handle)
                    yield job, _cause(handle, job)
                time.sleep(1 if running else 0)
            self._cancel(list(running))

    def _submit(self, jobs: list[Job]) -> list[submitit.Job[Any]]:
        options = dict(self.options)
        limits = {"slurm_max_num_timeout": options.pop("max_num_timeout")} if self.cluster == "slurm" else {}
        executor = submitit.AutoExecutor(options.pop("submitit_folder"), self.cluster, **limits)
        common = BaseQueueConf.__dataclass_fields__
        executor.update_parameters(
            **{key if key in common else f"{self.cluster}_{key}": value for key, value in options.items()}
        )
        try:
            with env_override(limited_to(self.threads) if self.threads else {}):
                return executor.map_array(_Task(), jobs)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(
                f"SLURM refused the jobs: {' '.join(str(error).split())} Check the hydra.launcher settings."
            ) from None

    def _cancel(self, handles: list[submitit.Job[Any]]) -> None:
        if self.cluster == "slurm":
            for handle in reversed(handles):  # queued jobs first, or they would start in the freed places
                handle.cancel(check=False)
            return
        # submitit's own way would kill them before they had saved. A job that is starting ignores a signal.
        while handles := [handle for handle in handles if not handle.done()]:
            for handle in handles:
                with suppress(ProcessLookupError):
                    os.kill(int(handle.job_id), signal.SIGTERM)
            time.sleep(0.5)


class _Task(submitit.helpers.Checkpointable):
    """Saves a checkpoint before it lets submitit handle the warning of the time limit, by requeuing."""

    def __call__(self, job: Job) -> str | None:
        warning = getattr(signal, f"SIG{submitit.JobEnvironment.USR_SIG}")
        warned = []

        def stop(*_: object) -> None:
            warned.append(True)
            signal.raise_signal(signal.SIGTERM)

        requeue = signal.signal(warning, stop)
        try:
            with Signals():
                return attempt_in_worker(job)
        except (Stopped, SystemExit):
            if warned and callable(requeue):
                requeue(warning, None)
            raise SystemExit(128 + signal.SIGTERM) from None


def _cause(handle: submitit.Job[Any], job: Job) -> str | None:
    try:
        return handle.results()[0]
    except submitit.core.utils.UncompletedJobError as error:
        if "timed-out" in str(error):
            cause = "It reached its time limit. Raise hydra.launcher.timeout_min or .max_num_timeout."
        else:
            cause = f"It was killed or cancelled. See {handle.paths.stderr}"
        return record_failure(job, cause)
