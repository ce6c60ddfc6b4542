"""The hash of a network's code follows its equations, and nothing else."""

import importlib
import itertools
import sys

import pytest

from interruptions import resume, signalled, train
from seq2lab.accelerate import speed_up
from seq2lab.training import model_code, start
from seq2lab.training.model_code import code_of
from tiny import network, result

SOURCE = '''
from seq2lab.models.attention import Attention

SHARPNESS = 8

def squash(scores):
    return scores.tanh()

def unused(scores):
    return scores.cos()

class Base(Attention):
    def keys(self, states):
        return states + 1

class Mine(Base):
    """A docstring."""

    def score(self, query, keys):
        unused = query @ keys.mT
        return SHARPNESS * squash(unused)
'''


@pytest.fixture
def hash_of(tmp_path, monkeypatch):
    numbers = itertools.count()

    def with_outside_attention(source):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        (folder / "outside.py").write_text(source, encoding="utf-8")
        monkeypatch.syspath_prepend(folder)
        model_code._tree.cache_clear()
        whole = network()
        whole.decoder.attention = importlib.import_module("outside").Mine()
        try:
            return code_of(whole)
        finally:
            del sys.modules["outside"]

    return with_outside_attention


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("query @ keys.mT", "query @ keys.mT / 2", True),
        ("states + 1", "states + 2", True),
        ("tanh", "sigmoid", True),
        ("= 8", "= 9", True),
        ("A docstring.", "Other words.", False),
        ("query @ keys.mT", "(\n  query@keys.mT  # why\n)", False),
        ("query, keys)", "query: 'Tensor', keys) -> 'Tensor'", False),
        ("cos()", "sin()", False),
        ("class Base", "class Other(Attention):\n    size = 1\n\nclass Base", False),
    ],
)
def test_what_counts(hash_of, old, new, counts):
    assert old in SOURCE
    assert (hash_of(SOURCE) != hash_of(SOURCE.replace(old, new))) == counts


def test_classes_count_but_sizes_and_fast_paths_do_not():
    fast = network(size=16, seed=1)
    speed_up(fast)
    assert code_of(fast) == code_of(network())
    others = [network(), network(attention="dot"), network(decoder="luong"), network(cell="gru")]
    assert len(set(map(code_of, others))) == 4


def test_the_plan_of_the_batches_counts(monkeypatch):
    usual = code_of(network())
    monkeypatch.setattr("seq2lab.data.batching.POOL_BATCHES", 7)
    assert code_of(network()) != usual


def test_a_run_resumed_under_other_code_passes_for_neither(tmp_path, monkeypatch, tiny_run, capsys):
    with signalled(2):
        train(tmp_path / "run")
    monkeypatch.setattr(start, "model_code", lambda spec: "edited")
    assert result(resume(tmp_path / "run"))["model_code"] == f"{result(tiny_run)['model_code']}+edited"
    assert "will differ from an unbroken one" in capsys.readouterr().err
