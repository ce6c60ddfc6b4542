import logging

import pytest

from interruptions import refusal
from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.data.corpora import Files
from seq2lab.data.prepare import prepare
from seq2lab.data.symbols import is_spaced
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError
from task_corpora import inflections, lexicon, write
from tiny import result, train


def pairs(path, **settings):
    return [pair[:2] for pair in Files(source_kind="symbols", train=str(path), **settings).pairs()["train"]]


@pytest.fixture(scope="module")
def inflector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inflection")
    data = [
        "task=transduction",
        f"data.train={write(folder / 'forms', inflections(150))}",
        "data.features_column=3",
    ]
    learning = ["model.hidden_size=32", "model.dropout=0", "trainer.batch_size=32", "optimizer.lr=0.02"]
    return train(
        folder / "run", *learning, "trainer.max_steps=250", "trainer.val_check_interval=250", data=data
    )


def test_the_tags_decide_the_form_and_the_runs_own_sources_can_be_translated(inflector, capsys):
    assert result(inflector)["test"]["accuracy"] > 70  # without the tags, a third at best
    main(["translate", str(inflector), "--input", str(inflector / "test.src")])
    assert capsys.readouterr().out == (inflector / "test.hyp").read_text(encoding="utf-8")


def test_each_tag_is_one_symbol_before_the_letters_however_it_is_typed(inflector, caplog):
    translator = Translator.load(inflector)
    assert translator.attention_map("abc\tN;PL", []).source[:-1] == ["⟨N⟩", "⟨PL⟩", "a", "b", "c"]
    assert len({str(translator.encode([line])) for line in ("ab\tN;PL", " ab \t N; PL\r", "ab\tN PL\t")}) == 1
    with caplog.at_level(logging.WARNING):
        assert translator.translate(["", "ab\tN;DUAL"])[0] == ""
    assert "never seen in 1 line (line 2)" in caplog.text
    with pytest.raises(UserError, match="one tab and its tags"):
        translator.translate(["ab N;PL"])


def test_each_side_has_its_own_symbols_and_a_long_word_is_kept(tmp_path):
    rows = [*lexicon(), "xxxxxx\t" + " ".join(["K S"] * 6)]
    corpus = Files(source_kind="symbols", train=str(write(tmp_path / "words.tsv", rows)))
    prepared = prepare(corpus, TokenizerSettings("symbols"))
    source, target = prepared.tokenizers
    assert source.labels(*source.encode(["cab"])) == ["c", "a", "b"]
    assert target.labels(*target.encode(["K AA B"])) == [" K", " AA", " B"]
    assert prepared.counts["dropped"] == {}


def test_a_shared_vocabulary_spells_words_even_beside_spaced_symbols(tmp_path):
    rows = [f"{row} {row.split(chr(9))[1]}" for row in lexicon()]  # together, the sides look spaced
    corpus = Files(source_kind="symbols", train=str(write(tmp_path / "words.tsv", rows)))
    both, _ = prepare(corpus, TokenizerSettings("symbols", shared=True)).tokenizers
    assert both.decode(both.encode(["cabcabcab", "K AA B"])) == ["cabcabcab", "K AA B"]


def test_a_words_answers_stay_together_and_each_is_right(tmp_path):
    rows = [f"{row}{ending}" for row in lexicon() for ending in ("", " Z")]
    run = train(
        tmp_path / "run", data=["task=transduction", f"data.train={write(tmp_path / 'words.tsv', rows)}"]
    )
    sources, references = ((run / f"test.{kind}").read_text().splitlines() for kind in ("src", "ref"))
    assert len(references) == 2 * len(set(sources))
    assert result(run)["pairs"]["overlap"] == {}
    assert {"accuracy", "error_rate"} <= result(run)["test"].keys()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["K AH Z", "AH", "K AH Z K"] * 5, True),
        (["t͡ʃ a t", "a t a", "t a t͡ʃ"] * 5, True),
        (["hat gemacht", "ist gelaufen"] * 9, False),
        (["Haus", "gab an", "Hauses"] * 5, False),
        ([f"{chr(0x4E00 + n)} {chr(0x5E00 + n)}斯" for n in range(20)], False),
    ],
)
def test_spaces_separate_symbols_only_where_those_are_few_and_short(texts, expected):
    assert is_spaced(texts) == expected


@pytest.mark.parametrize(
    ("name", "lines", "settings"),
    [
        ("bare", ["Haus\tHäuser\tN;PL", "geben\tgab an\tV;PST;3"], {"features_column": 3}),
        ("excel.csv", ["Haus,Häuser,N;PL", "geben,gab an,V;PST;3"], {"features_column": 3}),
        ("first.tsv", ["N;PL\tHaus\tHäuser", "V;PST;3\tgeben\tgab an"], {"features_column": 1}),
        (
            "named.csv",
            ["form,Tags,lemma", "Häuser,N;PL,Haus", "gab an,V;PST;3,geben"],
            {"features_column": "tags"},
        ),
        (
            "chosen",
            ["Häuser\tHaus\tN;PL", "gab an\tgeben\tV;PST;3"],
            {"features_column": 3, "columns": [2, 1]},
        ),
        (
            "lists.jsonl",
            [
                '{"source": "Haus", "target": "Häuser", "f": ["N", "PL"]}',
                '{"source": "geben", "target": "gab an", "f": ["V", "PST", 3]}',
            ],
            {"features_column": "f"},
        ),
    ],
)
def test_tables_with_tags_in_any_layout(name, lines, settings, tmp_path):
    expected = [("Haus\tN;PL", "Häuser"), ("geben\tV;PST;3", "gab an")]
    assert pairs(write(tmp_path / name, lines), **settings) == expected


@pytest.mark.parametrize("header", [[], ["lemma\tform\ttags"]])
def test_a_column_of_tags_is_never_passed_over(header, tmp_path):
    table = write(tmp_path / "forms.tsv", header + inflections())
    data = ["task=transduction", f"data.train={table}"]
    assert "data.features_column=3" in refusal(lambda: train(tmp_path / "run", data=data))
    with pytest.raises(UserError, match="no column 4"):
        pairs(table, features_column=4)


@pytest.mark.parametrize("row", ["Haus,Häuser,N;NOM;PL", "Haus;Häuser;N,NOM,PL", 'Haus;Häuser;"N;NOM;PL"'])
def test_a_csv_file_is_not_divided_between_its_tags(row, tmp_path):
    assert pairs(write(tmp_path / "forms.csv", [row] * 3), features_column=3)[0] == (
        "Haus\tN;NOM;PL",
        "Häuser",
    )


def test_a_column_of_tags_that_was_counted_from_0_is_refused(tmp_path):
    table = write(tmp_path / "forms", inflections())
    with pytest.raises(UserError, match="column 3, not 2"):
        pairs(table, features_column=2)
    assert pairs(table, features_column=2, columns=[1, 3])[0][1] == "N;SG"


@pytest.mark.parametrize(
    ("name", "lines", "said"),
    [
        ("lexicon.txt", ["hops", "skips"], "a string and its answer"),
        ("words.jsonl", ['"cat"', '"dog"'], '{"source": "...", "target": "..."}'),
        ("lists.jsonl", ['{"word": "cat", "phones": [{"x": "K"}]}'] * 2, "phones is not text"),
    ],
)
def test_a_message_about_a_lexicon_speaks_of_no_sentences(name, lines, said, tmp_path):
    with pytest.raises(UserError, match=said):
        pairs(write(tmp_path / name, lines))


@pytest.mark.parametrize("header", ["Transcription\tWords", "phonemes\ttext", "phonetic\tspelling"])
def test_a_header_is_no_pair_and_says_which_side_is_the_source(header, tmp_path):
    table = write(tmp_path / "words.tsv", [header, "IH N\tin", "F AO R M\tform", "N AH L\tnull"])
    assert pairs(table) == [("in", "IH N"), ("form", "F AO R M"), ("null", "N AH L")]


def test_fine_tuning_takes_the_tasks_own_tokenizer(inflector, tmp_path):
    data = ["task=transduction", f"data.train={inflector.parent / 'forms'}", "data.features_column=3"]
    run = train(
        tmp_path / "run", f"init_from={inflector}", "tokenizer=symbols", "model.hidden_size=32", data=data
    )
    assert (run / "model/source.spm").read_bytes() == (inflector / "model/source.spm").read_bytes()
