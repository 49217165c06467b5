"""Taking every step that is to be computed through its whole course, untrained, on a few records.

So a model that will not load, or cannot be saved or exported, fails at the start.
"""

import logging
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from runexp.data.records import Example
from runexp.manifest.steps import Step
from runexp.pipeline import launching
from runexp.pipeline.interruption import Interruption
from runexp.pipeline.planning import Experiment
from runexp.training.job import Job, Placement, Workspace

log = logging.getLogger("runexp")

Pending = Sequence[tuple[Experiment, Step]]

UNTRAINED = {"pretrain": {"steps": 0}, "run": {"steps": 0}, "export": {"max_f1_loss": 100}}


def rehearse(pending: Pending, placement: Placement, stop: Interruption) -> None:
    launched = [(e, step) for e, step in pending if step.settings.kind != "ensemble"]
    # A single step fails as early by itself.
    if len(launched) < 2:
        return
    log.info("checking %d steps on their untrained models", len(launched))
    whole = launched[0][0].store.workspace(f"rehearsal-{uuid.uuid4().hex[:8]}")
    models: dict[tuple[Experiment, str], Path] = {}
    parts: dict[str, str] = {}

    def stand_ins(experiment: Experiment, name: str) -> list[Path]:
        if name in experiment.finished:
            return [experiment.model_of(name)]
        if (experiment, name) in models:
            return [models[experiment, name]]
        # An ensemble that is still to come is played by each of its members in turn.
        members = experiment.manifest.steps[name].needs
        return [model for member in members for model in stand_ins(experiment, member)]

    for experiment, step in launched:
        splits = {name: _few(split) for name, split in experiment.datasets.of(step).splits.items()}
        # Pseudo-labels come from a step's predictions, and not from its model.
        loaded = step.settings.model_copy(update={"pseudo_labels": None})
        needs = replace(step, settings=loaded).needs
        for upstream in product(*(stand_ins(experiment, name) for name in needs)):
            part = Workspace(whole.root / str(len(parts)))
            job = experiment.job(step, dict(zip(needs, upstream, strict=True)))
            untrained = UNTRAINED[step.settings.kind]
            launching.lay_out(part, replace(job, settings=job.settings | untrained), splits)
            models[experiment, step.name] = part.output / "model"
            parts[str(part.root)] = f"{experiment.manifest.path}: {step.key}"
    launching.lay_out(whole, Job("", "check", "rehearsal", parts), {})
    try:
        launching.run_job(whole, Placement(nproc=1, jobs=placement.jobs), stop)
    finally:
        for root in parts:
            shutil.rmtree(root)
    shutil.rmtree(whole.root)


def _few(examples: Sequence[Example]) -> list[Example]:
    """The first two, and enough others to show every label and the fewest and most spans."""
    first_use = {s.label: e for e in reversed(examples) for s in e.spans or ()}
    extremes = (pick(examples, key=lambda e: len(e.spans or ())) for pick in (min, max))
    return list({e.id: e for e in (*examples[:2], *first_use.values(), *extremes)}.values())
