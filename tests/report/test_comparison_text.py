import csv
import io
import re
import shutil
import subprocess

import pytest

from made_up_runs import make_run, make_sweep, sentences
from seq2lab.analysis.comparison import compare
from seq2lab.report.comparison.latex import as_latex
from seq2lab.report.comparison.text import as_csv, as_markdown, as_terminal

AWKWARD = [
    "=1+1|*a* `b` <i>&amp; [+1](x) ~~c~~ _d_ www.e.org \\",
    "[x] $y^2$ 100% #1 {a_b} \\input{f} a--b",
    "注意力 e\u0301\x1b[2J\u202e\nnext",
]


def shown(text):
    return text.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e").replace("\n", "\\n")


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    variants = dict(zip([*AWKWARD, "@never"], [0.05, 0.3, 0.6, None], strict=True))
    return compare([make_sweep(tmp_path_factory.mktemp("sweep"), variants, test=sentences(30))])


def test_the_terminal_gets_straight_columns_and_no_controls(record):
    text = as_terminal(record)
    assert not re.search("[\x1b\u202e]", text)
    scores, _, lengths, _, left_out = (block.splitlines() for block in text.split("\n\n")[1:6])
    # The last label has three characters that are twice as wide, and one without a width.
    assert [len(line) for line in scores[1:]] == [len(scores[1])] * 3 + [len(scores[1]) - 2]
    assert "{mean:.2f} ± {deviation:.2f}".format(**record["groups"][0]["test"]["bleu"]) in scores[2]
    assert lengths[2].endswith(f"{record['groups'][0]['by_length'][-1]['mean']:.1f}")
    assert left_out[-1].split() == ["@never", "seed=2", "not", "started"]
    assert text.split("\n\n")[-1].startswith("Verdict\n")


def test_markdown_renders_every_label_as_plain_text(record):
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(as_markdown(record))
    assert sum(token.type == "table_open" for token in tokens) == 4
    pieces = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for piece in pieces for child in piece} == {"text"}
    cells = ["".join(child.content for child in piece) for piece in pieces]
    assert {*map(shown, [*AWKWARD, *record["verdict"]])} <= set(cells)
    found = record["groups"][1]["difference"]
    assert "{:+.2f} [{:+.2f}, {:+.2f}]".format(found["score"], *found["interval"]).replace("-", "−") in cells


def test_latex_has_no_commands_but_its_own(record):
    text = "".join(line for line in as_latex(record).splitlines() if not line.startswith("%"))
    escaped = r"{}[x] \$y\textasciicircum{}2\$ 100\% \#1 \{a\_b\} \textbackslash{}input\{f\} a-{}-b"
    assert escaped in text.replace(r"\allowbreak{}", "")
    assert r"\input" not in text
    assert not re.search(r"(?<!\\)[%#_]|[±−–“”]", text)


@pytest.mark.parametrize("metric", ["bleu", "error_rate"])
def test_latex_marks_the_best_and_states_the_signature_and_the_test(tmp_path, metric):
    sweep = make_sweep(tmp_path, {"a": 0.5, "b": 0.1, "c": 0.3}, test=sentences(30), metrics=(metric,))
    record = compare([sweep])
    text = as_latex(record, "my results!").partition(r"\begin{table*}")[2].replace(r"\allowbreak{}", "")
    best = [f"{record['groups'][1][split][metric]['mean']:.2f}" for split in ("valid", "test")]
    assert re.findall(r"\\textbf\{(.*?)\}", text) == best
    assert re.findall(r"\\label\{(.*?)\}", text) == ["tab:my-results", "tab:my-results-lengths"]
    assert record["signatures"][metric] in text.replace(r"\textbar{}", "|").replace(r"\_", "_")
    assert "paired bootstrap" in text and "allows for 2 comparisons" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_latex_compiles_with_no_overfull_line(tmp_path, layout):
    names = ["model/attention=concat model.decoder.input_feeding=false", "W" * 70, *AWKWARD[:2]]
    variants = dict.fromkeys([*names, *(f"hidden_size={n}" for n in range(12))], 0.3) | {"best": 0.01}
    record = compare([make_sweep(tmp_path / "sweep", variants, test=sentences(30))])
    start = rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{as_latex(record)}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and not re.search("Overfull|too large", done.stdout), done.stdout


def test_the_methods_say_what_was_done_and_no_more(record, tmp_path):
    for fact in (
        "3 variants with 2 seeds each",
        "40 steps",
        "30 test sentences",
        "between seeds",
        "left out (2)",
    ):
        assert fact in record["methods"]
    assert record["signatures"]["bleu"] in record["methods"]
    single = compare([make_sweep(tmp_path, {"a": 0.1, "b": 0.3}, seeds=[1], test=sentences(30))])["methods"]
    assert "do not cover seeds" in single and "approximate randomisation" in single
    tuned = make_run(tmp_path / "tuned", {"init_from": "parent"}, test=sentences(30))
    assert "1 of the 2 runs began from the weights" in compare([tmp_path / "0", tuned])["methods"]
    assert "Bonferroni" not in single and "standard deviation" not in single


def test_csv_has_exact_numbers_and_no_formulas(record):
    rows = list(csv.DictReader(io.StringIO(as_csv(record))))
    assert [row["variant"] for row in rows] == [f"'{AWKWARD[0]}", AWKWARD[1], shown(AWKWARD[2]), "'@never"]
    assert float(rows[1]["difference"]) == record["groups"][1]["difference"]["score"] < 0
    assert [(row["n"], row["not_finished"]) for row in rows[2:]] == [("2", "0"), ("0", "2")]


def test_documents_say_what_the_names_stand_for(record):
    for text in (as_markdown(record), as_latex(record)):
        assert "warmup_steps=2" in text


def test_a_long_queue_takes_one_row(tmp_path):
    variants = {"a": 0.1, "b": None, "c": None, "d": None}
    text = as_terminal(compare([make_sweep(tmp_path, variants, test=sentences(4))]))
    assert "6 jobs  not started" in text and "seed=" not in text
