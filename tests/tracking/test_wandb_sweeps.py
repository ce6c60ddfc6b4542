"""The files in sweeps/wandb/, through the command line that W&B's own agent builds of them."""

import os
from queue import Queue
from types import SimpleNamespace

import pytest
import yaml
from lightning.pytorch.utilities import rank_zero_only
from wandb import wandb_agent

from interruptions import arguments, rows, train
from seq2lab.cli.main import main
from seq2lab.config.files import SWEEPS
from seq2lab.runs.dotted import flatten
from seq2lab.training.distributed import launched_shape
from tiny import result
from wandb_records import read_run


@pytest.mark.parametrize("path", sorted(SWEEPS.glob("wandb/*.yaml")), ids=lambda path: path.stem)
def test_an_agents_command_trains_what_was_chosen_and_logs_the_metric(path, tmp_path, monkeypatch):
    sweep = yaml.safe_load(path.read_bytes())
    chosen = {key: spec.get("max") or spec["values"][1] for key, spec in sweep["parameters"].items()}
    monkeypatch.chdir(tmp_path)
    for name, value in {"SWEEP_ID": "abc", "MODE": "offline", "DIR": str(tmp_path)}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("RUN_ID", "SWEEP_PARAM_PATH"):  # the agent sets these, and they must not outlast the test
        monkeypatch.setenv(f"WANDB_{name}", "")

    # Only the server's order and the starting of the process are stood in for.
    monkeypatch.setattr(wandb_agent, "AgentProcess", SimpleNamespace)
    agent = wandb_agent.Agent(None, Queue(), sweep_id="abc")
    agent._sweep_command = sweep["command"]
    order = {key: {"value": value} for key, value in chosen.items()}
    agent._command_run({"run_id": "run1", "program": sweep["program"], "args": order})
    python, program, *overrides = agent._run_processes["run1"].command[os.name != "nt" :]
    assert python == "python" and (SWEEPS.parent / program).is_file()
    monkeypatch.setattr("seq2lab.training.resuming.affordable_sources", lambda *_: 2)
    sampled = ["trainer.max_steps=4", "trainer.val_check_interval=2"]
    main(arguments(*overrides, *sampled, "logger=wandb", "hydra.run.dir=run"))

    config = flatten(yaml.safe_load((tmp_path / "run/config.yaml").read_bytes()))
    config["model/attention"] = config["model.attention.name"]
    assert {key: config[key] for key in chosen} == chosen
    logged = read_run(tmp_path / "run")
    assert logged.id == "run1" and sweep["metric"]["goal"] == "maximize"
    # W&B's search takes the best value in a run's history, so that must hold no score of a sample.
    scores = [row[sweep["metric"]["name"]] for row in logged.history if sweep["metric"]["name"] in row]
    assert result(tmp_path / "run")["validated_on"]
    assert scores == [result(tmp_path / "run")["valid"]["bleu"]]


def test_under_srun_each_agent_trains_its_own_trial(tmp_path, monkeypatch):
    (tmp_path / "swept.yaml").write_text("seed: {value: 1}", encoding="utf-8")
    task = {"STEP_NUM_TASKS": "4", "STEP_NUM_NODES": "1", "NTASKS": "4", "PROCID": "2", "LOCALID": "2"}
    for name, value in task.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    for name, value in {"SWEEP_ID": "abc", "SWEEP_PARAM_PATH": str(tmp_path / "swept.yaml")}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    monkeypatch.setattr(rank_zero_only, "rank", 2)  # as Lightning sets it when it is imported
    assert launched_shape(1, 1) == (1, 1)
    assert rows(train(tmp_path / "run"))
