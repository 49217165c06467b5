"""Trimming punctuation from the edges of spans."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from runexp.data.records import Example, Span
from runexp.evaluation.members import Member


def trim_member(member: Member) -> Member:
    """A span of nothing but punctuation and spaces is dropped."""
    return replace(member, examples=list(map(_trim_example, member.examples)))


def _trim_example(example: Example) -> Example:
    spans = None if example.spans is None else _trim(example.text, example.spans)
    return replace(example, spans=spans, candidates=_trim(example.text, example.candidates))


def _trim(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    trimmed = []
    for span in spans:
        kept = [i for i in range(span.start, span.end) if not _is_edge(text[i])]
        if kept:
            trimmed.append(replace(span, start=kept[0], end=kept[-1] + 1))
    return tuple(trimmed)


def _is_edge(character: str) -> bool:
    return character.isspace() or unicodedata.category(character).startswith("P")
