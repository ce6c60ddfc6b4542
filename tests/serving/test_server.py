"""The server, over real connections to a loopback port of its own."""

import asyncio
import base64
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from PIL import Image

from interruptions import posix_only
from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.cli.serving.requests import Question
from seq2lab.search.scoring import Scoring
from servers import TOKEN, post, serving, wait_until

TEXTS = ["The cat sees a dog.", "", "I run. You see 17 cats.", "<b>你好</b>\nthere", "How are you?"]


@pytest.fixture(scope="module")
def served(tiny_run):
    with serving(tiny_run) as each:
        yield each


def hold(served):
    """Keep the model's thread busy until the event is set, so that requests wait together."""
    served.server.worker._thread.submit((free := threading.Event()).wait, 30)
    return free


def send(port, body, path="/translate", length=None):
    """The open connection of a request whose answer is never read."""
    content, connection = json.dumps(body), socket.create_connection(("127.0.0.1", int(port)))
    head = (
        f"POST {path}?token={TOKEN} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(content)}"
    )
    connection.sendall(f"{head}\r\n\r\n{content}".encode())
    return connection


def test_requests_that_wait_together_are_one_batch_and_each_gets_its_own(served, tiny_run, monkeypatch):
    expected = Translator.load(tiny_run)
    bodies = [{"texts": TEXTS[start:]} for start in range(5)]
    bodies += [{"texts": TEXTS, "beam_size": 1}]
    batches, translate = [], served.server.translator.translate
    monkeypatch.setattr(
        served.server.translator,
        "translate",
        lambda texts, **rest: batches.append(texts) or translate(texts, **rest),
    )
    free = hold(served)
    with ThreadPoolExecutor(8) as pool:
        first = pool.submit(post, served.port, {"texts": ["I see."], "beam_size": 3})
        wait_until(lambda: served.server.worker._waiting)
        answers = [pool.submit(post, served.port, body) for body in bodies]
        wait_until(lambda: len(served.server.worker._waiting) == 7)
        bad = post(served.port, {"texts": ["x" * 10_001]})
        free.set()
    assert first.result()[0] == 200
    good = [answer.result() for answer in answers]
    for body, (_, answer) in zip(bodies, good, strict=False):
        assert answer["translations"] == expected.translate(body["texts"], beam_size=body.get("beam_size"))
    assert [answer for _, answer in good[:3] if "missing" not in str(answer["warnings"])] == []
    assert "text 3" in str(good[0][1]["warnings"]) and "text 1" in str(good[2][1]["warnings"])
    assert bad[0] == 400 and "Text 1" in bad[1]["error"]
    assert sorted(map(len, batches)) == [1, 5, 15]


def test_a_client_that_hangs_up_harms_no_other_and_a_full_queue_refuses(served, monkeypatch):
    monkeypatch.setattr(served.server, "limits", served.server.limits._replace(requests=2))
    free = hold(served)
    with ThreadPoolExecutor(1) as pool:
        with send(served.port, {"texts": ["I run."]}):
            staying = pool.submit(post, served.port, {"texts": ["I see."]})
            wait_until(lambda: len(served.server.worker._waiting) == 2)
            assert post(served.port, {"texts": ["I see."]})[0] == 503
        wait_until(lambda: served.server.open_requests == 1)
        free.set()
    assert staying.result()[1]["translations"] == served.server.translator.translate(["I see."])
    assert served.server.worker._waiting == []


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        ({"texts": ["a"]}, {"Host": "example.org"}, 403, "--allow-host"),
        ({"texts": ["a"]}, {"Host": "localhost.example.org:80"}, 403, "--allow-host"),
        ({"texts": ["a"]}, {"Origin": "https://example.org"}, 403, "Another site"),
        ({"texts": ["a"]}, {"Origin": "http://127.0.0.1:1"}, 403, "Another site"),
        ({"texts": ["a"]}, {"Origin": "null"}, 403, "Another site"),
        ({"texts": ["a"] * 1001}, {}, 413, "1,000 texts"),
        ({"texts": ["the cat sees a dog " * 100] * 9, "beam_size": 32}, {}, 413, "500,000 steps"),
        ({"texts": ["I run. " * 1000] * 99}, {}, 413, "500,000 steps"),
        ({"texts": ["a"]}, {"Authorization": "Bearer é"}, 401, "token"),
        (b"", {"Content-Length": "9999999999"}, 413, "1 MB"),
        ({"texts": ["a"], "beam_size": 33}, {}, 400, "1 to 32"),
        ({"texts": ["a"], "beam_size": True}, {}, 400, "1 to 32"),
        ({"texts": ["a"], "length_penalty": -1}, {}, 400, "length penalty"),
        ({"texts": ["a"], "beam": 2}, {}, 400, "beam_size"),
        ({"texts": "a"}, {}, 400, "list of texts"),
        ({"images": ["a"]}, {}, 400, "list of texts"),
        (b"[" * 100_000, {}, 400, "not JSON"),
        (b'{"texts": ["\xe9"]}', {}, 400, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_cause(served, body, headers, status, message):
    found, answer = post(served.port, body, headers)
    assert found == status and message in answer["error"]


def test_a_body_that_stops_halfway_is_given_up_and_frees_its_place(served, monkeypatch):
    monkeypatch.setattr("seq2lab.cli.serving.app.READING_SECONDS", 0.05)
    status, answer = post(served.port, b'{"texts": [', {"Content-Length": "100"})
    assert status == 408 and "did not arrive" in answer["error"]
    assert served.server.open_requests == 0


def test_json_as_windows_saves_it_and_half_an_emoji_are_read(served):
    body = json.dumps({"texts": ["I see."]})
    answers = [post(served.port, body.encode(each)) for each in ("utf-8", "utf-8-sig", "utf-16")]
    assert answers == [(200, answers[0][1])] * 3
    assert post(served.port, {"texts": ["I see \ud83d."]})[0] == 200


def test_pictures_come_in_the_request_and_never_by_name(run_of, tmp_path):
    Image.new("RGB", (40, 30), "red").save(path := tmp_path / "red.png")
    Image.effect_noise((64, 64), 50).save(noise := io.BytesIO(), "png")
    good, cut = (base64.b64encode(each).decode() for each in (path.read_bytes(), noise.getvalue()[:2000]))
    with serving(run_of("captioning")) as served:
        _, answer = post(served.port, {"images": [good, f"data:image/png;base64,{good}"]})
        assert answer["translations"] == served.server.translator.translate([path]) * 2
        for body in ({"texts": [str(path)]}, {"images": [str(path)]}, {"images": [path.as_uri()]}):
            assert post(served.port, body)[0] == 400
        assert post(served.port, {"images": [good, cut]})[1]["error"].startswith("Image 2 is damaged")


def test_huge_pictures_are_refused_by_their_headers_and_a_photo_is_not(run_of):
    def encoded(mode, size, kind):
        Image.new(mode, size).save(file := io.BytesIO(), kind)
        return base64.b64encode(file.getvalue()).decode()

    with serving(run_of("captioning")) as served:
        status, answer = post(served.port, {"images": [encoded("1", (5000, 5000), "png")] * 2})
        assert status == 413 and "40 megapixels" in answer["error"]
        assert post(served.port, {"images": [encoded("L", (8000, 6000), "jpeg")]})[0] == 200


def test_a_line_break_ends_a_sentence(served):
    text, lines = "The cat is small\r\n\nI run", ["The cat is small", "I run"]
    expected = " ".join(served.server.translator.translate(lines))
    _, answer = post(served.port, {"texts": [text]})
    assert answer["translations"] == [expected] and "line break" in str(answer["warnings"])
    _, answer = post(served.port, {"texts": [text]}, path="/explain")
    assert [each["text"] for each in answer["record"]["sentences"]] == lines
    assert answer["output"] == expected


def test_a_warning_names_only_what_the_server_has(served, monkeypatch):
    monkeypatch.setattr("seq2lab.inference.searching.EXTRA_LENGTH", 2)
    monkeypatch.setattr("seq2lab.sources.text.TextSource.output_limit", lambda *_: 0)
    for path, place in (("/translate", "text 1"), ("/explain", "sentence 1")):
        warnings = " ".join(post(served.port, {"texts": ["I run."]}, path=path)[1]["warnings"])
        assert "length limit" in warnings and place in warnings
        assert "--" not in warnings and "line" not in warnings
    _, answer = post(served.port, {"texts": ["I run. " + "the cat " * 150]}, path="/explain")
    assert answer["error"].startswith("Sentence 2 has")


@pytest.mark.parametrize("path", ["/translate", "/explain"])
def test_a_search_stops_at_the_next_step_once_its_client_has_left(tiny_run, monkeypatch, path):
    steps, searching, left = [], threading.Event(), threading.Event()

    def constrain(scoring, log_probs, prefixes, length, own=Scoring.constrain):
        steps.append(len(log_probs))
        searching.set()
        left.wait(30)
        return own(scoring, log_probs, prefixes, length)

    with serving(tiny_run, min_length=50) as served, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Scoring, "constrain", constrain)
        free, is_batched = hold(served), path == "/translate"
        with send(served.port, {"texts": ["I run. I see. You run."]}, path):
            wait_until(lambda: served.server.open_requests == 1)
            staying = pool.submit(post, served.port, {"texts": ["I see."]})
            wait_until(lambda: len(served.server.worker._waiting) == 1 + is_batched)
            free.set()
            searching.wait(30)
        wait_until(lambda: served.server.open_requests == 1)
        left.set()
        translations, taken = staying.result()[1]["translations"], len(steps)
        assert translations == served.server.translator.translate(["I see."], min_length=50)
    assert taken == 1 + (len(steps) - taken)  # one step for the client that left


def test_those_who_stay_get_their_answers_when_a_batch_begins_again(served):
    worker = served.server.worker

    async def one_stays(free):
        gone, staying = (
            asyncio.ensure_future(worker.translate(Question(texts, [], {}), work))
            for texts, work in ((["I run."] * 600, 0.6), (["I see."], 0.001))
        )
        await asyncio.sleep(0.05)  # both are in one batch, which waits for the thread
        gone.cancel()
        free.set()
        return await staying

    with pytest.MonkeyPatch.context() as patch:
        done, search = [], worker.translator._search_batch
        patch.setattr(worker.translator, "_search_batch", lambda *a: done.append(search(*a)) or done[-1])
        answer = asyncio.run(one_stays(hold(served)))
    assert answer.translations == worker.translator.translate(["I see."])
    assert list(map(len, done)) == [1]


def test_neither_a_malformed_request_nor_a_hang_up_is_logged(served, caplog):
    caplog.set_level("INFO")
    chunked = "Host: localhost\r\nTransfer-Encoding: chunked\r\n\r\nnonsense"
    for rest in (
        " x HTTP/1.1\r\n",
        f" HTTP/1.1\r\nAuthorization Bearer {TOKEN}\r\n",
        f" HTTP/1.1\r\n{chunked}",
    ):
        with socket.create_connection(("127.0.0.1", served.port)) as connection:
            connection.sendall(f"POST /translate?token={TOKEN}{rest}\r\n".encode())
            assert b" 400 " in connection.recv(100)
    with send(served.port, {"texts": []}, length=100):
        wait_until(lambda: served.server.open_requests == 1)
    wait_until(lambda: served.server.open_requests == 0)
    assert post(served.port, {"texts": ["I see."]})[0] == 200
    assert caplog.text == ""


@pytest.fixture
def started(tiny_run, tmp_path, monkeypatch, capsys):
    """Runs the command up to where it would listen. Gives the printed token, and the server's `Access`."""
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    apps, web = [], pytest.importorskip("aiohttp.web")
    monkeypatch.setattr(web, "run_app", lambda app, **_: apps.append(app))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def start(*arguments, run=tiny_run):
        main(["serve", str(run), f"--port={port}", *arguments])
        return re.search(r"\?token=(\S+) ", capsys.readouterr().out)[1], apps[-1].middlewares[
            0
        ].__self__.access

    return start


@posix_only
def test_the_address_always_has_a_token_that_outlasts_a_restart(started, tiny_run, tmp_path, monkeypatch):
    token, access = started()
    assert token == access.token == started("--beam-size=2")[0]
    [key] = tmp_path.rglob("server.key")
    assert key.stat().st_mode & 0o077 == 0
    shared = [started("--allow-host=a.example", run=run)[0] for run in (tiny_run, tiny_run / "model")]
    key.unlink()
    assert len({token, *shared, started()[0]}) == 4
    monkeypatch.setenv("SEQ2LAB_TOKEN", "classroom")
    assert started()[0] == "classroom"


@pytest.mark.parametrize("name", ["Class.example:8443", "https://class.example/"])
def test_an_allowed_host_may_come_with_its_port(started, name):
    token, access = started(f"--allow-host={name}")
    headers = {"Host": "class.example:8443", "Authorization": f"Bearer {token}"}
    access.check(SimpleNamespace(headers=headers, get_extra_info={}.get))
    with pytest.raises(SystemExit, match="takes one name"):
        started("--allow-host=*.example")


@posix_only
def test_ctrl_c_ends_the_command_in_the_middle_of_a_search(tiny_run):
    command = [sys.executable, "-m", "seq2lab", "serve", str(tiny_run), "--port=0", "--min-length=10000"]
    environment = os.environ | {"SEQ2LAB_TOKEN": TOKEN}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            port = re.search(r"//127.0.0.1:(\d+)/", server.stdout.readline())[1]
            assert post(port, {"texts": []}, {"Authorization": ""})[0] == 401
            with pytest.raises(SystemExit, match="Choose another --port"):
                main(["serve", str(tiny_run), f"--port={port}"])
            with send(port, {"texts": ["I run."] * 500, "beam_size": 32}) as waiting:  # hours of work
                assert post(port, {"texts": "later"})[0] == 400
                server.send_signal(signal.SIGINT)
                assert b" 503 " in waiting.recv(100)
            assert server.communicate(timeout=60)[1] == ""
        finally:
            server.kill()
    assert server.returncode == 0


def test_the_next_batch_waits_for_the_client_that_has_just_been_answered(served, monkeypatch):
    worker, batches, search = served.server.worker, [], served.server.worker._search
    monkeypatch.setattr("seq2lab.cli.serving.worker.RETURN_SECONDS", 1)
    monkeypatch.setattr(worker, "_search", lambda batch: batches.append(len(batch)) or search(batch))
    free, body = hold(served), {"texts": ["I run."]}
    with ThreadPoolExecutor(2) as pool:
        pool.submit(lambda: [post(served.port, body) for _ in range(2)])
        wait_until(lambda: worker._waiting)
        pool.submit(post, served.port, body)
        wait_until(lambda: len(worker._waiting) == 2)
        free.set()
    assert batches == [1, 2]
