"""A wait shows a bar on a terminal and whole lines in a log."""

import io
import logging
import threading

import pytest

from seq2lab.core import progress
from seq2lab.core.progress import AboveBars, Progress


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def write(self, text):
        self.written.set()
        return super().write(text)


def stderr(monkeypatch, is_terminal, delay=0):
    monkeypatch.setattr("sys.stderr", stream := Stream(is_terminal))
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.delitem(progress.sys.modules, "ipykernel", raising=False)
    return stream


def say(stream, message):
    AboveBars(stream).emit(logging.makeLogRecord({"msg": message}))


def test_a_log_gets_whole_lines_while_one_step_is_at_work(monkeypatch):
    stream = stderr(monkeypatch, is_terminal=False)
    with Progress("Training", 2000, "steps", initial=1500):
        assert stream.written.wait(60)
        say(stream, "A message")
    assert stream.getvalue().startswith("Training: 1,500 of 2,000 steps [00:")
    assert stream.getvalue().endswith("]\nA message\n") and "\r" not in stream.getvalue()


def test_a_terminal_gets_a_bar_that_gives_way_to_messages_and_is_wiped(monkeypatch):
    stream = stderr(monkeypatch, is_terminal=True)
    with Progress("Training", 4, "steps", initial=1):
        assert stream.written.wait(60)
        say(stream, "A message")
    *drawn, last, rest = stream.getvalue().split("\r")
    assert drawn[1].startswith("Training:  25%|") and "A message\n" in drawn
    assert last.isspace() and not rest


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_short_wait_shows_nothing(monkeypatch, is_terminal):
    stream = stderr(monkeypatch, is_terminal, delay=3600)
    for _ in progress.progress("ab", "Reading"):
        say(stream, "A message")
    assert stream.getvalue() == "A message\n" * 2


def test_a_further_rank_shows_nothing(monkeypatch, caplog):
    stream = stderr(monkeypatch, is_terminal=False)
    with caplog.at_level(logging.ERROR, "seq2lab"), Progress("Loading"):
        assert not stream.written.wait(0.1)
