"""Hooks, tracers and replaced modules see the plain code, also when they come after the fast paths."""

import copy
from collections import Counter

import pytest
import torch
from every_part import EVERY_PART, PICTURES, model_of
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.modules import module as everywhere

from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.models.copy import CopyOutput
from seq2lab.models.multihead import MultiheadAttention
from tiny import network, sentences

BATCH = sentences([7, 3]), sentences([8, 4], seed=1)
TRANSFORMER = "transformer", "multihead", "transformer"
PARTS = [("bilstm", "concat", "bahdanau"), ("gru", "coverage", "luong"), TRANSFORMER]


def plain_and_fast(parts):
    plain = network(*parts, size=32)
    if "coverage" in parts:
        plain.output = CopyOutput(feature_size=32, embedding=plain.decoder.embedding, tie_embeddings=False)
    fast = copy.deepcopy(plain)
    speed_up(fast)
    return plain, fast


def train_and_search(model):
    with weights_reused():
        loss = model.loss(*BATCH).total
    loss.backward()
    with torch.no_grad(), weights_reused():
        state, found = model.start(BATCH[0]), [loss]
        for tokens in BATCH[1].T:  # enough for the table of tokens
            log_probs, state = model.step(tokens, state)
            found.append(log_probs)
    return found


def calls(model, kind, names):
    """How often each hook fires, and what each forward hook that kept an output finds there later."""
    counts, kept, by_module = Counter(), [], {module: name for name, module in model.named_modules()}

    def hook(module, *given):
        counts[by_module[module]] += 1
        if kind == "forward" and isinstance(given[1], torch.Tensor):
            kept.append((given[1], given[1].clone()))

    if names is None:
        handles = [getattr(everywhere, f"register_module_{kind}_hook")(hook)]
    else:
        handles = [getattr(model.get_submodule(name), f"register_{kind}_hook")(hook) for name in names]
    try:
        train_and_search(model)
    finally:
        for handle in handles:
            handle.remove()
    assert all(torch.equal(*each) for each in kept)
    return counts


@pytest.mark.parametrize("parts", PARTS, ids=lambda parts: parts[1])
def test_a_hook_on_any_one_module_fires_as_in_the_plain_code(parts):
    plain, fast = plain_and_fast(parts)
    names = [name for name, _ in plain.named_modules()]
    expected = calls(plain, "forward", names)
    for name in expected:
        assert calls(fast, "forward", [name]) == {name: expected[name]}


@pytest.mark.parametrize("work", ["training", "search"])
@pytest.mark.parametrize("parts", EVERY_PART, ids=lambda parts: "-".join(parts[:4]))
def test_every_module_that_takes_part_calls_its_hooks(parts, work):
    model, fired = model_of(*parts, size=32).requires_grad_(), set()
    speed_up(model)
    source = torch.rand(2, *PICTURES[parts[0]]) if parts[0] in PICTURES else BATCH[0]
    modules = {each: name for name, each in model.named_modules() if not isinstance(each, nn.ModuleList)}
    for module in modules:
        module.register_forward_hook(lambda module, *_: fired.add(modules[module]))
    with torch.set_grad_enabled(work == "training"), weights_reused():
        if work == "training":
            model.loss(source, BATCH[1])
        else:
            model.step(BATCH[1][:, 0], model.start(source))
    idle = {"encoder.shortcut", "decoder.cells.dropout", *["decoder.attention"] * ("plain" in parts)}
    idle |= {"decoder.attention.normaliser"} if {"none", "coverage", "cnn"} & {*parts} else set()
    idle |= {"output"} if "entmax15" in parts and work == "training" else set()  # its loss needs only logits
    idle |= {""} if work == "search" else set()  # a search calls the network's `step`
    assert set(modules.values()) - fired <= idle


def test_a_hook_on_the_network_itself_changes_its_loss():
    _, model = plain_and_fast(PARTS[0])
    model.register_forward_hook(lambda _, given, found: (0 * found[0], found[1]))
    source, target = BATCH
    expected, _ = model.output.loss(torch.zeros(*target.shape, model.decoder.size), None, source, target, 0.0)
    torch.testing.assert_close(model.loss(source, target).total, expected)


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        (PARTS[1], "decoder.attention.concat"),
        (TRANSFORMER, "decoder.layers.0.attention"),
        (TRANSFORMER, "decoder.layers.0.self_attention"),
        (TRANSFORMER, "encoder.layers.0.self_attention"),
    ],
)
def test_a_hook_on_an_attention_sees_its_weights(parts, name):
    seen = [], []
    for model, own in zip(plain_and_fast(parts), seen, strict=True):
        model.get_submodule(name).register_forward_hook(lambda *call, own=own: own.append(call[2][1]))
        train_and_search(model)
    torch.testing.assert_close(*seen, atol=1e-4, rtol=1e-4)
    assert seen[1] and all(torch.allclose(weights.sum(-1), torch.ones(())) for weights in seen[1])


def test_a_hook_on_the_copy_layer_changes_its_loss():
    _, model = plain_and_fast(PARTS[1])
    before = model.loss(*BATCH).nll
    model.output.register_forward_hook(lambda _, given, log_probs: 2 * log_probs)
    torch.testing.assert_close(model.loss(*BATCH).nll, 2 * before)


@pytest.mark.filterwarnings("ignore:.*backward hook")
@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_every_kind_of_hook_fires(kind, is_global, monkeypatch):
    monkeypatch.setattr(everywhere, "_global_is_full_backward_hook", None)  # torch never resets it
    plain, fast = plain_and_fast(PARTS[0])
    names = None if is_global else [name for name, _ in plain.named_modules()]
    found = calls(fast, kind, names)
    assert found == calls(plain, kind, names) and found["decoder.attention.v"]


def test_a_hook_on_the_attention_can_replace_its_context():
    plain, fast = plain_and_fast(PARTS[0])
    fast.decoder.attention.register_forward_hook(lambda _, given, found: (0 * found[0], *found[1:]))
    nn.init.zeros_(plain.decoder.cells.lowest.context.weight)
    torch.testing.assert_close(train_and_search(fast), train_and_search(plain), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("parts", PARTS, ids=lambda parts: parts[1])
def test_a_trace_holds_the_plain_code(parts):
    plain, fast = plain_and_fast(parts)
    other = sentences([7, 5], seed=2), sentences([8, 2], seed=3)
    with torch.no_grad():
        traced = torch.jit.trace(fast, BATCH, check_trace=False)
        torch.testing.assert_close(traced(*other), plain(*other))
        torch.testing.assert_close(make_fx(fast)(*BATCH)(*other), plain(*other))


class Uniform(MultiheadAttention):
    def attend(self, query, seen, allowed):
        return super().attend(0 * query, seen, allowed)


@pytest.mark.parametrize("when", ["before", "after", "on the instance"])
@pytest.mark.parametrize("half", ["encoder", "decoder"])
def test_a_self_attentions_own_attend_runs(half, when):
    expected, model = plain_and_fast(TRANSFORMER)
    layer = getattr(model, half).layers[0]
    if when == "on the instance":
        usual = layer.self_attention.attend
        layer.self_attention.attend = lambda query, *rest: usual(0 * query, *rest)
    else:
        own = Uniform(query_size=32, state_size=32)
        own.load_state_dict(layer.self_attention.state_dict())
        layer.self_attention = own
    if when == "before":
        speed_up(model)
    nn.init.zeros_(getattr(expected, half).layers[0].self_attention.W_q.weight)
    torch.testing.assert_close(train_and_search(model), train_and_search(expected), atol=1e-4, rtol=1e-4)
