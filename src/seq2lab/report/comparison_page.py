"""The page of `seq2lab compare`."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg

from seq2lab.report import comparison_tables as tables
from seq2lab.report.attention_map import attention_figure
from seq2lab.report.comparison_tables import Record
from seq2lab.report.page import build_page


def render(record: Record, plots: Mapping[str, bytes], maps: Sequence[Sequence[Any]] = ()) -> str:
    """`plots` are SVG files by name.

    `maps` has, for the first few examples and each group, what `attention_figure` takes or why there is none.
    """
    made = {
        "scores": tables.scores_table(record),
        "differences": tables.differences_table(record),
        "lengths": tables.lengths_table(record, deviations=True),
        "settings": tables.settings_table(record),
        "left-out": tables.left_out_table(record),
        "runs": tables.runs_table(record),
    }
    shown = {
        **record,
        "about": tables.about(record),
        "signature": tables.signature(record),
        "tables": {name: table._asdict() for name, table in made.items()},
        "plots": {name: _data_url("svg+xml", content) for name, content in plots.items()},
        "maps": [[_map(found) for found in row] for row in maps],
    }
    return build_page("comparison", shown)


def _map(found: Any) -> dict[str, str]:
    if isinstance(found, str):
        return {"absent": found}
    file = io.BytesIO()
    FigureCanvasAgg(attention_figure(*found)).print_png(file)
    return {"image": _data_url("png", file.getvalue())}


def _data_url(kind: str, content: bytes) -> str:
    # As an image, an SVG file can run nothing and fetch nothing.
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
