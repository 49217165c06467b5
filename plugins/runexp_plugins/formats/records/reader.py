"""From the records of any dialect to examples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from runexp.api import Example, InputError, Span
from runexp.api.formats import Source, from_record
from runexp_plugins.formats.records.dialects import NATIVE
from runexp_plugins.formats.records.drafts import Draft, Drafts, Values
from runexp_plugins.formats.records.ruler import Ruler
from runexp_plugins.formats.tagging import TagReader


def read_records(source: Source, values: Values) -> Iterator[Example]:
    """Streams, except where a text's spans are spread over records that may lie anywhere."""
    drafts = Drafts(source, values)
    ruler, tagger = Ruler(source, drafts), TagReader(source)
    gathered: dict[str, Example] = {}
    position = 0
    for draft in drafts:
        example = _example(draft, position, ruler, tagger, source)
        dialect = draft.marks[0].dialect.name if draft.marks else None
        if name := draft.layout.name or (dialect if draft.tags is None else "tags"):
            source.findings.setdefault("dialect", name)
        if not draft.layout.partial:
            yield _without_repeats(example, source)
        elif first := gathered.get(example.text):
            source.note("records merged into an earlier one with the same text", draft.line)
            if example.spans is not None:
                spans = sorted([*(first.spans or ()), *example.spans], key=lambda span: span.key)
                gathered[example.text] = replace(first, spans=tuple(spans))
            continue
        else:
            gathered[example.text] = example
        position += 1
    yield from (_without_repeats(example, source) for example in gathered.values())
    tagger.finish()


def _example(
    draft: Draft, position: int, ruler: Ruler, tagger: TagReader, source: Source
) -> Example:
    spans: list[tuple[int, int, str, Any]] | None = None
    if draft.marks is not None:
        spans = [(*ruler.place(draft, mark), mark.label, mark.score) for mark in draft.marks]
        for start, end, *_ in spans:
            if draft.text[start].isspace() or draft.text[end - 1].isspace():
                source.note("spans that start or end on a space, read as they are", draft.line)
        if any(mark.dialect is not NATIVE for mark in draft.marks):
            spans.sort(key=lambda span: span[:3])
    try:
        if draft.tags is not None:
            tokens = draft.tokens or ()
            spans = [
                (tokens[span.start][0], tokens[span.end - 1][1], span.label, None)
                for span in tagger.spans(draft.tags, len(tokens), "tokens", draft.line)
            ]
        keys = ("start", "end", "label", "score")
        items = None if spans is None else [dict(zip(keys, span, strict=True)) for span in spans]
        example = from_record(
            {**draft.rest, "text": draft.text, "spans": items}, position, draft.line
        )
    except InputError as error:
        raise source.error(draft.line, f"{draft.prefix}{error}") from error
    return example if draft.tokens is None else replace(example, tokens=draft.tokens)


def _without_repeats(example: Example, source: Source) -> Example:
    unique: dict[tuple[int, int, str], Span] = {}
    for span in example.spans or ():
        if unique.setdefault(span.key, span) is not span:
            source.note("repeated spans read once", example.line)
    if len(unique) == len(example.spans or ()):
        return example
    return replace(example, spans=tuple(unique.values()))
