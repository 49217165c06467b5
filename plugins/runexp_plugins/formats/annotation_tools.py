"""Writing tasks for Label Studio and doccano. The JSON formats read their exports."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any
from xml.etree import ElementTree

from runexp.api import Example, Span, has_classes
from runexp.api.formats import BARE_LABEL, Source
from runexp_plugins.formats import json_document, jsonl
from runexp_plugins.formats.records.fields import OWN_FIELDS, OWN_ID

log = logging.getLogger("runexp")

# The indices of the subject and the object among the entities, and the relation's span.
Link = tuple[int, int, Span]

# Field names that doccano reserves, on import or on export.
_DOCCANO_FIELDS = frozenset(
    {"data", "label", "entities", "relations", "Comments", "filename", "upload_name"}
)


def _linked(example: Example) -> tuple[list[Span], list[Link]]:
    """The entities and links. Both tools link only entities, so missing ends get placeholders."""
    entities = [span for span in example.spans or () if span.subject is None]
    numbers = {span.key: at for at, span in enumerate(entities)}
    numbers |= {span.key[:2]: at for at, span in reversed(list(enumerate(entities)))}

    def number(end: Span) -> int:
        if (key := end.key if end.key in numbers else end.key[:2]) not in numbers:
            numbers[key] = len(entities)
            entities.append(Span(end.start, end.end, BARE_LABEL))
        return numbers[key]

    relations = ((span.subject, span) for span in example.spans or () if span.subject)
    return entities, [(number(subject), number(span), span) for subject, span in relations]


def _all_linked(examples: Sequence[Example]) -> list[tuple[list[Span], list[Link]]]:
    linked = list(map(_linked, examples))
    given = sum(len(example.spans or ()) for example in examples)
    if added := sum(len(entities) + len(links) for entities, links in linked) - given:
        note = 'ends of relations that are no entities, written as "%s": %s.'
        log.warning(note, BARE_LABEL, f"{added:,}")
    return linked


def _data(example: Example) -> dict[str, Any]:
    """A task's data. Both tools renumber tasks, so the id goes in a key that they preserve."""
    document = {} if example.document is None else {"document": example.document}
    return {"text": example.text, OWN_ID: example.id, **document, **example.extra}


def _json(value: Any) -> str:
    # Escaped, since the tools' readers of lines break a record at these.
    breaks = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
    return json.dumps(value, ensure_ascii=False).translate(breaks)


class _Tool:
    WRITES_RELATIONS = True

    def claim(self, source: Source) -> None:
        """Claim nothing: the JSON formats detect these tools' files."""


class LabelStudio(_Tool):
    """An array of tasks. Offsets count code points."""

    read = staticmethod(json_document.read)

    def write(self, examples: Iterable[Example], scheme: str) -> Iterator[str]:
        records = list(examples)
        is_classes, has_predictions = has_classes(records), any(map(_is_prediction, records))
        yield "["
        for at, (example, linked) in enumerate(zip(records, _all_linked(records), strict=True)):
            task: dict[str, Any] = {"data": _data(example)}
            results = list(_choices(example) if is_classes else _regions(example.text, *linked))
            if example.spans is not None and has_predictions:
                task["predictions"] = [{"model_version": "runexp", "result": results}]
            elif example.spans is not None:
                task["annotations"] = [{"result": results}]
            yield f"{',' * bool(at)}\n{_json(task)}"
        yield "\n]\n"

    def write_config(self, examples: Sequence[Example], like: Sequence[Example]) -> tuple[str, str]:
        every = [*examples, *like]
        linked = list(map(_linked, every))
        labels = {span.label for entities, _ in linked for span in entities}
        relations = {span.label for _, links in linked for *_, span in links}
        view, names = ElementTree.Element("View"), {"name": "label", "toName": "text"}
        if examples and all(isinstance(e.extra.get("note"), str) for e in examples):
            ElementTree.SubElement(view, "Header", value="$note", size="5")
        if has_classes(every):
            is_single = all(len(e.spans) == 1 for e in every if e.spans is not None and e.text)
            _add_control(
                view, "Choice", labels, **names, choice="single" if is_single else "multiple"
            )
        else:
            _add_control(view, "Label", labels, **names)
        if relations:
            _add_control(view, "Relation", relations)
        ElementTree.SubElement(view, "Text", name="text", value="$text")
        ElementTree.indent(view)
        return ".config.xml", ElementTree.tostring(view, encoding="unicode") + "\n"


def _add_control(
    view: ElementTree.Element, tag: str, values: Iterable[str], **attributes: str
) -> None:
    control = ElementTree.SubElement(view, f"{tag}s", attributes)
    for value in sorted(values):
        ElementTree.SubElement(control, tag, value=value)


def _is_prediction(example: Example) -> bool:
    is_scored = any(span.score is not None for span in example.spans or ())
    return is_scored or bool(example.candidates or example.extra.keys() & {"doubt", "suspicion"})


_CONTROL = {"from_name": "label", "to_name": "text"}


def _choices(example: Example) -> Iterator[dict[str, Any]]:
    if classes := [span.label for span in example.spans or ()]:
        yield {**_CONTROL, "type": "choices", "value": {"choices": classes}}


def _regions(text: str, entities: list[Span], links: list[Link]) -> Iterator[dict[str, Any]]:
    for at, span in enumerate(entities):
        value = {"start": span.start, "end": span.end, "text": text[span.start : span.end]}
        score = {} if span.score is None else {"score": span.score}
        region = {"type": "labels", "value": value | {"labels": [span.label]}}
        yield {"id": f"s{at}", **_CONTROL, **region, **score}
    pairs: dict[tuple[int, int], list[str]] = {}
    for subject, target, span in links:
        pairs.setdefault((subject, target), []).append(span.label)
    for (subject, target), labels in pairs.items():
        ends = {"from_id": f"s{subject}", "to_id": f"s{target}"}
        yield {**ends, "type": "relation", "direction": "right", "labels": labels}


class Doccano(_Tool):
    """JSON lines. Offsets count UTF-16 units, as its editor does."""

    read = staticmethod(jsonl.read)

    def write(self, examples: Iterable[Example], scheme: str) -> Iterator[str]:
        records = list(examples)
        is_classes, linked = has_classes(records), _all_linked(records)
        has_relations = any(links for _, links in linked)
        # doccano reads them into one table, and cannot store the NaN that a gap or null becomes.
        fields = list(map(_data, records))
        blank = {key: "" for given in fields for key in given if key not in _DOCCANO_FIELDS}
        is_packed = any(
            given.keys() != blank.keys() or None in given.values() or "\r\n" in given["text"]
            for given in fields
        )
        for example, given, (entities, links) in zip(records, fields, linked, strict=True):
            units = _utf16_offsets(example.text)
            placed = [(units[span.start], units[span.end], span.label) for span in entities]
            kept = {k: v for k, v in given.items() if k in blank and v not in (None, "")}
            record: dict[str, Any] = blank | kept
            if is_packed:
                packed = {key: value for key, value in given.items() if key not in {"text", *kept}}
                if "\r\n" in example.text:
                    packed["spans"] = [span[:2] for span in placed]
                record[OWN_FIELDS] = _json(packed)
            if example.spans is not None and has_relations:
                keys = ("id", "start_offset", "end_offset", "label")
                rows = ((at, *span) for at, span in enumerate(placed))
                record["entities"] = [dict(zip(keys, row, strict=True)) for row in rows]
                record["relations"] = [
                    {"from_id": subject, "to_id": target, "type": span.label}
                    for subject, target, span in links
                ]
            elif example.spans is not None:
                record["label"] = [span.label for span in entities] if is_classes else placed
            yield f"{_json(record)}\n"


def _utf16_offsets(text: str) -> list[int]:
    """The UTF-16 offset of each code point offset."""
    return list(accumulate((1 + (character > "\uffff") for character in text), initial=0))


LABEL_STUDIO, DOCCANO = LabelStudio(), Doccano()
