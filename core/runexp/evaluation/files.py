"""Scoring files from any tool."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from runexp.data.relabelling import Relabelling
from runexp.errors import count
from runexp.evaluation.alignment import align, require_labelled, warn_of_foreign_labels
from runexp.evaluation.conlleval import GOLD, PREDICTED, read_side
from runexp.evaluation.scoring import Score, score, score_links
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.logs import log
from runexp.records import Example, Unknown, labels_of

# The gold's reading options that also apply to predictions, in case they encode labels alike.
LABEL_OPTIONS = {"label_names", "class_separator"}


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
    relabelling, systems = Relabelling.of(rename, drop), {"predictions": predictions}
    truth, predicted = _aligned(gold, systems, align_by_position, gold_options, relabelling)
    result = _score_with_links(truth, predicted)
    if result.unanswered:
        note = "the predictions are wholly or partly unknown in %s. Spans there count as missed."
        log.warning(note, count(result.unanswered, "record"))
    return result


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
    # Imported here so that plain scoring does not load NumPy.
    from runexp.evaluation.significance import paired_test, record_counts

    relabelling = Relabelling.of(rename, drop)
    given = {"predictions": predictions, "baseline": baseline}
    truth, *systems = _aligned(gold, given, align_by_position, gold_options, relabelling)
    gain, p = paired_test(*(record_counts(truth, system) for system in systems))
    return _score_with_links(truth, systems[0]), gain, p


def _score_with_links(gold: Sequence[Example], predicted: Sequence[Example]) -> Score:
    return replace(score(gold, predicted), links=score_links(gold, predicted))


def _aligned(
    gold: Any,
    systems: Mapping[str, Any],
    by_position: bool,
    gold_options: ReadOptions | Mapping[str, Any] | None,
    relabelling: Relabelling,
) -> list[Sequence[Example]]:
    """Read, align and relabel the gold and each system's predictions. The gold comes first."""
    options, is_one_file = read_options(gold_options), systems["predictions"] is None
    shared = ReadOptions(**options.model_dump(include=LABEL_OPTIONS))
    with Arguments() as arguments:
        gold_file = arguments.file(gold, "gold")
        truth = read_side(gold_file, GOLD, options, is_conlleval=is_one_file)
        named = [(str(gold_file), truth)]
        for argument, system in systems.items():
            if system is None:
                file, reading = gold_file, options
            else:
                file, reading = arguments.file(system, argument), shared
            # Scored against itself, a nested file with an empty last level would look like
            # conlleval's layout.
            known = () if file == gold_file and not options.tag_columns else truth
            named.append((str(file), read_side(file, PREDICTED, reading, known, system is None)))
        for name, examples in named:
            require_labelled(name, examples)
        sides = align(named, by_position=by_position)
        relabelling.check(labels_of(example for side in sides for example in side), prefix="--")
        known_rows = [at for at, e in enumerate(sides[0]) if not _is_wholly_unknown(e)]
        kept = [known_rows[at] for at in relabelling.kept([sides[0][at] for at in known_rows])]
        truth, *predicted = ([relabelling.apply(side[at]) for at in kept] for side in sides)
        for (name, _), examples in zip(named[1:], predicted, strict=True):
            warn_of_foreign_labels([(name, examples), (str(gold_file), truth)])
    return [truth, *predicted]


def _is_wholly_unknown(example: Example) -> bool:
    return not example.spans and Unknown(0, len(example.text)) in example.unknown
