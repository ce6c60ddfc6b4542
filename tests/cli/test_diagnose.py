import json
import os
from unittest.mock import patch

import pytest
from sacrebleu.metrics import BLEU

from seq2lab.analysis import diagnosis
from seq2lab.cli import findings
from seq2lab.cli.main import main
from seq2lab.core.progress import Progress
from seq2lab.inference.translator import Translator

SOURCES = ["The cat sees a small dog.", "", "How are you?", "Hello."]


@pytest.fixture(scope="module")
def translator(tiny_run):
    return Translator.load(tiny_run, "cpu")


@pytest.fixture
def references(translator):
    return ["Le chat voit un chien.", "", *translator.translate(SOURCES[2:3]), "oui " * 99]


@pytest.fixture
def command(tiny_run, tmp_path, references):
    for name, lines in (("source", SOURCES), ("reference", references)):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    files = [f"--input={tmp_path / 'source'}", f"--reference={tmp_path / 'reference'}"]
    return ["diagnose", str(tiny_run), *files, "--budget=300"]


def test_its_figures_are_those_of_the_searches_themselves(command, translator, references, tmp_path, capsys):
    with patch("seq2lab.analysis.diagnosis.searches.Progress", wraps=Progress) as shown:
        main([*command, "--json", f"--html={tmp_path / 'page.html'}"])
    printed = capsys.readouterr()
    found = json.loads(printed.out, parse_constant=pytest.fail)
    shown.assert_any_call("Beam 64", 3, "lines")
    assert [sentence["line"] for sentence in found["sentences"]] == [1, 3, 4]
    assert found["sentences"][1]["verdict"] == "right"
    assert found["sentences"][2]["reference_score"] is None
    assert "How are you?" in (tmp_path / "page.html").read_text(encoding="utf-8")

    sources, references = ([side[n] for n in (0, 2, 3)] for side in (SOURCES, references))
    [scored] = translator.score(sources[:1], references[:1])
    assert found["sentences"][0]["reference_score"] == pytest.approx(scored.score, abs=1e-4)
    for block, penalty in ((found, None), (found["without_length_penalty"], 0)):
        assert [row["beam_size"] for row in block["searches"]] == [1, 2, 4, 8, 16, 32, 64, None]
        for row in block["searches"][:-1]:
            outputs = translator.translate(sources, beam_size=row["beam_size"], length_penalty=penalty)
            expected = BLEU().corpus_score(outputs, [references])
            assert (row["score"], row["length_ratio"]) == pytest.approx((expected.score, expected.ratio))


def test_the_report_names_its_scoring_and_ends_with_advice(command, capsys, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])
    main([*command, "--budget=5", "--beam-size=3", "--length-penalty=0.5"])
    report = capsys.readouterr().out
    assert "for beam 3 with length penalty 0.5 (the model was trained on synthetic data)" in report
    assert report.split("\n\n")[-1].startswith("Advice\n")


def test_examples_are_safe_for_a_terminal(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])
    real = diagnosis.diagnose
    monkeypatch.setattr(diagnosis, "diagnose", lambda *a, **kw: real(*a, **kw) | {"greedy_differs": [1]})
    (tmp_path / "source").write_text("Hello.\n", encoding="utf-8")
    (tmp_path / "reference").write_text("<b>Salut</b>\u202e\n", encoding="utf-8")
    main([*command, "--budget=5"])
    assert "reference  <b>Salut</b>\\u202e" in capsys.readouterr().out


def test_the_report_survives_a_page_that_cannot_be_written(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])

    def fill_the_disk(path, content):
        raise OSError(28, "No space left on device", str(path))

    monkeypatch.setattr(findings, "write_atomically", fill_the_disk)
    with pytest.raises(SystemExit, match="No space left"):
        main([*command, "--budget=5", f"--html={tmp_path / 'page.html'}"])
    assert "Advice" in capsys.readouterr().out


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced_by_the_page(command, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for arguments in (command, ["explain", "--demo"]):
        with pytest.raises(SystemExit, match="Cannot write"):
            main([*arguments, f"--html={tmp_path / 'pipe'}"])
    assert (tmp_path / "pipe").is_fifo()


def test_mistakes_are_refused_before_any_search(command, tmp_path):
    with pytest.raises(SystemExit, match="would be lost"):
        main([*command, f"--html={tmp_path / 'reference'}"])
    with pytest.raises(SystemExit, match="budget cannot be 0"):
        main([*command, "--budget=0"])
    (tmp_path / "reference").write_text("\n" * 4, encoding="utf-8")
    with pytest.raises(SystemExit, match="nothing to score against"):
        main(command)
