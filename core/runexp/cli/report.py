"""`runexp report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from runexp.cli.table import Baseline, Folder


def report(
    folder: Folder = Path("results"),
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("report.html"),
    baseline: Baseline = None,
) -> None:
    """Write one HTML page: the table, learning curves, and the models' mistakes."""
    import runexp

    runexp.report(folder, output, baseline=baseline)
    print(f"Wrote {output}.", file=sys.stderr)
