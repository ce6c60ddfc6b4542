"""The two attentions that do more than score, against their equations worked one number at a time."""

import copy
import math

import pytest
import torch

from seq2lab.accelerate import speed_up
from seq2lab.models.attention import ConcatAttention
from seq2lab.models.coverage import CoverageAttention
from seq2lab.models.encoders import Encoded
from seq2lab.models.local import LocalAttention

LENGTHS, WIDTH = [11, 4, 1], 13


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def source(lengths=LENGTHS, width=WIDTH):
    states = torch.randn(len(lengths), width, 5)
    return Encoded(states, torch.arange(width) < torch.tensor(lengths)[:, None], states[:, 0])


def local(window):
    attention = LocalAttention(query_size=4, state_size=5, hidden_size=3, window=window)
    with torch.no_grad():
        attention.v_p.weight *= 8  # so that the centres spread over the sentence
    return attention


@pytest.mark.parametrize("window", [1, 3, 20])
@torch.no_grad()
def test_local_attention_matches_its_equations(window):
    attention, encoded, query = local(window), source(), 2 * torch.randn(3, 6, 4)
    context, weights, _ = attention.attend(query, attention.remember(encoded), None)
    for row, length in enumerate(LENGTHS):
        for place, q in enumerate(query[row]):
            logit = attention.v_p.weight[0] @ torch.tanh(attention.W_p.weight @ q)
            p = length / (1 + math.exp(-logit))
            near = [j for j in range(length) if p - window <= j + 0.5 <= p + window]
            powers = {j: math.exp(q @ attention.W.weight @ encoded.states[row, j]) for j in near}
            expected = [0.0] * WIDTH
            for j in near:
                gaussian = math.exp(-((j + 0.5 - p) ** 2) / (2 * (window / 2) ** 2))
                expected[j] = powers[j] / sum(powers.values()) * gaussian
            assert weights[row, place].tolist() == pytest.approx(expected, abs=1e-5)
            torch.testing.assert_close(context[row, place], torch.tensor(expected) @ encoded.states[row])


@torch.no_grad()
def test_a_centre_at_either_end_of_a_sentence_has_a_token_in_its_window():
    attention, query = local(window=1), torch.randn(3, 1, 4)
    attention.v_p.weight *= 1e6
    _, weights, _ = attention.attend(torch.cat([query, -query], 1), attention.remember(source()), None)
    for row, length in enumerate(LENGTHS):
        assert sorted(weights[row].nonzero()[:, 1].tolist()) == [0, length - 1]


@torch.no_grad()
def test_local_attention_is_the_same_model_whichever_way_the_source_is_counted():
    attention, encoded, query = local(window=2), source([9], 9), torch.randn(1, 5, 4)
    mirror = copy.deepcopy(attention)
    mirror.v_p.weight.neg_()
    backwards = encoded._replace(states=encoded.states.flip(1))
    _, weights, _ = attention.attend(query, attention.remember(encoded), None)
    torch.testing.assert_close(mirror.attend(query, mirror.remember(backwards), None)[1], weights.flip(-1))


def test_the_centre_gets_its_true_gradient():
    attention, encoded = local(window=2).double(), source()
    memory = attention.remember(encoded._replace(states=encoded.states.double()))
    query = torch.randn(3, 2, 4, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda q: attention.attend(q, memory, None)[0], query)


@pytest.mark.parametrize("fast", [False, True])
@torch.no_grad()
def test_coverage_matches_its_equation_for_each_hypothesis(fast):
    attention, encoded = CoverageAttention(query_size=4, state_size=5, hidden_size=3), source()
    if fast:
        speed_up(attention)
        assert type(attention.concat) is not ConcatAttention
    W, U, v = (layer.weight for layer in (attention.concat.W, attention.concat.U, attention.concat.v))
    memory = attention.remember(encoded)
    carry = attention.start(memory).repeat_interleave(2, 0)
    seen = torch.zeros(3, 2, WIDTH)
    for query in torch.randn(3, 3, 2, 4):
        context, weights, carry = attention.attend(query, memory, carry)
        for row, length in enumerate(LENGTHS):
            states = encoded.states[row, :length]
            for place, q in enumerate(query[row]):
                scores = [
                    v[0] @ torch.tanh(W @ q + U @ h + attention.w * seen[row, place, j])
                    for j, h in enumerate(states)
                ]
                expected = torch.stack(scores).softmax(0)
                torch.testing.assert_close(weights[row, place, :length], expected)
                torch.testing.assert_close(context[row, place], expected @ states)
                seen[row, place, :length] += expected
    torch.testing.assert_close(carry, seen.flatten(0, 1))
