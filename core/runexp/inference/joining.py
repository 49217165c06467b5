"""Joining what the windows of one text gave."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from runexp.api.text import Guess, Window
from runexp.data.records import Span, SpanKey


def in_text(windows: Sequence[Window], guesses: Sequence[Sequence[Guess]]) -> Iterator[Guess]:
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


def disjoint(spans: Iterable[Span]) -> tuple[list[Span], list[Span]]:
    """Settle overlaps between windows in favour of the surer span: the kept, and the others."""
    layers: dict[SpanKey, list[Span]] = defaultdict(list)
    displaced = []
    for span in sorted(spans, key=lambda span: (-(span.score or 0), span.key)):
        kept = layers[span.layer]
        at = bisect_left(kept, span.start, key=lambda other: other.start)
        if any(span.overlaps(other) for other in kept[max(0, at - 1) : at + 1]):
            displaced.append(span)
        else:
            insort(kept, span, key=lambda other: other.start)
    return [span for kept in layers.values() for span in kept], displaced
