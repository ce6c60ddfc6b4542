from dataclasses import asdict

import pytest

from seq2lab.data.corpora import CORPORA, Files, Multi30k, Phrasebook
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
        ("phrasebook", {"target_lang": "de"}, "data.target_lang.*en, fr"),
        ("multi30k", {"source_lang": "DE"}, "Did you mean de"),
    ],
)
def test_senseless_settings_are_refused(name, settings, message):
    with pytest.raises(UserError, match=message):
        construct(CORPORA[name], settings, "data")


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
