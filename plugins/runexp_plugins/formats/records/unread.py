"""Warnings about fields that look like labels but were not read."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from runexp.api import InputError
from runexp.api.formats import Source, setting, show
from runexp_plugins.formats import markup
from runexp_plugins.formats.records.dialects import holds_mentions, holds_spans
from runexp_plugins.formats.records.fields import (
    SYNTAX,
    Classes,
    Record,
    is_tag_row,
    labels_in,
    plain,
)
from runexp_plugins.formats.records.relations import holds_triples

# The most values to examine in each field, and the most fields.
SAMPLE_VALUES = 1000
MAX_FIELDS = 200
# A column of an unlabelled file may be classes if it has no more values than this.
MAX_CLASSES = 20

_LABELS = re.compile(
    r"(^|_)(labels?|class(es)?|categor(y|ies)|cats?|sentiments?|intents?|topics?|polarity|emotions?"
    r"|tags?|ners?|ents|entit(y|ies)|mentions?|spans?|slots?|relations?|spo|triples?|events?"
    r"|annotations?|aspects?|targets?)($|_)|标签|实体|关系|类别|分类|情感|意图"
)
_MENTIONS = re.compile("ent(s|it)|mention|aspect|target|slot|span|ner|实体")
_START = re.compile(r"(^|_)(start|begin|offsets?|from)")
_PLACE = re.compile("from|start|begin|span|position|offsets?|range")
# runexp's own fields, and what tools add about a record.
_OTHER = re.compile(
    r"candidates|token_offsets|absent_labels|document|source|split|annotator|lead_time|user"
    r"|disputes|suspicion|doubt|note|reviewed|unknown|partial|inferred|link_.*"
    r"|(.*_)?(id|at|hash|date|time|timestamp|url)|_.*"
)
_OPTIONS = {"spans": "spans_field", "classes": "class_field", "mentions": "mention_fields"}


@dataclass
class _Field:
    line: int = 0
    filled: int = 0
    # What it seems to hold, from its name or its values.
    kind: str | None = None
    in_text: int = 0
    values: set[str] = field(default_factory=set)


class UnreadFields:
    """Collects statistics on the fields that remain after the labels are read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._fields: dict[str, _Field] = defaultdict(_Field)
        self._has_spans = self._has_labels = False

    def watch(self, rest: Record, text: str, units: int, line: int, read: str | None) -> None:
        """`units` is the number of tokens, and `read` what was read: spans, classes or nothing."""
        self._has_labels |= read is not None
        self._has_spans |= read == "spans"
        style = markup.style_of(text) if read is None else None
        if style and not self._source.options.spans_field:
            self._source.note(f"texts with {markup.advice(style)}", line, warn=True)
        for key, value in rest.items():
            if value in (None, "", [], {}) or (
                key not in self._fields and len(self._fields) >= MAX_FIELDS
            ):
                continue
            # Predictions declare the labels that their model knows.
            is_declaration = key == "labels" and read == "spans" and not holds_spans(value)
            if is_declaration or _OTHER.fullmatch(plain(key)) or SYNTAX.search(plain(key)):
                continue
            if read is None and isinstance(value, str) and (style := markup.style_of(value)):
                advice = f"{markup.advice(style)} and {setting('text_field', key)}"
                self._source.note(f"records whose {show(key)} has {advice}", line, warn=True)
                continue
            seen = self._fields[key]
            seen.line, seen.filled = seen.line or line, seen.filled + 1
            if seen.filled > SAMPLE_VALUES:
                continue
            kind = _kind(key, value, text, units)
            seen.kind = kind if seen.kind in (None, "classes") and kind else seen.kind
            seen.in_text += _is_in(value, text)
            if isinstance(value, str | int) and len(seen.values) <= MAX_CLASSES:
                seen.values.add(str(value)[:100])

    def finish(self) -> None:
        by_kind: dict[str, list[str]] = defaultdict(list)
        for key, seen in self._fields.items():
            sampled = min(seen.filled, SAMPLE_VALUES)
            is_named = _MENTIONS.search(plain(key))
            may_be_mentions = (
                seen.kind == "classes" if is_named else not (seen.kind or self._has_spans)
            )
            if may_be_mentions and seen.in_text >= 0.8 * sampled:
                by_kind["mentions"].append(key)
            elif seen.kind:
                by_kind[seen.kind].append(key)
            elif not self._has_labels and 1 < len(seen.values) <= _most_classes(sampled):
                by_kind["classes"].append(key)
            elif not self._has_labels:
                by_kind["other"].append(key)
        if others := by_kind.pop("other", None):
            self._source.note(
                f"the records are unlabelled, and their fields {show(others)} were not read"
            )
        for kind, keys in by_kind.items():
            for group in [keys] if kind == "mentions" else [[key] for key in keys]:
                self._report(kind, group)

    def _report(self, kind: str, keys: list[str]) -> None:
        options, first = self._source.options, self._fields[keys[0]]
        names = " and ".join(map(show, keys[:10])) + " and more" * (len(keys) > 10)
        advice = "No option reads that form: convert it to one that docs/data.md lists"
        if kind == "offsets":
            advice = "If each row is a span, give it the columns start, end and label"
        elif kind in _OPTIONS:
            advice = f"To read that{' instead' * self._has_labels}, set "
            advice += setting(_OPTIONS[kind], ",".join(keys))
        # A user who has named the labels' field has made this choice.
        chosen = (
            options.class_field
            or options.mention_fields
            or (options.spans_field and kind != "labels")
        )
        self._source.note(
            f"{names} {'looks' if len(keys) == 1 else 'look'} like {kind}, and "
            f"{'was' if len(keys) == 1 else 'were'} not read: first at line {first.line}. {advice}",
            warn=not chosen and options.spans_field != "none",
        )


def _most_classes(values: int) -> float:
    """Classes recur, even in a file of a few rows."""
    return min(MAX_CLASSES, max(values / 2, min(values - 1, 3)))


def _kind(key: str, value: Any, text: str, units: int) -> str | None:
    if isinstance(value, Classes):
        return "classes"
    if _PLACE.fullmatch(plain(key)) and _are_offsets(value, text):
        return "offsets"
    is_named = bool(_LABELS.search(plain(re.sub("(?<=[a-z])(?=[A-Z])", "_", key))))
    # A note that starts with a bracket is not a list.
    with suppress(InputError):
        value = labels_in(value) if is_named or str(value)[:1] in "[{" else value
    if not isinstance(value, list | dict):
        is_offset = _START.search(plain(key)) and "_" in key and type(value) is int
        return "classes" if is_named else "labels" if is_offset else None
    if holds_spans(value) or holds_triples(value) or (holds_mentions(value, text) and is_named):
        return "spans"
    if isinstance(value, list) and all(isinstance(item, str | int) for item in value):
        is_row = len(value) == units and (is_named or "O" in value) and is_tag_row(value)
        return "spans" if is_row else "classes" if is_named and value else None
    return "labels" if (is_named and value) or looks_like_labels(value, text) else None


def _are_offsets(value: Any, text: str) -> bool:
    match = re.fullmatch(r"\W{0,2}(\d{1,9})(\W{1,3}\d{1,9})?\W{0,2}", str(value))
    return match is not None and int(match[1]) < len(text)


def looks_like_labels(value: Any, text: str) -> bool:
    """Whether the value has, at any depth, a label together with offsets or a mention."""
    if isinstance(value, dict):
        names = [item for item in value.values() if isinstance(item, str) and item.strip()]
        has_offsets = any(
            _START.search(plain(k)) and isinstance(v, int | list) for k, v in value.items()
        )
        has_labels = any(_LABELS.search(plain(k)) and v for k, v in value.items())
        mentions = sum(_is_in(item, text) for item in value.values())
        if (names and has_offsets) or has_labels or 2 * mentions >= len(value) > 0:
            return True
        return any(looks_like_labels(item, text) for item in value.values())
    items = value[:3] if isinstance(value, list) else []
    if [type(item) for item in items[:2]] == [int, int]:
        return any(isinstance(item, str) for item in value)
    return any(
        looks_like_labels(item, text) or (type(item) is list and _is_in(item[:1], text))
        for item in items
    )


def _is_in(value: Any, text: str) -> bool:
    """Whether the value is one or more mentions. A single ASCII character does not count."""
    if isinstance(value, str) and value.strip() not in text:
        value = re.findall(r"""[^;|,，；、\[\]'"]+""", value[:1000])
    items = [
        item.strip() if isinstance(item, str) else None
        for item in (value if isinstance(value, list) else [value])
    ]
    items = [item for item in items if item != ""]
    return bool(items) and all(
        item and item in text and item != text.strip() and (len(item) > 1 or not item.isascii())
        for item in items
    )
