"""A Weights & Biases run that can neither stop, delay nor disturb training.

The library patches the standard streams and `sys.exit`, keeps its settings for the life of the process,
prompts at a terminal and waits for the network without a limit. So it lives in a child process,
`wandb_worker.py`, which has no terminal and can be given up on.
"""

import json
import logging
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal

import yaml

from seq2lab.atomic import write_atomically
from seq2lab.commands import command
from seq2lab.tracking.wandb_labels import agent_labels, variant

logger = logging.getLogger(__name__)

LAUNCH_SECONDS = 60.0  # for importing W&B, which is slow on a cluster's shared disk
CONNECT_SECONDS = 8.0
FINISH_SECONDS = 30.0

# The servers that have kept this process waiting, so that the later jobs of a sweep do not wait again.
_unreachable: set[str | None] = set()


@dataclass(frozen=True)
class WandbSettings:
    entity: str | None = None
    project: str | None = None
    group: str | None = None
    tags: list[str] | str = field(default_factory=list)
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"


def _warn(problem: str) -> None:
    logger.warning("%s\nThis does not affect training, and metrics.csv has every figure.", problem)


class WandbRun:
    """The W&B run of the run folder `folder`. A later one on the same folder continues it.

    It raises no error of W&B's: `on_failure` is told of the first, in words for the user.
    """

    def __init__(
        self,
        settings: WandbSettings,
        *,
        folder: Path,
        name: str,
        config: dict[str, Any],
        default_group: str | None,
        tags: Sequence[str] = (),
        job_type: str | None = None,
        on_failure: Callable[[str], None] = _warn,
    ) -> None:
        self._files = folder.resolve() / "wandb"
        self._server = os.environ.get("WANDB_BASE_URL")
        self._worker: _Worker | None = None
        self._on_failure = on_failure
        self._online = self._failed = False
        if settings.mode == "disabled":
            logger.info("W&B is disabled.")
            return
        own_tags = settings.tags.split(",") if isinstance(settings.tags, str) else settings.tags
        try:
            identity = self._identity(settings)
            name, default_group = identity.get("name", name), identity.get("group", default_group)
            group = settings.group or os.environ.get("WANDB_RUN_GROUP") or default_group
            # W&B refuses a longer tag or group, and with it the whole run.
            options = identity | {
                "dir": str(self._files.parent),
                "name": name[:128],
                "config": {"variant": variant(name)} | config,
                "group": group and group[:128],
                "job_type": job_type,
                "tags": [tag.strip()[:64] for tag in [*own_tags, *tags] if tag.strip()],
            }
            if confirmed := self._start(settings.mode, options):
                with suppress(OSError):
                    write_atomically(self._files / "run.json", json.dumps(identity | confirmed))
        except (OSError, ValueError, yaml.YAMLError) as error:
            self._fail(f"W&B could not start ({error}).")

    def log(
        self,
        step: int,
        metrics: Mapping[str, float],
        samples: Sequence[tuple[str, str, str]] = (),
        maps: Sequence[tuple[Path, str]] = (),
    ) -> None:
        """`samples` are (source, reference, translation), and `maps` PNG files with their captions."""
        self.send(
            "step",
            step=step,
            metrics={key: float(value) for key, value in metrics.items()},
            samples=list(samples),
            maps=[(str(path.resolve()), caption) for path, caption in maps],
        )

    def send(self, kind: str, **content: Any) -> None:
        """Hand plain values to one of the worker's `WRITERS`, without waiting for it."""
        if self._worker is None:
            return
        self._worker.send(kind=kind, **content)
        while self._worker and (answer := self._worker.receive(0)):
            self._lose(answer["reason"])
            if answer["event"] == "ended":  # or `finish` would wait for it
                self._worker.stop()
                self._worker = None

    def finish(
        self, summary: Mapping[str, float | str], exit_code: int, seconds: float | None = None
    ) -> None:
        worker, self._worker = self._worker, None
        if worker is None:
            return
        values = {key: value if isinstance(value, str) else float(value) for key, value in summary.items()}
        seconds = seconds or FINISH_SECONDS
        worker.send(summary=values, exit_code=exit_code, seconds=seconds)
        deadline = time.monotonic() + seconds
        try:
            while answer := worker.receive(deadline - time.monotonic()):
                if answer["event"] == "finished":
                    return
                self._lose(answer["reason"])
                if answer["event"] == "ended":
                    return
        finally:
            worker.stop()
        if self._online:
            _unreachable.add(self._server)
            self._on_failure(f"W&B did not finish uploading. Upload the rest with: {self._sync_command()}")
        else:
            self._lose("it stopped answering")

    def _identity(self, settings: WandbSettings) -> dict[str, Any]:
        """What names the run at W&B. It is stored before W&B starts, in case the job is killed meanwhile."""
        file = self._files / "run.json"
        if file.exists():
            return json.loads(file.read_text(encoding="utf-8"))
        identity = {"id": secrets.token_hex(6), "project": settings.project, "entity": settings.entity}
        identity |= agent_labels()  # kept, since the run may be resumed without its agent
        self._files.mkdir(parents=True, exist_ok=True)
        write_atomically(file, json.dumps(identity))
        return identity

    def _start(self, mode: str, options: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the id, project and entity that W&B has given the run."""
        earlier = set(self._files.glob("run-*"))
        worker, answer = self._launch(mode, options)
        note = answer.get("note")
        if answer["event"] != "started" and mode != "offline":
            worker.stop()
            note = answer["reason"]
            for attempt in set(self._files.glob("run-*")) - earlier:
                shutil.rmtree(attempt, ignore_errors=True)
            worker, answer = self._launch("offline", options)
        if answer["event"] != "started":
            worker.stop()
            raise OSError(answer["reason"])
        if answer["mode"] == "disabled":
            worker.stop()
            logger.info("W&B is disabled.")
            return None
        self._worker, self._online = worker, answer["mode"] == "online"
        if self._online:
            logger.info("Watch this run at %s", answer["url"])
        else:
            logger.info(
                "W&B is offline%s. View the run with `%s`, or upload it with `%s`.",
                f" ({note})" if note else "",
                command("wandb", "leet", str(self._files)),
                self._sync_command(),
            )
        return answer["identity"]

    def _launch(self, mode: str, options: dict[str, Any]) -> tuple["_Worker", dict[str, Any]]:
        """A new worker, and its answer to the request for a run."""
        worker = _Worker(self._files)
        reachable = self._server not in _unreachable
        worker.send(mode=mode, reachable=reachable, options=options, argv=sys.argv, training_pid=os.getpid())
        answer = worker.receive(LAUNCH_SECONDS)
        if answer and answer["event"] == "connecting":
            answer = worker.receive(CONNECT_SECONDS)
            if answer is None:
                _unreachable.add(self._server)
        return worker, answer or {"event": "failed", "reason": "the service does not answer"}

    def _sync_command(self) -> str:
        return command("wandb", "sync", *(["--include-online"] if self._online else []), str(self._files))

    def _lose(self, reason: str) -> None:
        remedy = f" Upload what it kept with: {self._sync_command()}" if self._online else ""
        self._fail(f"W&B failed ({reason}), so its record is incomplete.{remedy}")

    def _fail(self, problem: str) -> None:
        if not self._failed:
            self._on_failure(problem)
        self._failed = True


class _Worker:
    """The child process. Threads tend its pipes, so that one that hangs blocks nobody."""

    def __init__(self, files: Path) -> None:
        environment = os.environ | {
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_SILENT": "true",
            "WANDB_CACHE_DIR": str(files / "cache"),
            "WANDB_DATA_DIR": str(files / "data"),
        }
        environment.pop("WANDB_SERVICE", None)  # another program's service, with that program's settings
        self._scratch = files / "tmp"
        self._scratch.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("wandb_worker.py")), str(self._scratch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self._requests: SimpleQueue[str | None] = SimpleQueue()
        self._answers: SimpleQueue[dict[str, Any]] = SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **message: Any) -> None:
        self._requests.put(json.dumps(message, default=str))

    def receive(self, seconds: float) -> dict[str, Any] | None:
        try:
            return self._answers.get(timeout=max(seconds, 0))
        except Empty:
            return None

    def stop(self) -> None:
        self._requests.put(None)
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _write(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            for line in iter(self._requests.get, None):
                print(line, file=pipe, flush=True)

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for line in pipe:
                with suppress(ValueError):  # a line that a library printed
                    self._answers.put(json.loads(line))
        self._answers.put({"event": "ended", "reason": "its process ended"})
