"""A results table as text, Markdown, CSV or LaTeX. Users' text stays text in each."""

from collections.abc import Callable
from typing import Any, Literal

import pandas as pd

from runexp.errors import InputError, suggest
from runexp.evaluation.results import SPLITS
from runexp.reporting.layout import escape_markdown, pad, plain_lines, printable

TableFormat = Literal["text", "md", "csv", "latex"]

# Each ratio's heading, where people will read it.
RATIOS = {"precision": "P", "recall": "R", "f1": "F1"}
# All the columns that a split can have.
SPLIT_COLUMNS = RATIOS | {
    "f1_low": "95%",
    "f1_high": "95%",
    "f1_sd": "SD",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "gain": "gain",
    "p": "p",
    "seen": "seen",
    "clean_f1": "clean F1",
}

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
    # What all rows share is said once, and some columns are set apart.
    shared = [c for c in ("experiment", "corpus") if c in frame and frame[c].nunique() == 1]
    heading = [printable(f"{column}: {frame[column].iloc[0]}") for column in shared]
    rest = frame.drop(columns=shared)
    tables = (plain_lines(*cells(table, str)) for table in set_apart(rest))
    return _paragraphs(heading, *tables, credit_lines(frame))


def set_apart(rest: pd.DataFrame) -> list[pd.DataFrame]:
    """The main table, and then one for each group of columns that only some rows fill."""
    names = [column for column in ("experiment", "step") if column in rest]
    leaks = [f"{split}_{figure}" for split in SPLITS for figure in ("seen", "clean_f1")]
    asides = []
    for group in (leaks, EXPORT_COLUMNS, ["settings"]):
        if own := [column for column in group if column in rest]:
            filled = (rest[own].notna() & (rest[own] != "")).any(axis=1)
            asides.append(rest.loc[filled, [*names, *own]])
            rest = rest.drop(columns=own)
    return [rest, *asides]


def _markdown(frame: pd.DataFrame) -> str:
    rows, numeric = cells(frame, escape_markdown)
    header, rule, *body = pad([rows[0], ["---"] * len(numeric), *rows[1:]], numeric)
    rule = [
        "-" * (len(cell) - 1) + (":" if right else "-")
        for cell, right in zip(rule, numeric, strict=True)
    ]
    table = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    return _paragraphs(table, *([escape_markdown(credit)] for credit in credit_lines(frame)))


def _latex(frame: pd.DataFrame) -> str:
    rows, numeric = cells(frame, lambda text: text.translate(_LATEX))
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


def cells(frame: pd.DataFrame, escape: Callable[[str], str]) -> tuple[list[list[str]], list[bool]]:
    """The header and the rows as people read them, and which columns hold numbers."""
    columns, numeric = [], []
    for key, values in frame.items():
        name = str(key)
        split, _, figure = name.partition("_")
        if (name == "note" and not values.any()) or figure == "f1_high":
            continue
        scored = f"{split} {SPLIT_COLUMNS[figure]}" if figure in SPLIT_COLUMNS else name
        own = [_cell(value, figure or name) for value in values]
        if figure == "f1_low":
            pairs = zip(values, frame[f"{split}_f1_high"], strict=True)
            own = ["-" if pd.isna(lo) else f"{100 * lo:.1f}-{100 * hi:.1f}" for lo, hi in pairs]
        columns.append([escape(printable(c)) for c in (EXPORT_COLUMNS.get(name, scored), *own)])
        numeric.append(pd.api.types.is_numeric_dtype(values))
    return [list(row) for row in zip(*columns, strict=True)], numeric


def _cell(value: Any, figure: str) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, str):
        return value
    if figure in (*RATIOS, "f1_sd", "accuracy", "macro_f1", "clean_f1", "gain"):
        return format(100 * value, "+.2f" if figure == "gain" else ".2f")
    return format(value, {"p": ".4f", "seen": ".0f"}.get(figure, ".1f"))


def credit_lines(frame: pd.DataFrame) -> list[str]:
    return [f"Data: {printable(credit)}" for credit in frame.attrs.get("credits", ())]


def _paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
