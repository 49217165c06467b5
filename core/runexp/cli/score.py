"""`runexp score`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Other predictions, to test these against."),
    ] = None,
    *,
    options: "ReadOptions",
) -> None:
    """Score predictions against gold spans: exact-match precision, recall and F1.

    The flags from --format on say how to read GOLD. --label-names and --class-separator also
    hold for the predictions.
    """
    from runexp.evaluation.files import compare_files, score_files
    from runexp.evaluation.scoring import describe

    reading: dict[str, Any] = {"align_by_position": align_by_position, "gold_options": options}
    if baseline is None:
        result = score_files(gold, predictions, **reading)
        content, text = result.to_json(), describe(result)
    else:
        result, gain, p = compare_files(gold, predictions, baseline, **reading)
        content = result.to_json() | {"baseline": {"gain": gain, "p": p}}
        text = f"{describe(result)}\nAgainst {baseline}: {100 * gain:+.2f} F1, p = {p:.4f}.\n"
    print(json.dumps(content, ensure_ascii=False, indent=2) if as_json else text.rstrip("\n"))
