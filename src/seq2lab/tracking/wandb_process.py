"""The training side of a child process that runs `wandb_worker.py`.

The library patches the standard streams and `sys.exit`, keeps its settings for the life of the process,
prompts at a terminal and waits for the network without a limit. A child process has no terminal, and can be
given up on.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

Message = dict[str, Any]

ANSWER_SECONDS = 60.0  # enough for importing W&B, which is slow on a cluster's shared disk


class Worker:
    """One child process. Threads read and write its pipes, so a process that hangs does not block us."""

    def __init__(self, files: Path) -> None:
        environment = os.environ | {
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_SILENT": "true",
            "WANDB_CACHE_DIR": str(files / "cache"),
            "WANDB_DATA_DIR": str(files / "data"),
        }
        environment.pop("WANDB_SERVICE", None)  # another program's service, with that program's settings
        self._scratch = tempfile.mkdtemp(prefix="tmp-", dir=files)
        self.process = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("wandb_worker.py")), self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.gets_private = False  # whether `send` passes private messages on
        self._requests: SimpleQueue[str | None] = SimpleQueue()
        self._answers: SimpleQueue[Message] = SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: Message) -> None:
        if self.gets_private or not message.get("private"):
            self._requests.put(json.dumps(message, default=str))

    def receive(self, deadline: Callable[[], float]) -> Message:
        """The next answer, or the event "timeout". The deadline, in `time.monotonic`, may move meanwhile."""
        while True:
            with suppress(Empty):
                return self._answers.get(timeout=0.1)
            if time.monotonic() >= deadline():
                return {"event": "timeout", "reason": "it does not answer"}

    def expect(self, event: str) -> Message:
        deadline = time.monotonic() + ANSWER_SECONDS
        answer = self.receive(lambda: deadline)
        if answer["event"] != event:
            raise OSError(answer["reason"])
        return answer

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
