"""`runexp score`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runexp.cli.files import reading_flags

if TYPE_CHECKING:
    from runexp.data.options import ReadOptions


@reading_flags
def score(
    gold: Annotated[Path, typer.Argument(metavar="GOLD", help="The file with the true spans.")],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="The same records, as predicted.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with scores from 0 to 1.")
    ] = False,
    align_by_position: Annotated[
        bool,
        typer.Option(
            "--align-by-position", help="Match tokens by position, where a tool respelled them."
        ),
    ] = False,
    *,
    options: "ReadOptions",
) -> None:
    """Score predictions against gold spans: exact-match precision, recall and F1.

    The flags from --format on say how to read GOLD.
    """
    from runexp.evaluation.files import score_files
    from runexp.evaluation.scoring import describe

    result = score_files(
        gold, predictions, align_by_position=align_by_position, gold_options=options
    )
    if as_json:
        print(json.dumps(result.to_json(), ensure_ascii=False, indent=2))
    else:
        print(describe(result), end="")
