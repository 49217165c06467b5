"""Writing the records that people are to label."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runexp.api.registry import installed
from runexp.data.corrections import FINDINGS, REVIEWED, spans_in_cells
from runexp.errors import InputError
from runexp.io.files import output_format, write_examples
from runexp.io.formats import TableWriter
from runexp.io.mentions import join_cell, name_place
from runexp.io.native import INCOMPLETE, KEYS
from runexp.io.tables import CLASS
from runexp.logs import log
from runexp.records import Example, Span, has_classes, labels_of


def write_tasks(
    tasks: Sequence[Example], output: Path, to: str | None, like: Sequence[Example]
) -> None:
    """The writer takes the set of labels, and their kind, from the examples in `like`."""
    formats = installed().formats()
    if isinstance(formats[output_format(output, formats, to)], TableWriter):
        tasks = _as_sheet(tasks, [*like, *tasks])
    write_examples(tasks, output, formats, to, like=like)


def _as_sheet(tasks: Sequence[Example], like: Sequence[Example]) -> list[Example]:
    """Rows with a column for each label or, if those cannot hold the spans, with JSON offsets."""
    labels = labels_of(like)
    has_relations = any(span.subject for example in like for span in example.spans or ())
    clashes = {*KEYS, *INCOMPLETE, *FINDINGS, REVIEWED, CLASS} & {label.lower() for label in labels}
    rows: Sequence[dict[str, str] | None] = [None] * len(tasks)
    if has_classes(like):
        rows = [{CLASS: _class_cell([span.label for span in t.spans or ()])} for t in tasks]
    elif not (has_relations or clashes):
        rows = [_mention_cells(task, labels) for task in tasks]
    if needs_offsets := None in rows:
        log.info("A column for each label cannot hold these spans, so the sheet has them as JSON.")

    def row(task: Example, cells: dict[str, str] | None) -> Example:
        extra = {REVIEWED: "", **{key: task.extra[key] for key in FINDINGS if key in task.extra}}
        if needs_offsets:
            spans = tuple(replace(span, score=None) for span in task.spans or ())
            return Example(task.id, task.text, spans, extra=extra)
        return Example(task.id, task.text, extra={**(cells or {}), **extra})

    return list(map(row, tasks, rows))


def _class_cell(names: list[str]) -> str:
    is_plain = not any("|" in name or name[0] in "[{" for name in names)
    return join_cell(names) if is_plain else json.dumps(names, ensure_ascii=False)


def _mention_cells(task: Example, labels: Sequence[str]) -> dict[str, str] | None:
    """The cell of each label, or None if they would not read back as the task's spans."""
    spans = sorted(task.spans or (), key=lambda span: span.key)
    cells = {
        label: join_cell([name_place(task.text, s.key[:2]) for s in spans if s.label == label])
        for label in labels
    }
    with suppress(InputError):
        if spans_in_cells(task.text, cells) == tuple(Span(*span.key) for span in spans):
            return cells
    return None
