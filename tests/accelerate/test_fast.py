"""Each fast path against the plain one, in the cases that the contract tests are too small to reach."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn

from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.accelerate.cpu import loss
from seq2lab.accelerate.cpu.additive import additive_score
from seq2lab.accelerate.cpu.dropout import FastDropout
from seq2lab.accelerate.cpu.products import products_in_bfloat16
from seq2lab.accelerate.linear import FastLinear
from seq2lab.core.fast_paths import FAST_PATHS
from seq2lab.errors import UserError
from seq2lab.models.attention import Attention
from seq2lab.models.decoders import RecurrentDecoder
from tiny import network, sentences


def loss_and_gradients(model, lengths=(40, 3, 17), **options):
    torch.manual_seed(0)
    with weights_reused():
        value = model.loss(sentences(lengths), sentences([6, 9, 2], seed=1), smoothing=0.1, **options).total
    return value, *torch.autograd.grad(3 * value, list(model.parameters()))


def sped_up(model):
    fast = copy.deepcopy(model)
    speed_up(fast)
    return fast


@pytest.mark.parametrize("left_plain", ["", *FAST_PATHS])
def test_long_sentences_and_sliced_losses_give_the_plain_gradients(left_plain, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_PLAIN", left_plain)
    monkeypatch.setattr(loss, "ROWS", 7)
    plain = network(decoder="luong", size=16)
    torch.testing.assert_close(
        loss_and_gradients(sped_up(plain)), loss_and_gradients(plain), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("decoder", ["plain", "bahdanau", "luong"])
@torch.no_grad()
def test_a_long_search_reads_its_gates_from_a_table_of_the_present_weights(decoder, monkeypatch):
    plain = network(decoder=decoder, attention="none", size=16).eval()
    fast, source, target = sped_up(plain), sentences([3, 5]), sentences([30, 30], seed=1)
    calls, embed = [], RecurrentDecoder.embed
    monkeypatch.setattr(RecurrentDecoder, "embed", lambda *call: calls.append(call) or embed(*call))
    for _ in range(2):
        with weights_reused():
            fast(source, target)
            calls.clear()
            found = [fast.output(fast(source, target)[0]) for _ in range(3)]
        assert len(calls) == 1
        torch.testing.assert_close(found[-1], plain.output(plain(source, target)[0]), atol=1e-4, rtol=1e-4)
        nn.init.normal_(plain.decoder.embedding.weight, std=0.1)
        fast.load_state_dict(plain.state_dict())


def test_scheduled_sampling_keeps_every_gradient():
    plain = network(size=16)
    fast, expected = (loss_and_gradients(model, sampling=0.5) for model in (sped_up(plain), plain))
    torch.testing.assert_close(fast, expected, atol=1e-4, rtol=1e-4)


def test_weights_of_any_layout_get_the_plain_gradients():
    plain = network(size=16)
    fast = sped_up(plain)
    for weight in fast.parameters():
        weight.data = weight.data.T.contiguous().T if weight.dim() == 2 else weight.repeat_interleave(2)[::2]
    torch.testing.assert_close(loss_and_gradients(fast), loss_and_gradients(plain), atol=1e-4, rtol=1e-4)


def test_a_backward_pass_that_skips_the_weights_leaves_nothing_for_the_next():
    plain, found = network(size=16), []
    for model in (sped_up(plain), plain):
        value = model.loss(sentences([4, 2]), sentences([3, 5], seed=1)).total
        torch.autograd.grad(value, model.encoder.embedding.weight, retain_graph=True)
        found.append(torch.autograd.grad(value, list(model.parameters())))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_a_second_derivative_is_refused_rather_than_wrong():
    model = sped_up(network(size=16))
    batch = sentences([4, 2]), sentences([3, 5], seed=1)
    for value in (model.loss(*batch)[0], model(*batch)[0].sum()):
        with pytest.raises(RuntimeError, match="SEQ2LAB_PLAIN=all"):
            torch.autograd.grad(value, model.encoder.embedding.weight, create_graph=True)


def test_bfloat16_products_stay_close_to_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)  # any CPU can, if slowly
    plain = network(size=16)
    with products_in_bfloat16():
        mixed = loss_and_gradients(sped_up(plain))
    assert mixed[0] != loss_and_gradients(sped_up(plain))[0]
    for ours, exact in zip(mixed, loss_and_gradients(plain), strict=True):
        assert ours.dtype == torch.float32
        assert (ours - exact).norm() < 0.1 * exact.norm()


def test_concat_has_the_plain_gradients_for_several_queries():
    torch.manual_seed(0)
    query, keys, v = (torch.randn(shape, requires_grad=True) for shape in [(2, 3, 21), (2, 5, 21), (21,)])
    both = additive_score(query, keys, v), torch.tanh(query[:, :, None] + keys[:, None]) @ v
    fast, plain = ((scores, torch.autograd.grad(scores.sin().sum(), (query, keys, v))) for scores in both)
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


class Gated(Attention):
    """As a user might write one: a bias, one layer called twice, and a weight that is also used by hand."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(16, 16)

    def score(self, query, keys):
        return (self.layer(self.layer(query).relu_()) @ self.layer.weight) @ keys.mT


def test_a_users_attention_gains_the_fast_layers_and_keeps_its_gradients():
    plain = network(size=16)
    plain.decoder.attention = Gated()
    fast = sped_up(plain)
    assert isinstance(fast.decoder.attention.layer, FastLinear)
    torch.testing.assert_close(loss_and_gradients(fast), loss_and_gradients(plain), atol=1e-4, rtol=1e-4)


def test_a_changed_weight_counts_in_the_next_block():
    layer, inputs = FastLinear(16, 16), torch.randn(3, 16)
    for _ in range(2):
        with torch.no_grad(), weights_reused():
            torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)
        nn.init.normal_(layer.weight)


def test_nothing_kept_for_the_gradient_outlives_the_step():
    layer = FastLinear(16, 16)
    gc.disable()  # a cycle would hold a step's tensors until the collector happened to run
    try:
        with weights_reused():
            output = layer(layer(torch.randn(3, 16)))
        kept = weakref.ref(output.grad_fn.calls)
        output.sum().backward()
        del output
        assert kept() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    inputs = torch.ones(50_001, 4, requires_grad=True)
    outputs = FastDropout(rate)(inputs)
    dropped = (outputs == 0).float()
    assert dropped.mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4), atol=0.02, rtol=0)
    assert outputs.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)
    assert torch.equal(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)
    again = (FastDropout(rate)(inputs) == 0).float()
    assert abs(torch.stack([dropped.flatten(), again.flatten()]).corrcoef()[0, 1]) < 0.02
    assert FastDropout(rate).eval()(inputs) is inputs


def test_the_switch_leaves_the_plain_classes_and_knows_its_names(monkeypatch):
    monkeypatch.setenv("SEQ2LAB_PLAIN", "all")
    plain = network()
    assert list(map(type, sped_up(plain).modules())) == list(map(type, plain.modules()))
    monkeypatch.setenv("SEQ2LAB_PLAIN", "lineer")
    with pytest.raises(UserError, match="Did you mean linear"):
        speed_up(plain)
