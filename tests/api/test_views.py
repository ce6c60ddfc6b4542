"""What `Translator.attention`, `Translator.explain` and `seq2lab.compare` return."""

import html
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import seq2lab
from made_up_runs import make_sweep, sentences
from seq2lab.cli.main import main
from seq2lab.errors import UserError


@pytest.fixture(scope="module")
def translator(tiny_run):
    return seq2lab.Run(tiny_run).translator()


def test_importing_loads_no_library():
    script = (
        "import sys, seq2lab; dir(seq2lab); print(sorted({'torch', 'numpy', 'hydra'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_map_is_that_of_the_translation_and_draws_itself(translator):
    found = translator.attention("The cat sees a dog.")
    [translation] = translator.translate(["The cat sees a dog."])
    assert "".join(found.source[:-1]).strip() == "The cat sees a dog."
    assert "".join(found.target[:-1]).strip() == translation
    assert found.weights.shape == (len(found.target), len(found.source))
    assert found.weights.sum(1) == pytest.approx(1, abs=1e-5)
    png, shown = found._repr_png_()
    assert 200 < shown["width"] <= Image.open(io.BytesIO(png)).width * 1.2
    assert "".join(translator.attention("I see.", "Le chat dort.").target[:-1]).strip() == "Le chat dort."


def test_each_sentence_has_a_block_of_the_map(translator):
    first, second = (translator.attention(each, split_sentences=True) for each in ("I see.", "You run."))
    both = translator.attention("I see. You run.", split_sentences=True)
    rows, columns = first.weights.shape
    assert (both.source, both.target) == (first.source + second.source, first.target + second.target)
    assert np.allclose(both.weights[rows:, columns:], second.weights)
    assert not both.weights[:rows, columns:].any()


def test_the_page_in_a_cell_is_that_of_the_command(translator, tiny_run, tmp_path):
    text = 'I see "</iframe><b>".'
    main(["explain", str(tiny_run), f"--text={text}", "--beam-size=1,4", f"--html={tmp_path / 'page.html'}"])
    page = translator.explain(text, beam_sizes=[4, 1])
    [framed] = re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', page._repr_html_()).groups()
    assert html.unescape(framed) == (tmp_path / "page.html").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="part of a run"):
        page.save(tiny_run / "result.json")
    with pytest.raises(UserError, match="the name of a file"):
        page.save(tmp_path)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda translator: translator.attention(" "), "blank"),
        (lambda translator: translator.attention("I see.", "Je vois.", beam_size=2), "no search"),
        (lambda translator: translator.explain("I see.", beam_sizes=[13]), "beam_sizes"),
        (lambda translator: translator.explain("I see.", search="exact"), "no option search"),
    ],
)
def test_what_cannot_be_shown_is_refused(translator, ask, message):
    with pytest.raises(UserError, match=message):
        ask(translator)


def test_a_comparison_has_the_commands_figures_and_names_stay_text(tmp_path, capsys):
    sweep = make_sweep(tmp_path / "sweep", {"base": 0.6, "<img src=x>": 0.1}, test=sentences(30))
    main(["compare", str(sweep), "--json"])
    found = seq2lab.compare(sweep)
    assert json.loads(json.dumps(found.record)) == json.loads(capsys.readouterr().out)
    assert [(row["variant"], row["outcome"]) for row in found.rows] == [
        ("<img src=x>", "better"),
        ("base", "baseline"),
    ]
    assert "<img" not in found._repr_html_() and "&lt;img src=x&gt;" in found._repr_html_()
    turned = seq2lab.compare([sweep], baseline="<img src=x>", rename={seq2lab.Run(sweep / "0"): "old"})
    assert turned.rows[1]["variant"] == "old"
    assert turned.rows[1]["difference"] == -found.rows[0]["difference"]
    found.plot("seeds").save(tmp_path / "seeds.pdf")
    assert (tmp_path / "seeds.pdf").read_bytes().startswith(b"%PDF")
