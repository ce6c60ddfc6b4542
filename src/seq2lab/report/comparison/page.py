"""The page of `seq2lab compare`."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from seq2lab.data.kinds import TASKS, SourceKind
from seq2lab.report.comparison import tables
from seq2lab.report.comparison.plots import plot_files
from seq2lab.report.comparison.tables import Record
from seq2lab.report.maps import map_figure
from seq2lab.report.page import build_page
from seq2lab.report.sources import data_url, for_a_page, picture_url

PICTURE_SIZE = 280
PLOT_WIDTH = 3.6  # inches, at which a phone shows all of a plot and its text can still be read
_ABSOLUTE_PATH = r"""(?<![^\s'"(=,[])(?:[A-Za-z]:)?(?:{0}[^{0}\s'",]+){{2,}}""".format(re.escape(os.sep))


def comparison_page(record: Record, maps: Sequence[Sequence[Any]] = ()) -> str:
    """`maps` has, for the first few examples and each group, an attention map or why there is none."""
    record = _without_paths({**record, "maps": [list(row) for row in maps]})
    plots = plot_files(record, ["svg", "txt"], captions=False, width=PLOT_WIDTH)
    kind, examples = record["source_kind"], record["examples"]
    made = {
        "scores": tables.scores_table(record),
        "differences": tables.differences_table(record),
        "corpora": tables.corpora_table(record),
        "new-ngrams": tables.new_ngrams_table(record),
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
        "plots": {
            name: {"image": data_url("svg+xml", files["svg"]), "caption": files["txt"].decode()}
            for name, files in plots.items()
        },
        "examples": [each | for_a_page(each["source"], TASKS[kind], PICTURE_SIZE) for each in examples],
        "maps": [
            [_map(kind, examples[n]["source"], found) for found in row]
            for n, row in enumerate(record["maps"])
        ],
    }
    return build_page("comparison", shown)


def _without_paths(record: Record) -> Record:
    """A page is passed on, so a path keeps only as many of its last parts as tell it from the others."""
    known = (job["folder"] for job in tables.all_jobs(record))  # so they may have spaces
    folders = sorted(known, key=len, reverse=True)
    path, found = re.compile("|".join([*map(re.escape, folders), _ABSOLUTE_PATH])), set[str]()
    _changed(record, lambda text: found.update(path.findall(text)))
    parts = {each: PurePath(each).parts for each in found}

    def end(match: re.Match[str]) -> str:
        own, others = parts[match[0]], set(parts.values()) - {parts[match[0]]}
        kept = next(n for n in count(1) if all(own[-n:] != other[-n:] for other in others))
        return str(PurePath(*own[-kept:]))

    return _changed(record, lambda text: path.sub(end, text))


def _changed(value: Any, change: Callable[[str], Any]) -> Any:
    """With each of its strings changed, but for those of the test set."""
    if isinstance(value, dict):
        return {key: each if key == "examples" else _changed(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_changed(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _map(kind: SourceKind, source: str, found: Any) -> dict[str, str]:
    if isinstance(found, str):
        return {"absent": found}
    (canvas := FigureCanvasAgg(map_figure(kind, source, *found))).draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return {"image": picture_url(picture, lossless=TASKS[kind].reads_text)}
