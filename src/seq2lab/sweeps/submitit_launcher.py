"""hydra/launcher=submitit_slurm: an array of SLURM jobs. submitit_local rehearses it on this machine.

Hydra's own plugin would give up on all jobs when one dies, and offers no way to stop them.
"""

import logging
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import submitit
import torch
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from seq2lab.config.schema import RunPlan
from seq2lab.core import gpus
from seq2lab.core.atomic import remove
from seq2lab.errors import UserError
from seq2lab.runs.folder import Busy
from seq2lab.sweeps import slurm_queue
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.sweeps.local_launcher import gpus_wanted, on_least_used, threads_for_each
from seq2lab.sweeps.submitit_task import Task

log = logging.getLogger(__name__)

QUEUE_SECONDS = 10.0  # between two questions to SLURM, whose controller serves the whole cluster


class SubmititLauncher:
    """Submits at once all jobs that are not in the queue yet. It has the methods of LocalLauncher."""

    def __init__(self, cluster: str, options: dict[str, Any], planned: int) -> None:
        if cluster == "slurm" and not shutil.which("sbatch"):
            raise UserError("There is no sbatch here. Submit from the cluster, or use hydra/launcher=joblib.")
        self.cluster = cluster
        self.options = {key: value for key, value in options.items() if key != "_target_"}
        self.threads = threads_for_each(torch.get_num_threads(), planned) if cluster == "local" else None
        self.description = "all at once" if cluster == "local" else "on SLURM"
        self._running: dict[submitit.Job[int], SweepJob] = {}
        self._busy: list[tuple[SweepJob, Busy]] = []
        self._next_question = 0.0
        if clusters := options.get("additional_parameters", {}).get("clusters"):
            os.environ["SLURM_CLUSTERS"] = clusters  # for squeue and scancel

    def shape(self, plan: RunPlan) -> tuple[int, int]:
        """The devices and nodes that a job will have there, whatever the submitting machine has."""
        trainer, tasks = plan.trainer, self.options["tasks_per_node"]
        devices = trainer.devices
        if plan.config["trainer"]["devices"] in ("auto", -1) and trainer.accelerator not in ("cpu", "mps"):
            devices = tasks if tasks > 1 else self.options["gpus_per_node"]
            if not devices:
                raise UserError("trainer.devices=auto needs hydra.launcher.gpus_per_node. Or give a number.")
        return max(devices, tasks), max(trainer.num_nodes, self.options["nodes"])

    def submit(self, jobs: list[SweepJob]) -> None:
        queued = {}
        if self.cluster == "slurm":
            slurm_queue.job_ids()  # without an answer, no job could be followed
            queued = slurm_queue.queued([job.folder for job in jobs])
        ready = []
        for job in jobs:
            if job.path not in queued:
                try:
                    job.prepare()
                    ready.append(job)
                except Busy as error:
                    self._busy.append((job, error))
        if ready:
            self._submit(ready)
        for job in jobs:  # last, so that a refusal of the new jobs cancels none of these
            if job_id := queued.get(job.path):
                self._running[submitit.SlurmJob(self.options["submitit_folder"], job_id)] = job
                log.info("%s is in the queue already, as %s.", job.name, job_id)

    def _submit(self, jobs: list[SweepJob]) -> None:
        options = dict(self.options)
        limits = {"slurm_max_num_timeout": options.pop("max_num_timeout")} if self.cluster == "slurm" else {}
        executor = submitit.AutoExecutor(options.pop("submitit_folder"), self.cluster, **limits)
        common = BaseQueueConf.__dataclass_fields__
        named = {key if key in common else f"{self.cluster}_{key}": value for key, value in options.items()}
        executor.update_parameters(**named)
        jobs = [job.with_threads(self.threads) if self.threads else job for job in jobs]
        if self.cluster == "local" and (count := options["gpus_per_node"]):  # submitit gives all the same
            names = gpus.names_of_usable()
            for index, job in enumerate(jobs):
                jobs[index] = on_least_used(job, count if gpus_wanted(job) else 0, names, jobs[:index])
        try:
            self._running = dict(zip(executor.map_array(Task(), jobs), jobs, strict=True))
        except submitit.core.utils.FailedJobError as error:
            said = " ".join(str(error).split())
            raise UserError(f"SLURM refused the jobs: {said} Check the hydra.launcher settings.") from None
        for handle, job in self._running.items():
            if self.cluster == "slurm":
                slurm_queue.note_submission(job.folder, handle.job_id)
            log.info("Submitted %s as %s. Its output is in %s", job.name, handle.job_id, job.folder.log)

    def poll(self) -> Iterator[tuple[SweepJob, str | Busy | None]]:
        while self._busy:
            yield self._busy.pop(0)
        for handle in self._ended():
            job = self._running.pop(handle)
            remove(job.folder.submission)  # on NFS, this also makes the node's last files visible
            has_passed = handle.paths.result_pickle.exists() and not job.folder.failure.exists()
            yield job, None if has_passed else f"It was killed or cancelled. See {handle.paths.stderr}"

    def _ended(self) -> list[submitit.Job[int]]:
        if self.cluster == "local":
            return [handle for handle in self._running if handle.done()]
        if time.monotonic() < self._next_question:
            return []
        self._next_question = time.monotonic() + QUEUE_SECONDS
        try:
            alive = slurm_queue.job_ids()
        except UserError as error:  # a busy controller is no reason to give the jobs up
            log.warning("%s Still waiting.", error)
            return []
        return [handle for handle in self._running if handle.job_id not in alive]

    def stop(self) -> None:
        handles = list(self._running)
        if self.cluster == "slurm":
            for handle in reversed(handles):  # queued jobs first, or they would start in the freed places
                if subprocess.call(["scancel", handle.job_id]) == 0:
                    remove(self._running[handle].folder.submission)
            return
        # submitit's cancel would kill them before they had saved. A job that is starting ignores a signal.
        while handles := [handle for handle in handles if not handle.done()]:
            for handle in handles:
                with suppress(ProcessLookupError):
                    os.kill(int(handle.job_id), signal.SIGTERM)
            time.sleep(0.5)
