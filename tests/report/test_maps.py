"""The maps over pictures and documents, by their pixels."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import ExifTags, Image

from seq2lab.report.map_drawing import merged
from seq2lab.report.maps import map_figure
from seq2lab.report.sources import excerpt

pytestmark = pytest.mark.filterwarnings("error")


def pixels_of(figure):
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())[..., :3].astype(int)


def tiles(figure):
    """What is drawn where each copy of the picture lies."""
    pixels = pixels_of(figure)[::-1]
    boxes = [
        np.sort(image.get_window_extent().get_points(), 0).round().astype(int)
        for image in figure.axes[0].images
    ]
    return [pixels[y0:y1, x0:x1][::-1] for (x0, y0), (x1, y1) in boxes]


@pytest.mark.parametrize("brightness", [0, 80, 255])
def test_a_word_is_outlined_over_its_cell_of_the_upright_picture(tmp_path, brightness):
    stored = Image.new("RGB", (300, 150), (brightness,) * 3)
    stored.paste((255, 0, 0), (0, 0, 40, 40))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6  # turn right, which puts the red at the top right
    stored.save(tmp_path / "photo.jpg", exif=exif)
    weights = np.eye(16)[[1 * 4 + 3, 1 * 4 + 3, 3 * 4 + 0, 0]]
    figure = map_figure("pictures", str(tmp_path / "photo.jpg"), [], [" ze", "bra", " runs", "</s>"], weights)
    plain, *words = tiles(figure)
    assert plain.shape[0] / plain.shape[1] == pytest.approx(2, abs=0.02)
    assert plain[5, -5, 0] - plain[5, -5, 1] > 200
    assert {"zebra", "runs"} <= {text.get_text() for text in figure.axes[0].texts}
    for tile, (row, column) in zip(words, [(1, 3), (3, 0)], strict=True):
        yellow = np.argwhere(tile[..., 1] - tile[..., 2] > 80) / tile.shape[:2] * 4
        assert [*yellow.min(0), *yellow.max(0)] == pytest.approx([row, column, row + 1, column + 1], abs=0.1)
        middle = tuple((np.array([row + 0.5, column + 0.5]) / 4 * tile.shape[:2]).astype(int))
        assert tile[middle] == pytest.approx([brightness] * 3, abs=4)


@pytest.mark.parametrize(("size", "words"), [((4000, 9), 200), ((1, 3000), 3), ((1, 1), 0)])
def test_any_picture_and_caption_give_a_bounded_map(tmp_path, size, words):
    Image.new("L", size).save(tmp_path / "a.png")
    weights = np.full((words + 1, 4), 0.25)
    figure = map_figure("pictures", str(tmp_path / "a.png"), [], [" $x^$"] * words + ["</s>"], weights)
    assert max(figure.get_size_inches() * figure.dpi) < 2500


def test_pieces_merge_into_words_in_any_script():
    pieces = [" ", "a", "b", " c", "d", ".", " ", "猫", "", "", "狗", "</s>"]
    words, rows = merged(pieces, np.arange(12.0)[:, None])
    assert (words, rows[:, 0].tolist()) == (["ab", "cd.", "猫", "狗"], [1, 4, 7.5, 10])


def test_a_documents_word_has_the_colour_of_the_sentence_that_looked_at_it():
    source = [f" w{n}" for n in range(400)] + ["</s>"]
    target = [" One", ".", " Two", ".", "</s>"]
    figure = map_figure("documents", "", source, target, np.eye(401)[[7, 7, 300, 300, 400]])
    pixels = pixels_of(figure)[::-1]

    def shade(word):
        box = next(text for text in figure.axes[0].texts if text.get_text() == word).get_window_extent()
        assert 0 < box.x0 < box.x1 < pixels.shape[1] and 0 < box.y0 < box.y1 < pixels.shape[0]
        return 255 - pixels[int(box.intervaly.mean()), int(box.x0) - 1]

    assert not shade("w8").any() and not shade("w399").any()
    assert shade("w7").argmax() == shade("One.").argmax() != shade("Two.").argmax() == shade("w300").argmax()
    assert max(pixels.shape) < 1100


def test_an_excerpt_ends_with_a_word():
    assert excerpt("short", 9) == "short"
    assert excerpt("one two three four", 15) == "one two three …"
    assert excerpt("猫" * 20, 5) == "猫猫猫猫猫 …"
