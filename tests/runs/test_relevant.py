"""The lists in runs/ agree with conf/, and a stored config is upgraded to all of today's settings."""

import re

import pytest

from interruptions import STORED
from made_up_runs import make_run, sentences
from seq2lab.config.files import CONF, compose
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import read_identity
from seq2lab.runs.relevant import SHORTHANDS, relevant_settings


def test_the_table_of_shorthands_is_that_of_conf():
    paths = [CONF / "config.yaml", *CONF.glob("model/*/*.yaml")]
    texts = [path.read_text(encoding="utf-8") for path in paths]
    assert set(re.findall(r"\$\{(?:oc\.select:)?model\.(\w+)[,}]", "".join(texts))) == set(SHORTHANDS)


@pytest.mark.parametrize("path", sorted(STORED.rglob("config.yaml")), ids=lambda path: path.parent.name)
def test_a_stored_config_gains_every_setting_that_came_later(path):
    stored = relevant_settings(RunFolder(path.parent).read_config())
    data = "mixture" if stored["data.name"] == "mixture" else "files"
    assert relevant_settings(compose([f"task={stored['task.name']}", f"data={data}"])).keys() <= stored.keys()


def test_of_bleus_signature_only_the_tokenizer_keeps_runs_apart(tmp_path):
    def identity(name, old, new):
        run = RunFolder(make_run(tmp_path / name, test=sentences(4)))
        text = run.result.read_text(encoding="utf-8")
        assert old in text
        run.result.write_text(text.replace(old, new), encoding="utf-8")
        return read_identity(run)

    base = identity("base", "nrefs:1", "nrefs:1")
    assert base.differences(identity("references", "nrefs:1", "nrefs:2")) == []
    assert base.differences(identity("tokenizer", "tok:13a", "tok:intl")) == ["bleu_tokenizer"]
