"""Terms of the loss that shape the attention weights, whichever attention made them."""

import torch
from torch import Tensor, nn

from seq2lab.data.links import parse_line
from seq2lab.models.seq2seq import ForwardPass

FLOOR = 1e-3  # added to a weight under the logarithm, since a sparse normaliser may give exactly 0


class AttentionTerms(nn.Module):
    """The settings `coverage`, `doubly_stochastic` and `alignment` of `loss`: each is its term's factor λ."""

    def __init__(self, coverage: float, doubly_stochastic: float, alignment: float = 0.0) -> None:
        super().__init__()
        self.coverage, self.doubly_stochastic = coverage, doubly_stochastic
        self.alignment = GuidedAlignment(alignment) if alignment else None

    def loss_terms(self, batch: ForwardPass) -> dict[str, Tensor]:
        assert batch.weights is not None
        weights, terms = batch.weights.float() * batch.target_mask[..., None], {}
        if self.coverage:
            terms["coverage"] = self.coverage * repeated_attention(weights)
        if self.doubly_stochastic:
            terms["doubly_stochastic"] = self.doubly_stochastic * uneven_attention(
                weights, batch.encoded.mask
            )
        return terms


def repeated_attention(weights: Tensor) -> Tensor:
    """Σ_j min(weights_tj, coverage_tj), as [B,T]: the cost of looking at a position again (See et al. 2017).

    coverage_tj sums the `weights` [B,T,S] of the steps before t.
    """
    coverage = nn.functional.pad(weights[:, :-1], (0, 0, 1, 0)).cumsum(1)
    return torch.minimum(weights, coverage).sum(-1)


def uneven_attention(weights: Tensor, mask: Tensor) -> Tensor:
    """Σ_j (1 - Σ_t weights_tj)², as [B]: it asks that every real position be looked at (Xu et al. 2015)."""
    return ((1 - weights.sum(1)) ** 2 * mask).sum(-1)


class GuidedAlignment(nn.Module):
    """-λ Σ_j wanted_tj log weights_tj (Chen et al. 2016), where `wanted` is even over the tokens linked to t.

    A Transformer gives one head to it and keeps the others free to translate, as in Garg et al. 2019.
    """

    reads_heads = True

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def loss_terms(self, batch: ForwardPass) -> dict[str, Tensor]:
        linked, by_head = linked_tokens(batch), batch.by_head
        assert by_head is not None
        weights = by_head[:, guided_layer(by_head.shape[1]), 0].float()
        wanted = linked / linked.sum(-1, keepdim=True).clamp(min=1)
        return {"alignment": -self.factor * (wanted * torch.log((weights + FLOOR) / (1 + FLOOR))).sum(-1)}


def guided_layer(layers: int) -> int:
    """The layer, from 0, whose first head is guided: the one below the top, which aligns best by itself."""
    return max(0, layers - 2)


def linked_tokens(batch: ForwardPass) -> Tensor:
    """[B,T,S], true where data.extras.links joins the words of a target token and of a source token."""
    rows = [[*parse_line(line, "data.extras.links").possible] for line in batch.extras["links"]]
    most = max(1, *map(len, rows))
    links = torch.tensor([row + [(-2, -2)] * (most - len(row)) for row in rows], device=batch.target.device)
    source, target = _holds(batch.source_words, links[..., 0]), _holds(batch.target_words, links[..., 1])
    return target.mT @ source > 0


def _holds(words: Tensor, wanted: Tensor) -> Tensor:
    """[B,L,S], 1 where a token is part of a `wanted` word [B,L]. Its first one is in `words` [B,S].

    A token of Chinese may be several words. The end token is none, or it would stand for a truncated word.
    """
    following = nn.functional.pad(words[:, 1:], (0, 1), value=-1)
    ends = torch.maximum(words + 1, following) * (words < words.amax(1, keepdim=True))
    return ((words[:, None] <= wanted[..., None]) & (wanted[..., None] < ends[:, None])).float()
