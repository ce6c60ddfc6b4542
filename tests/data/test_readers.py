"""Every format gives back the pairs that an independent writer put in."""

import csv
import gzip
import io
import json
import random
from xml.sax.saxutils import escape

import pyarrow
import pyarrow.parquet
import pytest

from reading import corpus_files, read_pairs
from seq2lab.data.lines import MAX_LINE_CHARS
from seq2lab.errors import UserError

PAIRS = [
    ("Where is the station?", "Où est la gare ?"),
    ('You wrote "soon", I think.', "Tu as écrit « bientôt », je crois."),
    ('"Open the door; now.', '"Ouvre la porte ; vite.'),
    ("NaN", "null"),
    ("They have tea & <cake>.", "Ils ont du thé & du <gâteau>."),
]
BACKWARDS = [pair[::-1] for pair in PAIRS]
CHINESE = [("Good night.", "晚安。"), ("I use Linux.", "我用Linux。"), ("It is snowing.", "下雪了。")]
RECORDS = [{"fr": target, "en": source} for source, target in PAIRS]


@pytest.fixture
def read(tmp_path):
    def read(name, content, source="en", target="fr", **options):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return [pair[:2] for pair in read_pairs(tmp_path / name, source, target, **options)]

    return read


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def tabs(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(records):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), data)
    return data.getvalue()


def tmx(records, head=""):
    units = (
        "".join(f'<tuv xml:lang="{code}"><seg>{escape(text)}</seg></tuv>' for code, text in record.items())
        for record in records
    )
    return f"{head}<tmx><body>\n" + "".join(f"<tu>{unit}</tu>\n" for unit in units) + "</body></tmx>"


FILES = {
    "raw.tsv": tabs(PAIRS),
    "credit.txt": tabs((*pair, f"CC-BY 2.0 #{i}") for i, pair in enumerate(PAIRS)),
    "ids.tsv": tabs((i, source, i + 70, target) for i, (source, target) in enumerate(PAIRS)),
    "labels.tsv": tabs((f"s{i}", "eng", source, "fra", target) for i, (source, target) in enumerate(PAIRS)),
    "quoted.tsv": table([("en", "fr"), *PAIRS], delimiter="\t"),
    "all-quoted.tsv": table(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "bare.csv": table(PAIRS),
    "bare-semicolons.CSV": table(PAIRS, delimiter=";"),
    "commas.txt": table([("en", "fr"), *PAIRS]),
    "excel.csv": "\ufeff" + table([(" FR", "English "), *BACKWARDS, ("", "")], delimiter=";"),
    "declared.csv": "sep=|\n" + table([("text_en", "text_fr"), *PAIRS], delimiter="|"),
    "titled.csv": table([("My list",), ("Saved", "today"), (), ("Français", "Anglais"), *BACKWARDS]),
    "joined.csv": table([("source", "target"), *PAIRS[:2], ("source", "target"), *PAIRS[2:]]),
    "codes.csv": table([("en-US", "fra_Latn"), *PAIRS]),
    "flat.jsonl": json_lines(RECORDS),
    "nested.jsonl": json_lines({"id": 1, "translation": record} for record in RECORDS),
    "roles.jsonl": json_lines({"tgt": t, "src": s, "source_lang": "en"} for s, t in PAIRS),
    "lists.jsonl": json_lines(PAIRS),
    "lines.json": json_lines(RECORDS),
    "list.json": json.dumps(RECORDS, indent=1),
    "lists.json": json.dumps(PAIRS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({code: [record[code] for record in RECORDS] for code in ("fr", "en")}),
    "pandas.json": json.dumps({code: {i: r[code] for i, r in enumerate(RECORDS)} for code in ("fr", "en")}),
    "pandas-index.json": json.dumps(dict(enumerate(RECORDS))),
    "pandas-split.json": json.dumps({"columns": ["fr", "en"], "index": [0], "data": BACKWARDS}),
    "flat.parquet": parquet(RECORDS),
    "nested.parquet": parquet([{"id": 1, "translation": record} for record in RECORDS]),
    "regions.tmx": tmx({"de": "Nein", "FR-ca": t, "en_GB": s} for s, t in PAIRS),
    "wide.tmx": tmx(
        RECORDS, '<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    ).encode("utf-16"),
}


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("name", FILES)
def test_every_format(read, name, packed):
    assert read(name + packed, FILES[name]) == PAIRS


@pytest.mark.parametrize("name", [name for name in FILES if name not in ("joined.csv", "roles.jsonl")])
def test_every_format_the_other_way(read, name):
    assert read(name, FILES[name], "fr", "en") == BACKWARDS


@pytest.mark.parametrize("name", ["raw.tsv", "bare.csv", "regions.tmx", "text.json"])
def test_other_encodings(read, name):
    data = FILES.get(name, json.dumps(RECORDS, ensure_ascii=False)).encode("cp1252")
    with pytest.raises(UserError, match=r"line \d .*--encoding"):
        read(name, data)
    assert read(name, data, encoding="cp1252") == PAIRS


@pytest.mark.parametrize("kind", ["comma.csv", "semicolon.csv", "tab.tsv", "a.json", "a.jsonl", "a.tmx"])
def test_random_text_survives_across_blocks(read, kind):
    rng = random.Random(1)
    cells = ["a" + "".join(rng.choices('é ,;|"\t\n\\<]{', k=rng.randint(0, 30))) for _ in range(5000)]
    pairs = [("plain", "simple")] * 1100 + list(zip(cells[::2], cells[1::2], strict=True))
    records = [{"en": source, "fr": target} for source, target in pairs]
    separator = {"comma.csv": ",", "semicolon.csv": ";", "tab.tsv": "\t"}.get(kind)
    writers = {"a.json": json.dumps, "a.jsonl": json_lines, "a.tmx": tmx}
    content = table([("en", "fr"), *pairs], delimiter=separator) if separator else writers[kind](records)
    assert read(kind, content) == pairs


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Stop."', '"Halte."'), ("Well, go.", "Bon, va.")],
        [('"First this.', "D'abord ceci."), ("Then that.", 'Puis cela."'), ("Done.", "Fini.")],
    ],
)
def test_quotations_in_a_raw_table_stay(read, pairs):
    assert read("a.tsv", tabs(pairs)) == pairs


def test_a_quoted_tab_does_not_pass_for_a_column(read):
    rows = [('A "b".', "Un b.", "note"), ("c\td", "e")]
    assert read("a.tsv", table(rows, delimiter="\t"), columns=[1, 2]) == [row[:2] for row in rows]


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.csv", 'en,fr\n"a\nb",c\n,\nd\n', [2, 5]),
        ("a.jsonl", '{"en": "a", "fr": "c"}\n\n{"en": "d", "fr": NaN}', [1, 3]),
        ("a.json", '[{"en": "a", "fr": "c"}, {"en": "d"}]', [1, 2]),
        ("a.tmx", tmx([{"en": "a", "fr": "c"}, {"en": "d"}]), [2, 3]),
    ],
)
def test_lines_are_known_and_blank_sides_kept(tmp_path, name, content, lines):
    (tmp_path / name).write_text(content, encoding="utf-8")
    pairs = list(read_pairs(tmp_path / name, "en", "fr"))
    assert [pair.line for pair in pairs] == lines
    assert pairs[-1][:2] == ("d", "")


def test_tmx_formatting_codes_are_not_text(read):
    marked = "a <bpt>&lt;b></bpt><hi>big</hi><ept>&lt;/b></ept> cat<ph>{1}<sub>x</sub></ph>"
    assert read("a.tmx", tmx([{"en": "@", "fr": "un chat"}]).replace("@", marked)) == [
        ("a big cat", "un chat")
    ]


@pytest.mark.parametrize("columns", [["Answer", "question"], [3, 2], ["3", "2"]])
def test_columns_by_name_or_number(read, columns):
    rows = [(str(i), target, source) for i, (source, target) in enumerate(PAIRS)]
    names = ("id", "question", "answer")
    records = [dict(zip(names, row, strict=True)) for row in rows]
    for name, content in {"a.csv": table([names, *rows]), "a.json": json.dumps(records)}.items():
        assert read(name, content, columns=columns) == PAIRS
        with pytest.raises(UserError, match=r"id, question, answer.*data.columns"):
            read(name, content)


def test_scripts_settle_a_table_without_a_header(read):
    backwards = [pair[::-1] for pair in CHINESE]
    assert read("a.txt", tabs(CHINESE), "zh", "en") == backwards
    assert read("a.txt", tabs(CHINESE), "en", "zh") == CHINESE
    with pytest.raises(UserError, match=r"data.columns=\[2,1\] \(--columns 2,1\)"):
        read("a.txt", tabs(CHINESE), "zh", "en", columns=[1, 2])
    with pytest.raises(UserError, match="column 2 is not in the script of French"):
        read("a.txt", tabs(CHINESE))


def test_mislabelled_columns_stop_until_they_are_named(read):
    records = [{"zh": english, "en": chinese} for english, chinese in CHINESE]
    for name, content in {"a.csv": table([("zh", "en"), *CHINESE]), "a.jsonl": json_lines(records)}.items():
        with pytest.raises(UserError, match=r"data.columns=\[zh,en\]"):
            read(name, content, "en", "zh")
        assert read(name, content, "en", "zh", columns=["zh", "en"]) == CHINESE


def test_romanised_text_has_a_way_through(read):
    content, pairs = "en,zh\nGood night.,wan an\n", [("Good night.", "wan an")]
    with pytest.raises(UserError, match="zh-Latn"):
        read("a.csv", content, "en", "zh")
    assert read("a.csv", content, "en", "zh-Latn") == pairs
    assert read("a.csv", content, "en", "zh", columns=["en", "zh"]) == pairs


@pytest.mark.parametrize(
    ("name", "swapped"), [("fra.txt", True), ("x.en-fr.tsv", True), ("fr-en.tsv", False)]
)
def test_the_name_of_a_file_gives_its_order(read, name, swapped):
    assert read(name, "red\trouge\n", "fr", "en") == [("rouge", "red") if swapped else ("red", "rouge")]


def test_varieties_of_one_language(read):
    content = tmx([{"en": "cat", "zh-CN": "猫", "zh-TW": "貓"}, {"en": "horse", "zh-TW": "馬"}])
    assert read("a.tmx", content, "en", "zh_cn") == [("cat", "猫"), ("horse", "")]
    assert read("a.tmx", content, "zh-CN", "zh-TW") == [("猫", "貓"), ("", "馬")]
    with pytest.raises(UserError, match="more than one match for zh: zh-CN, zh-TW"):
        read("a.tmx", content, "en", "zh")
    with pytest.raises(UserError, match="more than one match for zh: zh-CN, zh-TW"):
        read("a.csv", "en,zh-CN,zh-TW\ncat,猫,貓\n", "en", "zh")


def test_one_column_can_be_both_sides(read):
    copies = [(source, source) for source, _ in PAIRS]
    assert read("a.csv", table([("en", "fr"), *PAIRS]), "en", "en") == copies
    assert read("a.txt", tabs(pair[:1] for pair in PAIRS), "en", "en") == copies
    assert read("a.tsv", "1 2\t2 1\n3 4\t4 3\n", "src", "tgt") == [("1 2", "2 1"), ("3 4", "4 3")]


HUGE = "x" * (25 * MAX_LINE_CHARS)
REFUSED = {
    "comma.csv": ("en,fr\nYes, please,Oui\n", "line 2 has 3 cells"),
    "tab.tsv": ("a b\tc\nd\te\nf\tg\th\n", "line 3 has 3 cells"),
    "quote.csv": ('en,fr\na,b\n"c,d\ne,f\n', "line 3: a quotation mark"),
    "german.csv": ("de,it\nja,sì\n", "does not have both en and fr; it has de, it"),
    "german.tmx": (tmx([{"en": "yes", "de": "ja"}]), "it has en, de"),
    "list.txt": ("Yes, please.\nNo, thanks.\nWell,\tno.\nOh, yes.\n", "two columns"),
    "credit.txt": ("Yes.\t\tCC-BY 2.0\nNo.\t\tCC-BY 2.0\n", "two columns"),
    "empty.csv": ("en,fr\n", "no sentence pairs"),
    "broken.jsonl": (json_lines(RECORDS) + "{oops}\n", "line 6 is not valid JSON"),
    "cut.json": (json.dumps(RECORDS)[:-1], "cut short"),
    "deep.json": ('{"a":' * 100_000, "nested too deeply"),
    "uneven.json": ('{"en": ["a", "b"], "fr": ["c"]}', "en has 2, fr has 1"),
    "splits.json": (json.dumps({"train": RECORDS, "test": RECORDS}), "several tables"),
    "tokens.jsonl": (json_lines([{"en": ["a", "c"], "fr": "b"}] * 2), "en is not text"),
    "cut.parquet": (parquet(RECORDS)[:-20], "damaged"),
    "cut.tmx": (tmx(RECORDS)[:-9], "not valid XML"),
    "entity.tmx": (tmx(RECORDS, '<!DOCTYPE tmx [<!ENTITY a "b">]>'), "declares an entity"),
    "book.xlsx": ("PK", "CSV UTF-8"),
    "huge.csv": (f"en,fr\n{HUGE},b", "line 2 is longer"),
    "huge.jsonl": (json_lines([RECORDS[0], {"en": HUGE}]), "line 2 is longer"),
    "huge.tmx": (tmx([{"en": HUGE}]), "line 2 is longer"),
    "huge.parquet": (parquet([{"en": HUGE, "fr": "b"}]), "line 1 is longer"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(UserError, match=cause):
        read(name, content)


@pytest.mark.parametrize(
    ("columns", "cause"), [([1], "two columns"), ([0, 1], "from 1"), ([1, 3], "1 and 3")]
)
def test_impossible_columns(read, columns, cause):
    with pytest.raises(UserError, match=cause):
        read("a.tsv", tabs(PAIRS), columns=columns)


def test_aligned_files(tmp_path):
    prefix = tmp_path / "v1.0 [新]"
    english, chinese = tmp_path / "v1.0 [新].EN", tmp_path / "v1.0 [新].zh.gz"
    english.write_text("Good\tnight.\n\n", encoding="utf-8")
    chinese.write_bytes(gzip.compress("晚安。\n好\n".encode()))
    assert corpus_files(prefix, "zh-CN", "en") == [chinese, english]
    assert list(read_pairs(prefix, "en", "zh")) == [("Good\tnight.", "晚安。", 1), ("", "好", 2)]
    assert next(read_pairs(prefix, "en", "en", autoencode=True)) == ("Good\tnight.", "Good\tnight.", 1)
    for path, target, cause in [
        (english, "zh", "one side of a corpus"),
        (chinese, "zh", "one side of a corpus"),
        (prefix, "de", r"but found .*EN, .*zh.gz"),
        (prefix, "zh-Latn", "not in the script"),
        (tmp_path / "other", "zh", "no file"),
        (tmp_path, "zh", "is a folder"),
    ]:
        with pytest.raises(UserError, match=cause):
            list(read_pairs(path, "en", target))
