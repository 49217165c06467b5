"""How each tool writes a span."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from runexp.api import InputError
from runexp.api.formats import setting, show
from runexp_plugins.formats.tagging import name_of

Note = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    # What holds where no mention shows otherwise. None, where the tool's files come both ways.
    ends: str | None = "exclusive"
    offsets: str | None = "characters"


class Mark(NamedTuple):
    """A span as its file gives it, before the meaning of its offsets is settled."""

    dialect: Dialect
    start: int
    end: int
    label: str
    mention: str | None = None
    score: Any = None
    # The id by which doccano's relations name it.
    name: Any = None
    # In runexp's own files, the span that this one is a relation of.
    subject: Any = None


NATIVE = Dialect("runexp")
# Tools that run in a browser may count UTF-16 units.
DOCCANO = Dialect("doccano", offsets=None)
LABEL_STUDIO = Dialect("label-studio", offsets=None)
CLUENER = Dialect("cluener", ends="inclusive")

# Spans that are objects, by the keys of their offsets.
BY_KEYS = {
    ("start", "end"): NATIVE,
    ("start_offset", "end_offset"): DOCCANO,
    ("start_idx", "end_idx"): Dialect("ark-nlp", ends=None),
    ("start_char", "end_char"): Dialect("spacy"),
    ("start_pos", "end_pos"): Dialect("spans", ends=None),
    ("begin", "end"): Dialect("spans"),
    ("token_start", "token_end"): Dialect("prodigy", ends="inclusive", offsets="tokens"),
}
# Spans that are [start, end, label], by the field that lists them.
BY_FIELD = {"label": DOCCANO, "labels": DOCCANO, "ner": Dialect("triples", ends=None)}
_TRIPLES = Dialect("spacy")

LABEL_KEYS = ("label", "labels", "type", "label_type", "entity_type", "entity_group", "tag")
MENTION_KEYS = ("text", "entity", "mention")
_KNOWN_KEYS = frozenset(
    {
        "id",
        "score",
        "answer",
        *LABEL_KEYS,
        *MENTION_KEYS,
        *(key for keys in BY_KEYS for key in keys),
    }
)
_WHOLE = re.compile(r"\s*-?\d{1,12}(\.0*)?\s*")


def offset_keys(item: Mapping[str, Any]) -> tuple[str, str] | None:
    return next((keys for keys in BY_KEYS if keys[0] in item and keys[1] in item), None)


def holds_spans(value: Any) -> bool:
    """Whether the value starts as the spans of some dialect do."""
    if isinstance(value, dict):
        mentions = next(iter(value.values()), None)
        places = next(iter(mentions.values()), None) if isinstance(mentions, dict) else None
        return bool(places) and isinstance(places, list) and isinstance(places[0], list)
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, dict):
        return offset_keys(first) is not None and any(key in first for key in LABEL_KEYS)
    return isinstance(first, list) and [type(part) for part in first[:3]] == [int, int, str]


def marks_in(field: str, value: Any, names: tuple[str, ...], note: Note) -> Iterator[Mark]:
    """The spans in a field's value. `names` stand in for numbered labels."""
    if isinstance(value, dict):
        yield from _cluener(value)
        return
    if not isinstance(value, list) or any(isinstance(item, str | int) for item in value):
        raise InputError(
            f'"{field}" holds {show(value)}, which is neither spans nor tags. Name the field '
            f"that does with {setting('spans_field')}, or set it to none to read only the texts. "
            f"For the texts' classes, set {setting('class_field')}."
        )
    for item in value:
        if isinstance(item, dict) and item.get("answer") in ("reject", "ignore"):
            note("rejected spans skipped")
        elif isinstance(item, dict):
            if item.keys() - _KNOWN_KEYS - ({"subject"} if _subject(item) else set()):
                note("spans whose other keys were ignored")
            yield from _from_object(item, names)
        elif isinstance(item, list) and len(item) in (3, 4):
            start, end, label, mention = [*item, None][:4]
            dialect = BY_FIELD.get(field.lower(), _TRIPLES)
            yield _mark(item, dialect, start, end, name_of(label, names), mention)
        else:
            raise _not_a_span(item)


def _from_object(item: dict[str, Any], names: tuple[str, ...]) -> Iterator[Mark]:
    keys = offset_keys(item)
    labels = next((item[key] for key in LABEL_KEYS if key in item), None)
    if keys is None or labels == []:
        raise _not_a_span(item)
    mention = next((item[key] for key in MENTION_KEYS if key in item), None)
    if isinstance(mention, list):
        mention = " ".join(map(str, mention))
    dialect = LABEL_STUDIO if "labels" in item else BY_KEYS[keys]
    for label in labels if isinstance(labels, list) else [labels]:
        yield _mark(item, dialect, item[keys[0]], item[keys[1]], name_of(label, names), mention)


def _cluener(table: dict[str, Any]) -> Iterator[Mark]:
    for label, mentions in table.items():
        if not isinstance(mentions, dict):
            raise _not_a_span({label: mentions})
        for mention, places in mentions.items():
            item = {label: {mention: places}}
            for place in places if places and isinstance(places, list) else [None]:
                if not isinstance(place, list) or len(place) != 2:
                    raise _not_a_span(item)
                yield _mark(item, CLUENER, place[0], place[1], label, mention)


def _mark(item: Any, dialect: Dialect, start: Any, end: Any, label: Any, mention: Any) -> Mark:
    if type(start) is not int or type(end) is not int:
        # Spreadsheets and pandas turn whole numbers into strings and floats.
        if not (_WHOLE.fullmatch(str(start)) and _WHOLE.fullmatch(str(end))):
            raise _not_a_span(item)
        start, end = int(float(start)), int(float(end))
    if isinstance(label, str) and dialect is not NATIVE:
        label = label.strip(" ")
    if not (label and isinstance(label, str) and isinstance(mention, str | None)):
        raise _not_a_span(item)
    own = item if isinstance(item, dict) and dialect is not CLUENER else {}
    return Mark(dialect, start, end, label, mention, own.get("score"), own.get("id"), _subject(own))


def _subject(item: dict[str, Any]) -> Any:
    return item["subject"] if isinstance(item.get("subject"), dict) else None


def _not_a_span(item: Any) -> InputError:
    return InputError(
        f'{show(item)} is not a span. Write it as in {{"start": 0, "end": 3, "label": "city"}}.'
    )
