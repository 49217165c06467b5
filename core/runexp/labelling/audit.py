"""`runexp audit`: the records whose labels are most likely wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runexp.api.registry import installed
from runexp.data.corpus import Corpus, load_corpus
from runexp.data.holdout import related
from runexp.data.settings import CORPUS_NAMES, DataSettings
from runexp.errors import InputError, count, explain_missing_dependency
from runexp.evaluation.disputes import Dispute, disputes
from runexp.evaluation.results import RECORD, read_result
from runexp.io.folders import splits_named_by
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.io.outputs import guard_output
from runexp.labelling.selection import check_request
from runexp.labelling.tasks import write_tasks
from runexp.logs import log, quiet, show_notes
from runexp.prediction.arguments import model_path, training_files
from runexp.prediction.model import Model
from runexp.records import Example, Span, is_class, labels_of

# For each kind of model error, the annotation error that it implies if the model is right.
FAULTS = {"label": "wrong label", "boundary": "badly cut", "spurious": "missing", "missed": "extra"}
FOR_TRAIN = "To audit train, give the data itself: runexp audit DATA."

FOLDS = 5
ENCODER = {"name": "bilstm", "spelling": True, "dropout": 0.3}
# Each fold trains for this many epochs, within these numbers of steps.
EPOCHS, LEAST_STEPS, MOST_STEPS = 5, 200, 1000

# The gold records, and predictions for them by models that did not learn from them.
Records = tuple[list[Example], list[Example]]


@explain_missing_dependency()
def audit(
    step: Any,
    output: str | Path | None = None,
    *,
    n: int = 100,
    to: str | None = None,
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> list[Example]:
    """The `n` records whose labels a model contradicts most, worst first.

    `step` is labelled data: a file, a corpus, a DataFrame, a list of records or a dict of splits,
    with `options` to say how it is read. Small models are then trained on folds of its train and
    dev. Or it is a step's folder or its model, whose stored predictions are used: those for train
    if it has folds, and otherwise those for dev.

    Each record has the model's spans, and in `extra` its `suspicion`, a `note` in words, and its
    `disputes`.
    """
    show_notes()
    path, reading = check_request(n, output, to), read_options(options)
    with Arguments() as arguments:
        source = _step_folder(step) or _data_settings(arguments.splits(step), reading)
        inputs = training_files(source) if isinstance(source, Path) else _data_files(source)
        with guard_output(path, "audit", inputs, overwrite=overwrite):
            if isinstance(source, Path):
                gold, predicted = _stored_predictions(source)
            else:
                gold, predicted = _cross_validate(load_corpus(source, installed().formats()))
            tasks = _most_disputed(gold, predicted, n)
            if path and tasks:
                write_tasks(tasks, path, to, gold)
    return tasks


def _step_folder(step: Any) -> Path | None:
    """The folder of the step, or None if the argument is data."""
    if isinstance(step, Model):
        return Path(model_path(step)).parent
    return Path(step) if isinstance(step, str | Path) and Path(step, RECORD).is_file() else None


def _data_settings(data: Any, options: ReadOptions) -> DataSettings:
    if not isinstance(data, Mapping):
        if not data or not (data in CORPUS_NAMES or Path(data).exists()):
            raise InputError(f"{data}: there is no such file or folder. Give data, or a step.")
        data = {"train" if Path(data).is_file() else "corpus": data}
    return DataSettings(**options.model_dump(exclude_unset=True), **data, hold_out=0)


def _data_files(data: DataSettings) -> list[Path]:
    in_corpus = Path(data.corpus).glob("*") if data.corpus else ()
    named = (entry for entry in in_corpus if splits_named_by(entry.name))
    return [*data.train, *data.dev, *data.test, *data.unlabelled, *named]


def _stored_predictions(folder: Path) -> Records:
    if not (folder / RECORD).is_file():
        raise InputError(f"the model is not in a step's folder, as {folder} is none. {FOR_TRAIN}")
    result = read_result(folder)
    split = next((split for split in ("oof", "dev") if split in result.scores), None)
    if split is None:
        raise InputError(f"{folder} has no predictions for train or dev. {FOR_TRAIN}")
    if split == "dev":
        log.info("This audits dev, since a model repeats the labels that it learnt. %s", FOR_TRAIN)
    gold, predicted = result.records(split)
    answered = [at for at, example in enumerate(predicted) if not example.unknown]
    if skipped := len(gold) - len(answered):
        log.info("Left out, since the model gave no clear answer: %s.", count(skipped, "record"))
    return [gold[at] for at in answered], [predicted[at] for at in answered]


def _cross_validate(corpus: Corpus) -> Records:
    """Predict each record of train and dev with a BiLSTM that was trained on the other folds."""
    from runexp.pipeline.runner import run
    from runexp.steps.splits import Split
    from runexp.training.defaults import batch_size_for, count_windows

    gold = [*corpus.splits.get("train", ()), *corpus.splits.get("dev", ())]
    if len(related([example for example in gold if example.spans])) < FOLDS:
        raise InputError(
            f"{corpus.name}: an audit needs labels in {FOLDS} or more different texts or documents "
            "of train and dev. Label more, or see what was read with `runexp inspect`."
        )
    if labels_of(corpus.splits.get("test", ())):
        log.info("The test split is not audited, so that its score owes nothing to a model.")
    windows = count_windows(corpus, Split(gold).size)
    batch_size = batch_size_for(windows)
    steps = min(max(LEAST_STEPS, ceil(EPOCHS * windows / batch_size)), MOST_STEPS)
    keys = {"encoder": ENCODER, "folds": FOLDS, "steps": steps, "batch_size": batch_size}
    manifest = {"name": "audit", "data": {"hold_out": 0}, "runs": {"lstm": keys}}
    # Train and dev may share ids.
    numbered = [replace(e, id=str(at), candidates=(), extra={}) for at, e in enumerate(gold)]
    log.info("Training %d small models, each without one part of the data.", FOLDS)
    with TemporaryDirectory() as results, quiet():
        run(manifest, data=numbered, results=results, nproc=1)
        _, predicted = read_result(Path(results, "audit", "lstm")).records("oof")
    return gold, sorted(predicted, key=lambda example: int(example.id))


def _most_disputed(gold: list[Example], predicted: list[Example], n: int) -> list[Example]:
    by_record: dict[int, list[Dispute]] = defaultdict(list)
    for dispute in disputes([replace(e, id=str(at)) for at, e in enumerate(gold)], [predicted]):
        by_record[int(dispute.mistake.record.id)].append(dispute)
    log.info(
        "The model disputes %s of the %s. -n keeps the %s most suspect.",
        *(f"{len(by_record):,}", count(len(gold), "record"), n),
    )
    return [_task(gold[at].id, predicted[at], by_record[at]) for at in list(by_record)[:n]]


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
