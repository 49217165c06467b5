"""`runexp clean`."""

from pathlib import Path
from typing import Annotated

import typer


def clean(
    results: Annotated[Path, typer.Argument(metavar="[RESULTS]")] = Path("results"),
    delete: Annotated[bool, typer.Option("--delete", help="Remove what is listed.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also remove checkpoints that can be resumed.")
    ] = False,
) -> None:
    """List stale checkpoints and superseded results, and on request remove them."""
    from runexp.pipeline import cleaning

    listing = cleaning.clean(results, delete=delete, unfinished=unfinished)
    for leftover, size, removed in listing:
        fate = "removed" if removed else "kept"
        print(f"{fate:7}  {size / 1e6:9.1f} MB  {leftover.path}: {leftover.what}")
    if not listing:
        print("There is nothing to clean.")
    elif not delete:
        print("Nothing was removed. Add --delete, and --unfinished for what can be resumed.")
