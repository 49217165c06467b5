"""Scoring a step, and showing it in `RESULTS/<experiment>/<step>`.

That folder is a copy, so nothing that is done to it reaches the store.
"""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp import __version__
from runexp.atomic import sibling, write_json
from runexp.digests import changed_files, digest, digest_files, list_files
from runexp.errors import InputError
from runexp.evaluation.results import FORMAT, METRICS, RECORD, Result, read_json
from runexp.evaluation.scoring import score
from runexp.io.native import write_native
from runexp.models.folder import DESCRIPTION
from runexp.pipeline.planning import Experiment, Planned
from runexp.steps.base import Stored
from runexp.store.cleaning import keep
from runexp.store.entries import DISPENSABLE, Store

log = logging.getLogger("runexp")

# The folders that runexp fills in a step's.
PARTS = ("model/", *DISPENSABLE)


def assess(experiment: Experiment, planned: Planned, stored: Stored) -> Result:
    """The step's row in a table. Nothing is written."""
    view = experiment.store.view(experiment.manifest.name, planned.step.name)
    return Result.of(
        view, _record(experiment, planned, stored), _metrics(experiment, planned, stored)
    )


def publish(experiment: Experiment, planned: Planned, stored: Stored) -> Result:
    """Show the step in its folder. The result is this one, whatever replaces it there later."""
    store, step = experiment.store, planned.step
    view, record = (
        store.view(experiment.manifest.name, step.name),
        _record(experiment, planned, stored),
    )
    keep(experiment, step.name, record["entries"])
    with store.lock("views"):
        shown = experiment.shown(step)
        files = shown.pop("files", {})
        changed = changed_files(view, files)
        if shown == record and not changed:
            return Result.of(view, record, read_json(view / METRICS))
    if changed:
        log.warning(
            "%s: these files were changed or lost, and are replaced: %s", view, ", ".join(changed)
        )
    metrics, draft = _metrics(experiment, planned, stored), sibling(view)
    try:
        _fill(draft, planned, stored, metrics)
        scores = {split: metrics[split] for split in planned.dataset.scored}
        step.annotate(draft, experiment.datasets, record, scores)
        write_json(draft / RECORD, record | {"files": digest_files(draft)})
        with store.lock("views"):
            old = view.rename(sibling(view)) if view.exists() else None
            draft.rename(view)
            if old:
                _retire(store, old, view)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Result.of(view, record, metrics)


def _record(experiment: Experiment, planned: Planned, stored: Stored) -> dict[str, Any]:
    """The folder's run.json, but for its files' digests."""
    step, dataset = planned.step, planned.dataset
    entries = {stored.folder.name, *(file.parents[1].name for file in stored.predictions.values())}
    seen = {split: sorted(experiment.leaks.ids(step, split)) for split in dataset.scored}
    needs = [experiment.results[name].run.scored for name in step.needs]
    record = {
        **{k: v for k, v in stored.record.items() if k not in ("files", "note")},
        **experiment.describe(step),
        "format": FORMAT,
        "ingredients": planned.ingredients,
        "splits": dataset.digests,
        "texts": planned.texts,
        "entries": sorted(entries),
        "scored": digest([__version__, sorted(entries), dataset.digests, seen, needs]),
    }
    return json.loads(json.dumps(record))


def _metrics(experiment: Experiment, planned: Planned, stored: Stored) -> dict[str, Any]:
    # It needs NumPy, which a run that reuses everything should not wait for.
    from runexp.evaluation.significance import f1_interval, record_counts

    step, task, metrics = planned.step, planned.dataset.corpus.task, {}
    for split, gold in planned.dataset.scored.items():
        predicted = stored.predicted(split)
        metrics[split] = score(gold, predicted, task).to_json()
        metrics[split]["f1_interval"] = f1_interval(record_counts(gold, predicted))
        if seen := experiment.leaks.ids(step, split):
            pairs = [pair for pair in zip(gold, predicted, strict=True) if pair[0].id not in seen]
            clean = score([g for g, _ in pairs], [p for _, p in pairs], task)
            metrics[split]["seen_ids"] = [example.id for example in gold if example.id in seen]
            metrics[split]["clean"] = clean.to_json() if pairs else None
    needs = {name: experiment.results[name] for name in step.needs}
    return metrics | stored.metrics | step.metrics(experiment.datasets, stored, needs)


def _fill(draft: Path, planned: Planned, stored: Stored, metrics: dict[str, Any]) -> None:
    names = (name for name in stored.record["files"] if name.startswith("model/"))
    sources = {name: stored.folder / name for name in names}
    sources |= {f"logs/{file.name}": file for file in stored.folder.glob("logs/*")}
    sources |= {f"predictions/{split}.jsonl": file for split, file in stored.predictions.items()}
    for name, source in sources.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, draft / name)
    for split, gold in planned.dataset.scored.items():
        bare = (replace(example, extra={}, tokens=None, candidates=()) for example in gold)
        write_native(bare, draft / "gold" / f"{split}.jsonl")
    write_json(draft / METRICS, metrics)


def _retire(store: Store, old: Path, view: Path) -> None:
    """Remove a replaced folder, but keep what the user put in it, and any only copy."""
    shown = store.shown(old.parent.name, old.name) or {}
    entry = store.entry(str(shown.get("fingerprint")))
    only_copy = bool(shown) and not entry.exists()
    written = shown.get("files") or list_files(old if only_copy else entry)
    if not shown:
        written = [name for name in list_files(old) if name.startswith(PARTS)]
    for path in sorted(old.rglob("*")):
        inside = path.relative_to(old)
        is_theirs = (path.is_file() or path.is_symlink()) and inside.as_posix() not in written
        if is_theirs and not (view / inside).exists():
            (view / inside).parent.mkdir(parents=True, exist_ok=True)
            path.rename(view / inside)
    home = store.entry(digest(shown.get("ingredients")))
    if only_copy and not home.exists():
        write_json(old / RECORD, shown | {"fingerprint": home.name})
        old.rename(home)
    else:
        shutil.rmtree(old)


def check_views(experiment: Experiment) -> None:
    """Refuse to replace what runexp did not write, and warn of another manifest's results."""
    store, manifest, origin = experiment.store, experiment.manifest, experiment.origin
    for step in experiment.steps:
        view = store.view(manifest.name, step.name)
        ours = any(
            any(view.glob(sign)) for sign in (RECORD, f"model/{DESCRIPTION}", "gold/*.jsonl")
        )
        if view.exists() and not ours and (view.is_file() or any(view.iterdir())):
            raise InputError(
                f"{view} exists, and is not a result of runexp. Move it, or give another --results."
            )
    others = {record.get("manifest", origin) for _, record in _views(experiment)} - {origin}
    for other in sorted((store.root.resolve() / other).resolve() for other in others):
        if other.exists():
            log.warning(
                '%s holds results of %s, which those of %s replace. To keep both, put name = "..." '
                "at the top of one manifest. Running the other again brings its results back.",
                *(store.root / manifest.name, other, manifest.path),
            )


def mark_dropped(experiment: Experiment) -> None:
    """Say which of the experiment's folders are of no step of its manifest. They stay whole."""
    with experiment.store.lock("views"):
        for folder, record in _views(experiment):
            if folder.name not in experiment.manifest.steps:
                write_json(folder / RECORD, record | {"note": "no longer in the manifest"})


def _views(experiment: Experiment) -> list[tuple[Path, dict[str, Any]]]:
    store, name = experiment.store, experiment.manifest.name
    folders = (file.parent for file in (store.root / name).glob(f"[!.]*/{RECORD}"))
    return [(folder, record) for folder in folders if (record := store.shown(name, folder.name))]
