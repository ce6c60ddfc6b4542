"""Reading a run folder's W&B run back from its transaction log, with W&B's own `leet inspect`."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from wandb.util import get_core_path


@dataclass
class Run:
    """History rows and the summary are flat, as in "val/attention.captions" and "val/samples.path"."""

    ids: list = field(default_factory=list)  # one for each start of the run
    name: str = ""
    group: str = ""
    project: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    step_metrics: dict = field(default_factory=dict)  # pattern of metrics -> their x axis
    exit_code: int | None = None
    images: list = field(default_factory=list)  # paths of PNG files
    tables: list = field(default_factory=list)  # {"columns": ..., "data": ...}

    @property
    def id(self):
        (only,) = set(self.ids)
        return only

    def curve(self, key):
        return [(row["trainer/global_step"], row[key]) for row in self.history if key in row]


def read_run(folder):
    """The run of the run folder `folder`, over all the times that it was started."""
    logs = sorted(Path(folder, "wandb").glob("*run-*/*.wandb"), key=lambda log: log.stat().st_mtime_ns)
    assert logs, f"no W&B run in {folder}"
    run = Run()
    for log in logs:
        for record in _records(log):
            _add(run, record["type"], record.get(record["type"], {}), log.parent / "files")
    return run


def _records(log):
    # The program behind `wandb leet`, which saves starting Python.
    command = [get_core_path(), "leet", "inspect", "--no-observability", "--json"]
    command += ["--run-file", str(log), str(log.parents[1])]
    environment = os.environ | {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def _add(run, kind, record, files):
    if kind == "run":
        run.ids.append(record["run_id"])
        run.name, run.project = record["display_name"], record["project"]
        run.group, run.tags = record.get("run_group", ""), record.get("tags", [])
        run.config = {key: value for key, value in record["config"]["update"].items() if key != "_wandb"}
    elif kind == "history":
        row = record["item"]
        run.history.append(row)
        run.images += [files / name for name in row.get("val/attention.filenames", [])]
        if "val/samples.path" in row:
            run.tables.append(json.loads((files / row["val/samples.path"]).read_text(encoding="utf-8")))
    elif kind == "summary":
        run.summary |= record.get("update", {})
    elif kind == "metric" and "step_metric" in record:
        run.step_metrics[record.get("glob_name") or record["name"]] = record["step_metric"]
    elif kind == "exit":
        run.exit_code = record.get("exit_code", 0)
