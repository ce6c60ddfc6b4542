"""A machine with NVIDIA's GPUs: a script in place of nvidia-smi, and torch's answers about them."""

import os

import torch

V100, A100, B200, P400 = (
    ("Tesla V100-SXM2-32GB", (7, 0)),
    ("NVIDIA A100-SXM4-40GB", (8, 0)),
    ("NVIDIA B200", (10, 0)),
    ("Quadro P400", (6, 1)),
)
KERNELS = {
    "12.6": ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"],
    "13.0": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
}


def install_nvidia_smi(patch, folder, script):
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
    (folder / "nvidia-smi").chmod(0o755)
    patch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def install_cards(patch, folder, cards, driver="580.65.06"):
    listed = "\n".join(f"{name}, {driver}" for name, _ in cards)
    install_nvidia_smi(patch, folder, f"echo '{listed}'")


def torch_sees(patch, cards, cuda="13.0"):
    """`cuda` is the version of torch's build, and None for one without CUDA."""

    def init():
        if not cuda:
            raise AssertionError("Torch not compiled with CUDA enabled")
        if not cards:
            raise RuntimeError("The driver is too old.\nA trace follows.")

    patch.setattr(torch.version, "cuda", cuda)
    answers = {
        "init": init,
        "is_available": lambda: bool(cards),
        "device_count": lambda: len(cards),
        "get_device_name": lambda number: cards[number][0],
        "get_device_capability": lambda number: cards[number][1],
        "get_arch_list": lambda: KERNELS[cuda],
    }
    for name, answer in answers.items():
        patch.setattr(torch.cuda, name, answer)


def has_memory(patch, total, free, cached=0):
    """In GB. `cached` is what torch has reserved and does not use."""
    patch.setattr(torch.cuda, "mem_get_info", lambda device: (int(free * 1e9), int(total * 1e9)))
    patch.setattr(torch.cuda, "memory_reserved", lambda device: int(cached * 1e9) + 1000)
    patch.setattr(torch.cuda, "memory_allocated", lambda device: 1000)
