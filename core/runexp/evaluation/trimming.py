"""Trimming punctuation from the edges of spans."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from runexp.data.records import Example, Span, has_classes
from runexp.errors import InputError
from runexp.evaluation.members import Member


def refuse_trimming(examples: Iterable[Example]) -> None:
    if has_classes(examples):
        raise InputError("`trim` would cut classes, which span their whole texts. Leave it out.")


def trim_member(member: Member) -> Member:
    """A span of nothing but punctuation and spaces is dropped."""
    return replace(member, examples=list(map(_trim_example, member.examples)))


def _trim_example(example: Example) -> Example:
    spans = None if example.spans is None else _trim(example.text, example.spans)
    return replace(example, spans=spans, candidates=_trim(example.text, example.candidates))


def _trim(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    def inner(span: Span) -> list[int]:
        return [at for at in range(span.start, span.end) if not _is_edge(text[at])]

    def survives(span: Span | None) -> bool:
        return span is None or (bool(inner(span)) and survives(span.subject))

    def trimmed(span: Span) -> Span:
        kept = inner(span)
        return replace(span, start=kept[0], end=kept[-1] + 1)

    return tuple(span.with_subjects(trimmed) for span in spans if survives(span))


def _is_edge(character: str) -> bool:
    return character.isspace() or unicodedata.category(character).startswith("P")
