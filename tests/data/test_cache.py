import errno
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from seq2lab.data.cache import cached
from seq2lab.errors import UserError


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path))
    return tmp_path / "corpora"


def writer(content):
    return lambda folder: (folder / "data").write_bytes(content)


def test_an_entry_is_built_once():
    cached("key", writer(b"first"))
    assert (cached("key", writer(b"second")) / "data").read_bytes() == b"first"


@pytest.mark.parametrize("name", ["data", "checksums.json"])
@pytest.mark.parametrize("damage", [None, b"", b"fir\xfft"])
def test_a_damaged_entry_is_built_again(name, damage):
    path = cached("key", writer(b"first")) / name
    path.unlink()
    if damage is not None:
        path.write_bytes(damage)
    assert (cached("key", writer(b"second")) / "data").read_bytes() == b"second"


def test_jobs_that_start_together_share_one_build():
    start, builds = threading.Barrier(4), []

    def build(folder):
        builds.append(folder)
        threading.Event().wait(0.2)
        (folder / "data").write_bytes(b"shared")

    def job(_):
        start.wait()
        return (cached("key", build) / "data").read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == [b"shared"] * 4
    assert len(builds) == 1


def test_a_living_build_is_left_alone_and_a_killed_one_is_cleared_away(entries):
    script = (
        "from seq2lab.data.cache import cached\n"
        "cached('key', lambda folder: ((folder / 'data').write_bytes(b'half'), print(flush=True), input()))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        cached("other", writer(b""))
        assert (entries / "key.partial" / "data").exists()
        job.kill()
    cached("another", writer(b""))
    assert not list(entries.glob("*.partial"))
    assert (cached("key", writer(b"whole")) / "data").read_bytes() == b"whole"


def test_a_full_disk_gives_a_message_and_leaves_nothing(entries):
    def build(folder):
        (folder / "data").write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(UserError, match=r"No space left.*SEQ2LAB_CACHE"):
        cached("key", build)
    assert not [path for path in entries.iterdir() if path.is_dir()]
