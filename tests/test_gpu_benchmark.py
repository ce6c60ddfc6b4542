"""The script of `make gpu`, on a CPU, with recordings in place of graphs."""

import importlib
from pathlib import Path

import pytest
import torch
from recorded_graphs import record_graphs

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_the_benchmark_trains_and_searches_with_graphs_and_prints_its_table(monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    record_graphs(monkeypatch)
    tiny = ["model.hidden_size=8", "trainer.batch_size=4", "data.max_length=7", "search.beam_size=1"]
    options = ["--no-tests", "--models", "Recurrent", "--steps", "10", "--sentences", "2"]
    script = importlib.import_module("gpu")
    monkeypatch.setattr(script, "PASSES", 1)
    monkeypatch.setattr(script, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="torch finds no GPU"):
        script.main(options)
    monkeypatch.setattr(script, "gpu_name", lambda: "none")
    script.main([*tiny, *options])
    rows = [
        line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| Recurrent")
    ]
    assert [row[-1][:2] for row in rows] == ["5,", " |", "3,", " |"]
