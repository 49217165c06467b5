"""Prediction: batching by length, decoding, and joining the windows of a long text."""

import logging
from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from runexp.api.text import Decoder, Guess, Window
from runexp.data.records import Example, Span
from runexp.errors import InputError
from runexp.exhaustion import is_out_of_memory
from runexp.inference.batching import Splitter
from runexp.inference.windows import Cutter

log = logging.getLogger("runexp")

# Windows to (logits, transitions).
Scorer = Callable[[Sequence[Window]], tuple[NDArray[Any], NDArray[Any] | None]]

# How much text is held and sorted by length at a time.
CHUNK_CHARACTERS = 100_000
CHUNK_RECORDS = 8192
BATCH_POSITIONS = 1024


class Model(ABC):
    """What `runexp.load` returns."""

    labels: Sequence[str]

    def predict(self, texts: Iterable[str]) -> list[Example]:
        """An example for each text, in order, whose spans have scores."""
        if isinstance(texts, str):
            raise InputError("predict takes a list of texts. For one text, pass [text].")
        return list(self.stream(map(_example, enumerate(texts))))

    def stream(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Each example with predicted spans in place of its own, in order, in bounded memory."""
        chunk: list[Example] = []
        size = 0
        for example in examples:
            chunk.append(example)
            size += len(example.text)
            if size >= CHUNK_CHARACTERS or len(chunk) >= CHUNK_RECORDS:
                yield from self._label(chunk)
                chunk, size = [], 0
        if chunk:
            yield from self._label(chunk)

    @abstractmethod
    def _label(self, examples: Sequence[Example]) -> Sequence[Example]: ...


def _example(numbered: tuple[int, str]) -> Example:
    index, text = numbered
    if not isinstance(text, str):
        raise InputError(f"texts[{index}] is {text!r}, not a string. Remove or replace it.")
    return Example(str(index), text)


@dataclass
class Predictor(Model):
    """One encoder and head, on any runtime."""

    cutter: Cutter
    decoder: Decoder
    scorer: Scorer
    batch_positions: int = BATCH_POSITIONS

    def __post_init__(self) -> None:
        self.labels = self.decoder.labels
        self._splitter = Splitter(positions=self.batch_positions)

    def _label(self, examples: Sequence[Example]) -> list[Example]:
        cut = [self.cutter.cut(example) for example in examples]
        windows = [window for own in cut for window in own]
        guesses = self._guess(windows)
        decoded = (guesses[index] for index in range(len(windows)))
        return [
            self._join(example, own, [next(decoded) for _ in own])
            for example, own in zip(examples, cut, strict=True)
        ]

    def _guess(self, windows: Sequence[Window]) -> dict[int, list[Guess]]:
        guesses: dict[int, list[Guess]] = {}
        while waiting := [index for index in range(len(windows)) if index not in guesses]:
            for part in self._splitter.split(windows, waiting):
                batch = [windows[index] for index in part]
                try:
                    logits, transitions = self.scorer(batch)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self._splitter.shrink(batch)
                    log.warning("prediction ran out of memory, and goes on in smaller batches")
                    break
                for index, window, row in zip(part, batch, logits, strict=True):
                    guesses[index] = self.decoder.decode(row[: len(window.pieces)], transitions)
        return guesses

    def _join(
        self, example: Example, windows: Sequence[Window], guesses: Sequence[Sequence[Guess]]
    ) -> Example:
        """Take each span from the window, of those that hold it, where it has most context."""
        chosen: list[Span] = []
        near: list[Span] = []
        for index, window in enumerate(windows):
            for guess in guesses[index]:
                start, end = window.offsets[guess.start][0], window.offsets[guess.end - 1][1]
                if len(windows) == 1 or _best_window(windows, index, start, end) == index:
                    span = Span(start, end, self.labels[guess.label], round(guess.score, 5))
                    (chosen if guess.chosen else near).append(span)
        if len(windows) > 1 and not self.decoder.nested:
            chosen, displaced = _disjoint(chosen)
            near += displaced
        return replace(example, spans=_in_order(chosen), candidates=_in_order(near))


def _best_window(windows: Sequence[Window], index: int, start: int, end: int) -> int:
    def margin(other: int) -> float:
        offsets = windows[other].offsets
        before, after = start - offsets[0][0], offsets[-1][1] - end
        # The text's own ends cut nothing off.
        if other == 0 and before >= 0:
            before = after
        elif other == len(windows) - 1 and after >= 0:
            after = before
        return min(before, after)

    return max(range(max(0, index - 1), min(len(windows), index + 2)), key=margin)


def _disjoint(spans: Iterable[Span]) -> tuple[list[Span], list[Span]]:
    """Settle the overlaps between neighbouring windows' spans, in favour of the surer."""
    kept: list[Span] = []
    displaced = []
    for span in sorted(spans, key=lambda span: (-(span.score or 0), span.key)):
        at = bisect_left(kept, span.start, key=lambda other: other.start)
        if any(span.overlaps(other) for other in kept[max(0, at - 1) : at + 1]):
            displaced.append(span)
        else:
            insort(kept, span, key=lambda other: other.start)
    return kept, displaced


def _in_order(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple(sorted(spans, key=lambda span: span.key))
