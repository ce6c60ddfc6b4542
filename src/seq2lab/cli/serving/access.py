"""Who may use the server. Any user of the machine, and any web page, can call a loopback address."""

import hmac
import ipaddress
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from aiohttp import web
from platformdirs import user_state_path

from seq2lab.cli.serving.requests import Refusal
from seq2lab.errors import UserError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
TOKEN = "SEQ2LAB_TOKEN"


@dataclass(frozen=True)
class Access:
    """The token that the server asks for, and the names under which it answers besides its own address."""

    token: str
    names: tuple[str, ...] = ()

    def check(self, request: web.Request) -> None:
        host = request.headers.get("Host", "").lower()
        # A page whose name now points to this machine (DNS rebinding) still sends that name.
        own_address, *_ = request.get_extra_info("sockname") or [""]
        if host_name(host) not in (*LOOPBACK_NAMES, own_address, *filter(None, map(host_name, self.names))):
            raise Refusal(403, "The server does not answer under this name. Start it with --allow-host NAME.")
        own_origins = f"http://{host}", f"https://{host}"
        if request.headers.get("Origin", own_origins[0]).lower() not in own_origins:
            raise Refusal(403, "Another site's page may not use this server.")
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        given = bearer if scheme.lower() == "bearer" else request.query.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            raise Refusal(
                401,
                "The token is missing or wrong. Open the whole address that seq2lab serve printed. A program "
                "sends the header Authorization: Bearer TOKEN.",
                {"WWW-Authenticate": "Bearer"},
            )


def choose_token(purpose: str) -> str:
    """The user's own token, or one that follows from `purpose` and from a key that only this user can read.

    So a server that is started again has the same token, and its open pages go on working.
    """
    if token := os.environ.get(TOKEN):
        if not re.fullmatch(r"[\w.~-]+", token, re.ASCII):
            raise UserError(f"{TOKEN} goes into an address, so it may hold only letters, digits and -._~")
        return token
    key, path = secrets.token_bytes(32), user_state_path("seq2lab", appauthor=False) / "server.key"
    with suppress(OSError):  # without a home that can be written to, the token lasts until the server stops
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        if kept := path.read_bytes():
            key = kept
        else:
            path.write_bytes(key)
    return hmac.new(key, os.fsencode(purpose), "sha256").hexdigest()[:32]


@lru_cache(64)  # each request asks for the same few
def host_name(host: str) -> str | None:
    """The name or the address in NAME, NAME:PORT or a URL; None if there is none."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    with suppress(ValueError):
        name = (urlsplit(host if "//" in host else f"//{host}").hostname or "").encode("idna").decode()
        return name if re.fullmatch(r"[\w.:-]+", name) else None
    return None
