"""A run's behaviour: what the real module, batches and optimizer compute in a few steps on a fixed corpus.

An edit to an equation changes these numbers, and a new name or comment does not. They are computed on the
CPU in float64, by the plain code and from a fixed seed, so every machine finds them alike to many digits.
"""

import math
import random
import warnings
from collections import UserList
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seq2lab.config.network import stand_in
from seq2lab.config.schema import RunPlan
from seq2lab.data.prepare import Prepared, Sentences
from seq2lab.data.tokenizer import SPECIAL_IDS
from seq2lab.models.picture_encoders import PatternEncoder, PictureEncoder
from seq2lab.sources.text import TextSource
from seq2lab.training.data import ParallelData
from seq2lab.training.lightning_compat import leave_signals_alone
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.schedule import Schedule

# A change to any of these changes every behaviour, and so keeps all later runs apart from the earlier ones.
STEPS, BATCH_SIZE, VOCAB_SIZE, LARGEST_SIZE, GAIN = 3, 3, 20, 128, 8
SOURCE_LENGTHS, TARGET_LENGTHS = (2, 5, 3, 24, 1, 4, 6, 3, 7), (3, 4, 1, 5, 2, 4, 6, 2, 3)
OPTIMIZER = {"name": "adamw", "lr": 0.01, "embedding_lr_factor": 3.0, "weight_decay": 0.1, "decay_share": 1.0}
STEP: dict[str, Any] = {"batch_size": BATCH_SIZE, "batch_tokens": None, "accumulate_grad_batches": 1}
DEVICE: dict[str, Any] = {"devices": 1, "num_nodes": 1, "precision": "32-true"}


def measure_behaviour(plan: RunPlan, corpus: Prepared) -> tuple[float, ...]:
    """Each step's loss and gradient norm, the norm of the weights after it, and a loss under larger weights.

    Of the run's settings only the network and the loss count, since resuming cannot change those.
    """
    if (smaller := _narrowed(plan.network)) != plan.network:
        with suppress(Exception):  # a part may need sizes in a fixed ratio
            return _train(replace(plan, model=smaller), corpus)
    return _train(plan, corpus)


def _train(plan: RunPlan, corpus: Prepared) -> tuple[float, ...]:
    options = replace(plan.trainer, **STEP, **DEVICE, both_directions=0.0, micro_batch_tokens=None, flags={})
    plan = replace(plan, trainer=options, optimizer=OPTIMIZER, scheduler={"name": "linear"})
    sides = _sentences(SOURCE_LENGTHS, stride=3), _sentences(TARGET_LENGTHS, stride=5)
    sizes = [VOCAB_SIZE, VOCAB_SIZE]
    if corpus.extras:  # they describe the real pairs
        texts = corpus.train_source if isinstance(corpus.train_source, Sentences) else corpus.train_target
        sides = texts, corpus.train_target
        sizes = [len(each or corpus.target_tokenizer) for each in corpus.tokenizers]
    corpus = replace(
        corpus, train_source=sides[0], train_target=sides[1], sampling=0.0, by_corpus={}, draws=[]
    )
    source = TextSource(corpus.target_tokenizer, 1.0)
    data = ParallelData(corpus, source, options, Schedule(STEPS, STEPS, STEPS), seed=0)
    batches = UserList(batch for step in range(STEPS) for batch in data.batches(step, rank=0, ranks=1))
    numbers: list[float] = []
    with isolate_rng(include_cuda=False), warnings.catch_warnings(), _Portable():
        warnings.simplefilter("ignore")
        trainer = Trainer(
            accelerator="cpu",
            devices=1,
            precision="64-true",
            plugins=[LightningEnvironment()],  # also under SLURM or torchrun, this process is alone
            max_steps=STEPS,
            gradient_clip_val=1.0,
            limit_val_batches=0,
            callbacks=[_recorder(numbers)],
            barebones=True,
        )
        leave_signals_alone(trainer)
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(0)
        with trainer.init_module():
            network = stand_in(plan.network, *sizes)
        if isinstance(network.encoder, PictureEncoder):
            network.encoder = PatternEncoder(network.encoder)
        trainer.fit(Seq2SeqModule(network, plan, STEPS), batches)
        if not all(map(math.isfinite, numbers)):
            raise ValueError("the loss is not finite")
        # Large weights reach a clamp or a threshold that would otherwise act only late in training.
        with torch.no_grad(), trainer.precision_plugin.forward_context():
            for weight in network.parameters():
                weight.mul_(GAIN)
            shortest = min(batches, key=lambda batch: batch.source.numel())
            loss = network.loss(shortest.source, shortest.target).total
    return (*numbers, loss.nan_to_num(0, 0, 0).item())


def _sentences(lengths: tuple[int, ...], stride: int) -> Sentences:
    tokens = SPECIAL_IDS + np.arange(sum(lengths), dtype=np.int32) * stride % (VOCAB_SIZE - SPECIAL_IDS)
    return Sentences(tokens, np.array(lengths))


def _narrowed(network: dict[str, Any]) -> dict[str, Any]:
    """A wide network with small sizes in the same order, so that measuring takes little time and memory."""
    parts = [network, *(part for part in network.values() if isinstance(part, dict))]
    keys = ("hidden_size", "embedding_size")
    sizes = sorted({part[key] for part in parts for key in keys if isinstance(part.get(key), int)})
    if max(sizes, default=0) <= LARGEST_SIZE:
        return network
    unit = math.lcm(32, *(part["heads"] for part in parts if isinstance(part.get("heads"), int)))

    def narrow(part: dict[str, Any]) -> dict[str, Any]:
        return part | {key: unit * (1 + sizes.index(part[key])) for key in keys if part.get(key) in sizes}

    return narrow({name: narrow(part) if isinstance(part, dict) else part for name, part in network.items()})


def _recorder(numbers: list[float]) -> Callback:
    def add_norm(tensors: Iterable[Tensor | None]) -> None:
        numbers.append(math.hypot(*(each.detach().norm().item() for each in tensors if each is not None)))

    return LambdaCallback(
        on_before_backward=lambda _, module, loss: numbers.append(loss.item()),
        on_before_optimizer_step=lambda _, module, *rest: add_norm(each.grad for each in module.parameters()),
        on_train_batch_end=lambda _, module, *rest: add_norm(module.parameters()),
    )


class _Portable(TorchFunctionMode):
    """Keeps float32 out, and makes random draws from `rand`, the one that every build of torch does alike."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args = [torch.float64 if each is torch.float32 else each for each in args]
        kwargs = {
            key: torch.float64 if each is torch.float32 else each for key, each in (kwargs or {}).items()
        }
        return _PORTABLE.get(func, func)(*args, **kwargs)


def _dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return x * (torch.rand(x.shape) >= p) / (1 - p) if training and p else x


_PORTABLE: dict[Any, Any] = {
    Tensor.float: Tensor.double,
    nn.functional.dropout: _dropout,
    Tensor.bernoulli_: lambda x, p=0.5: x.copy_(torch.rand(x.shape) < p),
    Tensor.exponential_: lambda x, lambd=1: x.copy_(-torch.rand(x.shape).log() / lambd),
}
