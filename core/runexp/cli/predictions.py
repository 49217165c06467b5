"""The commands for files of predictions: `score` and `vote`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import runexp
from runexp.cli.flags import Overwrite, ReadingFlags, keywords
from runexp.errors import InputError, count

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with scores from 0 to 1.")]
Rename = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=NEW", help="Rename a label on both sides. It may be repeated."),
]
Drop = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL", help="Leave a label out on both sides. It may be repeated."),
]


def parse_renames(pairs: list[str] | None) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.partition("="))
        if not (old and new) or names.setdefault(old, new) != new:
            raise InputError(f"--rename {pair}: give each label one new name, as in PER=person.")
    return names


def score(
    gold: Annotated[Path, typer.Argument(metavar="GOLD", help="The file with the true spans.")],
    predictions: Annotated[
        Path | None,
        typer.Argument(metavar="[PREDICTIONS]", help="The same records, as predicted."),
    ] = None,
    as_json: AsJson = False,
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
    rename: Rename = None,
    drop: Drop = None,
    *,
    options: ReadingFlags,
) -> None:
    """Score predictions against gold spans: exact-match precision, recall and F1.

    One file alone is read as conlleval reads it: its last two columns are the gold and the
    predicted tags. The flags from --format on say how to read GOLD. --label-names and
    --class-separator also hold for the predictions.
    """
    from runexp.evaluation.files import compare_files, score_files
    from runexp.reporting.scores import describe_score

    shared: dict[str, Any] = {"align_by_position": align_by_position, "gold_options": options}
    shared |= {"rename": parse_renames(rename), "drop": drop or ()}
    if baseline is None:
        result = score_files(gold, predictions, **shared)
        content, text = result.to_json(), describe_score(result)
    else:
        result, gain, p = compare_files(gold, predictions, baseline, **shared)
        content = result.to_json() | {"baseline": {"gain": gain, "p": p}}
        text = f"{describe_score(result)}\n\nAgainst {baseline}: {100 * gain:+.2f} F1, p = {p:.4f}."
    print(json.dumps(content, ensure_ascii=False, indent=2) if as_json else text)


@dataclass
class VoteFlags:
    weights: Annotated[str | None, typer.Option(metavar="1,2")] = None
    """One weight per file, in order. Equal by default."""
    threshold: float | None = None
    """The share of the total weight that a span needs. Default: 0.5."""
    fit: Annotated[Path | None, typer.Option(metavar="GOLD")] = None
    """Choose the weights and threshold, where not given."""
    trim: bool = False
    """Take punctuation off the edges of spans."""
    hard: bool = False
    """Count each predicted span as 1, whatever its score."""
    nested: Annotated[bool | None, typer.Option("--nested/--flat", show_default=False)] = None
    """Whether a span may lie inside another, or a text have several classes.
    By default, as in the files."""
    align_by_position: bool = False
    """Match tokens by position, where a tool respelled them.
    The output has the first file's texts."""
    overwrite: Overwrite = False


def vote(
    predictions: Annotated[
        list[Path],
        typer.Argument(metavar="PREDICTIONS", help="Files that hold the same records."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="The JSON-lines file to write.")
    ],
    flags: VoteFlags,
    options: ReadingFlags,
) -> None:
    """Combine prediction files from any tools by a weighted vote on their spans."""
    weights = None if flags.weights is None else _parse_weights(flags.weights)
    settings: dict[str, Any] = keywords(flags) | {"weights": weights}
    voted = runexp.vote(predictions, output, options=options, **settings)
    spans = sum(len(example.spans or ()) for example in voted)
    print(
        f"Wrote {count(len(voted), 'record')} with {count(spans, 'span')} to {output}.",
        file=sys.stderr,
    )


def _parse_weights(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f'--weights is "{text}", which is not a list of numbers. '
            "Give one per file, with commas between them, as in --weights 1,2."
        ) from None
