import json
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from seq2lab.training import wandb_run
from seq2lab.training.wandb_run import WandbRun, WandbSettings
from wandb_records import read_run

CONFIG = {"data": {"name": "phrasebook"}, "model": {"attention": {"name": "dot"}, "dropout": 0.1}}
KEY = "0" * 40
posix = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell, pgrep or signals")


class Service(BaseHTTPRequestHandler):
    """Just enough of W&B's API for a run. `server.status` is the HTTP status, or None for silence."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(body)
        if self.server.status is None:
            self.server.closing.wait()
            return
        data = {}
        if b"upsertBucket" in body:
            asked = json.loads(body)["variables"]
            project = {"name": asked["project"], "entity": {"name": "team"}}
            data = {"upsertBucket": {"bucket": {"id": "1", "name": asked["name"], "project": project}}}
        if b"createRunFiles" in body:
            files = [
                {"name": name, "uploadUrl": f"http://127.0.0.1:{self.server.server_port}/upload"}
                for name in json.loads(body)["variables"]["files"]
            ]
            data = {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        answer = json.dumps({"data": data}).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch, caplog):
    """A user who is not logged in, and whose W&B can reach nothing but this server."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    server.status, server.requests, server.closing = 200, [], threading.Event()
    server.handle_error = lambda *arguments: None
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    for name in [name for name in os.environ if name.startswith("WANDB_") or name == "NETRC"]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    for name, value in {
        "HOME": str(tmp_path / "home"),
        "USERPROFILE": str(tmp_path / "home"),
        "WANDB_BASE_URL": url,
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": url,
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wandb_run, "_unreachable", set())
    monkeypatch.setattr(logging.getLogger("seq2lab"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("seq2lab"), "propagate", True)
    caplog.set_level(logging.INFO, logger="seq2lab")
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def start(folder, **settings):
    return WandbRun(
        WandbSettings(**settings),
        folder=folder,
        name="dot",
        config=CONFIG,
        default_group="grid",
        tags=["toy"],
    )


def test_an_offline_run_holds_everything_and_is_continued(tmp_path, server, caplog, capfd):
    folder, picture = tmp_path / "my 运行", tmp_path / "map.png"
    Image.new("RGB", (4, 4), "red").save(picture)
    run = start(folder, mode="online", tags="a, b," + "c" * 70)
    run.log(10, {"train/loss": 2.5})
    run.log(20, {"val/bleu": 30.0}, [("Hi\n<b>", "你好", "Salut")], [(picture, "first")])
    run.finish({}, exit_code=143)
    assert read_run(folder).exit_code == 143
    (line,) = caplog.messages
    assert line.startswith("W&B is offline (not logged in)")

    run = start(folder, tags="a, b," + "c" * 70)
    run.log(15, {"val/bleu": 25.0})
    run.finish({"test/bleu": 31.0, "test/signature": "nrefs:1|tok:13a"}, exit_code=0)

    found = read_run(folder)
    assert found.ids == [found.id] * 2
    assert (found.name, found.group, found.project, found.exit_code) == ("dot", "grid", "seq2lab", 0)
    assert found.tags == ["a", "b", "c" * 64, "toy"]
    assert found.config == CONFIG
    assert found.curve("train/loss") == [(10, 2.5)]
    assert found.curve("val/bleu") == [(20, 30), (15, 25)]
    assert found.step_metrics == {"*": "trainer/global_step"}
    assert (found.summary["test/bleu"], found.summary["test/signature"]) == (31, "nrefs:1|tok:13a")
    assert [table["data"] for table in found.tables] == [[["Hi\n<b>", "你好", "Salut"]]]
    assert [image.read_bytes() for image in found.images] == [picture.read_bytes()]
    assert capfd.readouterr() == ("", "")
    assert server.requests == []
    assert not list((tmp_path / "home").iterdir())
    assert not (folder / "wandb" / "latest-run").is_symlink()


@posix
def test_wandb_offline_is_respected_and_the_upload_command_works(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    (tmp_path / "wandb").mkdir()
    (tmp_path / "wandb" / "settings").write_text("[default]\nmode = offline\n", encoding="utf-8")
    folder = tmp_path / "it's a $run"
    start(folder).finish({}, exit_code=0)
    assert server.requests == []
    view, upload = re.findall("`(.*?)`", caplog.text)
    assert shlex.split(view)[-2:] == ["leet", str(folder / "wandb")]
    done = subprocess.run(f"{upload} --dry-run", shell=True, capture_output=True, encoding="utf-8")
    assert "Would sync 1 run" in done.stderr
    assert read_run(folder).id in done.stderr


def test_an_online_run_uploads_its_history(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    run = start(tmp_path / "run")
    run.log(7, {"train/loss": 1.5})
    run.finish({}, exit_code=0)
    assert len(caplog.messages) == 1
    sent = [json.loads(request)["files"] for request in server.requests if b"wandb-history.jsonl" in request]
    (row,) = [json.loads(row) for files in sent for row in files["wandb-history.jsonl"]["content"]]
    assert (row["trainer/global_step"], row["train/loss"]) == (7, 1.5)


def test_a_logged_in_user_is_online_and_a_lost_network_is_given_up_on(tmp_path, server, caplog, monkeypatch):
    netrc = f"machine 127.0.0.1:{server.server_port}\n  login user\n  password {KEY}\n"
    (tmp_path / "home" / ".netrc").write_text(netrc, encoding="utf-8")
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    monkeypatch.setattr(wandb_run, "FINISH_SECONDS", 0.3)
    run = start(tmp_path / "run")
    stored = json.loads((tmp_path / "run/wandb/run.json").read_text(encoding="utf-8"))
    assert caplog.messages == [
        f"Watch this run at http://127.0.0.1:{server.server_port}/team/mine/runs/{stored['id']}"
    ]
    assert any(b"phrasebook" in request for request in server.requests)
    server.status = None
    run.log(1, {"train/loss": 1.0})
    run.finish({}, exit_code=0)
    assert "sync --include-online" in caplog.messages[1]
    assert read_run(tmp_path / "run").curve("train/loss") == [(1, 1)]


def test_a_silent_service_means_offline_and_is_waited_for_once(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    server.status = None
    # A second wait would never end.
    for name, seconds in [("first", 0.5), ("second", None)]:
        monkeypatch.setattr(wandb_run, "CONNECT_SECONDS", seconds)
        start(tmp_path / name).finish({}, exit_code=0)
    assert [line.split(".")[0] for line in caplog.messages] == [
        "W&B is offline (the service does not answer)"
    ] * 2
    assert read_run(tmp_path / "first").id != read_run(tmp_path / "second").id


def test_a_refused_key_means_offline(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    server.status = 401
    start(tmp_path / "run").finish({}, exit_code=0)
    (line,) = caplog.messages
    assert line.startswith("W&B is offline (")
    assert server.requests
    assert len(read_run(tmp_path / "run").ids) == 1


def test_an_agents_swept_keys_hide_no_setting(tmp_path, monkeypatch):
    (tmp_path / "swept.yaml").write_text("wandb_version: 1\ndata:\n  value: phrasebook\n", encoding="utf-8")
    monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", str(tmp_path / "swept.yaml"))
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_RUN_ID", "chosen")
    start(tmp_path / "run").finish({}, exit_code=0)
    found = read_run(tmp_path / "run")
    assert (found.id, found.config["resolved"]) == ("chosen", CONFIG)
    assert json.loads((tmp_path / "run/wandb/run.json").read_text(encoding="utf-8"))["id"] == "chosen"


@posix
def test_a_schedulers_signals_leave_the_run_whole(tmp_path):
    run = start(tmp_path / "run")
    for number in (signal.SIGUSR1, signal.SIGTERM):
        run._worker.process.send_signal(number)
    run.log(1, {"train/loss": 2.0})
    run.finish({}, exit_code=0)
    assert read_run(tmp_path / "run").curve("train/loss") == [(1, 2.0)]


@posix
def test_a_killed_service_is_reported_once(tmp_path, caplog, capfd, monkeypatch):
    monkeypatch.setattr(wandb_run, "FINISH_SECONDS", 2)
    run = start(tmp_path / "run")
    children = subprocess.check_output(["pgrep", "-P", str(run._worker.process.pid)], encoding="utf-8")
    (service,) = children.split()
    os.kill(int(service), signal.SIGKILL)
    for step in range(2000):  # more than a pipe holds
        run.log(step, {"train/loss": 1.0})
    run.finish({}, exit_code=0)
    _, warning = caplog.messages
    assert warning.startswith("W&B failed")
    assert capfd.readouterr() == ("", "")


def test_an_unwritable_folder_is_reported_once(tmp_path, caplog):
    (tmp_path / "wandb").write_text("a file in the way", encoding="utf-8")
    run = start(tmp_path)
    run.log(1, {"train/loss": 1.0})
    run.finish({}, exit_code=0)
    (warning,) = caplog.messages
    assert warning.startswith("W&B could not start")


def test_a_disabled_run_writes_nothing(tmp_path):
    run = start(tmp_path / "run", mode="disabled")
    run.log(1, {"train/loss": 1.0})
    run.finish({}, exit_code=0)
    assert not (tmp_path / "run").exists()


def test_the_training_process_does_not_import_wandb():
    code = "import sys, seq2lab.training.wandb_run; sys.exit('wandb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
