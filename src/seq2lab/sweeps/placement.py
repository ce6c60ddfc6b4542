"""Which GPUs of this machine a job gets."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from seq2lab.config.schema import read_settings
from seq2lab.errors import UserError
from seq2lab.gpus import VISIBLE
from seq2lab.sweeps.job_command import SweepJob


def gpus_wanted(job: SweepJob) -> int:
    """0 for a job that takes none, or whose hydra.job.env_set has chosen them."""
    try:
        trainer = read_settings(job.config).trainer
    except UserError:  # it will not start
        return 0
    return 0 if VISIBLE in job.environment or trainer.accelerator in ("cpu", "mps") else trainer.devices


def on_least_used(job: SweepJob, count: int, gpus: list[str], running: Iterable[SweepJob]) -> SweepJob:
    """`job` with the `count` of the `gpus` that have the fewest running jobs."""
    if not 0 < count <= len(gpus):  # a job that needs more says so itself
        return job
    load = Counter(gpu for other in running for gpu in other.environment.get(VISIBLE, "").split(","))
    chosen = sorted(gpus, key=lambda gpu: load[gpu])[:count]
    return replace(job, environment=job.environment | {VISIBLE: ",".join(chosen)})
