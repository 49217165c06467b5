"""Rows of tags, in the formats that give a record's tags side by side."""

from collections.abc import Sequence
from typing import Any

from runexp.api import InputError, Span
from runexp.api.formats import (
    Source,
    is_tag,
    opens_astray,
    scheme_of,
    setting,
    show,
    tags_to_spans,
)

# The scheme is named from this many records.
SURVEY_RECORDS = 1000


def name_of(label: Any, names: Sequence[str]) -> Any:
    """The name of a numbered tag or label. Anything else passes through."""
    if type(label) is not int:
        return label
    if not 0 <= label < len(names):
        given = f"only {len(names)} label names were given" if names else "the file has no names"
        raise InputError(
            f"the label {label} is a number, and {given}. List the label names in order, from "
            f"0, with {setting('label_names', 'O,B-city,I-city')}."
        )
    return names[label]


def tag_of(value: Any, names: Sequence[str]) -> str:
    numbered = isinstance(value, str) and value.isdecimal() and len(value) < 10
    tag = name_of(int(value) if numbered else value, names)
    if not isinstance(tag, str) or not is_tag(tag):
        raise InputError(
            f"{show(tag)} is not a tag. Write O, or a prefix and a label, as in B-city."
        )
    return tag


class TagReader:
    """Turns one file's rows of tags into spans, and notes their repairs and their scheme."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._sample: list[list[str]] = []

    def spans(self, values: Sequence[Any], length: int, unit: str, line: int) -> list[Span]:
        """Spans that count the `length` units, characters or tokens, that were tagged."""
        if len(values) != length:
            raise InputError(
                f"the {unit} number {length:,}, but the tags {len(values):,}. Give each one tag."
            )
        tags = [tag_of(value, self._source.options.label_names) for value in values]
        if len(self._sample) < SURVEY_RECORDS:
            self._sample.append(tags)
        spans = tags_to_spans(tags)
        for span in spans:
            if opens_astray(span, tags):
                self._source.note("spans opened by a tag other than B-, as in IOB1", line)
        return spans

    def finish(self) -> None:
        if self._sample:
            self._source.findings["scheme"] = scheme_of(self._sample)
