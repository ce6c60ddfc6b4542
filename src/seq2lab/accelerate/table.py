"""In a search, each token's share of the decoder's gates comes from a table."""

from dataclasses import dataclass

import torch
from torch import Tensor

from seq2lab.accelerate.reuse import reused
from seq2lab.models.decoders import BahdanauDecoder, LuongDecoder, PlainDecoder, RecurrentDecoder

LARGEST = 2**23  # numbers in a table. With more tokens, the output layer dwarfs what a table would save.


@dataclass
class _Table:
    asked: int = 0
    rows: Tensor | None = None


class _Tabled(RecurrentDecoder):
    def embed(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        vocab_size = self.embedding.num_embeddings
        too_large = vocab_size * self.cells.lowest.input.out_features > LARGEST
        if self.training or torch.is_grad_enabled() or too_large:
            return super().embed(tokens)
        table = reused(self, _Table)
        if table.rows is None:
            if table.asked < vocab_size:  # a short search would not repay the table
                table.asked += tokens.numel()
                return super().embed(tokens)
            _, table.rows = super().embed(torch.arange(vocab_size, device=tokens.device))
        return self.embedding(tokens), torch.embedding(table.rows, tokens)


class FastPlainDecoder(_Tabled, PlainDecoder):
    pass


class FastBahdanauDecoder(_Tabled, BahdanauDecoder):
    pass


class FastLuongDecoder(_Tabled, LuongDecoder):
    pass
