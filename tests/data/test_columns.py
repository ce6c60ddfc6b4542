"""Ids, labels and headers are never taken for sentences, and no table is read the wrong way round."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from reading import read_pairs
from seq2lab.data.corpora import Files
from seq2lab.errors import UserError

PAIRS = [
    ("Good morning.", "Selamat pagi."),
    ("Thanks a lot.", "Terima kasih."),
    ("See me soon.", "Sampai jumpa."),
    ("I am hungry.", "Saya lapar."),
    ("Good night.", "Selamat malam."),
]
BACKWARDS = [pair[::-1] for pair in PAIRS]
NUMBERS = [("0", "1"), ("12+3", "15"), ("4 5 6", "6 5 4"), ("7*8", "56")]
NAMED = ["csv", "tsv", "jsonl", "parquet"]


def rows(pattern, pairs=PAIRS):
    """A row for each pair: S and T are its sides, N its number, W where it is from, and X other text."""
    for n, (source, target) in enumerate(pairs):
        cells = {
            "S": source,
            "T": target,
            "N": str(n),
            "W": ["web", "tatoeba"][n % 2],
            "X": f"Note {n} here.",
        }
        yield [cells.get(cell, cell) for cell in pattern.split(",")]


def nested(names, row):
    record = {}
    for name, cell in zip(names, row, strict=True):
        outer, _, inner = name.rpartition(".")
        (record.setdefault(outer, {}) if outer else record)[inner] = cell
    return record


@pytest.fixture
def read(tmp_path):
    def read(kind, header, body, languages="en id", **options):
        path, names = tmp_path / f"a.{kind}", header.split(",") if header else []
        if kind == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist([nested(names, r) for r in body]), path)
        elif kind == "jsonl":
            records = (row if isinstance(row, dict) else nested(names, row) for row in body)
            path.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        else:
            lines = map(("," if kind == "csv" else "\t").join, filter(None, [names, *body]))
            path.write_text("\n".join(lines), encoding="utf-8")
        return [pair[:2] for pair in read_pairs(path, *languages.split(), **options)]

    return read


@pytest.mark.parametrize("kind", NAMED)
@pytest.mark.parametrize(
    ("header", "pattern", "languages"),
    [
        ("id,translation.en,translation.id", "N,S,T", "en id"),
        ("id,translation.en,translation.id", "X,S,T", "en id"),
        ("id,english,indonesian", "N,S,T", "en id"),
        ("id,source,target", "N,S,T", "en id"),
        ("No,English,Norwegian", "N,S,T", "en no"),
        ("en_id,source,fr_id,target", "N,S,N,T", "en fr"),
        ("en_id,english,fr_id,french", "N,S,N,T", "en fr"),
        ("source,text,translation", "W,S,T", "en fr"),
        ("source,input,output", "W,S,T", "en fr"),
        ("text,translation", "S,T", "en fr"),
        ("source,target,text", "S,T,X", "en fr"),
        ("en,id,source", "S,T,X", "en id"),
        ("sourceLang,targetLang,sourceString,targetString", "en,fr,S,T", "en fr"),
        ("sourceLang,targetLang,sourceString,targetString", "fr,en,T,S", "en fr"),
    ],
)
def test_the_sentences_are_found_among_ids_and_labels(read, kind, header, pattern, languages):
    assert read(kind, header, rows(pattern), languages) == PAIRS
    if "X" not in pattern:
        assert read(kind, header, rows(pattern, PAIRS * 9), languages) == PAIRS * 9


@pytest.mark.parametrize("kind", NAMED)
@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("id,english,bahasa", "N,S,T"),
        ("id,english,indonesian", "X,S,T"),
        ("source,text,translation", "X,S,T"),
        ("source,body,translation", "W,S,T"),
        ("first,second,one,two", "en,id,S,T"),
        ("prompt,completion", "S,T"),
        ("wrong,corrected", "S,T"),
    ],
)
def test_names_that_leave_doubt_are_refused_until_columns_are_given(read, kind, header, pattern):
    with pytest.raises(UserError, match=r"data\.columns"):
        read(kind, header, rows(pattern))
    width = header.count(",") + 1
    assert read(kind, header, rows(pattern), columns=[width - 1, width]) == PAIRS
    assert read(kind, header, rows(pattern), columns=header.split(",")[-2:]) == PAIRS


@pytest.mark.parametrize("kind", NAMED)
@pytest.mark.parametrize("languages", ["src tgt", "en fr", "en id"])
def test_corpora_of_numbers(read, kind, languages):
    assert read(kind, languages.replace(" ", ","), NUMBERS, languages) == NUMBERS
    assert read(kind, "id,source,target,note", rows("N,S,T,X", NUMBERS), languages) == NUMBERS
    assert read("csv", "", NUMBERS, languages) == NUMBERS


def test_a_missing_field_is_blank_and_only_another_spelling_stands_in(read):
    records = [
        {"fr": "le chat", "source": "the web"},
        {"en": "the dog", "fr": "le chien", "source": "a book"},
        {"en-GB": "the cow", "FR": "la vache"},
    ]
    assert read("jsonl", "", records, "en fr") == [
        ("", "le chat"),
        ("the dog", "le chien"),
        ("the cow", "la vache"),
    ]
    records = [{"id": "a b", "translation": sides} for sides in ({"en": "Hi"}, {"en": "Bye", "id": "Dah"})]
    for columns in (None, ["en", "id"]):
        assert read("jsonl", "", records, columns=columns) == [("Hi", ""), ("Bye", "Dah")]


def test_languages_that_come_late_in_a_file(read):
    late = [{"en": "Yes.", "de": "Ja."}] * 1100 + [{"en": "No.", "fr": "Non."}]
    assert read("jsonl", "", late, "en fr")[-2:] == [("Yes.", ""), ("No.", "Non.")]


@pytest.mark.parametrize(
    ("kind", "header"), [("csv", ""), *((kind, "src_lang,tgt_lang,src,tgt") for kind in NAMED)]
)
def test_rows_follow_their_own_language_labels(read, kind, header):
    mixed = [*rows("English,French,S,T", PAIRS[:2]), *rows("French,English,T,S", PAIRS[2:])]
    assert read(kind, header, mixed, "en fr") == PAIRS
    assert read(kind, header, mixed, "fr en") == BACKWARDS
    with pytest.raises(UserError, match=r"line \d gives its languages as English, German"):
        read(kind, header, [*mixed, ["English", "German", "Yes.", "Ja."]], "en fr")


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("0,1", "S,T"),
        (",0,1", "N,S,T"),
        ("lang1,lang2", "S,T"),
        ("Column 1,Column 2", "S,T"),
        ("", "W,S,T"),
        ("", "N,S,T,W"),
        ("id,en,id", "N,S,T"),
        ("en,id,", "S,T,"),
        ("en,id,", "S,T,N"),
        ("en,id", "S,T,,"),
    ],
)
def test_tables_whose_names_say_little(read, header, pattern):
    assert read("csv", header, rows(pattern)) == PAIRS


@pytest.mark.parametrize(
    "body",
    [
        list(rows("S,X,T")),
        [["news", *PAIRS[0]], ["sport", *PAIRS[1]], ["news", *PAIRS[2]]],
        [["Hello", " my friend", "Halo teman"], ["Yes", " sir", "Ya pak"], ["Bye", "Dah"]],
    ],
)
def test_three_columns_of_text_need_names(read, body):
    for kind in ("csv", "tsv"):
        with pytest.raises(UserError, match=r"text in columns 1, 2, 3.*data\.columns"):
            read(kind, "", body)


def test_a_third_column_in_another_script_leaves_no_doubt(read):
    assert read("tsv", "", [[s, f"Строка {n}.", t] for n, (s, t) in enumerate(PAIRS)]) == PAIRS


@pytest.mark.parametrize(
    ("header", "pattern", "row"),
    [
        ("en,id,", "S,T,", "Hi, you,Halo"),
        ("en,id,", "S,T,", "Hi, you,Halo,"),
        ("en,id,note", "S,T,", "Hi, you,Halo,"),
        ("", "S,T,", "Hi, you,Halo"),
    ],
)
@pytest.mark.parametrize("before", [1, 250])
def test_an_unquoted_comma_cannot_hide_in_a_spare_column(read, header, pattern, row, before):
    with pytest.raises(UserError, match="double quotes"):
        read("csv", header, [*rows(pattern, PAIRS * before), [row]])


@pytest.fixture
def corpus(tmp_path):
    def corpus(test, name="test.tsv", header=""):
        train = header + "".join(f"The dog {n} runs.\tLe chien {n} court.\n" for n in range(30))
        (tmp_path / "train.tsv").write_text(train, encoding="utf-8")
        (tmp_path / name).write_text(test, encoding="utf-8")
        paths = {"train": str(tmp_path / "train.tsv"), "test": str(tmp_path / name)}
        return [pair[:2] for pair in Files(source_lang="fr", target_lang="en", **paths).read()["test"]]

    return corpus


def test_a_small_table_is_read_like_the_rest_of_its_corpus(corpus):
    assert corpus("Hello.\tBonjour.\n") == [("Bonjour.", "Hello.")]
    for header in ("", "en\tfr\n"):
        for test in ("The cat.\tLe chat.\n", "Le chat.\tThe cat.\n"):
            assert corpus(test, header=header) == [("Le chat.", "The cat.")]


@pytest.mark.parametrize("doubt", [{"name": "test.fr-en.tsv"}, {"header": "en\tfr\n"}])
def test_signs_of_direction_that_conflict_are_refused(corpus, doubt):
    with pytest.raises(UserError, match=r"which column is French.*train\.tsv.*data\.columns"):
        corpus("Hello.\tBonjour.\n", **doubt)


@pytest.mark.parametrize("kind", NAMED)
def test_one_language_on_both_sides(read, kind):
    for header in ("text_en,summary_en", "en,simple", "English,paraphrase"):
        with pytest.raises(UserError, match=r"both the source and the target.*data\.columns"):
            read(kind, header, PAIRS, "en en")
        assert read(kind, header, PAIRS, "en en", columns=header.split(",")) == PAIRS
        assert read(kind, header, PAIRS, "en en", autoencode=True) == [(s, s) for s, _ in PAIRS]
    with pytest.raises(UserError, match="there is also label"):
        read(kind, "text_en,label", rows("S,W"), "en en")
    assert read(kind, "target_en,source_en", BACKWARDS, "en en") == PAIRS
    assert read(kind, "English text,Indonesian text", PAIRS, "en en") == [(s, s) for s, _ in PAIRS]


ANTONYMS = [
    ("hot", "cold"),
    ("big", "small"),
    ("up", "down"),
    ("wet", "dry"),
    ("old", "new"),
    ("far", "near"),
]


@pytest.mark.parametrize("languages", ["en en", "src tgt"])
@pytest.mark.parametrize("pair", [("in", "out"), ("out", "in"), ("input", "output"), ("source", "target")])
def test_words_that_could_name_columns_are_a_pair_in_a_word_list(read, languages, pair):
    for place in range(0 if "in" in pair else 1, len(ANTONYMS) + 1):
        body = [*ANTONYMS[:place], pair, *ANTONYMS[place:]]
        assert read("tsv", "", body, languages) == body
        assert read("tsv", "", body, languages, columns=[1, 2]) == body


def test_pairs_above_a_header_are_not_taken_for_its_title(read):
    assert read("csv", "My list, second draft", [("en", "id"), *PAIRS]) == PAIRS
    assert read("csv", "Opposites", [("source", "target"), *ANTONYMS]) == ANTONYMS
    with pytest.raises(UserError, match="line 4 looks like a header"):
        read("csv", "", [*PAIRS[:3], ("en", "id"), *PAIRS[3:]])


def test_equal_names_are_told_apart_by_number(read):
    with pytest.raises(UserError, match="more than one match for en"):
        read("csv", "en,en,id", rows("X,S,T"))
    assert read("csv", "en,en,id", rows("X,S,T"), columns=[2, 3]) == PAIRS
