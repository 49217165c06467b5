"""Changing a labelled text, while its labels move with it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate

from runexp.records import Example, Span


def rewrite(example: Example, changes: Iterable[tuple[int, str]]) -> Example:
    """Replace the character at each given offset by a string, and move the labels with the text.

    Changes that would leave a span blank are not made.
    """
    parts = list(example.text)
    for at, part in changes:
        parts[at] = part
    text, moved = "".join(parts), [0, *accumulate(map(len, parts))]
    if not all(text[moved[s.start] : moved[s.end]].strip() for s in example.spans or ()):
        return example

    def move(span: Span) -> Span:
        mention = text[moved[span.start] : moved[span.end]]
        start = moved[span.end] - len(mention.lstrip())
        return replace(span, start=start, end=start + len(mention.strip()))

    spans = example.spans and tuple(span.with_subjects(move) for span in example.spans)
    unknown = tuple(u._replace(start=moved[u.start], end=moved[u.end]) for u in example.unknown)
    return replace(example, text=text, spans=spans, candidates=(), tokens=None, unknown=unknown)


def replace_mentions(example: Example, mentions: Mapping[Span, str]) -> Example:
    """Give each of these spans a new text. They must not overlap each other."""
    changes = (
        (at, mention if at == span.start else "")
        for span, mention in mentions.items()
        for at in range(span.start, span.end)
    )
    return rewrite(example, changes)
