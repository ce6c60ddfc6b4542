"""Getting a run's messages to W&B, in a thread, so that training never waits for the service.

Each row ends up in one place. It is uploaded, or it is in an offline log for `wandb sync`: because there is
no login, because the service did not confirm it, or because it is private.
"""

import json
import logging
import math
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from seq2lab.atomic import write_atomically
from seq2lab.commands import command
from seq2lab.tracking.wandb_process import Message, Worker

logger = logging.getLogger(__name__)

STANDBY_SECONDS = 8.0  # After so long without an answer, the run is kept offline meanwhile.
CONNECT_SECONDS = 20.0  # A run that ends sooner waits until then for the service.
CLOSE_SECONDS = 15.0  # for writing an offline log


class Delivery:
    """Keeps a run's messages, and gives them to an online or an offline worker.

    `options` and `public_options` are the arguments of `wandb.init`, with and without what is private.
    `notice` is printed before the command that uploads what is withheld.
    """

    def __init__(
        self,
        files: Path,
        mode: str,
        options: dict[str, Any],
        public_options: dict[str, Any],
        notice: str,
        on_failure: Callable[[str], None],
    ) -> None:
        self._files, self._mode, self._notice, self._on_failure = files, mode, notice, on_failure
        self._options, self._public_options = options, public_options
        self._sync = command("wandb", "sync", files)
        self._messages: list[Message] = []
        self._follower: Worker | None = None  # gets each new message
        self._workers: list[Worker] = []
        self._lock = threading.Lock()
        self._ended = math.inf  # when `finish` was called
        self._upload_seconds = 0.0  # allowed after that
        self._succeeded = self._failed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, kind: str, private: bool, content: dict[str, Any]) -> None:
        with self._lock:
            message = {"number": len(self._messages), "kind": kind, "private": private, "content": content}
            self._messages.append(message)
            if self._follower:
                self._follower.send(message)

    def finish(self, exit_code: int, seconds: float) -> None:
        """Wait up to `seconds` for the upload, and then for what is left to be written offline."""
        self.send("finish", False, {"exit_code": exit_code})
        self._succeeded, self._upload_seconds = exit_code == 0, seconds
        self._ended = time.monotonic()
        try:
            self._thread.join()  # Each of its waits has a limit from now on.
        finally:
            for worker in self._workers:
                worker.stop()

    def _run(self) -> None:
        try:
            worker, user = self._launch()
            mode = user["mode"] if self._mode == "auto" else self._mode
            if mode == "disabled":
                logger.info("W&B is disabled.")
            elif mode == "online" and user["logged_in"]:
                if opened := self._connect(worker):
                    self._run_online(worker, opened)
            else:
                self._open_offline(worker)
                self._say_offline(" (not logged in)" if mode == "online" else "")
                self._close_offline(worker)
        except OSError as error:
            self._fail(f"W&B failed ({error}), so its record is incomplete.")
        finally:
            for worker in self._workers:
                worker.stop()

    def _connect(self, worker: Worker) -> Message | None:
        """The answer "opened", or None once the whole run has been written offline instead."""
        earlier, began = set(self._files.glob("*run-*")), time.monotonic()

        def give_up() -> float:
            return max(self._ended, began + CONNECT_SECONDS) if self._succeeded else self._ended + 1

        def remove(pattern: str) -> None:
            for attempt in set(self._files.glob(pattern)) - earlier:
                shutil.rmtree(attempt, ignore_errors=True)

        self._ask_to_open(worker, "online")
        answer = worker.receive(lambda: min(began + STANDBY_SECONDS, give_up()))
        if answer["event"] != "opened":
            standby, _ = self._launch()
            self._open_offline(standby)
            if answer["event"] == "timeout":
                self._say_offline(" until the service answers")
                answer = worker.receive(give_up)
            if answer["event"] != "opened":
                worker.stop()
                remove("run-*")
                self._say_offline(f" ({answer['reason']})")
                self._close_offline(standby)
                return None
            standby.stop()
            remove("offline-run-*")
        if waiting_logs(self._files):
            # `wandb sync` uploads logs in order only if they name the same entity, or all name none.
            del answer["identity"]["entity"]
        self._keep_identity(answer["identity"])
        return answer

    def _run_online(self, worker: Worker, opened: Message) -> None:
        logger.info("Watch this run at %s", opened["url"])
        waiting = waiting_logs(self._files)
        withholds = not worker.gets_private and (
            self._options != self._public_options or any(message["private"] for message in self._messages)
        )
        if withholds:
            logger.info("%s %s", self._notice, self._sync)
        self._follow(worker)

        rest = self._await_upload(worker, opened)
        # `wandb sync` would let an earlier start's summary replace this one's, unless this one follows it.
        if rest or withholds or waiting:
            closing = [message for message in self._messages if message["kind"] in ("summary", "finish")]
            self._messages = [message for message in rest if message not in closing] + closing
            worker, _ = self._launch()
            self._open_offline(worker)
            self._close_offline(worker)

    def _await_upload(self, worker: Worker, opened: Message) -> list[Message]:
        """Returns, once the run has ended, the messages that were not uploaded."""
        remedy = f"After the run, upload the rest with: {self._sync}"
        answer, failed = self._await_end(worker, 0, remedy)
        worker.stop()
        if answer["event"] == "finished":
            return unsent(self._messages, worker.gets_private, failed, math.inf)
        self._fail(f"W&B did not finish uploading ({answer['reason']}). {remedy}")
        time.sleep(0.5)  # W&B's own service process outlives the worker by a moment.
        while self._ended == math.inf:
            time.sleep(0.1)
        media = {"number": None, "kind": "media_files", "content": {"files": opened["files"]}}
        rows = confirmed_rows(Path(opened["log"]))
        return [media, *unsent(self._messages, worker.gets_private, failed, rows)]

    def _open_offline(self, worker: Worker) -> None:
        self._ask_to_open(worker, "offline")
        self._follow(worker)
        self._keep_identity(worker.expect("opened")["identity"])

    def _close_offline(self, worker: Worker) -> None:
        answer, _ = self._await_end(worker, CLOSE_SECONDS, "Its record is incomplete.")
        if answer["event"] != "finished":
            raise OSError(answer["reason"])

    def _await_end(self, worker: Worker, least_seconds: float, remedy: str) -> tuple[Message, set[int]]:
        """The worker's last answer, and the numbers of the messages that it could not write."""
        began, failed = time.monotonic(), set()

        def deadline() -> float:
            return max(began, self._ended) + max(self._upload_seconds, least_seconds)

        while (answer := worker.receive(deadline))["event"] == "failed":
            failed.add(answer["number"])
            self._fail(f"W&B failed ({answer['reason']}). {remedy}")
        return answer, failed

    def _launch(self) -> tuple[Worker, Message]:
        self._workers.append(worker := Worker(self._files))
        return worker, worker.expect("ready")

    def _ask_to_open(self, worker: Worker, mode: str) -> None:
        """An online worker gets what is private only if the user has chosen `logger.mode=online`."""
        worker.gets_private = mode == "offline" or self._mode == "online"
        options, argv = (self._options, sys.argv) if worker.gets_private else (self._public_options, None)
        worker.send({"mode": mode, "options": options, "argv": argv, "training_pid": os.getpid()})

    def _follow(self, worker: Worker) -> None:
        """Give the worker the messages so far, and from now on each as it comes."""
        with self._lock:
            self._follower = worker
            for message in self._messages:
                worker.send(message)

    def _keep_identity(self, identity: dict[str, Any]) -> None:
        self._options |= identity
        self._public_options |= identity
        with suppress(OSError, ValueError):
            file = self._files / "run.json"
            write_atomically(file, json.dumps(json.loads(file.read_bytes()) | identity))

    def _say_offline(self, why: str) -> None:
        logger.info(
            "W&B is offline%s. View the run with `%s`, or upload it, text and paths included, with `%s`.",
            why,
            command("wandb", "leet", self._files),
            self._sync,
        )

    def _fail(self, problem: str) -> None:
        if not self._failed:
            self._on_failure(problem)
        self._failed = True


def waiting_logs(folder: Path) -> list[Path]:
    """The offline logs below `folder` that `wandb sync` has not uploaded."""
    logs = folder.glob("**/offline-run-*/*.wandb")
    return [log for log in logs if not log.with_suffix(".wandb.synced").exists()]


def unsent(messages: list[Message], got_private: bool, failed: set[int], rows: float) -> list[Message]:
    """What an online worker did not get, could not write, or wrote after the first `rows` rows.

    `rows` is infinite if the upload was completed.
    """
    rest = []
    for message in messages:
        if (message["private"] and not got_private) or message["number"] in failed:
            rest.append(message)
        elif message["kind"] == "row" and rows > 0:
            rows -= 1
        elif rows != math.inf:
            rest.append(message)
    return rest


def confirmed_rows(service_log: Path) -> int:
    """How many rows of history the service has acknowledged. W&B reports this only in its log."""
    confirmed = pending = 0
    for line in service_log.read_bytes().splitlines():
        with suppress(ValueError):
            entry = json.loads(line)
            if entry.get("msg") == "filestream: sending request":
                pending = entry.get("history_lines", 0)
            elif entry.get("msg") == "filestream: request sent":
                confirmed, pending = confirmed + pending, 0
    return confirmed
