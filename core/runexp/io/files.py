"""Reading and writing examples through the format plugins."""

import gzip
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runexp.atomic import destination, is_stream, replacing, write_text
from runexp.errors import InputError, count, suggest
from runexp.io.documents import PLAIN, Documents, holds_documents, is_unread
from runexp.io.formats import Format, TableWriter, Writer, detect_format
from runexp.io.options import ReadOptions
from runexp.io.outputs import guard_output
from runexp.io.source import Source
from runexp.io.tables import Columns, Table, table_of
from runexp.io.tags import scheme_named
from runexp.logs import log
from runexp.records import Example


def read_examples(
    path: Path, formats: Mapping[str, Format], options: ReadOptions | None = None
) -> Iterator[Example]:
    """Stream a file's examples. Repairs and skips are logged after the last one."""
    source = Source(Path(path), options)
    yield from read_source(source, formats)
    source.log_notes()


def read_source(source: Source, formats: Mapping[str, Format]) -> Iterator[Example]:
    """Stream the examples without logging. Notes and findings stay on `source`."""
    if source.path.is_dir() and holds_documents(source, formats):
        source.findings["format"] = PLAIN
        documents = Documents([source.path], formats, source.options)
        yield from filterfalse(is_unread, documents)
        return
    name = source.options.format or detect_format(source, formats)
    source.findings["format"] = name
    position = -1
    for position, example in enumerate(_named(name, formats).read(source)):
        yield example if example.id else replace(example, id=str(position))
    if position < 0:
        notes = "".join(f" ({note})" for _, note in source.report())
        raise source.error(None, f"the file holds no records{notes}. Give one that does.")


def output_format(path: Path, formats: Mapping[str, Format], to: str | None) -> str:
    """The format to write: `to`, else the table format with this extension, else JSON lines."""
    tables = {name: f for name, f in formats.items() if isinstance(f, TableWriter)}
    if to is None:
        suffix = _suffix(path)
        named = (name for name, f in tables.items() if suffix in getattr(f, "EXTENSIONS", ()))
        if suffix in (".xls", ".ods"):
            raise InputError(f"{path}: such workbooks cannot be written. Name it .xlsx.")
        return next(named, "jsonl")
    if not isinstance(_named(to, formats), Writer | TableWriter):
        writable = sorted(name for name in formats if isinstance(formats[name], Writer))
        raise InputError(
            f'the format "{to}" can be read but not written. '
            f"Choose from: {', '.join(sorted({*writable, *tables}))}."
        )
    return to


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def write_table(table: Table, columns: Columns, path: Path, writer: Any) -> None:
    """Write a table atomically."""
    with _writing(path), TemporaryDirectory() as folder:
        writer.write_table(table, columns, written := Path(folder, "table"), _suffix(path))
        opener: Any = gzip.open if path.suffix == ".gz" else open
        with destination(path) as target, opener(target, "ab") as out, written.open("rb") as file:
            shutil.copyfileobj(file, out)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name the file to write.")
    try:
        yield
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}: {error.filename}). Choose another path."
        ) from error


def write_examples(
    examples: Iterable[Example],
    path: Path,
    formats: Mapping[str, Format],
    to: str | None = None,
    scheme: str = "iob2",
    like: Sequence[Example] = (),
) -> int:
    """Write the examples atomically, and return their number.

    If the format has a labelling config, it lists the labels of `like` too.
    """
    path, scheme = Path(path), scheme_named(scheme)
    writer = formats[to := output_format(path, formats, to)]
    if not isinstance(writer, Writer):
        records = list(examples)
        write_table(table_of(lambda: records), Columns({}, [[()]] * len(records)), path, writer)
        return len(records)
    written = left_out = incomplete = linked = 0
    warns_of_links = not getattr(writer, "WRITES_LINKS", False)
    config_file, config = None, ""
    if (configure := getattr(writer, "write_config", None)) and not is_stream(path):
        suffix, config = configure(examples := list(examples), like)
        config_file = path.with_suffix(suffix)

    def counted() -> Iterator[Example]:
        nonlocal written, left_out, incomplete, linked
        for example in examples:
            written += 1
            incomplete += bool(example.unknown or example.partial)
            linked += warns_of_links and any(span.link for span in example.spans or ())
            if example.spans and not getattr(writer, "WRITES_RELATIONS", False):
                entities = tuple(span for span in example.spans if span.subject is None)
                left_out += len(example.spans) - len(entities)
                example = replace(example, spans=entities)
            yield example

    write = _write_gzip if path.suffix == ".gz" else write_text
    with guard_output(config_file, "config", overwrite=None), _writing(path):
        write(path, writer.write(counted(), scheme))
        if config_file:
            write_text(config_file, [config])
            log.info("The labelling config is in %s.", config_file)
    if left_out:
        lost = count(left_out, "relation")
        log.warning("%s lacks %s, which %s cannot hold. JSON lines can.", path, lost, to)
    if linked:
        note = "%s lacks the links of %s, which %s cannot hold. JSON lines and tables can."
        log.warning(note, path, count(linked, "record"), to)
    if incomplete and not getattr(writer, "WRITES_UNKNOWN", False):
        log.warning(
            '%s: %s cannot hold what is unknown or partial in %s, so there it says "no entity". '
            "To train or score on them, write JSON lines or a table.",
            *(path, to, count(incomplete, "record")),
        )
    return written


def _write_gzip(path: Path, chunks: Iterable[str]) -> None:
    with replacing(path) as draft, gzip.open(draft, "wt", encoding="utf-8", newline="") as out:
        out.writelines(chunks)


def _named(name: str, formats: Mapping[str, Format]) -> Format:
    if name not in formats:
        raise InputError(f'there is no format named "{name}". {suggest(name, formats)}')
    return formats[name]
