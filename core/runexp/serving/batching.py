"""Dynamic batching: many requests share one model fairly.

Short texts from all requests are predicted together. Each long text gets a thread, which yields
to the others before each batch of its windows. Only one thread runs at a time.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field

from runexp.models.base import before_batch
from runexp.prediction.model import Model
from runexp.records import Example

# A batch is full at this many characters, and a text with more counts as long.
BATCH_CHARACTERS = 4000
# Further long texts queue, which bounds memory use and the latency of short texts.
LONG_TEXTS_AT_ONCE = 8


class _FairLock:
    """A first-come, first-served lock, unlike `threading.Lock`."""

    def __init__(self) -> None:
        self.queue: deque[int] = deque()
        self._changed = threading.Condition()

    def acquire(self) -> None:
        with self._changed:
            self.queue.append(thread := threading.get_ident())
            self._changed.wait_for(lambda: self.queue[0] == thread)

    def release(self) -> None:
        with self._changed:
            self.queue.popleft()
            self._changed.notify_all()


@dataclass(eq=False)
class _Request:
    waiting: deque[Example]
    answer: "asyncio.Future[list[Example]]"
    done: list[Example] = field(default_factory=list)


_Batch = Sequence[tuple[_Request, Example]]


class Batcher:
    """Fills each batch round-robin from the waiting requests, a text at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._requests: deque[_Request] = deque()
        self._task: asyncio.Task[None] | None = None
        self._turn = _FairLock()
        self._short_thread = ThreadPoolExecutor(1, "runexp-short")
        self._long_threads = ThreadPoolExecutor(LONG_TEXTS_AT_ONCE, "runexp-long")

    async def predict(self, texts: Sequence[str]) -> list[Example]:
        """A result for each text. Cancelling this drops the work that remains."""
        examples = [Example(str(at), text) for at, text in enumerate(texts)]
        results = await self._predict_short([e for e in examples if not _is_long(e)])
        results += [await self._predict_long(example) for example in filter(_is_long, examples)]
        return sorted(results, key=lambda example: int(example.id))

    async def _predict_long(self, example: Example) -> Example:
        cancelled = threading.Event()

        def yield_turn() -> None:
            self._turn.release()
            self._turn.acquire()
            if cancelled.is_set():
                raise CancelledError

        def run() -> Example:
            before_batch.set(yield_turn)
            return self._run([example])[0]

        try:
            return await asyncio.wrap_future(self._long_threads.submit(run))
        finally:
            cancelled.set()

    async def _predict_short(self, examples: Sequence[Example]) -> list[Example]:
        if not examples:
            return []
        request = _Request(deque(examples), asyncio.get_running_loop().create_future())
        self._requests.append(request)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await request.answer

    def _run(self, examples: Sequence[Example]) -> list[Example]:
        self._turn.acquire()
        try:
            return list(self._model.stream(examples))
        finally:
            self._turn.release()

    async def _work(self) -> None:
        while batch := self._next_batch():
            await self._answer(batch)

    def _next_batch(self) -> _Batch:
        batch, size = [], 0
        while self._requests and size < BATCH_CHARACTERS:
            request = self._requests.popleft()
            if not request.answer.done():
                batch.append((request, example := request.waiting.popleft()))
                size += len(example.text) + 1
                self._requests.extend([request] if request.waiting else [])
        return batch

    async def _answer(self, batch: _Batch) -> None:
        examples = [example for _, example in batch]
        try:
            results = await asyncio.wrap_future(self._short_thread.submit(self._run, examples))
        except Exception as error:  # Any plugin may fail. Retry each request alone to isolate it.
            owners = dict.fromkeys(request for request, _ in batch)
            for owner in owners:
                if len(owners) > 1:
                    await self._answer([pair for pair in batch if pair[0] is owner])
                elif not owner.answer.done():
                    owner.answer.set_exception(error)
            return
        for (request, _), result in zip(batch, results, strict=True):
            request.done.append(result)
        for request, _ in batch:
            if not (request.waiting or request.answer.done()):
                request.answer.set_result(request.done)


def _is_long(example: Example) -> bool:
    return len(example.text) > BATCH_CHARACTERS
