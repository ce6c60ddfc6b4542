"""A mixture's tags in the commands, in Python and in a request."""

import json
from pathlib import Path

import pytest

from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.analysis.comparison.maps import attention_maps
from seq2lab.cli.main import main
from seq2lab.data.kinds import TRANSLATION
from seq2lab.report.sources import described
from servers import post, serving

STORED = Path(__file__).parents[1] / "stored"
RUN, TAGS, TEXTS = STORED / "mixture-6", ("counting", "synonyms"), ["five and one", "two two five one"]


def test_a_request_gets_the_output_of_its_tags():
    expected = [Translator.load(RUN, tags=tag).translate(TEXTS) for tag in TAGS]
    assert expected[0] != expected[1]
    with serving(RUN) as served:
        for tags, own in zip((TAGS[0], [TAGS[1]]), expected, strict=True):
            assert post(served.port, {"texts": TEXTS, "tags": tags})[1]["translations"] == own
            assert (
                post(served.port, {"texts": TEXTS[:1], "tags": tags}, path="/explain")[1]["output"] == own[0]
            )
        assert "no tag 'fr'" in post(served.port, {"texts": TEXTS, "tags": "fr"})[1]["error"]


def test_score_and_probe_take_tags():
    plain, told = Translator.load(RUN), Translator.load(RUN, tags="synonyms")
    assert plain.score(TEXTS, ["un", "deux"], tags="synonyms") == told.score(TEXTS, ["un", "deux"])
    assert plain.probe(TEXTS, tags="synonyms").record == told.probe(TEXTS).record


def test_a_lines_own_tags_serve_as_the_option_does(tmp_path, capsys):
    rows = (STORED / "counting.tsv").read_text(encoding="utf-8").splitlines()[:4]
    sources, targets = zip(*(row.split("\t") for row in rows), strict=True)
    for name, lines in {
        "plain": sources,
        "own": [f"⟨counting⟩{each}" for each in sources],
        "ref": targets,
    }.items():
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    for command in (["align"], ["evaluate", "--json"]):
        given = [*command, str(RUN), "--reference", str(tmp_path / "ref"), "--input"]
        main([*given, str(tmp_path / "plain"), "--tags", "counting"])
        expected = capsys.readouterr().out
        main([*given, str(tmp_path / "own")])
        assert capsys.readouterr().out == expected
    assert json.loads(expected)["seen_in_training"] > 0


@pytest.mark.parametrize(
    "command",
    ["evaluate --hypothesis a --reference b", "align --links a --gold b", "explain --demo --html page.html"],
)
def test_tags_are_refused_without_a_model(command):
    with pytest.raises(SystemExit, match="--tags is for RUN"):
        main([*command.split(), "--tags", "fr"])


def test_a_comparisons_maps_have_the_tags_of_each_examples_corpus():
    record = compare([RUN], systems={"other": [RUN / "test.ref"]})
    first_labels = [own[0][0].strip() for own, _ in attention_maps(record)]
    assert first_labels == [f"⟨{example['corpus']}⟩" for example in record["examples"]]
    assert len(set(first_labels)) == 2


def test_a_title_leaves_out_a_side_of_several_languages():
    titles = [described(TRANSLATION, *pair)["task"] for pair in (("es", ""), ("", "en"), ("", ""))]
    assert titles == ["Translation from Spanish", "Translation into English", "Translation"]
