"""Taking every step that is to be computed through its whole course, untrained, on a few records.

So a model that will not load, or cannot be saved or exported, fails at the start.
"""

import logging
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runexp.data.records import Example
from runexp.manifest.schema import TrainingSettings
from runexp.manifest.steps import Step
from runexp.pipeline import launching
from runexp.pipeline.interruption import Interruption
from runexp.pipeline.planning import Experiment
from runexp.training.job import Job, Placement, Workspace

log = logging.getLogger("runexp")

Pending = Sequence[tuple[Experiment, Step]]


def rehearse(pending: Pending, placement: Placement, stop: Interruption) -> None:
    launched = [(e, step) for e, step in pending if step.settings.kind != "ensemble"]
    # A single step fails as early by itself.
    if len(launched) < 2:
        return
    log.info("checking %d steps on their untrained models", len(launched))
    whole = launched[0][0].store.workspace(f"rehearsal-{uuid.uuid4().hex[:8]}")
    models: dict[tuple[Experiment, str], Path] = {}
    parts = {}

    def model_of(experiment: Experiment, name: str) -> Path:
        if name in experiment.finished:
            return experiment.model_of(name)
        # An ensemble that is still to come is played by its first member.
        needs = experiment.manifest.steps[name].needs
        return models.get((experiment, name)) or model_of(experiment, needs[0])

    for index, (experiment, step) in enumerate(launched):
        part = Workspace(whole.root / str(index))
        job = experiment.job(step, {name: model_of(experiment, name) for name in step.needs})
        if isinstance(step.settings, TrainingSettings):
            job = replace(job, settings=job.settings | {"steps": 0})
        splits = experiment.datasets.of(step).splits
        launching.lay_out(part, job, {name: _few(split) for name, split in splits.items()})
        models[experiment, step.name] = part.output / "model"
        parts[f"{experiment.manifest.path}: {step.key}"] = str(part.root)
    launching.lay_out(whole, Job("", "check", "rehearsal", parts), {})
    try:
        launching.run_job(whole, Placement(nproc=1, jobs=placement.jobs), stop)
    finally:
        for root in parts.values():
            shutil.rmtree(root)
    shutil.rmtree(whole.root)


def _few(examples: Sequence[Example]) -> list[Example]:
    """The first two, and enough others to show every label."""
    first_use = {s.label: e for e in reversed(examples) for s in e.spans or ()}
    return list({e.id: e for e in (*examples[:2], *first_use.values())}.values())
