"""`runexp init`."""

from pathlib import Path
from typing import Annotated

import typer


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write the shipped manifests to DIR/experiments."""
    from runexp.pipeline.scaffold import write_manifests

    print(*write_manifests(folder), sep="\n")
