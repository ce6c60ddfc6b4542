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

LAUNCH_SECONDS = 60.0  # for importing W&B, which is slow on a cluster's shared disk
STANDBY_SECONDS = 8.0  # After so long without an answer, the run is kept offline meanwhile.
CONNECT_SECONDS = 20.0  # A run that ends sooner waits until then for the service.
CLOSE_SECONDS = 15.0  # for writing an offline log


class Delivery:
    """`options` and `public_options` are the arguments of `wandb.init`, with and without what is private.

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
        self._messages: list[tuple[Message, bool]] = []  # each with whether it is private
        self._follower: tuple[Worker, bool] | None = None  # and whether it gets private messages
        self._workers: list[Worker] = []
        self._lock = threading.Lock()
        self._ended = math.inf  # when `finish` was called
        self._patience = 0.0  # seconds for the upload after that
        self._succeeded = self._failed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, message: Message, private: bool = False) -> None:
        with self._lock:
            self._messages.append((message, private))
            if self._follower and (self._follower[1] or not private):
                self._follower[0].send(message)

    def finish(self, exit_code: int, seconds: float) -> None:
        """Wait up to `seconds` for the upload, and then for what is left to be written offline."""
        self.send({"kind": "finish", "exit_code": exit_code})
        self._succeeded, self._patience = exit_code == 0, seconds
        self._ended = time.monotonic()
        try:
            self._thread.join()  # Each of its waits has a limit from now on.
        finally:
            for worker in self._workers:
                worker.stop()

    def _run(self) -> None:
        try:
            worker, user = self._launch()
            mode = self._mode
            if mode == "auto":
                mode = {"disabled": "disabled", "offline": "offline", "dryrun": "offline"}.get(
                    user["mode"], "online"
                )
            if mode == "disabled":
                logger.info("W&B is disabled.")
            elif mode == "online" and user["logged_in"]:
                self._run_online(worker)
            else:
                self._open_offline(worker)
                self._say_offline(" (not logged in)" if mode == "online" else "")
                self._close_offline(worker)
        except OSError as error:
            self._fail(f"W&B failed ({error}), so its record is incomplete.")
        finally:
            for worker in self._workers:
                worker.stop()

    def _run_online(self, worker: Worker) -> None:
        waiting = waiting_logs(self._files)
        everything = self._mode == "online"
        opened = self._connect(worker, everything)
        if opened is None:
            return
        logger.info("Watch this run at %s", opened["url"])
        withholds = not everything and (
            self._options != self._public_options or any(private for _, private in self._messages)
        )
        if withholds:
            logger.info("%s %s", self._notice, self._sync)
        self._follow(worker, everything)

        rest = self._await_upload(worker, everything, opened)
        # `wandb sync` would let an earlier start's summary replace this one's, unless this one follows it.
        if rest or withholds or waiting:
            closing = [message for message, _ in self._messages if message["kind"] in ("summary", "finish")]
            self._write_offline([*(message for message in rest if message not in closing), *closing])

    def _await_upload(self, worker: Worker, everything: bool, opened: Message) -> list[Message]:
        """Returns, once the run has ended, the messages that were not uploaded."""
        remedy = f"After the run, upload the rest with: {self._sync}"
        began, failed = time.monotonic(), set()
        while (answer := worker.receive(lambda: max(began, self._ended) + self._patience))[
            "event"
        ] == "failed":
            failed.add(answer["number"])
            self._fail(f"W&B failed ({answer['reason']}). {remedy}")
        worker.stop()
        if answer["event"] == "finished":
            return unsent(self._messages, everything, failed, math.inf)
        self._fail(f"W&B did not finish uploading ({answer['reason']}). {remedy}")
        time.sleep(0.5)  # W&B's own service process outlives the worker by a moment.
        while self._ended == math.inf:
            time.sleep(0.1)
        rest = unsent(self._messages, everything, failed, confirmed_rows(Path(opened["log"])))
        return [{"kind": "media_files", "files": opened["files"]}, *rest]

    def _connect(self, worker: Worker, everything: bool) -> Message | None:
        """The answer "opened", or None once the whole run has been written offline instead."""
        earlier, began = set(self._files.glob("*run-*")), time.monotonic()

        def give_up() -> float:
            return max(self._ended, began + CONNECT_SECONDS) if self._succeeded else self._ended + 1

        def remove(pattern: str) -> None:
            for attempt in set(self._files.glob(pattern)) - earlier:
                shutil.rmtree(attempt, ignore_errors=True)

        self._ask_to_open(worker, "online", everything)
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

    def _open_offline(self, worker: Worker) -> None:
        self._ask_to_open(worker, "offline", everything=True)
        self._follow(worker, everything=True)
        self._keep_identity(self._expect(worker, "opened")["identity"])

    def _close_offline(self, worker: Worker) -> None:
        began = time.monotonic()

        def deadline() -> float:
            return max(began, self._ended) + max(self._patience, CLOSE_SECONDS)

        while (answer := worker.receive(deadline))["event"] == "failed":
            self._fail(f"W&B failed ({answer['reason']}), so its record is incomplete.")
        if answer["event"] != "finished":
            raise OSError(answer["reason"])

    def _write_offline(self, messages: list[Message]) -> None:
        worker, _ = self._launch()
        self._ask_to_open(worker, "offline", everything=True)
        for message in messages:
            worker.send(message)
        self._expect(worker, "opened")
        self._close_offline(worker)

    def _launch(self) -> tuple[Worker, Message]:
        self._workers.append(worker := Worker(self._files))
        return worker, self._expect(worker, "ready")

    def _ask_to_open(self, worker: Worker, mode: str, everything: bool) -> None:
        options, argv = (self._options, sys.argv) if everything else (self._public_options, None)
        worker.send({"mode": mode, "options": options, "argv": argv, "training_pid": os.getpid()})

    def _expect(self, worker: Worker, event: str) -> Message:
        deadline = time.monotonic() + LAUNCH_SECONDS
        answer = worker.receive(lambda: deadline)
        if answer["event"] != event:
            raise OSError(answer["reason"])
        return answer

    def _follow(self, worker: Worker, everything: bool) -> None:
        """Give the worker the messages so far, and from now on each as it comes."""
        with self._lock:
            self._follower = worker, everything
            for message, private in self._messages:
                if everything or not private:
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


def unsent(
    messages: list[tuple[Message, bool]], everything: bool, failed: set[int], rows: float
) -> list[Message]:
    """What an online worker did not get, could not write, or wrote after the first `rows` rows.

    `failed` counts among the messages that it got. `rows` is infinite if the upload was completed.
    """
    rest, number = [], -1
    for message, private in messages:
        given = everything or not private
        number += given
        if not given or number in failed:
            rest.append(message)
        elif message["kind"] == "row" and rows > 0:
            rows -= 1
        elif rows != math.inf:
            rest.append(message)
    return rest


def confirmed_rows(service_log: Path) -> int:
    """How many rows of history the service has acknowledged. W&B tells this nowhere but in its log."""
    confirmed = pending = 0
    for line in service_log.read_bytes().splitlines():
        with suppress(ValueError):
            entry = json.loads(line)
            if entry.get("msg") == "filestream: sending request":
                pending = entry.get("history_lines", 0)
            elif entry.get("msg") == "filestream: request sent":
                confirmed, pending = confirmed + pending, 0
    return confirmed
