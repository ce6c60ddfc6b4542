"""explain, diagnose, align, average and compare on captioning, summarisation and transduction."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch

from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.data.tokenizer import EOS
from seq2lab.inference.translator import Translator
from seq2lab.report.comparison.latex import as_latex
from seq2lab.report.comparison.plots import curves
from seq2lab.report.comparison.text import as_csv, as_markdown, as_terminal
from task_runs import document, train_task
from tiny import result

METRICS = {"captioning": "bleu", "summarisation": "rouge1", "transduction": "accuracy"}
TASKS = list(METRICS)


def lines(run, name):
    return (run / name).read_text(encoding="utf-8").splitlines()


def page_record(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def explained(run, tmp_path, *arguments):
    main(["explain", str(run), *map(str, arguments), f"--html={tmp_path / 'page.html'}"])
    return page_record(tmp_path / "page.html")


@pytest.mark.parametrize("task", TASKS)
def test_explain_shows_the_output_of_translate(run_of, task, tmp_path):
    source, translator = lines(run := run_of(task), "test.src")[0], Translator.load(run)
    record = explained(run, tmp_path, f"--text={source}")
    assert record["own_beam_size"] in record["beam_sizes"]
    for beam in record["sentences"][0]["beams"]:
        assert [beam["text"]] == translator.translate([source], beam_size=beam["size"])
    shown = record["sentences"][0]
    if task == "transduction":
        lemma, tags = source.split("\t")
        assert "".join(shown["source"][:-1]).strip() == "⟨" + tags.replace(";", "⟩⟨") + "⟩" + lemma
    if task == "captioning":
        assert shown["picture"].startswith("data:image/") and str(Path(source).parent) not in str(record)
        assert all(0 < token["gate"] < 1 and len(token["attention"]) == 64 for token in beam["output"])


def test_a_long_document_gives_a_small_page_with_what_was_copied(run_of, tmp_path):
    translator, text = Translator.load(run := run_of("summarisation")), document(0, 3000)
    [shown] = explained(run, tmp_path, f"--text={text}", "--beam-size=1")["sentences"]
    assert shown["cut"] and (tmp_path / "page.html").stat().st_size < 100_000 < len(text)
    [[found]], output = translator.search([text], beam_size=1), shown["beams"][0]["output"]
    assert [found.text] != translator.translate([text], beam_size=1, min_length=0, no_repeat_ngram=0)
    assert any("forbidden_by" in other for token in output for other in token["runners_up"])

    network, source = translator.model.network, translator.collate(translator.encode([text]))
    with torch.no_grad():
        features, weights = network(source, translator.tensor([found.tokens]))
        copying = (1 - network.output.gate(features).sigmoid()) * weights
    for token, written, row in zip(output, [*found.tokens, EOS], copying[0], strict=True):
        expected = float(row[source[0] == written].sum())
        assert token["copied"] * token["probability"] == pytest.approx(expected, abs=1e-4)


def test_explain_refuses_what_the_model_cannot_read_or_would_lose(run_of, tmp_path):
    picture = shutil.copy(lines(run_of("captioning"), "test.src")[0], tmp_path / "page.html")
    for task, argument, message in [
        ("captioning", f"--picture={picture}", "would be lost"),
        ("summarisation", f"--picture={picture}", "reads documents, not pictures"),
        ("transduction", "--text=Haus", "one tab and its tags"),
    ]:
        with pytest.raises(SystemExit, match=message):
            explained(run_of(task), tmp_path, argument)


@pytest.mark.parametrize(("task", "metric"), METRICS.items())
def test_diagnose_judges_the_runs_own_outputs_by_its_own_metric(run_of, task, metric, tmp_path, monkeypatch):
    monkeypatch.setattr("seq2lab.analysis.diagnosis.record.WIDTHS", [1])
    files = [f"--input={(run := run_of(task)) / 'test.src'}", f"--reference={run / 'test.ref'}"]
    main(["diagnose", str(run), *files, "--budget=2", f"--html={tmp_path / 'page.html'}"])
    record = page_record(tmp_path / "page.html")
    assert [each["output"] for each in record["sentences"]] == lines(run, "test.hyp")
    assert record["searches"][1]["score"] == pytest.approx(result(run)["test"][metric])
    assert all(("picture" in each) == (task == "captioning") for each in record["sentences"])
    assert record["length_side"] == ("reference" if task == "captioning" else "source")


def test_align_links_the_part_of_a_document_that_is_read_and_refuses_the_rest(run_of, tmp_path, capsys):
    (tmp_path / "in").write_text(document(0, 400), encoding="utf-8")
    (tmp_path / "ref").write_text(document(0, 2), encoding="utf-8")
    files, run = [f"--input={tmp_path / 'in'}", f"--reference={tmp_path / 'ref'}"], run_of("summarisation")
    capsys.readouterr()
    main(["align", str(run), *files, "--json"])
    assert 0 <= max(source for source, _ in json.loads(capsys.readouterr().out)["links"]) < 70
    for task, kind in (("captioning", "pictures"), ("transduction", "symbols")):
        with pytest.raises(SystemExit, match=f"reads {kind}"):
            main(["align", str(run_of(task)), *files])


@pytest.mark.parametrize("task", TASKS)
def test_the_average_of_one_snapshot_writes_as_the_run_did(run_of, task, tmp_path):
    main(["average", str(run := run_of(task)), f"--output={tmp_path / 'mean'}"])
    assert Translator.load(tmp_path / "mean").translate(lines(run, "test.src")) == lines(run, "test.hyp")


def test_summaries_are_compared_beside_the_first_sentences(run_of, tmp_path):
    other = train_task("summarisation", tmp_path / "b", "model/output=softmax", "trainer.batch_size=null")
    record = compare([run := run_of("summarisation"), other])
    labels = [group["label"] for group in record["groups"]]
    assert labels == ["output=copy batch_size=8", "output=softmax batch_size=null"]
    assert record["groups"][1]["difference"]["interval"]
    new = result(run)["test"]["new_ngrams"]["2"]
    for text in (as_terminal(record), as_markdown(record), as_latex(record)):
        text = re.sub(r"\\(textbf|allowbreak)", "", text).replace("{}", "")
        assert re.search(r"The first 2 sentences\W+100.00\W+100.00", text)  # that is how the corpus is made
        assert f" {new:.1f} " in text and "20 test documents" in text
    lead = record["first_sentences"]
    [best] = [group for group in record["groups"] if group["label"] == record["best"] == lead["variant"]]
    assert lead["difference"]["score"] == pytest.approx(best["test"]["rouge1"]["mean"] - 100)
    assert "scores lower than the first 2 sentences" in record["verdict"][-1]
    assert "first_sentences_rougeL,new_1grams" in as_csv(record)


def test_pictures_are_known_by_content_and_a_sampled_curve_says_so(run_of, tmp_path):
    run = run_of("captioning")
    moved = shutil.copytree(run, tmp_path / "moved", ignore=shutil.ignore_patterns("model"))
    for name in ("test.src", "valid.src"):
        (moved / name).write_text("".join(f"/else{line}\n" for line in lines(run, name)), encoding="utf-8")
    (moved / "result.json").write_text(
        json.dumps(result(run) | {"validated_on": 5, "valid": result(run)["test"]})
    )
    rows = "step,train_seconds,val/loss,val/cider,val/share_of_set\n12,1,2,3,0.25\n"
    (moved / "metrics.csv").write_text(rows, encoding="utf-8")
    record = compare([run, moved], metric="cider")
    assert record["best"] and record["groups"][1]["difference"]["interval"] == [0, 0]
    assert "Reference words" in as_terminal(record) and "only a sample" in " ".join(record["notes"])
    legend = [text.get_text() for text in curves(record, "step", "score").legends[0].get_texts()]
    assert sorted(text.rpartition(" (")[2] for text in legend) == ["on 25%)", "on all)"]

    (moved / "result.json").write_text(json.dumps(result(run) | {"test_hash": "other"}))
    for other, message in ((moved, "other pictures"), (run_of("transduction"), "has task=transduction")):
        with pytest.raises(SystemExit, match=message):
            main(["compare", str(run), str(other)])
