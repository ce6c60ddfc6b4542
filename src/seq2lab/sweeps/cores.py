"""Sharing a machine's cores among the jobs that run on it at once."""

import os


def threads_for_each(cores: int, jobs: int) -> int:
    given = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(given) if given.isdecimal() else cores // jobs)


def limited_to(threads: int) -> dict[str, str]:
    """Variables for a process that has yet to import torch."""
    return {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
