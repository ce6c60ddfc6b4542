"""`seq2lab doctor`, with its children's calls made in this process."""

import json
import math
import os
import sys
from contextlib import redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from recorded_graphs import NOT_RECORDED, record_graphs

from interruptions import posix_only
from pretend_gpus import V100, install_cards, torch_sees
from seq2lab.cli.doctor import as_text, checks, machine
from seq2lab.cli.doctor.checks import Measured
from seq2lab.cli.doctor.child import Child, Failure
from seq2lab.cli.doctor.report import examine
from seq2lab.cli.main import main


def call_here(child, function, *arguments):
    with patch.dict(os.environ), redirect_stdout(None):
        return function(*arguments)


@pytest.fixture
def tiny_trials(monkeypatch):
    monkeypatch.setattr(checks, "MODELS", {"lstm": ["model.hidden_size=8"]})
    monkeypatch.setattr(checks, "ROUNDS", 3)
    monkeypatch.setattr(checks, "SENTENCES", 2)


@posix_only
@pytest.mark.usefixtures("tiny_trials")
def test_real_trials_find_a_broken_fast_path_and_the_report_is_public(tmp_path, monkeypatch, capsys):
    key = "0123456789abcdef0123456789abcdef01234567"
    monkeypatch.setenv("WANDB_API_KEY", key)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-8f6e")
    monkeypatch.setattr("wandb.sdk.wandb_setup._singleton", None)
    install_cards(monkeypatch, tmp_path, [V100])
    torch_sees(monkeypatch, [], cuda=None)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(Child, "call", call_here)
    monkeypatch.setattr(checks, "FAST_PATHS", ("adamw", "table"))
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *_, **__: None)

    main(["doctor", "--json"])
    printed = capsys.readouterr().out
    report = json.loads(printed)
    found = {check["fast_paths"]: check["status"] for check in report["checks"]}
    assert found == {"none": "ok", "all": "differs", "adamw": "differs", "table": "ok"}
    assert report["wandb"]["logged_in"] and "Chinese" in report["fonts"]["found"]
    text = as_text(report)
    assert "SEQ2LAB_PLAIN=adamw seq2lab train\n" in text
    assert "Tesla V100-SXM2-32GB (torch does not see it)" in text and "pytorch.org" in text
    for private in (key, "GPU-8f6e", str(tmp_path), sys.prefix, os.environ["SEQ2LAB_CACHE"]):
        assert private not in printed + text


@pytest.mark.usefixtures("tiny_trials")
def test_a_trial_replays_graphs_or_says_why_not(tmp_path, monkeypatch):
    given = checks.Trial(plain=NOT_RECORDED, graphs=True)
    eager = call_here(None, checks.measure, given, tmp_path)
    assert "graphs" not in eager.fast_paths and " ".join(eager.warnings).count("runs eagerly") >= 2
    record_graphs(monkeypatch)
    replayed = call_here(None, checks.measure, given, tmp_path)
    assert "graphs" in replayed.fast_paths and not replayed.warnings
    assert replayed.losses == pytest.approx(eager.losses)


@posix_only
def test_a_card_that_cudnn_refuses_still_gets_its_remedy(tmp_path, monkeypatch):
    def refuse():
        raise RuntimeError("cuDNN version 91300 is not compatible with devices with SM < 7.5.")

    install_cards(monkeypatch, tmp_path, [V100])
    torch_sees(monkeypatch, [V100])
    card = SimpleNamespace(name=V100[0], major=7, minor=0, total_memory=2**35)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda number: card)
    monkeypatch.setattr(torch.backends.cudnn, "version", refuse)
    found = machine.accelerators()
    remedy, refusal = found["problems"]
    assert "pytorch.org" in remedy and "cuDNN version 91300" in refusal and not found["devices"][0]["usable"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_on_a_real_gpu_every_check_runs_and_passes(monkeypatch):
    monkeypatch.setattr("seq2lab.cli.doctor.report.SECONDS", 900)  # or it would skip what comes late
    found = [check for check in examine()["checks"] if check["device"] == "cuda:0"]
    assert found and [check for check in found if check["status"] != "ok"] == []


def scripted(monkeypatch, outcome, gpus=2):
    """The report for a machine whose trials all agree, at one speed, but for what `outcome` changes."""
    card = {"name": "A GPU", "usable": True, "precisions": ["bf16-mixed", "16-mixed"]}
    devices = [card | {"device": f"cuda:{number}", "number": number} for number in range(gpus)]
    facts = {
        machine.accelerators: {"devices": devices, "installed": [], "problems": []}
        | dict.fromkeys(("driver", "cuda", "cudnn", "rocm")),
    }

    def call(child, function, *arguments):
        if function in facts:
            return facts[function]
        if function is not checks.measure:
            raise Failure("It is not known.")
        given = arguments[0]
        paths = ["reuse", "table", *["graphs"] * given.graphs]
        return Measured([5.0, 4.0], 1.0, [-2.0, -3.0], 1000, 100, paths, [])._replace(**outcome(given) or {})

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(Child, "call", call)
    monkeypatch.setattr(machine, "is_busy", lambda: False)
    report = examine()
    assert "Advice" in as_text(report) and json.dumps(report, allow_nan=False)
    return report


def crash():
    raise Failure("Its process crashed.")


def with_graphs(given, **changes):
    speeds = {"tokens_per_second": 5000 * (1.5 if given.precision != "32-true" else 1)}
    return given.graphs and speeds | {"sentences_per_second": 300} | changes


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (lambda given: None, ""),
        (lambda given: given.precision != "32-true" and {"tokens_per_second": 1100}, ""),
        (with_graphs, "trainer.precision=bf16-mixed trainer.cuda_graphs=true --cuda-graphs"),
        (lambda given: with_graphs(given, losses=[5.0, math.nan]), ""),
        (lambda given: with_graphs(given, scores=[-2.0, -3.5]), ""),
        (lambda given: with_graphs(given, fast_paths=[]), ""),
        (lambda given: (given.graphs and given.model == "gru" and crash()) or with_graphs(given), ""),
        (lambda given: "cuda" in given.device and given.plain == "" and {"gradient_norm": 2}, "all"),
        (
            lambda given: (
                "cuda" in given.device and not {"all", "reuse"} & {*given.plain.split(",")} and crash()
            ),
            "reuse",
        ),
        (lambda given: "cuda" in given.device and crash(), "trainer.accelerator=cpu --device cpu"),
    ],
)
def test_only_what_agrees_and_is_clearly_faster_is_advised(outcome, expected, monkeypatch):
    advice = scripted(monkeypatch, outcome)["advice"]
    assert " ".join([*advice["environment"].values(), *advice["train"], *advice["search"]]) == expected


def test_one_broken_gpu_among_several_is_named(monkeypatch):
    report = scripted(monkeypatch, lambda given: given.device == "cuda:0" and crash(), gpus=3)
    assert "Only cuda:1, cuda:2 passed" in as_text(report)


def test_without_a_reference_nothing_passes(monkeypatch):
    report = scripted(monkeypatch, lambda given: given.device == "cpu" and crash())
    assert {check["status"] for check in report["checks"]} == {"failed", "skipped"}
