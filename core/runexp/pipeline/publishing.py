"""Scoring a stored result, and showing it in the step's folder."""

import json
from dataclasses import replace
from typing import Any

from runexp import __version__
from runexp.atomic import write_json
from runexp.digests import digest
from runexp.evaluation.results import FORMAT, METRICS, Result, read_json
from runexp.evaluation.scoring import score
from runexp.io.native import write_native
from runexp.models.vote import abstention
from runexp.pipeline.planning import Experiment
from runexp.steps.context import Stored
from runexp.steps.teachers import agreement
from runexp.store.cleaning import keep
from runexp.store.fingerprint import PlannedStep
from runexp.store.views import is_current, replacing_view


def assess(experiment: Experiment, planned: PlannedStep, stored: Stored) -> Result:
    """The step's row in a table. Nothing is written."""
    view = experiment.store.view(experiment.manifest.name, planned.step.name)
    return Result.of(
        view, _record(experiment, planned, stored), _metrics(experiment, planned, stored)
    )


def publish(experiment: Experiment, planned: PlannedStep, stored: Stored) -> Result:
    """Score the step, and show it in its folder, unless that is up to date."""
    store, manifest, datasets = experiment.store, experiment.manifest, experiment.datasets
    view, record = (
        store.view(manifest.name, planned.step.name),
        _record(experiment, planned, stored),
    )
    # A trial with --limit says nothing of which results the manifest wants kept.
    if datasets.limit is None:
        keep(store, experiment.source, record, experiment.other_data, experiment.is_overridden)
    if is_current(store, record):
        return Result.of(view, record, read_json(view / METRICS))
    metrics = _metrics(experiment, planned, stored)
    with replacing_view(store, stored, record) as draft:
        for split, gold in planned.dataset.scored.items():
            bare = (replace(example, extra={}, tokens=None, candidates=()) for example in gold)
            write_native(bare, draft / "gold" / f"{split}.jsonl")
        write_json(draft / METRICS, metrics)
        # An export's folder is made to be handed on, so it says nothing of the texts.
        if "predictions" in planned.step.offers:
            experiment.leaks.seen_texts(planned.step).write(draft)
        scores = {split: metrics[split] for split in planned.dataset.scored}
        planned.step.annotate(draft, datasets, record, scores)
    return Result.of(view, record, metrics)


def _record(experiment: Experiment, planned: PlannedStep, stored: Stored) -> dict[str, Any]:
    """The folder's run.json, without the digests of its files."""
    step, dataset = planned.step, planned.dataset
    entries = {stored.folder.name, *(file.parents[1].name for file in stored.predictions.values())}
    seen = {split: sorted(experiment.leaks.ids(step, split)) for split in dataset.scored}
    needs = [experiment.results[name].run.scored for name in step.needs]
    source = getattr(step.settings, "refit", None)
    record = {
        **{k: v for k, v in stored.record.items() if k not in ("files", "note", "may_be_trial")},
        **experiment.describe(step),
        **({"note": f"dev score of {source}; trained on dev too"} if source else {}),
        "format": FORMAT,
        "abstains": abstention(stored.model),
        "ingredients": planned.ingredients,
        "splits": dataset.digests,
        "texts": planned.texts,
        "entries": sorted(entries),
        "scored": digest([__version__, sorted(entries), dataset.digests, seen, needs]),
    }
    return json.loads(json.dumps(record))


def _metrics(experiment: Experiment, planned: PlannedStep, stored: Stored) -> dict[str, Any]:
    # It needs NumPy, which a run that reuses everything should not wait for.
    from runexp.evaluation.significance import f1_interval, record_counts

    step, task = planned.step, planned.dataset.corpus.task
    metrics: dict[str, Any] = {}
    for split, gold in planned.dataset.scored.items():
        predicted = stored.predicted(split)
        metrics[split] = score(gold, predicted, task).to_json()
        metrics[split]["f1_interval"] = f1_interval(record_counts(gold, predicted))
        if seen := experiment.leaks.ids(step, split):
            pairs = [pair for pair in zip(gold, predicted, strict=True) if pair[0].id not in seen]
            clean = score([g for g, _ in pairs], [p for _, p in pairs], task)
            metrics[split]["seen_ids"] = [example.id for example in gold if example.id in seen]
            metrics[split]["clean"] = clean.to_json() if pairs else None
    behind = experiment.stored | {step.name: stored}
    if (f1 := agreement(step, experiment.datasets, behind)) is not None:
        metrics["agreement"] = f1
    needs = {name: experiment.results[name] for name in step.needs}
    return metrics | stored.metrics | step.metrics(experiment.datasets, stored, needs)
