"""Small random models, and the slow, plain ways to search them that the real searches are held to."""

import itertools
import random

import torch

from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import BOS, EOS, PAD, UNK
from seq2lab.search.beam import beam_search
from seq2lab.search.recombination import Recombination
from seq2lab.search.scoring import Hypothesis
from tiny import network

VOCAB = 6
WORDS = (UNK, 4, 5)  # all that a model of VOCAB tokens can write, besides the end
NOTHING = Hypothesis([], -torch.inf, -torch.inf)


def random_model(seed, vocab=VOCAB):
    """Any architecture, with weights so large that source and prefix matter."""
    dice = random.Random(seed)
    attention, decoder = dice.choice(
        [("concat", "bahdanau"), ("general", "luong"), ("dot", "luong"), ("none", "plain")]
    )
    model = network(dice.choice(["bilstm", "gru"]), attention, decoder, vocab=vocab, seed=seed)
    for weight in model.requires_grad_(False).parameters():
        weight.normal_(std=0.8)
    model.output.project.bias[EOS] -= 1.5
    return model


def log_probs_of(model, source, targets):
    """By teacher forcing, as in training: the log-probability of each of `targets` given `source` [S]."""
    target = torch.from_numpy(pad(targets))
    sources = source.expand(len(targets), -1)
    own = model.output(*model(sources, target), sources).gather(-1, target[..., None])[..., 0]
    return own.masked_fill(target == PAD, 0).sum(1).tolist()


def list_all(model, source, limit, penalty, allowed=lambda tokens: True):
    """All V^L sequences, best first."""
    every = [list(t) for length in range(limit) for t in itertools.product(WORDS, repeat=length)]
    every = [tokens for tokens in every if allowed(tokens)]
    scored = [
        Hypothesis(tokens, log_prob, log_prob / (len(tokens) + 1) ** penalty)
        for tokens, log_prob in zip(every, log_probs_of(model, source, every), strict=True)
    ]
    return sorted(scored, key=lambda each: -each.score)


def greedy(model, source, limit):
    state, tokens = model.start(source[None]), [BOS]
    while len(tokens) < limit:
        log_probs, state = model.step(torch.tensor(tokens[-1:]), state)
        log_probs[0, [PAD, BOS]] = -torch.inf
        if (token := int(log_probs.argmax())) == EOS:
            break
        tokens.append(token)
    return tokens[1:]


def recombining_search(stepper, source, scoring, beam_size, order):
    return beam_search(stepper, source, scoring, beam_size, prune=Recombination(order))


def alone(source, row):
    """One sentence of a batch as a batch of its own, without padding."""
    return source[row][source[row] != PAD][None]


def assert_same(found, expected):
    assert [each.tokens for each in found] == [each.tokens for each in expected]
    for field in ("log_prob", "score"):
        values = [[getattr(each, field) for each in side] for side in (found, expected)]
        torch.testing.assert_close(*values, atol=1e-4, rtol=1e-5)
