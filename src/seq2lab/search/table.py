"""A table of probabilities as a Stepper: a model small enough to search by hand."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from seq2lab.data.tokenizer import BOS, EOS

END = "</s>"

Prefixes = list[tuple[int, ...]]


class Table:
    """`rows` gives the next word's probabilities after each prefix, whatever the source:

        Table({"": {"a": 0.6, "the": 0.4}, "a": {"cat": 0.9, END: 0.1}})

    After a prefix that has no row, the end is certain. With an `order` of n, the table is a Markov model,
    whose rows are looked up by the last n words alone.
    """

    def __init__(self, rows: Mapping[str, Mapping[str, float]], order: int | None = None) -> None:
        self.order = order
        listed = [word for prefix, row in rows.items() for word in [*prefix.split(), *row]]
        self.words = list(dict.fromkeys(["<pad>", "<unk>", "<s>", END, *listed]))  # by token id
        self.source = torch.tensor([[EOS]])  # [1,1] a source for the searches, which need one
        self._ending = self._log_probs({END: 1.0})
        self._rows = {tuple(self.encode(prefix)): self._log_probs(row) for prefix, row in rows.items()}

    def encode(self, text: str) -> list[int]:
        return [self.words.index(word) for word in text.split()]

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self.words[token] for token in tokens)

    def start(self, source: Tensor) -> Prefixes:
        return [()] * len(source)

    def step(self, tokens: Tensor, state: Prefixes) -> tuple[Tensor, Prefixes]:
        state = [
            prefix if token == BOS else (*prefix, token)[-self.order if self.order else 0 :]
            for prefix, token in zip(state, tokens.tolist(), strict=True)
        ]
        return torch.stack([self._rows.get(prefix, self._ending) for prefix in state]), state

    def select(self, state: Prefixes, rows: Tensor, sentences: Tensor | None = None) -> Prefixes:
        return [state[row] for row in rows.tolist()]

    def _log_probs(self, row: Mapping[str, float]) -> Tensor:
        if abs(sum(row.values()) - 1) > 1e-6:
            raise ValueError(f"The probabilities {dict(row)} do not sum to 1.")
        return torch.tensor([float(row.get(word, 0)) for word in self.words]).log()
