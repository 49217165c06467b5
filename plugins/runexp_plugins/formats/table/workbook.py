"""Excel workbooks. Errors cite the row number as the line."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from runexp.api import Example, InputError
from runexp.api.formats import Claim, Columns, Source, Table, setting, show, suggest
from runexp_plugins.formats.table.number_formats import as_shown
from runexp_plugins.formats.table.rows import (
    MAX_ROWS,
    SAMPLE_ROWS,
    Header,
    Rows,
    named_header,
    read_rows,
    text_column,
)

BINARY = True
EXTENSIONS = (".xlsx", ".xlsm")


def claim(source: Source) -> Claim | None:
    with source.open() as file:
        if file.read(4) != b"PK\x03\x04":
            return None
        try:
            names = zipfile.ZipFile(file).namelist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            # Reading says that it is damaged.
            return Claim.DAMAGED if source.path.suffix.lower() in EXTENSIONS else None
    return Claim.GRAMMAR if "xl/workbook.xml" in names else None


def read(source: Source) -> Iterator[Example]:
    with _books(source) as book:
        name, header = _choose_sheet(source, book)
        source.findings["sheet"] = name
        yield from read_rows(source, header, partial(_below_title, book, name, header.above))


@dataclass
class Sheet(Table):
    """A table that came from a workbook. A formula's cell has its last result."""

    source: Source
    # The sheet's file in the archive, and the number of its first row below any header.
    part: str
    first: int
    has_header: bool
    shown: Sequence[str]
    results: Sequence[Sequence[Any]]

    def values(self) -> Iterator[Sequence[Any]]:
        try:
            return self.rows()
        except InputError:
            self.source.note("formulas with no stored result are written as empty cells", warn=True)
            return iter(self.results)

    def texts(self) -> Iterator[str]:
        return iter(self.shown)


def read_table(source: Source) -> Table | None:
    with _books(source) as book:
        name, header = _choose_sheet(source, book, strict=False)
        # Columns of formulas with no results are not empty, so these rows give the width.
        stored = [(n, _filled(row)) for n, row in _cells(source, book(False)[name])]
        top = next(number for number, row in stored if row) + header.above
        last, width = max(n for n, row in stored if row), max(len(row) for _, row in stored)
        has_formulas = any(cell.data_type == "f" for _, row in stored for cell in row)
        computed = list(_cells(source, book(True)[name])) if has_formulas else stored
        part = book(False)[name]._worksheet_path
        has_header, padding = header.names is not None, [None] * width
        names = [*map(_text, computed[top - 1][1]), *[""] * width][:width]
        names = names if has_header else [str(column + 1) for column in range(width)]
        text, first = text_column(source, top, names), top + has_header
        if text is None:
            return None
        values, shown = [], []
        for (number, row), (_, results) in zip(stored[:last], computed, strict=False):
            if number >= first:
                _require_results(source, number, row[text : text + 1], results[text : text + 1])
                values.append([*map(_value, results), *padding][:width])
                shown.append(_text(results[text]) if text < len(results) else "")

    def rows() -> Iterator[Sequence[Any]]:
        """Used only to write another format, since a copied workbook keeps its formulas."""
        for (number, row), (_, results) in zip(stored, computed, strict=False):
            _require_results(source, number, row if number >= top else (), results)
        return iter(values)

    return Sheet(names, text, rows, source, part, first, has_header, shown, values)


def write_table(table: Table, columns: Columns, path: Path, suffix: str) -> None:
    from runexp_plugins.formats.table import workbook_writer

    extends_sheet = isinstance(table, Sheet) and columns.types and not columns.long
    has_macros = isinstance(table, Sheet) and table.source.path.suffix.lower() == ".xlsm"
    if suffix == ".xlsm" and not (extends_sheet and has_macros):
        raise InputError("Excel would refuse this workbook under the name .xlsm. Name it .xlsx.")
    if not (isinstance(table, Sheet) and extends_sheet):
        workbook_writer.write_new(table, columns, path)
        return
    if has_macros and suffix == ".xlsx":
        raise InputError("the workbook keeps its macros, so Excel needs it to be named .xlsm.")
    numbers = range(table.first, table.first + len(table.shown))
    with table.source.open() as book:
        workbook_writer.add_columns(
            book, table.part, path, len(table.names), numbers, columns, table.has_header
        )


@contextmanager
def _books(source: Source) -> Iterator[Callable[[bool], Any]]:
    """Yield `book(computed)`, which lazily opens the workbook with formulas or their results."""
    from openpyxl import load_workbook

    def book(computed: bool) -> Any:
        file = stack.enter_context(source.open())
        with _reporting_damage(source):
            source.check_growth(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            opened = load_workbook(file, read_only=True, data_only=computed, keep_links=False)
        return stack.enter_context(closing(opened))

    with ExitStack() as stack:
        yield cache(book)


@contextmanager
def _reporting_damage(source: Source) -> Iterator[None]:
    try:
        # openpyxl warns of the styles and extensions that it would drop on saving.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except (InputError, ModuleNotFoundError):
        raise
    except Exception as error:  # A damaged part fails with whatever its parser raises.
        cause = str(error.__cause__ or error)[:200] or type(error).__name__
        raise source.error(
            None, f"the workbook is damaged ({cause}). Open it in Excel, and save it again."
        ) from error


def _choose_sheet(source: Source, book: Any, strict: bool = True) -> tuple[str, Header]:
    wanted, sheets = source.options.sheet, book(False).worksheets
    names = [sheet.title for sheet in sheets]
    if wanted and wanted not in names:
        raise source.error(None, f'there is no sheet "{wanted}". {suggest(wanted, names)}')
    headers: dict[str, Header] = {}
    for name in [wanted] if wanted else names:
        rows = [cells for _, cells in islice(_rows(source, book, name, strict), SAMPLE_ROWS)]
        width = max(map(len, rows), default=0)
        padded = [[*cells, *[""] * (max(width, 2) - len(cells))] for cells in rows]
        if rows:
            headers[name] = named_header(padded, source.options, width) or Header(0, 0, rows[0])
    usable = [name for name, header in headers.items() if header.known] or list(headers)
    visible = {sheet.title for sheet in sheets if sheet.sheet_state == "visible"}
    usable = [name for name in usable if name in visible] or usable
    if len(usable) != 1:
        several = f"the sheets {show(usable)} all hold rows. Choose one with {setting('sheet')}."
        raise source.error(
            None, several if usable else "the sheet is empty. Give one that has rows."
        )
    if others := [name for name in headers if name != usable[0]]:
        source.note(f"the sheets {show(others)} were not read. Choose one with {setting('sheet')}")
    return usable[0], headers[usable[0]]


def _below_title(book: Any, name: str, above: int, source: Source) -> Rows:
    rows = _rows(source, book, name)
    for number, cells in islice(rows, above):
        if cells:
            source.note("rows above the header skipped", number)
    return rows


def _rows(source: Source, book: Any, name: str, strict: bool = True) -> Rows:
    """The rows from the first non-empty one, each without its trailing empty cells."""
    results = None

    def filled() -> Rows:
        nonlocal results
        for number, row in _cells(source, book(False)[name]):
            if any(cell.data_type == "f" for cell in row):
                results = results or _cells(source, book(True)[name])
                stored, row = row, next(cells for at, cells in results if at == number)
                _require_results(source, number, stored if strict else (), row)
            cells = list(map(_text, row))
            while cells and not cells[-1]:
                cells.pop()
            yield number, cells

    return dropwhile(lambda row: not row[1], filled())


def _require_results(source: Source, number: int, stored: Any, results: Any) -> None:
    # An empty string is stored as a result too, with a type of its own.
    pairs = zip(stored, results, strict=False)
    if any(cell.data_type == "f" and (r.value, r.data_type) == (None, "n") for cell, r in pairs):
        raise source.error(
            number,
            "a formula in this row has no stored result. Open the workbook in Excel "
            "and save it, or if the cell is text that starts with =, store it as text.",
        )


def _filled(row: Sequence[Any]) -> Sequence[Any]:
    """The row without its trailing empty cells."""
    return row[: max((at + 1 for at, cell in enumerate(row) if cell.value is not None), default=0)]


def _cells(source: Source, sheet: Any) -> Iterator[tuple[int, Any]]:
    # Programs state a sheet's size wrongly, and openpyxl would cut the rows to it.
    sheet.reset_dimensions()
    rows = sheet.iter_rows()
    for first in range(1, MAX_ROWS + 2, SAMPLE_ROWS):
        with _reporting_damage(source):
            block = list(islice(rows, SAMPLE_ROWS))
            for cell in (cell for row in block for cell in row if cell.data_type == "n"):
                # A damaged style fails only when it is asked for.
                _ = cell.number_format
        if not block:
            return
        yield from enumerate(block, first)
    raise source.error(None, f"the sheet has over {MAX_ROWS:,} rows. Save it again in Excel.")


def _value(cell: Any) -> Any:
    """The cell's value. A number formatted as a code, such as a postcode, becomes a string."""
    is_code = type(cell.value) is int and _text(cell) != str(cell.value)
    return _text(cell) if is_code or isinstance(cell.value, str) else cell.value


def _text(cell: Any) -> str:
    """The cell as Excel shows it, as far as ids, postcodes and labels need."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or isinstance(value, str):
        # Excel stores a carriage return as _x000D_.
        return unescape(value) if value and re.search("_x(00|FFF)", value) else value or ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return as_shown(int(value), cell.number_format or "")
    return str(value)
