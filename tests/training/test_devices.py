"""Training off the CPU. The meta device has no values, so reading one, or mixing in a CPU tensor, fails."""

import copy
import threading
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from seq2lab import Translator
from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.errors import UserError
from seq2lab.training.callbacks.intervals import SeedEachBatch
from seq2lab.training.module import Seq2SeqModule
from seq2lab.training.prefetching import prefetched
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


@pytest.mark.parametrize("attention", ["dot", "concat", "coverage", "local"])
def test_under_autocast_the_encoders_states_are_cast_once(attention):
    class Casts(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten._to_copy.default and args[0].shape == encoded.states.shape:
                casts.append(kwargs["dtype"])
            return function(*args, **kwargs or {})

    model, casts, tokens = network(attention=attention), [], sentences([4, 4])
    encoded = model.encoder(sentences([6, 5]))
    with torch.autocast("cpu", torch.bfloat16), Casts():
        mixed = model.decoder(tokens, model.decoder.start(encoded))[0]
    assert casts == [torch.bfloat16]
    plain = model.decoder(tokens, model.decoder.start(encoded))[0]
    torch.testing.assert_close(mixed.float(), plain, atol=0.03, rtol=0.03)


def test_a_fused_optimizer_is_refused_where_gradients_are_scaled():
    def optimizer(precision, fused):
        plan = read_plan(compose([f"trainer.precision={precision}", f"+optimizer.fused={fused}"]))
        return Seq2SeqModule(network(), plan, 10).configure_optimizers()["optimizer"]

    assert optimizer("bf16-mixed", True).defaults["fused"] and optimizer("16-mixed", False)
    with pytest.raises(UserError, match=r"optimizer\.fused=false"):
        optimizer("16-mixed", True)


def test_a_batch_seeds_the_host_and_its_own_gpu_alike(monkeypatch):
    seeds, module = [], SimpleNamespace(device=torch.device("cuda:1"))
    monkeypatch.setattr(torch.cuda, "manual_seed", seeds.append)
    for number in (0, 1):
        SeedEachBatch(7).on_train_batch_start(None, module, SimpleNamespace(number=number))
        assert seeds[number] == torch.initial_seed()
    assert seeds[0] != seeds[1]


def test_the_next_batch_is_made_while_this_one_is_used():
    is_made = [threading.Event() for _ in range(3)]

    def batches():
        for number, event in enumerate(is_made):
            event.set()
            yield [number]
        raise UserError("The picture is damaged.")

    ahead = prefetched(batches())
    assert next(ahead) == [0] and is_made[1].wait(60) and not is_made[2].is_set()
    assert (next(ahead), next(ahead)) == ([1], [2])
    with pytest.raises(UserError, match="damaged"):
        next(ahead)
    assert list(prefetched(iter([[0], [1]]))) == [[0], [1]]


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
