"""A results table as text, Markdown, CSV or LaTeX. Users' text stays text in each."""

from collections.abc import Callable
from typing import Any, Literal

import pandas as pd

from runexp.errors import InputError, suggest
from runexp.evaluation.layout import escape_markdown, pad, plain_lines, printable

TableFormat = Literal["text", "md", "csv", "latex"]

# Each ratio's heading, where people will read it.
RATIOS = {"precision": "P", "recall": "R", "f1": "F1"}

# The columns that an export adds, in which the torch model stands beside it.
EXPORT_COLUMNS = {
    "torch_f1": "torch F1",
    "onnx_f1": "ONNX F1",
    "torch_megabytes": "torch MB",
    "onnx_megabytes": "ONNX MB",
    "torch_texts_per_second": "torch texts/s",
    "onnx_texts_per_second": "ONNX texts/s",
}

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
    rest = frame.drop(columns=shared)
    added = [column for column in EXPORT_COLUMNS if column in rest]
    tables = [rest.drop(columns=added)]
    if added:
        names = [column for column in ("experiment", "step") if column in rest]
        tables.append(rest[[*names, *added]].dropna(subset=added, how="all"))
    return _paragraphs(heading, *(plain_lines(*_cells(t, str)) for t in tables), _credits(frame))


def _markdown(frame: pd.DataFrame) -> str:
    rows, numeric = _cells(frame, escape_markdown)
    header, rule, *body = pad([rows[0], ["---"] * len(numeric), *rows[1:]], numeric)
    rule = [
        "-" * (len(cell) - 1) + (":" if right else "-")
        for cell, right in zip(rule, numeric, strict=True)
    ]
    table = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    return _paragraphs(table, *([escape_markdown(credit)] for credit in _credits(frame)))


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
        heading = f"{split} {RATIOS[ratio]}" if is_ratio else str(name)
        cells = [EXPORT_COLUMNS.get(str(name), heading)]
        for value in values:
            if pd.isna(value):
                cells.append("-")
            elif is_ratio:
                cells.append(f"{100 * value:.2f}")
            else:
                cells.append(f"{value:.1f}" if name in ("seconds", *EXPORT_COLUMNS) else str(value))
        columns.append([escape(printable(cell)) for cell in cells])
        numeric.append(pd.api.types.is_numeric_dtype(values))
    return [list(row) for row in zip(*columns, strict=True)], numeric


def _credits(frame: pd.DataFrame) -> list[str]:
    return [f"Data: {printable(credit)}" for credit in frame.attrs.get("credits", ())]


def _paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
