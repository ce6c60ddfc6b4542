"""+trainer.deterministic=true, which a run on a GPU needs in order to repeat and to resume exactly."""

import os

import pytest
import torch

from interruptions import AWKWARD, at_step, outcome, refusal, resume, signalled, train
from seq2lab.inference.translator import Translator
from tiny import result


def test_it_holds_in_steps_and_searches_and_ends_with_the_run(tmp_path, monkeypatch):
    seen, search = set(), Translator.search

    def look():
        seen.add((torch.are_deterministic_algorithms_enabled(), os.environ.get("CUBLAS_WORKSPACE_CONFIG")))

    monkeypatch.setattr(Translator, "search", lambda *given, **named: look() or search(*given, **named))
    with at_step(1, look):
        train(tmp_path / "run", "+trainer.deterministic=true")
    assert seen == {(True, ":4096:8")}
    assert not torch.are_deterministic_algorithms_enabled()


def test_an_operation_without_a_deterministic_form_is_named_with_a_remedy_that_works(tmp_path):
    def put():
        torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))

    with at_step(1, put):
        message = refusal(train, tmp_path / "run", "+trainer.deterministic=true")
    assert "no deterministic form of put_" in message
    with at_step(1, put), pytest.warns(match="put_"):
        resume(tmp_path / "run", message.split()[-1])
    assert result(tmp_path / "run")["steps"] == 4


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("model", [[], ["model/encoder=transformer", "model/decoder=transformer"]])
def test_a_run_on_a_gpu_resumes_exactly(model, tmp_path):
    settings = [*AWKWARD, *model, "trainer.accelerator=cuda", "+trainer.deterministic=true"]
    with signalled(5):
        train(tmp_path / "broken", *settings)
    assert outcome(resume(tmp_path / "broken")) == outcome(train(tmp_path / "whole", *settings))
