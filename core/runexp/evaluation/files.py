"""Scoring and voting on files from any tool."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp.api.registry import installed
from runexp.data.files import read_examples, write_examples
from runexp.data.options import ReadOptions
from runexp.data.records import Example, has_classes, is_single_label
from runexp.errors import InputError
from runexp.evaluation.alignment import align, place, require_labelled
from runexp.evaluation.fitting import Fit, fit_vote
from runexp.evaluation.members import Member, warn_of_foreign_labels
from runexp.evaluation.scoring import Score, score
from runexp.evaluation.steps import read_declaration
from runexp.evaluation.trimming import refuse_trimming
from runexp.evaluation.voting import threshold_for_one_class, vote
from runexp.evaluation.weights import shares_of

log = logging.getLogger("runexp")

# The gold file's options that also hold for predictions. They do nothing to named, listed labels.
SPELLING_OF_LABELS = {"label_names", "class_separator"}


def score_files(
    gold: str | Path,
    predictions: str | Path,
    *,
    align_by_position: bool = False,
    gold_options: ReadOptions | None = None,
) -> Score:
    """Score a file against another that holds the same records. Their formats may differ."""
    return score(*_aligned(gold, [predictions], align_by_position, gold_options))


def compare_files(
    gold: str | Path,
    predictions: str | Path,
    baseline: str | Path,
    *,
    align_by_position: bool = False,
    gold_options: ReadOptions | None = None,
) -> tuple[Score, float, float]:
    """The score of `predictions`, their gain in F1 over `baseline`, and its p-value."""
    # It needs NumPy, which plain scoring should not wait for.
    from runexp.evaluation.significance import paired_test, record_counts

    truth, *systems = _aligned(gold, [predictions, baseline], align_by_position, gold_options)
    gain, p = paired_test(*(record_counts(truth, system) for system in systems))
    return score(truth, systems[0]), gain, p


def _aligned(
    gold: str | Path, systems: Sequence[str | Path], by_position: bool, options: ReadOptions | None
) -> list[Sequence[Example]]:
    shared = options and ReadOptions(**options.model_dump(include=SPELLING_OF_LABELS))
    named = [(str(gold), _read(Path(gold), options))]
    named += [(str(system), _read(Path(system), shared)) for system in systems]
    for name, examples in named:
        require_labelled(name, examples)
    truth, *predicted = align(named, by_position=by_position)
    for system, examples in zip(systems, predicted, strict=True):
        warn_of_foreign_labels([Member(str(system), examples), Member(str(gold), truth)])
    return [truth, *predicted]


def vote_files(
    predictions: Sequence[str | Path],
    output: str | Path,
    *,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    fit: str | Path | None = None,
    hard: bool = False,
    nested: bool | None = None,
    trim: bool = False,
    align_by_position: bool = False,
    options: ReadOptions | None = None,
) -> list[Example]:
    """Write the files' vote to `output` as JSON lines, and return it. A refusal writes nothing.

    `fit` is the gold file of the same records, on which to choose whichever of `weights` and
    `threshold` is not given. Without it, they are equal and 0.5.
    """
    paths, output = [Path(path) for path in predictions], Path(output)
    # Wrong weights are refused before any time goes on reading.
    shares_of(weights, [str(path) for path in paths])
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file for the output.")
    if fit is not None and weights is not None and threshold is not None:
        raise InputError("there is nothing to fit. Leave out the weights, the threshold or both.")
    for path in (*paths, *([] if fit is None else [Path(fit)])):
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(
                f"the output {output} would overwrite the input {path}. Name another file."
            )
    members = [read_member(path, options) for path in paths]
    if trim:
        refuse_trimming(members[0].examples)
    if not nested and all(map(_gives_one_class, members)):
        threshold = threshold_for_one_class(threshold)
    elif nested is None and has_classes(e for member in members for e in member.examples):
        log.info("not every member gives one class a text, so a text may keep several. See --flat.")
        nested = True
    rules: dict[str, Any] = {"hard": hard, "nested": nested, "trim": trim}
    rules["align_by_position"] = align_by_position
    if fit is not None:
        cut: float | Fit = "fit" if threshold is None else threshold
        gold = _read(Path(fit), options)
        weights, threshold, f1 = fit_vote(members, weights or "fit", cut, gold, **rules)
        log.info(
            "Fitted on %s: --weights %s --threshold %g. F1 there is %.2f, which is optimistic; "
            "give these flags in place of --fit to vote on other records.",
            *(fit, ",".join(f"{weight:g}" for weight in weights), threshold, 100 * f1),
        )
    voted = vote(members, weights, 0.5 if threshold is None else threshold, **rules)
    labels = next((member.labels for member in members if member.labels is not None), None)
    if labels is not None:
        voted = [replace(e, extra={**e.extra, "labels": sorted(labels)}) for e in voted]
    write_examples(voted, output, installed().formats())
    return voted


def _gives_one_class(member: Member) -> bool:
    """A multi-label model can happen to give each text one, so its own word counts too."""
    if not is_single_label(member.examples):
        return False
    return read_declaration(Path(member.name)).single_label is not False


def read_member(path: Path, options: ReadOptions | None = None) -> Member:
    """A prediction file, with the labels that its records or its step's run.json declare."""
    examples = _read(path, options)
    labels = _labels_on_records(str(path), examples)
    if labels is None:
        labels = read_declaration(path).labels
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
