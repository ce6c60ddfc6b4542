"""What a network computes for a tiny fixed input. A model stores this, to notice when its code has changed.

A change to the input or to the numbers taken would refuse every stored model, and so needs a new format.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from seq2lab.data.tokenizer import EOS, PAD, SPECIAL_IDS
from seq2lab.models.picture_encoders import PatternEncoder, PictureEncoder
from seq2lab.models.seq2seq import Seq2Seq

TOLERANCE = 1e-3  # of a log-probability or an attention weight; processors differ by about a hundredth of it
LOWEST = -20.0  # below this, a log-probability may be mostly rounding


@contextmanager
def fixed_conditions() -> Iterator[None]:
    """The CPU, a fixed seed and full float32, whatever the caller has set."""
    onednn = torch.backends.mkldnn.enabled  # it may have been allowed to multiply in bfloat16
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with torch.device("cpu"), torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        torch.backends.mkldnn.enabled = onednn


@torch.no_grad()
def fingerprint(network: Seq2Seq, source_vocab_size: int, target_vocab_size: int) -> Tensor:
    """At each target position: the log-probabilities of the given token and of the best one, and the
    attention's first and largest weight. This changes `network`, so give it a copy."""
    if isinstance(network.encoder, PictureEncoder):
        network.encoder = PatternEncoder(network.encoder)
    source, target = _sentences(12, source_vocab_size), _sentences(5, target_vocab_size)
    source[1, 3], source[1, 4:] = EOS, PAD
    features, weights = network.eval()(source, target)
    log_probs = network.output(features, weights, source).clamp(min=LOWEST)
    found = [log_probs.gather(-1, target[..., None]), log_probs.amax(-1)]
    found += [] if weights is None else [weights[..., 0], weights.amax(-1)]
    return torch.cat([each.flatten().double() for each in found])


@torch.no_grad()
def repeatable_fingerprint(network: Seq2Seq, source_vocab_size: int, target_vocab_size: int) -> Tensor:
    """`fingerprint`, or an error if chance or another processor's rounding could change the result."""
    found = fingerprint(network, source_vocab_size, target_vocab_size)
    for weight in network.parameters():
        weight.mul_(1 + 2**-22)
    if not agree(found, fingerprint(network, source_vocab_size, target_vocab_size), TOLERANCE / 4):
        raise ValueError("its output depends on chance or on rounding")
    return found


def agree(first: Tensor, second: Tensor, tolerance: float = TOLERANCE) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=0, atol=tolerance)


def _sentences(length: int, vocab_size: int) -> Tensor:
    tokens = SPECIAL_IDS + torch.arange(2 * length).view(2, -1) * 101 % (vocab_size - SPECIAL_IDS)
    tokens[:, -1] = EOS
    return tokens
