"""The first stage of reading: finding each record's text, tokens, id and raw labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any

from runexp.api import InputError
from runexp.api.formats import Source, Spacing, setting, show, split_text
from runexp_plugins.formats.markup import STYLES
from runexp_plugins.formats.records.cells import is_packed, unpack
from runexp_plugins.formats.records.classes import ClassReader, class_field
from runexp_plugins.formats.records.dialects import EXACT, RawSpan, raw_spans
from runexp_plugins.formats.records.fields import (
    IDS,
    OWN_FIELDS,
    OWN_ID,
    RELATIONS,
    TEXT,
    TOKENS,
    Record,
    choose,
    choose_labels,
    find,
    is_tag_row,
    labels_in,
)
from runexp_plugins.formats.records.layouts import Context, Layout, unwrap
from runexp_plugins.formats.records.relations import (
    RawRelation,
    entities_of,
    holds_relations,
    holds_triples,
    raw_relations,
)
from runexp_plugins.formats.records.tools import LAYOUTS
from runexp_plugins.formats.tagging import BARE, USUAL, Spelling, named_tag, spelling_of

Offsets = tuple[tuple[int, int], ...]
# The line and the value of each record of a file. Every call starts over.
Values = Callable[[Source], Iterator[tuple[int, Any]]]

# File-level properties are inferred from this many records.
SAMPLE_RECORDS = 1000

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_TOKEN_LABELS = frozenset({"ner", "label", "entity", "ent_type", "ner_tag"})


@dataclass
class RawRecord:
    """A record's text and labels as its file gives them, before offsets are placed."""

    line: int
    # Such as "record 3: ", for messages about records that share a line.
    prefix: str
    layout: Layout
    text: str
    # Whether the file gave the text, rather than only its tokens.
    has_text: bool
    tokens: Offsets | None
    # Whether the tokens were plain strings, which a span's offsets may then count.
    countable: bool
    # The id, and the fields that are carried through.
    rest: Record
    # A labelled record has one of these three.
    spans: list[RawSpan] | None = None
    tags: list[Any] | None = None
    classes: list[str] | None = None
    relations: Sequence[RawRelation] = ()
    # The field that they were in.
    key: str | None = None
    # Whether runexp wrote it for an annotation tool.
    is_runexp_task: bool = False
    # The offsets that runexp wrote for doccano, whose convention is known.
    written: Sequence[Any] = ()
    _characters: dict[tuple[bool, bool], dict[int, int]] = field(default_factory=dict)

    @cached_property
    def edges(self) -> tuple[set[int], set[int]]:
        """Where tokens start, and where they end."""
        tokens = self.tokens or ()
        return {start for start, _ in tokens}, {end for _, end in tokens}

    @cached_property
    def first_astral(self) -> float:
        """The index of the first character that takes two UTF-16 units."""
        return match.start() if (match := _ASTRAL.search(self.text)) else float("inf")

    @cached_property
    def first_crlf(self) -> float:
        return self.text.index("\r\n") if "\r\n" in self.text else float("inf")

    def characters_at(self, utf16: bool, short_crlf: bool) -> dict[int, int]:
        """The character at each offset, where offsets count UTF-16 units, or CRLF as one."""
        if (utf16, short_crlf) not in self._characters:
            places, units = {0: 0}, 0
            for index, character in enumerate(self.text):
                if not (short_crlf and self.text.startswith("\r\n", index)):
                    units += 1 + (utf16 and character > "\uffff")
                    places[units] = index + 1
            self._characters[utf16, short_crlf] = places
        return self._characters[utf16, short_crlf]


class RawRecords:
    """Iterates over a file's raw records, after inferring its properties from the first ones."""

    def __init__(self, source: Source, values: Values) -> None:
        self._source, self._values = source, values
        quiet = copy(source)
        first = [record for *_, record in islice(self._objects(quiet), SAMPLE_RECORDS)]
        self._context = Context(source.options, first)
        sample = [record for *_, record in islice(self._flat(quiet), SAMPLE_RECORDS)]
        self._spacing = Spacing(map(self._sample_words, sample), source.options.joiner)
        is_marked_up = source.options.markup and not source.options.class_field
        self._class_field = None if is_marked_up else class_field(sample, quiet)
        self._labels_field, self.spelling = _infer_labels(sample, quiet)

    def look_ahead(self) -> Iterator[RawRecord]:
        """A separate pass over the file, whose notes are discarded."""
        return self._read(copy(self._source))

    def __iter__(self) -> Iterator[RawRecord]:
        return self._read(self._source)

    def _read(self, source: Source) -> Iterator[RawRecord]:
        classes = ClassReader(source, self._class_field) if self._class_field else None
        for line, prefix, layout, fields in self._flat(source):
            with source.error_context(line, prefix):
                record = self._take_text(source, line, prefix, layout, dict(fields))
                if classes:
                    record.classes, record.spans = classes.take(record.rest, record.text), None
                    record.key = self._class_field
                elif record.spans is None:
                    self._take_labels(source, record)
                if OWN_FIELDS in record.rest:
                    _restore_fields(record)
            yield record
        if classes:
            classes.finish()

    def _objects(self, source: Source) -> Iterator[tuple[int, str, Record]]:
        previous = number = 0
        for line, value in self._values(source):
            try:
                records = list(unwrap(value, source.options, partial(source.note, line=line)))
            except InputError as error:
                prefix = f"record {number + 1}: " if line == previous else ""
                raise source.error(line, f"{prefix}{error}") from error
            for record in records:
                number += 1
                yield line, f"record {number}: " if line == previous else "", record
                previous = line

    def _flat(self, source: Source) -> Iterator[tuple[int, str, Layout, Record]]:
        for line, prefix, value in self._objects(source):
            with source.error_context(line, prefix):
                layout = next(layout for layout in LAYOUTS if layout.fits(value, self._context))
                records = layout.apply(value, self._context, partial(source.note, line=line))
            yield from ((line, prefix, layout, record) for record in records)

    def _sample_words(self, record: Record) -> list[str]:
        """A record's tokens, if it has any. Errors are reported later, when it is read."""
        value = record.get(find(record, TOKENS) or "")
        if is_packed(value):
            with suppress(InputError):
                value = unpack(value)
        if isinstance(value, str):
            return value.split()
        if value is None:
            value = record.get(self._source.options.text_field or find(record, TEXT) or "")
        return [str(word) or " " for word in value] if isinstance(value, list) else []

    def _take_text(
        self, source: Source, line: int, prefix: str, layout: Layout, fields: Record
    ) -> RawRecord:
        text, words = _text_and_words(source, fields)
        has_text, tokens, spans = text is not None, None, None
        countable = words is not None and all(isinstance(word, str) for word in words)
        if words is not None and countable and "" in words:
            source.note("empty tokens read as a space", line)
            words = [word or " " for word in words]
        if text is None:
            if words is None or not countable:
                raise InputError(f"the tokens must be strings, not {show(words)}. Quote each.")
            if 2 * sum(word.strip().count(" ") > 1 for word in words) > len(words):
                raise InputError(f"{show(words)} are whole texts, not tokens. Give each a record.")
            text, tokens = self._spacing.join(words)
        elif source.options.markup and "spans" not in fields:
            text, found = STYLES[source.options.markup].strip(text)
            spans, countable = [RawSpan(EXACT, s.start, s.end, s.label) for s in found], False
        elif words is not None:
            tokens = _locate(words, text)
            if any(type(word) is dict and _TOKEN_LABELS & word.keys() for word in words):
                source.note(
                    "records whose tokens hold labels, which were not read. List them as tags",
                    line,
                    warn=True,
                )
        if is_runexp_task := OWN_ID in fields and not source.options.id_field:
            if "id" not in fields:
                # The annotation tools number the records that they export.
                source.findings["tasks"] = "not exported"
            fields["id"] = fields.pop(OWN_ID)
        name = choose(fields, "id_field", source.options.id_field, IDS)
        identity = fields.pop(name) if name else None
        if isinstance(identity, float) and identity.is_integer():
            identity = int(identity)
        if fields.get("id"):
            source.note('records whose field "id" was not read', line)
        fields["id"] = None if identity == "" else identity
        parts = line, prefix, layout, text, has_text, tokens, countable, fields, spans
        return RawRecord(*parts, is_runexp_task=is_runexp_task)

    def _take_labels(self, source: Source, record: RawRecord) -> None:
        fields = record.rest
        record.key = key = choose_labels(fields, source)
        if key is None and self._labels_field in fields and not source.options.spans_field:
            record.key = key = self._labels_field
        value = labels_in(fields.pop(key)) if key else None
        if key is None or value in (None, ""):
            return
        is_words = isinstance(value, list) and value and all(isinstance(v, str) for v in value)
        if is_tag_row(value) or (is_words and self.spelling is BARE):
            record.tags = value
            record.tokens = record.tokens or _tagged_units(record.text, len(value))
        elif source.options.spans_field and holds_triples(value):
            record.relations = list(raw_relations(value))
            record.spans = entities_of(record.relations)
        else:
            note = partial(source.note, line=record.line)
            record.spans = list(
                raw_spans(key, value, record.text, source.options.label_names, note)
            )
        if name := find(fields, RELATIONS):
            relations = unpack(fields[name])
            if not relations or holds_relations(relations):
                record.relations = [*record.relations, *raw_relations(relations or ())]
                del fields[name]


def _restore_fields(record: RawRecord) -> None:
    """Restore the fields that were packed for doccano, and drop the empty placeholders."""
    packed = unpack(record.rest.pop(OWN_FIELDS))
    if not (isinstance(packed, dict) and isinstance(written := packed.pop("spans", []), list)):
        raise InputError(f'"{OWN_FIELDS}" is not as runexp wrote it. Remove the field.')
    record.rest = {key: value for key, value in record.rest.items() if value != ""} | packed
    record.written = written


def _infer_labels(sample: Sequence[Record], source: Source) -> tuple[str | None, Spelling]:
    """The field that most records have their labels in, and how any tags in it are spelled."""
    keys: Counter[str] = Counter()
    tags: Counter[str] = Counter()
    names, rows = source.options.label_names, 0
    for record in sample:
        # Errors are reported later, when the record is read.
        with suppress(InputError):
            key = choose_labels(record, source)
            value = labels_in(record[key]) if key else None
            keys.update([key] if key and value else [])
            has_tokens = find(record, TOKENS) is not None
            if is_tag_row(value) or (
                has_tokens and isinstance(value, list) and all(type(v) is str for v in value)
            ):
                rows += 1
                tags.update(named_tag(str(tag), names) for tag in value or ())
    is_named = bool(source.options.spans_field or names or keys["ner_tags"])
    spelling = spelling_of(tags, is_named=is_named) if 2 * rows > keys.total() else None
    return max(keys, key=keys.__getitem__, default=None), spelling or USUAL


def _text_and_words(source: Source, record: Record) -> tuple[str | None, list[Any] | None]:
    """Remove the text and the tokens from the record. It must have at least one."""
    fields = list(record)
    key = choose(record, "text_field", source.options.text_field, TEXT)
    text = record.pop(key) if key else None
    if key not in (None, TEXT[0]) and not source.options.text_field:
        _check_other_texts(source, str(key), record)
    if isinstance(text, list):
        return None, text
    if not isinstance(text, str | None):
        raise InputError(f'"{key}" must be a string, not {show(text)}. Put it in quotes.')
    if name := find(record, TOKENS):
        words = record[name]
        if is_packed(words):
            words = unpack(words)
        elif isinstance(words, str) and text is None:
            words = words.split(" ") if words else []
        if isinstance(words, list):
            del record[name]
            return text, words
    if text is None and key:
        raise InputError(f'"{key}" is null. Give the record a text, even an empty one.')
    if text is None:
        raise InputError(
            f"the record has no text or tokens. Its fields are {show(fields)}: name the one "
            f"that holds the text with {setting('text_field')}."
        )
    return text, None


def _check_other_texts(source: Source, key: str, others: Record) -> None:
    """Warn if another field may hold the text, and refuse a text pair."""
    texts = [name for name, value in others.items() if isinstance(value, str) and value.strip()]
    if second := find(texts, ["text_b"]):
        raise InputError(
            f'"{key}" and "{second}" are a pair, and runexp reads one text. Join them in one '
            f"field, or read one alone with {setting('text_field')}."
        )
    if other := find(texts, TEXT):
        source.note(
            f'the text was read from "{key}", and not from "{other}". Choose with '
            f"{setting('text_field')}",
            warn=True,
        )


def _locate(words: list[Any], text: str) -> Offsets:
    """Each token's offsets in the text."""
    offsets, reach = [], 0
    for word in words:
        start = end = -1
        # An object's own offsets may count UTF-16 units, so its text comes first.
        spelling = word.get("text") if isinstance(word, dict) else word
        if isinstance(spelling, str) and spelling:
            start = text.find(spelling, reach)
            end = start + len(spelling)
        elif isinstance(word, dict) and type(word.get("start")) is type(word.get("end")) is int:
            start, end = word["start"], word["end"]
        if not reach <= start < end <= len(text):
            raise InputError(
                f"the token {show(word)} is not in the text after character {reach}. Mend it, "
                f"or read the tokens alone with {setting('text_field', 'none')}."
            )
        offsets.append((start, end))
        reach = end
    return tuple(offsets)


def _tagged_units(text: str, tags: int) -> Offsets:
    """The units that tags without tokens refer to: the text's words, or its characters."""
    words = split_text(text, unspaced=False)
    return split_text(text, unspaced=tags == len(text) or len(words) == 1 != tags)
