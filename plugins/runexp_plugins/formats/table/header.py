"""Finding a table's separator and its header."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from runexp.api.formats import MAX_LINE_CHARACTERS, Source, is_tag
from runexp_plugins.formats.records.dialects import BY_KEYS
from runexp_plugins.formats.records.fields import IDS, SPANS, TEXT, TOKENS, find, plain

SEPARATORS = (",", "\t", ";", "|")
# The header is sought among this many lines.
TITLE_LINES = 20

USUAL = frozenset({*TEXT, *TOKENS, *SPANS, *IDS, *(key for keys in BY_KEYS for key in keys)})


@dataclass(frozen=True)
class Header:
    separator: str
    # The number of lines above it, from the first that is not blank.
    index: int
    # None where the columns go by number.
    names: list[str] | None
    sureness: float
    # Whether a space follows each separator, and is no part of the cell.
    spaced: bool = False


def split_rows(
    lines: Iterable[str],
    separator: str,
    *,
    quoted: bool = True,
    strict: bool = False,
    spaced: bool = False,
) -> Iterator[list[str]]:
    # The limit is the whole process's, and its default would refuse a long text.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=strict,
        skipinitialspace=spaced,
    )


def sentence_column(names: Iterable[str]) -> str | None:
    return next((name for name in names if plain(name).startswith("sent")), None)


def detect(source: Source) -> float:
    header = find_header(source)
    if header is None:
        return 0.0
    names = header.names or []
    # With a token a row and blank lines between sentences, this is a token file with a header.
    if header.separator == "\t" and find(names, ["token", "word"]) and not sentence_column(names):
        return min(header.sureness, 0.6)
    return header.sureness


def find_header(source: Source) -> Header | None:
    separators = [source.options.separator] if source.options.separator else SEPARATORS
    headers = [header for separator in separators for header in _candidates(source, separator)]
    return max(headers, key=lambda h: (h.sureness, -h.index, len(h.names or ())), default=None)


def _candidates(source: Source, separator: str) -> Iterator[Header]:
    options = source.options
    fields = (options.text_field, options.spans_field, options.class_field, options.id_field)
    named = {plain(name) for name in fields if name}
    texts = {*TEXT, *TOKENS, plain(options.text_field or "text")}
    if options.text_field and options.text_field.isdecimal():
        width = _steady_width(source.head, separator)
        if width >= int(options.text_field):
            yield Header(separator, 0, None, 0.85 if width > 1 else 0.2)
        return
    for index, line in enumerate(source.head[:TITLE_LINES]):
        row = [name.strip().strip('"') for name in next(split_rows([line], separator), [])]
        names = {plain(name) for name in row if name}
        if not names & texts or any(map(is_tag, row)):
            continue
        spaced = 0 < line.count(separator) == line.count(f"{separator} ")
        if len(names & (USUAL | named)) > 1:
            yield Header(separator, index, row, 0.85, spaced)
        elif len(row) > 1 and _steady_width(source.head[index:], separator) == len(row):
            # Prose can have a usual name between commas too, so it must be the first line.
            if index == 0 or not spaced:
                yield Header(separator, index, row, 0.4, spaced)
        elif len(row) == 1 and index == 0 and names <= {*TEXT, *named}:
            yield Header(separator, index, row, 0.25)
    # A table with unknown columns must not pass for plain text. Prose has spaces after commas.
    for index, line in enumerate(source.head[:4]):
        lines = source.head[index:]
        prose = separator != "\t" and f"{separator} " in line
        if line.strip() and len(lines) > 1 and not prose and _steady_width(lines, separator) > 1:
            yield Header(separator, index, next(split_rows([line], separator)), 0.15)


def _steady_width(lines: Iterable[str], separator: str) -> int:
    """The number of cells that nearly all rows have, or 0."""
    widths = Counter(len(row) for row in islice(split_rows(lines, separator), 200) if any(row))
    [(width, rows)] = widths.most_common(1) or [(0, 0)]
    return width if rows >= 0.8 * widths.total() else 0
