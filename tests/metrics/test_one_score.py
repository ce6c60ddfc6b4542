"""On awkward held-out sets, a run's result, `evaluate`, `diagnose` and `compare` give one score."""

import json
import unicodedata
from random import Random

import pytest

from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.data.datasets.shapes import write_scenes
from task_corpora import lexicon, write
from tiny import result, train

WORDS = ["été", "café", "forêt", "noël", "ça", "où"]
METRICS = {
    "translation": ["chrf", "bleu"],
    "summarisation": ["rouge1", "rougeL", "chrf"],
    "transduction": ["error_rate", "accuracy", "chrf"],
    "captioning": ["cider", "bleu", "chrf"],
}
SOURCES = 42  # 30 to train on, and 6 in each held-out set


def awkward(dice, sources, target):
    """A row for each source. Of these, one is blank, one repeated, one over-long and two decomposed."""
    rows = [[source, target()] for source in sources]
    blank, repeated, long, *decomposed = dice.sample(rows, 5)
    blank[1] = dice.choice(["", " "])
    long[1] = " ".join(target() for _ in range(40))
    for row in decomposed:
        row[1] = unicodedata.normalize("NFD", row[1])
    rows += [repeated, [repeated[0], target()], [decomposed[0][0], ""]]
    dice.shuffle(rows)
    return rows


def corpus(folder, task, dice):
    def target():
        return " ".join(["à", "côté", *dice.choices(WORDS, k=dice.randint(2, 3))])

    if task == "captioning":
        write_scenes(folder, 0, SOURCES, 0)
        sources = [f"train-{number + 1:05}.png" for number in range(SOURCES)]
    else:
        more = " It rained all day, and the old roads were full of water." * 3 * (task == "summarisation")
        sources = [f"{'abcdefg'[number % 7]}{number} went to town.{more}" for number in range(SOURCES)]
    training, valid, test = sources[:30], sources[30:36], sources[36:]
    sets = {"train": [[source, target()] for source in training]}
    sets |= {"valid": awkward(dice, valid, target), "test": awkward(dice, test, target)}
    keys = ("image", "caption") if task == "captioning" else ("source", "target")
    for name, rows in sets.items():
        lines = (json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows)
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    return [f"task={task}", "data=files", *(f"data.{name}={folder / name}.jsonl" for name in sets)]


@pytest.mark.parametrize("task", METRICS)
def test_every_command_gives_the_score_of_result_json(tmp_path, capsys, task, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])

    def printed(*command):
        capsys.readouterr()
        main([*map(str, command), "--json"])
        return json.loads(capsys.readouterr().out)

    names = METRICS[task]
    settings = [f"task.metrics=[{','.join(names)}]", "search.max_length=24", "data.drop_overlap=false"]
    settings += ["trainer.max_steps=25", "trainer.val_check_interval=25", "optimizer.lr=0.03"]
    settings += {
        "translation": ["data.source_lang=en", "data.target_lang=fr"],
        "captioning": ["model.encoder.channels=4"],
    }.get(task, [])
    run = train(tmp_path / "run", *settings, data=corpus(tmp_path, task, Random(task)))
    stored, record = result(run), compare([run])
    [group] = record["groups"]

    for split in ("valid", "test"):
        scores = {name: stored[split][name] for name in names}
        assert scores["chrf"] > 0
        files = ["--input", run / f"{split}.src", "--reference", run / f"{split}.ref"]
        evaluated = printed("evaluate", run, *files)
        assert {name: evaluated[name] for name in names} == pytest.approx(scores)
        assert {name: group[split][name]["mean"] for name in names} == pytest.approx(scores)
        for key in (f"{names[0]}_signature", "sentences", "cut_outputs", "references_beyond_limit"):
            assert evaluated[key] == stored[split][key]
        assert evaluated["references_beyond_limit"] >= 1

    assert group["runs"][0]["curve"][-1]["score"] == pytest.approx(stored["valid"][names[0]], abs=1e-3)
    assert record["sentences"] == stored["test"]["sentences"]
    assert group["counts"]["references_beyond_limit"] == stored["test"]["references_beyond_limit"]
    assert "is too low for 1 of the references" in " ".join(stored["caveats"])
    assert "is too low for 1 of the references" in " ".join(record["verdict"])
    searches = printed("diagnose", run, *files, "--budget=1")["searches"]
    assert searches[1]["score"] == pytest.approx(scores[names[0]])

    # Without its signatures, a result is scored again from the run's texts.
    for split in ("valid", "test"):
        stored[split] |= {names[0]: -1.0, f"{names[0]}_signature": "other rules"}
    (run / "result.json").write_text(json.dumps(stored), encoding="utf-8")
    [again] = compare([run])["groups"]
    assert (again["valid"], again["test"]) == (group["valid"], group["test"])


def test_a_runs_unit_follows_from_its_training_and_not_from_the_held_out_set(tmp_path, capsys):
    files = {"train": lexicon(), "valid": ["a\tAA", "o\tOW"], "test": ["e\tEH", "aa\tAA"]}
    data = [f"data.{name}={write(tmp_path / f'{name}.tsv', rows)}" for name, rows in files.items()]
    run = train(tmp_path / "run", "tokenizer=char", data=["task=transduction", *data])
    main(["evaluate", str(run), f"--input={run / 'test.src'}", f"--reference={run / 'test.ref'}", "--json"])
    evaluated = json.loads(capsys.readouterr().out.splitlines()[-1])
    signatures = [each["error_rate_signature"] for each in (result(run)["test"], evaluated)]
    signatures.append(compare([run])["signatures"]["error_rate"])
    assert all(each.startswith("unit:token|") for each in signatures)
