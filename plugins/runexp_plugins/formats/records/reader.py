"""From the records of any dialect to examples."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter

from runexp.api import Example, InputError, Span
from runexp.api.formats import Source, from_record, setting, show
from runexp_plugins.formats.records.dialects import NATIVE, Mark
from runexp_plugins.formats.records.drafts import Draft, Drafts, Values
from runexp_plugins.formats.records.fields import Record
from runexp_plugins.formats.records.relations import from_doccano, from_prompts, is_doccano
from runexp_plugins.formats.records.ruler import Ruler
from runexp_plugins.formats.tagging import TagReader


def read_records(source: Source, values: Values) -> Iterator[Example]:
    """Streams, except where a text's spans are spread over records that may lie anywhere."""
    drafts = Drafts(source, values)
    ruler, tagger = Ruler(source, drafts), TagReader(source)
    gathered: dict[str, Example] = {}
    layouts: dict[str, str | None] = {}
    position = 0
    for draft in drafts:
        example = _example(draft, position, ruler, tagger, source)
        dialect = draft.marks[0].dialect.name if draft.marks else None
        kind = "tags" if draft.tags is not None else "classes" if draft.classes else dialect
        if name := draft.layout.name or kind:
            source.findings.setdefault("dialect", name)
        if not draft.layout.partial:
            yield _complete(example, source)
        elif first := gathered.get(example.text):
            source.note("records merged into an earlier one with the same text", draft.line)
            if example.spans is not None:
                spans = sorted([*(first.spans or ()), *example.spans], key=lambda span: span.key)
                absent = tuple(dict.fromkeys([*first.absent_labels, *example.absent_labels]))
                gathered[example.text] = replace(first, spans=tuple(spans), absent_labels=absent)
            continue
        else:
            gathered[example.text], layouts[example.text] = example, draft.layout.name
        position += 1
    yield from (_finished(example, layouts[text], source) for text, example in gathered.items())
    tagger.finish()


def _finished(example: Example, layout: str | None, source: Source) -> Example:
    if layout == "uie":
        example = from_prompts(example, partial(source.note, line=example.line))
    return _complete(example, source)


def _example(
    draft: Draft, position: int, ruler: Ruler, tagger: TagReader, source: Source
) -> Example:
    spans: list[Record] | None = None
    record = {**draft.rest, "text": draft.text}
    if draft.marks is not None:
        spans = [_placed(draft, mark, ruler, source) for mark in draft.marks]
    try:
        if draft.marks is not None and spans is not None:
            if is_doccano(record.get("relations")):
                spans += list(from_doccano(record.pop("relations"), draft.marks, spans))
            elif record.get("relations"):
                kind = 'records whose "relations" are not in doccano\'s form, and were not read'
                source.note(kind, draft.line, warn=True)
            if any(mark.dialect is not NATIVE for mark in draft.marks):
                spans.sort(key=itemgetter("start", "end", "label"))
        elif draft.tags is not None:
            tokens = draft.tokens or ()
            if draft.has_text and not draft.countable and len(draft.tags) == 1 < len(tokens):
                raise InputError(
                    f"{show(draft.tags[0])} is one tag, and the tokens number {len(tokens):,}. "
                    f"Give each one tag. If it is a class, set {setting('class_field')}."
                )
            spans = [
                {
                    "start": tokens[span.start][0],
                    "end": tokens[span.end - 1][1],
                    "label": span.label,
                }
                for span in tagger.spans(draft.tags, len(tokens), "tokens", draft.line)
            ]
        elif draft.classes is not None:
            spans = [{"start": 0, "end": len(draft.text), "label": name} for name in draft.classes]
            if spans and not draft.text:
                source.note("empty texts, read without their classes", draft.line, warn=True)
                spans = []
        example = from_record({**record, "spans": spans}, position, draft.line)
    except InputError as error:
        raise source.error(draft.line, f"{draft.prefix}{error}") from error
    return example if draft.tokens is None else replace(example, tokens=draft.tokens)


def _placed(draft: Draft, mark: Mark, ruler: Ruler, source: Source) -> Record:
    start, end = ruler.place(draft, mark)
    if (draft.text[start].isspace() or draft.text[end - 1].isspace()) and end - start < len(
        draft.text
    ):
        source.note("spans that start or end on a space, read as they are", draft.line)
    if mark.subject is not None and (start, end) != (mark.start, mark.end):
        raise source.error(
            draft.line,
            f"{draft.prefix}a span that has a subject must count characters, with its end "
            "exclusive. Mend the offsets of both.",
        )
    return {
        "start": start,
        "end": end,
        "label": mark.label,
        "score": mark.score,
        "subject": mark.subject,
    }


def _complete(example: Example, source: Source) -> Example:
    """With each span once, the subjects of its relations among them."""
    unique: dict[object, Span] = {}
    for span in example.spans or ():
        if unique.setdefault(span.key, span) is not span:
            source.note("repeated spans read once", example.line)
    for span in example.spans or ():
        while span.subject and span.subject.key not in unique:
            span = unique.setdefault(span.subject.key, span.subject)
            source.note("subjects of relations, added as spans", example.line)
    if tuple(unique.values()) == (example.spans or ()):
        return example
    return replace(example, spans=tuple(unique.values()))
