"""`runexp link`: linking the spans that a file already has."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from runexp.api.registry import installed
from runexp.errors import InputError, explain_missing_dependency
from runexp.io.files import output_format, read_source, write_examples, write_table
from runexp.io.formats import TableWriter, detect_format
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options, setting
from runexp.io.outputs import guard_output
from runexp.io.source import Source
from runexp.io.tables import Table, table_of
from runexp.linking.linker import Linker, as_linker
from runexp.logs import show_notes
from runexp.prediction.columns import OutputColumns
from runexp.records import Example, Examples, labels_of, name_mentions


@explain_missing_dependency()
def link(
    file: Any,
    output: str | Path | None = None,
    *,
    table: Any,
    examples: Any = None,
    to: str | None = None,
    long: bool = False,
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **linking: Any,
) -> list[Example]:
    """Link the spans of a file, a DataFrame or a list to the rows of `table`, and return them.

    `table`, `examples` and any other keywords are those of `runexp.Linker`, and `table` may also be
    one. An `output` named .csv, .tsv, .xlsx or .parquet has columns of ids and names, or with
    `long` a row for each span. Any other is JSON lines. `options` says how `file` is read.
    """
    show_notes()
    formats, target = installed().formats(), None if output is None else Path(output)
    name = output_format(target or Path(), formats, to)
    if long and not isinstance(formats[name], TableWriter):
        raise InputError("`long` is for tables. Name the output .csv, .xlsx or .parquet.")
    linker = as_linker(table, examples, **linking)
    with Arguments() as arguments:
        source = Source(arguments.file(file, "file"), read_options(options))
        with guard_output(target, "link", [source.path, *linker.inputs], overwrite=overwrite):
            sheet = _read_sheet(source)
            records = _read_records(source, sheet, linker)
            linked = Examples(map(name_mentions, linker.stream(records)))
            if target and isinstance(formats[name], TableWriter):
                _write_sheet(linked, sheet, linker, long, target, formats[name])
            elif target:
                write_examples(linked, target, formats, name)
    return linked


def _read_sheet(source: Source) -> Table | None:
    """The file's own rows, if it is a table with a text in each."""
    formats = installed().formats()
    reader = formats.get(source.options.format or detect_format(source, formats))
    return getattr(reader, "read_table", lambda source: None)(copy(source))


def _read_records(source: Source, sheet: Table | None, linker: Linker) -> list[Example]:
    """In a sheet, the columns that are named after the table's labels hold their mentions."""
    given, names = source.options, sheet.names if sheet and "spans" not in sheet.names else ()
    # Any occurrence of a repeated mention will do, since they all get the same link.
    defaults: dict[str, Any] = {"occurrences": given.occurrences or "first"}
    if linker.labels and not (given.mention_fields or given.spans_field):
        defaults["mention_fields"] = tuple(filter(linker.covers, names))
    source.options = given.model_copy(update=defaults)
    records = list(read_source(source, installed().formats()))
    source.log_notes()
    if all(record.spans is None for record in records):
        raise source.error(
            None,
            "the texts have no spans to link. Find and link them with `runexp predict MODEL FILE "
            f"--link TABLE`, or name the columns of mentions with {setting('mention_fields')}.",
        )
    linker.check_labels(labels_of(records), str(source.path))
    return records


def _write_sheet(
    linked: Sequence[Example],
    sheet: Table | None,
    linker: Linker,
    long: bool,
    path: Path,
    writer: Any,
) -> None:
    # A column "spans" is written anew, so that it has the links and they can be read back.
    rows = None if sheet is None or "spans" in sheet.names else _for_each_row(sheet, linked)
    if sheet is None or rows is None:
        shown = ("inferred", "link_review", "spans", "candidates") if long else ("link_review",)
        sheet, rows = table_of(lambda: linked, without=shown), iter(linked)
    labels = [label for label in labels_of(linked) if linker.covers(label)]
    columns = OutputColumns(labels, "entities", long=long, linker=linker, present=sheet.names)
    write_table(sheet, columns.fill(sheet.names, rows), path, writer)


def _for_each_row(sheet: Table, linked: Sequence[Example]) -> Iterator[Example] | None:
    """The record of each row, or None if reading changed the texts, as removing markup does."""
    by_text: dict[str, deque[Example]] = defaultdict(deque)
    for example in linked:
        by_text[example.text].append(example)
    texts = list(sheet.texts())
    if not by_text.keys() <= set(texts):
        return None
    # Blank rows have no record, and rows that each hold one span of a text share one.
    queues = (by_text.get(text) or deque([Example("", text, ())]) for text in texts)
    return (queue.popleft() if len(queue) > 1 else queue[0] for queue in queues)
