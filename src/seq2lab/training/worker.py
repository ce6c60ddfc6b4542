"""The program of a process that `Workers` has started. Its orders are one line of standard input."""

import json
import os
import signal
import sys
import threading
import time


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C reaches every process of a console
    orders = json.loads(sys.stdin.readline())
    # Not at the top, because these take seconds, for which the sender of the orders would have to wait.
    from seq2lab.config.job import Job
    from seq2lab.errors import UserError
    from seq2lab.training.launch import Place
    from seq2lab.training.meeting import Meeting
    from seq2lab.training.run import run_job

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        run_job(Job(**orders["job"]), Place(**orders["place"]), Meeting(**orders["meeting"]))
    except UserError:
        sys.exit(1)  # the first process of the node has met the same error, and reports it


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    time.sleep(1)  # another node may still be reading this process's last message
    os._exit(0)
