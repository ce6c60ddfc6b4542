"""`evaluate` and `diagnose` notice files that are shifted or swapped."""

import json

import pytest

from made_up_runs import sentences, translated
from seq2lab.cli.main import main
from seq2lab.inference.translator import Translator
from task_corpora import inflections, write
from task_runs import document

TEXTS = sentences(200)


@pytest.fixture
def warnings(tmp_path, capsys):
    def evaluate(outputs, references):
        files = write(tmp_path / "outputs", outputs), write(tmp_path / "references", references)
        main(["evaluate", f"--hypothesis={files[0]}", f"--reference={files[1]}", "--metrics=accuracy"])
        return capsys.readouterr().err

    return evaluate


@pytest.mark.parametrize(
    ("references", "said"),
    [
        (("a heading", *TEXTS[:-1]), "line 1, the outputs resemble the references 1 line further down"),
        (
            (*TEXTS[:150], *TEXTS[152:], "a", "b"),
            "line 153, the outputs resemble the references 2 lines further up",
        ),
        ((*TEXTS[:50], "", *TEXTS[50:79], *TEXTS[80:]), "1 line further down"),
    ],
)
def test_shifted_references_are_found_also_in_a_part_of_the_file(warnings, references, said):
    assert said in warnings(translated(TEXTS, 0.3, 1)[0], references)


def test_poor_outputs_and_neighbours_that_are_alike_are_no_shift(warnings):
    forms = [row.split("\t")[1] for row in inflections(300)]
    lemmas = [row.split("\t")[0] for row in inflections(300)]
    assert warnings(sentences(2000, 1), sentences(2000, 2)) == warnings(lemmas, forms) == ""
    assert warnings(sentences(200, 7)[:1] * 200, TEXTS) == warnings(TEXTS, TEXTS) == ""


@pytest.mark.parametrize("command", [["evaluate"], ["diagnose", "--budget=1"]])
def test_a_models_files_that_are_swapped_get_a_warning_in_place_of_advice(
    tiny_run, capsys, command, monkeypatch
):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])
    for sides, is_swapped in ((("src", "ref"), False), (("ref", "src"), True)):
        source, reference = (tiny_run / f"test.{side}" for side in sides)
        main([*command, str(tiny_run), f"--input={source}", f"--reference={reference}"])
        out, err = capsys.readouterr()
        assert ("seem to be swapped" in err) == is_swapped
    assert "improve the model" not in out


def test_a_diagnosis_of_shifted_references_blames_the_files(tiny_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])
    sources = [
        f"{word} " * count for count in (1, 3, 6) for word in ("the dog", "I", "where?", "is red", "we")
    ]
    outputs = Translator.load(tiny_run).translate(sources)
    by_output = dict(zip(outputs, sources, strict=True))
    files = write(tmp_path / "in", by_output.values()), write(tmp_path / "ref", ["titre", *by_output][:-1])
    main(
        ["diagnose", str(tiny_run), f"--input={files[0]}", f"--reference={files[1]}", "--budget=1", "--json"]
    )
    [advice] = json.loads(capsys.readouterr().out)["advice"]
    assert "shifted" in advice


def test_summaries_in_another_style_are_not_taken_for_the_documents(run_of, tmp_path, capsys):
    run = run_of("summarisation")
    documents = write(tmp_path / "documents", [document(n) for n in range(3)])
    summaries = write(tmp_path / "summaries", ["Why? Quick jazz, 42 vexed cups!"] * 3)
    for source, reference in ((documents, summaries), (summaries, documents)):
        main(["evaluate", str(run), f"--input={source}", f"--reference={reference}", "--max-length=9"])
        assert ("seem to be swapped" in capsys.readouterr().err) == (source == summaries)
