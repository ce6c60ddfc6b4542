"""init_from: another run's weights, architecture and tokenizers, and everything else anew."""

import shutil

import pytest
import torch

from interruptions import outcome, refusal, resume, signalled
from seq2lab.store import load_model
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
    assert f"Leave out {override}" in refusal(train, tmp_path / "run", f"init_from={tiny_run}", override)
    assert not (tmp_path / "run").exists()
