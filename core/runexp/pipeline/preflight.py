"""Checks and a dry run, which find what would go wrong before anything trains."""

import shutil
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from runexp.api.specs import resolve
from runexp.errors import InputError
from runexp.execution.job import Job, Workspace
from runexp.logs import log
from runexp.pipeline.planning import Experiment
from runexp.records import Example
from runexp.steps.base import Step, without_model
from runexp.steps.context import Resources, loaded_steps, make_job
from runexp.store.views import check_views

Pending = list[tuple[Experiment, Step]]


def check_steps(experiments: Sequence[Experiment]) -> Pending:
    """Check data, models and the output folder, and return the steps that have no model."""
    pending = []
    for experiment in experiments:
        check_data(experiment)
        for tracker in (t for t in experiment.manifest.trackers if t.spec.prepare):
            resolve(tracker.spec.prepare)(tracker.options)
        for step in experiment.steps:
            planned = experiment.plan(step)
            if planned is None or not experiment.find(planned):
                with experiment.error_context(step):
                    step.prepare(experiment.datasets)
                pending.append((experiment, step))
        experiment.leaks.warn(step for owner, step in pending if owner is experiment)
    for experiment in experiments:
        check_views(experiment.store, experiment.manifest, [s.name for s in experiment.steps])
        check_output(experiment)
    return pending


def check_data(experiment: Experiment) -> None:
    for step in experiment.steps:
        experiment.datasets.of(step)
        with experiment.error_context(step):
            steps = experiment.manifest.steps
            for name in loaded_steps(step):
                if files := without_model(steps[name], steps):
                    raise InputError(
                        f"it needs the model of {name}, but {files[0]} is files of predictions, "
                        "with no model for other texts. Name a step, or a vote, without it."
                    )
            step.check(experiment.datasets)


def check_output(experiment: Experiment) -> None:
    store = experiment.store
    for folder in (store.locks, store.root / experiment.manifest.name):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"{folder} cannot be written ({error.strerror}). Give another --results."
            ) from error


def dry_run(pending: Pending, resources: Resources) -> None:
    """Run each step's job without training, on a few records, in one process.

    So a model that will not load, or cannot be saved or exported, fails at the start.
    """
    tried = [(experiment, step) for experiment, step in pending if step.dry_run is not None]
    # A single step would fail just as early without it.
    if len(tried) < 2:
        return
    log.info("checking %d steps on their untrained models", len(tried))
    whole = tried[0][0].store.workspace(f"dry-run-{uuid.uuid4().hex[:8]}")
    models: dict[tuple[Experiment, str], Path] = {}
    parts: dict[str, str] = {}

    def stand_ins(experiment: Experiment, name: str) -> list[Path]:
        if name in experiment.stored:
            return [experiment.stored[name].model]
        if (experiment, name) in models:
            return [models[experiment, name]]
        # A step with no dry run, such as a vote, is replaced by each step that it needs.
        needs = experiment.manifest.steps[name].needs
        return [model for need in needs for model in stand_ins(experiment, need)]

    for experiment, step in tried:
        splits = {name: _few(split) for name, split in experiment.datasets.of(step).splits.items()}
        assert step.dry_run is not None
        (function, quick), loads = step.dry_run, loaded_steps(step)
        for upstream in product(*(stand_ins(experiment, name) for name in loads)):
            part = Workspace(whole.root / str(len(parts)))
            folders = dict(zip(loads, upstream, strict=True))
            job = make_job(step, experiment.datasets, function, folders)
            part.lay_out(replace(job, settings={**job.settings, **quick}, trackers=[]), splits)
            models[experiment, step.name] = part.output / "model"
            parts[str(part.root)] = f"{experiment.manifest.path}: {step.key}"
    if not parts:
        return
    whole.lay_out(Job("", "check", "runexp.execution.worker:run_jobs", parts, quiet=True), {})
    try:
        resources.executor.run(whole, resources.one_process.placement, resources.stop)
    finally:
        for root in parts:
            shutil.rmtree(root)
    shutil.rmtree(whole.root)


def _few(examples: Sequence[Example]) -> list[Example]:
    """The first two, and enough others to show every label and the fewest and most spans."""
    first_use = {s.label: e for e in reversed(examples) for s in e.spans or ()}
    extremes = (pick(examples, key=lambda e: len(e.spans or ())) for pick in (min, max))
    return list({e.id: e for e in (*examples[:2], *first_use.values(), *extremes)}.values())
