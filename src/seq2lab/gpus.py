"""NVIDIA's GPUs: those that torch can use, and for the others the cause and the remedy."""

import os
import re
import subprocess
from typing import NamedTuple

import torch

from seq2lab.errors import UserError

VISIBLE = "CUDA_VISIBLE_DEVICES"
OLDEST_DRIVERS = {11: 450, 12: 525, 13: 580}  # for each major version of CUDA
# torch's builds, newest first: the oldest driver, and the range of compute capabilities that has kernels.
BUILDS = {
    "cu130": (580, (7, 5), (12, 9)),
    "cu126": (525, (5, 0), (9, 0)),
    "cu128": (525, (7, 5), (12, 9)),
    "cu118": (450, (3, 7), (9, 0)),
}
SMI_SECONDS = 10

Capability = tuple[int, ...]


class Card(NamedTuple):
    """A GPU as the driver sees it, whatever torch does."""

    name: str
    driver: str
    capability: Capability  # empty if the driver is too old to say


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
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):  # the second for old drivers
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            answer = subprocess.run(command, capture_output=True, timeout=SMI_SECONDS)
        except OSError:
            return []
        except subprocess.TimeoutExpired:
            raise BrokenDriver("nvidia-smi does not answer. Restart the machine.") from None
        text = answer.stdout.decode(errors="replace")
        if answer.returncode == 0:
            rows = re.findall(r"^([^,\n]+), *(\d[\d.]*)(?:, *(\d+\.\d+))?", text, re.MULTILINE)
            return [Card(name, driver, _numbers(capability)) for name, driver, capability in rows]
    if "mismatch" in text:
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
        return list(dict.fromkeys(_without_kernels(number, cards) for number in lacking))
    return list(dict.fromkeys(f"torch cannot use the {card.name}: {_cause(card, cards)}" for card in cards))


def _has_kernels(number: int) -> bool:
    """Machine code (sm) also runs on later minor versions, and PTX (compute) on all later versions."""
    if not torch.version.cuda:  # AMD's GPUs go by the name of CUDA too
        return True
    major, minor = torch.cuda.get_device_capability(number)
    return any(
        divmod(int(version), 10) <= (major, minor) and (kind == "compute" or int(version) // 10 == major)
        for kind, version in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    )


def _without_kernels(number: int, cards: list[Card]) -> str:
    name, capability = torch.cuda.get_device_name(number), torch.cuda.get_device_capability(number)
    remedy = _installation(Card(name, cards[0].driver if cards else "", capability))
    if others := names_of_usable():
        shown = ",".join(others) if "".join(others).isdecimal() else "(the others)"
        remedy = f"Use the other GPUs with {VISIBLE}={shown}. For this one: {remedy}"
    version = ".".join(map(str, capability))
    return (
        f"torch cannot use the {name}: this build has no kernels for compute capability {version}. {remedy}"
    )


def _cause(card: Card, cards: list[Card]) -> str:
    first = os.environ.get(VISIBLE, "0").split(",")[0].strip()
    is_shown = int(first) < len(cards) if first.isdecimal() else first.startswith(("GPU-", "MIG-"))
    hidden = (
        "" if is_shown else f"{VISIBLE} hides it. Unset that, or under SLURM ask for a GPU with --gpus=1."
    )
    if not torch.version.cuda:
        cause = "this build of torch has no CUDA."
    elif _numbers(card.driver)[0] < (needed := OLDEST_DRIVERS.get(_numbers(torch.version.cuda)[0], 580)):
        cause = f"its build for CUDA {torch.version.cuda} needs driver {needed}, and this is {card.driver}."
    else:
        return hidden or "CUDA does not start. Restart the machine, or start its container with --gpus=all."
    return f"{cause} {_installation(card)}" + (f"\nAlso, {hidden}" if hidden else "")


def _installation(card: Card) -> str:
    capability = card.capability or (8, 0)
    fitting = {build: driver for build, (driver, low, high) in BUILDS.items() if low <= capability <= high}
    if not fitting:
        return "See pytorch.org for a build that serves this card."
    for build, driver in fitting.items():
        if not card.driver or _numbers(card.driver)[0] >= driver:
            index = f"https://download.pytorch.org/whl/{build}"
            return f"Run `pip uninstall torch`, then `pip install torch --index-url {index}`."
    return f"Update the driver to {max(fitting.values())} or later."


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def choose_device(name: str | None) -> torch.device:
    """The named device, if it works; by default CUDA where there is one, and else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if 0 in usable() else "cpu")
    try:
        torch.zeros(1, device=name).tolist()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"This machine has no device {name!r}. Try cpu, cuda, cuda:1 or mps.") from None
    return torch.device(name)
