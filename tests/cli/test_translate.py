import gzip
import io
import json
import lzma
import os
import subprocess
import sys

import pytest

from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.data.lines import MAX_SENTENCE_CHARS

TEXTS = [
    "The café is very small.",
    "",
    "  ",
    "<b>$x$</b> 猫 🐈",
    "I see the cat and the dog sees me.",
    "Thanks.",
]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "input.txt"
    path.write_bytes("".join(text + "\n" for text in TEXTS).encode())
    return path


@pytest.fixture
def translate(tiny_run, capsys):
    def run(*arguments):
        capsys.readouterr()
        main(["translate", str(tiny_run), *map(str, arguments)])
        return capsys.readouterr().out.split("\n")[:-1]

    return run


def scores(lines):
    return [json.loads(line)["hypotheses"][0]["log_prob"] for line in lines]


def test_each_line_gets_its_own_translation_in_order(translate, source, tiny_run):
    translator = Translator.load(tiny_run)
    alone = [translator.search([text])[0][0] for text in TEXTS]
    assert translate("--input", source) == [found.text for found in alone]
    assert [found.text == "" for found in alone] == [False, True, True, False, False, False]
    batched = scores(translate("--input", source, "--json", "--batch-size", 2))
    assert batched == pytest.approx([found.log_prob for found in alone], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\ufeff" + "\r\n".join(TEXTS), "utf-8"),
        ("\n".join(TEXTS).replace("é", "e\u0301").replace("very ", "very\u2028"), "utf-8"),
        ("\r\n".join(TEXTS), "utf-16"),
    ],
)
def test_standard_input_as_windows_saves_it_reads_like_a_clean_file(
    translate, source, monkeypatch, text, encoding
):
    expected = scores(translate("--input", source, "--json"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
    assert scores(translate("--json", "--encoding", encoding)) == expected


def test_json_gives_the_n_best_with_their_scores(translate, source):
    first = json.loads(translate("--input", source, "--json", "--n-best", 3, "--length-penalty", 0)[0])
    assert first["source"] == TEXTS[0]
    found = [each["score"] for each in first["hypotheses"]]
    assert len(found) == 3
    assert found == sorted((each["log_prob"] for each in first["hypotheses"]), reverse=True)


@pytest.mark.parametrize(
    ("name", "read"), [("out.txt", bytes), ("out.txt.gz", gzip.decompress), ("out.xz", lzma.decompress)]
)
def test_the_output_file_holds_what_would_be_printed(translate, source, tmp_path, name, read):
    assert translate("--input", source, "--output", tmp_path / name) == []
    assert read((tmp_path / name).read_bytes()).decode().split("\n")[:-1] == translate("--input", source)


def test_the_input_is_never_the_output(translate, source):
    before = source.read_bytes()
    with pytest.raises(SystemExit, match="is the input"):
        translate("--input", source, "--output", source.parent / "." / source.name)
    assert source.read_bytes() == before


def test_a_failure_halfway_leaves_the_old_output(translate, tmp_path, monkeypatch):
    output = tmp_path / "out.txt"
    output.write_bytes(b"earlier\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Hello.\ncaf\xe9\n")))
    with pytest.raises(SystemExit, match="line 2 is not utf-8"):
        translate("--output", output, "--batch-size", 1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier\n"]


def test_an_overlong_line_is_refused_before_any_is_translated(translate, source, capsys):
    source.write_text("Hello.\n" + "a" * (MAX_SENTENCE_CHARS + 1), encoding="utf-8")
    with pytest.raises(SystemExit, match=r"input\.txt, line 2 is longer"):
        translate("--input", source, "--batch-size", 1)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--beam-size", 0], "cannot be 0"),
        (["--beam-size", 10**6], "1000"),
        (["--batch-size", 0], "cannot be 0"),
        (["--length-penalty", "nan"], "cannot be nan"),
        (["--n-best", 3, "--beam-size", 2], "beam"),
        (["--device", "gpu"], "no device 'gpu'"),
    ],
)
def test_a_wrong_option_gets_a_message(translate, source, arguments, message):
    with pytest.raises(SystemExit, match=message):
        translate("--input", source, *arguments)


def test_it_answers_line_by_line_in_utf8_without_the_training_libraries(tiny_run, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "seq2lab",
        "translate",
        tiny_run,
        "--json",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    with (
        (tmp_path / "imports").open("wb") as imports,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=imports, env=environment
        ) as child,
    ):
        for text in ("猫", "Hello."):
            child.stdin.write(text.encode() + b"\n")
            child.stdin.flush()
            assert json.loads(child.stdout.readline())["source"] == text
        child.stdout.close()  # it must end cleanly while its input is still open
        child.stdin.write(b"Hello.\n")
        child.stdin.flush()
        assert child.wait(60) == 141 or os.name == "nt"
    imported = {
        line.split("|")[-1].strip() for line in (tmp_path / "imports").read_text("utf-8").splitlines()
    }
    assert "torch" in imported
    assert not imported & {"lightning", "hydra", "wandb", "matplotlib", "sacrebleu", "torch._dynamo"}


def test_a_test_set_in_sgml_is_read_as_its_segments(translate, source, monkeypatch):
    source.write_text("The cat & the dog.\nThanks.\n", encoding="utf-8")
    markup = (
        '<srcset setid="x">\n<doc>\n<seg id="1">The cat &amp; the dog.</seg>\n<seg id="2">Thanks.</seg>\n'
    )
    source.with_suffix(".sgm").write_text(markup, encoding="utf-8")
    assert translate("--input", source.with_suffix(".sgm"), "--json") == translate(
        "--input", source, "--json"
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(markup.encode())))
    with pytest.raises(SystemExit, match="--input"):
        translate()


@pytest.mark.parametrize("batch_size", [1, 128])
def test_lines_that_are_cut_or_lose_a_number_are_marked_and_named(tiny_run, source, capsys, batch_size):
    source.write_text("\nThe man sees the cat.\nThe man sees 4071 cats.\n", encoding="utf-8")
    main(
        [
            "translate",
            str(tiny_run),
            f"--input={source}",
            "--max-length=1",
            "--json",
            f"--batch-size={batch_size}",
        ]
    )
    out, err = capsys.readouterr()
    found = [json.loads(line)["hypotheses"][0] for line in out.splitlines()]
    assert [(each["cut"], each["lost"]) for each in found] == [(False, []), (True, []), (True, ["4071"])]
    cut, lost = err.splitlines()
    assert "cut the translation of 2 lines (lines 2, 3)" in cut
    assert "(line 3)" in lost


def test_text_without_stops_is_translated_in_pieces(tiny_run):
    translator, text = Translator.load(tiny_run), "the cat sees a dog " * 200
    pieces = translator.sentences(text)
    assert " ".join(pieces) == text.strip() and max(map(len, pieces)) <= 200
    assert translator.sentences(text[:1998]) == [text[:1998]]
    [[found]] = translator.search([text], search="greedy")
    assert found.sentences == len(pieces)
