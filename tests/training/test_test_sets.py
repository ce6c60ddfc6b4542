"""data.test as a list: a score for each set."""

import pytest
import sacrebleu

from interruptions import STORED, train
from seq2lab.analysis.comparison import compare
from seq2lab.analysis.comparison.maps import attention_maps
from seq2lab.inference.translator import Translator
from tiny import result


def test_each_set_is_kept_out_of_training_scored_and_named_in_a_comparison(tmp_path, capsys):
    lines = (STORED / "counting.tsv").read_text(encoding="utf-8").splitlines()
    sets = {"news.tsv": lines[:3], "talks.tsv": lines[3:8]}
    for name, own in sets.items():
        (tmp_path / name).write_text("\n".join(own), encoding="utf-8")
    listed = f"data.test=[{tmp_path / 'news.tsv'},{tmp_path / 'talks.tsv'}]"
    run = train(tmp_path / "run", listed, "trainer.max_steps=30", "optimizer.lr=0.03")
    stored, printed = result(run), capsys.readouterr().out
    assert [each["name"] for each in stored["test_sets"]] == list(sets)
    assert stored["test"].items() < stored["test_sets"][0].items()
    assert sum(stored["pairs"]["dropped"].values()) == 8
    for each in stored["test_sets"]:
        hypotheses, references = (
            (run / f"{each['files']}.{kind}").read_text(encoding="utf-8").splitlines()
            for kind in ("hyp", "ref")
        )
        assert references == [line.split("\t")[1] for line in sets[each["name"]]]
        assert 0 < each["chrf"] == pytest.approx(sacrebleu.corpus_chrf(hypotheses, [references]).score)
        assert f"{each['name']}: BLEU {each['bleu']:.2f}, chrF {each['chrf']:.2f}" in printed
    first, second = compare([run])["notes"]
    assert "first test set, “news.tsv”" in first
    assert "“talks.tsv”" in second
    assert f"{stored['test_sets'][1]['bleu']:.2f} (n=1)" in second


@pytest.mark.parametrize(("whole_lines", "split_lines"), [("false", 1), ("true", 0)])
def test_lines_that_were_translated_in_parts_are_counted_and_mapped_so(tmp_path, whole_lines, split_lines):
    (tmp_path / "test.tsv").write_text("One two. Three four.\tUn deux. Trois quatre.\n", encoding="utf-8")
    settings = [f"data.test={tmp_path / 'test.tsv'}", f"validation.whole_lines={whole_lines}"]
    run = train(tmp_path / "run", *settings, "tokenizer=char")
    assert result(run)["split_lines"] == split_lines

    [line], [output] = ((run / f"test.{kind}").read_text("utf-8").splitlines() for kind in ("src", "hyp"))
    example = {"line": 1, "source": line, "outputs": [{"text": output}]}
    record = {"groups": [{"label": "a", "best_run": str(run)}], "examples": [example]}
    [[drawn]] = attention_maps(record | {"source_kind": "sentences", "judged_on": "test"})
    source = "One two." if split_lines else line
    assert "".join(drawn.source[:-1]).strip() == source
    translation = Translator.load(run).translate([source], split_sentences=False)
    assert ["".join(drawn.target[:-1]).strip()] == translation
