"""The training step of `Seq2SeqModule`, without Lightning, whose start-up would outlast the measurement."""

from typing import Any

import torch
from torch import Tensor

from seq2lab.accelerate import weights_reused
from seq2lab.core import fast_paths
from seq2lab.data.tokenizer import PAD
from seq2lab.models.seq2seq import Seq2Seq


class TrainingStep:
    """Its learning rate is zero: the arithmetic is the same, and every repeat meets the same weights."""

    def __init__(self, network: Seq2Seq, config: dict[str, Any]) -> None:
        self.network = network
        self.smoothing = config["loss"]["label_smoothing"]
        self.limit = config["trainer"]["gradient_clip_val"]
        decay = config["optimizer"]["weight_decay"]
        self.optimizer = torch.optim.AdamW(
            network.parameters(), lr=0, weight_decay=decay, fused=fast_paths.enabled("adamw")
        )

    def __call__(self, source: Tensor, target: Tensor) -> None:
        self.network.train()
        with weights_reused():
            loss = self.network.loss(source, target, self.smoothing).total
        self.optimizer.zero_grad()
        (loss / (target != PAD).sum()).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.limit)
        self.optimizer.step()
