"""`runexp redact`: from texts, a table or documents to copies without what a model finds."""

import json
import pickle
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from runexp.api.registry import Registry
from runexp.atomic import sibling, write_text
from runexp.errors import InputError, count, explain_missing_dependency, some
from runexp.io.documents import PLAIN, Documents, is_unread
from runexp.io.files import output_format, write_table
from runexp.io.formats import Format
from runexp.io.options import ReadOptions, read_options
from runexp.io.outputs import guard_output, refuse_inputs
from runexp.io.source import Source
from runexp.io.tables import Columns, Row, cell_text, unused_names
from runexp.logs import log, show_notes
from runexp.prediction.arguments import as_model, reads_documents, training_files
from runexp.prediction.inputs import STDIO, find_documents, progress, read_table, real_files
from runexp.prediction.model import Model
from runexp.records import Example
from runexp.redaction.exposure import Exposure
from runexp.redaction.masks import UNREAD, Mask
from runexp.redaction.names import Headers, path_parts, redact_paths
from runexp.redaction.redactor import Redactor
from runexp.redaction.sheets import Sheet

_JSON = (".jsonl", ".ndjson", ".json")
_LINE = re.compile(r"[^\r\n]+")


@dataclass
class Redaction:
    """What `redact` did."""

    threshold: float
    # What this threshold leaves of the model's held-out records. None if that cannot be known.
    exposure: Exposure | None
    # How many stand-ins were written for each label.
    replaced: Mapping[str, int]
    # The redacted texts, if there was no output to write them to.
    texts: list[str] = field(default_factory=list)


@explain_missing_dependency()
def redact(
    model: str | Path | Model,
    file: Any,
    output: str | Path | None = None,
    *,
    replace_with: str = "label",
    threshold: float | None = None,
    columns: Sequence[str] = (),
    plugins: Iterable[str | Path] = (),
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Redaction:
    """Replace each span with `[LABEL]`, or if `replace_with` is "number", with `[LABEL 1]`.

    `file` is anything that `predict` reads. A document gives a text file, and several give a folder
    of them. A table gives a new table, in which the model reads `columns` as well as the text.
    With no `output`, `file` is a list of texts, and the result has their redacted `texts`.
    The default `threshold` is fitted for recall on the model's held-out records.
    """
    show_notes()
    files, reading = list(map(Path, plugins)), read_options(options)
    redactor = Redactor(as_model(model, files), replace_with, threshold)
    texts, documents = [], None
    if output is None:
        texts = _redact_texts(redactor, file)
    else:
        job = _Job(redactor, Registry(files).formats(), reading, overwrite)
        documents = job.run(file, Path(output), [columns] if isinstance(columns, str) else columns)
    fit, written = redactor.fit, redactor.stand_ins.written
    if failed := written[UNREAD]:
        note = "the model gave no answer for %s, so all of that is replaced with [%s]."
        log.warning(note, count(failed, "passage"), UNREAD)
    replaced = count(written.total(), "mention")
    log.info("Replaced %s, at a threshold of %g. %s", replaced, fit.threshold, fit.describe())
    if documents:
        documents.require_complete(str(output))
    return Redaction(fit.threshold, fit.exposure, dict(written), texts)


def _redact_texts(redactor: Redactor, texts: Any) -> list[str]:
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        raise InputError("with no output, redact takes a list of texts. For a file, name one.")
    found = redactor.find((text, [Example(str(at), text)]) for at, text in enumerate(texts))
    return [redactor.replace(text, masks) for text, [masks] in found]


@dataclass
class _Job:
    redactor: Redactor
    formats: Mapping[str, Format]
    options: ReadOptions
    overwrite: bool

    def run(self, file: Any, output: Path, columns: Sequence[str]) -> Documents | None:
        """Write the output, and return the documents if the input is any."""
        model, suffix = self.redactor.model, output.suffix.lower()
        is_table = output_format(output, self.formats, None) != "jsonl"
        if suffix in (".docx", ".doc", ".pdf", ".gz") and not is_table:
            raise InputError(f"{output}: redact does not write such files. Name it .txt.")
        has_records, by_lines = is_table or suffix in _JSON, not reads_documents(model)
        with real_files(file, output) as (paths, target):
            documents = find_documents(
                paths, self.formats, self.options, by_lines=has_records and by_lines
            )
            is_folder = documents is not None and not documents.is_single
            if paths[0].is_dir() and not (documents or has_records):
                # BRAT's texts are documents too.
                documents, is_folder = Documents(paths, self.formats, self.options), True
            if documents and (has_records or columns or (is_folder and output == STDIO)):
                wanted = "a folder" if is_folder else "a .txt file"
                raise InputError(f"documents give plain text, with no columns. Write {wanted}.")
            inputs = [*paths, *(training_files(model.path.parent) if model.path else ())]
            guarded = None if output == STDIO else output
            if guarded:
                refuse_inputs(output, inputs)
            with guard_output(guarded, "redact", overwrite=self.overwrite, folder=is_folder):
                if documents and is_folder:
                    self._write_folder(documents, output, inputs)
                elif documents:
                    by_lines &= documents.files[0].format == PLAIN and not self.options.format
                    [document] = documents
                    write_text(target, [self._text(document, by_lines)])
                else:
                    self._write_table(Source(paths[0], self.options), target, columns, is_table)
        return documents

    def _text(self, document: Example, by_lines: bool) -> str:
        """With `by_lines`, the model reads each line too, and the copy has the same lines."""
        text = document.text
        lines = list(_LINE.finditer(text)) if by_lines else []
        # The whole text is read in any case, as a name may be wrapped over two lines.
        pieces = [text, *(line[0] for line in lines if len(lines) > 1)]
        [(_, [masks, *by_line])] = self.redactor.find([(None, [Example("", p) for p in pieces])])
        for line, found in zip(lines, by_line, strict=False):
            at = line.start()
            masks += [mask._replace(start=at + mask.start, end=at + mask.end) for mask in found]
        if by_lines:
            cut = ((mask, part) for mask in masks for part in _LINE.finditer(text, *mask[:2]))
            masks = [mask._replace(start=part.start(), end=part.end()) for mask, part in cut]
        return self.redactor.replace(text, masks)

    def _write_folder(self, documents: Documents, output: Path, inputs: Sequence[Path]) -> None:
        (draft := sibling(output.resolve())).mkdir(parents=True)
        try:
            copies = self._write_drafts(documents, draft)
            if output.exists():
                self._check_folder(output, set(copies.values()), documents, inputs)
            output.mkdir(exist_ok=True)
            for number, name in copies.items():
                (output / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / str(number)).replace(output / name)
        finally:
            shutil.rmtree(draft)

    def _write_drafts(self, documents: Documents, draft: Path) -> dict[int, str]:
        """Write each readable document under its number, and return the name for each number."""

        def with_name(document: Example) -> tuple[Example, list[Example]]:
            parts = (Example(document.id, part, ()) for part in path_parts(document.id))
            return document, [Example(document.id, document.text), *parts]

        written, in_names = [], defaultdict[str, list[Mask]](list)
        with progress(self.redactor.find(map(with_name, documents)), len(documents.files)) as bar:
            for number, (document, [masks, *in_parts]) in enumerate(bar):
                if not is_unread(document):
                    text = self.redactor.replace(document.text, masks)
                    (draft / str(number)).write_text(text, "utf-8", newline="")
                    written.append(number)
                for part, found in zip(path_parts(document.id), in_parts, strict=True):
                    if found:
                        in_names[part] = list(dict.fromkeys([*in_names[part], *found]))
        old = [file.name for file in documents.files]
        new = redact_paths(self.redactor, old, in_names)
        names = _text_names(new)
        for at in (at for at in written if new[at] != old[at]):
            log.info("%s is written as %s, as its name holds removed text.", old[at], names[at])
        return {number: names[number] for number in written}

    def _check_folder(
        self, output: Path, names: set[str], documents: Documents, inputs: Sequence[Path]
    ) -> None:
        """Refuse to write over an input, or beside older copies."""
        # A link may lead from the output to a document, or from a document into the output.
        read = {str(path.resolve()) for path in documents.paths()}
        folders = [path for path in inputs if path.is_dir() or str(path.resolve()) not in read]
        for target in map(output.joinpath, names):
            refuse_inputs(target, [target] if str(target.resolve()) in read else folders)
        files = (path for path in output.rglob("[!.]*") if path.is_file())
        if others := sorted({path.relative_to(output).as_posix() for path in files} - names):
            note = f"{output} also holds {some(others)}, which may show what this run removes."
            if not self.overwrite:
                raise InputError(
                    f"{note} Name a new folder, or to write beside them, give --overwrite "
                    "(overwrite=True in Python)."
                )
            log.warning("%s", note)

    def _write_table(
        self, source: Source, target: Path, searched: Sequence[str], is_table: bool
    ) -> None:
        table = read_table(source, self.formats)
        labels = (*self.options.mention_fields, *self.redactor.model.labels)
        sheet = Sheet(table, {label.lower(): label for label in labels}, searched)
        headers = Headers([table.names[at] for at in sheet.written])
        is_plain = target.suffix.lower() == ".txt"
        with TemporaryDirectory() as folder:
            # The headers are known only after the last row, and a writer may read the rows twice.
            saved = Path(folder, "rows")
            with saved.open("wb") as file, progress(self._rows(sheet, headers), sheet.rows) as bar:
                file.writelines(map(pickle.dumps, bar))
            names, rows = headers.redacted(self.redactor), _unpickled(saved)
            if is_table:
                redacted = table.with_rows(names, lambda: _unpickled(saved))
                writer = self.formats[output_format(target, self.formats, None)]
                write_table(
                    redacted, Columns({}, ([()] for _ in range(sheet.rows))), target, writer
                )
            elif is_plain:
                text = sheet.written.index(table.text)
                write_text(target, (f"{cell_text(row[text]) if row else ''}\n" for row in rows))
            else:
                keys = unused_names(names, ())
                records = (dict(zip(keys, row, strict=True)) for row in rows if row)
                lines = (json.dumps(record, ensure_ascii=False, default=str) for record in records)
                write_text(target, (f"{line}\n" for line in lines))
        source.log_notes()
        if not is_plain:
            sheet.log_columns()

    def _rows(self, sheet: Sheet, headers: Headers) -> Iterator[Row]:
        """The redacted rows. A cell that loses nothing keeps its value and its type."""
        groups = (list(rows) for _, rows in groupby(sheet.read(), lambda row: row.document))
        documents = ((rows, [cell for row in rows for cell in row.cells]) for rows in groups)
        for rows, found in self.redactor.find(documents):
            masks = iter(found)
            for row in rows:
                values = []
                for value, cell, lost in zip(row.values, row.cells, masks, strict=False):
                    headers.note(cell.text, lost)
                    values.append(self.redactor.replace(cell.text, lost) if lost else value)
                yield values


def _text_names(names: Sequence[str]) -> list[str]:
    """a.pdf gives a.txt, or a.pdf.txt if another file would take that name."""
    plain = [str(PurePosixPath(name).with_suffix(".txt")) for name in names]
    wanted = Counter(name.casefold() for name in plain)
    chosen = (
        short if wanted[short.casefold()] == 1 or short == name else f"{name}.txt"
        for name, short in zip(names, plain, strict=True)
    )
    stems = unused_names((name.removesuffix(".txt") for name in chosen), ())
    return [f"{stem}.txt" for stem in stems]


def _unpickled(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
