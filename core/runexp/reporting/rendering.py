"""A results table as text, Markdown, CSV or LaTeX. Users' text is escaped in each."""

from collections.abc import Callable
from typing import Any, Literal

import pandas as pd
from rich.cells import cell_len

from runexp.errors import InputError, suggest
from runexp.evaluation.results import SPLITS
from runexp.reporting.layout import escape_markdown, paragraphs, printable, text_table

TableFormat = Literal["text", "md", "csv", "latex"]

# Column names, and their headings in every format but CSV.
RATIOS = {"precision": "P", "recall": "R", "f1": "F1"}
# All the columns that a split can have.
SPLIT_COLUMNS = RATIOS | {
    "f1_low": "95%",
    "f1_high": "95%",
    "f1_sd": "SD",
    "entity_f1": "entity F1",
    "relation_f1": "relation F1",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "gain": "gain",
    "p": "p",
    "seen": "seen",
    "clean_f1": "clean F1",
}

# The columns that compare an ONNX export with its torch model.
EXPORT_COLUMNS = {
    "torch_f1": "torch F1",
    "onnx_f1": "ONNX F1",
    "torch_megabytes": "torch MB",
    "onnx_megabytes": "ONNX MB",
    "torch_texts_per_second": "torch texts/s",
    "onnx_texts_per_second": "ONNX texts/s",
}

_HEADINGS = EXPORT_COLUMNS | {
    "agreement": "agreement with the teacher",
    "texts_per_second": "texts/s",
    "megabytes": "MB",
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
    # A value that all rows share becomes a heading.
    shared = [c for c in ("experiment", "corpus") if c in frame and frame[c].nunique() == 1]
    heading = [printable(f"{column}: {frame[column].iloc[0]}") for column in shared]
    tables = (text_table(*cells(table)) for table in split_table(frame.drop(columns=shared)))
    return paragraphs(heading, *tables, credit_lines(frame))


def split_table(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """The main table, and then a side table for each group of columns that few rows fill."""
    names = [column for column in ("experiment", "step") if column in frame]
    leaks = [f"{split}_{metric}" for split in SPLITS for metric in ("seen", "clean_f1")]
    side_tables = []
    for group in (leaks, EXPORT_COLUMNS, ["settings"]):
        if columns := [column for column in group if column in frame]:
            filled = (frame[columns].notna() & (frame[columns] != "")).any(axis=1)
            side_tables.append(frame.loc[filled, [*names, *columns]])
            frame = frame.drop(columns=columns)
    return [frame, *side_tables]


def _pad(rows: list[list[str]], numeric: list[bool]) -> list[list[str]]:
    """Pad each column to one width, so that Markdown and LaTeX source lines up."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def fill(cell: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if right else cell + space

    return [list(map(fill, row, widths, numeric)) for row in rows]


def _markdown(frame: pd.DataFrame) -> str:
    rows, numeric = cells(frame, escape_markdown)
    header, rule, *body = _pad([rows[0], ["---"] * len(numeric), *rows[1:]], numeric)
    rule = [
        "-" * (len(cell) - 1) + (":" if right else "-")
        for cell, right in zip(rule, numeric, strict=True)
    ]
    table = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    return paragraphs(table, *([escape_markdown(credit)] for credit in credit_lines(frame)))


def _latex(frame: pd.DataFrame) -> str:
    rows, numeric = cells(frame, lambda text: text.translate(_LATEX))
    header, *body = (" & ".join(row) + r" \\" for row in _pad(rows, numeric))
    begin = r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
    return paragraphs([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _csv(frame: pd.DataFrame) -> str:
    def escape(value: Any) -> Any:
        """Prevent CSV injection: put an apostrophe before a cell that starts like a formula."""
        if not isinstance(value, str):
            return value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    return frame.map(escape).rename(columns=escape).to_csv(index=False, lineterminator="\n")


def cells(
    frame: pd.DataFrame, escape: Callable[[str], str] = str
) -> tuple[list[list[str]], list[bool]]:
    """The header and rows as formatted strings, and whether each column is numeric."""
    columns, numeric = [], []
    for key, values in frame.items():
        name = str(key)
        split, _, metric = name.partition("_")
        if (name == "note" and not values.any()) or metric == "f1_high":
            continue
        heading = f"{split} {SPLIT_COLUMNS[metric]}" if metric in SPLIT_COLUMNS else name
        texts = [_cell(value, metric or name) for value in values]
        if metric == "f1_low":
            pairs = zip(values, frame[f"{split}_f1_high"], strict=True)
            texts = ["-" if pd.isna(lo) else f"{100 * lo:.1f}-{100 * hi:.1f}" for lo, hi in pairs]
        columns.append([escape(printable(c)) for c in (_HEADINGS.get(name, heading), *texts)])
        numeric.append(pd.api.types.is_numeric_dtype(values))
    return [list(row) for row in zip(*columns, strict=True)], numeric


def _cell(value: Any, metric: str) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, str):
        return value
    if metric in (*RATIOS, "f1_sd", "accuracy", "gain", "agreement") or metric.endswith("_f1"):
        return format(100 * value, "+.2f" if metric == "gain" else ".2f")
    return format(value, {"p": ".4f", "seen": ".0f", "per_second": ".0f"}.get(metric, ".1f"))


def credit_lines(frame: pd.DataFrame) -> list[str]:
    return [f"Data: {printable(credit)}" for credit in frame.attrs.get("credits", ())]
