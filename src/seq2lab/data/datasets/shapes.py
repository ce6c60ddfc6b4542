"""Synthetic scenes of one to three coloured shapes, with captions and known positions.

Each object lies straight below the one before it or straight to its right. The caption names them in that
order, from the top left: "a red circle above a blue square left of a green cross". So each picture has
exactly one caption, and a perfect score is possible.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from seq2lab.data.datasets.dice import Dice
from seq2lab.data.pairs import Pair

SIZE = 64  # of a picture's side, in pixels like every length here
BACKGROUND = (235, 235, 235)
COLOURS = {
    "red": (220, 30, 30),
    "green": (20, 160, 50),
    "blue": (30, 80, 230),
    "yellow": (240, 190, 0),
    "purple": (160, 40, 190),
    "black": (20, 20, 20),
}
SHAPES = ("circle", "square", "triangle", "cross")

_COUNTS = (1, 2, 2, 2, 3, 3, 3)  # of objects, each as often as it is to be drawn
_SIDES = range(17, 23)  # over two cells of an 8 x 8 grid, so that some cell lies wholly inside each box
_GAPS = range(4, 21)  # between two objects
_OFFSETS = range(-3, 4)  # from their common axis, too small to leave a relation in doubt
_SUPERSAMPLING = 8


class SceneObject(NamedTuple):
    """A coloured shape in a square, whose corner and side are in pixels."""

    colour: str
    shape: str
    left: int
    top: int
    side: int

    @property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom, as shares of the picture."""
        right, bottom = self.left + self.side, self.top + self.side
        return self.left / SIZE, self.top / SIZE, right / SIZE, bottom / SIZE


class Scene(NamedTuple):
    """Objects in the order in which the caption names them."""

    objects: tuple[SceneObject, ...]

    @property
    def caption(self) -> str:
        return " ".join(word for word, _ in self.words)

    @property
    def words(self) -> list[tuple[str, SceneObject | None]]:
        """Each word of the caption, with the object that it names if it is a colour or a shape."""
        words: list[tuple[str, SceneObject | None]] = []
        for index, item in enumerate(self.objects):
            if index:
                before = self.objects[index - 1]
                relation = ["above"] if before.top + before.side <= item.top else ["left", "of"]
                words += [(word, None) for word in relation]
            words += [("a", None), (item.colour, item), (item.shape, item)]
        return words

    def draw(self) -> Image.Image:
        picture = Image.new("RGB", (SIZE, SIZE), BACKGROUND)
        for item in self.objects:
            picture.paste(COLOURS[item.colour], (item.left, item.top), _mask(item.shape, item.side))
        return picture


def scenes(seed: int, train_size: int, held_out_size: int) -> dict[str, list[Scene]]:
    """The splits "train", "valid" and "test". A scene occurs once in all three."""
    dice = Dice(seed)
    drawn: dict[Scene, None] = {}
    while len(drawn) < 2 * held_out_size + train_size:
        drawn[_scene(dice)] = None
    # Held-out scenes come first, so that runs on different amounts of training data share their test set.
    held_out, train = list(drawn)[: 2 * held_out_size], list(drawn)[2 * held_out_size :]
    return {"train": train, "valid": held_out[0::2], "test": held_out[1::2]}


def write_scenes(folder: Path, seed: int, train_size: int, held_out_size: int) -> dict[str, list[Pair]]:
    """Save each scene in `folder`, as train-00001.png and so on, and pair its path with its caption."""
    folder.mkdir(parents=True, exist_ok=True)
    splits: dict[str, list[Pair]] = {}
    for split, members in scenes(seed, train_size, held_out_size).items():
        splits[split] = []
        for number, scene in enumerate(members, 1):
            path = folder.absolute() / f"{split}-{number:05}.png"
            scene.draw().save(path, compress_level=1)
            splits[split].append(Pair(str(path), scene.caption, number))
    return splits


def _scene(dice: Dice) -> Scene:
    steps_down = [dice.chance(0.5) for _ in range(dice.pick(_COUNTS) - 1)]
    objects: list[SceneObject] = []
    for left, top, side in _layout(dice, steps_down):
        unused = [colour for colour in COLOURS if all(colour != item.colour for item in objects)]
        objects.append(SceneObject(dice.pick(unused), dice.pick(SHAPES), left, top, side))
    return Scene(tuple(objects))


def _layout(dice: Dice, steps_down: list[bool]) -> list[tuple[int, int, int]]:
    """The left, top and side of each object's square. Layouts are drawn until one fits the picture."""
    while True:
        squares = [(0, 0, dice.pick(_SIDES))]
        for down in steps_down:
            left, top, before = squares[-1]
            side = dice.pick(_SIDES)
            along, across = before + dice.pick(_GAPS), (before - side) // 2 + dice.pick(_OFFSETS)
            squares.append((left + across, top + along, side) if down else (left + along, top + across, side))
        lefts, tops, _ = zip(*squares, strict=True)
        shifts_x = range(-min(lefts), SIZE - max(left + side for left, _, side in squares) + 1)
        shifts_y = range(-min(tops), SIZE - max(top + side for _, top, side in squares) + 1)
        if shifts_x and shifts_y:
            x, y = dice.pick(shifts_x), dice.pick(shifts_y)
            return [(left + x, top + y, side) for left, top, side in squares]


@cache
def _mask(shape: str, side: int) -> Image.Image:
    """The shape in white on black, drawn larger and then reduced so that its edges are smooth."""
    large = side * _SUPERSAMPLING
    mask = Image.new("L", (large, large))
    pen, end = ImageDraw.Draw(mask), large - 1
    if shape == "circle":
        pen.ellipse((0, 0, end, end), 255)
    elif shape == "square":
        pen.rectangle((0, 0, end, end), 255)
    elif shape == "triangle":
        pen.polygon([(0, end), (end / 2, 0), (end, end)], 255)
    else:
        pen.rectangle((0, end * 0.35, end, end * 0.65), 255)
        pen.rectangle((end * 0.35, 0, end * 0.65, end), 255)
    return mask.reduce(_SUPERSAMPLING)
