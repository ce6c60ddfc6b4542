"""Facts about the machine. None names a path, a person or a host. Those with imports are for a child."""

import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

from seq2lab import __version__
from seq2lab.cli.doctor.privacy import public_line
from seq2lab.core.fast_paths import FAST_PATHS

LIBRARIES = (
    *("torch", "lightning", "torchmetrics", "hydra-core", "numpy", "sentencepiece", "sacrebleu"),
    *("matplotlib", "wandb", "transformers", "pillow", "submitit", "joblib"),
)
VARIABLES = (
    *("CUDA_VISIBLE_DEVICES", "NVIDIA_TF32_OVERRIDE", "SEQ2LAB_PLAIN"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT"),
)
LETTERS = {
    **{"Latin": "ệ", "Greek": "λ", "Cyrillic": "ж", "Arabic": "ع", "Hebrew": "א", "Chinese": "语"},
    **{"Japanese": "あ", "Korean": "한", "Devanagari": "क", "Bengali": "ক", "Tamil": "த", "Thai": "ก"},
    "Ethiopic": "አ",
}


def software() -> dict[str, Any]:
    versions = {"seq2lab": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    release = re.match(r"[\d.]*", platform.release())
    system = f"{platform.system()} {release[0] if release else ''} {platform.machine()}"
    return {"versions": versions, "system": system, "variables": _variables()}


def _variables() -> dict[str, str]:
    """Values that are numbers or seq2lab's own words. A GPU's UUID would identify the machine."""
    plain = rf"((-?\d{{1,9}}|all|active|passive|{'|'.join(FAST_PATHS)})\b[, ]*)*"
    given = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    return {name: value if re.fullmatch(plain, value, re.I) else "(set)" for name, value in given.items()}


def is_busy() -> bool:
    """Whether other programs are using so many cores that timings mean little."""
    return psutil.cpu_percent(interval=0.3) > 50


def cpu() -> dict[str, Any]:
    import torch

    name = platform.processor()
    with suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))[0]
    return {
        "name": name,
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "precisions": ["bf16-mixed"] if torch.cpu._is_avx512_bf16_supported() else [],  # besides float32
    }


def accelerators() -> dict[str, Any]:
    import torch

    from seq2lab.core import gpus

    devices: list[dict[str, Any]] = []
    for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(number)
        devices.append(
            {
                "device": f"cuda:{number}",
                "number": number,
                "name": card.name,
                "capability": f"{card.major}.{card.minor}",
                "memory_gib": round(card.total_memory / 2**30),
                "usable": number in gpus.usable(),
                "precisions": ["bf16-mixed", "16-mixed"] if card.major >= 8 else ["16-mixed"],
            }
        )
    if torch.backends.mps.is_available():
        precisions = ["bf16-mixed", "16-mixed"]
        devices.append({"device": "mps", "name": "Apple's GPU", "usable": True, "precisions": precisions})
    cards: list[gpus.Card] = []
    with suppress(gpus.BrokenDriver):  # it is among the problems
        cards = gpus.installed()
    cudnn, problems = None, gpus.problems()
    try:
        cudnn = torch.backends.cudnn.version()
    except RuntimeError as error:  # it is too new for a card, or is not the one that torch was built with
        problems.append(public_line(str(error)))
    return {
        "devices": devices,
        "installed": [card.name for card in cards],
        "driver": cards[0].driver if cards else None,
        "cuda": torch.version.cuda,
        "cudnn": cudnn,
        "rocm": torch.version.hip,
        "problems": problems,
    }


def compiler() -> dict[str, Any]:
    """`kernels` is None on a system for which there are none."""
    from seq2lab.accelerate import kernels

    name = None
    if shutil.which("cc"):
        said = subprocess.run(["cc", "--version"], capture_output=True, text=True, errors="replace").stdout
        kind = "clang" if "clang" in said else "gcc" if "Free Software Foundation" in said else "cc"
        name = " ".join([kind, *re.findall(r"\d+\.\d+\.\d+", said)[:1]])
    return {"name": name, "kernels": kernels.library() is not None if kernels.processor_flags() else None}


def fonts() -> dict[str, Any]:
    """The scripts that attention maps and plots can show."""
    from seq2lab.report.fonts import drawable

    found = [script for script, letter in LETTERS.items() if drawable(letter)[0] == letter]
    return {"found": found, "missing": [script for script in LETTERS if script not in found]}


def wandb() -> dict[str, Any]:
    """Whether a key is there. The service is not asked whether it is valid."""
    from seq2lab.tracking.wandb_session import allowed_mode, logged_in, user_settings

    try:
        user = user_settings()
        return {"logged_in": logged_in(user), "mode": allowed_mode(user)}
    except Exception as error:  # its message may quote a key
        return {"error": f"W&B cannot read its settings ({type(error).__name__}). Run `wandb status`."}
