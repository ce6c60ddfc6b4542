"""Create a W&B workspace that compares a project's runs, and print its address.

It shows the score and loss by variant, scores by length, attention, samples, speed and settings.
Each call saves a new view, and changes no existing one.

examples:
  seq2lab dashboard --entity my-team --project seq2lab
  seq2lab dashboard --task captioning --metric cider --json
"""

import argparse
import json
import os
import sys
from importlib.util import find_spec
from typing import Any

import yaml

from seq2lab.analysis.lengths import measured_side
from seq2lab.config.files import CONF
from seq2lab.core.commands import command
from seq2lab.data.kinds import SourceKind
from seq2lab.errors import UserError
from seq2lab.metrics.base import Metric
from seq2lab.metrics.scorer import make_metric
from seq2lab.tracking.wandb_run import LENGTHS, PROJECT
from seq2lab.tracking.wandb_session import ENVIRONMENT, STEP, allowed_mode, logged_in, reason

MOST_LINES = 50  # W&B's default of 10 would hide part of a sweep

# None lies below a key such as `data`, which `wandb agent` replaces with an option's name when it sweeps it.
SETTINGS = (
    "model.encoder.name",
    "model.attention.name",
    "model.decoder.name",
    "model.hidden_size",
    "model.dropout",
    "optimizer.lr",
)
FURTHER_SETTINGS: dict[SourceKind, tuple[str, ...]] = {
    "sentences": ("model.reverse_source", "trainer.batch_size"),
    "documents": ("model.output.name", "loss.coverage", "trainer.batch_tokens"),
    "symbols": ("model.encoder.layers", "trainer.batch_size"),
    "pictures": ("model.encoder.grid", "model.context_gate", "trainer.batch_size"),
}
OVER_SEEDS: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "minmax"}
SCORED = "on the scored share of the set"  # a large validation set is sampled until training ends


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", metavar="E", help="default: WANDB_ENTITY, else your default team")
    add("--project", metavar="P", help="default: WANDB_PROJECT, else seq2lab")
    tasks = sorted(path.stem for path in CONF.glob("task/*.yaml"))
    add("--task", choices=tasks, default="translation", help="the runs' task; default: translation")
    add("--metric", metavar="NAME", help="the runs' validation.select_by; default: the task's first metric")
    add("--json", action="store_true", help="print the workspace and create nothing; needs no account")


def run(args: argparse.Namespace) -> None:
    if not find_spec("wandb_workspaces"):
        install = command(sys.executable, "-m", "pip", "install", "wandb-workspaces")
        raise UserError(f"The dashboard needs one more package. Install it with: {install}")
    os.environ.update(ENVIRONMENT)
    config = yaml.safe_load((CONF / "task" / f"{args.task}.yaml").read_bytes())
    task = config.get("task", config)  # a file that sets other sections too names its own
    view = workspace(make_metric(args.metric or task["metrics"][0]), task["source"])
    if args.json:
        spec = view._to_model().spec  # the library has no public way to serialise without saving
        print(json.dumps(spec.model_dump(mode="json", by_alias=True, exclude_none=True), indent=2))
    else:
        print(_save(view, args.entity, args.project))


def _save(view: Any, entity: str | None, project: str | None) -> str:
    """Returns its address. The default entity and project are those of a training run."""
    import wandb

    user = wandb.setup().settings
    view.project = project or user.project or PROJECT
    try:
        if not logged_in(user):  # the library would prompt for a key
            raise UserError(
                f"You are not logged in to W&B. Log in with `{command('wandb', 'login')}`, "
                "or add --json to see what would be created."
            )
        if allowed_mode(user) != "online":
            raise UserError(
                f"W&B's mode is {user.mode}, so nothing was sent. "
                f"Unset WANDB_MODE, or run `{command('wandb', 'online')}` in this folder."
            )
        if not (entity := entity or user.entity or wandb.Api().default_entity):
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        view.entity = entity
        return view.save().url
    except wandb.errors.AuthenticationError as error:
        raise UserError(
            f"W&B did not let you in ({reason(error)}). "
            f"Check the network, or log in again with: {command('wandb', 'login', '--relogin')}"
        ) from None
    except UserError:
        raise
    except Exception as error:  # the library's errors have no common class
        raise UserError(
            f"W&B did not save the dashboard in the project {view.project} ({reason(error)}). "
            "Check --entity and --project. A project exists once a run has been uploaded to it."
        ) from None
    finally:
        wandb.teardown()


def workspace(metric: Metric, kind: SourceKind) -> Any:
    """What the dashboard shows. The library accepts any key, so a test checks these against a run's."""
    import wandb_workspaces.reports.v2 as wr
    import wandb_workspaces.workspaces as ws

    def lines(title: str, key: str, x: str = STEP) -> wr.LinePlot:
        return wr.LinePlot(title=title, x=x, y=[key], max_runs_to_show=MOST_LINES, **OVER_SEEDS)

    def bars(title: str, key: str) -> wr.BarPlot:
        return wr.BarPlot(title=title, metrics=[key], max_bars_to_show=MOST_LINES, **OVER_SEEDS)

    name, label = metric.name, metric.label
    settings, side = map(wr.Config, SETTINGS + FURTHER_SETTINGS[kind]), measured_side(kind)
    axes: list[Any] = [*settings, *map(wr.SummaryMetric, ["parameters", f"val/best_{name}"])]
    panels: dict[str, list[Any]] = {
        f"{label} and loss": [
            lines(f"Validation {label}, {SCORED}", f"val/{name}"),
            lines(f"Validation loss, {SCORED}", "val/loss"),
            lines("Scored share of the validation set; below 1 it is a sample", "val/share_of_set"),
            lines("Training loss", "train/loss"),
            bars(f"Best validation {label}", f"val/best_{name}"),
            bars(f"Test {label}", f"test/{name}"),
            wr.CustomChart(
                query={"summaryTable": {"tableKey": LENGTHS}},
                chart_name="wandb/line/v0",
                chart_fields={"x": f"{side}_length", "y": f"test_{name}"},
                chart_strings={"title": f"Test {label} by {side} length"},
            ),
        ],
        "Attention and samples": [
            wr.MediaBrowser(
                title="Attention over training",
                media_keys=["val/attention"],
                grid_x_axis="step",
                grid_y_axis="run",
            ),
            wr.WeavePanelSummaryTable(table_name="val/samples"),
        ],
        "Speed": [
            lines("Tokens per second", "train/tokens_per_second"),
            bars("Tokens per second, whole run", "tokens_per_second"),
            lines(f"Validation {label} by training time, {SCORED}", f"val/{name}", x="train_seconds"),
        ],
        "Settings": [
            wr.ParallelCoordinatesPlot(
                title=f"Settings and best validation {label}",
                columns=[wr.ParallelCoordinatesPlotColumn(axis) for axis in axes],
            )
        ],
        "Comparisons": [
            wr.WeavePanelSummaryTable(table_name="comparison/table"),
            wr.MediaBrowser(title="Report", media_keys=["comparison/page"]),
        ],
    }
    return ws.Workspace(
        entity="",
        project="",
        name="seq2lab",
        sections=[ws.Section(name=title, panels=shown, is_open=True) for title, shown in panels.items()],
        settings=ws.WorkspaceSettings(x_axis=STEP, max_runs=MOST_LINES),
        # The panels follow this grouping. By variant alone, two sweeps on different corpora would be pooled.
        runset_settings=ws.RunsetSettings(groupby=[ws.Metric("Group"), ws.Config("variant")]),
    )
