import itertools
import logging
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imread

from seq2lab.report import fonts
from seq2lab.report.attention_map import attention_figure
from seq2lab.report.maps import save_map

# Matplotlib warns of every character that it has no glyph for.
pytestmark = pytest.mark.filterwarnings("error")


def drawn(source, target, weights=None, title=""):
    """The figure's pixels, and the box of each of its texts."""
    weights = np.zeros((len(target), len(source))) if weights is None else weights
    figure = attention_figure(source, target, weights, title)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    boxes = {text.get_text(): text.get_window_extent() for text in figure.axes[0].texts}
    return np.array(canvas.buffer_rgba())[..., :3], boxes


def test_the_dark_cell_is_where_its_two_labels_cross():
    source, target = [" a", " b", " c"], [" w", " x", " y", " z"]
    weights = np.zeros((4, 3))
    weights[0, 1] = weights[3, 0] = 1
    pixels, boxes = drawn(source, target, weights)
    for (t, row), (s, column) in itertools.product(enumerate("wxyz"), enumerate("abc")):
        x, y = boxes[column].intervalx.mean(), len(pixels) - boxes[row].intervaly.mean()
        assert (pixels[int(y), int(x)].mean() < 100) == bool(weights[t, s])


@pytest.mark.parametrize("length", [3, 25, 80])
def test_every_label_is_whole_and_clear_of_the_next(length):
    source, target = ([f" {word}{i}" for i in range(length)] for word in ("Wordy", "mot"))
    pixels, boxes = drawn(source, target, title="A title that is wider than a small map")
    assert {piece.strip() for piece in source + target} <= set(boxes)
    for box in boxes.values():
        assert 0 <= box.x0 < box.x1 <= pixels.shape[1]
        assert 0 <= box.y0 < box.y1 <= pixels.shape[0]
    assert not any(boxes[a.strip()].overlaps(boxes[b.strip()]) for a, b in itertools.pairwise(target))


def test_a_huge_map_has_a_bounded_size():
    pixels, boxes = drawn([f"{i}" + "W" * 999 for i in range(600)], [" mot"] * 600, title="long " * 999)
    assert max(pixels.shape) < 1800
    assert len(boxes) < 150


def test_users_text_stays_text(caplog):
    pieces = ["$x^$", r"$\oops{$", "<b>&amp;", "a\nb\x00", "\u202eabc", " ", "\U0010fffd", "ไทย", "\ud800"]
    with caplog.at_level(logging.WARNING):
        _, boxes = drawn(pieces, pieces, title="$5 and $6 \\")
    assert {"$x^$", r"$\oops{$", "<b>&amp;", r"a\nb\x00", r"\u202eabc", "␣", "$5 and $6 \\"} <= set(boxes)
    assert all(record.name == fonts.log.name for record in caplog.records)


def test_chinese_characters_have_their_own_glyphs():
    pictures = [drawn([" a"], [character])[0].tobytes() for character in "这说們한�"]
    assert len(set(pictures)) == 5


def test_latin_text_does_not_import_the_font_package():
    code = "import sys, seq2lab.report.fonts as f; f.drawable('é')"
    code += "; sys.exit('noto_cjk_sans_jp_regular' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_further_bytes_of_a_character_are_no_spaces_and_no_words():
    pieces = ["龘", "", "", "a"]
    labels = set(drawn(pieces, pieces)[1])
    assert "…" in labels
    assert "␣" not in labels
    rules = attention_figure(pieces, [" a"], np.zeros((1, 4))).axes[0].collections[1].get_segments()
    xs = np.array([start[0] for start, end in rules if start[0] == end[0]])
    assert 4 * (xs - xs[0]) / np.ptp(xs) == pytest.approx([0, 3, 4])


def test_a_chinese_source_piece_reads_downwards():
    _, boxes = drawn(["我们", "</s>"], [" We"])
    assert boxes["我"].y0 > boxes["们"].y0


@pytest.mark.parametrize(("source", "target"), [([" a", "b"], [" c"]), ([" a"], []), ([], [])])
def test_saving_writes_the_figure_and_leaves_matplotlib_as_it_was(tmp_path, source, target):
    before = matplotlib.rcParams.copy()
    path = tmp_path / "new folder" / "map.png"
    save_map(path, attention_figure(source, target, np.zeros((len(target), len(source)))))
    assert np.array_equal((imread(path)[..., :3] * 255).round(), drawn(source, target)[0])
    assert matplotlib.rcParams.copy() == before


def test_transposed_weights_are_refused():
    with pytest.raises(ValueError, match=r"need \(1, 2\)"):
        attention_figure([" a", " b"], [" c"], np.zeros((2, 1)))


def test_a_script_without_a_font_gets_one_warning_that_names_it(monkeypatch):
    warnings = []
    monkeypatch.setattr(fonts.log, "warning", warnings.append)
    monkeypatch.setattr(fonts, "_fallbacks", list)  # a machine with no fonts of its own
    monkeypatch.setattr(fonts, "_family", fonts._family.__wrapped__)
    fonts._warn_of_script.cache_clear()
    for text in ("लड़का", "किताब", "plain"):
        fonts.drawable(text)
    assert len(warnings) == 1
    assert "Noto Sans Devanagari" in warnings[0]
