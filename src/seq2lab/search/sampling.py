"""Sampling: each token is drawn from the model's distribution, sharpened or cut short if asked."""

import zlib

import numpy as np
import torch
from torch import Tensor

from seq2lab.data.tokenizer import BOS, EOS, PAD
from seq2lab.search.beam import STEPS_BETWEEN_CHECKS
from seq2lab.search.scoring import Hypothesis, Scoring
from seq2lab.search.stepper import Stepper
from seq2lab.search.stopping import stop_if_unwanted

CHEAP_CALLS = {"cpu"}  # the devices on which neither a call for each sentence nor a question costs much
OFFSETS = 2**20  # at which a sentence's random numbers may begin, on the others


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
    noise = _Noise(seed, source)
    drawn: list[list[Hypothesis]] = [[] for _ in range(len(source))]
    sentences = torch.arange(len(source), device=device)  # those that have a sample still going
    state = stepper.select(stepper.start(source), sentences.repeat_interleave(count))
    tokens = torch.full((len(source), count, 1), BOS, device=device)
    totals = torch.zeros(len(source), count, device=device)
    for step in range(1, scoring.longest_limit + 1):
        stop_if_unwanted()
        log_probs, state = stepper.step(tokens[..., -1].flatten(), state)
        log_probs = scoring.constrain(log_probs.view(len(sentences), count, -1), tokens[..., 1:])
        logits = _truncate(log_probs / temperature, top_k, top_p)
        chosen = noise.draw(logits, sentences)
        over = tokens[..., -1] == EOS
        totals = totals + log_probs.gather(-1, chosen[..., None])[..., 0].masked_fill(over, 0)
        tokens = torch.cat([tokens, chosen.masked_fill(over, EOS)[..., None]], -1)

        if device.type not in CHEAP_CALLS and step % STEPS_BETWEEN_CHECKS and step < scoring.longest_limit:
            continue
        going = (tokens[..., -1] != EOS).any(1)
        if not going.all():
            ended = (part[~going].cpu() for part in (sentences, tokens[..., 1:], totals))
            for sentence, own_tokens, own_totals in zip(*ended, strict=True):
                drawn[int(sentence)] = _hypotheses(own_tokens, own_totals, scoring)
            if not len(staying := going.nonzero()[:, 0]):
                break
            rows = staying[:, None] * count + torch.arange(count, device=device)
            state, scoring = stepper.select(state, rows.flatten(), staying), scoring.select(staying)
            sentences, tokens, totals = sentences[staying], tokens[staying], totals[staying]
    return drawn


class _Noise:
    """Random numbers for each sentence of `source` [B,S], which depend on no other sentence.

    On a CPU each has a generator. Elsewhere that takes a kernel each, so a step fills one table from the
    seed, and each sentence reads it from an offset of its own.
    """

    def __init__(self, seed: int, source: Tensor) -> None:
        seeds = [_seed(seed, row) for row in source.cpu()]
        self.own = [torch.Generator().manual_seed(each) for each in seeds]
        self.shared = torch.Generator(source.device).manual_seed(seed % 2**63)
        self.offsets = torch.tensor(seeds, device=source.device) % OFFSETS

    def draw(self, logits: Tensor, sentences: Tensor) -> Tensor:
        """A token [b,K] from each softmax of `logits` [b,K,V], by the Gumbel-max trick.

        Walking along the cumulative sum would need fewer random numbers, but its rounding errors, which vary
        with the batch, are as large as a rare token's whole share.
        """
        least = torch.finfo(logits.dtype).tiny
        if logits.device.type in CHEAP_CALLS:
            uniform = torch.empty_like(logits)
            for row, sentence in zip(uniform, sentences.tolist(), strict=True):
                row.uniform_(least, 1, generator=self.own[sentence])
        else:
            places = torch.arange(logits[0].numel(), device=logits.device).view(logits[0].shape)
            table = logits.new_empty(OFFSETS + places.numel()).uniform_(least, 1, generator=self.shared)
            uniform = table[self.offsets[sentences, None, None] + places]
        return (logits - uniform.log_().neg_().log_()).argmax(-1)


def _seed(seed: int, source: Tensor) -> int:
    is_picture = source.is_floating_point()
    numbers = [zlib.crc32(source.numpy().tobytes())] if is_picture else source[source != PAD].tolist()
    return int(np.random.SeedSequence([seed, *numbers]).generate_state(1)[0])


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


def _hypotheses(tokens: Tensor, log_probs: Tensor, scoring: Scoring) -> list[Hypothesis]:
    """One sentence's ended samples, from `tokens` [K,t] and `log_probs` [K]."""
    rows = [row[: row.index(EOS)] for row in tokens.tolist()]
    return [
        Hypothesis(row, float(log_prob), float(scoring.score(log_prob, len(row) + 1)))
        for row, log_prob in zip(rows, log_probs, strict=True)
    ]
