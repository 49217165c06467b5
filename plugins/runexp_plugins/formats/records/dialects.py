"""How each tool writes a span."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from runexp.api import InputError
from runexp.api.formats import setting, show
from runexp_plugins.formats.tagging import name_of

LABEL_KEYS = ("label", "labels", "type", "label_type", "entity_type", "entity_group", "tag")
MENTION_KEYS = ("text", "entity", "mention")
_MORE_LABELS = (*LABEL_KEYS, "entity_label", "category", "class", "ner")
_MORE_MENTIONS = (*MENTION_KEYS, "entity_text", "name", "word", "span", "surface", "value")
# runexp's keys for a span's link, and spaCy's.
LINK_KEYS = ("link", "link_name", "link_score", "link_candidates", "kb_id")

DISCONTINUOUS = "discontinuous spans, whose parts are unknown for their label"


class Note(Protocol):
    def __call__(self, kind: str, *, warn: bool = False) -> None: ...


@dataclass(frozen=True, eq=False)
class Dialect:
    """One way to write a span. Keys match whatever their case, and with or without `_`."""

    name: str
    # The keys of the start and the end, or the one key that holds both.
    keys: tuple[str, ...] = ()
    # Defaults, which the mentions can override. None if the tool's files use both conventions.
    ends: str | None = "exclusive"
    offsets: str | None = "characters"
    crlf: str = "two"
    labels: tuple[str, ...] = _MORE_LABELS
    mentions: tuple[str, ...] = MENTION_KEYS


class RawSpan(NamedTuple):
    """A span as the file gives it, before its offsets are converted to characters."""

    dialect: Dialect
    start: int
    end: int
    # Empty for a skipped span, which is kept because relations may refer to it.
    label: str
    mention: str | None = None
    score: Any = None
    # The id by which relations name it.
    name: Any = None
    # In runexp's own files, the span that this one is a relation of.
    subject: Any = None
    # Set if the span is on a different line from its record.
    line: int = 0
    # For a skipped span that is discontinuous or ambiguous: where its label is unknown.
    unknown: tuple["RawSpan", ...] = ()
    # Its link to a database, under runexp's keys.
    link: Mapping[str, Any] | None = None


# Offsets that runexp computed, which need no conversion.
EXACT = Dialect("inline")
# No offsets: the mention is searched for in the text.
MENTIONS = Dialect("mentions", mentions=_MORE_MENTIONS)
NATIVE = Dialect("runexp", ("start", "end"))
# Tools that run in a browser may count UTF-16 units.
DOCCANO = Dialect("doccano", ("start_offset", "end_offset"), offsets=None)
LABEL_STUDIO = Dialect("label-studio", ("start", "end"), offsets=None, labels=("labels",))
RASA = Dialect("rasa", ("start", "end"), labels=("entity",), mentions=("text",))
CLUENER = Dialect("cluener", ends="inclusive")
# A pipeline's "word" is the tokenizer's spelling, such as ##wick or [UNK], and so is no mention.
PIPELINE = Dialect("transformers", ("start", "end"), labels=("entity_group", "entity"), mentions=())

# Dialects of spans that are objects. The first one whose keys are present is used.
OBJECTS = (
    PIPELINE,
    LABEL_STUDIO,
    NATIVE,
    RASA,
    DOCCANO,
    Dialect("ark-nlp", ("start_idx", "end_idx"), ends=None),
    Dialect("spacy", ("start_char", "end_char")),
    Dialect("spans", ("start_pos", "end_pos"), ends=None),
    Dialect("luis", ("start_pos", "end_pos"), ends="inclusive", labels=("entity",), mentions=()),
    Dialect("spans", ("start_index", "end_index"), ends=None),
    Dialect("spans", ("start_position", "end_position"), ends=None),
    Dialect("spans", ("begin", "end")),
    Dialect("spans", ("begin_offset", "end_offset")),
    Dialect("spans", ("offset", "length")),
    Dialect("prodigy", ("token_start", "token_end"), ends="inclusive", offsets="tokens"),
    Dialect("dataturks", ("points",), ends="inclusive"),
    *(
        Dialect("pairs", (key,), mentions=(*MENTION_KEYS, "name"))
        for key in ("span", "char_span", "offset", "offsets", "pos", "position")
    ),
    MENTIONS,
)
# Spans that are [start, end, label], by the field that lists them.
BY_FIELD = {"label": DOCCANO, "labels": DOCCANO, "ner": Dialect("triples", ends=None)}
_TRIPLES = Dialect("spacy")

_WHOLE = re.compile(r"\s*-?\d{1,12}(\.0*)?\s*")
_NUMBER = re.compile(r"\s*-?\d{1,12}(\.\d*)?([eE]\+?0?\d)?\s*")
# A key such as tag_name, entityClass or ne_type, as `_normalise_key` spells it.
_ANY_LABEL = re.compile(r".*(label|tag|type|class|category)(name)?")
# Letters and digits of the scripts before Hebrew in Unicode, which attach no particles to names.
_LATIN_WORD = re.compile(r"[^\W_\u0590-\U0010ffff]{2,}")
_OFFSET_KEYS = frozenset(key for dialect in OBJECTS for key in dialect.keys)


class Shape(NamedTuple):
    """An object's dialect, and its keys as the object spells them."""

    dialect: Dialect
    offsets: tuple[str, ...]
    label: str
    mentions: tuple[str, ...]
    has_others: bool
    has_link: bool


def _normalise_key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())


@lru_cache(256)
def shape_of(keys: tuple[str, ...]) -> Shape | None:
    spelled = {_normalise_key(key): key for key in reversed(keys)}

    def present(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(spelled[name] for name in map(_normalise_key, names) if name in spelled)

    unusual = tuple(key for key in keys if _ANY_LABEL.fullmatch(_normalise_key(key)))
    for dialect in OBJECTS:
        offsets, labels, mentions = map(present, (dialect.keys, dialect.labels, dialect.mentions))
        takes_any_label = offsets and dialect.labels is _MORE_LABELS
        if takes_any_label and len(unusual) == 1 and "entity" not in keys:
            labels = labels or unusual
        is_pipeline = "word" in keys or ("score" in keys and not {"text", "value"} & {*keys})
        if dialect is PIPELINE and (not is_pipeline or {*LABEL_KEYS} & {*keys} - {"entity_group"}):
            continue
        # "label" comes first, so an object that has both is not Label Studio's.
        if dialect is LABEL_STUDIO and "label" in keys:
            continue
        if len(offsets) == len(dialect.keys) and labels and (offsets or mentions):
            known = {"id", "score", "answer", "subject", *labels, *mentions, *_OFFSET_KEYS}
            has_others = bool({*keys} - {*known, *offsets, *LINK_KEYS})
            return Shape(
                dialect, offsets, labels[0], mentions, has_others, bool(present(LINK_KEYS))
            )
    return None


def holds_spans(value: Any) -> bool:
    """Whether the value's first item is a span with offsets, in any dialect."""
    if isinstance(value, dict):
        mentions = next(iter(value.values()), None)
        places = next(iter(mentions.values()), None) if isinstance(mentions, dict) else None
        if places and isinstance(places, list) and isinstance(places[0], list):
            return True
        value = _rows(value)
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, dict):
        shape = shape_of(tuple(first))
        return shape is not None and _dialect(shape, first) is not MENTIONS
    kinds = [type(part) for part in first[:3]] if isinstance(first, list) else None
    return kinds in ([int, int, str], [str, int, int]) or isinstance(first, RawSpan)


def holds_mentions(value: Any, text: str) -> bool:
    """Whether the value gives labelled mentions, of which the first is in the text."""
    try:
        first = next(raw_spans("", value, text, (), lambda kind, warn=False: None), None)
    except InputError:
        return False
    return first is not None and first.dialect is MENTIONS and (first.mention or "") in text


def raw_spans(
    field: str, value: Any, text: str, names: Sequence[str], note: Note
) -> Iterator[RawSpan]:
    """The spans in a field's value. `names` stand in for numbered labels."""
    if isinstance(value, dict):
        if (rows := _rows(value)) is None:
            yield from _from_table(value, text)
            return
        value = rows
    if not isinstance(value, list) or any(isinstance(item, str | int) for item in value):
        raise InputError(
            f'"{field}" holds {show(value)}, which is neither spans nor tags. '
            f"{_advice(field, value, text)} "
            f"Or name the field of the spans with {setting('spans_field')}, or set that to none "
            "to read only the texts."
        )
    if value and all(_is_piece(item) for item in value):
        yield from _from_pieces(value, text, names)
        return
    for item in value:
        if isinstance(item, RawSpan):
            yield item
        elif isinstance(item, dict):
            yield from _from_object(item, text, names, note)
        elif isinstance(item, list):
            dialect = BY_FIELD.get(field.lower(), _TRIPLES)
            yield _from_list(item, dialect, text, names, note)
        else:
            raise _not_a_span(item)


def _is_piece(item: Any) -> bool:
    shape = shape_of(tuple(item)) if isinstance(item, dict) else None
    return shape is not None and shape.dialect is PIPELINE


def _from_pieces(pieces: list[dict[str, Any]], text: str, names: Sequence[str]) -> list[RawSpan]:
    """Join the tagged tokens of a transformers pipeline. A word has its first piece's label."""
    spans: list[RawSpan] = []
    is_open = False
    for item in pieces:
        tag = item.get("entity_group", item.get("entity"))
        if number := re.fullmatch(r"LABEL_(\d{1,9})", str(tag)):
            tag = name_of(int(number[1]), names)
        if tag == "O":
            is_open = False
            continue
        piece = _raw(item, PIPELINE, item["start"], item["end"], tag, None)
        # Only a token has an index. A group, or a span that a person wrote, continues nothing.
        prefix = "I" if "index" in item else "B"
        if re.match(r"[BIESLUM][-_].", piece.label):
            prefix, piece = piece.label[0], piece._replace(label=piece.label[2:])
        last = spans[-1] if spans and spans[-1].start <= piece.start else None
        if last and (
            _LATIN_WORD.fullmatch(text[last.end - 1 : piece.start + 1])
            or (
                last.label == piece.label
                and not text[last.end : piece.start].strip()
                and ((is_open and prefix in "IMEL") or str(item.get("word")).startswith("##"))
            )
        ):
            scores = [score for score in (last.score, piece.score) if type(score) is float]
            spans[-1] = last._replace(end=piece.end, score=min(scores, default=None))
        else:
            spans.append(piece)
        is_open = prefix in "BIM"
    return spans


def _advice(field: str, value: Any, text: str) -> str:
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, str) and item in text for item in items):
        return f"For mentions of one label, set {setting('mention_fields', field)}."
    return f"For the texts' classes, set {setting('class_field', field)}."


def _rows(table: Mapping[str, Any]) -> list[Any] | None:
    """Hugging Face datasets store a list of objects as an object of lists."""
    sizes = {len(column) if isinstance(column, list) else -1 for column in table.values()}
    if len(sizes) != 1 or -1 in sizes or shape_of(tuple(table)) is None:
        return None
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _dialect(shape: Shape, item: Mapping[str, Any]) -> Dialect:
    """The item's dialect. It is MENTIONS if a key such as "span" holds no pair of offsets."""
    is_pair = len(shape.offsets) != 1 or isinstance(item[shape.offsets[0]], list | dict)
    return shape.dialect if is_pair else MENTIONS


def _from_object(
    item: dict[str, Any], text: str, names: Sequence[str], note: Note
) -> Iterator[RawSpan]:
    if "hypertextlabels" in item or str(item.get("start")).startswith("/"):
        raise InputError(
            f"the span {show(item.get('text', item))} has HTML offsets, which count within a "
            "page's elements and not in its text. Label the plain text, with Label Studio's "
            "Text tag in place of HyperText."
        )
    shape = shape_of(tuple(item))
    if shape is None:
        raise _not_a_span(item)
    dialect, labels = _dialect(shape, item), item[shape.label]
    if item.get("answer") in ("reject", "ignore") or labels == []:
        note("spans with no label, left out" if labels == [] else "rejected spans skipped")
        yield RawSpan(dialect, 0, 0, "", name=item.get("id"))
        return
    if shape.has_others or not isinstance(item.get("subject", {}), dict):
        note("spans whose other keys were ignored")
    keys = (*shape.mentions, *shape.offsets) if dialect is MENTIONS else shape.mentions
    # A "name" that is not in the text is a canonical name, and not the mention.
    given = [
        item[key] for key in keys if key != "name" or dialect is MENTIONS or _is_in(item[key], text)
    ]
    mention = next(iter(given), None)
    if isinstance(mention, list):
        mention = " ".join(map(str, mention))
    places = [(0, 0, mention)] if dialect is MENTIONS else _places(item, shape, mention)
    spans = tuple(
        _raw(item, dialect, start, end, name_of(label, names), surface)
        for label in (labels if isinstance(labels, list) else [labels])
        for start, end, surface in places
    )
    if shape.has_link:
        link = _link(item, note)
        spans = tuple(span._replace(link=link) for span in spans)
    # Several offset pairs are repeats of the mention if each is as long as the mention.
    if len(places) == 1 or all(s.mention and s.end - s.start >= len(s.mention) - 1 for s in spans):
        yield from spans
    else:
        yield discontinuous(spans, note)


def _link(item: dict[str, Any], note: Note) -> dict[str, Any] | None:
    link = {key: item[key] for key in LINK_KEYS if item.get(key) not in (None, "")}
    identity = link.setdefault("link", link.pop("kb_id", None))
    # Spreadsheets and pandas turn numbers into strings, and whole numbers into floats.
    if type(identity) is float and identity.is_integer():
        link["link"] = int(identity)
    elif type(identity) not in (str, int, type(None)):
        note("links that are not one id, ignored", warn=True)
        return None
    if isinstance(score := link.get("link_score"), str) and _NUMBER.fullmatch(score):
        link["link_score"] = float(score)
    return link


def discontinuous(parts: Sequence[RawSpan], note: Note) -> RawSpan:
    """A skipped span, whose label is unknown in each of its parts."""
    note(DISCONTINUOUS, warn=True)
    unknown = tuple(part._replace(mention=None) for part in parts)
    return parts[0]._replace(label="", mention=None, unknown=unknown)


def _places(item: dict[str, Any], shape: Shape, mention: Any) -> list[tuple[Any, Any, Any]]:
    """The object's (start, end, mention) triples."""
    values = [item[key] for key in shape.offsets]
    if shape.dialect.keys[1:] == ("length",) and all(type(value) is int for value in values):
        return [(values[0], sum(values), mention)]
    if len(values) == 2:
        return [(values[0], values[1], mention)]
    nested = isinstance(values[0], list) and values[0] and isinstance(values[0][0], list | dict)
    places = []
    for place in values[0] if nested else values:
        if isinstance(place, dict):
            start = place.get("start", place.get("begin"))
            places.append((start, place.get("end"), place.get("text", mention)))
        elif isinstance(place, list) and len(place) == 2:
            places.append((place[0], place[1], mention))
        else:
            raise _not_a_span(item)
    return places


def _from_list(
    item: list[Any], dialect: Dialect, text: str, names: Sequence[str], note: Note
) -> RawSpan:
    kinds = [type(part) for part in item]
    if kinds == [str, str]:
        mention, label = item if item[0] in text or item[1] not in text else reversed(item)
        return _raw(item, MENTIONS, 0, 0, label, mention)
    if len(item) > 4 and len(item) % 2 and set(kinds[:-1]) == {int}:
        label, parts = name_of(item[-1], names), zip(item[:-1:2], item[1::2], strict=True)
        return discontinuous([_raw(item, dialect, *part, label, None) for part in parts], note)
    if len(item) not in (3, 4):
        raise _not_a_span(item)
    is_label_first = kinds[:3] == [str, int, int] and not _WHOLE.fullmatch(item[0])
    if is_label_first and len(item) == 4:
        # Of its two names, the one in the text is the mention.
        mention, label = (item[0], item[3]) if item[0] in text else (item[3], item[0])
        return _raw(item, _TRIPLES, item[1], item[2], label, mention)
    start, end, label, mention = [*item[1:], item[0], None] if is_label_first else [*item, None][:4]
    if type(end) is str and not _WHOLE.fullmatch(end):
        raise _not_a_span(item)
    return _raw(item, dialect, start, end, name_of(label, names), mention)


def _from_table(table: Mapping[str, Any], text: str) -> Iterator[RawSpan]:
    """{label: {mention: places}}, {label: mentions} or {mention: label}."""
    by_mention = all(isinstance(label, str) and key in text for key, label in table.items())
    by_mention = by_mention and not all(label in text for label in table.values())
    for key, value in table.items():
        if by_mention:
            yield _raw({key: value}, MENTIONS, 0, 0, value, key)
        elif isinstance(value, dict):
            for mention, places in value.items():
                item = {key: {mention: places}}
                for place in places if places and isinstance(places, list) else [None]:
                    if not isinstance(place, list) or len(place) != 2:
                        raise _not_a_span(item)
                    yield _raw(item, CLUENER, place[0], place[1], key, mention)
        elif value not in (None, ""):
            for mention in value if isinstance(value, list) else [value]:
                yield _raw({key: value}, MENTIONS, 0, 0, key, mention)


def _raw(item: Any, dialect: Dialect, start: Any, end: Any, label: Any, mention: Any) -> RawSpan:
    if type(start) is not int or type(end) is not int:
        # Spreadsheets and pandas turn whole numbers into strings and floats.
        if not all(_NUMBER.fullmatch(str(n)) and float(n).is_integer() for n in (start, end)):
            raise _not_a_span(item)
        start, end = int(float(start)), int(float(end))
    if isinstance(label, str) and dialect is not NATIVE:
        label = label.strip(" ")
    has_mention = isinstance(mention, str) and (mention.strip() or dialect is not MENTIONS)
    may_omit_mention = mention is None and dialect is not MENTIONS
    if not (label and isinstance(label, str) and (has_mention or may_omit_mention)):
        raise _not_a_span(item)
    fields = item if isinstance(item, dict) and len(item) > 1 else {}
    subject = fields.get("subject") if isinstance(fields.get("subject"), dict) else None
    score, name = fields.get("score"), fields.get("id")
    return RawSpan(dialect, start, end, label, mention, score, name, subject)


def _is_in(value: Any, text: str) -> bool:
    return isinstance(value, str) and value in text


def _not_a_span(item: Any) -> InputError:
    return InputError(
        f'{show(item)} is not a span. Write it as in {{"start": 0, "end": 3, "label": "city"}}.'
    )
