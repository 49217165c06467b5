"""A stretch of a record, cut up around one span so that a page can mark it."""

from typing import NamedTuple

from runexp.data.records import Span
from runexp.evaluation.report.mistakes import Mistake

CONTEXT = 40


class Highlight(NamedTuple):
    before: str
    mention: str
    after: str


def highlight(mistake: Mistake, span: Span | None) -> Highlight:
    """Both sides of a mistake show the same stretch. An ellipsis marks what is left out."""
    text, sides = mistake.record.text, [s for s in (mistake.gold, mistake.predicted) if s]
    first = max(0, min(side.start for side in sides) - CONTEXT)
    last = min(len(text), max(side.end for side in sides) + CONTEXT)
    start, end = span.key[:2] if span else (last, last)
    before, after = "…" * (first > 0), "…" * (last < len(text))
    return Highlight(before + text[first:start], text[start:end], text[end:last] + after)
