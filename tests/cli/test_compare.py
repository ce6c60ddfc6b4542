import json
import subprocess
import sys
from pathlib import Path

import pytest

from made_up_runs import make_run, make_sweep, sentences
from seq2lab.analysis.comparison import compare
from seq2lab.analysis.comparison.maps import attention_maps
from seq2lab.cli.main import main
from seq2lab.inference.translator import Translator
from seq2lab.report.comparison import plots
from seq2lab.report.comparison.latex import as_latex
from seq2lab.report.comparison.text import as_csv, as_markdown
from wandb_records import read_run, stand_in


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first try"
    return make_sweep(folder, {"plain": 0.5, "good": 0.05, "poor": 0.7}, test=sentences(30))


@pytest.fixture
def one_plot(monkeypatch):
    monkeypatch.setattr(plots, "PLOTS", {"seeds": plots.seeds})


@pytest.fixture
def server(tmp_path, monkeypatch, caplog):
    yield from stand_in(tmp_path, monkeypatch, caplog)


def test_another_process_prints_the_same_without_a_framework(sweep):
    code = (
        "import sys; from seq2lab.cli.main import main; main(sys.argv[1:]); "
        "assert not {'torch', 'lightning', 'hydra', 'matplotlib', 'wandb'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, "compare", sweep, "--json"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout, parse_constant=pytest.fail) == compare([sweep])


def test_one_command_answers_a_question_in_every_format(sweep, tmp_path, capsys, one_plot):
    question = ["--only", "good", "plain", "--baseline=plain", "--rename", "good", "Attention"]
    files = [
        f"--csv={tmp_path / 'out/t.csv'}",
        f"--latex={tmp_path / 't.tex'}",
        f"--figures={tmp_path / 'out'}",
    ]
    main(["compare", str(sweep), *question, *files, "--markdown", "-"])
    record = compare([sweep], only=["good", "plain"], baseline="plain", names={"good": "Attention"})
    assert capsys.readouterr().out == as_markdown(record)
    assert (tmp_path / "out/t.csv").read_text(encoding="utf-8") == as_csv(record)
    assert (tmp_path / "t.tex").read_text(encoding="utf-8") == as_latex(record, "t")
    again = plots.plot_files(record, ["png", "pdf"])["seeds"]
    assert {kind: (tmp_path / f"out/seeds.{kind}").read_bytes() for kind in again} == again
    assert again["png"].startswith(b"\x89PNG")
    assert b"/FontFile2" in again["pdf"]
    assert b"/Type3" not in again["pdf"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--csv 0/metrics.csv", "part of a run"),
        ("--html sweep.json", "part of a run"),
        ("--latex 5/../5/test.hyp", "part of a run"),
        ("--csv same --markdown ./same", "both name"),
        ("--html missing/page.html", "a folder that exists"),
        ("--figures sweep.json/plots", "a file is in the way"),
        ("--json --csv -", "only one table"),
        ("--log-model", "Add --wandb"),
    ],
)
def test_a_mistake_writes_nothing(sweep, monkeypatch, options, message):
    def files():
        return {path: path.read_bytes() for path in sweep.rglob("*") if path.is_file()}

    monkeypatch.chdir(sweep)
    before = files()
    with pytest.raises(SystemExit, match=message):
        main(["compare", ".", *options.split()])
    assert files() == before


def test_maps_are_the_models_own_and_a_broken_plug_in_costs_only_them(tiny_run, monkeypatch):
    translator, source = Translator.load(tiny_run, "cpu"), "The cat sees a dog."
    example = {"line": 1, "source": source, "outputs": [{"text": "Le chat voit un chien."}]}
    record = {"groups": [{"label": "a", "best_run": str(tiny_run)}], "examples": [example]}
    record |= {"source_kind": "sentences", "judged_on": "test"}
    [[(columns, rows, weights, _)]] = attention_maps(record)
    assert ("".join(columns[:-1]).strip(), "".join(rows[:-1]).strip()) == (source, "Le chat voit un chien.")
    assert weights.sum(1) == pytest.approx([1] * len(rows), abs=1e-5)
    assert len(columns) == len(translator.encode([source])[0]) + 1

    monkeypatch.setattr("seq2lab.models.build.lookup", lambda *name: __import__("gone_plug_in"))
    assert attention_maps(record) == [["No map. ModuleNotFoundError: No module named 'gone_plug_in'"]]


def test_the_page_holds_no_path_of_the_machine(tmp_path, one_plot):
    """Two runs are told apart only by their folders, no run has a model, and a failure names a file."""
    home = tmp_path / "my secret"
    sweep = make_sweep(home / "sweep", {"a": 0.1, "b": None}, seeds=[1], test=sentences(30))
    (sweep / "1").mkdir()
    (sweep / "1" / "failure.txt").write_text(f"There is no file {tmp_path / 'corpus.tsv'}. Check the path.")
    for name, errors in (("x", 0.3), ("y", 0.6)):
        make_run(home / name / "run", {"optimizer.lr": 0.5}, errors=errors, test=sentences(30))
    main(["compare", str(home), f"--html={tmp_path / 'page.html'}"])
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert tmp_path.name not in page and "secret" not in page
    assert "no file corpus.tsv. Check" in page and "model is missing" in page
    assert all(json.dumps(f"({Path(name, 'run')})")[1:-1] in page for name in "xy")


def test_wandb_gets_the_table_the_plots_and_the_best_model(sweep, tmp_path, server, one_plot):
    record = compare([sweep])
    best = Path(record["groups"][1]["best_run"], "model")
    best.mkdir()
    (best / "spec.json").write_text("the best")
    main(["compare", str(sweep), "--wandb", "--project=mine", "--log-model"])
    run = read_run(*tmp_path.glob("wandb/comparisons/*"))
    assert (run.name, run.group, run.project) == ("study comparison", "first try", "mine")
    assert run.summary["comparison/verdict"] == " ".join(record["verdict"])
    saved = {path.suffix: path.read_bytes() for path in run.saved if path.parent.name != "files"}
    assert [row[0] for row in json.loads(saved[".json"])["data"]] == ["good", "plain", "poor"]
    assert saved[".png"].startswith(b"\x89PNG")
    [model] = [each["manifest"]["contents"] for each in run.artifacts if each["type"] == "model"]
    assert [Path(entry["local_path"]).read_text() for entry in model] == ["the best"]
    assert server.requests == []


def test_figures_without_captions_have_them_in_a_text_file(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(plots, "PLOTS", {"seeds": plots.seeds})
    sweep = make_sweep(tmp_path / "sweep", {"a": 0.1, "b": 0.3})
    main(["compare", str(sweep), f"--figures={tmp_path / 'plots'}", "--no-captions", "--methods", "-"])
    record = compare([sweep])
    assert capsys.readouterr().out == record["methods"] + "\n"
    assert "Points: the seeds" in (tmp_path / "plots/seeds.txt").read_text(encoding="utf-8")
    bare = plots.plot_files(record, ["png"], captions=False)["seeds"]["png"]
    assert (tmp_path / "plots/seeds.png").read_bytes() == bare
    with pytest.raises(SystemExit, match="--figures"):
        main(["compare", str(sweep), "--no-captions"])
