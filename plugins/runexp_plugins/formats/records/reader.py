"""From the records of any dialect to examples."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter

from runexp.api import Example, InputError, Span, Unknown
from runexp.api.formats import Source, cuts_word, from_record, setting, show
from runexp_plugins.formats.records.cells import unpack
from runexp_plugins.formats.records.dialects import EXACT, MENTIONS, NATIVE, RawSpan
from runexp_plugins.formats.records.fields import Record
from runexp_plugins.formats.records.mentions import Skipped, locate
from runexp_plugins.formats.records.offsets import SAMPLE_SPANS, OffsetResolver
from runexp_plugins.formats.records.raw import RawRecord, RawRecords, Values
from runexp_plugins.formats.records.relations import asked_labels, from_prompts, link
from runexp_plugins.formats.records.unread import UnreadFields
from runexp_plugins.formats.tagging import TagReader

# From Hebrew and Arabic on, scripts attach particles to names, or have no spaces.
_ATTACHING = "\u0590"

_SHEET_LAYOUTS = ("a column for each label", "a span a row", "a mention a row")

# A span as its file gives it, and its place in the text, unless it is left out.
Entity = tuple[RawSpan, Record | None]


def read_records(source: Source, values: Values) -> Iterator[Example]:
    """Stream the examples. Layouts that spread a text over several records are buffered."""
    records = RawRecords(source, values)
    resolver = OffsetResolver(source, records.look_ahead)
    tagger = TagReader(source, records.spelling)
    unread, cuts = UnreadFields(source), _CutWords()
    gathered: dict[str, tuple[Example, str | None]] = {}
    position = 0
    for record in records:
        kind = "classes" if record.classes is not None else "tags" if record.tags else None
        is_spans = record.spans is not None or record.tags is not None
        rest = {key: value for key, value in record.rest.items() if key != "id"}
        unread.watch(
            rest, record.text, len(record.tokens or ()), record.line, "spans" if is_spans else kind
        )
        try:
            example = _example(record, position, resolver, tagger, source)
        except Skipped:
            source.note("records with a repeated mention, left out", record.line, warn=True)
            position += 1
            continue
        if name := record.layout.name or kind or (record.spans and record.spans[0].dialect.name):
            source.findings.setdefault("dialect", name)
        if _may_be_blank(record, example, source):
            source.findings["blank_rows"] = "ambiguous"
        if record.spans and record.spans[0].mention is None:
            cuts.add(example)
        if not record.layout.partial:
            yield _deduplicated(example, source)
        elif example.text in gathered:
            source.note("records merged into an earlier one with the same text", record.line)
            first, layout = gathered[example.text]
            gathered[example.text] = _merged(first, example), layout
            continue
        else:
            gathered[example.text] = example, record.layout.name
        position += 1
    for text, (example, layout) in gathered.items():
        if layout == "uie":
            gathered[text] = from_prompts(example, partial(source.note, line=example.line)), layout
    labels = {span.label for example, _ in gathered.values() for span in example.spans or ()}
    for example, layout in gathered.values():
        if layout in ("uie", "prodigy") and not example.partial:
            example = _with_unasked(example, labels, source)
        yield _deduplicated(example, source)
    tagger.finish()
    unread.finish()
    cuts.finish(source)


def _may_be_blank(record: RawRecord, example: Example, source: Source) -> bool:
    """Whether a row that nobody has labelled could look like one that holds nothing."""
    if record.layout.name or record.key is None:
        return record.layout.name in _SHEET_LAYOUTS
    if example.spans is None:
        return True
    is_sheet = source.findings.get("format") in ("csv", "xlsx") and record.key != "spans"
    is_doccano = record.key in ("label", "labels", "entities")
    return record.tokens is None and (is_sheet or is_doccano)


def _with_unasked(example: Example, labels: set[str], source: Source) -> Example:
    """In a file of questions, a label that was never asked of a text is unknown there."""
    unasked = [Unknown(0, len(example.text), n) for n in sorted(labels - asked_labels(example))]
    if unasked:
        source.note(
            "texts that were not asked about every label, which is unknown there", example.line
        )
    return replace(example, unknown=(*example.unknown, *unasked))


def _merged(first: Example, other: Example) -> Example:
    if other.spans is None:
        return first
    spans = sorted([*(first.spans or ()), *other.spans], key=lambda span: span.key)
    absent = tuple(dict.fromkeys([*first.absent_labels, *other.absent_labels]))
    unknown = tuple(dict.fromkeys([*first.unknown, *other.unknown]))
    first = replace(first, spans=tuple(spans), absent_labels=absent, unknown=unknown)
    return replace(first, partial=first.partial or other.partial)


def _example(
    record: RawRecord, position: int, resolver: OffsetResolver, tagger: TagReader, source: Source
) -> Example:
    raw, note = record.spans or [], partial(source.note, line=record.line)
    if any(span.dialect is MENTIONS for span in raw):
        with source.error_context(record.line, record.prefix):
            raw = list(locate(record.text, raw, source.options.occurrences, note))
    # The resolver's errors already cite a line, perhaps a later one.
    entities = [(span, _placed(record, span, resolver, source)) for span in raw]
    unknown = [Unknown(*resolver.place(record, s), s.label) for span in raw for s in span.unknown]
    with source.error_context(record.line, record.prefix):
        spans = _span_records(record, entities, unknown, tagger, source)
        rest = record.rest if spans is None else _with_cells_parsed(record.rest)
        example = from_record({**rest, "text": record.text, "spans": spans}, position, record.line)
        for key in ("unknown", "partial") if spans is not None else ():
            if key in example.extra:
                _report_own_field(record, key, source)
    if unknown:
        example = replace(example, unknown=tuple(dict.fromkeys([*example.unknown, *unknown])))
    if record.spans:
        example = _trimmed(example, record, source)
    return example if record.tokens is None else replace(example, tokens=record.tokens)


def _with_cells_parsed(fields: Record) -> Record:
    """Parse those of runexp's own fields that a table holds as strings."""
    parsed = dict(fields)
    for key in fields.keys() & {"unknown", "partial", "absent_labels", "candidates"}:
        if (cell := fields[key]) in (None, ""):
            del parsed[key]
        elif isinstance(cell, str):
            # A cell that does not parse is left as it is, and the caller reports it.
            with suppress(ValueError, InputError):
                parsed[key] = json.loads(cell.lower()) if key == "partial" else unpack(cell)
    # Any other "inferred" is the user's own column, and stays a string.
    if isinstance(cell := fields.get("inferred"), str) and '"link":' in cell:
        parsed["inferred"] = unpack(cell)
    return parsed


def _report_own_field(record: RawRecord, key: str, source: Source) -> None:
    """A labelled record's "unknown" or "partial" has a value that runexp does not write."""
    shape = "true or false" if key == "partial" else 'a list, as in [{"label": "city"}]'
    if record.key == "spans" and not record.layout.name:
        raise InputError(
            f'"{key}" must be {shape}, not {show(record.rest[key])}. '
            "If the field means something else, rename it."
        )
    source.note(f'records whose "{key}" is not {shape}, and was not read', record.line, warn=True)


def _span_records(
    record: RawRecord,
    entities: list[Entity],
    unknown: list[Unknown],
    tagger: TagReader,
    source: Source,
) -> list[Record] | None:
    """The spans, classes or relations. Relations that cannot be placed are added to `unknown`."""
    if record.classes is not None:
        if record.classes and not record.text:
            source.note("empty texts, read without their classes", record.line, warn=True)
            return []
        return [{"start": 0, "end": len(record.text), "label": name} for name in record.classes]
    if record.tags is not None:
        entities = list(_tagged(record, record.tags, tagger))
    elif record.spans is None:
        return None
    spans = [placed for _, placed in entities if placed]
    if record.relations:
        note = partial(source.note, line=record.line)
        links = list(link(record.relations, entities, record.text, note))
        spans += [item for item in links if isinstance(item, dict)]
        unknown += [item for item in links if isinstance(item, Unknown)]
    if record.relations or any(span.dialect is not NATIVE for span in record.spans or ()):
        spans.sort(key=itemgetter("start", "end", "label"))
    return spans


def _tagged(record: RawRecord, tags: list[object], tagger: TagReader) -> Iterator[Entity]:
    tokens = record.tokens or ()
    if record.has_text and not record.countable and len(tags) == 1 < len(tokens):
        raise InputError(
            f"{show(tags[0])} is one tag, and the tokens number {len(tokens):,}. "
            f"Give each one tag. If it is a class, set {setting('class_field')}."
        )
    for span in tagger.spans(tags, len(tokens), "tokens", record.line):
        place = {"start": tokens[span.start][0], "end": tokens[span.end - 1][1]}
        yield RawSpan(EXACT, span.start, span.end, span.label), {**place, "label": span.label}


def _placed(
    record: RawRecord, span: RawSpan, resolver: OffsetResolver, source: Source
) -> Record | None:
    if not span.label:
        return None
    start, end = resolver.place(record, span)
    if span.subject is not None and (start, end) != (span.start, span.end):
        raise source.error(
            record.line,
            f"{record.prefix}a span that has a subject must count characters, with its end "
            "exclusive. Mend the offsets of both.",
        )
    return {
        "start": start,
        "end": end,
        "label": span.label,
        "score": span.score,
        "subject": span.subject,
        **(span.link or {}),
    }


def _trimmed(example: Example, record: RawRecord, source: Source) -> Example:
    """Trim the whitespace that annotators select by accident at the edges of spans."""
    text = example.text
    is_native = all(span.dialect is NATIVE for span in record.spans or ())

    def has_edge_space(span: Span) -> bool:
        is_class = is_native and span.end - span.start == len(text)
        return (text[span.start].isspace() or text[span.end - 1].isspace()) and not is_class

    def trim(span: Span) -> Span:
        mention = text[span.start : span.end]
        if not has_edge_space(span) or mention.isspace():
            return span
        start = span.end - len(mention.lstrip())
        return replace(span, start=start, end=start + len(mention.strip()))

    spans = example.spans or ()
    padded = [span for span in spans if span.subject is None and has_edge_space(span)]
    # runexp's own output must round-trip exactly, or scoring the file would give other numbers.
    has_native_keys = type(record.rest["id"]) is str and record.key == "spans"
    if is_native and has_native_keys and record.layout.name is None:
        for _ in padded:
            source.note(
                "spans that start or end on a space, read as they are", record.line, warn=True
            )
        return example
    if not padded and not any(span.subject for span in spans):
        return example
    blank = {span.key for span in padded if text[span.start : span.end].isspace()}
    for span in padded:
        if span.key in blank:
            source.note("spans of nothing but spaces, left out", record.line, warn=True)
        else:
            source.note("spans trimmed of the spaces at their edges", record.line)
    kept = (s for s in spans if s.key not in blank and not (s.subject and s.subject.key in blank))
    return replace(example, spans=tuple(span.with_subjects(trim) for span in kept))


def _deduplicated(example: Example, source: Source) -> Example:
    """Remove duplicate spans, and add any relation subjects that are missing from the spans."""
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


class _CutWords:
    """Warns if many spans cut words, the only sign of wrong offsets when there are no mentions."""

    def __init__(self) -> None:
        self._spans = 0
        self._cut: list[str] = []

    def add(self, example: Example) -> None:
        text = example.text
        for span in (example.spans or ())[: SAMPLE_SPANS - self._spans]:
            self._spans += 1
            if text[span.start] < _ATTACHING and cuts_word(text, (span.start, span.end)):
                self._cut.append(text[span.start : min(span.end, span.start + 40)])

    def finish(self, source: Source) -> None:
        if len(self._cut) >= max(3, self._spans / 5):
            source.note(
                f"{len(self._cut) / self._spans:.0%} of the spans start or end inside a word, as "
                f"{show(self._cut[:3])} do. If they should not, the offsets may count words or "
                "bytes, or start from 1. Mend them to count characters from 0",
                warn=True,
            )
