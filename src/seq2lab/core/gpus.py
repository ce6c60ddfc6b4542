"""NVIDIA's GPUs: those that torch can use, their memory and precision, and for the others the remedy."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch

from seq2lab.errors import UserError

VISIBLE = "CUDA_VISIBLE_DEVICES"
OTHER_BUILD = "Install a build of torch for this card and driver: https://pytorch.org/get-started/locally/"
SMI_SECONDS = 10
_not_chosen: list[Any] = [("highest", True, "none")]  # torch's defaults, then what each open `tf32` has set


class Card(NamedTuple):
    """A GPU as the driver sees it, whatever torch does."""

    name: str
    driver: str


class BrokenDriver(Exception):
    """nvidia-smi is there, and gives no list of GPUs."""


def usable() -> list[int]:
    """torch's numbers of the GPUs that it can compute on."""
    return list(filter(_has_kernels, range(torch.cuda.device_count()))) if torch.cuda.is_available() else []


def names_of_usable() -> list[str]:
    """What CUDA_VISIBLE_DEVICES must be for another process to get each of them."""
    listed = os.environ.get(VISIBLE)
    return [listed.split(",")[number].strip() if listed else str(number) for number in usable()]


def installed() -> list[Card]:
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, errors="replace", timeout=SMI_SECONDS)
    except OSError:
        return []
    except subprocess.TimeoutExpired:
        raise BrokenDriver("nvidia-smi does not answer. Restart the machine.") from None
    if answer.returncode == 0:
        return [Card(*row) for row in re.findall(r"^([^,\n]+), *(\d[\d.]*)", answer.stdout, re.MULTILINE)]
    if "mismatch" in answer.stdout:
        raise BrokenDriver("NVIDIA's driver was updated while the old one was running. Restart the machine.")
    return []  # a cluster's nodes without a GPU often have nvidia-smi too


def problems() -> list[str]:
    """Why torch cannot use a GPU of this machine, and what to do. Empty if it can, or if there is none."""
    try:
        cards = installed()
    except BrokenDriver as error:
        return [f"torch cannot use this machine's GPU: {error}"]
    if torch.cuda.is_available():
        lacking = sorted(set(range(torch.cuda.device_count())) - set(usable()))
        return list(dict.fromkeys(map(_without_kernels, lacking)))
    names = dict.fromkeys(f"{card.name} (driver {card.driver})" for card in cards)
    return [f"torch cannot use the {name}: {_cause(len(cards))}" for name in names]


def _has_kernels(number: int) -> bool:
    """Machine code (sm) also runs on later minor versions, and PTX (compute) on all later versions."""
    if not torch.version.cuda:  # AMD's GPUs go by the name of CUDA too
        return True
    major, minor = torch.cuda.get_device_capability(number)
    return any(
        divmod(int(version), 10) <= (major, minor) and (kind == "compute" or int(version) // 10 == major)
        for kind, version in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    )


def _without_kernels(number: int) -> str:
    name, (major, minor) = torch.cuda.get_device_name(number), torch.cuda.get_device_capability(number)
    cause, remedy = f"this build has no kernels for compute capability {major}.{minor}", OTHER_BUILD
    if others := names_of_usable():
        shown = ",".join(others) if "".join(others).isdecimal() else "(the others)"
        remedy = f"Use the other GPUs with {VISIBLE}={shown}. For this one: {remedy}"
    return f"torch cannot use the {name}: {cause}. {remedy}"


def _cause(card_count: int) -> str:
    """Why CUDA does not start, in torch's own words, and the remedy."""
    said = "CUDA does not start"
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # the first from a build without CUDA
        said = str(error).strip().partition("\n")[0].rstrip(".")
    first = os.environ.get(VISIBLE, "0").split(",")[0].strip()
    is_shown = int(first) < card_count if first.isdecimal() else first.startswith(("GPU-", "MIG-"))
    if not is_shown:
        return f"{said}. {VISIBLE} hides it. Unset that, or under SLURM ask for a GPU with --gpus=1."
    restart = "If the build fits, restart the machine, or start its container with --gpus=all."
    return f"{said}. {OTHER_BUILD}\n{restart}" if torch.version.cuda else f"{said}. {OTHER_BUILD}"


def choose_device(name: str | None) -> torch.device:
    """The named device, if it works; by default CUDA where there is one, and else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if 0 in usable() else "cpu")
    try:
        torch.zeros(1, device=name).tolist()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"This machine has no device {name!r}. Try cpu, cuda, cuda:1 or mps.") from None
    return torch.device(name)


def free_bytes(device: torch.device) -> int:
    """With what torch has cached. A run that is to repeat bit for bit must not depend on other programs."""
    free, total = torch.cuda.mem_get_info(device)
    if torch.are_deterministic_algorithms_enabled():
        return total // 2
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


@contextmanager
def tf32(is_allowed: bool) -> Iterator[None]:
    """Whether cuBLAS and cuDNN may round float32 to TF32. What a user has set in torch stays as it is."""
    matmul, now = torch.backends.cuda.matmul, _tf32_settings()
    with ExitStack() as stack:
        if now == _not_chosen[-1] and torch.cuda.is_available():
            if hasattr(matmul, "fp32_precision"):  # from torch 2.9 on, where allow_tf32 sets it too
                stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            for library in (matmul, torch.backends.cudnn):
                stack.callback(setattr, library, "allow_tf32", library.allow_tf32)
                library.allow_tf32 = is_allowed  # type: ignore[union-attr]
            _not_chosen.append(_tf32_settings())
            stack.callback(_not_chosen.pop)
        yield


def _tf32_settings() -> tuple[str, bool, str] | None:
    with suppress(RuntimeError):  # torch refuses to answer once its newer settings have been used
        newer = getattr(torch.backends.cuda.matmul, "fp32_precision", "none")
        return torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32, newer
    return None
