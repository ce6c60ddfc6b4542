import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from made_up_runs import make_run
from seq2lab.analysis import comparison
from seq2lab.errors import UserError
from seq2lab.report.comparison.tables import figures_table
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.wandb_files import sync_command
from seq2lab.tracking.privacy import Privacy
from seq2lab.tracking.wandb_run import WandbRun, WandbSettings
from seq2lab.tracking.wandb_upload import log_comparison
from wandb_records import KEY, paste, read_run, stand_in

server = pytest.fixture(stand_in, name="server", autouse=True)


def compare(html=None, figures=(), with_model=False, project=None):
    """Logs a comparison of two runs, of which the one in the folder dot is better. Returns its table."""
    for name, errors in (("dot", 0.1), ("none", 0.3)):
        settings = {"data.name": "phrasebook", "data.train": None, "model.attention.name": name}
        make_run(Path(name), settings, errors=errors)
    if with_model != "lost":
        Path("dot/model").mkdir()
        Path("dot/model/spec.json").write_text('{"format": 1}', encoding="utf-8")
    record = comparison.compare([Path("dot"), Path("none")])
    record |= {"sweep": {"name": "my", "group": "my study"}, "verdict": ["dot is"], "notes": ["better."]}
    log_comparison(record, WandbSettings(project=project), html, dict(figures), bool(with_model))
    return figures_table(record)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("last", ["2", "deeper/2"])
def test_wandb_finds_every_waiting_run_with_the_command(tmp_path, last):
    folder = tmp_path / "it's a $weep [1]"
    touch(folder, "3/wandb/run-1-d/online.wandb", "4/metrics.csv")
    touch(folder, "1/wandb/offline-run-1-b/done.wandb", "1/wandb/offline-run-1-b/done.wandb.synced")
    assert sync_command(folder) is None
    touch(folder, "0/wandb/offline-run-1-a/first.wandb", "0/wandb/offline-run-2-a/resumed.wandb")
    touch(folder, f"{last}/wandb/offline-run-1-c/other.wandb")
    listed = paste(f"{sync_command(folder)} --dry-run")
    assert sorted(re.findall(r"(\w+)\.wandb", listed)) == ["first", "other", "resumed"]


def test_the_command_uploads_the_starts_of_a_resumed_run_in_order(tmp_path, server, monkeypatch):
    for step in (1, 2):
        run = WandbRun(WandbSettings(), RunFolder(tmp_path / "0"), "dot", None, {}, Privacy({tmp_path: {}}))
        run.log({"trainer/global_step": step, "train/loss": 1.0})
        run.finish({}, exit_code=0)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    paste(sync_command(tmp_path))
    sent = [json.loads(body)["files"] for body in server.requests if b"wandb-history.jsonl" in body]
    rows = [json.loads(row) for files in sent for row in files["wandb-history.jsonl"]["content"]]
    assert [row["trainer/global_step"] for row in rows] == [1, 2]
    assert sync_command(tmp_path) is None


def test_an_offline_comparison_holds_everything(tmp_path, server, caplog, monkeypatch):
    Image.new("RGB", (4, 4), "red").save(tmp_path / "curves.png")
    page = "<html><head></head>你好</html>"
    figures = {"curves": (tmp_path / "curves.png").read_bytes()}
    columns, rows = compare(page, figures, with_model=True, project="p")

    (folder,) = tmp_path.glob("wandb/comparisons/*")
    run = read_run(folder)
    assert (run.name, run.group, run.project, run.exit_code) == ("my comparison", "my study", "p", 0)
    assert run.summary["comparison/verdict"] == "dot is better."
    saved = {path.suffix: path.read_bytes() for path in run.saved if path.parent.name != "files"}
    assert json.loads(saved[".json"]) == {"columns": columns, "data": rows}
    assert [row[0] for row in rows] == ["attention=dot", "attention=none"]
    assert saved[".html"].decode() == page
    assert Image.open(io.BytesIO(saved[".png"])).getcolors() == [(16, (255, 0, 0))]
    (artifact,) = [each for each in run.artifacts if each["type"] == "model"]
    (entry,) = artifact["manifest"]["contents"]
    assert (artifact["name"], entry["path"]) == ("my-study-model", "spec.json")
    assert folder in Path(entry["local_path"]).parents  # a copy, which a later upload still finds
    assert sync_command(folder) in caplog.text
    assert server.requests == []
    assert not list((tmp_path / "home").iterdir())

    monkeypatch.setenv("WANDB_API_KEY", KEY)
    paste(sync_command(folder))
    for part in (b"dot is better.", page.encode(), b"PNG", b"my-study-model"):
        assert any(part in body for body in server.requests)


def test_an_online_comparison_is_sent_and_a_refused_model_is_an_error(server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    server.refuses = '"artifactCollectionName":"my-study-model"'
    with pytest.raises(UserError, match=r"W&B failed.*not allowed.*wandb sync"):
        compare(with_model=True)
    assert f"127.0.0.1:{server.server_port}/team/seq2lab/runs/" in caplog.text
    assert any(b"dot is better." in body for body in server.requests)
    assert any(b'"attention=none",2,1' in body for body in server.requests)


def test_a_comparison_does_not_send_the_names_of_a_mixtures_corpora(server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    record = comparison.compare([make_run(Path("run"), {"data.corpora": {}})])
    for group in record["groups"]:
        score = {"score": {"mean": 1.0, "deviation": 0.0}}
        group["by_corpus"] = {"secret_memos": score, "es-hch": score}
    log_comparison(record, WandbSettings(), None, {}, with_model=False)
    sent = b"".join(server.requests)
    assert b"bleu_of_es-hch_sd" in sent and b"bleu_of_private-" in sent and b"memos" not in sent


def test_a_missing_file_is_named():
    with pytest.raises(UserError, match=r"dot.model does not exist"):
        compare(with_model="lost")


def test_uploading_imports_no_framework():
    code = "import sys, seq2lab.tracking.wandb_upload; sys.exit(bool({'torch', 'wandb'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
