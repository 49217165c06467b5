"""Each span's support among the members, and which of the spans that conflict prevails."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runexp.data.records import Example, Span, SpanKey, is_nested
from runexp.evaluation.members import Member

# Supports that differ only by rounding error must tie, with each other and with a threshold.
_DIGITS = 9
_TOLERANCE = 10.0**-_DIGITS


class Tally(NamedTuple):
    """One record's spans, strongest first, each with its support as its score.

    A span can only lose to a stronger one, so the winners do not depend on the threshold.
    """

    winners: list[Span]
    losers: list[Span]


def reaches(support: float | None, threshold: float) -> bool:
    return support is not None and support >= threshold - _TOLERANCE


def tally(
    members: Sequence[Member], shares: Sequence[float], *, hard: bool, nested: bool | None
) -> Iterator[Tally]:
    """A tally for each record of members that are already aligned."""
    voters = [member for member, share in zip(members, shares, strict=True) if share]
    shares = [share for share in shares if share]
    if nested is None:
        nested = any(is_nested(map(_without_repeats, voter.examples)) for voter in voters)
    conflict = _cross if nested else Span.overlaps
    for records in zip(*(voter.examples for voter in voters), strict=True):
        result = Tally([], [])
        lost: set[SpanKey] = set()
        layers: dict[SpanKey, list[Span]] = defaultdict(list)
        for span in sorted(_supported(records, shares, hard), key=_rank):
            rivals = layers[span.layer]
            beaten = any(conflict(span, won) for won in rivals)
            if beaten or (span.subject and span.subject.key in lost):
                lost.add(span.key)
                result.losers.append(span)
            else:
                rivals.append(span)
                result.winners.append(span)
        yield result


def _supported(records: Sequence[Example], shares: Sequence[float], hard: bool) -> list[Span]:
    terms = defaultdict(list)
    spans: dict[SpanKey, Span] = {}
    for record, share in zip(records, shares, strict=True):
        scores: dict[SpanKey, float] = {}
        for span in (*(record.spans or ()), *(() if hard else record.candidates)):
            score = 1.0 if hard or span.score is None else span.score
            scores[span.key] = max(score, scores.get(span.key, 0.0))
            spans[span.key] = span
        for key, score in scores.items():
            terms[key].append(share * score)
    # fsum is exact, so the members' order cannot show in the last digit.
    means = {key: round(math.fsum(parts), _DIGITS) for key, parts in terms.items()}

    def support(span: Span) -> float:
        """A relation has no more than its subject, so that no threshold can part them."""
        own = means.get(span.key, 1.0)
        return min(own, support(span.subject)) if span.subject else own

    return [Span(s.start, s.end, s.label, support(s), s.subject) for s in spans.values()]


def _rank(span: Span) -> tuple[float, int, int, SpanKey]:
    """At equal support the longer span wins, since it accounts for more of the text."""
    return -(span.score or 0.0), len(span.path), span.start - span.end, span.key


def _cross(a: Span, b: Span) -> bool:
    return a.start < b.start < a.end < b.end or b.start < a.start < b.end < a.end


def _without_repeats(example: Example) -> Example:
    """A span that is listed twice overlaps itself, but is no sign of nesting."""
    spans = {span.key: span for span in example.spans or ()}
    if len(spans) == len(example.spans or ()):
        return example
    return Example(example.id, example.text, tuple(spans.values()))
