"""`Predictor`: the interface that every kind of model implements."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Literal, TypeVar

from runexp.errors import InputError
from runexp.records import Example, name_mentions
from runexp.text.merging import NEAR_MISS
from runexp.text.schemas import Schema

OutputKind = Literal["entities", "relations", "classes"]

# Limits on the text that is held in memory, and sorted by length, at a time.
CHUNK_CHARACTERS = 100_000
CHUNK_RECORDS = 8192

# A slow model calls this between parts of its work. The server sets it in the thread of a long
# text, to let other requests run.
before_batch: ContextVar[Callable[[], None]] = ContextVar("before_batch", default=lambda: None)

_T = TypeVar("_T")


class Predictor(ABC):
    """Predicts spans for batches of texts. A subclass sets `labels` and has `predict_batch`."""

    labels: Sequence[str]
    output_kind: OutputKind = "entities"
    # Whether one span may lie inside another.
    nested = False
    # Spans that score less may be missing even from `candidates`.
    score_floor = NEAR_MISS
    # Whether it asks a server, so that each text costs a request and may come back `unknown`.
    is_remote = False
    # Whether it needs only a CPU and no torch, so that copies of it can run side by side.
    is_light = False
    # The texts that `stream` has predicted, and the seconds that they took.
    _texts, _seconds = 0, 0.0

    @property
    def texts_per_second(self) -> float | None:
        return self._texts / self._seconds if self._seconds else None

    @abstractmethod
    def predict_batch(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Copies of the examples, in order, with predicted `spans` and rejected `candidates`."""

    def with_schema(self, schema: Schema) -> "Predictor":
        """A predictor that looks for the schema's labels and relations instead."""
        raise InputError("a schema needs a model that reads prompts. Leave the schema out.")

    def cap_unfamiliar(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Limit final predictions' scores where their text is unlike the training text.

        It is no part of `predict_batch`, since a vote would then drop its members' capped spans.
        """
        return examples

    def stream(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Predict any number of examples in bounded memory, and fill in each span's `text`."""
        for chunk in chunks(examples, lambda example: len(example.text)):
            began = perf_counter()
            with self.pausing_collector():
                predicted = list(map(name_mentions, self.predict_batch(chunk)))
            self._texts += len(chunk)
            self._seconds += perf_counter() - began
            yield from predicted

    @contextmanager
    def pausing_collector(self) -> Iterator[None]:
        """A light model's many small objects hold no cycles, but set off scans of the heap."""
        if is_pausing := self.is_light and gc.isenabled():
            gc.disable()
        try:
            yield
        finally:
            if is_pausing:
                gc.enable()


def chunks(items: Iterable[_T], characters: Callable[[_T], int]) -> Iterator[list[_T]]:
    chunk: list[_T] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += characters(item)
        if size >= CHUNK_CHARACTERS or len(chunk) >= CHUNK_RECORDS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
