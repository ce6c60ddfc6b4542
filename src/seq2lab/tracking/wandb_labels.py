"""What a run is called at W&B, and which runs count there as seeds of one variant."""

import os
import re
from pathlib import Path

import yaml


def variant(name: str) -> str:
    """A job's name without its seed: "attention=dot seed=2" gives "attention=dot"."""
    return re.sub(r"(^|\s+)seed=\S+", "", name).strip() or "base"


def agent_labels() -> dict[str, str]:
    """The name and group of a run that `wandb agent` has started, which looks like a lone run to Hydra."""
    sweep, file = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_SWEEP_PARAM_PATH")
    if not (sweep and file):
        return {}
    swept = yaml.safe_load(Path(file).read_text(encoding="locale"))  # as the agent writes it
    name = " ".join(_word(key, entry["value"]) for key, entry in swept.items() if key != "wandb_version")
    return {"group": f"sweep-{sweep}"} | ({"name": name} if name else {})


def _word(key: str, value: object) -> str:
    short = key.lstrip("+").removeprefix("model/").removeprefix("model.")
    return f"{short}={value:.4g}" if isinstance(value, float) else f"{short}={value}"
