import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from PIL import Image
from wandb.sdk.lib.config_util import save_config_file_from_dict

from seq2lab.tracking import SampleTable, wandb_delivery, wandb_run
from seq2lab.tracking.wandb_labels import variant
from seq2lab.tracking.wandb_run import WandbRun, WandbSettings
from seq2lab.tracking.wandb_worker import logged_in
from wandb_records import KEY, paste, read_run, received, stand_in

CONFIG = {"data": {"name": "phrasebook"}, "model": {"attention": {"name": "dot"}, "dropout": 0.1}}
COLUMNS = ("source", "reference", "translation")
posix = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell, pgrep or signals")
server = pytest.fixture(stand_in, name="server", autouse=True)


def start(folder, **settings):
    return WandbRun(
        WandbSettings(**settings),
        folder=folder,
        name="dot",
        config=CONFIG,
        default_group="grid",
        tags=["toy"],
    )


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def worker_of(run, caplog):
    wait_for(lambda: caplog.messages)
    return run._delivery._workers[0].process


def test_an_offline_run_holds_everything_and_is_continued(tmp_path, server, caplog, capfd):
    folder, picture = tmp_path / "my 运行", tmp_path / "map.png"
    Image.new("RGB", (4, 4), "red").save(picture)
    run = start(folder, mode="online", tags="a, b," + "c" * 70)
    run.log(10, {"train/loss": 2.5})
    run.log(20, {"val/bleu": 30.0})
    run.log_samples(20, SampleTable(COLUMNS, [("Hi\n<b>", "你好", "Salut")]), [(picture, "first")])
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
    assert found.config == CONFIG | {"variant": "dot"}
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


def test_a_login_under_the_older_host_counts(tmp_path):
    from wandb.sdk.lib.urls import DEFAULT_BASE_URL

    user = SimpleNamespace(api_key=None, identity_token_file=None, base_url=DEFAULT_BASE_URL)
    for host, expected in [("api.wandb.ai", True), ("example.org", False)]:
        (tmp_path / "home" / ".netrc").write_text(f"machine {host} login user password {KEY}\n", "utf-8")
        assert logged_in(user) == expected  # This only reads the file.


def test_after_a_lost_network_the_printed_command_sends_each_row_once(tmp_path, server, caplog, monkeypatch):
    netrc = f"machine 127.0.0.1:{server.server_port}\n  login user\n  password {KEY}\n"
    (tmp_path / "home" / ".netrc").write_text(netrc, encoding="utf-8")
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    Image.new("RGB", (4, 4), "red").save(tmp_path / "map.png")
    first = start(tmp_path / "run")
    first.log(1, {"train/loss": 1.0})
    wait_for(lambda: caplog.messages)  # a run that is stopped gives the service only a second to answer
    first.finish({}, exit_code=143)
    ((identifier, kept),) = server.runs.items()
    url = f"http://127.0.0.1:{server.server_port}/team/mine/runs/{identifier}"
    assert caplog.messages == [f"Watch this run at {url}"]

    (log,) = tmp_path.glob("run/wandb/run-*/logs/debug-internal.log")
    assert wandb_delivery.confirmed_rows(log) == 1

    run = start(tmp_path / "run")
    wait_for(lambda: len(caplog.messages) == 2)
    server.status = 503
    run.log(2, {"train/loss": 2.0})
    run.log(3, {"train/loss": 3.25})
    run.log_samples(3, SampleTable(COLUMNS, []), [(tmp_path / "map.png", "a map")])
    run.finish({"test/bleu": 9.0}, exit_code=0, seconds=0.3)
    server.status = 200
    server.requests.clear()
    paste(re.search("upload the rest with: (.*)", caplog.text)[1])
    assert kept.curve("train/loss") == [(1, 1), (2, 2), (3, 3.25)]
    assert (kept.summary["test/bleu"], kept.exit_code) == (9, 0)
    assert b"PNG" in received(server)


def test_the_rest_is_what_was_withheld_failed_or_came_after_the_confirmed_rows():
    kinds = ["row", "private", "row", "summary", "row", "row"]
    messages = [
        {"number": n, "kind": kind.replace("private", "row"), "private": kind == "private"}
        for n, kind in enumerate(kinds)
    ]

    def rest(got_private, failed, rows):
        return [message["number"] for message in wandb_delivery.unsent(messages, got_private, failed, rows)]

    assert rest(False, set(), math.inf) == [1]
    assert rest(True, set(), math.inf) == []
    assert rest(False, set(), 2) == [1, 3, 4, 5]
    assert rest(True, set(), 2) == [2, 3, 4, 5]
    assert rest(False, {2}, 2) == [1, 2, 3, 5]


def test_a_run_starts_at_once_and_goes_online_when_the_service_answers(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setattr(wandb_delivery, "STANDBY_SECONDS", 0)
    monkeypatch.setattr(wandb_delivery, "CONNECT_SECONDS", 0)
    server.answering.clear()
    unanswered = start(tmp_path / "unanswered")
    unanswered.log(1, {"train/loss": 1.0})
    unanswered.finish({}, exit_code=0)
    assert caplog.messages[-1].startswith("W&B is offline (it does not answer)")
    found = read_run(tmp_path / "unanswered")
    assert (len(found.ids), found.curve("train/loss")) == (1, [(1, 1)])

    caplog.clear()
    run = start(tmp_path / "run")
    run.log(1, {"train/loss": 1.0})
    wait_for(lambda: "offline until the service answers" in caplog.text)
    server.answering.set()
    wait_for(lambda: "Watch this run" in caplog.text)
    run.log(2, {"train/loss": 2.0})
    run.finish({}, exit_code=0)
    assert server.runs[read_run(tmp_path / "run").id].curve("train/loss") == [(1, 1), (2, 2)]
    assert not list(tmp_path.glob("run/wandb/offline-run-*"))


def test_the_last_result_stands_alone_even_if_an_earlier_is_uploaded_later(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    for mode, points in [("offline", [(3, 10.0), (8, 5.0)]), ("auto", [(3, 20.0), (8, 15.0), (20, 1.0)])]:
        run = start(tmp_path / "run", mode=mode)
        run.log_lengths("bleu", "source", points)
        run.finish({"test/bleu": points[0][1]}, exit_code=0)
    (kept,) = server.runs.values()
    assert (kept.summary["by_length"]["nrows"], kept.summary["test/bleu"]) == (3, 20)
    paste(wandb_delivery.command("wandb", "sync", tmp_path / "run" / "wandb"))
    assert (kept.summary["by_length"]["nrows"], kept.summary["test/bleu"]) == (3, 20)
    assert kept.history == []


def test_a_refused_key_means_offline(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    server.status = 401
    start(tmp_path / "run").finish({}, exit_code=0)
    (line,) = caplog.messages
    assert line.startswith("W&B is offline (")
    assert server.requests
    assert len(read_run(tmp_path / "run").ids) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("attention=dot seed=2", "attention=dot"),
        ("reversed seed=12", "reversed"),
        ("seed=1 layers=2", "layers=2"),
        ("data.split_seed=3 seed=1 layers=2", "data.split_seed=3 layers=2"),
        ("seed=2", "base"),
    ],
)
def test_the_variant_is_the_name_without_the_seed(name, expected):
    assert variant(name) == expected


def test_an_agents_run_joins_its_sweep_and_keeps_its_names_when_resumed(tmp_path, server, monkeypatch):
    swept = {"data": "phrasebook", "model/attention": "dot", "optimizer.lr": 0.00123456789, "seed": 2}
    file = str(tmp_path / "swept.yaml")
    save_config_file_from_dict(file, {key: {"value": value} for key, value in swept.items()})
    agent = {"SWEEP_PARAM_PATH": file, "SWEEP_ID": "s1", "RUN_ID": "chosen", "PROJECT": "tuning"}
    with monkeypatch.context() as patch:
        for name, value in (agent | {"API_KEY": KEY, "SERVICE": "the agent's own"}).items():
            patch.setenv(f"WANDB_{name}", value)
        run = start(tmp_path / "run", project="ignored")
        server.answers.clear()  # The table will fail, which must not cost the sweep its score.
        run.log(1, {"val/best_bleu": 12.5})
        run.log_samples(1, SampleTable(COLUMNS, [("Hi", "Salut", "Salut")]), [])
        run.finish({}, exit_code=0)
    asked = next(json.loads(body)["variables"] for body in server.requests if b"upsertBucket" in body)
    assert (asked["sweep"], asked["name"], asked["project"]) == ("s1", "chosen", "tuning")
    sent = [json.loads(body).get("files", {}) for body in server.requests if b'"offset"' in body]
    summaries = [files["wandb-summary.json"]["content"] for files in sent if "wandb-summary.json" in files]
    assert json.loads(summaries[-1][0])["val/best_bleu"] == 12.5
    config = read_run(tmp_path / "run").config
    assert (config["data"], config["resolved"]["data"]) == ("phrasebook", CONFIG["data"])

    start(tmp_path / "run").finish({}, exit_code=0)
    found = read_run(tmp_path / "run")
    assert (found.id, found.project, found.group) == ("chosen", "tuning", "sweep-s1")
    assert found.name == "data=phrasebook attention=dot optimizer.lr=0.001235 seed=2"
    assert found.config["variant"] == config["variant"] == found.name.removesuffix(" seed=2")


@posix
def test_a_schedulers_signals_leave_the_run_whole(tmp_path, caplog):
    run = start(tmp_path / "run")
    for number in (signal.SIGUSR1, signal.SIGTERM):
        worker_of(run, caplog).send_signal(number)
    run.log(1, {"train/loss": 2.0})
    run.finish({}, exit_code=0)
    assert read_run(tmp_path / "run").curve("train/loss") == [(1, 2.0)]


@posix
def test_a_killed_service_is_reported_once(tmp_path, caplog, capfd, monkeypatch):
    monkeypatch.setattr(wandb_run, "FINISH_SECONDS", 1)
    monkeypatch.setattr(wandb_delivery, "CLOSE_SECONDS", 1)
    run = start(tmp_path / "run")
    children = subprocess.check_output(["pgrep", "-P", str(worker_of(run, caplog).pid)], encoding="utf-8")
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
    code = "import sys, seq2lab.tracking.wandb_run; sys.exit('wandb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
