"""The fast paths for a GPU: fused cells, and weights that are cast and differentiated once a batch."""

import copy
import subprocess
import sys

import pytest
import torch

from operations import Operations
from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.accelerate.cuda import cells
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.models.build import build_network
from seq2lab.models.cells import LSTMCell
from seq2lab.models.encoders import RecurrentEncoder
from tiny import network, sentences


def lstm_forward(from_input, from_state, memory, *biases):
    i, f, g, o = (from_input + from_state).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    return o * (f * memory + i * g).tanh(), f * memory + i * g, torch.cat([i, f, g, o], 1)


def lstm_backward(at_hidden, at_memory, old, new, gates, has_bias):
    (i, f, g, o), squashed = gates.chunk(4, 1), new.tanh()
    at_new = at_hidden * o * (1 - squashed**2) + (0 if at_memory is None else at_memory)
    to_gates = [g * i * (1 - i), old * f * (1 - f), i * (1 - g**2)]
    to_gates = [*(at_new * each for each in to_gates), at_hidden * squashed * o * (1 - o)]
    return torch.cat(to_gates, 1), at_new * f, None


def gru_forward(from_input, from_state, hidden, *biases):
    (input_r, input_z, input_n), (state_r, state_z, state_n) = from_input.chunk(3, 1), from_state.chunk(3, 1)
    r, z = (input_r + state_r).sigmoid(), (input_z + state_z).sigmoid()
    n = (input_n + r * state_n).tanh()
    return z * hidden + (1 - z) * n, torch.cat([r, z, n, hidden, state_n], 1)


def gru_backward(gradient, kept, has_bias):
    r, z, n, hidden, state_n = kept.chunk(5, 1)
    to_n = gradient * (1 - z) * (1 - n**2)
    gates = [to_n * state_n * r * (1 - r), gradient * (hidden - n) * z * (1 - z)]
    return torch.cat([*gates, to_n], 1), torch.cat([*gates, to_n * r], 1), gradient * z, None, None


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """The CPU lacks the fused kernels, so it is given their equations. The rest is torch's own."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    monkeypatch.setattr(cells, "DEVICES", {request.param})
    monkeypatch.setenv("SEQ2LAB_PLAIN", "kernels")
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_thnn_fused_lstm_cell", lstm_forward, "CPU")
        library.impl("_thnn_fused_lstm_cell_backward_impl", lstm_backward, "CPU")
        library.impl("_thnn_fused_gru_cell", gru_forward, "CPU")
        library.impl("_thnn_fused_gru_cell_backward", gru_backward, "CPU")
        yield request.param


def step(model, length=5, mixed=False):
    """The loss and its gradients in one vector, and the operations that it took."""
    device = model.decoder.embedding.weight.device
    source, target = sentences([4, 2, 6]).to(device), sentences([length, 1, 3]).to(device)
    with Operations() as operations:
        with weights_reused(), torch.autocast(device.type, torch.bfloat16, mixed, cache_enabled=False):
            loss = model.train().loss(source, target).total
        gradients = torch.autograd.grad(loss, list(model.parameters()))
    return torch.cat([loss[None].detach(), *(each.flatten() for each in gradients)]), operations


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("cell", "decoder"), [("lstm", "bahdanau"), ("lstm", "luong"), ("gru", "luong")])
def test_fused_cells_give_the_plain_loss_and_gradients(device, cell, decoder, mixed):
    plain = network("bigru", decoder=decoder, cell=cell, layers=2).to(device)
    fast = copy.deepcopy(plain)
    assert {"cells", "linear"} <= set(speed_up(fast))
    (expected, _), (found, operations) = step(plain), step(fast, mixed=mixed)
    assert (found - expected).norm() < (
        0.05 if mixed else 2e-3 if device == "cuda" else 1e-5
    ) * expected.norm()
    if device == "cuda" or not mixed:  # a CPU's autocast leaves the first state in float32
        assert operations.calls[getattr(torch.ops.aten, f"_thnn_fused_{cell}_cell").default] == 2 * 6


def test_fused_cells_search_as_the_plain_ones(device):
    plain, source = network().to(device), sentences([4, 2]).to(device)
    fast = copy.deepcopy(plain)
    speed_up(fast)
    with torch.inference_mode(), weights_reused():
        found = [each.step(source[:, 0], each.start(source))[0] for each in (plain, fast)]
    torch.testing.assert_close(*found)


def test_an_edited_cell_is_not_fused(device, monkeypatch):
    def update(self, from_input, from_state, state):
        i, f, g, o = (from_input + from_state).chunk(4, -1)
        memory = torch.sigmoid(f + 1) * state[1] + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(memory), memory

    monkeypatch.setattr(LSTMCell, "update", update)
    assert "cells" not in speed_up(network().to(device))


def test_autocast_casts_the_loops_weights_once_a_batch(device):
    plain = network("bigru").to(device)
    fast = copy.deepcopy(plain)
    speed_up(fast)

    def casts_for_a_token(model):
        short, long = (step(model, n, mixed=True)[1].calls[torch.ops.aten._to_copy.default] for n in (5, 6))
        return long - short

    assert casts_for_a_token(fast) <= casts_for_a_token(plain) - 2 * 3  # three layers, there and back


def test_the_default_step_has_at_most_600_kernels(monkeypatch):
    """With 17 source and 16 target tokens, and without the encoder's LSTM, which is one call to cuDNN."""
    monkeypatch.setattr(RecurrentEncoder, "recur", lambda self, layer, x: x[..., : layer.hidden_size])
    settings = read_plan(compose(["data=multi30k"]))
    with torch.device("meta"):
        model = build_network(settings.network, 4000, 4000)
        source, target = torch.ones(64, 17, dtype=torch.long), torch.ones(64, 16, dtype=torch.long)
    speed_up(model)
    with Operations() as operations:
        with weights_reused():
            loss = model.loss(source, target, settings.loss.label_smoothing).total
        loss.backward()
    assert 16 * 20 < operations.kernels <= 600


FAILING_CAPTURE = """
import gc, pytest, torch
from seq2lab.accelerate.cuda.graphs.backends import CaptureFailed, CudaBackend
ones = torch.ones(3, device="cuda")
with pytest.raises(CaptureFailed):
    CudaBackend(ones.device).capture(lambda: torch.rand(2**28, device="cuda").sum().item())
gc.collect()
torch.cuda.empty_cache()
assert torch.cuda.memory_reserved() < 2**28
assert torch.cuda.current_stream() == torch.cuda.default_stream()
assert 0 < torch.rand_like(ones).sum().item() < 3
"""


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_eager_work_goes_on_after_a_failed_capture():
    subprocess.run([sys.executable, "-c", FAILING_CAPTURE], check=True, timeout=120)
