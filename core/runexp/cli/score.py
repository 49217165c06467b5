"""`runexp score`."""

import json
from pathlib import Path
from typing import Annotated

import typer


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
) -> None:
    """Score predictions against gold spans: exact-match precision, recall and F1."""
    from runexp.evaluation.files import score_files
    from runexp.evaluation.scoring import describe

    result = score_files(gold, predictions, align_by_position=align_by_position)
    if as_json:
        print(json.dumps(result.to_json(), ensure_ascii=False, indent=2))
    else:
        print(describe(result), end="")
