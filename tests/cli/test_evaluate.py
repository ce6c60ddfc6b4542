import json

import pytest
import sacrebleu

from seq2lab.cli.main import main
from tiny import result

HYPOTHESES = ["今天的天气很好。", "", "我喜欢看书，也喜欢猫。"]
REFERENCES = [
    ["今天天气很好。", "你好。", "我喜欢看书和猫。"],
    ["今天的天气不错。", "您好！", "我爱看书，也喜欢猫。"],
]


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / name for name in ("output.zh", "a.zh", "b.zh")]
    for path, lines in zip(paths, [HYPOTHESES, *REFERENCES], strict=True):
        path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    return ["--hypothesis", str(paths[0]), "--reference", *map(str, paths[1:])]


def test_a_file_gets_sacrebleus_scores_against_several_references(files, capsys):
    main(["evaluate", *files, "--target-lang", "zh-CN", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["bleu"] == sacrebleu.corpus_bleu(HYPOTHESES, REFERENCES, tokenize="zh").score > 30
    assert found["chrf"] == sacrebleu.corpus_chrf(HYPOTHESES, REFERENCES).score
    assert "nrefs:2" in found["signature"]


def test_chinese_is_not_scored_as_if_it_had_spaces(files):
    with pytest.raises(SystemExit, match="--target-lang"):
        main(["evaluate", *files])


def test_unequal_files_are_refused(files, tmp_path):
    (tmp_path / "b.zh").write_text("好。\n", encoding="utf-8")
    with pytest.raises(SystemExit, match=r"a\.zh has 3 lines.*b\.zh has 1 line"):
        main(["evaluate", *files, "--target-lang", "zh"])


def test_a_model_gets_the_score_of_its_run(tiny_run, capsys):
    texts = ["--input", str(tiny_run / "test.src"), "--reference", str(tiny_run / "test.ref")]
    main(["evaluate", str(tiny_run), *texts, "--device", "cpu", "--json"])
    assert result(tiny_run)["test"].items() <= json.loads(capsys.readouterr().out).items()


def test_a_model_and_a_file_of_translations_exclude_each_other(files, tiny_run):
    with pytest.raises(SystemExit, match="either RUN and --input, or --hypothesis"):
        main(["evaluate", str(tiny_run), *files])
