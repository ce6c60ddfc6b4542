import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text

from made_up_runs import make_sweep, sentences
from seq2lab.analysis.comparison import compare
from seq2lab.report.comparison.plots import by_length, curves, differences
from seq2lab.report.comparison.style import BASELINE, encoded, look, styled

LABELS = ["_注意力 $\\frac$", "a rather long name " * 6]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    variants = dict(zip(LABELS, [0.05, 0.4], strict=True))
    return compare([make_sweep(tmp_path_factory.mktemp("sweep"), variants, test=sentences(30))])


def test_the_length_plot_draws_means_ranges_and_counts(record):
    with styled():
        axes, below = by_length(record).axes
    for group, line, band in zip(record["groups"], axes.lines, axes.collections, strict=True):
        scores = np.array([bucket["values"] for bucket in group["by_length"]])
        assert line.get_ydata() == pytest.approx(scores.mean(1))
        assert set(band.get_paths()[0].vertices[:, 1]) == {*scores.min(1), *scores.max(1)}
    assert sum(bar.get_height() for bar in below.patches) == 30


@pytest.mark.parametrize("draw", [by_length, differences])
def test_any_label_is_drawn_as_text_inside_the_figure(record, draw):
    with warnings.catch_warnings(), matplotlib.rc_context({"text.usetex": True}), styled():
        warnings.simplefilter("error")  # as for a missing glyph
        figure = draw(record)
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert box.x0 >= 0 and box.y0 >= 0
        assert box.x1 <= figure.get_figwidth() and box.y1 <= figure.get_figheight()
        assert any(LABELS[0] in text.get_text() for text in figure.findobj(Text))
        pdf = encoded(figure, "pdf")
        assert b"NotoSansCJK" in pdf
        assert b"CreationDate" not in pdf


def test_a_mean_curve_ends_where_a_seed_stops(record):
    first, *_ = record["groups"]
    short = first["runs"][0] | {"curve": first["runs"][0]["curve"][:1]}
    with styled():
        [axes] = curves(
            record | {"groups": [first | {"runs": [short, first["runs"][1]]}]}, "step", "loss"
        ).axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[20, 3]], [[20, 3], [40, 2]], [[20, 3]]]


def test_variants_differ_without_their_colours():
    looks = [BASELINE, *map(look, range(40))]
    assert len({(each.marker, each.dashes) for each in looks}) == len(looks)
