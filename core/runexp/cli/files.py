"""The options of the commands that write a file of records."""

from pathlib import Path
from typing import Annotated

import typer

from runexp.errors import InputError

To = Annotated[str, typer.Option(metavar="FORMAT", help="The format to write.")]
Scheme = Annotated[
    str, typer.Option(help="The tags of a token file: iob1, iob2, bioes, bilou or bmes.")
]


def refuse_overwrite(source: Path, output: Path) -> None:
    if source.exists() and output.exists() and source.samefile(output):
        raise InputError(f"{output} is the input too, and would be lost. Name another output.")
