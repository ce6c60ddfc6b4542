"""What runs is what the user wrote: an edit, a subclass or an override takes effect, or is refused."""

import logging
import os
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import seq2lab
from interruptions import STORED, resume
from seq2lab.config.files import compose
from seq2lab.core.plugins import load_plugins
from seq2lab.core.registry import lookup, names
from seq2lab.errors import UserError
from seq2lab.inference.store import load_model, save_model
from seq2lab.models.attention import ConcatAttention, GeneralAttention
from seq2lab.models.multihead import MultiheadAttention
from tiny import TINY_DATA, TINY_RUN, result, train

COSINE = """
import torch
import seq2lab
from own_scale import SCALE

@seq2lab.register("attention", "cosine")
class Cosine(seq2lab.Attention):
    def score(self, query, keys):
        return SCALE * 8 * torch.cosine_similarity(query[:, :, None], keys[:, None], dim=-1)
"""
OWN = ["plugins=[own_cosine.py]", "model/attention=cosine"]

pytestmark = pytest.mark.usefixtures("own_registry")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("own_scale.py").write_text("SCALE = 1\n")
    Path("own_cosine.py").write_text(COSINE)
    return tmp_path / "own_cosine.py"


def edit(path, old, new):
    """Within the same second, as far as Python's bytecode can tell."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def call_train(folder, *overrides):
    seq2lab.train(*TINY_DATA, *TINY_RUN, *overrides, f"hydra.run.dir={folder}", quiet=True)
    return Path(folder)


def test_a_model_refuses_edited_code_but_its_run_may_go_on(plugin, own_registry):
    run = train(plugin.parent / "run", *OWN)

    def load_after(old, new):
        own_registry()
        plugin.write_text(plugin.read_text().replace(old, new))
        load_plugins([plugin])
        return load_model(run)

    load_after("SCALE * 8", "8.0 / SCALE")  # the same in other words
    with pytest.raises(UserError, match="code of its network has changed"):
        load_after("8.0", "1")
    resume(run, OWN[0], "trainer.max_steps=5", "optimizer.lr=1e-9")
    assert result(run)["best_step"] == 5


def test_a_model_refuses_an_edit_to_a_built_in_part_unless_it_is_older(tiny_run, monkeypatch):
    monkeypatch.setattr(ConcatAttention, "keys", lambda self, states: self.U(states).relu())
    with pytest.raises(UserError, match="code of its network has changed"):
        load_model(tiny_run)
    load_model(STORED / "format-3")


def test_hooks_fast_paths_and_precision_refuse_no_model(tiny_run, tmp_path, monkeypatch):
    model = seq2lab.Translator.load(tiny_run, "cpu").model
    model.network.double().train().output.project.register_forward_hook(lambda *given: -given[2])
    state = torch.get_rng_state()
    save_model(model, tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    with torch.autocast("cpu"), torch.inference_mode():
        load_model(tmp_path)
    monkeypatch.setattr(ConcatAttention, "keys", lambda self, states: -self.U(states))
    with pytest.raises(UserError, match="has changed"):
        load_model(tmp_path)


def test_a_part_that_draws_at_random_is_not_refused(tiny_run, tmp_path, monkeypatch):
    model, noise = load_model(tiny_run), torch.Generator()
    monkeypatch.setattr(ConcatAttention, "keys", lambda _, h: torch.randn(h.shape, generator=noise))
    save_model(model, tmp_path)
    load_model(tmp_path)


def test_an_edit_between_two_calls_of_train_takes_effect(plugin):
    first = call_train("first", *OWN)
    edit(plugin, "8", "1")
    second = call_train("second", *OWN)
    weights = [load_file(run / "model/weights.safetensors") for run in (first, second)]
    assert not torch.equal(*(each["decoder.bridge.weight"] for each in weights))
    assert result(first)["model_code"] != result(second)["model_code"]


@pytest.mark.parametrize(
    ("file", "old", "new", "factor"),
    [("own_scale.py", "1", "2", 16), ("own_cosine.py", "8", "1", 1), ("own_cosine.py", "Cosine", "Other", 8)],
)
def test_an_edit_counts_also_beside_the_plugin_and_after_a_plain_import(plugin, file, old, new, factor):
    sys.path.append(str(plugin.parent))
    earlier, ones = __import__("own_cosine").Cosine(), torch.ones(1, 1, 1)
    edit(plugin.with_name(file), old, new)
    load_plugins([plugin])
    cls = lookup("attention", "cosine").cls
    assert (cls().score(ones, ones), earlier.score(ones, ones)) == (factor, 8)
    load_plugins([plugin])
    assert lookup("attention", "cosine").cls is cls is not type(earlier)


def test_a_subclass_has_its_parents_defaults(tmp_path):
    kinds = "encoder", "attention", "decoder", "output"
    parents = dict(zip(kinds, ["transformer", "multihead", "transformer", "copy"], strict=True))
    for kind, name in parents.items():
        seq2lab.register(kind, "same")(type("Same", (lookup(kind, name).cls,), {}))
    expected = compose([f"model/{kind}={name}" for kind, name in parents.items()])
    assert expected["optimizer"]["lr"] == 0.003 != compose([])["optimizer"]["lr"]
    for own in [["encoder"], ["decoder"], kinds]:
        found = compose([f"model/{kind}={'same' if kind in own else parents[kind]}" for kind in kinds])
        for kind in own:
            found["model"][kind]["name"] = parents[kind]
        assert found == expected
    typed = compose(["experiment=luong2015", "model/decoder=same"])
    assert typed["model"]["attention"]["name"] == "multihead" and "same" in names("decoder")


class ScoresInVain(GeneralAttention):
    def score(self, query, keys):
        return -super().score(query, keys)

    def attend(self, query, memory, carry):
        weights = (query @ memory.keys.mT).masked_fill(~memory.mask[:, None], -torch.inf).softmax(-1)
        return weights @ memory.states, weights, carry


class AttendsInVain(MultiheadAttention):
    def attend(self, query, seen, allowed):
        return super().attend(-query, seen, allowed)

    def forward(self, query, seen, allowed):
        return MultiheadAttention.attend(self, query, seen, allowed)


class Inherits(ScoresInVain):
    pass


@pytest.mark.parametrize(
    ("part", "method"), [(ScoresInVain, "score"), (Inherits, "score"), (AttendsInVain, "attend")]
)
def test_check_fails_for_an_override_that_never_runs(part, method):
    with pytest.raises(UserError, match=f"{part.__name__}.{method} never runs"):
        seq2lab.check("attention", part)


def test_saving_names_a_module_that_was_swapped_in(tiny_run, tmp_path, monkeypatch):
    class Swapped(ConcatAttention):
        pass

    said = []
    monkeypatch.setattr(logging.getLogger("seq2lab.inference.store"), "warning", said.append)
    model = seq2lab.Translator.load(tiny_run, "cpu").model
    save_model(model, tmp_path)
    model.network.decoder.attention = Swapped(query_size=16, state_size=16, hidden_size=16)
    save_model(model, tmp_path)
    assert len(said) == 1 and "lacks your Swapped" in said[0]


def test_a_plugin_that_raises_shows_its_own_traceback_and_nothing_else(plugin, capsys):
    edit(plugin, "SCALE * 8", "SCALE / 0")
    with pytest.raises(ZeroDivisionError) as raised:
        train(plugin.parent / "run", *OWN)
    assert raised.traceback[-1].path == plugin and "float64" not in capsys.readouterr().err


def test_a_part_that_fails_only_in_float64_trains_with_a_warning(plugin, capsys):
    edit(plugin, "SCALE * 8", "1 / (query.element_size() - 8)")
    assert result(train(plugin.parent / "run", *OWN))["model_code"].startswith("unchecked")
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_train_works_without_gradients_and_leaves_no_filter(mode, tmp_path):
    with mode():
        assert result(call_train(tmp_path / "run"))["steps"] == 4
        assert not torch.is_grad_enabled()
    assert not logging.getLogger("lightning.pytorch.utilities.rank_zero").filters
