"""The one thread that uses the model. Requests that wait for it together are translated as one batch."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

import torch

from seq2lab.accelerate import weights_reused
from seq2lab.cli.serving.requests import Question
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator
from seq2lab.search.batches import default_batch_size
from seq2lab.search.stopping import Stopped, stop_when
from seq2lab.sources.pictures import AT_ONCE

T = TypeVar("T")

RETURN_SECONDS = 0.001  # how long the next batch waits, for each client that has just been answered
# Below so many texts times parameters, a step is too short to gain from being split among a CPU's threads.
LEAST_FOR_THREADS = 100_000_000


class Answer(NamedTuple):
    """A request's translations, and the warnings about its lines."""

    translations: list[str]
    warnings: list[str]


class _Waiting(NamedTuple):
    question: Question
    work: float  # as a share of what a request may ask for
    answer: "asyncio.Future[Answer]"  # cancelled if the client hangs up


class _EachRequests(Notices):
    """Hands a notice about a line of the batch to the request that the line came from."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[Notices, int]] = []

    def add(self, message: str, index: int) -> None:
        notices, own_index = self.lines[index]
        notices.add(message, own_index)


def _can_join(one: Question, other: Question) -> bool:
    """Phrases are lists by text, so a request that has them is a batch of its own."""
    return one.options == other.options and not (one.phrases or other.phrases)


class ModelThread:
    """`options` are the server's own for the search. A request's options replace them."""

    def __init__(self, translator: Translator, options: dict[str, Any]) -> None:
        self.translator, self.options = translator, options
        if translator.model.spec.source.backbone:  # a search cannot stop while it encodes a batch of pictures
            at_once = AT_ONCE["cpu" if translator.device.type == "cpu" else "other"]
            self.options = {"batch_size": at_once} | options
        self._reuse = weights_reused()  # for the thread's whole life, since these weights never change
        self._thread = ThreadPoolExecutor(1, "seq2lab model", initializer=self._reuse.__enter__)
        self._parameters = sum(each.numel() for each in translator.model.network.parameters())
        self._all_threads = torch.get_num_threads()
        self._waiting: list[_Waiting] = []
        self._batching: asyncio.Task[None] | None = None
        self._is_closed = False

    async def call(self, job: Callable[[], T], is_abandoned: Callable[[], bool] = lambda: False) -> T:
        """Do `job` in the model's thread. Its searches end in `Stopped` once nobody waits for them."""
        gone = threading.Event()

        def do() -> T:
            with stop_when(lambda: self._is_closed or gone.is_set() or is_abandoned()):
                return job()

        if self._is_closed:
            raise Stopped
        try:
            return await asyncio.wrap_future(self._thread.submit(do))
        finally:
            gone.set()

    async def translate(self, question: Question, work: float) -> Answer:
        waiting = _Waiting(question, work, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        if not self._batching or self._batching.done():
            self._batching = asyncio.create_task(self._answer_all())
        try:
            return await waiting.answer
        finally:
            self._waiting = [each for each in self._waiting if each is not waiting]

    def choose_threads(self, question: Question, sources: int) -> None:
        """Call this in the model's thread."""
        is_small = not question.pictures and sources * self._parameters < LEAST_FOR_THREADS
        if (threads := 1 if is_small else self._all_threads) != torch.get_num_threads():
            torch.set_num_threads(threads)

    async def close(self, _application: object) -> None:
        self._is_closed = True
        self._thread.submit(self._reuse.__exit__, None, None, None)
        self._thread.shutdown(wait=False)

    async def _answer_all(self) -> None:
        """Most clients ask again at once. Left behind, they and the rest would alternate in half batches."""
        while batch := self._next_batch():
            await self._answer(batch)
            expected = min(self._count_waiting() + len(batch), default_batch_size(self.translator.device))
            for _ in batch:
                if self._count_waiting() < expected:
                    await asyncio.sleep(RETURN_SECONDS)

    def _count_waiting(self) -> int:
        return sum(not each.answer.done() for each in self._waiting)

    async def _answer(self, batch: list[_Waiting]) -> None:
        def is_abandoned() -> bool:
            """Beginning again pays once half of the work is for clients that have gone."""
            gone = [each.work for each in batch if each.answer.cancelled()]
            return bool(gone) and 2 * sum(gone) >= sum(each.work for each in batch)

        try:
            outcomes = await self.call(lambda: self._search(batch), is_abandoned)
        except Exception as error:
            if isinstance(error, Stopped) and not self._is_closed:
                if staying := [each for each in batch if not each.answer.cancelled()]:
                    await self._answer(staying)
                return
            outcomes = [error] * len(batch)
        for (_, _, answer), outcome in zip(batch, outcomes, strict=True):
            if answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)

    def _next_batch(self) -> list[_Waiting]:
        """The oldest request and those with the same options, up to the work that one request may ask for."""
        batch: list[_Waiting] = []
        work = 0.0
        for each in self._waiting:
            fits = not batch or (_can_join(each.question, batch[0].question) and work + each.work <= 1)
            if fits and not each.answer.done():
                batch.append(each)
                work += each.work
        return batch

    def _search(self, batch: list[_Waiting]) -> list[Answer | Exception]:
        """A request whose sources are refused fails alone."""
        items: list[str] = []
        parts: list[tuple[slice, Notices] | UserError] = []
        notices = _EachRequests()
        with ExitStack() as stack:
            for question, _, _ in batch:
                try:
                    own_items = stack.enter_context(question.items())
                except UserError as error:
                    parts.append(error)
                    continue
                own_notices = Notices("image" if question.pictures else "text", remedies=False)
                parts.append((slice(len(items), len(items) + len(own_items)), own_notices))
                notices.lines += [(own_notices, index) for index in range(len(own_items))]
                items += own_items
            self.choose_threads(batch[0].question, len(items))
            options = self.options | batch[0].question.options | batch[0].question.phrases
            texts = self.translator.translate(items, notices=notices, **options)
        return [
            each if isinstance(each, UserError) else Answer(texts[each[0]], each[1].take()) for each in parts
        ]
