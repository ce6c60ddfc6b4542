"""Serve a model: the page of seq2lab explain, live in a browser, and POST /translate for programs.

It needs the extra `serve`. Only this machine can reach it, unless you give --host or --allow-host. Then each
request needs a token: that of the variable SEQ2LAB_TOKEN, or else a new one, which is printed.

examples:
  seq2lab serve runs/my-run
  curl localhost:8000/translate -d '{"texts": ["How are you?"]}'
"""

import argparse
import ipaddress
import logging
import os
import re
import secrets
import socket
from importlib.util import find_spec
from pathlib import Path

from seq2lab.cli.translating import add_constraint_arguments, add_model_arguments, search_options
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

TOKEN = "SEQ2LAB_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder or a model folder")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 takes any free one")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="to listen on; 0.0.0.0 for every network")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a further name that clients use")
    add("--beam-size", type=int, metavar="K", help="unless a request gives one; default: the model's own")
    add_model_arguments(parser)
    add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if not find_spec("aiohttp"):
        raise UserError('seq2lab serve needs the extra `serve`. In the checkout, run: pip install ".[serve]"')
    from aiohttp import web

    from seq2lab.serving.access import Access
    from seq2lab.serving.app import Server
    from seq2lab.translator import Translator

    with _listen(args.host, args.port) as listener:
        address, port = listener.getsockname()[:2]
        own = ipaddress.ip_address(address)
        token = _token(is_needed=not own.is_loopback or bool(args.allow_host))
        names = (args.host, *args.allow_host, *([] if own.is_loopback else [socket.gethostname()]))
        server = Server(Translator.load(args.run, args.device), search_options(args), Access(names, token))
        host = socket.gethostname() if own.is_unspecified else f"[{address}]" if own.version == 6 else address
        query = "" if not token else f"?token=${TOKEN}" if os.environ.get(TOKEN) else f"?token={token}"
        print(f"Open http://{host}:{port}/{query} in a browser. Ctrl-C stops the server.", flush=True)
        if not own.is_loopback:
            log.info("The connection is not encrypted. Across a network that you do not trust, use ssh -L.")
        web.run_app(
            server.application(),
            sock=listener,
            print=None,
            access_log=None,  # it would hold the token
            shutdown_timeout=1,
        )


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UserError("--port is a number from 0 to 65535.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UserError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
        ) from None


def _token(is_needed: bool) -> str | None:
    if not (token := os.environ.get(TOKEN)):
        return secrets.token_urlsafe(24) if is_needed else None
    if not re.fullmatch(r"[\w.~-]+", token, re.ASCII):
        raise UserError(f"{TOKEN} goes into an address, so it may hold only letters, digits and -._~")
    return token
