"""The `redact` command."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

import runexp
from runexp.cli.flags import Overwrite, ReadingFlags, keywords
from runexp.cli.models import AnyModel, EvaluateFlags, Inputs
from runexp.errors import InputError


@dataclass
class RedactFlags:
    replace_with: Annotated[str, typer.Option("--with", metavar="label|number")] = "label"
    """Write [PER], or [PER 1] with one number for each mention."""
    threshold: Annotated[float | None, typer.Option(metavar="SCORE")] = None
    """Remove spans from this score up. Default: fitted for recall."""
    columns: Annotated[list[str] | None, typer.Option("--column", metavar="NAME")] = None
    """Another column for the model to read. May be repeated."""
    overwrite: Overwrite = False


@dataclass
class SchemaFlags(EvaluateFlags):
    schema: Annotated[str | None, typer.Option(metavar="A,B|JSON")] = None
    """What a prompted model is to look for."""


def redact(
    model: AnyModel,
    file: Inputs = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A file, a folder, or - for standard output."
        ),
    ] = None,
    text: Annotated[str | None, typer.Option(help="Print this one text, redacted.")] = None,
    *,
    redacting: RedactFlags,
    flags: SchemaFlags,
    options: ReadingFlags,
) -> None:
    """Replace the spans in texts, a table or documents with their labels.

    It also removes near-misses and repeats, and says how much it would leave in held-out texts.
    """
    output = output or ("-" if file == [Path("-")] else None)
    if bool(file) == (text is not None) or bool(file) != (output is not None):
        raise InputError('give either FILE or FOLDER with -o OUT, or --text "...".')
    loaded, plugins = runexp.load(model, **keywords(flags)), flags.plugins or ()
    result = runexp.redact(
        loaded, file or [text], output, plugins=plugins, options=options, **keywords(redacting)
    )
    if output is None:
        print(*result.texts)
    elif output != "-":
        print(f"Wrote {output}.", file=sys.stderr)
