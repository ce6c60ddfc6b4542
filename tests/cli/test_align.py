import json

import pytest

from seq2lab.cli.main import main
from seq2lab.inference.translator import Translator
from tiny import train

PAIRS = [
    ("The cat sees a red apple.", "Le chat voit une pomme rouge."),
    ("", "Rien."),
    ("How are you?", "Comment vas-tu\u00a0?"),
    ("He sleeps.", " "),
    (
        "She thinks that the boy takes the beautiful banana.",
        "Elle pense que le garçon prend la belle banane.",
    ),
]


@pytest.fixture
def files(tmp_path):
    """Writes each keyword's lines to a file, and gives the options that name the files."""

    def write(**contents):
        for name, lines in contents.items():
            (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return [f"--{name}={tmp_path / name}" for name in contents]

    return write


@pytest.fixture
def align(capsys):
    def run(*arguments):
        capsys.readouterr()
        main(["align", *map(str, arguments)])
        return capsys.readouterr().out

    return run


@pytest.fixture
def texts(files):
    sources, targets = zip(*PAIRS, strict=True)
    return files(input=sources, reference=targets)


def peaks(translator, source, target):
    """The links of one pair, worked out from its attention map."""
    [tokens] = translator.model.target_tokenizer.encode([target])
    columns, rows, weights, _ = translator.attention_map(source, tokens)

    def word_of(labels):
        return [sum(label[:1].isspace() for label in labels[1 : n + 1]) for n in range(len(labels) - 1)] + [
            None
        ]

    sums = {}
    for j, row in zip(word_of(rows), weights, strict=True):
        for i, weight in zip(word_of(columns), row, strict=True):
            sums.setdefault(j, {})[i] = sums.get(j, {}).get(i, 0) + weight
    links = [(max(row, key=row.get), j) for j, row in sums.items()]
    return " ".join(f"{i}-{j}" for i, j in sorted(link for link in links if None not in link))


def test_each_line_gets_the_peaks_of_its_own_map(tiny_run, texts, align):
    translator = Translator.load(tiny_run)
    expected = [peaks(translator, *pair) if pair[0] and pair[1].strip() else "" for pair in PAIRS]
    assert any(expected)
    assert align(tiny_run, *texts).split("\n") == [*expected, ""]


def test_its_own_links_counted_from_one_are_perfect_gold(tiny_run, texts, files, align):
    records = [json.loads(line) for line in align(tiny_run, *texts, "--json").splitlines()]
    assert records[2]["target"] == ["Comment", "vas-tu", "?"]
    gold = files(gold=[" ".join(f"{i + 1}-{j + 1}" for i, j in record["links"]) for record in records])
    scores = json.loads(align(tiny_run, *texts, *gold, "--gold-base=1", "--json"))
    assert scores == {"precision": 1, "recall": 1, "aer": 0, "sentences": 5, "synthetic": True}


def test_ready_links_need_no_model(files, align):
    options = files(links=["0-0 1-0", ""], gold=["1-1 2p1", "1-2"])
    with pytest.raises(SystemExit, match="--gold-base 1"):
        align(*options)
    report = align(*options, "--gold-base=1")
    assert report.split()[:6] == ["AER", "0.2500", "Precision", "1.0000", "Recall", "0.5000"]
    assert align(*options, *files(input=["a b", "c"], reference=["x", "y z"])) == report


def test_chinese_is_linked_by_character_unless_told(tiny_run, files, align):
    options = files(input=["I like the cat."], reference=["我喜欢这只猫。"])
    assert json.loads(align(tiny_run, *options, "--json"))["target"] == list("我喜欢这只猫。")
    assert json.loads(align(tiny_run, *options, "--json", "--spaces-only"))["target"] == ["我喜欢这只猫。"]


def test_mistakes_get_a_message(tiny_run, files, align):
    with pytest.raises(SystemExit, match="Give RUN, --input and --reference"):
        align(tiny_run, *files(input=["a"]))
    with pytest.raises(SystemExit, match="not aligned"):
        align(tiny_run, *files(input=["a", "b"], reference=["x", "y"], gold=["0-0"]))
    with pytest.raises(SystemExit, match="input is a table"):
        align(tiny_run, *files(input=["a\tx", "b\ty"], reference=["x", "y"]))
    with pytest.raises(SystemExit, match=r"Line 2 has .* the limit is 1,000"):
        align(tiny_run, *files(input=["a", "a " * 1001], reference=["x", "y"]))


def test_a_model_without_attention_gets_a_message(tmp_path, texts, align):
    run = train(tmp_path / "run", "model/attention=none")
    with pytest.raises(SystemExit, match="no attention"):
        align(run, *texts)
