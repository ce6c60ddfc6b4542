"""Choosing the devices, and bringing together the processes that will train on them."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import distributed

from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.runs import slurm
from seq2lab.training.launch import Place
from seq2lab.training.meeting import LOOPBACK, Meeting, arranged, attend
from seq2lab.training.team import Team
from seq2lab.training.workers import Workers

# For which a rank waits for the others, as it does while rank 0 prepares a large corpus.
PATIENCE = timedelta(hours=2)


@contextmanager
def assemble(job: Job, place: Place, accelerator: str, meeting: Meeting | None) -> Iterator[Team]:
    """The team of this job. Afterwards the process is as it was, ready for the next job of a multirun."""
    device = _device(accelerator, place)
    arguments: dict[str, Any] = {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "plugins": [_Started(place)],
    }
    if place.size == 1:
        yield Team(trainer_arguments=arguments)
        return
    with ExitStack() as stack:
        meeting = meeting or stack.enter_context(arranged(place))
        workers = Workers()
        stack.callback(workers.wait)
        stack.callback(workers.dismiss)
        if place.starts_others:
            workers.start(job, place, meeting)
        if place.starts_others or place.launcher == "seq2lab":  # torchrun and srun see to this themselves
            stack.enter_context(_cores_shared(place.devices))
        group = stack.enter_context(_process_group(attend(meeting, place, workers.check), place, device))
        stack.callback(workers.dismiss)  # first, because NCCL cannot end while a peer waits for it
        # Looking for unused parameters also keeps DDP from regrouping the gradients after its first step,
        # which would make a resumed run add them up in another order.
        strategy = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
        yield Team(place.rank, place.size, group, arguments | {"strategy": strategy, "num_nodes": place.size})


class _Started(LightningEnvironment):
    """Tells Lightning that the processes are running, and that each is a node with one device."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.rank = place.rank

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def node_rank(self) -> int:
        return self.rank

    def local_rank(self) -> int:
        return 0

    def teardown(self) -> None:
        """The launcher's variables stay, for the next job."""


def _device(accelerator: str, place: Place) -> torch.device:
    """CUDA wherever there is one. Apple's GPU only when asked: small recurrent steps suit it badly."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    wanted = {"auto": ["cuda", "cpu"], "gpu": ["cuda", "mps"]}.get(accelerator, [accelerator])
    kind = next((name for name in wanted if present[name]), None)
    if kind is None:
        raise UserError(f"This machine has no {accelerator} device. Use trainer.accelerator=cpu.")
    if kind == "mps" and place.size > 1:
        raise UserError("Apple's GPU takes one process. Use trainer.devices=1, or trainer.accelerator=cpu.")
    if kind != "cuda":
        return torch.device(kind)
    gpus = torch.cuda.device_count()
    if place.devices <= gpus:
        return torch.device(kind, place.local_rank)
    if place.launcher == "srun" and not place.starts_others and slurm.gives_each_task_a_gpu():
        return torch.device(kind, 0)
    raise UserError(
        f"{place.devices} processes on a node need as many GPUs, and this one has {gpus}. "
        "Lower trainer.devices, or use trainer.accelerator=cpu."
    )


@contextmanager
def _cores_shared(processes: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, threads // processes))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _process_group(store: distributed.Store, place: Place, device: torch.device) -> Iterator[Any]:
    """Set up the default group, which Lightning then uses for the gradients. Yields one for Python values."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
    with _loopback_only(place.nodes == 1 or place.host in LOOPBACK):
        distributed.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=store,
            rank=place.rank,
            world_size=place.size,
            timeout=PATIENCE,
        )
        group = distributed.new_group(backend="gloo", timeout=PATIENCE)
    try:
        yield group
    finally:
        distributed.destroy_process_group()


@contextmanager
def _loopback_only(one_machine: bool) -> Iterator[None]:
    """Gloo checks nobody's identity, so it is kept off the network where it has no need of it."""
    names = [name for _, name in socket.if_nameindex() if name in ("lo", "lo0")]
    if not (one_machine and names) or "GLOO_SOCKET_IFNAME" in os.environ:
        yield
        return
    os.environ["GLOO_SOCKET_IFNAME"] = names[0]
    try:
        yield
    finally:
        del os.environ["GLOO_SOCKET_IFNAME"]
