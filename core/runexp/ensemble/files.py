"""Voting on files from any tool."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp.api.registry import installed
from runexp.ensemble.members import (
    Member,
    check_members,
    normalise_weights,
    refuse_other_labels,
    refuse_trimming,
)
from runexp.ensemble.voting import fit_vote
from runexp.errors import InputError
from runexp.evaluation.alignment import align, place
from runexp.evaluation.conlleval import GOLD, PREDICTED, read_side
from runexp.evaluation.results import read_declaration
from runexp.evaluation.scoring import score
from runexp.io.files import write_examples
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.io.outputs import guard_output
from runexp.logs import log
from runexp.records import Example, labels_of, task_of


def vote(
    predictions: Sequence[Any],
    output: str | Path,
    *,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    fit: Any = None,
    hard: bool = False,
    nested: bool | None = None,
    trim: bool = False,
    align_by_position: bool = False,
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> list[Example]:
    """Vote on prediction files, write the result to `output` as JSON lines, and return it.

    `fit` is the gold file of the same records, on which to choose whichever of `weights` and
    `threshold` is not given. Without it, weights are equal and the threshold is 0.5.
    """
    if fit is not None and weights is not None and threshold is not None:
        raise InputError("there is nothing to fit. Leave out the weights, the threshold or both.")
    with Arguments() as arguments:
        paths, reading = arguments.files(predictions, "predictions"), read_options(options)
        gold_files = [] if fit is None else [arguments.file(fit, "fit")]
        # Validate the weights before the slow reading of files.
        normalise_weights(weights, [str(path) for path in paths])
        with guard_output(Path(output), "vote", [*paths, *gold_files], overwrite=overwrite):
            gold = [example for file in gold_files for example in read_side(file, GOLD, reading)]
            read = [read_member(path, reading, gold) for path in paths]
            members = check_members(read, by_position=align_by_position)
            if gold:
                pair = [(members[0].name, members[0].examples), ("gold", gold)]
                gold = align(pair, by_position=align_by_position)[1]
            voted = _vote(members, gold, weights, threshold, hard=hard, nested=nested, trim=trim)
            write_examples(voted, Path(output), installed().formats())
    return voted


def _vote(
    members: Sequence[Member],
    gold: Sequence[Example],
    weights: Sequence[float] | None,
    threshold: float | None,
    **rules: Any,
) -> list[Example]:
    if rules["trim"]:
        refuse_trimming(task_of(members[0].examples))
    # With no corpus, the valid labels are the gold's plus the largest set that a member declares.
    declared = [member for member in members if member.labels is not None]
    if widest := max(declared, key=lambda member: len(member.labels or ()), default=None):
        refuse_other_labels(
            members, replace(widest, labels=(*(widest.labels or ()), *labels_of(gold)))
        )
    fitted = fit_vote(
        members,
        "fit" if gold and weights is None else weights,
        "fit" if gold and threshold is None else threshold,
        gold=gold,
        **rules,
    )
    voted = fitted.combine(members, is_fitted=bool(gold) and threshold is None)
    if gold:
        log.info(
            "Fitted on the gold: --weights %s --threshold %g. F1 there is %.2f, which is "
            "optimistic; give these flags in place of --fit to vote on other records.",
            ",".join(f"{weight:g}" for weight in fitted.weights),
            fitted.threshold,
            100 * score(gold, voted).f1,
        )
    if declared:
        labels = {*labels_of(voted), *(label for m in declared for label in m.labels or ())}
        voted = [replace(e, extra={**e.extra, "labels": sorted(labels)}) for e in voted]
    return voted


def read_member(
    path: Path, options: ReadOptions | None = None, gold: Sequence[Example] = ()
) -> Member:
    """Read a prediction file, with any metadata from its records or its step's run.json."""
    examples, step = read_side(path, PREDICTED, options, gold), read_declaration(path)
    labels = _labels_on_records(str(path), examples)
    labels = step.labels if labels is None else labels
    return Member(str(path), examples, labels, step.nested, step.single_label, step.abstains)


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
