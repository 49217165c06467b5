"""Decoded spans, and resolving conflicts between spans."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from runexp.records import Span, SpanKey

# A span that was not chosen is kept for voting if its probability is at least this.
NEAR_MISS = 0.05
# The probability from which near-misses are kept at present. Redaction sets it lower.
near_miss_floor: ContextVar[float] = ContextVar("near_miss_floor", default=NEAR_MISS)


class Guess(NamedTuple):
    """A decoded span with its probability. It is a near-miss unless `chosen`."""

    start: int
    end: int
    label: int
    score: float
    chosen: bool = True


def in_reading_order(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple(sorted(spans, key=lambda span: span.key))


def resolve_conflicts(ranked: Sequence[Span], nested: bool) -> tuple[list[Span], list[Span]]:
    """Split spans, sorted best first, into the accepted and the rejected, greedily.

    A span is rejected if it overlaps an accepted span of its layer (if `nested`, only if it crosses
    one), or if its subject was rejected. Checking a span scans only the span boundaries inside it.
    """
    edges: dict[SpanKey, set[int]] = defaultdict(set)
    for span in ranked:
        edges[span.layer].update((span.start, span.end))
    indices = {layer: {x: at for at, x in enumerate(sorted(xs))} for layer, xs in edges.items()}
    layers = {layer: (_Nested if nested else _Flat)(len(xs)) for layer, xs in edges.items()}
    accepted, rejected = [], []
    rejected_keys: set[SpanKey] = set()
    for span in ranked:
        orphan, index = span.subject and span.subject.key in rejected_keys, indices[span.layer]
        if not orphan and layers[span.layer].try_add(index[span.start], index[span.end]):
            accepted.append(span)
        else:
            rejected.append(span)
            rejected_keys.add(span.key)
    return accepted, rejected


class _Flat:
    """Accepted intervals, which may not overlap."""

    def __init__(self, size: int) -> None:
        self._taken = bytearray(size)

    def try_add(self, start: int, end: int) -> bool:
        free = self._taken.find(1, start, end) < 0
        if free:
            self._taken[start:end] = b"\1" * (end - start)
        return free


class _Nested:
    """Accepted intervals, which may nest but not cross."""

    def __init__(self, size: int) -> None:
        import numpy as np

        # For each boundary: the furthest end of an interval that starts there, and the reverse.
        self._ends, self._starts = np.full(size, 0, np.int32), np.full(size, size, np.int32)

    def try_add(self, start: int, end: int) -> bool:
        ends, starts = self._ends[start + 1 : end], self._starts[start + 1 : end]
        if len(ends) and (ends.max() > end or starts.min() < start):
            return False
        self._ends[start] = max(self._ends[start], end)
        self._starts[end] = min(self._starts[end], start)
        return True
