"""The results table, fitted to a terminal's width."""

import shutil
from collections.abc import Iterator, Sequence

import pandas as pd
from rich.cells import cell_len

from runexp.reporting.layout import paragraphs, text_table
from runexp.reporting.rendering import cells, credit_lines, split_table

BEST = "*"
# Free text wraps, so it needs only this much of a line.
FREE_TEXT, FREE_TEXT_WIDTH = ("note", "settings"), 24
MIN_TEXT_WIDTH, MIN_WIDTH = 8, 40
# While the table is too wide, these groups of columns are dropped, in this order.
OPTIONAL_COLUMNS = (
    ("precision", "recall"),
    ("f1_low", "f1_high"),
    ("macro_f1",),
    ("kind",),
    ("f1_sd",),
    ("seconds",),
    ("accuracy",),
    ("entity_f1",),
    ("relation_f1",),
)


def fit_to_terminal(frame: pd.DataFrame, width: int | None = None) -> str:
    """A table for each experiment and corpus, with as many columns as fit."""
    width = max(MIN_WIDTH, width or shutil.get_terminal_size().columns)
    groups = frame.groupby(["experiment", "corpus"], sort=False)
    blocks = [block for _, rows in groups for block in _blocks(rows, width)]
    return paragraphs(*blocks, *(_wrap([credit], width) for credit in credit_lines(frame)))


def _blocks(rows: pd.DataFrame, width: int) -> Iterator[list[str]]:
    """The heading, the tables and the legend of one experiment and corpus."""
    names = ["experiment", "corpus"]
    yield _wrap([f"{name}: {rows[name].iloc[0]}" for name in names], width)
    rows = rows.drop(columns=names).dropna(axis="columns", how="all")
    if "settings" in rows:
        rows["settings"] = _sweep_settings(rows)
    marked, legend = _mark_best(rows)
    rows, *side_tables = split_table(rows)
    main = rows.assign(step=marked["step"])
    for group in OPTIONAL_COLUMNS:
        if _needed_width(cells(main)[0]) > width:
            main = main.drop(columns=[name for name in main if str(name).endswith(group)])
    yield from (_table(table, width) for table in (main, *side_tables) if not table.empty)
    if len(main.columns) < len(rows.columns):
        legend += " `runexp table --all` has every column."
    if legend:
        yield _wrap([legend.strip()], width)


def _sweep_settings(rows: pd.DataFrame) -> list[str]:
    """For a sweep's runs, the settings that vary within the sweep. Other steps get ""."""
    sweeps = rows["step"].str.extract(r"^(.*)-\d+$")[0].fillna("")
    runs = list(zip(sweeps, rows["settings"].str.split(", "), strict=True))
    shared: dict[str, set[str]] = {}
    for sweep, settings in runs:
        shared[sweep] = shared.get(sweep, set(settings)) & set(settings)
    return [
        ", ".join(setting for setting in settings if sweep and setting not in shared[sweep])
        for sweep, settings in runs
    ]


def _mark_best(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The marked rows and a legend. Test is the last choice, to discourage selecting on it."""
    split = next((split for split in ("dev", "oof", "test") if f"{split}_f1" in rows), None)
    is_step = (rows.get("label", "(all)") == "(all)") & (rows["kind"] != "mean")
    if split is None or (f1 := rows.loc[is_step, f"{split}_f1"].dropna()).size < 2:
        return rows, ""
    rows, legend = rows.copy(), f"{BEST} The best {split} F1."
    leaks = rows.reindex(index=f1.index, columns=[f"{split}_seen", f"{split}_clean_f1"])
    seen, clean = (leaks[column] for column in leaks)
    if (unseen := f1.where(seen.isna(), clean)).notna().any() and seen.notna().any():
        f1, legend = unseen, f"{BEST} The best {split} F1 on unseen texts."
    rows.loc[f1.index[f1 == f1.max()], "step"] += f" {BEST}"
    return rows, legend


def _needed_width(rows: Sequence[Sequence[str]]) -> int:
    """The table's width if only free text wraps."""
    widths = ((column[0], max(map(cell_len, column))) for column in zip(*rows, strict=True))
    return sum(2 + (min(w, FREE_TEXT_WIDTH) if name in FREE_TEXT else w) for name, w in widths) - 2


def _table(frame: pd.DataFrame, width: int) -> list[str]:
    """Free text wraps first, and then headings and names. A number is never split."""
    rows, numeric = cells(frame)
    if _needed_width(rows) <= width:
        limits = [{"no_wrap": name not in FREE_TEXT} for name in rows[0]]
        return text_table(rows, numeric, width, limits)
    widths = [
        max(map(cell_len, (*name.split(), *values))) if is_number else None
        for is_number, (name, *values) in zip(numeric, zip(*rows, strict=True), strict=True)
    ]
    narrowest = sum(2 + (size or MIN_TEXT_WIDTH) for size in widths) - 2
    return text_table(rows, numeric, max(width, narrowest), [{"width": size} for size in widths])


def _wrap(lines: Sequence[str], width: int) -> list[str]:
    return text_table([[line] for line in lines], [False], width)
