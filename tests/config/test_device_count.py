"""trainer.devices=auto, on a machine that is said to have three GPUs."""

import pytest
import torch

from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan


@pytest.mark.parametrize(("accelerator", "devices"), [("auto", 3), ("cuda", 3), ("cpu", 1), ("mps", 1)])
def test_all_devices_means_those_of_the_chosen_accelerator(accelerator, devices, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    config = compose(["trainer.devices=auto", f"trainer.accelerator={accelerator}"])
    assert read_plan(config).trainer.devices == devices
