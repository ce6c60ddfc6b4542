"""Choosing the devices, and bringing together the processes that will train on them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment

from seq2lab.errors import UserError
from seq2lab.training.config import TrainerSettings
from seq2lab.training.job import Job
from seq2lab.training.team import Team


@contextmanager
def assemble(job: Job, settings: TrainerSettings) -> Iterator[Team]:
    arguments = {"accelerator": _accelerator(settings), "devices": 1, "plugins": [LightningEnvironment()]}
    yield Team(trainer_arguments=arguments)


def _accelerator(settings: TrainerSettings) -> str:
    """CUDA wherever there is one. Apple's GPU only when asked: small recurrent steps suit it badly."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    wanted = {"auto": ["cuda", "cpu"], "gpu": ["cuda", "mps"]}.get(
        settings.accelerator, [settings.accelerator]
    )
    for name in wanted:
        if present[name]:
            return name
    raise UserError(f"This machine has no {settings.accelerator} device. Use trainer.accelerator=cpu.")
