"""Sampling: each token is drawn from the model's distribution, sharpened or cut short if asked."""

import zlib

import numpy as np
import torch
from torch import Tensor

from seq2lab.data.tokenizer import BOS, EOS, PAD
from seq2lab.search.scoring import Hypothesis, Scoring
from seq2lab.search.stepper import Stepper
from seq2lab.search.stopping import stop_if_unwanted


def sample(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    count: int,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int = 0,
) -> list[list[Hypothesis]]:
    """`count` translations of each sentence of `source` [B,S], in the order drawn.

    The draws follow from the seed and the sentence alone. The log-probabilities are the model's own,
    whatever the temperature.
    """
    device = source.device
    generators = [_generator(seed, row, device) for row in source.cpu()]
    drawn: list[list[Hypothesis]] = [[] for _ in generators]
    sentences = torch.arange(len(source), device=device)  # those that have a sample still going
    state = stepper.select(stepper.start(source), sentences.repeat_interleave(count))
    tokens = torch.full((len(source), count, 1), BOS, device=device)
    totals = torch.zeros(len(source), count, device=device)
    for _ in range(scoring.longest_limit):
        stop_if_unwanted()
        log_probs, state = stepper.step(tokens[..., -1].flatten(), state)
        log_probs = scoring.constrain(log_probs.view(len(sentences), count, -1), tokens[..., 1:])
        logits = _truncate(log_probs / temperature, top_k, top_p)
        chosen = _draw(logits, [generators[sentence] for sentence in sentences.tolist()])
        over = tokens[..., -1] == EOS
        totals = totals + log_probs.gather(-1, chosen[..., None])[..., 0].masked_fill(over, 0)
        tokens = torch.cat([tokens, chosen.masked_fill(over, EOS)[..., None]], -1)

        going = (tokens[..., -1] != EOS).any(1)
        for row in (~going).nonzero()[:, 0].tolist():
            drawn[int(sentences[row])] = _hypotheses(tokens[row, :, 1:], totals[row], scoring)
        if not going.any():
            break
        if not going.all():
            staying = going.nonzero()[:, 0]
            rows = staying[:, None] * count + torch.arange(count, device=device)
            state, scoring = stepper.select(state, rows.flatten(), staying), scoring.select(staying)
            sentences, tokens, totals = sentences[staying], tokens[staying], totals[staying]
    return drawn


def _generator(seed: int, source: Tensor, device: torch.device) -> torch.Generator:
    is_picture = source.is_floating_point()
    numbers = [zlib.crc32(source.numpy().tobytes())] if is_picture else source[source != PAD].tolist()
    mixed = np.random.SeedSequence([seed, *numbers])
    return torch.Generator(device).manual_seed(int(mixed.generate_state(1)[0]))


def _truncate(logits: Tensor, top_k: int | None, top_p: float) -> Tensor:
    """Keep the `top_k` highest of `logits` [b,K,V], and of those the fewest that hold `top_p` of the mass."""
    if top_k is None and top_p == 1:
        return logits
    vocab_size = logits.shape[-1]
    best, tokens = logits.topk(min(top_k or vocab_size, vocab_size))
    if top_p < 1:
        shares = best.softmax(-1)
        best = best.masked_fill(shares.cumsum(-1) - shares >= top_p, -torch.inf)
    return torch.full_like(logits, -torch.inf).scatter_(-1, tokens, best)


def _draw(logits: Tensor, generators: list[torch.Generator]) -> Tensor:
    """A token [b,K] from each softmax of `logits` [b,K,V], by the Gumbel-max trick.

    Walking along the cumulative sum would need fewer random numbers, but its rounding errors, which vary
    with the batch, are as large as a rare token's whole share.
    """
    uniform = torch.empty_like(logits)
    for own, generator in zip(uniform, generators, strict=True):
        own.uniform_(torch.finfo(logits.dtype).tiny, 1, generator=generator)
    return (logits - uniform.log_().neg_().log_()).argmax(-1)


def _hypotheses(tokens: Tensor, log_probs: Tensor, scoring: Scoring) -> list[Hypothesis]:
    """One sentence's ended samples, from `tokens` [K,t] and `log_probs` [K]."""
    rows = [row[: row.index(EOS)] for row in tokens.tolist()]
    return [
        Hypothesis(row, float(log_prob), float(scoring.score(log_prob, len(row) + 1)))
        for row, log_prob in zip(rows, log_probs.cpu(), strict=True)
    ]
