"""Other metrics than BLEU, and several references, through the commands."""

import csv
import json
import random
import shutil

import pytest

from made_up_runs import make_run, make_sweep
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.errors import UserError
from seq2lab.metrics.caveats import CAVEATS
from seq2lab.report.comparison.plots import curves, plot_files
from seq2lab.report.comparison.text import as_csv, as_terminal
from seq2lab.runs.result import objective
from tiny import result, train

PLUGIN = """
import seq2lab

@seq2lab.register("metric", "wrong_start")
class WrongStart(seq2lab.Metric):
    higher_is_better = False

    def statistics(self, hypotheses, references):
        return [(text[:1] != right[0][:1], 1) for text, right in zip(hypotheses, references)]

    def score(self, sums):
        return 100 * sums[0] / sums[1]
"""
WORDS = tuple(f"w{number}" for number in range(60))


@pytest.fixture(scope="module")
def plurals(tmp_path_factory):
    """Synthetic words, each of which has one plural or two. Returns the overrides that read them."""
    path, dice = tmp_path_factory.mktemp("plurals") / "plurals.tsv", random.Random(0)
    words = sorted({"".join(dice.choices("abcd", k=dice.randint(3, 5))) for _ in range(600)})
    rows = [f"{word}\t{word}{end}\n" for end in "sn" for word in words if end == "s" or word[0] in "ab"]
    path.write_text("".join(rows), encoding="utf-8")
    data = ["data=files", f"data.train={path}", "data.source_lang=word", "data.target_lang=plural"]
    return [*data, "data.held_out_size=24", "tokenizer=char", "optimizer.lr=0.02"]


@pytest.fixture(scope="module")
def run(plurals, tmp_path_factory):
    steps = ["trainer.max_steps=120", "trainer.val_check_interval=30", "trainer.batch_size=16"]
    folder = tmp_path_factory.mktemp("plurals") / "run"
    return train(
        folder, "task.metrics=[accuracy,error_rate]", "validation.select_by=error_rate", *steps, data=plurals
    )


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def logged(run, column):
    return [float(row[column]) for row in csv.DictReader(lines(run / "metrics.csv")) if row[column]]


def printed(capsys, *arguments):
    capsys.readouterr()
    main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def test_a_sweepers_objective_is_the_lowest_error_rate_with_its_sign_kept(run):
    rates = logged(run, "val/error_rate")
    assert 0 < objective(result(run)) == pytest.approx(min(rates), abs=1e-3)
    assert min(rates) < max(rates)


def test_bleu_on_single_words_is_refused_before_training(plurals, tmp_path):
    with pytest.raises(SystemExit, match=r"themselves 0.*task.metrics=\[accuracy,error_rate\]"):
        train(tmp_path / "run", data=plurals)
    assert not (tmp_path / "run" / "model").exists()


def test_a_drawn_source_is_scored_once_against_all_its_references(run):
    rows = list(zip(*(lines(run / f"test.{kind}") for kind in ("src", "ref", "hyp")), strict=True))
    outputs = {source: output for source, _, output in rows}
    assert len(rows) == len(outputs) + sum(source[0] in "ab" for source in outputs) > len(outputs) == 24
    right = {source for source, reference, output in rows if reference == output}
    assert result(run)["test"]["accuracy"] == pytest.approx(100 * len(right) / 24) != 0
    assert "bleu" not in result(run)["test"]


def test_the_model_has_one_validation_score_everywhere(run, capsys):
    stored, rates = result(run)["valid"], logged(run, "val/error_rate")
    assert min(rates) == logged(run, "val/best_error_rate")[-1] < max(rates)
    assert stored["error_rate"] == pytest.approx(min(rates), rel=1e-5)
    texts = [f"--input={run / 'valid.src'}", f"--reference={run / 'valid.ref'}"]
    assert stored.items() <= printed(capsys, "evaluate", run, *texts).items()
    from_a_file = [f"--hypothesis={run / 'valid.hyp'}", "--metrics=accuracy,error_rate", "--group-references"]
    found = printed(capsys, "evaluate", *from_a_file, *texts)
    assert all(found[key] == stored[key] for key in stored.keys() - set(CAVEATS))
    by_line = printed(capsys, "evaluate", run, *texts, "--no-group-references")
    assert by_line["accuracy"] < stored["accuracy"]
    searches = printed(capsys, "diagnose", run, *texts, "--budget=20")["searches"]
    assert [row["score"] for row in searches if row["beam_size"] == 2] == [stored["error_rate"]]
    record = printed(capsys, "compare", run)
    assert (record["groups"][0]["valid"]["error_rate"]["mean"], record["sentences"]) == (
        stored["error_rate"],
        24,
    )


def test_evaluate_refuses_bleu_on_single_words(run):
    with pytest.raises(SystemExit, match="Give --metrics accuracy,error_rate"):
        main(["evaluate", f"--hypothesis={run / 'test.hyp'}", f"--reference={run / 'test.ref'}"])


def test_a_run_keeps_what_chooses_its_best_model(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(SystemExit, match="select_by"):
        main(["train", f"resume={copy}", "trainer.max_steps=130", "validation.select_by=accuracy"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.metrics=[acuracy]", "Did you mean accuracy"),
        ("task.metrics=[]", "task.metrics"),
        ("task.metrics=accuracy", r"task.metrics=\[accuracy\]"),
        ("validation.select_by=accuracy", "select_by.*task.metrics"),
    ],
)
def test_a_wrong_choice_is_named(override, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        train(tmp_path / "run", override)


def test_a_metric_from_a_plugin_trains_and_compares(plurals, tmp_path, capsys, own_registry):
    (plugin := tmp_path / "starts.py").write_text(PLUGIN, encoding="utf-8")
    run = train(tmp_path / "run", f"plugins=[{plugin}]", "task.metrics=[wrong_start,accuracy]", data=plurals)
    assert logged(run, "val/best_wrong_start")
    own_registry()
    with pytest.raises(SystemExit, match="--plugin"):
        main(["compare", str(run)])
    [group] = printed(capsys, "compare", run, f"--plugin={plugin}")["groups"]
    assert group["test"]["wrong_start"]["mean"] == result(run)["test"]["wrong_start"]


def test_a_lower_error_rate_ranks_first_and_is_better(tmp_path):
    rates = {"plain": 0.3, "good": 0.05, "poor": 0.6}
    record = compare([make_sweep(tmp_path, rates, seeds=(1, 2, 3), metrics=("error_rate", "bleu"))])
    plain, good, poor = record["groups"]
    assert [group["rank"] for group in (good, plain, poor)] == [1, 2, 3]
    assert (good["difference"]["outcome"], poor["difference"]["outcome"]) == ("better", "worse")
    assert good["difference"]["score"] == pytest.approx(-25, abs=4)
    scores = good["valid"]["error_rate"]["values"]
    assert good["best_run"] == good["runs"][scores.index(min(scores))]["folder"]
    assert "“good” has the lowest error rate" in record["verdict"][0]
    assert "validation error rate (lower is better)" in as_terminal(record)
    assert "test_error_rate,test_error_rate_sd,test_bleu" in as_csv(record)
    assert {"error_rate-by-length", "error_rate-by-step"} < set(plot_files(record, []))


def test_runs_that_were_scored_by_bleu_are_compared_by_accuracy_from_their_texts(tmp_path):
    sweep = make_sweep(tmp_path, {"bad": 0.9, "good": 0.1}, test=WORDS, valid=WORDS[:20])
    with pytest.raises(UserError, match="Give --metric accuracy"):
        compare([sweep])
    record = compare([sweep], metric="accuracy")
    assert (record["best"], record["groups"][1]["difference"]["outcome"]) == ("good", "better")
    assert [metric["name"] for metric in record["metrics"]] == ["accuracy", "chrf"]
    assert record["groups"][1]["test"]["accuracy"]["values"][0] == pytest.approx(
        100 - 100 * lines(sweep / "2" / "test.hyp").count("x") / len(WORDS)
    )
    assert curves(record, "step", "score") is None
    assert curves(record, "step", "loss")


def test_runs_that_chose_their_models_differently_are_compared_by_the_baselines_metric(tmp_path):
    runs = [make_run(tmp_path / "a", metrics=("error_rate",)), make_run(tmp_path / "b", seed=2)]
    record = compare(runs)
    assert (len(record["groups"]), record["metrics"][0]["name"]) == (2, "error_rate")
    assert "by bleu or error_rate, and are compared by error_rate" in " ".join(record["notes"])


def test_only_the_metric_that_chooses_keeps_runs_apart(tmp_path):
    runs = [make_run(tmp_path / "a", metrics=("bleu", "accuracy")), make_run(tmp_path / "b", seed=2)]
    assert [group["n"] for group in compare(runs)["groups"]] == [2]
