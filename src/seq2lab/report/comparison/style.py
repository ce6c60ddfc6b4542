"""The look of the plots, and their files: fit for print in grey, in any script, the same bytes every time."""

import io
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.lines import Line2D
from matplotlib.text import Text

from seq2lab.data.lines import printable
from seq2lab.report.fonts import drawable

Keywords = dict[str, Any]  # for matplotlib

WIDTH = 5.5  # inches: the text of a one-column paper
INK, FAINT_INK, RULE = "#1f2937", "#5d6879", "#dde3ec"
LONGEST_LABEL = 56  # characters

# Okabe and Ito's colours, which the colour-blind can tell apart, less the yellow, which is lost on white.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "o^DvP<X>ph*"
_DASHES = ((), (1.2, 1.4), (6, 1.6, 1.2, 1.6), (8, 2), (3.5, 1.4, 1.2, 1.4, 1.2, 1.4))
_SETTINGS: dict[str, Any] = {
    "font.size": 9,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "legend.handlelength": 3.4,
    "axes.titlesize": 7.5,
    "axes.titlelocation": "left",
    "axes.titlecolor": FAINT_INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.7,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "text.parse_math": False,  # users' text stays text: "$" and "\" mean nothing
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.08,
    "svg.hashsalt": "seq2lab",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), FAINT_INK),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 8.5),
}
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


class Look(NamedTuple):
    """How a variant is drawn. No two differ in colour alone."""

    colour: str
    marker: str
    dashes: tuple[float, ...]

    @property
    def line(self) -> Keywords:
        return {"linestyle": (0, self.dashes) if self.dashes else "-", "linewidth": 1.6, **self.point}

    @property
    def point(self) -> Keywords:
        edge = {"markeredgecolor": "white", "markeredgewidth": 0.6}
        size = 5.5 if self.marker in "sD" else 6.5
        return {"color": self.colour, "marker": self.marker, "markersize": size, **edge}


BASELINE = Look("#30343b", "s", (4, 2))


def look(index: int) -> Look:
    """The cycles' lengths share no factor, so no look comes twice for hundreds of variants."""
    colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)]
    return Look(colour, marker, _DASHES[index % len(_DASHES)])


def styled(width: float = WIDTH) -> AbstractContextManager[None]:
    """Make and save figures inside this, so that a user's matplotlibrc does not change them."""
    return matplotlib.style.context(["default", _SETTINGS | {"figure.figsize": (width, width)}])


def figure_width() -> float:
    """In inches, as given to `styled`."""
    return float(matplotlib.rcParams["figure.figsize"][0])


def new_figure(height: float) -> Figure:
    return Figure(figsize=(figure_width(), height), layout="constrained", facecolor="white")


def users_text(*lines: str, longest: int = LONGEST_LABEL) -> Keywords:
    """The properties of a Text that shows the `lines` in fonts that have their characters."""
    half = longest // 2  # names that are alike often differ at their ends
    short = (line if len(line) <= longest else f"{line[:half]}…{line[1 - half :]}" for line in lines)
    drawn = list(map(drawable, short))
    families = dict.fromkeys(family for _, needed in [drawable(""), *drawn] for family in needed)
    return {"text": "\n".join(shown for shown, _ in drawn), "fontfamily": list(families)}


def add_legend(figure: Figure, looks: Mapping[str, Look]) -> None:
    """Above the plot, in as many columns as fit. The figure grows, so the plot keeps its height."""
    handles = [Line2D([], [], **each.line) for each in looks.values()]
    for columns in range(min(4, len(looks)), 0, -1):
        # The names come afterwards, because a legend drops one that starts with an underscore.
        legend = figure.legend(handles, ["-"] * len(looks), loc="outside upper center", ncols=columns)
        for text, label in zip(legend.get_texts(), looks, strict=True):
            text.update(users_text(label))
        box = legend.get_window_extent()
        if box.width < 0.98 * figure_width() * figure.dpi or columns == 1:
            break
        legend.remove()
    figure.set_figwidth(max(figure_width(), box.width / figure.dpi + 0.2))
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def encoded(figure: Figure, kind: str) -> bytes:
    """The figure as a "pdf", "png" or "svg" file that needs no font of the reader's. "txt" is its label."""
    if kind == "txt":
        return f"{printable(str(figure.get_label()))}\n".encode(errors="backslashreplace")
    families = {family for text in figure.findobj(Text) for family in text.get_fontfamily()} - {"sans-serif"}
    # Publishers ask for TrueType, but other outlines, such as Noto CJK's, embed soundly only as Type 3.
    is_truetype = all(findfont(FontProperties(family=[name])).lower().endswith(".ttf") for name in families)
    file = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42 if is_truetype else 3}):
        figure.savefig(file, format=kind, dpi=300, metadata=_UNDATED[kind])
    return file.getvalue()
