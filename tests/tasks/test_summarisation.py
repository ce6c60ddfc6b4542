import json
import logging
from dataclasses import replace

import pytest

from interruptions import outcome, posix_only, resume, signalled
from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.analysis.diagnosis import diagnose
from seq2lab.cli.main import main
from seq2lab.data.corpora import Files
from seq2lab.errors import UserError
from seq2lab.inference.store import load_model
from task_corpora import news, write, write_news
from tiny import result, train

LONG = "The town slept. " * 9000  # longer than a line of any other corpus may be
BY_TOKENS = ["trainer.batch_size=null", "trainer.batch_tokens=300"]


def data(folder, records):
    return ["task=summarisation", f"data.train={write_news(folder / 'news.jsonl', records)}"]


@pytest.fixture(scope="module")
def summariser(tmp_path_factory):
    folder, records = tmp_path_factory.mktemp("news"), news(600)
    records[0]["article"] += f" {LONG}"
    settings = ["model.hidden_size=32", "model.dropout=0", "optimizer.lr=0.02", "tokenizer.vocab_size=360"]
    settings += ["data.max_source_tokens=30", "trainer.max_steps=200", "trainer.val_check_interval=200"]
    return train(folder / "run", *BY_TOKENS, *settings, "search.min_length=0", data=data(folder, records))


def test_a_name_that_training_never_saw_is_copied_whole(summariser):
    assert "Gromitu" not in (summariser.parent / "news.jsonl").read_text()
    assert Translator.load(summariser).translate(["Gromitu sings today. Many came."]) == [
        "Gromitu sings today."
    ]


def test_a_long_document_is_cut_and_counted_and_never_split(summariser, tmp_path, capsys, caplog):
    counts = result(summariser)["pairs"]
    assert counts["dropped"] == {} and sum(counts["cut"].values()) >= 1
    translator = Translator.load(summariser)
    assert len(*translator.encode([LONG])) == 30
    with caplog.at_level(logging.WARNING):
        [[_], [found]] = translator.search(["Al wins 12 today.", f"Bram wins today. {LONG}"])
    assert (
        found.sentences == 1
        and "only the start of 1 line (line 2)" in caplog.text
        and "number" not in caplog.text
    )
    main(["translate", str(summariser), "--input", str(write(tmp_path / "in", [f"Bram wins today. {LONG}"]))])
    assert capsys.readouterr().out == f"{found.text}\n"
    with pytest.raises(UserError, match="never split"):
        translator.translate(["Al wins."], split_sentences=True)


def test_the_result_has_the_first_sentences_and_evaluate_agrees(summariser, capsys):
    test = result(summariser)["test"]
    assert test["first_sentences"] == {"count": 1, "rouge1": 100, "rouge2": 100, "rougeL": 100}
    assert test["new_ngrams"]["1"] < 30
    files = ["--input", summariser / "test.src", "--reference", summariser / "test.ref"]
    main(["evaluate", *map(str, [summariser, *files]), "--json"])
    assert test.items() <= json.loads(capsys.readouterr().out).items()


def test_default_lengths_follow_the_training_targets(tmp_path):
    lengths = []
    for repeats in (1, 8):
        records = [each | {"summary": " ".join([each["summary"]] * repeats)} for each in news()]
        named = [*data(tmp_path, records), "data.columns=[article,summary]"]  # the summaries are the longer
        run = train(tmp_path / str(repeats), "search.no_repeat_ngram=0", data=named)
        translator = Translator.load(run)
        targets = translator.model.target_tokenizer.encode([each["summary"] for each in records])
        shortest, longest = min(map(len, targets)), max(map(len, targets))
        for [found] in translator.search([LONG[:400], LONG]):
            assert shortest <= len(found.tokens) <= longest + 10
        lengths.append(translator.model.spec.search.min_length)
    assert lengths[1] > 3 * lengths[0]
    assert len(translator.search(["Al wins."], max_length=3)[0][0].tokens) <= 3


@pytest.mark.parametrize("options", [{}, {"search": "exact", "budget": 50}, {"search": "sample", "top_k": 1}])
def test_the_models_own_minimum_gives_way_to_a_short_document_in_any_batch(summariser, options):
    model = load_model(summariser)
    search = replace(model.spec.search, min_length=20)
    translator = Translator(replace(model, spec=replace(model.spec, search=search)))
    texts = ["Bram wins today.", f"Bram wins today. {LONG}"]
    [short], [long] = translator.search(texts, **options)
    assert short.text == texts[0] and len(short.tokens) < 20 <= len(long.tokens)
    assert translator.translate(texts, batch_size=1, **options) == [short.text, long.text]
    assert len(translator.search(texts, min_length=20, **options)[0][0].tokens) >= 20
    if not options:
        verdicts = diagnose(translator, texts, [texts[0]] * 2, budget=1)["sentences"]
        assert [each["reference_forbidden_by"] for each in verdicts] == [None, "min_length"]


def test_runs_that_cut_documents_differently_are_not_seeds_of_one_experiment(tmp_path):
    corpus = data(tmp_path, news())
    for seed, tokens in enumerate((5, 9)):
        train(tmp_path / "runs" / str(seed), f"seed={seed}", f"data.max_source_tokens={tokens}", data=corpus)
    labels = [group["label"] for group in compare([tmp_path / "runs"])["groups"]]
    assert sorted(labels) == ["data.max_source_tokens=5", "data.max_source_tokens=9"]


def test_an_ensemble_must_cut_documents_alike(summariser):
    model = load_model(summariser)
    longer = replace(model.spec, source=replace(model.spec.source, max_tokens=99))
    with pytest.raises(UserError, match="max_source_tokens"):
        Translator(model, replace(model, spec=longer))


@posix_only
def test_batches_by_tokens_resume_exactly_with_the_coverage_term(tmp_path):
    settings = ["trainer.batch_size=null", "trainer.batch_tokens=60", "trainer.accumulate_grad_batches=2"]
    settings += ["trainer.max_steps=12", "trainer.log_every_n_steps=2", "loss.coverage=1"]
    unbroken = train(tmp_path / "unbroken", *settings, data=data(tmp_path, news()))
    with signalled(8):
        train(tmp_path / "stopped", *settings, data=data(tmp_path, news()))
    with pytest.raises(SystemExit, match="60 tokens × 2 to 30 tokens × 2"):
        resume(tmp_path / "stopped", "trainer.batch_tokens=30")
    assert outcome(resume(tmp_path / "stopped")) == outcome(unbroken)
    assert result(unbroken)["epochs"] > 1
    assert float(outcome(unbroken)["rows"][0]["train/coverage"]) > 0


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("cnn.jsonl", ['{"id": "a1", "highlights": "Short.", "article": "A long text. It goes on."}']),
        (
            "xl.jsonl",
            ['{"title": "T", "summary": "Short.", "text": "A long text. It goes on.", "source": "bbc"}'],
        ),
        ("lists.jsonl", ['{"article_text": ["A long text.", "It goes on."], "abstract_text": ["Short."]}']),
        ("roles.jsonl", ['{"id": 0, "source": "A long text. It goes on.", "summary": "Short."}']),
        ("codes.csv", ["summary_en,text_en", "Short.,A long text. It goes on."]),
        ("bare.tsv", ["A long text. It goes on.\tShort."]),
        ("turned.tsv", ["Short.\tA long text. It goes on."]),
    ],
)
@pytest.mark.parametrize("language", ["", "en"])
def test_tables_of_documents_need_no_languages_and_no_columns(name, lines, language, tmp_path):
    corpus = Files(
        source_kind="documents", source_lang=language, train=str(write(tmp_path / name, [*lines, lines[-1]]))
    )
    assert [pair[:2] for pair in corpus.pairs()["train"]] == 2 * [("A long text. It goes on.", "Short.")]


def test_aligned_files_and_a_csv_cell_may_hold_a_long_document(tmp_path):
    write(tmp_path / "train.source", [LONG]), write(tmp_path / "train.target", ["Short."])
    write(tmp_path / "news.csv", ["article,summary", f'"{LONG}",Short.'])
    for name in ("train", "news.csv"):
        [pair] = Files(source_kind="documents", train=str(tmp_path / name)).pairs()["train"]
        assert pair[:2] == (LONG, "Short.")


def test_one_column_is_never_both_sides(tmp_path):
    table = write(tmp_path / "news.csv", ["text", "A long text."])
    with pytest.raises(UserError, match=r"data\.columns"):
        list(Files(source_kind="documents", train=str(table)).pairs()["train"])
