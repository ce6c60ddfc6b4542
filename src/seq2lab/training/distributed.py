"""Several processes. Lightning starts and connects them, or finds those of torchrun or srun."""

import logging
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.fabric.strategies import DDPStrategy
from torch import distributed

from seq2lab.core import gpus
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

T = TypeVar("T")

LOOPBACK = ("127.0.0.1", "localhost")
TIMEOUT = timedelta(hours=2)  # the other ranks wait while rank 0 prepares a large corpus
GRACE_SECONDS = 2  # for the other ranks to read an error before the process that serves it ends
_on_the_host: dict[str, Any] = {}  # the `group` in which ranks talk without waiting for their GPUs


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def gather(value: T) -> list[T]:
    """Every rank's `value`, in the order of the ranks."""
    values = [value] * world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, value, **_on_the_host)
    return values


def on_rank_zero(work: Callable[[], T]) -> T:
    """Do `work` on rank 0 alone. The other ranks wait for its result."""
    return gather(work() if rank() == 0 else None)[0]  # type: ignore[return-value]


@contextmanager
def only_rank_zero_prints() -> Iterator[None]:
    ours = logging.getLogger("seq2lab")
    with ExitStack() as stack:
        stack.callback(ours.setLevel, ours.level)
        ours.setLevel(logging.ERROR if rank() else ours.level)
        yield


def is_one_of_several() -> bool:
    """Whether torchrun, srun or the user has started other processes with the same command."""
    return _launcher() is not None or "NODE_RANK" in os.environ


def is_first_process() -> bool:
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", *["SLURM_PROCID"] * _is_under_srun())
    return not (is_one_of_several() and any(map(_number, names)))


def launched_shape(devices: int, nodes: int) -> tuple[int, int]:
    """The run's devices on each node, and its nodes. A setting that is left at 1 follows the launcher."""
    if not (found := _launcher()):
        if nodes > 1 and not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= os.environ.keys():
            raise UserError(
                f"trainer.num_nodes={nodes} needs a process on each node. Start them with srun or torchrun, "
                "or set MASTER_ADDR, MASTER_PORT and NODE_RANK on each."
            )
        if (node := _number("NODE_RANK")) >= nodes:
            raise UserError(f"NODE_RANK is {node} and counts from 0, but trainer.num_nodes is {nodes}.")
        return devices, nodes
    launcher, its_devices, its_nodes = found
    if nodes not in (1, its_nodes) or (its_devices > 1 and devices not in (1, its_devices)):
        raise UserError(
            f"{launcher} started {its_devices} processes on each of {its_nodes} nodes. "
            "Make trainer.devices and trainer.num_nodes agree with that, or leave them out."
        )
    return max(devices, its_devices), its_nodes


def choose_accelerator(wanted: str, devices: int, nodes: int) -> str:
    """CUDA wherever torch can use it. Apple's GPU only when asked: small recurrent steps suit it badly."""
    usable = gpus.usable() if wanted not in ("cpu", "mps") else []
    present = {"cuda": 0 in usable, "mps": torch.backends.mps.is_available(), "cpu": True}
    candidates = {"auto": ["cuda", "cpu"], "gpu": ["cuda", "mps"]}.get(wanted, [wanted])
    found = next((name for name in candidates if present[name]), None)
    if "cuda" in candidates and not set(range(devices)) <= set(usable) and (problems := gpus.problems()):
        if found in (None, "cuda"):
            raise UserError("\n".join(problems))
        if is_first_process():
            log.warning("Warning: Training on the %s, because %s", found.upper(), "\n".join(problems))
    elif found == "cuda" and len(usable) < torch.cuda.device_count() and is_first_process():
        log.warning("Warning: cuDNN may refuse to start, because %s", "\n".join(gpus.problems()))
    if found is None:
        raise UserError(f"This machine has no {wanted} device. Use trainer.accelerator=cpu.")
    if found == "mps" and devices * nodes > 1:
        raise UserError("Apple's GPU takes one process. Use trainer.devices=1, or trainer.accelerator=cpu.")
    if found == "cuda" and devices > len(usable):
        raise UserError(
            f"{devices} processes on a node must each see {devices} GPUs, and this one sees {len(usable)}. "
            "Lower trainer.devices. Under SLURM, use --gpus-per-node and not --gpus-per-task."
        )
    return found


@contextmanager
def processes(accelerator: str, devices: int, nodes: int) -> Iterator[ClusterEnvironment]:
    """Within this context all ranks run. Lightning starts any that are missing by repeating the command."""
    if devices * nodes == 1:
        (alone := LightningEnvironment()).set_global_rank(0)  # Lightning has guessed it from SLURM_PROCID
        yield alone
        return
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(os.environ.update, dict(os.environ))
        stack.callback(os.environ.clear)  # the last callback runs first
        shares_a_terminal = "LOCAL_RANK" in os.environ and not TorchElasticEnvironment.detect()
        environment = _cluster_environment(devices, nodes)
        store = _keep_to_loopback() if environment.main_address in LOOPBACK else None
        strategy = DDPStrategy(cluster_environment=environment, timeout=TIMEOUT)  # type: ignore[arg-type]
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python hears no signal while torch connects
        Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes, strategy=strategy).launch()
        # Between nodes, Gloo may guess an interface that the others cannot reach.
        if nodes == 1 or "GLOO_SOCKET_IFNAME" in os.environ:
            _on_the_host["group"] = distributed.new_group(backend="gloo", timeout=TIMEOUT)
            stack.callback(_on_the_host.clear)
        signal.signal(signal.SIGINT, handler)
        with _ending_together(environment, shares_a_terminal):
            yield environment
            gather(None)
            # In torch 2.6, ending the group can deadlock with a thread that still frees the gathered tensors.
            distributed.barrier(**_on_the_host)
        distributed.destroy_process_group()  # not after an error, when it would wait for the other ranks
        del store


def _launcher() -> tuple[str, int, int] | None:
    """Who has started several processes, with the number on each node and the number of nodes."""
    if "RANK" in os.environ and (size := _number("WORLD_SIZE")) > 1:
        devices = _number("LOCAL_WORLD_SIZE") or size
        return "torchrun", devices, size // devices
    if _is_under_srun():
        size, nodes = _number("SLURM_STEP_NUM_TASKS"), _number("SLURM_STEP_NUM_NODES") or 1
        if size % nodes:
            raise UserError(f"srun cannot share {size} tasks among {nodes} nodes. Use --ntasks-per-node.")
        return "srun", size // nodes, nodes
    return None


def _is_under_srun() -> bool:
    """SLURM_NTASKS is no evidence: a batch script has it too, and so has a shell from `srun --pty`.

    Under `srun wandb agent`, each task has a trial of its own.
    """
    is_alone = {"SLURM_PTY_PORT", "WANDB_SWEEP_PARAM_PATH"} & os.environ.keys()
    return _number("SLURM_STEP_NUM_TASKS") > 1 and not is_alone


def _cluster_environment(devices: int, nodes: int) -> ClusterEnvironment:
    launcher, tasks, _ = _launcher() or ("", 1, 1)
    if launcher == "torchrun":
        return TorchElasticEnvironment() if tasks == devices else LightningEnvironment()
    if nodes == 1:
        os.environ["MASTER_ADDR"] = LOOPBACK[0]
    if launcher == "srun":
        first_node = SLURMEnvironment.resolve_root_node_address(os.environ.get("SLURM_STEP_NODELIST", ""))
        step = {"NTASKS": tasks * nodes, "NTASKS_PER_NODE": tasks, "NNODES": nodes}
        step |= {"NODEID": _number("SLURM_PROCID") // tasks, "LOCALID": _number("SLURM_LOCALID")}
        os.environ.update({f"SLURM_{name}": str(value) for name, value in step.items()})
        os.environ.setdefault("MASTER_ADDR", first_node)
        slurm = SLURMEnvironment(auto_requeue=False)
        os.environ.update(MASTER_PORT=str(slurm.main_port), NODE_RANK=str(slurm.node_rank()))
        if tasks == devices:
            return slurm
    return LightningEnvironment()


def _keep_to_loopback() -> distributed.Store | None:
    """torch checks nobody's identity, and by itself listens on every interface.

    So rank 0 serves the store on a socket of ours, and all ranks join it as they would join torchrun's.
    """
    for name in {"lo", "lo0"} & {name for _, name in socket.if_nameindex()}:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return None
    os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    if not is_first_process():
        return None
    try:
        listener = socket.create_server((LOOPBACK[0], _number("MASTER_PORT")))
    except OSError as error:
        raise UserError(f"Cannot listen at MASTER_PORT: {error.strerror}. Choose another port.") from None
    port = listener.getsockname()[1]
    os.environ["MASTER_PORT"] = str(port)
    return distributed.TCPStore(
        LOOPBACK[0],
        port,
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
        use_libuv=False,  # in torch 2.6, that server takes no socket
    )


@contextmanager
def _ending_together(environment: ClusterEnvironment, is_quiet: bool) -> Iterator[None]:
    """When one rank fails, all end and show its error, even those that wait in a collective.

    The error is published in the store, which a thread of each rank watches.
    """
    prefix = f"seq2lab/{gather(os.urandom(8).hex())[0]}"
    # On Windows, torch is built without libuv.
    client = distributed.TCPStore(environment.main_address, environment.main_port, use_libuv=False)
    store = distributed.PrefixStore(prefix, client)
    is_first, has_ended = rank() == 0, threading.Event()

    def watch() -> None:
        cause = "Error: The first process of this run has ended. Continue the run with resume=."
        with suppress(distributed.DistError):
            while not store.check(["error"]):
                if has_ended.wait(0.2):
                    return
            cause = store.get("error").decode()
        # Rank 0 goes first, because a launcher kills it as soon as another rank has ended.
        if not has_ended.wait(GRACE_SECONDS if is_first else GRACE_SECONDS + 2):
            if not is_quiet:
                print(cause, file=sys.stderr, flush=True)
            os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except Exception as error:
        where = f"On rank {rank()}: " if rank() else ""
        text = f"Error: {where}{error}" if isinstance(error, UserError) else where + traceback.format_exc()
        with suppress(distributed.DistError):
            store.compare_set("error", "", text.encode(errors="replace").decode())  # only the first is kept
        watcher.join()
    finally:
        has_ended.set()


def _number(variable: str) -> int:
    text = os.environ.get(variable, "").strip() or "0"
    if not text.isdecimal():
        raise UserError(f"The variable {variable} is {text!r}. It must be a whole number.")
    return int(text)
