"""The commands that choose what to label: `audit` and `select`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

import runexp
from runexp.cli.flags import Overwrite, ReadingFlags, To, keywords
from runexp.cli.models import AnyModel, ModelFlags
from runexp.errors import count

Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file of tasks.")]


@dataclass
class TaskFlags:
    n: Annotated[int, typer.Option("-n", metavar="N", min=1)] = 100
    """The most records to write."""
    to: To = None
    overwrite: Overwrite = False


@dataclass
class SelectFlags(ModelFlags, TaskFlags):
    exclude: Annotated[list[Path] | None, typer.Option(metavar="FILE")] = None
    """Other texts to leave out. It may be repeated."""


def audit(
    step: Annotated[
        str, typer.Argument(metavar="DATA|STEP", help="Labelled data, or a step's folder.")
    ],
    output: Output,
    flags: TaskFlags,
    options: ReadingFlags,
) -> None:
    """Write the records whose labels are most likely wrong, missing or badly cut."""
    tasks = runexp.audit(step, output, options=options, **keywords(flags))
    _print_outcome(len(tasks), output)


def select(
    model: AnyModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Texts to choose from.")],
    output: Output,
    flags: SelectFlags,
    options: ReadingFlags,
) -> None:
    """Write the unlabelled texts that are most worth labelling."""
    tasks = runexp.select(model, file, output, options=options, **keywords(flags))
    _print_outcome(len(tasks), output)


def _print_outcome(number: int, output: Path) -> None:
    written = (
        f"Wrote {count(number, 'record')} to {output}, with the model's spans. Check each one; in "
        "a sheet, then put an x under `reviewed`. Give the checked file to `runexp auto` as "
        "--corrections, or to a manifest as data.corrections."
    )
    print(written if number else f"There is nothing to write to {output}.", file=sys.stderr)
