"""Writing CSV and TSV that a spreadsheet opens rightly."""

import csv
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from runexp.api.formats import Columns, Table, cell_text

log = logging.getLogger("runexp")

# What a spreadsheet may run. Text that looks guarded is guarded again, so reading can undo it.
FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")


@dataclass
class Delimited(Table):
    """A table that came from such a file."""

    separator: str
    # The lines above the header.
    titles: Sequence[str]
    has_header: bool


def write_table(table: Table, columns: Columns, path: Path, suffix: str) -> None:
    own, guarded = table if isinstance(table, Delimited) else None, 0

    def inert(value: Any) -> str:
        nonlocal guarded
        if isinstance(value, str) and FORMULA.match(value):
            guarded += 1
            return f"'{value}"
        if isinstance(value, datetime):
            # A workbook's dates come with a time.
            return str(value).removesuffix(" 00:00:00")
        return str(value).upper() if isinstance(value, bool) else cell_text(value)

    separator, titles = (own.separator, own.titles) if own else (",", ())
    # After a line such as "sep=;", Excel would ignore the mark that says UTF-8.
    if titles and re.fullmatch('"?sep=."?', titles[0]):
        separator, titles = ",", titles[1:]
    if suffix in (".csv", ".tsv") and (suffix == ".tsv") != (separator == "\t"):
        separator = "\t" if suffix == ".tsv" else ","
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.writelines(f"{title}\r\n" for title in titles)
        out = csv.writer(file, delimiter=separator)
        # The cells of a CSV file are no more and no less formulas than they were.
        if own is None or own.has_header:
            out.writerow(
                [*(table.names if own else map(inert, table.names)), *map(inert, columns.types)]
            )
        else:
            log.info("The table has no header. The new columns are: %s.", ", ".join(columns.types))
        for old, new in columns.beside(table):
            out.writerow([*(old if own else map(inert, old)), *map(inert, new)] if old else [])
    if guarded:
        note = "Cells that a spreadsheet would take for a formula got a ' before them: %s. %s"
        log.warning(note, f"{guarded:,}", "An .xlsx or .parquet file needs none.")
