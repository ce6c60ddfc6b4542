from dataclasses import asdict

import pytest

from seq2lab.data.corpora import Files
from seq2lab.data.datasets.catalogue import TEXT_CORPORA, Multi30k, Phrasebook
from seq2lab.errors import UserError
from seq2lab.settings import construct

FILES = {"train": "corpus", "source_lang": "en", "target_lang": "fr"}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("files", {**FILES, "train": None}, "needs data.train"),
        ("files", {**FILES, "train": []}, "needs data.train"),
        ("files", {**FILES, "target_lang": None}, "needs data.target_lang"),
        ("files", {**FILES, "columns": ["en"]}, "data.columns"),
        ("files", {**FILES, "encoding": "latin-99"}, "data.encoding"),
        ("files", {**FILES, "encoding": "base64"}, "data.encoding"),
        ("files", {**FILES, "max_ratio": 0.5}, "data.max_ratio"),
        ("files", {**FILES, "valid": "a", "test": "b", "held_out_size": 5}, "data.held_out_size"),
        ("files", {**FILES, "valid_source": "a"}, "data.valid_source and data.valid_target name 1 and 0"),
        ("files", {**FILES, "train_source": "a", "train_target": "b"}, "either data.train, or"),
        ("phrasebook", {"target_lang": "de"}, "data.target_lang.*en, fr"),
        ("multi30k", {"source_lang": "DE"}, "Did you mean de"),
    ],
)
def test_senseless_settings_are_refused(name, settings, message):
    with pytest.raises(UserError, match=message):
        construct(TEXT_CORPORA[name], settings, "data")


def test_norwegian_survives_yaml():
    assert construct(Files, {**FILES, "source_lang": False}, "data").source_lang == "no"


def test_absolute_paths_can_be_stored_and_read_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    corpus = Files(**{**FILES, "train": ["a b", "~/c"]}, test="d.tsv").absolute()
    assert corpus.train == [str(tmp_path / "a b"), str(tmp_path / "home" / "c")]
    assert (corpus.valid, corpus.test) == (None, str(tmp_path / "d.tsv"))
    assert construct(Files, asdict(corpus), "data") == corpus
    assert Files(**FILES).absolute().train == str(tmp_path / "corpus")
    assert Multi30k(root="raw").absolute().root == str(tmp_path / "raw")
    assert Multi30k().absolute().root is None


def test_the_phrasebook_runs_in_any_direction():
    def test_set(source, target):
        corpus = Phrasebook(source_lang=source, target_lang=target, train_size=50, held_out_size=10)
        return [pair[:2] for pair in corpus.read()["test"]]

    forward = test_set("en", "fr")
    assert len(forward) == 10
    assert test_set("fr", "en") == [(french, english) for english, french in forward]
    assert test_set("fr", "fr") == [(french, french) for _, french in forward]


def test_shards_of_any_names_pair_up_in_natural_order_and_each_test_set_stays_apart(tmp_path):
    for number in (10, 2, 1):
        for side in ("in", "out"):
            (tmp_path / f"{side}-{number}.txt").write_text(f"{side} {number}\n", encoding="utf-8")
    corpus = Files(
        source_lang="en",
        target_lang="fr",
        train_source=str(tmp_path / "in-*"),
        train_target=str(tmp_path / "out-*"),
        test_source=[str(tmp_path / name) for name in ("in-2.txt", "in-1.txt")],
        test_target=[str(tmp_path / name) for name in ("out-2.txt", "out-1.txt")],
    ).absolute()
    assert {name: [pair[:2] for pair in pairs] for name, pairs in corpus.read().items()} == {
        name: [(f"in {number}", f"out {number}") for number in numbers]
        for name, numbers in {"train": [1, 2, 10], "test": [2], "test-2": [1]}.items()
    }
    assert corpus.test_names() == {"test": "out-2.txt", "test-2": "out-1.txt"}
    (tmp_path / "out-10.txt").rename(tmp_path / "out-11.txt")
    with pytest.raises(UserError, match="do not pair up"):
        corpus.read()


def test_one_of_two_files_is_both_sides_only_on_request(tmp_path):
    (tmp_path / "text.summary").write_text("Cat.\n", encoding="utf-8")
    (tmp_path / "text.en").write_text("A cat.\n", encoding="utf-8")
    settings = {"train": str(tmp_path / "text"), "source_lang": "en", "target_lang": "en"}
    with pytest.raises(UserError, match="autoencoder"):
        Files(**settings).read()
    for request in ("autoencode", "reuse_column"):
        assert list(Files(**settings, **{request: True}).read()["train"]) == [("A cat.", "A cat.", 1)]
