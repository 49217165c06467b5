"""The results table, fitted to a terminal's width."""

import io
import shutil
from collections.abc import Iterator, Sequence

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from runexp.reporting.layout import printable
from runexp.reporting.rendering import cells, credit_lines, set_apart

BEST = "*"
# A note may wrap, and so needs no more than this.
NOTE_WIDTH = 24
NARROWEST = 40
# Where the table is too wide, these groups of columns go, in this order.
SPARE = (
    ("precision", "recall"),
    ("f1_low", "f1_high"),
    ("macro_f1",),
    ("kind",),
    ("f1_sd",),
    ("seconds",),
    ("accuracy",),
)


def fitted(frame: pd.DataFrame, width: int | None = None) -> str:
    """A table for each experiment and corpus, with the columns that matter most."""
    width = max(NARROWEST, width or shutil.get_terminal_size().columns)
    console = Console(file=(page := io.StringIO()), width=10_000, color_system=None)
    groups = frame.groupby(["experiment", "corpus"], sort=False)
    parts = [part for _, rows in groups for part in _parts(rows, width)]
    for part in (*parts, *map(Text, credit_lines(frame))):
        console.print(part, width=width if isinstance(part, Text) else None)
        console.print()
    return "\n".join(line.rstrip() for line in page.getvalue().strip().splitlines()) + "\n"


def _parts(rows: pd.DataFrame, width: int) -> Iterator[Text | Table]:
    names = ["experiment", "corpus"]
    yield Text("\n".join(printable(f"{name}: {rows[name].iloc[0]}") for name in names))
    rows = rows.drop(columns=names).dropna(axis="columns", how="all")
    if "settings" in rows:
        rows["settings"] = _swept(rows)
    rows, *asides = set_apart(rows)
    rows, legend = _marked(rows)
    whole = len(rows.columns)
    for spare in SPARE:
        if _width(rows) > width:
            rows = rows.drop(columns=[name for name in rows if str(name).endswith(spare)])
    yield from (_table(table, width) for table in (rows, *asides) if not table.empty)
    legend += ["`runexp table --all` has every column."] * (len(rows.columns) < whole)
    yield from [Text(" ".join(legend))] * bool(legend)


def _swept(rows: pd.DataFrame) -> list[str]:
    """Only the runs of a sweep have names that do not tell them apart."""
    sweeps = rows["step"].str.extract(r"^(.*)-\d+$")[0].fillna("")
    parts = [settings.split(", ") for settings in rows["settings"]]
    shared: dict[str, set[str]] = {}
    for sweep, own in zip(sweeps, parts, strict=True):
        shared[sweep] = shared.get(sweep, set(own)) & set(own)
    pairs = zip(sweeps, parts, strict=True)
    return [", ".join(p for p in own if sweep and p not in shared[sweep]) for sweep, own in pairs]


def _marked(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Test is the last resort, so that the mark does not invite choosing on it."""
    split = next((split for split in ("dev", "oof", "test") if f"{split}_f1" in rows), None)
    is_step = (rows.get("label", "(all)") == "(all)") & (rows["kind"] != "mean")
    if split is None or (f1 := rows.loc[is_step, f"{split}_f1"].dropna()).size < 2:
        return rows, []
    rows = rows.copy()
    rows.loc[f1.index[f1 == f1.max()], "step"] += f" {BEST}"
    return rows, [f"{BEST} The best {split} F1."]


def _width(rows: pd.DataFrame) -> int:
    widths = [_widest(column) for column in zip(*cells(rows, str)[0], strict=True)]
    return sum(widths) + 2 * (len(widths) - 1)


def _widest(column: Sequence[str]) -> int:
    widest = max(map(cell_len, column))
    return min(widest, NOTE_WIDTH) if column[0] == "note" else widest


def _table(rows: pd.DataFrame, width: int) -> Table:
    """A number is never cut. Long notes wrap first, then headings, and then names."""
    (header, *body), numeric = cells(rows, str)
    content = [max(map(cell_len, column)) for column in zip(*body, strict=True)]
    widths = [max(size, cell_len(name)) for size, name in zip(content, header, strict=True)]
    words = [max(map(cell_len, name.split())) for name in header]
    for text_width, wraps_headings in ((NOTE_WIDTH, False), (NOTE_WIDTH, True), (8, True)):
        for at in reversed(range(len(widths))):
            least = content[at] if numeric[at] else min(content[at], text_width)
            least = max(least, words[at] if wraps_headings else cell_len(header[at]))
            excess = sum(widths) + 2 * (len(widths) - 1) - width
            widths[at] -= max(0, min(excess, widths[at] - least))
    columns = (
        Column(Text(name), justify="right" if is_number else "left", overflow="fold", width=size)
        for name, is_number, size in zip(header, numeric, widths, strict=True)
    )
    table = Table(*columns, box=None, pad_edge=False, padding=(0, 1))
    for row in body:
        table.add_row(*map(Text, row))
    return table
