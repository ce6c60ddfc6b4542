import json

import pytest

from seq2lab.cli.main import main
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator

PAIRS = [("The cat sees a dog.", "Le chat voit un chien."), ("Hello.", ""), ("", "Où ?")]


def test_it_gives_the_training_loss_token_by_token(tiny_run, tmp_path, capsys):
    for name, side in zip(("source", "target"), zip(*PAIRS, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(side) + "\n", encoding="utf-8")
    command = ["score", str(tiny_run), f"--input={tmp_path / 'source'}", f"--reference={tmp_path / 'target'}"]
    main([*command, "--json", "--length-penalty=0.5"])
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    main(command)
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]

    translator = Translator.load(tiny_run, "cpu")
    for (source, target), record, row in zip(PAIRS, records, rows, strict=True):
        sides = translator.encode([source]), translator.model.target_tokenizer.encode([target])
        surprise = translator.model.network.loss(*map(translator.tensor, sides)).nll
        tokens = record["tokens"]
        assert record["log_prob"] == pytest.approx(-float(surprise), abs=1e-3)
        assert record["log_prob"] == pytest.approx(sum(token["log_prob"] for token in tokens))
        assert record["score"] == pytest.approx(record["log_prob"] / len(tokens) ** 0.5)
        assert "".join(token["token"] for token in tokens).strip() == f"{target}</s>"
        assert (float(row[0]), len(row)) == (pytest.approx(record["log_prob"], abs=1e-4), 2 + len(tokens))


def test_each_text_needs_a_translation(tiny_run):
    with pytest.raises(UserError, match="2 texts but 1 translations"):
        Translator.load(tiny_run, "cpu").score(["a", "b"], ["c"])
