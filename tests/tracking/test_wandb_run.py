import json
import os
import re
import shlex
import signal
import sys
from types import SimpleNamespace

import pytest
import wandb
from PIL import Image
from wandb.sdk.lib.config_util import save_config_file_from_dict

from seq2lab.core.commands import command
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.wandb_files import variant
from seq2lab.tracking import wandb_run, wandb_session
from seq2lab.tracking.loggers import SampleTable, WandbLogger
from seq2lab.tracking.privacy import Privacy
from seq2lab.tracking.wandb_run import WandbRun, WandbSettings
from seq2lab.tracking.wandb_session import STEP, logged_in
from wandb_records import KEY, paste, read_run, received, stand_in

CONFIG = {"data": {"name": "phrasebook"}, "model": {"attention": {"name": "dot"}, "dropout": 0.1}}
COLUMNS = ("source", "reference", "translation")
posix = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell, or signals")
server = pytest.fixture(stand_in, name="server", autouse=True)


def start(folder, seconds=20, **settings):
    privacy = Privacy({folder: CONFIG})
    return WandbRun(
        WandbSettings(**settings), RunFolder(folder), "dot", "grid", CONFIG, privacy, ["toy"], None, seconds
    )


def at(step, run):
    return WandbLogger(run, lambda: {"step": step})


def signal_the_service(run, number):
    run.session._core.send_signal(number)
    run.session._core.wait()


def test_an_offline_run_holds_everything_and_is_continued(tmp_path, server, caplog, capfd):
    folder, picture = tmp_path / "my 运行", tmp_path / "map.png"
    Image.new("RGB", (4, 4), "red").save(picture)
    Image.new("RGB", (2, 6), "blue").save(tall := tmp_path / "tall.png")
    run = start(folder, mode="online", tags="a, b," + "c" * 70)
    at(10, run).log_metrics({"train/loss": 2.5})
    at(20, run).log_metrics({"val/bleu": 30.0})
    at(20, run).log_samples(
        SampleTable(COLUMNS, [("Hi\n<b>", "你好", "Salut")]), [(picture, "first"), (tall, "second")]
    )
    run.finish({}, exit_code=143)
    assert read_run(folder).exit_code == 143
    (line,) = caplog.messages
    assert line.startswith("W&B is offline (not logged in)")

    run = start(folder, tags="a, b," + "c" * 70)
    at(15, run).log_metrics({"val/bleu": 25.0})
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
    first, second = map(Image.open, found.images)  # W&B keeps one size for both
    assert first.size == second.size == (4, 6)
    assert sorted(first.getcolors()) == [(8, (255, 255, 255)), (16, (255, 0, 0))]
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
    listed = paste(f"{upload} --dry-run")
    assert "Would sync 1 run" in listed and read_run(folder).id in listed


def test_a_login_under_the_older_host_counts(tmp_path):
    from wandb.sdk.lib.urls import DEFAULT_BASE_URL

    user = SimpleNamespace(api_key=None, identity_token_file=None, base_url=DEFAULT_BASE_URL)
    for host, expected in [("api.wandb.ai", True), ("example.org", False)]:
        (tmp_path / "home" / ".netrc").write_text(f"machine {host} login user password {KEY}\n", "utf-8")
        assert logged_in(user) == expected  # This only reads the file.


def test_after_a_lost_network_the_printed_command_sends_the_rest(tmp_path, server, caplog, monkeypatch):
    netrc = f"machine 127.0.0.1:{server.server_port}\n  login user\n  password {KEY}\n"
    (tmp_path / "home" / ".netrc").write_text(netrc, encoding="utf-8")
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    Image.new("RGB", (4, 4), "red").save(tmp_path / "map.png")
    first = start(tmp_path / "run")
    at(1, first).log_metrics({"train/loss": 1.0})
    first.finish({}, exit_code=143)
    ((identifier, kept),) = server.runs.items()
    url = f"http://127.0.0.1:{server.server_port}/team/mine/runs/{identifier}"
    assert caplog.messages == [f"Watch this run at {url}"]

    run = start(tmp_path / "run", seconds=0.3)
    server.status = 503
    at(2, run).log_metrics({"train/loss": 2.0})
    at(2, run).log_samples(SampleTable(COLUMNS, []), [(tmp_path / "map.png", "a map")])
    run.finish({"test/bleu": 9.0}, exit_code=0)
    server.status = 200
    server.requests.clear()
    paste(re.search("upload the rest with: (.*)", caplog.text)[1])
    assert kept.curve("train/loss") == [(1, 1), (2, 2)]
    assert (kept.summary["test/bleu"], kept.exit_code) == (9, 0)
    assert b"PNG" in received(server)


def test_a_refused_upload_is_reported_and_waits_for_sync(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    run = start(tmp_path / "run")
    server.status = 400
    at(1, run).log_metrics({"train/loss": 1.0})
    run.finish({}, exit_code=0)
    assert "W&B failed" in caplog.text
    assert all(log.name.startswith("offline-") for log in tmp_path.glob("run/wandb/*run-*"))


def test_a_service_that_never_answers_means_offline(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setattr(wandb_run, "OPEN_SECONDS", 0.5)
    server.answering.clear()
    run = start(tmp_path / "run")
    at(1, run).log_metrics({"train/loss": 1.0})
    run.finish({}, exit_code=0)
    (line,) = caplog.messages
    assert line.startswith("W&B is offline (")
    assert read_run(tmp_path / "run").curve("train/loss") == [(1, 1)]


def test_a_table_does_not_wait_for_a_silent_service(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    run = start(tmp_path / "run", seconds=5)  # a wait would end with the watchdog's kill
    server.answering.clear()
    at(1, run).log_samples(SampleTable(COLUMNS, [("a", "b", "c")]), [])
    assert run.session._core.poll() is None and not run.failure
    server.answering.set()
    run.finish({}, exit_code=0)
    assert read_run(tmp_path / "run").tables[0]["data"] == [["a", "b", "c"]]


def test_the_programs_path_stays_on_the_machine(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__spec__=None, __file__="/secret/train.py"))
    start(tmp_path / "run").finish({}, exit_code=0)
    assert server.runs and b"secret" not in received(server)


def test_the_limits_add_up_to_those_that_are_promised():
    assert wandb_run.OPEN_SECONDS + max(wandb_run.OPEN_SECONDS / 2, wandb_session.GRACE_SECONDS) < 10
    assert wandb_run.OPEN_SECONDS + WandbRun.finish_seconds + wandb_session.GRACE_SECONDS < 30


def test_a_run_that_was_deleted_at_the_service_gets_a_new_id(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    start(tmp_path / "run").finish({}, exit_code=0)
    server.deleted, _ = server.runs.popitem()
    with monkeypatch.context() as patch:
        patch.setattr(wandb_run, "OPEN_SECONDS", 2)
        start(tmp_path / "run").finish({"test/bleu": 1.0}, exit_code=0)
    ((identifier, kept),) = server.runs.items()
    assert (kept.summary["test/bleu"], identifier) == (
        1,
        json.loads((tmp_path / "run/wandb/run.json").read_bytes())["id"],
    )


def test_the_last_result_stands_alone_even_if_an_earlier_is_uploaded_later(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    for mode, points in [("offline", [(3, 10.0), (8, 5.0)]), ("auto", [(3, 20.0), (8, 15.0), (20, 1.0)])]:
        run = start(tmp_path / "run", mode=mode)
        run.finish({"test/bleu": points[0][1]}, exit_code=0, lengths=(("source_length", "test_bleu"), points))
    (kept,) = server.runs.values()
    assert (kept.summary["by_length"]["nrows"], kept.summary["test/bleu"]) == (3, 20)
    paste(command("wandb", "sync", tmp_path / "run" / "wandb"))
    assert (kept.summary["by_length"]["nrows"], kept.summary["test/bleu"]) == (3, 20)
    assert kept.history == []


def test_a_refused_key_means_offline(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    server.status = 401
    start(tmp_path / "run").finish({}, exit_code=0)
    (line,) = caplog.messages
    assert line.startswith("W&B is offline (")
    assert server.requests
    assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 1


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
        server.refuses = "mutation CreateArtifact"  # the table, which must not cost the sweep its score
        at(1, run).log_metrics({"val/best_bleu": 12.5})
        at(1, run).log_samples(SampleTable(COLUMNS, [("Hi", "Salut", "Salut")]), [])
        run.finish({}, exit_code=0)
    asked = next(json.loads(body)["variables"] for body in server.requests if b"upsertBucket" in body)
    assert (asked["sweep"], asked["name"], asked["project"]) == ("s1", "chosen", "tuning")
    sent = [json.loads(body).get("files", {}) for body in server.requests if b'"offset"' in body]
    summaries = [files["wandb-summary.json"]["content"] for files in sent if "wandb-summary.json" in files]
    assert json.loads(summaries[-1][0])["val/best_bleu"] == 12.5
    config = read_run(tmp_path / "run").config
    assert (config["data"], config["resolved"]["data"]) == ("phrasebook", CONFIG["data"])

    start(tmp_path / "run", project="ignored").finish({}, exit_code=0)
    found = read_run(tmp_path / "run")
    assert (found.id, found.project, found.group) == ("chosen", "tuning", "sweep-s1")
    assert found.name == "data=phrasebook attention=dot optimizer.lr=0.001235 seed=2"
    assert found.config["variant"] == config["variant"] == found.name.removesuffix(" seed=2")


@posix
@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_pre_empted_job_loses_no_row_and_is_no_failure(mode, tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    run = start(tmp_path / "run", mode=mode)
    run.session._core.send_signal(signal.SIGUSR1)
    at(1, run).log_metrics({"train/loss": 1.0})
    run.session.run.status()  # waits until wandb-core has read the row
    signal_the_service(run, signal.SIGTERM)
    at(2, run).log_metrics({"train/loss": 2.0})
    run.finish({}, exit_code=1, preempted=True)
    (kept,) = server.runs.values() if mode == "online" else [read_run(tmp_path / "run")]
    assert (kept.curve("train/loss"), kept.preempted) == ([(1, 1), (2, 2)], True)


@posix
def test_a_killed_service_is_reported_once_and_ends_no_callback(tmp_path, caplog, capfd):
    run = start(tmp_path / "run")
    experiment = at(0, run).experiment
    signal_the_service(run, signal.SIGKILL)
    for step in range(3):
        experiment.log({"mine": 1.0})
        at(step, run).log_metrics({"train/loss": 1.0})
    run.finish({}, exit_code=0)
    _, warning = caplog.messages
    assert warning.startswith("W&B failed")
    assert capfd.readouterr() == ("", "")
    assert read_run(tmp_path / "run").curve("train/loss") == [(0, 1), (1, 1), (2, 1)]
    assert wandb.run is None


@posix
def test_a_service_that_hangs_does_not_hold_the_end(tmp_path, caplog, monkeypatch):
    run = start(tmp_path / "run", seconds=0.1)
    monkeypatch.setattr(wandb_session, "GRACE_SECONDS", 0.2)
    run.session._core.send_signal(signal.SIGSTOP)
    run.finish({}, exit_code=0)
    assert "W&B failed" in caplog.text


def test_an_unwritable_folder_is_reported_once(tmp_path, caplog):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/wandb").write_text("a file in the way", encoding="utf-8")
    run = start(tmp_path / "run")
    at(1, run).log_metrics({"train/loss": 1.0})
    at(1, run).experiment.log({"mine": 1.0})
    run.finish({}, exit_code=0)
    warning, then = caplog.messages
    assert warning.startswith("W&B failed") and then == "W&B is disabled."


def test_a_disabled_run_writes_nothing(tmp_path):
    run = start(tmp_path / "run", mode="disabled")
    at(1, run).log_metrics({"train/loss": 1.0})
    at(1, run).experiment.summary["mine"] = 1
    run.finish({}, exit_code=0)
    assert not list(tmp_path.glob("run/*"))


def test_the_program_keeps_its_hooks_and_its_own_run(tmp_path, monkeypatch):
    hooks = sys.exit, sys.excepthook
    start(tmp_path / "first").finish({}, exit_code=0)
    assert (sys.exit, sys.excepthook) == hooks

    for name, hook in zip(("exit", "excepthook"), hooks, strict=True):
        monkeypatch.setattr(sys, name, hook)  # to undo what the program's own call does
    with wandb.init(dir=tmp_path / "own", name="own", mode="offline") as own:
        start(tmp_path / "second").finish({"test/bleu": 1.0}, exit_code=0)
        wandb.log({"mine": 1, STEP: 1})
    assert read_run(tmp_path / "own").curve("mine") == [(1, 1)]
    assert read_run(tmp_path / "second").id != own.id
