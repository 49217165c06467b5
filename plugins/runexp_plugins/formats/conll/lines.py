"""Splitting a token file's lines into cells, and repairing rows with too many or too few."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from runexp_plugins.formats.tagging import USUAL

# A line that only marks a boundary.
MARKER = re.compile(
    r"""(EOS | </?[^\W\d][^<>\t]*>          # MeCab's, and <s> or <doc id="1">
    | \#\#+[^\s,;|]+ | \#[^\s,;|]*[\d:]     # ###MEDLINE:1 or #doc1
    | \#[A-Z_]{3,} | \#(begin|end)\ doc.*
    | [-=]{3,}(\ [^\t]*\ [-=]{3,})?)[ \t]*""",
    re.VERBOSE,
)
DOUBLED = "lines with doubled separators"

_LABELLED_TAG = re.compile(r"[BIESLUM][-_]\S+")
_LABEL_WORD = re.compile(r"\(?[^\W\d_]+([/'-][^\W\d_]+)*\)?|[&/-]")

Row = list[str]


def is_break(line: str, separator: str | None = None) -> bool:
    return not line.strip(" \t" if separator is None else f" \t{separator}")


def split_row(line: str, separator: str | None = None) -> Row:
    """Split at tabs if there are any, else at spaces. `str.split` would eat a U+3000 token."""
    line = line.rstrip(" \t")
    if separator is None and "\t" not in line:
        fields = [field for field in line.split(" ") if field]
        return [" ", *fields] if len(fields) == 1 and line[0] == " " else _unquoted(fields)
    separator = separator or "\t"
    fields = line.split(separator)
    if separator != "\t" and line.startswith(separator * 2):
        fields = [separator, *fields[2:]]
    elif separator in ",;" and line.startswith('"') and line.count('"') > 1:
        fields = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
    return _unquoted([field.strip(" ") or field[:1] for field in fields])


def _unquoted(fields: Row) -> Row:
    """Unquote a row whose cells are all quoted, as R writes them. One quoted token stays."""
    if len(fields) > 1 and all(len(field) > 1 and field[0] == field[-1] == '"' for field in fields):
        return [field[1:-1].replace('""', '"') for field in fields]
    return fields


def width_of(rows: Sequence[Row], has_tabs: bool) -> int:
    """The most common number of cells. Rows tagged O decide, as entity rows may be wider."""
    outside = [row for row in rows if "O" in row[1:]]
    # With no O rows, a label with spaces shows as extra cells that each I- row repeats.
    if not has_tabs and all(row[1:] and _LABELLED_TAG.fullmatch(row[1]) for row in rows):
        tails = [(one[2:], two[2:]) for one, two in pairwise(rows) if two[1][0] == "I" and two[2:]]
        if tails and all(one == two and not USUAL.read(two[0]) for one, two in tails):
            return 2
    is_last = outside and 2 * sum(row[-1] == "O" for row in outside) > len(outside)
    widths = Counter(map(len, outside if is_last and 10 * len(outside) > len(rows) else rows))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def fit(row: Row, width: int, line: str) -> tuple[Row, str | None]:
    """Repair a row to `width` cells. Returns it with the repair's note, or unchanged with None."""
    if len(row) == width or min(len(row), width) < 2:
        return row, None
    has_tabs = "\t" in line.strip()
    for filled in ([*filter(None, row)], [row[0], *filter(None, row[1:])]):
        if len(filled) == width:
            return filled, DOUBLED
    if len(row) == width - 1 and row[0] in ",;|" and line.startswith(row[0] * 2):
        return ["", "", *row[1:]], None
    head, tail = row[: width - 1], row[width - 1 :]
    if tail and (_LABELLED_TAG.fullmatch(tail[0]) or (has_tabs and tail[0] == "O")):
        if all(cell == "O" or _LABELLED_TAG.fullmatch(cell) for cell in tail):
            stack = "|".join(USUAL.read(cell) or cell for cell in tail if cell != "O")
            return [*head, stack or "O"], "lines with further tags, read as nested entities"
        if not has_tabs and all(map(_LABEL_WORD.fullmatch, tail[1:])):
            return [*head, " ".join(tail)], "tags whose labels were read with their spaces"
        if has_tabs and not any(map(USUAL.read, tail[1:])):
            return [*head, tail[0]], "cells after the tag, skipped"
    # In a space-separated file, an extra cell may be part of the token, except in CJK.
    is_whole = width > 2 and (has_tabs or len(row) < width or max(row[:2]) > "\u2e80")
    if is_whole and USUAL.read(row[-1]) and not any(map(_LABELLED_TAG.fullmatch, row[1:-1])):
        features = (row[:-1] + ["_"] * width)[: width - 1]
        return [*features, row[-1]], "lines with more or fewer columns, whose last is the tag"
    return row, None
