"""seq2lab: train, compare and understand attention-based sequence-to-sequence models."""

from importlib import import_module
from typing import Any

__version__ = "0.9.0"

# Imported on first use, so that `import seq2lab` and `seq2lab --help` do not wait for torch.
_MODULES = {
    "train": "api.training",
    "Run": "api.run",
    "compare": "api.comparison",
    "Translator": "api.translator",
    "UserError": "errors",
    "register": "core.registry",
    "check": "api.contract",
    "Attention": "models.attention",
    "MultiheadAttention": "models.multihead",
    "intervene": "models.interventions",
    "Encoder": "models.encoders",
    "PictureEncoder": "models.picture_encoders",
    "Encoded": "models.encoders",
    "Decoder": "models.decoders",
    "RecurrentDecoder": "models.decoders",
    "OutputLayer": "models.output",
    "ForwardPass": "models.seq2seq",
    "Metric": "metrics.base",
    "PAD": "data.tokenizer",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'seq2lab' has no attribute {name!r}")
    return getattr(import_module(f"seq2lab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """So that a notebook completes these names."""
    return [*__all__, "__version__"]
