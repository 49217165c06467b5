"""The record layouts of annotation tools and datasets, and how each is flattened."""

import re
from collections.abc import Iterator
from itertools import accumulate
from operator import index as as_int

from runexp.api import InputError
from runexp.api.formats import setting, show, suggest
from runexp_plugins.formats.records import label_studio
from runexp_plugins.formats.records.cells import unpack
from runexp_plugins.formats.records.dialects import (
    LABEL_KEYS,
    LINK_KEYS,
    MENTIONS,
    Dialect,
    Note,
    RawSpan,
    shape_of,
)
from runexp_plugins.formats.records.fields import Classes, Record, find, plain, text_of
from runexp_plugins.formats.records.layouts import Context, Layout
from runexp_plugins.formats.records.mentions import mentions_in

DYGIE = Dialect("dygie", ends="inclusive", offsets="tokens")

_MENTION_COLUMNS = ("entity", "mention", "entity_text", "实体")
_LABEL_COLUMNS = (*LABEL_KEYS, "entity_label", "category", "标签", "类型", "类别", "实体类型")


def _uie(record: Record, context: Context, note: Note) -> Iterator[Record]:
    text, prompt = record["content"], record["prompt"]
    if re.search(r"\[.+,.+\]$", prompt):
        note("prompts that ask for a class, skipped", warn=True)
        return
    spans = [{**span, "label": prompt} for span in record["result_list"]]
    yield {"text": text, "spans": spans, "absent_labels": [] if spans else [prompt.strip(" ")]}


def _spacy_corpus(document: Record, context: Context, note: Note) -> Iterator[Record]:
    for paragraph in document["paragraphs"]:
        shared = {"document": document.get("id")}
        if cats := paragraph.get("cats"):
            shared["cats"] = _cats({cat["label"]: cat["value"] for cat in cats}, note)
        if paragraph.get("raw") and ("entities" in paragraph or "sentences" not in paragraph):
            yield {**shared, "text": paragraph["raw"], "entities": paragraph.get("entities")}
            continue
        for sentence in paragraph["sentences"]:
            tokens = sentence["tokens"]
            tagged = any("ner" in token for token in tokens)
            yield {
                **shared,
                "tokens": [token["orth"] for token in tokens],
                **({"tags": [token["ner"] for token in tokens]} if tagged else {}),
            }


def _is_spacy_doc(record: Record, context: Context) -> bool:
    groups, cats = record.get("spans"), record.get("cats")
    has_groups = isinstance(groups, dict) and shape_of(tuple(groups)) is None
    return has_groups or isinstance(cats, dict) or (isinstance(cats, str) and cats[:1] == "{")


def _spacy_doc(record: Record, context: Context, note: Note) -> Iterator[Record]:
    record = dict(record)
    if isinstance(record.get("spans"), dict):
        groups = [record.pop("ents", []), *record["spans"].values()]
        record["spans"] = [span for group in groups for span in group]
    if cats := unpack(record.pop("cats", None)):
        record["cats"] = _cats(cats, note)
    yield record


def _cats(cats: Record, note: Note) -> Classes:
    if any(0 < value < 1 for value in cats.values()):
        note('records whose "cats" lie between 0 and 1, read as classes from 0.5 up')
    return Classes(name for name, value in cats.items() if value >= 0.5)


def _is_prodigy(record: Record, context: Context) -> bool:
    return record.get("answer") in ("accept", "reject", "ignore")


def _prodigy(task: Record, context: Context, note: Note) -> Iterator[Record]:
    # In a file with a single class, "reject" means that the text does not have it.
    is_negative = task["answer"] == "reject" and _is_yes_or_no(task)
    if task["answer"] != "accept" and not (
        is_negative and len(context.cached(_asked_classes)) == 1
    ):
        note("records that were rejected or ignored, skipped")
        return
    record = {key: value for key, value in task.items() if key != "answer"}
    if _is_yes_or_no(task):
        # Such spans only highlight what a pattern matched.
        record.pop("spans", None)
        if is_negative:
            note(f"rejected records, read as having no class and not {show(task['label'])}")
        yield record | {"label": Classes([] if is_negative else [task["label"]])}
    elif isinstance(record.get("accept"), list):
        names = {option["id"]: option.get("text") for option in record.pop("options", ())}
        chosen = (
            name if isinstance(name, str) else names.get(name) or name
            for name in record.pop("accept")
        )
        key = "label" if context.options.class_field == "label" else "accept"
        yield {"spans": [], **record, key: Classes(chosen)}
    else:
        yield record if "label" in record else {"spans": [], **record}


def _is_yes_or_no(task: Record) -> bool:
    """Whether the task asked if its text has one class."""
    spans = task.get("spans")
    labelled = isinstance(spans, list) and any(type(s) is dict and "label" in s for s in spans)
    highlights = not labelled or task.get("_view_id") == "classification"
    return isinstance(task.get("label"), str) and "accept" not in task and highlights


def _asked_classes(context: Context) -> set[str]:
    return {task["label"] for task in context.sample if _is_yes_or_no(task)}


def _is_prodigy_teach(task: Record, context: Context) -> bool:
    """Whether the task is a binary question about one span or class, so labels are partial."""
    if not _is_prodigy(task, context):
        return False
    if _is_yes_or_no(task):
        return context.cached(_has_rejects) and len(context.cached(_asked_classes)) > 1
    if "_view_id" in task:
        return task["_view_id"] in ("ner", "spans")
    spans, meta = task.get("spans"), task.get("meta")
    return (
        isinstance(spans, list) and len(spans) == 1 and isinstance(meta, dict) and "score" in meta
    )


def _has_rejects(context: Context) -> bool:
    return any(task.get("answer") == "reject" for task in context.sample)


def _prodigy_teach(task: Record, context: Context, note: Note) -> Iterator[Record]:
    note("yes-or-no answers, as from ner.teach, where all that was not asked is unknown")
    if not _is_yes_or_no(task):
        yield from (record | {"partial": True} for record in _prodigy(task, context, note))
    elif task["answer"] == "reject":
        for record in _prodigy(task | {"answer": "accept"}, context, note):
            yield record | {"label": Classes(), "absent_labels": [task["label"]]}
    else:
        yield from _prodigy(task, context, note)


def _is_dygie(record: Record, context: Context) -> bool:
    sentences = record.get("sentences")
    return isinstance(sentences, list) and bool(sentences) and isinstance(sentences[0], list)


def _dygie(document: Record, context: Context, note: Note) -> Iterator[Record]:
    """Each field has a list for each sentence, and offsets count the whole document's tokens."""
    sentences, name = document["sentences"], document.get("doc_key")
    ner = context.options.spans_field or "ner"
    for key, value in document.items():
        if key not in ("sentences", "relations", ner) and isinstance(value, list) and any(value):
            note(f'DyGIE documents whose "{key}" was not read', warn=True)
    if any(len(document.get(key) or sentences) != len(sentences) for key in (ner, "relations")):
        raise InputError(
            f'DyGIE\'s "{ner}" and "relations" need one list for each sentence. Mend them.'
        )
    for index, (first, tokens) in enumerate(
        zip(accumulate(map(len, sentences), initial=0), sentences, strict=False)
    ):
        record = {"id": name and f"{name}:{index}", "document": name, "tokens": tokens}
        if ner in document:
            record[ner] = [
                RawSpan(DYGIE, as_int(span[0]) - first, as_int(span[1]) - first, span[2].strip())
                for span in document[ner][index]
            ]
        if relations := document.get("relations"):
            record["relations"] = [[*(at - first for at in r[:4]), r[4]] for r in relations[index]]
        yield record


def _is_rasa(record: Record, context: Context) -> bool:
    return "intent" in record and "entities" not in record and context.cached(_has_entities)


def _has_entities(context: Context) -> bool:
    return any("intent" in record and record.get("entities") for record in context.sample)


def _is_span_row(record: Record, context: Context) -> bool:
    if len(record) < 4 or "spans" in record or context.options.spans_field:
        return False
    shape = shape_of(tuple(record))
    return shape is not None and len(shape.offsets) == 2


def _span_row(record: Record, context: Context, note: Note) -> Iterator[Record]:
    shape, row = shape_of(tuple(record)), dict(record)
    assert shape is not None
    keys = [*shape.offsets, shape.label, *(key for key in row if plain(key) in _MENTION_COLUMNS)]
    if any(isinstance(row[key], list) for key in shape.offsets):
        columns = {key: row.pop(key) for key in dict.fromkeys(keys)}
        yield {**row, "spans": columns}
        return
    # A column "link" alone is more likely the address of the text.
    keys += LINK_KEYS if "link_name" in row else ()
    span = {key: value for key in keys if (value := row.pop(key, None)) not in (None, "")}
    if isinstance(span.get(shape.label), str):
        span[shape.label] = span[shape.label].strip()
    if shape.label in span and plain(shape.label) == "entity" and span[shape.label] in text_of(row):
        raise InputError(
            f'"{shape.label}" holds the mention, and no column its label. Add a column "label".'
        )
    yield {**row, "spans": [{plain(key): value for key, value in span.items()}] if span else []}


def _mention_columns(context: Context) -> tuple[str, str] | None:
    """The columns of the mention and its label, if most rows' mentions are in their texts."""
    options, first = context.options, next(iter(context.sample), {})
    mention, label = find(first, _MENTION_COLUMNS), find(first, _LABEL_COLUMNS)
    if options.class_field or options.spans_field or not (mention and label):
        return None
    given = [row for row in context.sample if row.get(mention)]
    found = sum(
        isinstance(row[mention], str) and row[mention].strip() in text_of(row, options.text_field)
        for row in given
        if isinstance(row.get(label), str)
    )
    return (mention, label) if 2 * found > len(given) else None


def _mention_row(record: Record, context: Context, note: Note) -> Iterator[Record]:
    columns, row = context.cached(_mention_columns), dict(record)
    assert columns is not None
    note(
        f'rows read as a mention under "{columns[0]}", with its label under "{columns[1]}". If '
        f"that is the text's class, set {setting('class_field', columns[1])}",
        warn=True,
    )
    mention, label = (row.pop(key, None) for key in columns)
    yield {**row, "spans": [{"mention": mention, "label": label}] if mention else []}


def _mention_fields(context: Context) -> list[str]:
    """The keys that `mention_fields` names. Empty if this file has none of them."""
    keys = {key for record in context.sample for key in record}
    found = {
        name: name if name in keys else find(keys, [plain(name)])
        for name in context.options.mention_fields
    }
    for name in found if any(found.values()) else ():
        if found[name] is None:
            raise InputError(
                f'{setting("mention_fields")} has "{name}", but no record does. '
                f"{suggest(name, keys)}"
            )
    return [key for key in found.values() if key]


def _label_columns(record: Record, context: Context, note: Note) -> Iterator[Record]:
    row, text = dict(record), text_of(record, context.options.text_field)
    spans = [
        RawSpan(MENTIONS, 0, 0, key.strip(), mention)
        for key in context.cached(_mention_fields)
        for mention in mentions_in(row.pop(key, None), text)
    ]
    yield {**row, "spans": spans}


# The first that fits a record flattens it.
LAYOUTS = (
    Layout("label-studio", label_studio.is_task, label_studio.task),
    Layout("a column for each label", lambda r, c: c.cached(_mention_fields), _label_columns),
    Layout("label-studio", label_studio.is_flat, label_studio.flat),
    Layout(
        "uie",
        lambda r, c: "result_list" in r and "prompt" in r and not c.options.spans_field,
        _uie,
        partial=True,
    ),
    Layout("spacy", lambda r, c: "paragraphs" in r and "text" not in r, _spacy_corpus),
    Layout("spacy", _is_spacy_doc, _spacy_doc),
    Layout("prodigy", _is_prodigy_teach, _prodigy_teach, partial=True),
    Layout("prodigy", _is_prodigy, _prodigy),
    Layout("dygie", _is_dygie, _dygie),
    Layout("rasa", _is_rasa, lambda r, c, note: iter([{**r, "entities": []}])),
    Layout("a span a row", _is_span_row, _span_row, partial=True),
    Layout("a mention a row", lambda r, c: c.cached(_mention_columns), _mention_row, partial=True),
    Layout(None, lambda r, c: True, lambda r, c, note: iter([r])),
)
