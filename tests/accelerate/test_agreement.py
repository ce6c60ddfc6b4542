"""What is written is what runs: a fast path steps aside for an edited equation, and for nothing else."""

import copy
import inspect
import pickle
import textwrap

import pytest
import safetensors.torch
import torch
from torch import nn

from interruptions import train
from seq2lab import Translator
from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.additive import FastConcatAttention
from seq2lab.core import fast_paths
from seq2lab.inference.store import load_model
from seq2lab.models.attention import ConcatAttention
from seq2lab.models.cells import Cell, LSTMCell
from seq2lab.models.copy import CopyOutput
from seq2lab.models.coverage import CoverageAttention
from seq2lab.models.decoders import RecurrentDecoder
from seq2lab.models.embedding import Embedding
from seq2lab.models.encoders import RecurrentEncoder
from seq2lab.models.multihead import Heads, MultiheadAttention
from seq2lab.models.output import SoftmaxOutput
from seq2lab.models.transformer_layers import DecoderLayer, Residual
from seq2lab.search import candidates
from tiny import network, result, sentences


@pytest.fixture(autouse=True)
def nothing_reported_yet():
    fast_paths.report_left_out.cache_clear()


def edit(monkeypatch, owner, name, old, new):
    """As if `old` had been replaced in the source file."""
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    scope = {}
    exec(source.replace(old, new), function.__globals__, scope)
    monkeypatch.setattr(owner, name, scope[name])


def trained(folder):
    """All the weights as one vector. Without dropout, the fast paths change them only by rounding."""
    run = train(folder, "model.dropout=0", "optimizer.lr=0.01")
    weights = safetensors.torch.load_file(run / "model/weights.safetensors")
    return torch.cat([weights[name].flatten() for name in sorted(weights)]), result(run)["fast_paths"]


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("unedited") / "run")


def test_unedited_code_gets_every_fast_path(unedited):
    need_kernels = set() if kernels.library() else {"kernels", "encoder", "lstm", "dropout", "topk"}
    for_others = {"collector", "cells", "sdpa", "multihead", "layer", "coverage", "copy"}
    assert set(unedited[1]) == set(fast_paths.FAST_PATHS) - for_others - need_kernels


@pytest.mark.parametrize(
    ("path", "owner", "name", "old", "new"),
    [
        ("additive", ConcatAttention, "score", "torch.tanh", "torch.relu"),
        ("lstm", LSTMCell, "update", "torch.sigmoid(f)", "torch.sigmoid(f + 1)"),
        ("lstm", Cell, "forward", "from_input + self.context", "from_input - self.context"),
        ("encoder", RecurrentEncoder, "recur", "layer(inputs)[0]", "-layer(inputs)[0]"),
        ("loss", SoftmaxOutput, "loss", "return (1 - smoothing) *", "return 0 *"),
        ("loss", SoftmaxOutput, "forward", "logits.log_softmax", "(-logits).log_softmax"),
    ],
)
def test_an_edited_equation_changes_the_weights(
    path, owner, name, old, new, unedited, tmp_path, monkeypatch, capsys
):
    if path not in unedited[1]:
        pytest.skip("this fast path needs the kernels")
    edit(monkeypatch, owner, name, old, new)
    weights, used = trained(tmp_path / "edited")
    assert set(unedited[1]) - set(used) == {path}
    assert capsys.readouterr().err.count(f"The fast path {path!r} is left out") == 1
    monkeypatch.setenv("SEQ2LAB_PLAIN", "all")
    plain, none = trained(tmp_path / "plain")
    assert none == []
    assert (weights - unedited[0]).abs().mean() > 1e-4 > 30 * (weights - plain).abs().mean()


@pytest.mark.parametrize(
    ("path", "owner", "name", "old", "new"),
    [
        ("additive", ConcatAttention, "score", "keys.unsqueeze(1)", "keys.unsqueeze(1).detach()"),
        ("additive", ConcatAttention, "score", ".squeeze(-1)", ".squeeze(-1) * 1.000001"),
        ("additive", ConcatAttention, "score", ".squeeze(-1)", ".squeeze(-1) / (1 + (keys.shape[1] > 50))"),
        ("additive", ConcatAttention, "score", "(query)", "(torch.dropout(query, 0.1, self.training))"),
        ("additive", ConcatAttention, "score", "keys: Tensor", "keys: Tensor, bias=None"),
        ("lstm", LSTMCell, "update", "), memory", "), memory * (memory / 4 < 4)"),
        ("lstm", LSTMCell, "update", "), memory", "), memory.clamp(-50, 50)"),
        ("loss", SoftmaxOutput, "loss", "log_probs.mean(-1)", "log_probs[:, 1:].mean(-1)"),
        ("loss", SoftmaxOutput, "loss", "log_probs.mean(-1)", "log_probs[:, :1000].mean(-1)"),
        ("loss", SoftmaxOutput, "loss", "nll.detach()", "uniform.detach()"),
        (
            "table",
            Embedding,
            "forward",
            "super().forward(tokens) * factors",
            "self.weight[tokens].cumsum(-2)",
        ),
        ("table", RecurrentDecoder, "embed", "self.dropout(", "nn.functional.dropout("),
    ],
)
def test_an_edit_that_shows_only_sometimes_counts_too(path, owner, name, old, new, monkeypatch):
    before = speed_up(network(size=16))
    edit(monkeypatch, owner, name, old, new)
    assert speed_up(network(size=16)) == [each for each in before if each != path]


@pytest.mark.parametrize(
    ("path", "owner", "name", "old", "new"),
    [
        ("multihead", MultiheadAttention, "attend", " * seen.keys.shape[-1] ** -0.5", ""),
        ("multihead", MultiheadAttention, "remember", "self.W_k(states)", "self.W_k(states).tanh()"),
        ("multihead", Heads, "extended", "more.keys], 2)", "more.keys], 2)[:, :, -100:]"),
        ("layer", Residual, "forward", "x + self.dropout", "x / 2 + self.dropout"),
        ("layer", DecoderLayer, "forward", "self.feed_forward(x)", "x"),
        ("coverage", CoverageAttention, "attend", "(coverage + weights)", "(coverage / 2 + weights)"),
        ("copy", CopyOutput, "parts", "torch.sigmoid(-logit) * weights", "weights"),
    ],
)
def test_an_edit_ends_a_fast_path_of_the_search(path, owner, name, old, new, monkeypatch):
    def paths():
        parts = ("multihead", "transformer") if path == "layer" else ("coverage", "luong")
        model = network("transformer", *parts, size=32)
        model.output = CopyOutput(feature_size=32, embedding=model.decoder.embedding, tie_embeddings=False)
        return speed_up(model)

    before = paths()
    if path not in before and not kernels.library():
        pytest.skip("this fast path needs the kernels")
    edit(monkeypatch, owner, name, old, new)
    assert set(before) - set(paths()) - {"sdpa"} == {path}


def test_a_rewording_keeps_the_fast_path(monkeypatch):
    edit(monkeypatch, ConcatAttention, "score", "query", "asked")
    edit(monkeypatch, LSTMCell, "update", "torch.sigmoid(f) * state[1]", "state[-1] * f.sigmoid()")
    found = speed_up(network(size=16))
    assert "additive" in found and ("lstm" in found) == bool(kernels.library())


class OwnKeys(ConcatAttention):
    def keys(self, states):
        return self.U(states).relu()


class OwnScore(ConcatAttention):
    def score(self, query, keys):
        return 2 * super().score(query, keys)


class OwnLayer(ConcatAttention):
    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.v = nn.Sequential(nn.Tanh(), self.v)


class OwnBias(ConcatAttention):
    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.v = nn.Linear(sizes["hidden_size"], 1)


class OwnHook(ConcatAttention):
    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.v.register_forward_hook(lambda layer, inputs, output: 3 * output)


@pytest.mark.parametrize("own", [OwnKeys, OwnScore, OwnLayer, OwnBias, OwnHook])
def test_a_subclass_keeps_what_it_changes_and_gains_where_it_agrees(own):
    plain = network(size=16)
    plain.decoder.attention = own(query_size=16, state_size=16, hidden_size=16)
    fast, batch = copy.deepcopy(plain), (sentences([7, 3]), sentences([2, 4], seed=1))
    assert ("additive" in speed_up(fast)) == (own is OwnKeys)
    assert isinstance(fast.decoder.attention, own)
    assert isinstance(fast.decoder.attention, FastConcatAttention) == (own is OwnKeys)
    with weights_reused():
        torch.testing.assert_close(fast(*batch), plain(*batch), atol=1e-5, rtol=1e-4)


def test_an_edited_choice_of_candidates_is_the_one_that_searches(tiny_run, monkeypatch):
    translator = Translator.load(tiny_run, "cpu")
    before = translator.search(["The cat sleeps."], search="greedy")[0][0]
    # Only the vocabulary is that long, so a search by blocks would never meet this edit.
    rule = "(so_far[..., None] + log_probs - int(log_probs.shape[-1] > 100))"
    edit(monkeypatch, candidates, "best_candidates", "(so_far[..., None] + log_probs)", rule)
    after = translator.search(["The cat sleeps."], search="greedy")[0][0]
    assert after.log_prob == pytest.approx(before.log_prob - len(before.tokens) - 1, abs=1e-3)


@pytest.mark.parametrize(
    ("replaced", "use"),
    [
        ("score", "search"),
        ("forward of a cell", "score"),
        ("update of one cell", "attention"),
        ("Linear", "search"),
    ],
)
def test_a_method_that_is_assigned_after_loading_runs(replaced, use, tiny_run, monkeypatch):
    translator, calls = Translator.load(tiny_run, "cpu"), []
    owner, name = {
        "score": (ConcatAttention, "score"),
        "forward of a cell": (LSTMCell, "forward"),  # which it inherits
        "update of one cell": (translator.model.network.decoder.cells.lowest, "update"),
        "Linear": (nn.Linear, "forward"),
    }[replaced]
    usual, text = getattr(owner, name), "The cat sleeps."
    work = {
        "search": lambda: translator.search([text]),
        "score": lambda: translator.score([text], [text]),
        "attention": lambda: translator.attention_map(text, [5, 6]),
    }[use]
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or usual(*given))
    work()  # a probe may call it too
    calls.clear()
    work()
    assert calls


def test_the_fast_path_comes_back_when_an_edit_is_undone(tiny_run, monkeypatch):
    translator, pair = Translator.load(tiny_run, "cpu"), (["The cat sleeps."], ["Die Katze."])
    attention, before = translator.model.network.decoder.attention, translator.score(*pair)
    with monkeypatch.context() as patch:
        edit(patch, ConcatAttention, "score", ".squeeze(-1)", ".squeeze(-1) * 100")
        assert translator.score(*pair) != before and not isinstance(attention, FastConcatAttention)
    assert translator.score(*pair) == before and isinstance(attention, FastConcatAttention)


def test_the_store_returns_the_plain_network(tiny_run):
    modules = load_model(tiny_run).network.modules()
    bases = {base.__module__ for module in modules for base in type(module).__mro__}
    assert not any("accelerate" in name for name in bases)


def test_the_check_leaves_no_trace_and_works_in_any_mode():
    model = network(size=16, dropout=0.5).train()
    expected = speed_up(copy.deepcopy(model))
    random = torch.get_rng_state()
    with torch.inference_mode():
        assert speed_up(model) == expected
    assert torch.equal(torch.get_rng_state(), random)
    assert all(module.training for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())
    assert type(pickle.loads(pickle.dumps(model)).decoder) is type(model.decoder)
