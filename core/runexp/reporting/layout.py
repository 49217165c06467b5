"""Aligned text tables, and escaping of users' text for a terminal or Markdown."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

# An underscore between two letters or digits is never emphasis, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def printable(text: str) -> str:
    """`text` with control characters and line breaks replaced by spaces."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)


def text_table(
    rows: Sequence[Sequence[str]],
    numeric: Sequence[bool],
    width: int = 1_000_000,
    limits: Sequence[Mapping[str, Any]] = (),
) -> list[str]:
    """The lines of a table whose first row is its header. Numeric columns are right-aligned.

    Cells wrap to fit `width`. `limits` may give each column keywords of rich's `Column`.
    """
    # Imported here because it is slow, and most commands only need the functions above.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    header, *body = ([Text(printable(cell)) for cell in row] for row in rows)
    table = Table(box=None, pad_edge=False)
    for name, right, limit in zip(header, numeric, limits or [{}] * len(header), strict=True):
        table.add_column(name, justify="right" if right else "left", overflow="fold", **limit)
    for row in body:
        table.add_row(*row)
    console = Console(width=width, force_terminal=False, legacy_windows=False)
    lines = console.render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def paragraphs(*blocks: Sequence[str]) -> str:
    """Join blocks of lines with a blank line between them, and end with a newline."""
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"
