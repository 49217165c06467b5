"""`runexp predict`: from a file of texts to a file of predictions."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from runexp.api.registry import Registry
from runexp.errors import InputError, explain_missing_dependency
from runexp.io.files import output_format, read_source, write_examples, write_table
from runexp.io.formats import Format, TableWriter, detect_format
from runexp.io.memory import Arguments
from runexp.io.native import KEYS
from runexp.io.options import NO_FIELD, ReadOptions, read_options
from runexp.io.outputs import guard_output
from runexp.io.source import Source
from runexp.io.tables import Table, table_of
from runexp.logs import show_notes
from runexp.prediction.arguments import as_model, training_files
from runexp.prediction.columns import OutputColumns
from runexp.prediction.model import Model
from runexp.records import Example, Span

STDIO = Path("-")

_T = TypeVar("_T")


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
    plugins: Iterable[str | Path] = (),
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> int:
    """Predict a file's texts, write `output`, and return the number of texts.

    An output named .csv, .tsv, .xlsx or .parquet is the input's table with columns added: see
    `Model.predict_frame`. Any other is JSON lines. `to` overrides that choice of format.
    "-" is standard input or output. `options` has the keys of [data] that say how `file` is read.
    `file` may also be a DataFrame or a list.
    """
    show_notes()
    files = list(map(Path, plugins))
    formats = Registry(files).formats()
    name = output_format(Path(output), formats, to)
    is_table = isinstance(formats[name], TableWriter)
    if not is_table and (scores or long or review is not None):
        raise InputError(
            f"scores, review and long are columns of a table, and {output} would be {name}. "
            "Name it .csv, .xlsx or .parquet, or leave them out."
        )
    loaded = as_model(model, files)
    trained_on = training_files(loaded.path.parent) if loaded.path else []
    guarded = None if Path(output) == STDIO else Path(output)
    with (
        Arguments() as arguments,
        _real_files(arguments.file(file, "file"), Path(output)) as (path, target),
        guard_output(guarded, "predict", [path, *trained_on], overwrite=overwrite),
    ):
        source = Source(path, read_options(options))
        if is_table:
            kind = loaded.predictor.output_kind
            columns = OutputColumns(loaded.labels, kind, scores, review, long)
            table = _read_table(source, formats)
            # Read every row first, so that bad input fails before any time goes on predicting.
            total = sum(1 for _ in table.texts())
            examples = (Example(str(at), text) for at, text in enumerate(table.texts()))
            with _progress(loaded.stream(examples, threshold=threshold), total) as predicted:
                write_table(table, columns.fill(table.names, predicted), target, formats[name])
        else:
            samples = label_samples(loaded)
            stream = loaded.stream(read_source(source, formats), threshold=threshold)
            with _progress(stream, None) as predicted:
                total = write_examples(predicted, target, formats, name, scheme, samples)
        source.log_notes()
    return total


def label_samples(model: Model) -> list[Example]:
    """A dummy example for each label, from which a writer builds an annotation tool's config."""
    kind = model.predictor.output_kind
    # A list of labels does not say which of them are relations, or what those link.
    labels = () if kind == "relations" else model.labels
    text = "a" if kind == "classes" else "a b"
    return [Example(label, text, (Span(0, 1, label),)) for label in labels]


def _read_table(source: Source, formats: Mapping[str, Format]) -> Table:
    """The file's rows if it is a table, and otherwise a row for each record."""
    reader = formats.get(source.options.format or detect_format(source, formats))
    if table := getattr(reader, "read_table", lambda source: None)(source):
        return table
    unread = dict.fromkeys(["spans_field", "class_field"], NO_FIELD)
    source.options = source.options.model_copy(update=unread)
    # Later passes read a copy of the source, so that each note is logged once.
    first = [source]
    return table_of(
        lambda: read_source(first.pop() if first else copy(source), formats),
        without=KEYS - {"id", "text", "document"},
    )


@contextmanager
def _real_files(file: Path, output: Path) -> Iterator[tuple[Path, Path]]:
    """Use temporary files for stdin and stdout, as format detection needs several passes."""
    with ExitStack() as stack:
        path, target = file, output
        if STDIO in (file, output):
            folder = Path(stack.enter_context(TemporaryDirectory()))
            path = folder / "standard input" if file == STDIO else path
            target = folder / "standard output" if output == STDIO else target
        if file == STDIO:
            with path.open("wb") as saved:
                shutil.copyfileobj(sys.stdin.buffer, saved)
        yield path, target
        if output == STDIO:
            with target.open("rb") as written:
                shutil.copyfileobj(written, sys.stdout.buffer)
            sys.stdout.buffer.flush()


@contextmanager
def _progress(items: Iterable[_T], total: int | None) -> Iterator[Iterable[_T]]:
    if not sys.stderr.isatty():
        yield items
        return
    from rich import progress
    from rich.console import Console

    parts = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    console = Console(stderr=True)
    with progress.Progress(*parts, console=console, transient=True, redirect_stdout=False) as bar:
        yield bar.track(items, total)
