"""trainer.cuda_graphs: replayed steps train as eager ones do, and whatever they would freeze runs eagerly."""

from collections import UserList
from dataclasses import replace
from functools import cache

import pytest
import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.plugins import MixedPrecision
from torch import nn

from interruptions import AWKWARD, checkpoint, outcome, resume, signalled, train
from operations import Operations
from seq2lab.accelerate import speed_up
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.core import registry
from seq2lab.models.build import build_network
from seq2lab.training.callbacks.intervals import SeedEachBatch
from seq2lab.training.data import Batch
from seq2lab.training.graphed_module import GraphedModule, obstacle, padded
from seq2lab.training.lightning_compat import lightning_quiet
from seq2lab.training.module import Seq2SeqModule
from tiny import result, sentences

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")

ROWS, VOCAB = 4, 12
# A large eps keeps Adam from magnifying the rounding of gradients that are truly zero.
COMMON = (
    "model.hidden_size=8",
    f"trainer.batch_size={ROWS}",
    "optimizer.lr=0.02",
    "trainer.cuda_graphs=true",
)
RANDOM = ("+optimizer.eps=1e-4", "loss.scheduled_sampling=0.9", "model.word_dropout=0.1")
PICTURES = ("task=captioning", "model.encoder.picture_size=8", "model.encoder.grid=2")
MODELS = {
    "bilstm concat bahdanau softmax": (),
    "bigru coverage luong copy": ("model.decoder.cell=gru", "model.share_embeddings=true", "loss.coverage=1"),
    "birnn local bahdanau softmax": ("model.decoder.cell=rnn", "model.deep_output=maxout"),
    "lstm none plain softmax": ("model.layers=2", "model.reverse_source=true", "model.modern=false"),
    "gru dot luong softmax": (),
    "bilstm general hard softmax": (),
    "gru general luong entmax15": ("model.normaliser=sparsemax",),
    "rnn none bahdanau softmax": (),
    "transformer multihead transformer softmax": ("model.layers=1",),
    "cnn general bahdanau softmax": (*PICTURES, "model.context_gate=true", "loss.doubly_stochastic=1"),
    "pretrained multihead transformer softmax": PICTURES,
}
KINDS = ("encoder", "attention", "decoder", "output")


@cache
def settings_of(*overrides):
    return read_plan(compose([*COMMON, *overrides]))


def model_settings(model, *overrides):
    parts = (f"model/{kind}={name}" for kind, name in zip(KINDS, model.split(), strict=True))
    return settings_of(*parts, *MODELS[model], *overrides)


def batch_at(step, settings):
    """Two to four rows of up to four tokens. Every fifth batch has longer sources."""
    generator = torch.Generator().manual_seed(step)
    lengths = torch.randint(1, 4, (2, 2 + step % 3), generator=generator)
    source = sentences((lengths[0] + (4 if step % 5 == 4 else 0)).tolist(), seed=step)
    if shape := {"cnn": (3, 8, 8), "pretrained": (5, VOCAB)}.get(settings.network["encoder"]["name"]):
        source = torch.rand(len(source), *shape, generator=generator)
    return Batch(source, sentences(lengths[1].tolist(), seed=-step), [], 0.1, int(lengths[1].sum()), step)


class Seen(Callback):
    """What a user's callback can read after each step."""

    def __init__(self):
        self.numbers = []

    def on_train_batch_end(self, trainer, module, outputs, *_):
        [part] = outputs["parts"]
        gradient = module.network.decoder.embedding.weight.grad.norm()
        found = outputs["loss"], part.nll, *part.terms.values(), module.gradient_norm, gradient
        self.numbers.append([*found, trainer.optimizers[0].param_groups[0]["lr"]])


def fit(kind, settings, device, steps, callbacks=(), edit=None, **flags):
    """The eager module is given the padded batches, so that its dropout draws the same masks."""
    torch.manual_seed(0)
    network = build_network(settings.network, VOCAB, VOCAB)
    if edit:
        edit(network)
    speed_up(network.to(device))
    module, seen = kind(network, settings, steps), Seen()
    batches = [batch_at(step, settings) for step in range(steps)]
    with lightning_quiet():
        Trainer(
            **{
                "accelerator": device.type,
                "devices": 1,
                "plugins": [LightningEnvironment()],
                "logger": False,
            },
            **{"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False},
            **{"max_epochs": 1, "gradient_clip_val": 1.0, "limit_val_batches": 0},
            callbacks=[SeedEachBatch(0), *callbacks, seen],
            **flags,
        ).fit(
            module, UserList(batches if kind is GraphedModule else (padded(each, ROWS) for each in batches))
        )
    return module, torch.tensor(seen.numbers)


def trains_as_eager(settings, device, steps=9, callbacks=list, **options):
    """Returns the number of steps that were replayed."""
    graphed, numbers = fit(GraphedModule, settings, device, steps, callbacks(), **options)
    eager, expected = fit(Seq2SeqModule, settings, device, steps, callbacks(), **options)
    tolerance = 1e-4 if device.type == "cpu" else 2e-3  # a GPU adds up in a varying order
    tolerance *= 100 if "precision" in options else 1
    torch.testing.assert_close(numbers, expected, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), rtol=tolerance, atol=tolerance)
    return graphed._graphs.replays if graphed._graphs is not None else 0


@pytest.mark.gpu
@pytest.mark.parametrize("graph_device", ["cuda"], indirect=True)
@pytest.mark.parametrize("flags", [{}, {"precision": "bf16-mixed"}], ids=str)
def test_a_wide_lstm_is_replayed_too(graph_device, flags):
    """Above 128 units a direction, cuDNN takes another algorithm."""
    overrides = [
        f"trainer.batch_size={ROWS}",
        "model.hidden_size=512",
        "trainer.cuda_graphs=true",
        "+optimizer.eps=1e-2",
    ]
    assert trains_as_eager(read_plan(compose(overrides)), graph_device, steps=16, **flags) >= 11


def test_the_models_here_have_every_built_in_part():
    for index, kind in enumerate(KINDS):
        assert {model.split()[index] for model in MODELS} == set(registry.names(kind))


@pytest.mark.parametrize("model", MODELS)
def test_replayed_steps_give_the_eager_losses_and_weights(graph_device, caplog, model):
    assert trains_as_eager(model_settings(model, *RANDOM), graph_device, steps=16) >= 11
    assert not caplog.messages


@pytest.mark.parametrize("model", MODELS)
def test_padding_changes_neither_the_loss_nor_its_gradient(model):
    settings = model_settings(model, *RANDOM)
    network = Seq2SeqModule(build_network(settings.network, VOCAB, VOCAB), settings, 1).network.eval()
    batch, found = batch_at(9, settings), []
    for each in (batch, padded(batch, 7)):
        loss = network.loss(each.source, each.target, smoothing=0.1)
        found.append(
            (loss, torch.autograd.grad(loss.total, list(network.parameters()), materialize_grads=True))
        )
    assert padded(batch, 7).target.shape == (7, 4)
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("overrides", "flags"),
    [
        (("optimizer=sgd", "optimizer.momentum=0.9"), {"gradient_clip_algorithm": "value"}),
        (("optimizer=adam", "+optimizer.eps=1e-4"), {"precision": "bf16-mixed"}),
    ],
)
def test_other_optimizers_and_precisions_are_replayed(graph_device, overrides, flags):
    settings = settings_of("model/encoder=bigru", *overrides)
    assert trains_as_eager(settings, graph_device, **flags) == 5


def test_a_varying_number_of_rows_shares_one_graph(graph_device):
    settings = settings_of("trainer.batch_size=null", "trainer.batch_tokens=200", *RANDOM)
    assert trains_as_eager(settings, graph_device) == 5


def test_a_replayed_step_makes_under_thirty_calls(graph_device):
    class Count(Callback):
        def on_train_batch_start(self, *_):
            self.operations = Operations().__enter__()

        def on_train_batch_end(self, *_):
            self.operations.__exit__(None, None, None)

    count = Count()
    fit(GraphedModule, settings_of(*RANDOM), graph_device, 7, [count])  # the last batch needs more rows
    launches = 3  # of the graph, and of the random generator's seed and offset
    assert 5 < sum(count.operations.calls.values()) + launches < 30


class AtStep(Callback):
    def __init__(self, action):
        self.action = action

    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step == 7:
            self.action(module)


CHANGES = {
    "dropout": lambda module: setattr(module.network.decoder.dropout, "p", 0.7),
    "freezing": lambda module: module.network.encoder.requires_grad_(False),
    "weight decay": lambda module: module.trainer.optimizers[0].param_groups[2].update(weight_decay=5.0),
    "clipping": lambda module: setattr(module.trainer, "gradient_clip_val", 1e-4),
    "loss": lambda module: setattr(
        module, "loss_settings", replace(module.loss_settings, label_smoothing=0.9)
    ),
    "gradients": lambda module: module.zero_grad(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_a_callback_changes_late_takes_effect(graph_device, caplog, change):
    settings = settings_of("+optimizer.eps=1e-4")
    assert trains_as_eager(settings, graph_device, callbacks=lambda: [AtStep(change)]) == 3
    [line] = caplog.messages
    assert line.startswith("Training runs eagerly")


def test_a_callback_may_change_the_rate_and_the_weights(graph_device):
    def change(module):
        module.trainer.optimizers[0].param_groups[2]["lr"] *= 9
        module.network.decoder.bridge.weight.data.zero_()

    assert trains_as_eager(settings_of(*RANDOM), graph_device, callbacks=lambda: [AtStep(change)]) == 5


@pytest.mark.parametrize(
    ("factor", "replays"),
    [
        (lambda module, batch: (1 + module.global_step + batch.number) / batch.step_tokens, 5),
        (lambda module, batch: 9 if module.global_step > 6 else 1, 0),
        (lambda module, batch: 9 if module.trainer.global_step > 6 else 1, 0),
    ],
)
def test_an_edited_training_step_follows_the_step(graph_device, monkeypatch, factor, replays):
    usual = Seq2SeqModule.training_step

    def training_step(self, batch):
        outputs = usual(self, batch)
        return outputs | {"loss": outputs["loss"] * factor(self, batch)}

    monkeypatch.setattr(Seq2SeqModule, "training_step", training_step)
    assert trains_as_eager(settings_of("+optimizer.eps=1e-4"), graph_device) == replays


def test_batch_normalisation_sees_no_added_rows(graph_device):
    settings = model_settings("cnn general bahdanau softmax", *RANDOM)

    def edit(network):
        network.encoder.convolutions[0] = nn.Sequential(nn.BatchNorm2d(3), network.encoder.convolutions[0])

    module, _ = fit(GraphedModule, settings, graph_device, 9, edit=edit)
    expected = nn.BatchNorm2d(3)
    for step in range(9):
        expected(2 * batch_at(step, settings).source - 1)
    torch.testing.assert_close(module.network.encoder.convolutions[0][0].running_mean, expected.running_mean)
    assert "graphs" in module.fast_paths


class ScalesGradients(Callback):
    def on_before_optimizer_step(self, trainer, module, optimizer):
        module.network.decoder.embedding.weight.grad.zero_()


@pytest.mark.parametrize(
    ("overrides", "flags", "reason"),
    [
        ((), {"callbacks": [ScalesGradients()]}, "ScalesGradients.on_before_optimizer_step"),
        ((), {"accumulate_grad_batches": 2}, "trainer.accumulate_grad_batches"),
        (("optimizer=adadelta",), {}, "optimizer=adamw, adam or sgd"),
    ],
)
def test_a_run_that_cannot_have_graphs_says_why(graph_device, caplog, overrides, flags, reason):
    module, numbers = fit(GraphedModule, settings_of(*overrides), graph_device, 4, **flags)
    [line] = caplog.messages
    assert reason in line and "graphs" not in module.fast_paths
    assert numbers[-1, -2].item() == 0 if "callbacks" in flags else numbers[-1, -2] > 0


def test_under_float16_the_optimizer_is_left_to_its_foreach_form():
    settings = settings_of("trainer.precision=16-mixed")
    module = GraphedModule(build_network(settings.network, VOCAB, VOCAB), settings, 1)
    optimizer = module.configure_optimizers()["optimizer"]
    assert optimizer.defaults["fused"] is None and optimizer.defaults["foreach"] is None
    trainer = Trainer(accelerator="cpu", logger=False, plugins=[MixedPrecision("16-mixed", "cpu")])
    assert "bf16-mixed" in obstacle(trainer, optimizer)


def test_a_whole_run_with_graphs_resumes_exactly(graph_device, tmp_path):
    overrides = [*AWKWARD, "trainer.accumulate_grad_batches=1", "trainer.max_steps=20", "callbacks=ema"]
    overrides += ["trainer.cuda_graphs=true", f"trainer.accelerator={graph_device.type}"]
    overrides += ["trainer.micro_batch_tokens=22", "trainer.val_check_interval=10"]
    unbroken = train(tmp_path / "unbroken", *overrides)
    with signalled(8):
        train(tmp_path / "broken", *overrides)
    assert outcome(resume(tmp_path / "broken")) == outcome(unbroken)
    assert "graphs" in result(unbroken)["fast_paths"]
    [group, *_] = checkpoint(unbroken)["optimizer_states"][0]["param_groups"]
    assert isinstance(group["lr"], float) and not group["capturable"]


def test_without_a_gpu_the_setting_is_not_silently_ignored(caplog):
    module, _ = fit(GraphedModule, settings_of(), torch.device("cpu"), 2)
    assert "CUDA graphs need an NVIDIA GPU" in caplog.text and "graphs" not in module.fast_paths
