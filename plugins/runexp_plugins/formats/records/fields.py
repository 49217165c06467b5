"""Detecting which fields of a record hold its text, tokens, spans and id."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from runexp.api import InputError
from runexp.api.formats import NO_FIELD, Source, is_tag, setting, show, suggest
from runexp_plugins.formats.records.cells import is_packed, unpack
from runexp_plugins.formats.records.dialects import holds_mentions, holds_spans
from runexp_plugins.formats.tagging import looks_like_tag

Record = dict[str, Any]

# In order of preference.
TEXT = (
    *("text", "content", "sentence", "raw_text", "originaltext", "text_a", "data"),
    *("address", "review", "文本", "内容", "句子", "地址"),
)
TOKENS = ("tokens", "words", "tokenized_text", "token", "word")
SPANS = (
    *("spans", "ner_tags", "entities", "ents", "labels", "label", "ner", "tags", "tag"),
    *("annotations", "标签", "实体"),
)
# The key of a record's id in tasks written for annotation tools, which renumber them.
OWN_ID = "runexp_id"
# In tasks for doccano: a JSON string of the fields that doccano would alter. If the text has CRLF,
# its "spans" key has the offsets as written.
OWN_FIELDS = "runexp_fields"
IDS = ("id",)
RELATIONS = ("relations", "relation_mentions", "rels")
_NOT_SPANS = ("candidates", "inferred", *RELATIONS)
# Names of fields whose tags are not entities, such as parts of speech.
SYNTAX = re.compile(r"(^|_)([ux]?pos|chunk|dep|lemma|lang|head|feat)")
_ENTITIES = re.compile("entit|mention|实体")


class Classes(list[str]):
    """A list that a tool or a schema declares to be classes, whatever its field's name."""


# Kinds of field content, from the most to the least likely to be the record's labels.
_TAGS, _SPANS, _DAMAGED, _EMPTY, _OTHER = range(5)
_SPANLIKE = re.compile(r"""\s*(\[\s*[\[({]|\[\s*["'](O["']|[BISU]-)|\{.*\[\[)""")


@lru_cache(1024)
def plain(name: str) -> str:
    """Normalise a field name: lower case, with `_` for spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def find(keys: Iterable[str], names: Sequence[str]) -> str | None:
    """The key that matches the earliest of `names`, after normalising with `plain`."""
    spelled = {plain(key): key for key in sorted(keys)}
    return next((spelled[name] for name in names if name in spelled), None)


def choose(record: Record, option: str, named: str | None, names: Sequence[str]) -> str | None:
    """The key that the user named in `option`, which must exist, or else a usual one."""
    if named is None:
        return names[0] if names and names[0] in record else find(record, names)
    if named == NO_FIELD:
        return None
    key = named if named in record else find(record, [plain(named)])
    if key is None:
        raise InputError(
            f'{setting(option)} is "{named}", but the record has no such field. '
            f"{suggest(named, record)}"
        )
    return key


def labels_in(value: Any) -> Any:
    """Parse a string that holds spans or a row of tags. Return other values unchanged."""
    if not isinstance(value, str) or is_packed(value):
        return unpack(value)
    words = value.split()
    numbers = len(words) > 1 and all(map(str.isdecimal, words))
    return words if numbers or any(map(is_tag, words)) or _are_tags(words) else value


def is_tag_row(value: Any) -> bool:
    """Whether the value is meant as tags, though some of them may be wrong."""
    return type(value) is list and any(
        type(item) is int or (isinstance(item, str) and (looks_like_tag(item) or item.isdecimal()))
        for item in value
    )


def _are_tags(words: Sequence[Any]) -> bool:
    return len(words) > 1 and all(isinstance(word, str) and looks_like_tag(word) for word in words)


def text_of(record: Record, named: str | None = None) -> str:
    """The record's text, or its tokens joined by spaces, for detecting mentions in other fields."""
    key = find(record, [plain(named)] if named else [*TEXT, *TOKENS])
    value = record.get(key or "", "")
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def choose_labels(record: Record, source: Source) -> str | None:
    """The key of the record's spans or tags, or None if it has none."""
    if source.options.spans_field:
        return choose(record, "spans_field", source.options.spans_field, ())
    if (spans := record.get("spans")) == [] or holds_spans(spans):
        return "spans"
    usual = sorted(
        (_rank(labels_in(value)), SPANS.index(plain(key)), key)
        for key, value in record.items()
        if plain(key) in SPANS and value not in (None, "")
    )
    found = [key for rank, _, key in usual if rank == _SPANS]
    if not usual or usual[0][0] >= _EMPTY:
        # Look under other names too, so that a labelled record is not read as unlabelled.
        text = text_of(record, source.options.text_field)
        others = (key for key in record if plain(key) not in _NOT_SPANS)
        found = [key for key in others if _holds_labels(key, record[key], text)]
        if len(found) == 1 and (not usual or usual[0][0] == _OTHER):
            source.note(f'the labels were read from "{found[0]}"')
            return found[0]
    if len(found) > 1 and (not usual or usual[0][0] in (_SPANS, _OTHER)):
        raise InputError(
            f"the fields {show(found)} all hold labels. Choose one with {setting('spans_field')}."
        )
    return usual[0][2] if usual else None


def _rank(value: Any) -> int:
    if holds_spans(value):
        return _SPANS
    if is_tag_row(value):
        return _TAGS
    if value in ([], {}):
        return _EMPTY
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return _DAMAGED if any(isinstance(item, dict | list) for item in items) else _OTHER


def _holds_labels(key: str, value: Any, text: str) -> bool:
    if isinstance(value, str):
        if value == text or SYNTAX.search(plain(key)):
            return False
        if _are_tags(value.split()):
            return True
        value = unpack(value) if _SPANLIKE.match(value) else None
    if not value or type(value) not in (list, dict) or plain(key) in (*TOKENS, *TEXT):
        return False
    if all(isinstance(tag, str) and looks_like_tag(tag) for tag in value) and type(value) is list:
        return not SYNTAX.search(plain(key))
    return holds_spans(value) or bool(_ENTITIES.search(plain(key)) and holds_mentions(value, text))
