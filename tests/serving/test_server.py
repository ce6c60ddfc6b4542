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

import pytest
from PIL import Image

from interruptions import posix_only
from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.serving.requests import Question
from servers import post, serving, wait_until

TEXTS = ["The cat sees a dog.", "", "I run. You see 17 cats.", "<b>你好</b>\nthere", "How are you?"]


@pytest.fixture(scope="module")
def served(tiny_run):
    with serving(tiny_run) as each:
        yield each


def hold(served):
    """Keep the model's thread busy until the event is set, so that requests wait together."""
    served.server.worker._thread.submit((free := threading.Event()).wait, 30)
    return free


def test_requests_that_wait_together_are_one_batch_and_each_gets_its_own(served, tiny_run, monkeypatch):
    expected = Translator.load(tiny_run)
    bodies = [{"texts": TEXTS[start:]} for start in range(5)]
    bodies += [{"texts": TEXTS, "beam_size": 1}, {"texts": ["x" * 10_001]}]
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
        wait_until(lambda: len(served.server.worker._waiting) == 8)
        free.set()
    assert first.result()[0] == 200
    *good, bad = (answer.result() for answer in answers)
    for body, (_, answer) in zip(bodies, good, strict=False):
        assert answer["translations"] == expected.translate(body["texts"], beam_size=body.get("beam_size"))
    assert [answer for _, answer in good[:3] if "missing" not in str(answer["warnings"])] == []
    assert "(line 3)" in str(good[0][1]["warnings"]) and "(line 1)" in str(good[2][1]["warnings"])
    assert bad[0] == 400 and "Text 1" in bad[1]["error"]
    assert sorted(map(len, batches)) == [1, 5, 15]


def test_a_client_that_hangs_up_harms_no_other_and_a_full_queue_refuses(served, monkeypatch):
    monkeypatch.setattr(served.server, "limits", served.server.limits._replace(requests=2))
    free, body = hold(served), json.dumps({"texts": ["I run."]})
    with ThreadPoolExecutor(1) as pool:
        with socket.create_connection(("127.0.0.1", served.port)) as leaving:
            head = f"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            leaving.sendall((head + body).encode())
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
    monkeypatch.setattr("seq2lab.serving.app.READING_SECONDS", 0.05)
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


@posix_only
def test_the_command_asks_for_a_token_once_others_may_reach_it(tiny_run):
    arguments = ["serve", str(tiny_run), "--port=0", "--allow-host=class.example", "--beam-size=1"]
    with subprocess.Popen(
        [sys.executable, "-m", "seq2lab", *arguments], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            port, token = re.search(r"//127.0.0.1:(\d+)/\?token=(\S{32}) ", server.stdout.readline()).groups()
            body, host = {"texts": TEXTS}, {"Host": "class.example"}
            assert post(port, body)[0] == post(port, body, {"Authorization": "Bearer é"})[0] == 401
            _, answer = post(port, body, host | {"Authorization": f"Bearer {token}"})
            assert answer["translations"] == Translator.load(tiny_run).translate(TEXTS, beam_size=1)
            with pytest.raises(SystemExit, match="Choose another --port"):
                main(["serve", str(tiny_run), f"--port={port}"])
        finally:
            os.kill(server.pid, signal.SIGINT)
    assert server.returncode == 0


def test_a_batch_that_is_mostly_for_clients_that_have_gone_begins_again(served):
    worker, free = served.server.worker, hold(served)
    sizes, search = [], worker.translator._search_batch

    async def one_stays():
        gone, staying = (
            asyncio.ensure_future(worker.translate(Question(texts, False, {})))
            for texts in (["I run."] * 600, ["I see."])
        )
        await asyncio.sleep(0.05)  # both are in one batch, which waits for the thread
        gone.cancel()
        free.set()
        return await staying

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker.translator, "_search_batch", lambda *a: sizes.append(len(a[0])) or search(*a))
        answer = asyncio.run(one_stays())
    assert answer.translations == worker.translator.translate(["I see."])
    assert sum(sizes) <= 128 + 1
