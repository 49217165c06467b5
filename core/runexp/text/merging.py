"""Merging spans: those of one text's windows, and those that conflict."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from runexp.records import Span, SpanKey
from runexp.text.windows import Window

# A span that was not chosen is kept for votes from this probability up.
NEAR_MISS = 0.05


class Guess(NamedTuple):
    """A decoded span with its probability. It is a near-miss unless `chosen`."""

    start: int
    end: int
    label: int
    score: float
    chosen: bool = True


def merge_guesses(windows: Sequence[Window], guesses: Sequence[Sequence[Guess]]) -> Iterator[Guess]:
    """The guesses in characters, each from the window where it has most context."""
    for index, window in enumerate(windows):
        for guess in guesses[index]:
            start, end = window.offsets[guess.start][0], window.offsets[guess.end - 1][1]
            if len(windows) == 1 or _best_window(windows, index, start, end) == index:
                yield Guess(start, end, *guess[2:])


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


def in_reading_order(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple(sorted(spans, key=lambda span: span.key))


def resolve_conflicts(ranked: Sequence[Span], nested: bool) -> tuple[list[Span], list[Span]]:
    """The winners and the losers among spans that come strongest first, in about linear time.

    A span loses if it overlaps a winner of its layer, or where spans may nest, if it crosses one.
    A relation also loses with its subject.
    """
    edges: dict[SpanKey, set[int]] = defaultdict(set)
    for span in ranked:
        edges[span.layer].update((span.start, span.end))
    places = {layer: {x: at for at, x in enumerate(sorted(xs))} for layer, xs in edges.items()}
    claims = {layer: (_Nested if nested else _Flat)(len(xs)) for layer, xs in edges.items()}
    winners, losers = [], []
    lost: set[SpanKey] = set()
    for span in ranked:
        orphan, place = span.subject and span.subject.key in lost, places[span.layer]
        if not orphan and claims[span.layer].claim(place[span.start], place[span.end]):
            winners.append(span)
        else:
            losers.append(span)
            lost.add(span.key)
    return winners, losers


class _Flat:
    """The stretches that winners hold, none of which may overlap."""

    def __init__(self, size: int) -> None:
        self._taken = bytearray(size)

    def claim(self, start: int, end: int) -> bool:
        free = self._taken.find(1, start, end) < 0
        if free:
            self._taken[start:end] = b"\1" * (end - start)
        return free


class _Nested:
    """The stretches that winners hold, none of which may cross."""

    def __init__(self, size: int) -> None:
        # At each edge: the end of the longest winner that starts there, and likewise backwards.
        self._size, self._ends, self._starts = size, _RangeMaxima(size), _RangeMaxima(size)

    def claim(self, start: int, end: int) -> bool:
        inside, back = (start + 1, end), self._size - start
        free = self._ends.over(*inside) <= end and self._starts.over(*inside) <= back
        if free:
            self._ends.put(start, end)
            self._starts.put(end, back)
        return free


class _RangeMaxima:
    """The greatest value in any range. Each level holds the maxima of blocks of the one below."""

    BLOCK = 32

    def __init__(self, size: int) -> None:
        self._levels = [[0] * size]
        while len(self._levels[-1]) > 2 * self.BLOCK:
            self._levels.append([0] * (len(self._levels[-1]) // self.BLOCK + 1))

    def put(self, at: int, value: int) -> None:
        for level in self._levels:
            level[at] = max(level[at], value)
            at //= self.BLOCK

    def over(self, low: int, high: int) -> int:
        ragged, block = [0], self.BLOCK
        for level in self._levels:
            if high - low <= 2 * block:
                break
            first, last = -(-low // block), high // block
            ragged += level[low : first * block] + level[last * block : high]
            low, high = first, last
        return max(ragged + level[low:high])
