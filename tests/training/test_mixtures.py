"""Runs on mixtures, without a test set, and with a new vocabulary. The corpora are synthetic."""

import json
import random
import shlex
import unicodedata
from itertools import product

import pytest
import sacrebleu
import torch
import transformers

from interruptions import crashed, outcome, output, refusal, resume, rows, started
from pretrained_models import ENGLISH, GERMAN, tiny_folder
from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.config.description import describe
from seq2lab.errors import UserError
from seq2lab.inference.store import load_model
from seq2lab.runs.folder import RunFolder
from seq2lab.tracking.privacy import Privacy, public_scores
from task_corpora import write
from tiny import TINY_RUN, result, train
from wandb_records import read_run

WORDS = {
    "en": ["one", "two", "three", "four", "five"],
    "fr": ["un", "deux", "trois", "quatre", "cinq"],
    "de": ["eins", "zwei", "drei", "vier", "fünf"],
}


def counting(language, size):
    dice = random.Random(language)
    lines = [dice.choices(range(5), k=dice.randint(2, 4)) for _ in range(size)]
    return [
        "\t".join(" ".join(WORDS[code][n] for n in line) + " ." for code in ("en", language))
        for line in lines
    ]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("corpora"), ["data=mixture", "data.source_lang=en"]
    for code, size in (("fr", 200), ("de", 80)):
        table = write(folder / f"{code}.tsv", [f"en\t{code}", *counting(code, size)])
        own = [f"train={table}", f"target_lang={code}", f"tags=to-{code}", "held_out_size=6"]
        data += [f"data.corpora.{code}.{setting}" for setting in own]
    return [*data, "data.temperature=3"]


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    longer = ["trainer.max_steps=120", "trainer.val_check_interval=60", "trainer.batch_size=16"]
    longer += ["optimizer.lr=0.02", "model.hidden_size=32", "model.dropout=0", "tokenizer=word"]
    longer += ["task.metrics=[chrf++]", "logger=wandb", "logger.mode=offline", "validation.maps=1"]
    return train(tmp_path_factory.mktemp("mixture") / "run", *longer, data=data)


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def test_each_corpus_is_scored_by_itself_and_their_mean_chooses_the_model(run):
    found, summary = result(run), read_run(run)
    assert [*found["by_corpus"]] == ["fr", "de"] and found["select_by"] == "chrfpp"
    for split in ("valid", "test"):
        outputs, references = lines(run / f"{split}.hyp"), lines(run / f"{split}.ref")
        own = [
            sacrebleu.corpus_chrf(outputs[at : at + 6], [references[at : at + 6]], word_order=2)
            for at in (0, 6)
        ]
        assert [each[split]["chrfpp"] for each in found["by_corpus"].values()] == [each.score for each in own]
        assert found[split]["chrfpp"] == pytest.approx((own[0].score + own[1].score) / 2)
    [best] = [row for row in rows(run) if row["val/chrfpp"] and int(row["step"]) == found["best_step"]]
    assert float(best["val/de/chrfpp"]) == pytest.approx(
        found["by_corpus"]["de"]["valid"]["chrfpp"], abs=1e-3
    )
    assert summary.summary["test/de/chrfpp"] == found["by_corpus"]["de"]["test"]["chrfpp"]
    assert (
        Translator.load(run, tags="to-de").translate(lines(run / "test.src")[6:])
        == lines(run / "test.hyp")[6:]
    )


@pytest.mark.parametrize("code", ["fr", "de"])
def test_a_line_of_two_sentences_stays_in_its_tags_language(run, code, tmp_path):
    line = "two one four . three five ."
    source, target = write(tmp_path / "in.txt", [line]), tmp_path / "out.txt"
    main(["translate", str(run), "--tags", f"to-{code}", "--input", str(source), "--output", str(target)])
    translator = Translator.load(run)
    [[found]] = translator.search([line], tags=[f"to-{code}"])
    assert found.sentences == 2 and [found.text] == lines(target) == translator.translate(
        [f"⟨to-{code}⟩ {line}"]
    )
    assert len(found.text.split()) > 4 and set(found.text.split()) <= {*WORDS[code], "."}


def test_a_glossary_gives_each_line_the_column_of_its_language(run, tmp_path):
    table = write(tmp_path / "terms.tsv", ["en\tfr\tde", "one\tcinq\tvier"])
    for translator in (Translator.load(run), Translator.load(run, tags="to-fr")):
        french, blank, german = translator.translate(["⟨to-fr⟩one .", "", "⟨to-de⟩one ."], glossary=table)
        assert ("cinq" in french, blank, "vier" in german, "cinq" in german) == (True, "", True, False)
        assert translator.translate(["one ."], tags="to-de", glossary=table) == [german]


def test_a_lines_tag_may_follow_a_space_and_an_unknown_one_is_named(run, caplog):
    translator = Translator.load(run, tags="to-fr")
    spaced, plain = translator.translate([" ⟨to-de⟩two one .", "⟨to-de⟩two one ."])
    assert spaced == plain and "never seen" not in caplog.text
    translator.translate(["two one .", "⟨to-ed⟩two one ."])
    assert "a tag that the model has never seen in 1 line (line 2)" in caplog.text


def test_leaving_out_a_corpus_that_is_not_there_is_named(tmp_path, capsys):
    for code in ("fr", "de"):
        write(tmp_path / f"{code}.tsv", [f"en\t{code}", *counting(code, 60)])
    data = ["data=mixture", "data.source_lang=en", f"data.root={tmp_path}", "data.for_each.train={name}.tsv"]
    data += ["data.for_each.target_lang={name}", "data.corpora.FR=null", "data.corpora.de=null"]
    train(tmp_path / "run", data=data)
    said = capsys.readouterr().err
    assert "data.corpora.FR=null leaves out none" in said and "de=null" not in said


def test_a_model_asks_for_its_tags(run, tiny_run):
    translator = Translator.load(run)
    for texts, tags, message in [
        (["one ."], None, "needs tags.*to-fr; to-de"),
        (["one ."], "to-fe", "no tag 'to-fe'"),
        (["⟨to-fr⟩one ."], "to-de", "others are given"),
    ]:
        with pytest.raises(UserError, match=message):
            translator.translate(texts, tags=tags)
    with pytest.raises(UserError, match="no tags"):
        Translator.load(tiny_run, tags="to-fr")
    assert Translator.load(run, tags="to-de").model.spec.target_lang == "de"


def test_a_killed_mixture_resumes_to_the_same_weights_and_only_with_its_shares(data, tmp_path, capsys):
    awkward = ["trainer.max_steps=9", "trainer.batch_tokens=400", "trainer.batch_size=null", "tokenizer=word"]
    awkward += ["trainer.val_check_interval=4", "trainer.checkpoint_minutes=0", "data.corpora.de.weight=2"]
    unbroken = train(tmp_path / "unbroken", *awkward, data=data)
    own = result(unbroken)["by_corpus"]
    masses = [own["fr"]["pairs"]["train"] ** (1 / 3), 2 * own["de"]["pairs"]["train"] ** (1 / 3)]
    assert own["de"]["share"] == pytest.approx(masses[1] / sum(masses), abs=0.005)
    assert (
        f"{own['de']['share']:.1%} of the pairs, each {own['de']['epochs']:.3g} times"
        in capsys.readouterr().err
    )
    with crashed(6):
        train(killed := tmp_path / "killed", *awkward, data=data)
    for change in ("data.corpora.de.weight=1", "data.temperature=1", "data.corpora.de.tags=to-nl"):
        assert "a tag or a share has changed" in refusal(resume, killed, change)
    assert result(unbroken)["epochs"] > 2 and outcome(resume(killed)) == outcome(unbroken)


@pytest.mark.slow
def test_two_processes_take_the_steps_of_one(data, tmp_path):
    short = ["tokenizer=word", "model.dropout=0", "optimizer=sgd"]
    alone = train(tmp_path / "alone", *short, "trainer.accumulate_grad_batches=2", data=data)
    with started(
        ["train", *data, *TINY_RUN, *short, "trainer.devices=2", f"hydra.run.dir={tmp_path / 'two'}"]
    ) as two:
        said = output(two)
    assert two.returncode == 0, said
    torch.testing.assert_close(
        *(load_model(tmp_path / name).network.state_dict() for name in ("alone", "two"))
    )
    assert result(alone)["by_corpus"] == result(tmp_path / "two")["by_corpus"]


def test_the_described_command_gives_the_same_experiment(run, tmp_path):
    command = shlex.split(describe(RunFolder(run)).splitlines()[1])[1:]
    main([*command, "trainer.max_steps=1", "logger=csv", f"hydra.run.dir={tmp_path / 'again'}"])
    assert result(tmp_path / "again")["corpus_hash"] == result(run)["corpus_hash"]


def test_a_corpus_is_known_to_wandb_only_by_its_languages_or_a_code(tmp_path):
    privacy = Privacy({tmp_path: {"data": {"name": "mixture", "corpora": {"secret": {}, "es-hch": {}}}}})
    public = public_scores(privacy.keys({"test/secret/bleu": 1.0, "test/es-hch/bleu": 2.0, "test/bleu": 1.5}))
    assert (
        [*public.values()] == [1.0, 2.0, 1.5] and "secret" not in str(public) and "test/es-hch/bleu" in public
    )


def test_without_a_test_set_a_run_says_so_and_compares(data, tmp_path, capsys):
    folder = train(tmp_path / "run", "tokenizer=word", "data.test=false", data=data)
    assert "No test set. Validation BLEU" in capsys.readouterr().out
    assert result(folder)["test"] is None and not list(folder.glob("test*"))
    assert compare([folder])["groups"][0]["n"] == 1


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "marian-apart", "m2m100"])
def test_a_pretrained_model_gets_a_token_for_each_tag_and_keeps_its_own(family, tmp_path):
    parent = tiny_folder(family, tmp_path / "parent")
    pairs = [f"{a} {b}\t{c} {d}" for (a, c), (b, d) in product(zip(ENGLISH, GERMAN, strict=True), repeat=2)]
    data = ["data=mixture", "data.source_lang=en", "data.target_lang=de"]
    for name, own in (("formal", pairs[:8]), ("plain", pairs[8:])):
        table = write(tmp_path / f"{name}.tsv", ["en\tde", *own])
        data += [f"data.corpora.{name}.train={table}", f"data.corpora.{name}.tags={name}"]
    short = [
        "trainer.max_steps=1",
        "optimizer.lr=1e-12",
        "search.max_length=3",
        "search.beam_size=1",
        "logger=csv",
    ]
    short += ["validation.maps=0", "task.metrics=[chrf]", "trainer.accelerator=cpu"]
    main(["train", *data, *short, f"init_from=hf:{parent}", f"hydra.run.dir={tmp_path / 'run'}"])
    load = transformers.AutoModelForSeq2SeqLM.from_pretrained
    before, after = (
        load(each).get_encoder().embed_tokens.weight for each in (parent, tmp_path / "run/model")
    )
    torch.testing.assert_close(after[:-2], before)
    translator = Translator.load(tmp_path / "run", tags="plain")
    assert translator.model.source_tokenizer.foreign[translator.encode(["one"])[0][0]] == len(after) - 1
    assert translator.attention("one two").source[0] == "⟨plain⟩"


@pytest.mark.parametrize("shared", ["false", "true"])
def test_a_new_vocabulary_keeps_the_rows_of_shared_pieces(shared, tmp_path, capsys):
    def files(code):
        table = write(tmp_path / f"{code}.tsv", [f"en\t{code}", *counting(code, 200)])
        return ["data=files", f"data.train={table}", "data.source_lang=en", f"data.target_lang={code}"]

    parent = train(tmp_path / "fr", "tokenizer=bpe", f"model.share_embeddings={shared}", data=files("fr"))
    tuning = [f"init_from={parent}", "optimizer.lr=1e-12", "trainer.max_steps=1"]
    train(tmp_path / "kept", *tuning, data=files("de"))
    said = capsys.readouterr().err
    assert "spells these targets badly" in said and "these sources" not in said
    assert "init_vocabulary=new" in refusal(train, tmp_path / "no", *tuning, "data.unicode=NFD")

    capsys.readouterr()
    child = train(tmp_path / "new", *tuning, "init_vocabulary=new", "data.unicode=NFD", data=files("de"))
    old, new = load_model(parent), load_model(child)
    assert "badly" not in capsys.readouterr().err and len(new.target_tokenizer.encode(["fünf"])[0]) == 1
    assert unicodedata.normalize("NFD", "▁fünf") in new.target_tokenizer.names()
    weights = new.network.state_dict()
    for name, theirs in old.network.state_dict().items():
        ours = weights[name]
        if theirs.shape != ours.shape:  # a row for each piece
            sides = [(model.source_tokenizer, model.target_tokenizer) for model in (old, new)]
            [pieces, *_] = [
                [a.names(), b.names()] for a, b in zip(*sides, strict=True) if len(a) == len(theirs)
            ]
            ids = [[names.index(piece) for piece in sorted({*pieces[0]} & {*pieces[1]})] for names in pieces]
            assert ids[0] != ids[1]
            theirs, ours = theirs[ids[0]], ours[ids[1]]
        torch.testing.assert_close(ours, theirs, msg=name)
    assert len(old.target_tokenizer) != len(new.target_tokenizer)
    assert json.loads((child / "model/spec.json").read_bytes())["target_lang"] == "de"


def test_a_new_shared_vocabulary_takes_each_sides_rows_from_that_side(run, data, tmp_path):
    tuning = [f"init_from={run}", "init_vocabulary=new", "tokenizer.shared=true", "model.hidden_size=32"]
    child = train(tmp_path / "run", *tuning, "optimizer.lr=1e-12", "trainer.max_steps=1", data=data)
    old, new = (
        model.network.encoder.embedding.weight[model.source_tokenizer.names().index("▁three")]
        for model in map(load_model, (run, child))
    )
    torch.testing.assert_close(new, old)


def test_a_new_vocabulary_has_the_parents_form_and_a_stored_config_repeats_it(data, tmp_path):
    parent = train(tmp_path / "parent", "tokenizer=word", "data.unicode=NFD", data=data)
    tuning = [f"init_from={parent}", "init_vocabulary=new"]
    assert load_model(train(tmp_path / "same", *tuning, data=data)).target_tokenizer.form == "NFD"
    other = train(tmp_path / "other", *tuning, "tokenizer=char", "data.unicode=NFC", data=data)
    assert "data.unicode=NFC" in describe(RunFolder(other)).splitlines()[1]
    main(["train", f"--config-path={other}", "--config-name=config", f"hydra.run.dir={tmp_path / 'again'}"])
    again = load_model(tmp_path / "again").target_tokenizer
    assert (again.kind, again.form) == ("char", "NFC")


def test_fine_tuning_without_the_parents_tags_warns(run, tmp_path, capsys):
    table = write(tmp_path / "fr.tsv", ["en\tfr", *counting("fr", 200)])
    files = ["data=files", f"data.train={table}", "data.source_lang=en", "data.target_lang=fr"]
    train(tmp_path / "run", f"init_from={run}", "model.hidden_size=32", data=files)
    assert "data.corpora.NAME.tags, one of: to-fr; to-de" in capsys.readouterr().err


def test_a_file_may_name_a_corpus_and_its_tag_no_or_a_number(tmp_path):
    table = write(tmp_path / "no.tsv", ["source\ttarget", *counting("de", 60)])
    corpora = [f"    {name}: {{train: '{table}', tags: {name}}}" for name in ("no", 2020)]
    head = ["# @package _global_", "defaults: [override /data: mixture]", "data:", "  corpora:"]
    (tmp_path / "experiment").mkdir()
    write(tmp_path / "experiment/nordic.yaml", [*head, *corpora])
    data = ["experiment=nordic", "data.source_lang=en", "data.target_lang=no"]
    data += ["data.corpora.no.weight=6", "data.corpora.2020.weight=2", *TINY_RUN]
    main(["train", f"--config-dir={tmp_path}", *data, f"hydra.run.dir={tmp_path / 'run'}"])
    found = {name: (own["tags"], own["share"]) for name, own in result(tmp_path / "run")["by_corpus"].items()}
    assert found == {"no": (["no"], pytest.approx(0.75, 0.03)), "2020": (["2020"], pytest.approx(0.25, 0.03))}


@pytest.mark.parametrize(
    "setting", ["data.test=x.tsv", "data.columns=[1,2]", "+data.tags=a", "data.weight=2"]
)
def test_a_setting_of_each_corpus_says_where_it_goes(setting, data, tmp_path):
    key = setting.partition("=")[0].rpartition(".")[2]
    with pytest.raises(SystemExit, match=f"Set data.corpora.NAME.{key}"):
        train(tmp_path / "run", setting, data=data)


def test_corpora_ask_for_a_mixture(tmp_path):
    assert "goes with data=mixture" in refusal(train, tmp_path / "run", "data.corpora.a.train=x.tsv")
