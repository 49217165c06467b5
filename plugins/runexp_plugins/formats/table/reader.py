"""Reading the rows of a table as records."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile, islice

from runexp.api import Example
from runexp.api.formats import Source, is_tag, setting
from runexp_plugins.formats.records import read_records
from runexp_plugins.formats.records.fields import SPANS, Record, find, plain
from runexp_plugins.formats.table.header import (
    USUAL,
    Header,
    find_header,
    sentence_column,
    split_rows,
)

Rows = Iterator[tuple[int, Record]]


def read(source: Source) -> Iterator[Example]:
    header = find_header(source)
    if header is None:
        raise source.error(
            next((number for number, line in source.lines() if line.strip()), None),
            f'no row is a header with a column such as "text". Name the column of the text, or '
            f"give its number if there is no header, with {setting('text_field')}.",
        )
    quoted = _is_quoted(source, header.separator)
    if header.spaced:
        source.note("the header has a space after each separator, so such spaces were dropped")
    source.findings["separator"] = "tab" if header.separator == "\t" else f'"{header.separator}"'
    return read_records(source, lambda reading: _records(reading, header, quoted))


def _is_quoted(source: Source, separator: str) -> bool:
    """Spreadsheets quote the cells of a TSV file. Scripts often leave a cell's own quotes bare."""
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


def _records(source: Source, header: Header, quoted: bool) -> Rows:
    rows = _named_rows(source, header, quoted)
    for line, first in rows:
        if not first:
            source.note("empty rows skipped", line)
            continue
        rows = chain([(line, first)], rows)
        word = find(first, ["token", "word"])
        tag = find(first, [plain(source.options.spans_field or ""), *SPANS, "ner_tag"])
        if word and tag and " " not in first[tag].strip() and is_tag(first[tag].strip()):
            yield from _sentences(source, rows, word, tag, sentence_column(first))
            return
        for number, record in rows:
            if record:
                # An empty cell here would make one document of all such rows.
                yield number, {k: v for k, v in record.items() if v or k != "document"}
            else:
                source.note("empty rows skipped", number)


def _sentences(source: Source, rows: Rows, word: str, tag: str, sentence: str | None) -> Rows:
    """Gather rows of one token each. A sentence ends at a new name, or else at an empty row."""
    tokens: list[str] = []
    tags: list[str] = []
    first, current = 0, None
    for line, row in rows:
        name = row.get(sentence or "") or current
        if tokens and (name != current if sentence else not row):
            yield first, {"tokens": tokens, "tags": tags}
            tokens, tags = [], []
        if not row:
            continue
        if not first:
            for other in sorted(row.keys() - {word, tag, sentence}):
                source.note(f'the column "{other}" was skipped')
        first, current = first if tokens else line, name
        tokens.append(row[word])
        tags.append(row[tag].strip())
    if tokens:
        yield first, {"tokens": tokens, "tags": tags}


def _named_rows(source: Source, header: Header, quoted: bool) -> Rows:
    """Each row below the header by its columns' names. An empty row has none."""
    rows = _rows(source, header, quoted)
    names, top = header.names, None
    if names is not None:
        line, top = next(rows)
        for name, times in Counter(plain(name) for name in names if name).items():
            if times > 1:
                raise source.error(line, f'the header has the column "{name}" twice. Rename one.')
    for line, row in rows:
        if not any(cell.strip(" \t") for cell in row):
            yield line, {}
            continue
        if row == top:
            source.note("repeats of the header skipped", line)
            continue
        if names is None and top is None and len(USUAL.intersection(map(plain, row))) > 1:
            source.note("a header skipped, since the columns go by number")
            top = row
            continue
        names = names or [str(column) for column in range(1, len(row) + 1)]
        # Spreadsheets pad rows with empty cells, and headers with empty names.
        if (
            any(names[len(row) :])
            or any(row[len(names) :])
            or (any(row[-1:]) and not any(names[len(row) - 1 :]))
        ):
            raise source.error(
                line,
                f"the row's cells number {len(row)}, and the table's columns "
                f"{sum(map(bool, names))}. Give each column a cell, and put double quotes "
                f"around a cell that holds the separator ({header.separator!r}).",
            )
        cells = enumerate(zip(names, row, strict=False), 1)
        yield line, {name or str(column): cell for column, (name, cell) in cells if name or cell}


def _rows(source: Source, header: Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row, from the header on."""
    # Line ends inside a cell are part of its text, and offsets count them as they stand.
    lines = dropwhile(lambda line: not line[1].strip(), source.lines(keep_ends=True))
    for number, title in islice(lines, header.index):
        if title.strip(f" \t\r\n{header.separator}"):
            source.note("lines above the header skipped", number)
    taken: list[int] = []

    def feed() -> Iterator[str]:
        for number, line in lines:
            taken.append(number)
            yield line

    try:
        for row in split_rows(
            feed(), header.separator, quoted=quoted, strict=True, spaced=header.spaced
        ):
            if len(taken) > 1 and header.separator == "\t" and any("\t" in cell for cell in row):
                raise csv.Error("a quote runs on into the next row")
            yield taken[0], row
            taken.clear()
    except csv.Error as error:
        raise source.error(
            taken[0],
            f"the quotes in this row do not pair up ({error}). Double each quote inside a quoted "
            f"cell, or if no cell is quoted, set {setting('quotes', 'literal')}.",
        ) from error
