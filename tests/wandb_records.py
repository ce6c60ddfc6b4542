"""What reached W&B: a run's transaction log, read with W&B's own `leet inspect`, and a stand-in server."""

import gzip
import json
import logging
import os
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import wandb
from wandb.util import get_core_path

KEY = "0" * 40


@dataclass
class Run:
    """History rows and the summary are flat, as in "val/attention.captions" and "val/samples.path"."""

    ids: list = field(default_factory=list)  # one for each start of the run
    name: str = ""
    group: str = ""
    project: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    step_metrics: dict = field(default_factory=dict)  # pattern of metrics -> their x axis
    exit_code: int | None = None
    preempted: bool = False
    images: list = field(default_factory=list)  # paths of PNG files
    tables: list = field(default_factory=list)  # {"columns": ..., "data": ...}
    lengths: dict | None = None  # the summary's table of BLEU by length
    artifacts: list = field(default_factory=list)  # their records
    saved: list = field(default_factory=list)  # paths of the files that are to be uploaded

    @property
    def id(self):
        (only,) = set(self.ids)
        return only

    def curve(self, key):
        return [(row["trainer/global_step"], row[key]) for row in self.history if key in row]


def read_run(folder):
    """The run of the run folder `folder`, over all the times that it was started."""
    logs = sorted(Path(folder, "wandb").glob("*run-*/*.wandb"), key=lambda log: log.stat().st_mtime_ns)
    assert logs, f"no W&B run in {folder}"
    run = Run()
    for log in logs:
        for record in _records(log):
            _add(run, record["type"], record.get(record["type"], {}), log.parent / "files")
    return run


def _records(log):
    # The program behind `wandb leet`, which saves starting Python.
    command = [get_core_path(), "leet", "inspect", "--no-observability", "--json"]
    command += ["--run-file", str(log), str(log.parents[1])]
    environment = os.environ | {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def _add(run, kind, record, files):
    if kind == "run":
        run.ids.append(record["run_id"])
        run.name, run.project = record["display_name"], record["project"]
        run.group, run.tags = record.get("run_group", ""), record.get("tags", [])
        run.config = {key: value for key, value in record["config"]["update"].items() if key != "_wandb"}
    elif kind == "history":
        row = record["item"]
        run.history.append(row)
        run.images += [files / name for name in row.get("val/attention.filenames", [])]
        if "val/samples.path" in row:
            run.tables.append(json.loads((files / row["val/samples.path"]).read_text(encoding="utf-8")))
    elif kind == "summary":
        run.summary |= record.get("update", {})
        if table := record.get("update", {}).get("by_length"):
            run.lengths = json.loads((files / table["path"]).read_text(encoding="utf-8"))
    elif kind == "metric" and "step_metric" in record:
        run.step_metrics[record.get("glob_name") or record["name"]] = record["step_metric"]
    elif kind == "artifact":
        run.artifacts.append(record)
    elif kind == "files":
        run.saved += [files / each["path"] for each in record.get("files", [])]
    elif kind == "preempting":
        run.preempted = True
    elif kind == "exit":
        run.exit_code = record.get("exit_code", 0)


class Service(BaseHTTPRequestHandler):
    """Just enough of W&B's API to start, continue and upload a run. `serve` says how to steer it."""

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        server.requests.append(body)
        server.addresses.append(f"{unquote(self.path)}\n{self.headers}".encode())
        if not server.answering.is_set():
            server.answering.wait()
            if self.path != "/graphql":
                return  # An upload that met silence is lost.
        if server.deleted and b"upsertBucket" in body and server.deleted.encode() in body:
            message = f"run {server.deleted} was previously created and deleted; try a new run name"
            return self._answer(409, {"errors": [{"message": message}]})
        data = self._serve(body) if server.status == 200 else {}
        for word, known in server.answers.items():
            if word.encode() in body:
                data = known
        refused = server.refuses and server.refuses.encode() in body
        self._answer(server.status, {"errors": [{"message": "not allowed"}]} if refused else {"data": data})

    def _answer(self, status, content):
        answer = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def _serve(self, body):
        if self.path.endswith("/file_stream"):
            run = self.server.runs[self.path.split("/")[-2]]
            files = json.loads(body).get("files", {})
            run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
            for summary in files.get("wandb-summary.json", {}).get("content", []):
                run.summary = json.loads(summary)
            run.exit_code = json.loads(body).get("exitcode", run.exit_code)
            run.preempted |= json.loads(body).get("preempting", False)
        asked = json.loads(body).get("variables") if self.path == "/graphql" else None
        if b"upsertBucket" in body:
            run = self.server.runs.setdefault(asked["name"], Run(ids=[asked["name"]]))
            run.name, run.group = asked.get("displayName") or run.name, asked.get("groupName") or run.group
            run.tags = asked.get("tags") or run.tags
            if asked.get("config"):
                run.config = {key: entry["value"] for key, entry in json.loads(asked["config"]).items()}
            project = {"name": asked["project"], "entity": {"name": "team"}}
            return {"upsertBucket": {"bucket": {"id": "1", "name": asked["name"], "project": project}}}
        if b"query RunResumeStatus" in body and (run := self.server.runs.get(asked["name"])):
            bucket = {
                "name": asked["name"],
                "displayName": run.name,
                "config": json.dumps({key: {"value": value} for key, value in run.config.items()}),
                "summaryMetrics": json.dumps(run.summary),
                "historyLineCount": len(run.history),
                "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
                "eventsLineCount": 0,
                "eventsTail": "[]",
                "logLineCount": 0,
                "tags": run.tags,
                "wandbConfig": '{"t": 1}',
            }
            return {"model": {"bucket": bucket}}
        if b"createRunFiles" in body:
            url = f"http://127.0.0.1:{self.server.server_port}/upload"
            files = [{"name": name, "uploadUrl": url} for name in asked["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        return {}

    do_GET = do_PUT = do_POST

    def log_message(self, *arguments):
        pass


def received(server):
    """Every byte so far: paths, headers and bodies."""
    return b"\n".join([*server.addresses, *server.requests])


def paste(command):
    """Run a printed command as a user would, and return what it says."""
    environment = os.environ | {"WANDB_SILENT": "false"}
    done = subprocess.run(
        command, shell=True, env=environment, capture_output=True, encoding="utf-8", check=True
    )
    return done.stderr


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    server.requests, server.addresses = [], []  # the bodies; the paths and headers
    server.runs = {}  # by id, as the service would keep them
    server.status = 200
    server.answering = threading.Event()  # Clear it for silence.
    server.answering.set()
    server.answers = {  # a word in a GraphQL request -> the data to answer with
        "viewer": {"viewer": {"id": "1", "entity": "team", "username": "user"}},
        "query ArtifactType": {"project": None},
        "mutation CreateArtifact": {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED"}}},
    }
    server.refuses = None  # a word in the requests that get an error
    server.deleted = None  # the id of a run
    server.handle_error = lambda *arguments: None
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    return server


def stand_in(tmp_path, monkeypatch, caplog):
    """For a fixture: a user who is not logged in, and whose W&B can reach nothing but this server."""
    server = serve()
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
    monkeypatch.setattr(logging.getLogger("seq2lab"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("seq2lab"), "propagate", True)
    caplog.set_level(logging.INFO, logger="seq2lab")
    monkeypatch.setattr(caplog.handler, "filters", [logging.Filter("seq2lab")])  # not W&B's own log
    with mock.patch.dict(os.environ):  # a run sets W&B's variables
        wandb.teardown()  # W&B keeps its settings until then
        yield server
        wandb.teardown()
    server.answering.set()
    server.shutdown()
    server.server_close()
