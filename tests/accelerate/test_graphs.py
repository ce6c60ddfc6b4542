"""Capturing and replaying any function: replays are right, and nothing is frozen."""

import itertools
import random
from contextvars import ContextVar
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from recorded_graphs import RecordingBackend
from torch import Tensor, nn

from seq2lab.accelerate.cuda import graphs
from seq2lab.accelerate.cuda.graphs import Graphs, padded_size
from seq2lab.accelerate.cuda.graphs.trace import CallTrace

TEMPERATURE, SPARSE = 1.0, torch.eye(2).to_sparse()


class Part(nn.Module):
    factor = 1.0

    def __init__(self, equation=lambda self, x: x):
        super().__init__()
        self.layer, self.equation = nn.Linear(3, 3), equation
        self.calls, self.options, self.table = 0, SimpleNamespace(scales=[1.0]), np.ones(1)
        self.random, self.hidden = random.Random(0), ContextVar("hidden", default=0)

    def forward(self, x):
        scale = self.factor * self.options.scales[0] * TEMPERATURE * float(self.table[0])
        return self.equation(self, self.layer(x)) * scale


def outputs(device, equation, between=None, graphed=True):
    """Twelve calls in two shapes. `between` acts before the ninth, when both are being replayed."""
    torch.manual_seed(0)
    part = Part(equation).to(device)
    call, results = Graphs(part, device, "The part", [part]) if graphed else part, []
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        for step in range(12):
            for seed in (torch.manual_seed, random.seed, np.random.seed):
                seed(step)
            if between and step == 8:
                between(part, patch)
            results.append(call(torch.randn(2 + step % 2, 3, device=device)))
    return torch.cat(results), call


def test_replays_follow_inputs_seeds_and_weights(graph_device, caplog):
    def equation(self, x):
        return nn.functional.dropout(x, 0.5).t().clone().t_().add_(1)

    def between(part, patch):
        part.layer.weight.mul_(2)
        part.options.scales[0] = float("1.0")  # another object, but the same value

    replayed, call = outputs(graph_device, equation, between)
    torch.testing.assert_close(replayed, outputs(graph_device, equation, between, graphed=False)[0])
    assert (len(call), call.replays, caplog.messages) == (2, 7, [])


def test_replays_under_autocast_follow_the_weights(graph_device):
    layer, ones = nn.Linear(3, 3).to(graph_device), torch.ones(1, 3, device=graph_device)
    call = Graphs(layer, graph_device, "The layer", [layer])
    for _ in range(3):
        with torch.no_grad(), torch.autocast(graph_device.type, torch.bfloat16):
            layer.weight.add_(1)
            layer.weight.grad = torch.ones_like(layer.weight)  # as training does between two validations
            assert all(torch.equal(call(ones), layer(ones)) for _ in range(3))
    assert call.replays == 6


def counts_calls(self, x):
    self.calls += 1
    return x * (self.calls > 9)


def counts_unseen(self, x):
    self.hidden.set(self.hidden.get() + 1)
    return x * self.hidden.get()


WITHIN = {
    "item": (lambda self, x: x * x.sum().item(), "test_graphs.py:"),
    "branch": (lambda self, x: x if x.sum() > 0 else -x, "reads a tensor's value"),
    "tolist": (lambda self, x: x * x.tolist()[0][0], "reads a tensor's value"),
    "mask": (lambda self, x: x + x[x > 0].sum(), "indexes with a mask"),
    "nonzero": (lambda self, x: x * len(x.relu().nonzero()), "nonzero"),
    "list": (lambda self, x: x * torch.tensor([1, 2, 3], device=x.device), "Python's data"),
    "random": (lambda self, x: x * (random.random() < 0.9), "random numbers"),
    "numpy": (lambda self, x: x * (np.random.rand() < 0.9), "random numbers"),
    "own random": (lambda self, x: x * (self.random.random() < 0.9), "Part.random changes"),
    "counter": (counts_calls, "state of Part changes"),
    "hidden counter": (counts_unseen, "operations differ"),
    "sparse": (lambda self, x, table=SPARSE: x, "is a sparse tensor"),
    "iterator": (lambda self, x, calls=itertools.repeat(2): x * next(calls), "is an iterator"),  # noqa: B008
}


@pytest.mark.parametrize(("equation", "reason"), WITHIN.values(), ids=WITHIN)
def test_what_a_graph_cannot_hold_runs_eagerly_with_one_line(graph_device, caplog, equation, reason):
    results, call = outputs(graph_device, equation)
    torch.testing.assert_close(results, outputs(graph_device, equation, graphed=False)[0])
    [line] = caplog.messages
    assert line.startswith("The part runs eagerly") and reason in line and not call.replays


BETWEEN = {
    "attribute": lambda part, patch: setattr(part, "factor", 2.0),
    "class": lambda part, patch: patch.setattr(Part, "factor", 2.0),
    "global": lambda part, patch: patch.setitem(globals(), "TEMPERATURE", 2.0),
    "nested": lambda part, patch: part.options.scales.insert(0, 2.0),
    "array": lambda part, patch: part.table.fill(2),
    "new weight": lambda part, patch: setattr(part.layer, "bias", nn.Parameter(part.layer.bias + 1)),
    "new memory": lambda part, patch: setattr(part.layer.bias, "data", part.layer.bias + 1),
    "hook": lambda part, patch: part.layer.register_forward_hook(lambda *given: -given[2]),
}


@pytest.mark.parametrize("between", BETWEEN.values(), ids=BETWEEN)
def test_a_change_after_the_capture_takes_effect_at_once(graph_device, caplog, between):
    results, call = outputs(graph_device, lambda self, x: x, between)
    torch.testing.assert_close(results, outputs(graph_device, lambda self, x: x, between, graphed=False)[0])
    assert (call.replays, len(call), len(caplog.messages)) == (3, 0, 1)


def test_a_tensor_from_the_host_is_named():
    trace = CallTrace(torch.device("meta"))
    trace.run(Tensor.to, (torch.ones(2, device="meta"), torch.bfloat16))
    assert trace.problem is None
    trace.run(Tensor.to, (torch.ones(2), "meta"))
    assert trace.problem.endswith("copies from the host to the device")


def test_a_hook_sees_every_call(graph_device, caplog):
    part, seen = Part().to(graph_device), []
    part.layer.register_forward_hook(lambda *_: seen.append(1))
    call = Graphs(part, graph_device, "The part", [part])
    for _ in range(6):
        call(torch.ones(1, 3, device=graph_device))
    assert len(seen) == 6 and "Linear has a hook" in caplog.text


def test_the_recording_on_a_cpu_freezes_python_as_cuda_does():
    given, numbers = torch.ones(2), [2.0]
    output, replay = RecordingBackend("cpu").capture(lambda: given * numbers[0] + given.sum().item())
    given.fill_(5)
    numbers[0] = 100.0
    replay()
    assert output.tolist() == [12, 12]


def test_shapes_past_the_limit_run_eagerly(graph_device, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_GRAPHS", 2)
    call = Graphs(lambda pair, power: {"sum": sum(pair) ** power}, graph_device, "The sum", [])
    with torch.inference_mode():
        for step, size, power in itertools.product(range(5), (1, 2), (2, 3)):
            ones = torch.ones(size, device=graph_device)
            assert call((ones, ones * step), power)["sum"].tolist() == [(1 + step) ** power] * size
    assert (len(call), call.replays) == (2, 6)


def test_after_the_first_graphs_only_a_shape_that_keeps_coming_gets_one(graph_device, monkeypatch):
    monkeypatch.setattr(graphs, "FIRST_GRAPHS", 1)
    call, counts = Graphs(torch.neg, graph_device, "The part", []), []
    for size in [1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 3]:
        assert call(torch.ones(size, device=graph_device)).tolist() == [-1] * size
        counts.append(len(call))
    assert (counts, call.replays) == ([0, 0, *[1] * 8, 2, 2], 1)


def test_graphs_give_their_memory_to_a_batch_that_needs_it(graph_device, caplog):
    def negate(x):
        if len(x) + len(call) > 2:
            raise torch.OutOfMemoryError
        return -x

    call = Graphs(negate, graph_device, "The part", [])
    for size in [1, 1, 1, 1, 2]:
        assert call(torch.ones(size, device=graph_device)).tolist() == [-1] * size
    assert (call.replays, len(call)) == (1, 0) and "needs the memory" in caplog.text
    with pytest.raises(torch.OutOfMemoryError):
        call(torch.ones(3, device=graph_device))


def test_a_device_without_graphs_is_named(caplog):
    assert Graphs(torch.neg, torch.device("cpu"), "The search", [])(torch.ones(())) == -1
    assert "need an NVIDIA GPU" in caplog.text


def test_padded_sizes_are_few_and_close():
    assert all(size <= padded_size(size) <= max(size + 3, 1.25 * size) for size in range(1, 1025))
    assert len({padded_size(size) for size in range(1, 129)}) == 16
