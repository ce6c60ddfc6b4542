"""Where a model looks while it writes a translation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from seq2lab.data.tokenizer import EOS
from seq2lab.inference.loaded import LoadedModel


class AttentionMap(NamedTuple):
    """The weight that each target token gives to each source token."""

    source: list[str]  # a label for each token; a leading space starts a word
    target: list[str]
    weights: NDArray[np.float32]  # [T,S]


class Mapper(LoadedModel):
    """Forces a translation through the model, so that a search need keep no attention weights."""

    @torch.inference_mode()
    def attention_map(self, text: str, tokens: Sequence[int]) -> AttentionMap | None:
        """The attention weights while `tokens` are forced; None for a model without attention."""
        [item] = self.model.source.normalise([text])
        _, weights = self.model.network(self.collate(self.model.source.read([item])), self.tensor([tokens]))
        if weights is None:
            return None
        return AttentionMap(
            self.model.source.view(item),
            self.model.target_tokenizer.labels([*tokens, EOS]),
            weights[0].float().cpu().numpy(),
        )
