"""Widening an Excel Table (Insert > Table), so that added columns sort and filter with its rows."""

import logging
import zipfile
from collections.abc import Sequence
from typing import Any

from defusedxml import minidom
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.worksheet.cell_range import CellRange

log = logging.getLogger("runexp")


def widened_tables(
    book: zipfile.ZipFile, part: str, rows: range, first_column: int, names: Sequence[str]
) -> dict[str, bytes]:
    """The new XML of the Table that holds these rows of a sheet, by its name in the archive."""
    if (rels := get_rels_path(part)) not in book.namelist():
        return {}
    widened = {}
    for link in get_dependents(book, rels):
        if not link.Type.endswith("/table"):
            continue
        document = minidom.parseString(book.read(link.target))
        table = document.documentElement
        area = CellRange(table.getAttribute("ref"))
        if area.max_row < rows.start or area.min_row >= rows.stop:
            continue
        top = area.min_row + (table.getAttribute("headerRowCount") != "0")
        # A query's columns are also listed in its own part, and Excel checks that the two agree.
        is_plain = table.getAttribute("tableType") in ("", "worksheet")
        if is_plain and (top, area.max_col + 1) == (rows.start, first_column):
            _widen(table, names)
            widened[link.target] = document.toxml("utf-8")
        else:
            note = "The new columns are outside the Table %s. Resize it before you sort it."
            log.warning(note, table.getAttribute("displayName"))
    return widened


def _widen(table: Any, names: Sequence[str]) -> None:
    for element in (table, *_named(table, "autoFilter"), *_named(table, "sortState")):
        area = CellRange(element.getAttribute("ref"))
        area.expand(right=len(names))
        element.setAttribute("ref", area.coord)
    columns = _named(table, "tableColumn")
    last_id = max(int(column.getAttribute("id")) for column in columns)
    for number, name in enumerate(names, last_id + 1):
        column = table.ownerDocument.createElement(columns[0].tagName)
        column.setAttribute("id", str(number))
        column.setAttribute("name", name)
        columns[0].parentNode.appendChild(column)
    columns[0].parentNode.setAttribute("count", str(len(columns) + len(names)))


def _named(table: Any, tag: str) -> list[Any]:
    return list(table.getElementsByTagNameNS(table.namespaceURI, tag))
