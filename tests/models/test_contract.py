"""What every combination of encoder, attention, decoder and cell must do.

The attentions are those of the builder's table and of every installed package, with their own YAML settings.
The full product would be slow, so the combinations are few, but any two choices meet in one of them.
"""

import functools
import itertools

import pytest
import torch

from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.config.files import compose
from seq2lab.config.schema import SHORTHANDS
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.models.build import build_network
from seq2lab.models.cells import CELLS
from seq2lab.models.seq2seq import shift_right
from seq2lab.registry import names
from seq2lab.search.beam import beam_search
from seq2lab.search.scoring import Scoring
from tiny import sentences

ENCODERS, DECODERS = names("encoder"), names("decoder")
VOCAB = 12
SOURCE_LENGTHS, TARGET_LENGTHS = [5, 1, 3], [2, 4, 3]
# The decoders that take one attention only.
PARTNERS = {"plain": "none", "transformer": "multihead"}


def combinations():
    """Each attention with each encoder, while the decoders and cells take turns from a moving start."""
    free = [(decoder, cell) for decoder in DECODERS if decoder not in PARTNERS for cell in CELLS]
    for start, attention in enumerate(names("attention")):
        if attention != "multihead":
            for turn, encoder in enumerate(ENCODERS, start):
                yield encoder, attention, *free[turn % len(free)]
    yield from ((encoder, "none", "plain", cell) for encoder, cell in zip(ENCODERS, itertools.cycle(CELLS)))
    yield from ((encoder, "multihead", "transformer") for encoder in ENCODERS)


COMBINATIONS = list(combinations())


@functools.cache
def composed(*overrides):
    return compose(["model.hidden_size=16", "model.dropout=0", *overrides])["model"]


@pytest.fixture(params=COMBINATIONS, ids="-".join)
def network(request):
    encoder, attention, decoder, *cell = request.param
    place = COMBINATIONS.index(request.param)
    recurrence = {"cell": cell[0]} if cell else {}
    depth = {"layers": 1 + place % 2}
    spec = {name: value for name, value in composed().items() if name not in SHORTHANDS} | {
        "encoder": composed(f"model/encoder={encoder}")["encoder"] | depth,
        "attention": composed(f"model/attention={attention}")["attention"],
        "decoder": composed(f"model/decoder={decoder}")["decoder"] | depth | recurrence,
        "reverse_source": place % 3 == 0,
    }
    torch.manual_seed(place)
    return build_network(spec, VOCAB, VOCAB).eval()


def test_any_two_choices_that_go_together_meet():
    def pairs(rows):
        return {pair for row in rows for pair in itertools.combinations(enumerate(row), 2)}

    every = [
        (encoder, attention, decoder, cell)[: 3 if decoder == "transformer" else 4]
        for encoder, attention, decoder, cell in itertools.product(
            ENCODERS, names("attention"), DECODERS, CELLS
        )
        if attention == PARTNERS.get(decoder, attention)
        and (attention != "multihead" or decoder == "transformer")
    ]
    assert pairs(COMBINATIONS) == pairs(every)


def forced(network, source, target):
    features, weights = network(source, target)
    return network.output(features), weights


@torch.no_grad()
def test_stepwise_decoding_equals_teacher_forcing(network):
    source, target = sentences(SOURCE_LENGTHS), sentences(TARGET_LENGTHS, seed=1)
    expected, _ = forced(network, source, target)
    # As in a search, each sentence has two rows, and they change places at every step.
    state = network.select(network.start(source), torch.tensor([0, 0, 1, 1, 2, 2]))
    decoy = sentences([4, 4, 4], seed=2)
    inputs = torch.stack([shift_right(target), shift_right(decoy)], 1)
    states = []
    for step in range(target.shape[1]):
        tokens = inputs[..., step].roll(step, 1).flatten()
        log_probs, state = network.step(tokens, state)
        torch.testing.assert_close(log_probs[step % 2 :: 2], expected[:, step], atol=1e-4, rtol=1e-4)
        state = network.select(state, torch.tensor([1, 0, 3, 2, 5, 4]))
        states.append(state)
    # Exact search comes back to an earlier state, which later steps must have left as it was, and every
    # search drops the sentences that are done.
    state = network.select(states[1], torch.tensor([4, 2]), sentences=torch.tensor([2, 1]))
    log_probs, _ = network.step(target[[2, 1], 1], state)
    torch.testing.assert_close(log_probs, expected[[2, 1], 2], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_padding_and_batch_mates_change_nothing(network):
    source, target = sentences(SOURCE_LENGTHS), sentences(TARGET_LENGTHS, seed=1)
    together, weights = forced(network, torch.nn.functional.pad(source, (0, 2), value=PAD), target)
    for row, (width, steps) in enumerate(zip(SOURCE_LENGTHS, TARGET_LENGTHS, strict=True)):
        alone, _ = forced(network, source[None, row, : width + 1], target[None, row, : steps + 1])
        torch.testing.assert_close(together[row, : steps + 1], alone[0], atol=1e-4, rtol=1e-4)
        if weights is not None:
            assert weights[row].min() >= 0
            assert not weights[row, :, width + 1 :].any()


def test_the_fast_paths_give_the_plain_loss_and_gradients(network):
    source, target = sentences(SOURCE_LENGTHS), sentences(TARGET_LENGTHS, seed=1)
    plain = network.loss(source, target, smoothing=0.1)
    expected = torch.autograd.grad(plain[0], list(network.parameters()))
    speed_up(network)
    with weights_reused():
        fast = network.loss(source, target, smoothing=0.1)
    torch.testing.assert_close(fast, plain)
    gradients = torch.autograd.grad(fast[0], list(network.parameters()))
    torch.testing.assert_close(gradients, expected, atol=2e-4, rtol=1e-3)


def test_it_overfits_a_few_pairs(network):
    source, target = sentences([3, 1, 2]), sentences([2, 3, 1], seed=1)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02, fused=True)
    for _ in range(200):
        loss = network.loss(source, target).total
        if loss < 0.5:  # each target is then more likely than all other sentences together
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        found = beam_search(network, source, Scoring.create([6, 6, 6]), beam_size=2).hypotheses()
    assert [best.tokens for (best,) in found] == [row[: row.index(EOS)] for row in target.tolist()]
