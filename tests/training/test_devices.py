"""Training off the CPU. The meta device has no values, so reading one, or mixing in a CPU tensor, fails."""

import copy

import pytest
import torch

from seq2lab import Translator
from seq2lab.accelerate import speed_up, weights_reused
from tiny import network, result, sentences, train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DECODERS = [("none", "plain"), ("concat", "bahdanau"), ("general", "luong")]


def step(model, source, target, sampling=0.0):
    with weights_reused():
        loss = model.loss(source, target, smoothing=0.1, sampling=sampling).total
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    return loss, [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize(("attention", "decoder"), DECODERS)
def test_a_training_step_reads_no_value_and_makes_no_cpu_tensor(attention, decoder):
    model = network(attention=attention, decoder=decoder, dropout=0.1).to("meta").train()
    speed_up(model)
    loss, gradients = step(model, sentences([3, 2]).to("meta"), sentences([1, 2]).to("meta"), sampling=0.5)
    assert all(tensor.is_meta for tensor in [loss, *gradients])


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize(("attention", "decoder"), DECODERS)
def test_a_gpu_step_equals_the_cpus_and_never_waits(attention, decoder):
    on_cpu = network(attention=attention, decoder=decoder).train()
    on_gpu = copy.deepcopy(on_cpu).cuda()
    assert "cells" in speed_up(on_gpu)
    batch = [sentences([3, 5]), sentences([4, 2])]
    sent = [side.cuda() for side in batch]
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = step(on_gpu, *sent)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(found, step(on_cpu, *batch), atol=1e-2, rtol=1e-2, check_device=False)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_cuda_is_the_default_and_its_model_translates_on_a_cpu(tmp_path, precision):
    run = train(tmp_path / "run", "trainer.accelerator=auto", f"trainer.precision={precision}")
    assert result(run)["device"].startswith("cuda")
    assert Translator.load(run).device.type == "cuda"
    scores = [Translator.load(run, device).search(["Hello."])[0][0].score for device in ("cuda", "cpu")]
    assert scores[0] == pytest.approx(scores[1], abs=0.05)
