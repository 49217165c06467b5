"""Splitting a token file's lines into cells, and mending those with too many or too few."""

import csv
import re

from runexp_plugins.formats.tagging import USUAL

# A line that only marks a boundary: MeCab's EOS, <s> or <doc id="1">, ###MEDLINE:1 or #doc1.
MARKER = re.compile(r"(EOS|</?[^\W\d][^<>\t]*>|##+[^\s,;|]+|#[^\s,;|]*[\d:])[ \t]*")
# A comment such as "# segment = 2", which may stand within a sentence.
SETTING = re.compile(r"#+ ?[\w:.-]+ = ")

_LABELLED_TAG = re.compile(r"[BIESLUM]-\S+")
_LABEL_WORD = re.compile(r"[^\W\d_]+([/'-][^\W\d_]+)*|[&/-]")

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
    """R and spreadsheets may quote every cell. A token can be in quotes by itself, a tag cannot."""
    if len(fields) > 1 and all(len(field) > 1 and field[0] == field[-1] == '"' for field in fields):
        return [field[1:-1].replace('""', '"') for field in fields]
    return fields


def fit(row: Row, width: int, line: str) -> tuple[Row, str | None]:
    """The row in `width` cells and the repair that this took, or else the row as it was."""
    if len(row) == width or min(len(row), width) < 2:
        return row, None
    has_tabs = "\t" in line.strip()
    if len(filled := [row[0], *filter(None, row[1:])]) == width:
        return filled, "lines with doubled separators"
    head, tail = row[: width - 1], row[width - 1 :]
    if tail and _LABELLED_TAG.fullmatch(tail[0]):
        if all(cell == "O" or _LABELLED_TAG.fullmatch(cell) for cell in tail):
            return [*head, "|".join(tail)], "lines with further tags, read as nested entities"
        if not has_tabs and all(map(_LABEL_WORD.fullmatch, tail[1:])):
            return [*head, " ".join(tail)], "tags whose labels were read with their spaces"
    if has_tabs and tail and (tail[0] == "O" or _LABELLED_TAG.fullmatch(tail[0])):
        is_extra = not any(map(USUAL.read, tail[1:]))
        return ([*head, tail[0]], "cells after the tag, skipped") if is_extra else (row, None)
    # Between spaces, a surplus cell may be a part of the token, unless its script has no spaces.
    is_whole = has_tabs or len(row) < width or (width > 2 and max(row[:2]) > "\u2e80")
    if is_whole and USUAL.read(row[-1]) and not any(map(_LABELLED_TAG.fullmatch, row[1:-1])):
        features = (row[:-1] + ["_"] * width)[: width - 1]
        return [*features, row[-1]], "lines with more or fewer columns, whose last is the tag"
    return row, None
