import dataclasses
import json
import subprocess
import sys

import pytest
import torch

from seq2lab.cli.main import main
from seq2lab.errors import UserError
from seq2lab.inference.store import load_model, new_model, save_model
from seq2lab.inference.translator import Translator
from seq2lab.search.mbr import rank_by_agreement

LINES = ["The cat sees a small dog.", "", "How are you?"]
SEARCHES = ["beam", "greedy", "exact", "sample", "mbr"]


@pytest.fixture(scope="module")
def translator(tiny_run):
    return Translator.load(tiny_run, "cpu")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(LINES) + "\n", encoding="utf-8")
    return tmp_path / "in.txt"


@pytest.fixture
def translate(tiny_run, source, capsys):
    def run(*arguments):
        main(["translate", str(tiny_run), *map(str, arguments), "--input", str(source), "--json"])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def texts(records):
    return [[each["text"] for each in record["hypotheses"]] for record in records]


@pytest.mark.parametrize(
    "options",
    [
        {"search": "exact", "length_penalty": 0, "budget": 50},
        {"search": "sample", "n_best": 3, "seed": 4, "temperature": 0.8, "top_k": 20, "top_p": 0.9},
        {"search": "mbr", "samples": 6, "n_best": 2},
        {
            "recombine": 1,
            "beam_size": 3,
            "min_length": 6,
            "max_length": 9,
            "no_repeat_ngram": 1,
            "prefix": "Il",
        },
    ],
    ids=lambda options: options.get("search", "beam"),
)
def test_the_command_gives_what_python_does(translate, translator, options):
    records = translate(*(f"--{name.replace('_', '-')}={value}" for name, value in options.items()))
    expected = translator.search(LINES, batch_size=1, **options)
    assert texts(records) == [[each.text for each in found] for found in expected]
    assert [record.get("proven") for record in records] == [found[0].proven for found in expected]
    assert ("proven" in records[0]) == ("budget" in options)
    assert texts(records)[1] == [""]


@pytest.mark.parametrize("search", SEARCHES)
def test_constraints_reach_every_search(translator, search):
    prefixes = ["Où ça", "ignored", ""]
    first, blank, last = translator.search(
        LINES, search=search, prefix=prefixes, min_length=30, max_length=30, no_repeat_ngram=2
    )
    assert first[0].text.startswith("Où ça")
    assert blank[0].text == ""
    assert len(last[0].tokens) == 30
    assert len(set(zip(last[0].tokens, last[0].tokens[1:], strict=False))) == 29


def test_a_minimum_length_raises_the_limit(translator):
    assert len(translator.search(["Hi"], min_length=80)[0][0].tokens) >= 80


def test_mbr_chooses_among_the_samples(translator):
    [drawn] = translator.search(LINES[:1], search="sample", n_best=8, temperature=0.7)
    [[chosen]] = translator.search(LINES[:1], search="mbr", samples=8, temperature=0.7)
    assert chosen == drawn[rank_by_agreement([each.text for each in drawn])[0]]


def test_each_line_may_have_its_own_prefix(translate, tmp_path):
    prefixes = tmp_path / "prefixes.txt"
    prefixes.write_bytes("\ufeffOù\r\n\r\nZut\r\n".encode())
    [first], _, [last] = texts(translate("--prefixes", prefixes, "--batch-size", 1))
    assert (first[:2], last[:3]) == ("Où", "Zut")
    prefixes.write_text("Où\n", encoding="utf-8")
    with pytest.raises(SystemExit, match="not aligned"):
        translate("--prefixes", prefixes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--temperature 0.5", "beam search has no use for the temperature"),
        ("--seed 0", "choose --search sample or mbr"),
        ("--search greedy --beam-size 5", "no use for the beam size"),
        ("--search exact --n-best 2", "no use for the n-best size"),
        ("--search sample --budget 9", "no use for the budget"),
        ("--search mbr --recombine 2", "no use for the order of recombination"),
        ("--search mbr --samples 2 --n-best 3", "Raise the number of samples to 3"),
        ("--search sample --top-p 0", "top-p cannot be 0"),
        ("--min-length 5 --max-length 4", "above the maximum"),
        ("--batch-size 0", "batch size cannot be 0"),
    ],
)
def test_an_option_that_is_wrong_or_would_be_ignored_is_refused(translate, arguments, message):
    with pytest.raises(SystemExit, match=message):
        translate(*arguments.split())


def test_a_mistyped_keyword_gets_a_suggestion(translator):
    with pytest.raises(UserError, match="Did you mean beam_size"):
        translator.translate(LINES, beamsize=3)


def test_several_runs_are_an_ensemble(translate, tiny_run, tmp_path):
    single = translate()
    assert texts(translate(tiny_run)) == texts(single)
    model = load_model(tiny_run)
    torch.manual_seed(0)
    save_model(new_model(model.spec, model.source_tokenizer, model.target_tokenizer), tmp_path / "untrained")
    assert (
        translate(tmp_path / "untrained")[0]["hypotheses"][0]["score"] < single[0]["hypotheses"][0]["score"]
    )

    save_model(new_model(model.spec, model.target_tokenizer, model.source_tokenizer), tmp_path / "swapped")
    save_model(
        dataclasses.replace(model, spec=dataclasses.replace(model.spec, target_lang="de")), tmp_path / "de"
    )
    for stranger in ("swapped", "de"):
        with pytest.raises(SystemExit, match="Model 2 of the ensemble has other tokenizers or languages"):
            translate(tmp_path / stranger)


def test_scoring_a_file_needs_no_torch_and_takes_no_search(source):
    arguments = ["evaluate", "--hypothesis", str(source), "--reference", str(source)]
    script = "import sys; from seq2lab.cli.main import main; main(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True).returncode == 0
    with pytest.raises(SystemExit, match="--beam-size is for RUN"):
        main([*arguments, "--beam-size", "3"])


def test_blank_lines_do_not_count_as_proven(tiny_run, source, capsys):
    main(["translate", str(tiny_run), f"--input={source}", "--search=exact", "--budget=1", "--json"])
    out, err = capsys.readouterr()
    proven = sum(record["proven"] for record in map(json.loads, out.splitlines()) if record["source"])
    assert f"proved {proven} of 2 " in err


def test_mistakes_in_python(translator):
    with pytest.raises(UserError, match="at least one run"):
        Translator.load([])
    with pytest.raises(TypeError, match="Text 2 is a float"):
        translator.translate(["Hello.", float("nan")])
