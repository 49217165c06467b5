"""Scoring and voting on files from any tool."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runexp.api.registry import installed
from runexp.data.files import read_examples, write_examples
from runexp.data.options import ReadOptions
from runexp.data.records import Example
from runexp.errors import InputError
from runexp.evaluation.alignment import align, place, require_labelled
from runexp.evaluation.members import Member, warn_of_foreign_labels
from runexp.evaluation.scoring import Score, score
from runexp.evaluation.steps import read_labels
from runexp.evaluation.voting import vote
from runexp.evaluation.weights import shares_of


def score_files(
    gold: str | Path,
    predictions: str | Path,
    *,
    align_by_position: bool = False,
    gold_options: ReadOptions | None = None,
) -> Score:
    """Score a file against another that holds the same records. Their formats may differ."""
    named = [
        (str(gold), _read(Path(gold), gold_options)),
        (str(predictions), _read(Path(predictions))),
    ]
    for name, examples in named:
        require_labelled(name, examples)
    truth, predicted = align(named, by_position=align_by_position)
    warn_of_foreign_labels([Member(str(predictions), predicted), Member(str(gold), truth)])
    return score(truth, predicted)


def vote_files(
    predictions: Sequence[str | Path],
    output: str | Path,
    *,
    weights: Sequence[float] | None = None,
    threshold: float = 0.5,
    hard: bool = False,
    nested: bool | None = None,
    align_by_position: bool = False,
    options: ReadOptions | None = None,
) -> list[Example]:
    """Write the files' vote to `output` as JSON lines, and return it. A refusal writes nothing."""
    paths, output = [Path(path) for path in predictions], Path(output)
    # Wrong weights are refused before any time goes on reading.
    shares_of(weights, [str(path) for path in paths])
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file for the output.")
    for path in paths:
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(
                f"the output {output} would overwrite the member {path}. Name another file."
            )
    members = [read_member(path, options) for path in paths]
    voted = vote(
        members, weights, threshold, hard=hard, nested=nested, align_by_position=align_by_position
    )
    labels = next((member.labels for member in members if member.labels is not None), None)
    if labels is not None:
        voted = [replace(e, extra={**e.extra, "labels": sorted(labels)}) for e in voted]
    write_examples(voted, output, installed().formats())
    return voted


def read_member(path: Path, options: ReadOptions | None = None) -> Member:
    """A prediction file, with the labels that its records or its step's run.json declare."""
    examples = _read(path, options)
    labels = _labels_on_records(str(path), examples)
    folder = path.absolute().parent
    if labels is None and folder.name == "predictions" and (folder.parent / "run.json").exists():
        labels = read_labels(folder.parent)
    return Member(str(path), examples, labels)


def _read(path: Path, options: ReadOptions | None = None) -> list[Example]:
    return list(read_examples(path, installed().formats(), options))


def _labels_on_records(name: str, examples: Sequence[Example]) -> tuple[str, ...] | None:
    first: Example | None = None
    for example in examples:
        labels = example.extra.get("labels")
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            continue
        first = first or example
        if set(labels) != set(first.extra["labels"]):
            raise InputError(
                f"{place(name, example)} declares other labels than {place(name, first)}. "
                "`labels` lists all that the system can give, so make it the same on every "
                "record, or rename the key if it means something else."
            )
    return None if first is None else tuple(sorted(set(first.extra["labels"])))
