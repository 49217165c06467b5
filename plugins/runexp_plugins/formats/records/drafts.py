"""A file's records with their parts found, but the meaning of their offsets not yet settled."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

from runexp.api import InputError
from runexp.api.formats import (
    Offsets,
    Source,
    choose_joiner,
    join_tokens,
    setting,
    show,
    split_text,
)
from runexp_plugins.formats.records.cells import is_packed, unpack
from runexp_plugins.formats.records.classes import ClassReader, class_field
from runexp_plugins.formats.records.dialects import Mark, marks_in
from runexp_plugins.formats.records.fields import (
    IDS,
    TEXT,
    TOKENS,
    Record,
    choose,
    choose_labels,
    find,
    is_tag_row,
    labels_in,
)
from runexp_plugins.formats.records.layouts import Layout, flatten

# The line and the value of each record of a file. Every call starts over.
Values = Callable[[Source], Iterator[tuple[int, Any]]]

# The joiner, and whether the labels are classes, are settled on this many records.
SURVEY_RECORDS = 1000

_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")


@dataclass
class Draft:
    line: int
    # Tells records apart in messages, where they share a line.
    prefix: str
    layout: Layout
    text: str
    # Whether the file gave the text, rather than only its tokens.
    has_text: bool
    tokens: Offsets | None
    # Whether the tokens were plain strings, which a span's offsets may then count.
    countable: bool
    # A labelled record has one of these three.
    marks: list[Mark] | None
    tags: list[Any] | None
    classes: list[str] | None
    # The id, and the fields that are carried through.
    rest: Record

    @cached_property
    def edges(self) -> tuple[set[int], set[int]]:
        """Where tokens start, and where they end."""
        tokens = self.tokens or ()
        return {start for start, _ in tokens}, {end for _, end in tokens}

    @cached_property
    def utf16(self) -> dict[int, int] | None:
        """The character at each offset in UTF-16 units, unless the two counts agree."""
        if len(self.text.encode("utf-16-le")) == 2 * len(self.text):
            return None
        places, units = {0: 0}, 0
        for index, character in enumerate(self.text, 1):
            units += 1 + (character > "\uffff")
            places[units] = index
        return places


class Drafts:
    """Iterating reads the file once."""

    def __init__(self, source: Source, values: Values) -> None:
        self._source, self._values = source, values
        self._classes: ClassReader | None = None

    def again(self) -> "Drafts":
        """For a look ahead, whose notes must not be counted twice."""
        return Drafts(Source(self._source.path, self._source.options), self._values)

    def __iter__(self) -> Iterator[Draft]:
        ahead = self.again()
        sample = [record for *_, record in islice(ahead._records(), SURVEY_RECORDS)]
        joiner = choose_joiner(map(self._sample_words, sample), self._source.options.joiner)
        field = class_field(sample, ahead._source)
        self._classes = ClassReader(self._source, field) if field else None
        del sample
        for line, prefix, layout, record in self._records():
            try:
                draft = self._draft(line, prefix, layout, dict(record), joiner)
            except InputError as error:
                raise self._source.error(line, f"{prefix}{error}") from error
            yield draft
        if self._classes:
            self._classes.finish()

    def _records(self) -> Iterator[tuple[int, str, Layout, Record]]:
        source, previous, number = self._source, 0, 0
        for line, value in self._values(source):
            try:
                records = list(flatten(value, source.options, partial(source.note, line=line)))
            except InputError as error:
                prefix = f"record {number + 1}: " if line == previous else ""
                raise source.error(line, f"{prefix}{error}") from error
            for layout, record in records:
                number += 1
                yield line, f"record {number}: " if line == previous else "", layout, record
                previous = line

    def _sample_words(self, record: Record) -> list[str]:
        """The tokens of a record, if it has any. Faults are left for the reading to cite."""
        value = record.get(find(record, TOKENS) or "")
        if isinstance(value, str):
            return re.findall(r"\w+", _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value))
        if value is None:
            value = record.get(self._source.options.text_field or find(record, TEXT) or "")
        return list(map(str, value)) if isinstance(value, list) else []

    def _draft(self, line: int, prefix: str, layout: Layout, record: Record, joiner: str) -> Draft:
        source, options = self._source, self._source.options
        text, words = self._take_text(record)
        has_text, tokens = text is not None, None
        countable = words is not None and all(isinstance(word, str) for word in words)
        if words is not None and countable and "" in words:
            source.note("empty tokens read as a space", line)
            words = [word or " " for word in words]
        if text is None:
            if words is None or not countable:
                raise InputError(f"the tokens must be strings, not {show(words)}. Quote each.")
            text, tokens = join_tokens(words, joiner)
        elif words is not None:
            tokens = _locate(words, text)
        name = choose(record, "id_field", options.id_field, IDS)
        identity = record.pop(name) if name else None
        if isinstance(identity, float) and identity.is_integer():
            identity = int(identity)
        marks = tags = classes = None
        if self._classes:
            classes = self._classes.take(record)
        elif key := choose_labels(record, source, line):
            value = labels_in(record.pop(key))
            if is_tag_row(value):
                tags = value
                tokens = _tagged_units(text, len(tags)) if tokens is None else tokens
            elif value not in (None, ""):
                note = partial(source.note, line=line)
                marks = list(marks_in(key, value, options.label_names, note))
        for taken in ("id", "text", "spans"):
            if record.pop(taken, None):
                source.note(f'records whose field "{taken}" was not read', line)
        rest = {**record, "id": None if identity == "" else identity}
        return Draft(
            line, prefix, layout, text, has_text, tokens, countable, marks, tags, classes, rest
        )

    def _take_text(self, record: Record) -> tuple[str | None, list[Any] | None]:
        """Remove the text and the tokens from the record. It must have at least one."""
        fields = list(record)
        key = choose(record, "text_field", self._source.options.text_field, TEXT)
        text = record.pop(key) if key else None
        if key not in (None, TEXT[0]) and not self._source.options.text_field:
            self._doubt(str(key), record)
        if isinstance(text, list):
            return None, text
        if not isinstance(text, str | None):
            raise InputError(f'"{key}" must be a string, not {show(text)}. Put it in quotes.')
        if key := find(record, TOKENS):
            words = record[key]
            if is_packed(words):
                words = unpack(words)
            elif isinstance(words, str) and text is None:
                words = words.split(" ") if words else []
            if isinstance(words, list):
                del record[key]
                return text, words
        if text is None:
            raise InputError(
                f"the record has no text or tokens. Its fields are {show(fields)}: name the one "
                f"that holds the text with {setting('text_field')}."
            )
        return text, None

    def _doubt(self, key: str, others: Record) -> None:
        """Another field may hold the text, or the rest of it."""
        texts = [name for name, value in others.items() if isinstance(value, str) and value.strip()]
        if second := find(texts, ["text_b"]):
            raise InputError(
                f'"{key}" and "{second}" are a pair, and runexp reads one text. Join them in one '
                f"field, or read one alone with {setting('text_field')}."
            )
        if rival := find(texts, TEXT):
            self._source.note(
                f'the text was read from "{key}", and not from "{rival}". Choose with '
                f"{setting('text_field')}",
                warn=True,
            )


def _locate(words: list[Any], text: str) -> Offsets:
    """Where each token stands in the text."""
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
    """Tags with no tokens stand for the text's words, or for its characters."""
    words = split_text(text, unspaced=False)
    return split_text(text, unspaced=tags == len(text) or len(words) == 1 != tags)
