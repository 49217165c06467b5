"""Label Studio's exports: whole tasks, and the flat records of JSON-MIN and CSV."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from runexp.api import InputError
from runexp.api.formats import setting, show
from runexp_plugins.formats.records.cells import is_packed, unpack
from runexp_plugins.formats.records.dialects import Note, holds_spans
from runexp_plugins.formats.records.fields import TEXT, Classes, Record, choose, find, text_of
from runexp_plugins.formats.records.layouts import Context

# The label of a relation in a project that names none.
BARE_RELATION = "relation"

# With valueType="url", a task has only the URL of its text. Other links may be real texts.
_TEXT_URL = re.compile(
    r"(/data/|/tasks/\d+/(resolve|presign)|(s3|gs|azure-blob)://|https?://\S+\.(txt|html?)(\?|$))\S*"
)
_LINK = re.compile(r"https?://\S+")
_METADATA = frozenset(
    {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}
)


@dataclass
class _Project:
    """The labelling config, as inferred from the first tasks."""

    # The key of `data` that each `to_name` shows.
    texts: dict[Any, str] = field(default_factory=dict)
    # The `to_name` of each control that chooses classes.
    choices: dict[str, Any] = field(default_factory=dict)
    has_spans: bool = False


def is_task(record: Record, context: Context) -> bool:
    return isinstance(record.get("data"), dict) and "text" not in record


def task(record: Record, context: Context, note: Note) -> Iterator[Record]:
    """A record for each text of the task that the project labels."""
    project, data = context.cached(_infer_project), record["data"]
    results = _results(record)
    named = choose(data, "text_field", context.options.text_field, ())
    usual = named or _usual_text(data)

    def text_key(result: Record) -> str | None:
        return project.texts.get(result.get("to_name")) or _shown_text(result, data) or usual

    placed = [(text_key(result), result) for result in results or () if "value" in result]
    keys = [named] if named else [*project.texts.values(), *(key for key, _ in placed)] or [usual]
    keys = [key for key in dict.fromkeys(keys) if key in data] or [None]
    if results is None:
        note("tasks with no finished annotation, read as unlabelled")
    if any(key not in keys for key, _ in placed) and keys != [None]:
        note(f"tasks with labels on another text than {show(named or keys)}, not read", warn=True)
    if len(keys) > 1:
        note(f"tasks read as a record for each of the texts {show(keys)}")
    for key in keys:
        flat = {name: value for name, value in data.items() if name not in keys}
        if key is not None:
            if not named and "text" in flat:
                flat["data_text"] = flat.pop("text")
            flat[named or "text"] = data[key]
        if "id" in record and len(keys) > 1:
            flat |= {"id": f"{record['id']}:{key}", "document": record["id"]}
        elif "id" in record:
            flat["id"] = record["id"]
        if results is not None:
            values = [result for place, result in placed if place == key]
            for name, target in project.choices.items():
                if project.texts.get(target, key) == key:
                    flat[name] = Classes()
            flat |= _labels(values, results, project.has_spans or not project.choices, note)
        _require_text(data.get(key), flat.get("spans"))
        yield flat


def _infer_project(context: Context) -> _Project:
    project, shown = _Project(), defaultdict[Any, Counter[str]](Counter)
    for record in context.sample:
        # A damaged task is reported later, when it is read.
        with suppress(InputError, KeyError, TypeError, AttributeError):
            for result in _results(record) or () if is_task(record, context) else ():
                value, target = result.get("value", {}), result.get("to_name")
                if "start" in value:
                    project.has_spans = True
                elif _classes(value) is not None:
                    project.choices[str(result.get("from_name", "label"))] = target
                if target and (key := _shown_text(result, record["data"])):
                    shown[target][key] += 1
    project.texts = {target: keys.most_common(1)[0][0] for target, keys in shown.items()}
    return project


def _usual_text(data: Record) -> str | None:
    strings = [key for key, value in data.items() if isinstance(value, str)]
    return strings[0] if len(strings) == 1 else find(strings, TEXT)


def _shown_text(result: Record, data: Record) -> str | None:
    """The key of `data` that a result labels. It often, but not always, equals `to_name`."""
    value, target = result.get("value", {}), result.get("to_name")
    keys = [key for key, text in data.items() if isinstance(text, str)]
    if "start" in value and isinstance(mention := value.get("text"), str):
        keys = [key for key in keys if _without_spaces(mention) in _without_spaces(data[key])]
        if type(start := value["start"]) is int:
            keys = [key for key in keys if data[key].startswith(mention, start)] or keys
    return target if target in keys else keys[0] if len(keys) == 1 else None


def _without_spaces(text: str) -> str:
    return "".join(text.replace("\\n", "").split())


def _results(record: Record) -> list[Record] | None:
    """The results of the ground-truth or the agreed annotation, or None if there is none."""
    done = [
        annotation
        for annotation in record.get("annotations") or record.get("completions") or ()
        if not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]
    versions = [a["result"] for a in [a for a in done if a.get("ground_truth")] or done]
    if len({frozenset(_comparable(results)) for results in versions}) > 1:
        raise InputError(
            f"the task has {len(versions)} annotations, and they disagree. Delete all but one, "
            'or give one "ground_truth": true.'
        )
    return list(versions[0]) if versions else None


def _comparable(results: Sequence[Record]) -> Iterator[str]:
    """The results in a comparable form, without the ids that differ between annotators."""
    places = {
        r.get("id"): (r["value"].get("start"), r["value"].get("end"))
        for r in results
        if "value" in r
    }
    for result in results:
        value = result.get("value", {})
        if labels := value.get("labels") or _classes(value):
            yield str((result.get("to_name"), value.get("start"), value.get("end"), sorted(labels)))
        for relation in _relations(result):
            yield str(
                (places.get(relation["from_id"]), places.get(relation["to_id"]), relation["type"])
            )


def _classes(value: Record) -> list[str] | None:
    if "taxonomy" in value:
        return ["/".join(path) for path in value["taxonomy"]]
    return value.get("choices")


def _relations(result: Record) -> Iterator[Record]:
    if "from_id" not in result:
        return
    ends = result["from_id"], result["to_id"]
    arrows = {"left": [ends[::-1]], "bi": [ends, ends[::-1]]}.get(
        result.get("direction", ""), [ends]
    )
    for label in result.get("labels") or [BARE_RELATION]:
        yield from ({"from_id": start, "to_id": end, "type": label} for start, end in arrows)


def _labels(
    placed: Sequence[Record], results: Sequence[Record], has_spans: bool, note: Note
) -> Record:
    """The spans, relations and classes of one text."""
    labels: Record = {}
    spans = []
    labelled = {r.get("id") for r in placed if r["value"].get("labels")}
    for result in placed:
        value, name = result["value"], result.get("id")
        classes = _classes(value)
        if "start" not in value and classes is not None:
            labels[str(result.get("from_name", "label"))] = Classes(classes)
        elif "start" in value and ("labels" in value or "hypertextlabels" in value):
            spans.append({**value, "id": name})
        elif "start" in value and classes and name not in labelled:
            place = {key: value[key] for key in ("start", "end", "text") if key in value}
            spans.append({**place, "labels": classes, "id": name})
        else:
            kind = "attributes of spans" if "start" in value else "results"
            note(f"{kind} of the type {show(result.get('type'))}, not read", warn=True)
    names = [span["id"] for span in spans]
    # A region whose label is in a taxonomy has an empty result of labels beside it.
    spans = [
        span
        for span in spans
        if span.get("labels") != [] or names.count(span["id"]) < 2 or span["id"] is None
    ]
    relations = []
    for result in results:
        if "from_id" in result and not result.get("labels") and result["from_id"] in names:
            note(f'relations with no label, given the label "{BARE_RELATION}"')
        for relation in _relations(result):
            ends = [relation[key] in names for key in ("from_id", "to_id")]
            if all(ends):
                relations.append(relation)
            elif any(ends):
                note("relations that leave their text, left out", warn=True)
    if spans or has_spans:
        labels["spans"] = spans
    return labels | ({"relations": relations} if relations else {})


def _require_text(text: Any, spans: Any) -> None:
    if not isinstance(text, str):
        return
    has_spans = holds_spans(spans) and isinstance(spans, list) and isinstance(spans[0], dict)
    is_elsewhere = has_spans and _LINK.fullmatch(text) and str(spans[0].get("text")) not in text
    if _TEXT_URL.fullmatch(text) or is_elsewhere:
        raise InputError(
            f"the task has the URL {show(text)} in place of its text, which Label Studio does not "
            "export. Put each file's text there, and read the export again."
        )


def is_flat(record: Record, context: Context) -> bool:
    return "annotation_id" in record and "annotator" in record and "spans" not in record


def flat(record: Record, context: Context, note: Note) -> Iterator[Record]:
    """JSON-MIN leaves out the field of a control that was not used, and CSV leaves it empty."""
    fields = context.cached(_flat_fields)
    record = {key: _flat_classes(key, value, fields) for key, value in record.items()}
    spans = [key for key, holds in fields.items() if holds == "spans"]
    is_done = record["annotation_id"] not in (None, "")
    for key in spans if is_done else ():
        record[key] = unpack(record.get(key)) or []
    if is_done and not fields and context.options.class_field is None:
        record["spans"] = []
    filled = [key for key in spans if record.get(key)]
    if len(spans) > 1 and is_done and not context.options.spans_field:
        # The controls may label different texts, and nothing here says which.
        raise InputError(
            f"the fields {show(spans)} all hold spans. Choose one with {setting('spans_field')}, "
            "or export as JSON, which keeps them all."
        )
    _require_text(text_of(record, context.options.text_field), filled and record[filled[0]])
    yield record


def _flat_fields(context: Context) -> dict[str, str]:
    """What each control's field holds: spans, classes, or something unknown."""
    fields: dict[str, str] = {}
    for record in context.sample:
        keys = list(record) if is_flat(record, context) else []
        # JSON-MIN puts the controls between these two. CSV sorts its columns.
        after_id = keys[keys.index("id") + 1 : keys.index("annotator")] if "id" in keys else []
        text = find(keys, TEXT) or context.options.text_field
        for key in set(keys) - _METADATA - {text}:
            with suppress(InputError):
                value = unpack(record[key])
                first = value[0] if isinstance(value, list) and value else None
                if isinstance(first, dict) and "start" in first:
                    fields[key] = "spans"
                elif isinstance(_flat_classes(key, value, {}), Classes):
                    fields[key] = "classes"
                elif value and text in keys[: len(keys) - len(after_id)] and key in after_id:
                    fields.setdefault(key, "classes" if text not in after_id else "unknown")
                elif value and key.lower() in ("label", "labels", "sentiment", "choice"):
                    fields.setdefault(key, "classes")
    return fields


def _flat_classes(key: str, value: Any, fields: dict[str, str]) -> Any:
    """One choice is a string, several are {"choices": [...]}, and a taxonomy is a list of such."""
    is_classes = fields.get(key) == "classes"
    given = unpack(value) if is_classes and is_packed(value) else value
    only = given[0] if isinstance(given, list) and len(given) == 1 else given
    if isinstance(only, dict) and "start" not in only and (classes := _classes(only)) is not None:
        return Classes(classes)
    return Classes([value]) if is_classes and value and isinstance(value, str) else value
