"""`runexp table`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def table(
    folder: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A results folder, or one experiment's.")
    ] = Path("results"),
    format: Annotated[
        Literal["text", "md", "csv", "latex"],
        typer.Option(help="CSV gives scores from 0 to 1; the others give percentages."),
    ] = "text",
) -> None:
    """Print the scores of every finished run and ensemble."""
    from runexp.evaluation.tables import render, results

    print(render(results(folder), format), end="")
