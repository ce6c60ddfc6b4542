"""A score on pairs that the model has seen is called that, and gives no verdict."""

import json

import pytest

from made_up_runs import make_sweep, sentences
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.metrics.caveats import BEYOND_LIMIT, CUT, caveats
from seq2lab.report.comparison.latex import as_latex
from seq2lab.report.comparison.text import as_markdown, as_terminal
from tiny import result, train
from wandb_records import read_run


def table(path, lines):
    path.write_text("".join(f"{line}\t{line.replace('w', 'm')}\n" for line in lines), encoding="utf-8")
    return path


@pytest.fixture
def trained(tmp_path):
    def run(name, training, test, *overrides):
        sets = {"train": training, "valid": sentences(3, 9), "test": test}
        data = [f"data.{key}={table(tmp_path / f'{name}-{key}.tsv', lines)}" for key, lines in sets.items()]
        data += ["data=files", "data.source_lang=en", "data.target_lang=fr"]
        return train(tmp_path / name, "tokenizer=word", *overrides, data=data)

    return run


def verdict(*runs):
    return " ".join(compare(runs)["verdict"])


def test_a_test_on_the_training_file_is_called_a_score_on_training_data(trained, capsys, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])
    run, claim = (
        trained("run", sentences(24), sentences(24), "logger=wandb", "logger.mode=offline"),
        "is a score on training data",
    )
    printed = capsys.readouterr().out
    assert claim in printed and "Test BLEU" not in printed
    stored = result(run)
    assert claim in stored["caveats"][0] and stored["test"]["seen_in_training"] == 24
    assert read_run(run).summary["test/on_training_data"]
    for command in (["evaluate"], ["diagnose", "--budget=1"]):
        main([*command, str(run), f"--input={run / 'test.src'}", f"--reference={run / 'test.ref'}"])
        assert claim in capsys.readouterr().out

    del stored["seen_test_lines"], stored["test"]["seen_in_training"]  # as in a result of 0.6.0
    records = [compare([run])]
    (run / "result.json").write_text(json.dumps(stored), encoding="utf-8")
    for record in (*records, compare([run])):
        latex = "\n".join(line for line in as_latex(record).splitlines() if not line.startswith("%"))
        for text in (as_terminal(record), as_markdown(record), latex, record["methods"]):
            assert claim in " ".join(text.split()) and "Test BLEU" not in text


def test_pairs_that_a_parent_has_seen_give_no_verdict_and_those_that_stay_in_training_are_counted(trained):
    test, other = sentences(24), sentences(24, 5)
    parent = trained("parent", test, other)
    tuned = trained("tuned", other, test, f"init_from={parent}")
    lenient = trained("lenient", (*other, test[2]), test, "data.drop_overlap=false")
    assert result(lenient)["seen_test_lines"] == [3]
    assert "partly a score on training data: the model has trained on 1 of the 24" in verdict(lenient)
    assert compare([lenient, tuned])["groups"][1]["difference"]["outcome"] == "no verdict"
    assert "There is no verdict" in verdict(lenient, tuned)


def change(sweep, jobs, **keys):
    for job in jobs:
        (sweep / job / "result.json").write_text(json.dumps(result(sweep / job) | keys), encoding="utf-8")


@pytest.fixture
def sweep(tmp_path):
    return make_sweep(tmp_path / "whole", {"base": 0.4, "tuned": 0.02}, seeds=(1, 2, 3))


def test_a_few_seen_lines_are_left_out_of_the_difference(sweep, tmp_path):
    change(sweep, "4", seen_test_lines=[59, 60])
    rest = make_sweep(tmp_path / "rest", {"base": 0.4, "tuned": 0.02}, seeds=(1, 2, 3), test=sentences()[:58])
    found, expected = (compare([each])["groups"][1]["difference"] for each in (sweep, rest))
    assert found == expected and found["outcome"] == "better"
    assert "leaves out the test sentences" in verdict(sweep)


def test_an_earlier_result_that_only_counts_the_seen_pairs_gives_no_verdict(sweep):
    change(sweep, "345", pairs={"seen_earlier": {"valid": 0, "test": 5}, "seen_earlier_is_complete": True})
    assert "better" not in verdict(sweep) and "trained on 5 of the 60" in verdict(sweep)
    assert "no verdict" in as_terminal(compare([sweep]))


def test_the_verdict_says_where_the_overlap_is_unknown(sweep):
    assert "unknown" not in verdict(sweep)
    change(sweep, "345", pairs={"seen_earlier": {"valid": 0, "test": 0}, "seen_earlier_is_complete": False})
    assert "It is unknown whether “tuned” has trained on test sentences" in verdict(sweep)


@pytest.mark.parametrize(
    ("cut", "beyond", "said"),
    [
        (2, 0, "cut 2 of the outputs for the 9 lines"),
        (0, 3, "is too low for 3 of the references for the 9 lines"),
        (2, 3, "cut 2 of the outputs for the 9 lines, and is too low for 3 of the references"),
    ],
)
def test_a_caveat_on_the_length_limit_names_no_count_of_zero(cut, beyond, said):
    found = caveats({CUT: cut, BEYOND_LIMIT: beyond, "sentences": 9}, "line")
    assert list(found) == [f"The length limit {said}. search.max_length sets another limit."]
