"""`runexp audit`: the records whose labels are most likely wrong."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp.errors import InputError, count, explain_missing_dependency
from runexp.evaluation.disputes import Dispute, disputes
from runexp.evaluation.results import RECORD, read_result
from runexp.io.outputs import guard_output
from runexp.labelling.selection import check_request
from runexp.labelling.tasks import write_tasks
from runexp.logs import log, show_notes
from runexp.prediction.arguments import model_path, training_files
from runexp.prediction.model import Model
from runexp.records import Example, Span, is_class

# For each kind of model error, the annotation error that it implies if the model is right.
FAULTS = {"label": "wrong label", "boundary": "badly cut", "spurious": "missing", "missed": "extra"}
FOR_TRAIN = "To audit train, run its manifest with --set runs.NAME.folds=5, and audit NAME."


@explain_missing_dependency()
def audit(
    step: str | Path | Model,
    output: str | Path | None = None,
    *,
    n: int = 100,
    to: str | None = None,
    overwrite: bool = False,
) -> list[Example]:
    """The `n` records whose labels a step's predictions contradict most, worst first.

    They are from train if the step has folds, and otherwise from dev. Each has the model's spans,
    and in `extra` its `suspicion`, a `note` in words, and its `disputes`.
    """
    show_notes()
    folder = Path(model_path(step)).parent if isinstance(step, Model) else Path(step)
    path = check_request(n, output, to)
    with guard_output(path, "audit", training_files(folder), overwrite=overwrite):
        tasks, gold = _most_disputed(folder, n)
        if path and tasks:
            write_tasks(tasks, path, to, gold)
    return tasks


def _most_disputed(folder: Path, n: int) -> tuple[list[Example], list[Example]]:
    """The tasks, and all the gold records of the split that they come from."""
    if not (folder / RECORD).is_file():
        raise InputError(
            f"{folder} is no step's folder. Give one such as results/EXPERIMENT/STEP, whose "
            "predictions for held-out records are stored."
        )
    result = read_result(folder)
    split = next((split for split in ("oof", "dev") if split in result.scores), None)
    if split is None:
        raise InputError(f"{folder} has no predictions for train or dev. {FOR_TRAIN}")
    if split == "dev":
        log.info("This audits dev, since a model repeats the labels that it learnt. %s", FOR_TRAIN)
    gold, predicted = result.records(split)
    by_record: dict[str, list[Dispute]] = defaultdict(list)
    for dispute in disputes(gold, [predicted]):
        by_record[dispute.mistake.record.id].append(dispute)
    by_id = {truth.id: example for truth, example in zip(gold, predicted, strict=True)}
    tasks = [_task(name, by_id[name], by_record[name]) for name in list(by_record)[:n]]
    log.info(
        "The model disputes %s of the %s in %s. -n keeps the %s most suspect.",
        *(f"{len(by_record):,}", count(len(gold), "record"), split.replace("oof", "train"), n),
    )
    return tasks, gold


def _task(name: str, predicted: Example, found: list[Dispute]) -> Example:
    extra = {
        "suspicion": round(found[0].suspicion, 4),
        "note": " ".join(_note(dispute) for dispute in found),
        "disputes": [dict(_fields(dispute)) for dispute in found],
    }
    return replace(predicted, id=name, candidates=(), tokens=None, extra=extra)


def _fields(dispute: Dispute) -> Iterator[tuple[str, Any]]:
    mistake = dispute.mistake
    yield from {"fault": FAULTS[mistake.kind], "suspicion": round(dispute.suspicion, 4)}.items()
    for side, span in {"old": mistake.gold, "new": mistake.predicted}.items():
        yield side, span and {"start": span.start, "end": span.end, "label": span.label}


def _note(dispute: Dispute) -> str:
    text, mistake = dispute.mistake.record.text, dispute.mistake

    def describe(span: Span | None) -> str:
        if span is None or is_class(span, text):
            return span.label if span else "nothing"
        subject = f"{text[span.subject.start : span.subject.end]} → " if span.subject else ""
        return f"“{subject}{text[span.start : span.end]}” as {span.label}"

    return f"Was {describe(mistake.gold)}, and the model has {describe(mistake.predicted)}."
