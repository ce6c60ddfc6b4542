"""The best finished hypotheses of a batch, kept on the device until the search is over."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from seq2lab.data.tokenizer import EOS
from seq2lab.search.scoring import Hypothesis


class Finished(NamedTuple):
    """For each of B sentences, its best n finished hypotheses, best first."""

    tokens: Tensor  # [B,n,t]
    log_probs: Tensor  # [B,n]
    scores: Tensor  # [B,n] -inf where there is none yet

    @classmethod
    def empty(cls, sentences: int, n_best: int, device: torch.device) -> "Finished":
        nothing = torch.full((sentences, n_best), -torch.inf, device=device)
        return cls(torch.zeros(sentences, n_best, 0, dtype=torch.long, device=device), nothing, nothing)

    def offered(self, sentences: Tensor, tokens: Tensor, log_probs: Tensor, scores: Tensor) -> "Finished":
        """The best of these and `tokens` [b,K,t] for `sentences` [b]. A score of -inf is no offer."""
        held = functional.pad(self.tokens, (0, tokens.shape[-1] - self.tokens.shape[-1]), value=EOS)

        def pooled(own: Tensor, new: Tensor) -> Tensor:
            return torch.cat([own.index_select(0, sentences), new.to(own.dtype)], 1)

        scores, best = pooled(self.scores, scores).topk(self.scores.shape[1])
        tokens = pooled(held, tokens).gather(1, best[..., None].expand(-1, -1, held.shape[-1]))
        return Finished(
            held.index_copy(0, sentences, tokens),
            self.log_probs.index_copy(0, sentences, pooled(self.log_probs, log_probs).gather(1, best)),
            self.scores.index_copy(0, sentences, scores),
        )

    def hypotheses(self) -> list[list[Hypothesis]]:
        """Bring the results to the host."""
        sentences = zip(self.tokens.tolist(), self.log_probs.tolist(), self.scores.tolist(), strict=True)
        return [
            [
                Hypothesis(tokens[: tokens.index(EOS)], log_prob, score)
                for tokens, log_prob, score in zip(*sentence, strict=True)
                if score > -torch.inf
            ]
            for sentence in sentences
        ]
