"""Token embeddings, for the source and the target alike."""

from torch import Tensor, nn


class Embedding(nn.Embedding):
    """A table of vectors.

    A `scaled` table is drawn at 0.5/√d and multiplied by √d (after Vaswani et al. 2017). Its vectors then
    move √d times as fast under Adam, and are the right size to serve as output weights too.
    In training, a share `word_dropout` of the tokens is read as zero (Gal and Ghahramani 2016).
    """

    def __init__(self, vocab_size: int, size: int, scaled: bool, word_dropout: float = 0.0) -> None:
        super().__init__(vocab_size, size)
        self.scale = size**0.5 if scaled else 1.0
        self.dropout = nn.Dropout(word_dropout)
        if scaled:
            nn.init.normal_(self.weight, std=0.5 / self.scale)

    def forward(self, tokens: Tensor) -> Tensor:
        factors = self.dropout(self.weight.new_full((*tokens.shape, 1), self.scale))
        return super().forward(tokens) * factors
