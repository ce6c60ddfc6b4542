"""Token embeddings, for the source and the target alike."""

from torch import Tensor, nn


class Embedding(nn.Embedding):
    """A table of vectors whose entries leave it with a variance near 1.

    A `scaled` table is drawn at 1/√d and multiplied by √d (Vaswani et al. 2017). Its vectors then move
    √d times as fast under Adam, and are the right size to serve as output weights too.
    """

    def __init__(self, vocab_size: int, size: int, scaled: bool) -> None:
        super().__init__(vocab_size, size)
        self.scale = size**0.5 if scaled else 1.0
        nn.init.normal_(self.weight, std=1 / self.scale)

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens) * self.scale
