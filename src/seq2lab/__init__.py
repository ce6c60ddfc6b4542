"""seq2lab: train, compare and understand attention-based sequence-to-sequence models."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seq2lab.translator import Translator

__all__ = ["Translator"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `seq2lab --help` and `seq2lab corpus` do not wait for torch.
    if name == "Translator":
        from seq2lab.translator import Translator

        return Translator
    raise AttributeError(f"module 'seq2lab' has no attribute {name!r}")
