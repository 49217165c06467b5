"""runexp's native format: JSON lines, with every field of an Example."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from runexp.atomic import write_text
from runexp.errors import InputError
from runexp.io.json_text import json_lines, show
from runexp.io.options import ReadOptions
from runexp.io.source import Source
from runexp.io.tokens import Offsets, default_tokens
from runexp.records import Example, Inferred, LinkCandidate, LinkDetails, Span, Unknown

KEYS = frozenset(
    {"id", "text", "spans", "candidates", "token_offsets", "document", "absent_labels"}
)
# These are runexp's only in a labelled record, and with a value of the right type. Otherwise they
# are the user's own fields.
INCOMPLETE = frozenset({"unknown", "partial"})
_OPTIONAL = INCOMPLETE | {"inferred", "link_review"}
# The keys of a span that describe its link.
_LINK_KEYS = ("link", "link_name", "link_score", "link_candidates")

_SPAN_SHAPE = '{"start": 0, "end": 3, "label": "city"}'


def to_record(example: Example, *, keep_tokens: bool = False) -> dict[str, Any]:
    """Tokens that equal the default split are left out, unless `keep_tokens` is set."""
    used = {key for key in _OPTIONAL if getattr(example, key)}
    if taken := KEYS.intersection(example.extra) | set(filter(example.extra.get, used)):
        raise InputError(
            f'record {example.id} carries a field "{min(taken)}", a name that JSON lines uses '
            "for its own. Rename the field."
        )
    record: dict[str, Any] = {"id": example.id, "text": example.text}
    if example.spans is not None:
        record["spans"] = [span_record(span) for span in example.spans]
    if example.candidates:
        record["candidates"] = [span_record(span) for span in example.candidates]
    if example.absent_labels:
        record["absent_labels"] = list(example.absent_labels)
    if example.unknown:
        record["unknown"] = [_unknown_record(item, example.text) for item in example.unknown]
    if example.partial:
        record["partial"] = example.partial
    if example.inferred:
        record["inferred"] = [_without_nulls(item._asdict()) for item in example.inferred]
    if example.link_review:
        record["link_review"] = example.link_review
    if example.tokens is not None and (
        keep_tokens or example.tokens != default_tokens(example.text)
    ):
        record["token_offsets"] = [list(token) for token in example.tokens]
    if example.document is not None:
        record["document"] = example.document
    return record | {key: value for key, value in example.extra.items() if key not in used}


def from_record(record: dict[str, Any], position: int, line: int = 0) -> Example:
    """Validate a record and make an Example. The caller adds the file and line to errors."""
    text = record.get("text")
    if not isinstance(text, str):
        raise InputError(
            f'the record needs a string under "text". Its keys are {show(list(record))}.'
        )
    name, own = _string_id(record, "id"), _optional_fields(record)
    return Example(
        id=str(position) if name is None else name,
        text=text,
        spans=_spans(record, "spans", text),
        candidates=_spans(record, "candidates", text) or (),
        tokens=_tokens(record.get("token_offsets"), text),
        document=_string_id(record, "document"),
        extra={key: value for key, value in record.items() if key not in KEYS and key not in own},
        line=line,
        absent_labels=_absent_labels(record.get("absent_labels") or []),
        unknown=_unknown(own.get("unknown") or [], text),
        partial=own.get("partial") or False,
        inferred=tuple(map(_inferred, own.get("inferred") or ())),
        link_review=own.get("link_review") or None,
    )


def native_lines(examples: Iterable[Example], *, keep_tokens: bool = False) -> Iterator[str]:
    for example in examples:
        line = json.dumps(to_record(example, keep_tokens=keep_tokens), ensure_ascii=False)
        # These are valid unescaped in JSON, but many line readers treat them as line ends.
        for character in "\x85\u2028\u2029":
            line = line.replace(character, f"\\u{ord(character):04x}")
        yield line + "\n"


def write_native(examples: Iterable[Example], path: Path, *, keep_tokens: bool = False) -> None:
    write_text(path, native_lines(examples, keep_tokens=keep_tokens))


def read_native(path: Path) -> list[Example]:
    source = Source(path, ReadOptions(encoding="utf-8"))
    examples: list[Example] = []
    for number, record in json_lines(source):
        with source.error_context(number):
            if not isinstance(record, dict):
                raise InputError('each line must be a JSON object, as in {"text": "..."}.')
            examples.append(from_record(record, len(examples), number))
    return examples


def span_record(span: Span) -> dict[str, Any]:
    record: dict[str, Any] = {"start": span.start, "end": span.end, "label": span.label}
    if span.score is not None:
        record["score"] = span.score
    if span.subject is not None:
        record["subject"] = span_record(span.subject)
    if span.link is not None:
        record["link"] = span.link
    if details := span.link_details:
        candidates = [_without_nulls(item._asdict()) for item in details.candidates] or None
        values = details.name, details.score, candidates
        record |= _without_nulls(dict(zip(_LINK_KEYS[1:], values, strict=True)))
    return record


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _unknown_record(item: Unknown, text: str) -> dict[str, Any]:
    is_whole = (item.start, item.end) == (0, len(text)) and item.label is not None
    place = {} if is_whole else {"start": item.start, "end": item.end}
    return place | ({} if item.label is None else {"label": item.label})


def _unknown(items: Any, text: str) -> tuple[Unknown, ...]:
    found = []
    for item in items if isinstance(items, list) else [None]:
        # Parquet gives null for a key that an item lacks.
        keys = _without_nulls(item) if isinstance(item, dict) else {}
        start, end, label = keys.get("start", 0), keys.get("end", len(text)), keys.get("label")
        has_shape = set(keys) in ({"start", "end"}, {"label"}, {"start", "end", "label"})
        has_types = type(start) is type(end) is int and isinstance(label, str | None)
        if not (has_shape and has_types and 0 <= start <= end <= len(text) and label != ""):
            raise InputError(
                '"unknown" must list stretches inside the text, labels or both, as in '
                f'[{{"start": 0, "end": 3}}, {{"label": "city"}}], not {show(items)}. '
                "If the field means something else, rename it."
            )
        found.append(Unknown(start, end, label))
    return tuple(found)


def _optional_fields(record: dict[str, Any]) -> dict[str, Any]:
    """The record's values for `_OPTIONAL`, without those that are the user's own fields."""
    unknown, share, inferred = map(record.get, ("unknown", "partial", "inferred"))
    items = unknown if isinstance(unknown, list) else [unknown]
    fits = {
        "unknown": unknown in (None, []) or any(isinstance(item, dict) for item in items),
        "partial": isinstance(share, bool | None) or (type(share) is float and 0 < share < 1),
        "inferred": inferred and isinstance(inferred, list) and all(map(_has_link, inferred)),
        "link_review": record.get("link_review") and isinstance(record["link_review"], str),
    }
    return {key: record.get(key) for key in fits if fits[key] and record.get("spans") is not None}


def _absent_labels(labels: Any) -> tuple[str, ...]:
    if not (isinstance(labels, list) and all(isinstance(name, str) and name for name in labels)):
        raise InputError(f'"absent_labels" must be a list of labels, not {show(labels)}.')
    return tuple(labels)


def _string_id(record: dict[str, Any], key: str) -> str | None:
    value = record.get(key)
    if value is not None and type(value) not in (str, int):
        raise InputError(f'"{key}" must be a string or a whole number, not {show(value)}.')
    return None if value is None else str(value)


def _spans(record: dict[str, Any], key: str, text: str) -> tuple[Span, ...] | None:
    items = record.get(key)
    if items is None:
        return None
    if not isinstance(items, list):
        raise InputError(f'"{key}" must be a list, as in [{_SPAN_SHAPE}], not {show(items)}.')
    return tuple(_span(item, text) for item in items)


def _span(item: Any, text: str) -> Span:
    fields = item if isinstance(item, dict) else {}
    start, end, label, score = map(fields.get, ("start", "end", "label", "score"))
    if not (type(start) is int and type(end) is int and isinstance(label, str) and label):
        raise InputError(f"{show(item)} is not a span. Write it as in {_SPAN_SHAPE}.")
    if not 0 <= start < end <= len(text):
        raise InputError(
            f"the span {start}-{end} ({label}) is empty or outside its text, which has "
            f"{len(text)} characters. Count characters from 0, with the end exclusive."
        )
    if score is not None and not (type(score) in (int, float) and -math.inf < score < math.inf):
        raise InputError(
            f"the span {start}-{end} ({label}) has the score {show(score)}. "
            "Give a finite number, or no score."
        )
    mention = fields.get("text")
    if mention is not None and mention != text[start:end]:
        raise InputError(
            f"the span {start}-{end} ({label}) says {show(mention)}, but the text there is "
            f"{show(text[start:end])}. Count characters from 0, with the end exclusive."
        )
    subject = None if fields.get("subject") is None else _span(fields["subject"], text)
    if fields.keys().isdisjoint(_LINK_KEYS):
        return Span(start, end, label, score, subject)
    link, name, link_score = _link(fields)
    candidates = fields.get("link_candidates") or []
    if not (isinstance(candidates, list) and all(map(_has_link, candidates))):
        raise InputError(
            f'"link_candidates" must be a list, as in [{{"link": "33"}}], not {show(candidates)}.'
        )
    details = LinkDetails(name, link_score, tuple(map(_link, candidates)))
    details_if_any = None if details == LinkDetails() else details
    return Span(start, end, label, score, subject, link or None, details_if_any)


def _has_link(item: Any) -> bool:
    return isinstance(item, dict) and item.get("link") not in (None, "")


def _link(fields: dict[str, Any]) -> LinkCandidate:
    score = fields.get("link_score")
    if score is not None and not (type(score) in (int, float) and -math.inf < score < math.inf):
        raise InputError(f'"link_score" must be a finite number, not {show(score)}.')
    return LinkCandidate(_string_id(fields, "link") or "", _string_id(fields, "link_name"), score)


def _inferred(item: dict[str, Any]) -> Inferred:
    return Inferred(_string_id(item, "label"), *_link(item)[:2])


def _tokens(items: Any, text: str) -> Offsets | None:
    if items is None:
        return None
    reach = 0
    pairs: list[Any] = items if isinstance(items, list) else [items]
    for item in pairs:
        is_pair = isinstance(item, list) and [type(offset) for offset in item] == [int, int]
        if not is_pair or not reach <= item[0] < item[1] <= len(text):
            raise InputError(
                '"token_offsets" must list [start, end] pairs inside the text, in order and '
                f"without overlap, not {show(items)}."
            )
        reach = item[1]
    return tuple((start, end) for start, end in items)
