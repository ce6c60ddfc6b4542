import threading

import pytest

from seq2lab.cli.lines import arrived_windows


def test_a_window_holds_what_has_arrived_and_waits_for_no_more():
    answered = threading.Event()

    def lines():
        yield "first"
        assert answered.wait(30)
        yield "second"
        raise ValueError("damaged")

    windows = arrived_windows(lines(), 10)
    assert next(windows) == ["first"]
    answered.set()
    assert next(windows) == ["second"]
    with pytest.raises(ValueError, match="damaged"):
        next(windows)


def test_lines_that_come_quickly_fill_whole_windows(monkeypatch):
    monkeypatch.setattr("seq2lab.cli.lines.GATHERING_SECONDS", 30)
    assert list(arrived_windows("abcde", 2)) == [["a", "b"], ["c", "d"], ["e"]]
