"""What the W&B dashboard shows. The library accepts any key, so a test checks these against a run's."""

from typing import Any

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

from seq2lab.analysis.lengths import measured_side
from seq2lab.data.kinds import SourceKind
from seq2lab.metrics.base import Metric
from seq2lab.tracking.wandb_run import LENGTHS
from seq2lab.tracking.wandb_session import STEP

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


def workspace(entity: str, project: str, metric: Metric, kind: SourceKind) -> ws.Workspace:
    return ws.Workspace(
        entity=entity,
        project=project,
        name="seq2lab",
        sections=[
            ws.Section(name=name, panels=panels, is_open=True)
            for name, panels in _panels(metric.name, metric.label, kind).items()
        ],
        settings=ws.WorkspaceSettings(x_axis=STEP, max_runs=MOST_LINES),
        # The panels follow this grouping. By variant alone, two sweeps on different corpora would be pooled.
        runset_settings=ws.RunsetSettings(groupby=[ws.Metric("Group"), ws.Config("variant")]),
    )


def _panels(name: str, label: str, kind: SourceKind) -> dict[str, list[Any]]:
    settings, side = map(wr.Config, SETTINGS + FURTHER_SETTINGS[kind]), measured_side(kind)
    axes: list[Any] = [*settings, *map(wr.SummaryMetric, ["parameters", f"val/best_{name}"])]
    return {
        f"{label} and loss": [
            _lines(f"Validation {label}, {SCORED}", f"val/{name}"),
            _lines(f"Validation loss, {SCORED}", "val/loss"),
            _lines("Scored share of the validation set; below 1 it is a sample", "val/share_of_set"),
            _lines("Training loss", "train/loss"),
            _bars(f"Best validation {label}", f"val/best_{name}"),
            _bars(f"Test {label}", f"test/{name}"),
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
            _lines("Tokens per second", "train/tokens_per_second"),
            _bars("Tokens per second, whole run", "tokens_per_second"),
            _lines(f"Validation {label} by training time, {SCORED}", f"val/{name}", x="train_seconds"),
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


def _lines(title: str, key: str, x: str = STEP) -> wr.LinePlot:
    return wr.LinePlot(title=title, x=x, y=[key], max_runs_to_show=MOST_LINES, **OVER_SEEDS)


def _bars(title: str, key: str) -> wr.BarPlot:
    return wr.BarPlot(title=title, metrics=[key], max_bars_to_show=MOST_LINES, **OVER_SEEDS)
