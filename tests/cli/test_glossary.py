"""Glossaries, required and banned phrases, through the commands, Python and the server."""

import io
import json
import re
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from seq2lab import Translator, UserError
from seq2lab.cli.lines import read_phrases
from seq2lab.cli.main import main
from seq2lab.inference.glossary import Glossary
from servers import post, serving

LINES = ["The cat sees a small dog.", "", "How are you?"]
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def translator(tiny_run):
    return Translator.load(tiny_run, "cpu")


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    ("sentence", "found"),
    [
        ("A CAT, a category and a bobcat.", ["chat"]),
        ("New  York is not York.", ["NY", "Y"]),
        ("Tell us of the US, and of Turkey's turkey.", ["EU", "Turquie", "dinde"]),
        ("我的猫粮和cat", ["croquettes", "chat"]),
        ("New York city hall, and a cat", ["mairie", "chat"]),
        ("C++, not C. Rock’n’roll", ["cpp", "rock"]),
    ],
)
def test_a_glossary_finds_whole_words_and_the_longest_term(sentence, found):
    terms = {"cat": "chat", "York": "Y", "new york": "NY", "US": "EU", "Turkey": "Turquie", "turkey": "dinde"}
    terms |= {"猫": "minou", "猫粮": "croquettes", "C++": "cpp", "rock'n'roll": "rock"}
    terms |= {"York city hall": "mairie"}
    assert Glossary(terms.items()).translations(sentence) == found


@pytest.mark.parametrize("header", ["", "source;target\n", "Term;Translation\n", "French;English\n"])
def test_a_glossary_is_read_like_any_table(translator, file, header, caplog):
    rows = [("cat", "minou"), ("dog", "toutou"), ("dog", "cabot"), ("term", "")]
    text = header + "".join(";".join(row[:: -1 if "French" in header else 1]) + "\n" for row in rows)
    glossary = translator.glossary(file("terms.csv", text))
    assert glossary.translations("The source term: dog, cat") == ["toutou", "minou"]
    assert "left out: 2, such as 'dog'" in caplog.text


def test_translate_meets_each_lines_phrases_and_names_the_others(
    tiny_run, translator, file, capsys, monkeypatch
):
    plain = translator.translate(LINES)
    word = re.search(r"\w+", plain[0])[0]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join([*LINES, "I run."]).encode())))
    files = ["--glossary", file("terms.tsv", "small dog\tchiot\n")]
    files += ["--require", file("require.txt", "Zoé\tle matin\n\n\nvite\tloin\n\n")]
    main(["translate", str(tiny_run), "--json", *files, "--ban", file("ban.txt", f"{word}\n\n\nvite")])
    out, err = capsys.readouterr()
    records = [json.loads(line) for line in out.splitlines()]
    first, blank, free, last = (each["hypotheses"][0]["text"] for each in records)
    assert all(each in first for each in ("Zoé", "le matin", "chiot")) and word not in re.findall(
        r"\w+", first
    )
    assert [blank, free] == plain[1:] and "loin" in last
    assert [each.get("unmet") for each in records] == [None, None, None, ["vite"]]
    assert re.search(r"required phrase is missing.*\(line 4\)", err)


def test_a_term_goes_to_its_own_sentence_and_a_required_phrase_to_one(translator):
    options = {"glossary": {"dog": "chiot"}, "require": [["Zoé"]], "split_sentences": True, "max_length": 12}
    [found] = translator.search(["I run. The dog runs."], n_best=2, prefix="Oui", **options)
    for each in found:
        first, second = translator.model.target_tokenizer.decode(each.parts)
        assert first.startswith("Oui") and "chiot" in second and "chiot" not in first
        assert each.text.count("Zoé") == 1 and len(found) == 2


@pytest.mark.parametrize(
    ("name", "members", "term"), [("pretrained-5", 1, "Haus"), ("format-5", 2, "un deux")]
)
def test_pretrained_models_and_ensembles_take_phrases(name, members, term):
    translator, text = Translator.load([STORED / name] * members, "cpu"), "a cat sleeps"
    [plain] = translator.translate([text], max_length=8)
    word = re.search(r"\w+", plain)[0]
    banned, required = translator.translate([text] * 2, ban=[word, ""], require=["", term], max_length=8)
    assert word not in re.findall(r"\w+", banned) and term in required and term not in plain


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": [["a"]], "search": "exact"}, "Leave out --search"),
        ({"ban": [["a"]], "recombine": 2}, "--recombine"),
        ({"ban": "a"}, "a list of phrases for each text"),
        ({"require": ["a", "b"]}, "so 1 of them"),
        ({"require": [list(map(str, range(51)))]}, "Line 1 is past the limit"),
        ({"glossary": {"a": None}}, "The glossary cannot be"),
    ],
)
def test_refusals(translator, options, message):
    with pytest.raises(UserError, match=message):
        translator.translate(["I run."], **options)


def test_a_file_of_phrases_must_be_aligned(tiny_run, file):
    with pytest.raises(SystemExit, match="needs one for each"):
        main(
            ["translate", str(tiny_run), "--input", file("in", "\n".join(LINES)), "--ban", file("ban", "a\n")]
        )


def test_a_spreadsheets_quotes_are_no_part_of_a_phrase(file):
    path = Path(file("require.tsv", '"chat, noir"\t"le ""Zoé"" ici"\t"oui" dit\t"\n'))
    found = read_phrases(Namespace(require=path, ban=None, encoding="utf-8"), ["a line"])
    assert found == {"require": ['chat, noir\tle "Zoé" ici\t"oui" dit\t"']}


def test_explain_shows_the_banks_of_the_search_that_translate_runs(tiny_run, translator, file, tmp_path):
    page, terms = tmp_path / "page.html", file("terms.tsv", "run\tfile vite\n")
    main(
        [
            "explain",
            str(tiny_run),
            "--text",
            "I run.",
            "--glossary",
            terms,
            "--beam-size",
            "3",
            "--html",
            str(page),
        ]
    )
    html = page.read_text(encoding="utf-8")
    [sentence] = json.JSONDecoder().raw_decode(html, re.search(r'"sentences": ?', html).end())[0]
    [beam] = sentence["beams"]
    assert [beam["text"]] == translator.translate(["I run."], glossary=terms, beam_size=3)
    banks = [each["bank"] for step in beam["steps"] for each in step if each["best"]]
    assert sentence["required"] == ["file vite"] and banks[0] < banks[-1] == 1


def test_a_request_gives_its_phrases_inline_and_never_a_path(tiny_run, translator, file):
    phrases = {"glossary": {"cat": "minou"}, "require": [[], [], ["Zoé"]], "ban": [["le"], [], []]}
    with serving(tiny_run) as served:
        status, answer = post(served.port, {"texts": LINES, **phrases})
        assert (status, answer["translations"]) == (200, translator.translate(LINES, **phrases))
        assert "minou" in answer["translations"][0]
        for wrong in ({"glossary": file("terms.tsv", "cat\tminou\n")}, {"ban": [["a"]]}, {"ban": [[{}]] * 3}):
            assert post(served.port, {"texts": LINES, **wrong})[0] == 400
