"""The C kernels against torch in float64, and life without them."""

import math
import random
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import c_long

import pytest
import torch
from torch import nn

from seq2lab.accelerate import speed_up
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.additive import additive_score
from seq2lab.accelerate.cpu.products import Factor, weight_gradient
from seq2lab.models.cells import LSTMCell
from tiny import network, sentences


@pytest.fixture(scope="module", autouse=True)
def needs_a_compiler():
    if not kernels.processor_flags():
        pytest.skip("needs Linux and AVX2")
    try:
        kernels.try_compiler(kernels.FLAGS)
    except kernels.FAILURES:
        pytest.skip("needs a C compiler with OpenMP")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path))
    kernels.library.cache_clear()
    yield tmp_path
    kernels.library.cache_clear()


@pytest.fixture
def three_threads():
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)


def test_they_compile_here():
    assert kernels.can_handle(torch.ones(1))
    assert not kernels.lack_a_compiler()


def check_products():
    dice = random.Random(0)
    torch.manual_seed(0)
    for _ in range(40):
        rows, depth, columns = (dice.choice([1, 5, 6, 7, 16, 33, 97, 257, 530]) for _ in range(3))
        weight = dice.choice([torch.randn(columns, depth), torch.randn(depth, columns).T])
        inputs = dice.choice([torch.randn(rows, 2 * depth)[:, ::2], torch.randn(depth, rows).T])
        bias, before = torch.randn(columns), torch.randn(rows, columns)
        exact = inputs.double() @ weight.double().T
        found = Factor(weight, bias)(inputs), Factor(weight)(inputs, onto=before.clone())
        torch.testing.assert_close(
            found, (exact + bias, exact + before), atol=2e-4, rtol=0, check_dtype=False
        )


def test_products_of_any_shape_and_layout():
    check_products()


def test_products_with_the_vectors_of_avx512(monkeypatch):
    """The compiler splits the wide vectors where the processor lacks them."""
    wide = kernels.load(["-mavx2", "-DLANES=16"])
    monkeypatch.setattr(kernels, "library", lambda: wide)
    check_products()


def test_neither_other_rows_nor_threads_change_a_product(request):
    torch.manual_seed(0)
    factor, inputs, gradient = Factor(torch.randn(70, 300)), torch.randn(100, 300), torch.randn(100, 1300)
    alone = torch.cat([factor(row) for row in inputs.split(1)]), weight_gradient(inputs, gradient)
    request.getfixturevalue("three_threads")
    torch.testing.assert_close((factor(inputs), weight_gradient(inputs, gradient)), alone, atol=0, rtol=0)


def test_a_wrong_shape_is_an_error_and_not_a_crash():
    with pytest.raises(RuntimeError, match="shapes"):
        Factor(torch.randn(20, 30))(torch.randn(4, 3000))
    with pytest.raises(RuntimeError, match="size"):
        additive_score(torch.randn(2, 1, 8), torch.randn(2, 3, 9), torch.randn(8))
    with pytest.raises(RuntimeError, match="size"):
        Factor(torch.randn(3000, 30), torch.randn(2))(torch.randn(4, 30))


def test_memory_of_another_kind_never_reaches_a_product():
    factor, inputs = Factor(torch.randn(20, 30)), torch.randn(4, 30)
    for onto in (torch.zeros(20, 4).T, torch.zeros(4, 20).half(), torch.zeros(4, 20).double()):
        torch.testing.assert_close(factor(inputs, onto).float(), factor(inputs), atol=0.02, rtol=0)
    with suppress(RuntimeError):  # it has no memory at all
        factor(inputs.to("meta"))


def test_tanh_is_exact_to_float32_everywhere_and_keeps_nan():
    x = torch.cat([torch.linspace(-60, 60, 20_001), torch.tensor([math.inf, -math.inf, math.nan])])
    found = additive_score(torch.zeros(1, 1, 1), x[None, :, None], torch.ones(1))[0, 0]
    torch.testing.assert_close(found.double(), x.double().tanh(), atol=4e-7, rtol=0, equal_nan=True)


@pytest.mark.parametrize("size", [1, 8, 37])
def test_the_lstm_step_and_its_gradients(size):
    torch.manual_seed(0)
    inputs = [(3 * torch.randn(5, width)).requires_grad_() for width in (4 * size, 11, size, size)]
    cell, results = LSTMCell(1, 11, size), []
    for _ in range(2):
        hidden, memory = cell(inputs[0], inputs[1], (inputs[2], inputs[3]))
        wanted = [*inputs, cell.context.weight, cell.recurrent.weight]
        results.append((hidden, memory, torch.autograd.grad((hidden * memory).sum(), wanted)))
        speed_up(cell)
    assert "_Step" in results[1][0].grad_fn.name()
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 16), (2, 400, 16), (50, 30, 16)])
def test_the_encoder_equals_torchs_lstm_on_several_threads(shape, three_threads):
    torch.manual_seed(0)
    encoder, layer = network(size=16).encoder, nn.LSTM(16, 21, batch_first=True)
    speed_up(encoder)
    inputs = torch.randn(shape, requires_grad=True)
    fast, plain = (
        (states, torch.autograd.grad(states.sin().sum(), [inputs, *layer.parameters()]))
        for states in (encoder.recur(layer, inputs), layer(inputs)[0])
    )
    assert not torch.equal(fast[0], plain[0])
    torch.testing.assert_close(fast, plain, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("spread", [1, 300])
@torch.no_grad()
def test_log_probabilities_hold_for_extreme_logits(spread):
    output, features = network(size=16).output, torch.randn(2, 7, 16)
    nn.init.normal_(output.project.bias, std=spread)
    exact = output.project(features).double().log_softmax(-1)
    speed_up(output)
    torch.testing.assert_close(output(features).double(), exact, atol=1e-5, rtol=1e-6)


def test_without_a_compiler_the_loss_is_the_same(own_cache, monkeypatch):
    monkeypatch.setenv("PATH", str(own_cache))
    model, batch = network(size=16).eval(), (sentences([40, 3]), sentences([2, 4], seed=1))
    plain = model.loss(*batch, smoothing=0.1)
    speed_up(model)
    torch.testing.assert_close(model.loss(*batch, smoothing=0.1), plain)
    assert kernels.lack_a_compiler()


def test_a_damaged_library_in_the_cache_is_built_again(own_cache):
    in_use = kernels.load(kernels.processor_flags())
    [path] = own_cache.glob("*.so")
    path.write_bytes(b"cut short")
    assert kernels.library() is not None
    in_use.log_softmax(1, None, c_long(0), c_long(0))  # a library mapped from that file would crash


def test_neither_an_unusable_cache_nor_c_files_in_the_working_directory_matter(own_cache, monkeypatch):
    (own_cache / "a space").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(own_cache / "a space"))
    monkeypatch.chdir(own_cache)
    (own_cache / "loss.c").write_text("#error This is the user's own file.\n")
    monkeypatch.setenv("SEQ2LAB_CACHE", str(own_cache / "loss.c"))
    assert kernels.library() is not None


def test_threads_that_start_together_compile_once(own_cache, monkeypatch):
    tries = []
    monkeypatch.setattr(kernels, "try_compiler", tries.append)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: kernels.library(), range(3)))
    assert len(tries) == 1
    monkeypatch.setattr(tempfile, "tempdir", str(own_cache / "missing"))
    assert kernels.load(kernels.processor_flags())  # from the cache itself


def test_a_compiler_that_cannot_link_is_not_given_the_kernels(own_cache, monkeypatch):
    compiler = own_cache / "cc"
    compiler.write_text(f"#!/bin/sh\n{shutil.which('cat')} >> \"$0.read\"\nprintf '\\377' >&2\nexit 1\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("PATH", str(own_cache))
    assert kernels.library() is None
    assert "loss.c" not in (own_cache / "cc.read").read_text()
