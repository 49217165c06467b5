"""JSON lines, as runexp writes its predictions."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from runexp.api import Example, InputError, Span
from runexp.api.formats import Source, from_record, json_records, native_lines

_OBJECT = re.compile(r'\s*\{\s*("([^"\\]|\\.)*"\s*:|\}\s*$)')
_SPAN_KEYS = frozenset({"start", "end", "label", "score", "text"})
# Where other tools keep their labels. Such a record must not pass for an unlabelled one.
_FOREIGN_KEYS = ("label", "labels", "entities", "ents", "ner_tags", "tags", "annotations")


def detect(source: Source) -> float:
    return 0.9 if _OBJECT.match(source.head[0]) else 0.0


def read(source: Source) -> Iterator[Example]:
    for position, (line, record) in enumerate(json_records(source)):
        try:
            _refuse_foreign_labels(record)
            example = from_record(record, position, line)
        except InputError as error:
            raise source.error(line, str(error)) from error
        for span in record.get("spans") or ():
            if not span.keys() <= _SPAN_KEYS:
                source.note("spans whose other keys were ignored", line)
        yield _without_repeats(example, source)


def write(examples: Iterable[Example], scheme: str) -> Iterator[str]:
    return native_lines(examples)


def _refuse_foreign_labels(record: dict[str, Any]) -> None:
    if record.get("spans") is None:
        for key in _FOREIGN_KEYS:
            if key in record:
                raise InputError(
                    f'the record has its labels under "{key}", which is not read. Give them as '
                    '"spans": [{"start": 0, "end": 3, "label": "city"}], beside the "text".'
                )


def _without_repeats(example: Example, source: Source) -> Example:
    unique: dict[tuple[int, int, str], Span] = {}
    for span in example.spans or ():
        if unique.setdefault(span.key, span) is not span:
            source.note("repeated spans read once", example.line)
    if len(unique) == len(example.spans or ()):
        return example
    return replace(example, spans=tuple(unique.values()))
