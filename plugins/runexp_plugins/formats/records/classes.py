"""Classification data: detecting and reading the field that holds each text's classes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from runexp.api import InputError
from runexp.api.formats import NO_FIELD, Source, setting, show, suggest
from runexp_plugins.formats.markup import style_of
from runexp_plugins.formats.records.cells import unpack
from runexp_plugins.formats.records.dialects import holds_spans
from runexp_plugins.formats.records.fields import (
    SPANS,
    TOKENS,
    Classes,
    Record,
    choose_labels,
    find,
    is_tag_row,
    labels_in,
    plain,
)
from runexp_plugins.formats.tagging import name_of

# Field names for classes. Strings under a name such as "entities" are more likely mentions.
NAMES = ("label", "labels", "tag", "tags", "标签")
SEPARATORS = ",;|#，；、"
# These also occur inside class names, so they get a warning only if every part is a class.
WEAK_SEPARATORS = " /+"

# Spreadsheets and pandas turn 1 into "1" and 1.0.
_NUMBER = re.compile(r"(-?\d{1,9})(\.0+)?")
_OFFSETS = re.compile(r"\d[ ,:]+\d+[ ,:]+[^\W\d]|[^\W\d][ ,:]+\d+[ ,:]+\d")
_MISSPELT_TAGS = re.compile(r"\s*[BIESM][_.:]\S+\s+[BIESM][_.:]")


def class_field(sample: Sequence[Record], source: Source) -> str | None:
    """The field of classes, if any. The sample votes, so one damaged record cannot decide."""
    if named := source.options.class_field:
        # Predictions are read with their gold's options, and have `spans` in place of that field.
        keys = {key for record in sample for key in record}
        native = "spans" in keys and find(keys, [plain(named)]) is None
        return None if named == NO_FIELD or native else named
    votes: Counter[str | None] = Counter()
    marked = {key for record in sample for key in record if isinstance(record[key], Classes)}
    for record in sample:
        try:
            key = choose_labels(record, source)
            value = record[key] if key else None
            joined = source.options.class_separator and isinstance(unpack(value), str)
            value = value if joined else labels_in(value)
        except InputError:
            # The error is reported, with its line, when the record is read.
            votes[None] += 1
            continue
        if key and value not in (None, "", [], {}):
            usual = source.options.spans_field or plain(key) in NAMES
            votes[key if usual and _are_classes(value, record) else None] += 1
    if len(marked) == 1 and not votes[None] and not source.options.spans_field:
        return marked.pop()
    return max(+votes, key=lambda key: (votes[key], key is None), default=None)


def _are_classes(value: Any, record: Record) -> bool:
    if isinstance(value, Classes):
        return True
    if isinstance(value, str):
        return not _MISSPELT_TAGS.match(value)
    if not isinstance(value, list):
        return not isinstance(value, dict)
    words = all(isinstance(item, str) for item in value) and len(set(value)) == len(value)
    # B, M and S are tags too, but one letter alone is far more often a grade or a size.
    letter = words and len(value) == len(value[0]) == 1 and value != ["O"]
    return words and (letter or not is_tag_row(value)) and find(record, TOKENS) is None


def _looks_like_span(name: str, text: str) -> bool:
    """Whether a class name looks like a span: it has offsets, markup or a labelled mention."""
    parts = [part.strip() for part in re.split(r"[:：=;；()（）]", name) if len(part.strip()) > 1]
    found = [part in text for part in parts]
    return bool(_OFFSETS.search(name) or style_of(name)) or (any(found) and not all(found))


class ClassReader:
    """Turns the values of a field into a text's classes."""

    def __init__(self, source: Source, field: str) -> None:
        self._source, self._field = source, field
        self._seen: set[str] = set()
        self._names: set[str] = set()
        self._sizes: set[int] = set()
        self._labelled = self._span_like = 0

    def take(self, record: Record, text: str) -> list[str] | None:
        """Remove the record's classes from it. None if it is unlabelled."""
        options = self._source.options
        key = self._field if self._field in record else find(record, [plain(self._field)])
        self._names.update(record)
        for other in () if options.class_field else record.keys() - {key}:
            if plain(other) in SPANS and holds_spans(labels_in(record[other])):
                raise InputError(
                    f'"{self._field}" holds classes, and "{other}" holds spans. Choose with '
                    f"{setting('class_field')} or {setting('spans_field')}."
                )
        value = unpack(record.pop(key)) if key else None
        if isinstance(value, str) and options.class_separator:
            value = [part for part in value.split(options.class_separator) if part.strip()]
        elif value is None or (isinstance(value, str) and not value.strip()):
            return None
        names = list(map(self._name, value if isinstance(value, list) else [value]))
        if len(set(names)) < len(names):
            raise InputError(
                f"{show(value)} has a class twice. List each of the text's classes once, by its "
                "name or number, and not a 0 or 1 for every class."
            )
        self._labelled += 1
        self._span_like += any(_looks_like_span(name, text) for name in names)
        self._seen.update(names)
        self._sizes.add(len(names))
        return names

    def _name(self, value: Any) -> str:
        name = str(value).lower() if isinstance(value, bool) else str(value).strip()
        if not isinstance(value, str | int | float) or not name:
            raise InputError(
                f'"{self._field}" holds classes in this file, and {show(value)} is none. '
                "Give a name or a number, or a list of them."
            )
        if number := _NUMBER.fullmatch(name):
            names = self._source.options.label_names
            return name_of(int(number[1]), names) if names else number[1]
        return name

    def finish(self) -> None:
        # A test split shares its options with train, and need not have the field.
        if find(self._names, [plain(self._field)]) is None:
            hint = f". {suggest(self._field, self._names)[:-1]}" if self._names else ""
            self._source.note(f'no record has "{self._field}", so all are unlabelled{hint}')
        is_varied = self._labelled >= 20 and len(self._seen) > 0.8 * self._labelled
        if (
            is_varied or 2 * self._span_like > self._labelled
        ) and not self._source.options.class_field:
            self._source.note(
                f'"{self._field}" was read as classes, but values such as {show(max(self._seen))} '
                "look more like labels of parts of the text. If they are, convert them to a form "
                f"that docs/data.md lists; if not, set {setting('class_field', self._field)}",
                warn=True,
            )
        if self._sizes == {len(self._seen)} != {1} and self._seen:
            self._source.note(
                f'every text has all the classes. If "{self._field}" holds a 0 or 1 for each '
                "class, list the text's own classes instead",
                warn=True,
            )
        for separator in SEPARATORS + WEAK_SEPARATORS:
            enough = any if separator in SEPARATORS else all
            for name in sorted(name for name in self._seen if separator in name.strip(separator)):
                if enough(part.strip() in self._seen for part in name.split(separator)):
                    self._source.note(
                        f"{show(name)} was read as one class. If it is several, set "
                        f"{setting('class_separator', repr(separator))}",
                        warn=True,
                    )
                    return
