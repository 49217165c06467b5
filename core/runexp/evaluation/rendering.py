"""A results table as text, Markdown, CSV or LaTeX. Users' text stays text in each."""

import re
from collections.abc import Callable
from typing import Any, Literal

import pandas as pd

from runexp.errors import InputError, suggest
from runexp.evaluation.layout import pad, plain_lines, printable

TableFormat = Literal["text", "md", "csv", "latex"]

# Each ratio's heading, where people will read it.
RATIOS = {"precision": "P", "recall": "R", "f1": "F1"}

# An underscore between two letters or digits is never emphasis, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as arguments of the `\\` before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def render(frame: pd.DataFrame, format: TableFormat = "text") -> str:
    """The table, ending in a newline. Scores are percentages, except in CSV."""
    renderers = {"text": _text, "md": _markdown, "csv": _csv, "latex": _latex}
    if format not in renderers:
        raise InputError(f'there is no table format "{format}". {suggest(format, renderers)}')
    return renderers[format](frame)


def _text(frame: pd.DataFrame) -> str:
    # What all rows share is said once, so that one experiment's table fits a terminal.
    shared = [c for c in ("experiment", "corpus") if c in frame and frame[c].nunique() == 1]
    heading = [printable(f"{column}: {frame[column].iloc[0]}") for column in shared]
    table = plain_lines(*_cells(frame.drop(columns=shared), str))
    return _paragraphs(heading, table, _credits(frame))


def _markdown(frame: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", text)

    rows, numeric = _cells(frame, escape)
    header, rule, *body = pad([rows[0], ["---"] * len(numeric), *rows[1:]], numeric)
    rule = [
        "-" * (len(cell) - 1) + (":" if right else "-")
        for cell, right in zip(rule, numeric, strict=True)
    ]
    table = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    return _paragraphs(table, *([escape(credit)] for credit in _credits(frame)))


def _latex(frame: pd.DataFrame) -> str:
    rows, numeric = _cells(frame, lambda text: text.translate(_LATEX))
    header, *body = (" & ".join(row) + r" \\" for row in pad(rows, numeric))
    begin = r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
    return _paragraphs([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _csv(frame: pd.DataFrame) -> str:
    def guard(value: Any) -> Any:
        """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads."""
        if not isinstance(value, str):
            return value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    return frame.map(guard).rename(columns=guard).to_csv(index=False, lineterminator="\n")


def _cells(frame: pd.DataFrame, escape: Callable[[str], str]) -> tuple[list[list[str]], list[bool]]:
    """The header and the rows as people read them, and which columns hold numbers."""
    columns, numeric = [], []
    for name, values in frame.items():
        split, _, ratio = str(name).rpartition("_")
        is_ratio = bool(split) and ratio in RATIOS
        if name == "note" and not values.any():
            continue
        cells = [f"{split} {RATIOS[ratio]}" if is_ratio else str(name)]
        for value in values:
            if pd.isna(value):
                cells.append("-")
            elif is_ratio:
                cells.append(f"{100 * value:.2f}")
            else:
                cells.append(f"{value:.1f}" if name == "seconds" else str(value))
        columns.append([escape(printable(cell)) for cell in cells])
        numeric.append(pd.api.types.is_numeric_dtype(values))
    return [list(row) for row in zip(*columns, strict=True)], numeric


def _credits(frame: pd.DataFrame) -> list[str]:
    return [f"Data: {printable(credit)}" for credit in frame.attrs.get("credits", ())]


def _paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
