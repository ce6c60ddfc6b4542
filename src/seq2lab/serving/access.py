"""Who may use the server. Any web page can make its visitor's browser call a loopback address."""

import secrets
from dataclasses import dataclass

from aiohttp import web

from seq2lab.serving.requests import Refusal

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Access:
    """The names under which the server answers, besides its own address, and the token that it asks for."""

    names: tuple[str, ...] = ()
    token: str | None = None

    def check(self, request: web.Request) -> None:
        host = request.headers.get("Host", "").lower()
        # A page whose name now points to this machine (DNS rebinding) still sends that name.
        own_address, *_ = request.get_extra_info("sockname") or [None]
        if _without_port(host) not in (*LOOPBACK_NAMES, own_address, *map(str.lower, self.names)):
            raise Refusal(403, "The server does not answer under this name. Start it with --allow-host NAME.")
        if request.headers.get("Origin", f"http://{host}").lower() not in (
            f"http://{host}",
            f"https://{host}",
        ):
            raise Refusal(403, "Another site's page may not use this server.")
        if self.token and not secrets.compare_digest(_given_token(request), self.token.encode()):
            raise Refusal(
                401,
                "The token is missing or wrong. Open the address that the server printed, or send the header "
                "Authorization: Bearer TOKEN.",
                {"WWW-Authenticate": "Bearer"},
            )


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if name and port.isdecimal() else host).strip("[]")


def _given_token(request: web.Request) -> bytes:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return (token if scheme.lower() == "bearer" else request.query.get("token", "")).encode(errors="replace")
