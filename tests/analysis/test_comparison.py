import json
import shutil

import numpy as np
import pytest
from sacrebleu.metrics import BLEU

from made_up_runs import make_run, make_sweep, sentences
from seq2lab.analysis.comparison import compare
from seq2lab.config.files import compose
from seq2lab.errors import UserError
from tiny import result

FEW = sentences(4)  # where only the grouping matters


def sizes(record):
    return {group["label"]: group["n"] for group in record["groups"]}


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


@pytest.fixture
def runs(tmp_path):
    """Make a run for each (settings, keywords of make_run), with seeds that count up, and compare them."""

    def make(*cases, **options):
        for seed, (settings, own) in enumerate(cases):
            make_run(tmp_path / str(seed), settings, **{"seed": seed, "test": FEW} | own)
        return compare([tmp_path], **options)

    return make


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    variants = {"base": 0.2, "good": 0.03, "same": 0.2, "bad": 0.5}
    return make_sweep(tmp_path_factory.mktemp("sweep"), variants, seeds=(1, 2, 3))


def test_a_sweep_is_summed_up_and_judged(sweep):
    record = compare([sweep])
    assert record == json.loads(json.dumps(compare([sweep]), allow_nan=False))
    assert (record["format"], record["baseline"], record["best"]) == (2, "base", "good")
    base, *rivals = record["groups"]
    scores = [result(sweep / job)["test"]["chrf"] for job in "012"]
    chrf = base["test"]["chrf"]
    assert (chrf["mean"], chrf["deviation"]) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
    assert [group["difference"]["outcome"] for group in rivals] == [
        "better",
        "no measurable difference",
        "worse",
    ]
    verdict = " ".join(record["verdict"])
    for claim in ("“good” is better than “base”", "no measurable difference between “same”", "“base” only"):
        assert claim in verdict

    last = record["buckets"][-1]
    pairs = zip(lines(sweep / "0/test.hyp"), lines(sweep / "0/test.ref"), strict=True)
    hypotheses, references = zip(*(p for p in pairs if len(p[1].split()) >= last["shortest"]), strict=True)
    assert last["sentences"] == len(references)
    assert base["by_length"][-1]["values"][0] == pytest.approx(
        BLEU().corpus_score(hypotheses, [references]).score
    )
    example = record["examples"][0]
    assert (
        example["outputs"][1]["text"]
        == lines(sweep / rivals[0]["best_run"] / "test.hyp")[example["line"] - 1]
    )
    assert example["outputs"][1]["score"] > example["outputs"][3]["score"] + 50


def test_a_question_picks_its_variants_baseline_and_names(sweep):
    whole, part = compare([sweep]), compare([sweep], only=["bad"], baseline="base", names={"bad": "Poor"})
    assert (sizes(part), part["baseline"]) == ({"Poor": 3, "base": 3}, "base")
    wide, narrow = whole["groups"][3]["difference"], part["groups"][0]["difference"]
    assert wide["interval"][0] < narrow["interval"][0] < wide["score"] == narrow["score"]
    assert compare([sweep], only=["same", "good"])["baseline"] == "same"
    by_folder = compare([sweep / "0", sweep / "4", sweep / "9"], only=["base"], baseline=str(sweep / "4"))
    assert (sizes(by_folder), by_folder["baseline"]) == ({"base": 1, "good": 1}, "good")
    for options, message in [
        ({"only": ["god"]}, "--only names 'god'.*Did you mean good"),
        ({"baseline": "nothing"}, "--baseline names 'nothing'.*Choose from"),
        ({"names": {"bad": "good"}}, "a name of its own"),
    ]:
        with pytest.raises(UserError, match=message):
            compare([sweep], **options)


def test_the_rank_is_by_validation_and_one_seed_proves_no_variant_better(runs):
    test = {"test": sentences(), "valid_errors": 0.3, "errors": 0.05}
    record = runs(({}, test | {"valid_errors": 0.1, "errors": 0.4}), ({"optimizer.lr": 0.5}, test))
    assert record["best"] == "lr=0.03"
    assert record["groups"][1]["difference"]["outcome"] == "higher"
    verdict = " ".join(record["verdict"])
    assert "one seed, this cannot tell" in verdict
    assert "better" not in verdict


def test_a_plug_in_that_is_gone_is_labelled_like_any_attention(runs):
    record = runs(({}, {}), ({"model.attention": {"name": "mine", "hidden_size": 8, "sharpness": 2}}, {}))
    assert list(sizes(record)) == ["attention=concat", "attention=mine"]


def test_what_does_not_change_the_model_does_not_split_a_group(runs):
    logging = {
        "logger": {"name": "wandb", "tags": ["a"]},
        "trainer.log_every_n_steps": 1,
        "validation.maps": 9,
    }
    idle = {"data.train": "/moved/copy.tsv", "trainer.max_epochs": 7, "data.max_ratio": 6, "resume": "runs/a"}
    assert list(sizes(runs(({}, {}), (logging, {}), (idle, {}))).values()) == [3]


def test_a_key_that_an_older_run_lacks_has_its_default(runs):
    record = runs(({}, {}), ({"tokenizer.sampling": 0.0}, {}), ({"tokenizer.sampling": 0.1}, {}))
    assert sizes(record) == {"tokenizer.sampling=0": 2, "tokenizer.sampling=0.1": 1}


def test_a_shorthand_that_an_older_run_lacks_has_its_default(tmp_path):
    older = compose([])
    del older["model"]["deep_output"]
    configs = older, compose([]), compose(["model.deep_output=maxout", "optimizer.lr=0.01"])
    made = [make_run(tmp_path / str(n), seed=n, config=each, test=FEW) for n, each in enumerate(configs)]
    labels = {"decoder.deep_output=true lr=0.002": 2, "decoder.deep_output=maxout lr=0.01": 1}
    assert sizes(compare(made)) == labels


def test_other_training_text_is_a_variant(runs):
    bigger = {"data.train": "/data/big.tsv", "data.autoencode": False}
    record = runs(({}, {}), (bigger, {"corpus_hash": "b" * 64}))
    assert list(sizes(record)) == ["data.train=counting.tsv", "data.train=big.tsv"]
    assert record["best"]


def test_a_corpus_that_changed_under_its_name_is_not_pooled_nor_ranked_on_other_validation(runs):
    record = runs(({}, {}), ({}, {"corpus_hash": "b" * 64, "valid": sentences(5, 2)}))
    assert list(sizes(record)) == ["corpus=c0ffeec0ff", "corpus=bbbbbbbbbb"]
    assert (record["best"], [group["rank"] for group in record["groups"]]) == (None, [None, None])
    assert "not ranked" in record["verdict"][0]


def test_runs_of_other_code_are_not_seeds(runs, tmp_path):
    released = {"model_code": None, "commit": "a" * 40}
    codes = [{}, {}, {"model_code": "fff"}, released, released, released | {"commit": "b" * 40 + "-dirty"}]
    record = runs(*(({}, code) for code in codes))
    assert {label.partition("(code ")[2]: n for label, n in sizes(record).items()} == {
        "0123456789)": 2,
        "fff)": 1,
        "0.1.0@aaaaaaa)": 2,
        "0.1.0@bbbbbbb-dirty)": 1,
    }
    assert "not pooled" in record["notes"][0]
    pooled = compare([tmp_path], pool_code=True)
    assert list(sizes(pooled).values()) == [6]
    assert "code differs" in pooled["notes"][0]


def test_a_run_given_twice_or_copied_is_one_seed(tmp_path):
    run = make_run(tmp_path / "run", test=FEW)
    shutil.copytree(run, tmp_path / "twin")
    record = compare([run, tmp_path, run / ".." / "run", run / "result.json"])
    assert list(sizes(record).values()) == [1]
    assert [(job["folder"], job["status"]) for job in record["left_out"]] == [
        (str(tmp_path / "twin"), "duplicate")
    ]


def test_jobs_that_did_not_finish_show(tmp_path):
    sweep = make_sweep(tmp_path / "runs" / "sweep", {"a": None, "b": 0.1, "c": 0.2}, test=FEW)
    (sweep / "0").mkdir()
    (sweep / "0/failure.txt").write_text("The loss is\nnot finite.\n")
    (sweep / "3/result.json").unlink()
    record = compare([tmp_path / "runs"])
    assert [(job["name"], job["status"], job["cause"]) for job in record["left_out"]] == [
        ("a seed=1", "failed", "The loss is not finite."),
        ("a seed=2", "not started", ""),
        ("b seed=2", "unfinished", ""),
    ]
    assert (sizes(record), record["baseline"]) == ({"b": 1, "c": 2}, "b")
    assert "“a” has no finished run" in record["notes"][0]
    assert "1 failed, 1 not started, 1 unfinished" in record["verdict"][-1]
    assert compare([sweep], only=["c"])["left_out"] == []
    with pytest.raises(UserError, match="has no finished run"):
        compare([sweep], baseline="a")
    with pytest.raises(UserError, match=r"No run has finished.*not finite"):
        compare([sweep], only=["a"])


def test_two_sweeps_pool_a_variant_only_if_it_is_the_same(tmp_path):
    make_sweep(tmp_path / "one", {"a": 0.1, "b": 0.2}, seeds=[1], test=FEW)
    make_sweep(tmp_path / "two", {"a": 0.1, "c": None, "b": 0.2}, seeds=[2], test=FEW)
    assert sizes(compare([tmp_path])) == {"a": 2, "b (warmup_steps=1)": 1, "b (warmup_steps=2)": 1}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (sentences(5), "0 has 4 sentences of en to fr, and .*1 has 5"),
        ((*FEW[:2], "another one", FEW[3]), "differ at line 3"),
    ],
)
def test_other_test_sets_are_refused(runs, other, cause):
    with pytest.raises(UserError, match=f"different test sets.*{cause}"):
        runs(({}, {}), ({}, {"test": other}))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("result.json", b"tok:13a", b"tok:none", "signatures differ.* has tok:13a and .* has tok:none"),
        ("result.json", b'"format": 1', b'"format": 3', "Upgrade seq2lab"),
        ("result.json", b'"steps"', b'"stops"', "result.json is damaged: its steps"),
        ("result.json", b"1000.0", b"NaN", "result.json is damaged"),
        ("result.json", b"}", b"", "result.json is damaged"),
        ("sweep.json", b'"jobs"', b'"work"', "sweep.json is damaged"),
        ("config.yaml", b"seed: 2", b"seed: [", "config.yaml is damaged"),
        ("config.yaml", b"seed: 2", b"\xff", "config.yaml is damaged"),
        ("config.yaml", None, None, "config.yaml is missing"),
        ("test.hyp", b"w", b"v", "test.hyp has changed"),
        ("test.hyp", b"\n", b" ", "test.hyp has 1 lines"),
        ("test.ref", b"w", b"\xff", "test.ref is damaged"),
        ("valid.src", None, None, "valid.src is missing"),
    ],
)
def test_a_changed_file_is_named(tmp_path, name, old, new, message):
    make_sweep(tmp_path, {"a": 0.1}, test=FEW)
    path = tmp_path / ("" if name == "sweep.json" else "1") / name
    path.unlink() if old is None else path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=message):
        compare([tmp_path])


def test_files_that_went_through_windows_read_the_same_and_curves_are_optional(tmp_path):
    make_sweep(tmp_path, {"a": 0.1}, test=FEW)
    before = compare([tmp_path])
    assert [point["step"] for point in before["groups"][0]["runs"][1]["curve"]] == [20, 40]
    for path in [tmp_path / "sweep.json", *(tmp_path / "1").iterdir()]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert compare([tmp_path]) == before
    (tmp_path / "1/metrics.csv").write_bytes(b"\0" * 99)
    before["groups"][0]["runs"][1]["curve"] = []
    before["notes"] = ["The learning curves lack runs of “a”, whose metrics.csv is missing or damaged."]
    assert compare([tmp_path]) == before


def test_a_folder_without_runs_is_refused(tmp_path):
    for path, message in ((tmp_path, "There is no run in"), (tmp_path / "typo", "There is no folder")):
        with pytest.raises(UserError, match=message):
            compare([path])


def test_validating_at_every_step_is_not_validating_every_epoch(runs):
    record = runs(({"trainer.val_check_interval": 1}, {}), ({"trainer.val_check_interval": 1.0}, {}))
    assert list(sizes(record)) == ["val_check_interval=1", "val_check_interval=1.0"]


def test_only_the_size_of_a_step_counts_and_not_its_split_or_the_spelling_of_its_precision(runs):
    def step(size, parts, precision):
        names = ("batch_size", "accumulate_grad_batches", "precision")
        return {
            f"trainer.{name}": value for name, value in zip(names, (size, parts, precision), strict=True)
        }, {}

    record = runs(step(8, 1, "32-true"), step(4, 2, 32), step(4, 1, 32))
    assert sizes(record) == {"batch_size=8": 2, "batch_size=4": 1}
    assert "speeds do not compare" in record["notes"][0]


def test_between_networks_only_another_commit_shows_other_code(runs, tmp_path):
    wider, dot = {"model.decoder.hidden_size": 99}, {"model.attention": {"name": "dot"}}
    record = runs(({}, {}), (wider, {"commit": "a" * 40}), (dot, {"model_code": "b"}))
    assert "different versions of the code" in record["notes"][0]
    assert compare([tmp_path / "0", tmp_path / "2"])["notes"] == []


def test_many_findings_of_one_kind_make_one_sentence(tmp_path):
    make_sweep(tmp_path, {"base": 0.5, "a": 0.01, "b": 0.05, "c": 0.5, "d": 0.5}, seeds=(1, 2, 3))
    record = compare([tmp_path])
    high, low = (group["difference"]["score"] for group in record["groups"][1:3])
    assert record["verdict"][1:3] == [
        f"On the test set, “a” and “b” are better than “base” (by {low:.2f} to {high:.2f} BLEU).",
        "On the test set, “c” and “d” show no measurable difference from “base”.",
    ]


def test_finding_nothing_with_two_seeds_has_a_caveat(sweep):
    assert "two seeds" not in " ".join(compare([sweep])["verdict"])
    assert "two seeds" in compare([sweep / job for job in "0167"])["verdict"][-1]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((0.274087800159, 1.23456789e-05, 0.1234), ["0.274", "1.23e-05", "0.1234"]),
        ((0.274087800159, 0.274187), ["0.2741", "0.2742"]),
        ((0.99995, 0.5), ["0.99995", "0.5"]),
    ],
)
def test_drawn_numbers_have_three_digits_in_a_name_or_as_many_as_tell_them_apart(
    runs, tmp_path, values, shown
):
    record = runs(*(({"optimizer.lr": value}, {}) for value in values))
    assert list(sizes(record)) == [f"lr={each}" for each in shown]
    assert float(record["groups"][0]["settings"]["lr"]) == values[0]
    assert compare([tmp_path], baseline=f"lr={values[1]}")["baseline"] == f"lr={shown[1]}"


def test_a_pruned_trial_is_listed_and_is_no_unfinished_job(tmp_path):
    make_sweep(tmp_path, {"a": 0.1}, test=FEW)
    (tmp_path / "1/result.json").rename(tmp_path / "1/pruned.txt")
    record = compare([tmp_path])
    assert [job["status"] for job in record["left_out"]] == ["pruned"]
    assert "Not every job" not in " ".join(record["verdict"]) and "did not finish" not in record["methods"]


def test_a_result_under_earlier_rules_is_scored_again_and_pooled(tmp_path):
    make_sweep(tmp_path, {"a": 0.1}, test=(*FEW, ""))
    expected, earlier = compare([tmp_path]), result(tmp_path / "1")
    for scores in (earlier["valid"], earlier["test"]):
        scores |= {"bleu": 1.0, "signature": scores["signature"].partition("|norm:")[0]}
    (tmp_path / "1/result.json").write_text(json.dumps(earlier), encoding="utf-8")
    record = compare([tmp_path])
    assert record["groups"] == expected["groups"] and "scored again" in record["notes"][0]


def test_files_of_others_with_a_runs_names_neither_hide_runs_nor_pass_for_them(tmp_path):
    make_run(tmp_path / "runs/a", test=FEW)
    (tmp_path / "conf").mkdir()
    for name in ("config.yaml", "conf/config.yaml", "runs/result.json"):
        (tmp_path / name).write_text('{"seed": 1}')
    record = compare([tmp_path])
    assert (list(sizes(record).values()), record["left_out"]) == ([1], [])


def test_a_run_in_a_sweep_that_does_not_list_it_is_pointed_out(tmp_path):
    make_sweep(tmp_path, {"a": 0.1}, test=FEW)
    renamed = (tmp_path / "1").rename(tmp_path / "second")
    record = compare([tmp_path])
    assert sizes(record) == {"a": 1} and f"does not list {renamed}." in record["notes"][0]
    for paths in ([tmp_path, renamed], [renamed, tmp_path]):
        assert (sizes(compare(paths)), compare(paths)["notes"]) == ({"a": 2}, [])
    (tmp_path / "0").rename(tmp_path / "first")
    with pytest.raises(UserError, match="does not list"):
        compare([tmp_path])


def test_a_label_with_the_whole_key_needs_no_explaining(tmp_path):
    make_sweep(tmp_path, {f"optimizer.warmup_steps={n}": 0.1 for n in (0, 1, 20)}, seeds=[1], test=FEW)
    assert [group["described"] for group in compare([tmp_path])["groups"]] == [True, True, False]
