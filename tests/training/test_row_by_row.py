"""A given set of sentences is scored row by row, as published scores are. A drawn one is grouped."""

import json
from random import Random

import pytest
import sacrebleu

from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from task_corpora import write
from tiny import result, train

NUMBERS = {"one": "un", "two": "deux", "three": "trois", "four": "quatre", "five": "cinq"}


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Every source has two translations. The test set is given, and the validation set is drawn."""
    folder, dice = tmp_path_factory.mktemp("rows"), Random(0)
    sources = dict.fromkeys(tuple(dice.choices([*NUMBERS], k=5)) for _ in range(40))
    rows = [
        f"{' '.join(words)}\t{start}{' '.join(map(NUMBERS.get, words))}"
        for words in sources
        for start in ("", "voici donc ")
    ]
    data = ["data=files", "data.source_lang=en", "data.target_lang=fr", "data.held_out_size=3"]
    data += [
        f"data.train={write(folder / 'a.tsv', rows[8:])}",
        f"data.test={write(folder / 'b.tsv', rows[:8])}",
    ]
    return train(folder / "run", "tokenizer=word", "trainer.max_steps=20", "optimizer.lr=0.05", data=data)


def test_the_given_set_has_sacrebleus_score_and_the_drawn_one_several_references(run):
    by_row = sacrebleu.corpus_chrf(lines(run / "test.hyp"), [lines(run / "test.ref")])
    references = lines(run / "valid.ref")
    grouped = sacrebleu.corpus_chrf(lines(run / "valid.hyp")[::2], [references[::2], references[1::2]])
    assert by_row.score > 0
    assert result(run)["test"]["chrf"] == pytest.approx(by_row.score)
    assert result(run)["valid"]["chrf"] == pytest.approx(grouped.score)


@pytest.mark.parametrize("name", ["valid", "test"])
def test_evaluate_and_compare_follow_the_run(run, name, capsys):
    capsys.readouterr()
    main(["evaluate", str(run), f"--input={run / name}.src", f"--reference={run / name}.ref", "--json"])
    stored = pytest.approx(result(run)[name]["chrf"])
    assert json.loads(capsys.readouterr().out)["chrf"] == stored
    [group] = compare([run], metric="chrf")["groups"]
    assert group[name]["chrf"]["values"] == [stored]
