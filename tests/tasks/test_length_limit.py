"""How long an output may be."""

import json

import pytest

from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.search.options import choose_options
from task_corpora import lexicon, news, write, write_news
from tiny import result, train

LONG = " ".join(["AA B"] * 30)


def own_limit(translator, text):
    options = choose_options({}, translator.model.spec.search)
    return translator.scoring(translator.encode([text]), options).limits.item()


def can_write(translator, source, target):
    limit = own_limit(translator, source)
    return limit > len(translator.model.target_tokenizer.encode([target])[0])


@pytest.mark.parametrize("where", ["train", "valid"])
@pytest.mark.parametrize("task", ["translation", "transduction", "summarisation"])
def test_the_default_limit_holds_every_training_and_validation_target(tmp_path, task, where):
    rows = [f"{row}\n" for row in lexicon(200)]
    parts = {"train": rows[:-10], "valid": rows[-10:-5], "test": rows[-5:]}
    parts[where].append(f"ab\t{LONG}\n")
    for name, lines in parts.items():
        (tmp_path / f"{name}.tsv").write_text("".join(lines))
    data = [f"task={task}", "data=files", *(f"data.{name}={tmp_path / name}.tsv" for name in parts)]
    data += ["data.source_lang=en", "data.target_lang=fr", "data.max_ratio=99", "data.max_length=200"]
    run = train(tmp_path / "run", "task.metrics=[chrf]", "trainer.max_steps=1", data=data)
    translator = Translator.load(run, "cpu")
    assert can_write(translator, "ab", LONG)
    assert translator.beyond_limit(["ab", "ab"], [LONG, " ".join([LONG] * 3)]) == [False, True]


def test_a_model_that_has_learnt_a_long_answer_is_scored_as_right(tmp_path):
    answer = " ".join(f"S{number}" for number in range(24))
    rows = [f"{letter * 4}\tS{number} S{number}" for number, letter in enumerate("abcdefgh")]
    table, test = write(tmp_path / "train.tsv", [*rows, f"x\t{answer}"]), tmp_path / "test.tsv"
    write(test, [f"x\t{answer}"])
    data = ["task=transduction", f"data.train={table}", f"data.valid={table}", f"data.test={test}"]
    data += ["data.drop_overlap=false", "data.max_ratio=99", "tokenizer=word"]
    steps = ["trainer.max_steps=120", "trainer.val_check_interval=120", "optimizer.lr=0.03"]
    small = ["model.hidden_size=32", "model.layers=1", "model.dropout=0"]
    assert result(train(tmp_path / "run", *steps, *small, data=data))["test"]["accuracy"] == 100


def test_a_limit_that_is_set_holds_for_the_test_and_stays_with_the_model(tmp_path, capsys):
    data = ["task=summarisation", f"data.train={write_news(tmp_path / 'news.jsonl', news())}"]
    run = train(tmp_path / "run", "search.max_length=2", data=data)
    translator, text = Translator.load(run, "cpu"), news()[0]["article"]

    def length(**options):
        return len(translator.search([text], notices=Notices(), **options)[0][0].tokens)

    assert max(len(line.split()) for line in (run / "test.hyp").read_text().splitlines()) <= 2
    assert (length(min_length=2), length(min_length=5, max_length=5)) == (2, 5)
    assert own_limit(translator, text) == 3
    with pytest.raises(UserError, match="minimum length, 3, is above the maximum, 2"):
        length(min_length=3)
    capsys.readouterr()
    main(["translate", str(run), "--input", str(write(tmp_path / "input", [text])), "--json"])
    assert len(json.loads(capsys.readouterr().out)["hypotheses"][0]["text"].split()) <= 2


def test_a_minimum_above_the_maximum_is_refused(tmp_path):
    with pytest.raises(SystemExit, match=r"search.min_length is above search.max_length"):
        train(tmp_path / "run", "search.min_length=5", "search.max_length=4")
