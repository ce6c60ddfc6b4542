"""The one thread that uses the model. Requests that wait for it together are translated as one batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

import torch

from seq2lab.accelerate import weights_reused
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.serving.requests import Question
from seq2lab.translator import Translator

T = TypeVar("T")

MOST_SOURCES = 2000  # a batch takes no further request once it has so many
# A batch waits for as long as requests keep coming, in up to so many pauses of so many seconds.
GATHERINGS, GATHERING_SECONDS = 8, 0.001
# Below so many texts times parameters, a step is too short to gain from being split among a CPU's threads.
LEAST_FOR_THREADS = 100_000_000


class Answer(NamedTuple):
    """A request's translations, and the warnings about its lines."""

    translations: list[str]
    warnings: list[str]


class Abandoned(Exception):
    """Ends work in the model's thread that nobody waits for."""


class _Waiting(NamedTuple):
    question: Question
    answer: "asyncio.Future[Answer]"  # cancelled if the client hangs up


class _EachRequests(Notices):
    """Hands a notice about a line of the batch to the request that the line came from."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[Notices, int]] = []

    def add(self, message: str, index: int) -> None:
        notices, own_index = self.lines[index]
        notices.add(message, own_index)


class Worker:
    """`options` are the server's own for the search. A request's options replace them."""

    def __init__(self, translator: Translator, options: dict[str, Any]) -> None:
        self.translator, self.options = translator, options
        self._reuse = weights_reused()  # for the thread's whole life, since these weights never change
        self._thread = ThreadPoolExecutor(1, "seq2lab model", initializer=self._reuse.__enter__)
        self._parameters = sum(each.numel() for each in translator.model.network.parameters())
        self._all_threads = torch.get_num_threads()
        self._waiting: list[_Waiting] = []
        self._batching: asyncio.Task[None] | None = None

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def translate(self, question: Question) -> Answer:
        waiting = _Waiting(question, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        if not self._batching or self._batching.done():
            self._batching = asyncio.create_task(self._answer_all())
        try:
            return await waiting.answer
        finally:
            self._waiting = [each for each in self._waiting if each is not waiting]

    def choose_threads(self, question: Question, sources: int) -> None:
        """Call this in the model's thread."""
        is_small = not question.are_pictures and sources * self._parameters < LEAST_FOR_THREADS
        if (threads := 1 if is_small else self._all_threads) != torch.get_num_threads():
            torch.set_num_threads(threads)

    def close(self) -> None:
        self._thread.submit(self._reuse.__exit__, None, None, None)
        self._thread.shutdown(wait=False)

    async def _answer_all(self) -> None:
        while batch := await self._next_batch():
            try:
                outcomes = await self.call(self._search, batch)
            except Abandoned:  # those that still wait are in the next batch
                continue
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)

    async def _next_batch(self) -> list[_Waiting]:
        """The oldest request, and those with the same options."""
        for _ in range(GATHERINGS):
            before = len(self._waiting)
            await asyncio.sleep(GATHERING_SECONDS)
            if len(self._waiting) == before:
                break
        batch: list[_Waiting] = []
        size = 0
        for each in self._waiting:
            fits = not batch or (each.question.options == batch[0].question.options and size < MOST_SOURCES)
            if fits and not each.answer.done():
                batch.append(each)
                size += len(each.question.sources)
        return batch

    def _search(self, batch: list[_Waiting]) -> list[Answer | Exception]:
        """A request whose sources are refused fails alone."""

        def stop_if_abandoned(_: int) -> None:
            """Beginning again pays once most of the batch is for clients that have gone."""
            if 2 * sum(len(each.question.sources) for each in batch if each.answer.cancelled()) > len(items):
                raise Abandoned

        items: list[str] = []
        parts: list[tuple[slice, Notices] | UserError] = []
        notices = _EachRequests()
        with ExitStack() as stack:
            for question, _ in batch:
                try:
                    own_items = stack.enter_context(question.items(self.translator.model.source))
                except UserError as error:
                    parts.append(error)
                    continue
                parts.append((slice(len(items), len(items) + len(own_items)), own_notices := Notices()))
                notices.lines += [(own_notices, index) for index in range(len(own_items))]
                items += own_items
            self.choose_threads(batch[0].question, len(items))
            options = self.options | batch[0].question.options
            texts = self.translator.translate(items, notices=notices, progress=stop_if_abandoned, **options)
        return [
            each if isinstance(each, UserError) else Answer(texts[each[0]], each[1].take()) for each in parts
        ]
