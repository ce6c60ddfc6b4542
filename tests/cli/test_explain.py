import json
import math
import re

import pytest
import torch

from seq2lab.analysis.explanation import Explainer, _last_label
from seq2lab.cli.main import main
from seq2lab.inference.translator import Translator
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import Table


@pytest.fixture
def explain(tmp_path):
    """Runs the command, and gives the record that its page holds."""

    def run(*arguments):
        main(["explain", "--html", str(tmp_path / "page.html"), *map(str, arguments)])
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])

    return run


def marked(beam, mark):
    return [node for step in beam["steps"] for node in step if node[mark]]


def test_in_the_demo_greedy_fails_and_beam_3_wins(explain):
    greedy, two, three = explain("--demo")["sentences"][0]["beams"]
    assert greedy["text"] == two["text"] == "he makes beautiful"
    assert three["text"] == "the weather is nice"
    assert math.exp(greedy["log_prob"]) == pytest.approx(0.4 * 0.45 * 0.55)
    assert math.exp(three["log_prob"]) == pytest.approx(0.25 * 0.9 * 1 * 0.9)
    assert [node["fate"] for node in two["steps"][0]] == ["kept", "kept", "dropped"]
    assert [node["label"] for node in marked(three, "greedy")] == [" he", " makes", " beautiful", None]


def test_the_greedy_path_is_seen_to_fall_however_far():
    rows = {
        "": {"a": 0.34, "b": 0.33, "c": 0.33},
        "a": {"first": 0.1} | dict.fromkeys("0123456789", 0.09),
        "b": dict.fromkeys("wxyz", 0.25),
        "c": dict.fromkeys("wxyz", 0.25),
    }
    table = Table(rows)
    explainer = Explainer(
        table,
        table.source,
        Scoring.create([5]),
        lambda path: table.words[path[-1]],
        table.decode,
    )
    [beam] = explainer.beams([3])
    start, fallen = marked(beam, "greedy")
    assert (fallen["label"], fallen["fate"]) == ("first", "dropped")
    assert beam["steps"][0][fallen["parent"]] is start
    assert fallen["total"] == pytest.approx(math.log(0.34 * 0.1), abs=1e-4)


@pytest.mark.parametrize("penalty", [0, 1])
def test_the_record_agrees_with_translate_and_with_itself(tiny_run, explain, penalty):
    text = "The  cat sees 猫."
    record = explain(tiny_run, "--text", text, "--beam-size", "4, 1,4", "--length-penalty", penalty)
    [sentence] = record["sentences"]
    assert record["beam_sizes"] == [1, 4]
    assert "".join(sentence["source"][:-1]) == " The cat sees 猫."
    translator = Translator.load(tiny_run)
    for beam in sentence["beams"]:
        [[expected]] = translator.search([text], beam_size=beam["size"], length_penalty=penalty)
        assert (beam["text"], beam["score"]) == (expected.text, pytest.approx(expected.score))
        path = marked(beam, "best")
        assert "".join(node["label"] for node in path[:-1]).strip() == expected.text
        assert path[-1]["score"] == pytest.approx(expected.score, abs=1e-4)
        for token, node in zip(beam["output"], path, strict=True):
            assert token["probability"] == pytest.approx(math.exp(node["log_prob"]), abs=1e-4)
            assert len(token["attention"]) == len(sentence["source"])
            assert sum(token["attention"]) == pytest.approx(1, abs=1e-3)
        for before, step in zip(
            [[{"total": 0, "fate": "kept"}], *beam["steps"]], beam["steps"], strict=False
        ):
            for node in step:
                parent = before[node["parent"]]
                assert parent["fate"] == "kept"
                assert node["total"] == pytest.approx(parent["total"] + node["log_prob"], abs=1e-4)


def test_the_first_runners_up_are_the_networks_next_best(tiny_run, explain):
    [first, *_] = explain(tiny_run, "--text", "I see.", "--beam-size", 1)["sentences"][0]["beams"][0][
        "output"
    ]
    translator = Translator.load(tiny_run)
    network = translator.model.network
    with torch.inference_mode():
        features, _ = network(translator.tensor(translator.encode(["I see."])), translator.tensor([[]]))
        expected = network.output(features[0]).exp()[0].topk(5).values.tolist()
    assert [each["probability"] for each in (first, *first["runners_up"])] == pytest.approx(
        expected, abs=1e-4
    )


def test_a_character_in_bytes_is_shown_at_its_last_byte(tiny_run):
    tokenizer = Translator.load(tiny_run).model.target_tokenizer
    [tokens] = tokenizer.encode(["猫👋"])
    labels = [_last_label(tokenizer, tuple(tokens[: stop + 1])) for stop in range(len(tokens))]
    assert labels == [" ", "", "", "猫", "", "", "", "👋"]


def test_a_file_saved_on_windows_gives_its_sentences_without_the_blank_lines(tiny_run, explain, tmp_path):
    (tmp_path / "in.txt").write_bytes("\ufeffI see.\r\n\r\n \t\r\n</script><!--".encode())
    record = explain(tiny_run, "--input", tmp_path / "in.txt", "--beam-size", 1)
    assert [sentence["text"] for sentence in record["sentences"]] == ["I see.", "</script><!--"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give RUN with"),
        (["--text", "a", "--demo"], "Give RUN with"),
        (["--text", " "], "blank"),
        (["--text", "a"] * 21, "at most 20"),
        (["--text", "a " * 201], "over 200"),
        (["--text", "a", "--length-penalty", "nan"], "length penalty"),
        *[
            (["--text", "a", "--beam-size", size], "1 to 12")
            for size in ("0", "1,13", "x", "2.5", ",", "9" * 5000)
        ],
    ],
    ids=range(12),
)
def test_mistakes_get_a_message_and_no_page(tiny_run, explain, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        explain(tiny_run, *arguments)
    assert not list(tmp_path.iterdir())


def test_a_table_is_refused(tiny_run, explain, tmp_path):
    (tmp_path / "pairs.txt").write_text("I see.\tJe vois.\nI run.\tJe cours.\n", encoding="utf-8")
    with pytest.raises(SystemExit, match="is a table"):
        explain(tiny_run, "--input", tmp_path / "pairs.txt")


def test_the_input_is_never_overwritten(tiny_run, explain, tmp_path):
    (tmp_path / "page.html").write_text("I see.", encoding="utf-8")
    with pytest.raises(SystemExit, match="would be lost"):
        explain(tiny_run, "--input", tmp_path / ".." / tmp_path.name / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == "I see."
    with pytest.raises(SystemExit, match="Cannot write"):
        explain("--demo", "--html", tmp_path)
