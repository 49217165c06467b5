"""Writing CSV and TSV that spreadsheets open correctly, with formulas escaped."""

import csv
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from runexp.api.formats import Columns, Table, cell_text

log = logging.getLogger("runexp")

# A cell that a spreadsheet may run as a formula. Escaped cells match too, so escaping round-trips.
FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")


@dataclass
class Delimited(Table):
    """A table that was read from a CSV or TSV file."""

    separator: str
    # The lines above the header.
    titles: Sequence[str]
    has_header: bool

    def with_rows(self, names: Sequence[str], rows: Callable[[], Iterator[Sequence[Any]]]) -> Table:
        return Delimited(names, 0, rows, self.separator, (), self.has_header)


def write_table(table: Table, columns: Columns, path: Path, suffix: str) -> None:
    original, escaped = table if isinstance(table, Delimited) else None, 0

    def escape(value: Any) -> str:
        nonlocal escaped
        if value is None:
            return ""
        if isinstance(value, str):
            if not FORMULA.match(value):
                return value
            escaped += 1
            return f"'{value}"
        if isinstance(value, datetime):
            # A workbook's dates come with a time.
            return str(value).removesuffix(" 00:00:00")
        return str(value).upper() if isinstance(value, bool) else cell_text(value)

    separator, titles = (original.separator, original.titles) if original else (",", ())
    # After a line such as "sep=;", Excel would ignore the mark that says UTF-8.
    if titles and re.fullmatch('"?sep=."?', titles[0]):
        separator, titles = ",", titles[1:]
    if suffix in (".csv", ".tsv") and (suffix == ".tsv") != (separator == "\t"):
        separator = "\t" if suffix == ".tsv" else ","
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.writelines(f"{title}\r\n" for title in titles)
        out = csv.writer(file, delimiter=separator)
        # Cells copied from a CSV file are left as they were. Only new cells are escaped.
        if original is None or original.has_header:
            names = table.names if original else map(escape, table.names)
            out.writerow([*names, *map(escape, columns.types)])
        elif columns.types:
            log.info("The table has no header. The new columns are: %s.", ", ".join(columns.types))
        for old, new in columns.beside(table):
            kept = old if original else map(escape, old)
            out.writerow([*kept, *map(escape, new)] if old else [])
    if escaped:
        note = "Cells that a spreadsheet would take for a formula got a ' before them: %s. %s"
        log.warning(note, f"{escaped:,}", "An .xlsx or .parquet file needs none.")
