"""Serve a model: the page of seq2lab explain, live in a browser, and POST /translate for programs.

It needs the extra `serve`. Only this machine can reach it, unless you give --host or --allow-host. Each
request needs the token of the printed address. The variable SEQ2LAB_TOKEN sets a token of your own.

examples:
  seq2lab serve runs/my-run
  curl localhost:8000/translate -H 'Authorization: Bearer TOKEN' -d '{"texts": ["How are you?"]}'
"""

import argparse
import ipaddress
import logging
import socket
from importlib.util import find_spec

from seq2lab.cli import options as shared
from seq2lab.errors import UserError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", **shared.RUN)
    add("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 takes any free one")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="to listen on; 0.0.0.0 for every network")
    purpose = "a further name that clients use, as behind a proxy"
    add("--allow-host", action="append", default=[], metavar="NAME", help=purpose)
    add("--beam-size", type=int, metavar="K", help="unless a request gives one; default: the model's own")
    shared.add_model_arguments(parser)
    shared.add_constraint_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if not find_spec("aiohttp"):
        raise UserError('seq2lab serve needs the extra `serve`. In the checkout, run: pip install ".[serve]"')
    from aiohttp import web

    from seq2lab.cli.serving.access import Access, choose_token, host_name
    from seq2lab.cli.serving.app import Server

    for name in args.allow_host:
        if not host_name(name):
            raise UserError(f"--allow-host takes one name, such as lab.example.org, and not {name!r}.")
    with _listen(args.host, args.port) as listener:
        address, port = listener.getsockname()[:2]
        own = ipaddress.ip_address(address)
        # Those who are given the address of one model must not reach the next that is served there.
        is_shared = not own.is_loopback or args.allow_host
        token = choose_token(f"{address} {port} {args.run.resolve() if is_shared else ''}")
        names = (args.host, *args.allow_host, *([] if own.is_loopback else [socket.gethostname()]))
        server = Server(shared.load_translator(args), shared.search_options(args), Access(token, names))
        host = socket.gethostname() if own.is_unspecified else f"[{address}]" if own.version == 6 else address
        print(f"Open http://{host}:{port}/?token={token} in a browser. Ctrl-C stops the server.", flush=True)
        if not own.is_loopback:
            log.info("The connection is not encrypted. Across a network that you do not trust, use ssh -L.")
        web.run_app(server.application(), sock=listener, print=None, shutdown_timeout=0.2)


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UserError("--port is a number from 0 to 65535.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        remedy = "Choose another --port or --host."
        raise UserError(f"Cannot listen on {host}:{port}: {reason}. {remedy}") from None
