"""Choosing callbacks, an optimizer, a scheduler and a logger, in new, repeated and resumed runs."""

import os
import sys
from pathlib import Path

import hydra
import pytest
from hydra.core.config_store import ConfigStore

from interruptions import refusal
from seq2lab.cli.main import main
from seq2lab.config.files import compose
from seq2lab.runs.folder import RunFolder
from seq2lab.training import train as training

RMSPROP, CSV = "torch.optim.RMSprop", "lightning.pytorch.loggers.CSVLogger"
EXPERIMENT = f"""# @package _global_
optimizer: {{_target_: {RMSPROP}, lr: 0.01, alpha: 0.5}}
logger: {{_target_: {CSV}, save_dir: logs}}
"""


@pytest.fixture
def config_of(tmp_path, monkeypatch):
    """The config that a command would train with."""
    jobs = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "train", jobs.append)

    def config_of(*arguments):
        main(["train", *arguments])
        return jobs.pop().config

    return config_of


def stored(*overrides, name="run"):
    folder = RunFolder(Path(name))
    folder.path.mkdir()
    folder.write_config(compose(list(overrides)))
    return name


def given(section):
    return {key: value for key, value in section.items() if value is not None}


@pytest.mark.parametrize("plus", ["", "+"])
def test_a_typed_class_replaces_the_default_option(config_of, plus):
    typed = [
        f"optimizer._target_={RMSPROP}",
        "optimizer.alpha=0.5",
        f"logger._target_={CSV}",
        "logger.name=a",
    ]
    config = config_of("experiment=multi30k_best", "scheduler=cosine", *(plus + each for each in typed))
    kept = {"embedding_lr_factor": 1.0, "warmup_steps": 100}
    assert given(config["optimizer"]) == {"_target_": RMSPROP, "alpha": 0.5, **kept}
    assert config["logger"] == {"_target_": CSV, "name": "a"}


def test_an_experiments_class_replaces_the_default(config_of, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(EXPERIMENT, encoding="utf-8")
    mine = ["--config-dir", ".", "experiment=mine"]
    config = config_of(*mine, "optimizer.momentum=0.9")
    assert config["logger"] == {"_target_": CSV, "save_dir": "logs"}
    assert [config["optimizer"].get(key) for key in ("name", "lr", "betas", "momentum")] == [
        None,
        0.01,
        None,
        0.9,
    ]
    assert config["optimizer"]["weight_decay"] is None
    assert "both choose the optimizer" in refusal(config_of, *mine, "optimizer=sgd")
    other = config_of(*mine, "optimizer._target_=torch.optim.Adagrad")["optimizer"]
    assert (other["_target_"], other["lr"]) == ("torch.optim.Adagrad", 0.01)
    assert config_of(f"hydra.searchpath=[file://{tmp_path}]", "experiment=mine") == config_of(*mine)


def test_an_experiments_values_for_adamw_and_linear_reach_no_other_choice(config_of):
    usual = config_of("experiment=multi30k_best")["optimizer"]
    assert (usual["weight_decay"], usual["decay_share"]) == (0.12, 0.8)
    others = ["optimizer=adam", "scheduler=cosine"]
    assert config_of("experiment=multi30k_best", *others)["optimizer"] == compose(others)["optimizer"]
    assert config_of("optimizer.weight_decay=null", "optimizer.lr=null") == compose([])


def test_choices_on_top_of_a_stored_config(config_of):
    run = stored(
        "optimizer.warmup_steps=7", "+trainer.profiler=simple", "callbacks=ema", "callbacks.ema.decay=0.5"
    )
    config = config_of(
        "-cp", run, "optimizer=sgd", "+trainer.profiler=advanced", "callbacks=[ema,lr_monitor]"
    )
    assert config["optimizer"] == compose(["optimizer=sgd", "optimizer.warmup_steps=7"])["optimizer"]
    assert (config["trainer"]["profiler"], list(config["callbacks"])) == ("advanced", ["ema", "lr_monitor"])
    assert config["callbacks"]["ema"]["decay"] == 0.5
    config = config_of("-cp", run, "scheduler=plateau", f"optimizer._target_={RMSPROP}", "callbacks=null")
    assert given(config["optimizer"]).keys() == {"_target_", "embedding_lr_factor", "warmup_steps"}
    assert (config["scheduler"]["name"], config["callbacks"]) == ("plateau", {})


def test_what_a_resumed_run_may_change(config_of):
    first = ["optimizer=sgd", "scheduler=plateau", "callbacks=ema", "callbacks.ema.decay=0.5"]
    resume = f"resume={stored(*first)}"
    assert config_of(*first, resume) == config_of("callbacks=ema", resume) == compose(first)
    changes = ["optimizer.momentum=0.9", "scheduler.factor=0.1", "+trainer.profiler=simple", "logger=csv"]
    changes += ["+callbacks.ema.update_every_n_steps=2"]
    assert config_of(resume, *changes) == compose([*first, *changes])
    for change, message in [
        ("optimizer=adam", "keeps its optimizer, which is sgd"),
        ("optimizer.name=adam", "optimizer.name cannot be set by itself"),
        (f"+optimizer._target_={RMSPROP}", "keeps its optimizer, which is sgd"),
        ("scheduler=cosine", "keeps its scheduler, which is plateau"),
        ("optimizer.betas=[0.9,0.9]", "optimizer=sgd cannot use optimizer.betas"),
        ("trainer.profiler=simple", "needs a plus"),
    ]:
        assert message in refusal(config_of, resume, change)


def test_the_callers_process_is_as_before(config_of, tmp_path):
    (tmp_path / "own.yaml").write_text("answer: 42", encoding="utf-8")
    (tmp_path / "mine.yaml").write_text("grid: {seed: [1]}", encoding="utf-8")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.2"):
        ConfigStore.instance().repo.pop("sweep", None)
        before = list(sys.argv), dict(os.environ), ConfigStore.instance().list("")
        config_of("+hydra.job.env_set.CARD=1")
        refusal(config_of, "sweep=mine.yaml", "lrr=1")
        assert (sys.argv, os.environ, ConfigStore.instance().list("")) == before
        assert hydra.compose("own") == {"answer": 42}
        assert str(hydra.version.getbase()) == "1.2"
