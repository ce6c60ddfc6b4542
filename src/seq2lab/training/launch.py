"""Where this process stands among those of a run, by the settings and by what a launcher has told it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from seq2lab.config.overrides import quote
from seq2lab.errors import UserError
from seq2lab.runs import slurm


@dataclass(frozen=True)
class Place:
    launcher: str = ""  # "torchrun", "srun" or "seq2lab"; empty if the user started this process
    rank: int = 0
    local_rank: int = 0
    devices: int = 1  # processes on each node
    nodes: int = 1
    starts_others: bool = False  # those of its node
    host: str = ""  # where the processes meet; empty if this one starts them all
    port: int = 0

    @property
    def size(self) -> int:
        return self.devices * self.nodes


def find_place(devices: int, nodes: int) -> Place:
    """Where trainer.devices or trainer.num_nodes is left at 1, the launcher's figure is adopted."""
    place = _launched() or (_by_hand(nodes) if nodes > 1 else Place())
    if not place.launcher and nodes == 1 and _number("NODE_RANK"):
        raise UserError("NODE_RANK is set, but trainer.num_nodes is 1. Give every node trainer.num_nodes=N.")
    if nodes not in (1, place.nodes):
        raise UserError(
            f"trainer.num_nodes is {nodes}, but {place.launcher} runs on {place.nodes}. "
            "Make them agree, or leave trainer.num_nodes out."
        )
    if place.devices == 1:
        return replace(place, rank=place.rank * devices, devices=devices, starts_others=devices > 1)
    if devices not in (1, place.devices):
        raise UserError(
            f"trainer.devices is {devices}, but {place.launcher} started {place.devices} processes on each "
            f"node. Set trainer.devices={place.devices}, or start {devices}."
        )
    return place


def is_one_of_several() -> bool:
    return _launched() is not None or "NODE_RANK" in os.environ


def is_first_process() -> bool:
    """False in the further processes that torchrun, srun or the user have started with the same command."""
    place = _launched()
    return not (place.rank if place else _number("NODE_RANK"))


@contextmanager
def folders_for_hydra() -> Iterator[list[str]]:
    """Overrides that keep the Hydra of any rank but 0 from making folders among the user's."""
    if is_first_process():
        yield []
        return
    with tempfile.TemporaryDirectory(prefix="seq2lab-", ignore_cleanup_errors=True) as scratch:
        yield [quote(f"hydra.{mode}.dir={scratch}") for mode in ("run", "sweep")]


def _launched() -> Place | None:
    """The place that torchrun or srun has given this process, if it is one of several."""
    if "LOCAL_RANK" in os.environ and (size := _number("WORLD_SIZE")) > 1:
        devices = _number("LOCAL_WORLD_SIZE") or size
        return Place(
            "torchrun", _number("RANK"), _number("LOCAL_RANK"), devices, size // devices, False, *_master()
        )
    # SLURM_NTASKS is no evidence: a batch script has it too, and so has a shell from `srun --pty`.
    if (size := _number("SLURM_STEP_NUM_TASKS")) > 1 and "SLURM_PTY_PORT" not in os.environ:
        nodes = _number("SLURM_STEP_NUM_NODES") or 1
        if size % nodes:
            raise UserError(
                f"srun cannot share {size} tasks evenly among {nodes} nodes. Use --ntasks-per-node."
            )
        host = os.environ.get("MASTER_ADDR") or (slurm.first_node() if nodes > 1 else "127.0.0.1")
        port = _number("MASTER_PORT") or slurm.port()
        return Place(
            "srun", _number("SLURM_PROCID"), _number("SLURM_LOCALID"), size // nodes, nodes, False, host, port
        )
    return None


def _by_hand(nodes: int) -> Place:
    if not all(os.environ.get(name) for name in ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")):
        raise UserError(
            f"trainer.num_nodes={nodes} needs a process on each node. Start them with srun or torchrun, "
            "or set MASTER_ADDR, MASTER_PORT and NODE_RANK on each."
        )
    if (node := _number("NODE_RANK")) >= nodes:
        raise UserError(f"NODE_RANK is {node}, but {nodes} nodes are numbered from 0 to {nodes - 1}.")
    host, port = _master()
    return Place(rank=node, nodes=nodes, host=host, port=port)


def _master() -> tuple[str, int]:
    host, port = os.environ.get("MASTER_ADDR"), _number("MASTER_PORT")
    if not (host and 0 < port < 2**16):
        raise UserError("Set MASTER_ADDR to the first node's address, and MASTER_PORT to a free port there.")
    return host, port


def _number(variable: str) -> int:
    text = os.environ.get(variable, "").strip() or "0"
    if not text.isdecimal():
        raise UserError(f"The variable {variable} is {text!r}. It must be a whole number.")
    return int(text)
