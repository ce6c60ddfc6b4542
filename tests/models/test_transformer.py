"""The Transformer against torch's own modules with the same weights, and its cache and settings."""

import math

import pytest
import torch
from torch import nn

from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.data.tokenizer import BOS, PAD
from seq2lab.errors import UserError
from seq2lab.models.build import build_network
from seq2lab.models.multihead import MultiheadAttention
from seq2lab.models.seq2seq import shift_right
from seq2lab.models.transformer_layers import sinusoids
from tiny import network, sentences

SIZE, HEADS, FACTOR = 12, 3, 2
BOTH = ["model/encoder=transformer", "model/decoder=transformer"]


def transformer(norm_first=True, **options):
    """With every weight random, as gains of 1 and biases of 0 would hide a norm in the wrong place."""
    torch.manual_seed(0)
    half = {"name": "transformer", "hidden_size": SIZE, "layers": 2, "heads": HEADS}
    half |= {"feed_forward_factor": FACTOR, "norm_first": norm_first}
    attention = {"name": "multihead", "heads": HEADS}
    spec = {"encoder": half, "attention": attention, "decoder": half, "embedding_size": SIZE} | options
    model = build_network(spec, 12, 12).eval().requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=0.4)
    return model


@torch.no_grad()
def copy_attention(ours, theirs):
    """Their bias of the keys, which we lack, is random: it must make no difference."""
    weights = [ours.W_q.weight, ours.W_k.weight, ours.W_v.weight]
    if theirs.in_proj_weight is None:
        places = [theirs.q_proj_weight, theirs.k_proj_weight, theirs.v_proj_weight]
    else:
        places = theirs.in_proj_weight.chunk(3)
    for place, weight in zip(places, weights, strict=True):
        place.copy_(weight)
    theirs.in_proj_bias.copy_(torch.cat([ours.W_q.bias, torch.randn(SIZE), ours.W_v.bias]))
    theirs.out_proj.load_state_dict(ours.W_o.state_dict())


def as_torch_layer(ours, kind, norm_first):
    theirs = kind(SIZE, HEADS, FACTOR * SIZE, dropout=0, batch_first=True, norm_first=norm_first)
    copy_attention(ours.self_attention, theirs.self_attn)
    residuals = [ours.around_self, ours.around_network]
    if kind is nn.TransformerDecoderLayer:
        copy_attention(ours.attention, theirs.multihead_attn)
        residuals.insert(1, ours.around_attention)
    for number, residual in enumerate(residuals, 1):
        theirs.get_submodule(f"norm{number}").load_state_dict(residual.norm.state_dict())
    theirs.linear1.load_state_dict(ours.network[0].state_dict())
    theirs.linear2.load_state_dict(ours.network[2].state_dict())
    return theirs


def position_vector(position, size=SIZE):
    return [(math.cos if i % 2 else math.sin)(position / 10000 ** (i // 2 * 2 / size)) for i in range(size)]


def inputs(half, tokens):
    return half.embedding(tokens) + torch.tensor([position_vector(p) for p in range(tokens.shape[1])])


@pytest.mark.parametrize("size", [5, 8])
def test_a_position_has_the_papers_vector_however_far_it_is(size):
    expected = torch.tensor([position_vector(position, size) for position in (0, 1, 7, 20_000)])
    torch.testing.assert_close(sinusoids(torch.tensor([0, 1, 7, 20_000]), size), expected, atol=1e-3, rtol=0)


def test_multihead_attention_equals_torchs():
    torch.manual_seed(0)
    ours = MultiheadAttention(query_size=SIZE, state_size=7, heads=HEADS)
    theirs = nn.MultiheadAttention(SIZE, HEADS, kdim=7, vdim=7, batch_first=True)
    copy_attention(ours, theirs)
    query, states, mask = torch.randn(2, 3, SIZE), torch.randn(2, 5, 7), sentences([4, 1]) != PAD
    expected = theirs(query, states, states, key_padding_mask=~mask, average_attn_weights=False)
    given = query, ours.remember(states), mask[:, None, None]
    torch.testing.assert_close(ours(*given), expected)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_equals_torchs_layers(norm_first):
    encoder, source = transformer(norm_first).encoder, sentences([2, 5, 0])
    real, states = source != PAD, inputs(encoder, source)
    for layer in encoder.layers:
        theirs = as_torch_layer(layer, nn.TransformerEncoderLayer, norm_first)
        states = theirs(states, src_key_padding_mask=~real)
    states = encoder.norm(states) if norm_first else states
    encoded = encoder(source)
    torch.testing.assert_close(encoded.states[real], states[real])
    assert not encoded.states[~real].any()
    torch.testing.assert_close(encoded.summary[0], states[0, :3].mean(0))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_decoder_and_its_map_equal_torchs_layers(norm_first):
    model, source, target = transformer(norm_first), sentences([2, 5]), sentences([4, 1], seed=1)
    states, mask, _ = model.encoder(source)
    features, asked = inputs(model.decoder, shift_right(target)), []
    for layer in model.decoder.layers:
        theirs = as_torch_layer(layer, nn.TransformerDecoderLayer, norm_first)
        theirs.multihead_attn.register_forward_pre_hook(lambda _, given: asked.append(given))
        causal = nn.Transformer.generate_square_subsequent_mask(target.shape[1])
        features = theirs(features, states, tgt_mask=causal, memory_key_padding_mask=~mask)
    _, weights = theirs.multihead_attn(*asked[-1], key_padding_mask=~mask)
    features = model.decoder.norm(features) if norm_first else features
    torch.testing.assert_close(model(source, target), (features, weights))


def test_a_reversed_source_is_read_backwards_and_its_states_come_in_reading_order():
    usual, reversing, source = transformer(), transformer(reverse_source=True), sentences([3, 5])
    expected = usual.encoder(source[:1, :4].flip(1)).states[0].flip(0)
    torch.testing.assert_close(reversing.encoder(source).states[0, :4], expected)


def test_hypotheses_that_read_several_tokens_at_a_time_get_what_each_would_alone():
    model, source, tokens = transformer(), sentences([3, 1]), sentences([4] * 6, seed=1)
    rows = torch.tensor([0, 0, 0, 1, 1, 1])
    *expected, _ = model.decoder(tokens, model.start(source[rows]).decoder)
    *first, state = model.decoder(tokens[:, :2], model.select(model.start(source), rows).decoder)
    *rest, _ = model.decoder(tokens[:, 2:], state)
    torch.testing.assert_close([torch.cat(parts, 1) for parts in zip(first, rest, strict=True)], expected)


def test_a_search_neither_copies_nor_recomputes_the_sources_keys_and_values():
    model = transformer()
    first = model.start(sentences([3, 1]))
    _, state = model.step(torch.full((4,), BOS), model.select(first, torch.tensor([0, 0, 1, 1])))
    assert state.decoder.sources is first.decoder.sources
    assert [len(each.keys) for each in (*state.decoder.sources, *state.decoder.pasts)] == [2, 2, 4, 4]


def test_halves_of_different_sizes_read_a_long_sentence():
    half = {"name": "transformer", "hidden_size": 5, "heads": 1}
    features, weights = transformer(encoder=half, embedding_size=7)(sentences([1200]), sentences([600]))
    assert features.isfinite().all()
    torch.testing.assert_close(weights.sum(-1), torch.ones(1, 601))


NEWER = [
    ("transformer", "multihead", "transformer"),
    ("gru", "local", "luong"),
    ("gru", "coverage", "bahdanau"),
]


@pytest.mark.parametrize("parts", NEWER, ids="-".join)
def test_a_training_step_off_the_cpu_reads_no_value_and_makes_no_cpu_tensor(parts):
    model = network(*parts, dropout=0.1).to("meta").train()
    speed_up(model)
    with weights_reused():
        loss = model.loss(sentences([3, 2]).to("meta"), sentences([1, 2]).to("meta"), sampling=0.5).total
    loss.backward()
    assert all(weight.grad.is_meta for weight in model.parameters())


@pytest.mark.parametrize("parts", NEWER, ids="-".join)
def test_autocast_gives_nearly_the_same_loss(parts):
    model, batch = network(*parts), (sentences([3, 2]), sentences([1, 2], seed=1))
    expected = model.loss(*batch).total
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss(*batch).total
    assert loss.item() == pytest.approx(expected.item(), rel=0.02)


def halves(*overrides):
    spec = read_plan(compose(list(overrides))).network
    return spec["encoder"], spec["decoder"]


def test_both_halves_follow_the_shorthands():
    asked = ["model.hidden_size=24", "model.layers=3", "model.dropout=0.3", "model.modern=false"]
    expected = {"hidden_size": 24, "layers": 3, "dropout": 0.3, "norm_first": False, "heads": 6}
    for half in halves(*BOTH, *asked, "model.attention.heads=6"):
        assert {name: half[name] for name in expected} == expected


@pytest.mark.parametrize(("chosen", "depth"), [(BOTH, 3), (BOTH[:1], 1), (BOTH[1:], 1)])
def test_only_a_whole_transformer_is_deeper_by_default(chosen, depth):
    assert [half["layers"] for half in halves(*chosen)] == [depth, depth]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*BOTH, "model/attention=concat"], "Choose model/attention=multihead"),
        (["model/attention=multihead"], "or model/decoder=transformer"),
        ([*BOTH, "model.hidden_size=30"], "Make it a multiple of 4"),
    ],
)
def test_parts_that_do_not_fit_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        build_network(read_plan(compose(overrides)).network, 12, 12)
