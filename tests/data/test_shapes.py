import re
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import ndimage

from seq2lab.data.datasets.shapes import BACKGROUND, COLOURS, SHAPES, SIZE, scenes, write_scenes
from seq2lab.data.pictures import pixels


def describe(picture):
    """The caption and the boxes, worked out from the pixels alone."""
    picture = np.asarray(picture).astype(int)
    labels, _ = ndimage.label((picture != BACKGROUND).any(-1), np.ones((3, 3)))
    areas = sorted(ndimage.find_objects(labels), key=lambda area: sum(s.start + s.stop for s in area))
    words, boxes = [], []
    for rows, columns in areas:
        box = (columns.start, rows.start, columns.stop, rows.stop)
        if boxes:
            right, down = (np.add(box[:2], box[2:]) - np.add(boxes[-1][:2], boxes[-1][2:])) / 2
            assert max(right, down) > 4 * abs(min(right, down))
            words.append("above" if down > right else "left of")
        patch = picture[rows, columns]
        middle = patch[len(patch) // 2, len(patch) // 2]
        colour = next(name for name, value in COLOURS.items() if value == tuple(middle))
        filled = (patch - BACKGROUND).sum(-1) / (middle - BACKGROUND).sum()
        if filled.mean() > 0.7:
            shape = "square" if filled.mean() > 0.9 else "circle"
        else:
            shape = "triangle" if filled[-1].mean() > 0.7 else "cross"
        words.append(f"a {colour} {shape}")
        boxes.append(box)
    return " ".join(words), [tuple(edge / SIZE for edge in box) for box in boxes]


def test_the_caption_and_the_boxes_follow_from_the_picture():
    drawn = scenes(1, 300, 0)["train"]
    for scene in drawn:
        assert describe(scene.draw()) == (scene.caption, [item.box for item in scene.objects])
        named = [(word, item) for word, item in scene.words if item]
        assert named == [(word, item) for item in scene.objects for word in (item.colour, item.shape)]
    assert {len(scene.objects) for scene in drawn} == {1, 2, 3}
    words = set(re.findall(r"\w+", " ".join(scene.caption for scene in drawn)))
    assert words == {*COLOURS, *SHAPES, "a", "above", "left", "of"}


def test_no_picture_occurs_twice():
    splits = scenes(0, 6000, 500)
    assert {name: len(split) for name, split in splits.items()} == {"train": 6000, "valid": 500, "test": 500}
    single = [scene for scene in chain(*splits.values()) if len(scene.objects) == 1]  # the likeliest to recur
    assert len({scene.draw().tobytes() for scene in single}) == len(single)


def test_the_seed_alone_decides_the_held_out_scenes():
    assert scenes(0, 10, 5)["test"] == scenes(0, 50, 5)["test"] != scenes(1, 10, 5)["test"]


def test_written_scenes_read_back_exactly(tmp_path):
    written = write_scenes(tmp_path / "new", 3, 4, 2)
    assert Path(written["train"][0].source) == tmp_path / "new/train-00001.png"
    for name, split in scenes(3, 4, 2).items():
        for pair, scene in zip(written[name], split, strict=True):
            assert pair.target == scene.caption
            assert (pixels(Path(pair.source), SIZE).transpose(1, 2, 0) == np.asarray(scene.draw())).all()
