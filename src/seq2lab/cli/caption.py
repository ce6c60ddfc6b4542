"""Describe pictures: a line for each, with its path, a tab and its caption.

A folder stands for the pictures in it, without its subfolders. A picture that cannot be read is named, and
the others are still captioned.

examples:
  seq2lab caption runs/my-run dog.jpg holiday/
  seq2lab caption runs/my-run dog.jpg --maps maps --beam-size 5
"""

import argparse
import hashlib
import logging
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from natsort import natsorted
from PIL import Image

from seq2lab.cli import options as shared
from seq2lab.cli.lines import in_windows, translations_line
from seq2lab.data.lines import printable
from seq2lab.data.pictures import check_picture, is_picture_name, open_picture
from seq2lab.errors import UserError
from seq2lab.runs.outputs import refuse_own_file

if TYPE_CHECKING:  # torch is imported once the arguments have been checked
    from seq2lab.inference.translator import Translation, Translator

log = logging.getLogger(__name__)

MARK = "seq2lab map of"  # a key in a map's header; its value stands for the picture's path
_MAP_NAME = re.compile(r".*-map(-\d+)?\.png", re.S)
_LONGEST_STEM = 50  # characters, which even at four bytes each leave a file's name room for the rest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", **shared.RUN)
    add("pictures", nargs="+", type=Path, metavar="PICTURE", help="a picture, or a folder of them")
    add("--maps", type=Path, metavar="DIR", help="draw where the model looked for each word, as NAME-map.png")
    add("--n-best", type=int, metavar="N", help="so many captions a picture, separated by tabs")
    add("--json", action="store_true", help="a JSON object a picture, with scores")
    shared.add_search_arguments(parser)


def run(args: argparse.Namespace) -> None:
    translator = shared.load_translator(args)
    if translator.task.reads_text:
        remedy = "Use seq2lab translate, or train with task=captioning."
        raise UserError(f"This model reads {translator.task.kind}. {remedy}")
    paths = [path for given in args.pictures for path in _pictures_in(given)]
    if args.maps:
        _check_folder(args.maps, paths, args.run)
    done, options = 0, shared.search_options(args)
    for path, captions in in_windows(partial(_caption, translator), paths, options, len(paths), "Captioning"):
        if not captions:
            continue
        done, item = done + 1, str(path.absolute())
        drawn = str(_draw(translator, item, captions[0], path, args.maps)) if args.maps else None
        plain = "\t".join([printable(str(path)), *(caption.text for caption in captions)])
        print(translations_line(str(path), captions, map=drawn) if args.json else plain, flush=True)
    if args.maps and done:
        log.info("Wrote %s to %s.", "1 map" if done == 1 else f"{done:,} maps", printable(str(args.maps)))
    if done < len(paths):
        raise UserError(f"{len(paths) - done:,} of {len(paths):,} could not be captioned.")


def _pictures_in(given: Path) -> list[Path]:
    """A folder without any stays in the list, to be named as a fault."""
    if not given.is_dir():
        return [given]
    inside = (path for path in given.iterdir() if is_picture_name(path) and not path.is_dir())
    return natsorted((path for path in inside if not _mark_of(path)), key=str) or [given]


def _caption(translator: "Translator", paths: list[Path], **options: Any) -> list[list["Translation"]]:
    """Nothing for a picture that cannot be read."""
    items = [_item(path, check_picture) for path in paths]
    try:
        found = translator.search(items, **options)
    except UserError:  # only decoding shows that a picture is whole, which is too slow to do twice for all
        decode = partial(open_picture, size=8)
        items = [item and _item(path, decode) for path, item in zip(paths, items, strict=True)]
        found = translator.search(items, **options)
    return [captions if item else [] for item, captions in zip(items, found, strict=True)]


def _item(path: Path, check: Callable[[Path], object]) -> str:
    """What the model reads, or a blank if the `check` fails."""
    try:
        if path.is_dir():
            raise UserError(f"There is no picture in {printable(str(path))}. Subfolders are not searched.")
        check(path)
    except UserError as fault:
        log.error("Error: %s", fault)
        return ""
    return str(path.absolute())


def _check_folder(folder: Path, pictures: Sequence[Path], run: Path) -> None:
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise UserError(f"Cannot make the folder {folder}: a file is in the way. Give --maps another.")
    for path in (folder, *(_map_path(picture, folder) for picture in pictures if folder.is_dir())):
        refuse_own_file(path, "--maps", [run])


def _draw(translator: "Translator", item: str, caption: "Translation", picture: Path, folder: Path) -> Path:
    from seq2lab.report.maps import map_figure, save_map  # matplotlib is slow to import

    if not (found := translator.attention_map(item, caption.tokens)):
        raise UserError("This model has no attention, so there are no maps. Leave out --maps.")
    path, title = _map_path(picture, folder), str(Path(*picture.parts[-2:]))
    save_map(path, map_figure(translator.task.kind, item, *found, title), {MARK: _mark_for(picture)})
    return path


def _map_path(picture: Path, folder: Path) -> Path:
    """The first name that is free, or that holds an earlier map of this very picture."""
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    paths = (folder / f"{picture.stem[:_LONGEST_STEM]}-map{ending}.png" for ending in endings)
    return next(path for path in paths if not os.path.lexists(path) or _mark_of(path) == _mark_for(picture))


def _mark_for(picture: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(picture))).hexdigest()


def _mark_of(path: Path) -> str | None:
    """None for any file but a map that this command drew."""
    if not (_MAP_NAME.fullmatch(path.name) and path.is_file()):
        return None
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get(MARK)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
