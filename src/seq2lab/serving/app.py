"""The server's routes: GET / for the page, POST /explain for that page, and POST /translate for programs."""

import asyncio
import threading
from dataclasses import replace
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from seq2lab import explaining
from seq2lab.data.losses import lost_in_translation
from seq2lab.data.notices import LOST, Notices
from seq2lab.data.sentences import join_sentences
from seq2lab.errors import UserError
from seq2lab.report.page import build_page
from seq2lab.search.options import OPTIONS, Options, choose_options
from seq2lab.serving.access import Access
from seq2lab.serving.requests import IMAGES, MAX_PICTURE_BYTES, MAX_REQUESTED_BEAM, TEXTS, Question, Refusal
from seq2lab.serving.worker import Abandoned, Worker
from seq2lab.translator import Translator

READING_SECONDS = 30  # for a request's body to arrive
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # the page's address may hold the token
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Server:
    """`options` are keywords of `Translator.search`."""

    def __init__(self, translator: Translator, options: dict[str, Any], access: Access) -> None:
        translator.search([], **options)  # a wrong setting is refused before the server listens
        self.translator, self.access = translator, access
        self.limits = IMAGES if translator.model.spec.source.kind == "pictures" else TEXTS
        searching = {name: value for name, value in options.items() if name in OPTIONS}
        self.options = choose_options(searching, translator.model.spec.search)
        self.worker = Worker(translator, options)
        self.open_requests = 0
        empty = explaining.explanation(translator, [], [], self.options, Notices())
        form = {
            "has_tags": translator.model.spec.source.tags,
            "most_beam_size": explaining.MAX_BEAM_SIZE,
            "most_picture_bytes": MAX_PICTURE_BYTES,
        }
        self.html = build_page("explain", empty | form, live=True)

    def application(self) -> web.Application:
        async def close(_: web.Application) -> None:
            self.worker.close()

        app = web.Application(
            middlewares=[self.guarded],
            client_max_size=self.limits.body_bytes,
            # The handler of a client that has hung up is cancelled.
            handler_args={"auto_decompress": False, "handler_cancellation": True},
        )
        app.router.add_get("/", self.page)
        app.router.add_post("/explain", self.explain)
        app.router.add_post("/translate", self.translate)
        app.on_cleanup.append(close)
        return app

    @web.middleware
    async def guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Every refusal is JSON with the key "error"."""
        self.open_requests += 1
        try:
            self.access.check(request)
            if self.open_requests > self.limits.requests:
                message = f"The server is busy: {self.limits.requests} requests are open. Try again shortly."
                raise Refusal(503, message, {"Retry-After": "1"})
            response = await handler(request)
        except Refusal as error:
            response = web.json_response({"error": str(error)}, status=error.status, headers=error.headers)
        except UserError as error:
            response = web.json_response({"error": str(error)}, status=400)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            message = "The server has the page GET / and, for programs, POST /translate."
            response = web.json_response({"error": message}, status=error.status)
        finally:
            self.open_requests -= 1
        response.headers.update(HEADERS)
        return response

    async def page(self, request: web.Request) -> web.Response:
        return web.Response(text=self.html, content_type="text/html")

    async def translate(self, request: web.Request) -> web.Response:
        question = await self._read(request, MAX_REQUESTED_BEAM)
        translations, warnings = await self.worker.translate(question)
        return web.json_response(
            {"translations": translations} | ({"warnings": warnings} if warnings else {})
        )

    async def explain(self, request: web.Request) -> web.Response:
        question = await self._read(request, explaining.MAX_BEAM_SIZE)
        if len(question.sources) != 1:
            raise UserError("The page explains one source at a time.")
        gone = threading.Event()  # the page drops its request at each keystroke
        try:
            return web.json_response(await self.worker.call(self._explained, question, gone))
        finally:
            gone.set()

    async def _read(self, request: web.Request, widest_beam: int) -> Question:
        try:
            if (request.content_length or 0) > self.limits.body_bytes:
                raise web.HTTPRequestEntityTooLarge(self.limits.body_bytes, request.content_length or 0)
            body = await asyncio.wait_for(request.read(), READING_SECONDS)
        except web.HTTPRequestEntityTooLarge:
            raise Refusal(
                413, f"A request may have {self.limits.body_bytes / 1e6:g} MB. Send less."
            ) from None
        except asyncio.TimeoutError:
            raise Refusal(408, f"The request did not arrive within {READING_SECONDS} seconds.") from None
        question = Question.parse(body, self.limits)
        size = question.options.get("beam_size", 1)
        if type(size) is not int or not 1 <= size <= widest_beam:
            raise UserError(f"beam_size must be a whole number from 1 to {widest_beam}.")
        checked = choose_options(question.options, self.translator.model.spec.search)
        return replace(question, options={name: getattr(checked, name) for name in question.options})

    def _explained(self, question: Question, gone: threading.Event) -> dict[str, Any]:
        """Greedy search beside the chosen beam, for each sentence that `translate` would make of the text."""

        def stop_if_abandoned() -> None:
            if gone.is_set():
                raise Abandoned

        self.worker.choose_threads(question, 1)
        options: Options = replace(self.options, **question.options)
        sizes, notices = sorted({1, min(options.beam_size, explaining.MAX_BEAM_SIZE)}), Notices()
        with question.items(self.translator.model.source) as items:
            if options.split_sentences:
                items = self.translator.sentences(items[0])
            record = explaining.explanation(
                self.translator, items, sizes, options, notices, stop_if_abandoned
            )
        output = join_sentences([each["beams"][-1]["text"] for each in record["sentences"]])
        if self.translator.translates and lost_in_translation(question.sources[0], output):
            notices.add(LOST, 0)
        return {"output": output, "record": record, "warnings": notices.take()}
