"""The commands that show results: `table` and `report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import runexp
from runexp.cli.flags import Overwrite

Folder = Annotated[
    Path, typer.Argument(metavar="RESULTS", help="A results folder, or one experiment's.")
]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="STEP", help="Add each row's gain over this step, and a paired test."),
]


def table(
    folder: Folder = Path("results"),
    format: Annotated[
        Literal["text", "md", "csv", "latex"],
        typer.Option(help="CSV gives scores from 0 to 1; the others give percentages."),
    ] = "text",
    baseline: Baseline = None,
    labels: Annotated[bool, typer.Option("--labels", help="Add a row for each label.")] = False,
    all_columns: Annotated[
        bool, typer.Option("--all", help="In text, show every column, however wide that is.")
    ] = False,
) -> None:
    """Print the scores of every finished run and ensemble."""
    from runexp.reporting.rendering import render
    from runexp.reporting.terminal import fit_to_terminal

    frame = runexp.results(folder, baseline=baseline, labels=labels)
    should_fit = format == "text" and not all_columns
    print(fit_to_terminal(frame) if should_fit else render(frame, format), end="")


def report(
    folder: Folder = Path("results"),
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    baseline: Baseline = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page: the table, learning curves, and the models' mistakes."""
    runexp.report(folder, output, baseline=baseline, overwrite=overwrite)
    print(f"Wrote {output}.", file=sys.stderr)
