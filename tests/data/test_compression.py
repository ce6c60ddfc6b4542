"""Compressed files, zip archives and patterns."""

import bz2
import gzip
import io
import lzma
import zipfile

import psutil
import pyarrow
import pyarrow.parquet
import pytest

from reading import corpus_files, read_pairs
from seq2lab.data.compression import compressed
from seq2lab.data.corpora import Files
from seq2lab.data.lines import read_lines
from seq2lab.data.prepare import prepare
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError

ENGLISH, FRENCH, TABLE = b"The cat.\nYes.\n", b"Le chat.\nOui.\n", b"fr,en\nLe chat.,The cat.\nOui.,Yes.\n"
PAIRS = [("The cat.", "Le chat."), ("Yes.", "Oui.")]


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def pack(path, data):
    packers = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    packers[".zst"] = lambda data: pyarrow.compress(data, "zstd", asbytes=True)
    packers[".zip"] = lambda data: zipped({path.stem: data})
    path.write_bytes(packers[path.suffix](data))
    return path


def pairs_of(path):
    return [pair[:2] for pair in read_pairs(path, "en", "fr")]


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst", ".zip"])
class TestEveryCompression:
    def test_corpora(self, tmp_path, suffix):
        files = pack(tmp_path / f"a.en{suffix}", ENGLISH), pack(tmp_path / f"a.fr{suffix}", FRENCH)
        assert pairs_of(tmp_path / "a") == pairs_of(files) == PAIRS
        assert pairs_of(pack(tmp_path / f"b.csv{suffix}", TABLE)) == PAIRS
        data = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"en": s, "fr": t} for s, t in PAIRS]), data)
        assert pairs_of(pack(tmp_path / f"c.parquet{suffix}", data.getvalue())) == PAIRS

    def test_a_file_cut_short(self, tmp_path, suffix):
        path = pack(tmp_path / f"a{suffix}", b"".join(b"line %d\n" % n for n in range(50_000)))
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(UserError, match="cut short"):
            list(read_lines(path))

    def test_writing(self, tmp_path, suffix):
        path = tmp_path / f"out.fr{suffix}"
        with path.open("wb") as file:
            with compressed(file, path) as stream:
                stream.write(FRENCH)
            assert not file.closed
        assert path.read_bytes()[:2] == pack(tmp_path / f"other{suffix}", FRENCH).read_bytes()[:2]
        assert list(read_lines(path)) == ["Le chat.", "Oui."]


@pytest.mark.parametrize(
    "files",
    [
        {"README": "Hi", "LICENSE": "", "X.en-fr.en": ENGLISH, "X.en-fr.fr": FRENCH, "X.en-fr.xml": "<a/>"},
        {"d/": "", "d/a.en": ENGLISH, "d/a.fr": FRENCH, "__MACOSX/d/._a.en": "\0", "d/.DS_Store": "\0"},
        {"./a.en.gz": gzip.compress(ENGLISH), "./a.fr.gz": gzip.compress(FRENCH)},
        {"_about.txt": "Hi", "pairs.csv": TABLE},
    ],
)
def test_the_only_corpus_in_an_archive(tmp_path, files):
    (tmp_path / "a.zip").write_bytes(zipped(files))
    assert pairs_of(tmp_path / "a.zip") == PAIRS


def test_an_archive_of_several_corpora_needs_a_name(tmp_path):
    path = tmp_path / "a.zip"
    path.write_bytes(zipped({"d/train.csv": TABLE, "d/test.en": ENGLISH, "d/test.fr": FRENCH}))
    with pytest.raises(UserError, match=r"d/test.en.*d/train.csv.*a.zip.NAME"):
        pairs_of(path)
    assert pairs_of(path / "d/train.csv") == pairs_of(path / "d/test") == PAIRS
    with pytest.raises(UserError, match="no file"):
        pairs_of(path / "d/valid")


def test_the_cache_tells_the_corpora_of_one_archive_apart(tmp_path):
    tables = {
        f"{word}/a.tsv": "".join(f"The {word} {n}.\tLe {n}.\n" for n in range(60)) for word in ("cat", "dog")
    }
    (tmp_path / "a.zip").write_bytes(zipped(tables))
    for word in ("cat", "dog"):
        corpus = Files(source_lang="en", target_lang="fr", train=str(tmp_path / "a.zip" / word / "a.tsv"))
        assert word in prepare(corpus, TokenizerSettings(name="word")).test[0].source


def test_many_shards_are_not_all_open_at_once(tmp_path):
    for n in range(45):
        pack(tmp_path / f"{n}.tsv.gz", b"The cat.\tLe chat.\n" * 2100)
    before = len(psutil.Process().open_files())
    pairs = read_pairs(tmp_path / "*.gz", "en", "fr")
    assert len(psutil.Process().open_files()) - before < 40
    assert len(list(pairs)) == 45 * 2100


def test_patterns(tmp_path):
    def found(*patterns):
        paths = tuple(tmp_path / pattern for pattern in patterns)
        return [file.name for file in corpus_files(paths if len(paths) > 1 else paths[0], "en", "fr")]

    for name in ("p10.en", "p10.fr", "p2.en.gz", "p2.fr", "p2.de", "t1.tsv", "t1.tsv.gz", "t[2].tsv"):
        (tmp_path / name).touch()
    assert found("p*") == found("p*.en*", "p*.fr") == ["p2.en.gz", "p2.fr", "p10.en", "p10.fr"]
    assert found("t*") == ["t1.tsv", "t[2].tsv"]
    assert found("t[2].tsv") == ["t[2].tsv"]
    with pytest.raises(UserError, match="no file that matches"):
        found("q*")


def test_one_file_is_both_sides_only_where_nothing_else_could_be_meant(tmp_path):
    english, prefix = pack(tmp_path / "a.en.gz", ENGLISH), tmp_path / "a"
    pack(tmp_path / "a.fr.gz", FRENCH)
    assert corpus_files(prefix, "en", "en") == [english, english]
    pack(tmp_path / "a.summary.gz", ENGLISH)
    for location in (prefix, (english, english)):
        with pytest.raises(UserError, match=r"both the source and the target.*data\.autoencode"):
            corpus_files(location, "en", "en")
        assert corpus_files(location, "en", "en", autoencode=True) == [english, english]
