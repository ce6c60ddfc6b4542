"""The best finished hypotheses of a batch, kept on the device until the search is over."""

import torch
from torch import Tensor
from torch.nn import functional

from seq2lab.data.tokenizer import EOS
from seq2lab.search.scoring import Hypothesis


class Finished:
    """For each of B sentences, its best `count` finished hypotheses, best first."""

    def __init__(self, sentences: int, count: int, device: torch.device) -> None:
        self.tokens = torch.zeros(sentences, count, 0, dtype=torch.long, device=device)
        self.log_probs = torch.full((sentences, count), -torch.inf, device=device)
        self.scores = self.log_probs.clone()

    def offer(self, sentences: Tensor, tokens: Tensor, log_probs: Tensor, scores: Tensor) -> None:
        """Offer `tokens` [b,K,t] for these `sentences` [b]. A score of -inf in [b,K] marks no offer."""
        self.tokens = functional.pad(self.tokens, (0, tokens.shape[-1] - self.tokens.shape[-1]), value=EOS)
        scores = torch.cat([self.scores[sentences], scores.float()], 1)
        log_probs = torch.cat([self.log_probs[sentences], log_probs.float()], 1)
        tokens = torch.cat([self.tokens[sentences], tokens], 1)
        self.scores[sentences], best = scores.topk(self.scores.shape[1])
        self.log_probs[sentences] = log_probs.gather(1, best)
        self.tokens[sentences] = tokens.take_along_dim(best[..., None], 1)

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
