"""The layouts of public corpora, on synthetic samples: each is read rightly, or refused with a remedy."""

import csv
import json
import re
import shutil
import subprocess
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from seq2lab.cli.main import main
from seq2lab.data.corpora import Files
from seq2lab.data.datasets.catalogue import CmuDict
from seq2lab.data.lines import read_parallel, read_segments
from seq2lab.errors import UserError

TOWNS = ["Aby", "Brin", "Cole", "Dunn"]
KINDS = ["documents", "symbols", "sentences"]
TABLES = ["csv", "jsonl", "parquet"]


def sentences(town):
    return [
        f"The people of {town} met on Friday to talk about their mill.",
        "They will mend its roof in May.",
    ]


def article(town):
    return " ".join(sentences(town))


def summaries(town):
    return [f"{town} mends its mill.", f"A new roof for {town}."]


@pytest.fixture
def save(tmp_path):
    """Writes text as it is, and records as the name's ending says: in CSV, a list as pandas does."""

    def save(name, content):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        elif path.suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
        elif path.suffix == ".csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([content[0], *(record.values() for record in content)])
        else:
            path.write_text("\n".join(map(json.dumps, content)), encoding="utf-8")
        return path

    return save


def corpus(path, kind, **settings):
    languages = {"source_lang": "en", "target_lang": "fr"} if kind == "sentences" else {}
    return Files(source_kind=kind, train=str(path), **languages, **settings)


def sets(path, kind, **settings):
    return {name: [p[:2] for p in pairs] for name, pairs in corpus(path, kind, **settings).read().items()}


def read(path, kind, **settings):
    return sets(path, kind, **settings)["train"]


def refusal(path, kind, **settings):
    with pytest.raises(UserError) as caught:
        read(path, kind, **settings)
    return str(caught.value)


APART = [(article(town), summary) for town in TOWNS for summary in summaries(town)]
JOINED = [(article(town), " ".join(summaries(town))) for town in TOWNS]
FIRST = APART[::2]


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize(
    ("name", "expected"), [("summaries", APART), ("highlights", JOINED), ("summary", JOINED)]
)
def test_a_list_is_read_as_its_columns_name_says(save, ending, name, expected):
    path = save(f"t.{ending}", [{"article": sentences(town), name: summaries(town)} for town in TOWNS])
    assert read(path, "documents") == expected
    warnings = [line for line in corpus(path, "documents").describe() if line.startswith("Warning")]
    assert ["data.lists=alternatives" in line for line in warnings] == [True] * (name == "summary")


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize("kind", ["documents", "sentences"])
def test_a_list_that_could_be_either_needs_the_setting(save, ending, kind):
    path = save(f"t.{ending}", [{"source": article(town), "target": summaries(town)} for town in TOWNS])
    assert re.search("data.lists=alternatives.*data.lists=join", refusal(path, kind))
    assert read(path, kind, lists="alternatives") == APART
    assert read(path, kind, lists="join") == JOINED


@pytest.mark.parametrize(
    "cell", ["['K', \"E'\", 'T']", '["K","E\'","T"]', "['K' \"E'\"\n 'T']", "('K', 'E\\'', 'T')"]
)
def test_a_list_of_symbols_however_it_was_written(save, cell):
    path = save(
        "t.csv",
        [{"word": "cat", "phonemes": cell}, {"word": "a", "phonemes": "['A']"}]
        + [{"word": "cat", "phonemes": cell}] * 2,
    )
    assert read(path, "symbols")[:2] == [("cat", "K E' T"), ("a", "A")]


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize("cell", [["K A T", "K E T"], [["K", "A", "T"], ["K", "E", "T"]]])
def test_a_list_of_pronunciations(save, ending, cell):
    path = save(f"t.{ending}", [{"word": "cat", "phonemes": cell}] * 2)
    assert read(path, "symbols") == [("cat", "K A T"), ("cat", "K E T")] * 2


def test_a_sentence_that_looks_like_a_list_is_a_sentence(save):
    pairs = [("Hello.", "Salut."), ('["Music"]', '["Musique"]'), ("Bye.", "Adieu.")]
    assert read(save("t.jsonl", [{"en": en, "fr": fr} for en, fr in pairs]), "sentences") == pairs


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize(
    ("kind", "source", "targets"),
    [
        ("documents", "dialogue", ["summary1", "summary2"]),
        ("documents", "text", ["summary", "Summary_2"]),
        ("symbols", "word", ["pronunciation 1", "pronunciation 2"]),
        ("sentences", "en", ["fr_0", "fr_1"]),
    ],
)
def test_numbered_columns_are_references(save, ending, kind, source, targets):
    rows = [{source: article(t), "topic1": t, **dict(zip(targets, summaries(t), strict=True))} for t in TOWNS]
    path = save(f"t.{ending}", rows)
    assert read(path, kind) == APART
    assert read(path, kind, columns=[source, targets[0]]) == FIRST
    assert read(path, kind, columns=[1, 3, 4]) == APART
    assert (
        f"t.{ending}: source: column {source}; target: column {', '.join(targets)}"
        in corpus(path, kind).describe()
    )


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize(
    ("document", "summary", "other"),
    [
        ("source", "target", "title"),
        ("Short", "Headline", "Source"),
        ("content", "description", "title"),
        ("article", "abstract", "summary"),
        ("ctext", "text", "headline"),
        ("News", "Gist", "Paper"),
    ],
)
def test_columns_in_doubt_are_refused_with_a_setting_that_works(save, ending, document, summary, other):
    rows = [{summary: summaries(t)[0], other: f"{t} Post", document: article(t)} for t in TOWNS]
    path = save(f"t.{ending}", rows)
    assert f"data.columns=[{document},{summary}]" in refusal(path, "documents")
    assert read(path, "documents", columns=[document, summary]) == FIRST


def test_a_title_or_a_publisher_beside_a_plain_choice_is_passed_over(save):
    rows = [
        {
            "title": f"On what the people of {t} said of their mill",
            "source": f"{t} Post",
            "text": article(t),
            "summary": summaries(t)[0],
        }
        for t in TOWNS
    ]
    assert read(save("t.csv", rows), "documents") == FIRST


def test_a_lemma_is_not_taken_for_the_word_beside_it(save):
    path = save("t.csv", "word,lemma,ipa\ncats,cat,k a t s\ndogs,dog,d o g z\n")
    assert "data.columns=[lemma,ipa] or data.columns=[word,ipa]" in refusal(path, "symbols")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("ending", "column"), [("csv", "Split"), ("jsonl", "subset"), ("parquet", "split"), ("tsv", "")]
)
def test_a_column_of_splits_is_obeyed(save, kind, ending, column):
    rows = list(zip(["test", "Train", "dev", "train"], FIRST, strict=True))
    records = [{column: split, "source": source, "target": target} for split, (source, target) in rows]
    text = "".join("\t".join(record.values()) + "\n" for record in records)
    path = save(f"t.{ending}", records if column else text)
    expected = {"train": FIRST[1::2], "valid": [FIRST[2]], "test": [FIRST[0]]}
    assert sets(path, kind) == sets(path, kind, valid=str(path), test=str(path)) == expected


def test_splits_that_come_late_that_are_unknown_or_that_a_given_set_replaces(save):
    rows = [{"word": f"w{'a' * (n % 9)}", "ipa": "w a", "split": "train"} for n in range(1100)]
    assert sets(save("one.csv", rows), "symbols").keys() == {"train"}
    path = save("late.csv", [*rows, {"word": "b", "ipa": "b e", "split": "test"}])
    assert sets(path, "symbols")["test"] == [("b", "b e")]
    other = {"test": str(save("other.tsv", "c\tk e\n"))}
    assert sets(path, "symbols", **other)["test"] == [("c", "k e")]
    assert (
        "late.csv: its test rows are left out, since data.test is given"
        in corpus(path, "symbols", **other).describe()
    )
    assert "line 1102 has the split 'fold2'" in refusal(
        save("odd.csv", [*rows, rows[0] | {"split": "fold2"}]), "symbols"
    )


def test_tags_and_splits_and_several_forms(save):
    path = save(
        "t.csv", "lemma,form1,form2,tags,split\ndream,dreamt,dreamed,V;PST,train\ngo,went,,V;PST,test\n"
    )
    assert sets(path, "symbols", features_column="tags") == {
        "train": [("dream\tV;PST", "dreamt"), ("dream\tV;PST", "dreamed")],
        "test": [("go\tV;PST", "went")],
    }


ENTRIES = [("#sharp", "SH AA1 R P"), (";semi", "S EH1 M"), ('"quote', "K W OW1 T"), ("(paren", "P ER0 N")]
ENTRIES += [("tob", "T AA1 B"), ("tob", "T OW1 B"), ("zim", "Z IH1 M"), ("zim", "Z AY1 M")]


@pytest.mark.parametrize("name", ["words.dict", "words-0.7b", "lexicon.txt"])
@pytest.mark.parametrize("gaps", [[" "], ["  "], ["\t"], ["\t", "  "]])
@pytest.mark.parametrize("comment", ["", " # name, invented", "\t# old"])
def test_a_pronouncing_dictionary_as_it_comes(save, name, gaps, comment):
    words = [word for word, _ in ENTRIES]
    marked = [f"{word}(2)" if word in words[:n] else word for n, word in enumerate(words)]
    rows = [f"{marked[n]}{gaps[n % len(gaps)]}{sounds}" for n, (_, sounds) in enumerate(ENTRIES)]
    rows[4] += comment
    text = "\n".join([";;; # An invented dictionary", ";;;", ";;; \tVersion 1", "# made by hand", *rows])
    assert read(save(name, text), "symbols") == ENTRIES


def test_the_usual_split_of_cmudict_needs_no_converting(save):
    for ending, word in (("train-dev-20-21", "TOB"), ("train-dev-1-21", "ZIM"), ("test", "VEP")):
        path = save(f"cmudict-0.7b.{ending}", f"{word}  {' '.join(word)}\n")
    parts = CmuDict(source_kind="symbols", root=str(path.parent)).read()
    assert [next(iter(parts[split]))[:2] for split in ("train", "test")] == [
        ("TOB", "T O B"),
        ("VEP", "V E P"),
    ]


def test_a_word_with_a_space_in_a_dictionary_without_tabs(save):
    pairs = [("new tob", "N UW T AA B"), ("tob", "T AA B"), ("zim", "Z IH M")]
    for gap, case in ((" ", str.lower), ("  ", str.upper)):
        expected = [(case(word), sounds) for word, sounds in pairs]
        assert read(save("t.dict", "\n".join(map(gap.join, expected))), "symbols") == expected


def test_symbols_in_the_first_column_are_pointed_out(save):
    path = save("t.tsv", "".join(f"T AA B\ttob{'b' * n}\n" for n in range(5)))
    assert any(line.startswith("Warning") and "[2,1]" in line for line in corpus(path, "symbols").describe())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<item>\n\t<text>Rain fell.</text>\n</item>\n", "markup that begins with <item>"),
        ("<!DOCTYPE html><title>Sign in</title>\n", "fetch the raw file"),
        ('{"article": "Rain fell.", "summary": "Rain."}\n', "ends in .jsonl"),
    ],
)
def test_what_is_no_table_of_tabs_is_named(save, text, said):
    assert said in refusal(save("train.txt", text), "documents")


def test_marks_that_belong_to_a_string_stay(save):
    for pairs in (
        [("sqrt(4)", "2"), ("sqrt(9)", "3")],
        [("unkind", "un # kind"), ("redo", "re # do")],
        [("unkind", "un|kind"), ("1 May", "01/05")],
        [("#", "HH AE SH"), ("#sunnyday", "sunny day")],
    ):
        assert read(save("t.tsv", "".join(f"{a}\t{b}\n" for a, b in pairs)), "symbols") == pairs


@pytest.mark.parametrize(
    "text",
    [
        "cat,K AE T\ndog,D AO G\n",
        "cat = K AE T\ndog = D AO G\n",
        "Haus Häuser N;NOM;PL\nBaum Bäume N;NOM;PL\n",
        "c a t\nc o w\nc u b\n",
        "\tK AE T\n\tD AO G\n",
        "cat 1.0 K AE T\ndog 0.5 D AO G\n",
        "cat\t1.0 K AE T\ndog\t0.5 D AO G\n",
    ],
)
def test_spaces_divide_only_a_word_from_its_symbols(save, text):
    assert re.search("two columns|probability", refusal(save("lexicon.txt", text), "symbols"))


@pytest.mark.parametrize("answers", [["/tɑb/", "/toʊb/"], ["[t ɑ b]", "[t oʊ b]"]])
@pytest.mark.parametrize("between", [", ", ";", " ~ "])
def test_transcriptions_in_one_cell_are_several_answers(save, answers, between):
    path = save("t.txt", f"tob\t{between.join(answers)}\nzim\t/zɪm/\n")
    assert read(path, "symbols") == [("tob", answers[0]), ("tob", answers[1]), ("zim", "/zɪm/")]


@pytest.mark.parametrize("between", [", ", " | ", "/", ";"])
def test_bare_answers_in_one_cell_need_the_setting(save, between):
    path = save("t.txt", f"tob\tT AA B{between}T OW B\nzim\tZ IH M\n")
    assert "data.lists=alternatives" in refusal(path, "symbols")
    assert read(path, "symbols", lists="alternatives") == [
        ("tob", "T AA B"),
        ("tob", "T OW B"),
        ("zim", "Z IH M"),
    ]
    assert len(read(path, "symbols", lists="join")) == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", ["IN: {} OUT: {}", "IN: {}\tOUT: {}", "input:{} output:{}"])
def test_marks_before_the_two_sides_are_no_text(save, kind, row):
    text = "".join(row.format(*pair) + "\n" for pair in FIRST)
    assert read(save("tasks.txt", text), kind) == FIRST
    assert "line 5 lacks the marks" in refusal(save("tasks.txt", text + "IN: hop\n"), kind)


@pytest.mark.parametrize("name", ["part.txt", "part.xml"])
@pytest.mark.parametrize("indent", ["\t", "    "])
def test_doc_tags_are_refused_with_a_conversion_that_works(save, name, indent):
    doc = "<doc id={}>\n~<summary>\n~~{}\n~</summary>\n~<short_text>\n~~{}\n~</short_text>\n</doc>\n"
    doc = doc.replace("~", indent)
    path = save(name, "".join(doc.format(n, summary, text) for n, (text, summary) in enumerate(FIRST)))
    said = refusal(path, "documents")
    assert "<doc id=0>" in said
    if shutil.which("perl"):
        subprocess.run(
            said[said.index("perl") :].replace("FILE", name), shell=True, cwd=path.parent, check=True
        )
        assert read(path.with_name("pairs.tsv"), "documents") == FIRST


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl.gz", "t.parquet", "t.xlsx", "t.zip", "t.tmx"])
def test_a_pointer_of_git_lfs_is_named(save, name):
    path = save(name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    assert "Git LFS" in refusal(path, "sentences")
    with zipfile.ZipFile(path.with_name("clone.zip"), "w") as archive:
        archive.write(path, "t.txt")
    with pytest.raises(UserError, match="Git LFS"):
        list(read_segments(path.with_name("clone.zip")))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("forms.gold", "go\twent\tV;PST\nsee\tsaw\tV;PST\n"),
        ("words.txt", "cat\tK AE T\ndog\tD AO G\n"),
        ("tasks.txt", "IN: hop OUT: HOP\nIN: spin OUT: SPIN\n"),
        ("t.csv", "go,went\nsee,saw\n"),
        *((name, '{"summary": "Rain."}\n{"summary": "Sun."}\n') for name in ("t.ndjson", "t.json", "t.txt")),
    ],
)
def test_a_table_is_never_scored_as_lines(save, name, text):
    plain, table = save("plain", "went\nsaw\n"), save(name, text)
    for hypothesis, reference in ((plain, table), (table, plain)):
        with pytest.raises(SystemExit, match=f"{name} is a table"):
            main(["evaluate", f"--hypothesis={hypothesis}", f"--reference={reference}", "--metrics=accuracy"])


def test_a_stray_tab_and_a_sources_tags_make_no_table(save):
    tagged, stray = save("tagged", "go\tV;PST\nsee\tV;PST\n"), save("stray", "went\taway\nsaw\t\n")
    assert len(list(read_parallel([tagged, stray]))) == 2
    with pytest.raises(UserError, match="is a table"):
        list(read_segments(tagged, tags=False))
    with pytest.raises(UserError, match="is a table"):
        Files(source_lang="en", target_lang="fr", train_source=str(tagged), train_target=str(stray)).read()


def test_one_wmt_file_gives_the_source_the_output_and_the_reference(save, capsys):
    texts = {
        'src lang="de"': "eins",
        'ref lang="en" translator="A"': "one",
        'hyp lang="en" system="S"': "two",
    }
    body = "".join(f'<{tag}><seg id="1">{text}</seg></{tag[:3]}>' for tag, text in texts.items())
    path = save("t.xml", f'<dataset id="t"><doc id="d">{body}</doc></dataset>')
    files = [f"--{option}={path}" for option in ("input", "hypothesis", "reference")]
    main(["evaluate", *files, "--group-references", "--metrics=accuracy", "--json"])
    assert json.loads(capsys.readouterr().out)["accuracy"] == 0


def test_what_only_looks_like_a_comment_or_a_variant_stays(save):
    for pairs in (
        [("# tob", "hash tob"), ("zim", "zims")],
        [("tob", "tob # ing"), ("zim", "zims"), ("vep", "vep // ing"), ("dax", "daxes")],
        [("x[1]", "load x"), ("y[2]", "load y")],
    ):
        assert read(save("t.tsv", "".join(f"{a}\t{b}\n" for a, b in pairs)), "symbols") == pairs


def test_a_comment_is_left_out_with_a_warning_unless_the_columns_are_named(save):
    path = save("t.dict", "; File: words\n# VERSION 1.0\ntob T AA B # invented\nzim Z IH M\n")
    assert read(path, "symbols") == [("tob", "T AA B"), ("zim", "Z IH M")]
    assert corpus(path, "symbols").describe()[0].startswith("Warning: t.dict: a comment")
    assert read(path, "symbols", columns=[1, 2])[0] == ("tob", "T AA B # invented")


def test_a_header_may_begin_with_a_hash(save):
    assert read(save("t.tsv", "# word\tphonemes\ntob\tT AA B\n"), "symbols") == [("tob", "T AA B")]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("t.dict", "TOB 1 T AA B\nTOB 2 T OW B\nZIM 1 Z IH M\n", "number before each answer"),
        ("t.out", '("tob" nil (((t o b) 1)))\n("zim" nil (((z i m) 1)))\n', "two columns"),
        ("t.csv", 'word,phonemes\ntob,"T AA B\nT OW B"\nzim,Z IH M\n', "data.lists=alternatives"),
    ],
)
def test_an_answer_with_more_in_it_than_its_symbols_is_refused(save, name, text, said):
    assert said in refusal(save(name, text), "symbols")


def test_a_column_of_other_splits_is_passed_over_once_the_sides_are_named(save):
    path = save("t.csv", "word,form,split\ntob,tobs,train\nzim,zims,devtest\n")
    assert "data.columns=" in refusal(path, "symbols")
    named = corpus(path, "symbols", columns=["word", "form"])
    assert [pair.source for pair in named.read()["train"]] == ["tob", "zim"]
    assert any(line.startswith("Warning") and "devtest" in line for line in named.describe())
    path = save("t.csv", "word,form,part\ntob,tobs,train_set\nzim,zims,test_set\n")
    assert list(corpus(path, "symbols").read()) == ["train", "test"]
