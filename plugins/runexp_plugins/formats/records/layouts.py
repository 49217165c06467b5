"""How each tool lays out a record, and how that becomes a flat one of text and spans."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from runexp.api import InputError
from runexp.api.formats import ReadOptions, show
from runexp_plugins.formats.records.dialects import LABEL_KEYS, Note, offset_keys
from runexp_plugins.formats.records.fields import TEXT, TOKENS, Record, find, plain


@dataclass(frozen=True)
class Layout:
    name: str | None
    fits: Callable[[Record], bool]
    flatten: Callable[[Record, Note], Iterator[Record]]
    # Whether a text's spans are spread over several records.
    partial: bool = False


def flatten(value: Any, options: ReadOptions, note: Note) -> Iterator[tuple[Layout, Record]]:
    """The flat records in one value of a file."""
    if isinstance(value, str):
        value = {"text": value}
    elif is_pair(value):
        text, labels = value
        value = (
            {**labels, "text": text}
            if isinstance(labels, dict)
            else {"text": text, "entities": labels}
        )
    if not isinstance(value, dict):
        raise InputError(
            f'{show(value)} is not a record. Give a JSON object, as in {{"text": "..."}}.'
        )
    if (items := _wrapped(value, options)) is not None:
        for item in items:
            yield from flatten(item, options, note)
        return
    layout = next(layout for layout in LAYOUTS if layout.fits(value))
    if layout.partial and options.spans_field:
        layout = LAYOUTS[-1]
    try:
        records = list(layout.flatten(value, note))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"the record starts as one from {layout.name} does, but a part is missing or of the "
            f"wrong kind ({error}). Export the file again."
        ) from error
    yield from ((layout, record) for record in records)


def is_pair(value: Any) -> bool:
    """Whether the value is spaCy's [text, annotations]."""
    return isinstance(value, list) and [type(part) for part in value] in ([str, dict], [str, list])


def _wrapped(record: Record, options: ReadOptions) -> list[Any] | None:
    """The records in an object that has no text, but one list of things that do."""
    names = [plain(options.text_field)] if options.text_field else [*TEXT, *TOKENS]
    if "text" in record or "paragraphs" in record or isinstance(record.get("data"), dict):
        return None

    def lists_records(value: Any) -> bool:
        first = value[0] if isinstance(value, list) and value else None
        return is_pair(first) or (isinstance(first, dict) and find(first, names) is not None)

    if any(plain(key) in names and not lists_records(value) for key, value in record.items()):
        return None
    lists = list(filter(lists_records, record.values()))
    return lists[0] if len(lists) == 1 else None


def _label_studio(task: Record, note: Note) -> Iterator[Record]:
    record = {**task["data"], **({"id": task["id"]} if "id" in task else {})}
    strings = [key for key, value in task["data"].items() if isinstance(value, str)]
    if len(strings) == 1:
        record["text"] = record.pop(strings[0])
    done = [
        annotation
        for annotation in task.get("annotations") or task.get("completions") or ()
        if not annotation.get("was_cancelled")
    ]
    versions = [
        list(_label_studio_spans(annotation["result"], note))
        for annotation in [a for a in done if a.get("ground_truth")] or done
    ]
    readings = {
        frozenset((span["start"], span["end"], *span["labels"]) for span in spans)
        for spans in versions
    }
    if len(readings) > 1:
        raise InputError(
            f"the task has {len(versions)} annotations, and they disagree. Delete all but one, "
            'or give one "ground_truth": true.'
        )
    if not versions:
        note("tasks with no finished annotation, read as unlabelled")
    yield {**record, "spans": versions[0]} if versions else record


def _label_studio_spans(results: list[Record], note: Note) -> Iterator[Record]:
    for result in results:
        if "labels" in result.get("value", ()):
            yield result["value"]
        else:
            note("results that are not text spans, such as choices and relations, skipped")


def _uie(record: Record, note: Note) -> Iterator[Record]:
    text, prompt = record["content"], record["prompt"]
    if re.search(r"\[.+,.+\]$", prompt):
        note("prompts that ask for a class, skipped")
        return
    spans = [{**span, "label": prompt} for span in record["result_list"]]
    yield {"text": text, "spans": spans, "absent_labels": [] if spans else [prompt.strip(" ")]}


def _spacy_corpus(document: Record, note: Note) -> Iterator[Record]:
    for paragraph in document["paragraphs"]:
        shared = {"document": document.get("id")}
        if paragraph.get("raw") and "entities" in paragraph:
            yield {**shared, "text": paragraph["raw"], "entities": paragraph["entities"]}
            continue
        for sentence in paragraph["sentences"]:
            tokens = sentence["tokens"]
            tagged = any("ner" in token for token in tokens)
            yield {
                **shared,
                "tokens": [token["orth"] for token in tokens],
                **({"tags": [token["ner"] for token in tokens]} if tagged else {}),
            }


def _spacy_doc(record: Record, note: Note) -> Iterator[Record]:
    groups = [record.get("ents", []), *record["spans"].values()]
    rest = {key: value for key, value in record.items() if key != "ents"}
    yield {**rest, "spans": [span for group in groups for span in group]}


def _prodigy(task: Record, note: Note) -> Iterator[Record]:
    if task["answer"] != "accept":
        note("records that were rejected or ignored, skipped")
        return
    record = {key: value for key, value in task.items() if key != "answer"}
    if "spans" not in record and isinstance(record.get("accept"), list):
        names = {option["id"]: option.get("text") for option in record.get("options", ())}
        chosen = record.pop("accept")
        record["label"] = [own if isinstance(own, str) else names.get(own) or own for own in chosen]
    yield record if "label" in record else {"spans": [], **record}


def _is_span_row(record: Record) -> bool:
    if len(record) < 4 or "spans" in record:
        return False
    names = dict.fromkeys(map(plain, record))
    return offset_keys(names) is not None and any(key in names for key in LABEL_KEYS)


def _span_row(record: Record, note: Note) -> Iterator[Record]:
    row = {plain(key): value for key, value in record.items()}
    keys = [*(offset_keys(row) or ()), *LABEL_KEYS, "entity", "mention"]
    span = {key: value for key in keys if (value := row.pop(key, None)) not in (None, "")}
    span |= {key: span[key].strip() for key in LABEL_KEYS if isinstance(span.get(key), str)}
    yield {**row, "spans": [span] if span else []}


LAYOUTS = (
    Layout(
        "label-studio", lambda r: isinstance(r.get("data"), dict) and "text" not in r, _label_studio
    ),
    Layout("uie", lambda r: "result_list" in r and "prompt" in r, _uie, partial=True),
    Layout("spacy", lambda r: "paragraphs" in r and "text" not in r, _spacy_corpus),
    Layout("spacy", lambda r: isinstance(r.get("spans"), dict), _spacy_doc),
    Layout("prodigy", lambda r: r.get("answer") in ("accept", "reject", "ignore"), _prodigy),
    Layout("a span a row", _is_span_row, _span_row, partial=True),
    Layout(None, lambda r: True, lambda r, note: iter([r])),
)
