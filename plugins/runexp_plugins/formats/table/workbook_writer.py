"""Writing workbooks: a new one, or a user's own with columns added to one sheet."""

import math
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, time, timedelta
from itertools import chain
from pathlib import Path
from typing import IO, Any, BinaryIO
from xml.sax import ContentHandler
from xml.sax.saxutils import XMLGenerator, escape

import openpyxl
from defusedxml import sax
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from runexp.api import InputError
from runexp.api.formats import Columns, Table, cell_text
from runexp_plugins.formats.table.excel_tables import widened_tables
from runexp_plugins.formats.table.rows import MAX_ROWS

MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
# Of a new column that was hidden, in characters.
COLUMN_WIDTH = 16
# What XML cannot hold or would change, and text that looks like the escape for that.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_TOO_LARGE = (
    f"a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns at most. Write CSV or Parquet."
)
_RANGE_END = re.compile(r"([A-Z]+)(\d+)$")


def _as_stored(text: str, row: int) -> str:
    stored = _ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    # Excel counts UTF-16 units, and openpyxl silently cuts the text with its escapes.
    if (size := len(stored.encode("utf-16-le")) // 2) > MAX_CELL_CHARACTERS:
        raise InputError(
            f"row {row:,}: a cell that starts {text[:30]!r} takes {size:,} characters, and "
            f"Excel's hold {MAX_CELL_CHARACTERS:,}. Write CSV or Parquet."
        )
    return stored


def _check_fit(table: Table, columns: Columns) -> None:
    """Refuse a table that exceeds Excel's limits, before any time is spent on predictions."""
    for number, row in enumerate(chain([[*table.names, *columns.types]], table.rows()), 1):
        if (number > MAX_ROWS and not columns.long) or len(row) > MAX_COLUMNS:
            raise InputError(_TOO_LARGE)
        for value in row:
            _as_stored(cell_text(value), number)


def write_new(table: Table, columns: Columns, path: Path) -> None:
    _check_fit(table, columns)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"

    def cell(value: Any, row: int) -> Any:
        if _is_native(value):
            return value
        text = WriteOnlyCell(sheet, _as_stored(cell_text(value), row))
        # openpyxl would take "=1" for a formula, and "#N/A" for an error.
        text.data_type = "s"
        # Excel would make a number of 007, or a formula of +44, once someone edits the cell.
        text.number_format = "@"
        return text

    rows = ([*old, *new] if old else [] for old, new in columns.beside(table))
    with closing(sheet):
        for number, row in enumerate(chain([[*table.names, *columns.types]], rows), 1):
            if number > MAX_ROWS:
                raise InputError(_TOO_LARGE)
            sheet.append([cell(value, number) for value in row])
    book.save(path)


def _is_native(value: Any) -> bool:
    """Whether Excel can store the value exactly. It has 15 digits, no infinity, no time zones."""
    if isinstance(value, int | float):
        return abs(value) < 1e15 if isinstance(value, int) else math.isfinite(value)
    return value is None or (
        isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
    )


def add_columns(
    book: BinaryIO,
    part: str,
    path: Path,
    width: int,
    rows: range,
    columns: Columns,
    has_header: bool,
) -> None:
    """Edit one sheet, which `part` names in the archive. Its records fill `rows`, to `width`.

    openpyxl would write the whole workbook anew. That drops the results of formulas, shapes and
    whatever else it does not know, and rounds numbers to 16 digits.
    """
    names, top = list(columns.types), rows.start - has_header
    cells = ((number, new) for number, [new] in enumerate(columns.cells, rows.start))
    with zipfile.ZipFile(book) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        with old.open(part) as content:
            sax.parse(content, merged := _MergedAreas())
        # Excel shows only the first cell of a merged area.
        covered = (a.max_col for a in merged.areas if a.max_row >= top and a.min_row < rows.stop)
        first = max([width, *covered]) + 1
        added = range(first, first + len(names))
        if added[-1] > MAX_COLUMNS:
            raise InputError(_TOO_LARGE)
        tables = widened_tables(old, part, rows, first, [_as_stored(name, top) for name in names])
        for name in old.namelist():
            with old.open(name) as content, new.open(name, "w") as out:
                if name == part:
                    sax.parse(
                        content, _Sheet(out, added, chain([(top, names)] * has_header, cells))
                    )
                elif name in tables:
                    out.write(tables[name])
                else:
                    shutil.copyfileobj(content, out)


class _MergedAreas(ContentHandler):
    def __init__(self) -> None:
        super().__init__()
        self.areas: list[CellRange] = []

    def startElement(self, name: str, attrs: Any) -> None:
        if name.rpartition(":")[2] == "mergeCell":
            self.areas.append(CellRange(attrs["ref"]))


class _Sheet(XMLGenerator):
    """A SAX filter that copies a sheet's XML, and writes the new columns over any empty cells."""

    def __init__(
        self, out: IO[bytes], columns: range, rows: Iterator[tuple[int, Sequence[Any]]]
    ) -> None:
        super().__init__(out, "utf-8", short_empty_elements=True)
        self._columns, self._rows = columns, rows
        self._next = next(rows)
        self._header, self._prefix = self._next[0], ""
        self._row = self._column = self._skipped = 0
        self._style: dict[str, str] = {}
        self._is_inside = False

    def startElement(self, name: str, attrs: Any) -> None:
        prefix, colon, tag = name.rpartition(":")
        attrs = dict(attrs)
        if tag == "sheetData":
            self._is_inside, self._prefix = True, prefix + colon
        elif tag == "row" and self._is_inside:
            self._row, self._column, self._style = int(attrs.get("r", self._row + 1)), 0, {}
            attrs.pop("spans", None)
        elif tag == "c" and self._is_inside:
            letters = _RANGE_END.search(attrs.get("r", ""))
            self._column = column_index_from_string(letters[1]) if letters else self._column + 1
            if self._column in self._columns:
                self._skipped += 1
                return
            if self._column > self._columns[-1]:
                self._write_cells()
                attrs["r"] = f"{get_column_letter(self._column)}{self._row}"
            elif self._row == self._header and "s" in attrs:
                self._style = {"s": attrs["s"]}
        elif tag == "col" and "min" in attrs:
            *before, attrs = self._unhidden(attrs)
            for piece in before:
                super().startElement(name, piece)
                super().endElement(name)
        elif tag in ("dimension", "autoFilter") and "ref" in attrs:
            # Sorting by a filter that left the new columns out would part them from their rows.
            attrs["ref"] = self._widened(attrs["ref"])
        if self._skipped:
            self._skipped += 1
        else:
            super().startElement(name, attrs)

    def endElement(self, name: str) -> None:
        if self._skipped:
            self._skipped -= 1
            return
        if name == f"{self._prefix}row" and self._is_inside:
            self._write_cells()
        elif name == f"{self._prefix}sheetData":
            self._is_inside = False
        super().endElement(name)

    def characters(self, content: str) -> None:
        if not self._skipped:
            # It is written as it stands. A bare carriage return would be read as a line feed.
            self.ignorableWhitespace(escape(content, {"\r": "&#13;"}))

    def _unhidden(self, attrs: dict[str, str]) -> list[Any]:
        """Split a hidden range of columns, so that the new columns in it are visible."""
        low, high = int(attrs["min"]), int(attrs["max"])
        first, last = max(low, self._columns[0]), min(high, self._columns[-1])
        is_hidden = attrs.get("hidden") in ("1", "true") or float(attrs.get("width", 1)) < 1
        if first > last or not is_hidden:
            return [attrs]
        shown = {"width": str(COLUMN_WIDTH), "customWidth": "1"}
        pieces = [(low, first - 1, attrs), (first, last, shown), (last + 1, high, attrs)]
        return [{**rest, "min": str(a), "max": str(b)} for a, b, rest in pieces if a <= b]

    def _widened(self, ref: str) -> str:
        end = _RANGE_END.search(ref)
        if not end or column_index_from_string(end[1]) >= self._columns[-1]:
            return ref
        return f"{ref.partition(':')[0]}:{get_column_letter(self._columns[-1])}{end[2]}"

    def _write_cells(self) -> None:
        while self._next[0] <= self._row:
            (number, cells), self._next = self._next, next(self._rows, (2**31, ()))
            for column, value in zip(self._columns, cells, strict=True):
                if number == self._row and value is not None:
                    self._write_cell(f"{get_column_letter(column)}{number}", value)

    def _write_cell(self, place: str, value: Any) -> None:
        elements: dict[str, dict[str, str]]
        if isinstance(value, str):
            kind, elements = "inlineStr", {"is": {}, "t": {"xml:space": "preserve"}}
            content = _as_stored(value, self._row)
        else:
            kind, elements = "b" if isinstance(value, bool) else "n", {"v": {}}
            content = str(value + 0)
        elements = {"c": {"r": place, "t": kind, **self._style}, **elements}
        for tag, attrs in elements.items():
            super().startElement(self._prefix + tag, attrs)  # type: ignore[arg-type]
        super().characters(content)
        for tag in reversed(elements):
            super().endElement(self._prefix + tag)
