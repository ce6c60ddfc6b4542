"""Each component against its equation, worked here one vector at a time, or against torch's own module."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seq2lab.data.tokenizer import BOS, PAD
from seq2lab.errors import UserError
from seq2lab.models.attention import ConcatAttention, DotAttention, GeneralAttention, NoAttention
from seq2lab.models.embedding import Embedding
from seq2lab.models.encoders import LAYERS, Encoded, RecurrentEncoder
from seq2lab.models.seq2seq import shift_right
from tiny import network, sentences

TORCH_CELLS = {"rnn": nn.RNNCell, "gru": nn.GRUCell, "lstm": nn.LSTMCell}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def encoder(cell, bidirectional, **options):
    table = Embedding(12, 5, scaled=False)
    return RecurrentEncoder(embedding=table, cell=cell, bidirectional=bidirectional, hidden_size=6, **options)


def test_word_dropout_drops_whole_tokens_in_training_only():
    table, tokens = Embedding(12, 4, scaled=True, word_dropout=0.25), torch.randint(12, (100, 50))
    whole, vectors = 2 * table.weight[tokens], table(tokens)
    kept = vectors.any(-1)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.02)
    torch.testing.assert_close(vectors[kept], whole[kept] / 0.75)
    torch.testing.assert_close(table.eval()(tokens), whole)


@pytest.mark.parametrize("cell", LAYERS)
@pytest.mark.parametrize("directions", [1, 2])
def test_an_encoder_equals_torchs_module_on_packed_sequences(cell, directions):
    ours = encoder(cell, directions == 2, layers=2)
    theirs = LAYERS[cell](5, 6 // directions, num_layers=2, bidirectional=directions == 2, batch_first=True)
    theirs.load_state_dict(
        {
            name.replace("l0", f"l{depth}{suffix}"): weight
            for depth, layer in enumerate(ours.layers)
            for suffix, direction in zip(("", "_reverse"), layer, strict=False)
            for name, weight in direction.state_dict().items()
        }
    )
    source = sentences([2, 5, 0])
    packed = pack_padded_sequence(ours.embedding(source), [3, 6, 1], batch_first=True, enforce_sorted=False)
    states, last = theirs(packed)
    last = last[0] if cell == "lstm" else last
    encoded = ours(source)
    torch.testing.assert_close(encoded.states, pad_packed_sequence(states, batch_first=True)[0])
    torch.testing.assert_close(encoded.summary, torch.cat(list(last[-directions:]), -1))


def test_a_reversed_source_is_read_backwards_and_its_states_come_in_reading_order():
    usual, reversing = encoder("gru", False), encoder("gru", False, reverse_source=True)
    reversing.load_state_dict(usual.state_dict())
    source = sentences([3, 5])
    expected = usual(source[:1, :4].flip(1))
    encoded = reversing(source)
    torch.testing.assert_close(encoded.states[0, :4], expected.states[0].flip(0))
    torch.testing.assert_close(encoded.summary[0], expected.summary[0])


def test_the_mean_summary_is_over_real_tokens():
    encoded = encoder("lstm", True, summary="mean", layer_norm=True)(sentences([1, 4]))
    torch.testing.assert_close(encoded.summary[0], encoded.states[0, :2].mean(0))


SCORES = {
    "dot": (lambda: DotAttention(query_size=4, state_size=4), lambda a, q, h: q @ h),
    "scaled dot": (lambda: DotAttention(query_size=4, state_size=4, scaled=True), lambda a, q, h: q @ h / 2),
    "general": (lambda: GeneralAttention(query_size=4, state_size=4), lambda a, q, h: q @ a.W.weight @ h),
    "scaled general": (
        lambda: GeneralAttention(query_size=4, state_size=4, scaled=True),
        lambda a, q, h: q @ a.W.weight @ h / 2,
    ),
    "concat": (
        lambda: ConcatAttention(query_size=4, state_size=4, hidden_size=3),
        lambda a, q, h: (
            a.v.weight[0] @ torch.tanh(torch.cat([a.W.weight, a.U.weight], 1) @ torch.cat([q, h]))
        ),
    ),
}


@pytest.mark.parametrize("name", SCORES)
@torch.no_grad()
def test_a_score_function_matches_its_equation(name):
    make, score = SCORES[name]
    attention, lengths = make(), [5, 2]
    query, states = torch.randn(2, 3, 4), torch.randn(2, 5, 4)
    mask = torch.arange(5) < torch.tensor(lengths)[:, None]
    context, weights, _ = attention.attend(
        query, attention.remember(Encoded(states, mask, states[:, 0])), None
    )
    for row, length in enumerate(lengths):
        for place, q in enumerate(query[row]):
            powers = [math.exp(score(attention, q, h)) for h in states[row, :length]]
            expected = [power / sum(powers) for power in powers] + [0] * (5 - length)
            assert weights[row, place].tolist() == pytest.approx(expected, abs=1e-6)
            torch.testing.assert_close(context[row, place], torch.tensor(expected) @ states[row])


def test_without_attention_the_context_is_the_summary():
    encoded = encoder("gru", True)(sentences([3, 1]))
    context, weights, _ = NoAttention().attend(torch.randn(2, 3, 9), NoAttention().remember(encoded), None)
    assert weights is None
    assert all(torch.equal(context[:, place], encoded.summary) for place in range(3))


def test_dot_attention_refuses_sizes_that_differ():
    with pytest.raises(UserError, match="model/attention=general"):
        DotAttention(query_size=4, state_size=6)


def as_torch_cell(ours, name):
    """torch's cell with our weights. It reads the concatenation [x ; c]."""
    inputs = torch.cat([layer.weight for layer in (ours.input, ours.context) if layer is not None], 1)
    theirs = TORCH_CELLS[name](inputs.shape[1], ours.recurrent.in_features)
    recurrent_bias = torch.zeros_like(ours.input.bias) if ours.recurrent.bias is None else ours.recurrent.bias
    weights = {"weight_ih": inputs, "weight_hh": ours.recurrent.weight}
    theirs.load_state_dict(weights | {"bias_ih": ours.input.bias, "bias_hh": recurrent_bias})
    return theirs


DECODERS = {
    "plain": ("plain", {}),
    "bahdanau": ("bahdanau", {}),
    "bahdanau, deep output": ("bahdanau", {"deep_output": True}),
    "bahdanau, maxout": ("bahdanau", {"deep_output": "maxout"}),
    "luong": ("luong", {}),
    "luong, no feeding": ("luong", {"input_feeding": False}),
}


@pytest.mark.parametrize("cell", TORCH_CELLS)
@pytest.mark.parametrize("variant", DECODERS)
@torch.no_grad()
def test_a_decoder_matches_its_equations(variant, cell):
    name, options = DECODERS[variant]
    model = network("bigru", "none" if name == "plain" else "dot", name, cell=cell, layers=2, **options)
    decoder, source, target = model.decoder, sentences([4]), sentences([3], seed=1)
    h, _, summary = (part[0] for part in model.encoder(source))
    cells = [as_torch_cell(each, cell) for each in (decoder.cells.lowest, *decoder.cells.upper)]
    first = torch.tanh(decoder.bridge(summary)).chunk(2)
    states = [(s, torch.zeros(8)) if cell == "lstm" else s for s in first]

    def advance(x):
        for depth, layer in enumerate(cells):
            states[depth] = layer(x, states[depth])
            x = states[depth][0] if cell == "lstm" else states[depth]
        return x

    def attend(s):
        return (h @ s).softmax(0) @ h

    s, a, expected = first[-1], torch.zeros(8), []
    for y in decoder.embedding.weight[[BOS, *target[0, :-1].tolist()]]:
        if name == "plain":
            output = advance(y)
        elif name == "bahdanau":
            c = attend(s)
            s = advance(torch.cat([y, c]))
            output = decoder.join(torch.cat([s, c, y])) if options else s
            if options.get("deep_output") == "maxout":
                output = torch.stack([max(output[unit], output[unit + 8]) for unit in range(8)])
            elif options:
                output = torch.tanh(output)
        else:
            s = advance(y if options else torch.cat([y, a]))
            output = a = torch.tanh(decoder.join.weight @ torch.cat([s, attend(s)]))
        expected.append(model.output.project(output).log_softmax(0))
    torch.testing.assert_close(model.output(model(source, target)[0])[0], torch.stack(expected))


@pytest.mark.parametrize(("decoder", "sees_last_token"), [("bahdanau", False), ("luong", True)])
def test_only_luongs_attention_sees_the_last_token(decoder, sees_last_token):
    model, source = network(decoder=decoder), sentences([4])
    first, second = (model(source, torch.tensor([[4, last, 3]]))[1][0, 2] for last in (5, 6))
    assert torch.equal(first, second) != sees_last_token


def test_the_loss_is_torchs_smoothed_cross_entropy_over_real_tokens():
    model, source, target = network(), sentences([4, 2]), sentences([1, 5], seed=1)
    logits = model.output.project(model(source, target)[0]).transpose(1, 2)
    expected = tuple(
        functional.cross_entropy(logits, target, ignore_index=PAD, reduction="sum", label_smoothing=smoothing)
        for smoothing in (0.2, 0.0)
    )
    torch.testing.assert_close(model.loss(source, target, smoothing=0.2)[:2], expected)


@torch.no_grad()
def test_scheduled_sampling_swaps_each_token_by_itself_for_a_draw_from_the_model():
    model = network()
    model.output.project.bias[:2] = -torch.inf  # so that the true token below, 1, is never drawn
    source, inputs = sentences([3]).expand(4000, -1), shift_right(torch.ones(4000, 3, dtype=torch.long))
    mixed = model.mix_in_samples(inputs, model.start(source), 0.3)
    swapped = (mixed != inputs).float()
    assert swapped.mean(0).tolist() == pytest.approx([0, 0.3, 0.3], abs=0.03)
    assert float(swapped[:, 1] @ swapped[:, 2]) / 4000 == pytest.approx(0.09, abs=0.02)
    drawn = mixed[swapped[:, 1] > 0, 1]
    probabilities = model.step(inputs[:1, 0], model.start(source[:1]))[0][0].exp()
    torch.testing.assert_close(drawn.bincount(minlength=12) / len(drawn), probabilities, atol=0.04, rtol=0)
