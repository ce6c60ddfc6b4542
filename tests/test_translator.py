"""A line of several sentences, of unseen spaces or of too many tokens, wherever a model reads lines."""

import csv
import json
import random

import pytest

from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.data.notices import Notices
from seq2lab.data.vocabulary import learn_tokenizer
from tiny import result, train

FIRST, SECOND = "The man sees the cat.", "Where is the student?"
BOTH = f"{FIRST} {SECOND}"


@pytest.fixture(scope="module")
def translator(tiny_run):
    return Translator.load(tiny_run, "cpu")


def search(translator, lines, **options):
    return [found[0] for found in translator.search(lines, notices=Notices(), **options)]


@pytest.mark.parametrize(
    "options", [{}, {"search": "sample"}, {"search": "exact", "budget": 5, "beam_size": 2}]
)
def test_a_line_gets_the_translations_of_its_sentences(translator, options):
    first, blank, both, second = search(translator, [FIRST, "", BOTH, SECOND], **options)
    assert (blank.text, both.text) == ("", f"{first.text} {second.text}")
    assert both.log_prob == pytest.approx(first.log_prob + second.log_prob, abs=1e-3)
    assert both.score == pytest.approx(both.log_prob / (len(first.tokens) + len(second.tokens) + 2))


def test_splitting_can_be_turned_off(translator, tiny_run, tmp_path, capsys):
    [whole] = search(translator, [BOTH], split_sentences=False)
    assert whole.text != search(translator, [BOTH])[0].text
    (tmp_path / "input").write_text(BOTH, encoding="utf-8")
    main(["translate", str(tiny_run), f"--input={tmp_path / 'input'}", "--no-split-sentences"])
    assert capsys.readouterr() == (whole.text + "\n", "")


@pytest.mark.parametrize("prefix", ["Le chien", "Le chien dort. Où"])
def test_a_prefix_starts_the_line_once(translator, prefix):
    [found] = search(translator, [BOTH], prefix=prefix)
    assert found.text.startswith(prefix)
    if "." in prefix:
        assert found.sentences == 1
    else:
        assert found.text.endswith(" " + search(translator, [SECOND])[0].text)


@pytest.mark.parametrize(
    "command",
    [
        "score --reference=input --batch-size=1",
        "align --reference=input",
        "diagnose --reference=input --budget=1",
        "explain --html=page.html --beam-size=1",
    ],
)
def test_where_a_line_is_one_unit_its_number_is_named(tiny_run, tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").write_text("Thanks.\n\nHello. Thanks.\n", encoding="utf-8")
    name, *options = command.split()
    main([name, str(tiny_run), "--input=input", *options])
    assert "several in 1 line (line 3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sentences", "overrides", "stored", "split_in_test"),
    [
        (1, ["validation.maps=1"], True, True),
        (1, ["validation.whole_lines=true"], True, False),
        (1, ["search.split_sentences=false"], False, False),
        (2, [], False, False),
    ],
)
def test_training_decides_and_its_scores_follow(tmp_path, sentences, overrides, stored, split_in_test):
    draw = random.Random(0)
    for name, size, count in (("train", 40, sentences), ("valid", 3, 2), ("test", 3, 2)):
        lines = (" ".join(f"Take {draw.randrange(10**4)} now." for _ in range(count)) for _ in range(size))
        rows = "".join(f"{line}\t{line.replace('Take', 'Prends')}\n" for line in lines)
        (tmp_path / f"{name}.tsv").write_text("en\tfr\n" + rows, encoding="utf-8")
    data = ["data=files", "data.source_lang=en", "data.target_lang=fr"]
    data += [f"data.{name}={tmp_path / name}.tsv" for name in ("train", "valid", "test")]
    run = train(tmp_path / "run", "trainer.max_steps=20", "optimizer.lr=0.03", *overrides, data=data)

    assert json.loads((run / "model/spec.json").read_bytes())["search"]["split_sentences"] is stored
    sources, hypotheses = ((run / f"test.{kind}").read_text("utf-8").splitlines() for kind in ("src", "hyp"))
    translator = Translator.load(run, "cpu")
    for split in (True, False):
        found = [each.text for each in search(translator, sources, split_sentences=split)]
        assert (found == hypotheses) == (split == split_in_test)
    rows = csv.DictReader((run / "metrics.csv").read_text("utf-8").splitlines())
    during = {int(row["step"]): row["val/chrf"] for row in rows if row["val/chrf"]}
    assert float(during[result(run)["best_step"]]) == pytest.approx(result(run)["valid"]["chrf"], abs=0.01)


@pytest.mark.parametrize(
    "odd", ["\xa0", "\u202f", "\u2009", "\u3000", " \xa0", "\u200b ", "\xad ", " \u200e"]
)
def test_an_unseen_space_reads_as_a_space(translator, odd):
    assert translator.encode([FIRST.replace(" ", odd) + odd]) == translator.encode([FIRST])


def test_a_terminals_colours_are_no_text(translator):
    coloured = f"{FIRST[:2]}\x1b[01;31m\x1b[K{FIRST[2:]}\x1b[m"
    assert translator.encode([coloured]) == translator.encode([FIRST])


@pytest.mark.parametrize("kind", ["unigram", "word"])
def test_a_space_that_the_model_saw_stays(kind):
    tokenizer = learn_tokenizer(["Où\xa0? Ici\xa0!"] * 3, kind, None, 3)
    assert tokenizer.normalise("Où\xa0?\u2009Ici") == "Où\xa0? Ici"


@pytest.mark.parametrize("name", ["greedy", "beam"])
def test_cut_means_that_the_translation_would_have_been_longer(translator, name):
    [free] = search(translator, [FIRST], search=name)
    limits = range(len(free.tokens) + 2)
    cuts = [search(translator, [FIRST], search=name, max_length=limit)[0].cut for limit in limits]
    assert cuts == [limit < len(free.tokens) for limit in limits]
    assert search(translator, [FIRST], search="sample", min_length=2, max_length=2)[0].cut


def test_every_sentence_is_in_each_of_the_n_best(translator):
    first, second, both = translator.search([FIRST, SECOND, BOTH], n_best=3, length_penalty=0)
    pairs = [(a.log_prob + b.log_prob, a.tokens + b.tokens) for a in first for b in second]
    assert [each.tokens for each in both] == [tokens for _, tokens in sorted(pairs, reverse=True)[:3]]


@pytest.mark.parametrize("options", [{"beam_size": 4}, {"search": "sample"}, {"search": "mbr", "samples": 4}])
def test_the_n_best_of_a_line_begin_with_the_first_of_its_sentences(translator, options):
    first, second, both = translator.search([FIRST, SECOND, BOTH], n_best=4, notices=Notices(), **options)
    assert both[0].tokens == first[0].tokens + second[0].tokens
    assert all(each.tokens in [a.tokens + b.tokens for a in first for b in second] for each in both)
    if "beam_size" in options:
        assert [each.score for each in both] == sorted((each.score for each in both), reverse=True)


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n \n"])
def test_a_line_break_ends_a_sentence(translator, between):
    heading, text, both = search(translator, ["The cat", SECOND, f"The cat{between}{SECOND}"])
    assert (both.sentences, both.tokens) == (2, heading.tokens + text.tokens)
    translator.search(
        [FIRST + between + SECOND, f"The cat{between}is small."], notices=(notices := Notices())
    )
    assert "line break with no full stop has ended a sentence in 1 line (line 2)" in " ".join(notices.take())


@pytest.mark.parametrize(
    ("task", "lines"),
    [
        ("transduction", ["balbal\tN;NOM;PL", "BALBAL\tN;NOM;PL", "bal7\tN;NOM;PL"]),
        ("translation", ["I see Zoë and 猫.", "Где кошка?", "猫在哪里"]),
    ],
)
def test_lines_with_letters_that_training_never_saw_are_named(tiny_run, run_of, task, lines):
    notices = Notices()
    Translator.load(tiny_run if task == "translation" else run_of(task)).search(lines, notices=notices)
    [warning] = [each for each in notices.take() if "never seen" in each]
    assert "letters or symbols" in warning and "2 lines (lines 2, 3)" in warning
