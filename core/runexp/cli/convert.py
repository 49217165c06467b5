"""`runexp convert`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from runexp.cli.flags import Overwrite, ReadingFlags, Scheme, To
from runexp.errors import count


def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")
    ],
    to: To = None,
    scheme: Scheme = "iob2",
    overwrite: Overwrite = False,
    *,
    options: ReadingFlags,
) -> None:
    """Write a file's records in another format."""
    from runexp.api.registry import installed
    from runexp.io.files import read_examples, write_examples
    from runexp.io.outputs import guard_output

    formats = installed().formats()
    with guard_output(output, "convert", [file], overwrite=overwrite):
        written = write_examples(read_examples(file, formats, options), output, formats, to, scheme)
    print(f"Wrote {count(written, 'record')} to {output}.", file=sys.stderr)
