"""Scoring files from any tool."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from runexp.data.relabelling import Relabelling
from runexp.ensemble.files import vote_files
from runexp.evaluation.alignment import align, require_labelled, warn_of_foreign_labels
from runexp.evaluation.conlleval import GOLD, PREDICTED, read_side
from runexp.evaluation.scoring import Score, score
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.records import Example, labels_of

# `vote_files` was released under this module's name.
__all__ = ["compare_files", "score_files", "vote_files"]

# The gold file's options that also hold for predictions. They do nothing to named, listed labels.
SPELLING_OF_LABELS = {"label_names", "class_separator"}


def score_files(
    gold: Any,
    predictions: Any = None,
    *,
    align_by_position: bool = False,
    gold_options: ReadOptions | Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    drop: Collection[str] = (),
) -> Score:
    """Score a file, a DataFrame or a list against another that holds the same records.

    One file alone is in conlleval's layout: its last two columns are gold and predicted tags.
    `rename` and `drop` apply to both sides.
    """
    change, systems = Relabelling.of(rename, drop), {"predictions": predictions}
    truth, predicted = _aligned(gold, systems, align_by_position, gold_options, change)
    return score(truth, predicted)


def compare_files(
    gold: Any,
    predictions: Any,
    baseline: Any,
    *,
    align_by_position: bool = False,
    gold_options: ReadOptions | Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    drop: Collection[str] = (),
) -> tuple[Score, float, float]:
    """The score of `predictions`, their gain in F1 over `baseline`, and its p-value."""
    # It needs NumPy, which plain scoring should not wait for.
    from runexp.evaluation.significance import paired_test, record_counts

    change, given = Relabelling.of(rename, drop), {"predictions": predictions, "baseline": baseline}
    truth, *systems = _aligned(gold, given, align_by_position, gold_options, change)
    gain, p = paired_test(*(record_counts(truth, system) for system in systems))
    return score(truth, systems[0]), gain, p


def _aligned(
    gold: Any,
    systems: Mapping[str, Any],
    by_position: bool,
    gold_options: ReadOptions | Mapping[str, Any] | None,
    change: Relabelling,
) -> list[Sequence[Example]]:
    """The gold records, and then those of each system in the same order."""
    options, is_alone = read_options(gold_options), systems["predictions"] is None
    shared = ReadOptions(**options.model_dump(include=SPELLING_OF_LABELS))
    with Arguments() as arguments:
        gold_file = arguments.file(gold, "gold")
        truth = read_side(gold_file, GOLD, options, is_conlleval=is_alone)
        named = [(str(gold_file), truth)]
        for argument, system in systems.items():
            if system is None:
                file, own = gold_file, options
            else:
                file, own = arguments.file(system, argument), shared
            # A file of nested levels is its own gold, even where its last level is empty.
            known = () if file == gold_file and not options.tag_columns else truth
            named.append((str(file), read_side(file, PREDICTED, own, known, system is None)))
        for name, examples in named:
            require_labelled(name, examples)
        sides = align(named, by_position=by_position)
        change.check(labels_of(example for side in sides for example in side), prefix="--")
        kept = change.kept(sides[0])
        truth, *predicted = ([change.apply(side[at]) for at in kept] for side in sides)
        for (name, _), examples in zip(named[1:], predicted, strict=True):
            warn_of_foreign_labels([(name, examples), (str(gold_file), truth)])
    return [truth, *predicted]
