"""init_from: another run's weights, architecture and tokenizers, and everything else anew."""

import shutil

import pytest
import torch
import yaml

from interruptions import outcome, refusal, resume, signalled
from seq2lab.inference.store import load_model
from tiny import result, train


@pytest.fixture
def data(tmp_path):
    corpus = tmp_path / "zebras.tsv"
    corpus.write_text("".join(f"We saw {n} zebras.\tNous avons vu {n} zèbres.\n" for n in range(40)), "utf-8")
    languages = ["data.source_lang=en", "data.target_lang=fr"]
    return ["data=files", f"data.train={corpus}", *languages, "data.held_out_size=3"]


def test_starts_from_the_earlier_weights_and_tokenizers(tiny_run, tmp_path, data):
    tuned = train(tmp_path / "run", f"init_from={tiny_run}", "optimizer.lr=1e-9", "seed=5", data=data)
    for name in ("source.spm", "target.spm"):
        assert (tuned / "model" / name).read_bytes() == (tiny_run / "model" / name).read_bytes()
    torch.testing.assert_close(*(load_model(each).network.state_dict() for each in (tuned, tiny_run)))
    assert result(tuned)["steps"] == 4


def test_resumes_exactly_even_when_the_earlier_run_is_gone(tiny_run, tmp_path, data):
    earlier = shutil.copytree(tiny_run / "model", tmp_path / "早期 model=1")
    settings = [f"init_from={earlier}", "model.dropout=0.3"]
    unbroken = train(tmp_path / "unbroken", *settings, data=data)
    with signalled(2):
        train(tmp_path / "run", *settings, data=data)
    shutil.rmtree(earlier)
    assert outcome(resume(tmp_path / "run")) == outcome(unbroken)
    assert load_model(unbroken).spec.network["decoder"]["dropout"] == 0.3


@pytest.mark.parametrize("override", ["model.hidden_size=32", "model/attention=dot", "tokenizer=char"])
def test_another_architecture_or_tokenizer_is_refused(tiny_run, tmp_path, override):
    key = override.partition("=")[0].replace("/", ".")
    assert f"Do not set {key}" in refusal(train, tmp_path / "run", f"init_from={tiny_run}", override)
    assert not (tmp_path / "run").exists()


def test_an_experiment_changes_dropout_but_not_the_architecture(tiny_run, tmp_path, data):
    (tmp_path / "experiment").mkdir()
    for name, setting in [("gentle", "dropout: 0.5"), ("deep", "layers: 3")]:
        text = f"# @package _global_\nmodel: {{{setting}}}\n"
        (tmp_path / f"experiment/{name}.yaml").write_text(text, encoding="utf-8")

    def tune(name):
        own = [f"--config-dir={tmp_path}", f"experiment={name}", f"init_from={tiny_run}"]
        return train(tmp_path / name, *own, data=data)

    assert load_model(tune("gentle")).spec.network["decoder"]["dropout"] == 0.5
    assert "Do not set model.encoder.layers" in refusal(tune, "deep")


def test_the_config_names_the_inherited_tokenizer(tmp_path, data):
    earlier = train(tmp_path / "earlier", "tokenizer=char", data=data)
    tuned = train(tmp_path / "tuned", f"init_from={earlier}", data=data)
    assert yaml.safe_load((tuned / "config.yaml").read_bytes())["tokenizer"]["name"] == "char"


def test_nothing_that_a_chain_of_runs_trained_on_is_held_out(tmp_path, data, capsys):
    def tune(name, numbers, *overrides):
        text = "".join(f"We saw {n} zebras.\tNous avons vu {n} zèbres.\n" for n in numbers)
        (tmp_path / f"{name}.tsv").write_text(text, "utf-8")
        run = train(tmp_path / name, f"data.train={tmp_path / name}.tsv", *overrides, data=data)
        lines = [
            line for split in ("valid", "test") for line in (run / f"{split}.src").read_text().splitlines()
        ]
        return {int(line.split()[2]) for line in lines}

    unseen = tune("first", range(40))
    unseen |= tune("second", range(40, 80), f"init_from={tmp_path / 'first'}")
    parent = f"init_from={tmp_path / 'second' / 'model'}"
    assert tune("third", range(80), parent) < unseen
    assert "unknown" not in capsys.readouterr().err
    with signalled(2):
        tune("stopped", range(80), parent)
    shutil.rmtree(tmp_path / "second")
    assert outcome(resume(tmp_path / "stopped")) == outcome(tmp_path / "third")

    (tmp_path / "third/trained_on.npz").write_bytes(b"PK")
    assert "is damaged" in refusal(tune, "fourth", range(80), f"init_from={tmp_path / 'third'}")
    (tmp_path / "third/trained_on.npz").unlink()
    tune("fourth", range(80), f"init_from={tmp_path / 'third'}")
    assert "It is unknown whether" in capsys.readouterr().err
    tune("fifth", range(120), f"init_from={tmp_path / 'fourth'}", f"data.test={tmp_path / 'first.tsv'}")
    counts = result(tmp_path / "fifth")["pairs"]
    assert not counts["seen_earlier_is_complete"]
    assert counts["seen_earlier"]["test"] >= 34
