"""Comparing mixtures, runs without a test set, and another toolkit's outputs."""

import json
import re

import pytest
import sacrebleu

import seq2lab
from made_up_runs import make_run, sentences, translated
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.data.pairs import Part
from seq2lab.errors import UserError
from seq2lab.metrics.scorer import DEFAULT_METRICS, Scorer
from seq2lab.report.comparison import text
from seq2lab.report.comparison.latex import as_latex

SETS = {"big": sentences(40, 2), "small": sentences(20, 3)}


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def outputs(errors, seed):
    return [line for name, rate in errors.items() for line in translated(SETS[name], rate, seed)[0]]


def make_mixture(folder, errors, seed=1, unscored=()):
    """Each corpus with a rate of `errors` is held out, alike for validation and the test."""
    references = tuple(line for name in errors for line in SETS[name])
    parts = [Part(name, len(SETS[name]), "fr", False) for name in errors]
    scorer = Scorer.of_parts(DEFAULT_METRICS, [(line, line) for line in references], parts)
    written = outputs(errors, seed)
    own, mean = scorer.by_corpus(written), scorer.scores(written)
    common = {
        "source_lang": "en",
        "target_lang": "fr",
        "tags": [],
        "synthetic": False,
        "share": 1,
        "epochs": 1,
    }
    by_corpus = {
        name: common
        | dict.fromkeys(("valid", "test"), own.get(name))
        | {"pairs": dict.fromkeys(("valid", "test"), len(SETS[name])) if name in own else {}}
        for name in (*errors, *unscored)
    }
    make_run(folder, seed=seed, test=references, valid=references, corpus_hash="-".join(by_corpus))
    for split in ("valid", "test"):
        write(folder / f"{split}.hyp", written)
    return amend(folder, valid=mean, test=mean, by_corpus=by_corpus)


def amend(run, **changes):
    stored = json.loads((run / "result.json").read_bytes())
    (run / "result.json").write_text(json.dumps(stored | {"format": 2} | changes), encoding="utf-8")
    return run


def bleu(name, rate, seed):
    return sacrebleu.corpus_bleu(outputs({name: rate}, seed), [SETS[name]]).score


def test_mixtures_are_judged_on_their_mean_and_show_each_corpus(tmp_path):
    for seed in (1, 2, 3):
        make_mixture(tmp_path / f"a{seed}", {"big": 0.1, "small": 0.5}, seed)
        make_mixture(tmp_path / f"b{seed}", {"big": 0.1, "small": 0.05}, seed, ["back"])
    record = compare([tmp_path])
    base, more = record["groups"]
    assert (base["label"], more["label"]) == ("data.corpora=2", "data.corpora=2+back")
    big, small = (more["by_corpus"][name] for name in SETS)
    assert small["score"]["values"] == pytest.approx([bleu("small", 0.05, seed) for seed in (1, 2, 3)])
    assert more["test"]["bleu"]["mean"] == pytest.approx((big["score"]["mean"] + small["score"]["mean"]) / 2)
    assert big["difference"]["score"] == 0 < small["difference"]["interval"][0]
    assert more["difference"]["score"] == pytest.approx(small["difference"]["score"] / 2)
    assert more["difference"]["outcome"] == "better"
    for show in (text.as_terminal, text.as_markdown, text.as_html, as_latex):
        assert "mean over 2 corpora" in show(record) and f"{small['score']['mean']:.2f}" in show(record)


def test_a_mixture_compares_with_a_plain_run_only_if_it_holds_out_that_corpus_alone(tmp_path):
    plain = make_run(tmp_path / "plain", test=SETS["small"], valid=SETS["small"], errors=0.5)
    record = compare([plain, make_mixture(tmp_path / "one", {"small": 0.05}, unscored=["back"])])
    assert (record["corpora"], record["groups"][1]["difference"]["outcome"]) == ({}, "higher")
    joined = make_run(tmp_path / "joined", test=SETS["big"] + SETS["small"])
    with pytest.raises(UserError, match="40 of big, 20 of small"):
        compare([joined, make_mixture(tmp_path / "two", {"big": 0.1, "small": 0.1})])


def test_if_a_run_has_no_test_set_all_are_judged_on_validation(tmp_path):
    valid = SETS["big"]
    tested = make_run(tmp_path / "a", errors=0.01, valid_errors=0.5, valid=valid)
    untested = make_run(tmp_path / "b", {"optimizer.lr": 0.5}, valid_errors=0.05, valid=valid)
    for path in amend(untested, test=None).glob("test.*"):
        path.unlink()
    record = compare([tested, untested])
    gap = record["groups"][1]["difference"]["score"]
    assert gap == pytest.approx(bleu("big", 0.05, 1) - bleu("big", 0.5, 1))
    assert [group["test"] for group in record["groups"]] == [None, None]
    for show in (text.as_terminal, text.as_markdown, text.as_html, text.as_methods, as_latex):
        assert "flatter" in show(record)
        assert not re.search("(?i)(?<!no )test", show(record))
    assert "test" not in text.as_csv(record)
    amend(untested, seen_valid_lines=list(range(1, 10)))
    assert compare([tested, untested])["groups"][1]["difference"]["outcome"] == "no verdict"


def test_another_toolkits_outputs_are_a_variant_of_which_nothing_else_is_known(tmp_path, capsys):
    runs = [make_mixture(tmp_path / f"a{seed}", {"big": 0.05, "small": 0.05}, seed) for seed in (1, 2, 3)]
    files = [write(tmp_path / f"{n}.txt", [*outputs({"big": 0.4, "small": 0.5}, n), ""]) for n in (1, 2, 3)]
    main(["compare", *map(str, runs), *(f"--system=other={f}" for f in files), "--baseline=other", "--json"])
    ours, other = json.loads(capsys.readouterr().out)["groups"]
    expected = [(bleu("big", 0.4, n) + bleu("small", 0.5, n)) / 2 for n in (1, 2, 3)]
    assert other["test"]["bleu"]["values"] == pytest.approx(expected)
    assert ours["difference"]["outcome"] == "better"
    unknown = ("valid", "rank", "parameters", "train_seconds", "tokens_per_second", "best_run")
    assert {other[key] for key in unknown} == set(other["counts"].values()) == {None}
    single = seq2lab.compare(runs, systems={"other": files[0]})
    assert "“other” has one seed" in single.verdict and "unknown whether “other”" in single.verdict
    assert single.rows[1]["outcome"] == "lower (one seed)" and "one variant with 3 seeds" in single.methods


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--system=a=short.txt", "short.txt has 59 lines.*each of the 60 lines"),
        ("--system=a=long.txt", "long.txt has 61 lines"),
        ("--system=a=good.txt --system=a=good.txt", "no two alike"),
        ("--system=good.txt", "a name and a file"),
        ("--system==good.txt", "a name of its own"),
        ("--system=a=good.txt --only a", "Name a finished run"),
        ("--system=a=good.txt --csv=good.txt", "would be lost"),
    ],
)
def test_a_wrong_system_is_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, size in {"short": 59, "good": 60, "long": 61}.items():
        write(tmp_path / f"{name}.txt", sentences(size))
    with pytest.raises(SystemExit, match=message):
        main(["compare", str(make_run(tmp_path / "run")), *options.split()])
