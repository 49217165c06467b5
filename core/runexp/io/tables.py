"""A user's table as raw rows, which prediction copies to its output with new columns."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runexp.io.native import to_record
from runexp.records import Example

Row = Sequence[Any]
# The column of a classifier's answer.
CLASS = "class"


@dataclass
class Table:
    """The rows that a format's `read_table` returns and its `write_table` takes."""

    names: Sequence[str]
    # The index of the column that holds the text.
    text: int
    # Each call starts over. A row has a cell for each name, and a blank line has none.
    rows: Callable[[], Iterator[Row]]

    def texts(self) -> Iterator[str]:
        """The text of each row."""
        return (cell_text(row[self.text]) if row else "" for row in self.rows())

    def values(self) -> Iterator[Row]:
        """The rows, with None for a cell that has no value to copy, where `rows` would refuse."""
        return self.rows()

    def with_rows(self, names: Sequence[str], rows: Callable[[], Iterator[Row]]) -> "Table":
        """A table of these values, which carries nothing else of the file's content."""
        return Table(names, 0, rows)


@dataclass
class Columns:
    """The columns to add to a table. Their cells are computed lazily, during writing."""

    # Each column's name and type (str, int, float or bool). Any cell may also be None.
    types: dict[str, type]
    # For each input row, the new cells of each output row that it becomes.
    cells: Iterable[Sequence[Row]]
    # Whether a row may become several, or none.
    long: bool = False

    def beside(self, table: Table) -> Iterator[tuple[Row, Row]]:
        """The old and the new cells of each row to write."""
        pairs = zip(table.rows(), self.cells, strict=True)
        return ((row, new) for row, rows in pairs for new in rows)


def cell_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def table_of(examples: Callable[[], Iterable[Example]], without: Iterable[str] = ()) -> Table:
    """A row for each record, with JSON in the cells of lists. The records are read twice."""
    keys = dict.fromkeys(key for example in examples() for key in to_record(example))
    first = ["id", "text", *["spans"] * ("spans" in keys)]
    names = [name for name in dict.fromkeys([*first, *keys]) if name not in without]

    def rows() -> Iterator[Row]:
        for record in map(to_record, examples()):
            cells = map(record.get, names)
            yield [cell_text(cell) if isinstance(cell, list | dict) else cell for cell in cells]

    return Table(names, 1, rows)


def unused_names(wanted: Iterable[str], taken: Iterable[str], suffix: str = "_") -> list[str]:
    """Add a suffix to each name that is taken. Case is ignored, as spreadsheets ignore it."""
    used, names = {name.strip().casefold() for name in taken}, []
    for name in wanted:
        chosen, number = name, 1
        while chosen.strip().casefold() in used:
            chosen = f"{name}{suffix}{number if number > 1 or suffix == '_' else ''}"
            number += 1
        used.add(chosen.strip().casefold())
        names.append(chosen)
    return names
