"""In a search, each token's embedding and its share of the decoder's gates come from a table."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seq2lab.accelerate.agreement import Draw, FastPath, is_watched
from seq2lab.accelerate.reuse import reused
from seq2lab.models.decoders import RecurrentDecoder

LARGEST = 2**23  # numbers in a table. With more tokens, the output layer takes nearly all the time.


class _Table:
    def __init__(self, decoder: RecurrentDecoder) -> None:
        self.skipped = decoder.dropout, *decoder.embedding.modules(), *decoder.cells.lowest.input.modules()
        self.asked = 0
        self.rows: tuple[Tensor, Tensor] | None = None


class TabledDecoder(RecurrentDecoder):
    """A recurrent decoder that looks up `embed` once a search has asked for enough tokens."""

    def embed(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        if self.training or torch.is_grad_enabled():
            return super().embed(tokens)
        table = reused(self, lambda: _Table(self))
        if is_watched(*table.skipped):
            return super().embed(tokens)
        if table.rows is None:
            vocab_size = self.embedding.num_embeddings
            if table.asked < vocab_size:  # for a short search, the table costs more than it saves
                table.asked += tokens.numel()
                return super().embed(tokens)
            table.rows = super().embed(torch.arange(vocab_size, device=tokens.device))
        return _look_up(table.rows, tokens)


def _fits(decoder: RecurrentDecoder) -> bool:
    return decoder.embedding.num_embeddings * decoder.cells.lowest.gates * decoder.size <= LARGEST


def _look_up(rows: tuple[Tensor, Tensor], tokens: Tensor) -> tuple[Tensor, Tensor]:
    return torch.embedding(rows[0], tokens), torch.embedding(rows[1], tokens)


@torch.no_grad()
def _probe(real: RecurrentDecoder, small: RecurrentDecoder, draw: Draw) -> Sequence[Tensor]:
    """The plain code makes the table, so that is right if a token's row depends on the token alone."""
    modes = {module: module.training for module in real.modules()}
    ids = torch.arange(min(8, real.embedding.num_embeddings), device=real.embedding.weight.device)
    tokens = ids[torch.randint(len(ids), (3, 5))]
    try:
        real.eval()
        return _look_up(real.embed(ids), tokens) if isinstance(small, TabledDecoder) else real.embed(tokens)
    finally:
        for module, mode in modes.items():
            module.training = mode


_NAMES = "dropout", "embedding", "cells", "lowest", "input"
TABLE = FastPath("table", RecurrentDecoder, TabledDecoder, ("embed",), _NAMES, _probe, _fits)
