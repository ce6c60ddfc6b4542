import gzip
import io
import os
import random
import subprocess
import sys
import unicodedata

import pytest

from seq2lab.data.lines import clean, printable, read_lines, read_parallel, stream_lines
from seq2lab.errors import UserError


def lines_of(data, **options):
    return list(stream_lines(io.BytesIO(data), "input", **options))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_lines_come_back_whatever_their_ends(end, encoding):
    rng = random.Random(0)
    for _ in range(30):
        lines = ["".join(rng.choices("aé猫 \t\u2028\x85\x0c", k=rng.randint(0, 8))) for _ in range(20)] + [
            "z"
        ]
        text = rng.choice(["", "\ufeff"]) + end.join(["a", *lines]) + rng.choice(["", end])
        assert lines_of(text.encode(encoding), encoding=encoding, limit=8) == ["a", *lines]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\n", [""]),
        (b"a\rb\nc\n", ["a\rb", "c"]),
        (b"a\rb\rc\nd\n", ["a\rb\rc", "d"]),
        (b"a\n\xef\xbb\xbfb\n", ["a", "b"]),
    ],
)
def test_edges(data, expected):
    assert lines_of(data) == expected


@pytest.mark.parametrize(
    "data", [b"a\rb", b"a\rb\r", b"a\rb\n", b"a\r" * 9 + b"b\nc\n", b"a\r" * 99_000], ids=len
)
def test_lines_that_end_in_cr_are_refused(data):
    with pytest.raises(UserError, match="ends its lines with CR"):
        lines_of(data)


def test_bad_bytes_name_their_line_and_the_option():
    with pytest.raises(UserError, match=r"input, line 5001 .*data.encoding or --encoding"):
        lines_of(b"fine\n" * 5000 + "thé\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("saved", "given"), [("utf-16", "utf-8"), ("utf-16-le", "utf-8"), ("utf-8", "utf-16")]
)
def test_utf_16_is_not_mistaken(saved, given):
    with pytest.raises(UserError, match="line 1 is not"):
        lines_of("one\ntwo\n".encode(saved), encoding=given)


@pytest.mark.parametrize("saved", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("given", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["The cat.", "Кошка", "बिल्ली सो रही है\nहाँ\n", "a\r\nb\r\n"])
def test_utf_16_in_any_script_is_not_mistaken(saved, given, text):
    with pytest.raises(UserError, match="is not"):
        lines_of(text.encode(saved), encoding=given)


def test_a_stray_nul_is_only_a_character():
    assert lines_of(b"The cat\0\n\0The dog\n") == ["The cat\0", "\0The dog"]


@pytest.mark.parametrize("encoding", ["utf-9", "hex"])
def test_unknown_encoding(encoding):
    with pytest.raises(UserError, match="no text encoding"):
        lines_of(b"a", encoding=encoding)


def test_a_long_line_is_refused_without_being_read():
    stream = io.BytesIO(b"ok\n" + b"x" * 1_000_000)
    with pytest.raises(UserError, match="input, line 2 is longer than the limit of 100 "):
        list(stream_lines(stream, "input", limit=100))
    assert stream.tell() < 50_000


def test_the_limit_is_exact():
    assert lines_of(b"\xef\xbb\xbfabc\r\n", limit=3) == ["abc"]
    with pytest.raises(UserError, match="longer"):
        lines_of(b"abcd\n", limit=3)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_line_arrives_before_the_next_is_written(encoding):
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as stream:
        lines = stream_lines(stream, "input", encoding)
        for word in ("one", "two"):
            os.write(writer, f"{word}\n".encode())
            assert next(lines) == word
        os.close(writer)
        assert list(lines) == []
        assert not stream.closed


def test_files_that_cannot_be_read(tmp_path):
    packed = gzip.compress(b"a line\n" * 1000)
    (tmp_path / "whole.GZ").write_bytes(packed)
    (tmp_path / "cut.gz").write_bytes(packed[:-12])
    (tmp_path / "plain.gz").write_bytes(b"a line\n")
    assert len(list(read_lines(tmp_path / "whole.GZ"))) == 1000
    for name, cause in [
        ("cut.gz", "damaged"),
        ("plain.gz", "not compressed"),
        ("none", "no file"),
        ("", "folder"),
    ]:
        with pytest.raises(UserError, match=cause):
            list(read_lines(tmp_path / name))


def parallel(tmp_path, *texts):
    paths = [tmp_path / f"side{i}" for i in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return list(read_parallel(paths))


def test_parallel_files(tmp_path):
    assert parallel(tmp_path, "a\nb", "c\nd\n\n \n", "e\nf\n") == [("a", "c", "e"), ("b", "d", "f")]
    assert parallel(tmp_path, "a\nb\n", "c\n\n") == [("a", "c"), ("b", "")]
    with pytest.raises(UserError, match=r"side0 has 4 lines, .*side1 has 2 lines"):
        parallel(tmp_path, "a\nb\n\nc\n\n", "d\ne\n")


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("  the\u0301  \tvert\r\n", "thé vert"),
        ("a\u2028b\x85c\x0cd\re\0f", "a b c d e f"),
        ("e\ufeff\u0301", "é"),
        ("Quoi\u00a0? ۱\u200c۲ 好，吗？", "Quoi\u00a0? ۱\u200c۲ 好，吗？"),
        ("\u3000\u00a0\u200b ", ""),
        ("half \ud83d", "half \ufffd"),
    ],
)
def test_clean(raw, cleaned):
    assert clean(raw) == cleaned


def test_cleaning_twice_changes_nothing():
    rng = random.Random(0)
    for _ in range(3000):
        once = clean(
            "".join(rng.choices("e\u0301 \t\r\ufeff\u00a0\u200b\u2000\u2028猫", k=rng.randint(0, 8)))
        )
        assert clean(once) == once == unicodedata.normalize("NFC", once)
        assert len(once.splitlines()) <= 1


def test_printable():
    assert printable("\x1b[2J<b>é猫\u202e\n") == "\\x1b[2J<b>é猫\\u202e\\n"


def test_heavy_libraries_wait_until_they_are_needed():
    code = "import sys, seq2lab.data.readers; print({'torch', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
