"""`runexp link`, and the flags for linking that `predict`, `evaluate` and `serve` share."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import runexp
from runexp.cli.flags import Overwrite, ReadingFlags, To, keywords
from runexp.errors import InputError, count

LinkTable = Annotated[
    Path | None,
    typer.Option("--link", metavar="TABLE", help="Link the spans to this table's ids."),
]


@dataclass
class LinkFlags:
    """The keywords of `runexp.Linker`."""

    examples: Annotated[list[Path] | None, typer.Option(metavar="FILE")] = None
    """Records whose spans are linked already. It may be repeated."""
    id_column: Annotated[str | None, typer.Option(metavar="NAME")] = None
    """The link table's column of ids. Default: id."""
    name_column: Annotated[str | None, typer.Option(metavar="NAME")] = None
    """Its column of names. Default: name."""
    label_column: Annotated[str | None, typer.Option(metavar="NAME")] = None
    """Its column of labels, or none. Default: label, if it has one."""
    parent_column: Annotated[str | None, typer.Option(metavar="NAME")] = None
    """Its column of parents' ids, or none. Default: parent, if it has one."""
    min_score: Annotated[float | None, typer.Option(metavar="SCORE")] = None
    """Give no link that scores less. Default: 0.4."""
    table_option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE")] = None
    """How the link table is read, as in sheet=Drugs. It may be repeated."""


def open_linker(table: Path | None, flags: LinkFlags) -> "runexp.Linker | None":
    given = keywords(flags)
    if table is None:
        for name in given:
            raise InputError(f"--{name.replace('_', '-')} is for linking. Give --link TABLE too.")
        return None
    return runexp.Linker(table, **_linker_keywords(given))


def _linker_keywords(given: dict[str, Any]) -> dict[str, Any]:
    pairs = [pair.partition("=") for pair in given.pop("table_option", ())]
    for key, _, value in pairs:
        if not value:
            raise InputError(f"--table-option {key}: give a key and a value, as in sheet=Drugs.")
    return given | {"table_options": {key.replace("-", "_"): value for key, _, value in pairs}}


def link(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Records that have spans.")],
    table: Annotated[
        Path, typer.Option("--table", metavar="TABLE", help="An id and a name in each row.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")
    ],
    to: To = None,
    long: Annotated[bool, typer.Option("--long", help="In a table, a row for each span.")] = False,
    overwrite: Overwrite = False,
    *,
    linking: LinkFlags,
    options: ReadingFlags,
) -> None:
    """Link the spans of a file to the ids of your table.

    To find the spans too, use `runexp predict MODEL FILE --link TABLE`.
    """
    linker = runexp.Linker(table, **_linker_keywords(keywords(linking)))
    settings: dict[str, Any] = {"to": to, "long": long, "overwrite": overwrite}
    records = runexp.link(file, output, table=linker, options=options, **settings)
    spans = [s for e in records for s in e.spans or () if linker.covers(s.label) and not s.subject]
    flagged = sum(bool(record.link_review) for record in records)
    print(
        f"Wrote {count(len(records), 'record')} to {output}. Linked "
        f"{sum(bool(span.link) for span in spans):,} of {count(len(spans), 'span')}."
        + f" Flagged in link_review: {count(flagged, 'record')}."
        * bool(flagged),
        file=sys.stderr,
    )
