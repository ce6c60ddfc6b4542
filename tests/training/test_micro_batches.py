"""A batch of too many tokens is computed in parts, which saves memory and changes no gradient."""

import pytest
import safetensors.torch
import torch

from interruptions import rows, train
from seq2lab.models.seq2seq import Seq2Seq

TRANSFORMER = ["model/encoder=transformer", "model/decoder=transformer"]


@pytest.mark.parametrize("model", [[], TRANSFORMER], ids=["recurrent", "transformer"])
def test_parts_keep_to_the_budget_and_give_the_same_step(model, tmp_path, monkeypatch):
    sizes, loss = [], Seq2Seq.loss

    def measured(self, source, target, *options):
        if self.training and next(self.parameters()).dtype != torch.float64:  # not the check of the code
            sizes.append((len(source), max(source.numel(), target.numel())))
        return loss(self, source, target, *options)

    monkeypatch.setattr(Seq2Seq, "loss", measured)
    found = {}
    for budget in ("null", 20):
        sizes.clear()
        run = train(
            tmp_path / str(budget),
            *model,
            "+callbacks.hide._target_=probes.HidesTheSource",  # its change must reach the parts
            "model.dropout=0",
            "trainer.batch_size=16",
            "trainer.log_every_n_steps=1",
            f"trainer.micro_batch_tokens={budget}",
        )
        assert all(pairs == 1 or tokens <= 20 for pairs, tokens in sizes) == (budget == 20)
        steps = [row for row in rows(run) if row["train/loss"]]
        figures = [[float(row[key]) for key in ("train/loss", "train/gradient_norm")] for row in steps]
        found[budget] = torch.tensor(figures), safetensors.torch.load_file(run / "model/weights.safetensors")
    torch.testing.assert_close(found[20], found["null"], atol=2e-4, rtol=1e-4)
