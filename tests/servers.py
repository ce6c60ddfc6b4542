"""The real server in a thread, on a free loopback port, and a client for it."""

import asyncio
import http.client
import json
import threading
import time
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import pytest

from seq2lab import Translator

TOKEN = "secret"


class Served(NamedTuple):
    server: Any
    port: int


@contextmanager
def serving(run, port=0, **options):
    web = pytest.importorskip("aiohttp.web")
    from seq2lab.cli.serving.access import Access
    from seq2lab.cli.serving.app import Server

    server, loop = Server(Translator.load(run, "cpu"), options, Access(token=TOKEN)), asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()

    async def start():
        await (runner := web.AppRunner(server.application(), shutdown_timeout=0.1)).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return runner

    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield Served(server, runner.addresses[0][1])
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def post(port, body, headers=None, path="/translate"):
    """The status and the JSON of the answer."""
    headers = {"Authorization": f"Bearer {TOKEN}"} | (headers or {})
    with closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)) as connection:
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
