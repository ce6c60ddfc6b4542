"""Sweepers that optimise, and trials that are pruned."""

import math

import pytest
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.experimental.callback import Callback
from hydra.utils import get_class

import seq2lab
from interruptions import arguments, at_step, refusal, resume
from seq2lab.cli.main import main
from seq2lab.runs.folder import RunFolder
from seq2lab.training import train as training
from tiny import result


class TrialPruned(Exception):
    """As Optuna's."""


def prune():
    raise TrialPruned("Trial was pruned at step 1.")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Runs a multirun of Hydra's own. Returns the direction and the jobs' outcomes that its sweeper gets."""
    store, outcomes, directions = ConfigStore.instance(), [], []

    def sweeper(self, direction):
        directions.append(direction)
        basic(self, max_batch_size=None)

    Plugins.instance()  # which imports the sweepers anew
    target = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"
    basic = get_class(target).__init__
    monkeypatch.setattr(get_class(target), "__init__", sweeper)
    monkeypatch.setattr(Callback, "on_job_end", lambda *_, job_return, **__: outcomes.append(job_return))
    store.store("study", {"_target_": target, "direction": "minimize"}, group="hydra/sweeper")

    def run(*overrides):
        watch = "+hydra.callbacks.watch._target_=hydra.experimental.callback.Callback"
        main(arguments("-m", "hydra/sweeper=study", watch, f"hydra.sweep.dir={tmp_path}", *overrides))
        return directions[-1]

    yield run, outcomes
    store.repo["hydra"]["sweeper"].pop("study.yaml")


@pytest.mark.parametrize(
    ("overrides", "direction"),
    [
        ([], "maximize"),
        (["validation.select_by=loss"], "minimize"),
        (["task=transduction"], "maximize"),
        (["task.metrics=[error_rate,accuracy]"], "minimize"),
    ],
)
def test_the_sweeper_gets_the_scores_direction(study, monkeypatch, overrides, direction):
    monkeypatch.setattr(training, "train", lambda job: None)
    assert study[0](*overrides) == direction


def test_a_study_that_would_find_the_worst_or_mix_scores_is_refused(study):
    assert "would find the worst" in refusal(study[0], "hydra.sweeper.direction=minimize")
    assert "Do not sweep validation.select_by" in refusal(study[0], "validation.select_by=bleu,loss")


def test_the_sweeper_hears_of_a_failure_a_pruning_and_the_whole_sets_score(study, tmp_path):
    run, outcomes = study
    with at_step(1, prune):
        said = refusal(run, "model.layers=0,1,2", "task.metrics=[chrf]", "+trainer.limit_val_batches=1")
    assert "model.layers cannot be 0" in said
    failed, pruned, finished = outcomes
    assert failed.status == JobStatus.FAILED and pruned.return_value == -math.inf
    assert finished.return_value == result(tmp_path / "2")["valid"]["chrf"]


def test_in_python_a_pruned_trial_reaches_optuna_and_is_no_error(tmp_path, capsys):
    with at_step(1, prune), pytest.raises(TrialPruned):
        seq2lab.train(*arguments(f"hydra.run.dir={tmp_path}")[1:])
    assert "Error" not in capsys.readouterr().err and RunFolder(tmp_path).is_pruned
    assert not RunFolder(resume(tmp_path)).is_pruned


def test_optunas_own_sweeper_reports_the_best_trial(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    optuna = ["-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "task.metrics=[chrf]"]
    optuna += ["hydra.sweeper.sampler.seed=1"]
    main(arguments(*optuna, "optimizer.lr=interval(0.001,0.1)", f"hydra.sweep.dir={tmp_path}"))
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_bytes())["best_value"]
    scores = [result(tmp_path / job)["valid"]["chrf"] for job in "012"]
    assert best == max(scores) > min(scores)
    failing = arguments(*optuna, "model.layers=range(-9,0)", f"hydra.sweep.dir={tmp_path / 'failing'}")
    assert "model.layers cannot be" in refusal(main, failing)
