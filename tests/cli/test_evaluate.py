import json
import unicodedata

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


def test_chinese_is_not_scored_as_if_it_had_spaces_unless_asked(files, capsys):
    main(["evaluate", *files])
    assert "tok:zh" in capsys.readouterr().out
    language = ["--target-lang", "cn"]
    with pytest.raises(SystemExit, match="--target-lang"):
        main(["evaluate", *files, *language])
    with pytest.raises(SystemExit, match="tokenizer 13a finds fewer than four words"):
        main(["evaluate", *files, *language, "--tokenize", "13a"])
    main(["evaluate", *files, *language, "--tokenize", "char"])
    assert "tok:char" in capsys.readouterr().out


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC"), ("NFD", "NFD"), ("NFC", "NFC")])
def test_text_is_scored_in_one_unicode_form(tmp_path, capsys, forms):
    output, reference = (unicodedata.normalize(form, "Le café du coin est fermé.") for form in forms)
    for name, text in (("output", output), ("reference", reference)):
        (tmp_path / name).write_text(text, encoding="utf-8")
    main(
        ["evaluate", f"--hypothesis={tmp_path / 'output'}", f"--reference={tmp_path / 'reference'}", "--json"]
    )
    out, err = capsys.readouterr()
    assert (json.loads(out)["bleu"], err) == (pytest.approx(100), "")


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


GOOD = ["The train leaves at nine.", "Where is the old library?", "We bought bread, cheese and apples."]


@pytest.fixture
def evaluate(tmp_path, capsys):
    def run(*files, options=()):
        paths = [tmp_path / str(number) for number in range(len(files))]
        for path, lines in zip(paths, files, strict=True):
            path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
        main(
            ["evaluate", f"--hypothesis={paths[0]}", "--reference", *map(str, paths[1:]), "--json", *options]
        )
        out, err = capsys.readouterr()
        return json.loads(out), err

    return run


@pytest.mark.parametrize("blank", ["", " \t", "\xa0\u200b"])
def test_a_blank_line_is_no_reference(evaluate, blank):
    short = [GOOD[0], "Where?", "We bought."]
    alone, _ = evaluate(short, GOOD)
    for references in ([GOOD, [blank] * 3], [[blank, *GOOD[1:]], [GOOD[0], blank, blank]]):
        found, _ = evaluate(short, *references)
        assert (found["bleu"], found["chrf"]) == (alone["bleu"], alone["chrf"])
    found, err = evaluate([*short, "Nobody translated this."], [*GOOD, blank])
    assert found == alone
    assert "(line 4)" in err
    with pytest.raises(SystemExit, match="nothing to score against"):
        evaluate(short, [blank] * 3)


def test_only_the_segments_of_sgml_are_scored(evaluate):
    def marked(kind, lines):
        return [
            f'<{kind} setid="x">',
            "<doc>",
            *(f'<seg id="{i}">{line}</seg>' for i, line in enumerate(lines)),
            "</doc>",
        ]

    nonsense = ["Hello"] * 3
    assert evaluate(marked("tstset", nonsense), marked("refset", GOOD)) == evaluate(nonsense, GOOD)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (str.lower, "differ in case"),
        (str.upper, "differ in case"),
        (lambda line: line[0].lower() + line[1:], "differ in case"),
        (lambda line: line.replace(".", " .").replace(",", " ,"), "looks tokenised"),
        (lambda line: line.replace("ea", "e@@ a").replace("ib", "i@@ b"), "looks tokenised"),
    ],
)
def test_another_convention_on_either_side_gets_a_warning_and_the_same_score(evaluate, change, warning):
    changed = [change(line) for line in GOOD]
    for hypotheses, references in ((changed, GOOD), (GOOD, changed)):
        found, err = evaluate(hypotheses, references)
        assert found["bleu"] == sacrebleu.corpus_bleu(hypotheses, [references]).score
        assert warning in err
    assert evaluate(GOOD, GOOD)[1] == evaluate(changed, changed, options=["--tokenize=none"])[1] == ""


def test_forms_of_two_words_are_counted_in_characters_unless_a_unit_is_given(evaluate):
    files, metrics = (["hat gemahlt", "ist gereist"], ["hat gemalt", "ist gereist"]), "--metrics=error_rate"
    assert evaluate(*files, options=[metrics])[0]["error_rate"] == pytest.approx(100 / 21)
    assert evaluate(*files, options=[metrics, "--unit=token"])[0]["error_rate"] == 25
    with pytest.raises(SystemExit, match="--unit is for the error rate"):
        evaluate(GOOD, GOOD, options=["--unit=token"])


@pytest.mark.parametrize(("metrics", "perfect"), [("bleu,cider", 1000), ("rouge2,rougeL", 100)])
def test_case_and_punctuation_neither_count_nor_draw_a_warning_for_captions_and_summaries(
    evaluate, metrics, perfect
):
    tokenised = [line.lower().replace(".", " .").replace(",", " ,") for line in GOOD]
    found, err = evaluate(tokenised, GOOD, options=["--metrics", metrics])
    assert [found[name] for name in metrics.split(",")] == pytest.approx([100, perfect])
    assert err == ""
    assert "first_sentences" not in found


def test_the_sources_of_summaries_give_the_baseline_and_the_new_ngrams(evaluate, tmp_path):
    sources = tmp_path / "sources"
    sources.write_text("".join(f"{line} {'It rained. ' * 1000}\n" for line in GOOD), encoding="utf-8")
    found, _ = evaluate(["It snowed."] * 3, GOOD, options=["--metrics=rouge1", f"--input={sources}"])
    assert (found["rouge1"], found["first_sentences"]) == (0, {"count": 1, "rouge1": 100})
    assert found["new_ngrams"] == {"1": 50, "2": 100}
    with pytest.raises(SystemExit, match="--input is for --group-references or a ROUGE"):
        evaluate(GOOD, GOOD, options=[f"--input={sources}"])


def test_rows_of_json_are_not_scored_as_if_they_were_summaries(tmp_path):
    (tmp_path / "output").write_text("It rained.\n", encoding="utf-8")
    (tmp_path / "test.jsonl").write_text('{"summary": "It rained."}\n', encoding="utf-8")
    files = [f"--hypothesis={tmp_path / 'output'}", f"--reference={tmp_path / 'test.jsonl'}"]
    with pytest.raises(SystemExit, match=r"test\.jsonl is a table"):
        main(["evaluate", *files, "--metrics=rouge1"])
