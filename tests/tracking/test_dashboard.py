"""The workspace as the real library serialises it, against the records of real runs."""

import json
import subprocess
import sys
from functools import reduce

import pytest
import sacrebleu

from seq2lab.analysis.comparison import compare
from seq2lab.analysis.lengths import length_buckets
from seq2lab.cli.main import main
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.tracking.wandb_run import WandbSettings
from seq2lab.tracking.wandb_upload import log_comparison
from tiny import TINY_RUN
from wandb_records import KEY, read_run, stand_in

pytest.importorskip("wandb_workspaces")
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")
server = pytest.fixture(stand_in, name="server", autouse=True)
SAVED = {"upsertView": {"view": {"id": "1", "name": "nw-abc-v"}}}


def seq2lab_dashboard(*arguments):
    """In a process of its own, which fails if it imports torch."""
    code = "import sys; sys.modules['torch'] = None; from seq2lab.cli.main import main; main()"
    command = [sys.executable, "-c", code, "dashboard", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")


def panels(view, comparisons):
    sections = view["section"]["panelBankConfig"]["sections"]
    return [p for each in sections if (each["name"] == "Comparisons") == comparisons for p in each["panels"]]


def setting(run, path):
    """W&B writes model.dropout as model.value.dropout."""
    first, value, *rest = path.split(".")
    assert value == "value"
    return reduce(dict.__getitem__, rest, run.config[first])


def check(panel, run):
    config = panel["config"]
    # W&B's summary starts as the last value of each key.
    summary = {key: value for row in run.history for key, value in row.items()} | run.summary
    match panel["viewType"]:
        case "Run History Line Plot":
            (key,) = config["metrics"]
            assert len({row[config["xAxis"]] for row in run.history if key in row}) > 1
        case "Bar Chart":
            (key,) = config["metrics"]
            assert isinstance(summary[key], int | float)
        case "Media Browser":
            (key,) = config["mediaKeys"]
            assert summary[f"{key}._type"] in ("images/separated", "html-file")
        case "Weave":
            key = config["panel2Config"]["exp"]["fromOp"]["inputs"]["key"]["val"]
            assert summary[f"{key}._type"] == "table-file"
        case "Vega2":
            assert '"by_length"' in json.dumps(config["userQuery"])
            assert list(config["fieldSettings"].values()) == run.lengths["columns"]
        case "Parallel Coordinates Plot":
            for column in config["columns"]:
                section, key = column["accessor"].split(":")
                value = summary[key] if section == "summary" else setting(run, key)
                assert isinstance(value, str | int | float)
        case unknown:
            pytest.fail(f"no check for a {unknown}")


def test_a_sweep_logs_all_that_the_panels_and_the_grouping_name(tmp_path, server, capsys):
    main(["dashboard", "--json"])
    view = json.loads(capsys.readouterr().out)
    tiny = [each for each in TINY_RUN if not each.startswith(("logger", "validation", "trainer.max_steps"))]
    tiny += ["data.train_size=300", "data.held_out_size=12", "validation.maps=1", "optimizer.lr=0.02"]
    tiny += ["trainer.max_steps=60", "trainer.val_check_interval=30", f"hydra.sweep.dir={tmp_path / 'study'}"]
    main(["train", "-m", "seed=1,2", *tiny])
    folders = [path.parent for path in tmp_path.glob("study/*/result.json")]
    first, second = runs = [read_run(folder) for folder in folders]

    for panel in panels(view, comparisons=False):
        check(panel, first)
    assert view["section"]["settings"]["xAxis"] == first.step_metrics["*"]
    group, variant = view["section"]["runSets"][0]["grouping"]
    assert (group, variant["section"]) == ({"section": "run", "name": "group"}, "config")
    assert first.name != second.name
    assert {(run.group, setting(run, variant["name"])) for run in runs} == {("study", "base")}

    sources, hypotheses, references = (
        (folders[0] / f"test.{kind}").read_text(encoding="utf-8").splitlines()
        for kind in ("src", "hyp", "ref")
    )
    assert any(bleu for _, bleu in first.lengths["data"])
    for (length, bleu), bucket in zip(first.lengths["data"], length_buckets(sources), strict=True):
        ours, theirs = ([texts[index] for index in bucket.indices] for texts in (hypotheses, references))
        assert bleu == pytest.approx(sacrebleu.corpus_bleu(ours, [theirs]).score)
        assert bucket.shortest <= length <= bucket.longest

    log_comparison(compare(folders), WandbSettings(), "<p>", {}, with_model=False)
    (folder,) = tmp_path.glob("wandb/comparisons/*")
    for panel in panels(view, comparisons=True):
        check(panel, read_run(folder))
    assert server.requests == []


@pytest.mark.parametrize(
    ("task", "metric", "side"),
    [
        ("captioning", "bleu", "reference"),
        ("summarisation", "rouge1", "source"),
        ("transduction", "accuracy", "source"),
    ],
)
def test_each_task_has_its_own_metric_lengths_and_settings(run_of, task, metric, side, capsys):
    config = flatten(RunFolder(run_of(task)).read_config())
    capsys.readouterr()
    main(["dashboard", "--json", f"--task={task}"])
    shown = {each["viewType"]: each["config"] for each in panels(json.loads(capsys.readouterr().out), False)}
    assert list(shown["Vega2"]["fieldSettings"].values()) == [f"{side}_length", f"test_{metric}"]
    *settings, _, best = (each["accessor"] for each in shown["Parallel Coordinates Plot"]["columns"])
    assert best == f"summary:val/best_{metric}"
    assert {each.removeprefix("config:").replace(".value", "") for each in settings} <= config.keys()


def test_the_view_is_saved_for_the_default_team(server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    server.answers["upsertView"] = SAVED
    done = seq2lab_dashboard("--project", "mine")
    assert (done.stdout, done.stderr) == (f"http://127.0.0.1:{server.server_port}/team/mine?nw=abc\n", "")
    (sent,) = [json.loads(body)["variables"] for body in server.requests if b"upsertView" in body]
    assert (sent["entityName"], sent["projectName"]) == ("team", "mine")
    assert panels(json.loads(sent["spec"]), comparisons=False)


@pytest.mark.parametrize(
    ("environment", "refuses", "message"),
    [
        ({}, None, "not logged in.*wandb login"),
        ({"WANDB_API_KEY": KEY, "WANDB_MODE": "offline"}, None, "mode is offline"),
        ({"WANDB_API_KEY": KEY}, "viewer", "did not let you in.*--relogin"),
        ({"WANDB_API_KEY": KEY}, "upsertView", "project seq2lab.*not allowed.*--entity"),
    ],
)
def test_a_refusal_is_one_line(server, monkeypatch, environment, refuses, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    server.refuses = refuses
    with pytest.raises(SystemExit, match=f"^Error: .*{message}.*$"):
        main(["dashboard", "--entity", "others"])
    assert bool(server.requests) == bool(refuses)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb_workspaces", None)
    with pytest.raises(SystemExit, match="pip install wandb-workspaces"):
        main(["dashboard"])
