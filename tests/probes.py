"""Callbacks that a user might write, for tests to name by `_target_`."""

import json
import random

import lightning
import numpy as np
import torch

from seq2lab.data.tokenizer import UNK


class Hooks(lightning.Callback):
    """Notes each hook of an epoch and of a validation, in a state that checkpoints keep."""

    def __init__(self):
        self.seen = []

    def note(self, hook, trainer, *more):
        self.seen.append([hook, trainer.current_epoch, trainer.global_step, *more])

    def on_train_epoch_start(self, trainer, module):
        self.note("epoch_start", trainer)

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.note("batch", trainer, batch_idx, int(batch.target.sum()), random.random(), np.random.rand())

    def on_validation_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.note("validation_batch", trainer, len(batch.source))

    def on_validation_epoch_end(self, trainer, module):
        scores = {name: float(value) for name, value in trainer.callback_metrics.items() if "val/" in name}
        self.note("validation", trainer, json.dumps(scores, sort_keys=True))

    def on_train_epoch_end(self, trainer, module):
        self.note("epoch_end", trainer)

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state_dict):
        self.seen = state_dict["seen"]


class Logs(lightning.Callback):
    def on_train_batch_end(self, trainer, module, *_):
        module.log("mine/step, doubled", 2.0 * trainer.global_step)

    def on_validation_epoch_end(self, trainer, module):
        module.log("mine/gap", trainer.callback_metrics["val/chrf"] - trainer.callback_metrics["val/bleu"])

    def on_train_epoch_end(self, trainer, module):
        module.log("mine/epoch", float(trainer.current_epoch))


class Weights(lightning.Callback):
    """Keeps the output's bias after each step."""

    def __init__(self):
        self.biases = []

    def on_train_batch_end(self, trainer, module, *_):
        self.biases.append(module.network.output.project.bias.detach().clone())

    def state_dict(self):
        return {"biases": torch.stack(self.biases)}


class HalvesTheRate(lightning.Callback):
    def on_validation_end(self, trainer, module):
        for group in trainer.optimizers[0].param_groups:
            group["lr"] /= 2


class KeepsAnArray(lightning.Callback):
    def state_dict(self):
        return {"counts": np.zeros(3)}


class StopsAfterAnEpoch(lightning.Callback):
    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop = True

    def on_train_start(self, trainer, module):
        print(f"max_epochs is {trainer.max_epochs}.")


class HidesTheSource(lightning.Callback):
    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        batch.source[:, 0] = UNK


class FreezesTheEncoderAtFirst(lightning.Callback):
    def on_train_epoch_start(self, trainer, module):
        module.network.encoder.requires_grad_(trainer.current_epoch > 0)


class Counts(lightning.Callback):
    def __init__(self):
        self.count = 0

    def on_train_batch_end(self, *_):
        self.count += 1
