"""The routes: the page GET /, its own GET /settings and POST /explain, and POST /translate for programs."""

import asyncio
import logging
import secrets
from dataclasses import replace
from html import escape
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from seq2lab.analysis import explaining
from seq2lab.cli.serving.access import Access
from seq2lab.cli.serving.requests import IMAGES, TEXTS, Question, Refusal, units
from seq2lab.cli.serving.worker import ModelThread
from seq2lab.data.notices import Notices
from seq2lab.data.sentences import join_sentences
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator
from seq2lab.report.page import build_page
from seq2lab.search.options import OPTIONS, WIDEST_EXPLAINED, Options, choose_options
from seq2lab.search.stopping import Stopped

log = logging.getLogger(__name__)
# aiohttp would log requests, and quote a malformed one, with their tokens.
_SILENT = logging.getLogger(f"{__name__}.aiohttp")
_SILENT.disabled = True

MAX_REQUESTED_BEAM = 32
MAX_PICTURE_BYTES = 15_000_000  # for the page; in base64 it fits a request
READING_SECONDS = 30  # for a request's body to arrive
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # the page's address may hold the token
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
REFUSED_PAGE = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<title>seq2lab</title><body style="font: 1rem/1.5 system-ui; margin: 1.5rem"><h1>seq2lab</h1><p>{}"""


class Server:
    """`options` are keywords of `Translator.search`."""

    def __init__(self, translator: Translator, options: dict[str, Any], access: Access) -> None:
        translator.search([], **options)  # a wrong setting is refused before the server listens
        self.translator, self.access = translator, access
        self.limits = TEXTS if translator.task.reads_text else IMAGES
        searching = {name: value for name, value in options.items() if name in OPTIONS}
        self.options = choose_options(searching, translator.model.spec.search)
        self.worker = ModelThread(translator, options)
        self.open_requests = 0
        empty = explaining.explanation(translator, [], [], self.options, Notices())
        self.page_settings: dict[str, Any] = empty | {
            "has_tags": translator.model.spec.source.tags,
            "most_beam_size": WIDEST_EXPLAINED,
            "most_picture_bytes": MAX_PICTURE_BYTES,
            "server": secrets.token_hex(8),  # by which an open page knows of a restart
        }
        self.html = build_page("explain", self.page_settings, live=True)

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[self.guarded],
            client_max_size=self.limits.body_bytes,
            handler_args={
                "auto_decompress": False,
                "handler_cancellation": True,  # when its client hangs up
                "logger": _SILENT,
                "access_log": None,
            },
        )
        app.router.add_get("/", self.page)
        app.router.add_get("/settings", self.settings)
        app.router.add_post("/explain", self.explain)
        app.router.add_post("/translate", self.translate)
        app.on_shutdown.append(self.worker.close)
        return app

    @web.middleware
    async def guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.open_requests += 1
        try:
            self.access.check(request)
            if self.open_requests > self.limits.requests:
                message = f"The server is busy: {self.limits.requests} requests are open. Try again shortly."
                raise Refusal(503, message, {"Retry-After": "1"})
            response = await handler(request)
        except Exception as error:
            response = _refused(request, _as_refusal(error))
        finally:
            self.open_requests -= 1
        response.headers.update(HEADERS)
        return response

    async def page(self, request: web.Request) -> web.Response:
        return web.Response(text=self.html, content_type="text/html")

    async def settings(self, request: web.Request) -> web.Response:
        return web.json_response(self.page_settings)

    async def translate(self, request: web.Request) -> web.Response:
        question = await self._read(request, MAX_REQUESTED_BEAM)
        work = question.work(self.translator, question.options.get("beam_size", self.options.beam_size))
        texts, warnings = await self.worker.translate(question, work)
        return web.json_response({"translations": texts} | ({"warnings": warnings} if warnings else {}))

    async def explain(self, request: web.Request) -> web.Response:
        question = await self._read(request, WIDEST_EXPLAINED)
        if len(question) != 1 or question.phrases:
            raise UserError("The page explains one source at a time, without phrases.")
        return web.json_response(await self.worker.call(lambda: self._explained(question)))

    async def _read(self, request: web.Request, widest_beam: int) -> Question:
        too_large = Refusal(413, f"A request may have {self.limits.body_bytes / 1e6:g} MB. Send less.")
        if (request.content_length or 0) > self.limits.body_bytes:
            raise too_large
        has_arrived = request.content.is_eof()  # then it needs no timer, which costs a task
        try:
            body = await asyncio.wait_for(request.read(), None if has_arrived else READING_SECONDS)
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except asyncio.TimeoutError:
            raise Refusal(408, f"The request did not arrive within {READING_SECONDS} seconds.") from None
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise UserError("The request is cut short or malformed.") from None
        question = Question.parse(body, self.limits)
        size = question.options.get("beam_size", 1)
        if type(size) is not int or not 1 <= size <= widest_beam:
            raise UserError(f"beam_size must be a whole number from 1 to {widest_beam}.")
        checked = question.options and choose_options(question.options, self.translator.model.spec.search)
        options = {name: getattr(checked, name) for name in question.options}
        return replace(
            question, texts=[*self.translator.tagged(question.texts, question.tags)], options=options
        )

    def _explained(self, question: Question) -> dict[str, Any]:
        """Greedy search beside the chosen beam, for each sentence that `translate` would make of the text."""
        translator, noun = self.translator, self.page_settings["source_noun"]
        options: Options = replace(self.options, **question.options)
        size, notices = min(options.beam_size, WIDEST_EXPLAINED), Notices(noun, remedies=False)
        question.work(translator, size)
        self.worker.choose_threads(question, 1)
        with question.items() as [item]:
            parts = units(translator, item)
            record = explaining.explanation(translator, parts, sorted({1, size}), options, Notices(noun))
            # The output and the warnings are those of `translate`.
            searching = self.worker.options | question.options | {"beam_size": size}
            outputs = translator.translate(parts, notices=notices, **searching)
        return {"output": join_sentences(outputs), "record": record, "warnings": notices.take()}


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, UserError):
        return Refusal(400, str(error))
    if isinstance(error, web.HTTPNotFound | web.HTTPMethodNotAllowed):
        return Refusal(error.status, "The server has the page GET / and, for programs, POST /translate.")
    if isinstance(error, Stopped):
        return Refusal(503, "The server is stopping.")
    log.error("A request failed.", exc_info=error)
    return Refusal(500, "The server failed. Its terminal says why.")


def _refused(request: web.Request, refusal: Refusal) -> web.Response:
    """A page for a browser, and otherwise JSON with the key "error"."""
    status, headers = refusal.status, refusal.headers
    if request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
        page = REFUSED_PAGE.format(escape(str(refusal)))
        return web.Response(text=page, content_type="text/html", status=status, headers=headers)
    return web.json_response({"error": str(refusal)}, status=status, headers=headers)
