"""`runexp predict`: from a file of texts, or from documents, to a file of predictions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from runexp.api.registry import Registry
from runexp.errors import InputError, explain_missing_dependency
from runexp.io.documents import Documents, is_unread
from runexp.io.files import output_format, read_source, write_examples, write_table
from runexp.io.formats import TableWriter
from runexp.io.options import ReadOptions, read_options
from runexp.io.outputs import guard_output
from runexp.io.source import Source
from runexp.io.tables import Row, Table, unused_names
from runexp.logs import log, quiet, show_notes
from runexp.models.calibration import check_threshold
from runexp.prediction.arguments import as_model, reads_documents, training_files
from runexp.prediction.columns import OutputColumns
from runexp.prediction.inputs import STDIO, find_documents, progress, read_table, real_files
from runexp.prediction.model import Model
from runexp.prediction.parallel import count_processes, fill_in_processes
from runexp.records import Example, Span

# With a row for each span, texts are repeated in those rows only if none is longer than this.
LONGEST_REPEATED = 1000


@explain_missing_dependency()
def predict(
    model: str | Path | Model,
    file: Any,
    output: str | Path,
    *,
    to: str | None = None,
    scheme: str = "iob2",
    threshold: float | None = None,
    scores: bool = False,
    review: float | None = None,
    long: bool = False,
    keep_text: bool = False,
    link: Any = None,
    examples: Any = None,
    plugins: Iterable[str | Path] = (),
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> int:
    """Predict a file's texts, write `output`, and return the number of texts.

    An output named .csv, .tsv, .xlsx or .parquet is the input's table with columns added: see
    `Model.predict_frame`. Any other is JSON lines. `to` overrides that choice of format.
    "-" is standard input or output. `options` has the keys of [data] that say how `file` is read.
    `file` may also be a DataFrame or a list of texts or records. `link` and `examples` are as for
    `runexp.load`.

    A folder of documents, or a list of their `Path`s, gives a row for each file. If some cannot be
    read, the others' results are written, and then RunError is raised. A table has the text of
    documents, or with `long` of long texts, only with `keep_text`.
    """
    show_notes()
    files, reading = list(map(Path, plugins)), read_options(options)
    formats = Registry(files).formats()
    name = output_format(Path(output), formats, to)
    is_table = isinstance(formats[name], TableWriter)
    if not is_table and (scores or long or review is not None):
        raise InputError(
            f"scores, review and long are columns of a table, and {output} would be {name}. "
            "Name it .csv, .xlsx or .parquet, or leave them out."
        )
    loaded = as_model(model, files, link=link, examples=examples)
    trained_on = training_files(loaded.path.parent) if loaded.path else []
    trained_on += loaded.linker.inputs if loaded.linker else []
    guarded = None if Path(output) == STDIO else Path(output)
    kind, is_remote = loaded.predictor.output_kind, loaded.predictor.is_remote
    columns = OutputColumns(
        loaded.labels, kind, scores, review, long, unknown=is_remote, linker=loaded.linker
    )

    def stream(examples: Iterable[Example]) -> Iterator[Example]:
        predicted = loaded.stream(examples, threshold=threshold)
        return (e.with_spans(None) if documents and is_unread(e) else e for e in predicted)

    with real_files(file, Path(output)) as (paths, target):
        source = Source(paths[0], reading)
        documents = find_documents(paths, formats, reading, by_lines=not reads_documents(loaded))
        inputs = documents.paths() if documents else paths
        with guard_output(guarded, "predict", chain(inputs, trained_on), overwrite=overwrite):
            if not is_table:
                records: Iterable[Example] = documents or read_source(source, formats)
                samples = label_samples(loaded)
                if documents and name != "jsonl":
                    # Other formats cannot say that a file was not read.
                    records = filterfalse(is_unread, documents)
                with progress(stream(records), len(documents.files) if documents else None) as bar:
                    total = write_examples(bar, target, formats, name, scheme, samples)
            else:
                table, columns, records, total, characters = (
                    _document_rows(documents, columns, keep_text)
                    if documents
                    else _table_rows(read_table(source, formats), columns, keep_text)
                )
                if (processes := count_processes(loaded, characters)) > 1:
                    check_threshold(threshold, loaded.predictor.score_floor)
                    fill = partial(_cells, loaded, columns, threshold)
                    rows = fill_in_processes(fill, (record.text for record in records), processes)
                else:
                    rows = (columns.rows(example) for example in stream(records))
                with closing(rows), progress(rows, total) as cells:
                    write_table(table, columns.holding(table.names, cells), target, formats[name])
            source.log_notes()
    if documents:
        documents.require_complete(output)
    return total


def _cells(
    model: Model, columns: OutputColumns, threshold: float | None, texts: Sequence[str]
) -> list[list[Row]]:
    # The command has checked the threshold, and has given any warning.
    with quiet():
        return list(map(columns.rows, model.predict(texts, threshold=threshold)))


def label_samples(model: Model) -> list[Example]:
    """A dummy example for each label, from which a writer builds an annotation tool's config."""
    kind = model.predictor.output_kind
    # A list of labels does not say which of them are relations, or what those link.
    labels = () if kind == "relations" else model.labels
    text = "a" if kind == "classes" else "a b"
    return [Example(label, text, (Span(0, 1, label),)) for label in labels]


class _Rows(NamedTuple):
    """A table to write, the columns to add to it, and an example for each of its rows."""

    table: Table
    columns: OutputColumns
    examples: Iterable[Example]
    total: int
    # Of a table's texts. Documents are not read ahead, so theirs are not known.
    characters: int = 0


def _document_rows(documents: Documents, columns: OutputColumns, keep_text: bool) -> _Rows:
    table = Table(["file"], 0, lambda: ([file.name] for file in documents.files))
    columns = replace(columns, documents=True, context=True, text=keep_text)
    return _Rows(table, columns, documents, len(documents.files))


def _table_rows(table: Table, columns: OutputColumns, keep_text: bool) -> _Rows:
    # Read every row first, so that bad input fails before any time goes on predicting.
    total = longest = characters = 0
    for text in table.texts():
        total, longest = total + 1, max(longest, len(text))
        characters += len(text)
    examples = (Example(str(at), text) for at, text in enumerate(table.texts()))
    if not columns.long or keep_text or longest <= LONGEST_REPEATED:
        return _Rows(table, columns, examples, total, characters)
    log.info("The long texts are left out, and `row` numbers them. --keep-text repeats them.")

    def with_cell(row: Row, cell: Any) -> list[Any]:
        return [*row[: table.text], cell, *row[table.text + 1 :]] if row else []

    numbered = table.with_rows(
        with_cell(table.names, *unused_names(["row"], table.names)),
        lambda: (with_cell(row, number) for number, row in enumerate(table.rows(), 1)),
    )
    return _Rows(numbered, replace(columns, context=True), examples, total, characters)
