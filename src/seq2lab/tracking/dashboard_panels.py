"""What the W&B dashboard shows. The library accepts any key, so a test checks these against a run's."""

from typing import Any

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

from seq2lab.metrics.base import Metric
from seq2lab.tracking.wandb_run import LENGTHS
from seq2lab.tracking.wandb_worker import STEP

MOST_LINES = 50  # W&B's default of 10 would hide part of a sweep

# None lies below a key such as `data`, which `wandb agent` replaces with an option's name when it sweeps it.
SETTINGS = (
    "model.encoder.name",
    "model.attention.name",
    "model.decoder.name",
    "model.reverse_source",
    "model.hidden_size",
    "model.dropout",
    "optimizer.lr",
    "trainer.batch_size",
)


def workspace(entity: str, project: str, metric: Metric) -> ws.Workspace:
    return ws.Workspace(
        entity=entity,
        project=project,
        name="seq2lab",
        sections=[
            ws.Section(name=name, panels=panels, is_open=True)
            for name, panels in _panels(metric.name, metric.label).items()
        ],
        settings=ws.WorkspaceSettings(x_axis=STEP, max_runs=MOST_LINES),
        # The panels follow this grouping. By variant alone, two sweeps on different corpora would be pooled.
        runset_settings=ws.RunsetSettings(groupby=[ws.Metric("Group"), ws.Config("variant")]),
    )


def _panels(name: str, label: str) -> dict[str, list[Any]]:
    axes: list[Any] = [*map(wr.Config, SETTINGS), *map(wr.SummaryMetric, ["parameters", f"val/best_{name}"])]
    return {
        f"{label} and loss": [
            _lines(f"Validation {label}", f"val/{name}"),
            _lines("Validation loss", "val/loss"),
            _lines("Training loss", "train/loss"),
            _bars(f"Best validation {label}", f"val/best_{name}"),
            _bars(f"Test {label}", f"test/{name}"),
            wr.CustomChart(
                query={"summaryTable": {"tableKey": LENGTHS}},
                chart_name="wandb/line/v0",
                chart_fields={"x": "source_length", "y": f"test_{name}"},
                chart_strings={"title": f"Test {label} by source length"},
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
            _lines(f"Validation {label} by training time", f"val/{name}", x="train_seconds"),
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
    return wr.LinePlot(
        title=title,
        x=x,
        y=[key],
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
        max_runs_to_show=MOST_LINES,
    )


def _bars(title: str, key: str) -> wr.BarPlot:
    return wr.BarPlot(
        title=title,
        metrics=[key],
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
        max_bars_to_show=MOST_LINES,
    )
