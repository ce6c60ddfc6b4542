"""Picture files, decoded to upright RGB by Pillow, and known by their content whatever their names."""

import os
import re
import stat
import struct
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from seq2lab.core.progress import progress
from seq2lab.data.cache import file_digest
from seq2lab.data.lines import clean, printable
from seq2lab.data.pairs import Pair
from seq2lab.errors import UserError

MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
MAX_PICTURE_BYTES = 256 << 20

# Pillow opens more formats than these, but it hands some to another program, such as EPS to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif", ".jxl"),  # not read, but photos all the same: a folder's listing must not skip them
}
_CONVERT = "Convert it to JPEG, PNG or WebP."
_SMALLER = "Save a smaller copy."
_DAMAGED = "is damaged or cut short. Copy or download it again."
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError, struct.error)

_HEADROOM = 2  # averaging whole blocks of pixels stops at this multiple of the size; bicubic does the rest
_BAND_PIXELS = 1 << 20  # converted to RGB at a time
_WARNINGS = threading.Lock()  # catch_warnings changes a global, and pictures may be read in threads

_MOST_NAMED = 5


def is_picture_name(path: Path) -> bool:
    """Whether a file in a folder is meant as a picture. Hidden ones, such as macOS's ._NAME.jpg, are not."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def check_picture(path: Path | BinaryIO) -> Image.Image:
    """Refuse what the header alone shows: a missing file, another format, or a picture past the limits.

    The image that is returned has a size and a format, but no pixels.
    """
    with _opened(path) as image:
        return image


def pixels(path: Path | BinaryIO, size: int) -> NDArray[np.uint8]:
    """The whole upright picture, squashed to a square: [3,size,size]."""
    return np.asarray(open_picture(path, size, square=True)).transpose(2, 0, 1).copy()


def open_picture(path: Path | BinaryIO, size: int, square: bool = False) -> Image.Image:
    """The upright RGB picture or first frame, shrunk to a shorter side of `size`, or made such a `square`."""
    with _opened(path) as image:
        # A JPEG can be decoded at 1/2, 1/4 or 1/8 of its size. Its last row and column are then fractions.
        drafted = image.draft(None, (_HEADROOM * size, _HEADROOM * size))
        image.load()
        width, height = drafted[1][2:] if drafted else image.size
        scale = min(1, size / min(width, height))
        wanted = (size, size) if square else (round(width * scale), round(height * scale))
        across = max(1, int(width / wanted[0] / _HEADROOM))
        down = max(1, int(height / wanted[1] / _HEADROOM))
        reduced = _reduced_rgb(image, across, down)
        picture = reduced.resize(wanted, Image.Resampling.BICUBIC, (0, 0, width / across, height / down))
        picture.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _reduced_rgb(image: Image.Image, across: int, down: int) -> Image.Image:
    """The mean of each block of pixels. It works band by band, so that a large picture is never copied."""
    reduced = Image.new("RGB", (-(-image.width // across), -(-image.height // down)))
    rows = down * max(1, _BAND_PIXELS // (image.width * down))
    white = _white_level(image)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        reduced.paste(_rgb(band, white).reduce((across, down)), (0, top // down))
    return reduced


def _white_level(image: Image.Image) -> float | None:
    """The value of white in a grey picture of more than 8 bits, which Pillow would clip at 255."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF"):
        return 65535
    if image.mode not in ("I", "F"):
        return None
    brightest = cast(float, image.getextrema()[1])  # 32 bits have no agreed range
    return next((level for level in (1, 255, 65535) if brightest <= level), brightest)


def _rgb(image: Image.Image, white: float | None) -> Image.Image:
    """What is transparent lies over white."""
    if white is not None:
        values = np.asarray(image, np.float32)
        values = np.where(values == image.info.get("transparency", np.nan), white, values)
        image = Image.fromarray(np.nan_to_num(values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _orientation(image: Image.Image) -> object:
    """Like a viewer, this takes a picture with damaged EXIF data as it is stored."""
    with _quietly(), suppress(SyntaxError, ValueError, struct.error):
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    return 1


@contextmanager
def _opened(path: Path | BinaryIO) -> Iterator[Image.Image]:
    """The picture with only its header read. What goes wrong in decoding it becomes a message too."""
    name = printable(str(path if isinstance(path, Path) else getattr(path, "name", "The picture")))
    with _open_file(path, name) if isinstance(path, Path) else nullcontext(path) as stream:
        if stream.seek(0, os.SEEK_END) > MAX_PICTURE_BYTES:
            raise UserError(f"{name} is larger than the limit of {MAX_PICTURE_BYTES >> 20} MB. {_SMALLER}")
        try:
            with _quietly():
                image = Image.open(stream, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            yield image
        except Image.DecompressionBombError:
            limits = f"{MAX_PIXELS // 10**6} megapixels, or of {MAX_SIDE:,} pixels on a side"
            raise UserError(f"{name} is larger than the limit of {limits}. {_SMALLER}") from None
        except Image.UnidentifiedImageError:
            stream.seek(0)
            raise UserError(f"{name} {_why_unreadable(stream.read(256))}") from None
        except MemoryError:
            raise UserError(f"{name} does not fit in memory. {_SMALLER}") from None
        except _DECODING_ERRORS:
            raise UserError(f"{name} {_DAMAGED}") from None


def _open_file(path: Path, name: str) -> BinaryIO:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe could wait for ever
            raise UserError(f"{name} is {'a folder' if path.is_dir() else 'not a file'}. Name a picture.")
        return path.open("rb")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UserError(f"There is no picture {name}. Check its name and its folder.") from None
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror}.") from None


def _why_unreadable(start: bytes) -> str:
    """The cause and the remedy, by the first bytes of a file that Pillow does not know."""
    if not start:
        return "is empty. Copy or download it again."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the picture itself. Run `git lfs pull` in its repository."
    if re.match(rb"....ftyp(hei|hev|mif1|msf1)", start, re.S):
        return f"is a HEIC picture, which cannot be read. {_CONVERT}"
    if re.match(rb"\s*<(!doctype html|html)", start, re.I):
        return "is a web page, not a picture. Download the picture again."
    if re.match(rb"\xff\xd8|\x89PNG|RIFF....WEBP|....ftypavi|GIF8|II\*\0|MM\0\*", start, re.S):
        return _DAMAGED
    return f"is not a picture in a format that can be read. {_CONVERT}"


@contextmanager
def _quietly() -> Iterator[None]:
    """Pillow warns of odd metadata, and of sizes that the limits here allow."""
    with _WARNINGS, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class Picture(NamedTuple):
    """A picture's file, and the SHA-256 of its bytes."""

    path: Path
    digest: str

    @classmethod
    def at(cls, path: Path) -> "Picture":
        check_picture(path)
        return cls(path, file_digest(path))


class Pictures(list[Picture]):
    """The picture of each training pair. All have one length, so batches are sorted by caption alone."""

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.zeros(len(self), dtype=np.int64)


class ImageIndex:
    """Its `pairs` have digests in place of paths, and so are split and compared as if they were words."""

    def __init__(self, splits: Mapping[str, Iterable[Pair]]) -> None:
        given = {name: list(pairs) for name, pairs in splits.items()}
        by_path = _identify([pair.source for pairs in given.values() for pair in pairs if clean(pair.target)])
        self.by_digest = {picture.digest: picture for picture in reversed(by_path.values())}
        # A picture without any caption cannot be scored. In training it stays, to be counted as blank.
        digests = {path: picture.digest for path, picture in by_path.items()}
        self.pairs: dict[str, list[Pair]] = {}
        for name, pairs in given.items():
            kept = (pair for pair in pairs if name == "train" or clean(pair.target))
            self.pairs[name] = [pair._replace(source=digests.get(pair.source, "")) for pair in kept]

    def with_paths(self, pairs: Iterable[Pair]) -> list[Pair]:
        return [pair._replace(source=str(self.by_digest[pair.source].path)) for pair in pairs]


def _identify(paths: list[str]) -> dict[str, Picture]:
    """Several faults are named at once, so that one attempt shows whether a file or the folder is wrong."""
    found, faults, distinct = {}, [], dict.fromkeys(paths)
    for path in progress(distinct, "Checking pictures", len(distinct), unit="pictures"):
        try:
            found[path] = Picture.at(Path(path))
        except UserError as fault:
            faults.append(str(fault))
    if faults:
        count = f"{len(faults):,} of the corpus's {len(distinct):,} pictures cannot be read."
        remedy = "Mend them, or remove their captions." if found else "Name their folder with data.images."
        raise UserError("\n".join([f"{count} {remedy}", *faults[:_MOST_NAMED]]))
    return found
