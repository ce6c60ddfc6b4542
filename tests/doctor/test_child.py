"""The doctor's child process may fail in any way, and nothing private is told of it."""

import os
import signal
import time
from pathlib import Path

import pytest

from interruptions import posix_only
from seq2lab.cli.doctor.child import Child, Failure, OutOfTime
from seq2lab.cli.doctor.privacy import public_line


@posix_only
def test_calls_go_on_after_a_crash_a_hang_and_an_error(monkeypatch, capfd):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with Child(time.monotonic() + 600, gpu=1) as child:
        with pytest.raises(Failure, match=r"crashed \(killed"):
            child.call(signal.raise_signal, signal.SIGKILL)
        hung = child.call(os.getpid)
        with monkeypatch.context() as patch, pytest.raises(Failure, match="hung"):
            patch.setattr("seq2lab.cli.doctor.child.CALL_SECONDS", 0.05)
            child.call(time.sleep, 600)
        with pytest.raises(ProcessLookupError):
            os.kill(hung, 0)
        child.call(os.write, 2, b"a library's warning")
        assert [child.call(os.getenv, name) for name in ("CUDA_VISIBLE_DEVICES", "WORLD_SIZE")] == ["5", None]
        with pytest.raises(Failure, match=r"^FileNotFoundError: .*No such file or directory: \(withheld\)$"):
            child.call(os.stat, "/nowhere/my secret project/corpus")
        child.deadline = time.monotonic() + 0.05
        for _ in range(2):
            with pytest.raises(OutOfTime):
                child.call(time.sleep, 600)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "private",
    [
        "/srv/Jane Q Doe/runs",
        r"C:\Users\someone\x.dll",
        "JDoe",
        "node17",
        "hunter2 again",
        "https://wandb.example.org",
        "someone@example.org",
        "10.1.2.3",
        "0123456789abcdef0123456789abcdef01234567",
        "GPU-8f6e1c2a-0b1d-4c5e-9a7b-123456789abc",
    ],
)
def test_a_message_keeps_its_sense_and_loses_what_is_private(private, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: "/srv/Jane Q Doe")
    monkeypatch.setattr("getpass.getuser", lambda: "jdoe")
    monkeypatch.setattr("socket.gethostname", lambda: "node17")
    monkeypatch.setenv("ANY_PASSWORD", "hunter2 again")
    said = public_line(f"CUDA error: CUBLAS_STATUS_NOT_INITIALIZED at {private} in step 3\nA second line")
    assert said == "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED at (withheld) in step 3"
