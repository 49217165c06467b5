"""CSV and TSV, as spreadsheets and scripts save them."""

import codecs
import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from runexp.api import Example
from runexp.api.formats import MAX_LINE_CHARACTERS, Claim, Source, Table, setting
from runexp_plugins.formats.records.fields import SPANS, find, plain
from runexp_plugins.formats.table.delimited_writer import FORMULA, Delimited
from runexp_plugins.formats.table.delimited_writer import write_table as write_table
from runexp_plugins.formats.table.rows import (
    SAMPLE_ROWS,
    TITLE_ROWS,
    Cells,
    Header,
    Rows,
    named_header,
    read_rows,
    sentence_column,
    text_column,
    usual_width,
)

EXTENSIONS = (".csv", ".tsv")
SEPARATORS = (",", "\t", ";", "|")


class Shape(NamedTuple):
    """How a CSV or TSV file is laid out."""

    separator: str
    # Its `above` counts lines, from the first that is not blank.
    header: Header
    # Whether a space follows each separator, and is no part of the cell.
    spaced: bool = False


def claim(source: Source) -> Claim | None:
    table = _find_table(source)
    if table is None:
        return None
    names = table.header.names or []
    # With a token a row and blank lines between sentences, this is a token file with a header.
    if table.separator == "\t" and find(names, ["token", "word"]) and not sentence_column(names):
        return Claim.SHAPE
    return table.header.claim


def read(source: Source) -> Iterator[Example]:
    table, rows = _open(source)
    if escaped := _escaped_columns(source, table.header.names or []):
        rows = partial(_unescaped_rows, rows, escaped)
        names = _unescape(table.header.names or [], escaped)
        table = table._replace(header=table.header._replace(names=names))
    return read_rows(source, table.header, rows, _advice(table))


def _open(source: Source) -> tuple[Shape, Callable[[Source], Rows]]:
    table = _find_table(source)
    if table is None:
        raise source.error(
            next((number for number, line in source.lines() if line.strip()), None),
            f'no row is a header with a column such as "text". Name the column of the text, or '
            f"give its number if there is no header, with {setting('text_field')}.",
        )
    separator, quoted = table.separator, _is_quoted(source, table.separator)
    if table.spaced:
        source.note("the header has a space after each separator, so such spaces were dropped")
    source.findings["separator"] = "tab" if separator == "\t" else f'"{separator}"'
    return table, partial(_rows, table=table, quoted=quoted)


def _advice(table: Shape) -> str:
    return (
        "Give each column a cell, and put double quotes around a cell that holds the separator "
        f"({table.separator!r})."
    )


def _escaped_columns(source: Source, names: Cells) -> Collection[int]:
    """The columns that runexp wrote, where a leading apostrophe only escapes a formula.

    In other columns the apostrophe may be part of the text, and counted by offsets.
    """
    with source.open() as file:
        has_bom = file.read(3) == codecs.BOM_UTF8
    # runexp writes labelled records, review sheets, and (with a BOM) bare texts or predictions.
    is_from_runexp = names[2:3] == ["spans"] or "reviewed" in names
    is_from_runexp |= has_bom and ("mention" in names or not find(names, SPANS))
    if is_from_runexp and names[:2] == ["id", "text"]:
        return range(len(names))
    mentions = {*map(plain, source.options.mention_fields), "mention"}
    return [at for at, name in enumerate(names) if plain(name) in mentions]


def _unescape(row: Cells, columns: Collection[int]) -> Cells:
    return [
        cell[1:] if cell[:1] == "'" and at in columns and FORMULA.match(cell) else cell
        for at, cell in enumerate(row)
    ]


def _unescaped_rows(
    rows: Callable[[Source], Rows], columns: Collection[int], source: Source
) -> Rows:
    for line, row in rows(source):
        cells = _unescape(row, columns)
        if cells != row:
            source.note("apostrophes dropped, which kept a cell from being a formula", line)
        yield line, cells


def read_table(source: Source) -> Table | None:
    shape, reading = _open(source)
    line, top = next(reading(copy(source)), (None, []))
    has_header, separator = shape.header.names is not None, shape.separator
    names = top if has_header else [str(column + 1) for column in range(len(top))]
    text = text_column(source, line, shape.header.names or names)

    def rows() -> Iterator[Cells]:
        for number, row in islice(reading(copy(source)), has_header, None):
            if any(row[len(names) :]):
                cause = f"the row's cells number {len(row)}, and the table's columns {len(names)}"
                raise source.error(number, f"{cause}. {_advice(shape)}")
            yield (row + [""] * len(names))[: len(names)] if row or len(names) == 1 else []

    titles = source.head[: shape.header.above]
    return None if text is None else Delimited(names, text, rows, separator, titles, has_header)


def _split(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[Cells]:
    # The csv module's limit is global, and its default would refuse a long text.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=separator, **dialect)


def _find_table(source: Source) -> Shape | None:
    separators = [source.options.separator] if source.options.separator else SEPARATORS
    tables = [table for separator in separators if (table := _table(source, separator))]
    return max(tables, key=lambda table: _rank(table.header), default=None)


def _rank(header: Header) -> tuple[bool, int, int, int]:
    return header.claim is Claim.HEADER, header.known, -header.above, len(header.names or ())


def _table(source: Source, separator: str) -> Shape | None:
    lines = source.head
    # Above the header, a line is a row even if a quote in it is never closed.
    titles = [next(_split([line], separator), []) for line in lines[:TITLE_ROWS]]
    for index in range(len(titles)):
        rows = [*titles[:index], *islice(_split(lines[index:], separator), SAMPLE_ROWS)]
        header = named_header(rows, source.options, usual_width(rows))
        if header and header.above == index:
            line = lines[index]
            spaced = 0 < line.count(separator) == line.count(f"{separator} ")
            # Prose can have a usual name between commas too, so it must be the first line.
            if header.known > 1 or index == 0 or not spaced:
                return Shape(separator, header, spaced and header.names is not None)
    if source.options.text_field and source.options.text_field.isdecimal():
        return None
    # A table with unknown columns must not pass for plain text. Prose has spaces after commas.
    for index, line in enumerate(lines[:4]):
        prose = separator != "\t" and f"{separator} " in line
        rows = [row for row in islice(_split(lines[index:], separator), SAMPLE_ROWS) if any(row)]
        is_regular = len(rows) > 1 and usual_width(rows) == len(titles[index]) > 1
        if line.strip() and is_regular and not prose:
            is_list = separator == "," and ".txt" in source.path.suffixes and _are_texts(rows)
            return None if is_list else Shape(separator, Header(0, index, titles[index]))
    return None


def _are_texts(rows: Sequence[Cells]) -> bool:
    """Whether the rows may be texts with commas, such as addresses: no header, ids or classes."""
    first, last = ({row[column].strip() for row in rows} for column in (0, -1))
    is_header = not any(re.search(r"[\d ]|[^\x00-\x7f]{5}", cell) for cell in rows[0])
    few = any(len(values) <= max(len(rows) / 4, 2) < len(rows) for values in (first, last))
    return not (is_header or few or all(map(str.isdecimal, first)))


def _is_quoted(source: Source, separator: str) -> bool:
    """Whether quotes enclose cells. Spreadsheets quote TSV cells, but scripts often do not."""
    if source.options.quotes or separator != "\t":
        return source.options.quotes != "literal"
    for number, line in source.lines():
        for cell in line.split("\t") if '"' in line else ():
            if cell == '"' or '"' in cell.replace('""', "")[1:-1]:
                source.note(
                    f"quotes were read as part of the cells, as line {number} has bare ones"
                )
                return False
    return True


def _rows(source: Source, table: Shape, quoted: bool) -> Rows:
    """The first line and the cells of each row, from the header on."""
    # Line ends inside a cell are part of its text, and offsets count them as they stand.
    lines = dropwhile(lambda line: not line[1].strip(), source.lines(keep_ends=True))
    for number, title in islice(lines, table.header.above):
        if title.strip(f" \t\r\n{table.separator}"):
            source.note("lines above the header skipped", number)
    taken: list[int] = []

    def feed() -> Iterator[str]:
        for number, line in lines:
            taken.append(number)
            yield line

    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    dialect = {"quoting": quoting, "strict": True, "skipinitialspace": table.spaced}
    try:
        for row in _split(feed(), table.separator, **dialect):
            if len(taken) > 1 and table.separator == "\t" and any("\t" in cell for cell in row):
                raise csv.Error("a quote runs on into the next row")
            yield taken[0], row
            taken.clear()
    except csv.Error as error:
        raise source.error(
            taken[0],
            f"the quotes in this row do not pair up ({error}). Double each quote inside a quoted "
            f"cell, or if no cell is quoted, set {setting('quotes', 'literal')}.",
        ) from error
