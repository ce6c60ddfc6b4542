"""Random numbers that a resumed run draws as an unbroken one would."""

import random
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from seq2lab.training.data import Batch


class SeedEachBatch(Callback):
    """Seeds torch, NumPy and `random` from the run's seed and the batch's number, so no state is saved."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Batch, *_: Any) -> None:
        seed = int(np.random.SeedSequence([self.seed, batch.number]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        if module.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # much quicker than seeding every kind of device
        else:
            torch.manual_seed(seed)
