import io
import os
import random
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile

from seq2lab.data import pictures as files
from seq2lab.data.pictures import check_picture, is_picture_name, open_picture, pixels
from seq2lab.errors import UserError

CORNERS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [90, 90, 90]]], np.uint8)


def quarters(width=96, height=64):
    return Image.fromarray(CORNERS).resize((width, height), Image.Resampling.NEAREST)


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream


def corners(stream):
    """The colour near the middle of each quarter: [2,2,3]."""
    return pixels(stream, 16)[:, 3::9, 3::9].transpose(1, 2, 0).astype(int)


def png_header(width, height):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "PPM")),
        *[("PNG", "P"), ("GIF", "P"), ("PNG", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("TIFF", "YCbCr")],
    ],
)
def test_formats_and_modes_show_the_same_colours(kind, mode):
    if mode == "YCbCr" and int(Image.__version__.split(".")[0]) < 13:
        pytest.skip("an older Pillow cannot read its own uncompressed YCbCr")
    image = quarters().quantize() if mode == "P" else quarters().convert(mode)
    assert np.abs(corners(saved(image, kind)) - CORNERS).max() <= 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_picture_upright(kind, orientation):
    upright = np.asarray(quarters())
    # Where the stored first row and first column lie in the scene, by the EXIF standard.
    rows, columns = {1: (1, 1), 2: (1, -1), 3: (-1, -1), 4: (-1, 1)}[(orientation - 1) % 4 + 1]
    stored = upright[::rows, ::columns]
    stored = stored.transpose(1, 0, 2) if orientation > 4 else stored
    exif = Image.Exif()
    exif[0x0112] = orientation
    stream = saved(Image.fromarray(stored), kind, exif=exif)
    assert np.abs(corners(stream) - CORNERS).max() <= 8
    assert open_picture(stream, 32).size == (48, 32)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"nonsense", b"II*\0\x08\0\0\0\x09\0\x12", b"II*\0"])
@pytest.mark.filterwarnings("error")
def test_damaged_exif_leaves_a_picture_as_it_is(kind, exif):
    assert np.abs(corners(saved(quarters(), kind, exif=b"Exif\0\0" + exif)) - CORNERS).max() <= 8


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        *[("PNG", "u1", 255), ("JPEG", "u1", 255), ("PNG", "<u2", 65535), ("PPM", "<u2", 65535)],
        *[("TIFF", ">u2", 65535), ("TIFF", "i4", 65535), ("TIFF", "f4", 1), ("TIFF", "f4", 255)],
    ],
)
def test_grey_of_any_depth_is_scaled(kind, dtype, white):
    shares = np.array([[0, 0.2], [0.4, 0.8]])
    image = Image.fromarray(np.kron(shares * white, np.ones((32, 48))).astype(dtype))
    assert np.abs(corners(saved(image, kind)) - shares[..., None] * 255).max() <= 1


def test_what_is_transparent_lies_over_white():
    palette = Image.new("P", (8, 8), 1)
    palette.putpalette([9, 9, 9, 0, 0, 0])
    for stream, expected in [
        (saved(Image.new("RGBA", (8, 8), (255, 0, 0, 51)), "PNG"), [255, 204, 204]),
        (saved(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "WEBP"), 255),
        (saved(Image.new("LA", (8, 8), (0, 51)), "PNG"), 204),
        (saved(palette, "PNG", transparency=bytes([255, 51])), 204),
        (saved(palette, "GIF", transparency=1), 255),
        (saved(Image.new("RGB", (8, 8), (1, 2, 3)), "PNG", transparency=(1, 2, 3)), 255),
        (saved(Image.new("I;16", (8, 8), 700), "PNG", transparency=700), 255),
    ]:
        assert (corners(stream) == expected).all()


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "TIFF", "MPO"])
def test_the_first_of_several_frames_counts(kind):
    stream = saved(quarters(), kind, save_all=True, append_images=[Image.new("RGB", (96, 64))])
    assert np.abs(corners(stream) - CORNERS).max() <= 8


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (31, 40), (333, 517), (1203, 901)])
def test_the_whole_picture_is_squashed_as_by_one_bicubic_resize(kind, size, monkeypatch):
    monkeypatch.setattr(files, "_BAND_PIXELS", 5000)
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    stream = saved(blobs.resize(size, Image.Resampling.BICUBIC), kind)
    expected = np.asarray(Image.open(stream).resize((32, 32), Image.Resampling.BICUBIC)).transpose(2, 0, 1)
    found = pixels(stream, 32)
    assert found.dtype == np.uint8 and found.shape == (3, 32, 32) and found.flags.writeable
    assert np.abs(found.astype(int) - expected).mean() < 1.5
    scale = min(1, 32 / min(size))
    assert open_picture(stream, 32).size == (round(size[0] * scale), round(size[1] * scale))


def test_fine_stripes_become_grey():
    stripes = Image.fromarray(np.tile(np.array([0, 255], np.uint8), (640, 320)))
    assert np.abs(pixels(saved(stripes, "PNG"), 16).astype(int) - 128).max() <= 2


def test_a_large_jpeg_is_decoded_at_an_eighth_of_its_size(monkeypatch):
    stream, decoded = saved(quarters(2400, 1600), "JPEG"), []
    prepare = ImageFile.ImageFile.load_prepare
    monkeypatch.setattr(
        ImageFile.ImageFile, "load_prepare", lambda self: (decoded.append(self.size), prepare(self))
    )
    check_picture(stream)
    assert decoded == []
    assert open_picture(stream, 64).size == (96, 64)
    assert decoded == [(300, 200)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIC.*Convert it"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(99), "HEIC.*Convert it"),
        (b"\n<!DOCTYPE html><p>Not found", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture in a format"),
        (b"\xff\xd8\xff\xe0\0\x10JF", "damaged or cut short"),
        (png_header(11_000, 11_000), "limit of 120 megapixels"),
        (png_header(60_000, 60_000), "limit of 120 megapixels"),
        (png_header(1, 70_000), "65,535 pixels on a side"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_the_header_shows_is_refused_by_name(tmp_path, data, message):
    path = tmp_path / "photo.jpg"
    path.write_bytes(data)
    for read in (check_picture, lambda path: pixels(path, 8)):
        with pytest.raises(UserError, match=rf"photo\.jpg .*{message}"):
            read(path)


def test_files_that_are_missing_or_too_large(tmp_path):
    with (tmp_path / "large.png").open("wb") as file:
        file.truncate(files.MAX_PICTURE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.png")
    for name, message in [
        ("none.png", r"no picture .*none\.png"),
        ("large.png", "limit of 256 MB"),
        ("pipe.png", "not a file"),
        ("", "is a folder"),
    ]:
        with pytest.raises(UserError, match=message):
            check_picture(tmp_path / name)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM"])
@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
def test_damage_gives_a_picture_or_a_message(kind):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8))
    data, dice = saved(noise, kind).getvalue(), random.Random(0)
    with pytest.raises(UserError, match="The picture is damaged or cut short"):
        pixels(io.BytesIO(data[: len(data) * 2 // 3]), 8)
    for _ in range(40):
        changed = bytearray(data)
        changed[dice.randrange(200)] = dice.randrange(256)
        with suppress(UserError):
            assert pixels(io.BytesIO(changed), 8).shape == (3, 8, 8)


def test_a_folder_lists_its_pictures_even_those_that_will_be_refused():
    names = ["a.JPG", "b.webp", "c.HEIC", "._a.JPG", ".DS_Store", "notes.txt", "jpg"]
    assert [name for name in names if is_picture_name(Path("photos", name))] == names[:3]
