"""Cells lined up in columns, for a terminal or the source of a document."""

import re
import unicodedata
from collections.abc import Sequence

from rich.cells import cell_len

# An underscore between two letters or digits is never emphasis, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def printable(text: str) -> str:
    """`text` on one line, with nothing that a terminal would take for a command."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)


def pad(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[list[str]]:
    """Make each column one width, with numbers on the right. A Chinese character is two wide."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def fill(cell: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if right else cell + space

    return [[fill(*parts) for parts in zip(row, widths, numeric, strict=True)] for row in rows]


def plain_lines(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[str]:
    cleaned = [[printable(cell) for cell in row] for row in rows]
    return ["  ".join(row).rstrip() for row in pad(cleaned, numeric)]
